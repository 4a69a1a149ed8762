// Takes optimizer steps from one checkpoint to the next, on one worker or with the gradient sharded over several.

import { join } from "node:path";
import { range } from "es-toolkit/math";
import { deleteCheckpoint, fetchCheckpoint, saveCheckpoint } from "../../lib/backends/checkpoints.ts";
import { deleteGradientShards, putGradientShard } from "../../lib/backends/local/gradient-shards.ts";
import type { TrainJob, TrainResult } from "../../lib/engine/engine.ts";
import type { BatchMetrics } from "../../lib/engine/training/loss.ts";
import { learningRateAt } from "../../lib/engine/training/optimizer.ts";
import { mapConcurrently } from "../../lib/lake/store.ts";
import { updateKey } from "../../lib/runs/outputs.ts";
import type { Run } from "../../lib/runs/run.ts";
import { withSeconds } from "../../lib/runs/steps.ts";
import { withValueHead } from "../../lib/training/preference-model.ts";
import { divideIntoShards } from "../../lib/training/shards.ts";
import { withTempDir } from "../../lib/util/temp-dir.ts";
import { StepRow } from "../../schemas/records.ts";
import type { ShardedStage, TrainingStage } from "../../schemas/run.ts";
import type { Dependencies } from "../dependencies.ts";
import { preferenceSteps } from "../preference/model.ts";
import { grpoSteps } from "./grpo-step.ts";
import { sftSteps } from "./sft.ts";
import { checkpointBefore, finiteOrNull, type RolloutMetrics, type UpdateSteps } from "./stage.ts";

/** The stages differ only in the optimizer steps that they supply. */
const STEPS_BY_STAGE: Record<
  TrainingStage,
  (dependencies: Dependencies, run: Run, index: number) => Promise<UpdateSteps>
> = { preference: preferenceSteps, sft: sftSteps, grpo: grpoSteps };

const NULL_COLUMNS = Object.fromEntries(Object.keys(StepRow.shape).map((name) => [name, null])) as RolloutMetrics;

/** `loss` and `kl` are stored as text, because JSON would turn a non-finite number into null, which sums as 0. */
interface Shard {
  key: string;
  tokens: number;
  loss: string;
  kl: string | null;
}

const shardKey = (stage: ShardedStage, index: number, shard: number): string => `${stage}/shards/${index}/${shard}`;

/** `train` calls the engine, either to run the whole job or to apply gradients that shards have computed. */
async function commitUpdate(
  dependencies: Dependencies,
  run: Run,
  stage: TrainingStage,
  index: number,
  train: (job: TrainJob) => Promise<TrainResult>,
): Promise<void> {
  const { store } = run.lake;
  const { [stage]: settings, engine, checkpoints } = run.settings;
  await run.once(updateKey(stage, index), async () => {
    const [{ objective, total, steps }, { model: policyModel, runtime }, from] = await Promise.all([
      STEPS_BY_STAGE[stage](dependencies, run, index),
      dependencies.policy(run),
      checkpointBefore(run, stage, index).then((checkpoint) => fetchCheckpoint(store, checkpoint)),
    ]);
    const model = stage === "preference" ? withValueHead(policyModel) : policyModel;
    const { weightDecay, maxGradientNorm } = settings;
    const jobs = steps.map(({ step, units }) => ({
      batch: { examples: units.flat(), objective, microBatchTokens: engine.microBatchTokens },
      update: { learningRate: learningRateAt(step, total, settings), weightDecay, maxGradientNorm },
    }));
    return withTempDir(async (folder) => {
      const trained = await train({ model, runtime, from, steps: jobs, folder });
      const rows = trained.steps.map(
        (metrics, offset): StepRow => ({
          ...NULL_COLUMNS,
          ...steps[offset].rolloutMetrics,
          run_id: run.id,
          stage,
          step: steps[offset].step,
          loss: finiteOrNull(metrics.loss),
          grad_norm: finiteOrNull(metrics.gradientNorm),
          kl: finiteOrNull(metrics.kl),
          learning_rate: jobs[offset].update.learningRate,
          skipped: metrics.skipped,
          tokens: metrics.tokens,
          weights_sha256: metrics.weightsSha256,
        }),
      );
      const last = rows[rows.length - 1];
      const result = await saveCheckpoint(store, `${run.id}/${stage}/${last.step}`, trained.state, last.weights_sha256);
      return { result, records: { steps: await withSeconds(run, rows) } };
    });
  });
  // An old checkpoint is deleted only after its successor is committed.
  const outdated = index - checkpoints.keep + 1;
  const isMilestone = stage === "grpo" && checkpoints.keepEvery !== null && outdated % checkpoints.keepEvery === 0;
  if (outdated > 0 && !isMilestone) await deleteCheckpoint(store, await checkpointBefore(run, stage, outdated));
}

/** Runs a whole update on one worker. */
export function takeSteps(dependencies: Dependencies, run: Run, stage: TrainingStage, index: number): Promise<void> {
  return commitUpdate(dependencies, run, stage, index, (job) => dependencies.engine.train(job));
}

/** Computes one shard of an optimizer step's gradient, on any worker. `applyShards` sums the shards. */
export async function gradientShard(
  dependencies: Dependencies,
  run: Run,
  stage: ShardedStage,
  index: number,
  shard: number,
): Promise<void> {
  try {
    await run.once<Shard>(shardKey(stage, index, shard), async () => {
      const { objective, steps } = await STEPS_BY_STAGE[stage](dependencies, run, index);
      const examples = divideIntoShards(steps[0].units, run.settings[stage].shards)[shard];
      const batch = { examples, objective, microBatchTokens: run.settings.engine.microBatchTokens };
      const { model, runtime, engine } = await dependencies.policy(run);
      const weights = await run.lake.store.localPath((await checkpointBefore(run, stage, index)).weights);
      return withTempDir(async (folder) => {
        const file = join(folder, "gradient.safetensors");
        const { loss, kl, ...counts } = await engine.gradient({ model, runtime, weights, batch, file });
        const key = await putGradientShard(run, stage, index, file);
        return { result: { ...counts, key, loss: String(loss), kl: kl === null ? null : String(kl) } };
      });
    });
  } finally {
    // This attempt writes and then checks, and the step commits and then deletes, so one of them removes a late file.
    if (await run.findResult(updateKey(stage, index))) await deleteGradientShards(run, stage, index);
  }
}

/** Sums the gradients in shard order, so that the result does not depend on which shard finished first. */
export async function applyShards(
  dependencies: Dependencies,
  run: Run,
  stage: ShardedStage,
  index: number,
  count: number,
): Promise<void> {
  await commitUpdate(dependencies, run, stage, index, async ({ steps, ...job }) => {
    const shards = await mapConcurrently(range(count), async (number) => {
      const { key, loss, kl, ...counts } = await run.result<Shard>(shardKey(stage, index, number));
      const metrics: BatchMetrics = { ...counts, loss: Number(loss), kl: kl === null ? null : Number(kl) };
      return { file: await run.lake.store.localPath(key), metrics };
    });
    return dependencies.engine.apply({ ...job, shards, update: steps[0].update });
  });
  await deleteGradientShards(run, stage, index);
}
