// The whole DAG with SmolLM2-135M-Instruct on the real server, and the same SFT on the engine.
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { toMerged } from "es-toolkit/object";
import { fetchModelFiles } from "../../../lib/policy/hub/cache.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import type { PartResult } from "../benchmark.ts";
import { inScratchProject } from "../project.ts";
import type { Experiment } from "../training/experiment.ts";
import { dagTargets, runDag, type WholeRun } from "./dag.ts";
import { startSkyRl } from "./skyrl.ts";

const POLICY = "HuggingFaceTB/SmolLM2-135M-Instruct";
const TARGETS = { gapPoints: 10, accuracyPoints: 25 };

/** JAX trains this model at 30 tokens a CPU second, so the task is the shortest: one search, and a value to copy. */
const SHARED = {
  policy: POLICY,
  lora: { rank: 16 },
  agent: { results: 1, snippetWords: 20, maxTurnTokens: 32, budget: 1 },
  questions: { limit: 400, kinds: { chain: 0, lookup: 1, bridge: 0, comparison: 0 }, formatShare: 0, testShare: 0.3 },
  mix: { notes: false, weights: { one_search: 0, conversation: 0, abstain: 0, language: 0, no_tools: 0 } },
  sft: { examples: 96, styleShare: 0, batch: 2, learningRate: 0.001, maxGradientNorm: null },
  eval: { models: ["sft"], questions: 96, temperature: 0 },
};
const ON_SERVER = {
  rubrics: { calibrate: 1 },
  preference: { examples: 4, heldOut: 2, batch: 2, maxTokens: 48 },
  grpo: { steps: 1, prompts: 2, references: 1, candidates: 1 },
  // Two groups may well be all right or all wrong, and the step should still have a gradient.
  reward: { combine: "summed", penalties: "flat" },
};
const ON_ENGINE = { preference: { pairs: [] }, grpo: { enabled: false } };

export const onEngine = (): Promise<WholeRun> =>
  inScratchProject((folder) => runDag(folder, toMerged(SHARED, ON_ENGINE)));

/** SkyRL keeps the adapter in the config's type. A CPU is slower in bfloat16, which also rounds small updates away. */
function onServer(): Promise<WholeRun> {
  return withTempDir(async (model) => {
    const { "config.json": config, ...others } = (await fetchModelFiles(POLICY)).files;
    for (const [name, path] of Object.entries(others)) symlinkSync(path, join(model, name));
    const inFloat32 = { ...JSON.parse(readFileSync(config, "utf8")), torch_dtype: "float32" };
    writeFileSync(join(model, "config.json"), JSON.stringify(inFloat32));
    const server = await startSkyRl({ model, rank: SHARED.lora.rank, slots: 3, samplingBatch: 8 });
    const settings = { ...SHARED, ...ON_SERVER, backend: { kind: "tinker", url: server.url, model } };
    return inScratchProject((folder) => runDag(folder, settings)).finally(() => server.stop());
  });
}

export async function measureSmolLm2(experiment: Experiment): Promise<PartResult> {
  const runs = [
    await experiment.cached("smollm2-engine", onEngine),
    await experiment.cached("smollm2-server", onServer),
  ];
  const [engine, server] = runs.map(({ summary, steps }) => {
    const { n = 0, accuracy = 0 } = summary.evals.find(({ model }) => model === "sft") ?? {};
    const sft = steps.filter(({ stage }) => stage === "sft");
    const figures = { n, accuracyPoints: 100 * accuracy, firstLoss: sft[0].loss, lastLoss: sft[sft.length - 1].loss };
    return { figures, tokens: sft.map(({ tokens }) => tokens) };
  });
  const points = [engine, server].map(({ figures }) => figures.accuracyPoints);
  return {
    figures: { sftSteps: server.tokens.length, engine: engine.figures, server: server.figures },
    headline: { sftGapPoints: points[1] - points[0] },
    targets: {
      ...dagTargets(runs[1]),
      sameSteps: isDeepStrictEqual(engine.tokens, server.tokens),
      accuracy: Math.min(...points) >= TARGETS.accuracyPoints,
      gap: Math.abs(points[1] - points[0]) <= TARGETS.gapPoints,
    },
  };
}
