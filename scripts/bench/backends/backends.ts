// Measures the Tinker back end on a real SkyRL server, which it installs and starts on loopback.
import { join } from "node:path";
import { type Benchmark, missedIn, type PartResult } from "../benchmark.ts";
import { renderers } from "../renderers/renderers.ts";
import { Experiment } from "../training/experiment.ts";
import { measureDag } from "./dag.ts";
import { measureFaults } from "./faults.ts";
import { measureGradient } from "./gradient.ts";
import { measureGrpo } from "./grpo.ts";
import { type RandomModel, writeRandomModel } from "./random-models.ts";
import { type SkyRl, startSkyRl } from "./skyrl.ts";
import { measureSmolLm2 } from "./smollm2.ts";
import { measureContract, measureSdk } from "./suites.ts";

/** A session expires after two missed heartbeats, which keeps that fault short. */
const RANDOM_MODEL_SERVER = { rank: 8, slots: 5, samplingBatch: 16, sessionSeconds: 25, compilesQuickly: true };

interface PartContext {
  experiment: Experiment;
  flags: readonly string[];
  /** A server is slow to start, so it stays up until a part needs another model, or none. */
  serverOf(model: RandomModel): Promise<SkyRl>;
  stopServer(): Promise<void>;
}

const PARTS: Record<string, (context: PartContext) => Promise<PartResult>> = {
  sdk: ({ flags }) => measureSdk(flags.includes("--write-fixtures")),
  renderers,
  contract: async ({ serverOf, flags }) => measureContract(await serverOf("qwen3"), flags.includes("--short")),
  gradient: async ({ serverOf }) => measureGradient(await serverOf("qwen3")),
  grpo: async ({ serverOf }) => measureGrpo(await serverOf("qwen3")),
  dense: async ({ serverOf }) => measureDag(await serverOf("qwen3"), true),
  recovery: async ({ serverOf }) => measureFaults(await serverOf("qwen3")),
  moe: async ({ serverOf }) => measureDag(await serverOf("qwen3_moe"), false),
  smollm2: ({ experiment, stopServer }) => stopServer().then(() => measureSmolLm2(experiment)),
};
/** Their results depend on tests/, which an experiment's key leaves out. */
const NEVER_REUSED = ["sdk", "contract"];

export const backends: Benchmark = {
  summary: "Gradients, learning, faults and whole runs on a real SkyRL server; the official SDK; real chat templates",
  parts: Object.keys(PARTS),
  shortcuts: { "--short": "most of the contract" },
  extras: ["--write-fixtures"],
  async run(flags, parts) {
    const experiment = await Experiment.open("backends", {});
    let running: { model: RandomModel; server: SkyRl } | undefined;
    async function stopServer(): Promise<void> {
      await running?.server.stop();
      running = undefined;
    }
    async function serverOf(model: RandomModel): Promise<SkyRl> {
      if (running?.model === model) return running.server;
      await stopServer();
      const folder = writeRandomModel(model, join(experiment.folder, model));
      running = { model, server: await startSkyRl({ ...RANDOM_MODEL_SERVER, model: folder }) };
      return running.server;
    }

    const [headlines, results]: Record<string, unknown>[] = [{}, {}];
    const [missed, skipped]: string[][] = [[], []];
    try {
      for (const name of parts) {
        async function measure(): Promise<PartResult> {
          const started = performance.now();
          const part = await PARTS[name]({ experiment, flags, serverOf, stopServer });
          return { ...part, figures: { ...part.figures, seconds: Math.round((performance.now() - started) / 1000) } };
        }
        const part = await (NEVER_REUSED.includes(name) ? measure() : experiment.cached(name, measure));
        console.error(`${name}: ${JSON.stringify(part)}`);
        Object.assign(headlines, part.headline);
        results[name] = part.figures;
        missed.push(...missedIn(name, part.targets));
        skipped.push(...(part.skipped ?? []));
      }
    } finally {
      await stopServer();
    }
    return { metTargets: missed.length === 0, missed, skipped, ...headlines, ...results };
  },
};
