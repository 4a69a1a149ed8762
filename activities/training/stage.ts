// What the training stages have in common: a chain of updates, each from one checkpoint to the next.

import { checkpointFolder } from "../../lib/backends/checkpoints.ts";
import type { Objective } from "../../lib/engine/training/micro-batches.ts";
import { deleteAll } from "../../lib/lake/store.ts";
import { initialCheckpoint, modelKey, updateKey, updatesKey } from "../../lib/runs/outputs.ts";
import type { Run } from "../../lib/runs/run.ts";
import type { ExampleGroup } from "../../lib/training/shards.ts";
import type { StepRow } from "../../schemas/records.ts";
import type { Checkpoint, TrainingStage } from "../../schemas/run.ts";

type UpdateColumn = "loss" | "grad_norm" | "kl" | "learning_rate" | "skipped" | "tokens" | "weights_sha256";

/** The columns of a step that come from its rollouts, and so are null outside GRPO. */
export type RolloutMetrics = Omit<StepRow, "run_id" | "stage" | "step" | UpdateColumn>;

/** A policy's examples, in the groups that sharding keeps together. */
interface GroupedBatch {
  objective: Objective;
  groups: ExampleGroup[];
}

/** The optimizer steps of one update. A sharded update has one. */
export interface UpdateSteps<Batch = GroupedBatch> {
  /** The number of steps in the whole stage, which the learning-rate schedule spans. */
  total: number;
  steps: { step: number; batch: Batch; rolloutMetrics?: RolloutMetrics }[];
}

export const finiteOrNull = (value: number | null): number | null => (Number.isFinite(value) ? value : null);

/** The checkpoint that update `index` starts from. A stage begins with its initial weights and a fresh optimizer. */
export async function checkpointBefore(run: Run, stage: TrainingStage, index: number): Promise<Checkpoint> {
  if (index > 0) return run.result(updateKey(stage, index - 1));
  return { ...(await initialCheckpoint(run, stage)), optimizer: null };
}

/** Counts the updates that a resumed run can skip. The last one reruns, in case its worker died before cleaning up. */
export async function countSkippableUpdates(run: Run, stage: TrainingStage): Promise<number> {
  return Math.max(0, (await run.countCommits(updatesKey(stage))) - 1);
}

export const gradientPrefix = ({ id }: Run, stage: TrainingStage, index?: number): string =>
  `${checkpointFolder(id)}shards/${stage}-${index === undefined ? "" : `${index}-`}`;

/** Deletes the gradient shards of one update or of a whole stage, including those of attempts that never committed. */
export async function deleteGradients(run: Run, stage: TrainingStage, index?: number): Promise<void> {
  await deleteAll(run.lake.store, await run.lake.store.list(gradientPrefix(run, stage, index)));
}

/** Names the stage's last checkpoint as its model. */
export async function finishStage(run: Run, stage: TrainingStage, updates: number): Promise<void> {
  await run.once(modelKey(stage), async () => ({ result: await checkpointBefore(run, stage, updates) }));
  // A superseded attempt may have been killed after writing its gradient file and before deleting it.
  await deleteGradients(run, stage);
}
