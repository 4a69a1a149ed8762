// Times the speed benchmark's workloads on a GPU, beside PyTorch where the machine has it.
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { median, range, round } from "es-toolkit/math";
import { mapValues } from "es-toolkit/object";
import type { Model } from "../../../lib/engine/model/parameters.ts";
import { packageFile } from "../../../lib/util/release.ts";
import { type Device, EngineSettings } from "../../../schemas/settings-engine.ts";
import type { PartResult } from "../benchmark.ts";
import { Learner } from "../speed/ours/learner.ts";
import { QWEN3_600M, SMOLLM2_135M, shrinkShape, writeRandomModel } from "../speed/random-model.ts";
import { OPTIMIZER_SETTINGS, planStep, WORKLOADS, type Workload, type WorkloadStep } from "../speed/workloads.ts";

/** The first step of a workload loads graphs and kernels, and is not counted. */
const STEPS = 4;
/** What the manual advises for a card with 24 GB. */
const GPU_SETTINGS = { memoryGb: 24, microBatchTokens: 8192 };
/** For a software driver, on which a real step takes minutes. */
const SHORT_WORKLOADS: Record<string, Workload> = {
  grpoSearch: { kind: "grpo", prompts: 1, promptTokens: 8, groupSize: 2, turnTokens: 2, searches: 1, resultTokens: 4 },
  sft: { kind: "sft", rows: 2, rowTokens: 16, lossTokens: 4 },
};

type Steps = Record<string, WorkloadStep[]>;
type Seconds = Record<string, number[]>;

async function timeOurs(device: Device, model: Model, workloads: Steps, folder: string): Promise<Seconds> {
  const engine = EngineSettings.parse({ device, ...GPU_SETTINGS });
  const learner = new Learner({ model, engine, update: OPTIMIZER_SETTINGS, folder });
  const seconds: Seconds = {};
  for (const [name, steps] of Object.entries(workloads)) {
    const reports = [];
    for (const step of steps) reports.push(await learner.step(step));
    seconds[name] = reports.map((report) => report.seconds);
    const phases = reports.map((report) => `${round(report.seconds, 2)} (${round(report.samplingSeconds, 2)})`);
    console.error(`${name}, seconds (of which sampling): ${phases.join(", ")}`);
  }
  return seconds;
}

/** Returns undefined if there is no Python with transformers, PEFT and a CUDA card. */
function timePeer({ lora }: Model, workloads: Steps, folder: string): { seconds: Seconds } | undefined {
  const job = join(folder, "peer.json");
  writeFileSync(job, JSON.stringify({ folder, lora, workloads, update: OPTIMIZER_SETTINGS }));
  const python = process.env.HOPSMITH_BENCH_PYTHON ?? "python3";
  const { status, stdout } = spawnSync(python, [packageFile("scripts/bench/gpu/peer.py"), job], {
    env: { ...process.env, HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1" },
    stdio: ["ignore", "pipe", "inherit"],
    encoding: "utf8",
  });
  return status === 0 ? JSON.parse(stdout.trim().split("\n").at(-1) as string) : undefined;
}

export async function timing(device: Device, flags: readonly string[], folder: string): Promise<PartResult> {
  const short = flags.includes("--short");
  const shape = flags.includes("--large") ? QWEN3_600M : SMOLLM2_135M;
  const model = writeRandomModel(short ? shrinkShape(shape, 1) : shape, folder);
  const workloads = mapValues(short ? SHORT_WORKLOADS : WORKLOADS, (workload: Workload) =>
    range(STEPS).map((run) => planStep(workload, model.config.vocabSize, run)),
  );
  // PyTorch goes first, since its process returns the card's memory when it ends.
  const peer = timePeer(model, workloads, folder);
  if (peer) console.error(`PyTorch, seconds: ${JSON.stringify(peer.seconds)}`);
  const ours = await timeOurs(device, model, workloads, join(folder, "checkpoints"));
  const typical = (seconds: Seconds) => mapValues(seconds, (all) => round(median(all.slice(1)), 3));
  return {
    figures: { seconds: typical(ours), peer: peer && { ...peer, seconds: typical(peer.seconds) } },
    targets: {},
    skipped: peer ? [] : ["PyTorch on a CUDA card"],
  };
}
