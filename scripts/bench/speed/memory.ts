// Measures the peak memory of single steps of larger models.
import type { Model } from "../../../lib/engine/model/parameters.ts";
import { type SpeedSetup, startOurs } from "./compare.ts";
import { type RealPolicy, readingRows } from "./reading-task.ts";
import { assertDidTheWork, type OurReport, summarizeOurs } from "./report.ts";
import { type GrpoWorkload, planStep, type WorkloadStep } from "./workloads.ts";

const TWO_ROLLOUTS = { kind: "grpo", prompts: 1, groupSize: 2, resultTokens: 400 } as const;
/** Two trajectories of 4,096 tokens that share only their prompt, with 819 of each in the loss. */
export const LONG_CONTEXT: GrpoWorkload = { ...TWO_ROLLOUTS, promptTokens: 77, turnTokens: 91, searches: 8 };
/** The same with 2,048 tokens, and 400 in the loss. */
export const HYBRID_CONTEXT: GrpoWorkload = { ...TWO_ROLLOUTS, promptTokens: 48, turnTokens: 80, searches: 4 };
/** These rows come to about 1,500 tokens, which fill a micro-batch. */
export const LARGE_SFT = { rows: 2, articles: 20 };

/** There is no warm-up, so the step's time includes loading and quantizing. */
async function oneStep(model: Model, step: WorkloadStep, memoryGb: number, setup: SpeedSetup): Promise<OurReport> {
  const job = { model, engine: { ...setup.engine, memoryGb }, warmUp: null, steps: [step] };
  const side = startOurs("ours", setup.folder, job);
  try {
    await side.reply();
    return await side.step<OurReport>();
  } finally {
    await side.close();
  }
}

function summarize(report: OurReport, { peakGflops }: SpeedSetup) {
  const { samplingSeconds, updateSeconds, peakGb, updateGflops } = summarizeOurs([report], peakGflops);
  return {
    tokens: report.counts,
    gradientNorm: report.gradientNorm,
    samplingSeconds,
    updateSeconds,
    updateGflops,
    peakGb,
  };
}

export async function measureGrpoStep(model: Model, workload: GrpoWorkload, memoryGb: number, setup: SpeedSetup) {
  const report = await oneStep(model, planStep(workload, model.config.vocabSize, 0), memoryGb, setup);
  assertDidTheWork("ours", workload, report);
  return summarize(report, setup);
}

export async function measureSftStep(
  { model, chat }: RealPolicy,
  size: typeof LARGE_SFT,
  memoryGb: number,
  setup: SpeedSetup,
) {
  const rows = readingRows(chat, "train", size.rows, size.articles);
  const report = await oneStep(model, { kind: "sft", rows }, memoryGb, setup);
  if (!(report.gradientNorm > 0 && Number.isFinite(report.gradientNorm)))
    throw new Error("The step had no usable gradient.");
  return summarize(report, setup);
}
