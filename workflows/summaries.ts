// The lines that Temporal's UI shows beside workflows and activities. They count from 1, as the lake's views do.
import type { Activities } from "../activities/types.ts";
import type { RunRef, Stage } from "../schemas/run.ts";

export const STAGE_SUMMARIES: Record<Stage, string> = {
  questions: "Write and verify questions",
  rubrics: "Write rubrics for the chat prompts",
  mix: "Write the SFT mix's demonstrations",
  policy: "Prepare the base model",
  preference: "Train the preference model",
  sft: "Supervised fine-tuning",
  calibration: "Keep the rubrics that the policy passes only sometimes",
  grpo: "Reinforcement learning with GRPO",
  evaluation: "Evaluate accuracy against search budget",
};

type RunActivities = Activities["data"] & Activities["sampling"] & Activities["training"];
type Summaries = {
  [Name in keyof RunActivities]?: RunActivities[Name] extends (run: RunRef, ...rest: infer Rest) => unknown
    ? (...rest: Rest) => string
    : never;
};

export const stepRange = (first: number, last: number): string =>
  first === last ? `step ${first}` : `steps ${first}–${last}`;

const batch = (index: number): string => `Batch ${index + 1}`;
const resampling = (round: number): string => (round > 0 ? `, resampling ${round}` : "");
const step = (stage: string, index: number): string => `${stage.toUpperCase()} step ${index + 1}`;

/** An activity that is not listed runs once, and its name says what it does. */
const ACTIVITY_SUMMARIES: Summaries = {
  beginStage: (stage) => STAGE_SUMMARIES[stage],
  endRun: ({ status }) => `The run is ${status}`,
  synthesizeBatch: batch,
  rubricBatch: batch,
  calibrateBatch: batch,
  agreementBatch: batch,
  heldOutBatch: batch,
  referenceBatch: batch,
  evaluateBatch: batch,
  planMix: (round) => `Round ${round + 1}`,
  demonstrateBatch: (round, index) => `Round ${round + 1}, batch ${index + 1}`,
  countSftShards: (index) => step("sft", index),
  rolloutBatch: (index, part, round) => `${step("grpo", index)}, batch ${part + 1}${resampling(round)}`,
  scoreStep: (index, round) => step("grpo", index) + resampling(round),
  takeSteps: (stage, index) => (stage === "grpo" ? step(stage, index) : `Checkpoint ${index + 1}`),
  gradientShard: (stage, index, shard) => `${step(stage, index)}, shard ${shard + 1}`,
  applyShards: step,
  validationBatch: (taken, index) => `After GRPO step ${taken}, batch ${index + 1}`,
  finishValidation: (taken) => `After GRPO step ${taken}`,
};

export function activitySummary(name: string, rest: unknown[]): string | undefined {
  return (ACTIVITY_SUMMARIES as Record<string, ((...rest: unknown[]) => string) | undefined>)[name]?.(...rest);
}
