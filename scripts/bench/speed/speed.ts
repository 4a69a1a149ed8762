import { mkdtempSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { mapValues } from "es-toolkit/object";
import { camelCase } from "es-toolkit/string";
import { runtimeOf } from "../../../lib/policy/resolve.ts";
import { EngineSettings } from "../../../schemas/settings-engine.ts";
import type { Benchmark, BenchmarkResult } from "../benchmark.ts";
import { compareWorkload, figuresOf, type SpeedComparison, type SpeedSetup } from "./compare.ts";
import { measureAccuracy, measureCosines } from "./fidelity.ts";
import { HYBRID_CONTEXT, LARGE_SFT, LONG_CONTEXT, measureGrpoStep, measureSftStep } from "./memory.ts";
import { onnxruntimePeakGflops } from "./peak.ts";
import { TrlPeer } from "./peer/peer.ts";
import { QWEN3_600M, QWEN35_800M, SMOLLM2_135M, shrinkShape, writeRandomModel } from "./random-model.ts";
import { realPolicy } from "./reading-task.ts";
import { roundToFourDigits } from "./report.ts";
import { measureScale } from "./scale.ts";
import { type Figures, missedTargets, TARGETS, targetsFor } from "./targets.ts";
import type { WorkloadName } from "./workloads.ts";

const WORKLOAD_PARTS: Record<string, WorkloadName> = {
  "grpo-single-turn": "grpoSingleTurn",
  "grpo-search": "grpoSearch",
  "grpo-long-replies": "grpoLongReplies",
  sft: "sft",
};
const RUNS = 3;
const SHRUNKEN_LAYERS = 2;
/** The fewest layers of which one is attention. */
const SHRUNKEN_HYBRID_LAYERS = 4;
const smolLm2 = (size: string): string => `HuggingFaceTB/SmolLM2-${size}-Instruct`;

type Part = (setup: SpeedSetup, shrunken: boolean) => Promise<[Figures, details: object]>;

const OTHER_PARTS: Record<string, Part> = {
  async cosine(setup, shrunken) {
    const sizes = shrunken ? { trainingRows: 1, sftBatches: 1, grpoPrompts: 1 } : undefined;
    const cosines = await measureCosines(await realPolicy(smolLm2("135M")), runtimeOf(setup), sizes);
    return [{ gradientCosine: cosines.lowest }, cosines];
  },
  async accuracy(setup, shrunken) {
    const sizes = shrunken ? { trainingRows: 2, questions: 2 } : undefined;
    const accuracy = await measureAccuracy(await realPolicy(smolLm2("135M")), runtimeOf(setup), sizes);
    return [{ accuracyMargin: roundToFourDigits(accuracy.fast.mean - accuracy.exact.low) }, accuracy];
  },
  async "long-context"(setup, shrunken) {
    const shape = shrunken ? shrinkShape(QWEN3_600M, SHRUNKEN_LAYERS) : QWEN3_600M;
    const model = writeRandomModel(shape, join(setup.folder, "long"));
    const step = await measureGrpoStep(model, LONG_CONTEXT, TARGETS.longContextGb.atMost, setup);
    return [{ longContextGb: step.peakGb }, step];
  },
  async hybrid(setup, shrunken) {
    const shape = shrunken ? shrinkShape(QWEN35_800M, SHRUNKEN_HYBRID_LAYERS) : QWEN35_800M;
    const model = writeRandomModel(shape, join(setup.folder, "hybrid"));
    const step = await measureGrpoStep(model, HYBRID_CONTEXT, TARGETS.hybridGb.atMost, setup);
    return [{ hybridGb: step.peakGb }, step];
  },
  async "large-sft"(setup, shrunken) {
    const policy = await realPolicy(smolLm2(shrunken ? "135M" : "1.7B"));
    const step = await measureSftStep(
      policy,
      shrunken ? { rows: 1, articles: 2 } : LARGE_SFT,
      TARGETS.largeSftGb.atMost,
      setup,
    );
    return [{ largeSftGb: step.peakGb }, step];
  },
  async scale(_, shrunken) {
    const scale = await measureScale(shrunken ? ["--policy", "tiny"] : []);
    const figures = { twoWorkers: scale.twoWorkers.ratio.median, overhead: scale.overhead.share.median };
    return [mapValues(figures, roundToFourDigits), scale];
  },
};

/** Logs a part's result at once, so that it is not lost if a later part fails. */
function logged<T>(name: string, result: T): T {
  console.error(`${name}: ${JSON.stringify(result)}`);
  return result;
}

async function measure(flags: readonly string[], parts: readonly string[], folder: string): Promise<BenchmarkResult> {
  const shrunken = flags.includes("--shrunken");
  const countOf = (flag: string, usual: number): number =>
    flags.includes(flag) ? Number(flags[flags.indexOf(flag) + 1]) : usual;
  const runs = countOf("--runs", RUNS);
  const layers = countOf("--layers", shrunken ? SHRUNKEN_LAYERS : SMOLLM2_135M.num_hidden_layers);
  const workloads = parts.flatMap((part) => WORKLOAD_PARTS[part] ?? []);
  const engine = EngineSettings.parse({});
  const { threads } = runtimeOf({ engine });
  const needsPeer = workloads.length > 0 && !flags.includes("--ours-only");
  const peer = needsPeer ? new TrlPeer({ folder, threads }) : null;

  const described = await peer?.describe();
  const peaks: Record<string, number> = { onnxruntime: await onnxruntimePeakGflops(threads) };
  if (described) peaks.torch = described.peakGflops;
  const setup: SpeedSetup = {
    folder,
    model: writeRandomModel(shrinkShape(SMOLLM2_135M, layers), join(folder, "policy")),
    probeModel: writeRandomModel(shrinkShape(SMOLLM2_135M, SHRUNKEN_LAYERS), join(folder, "probe")),
    engine,
    peer,
    runs,
    peakGflops: Math.max(...Object.values(peaks)),
  };

  const comparisons: Partial<Record<WorkloadName, SpeedComparison>> = {};
  for (const name of workloads) comparisons[name] = logged(name, await compareWorkload(name, setup));
  const figures = figuresOf(comparisons, "ours");
  const details: Record<string, unknown> = { ...comparisons };
  for (const part of parts.filter((name) => name in OTHER_PARTS)) {
    const [headline, result] = await OTHER_PARTS[part](setup, shrunken);
    Object.assign(figures, headline);
    details[camelCase(part)] = logged(part, result);
  }

  const targets = targetsFor(comparisons.sft?.theirs?.chosen?.precision === "bf16");
  const missed = missedTargets(figures, targets);
  return {
    metTargets: missed.length === 0,
    skipped: [
      ...(runs < RUNS ? [`${RUNS} runs`] : []),
      ...(layers === SMOLLM2_135M.num_hidden_layers ? [] : ["the model's own depth"]),
    ],
    ...figures,
    exact: figuresOf(comparisons, "oursExact"),
    missed,
    targets,
    flags,
    runs,
    machine: { threads, peakGflops: mapValues(peaks, roundToFourDigits) },
    peer: described?.versions ?? null,
    details,
  };
}

export const speed: Benchmark = {
  summary: "Time and memory of GRPO and SFT steps, against TRL and over two workers, and what the fast mode loses",
  parts: [...Object.keys(WORKLOAD_PARTS), ...Object.keys(OTHER_PARTS)],
  counts: ["--runs", "--layers"],
  shortcuts: { "--ours-only": "TRL", "--shrunken": "full-size models" },
  run(flags, parts) {
    const folder = mkdtempSync(join(tmpdir(), "hopsmith-speed-"));
    // The folder holds gigabytes, so it is deleted even when the run is interrupted.
    process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
    for (const signal of ["SIGINT", "SIGTERM"] as const) {
      process.once(signal, () => process.exit(128 + constants.signals[signal]));
    }
    return measure(flags, parts, folder);
  },
};
