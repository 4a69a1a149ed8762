// Takes optimizer steps from one checkpoint to the next, in one call or with the gradient sharded over several workers.

import { randomUUID } from "node:crypto";
import { range } from "es-toolkit/math";
import type { Backend, GradientSharding, TrainingJob, TrainingResult } from "../../lib/backends/backend.ts";
import { commitCheckpoint, pruneCheckpoint } from "../../lib/backends/checkpoints.ts";
import { learningRateAt } from "../../lib/engine/training/optimizer.ts";
import { mapConcurrently } from "../../lib/lake/store.ts";
import { updateKey } from "../../lib/runs/outputs.ts";
import type { Run } from "../../lib/runs/run.ts";
import { withSeconds } from "../../lib/runs/steps.ts";
import { divideIntoShards } from "../../lib/training/shards.ts";
import { InputError } from "../../schemas/errors.ts";
import { StepRow } from "../../schemas/records.ts";
import type { ShardedStage, TrainingStage } from "../../schemas/run.ts";
import type { Dependencies } from "../dependencies.ts";
import { preferenceSteps } from "../preference/model.ts";
import { grpoSteps } from "./grpo-step.ts";
import { sftSteps } from "./sft.ts";
import { checkpointBefore, deleteGradients, finiteOrNull, gradientPrefix, type RolloutMetrics } from "./stage.ts";

/** The stages differ only in the optimizer steps that they supply. */
const STEPS_BY_STAGE = { preference: preferenceSteps, sft: sftSteps, grpo: grpoSteps };

const NULL_COLUMNS = Object.fromEntries(Object.keys(StepRow.shape).map((name) => [name, null])) as RolloutMetrics;

/** `loss` and `kl` are stored as text, because JSON would turn a non-finite number into null, which sums as 0. */
interface StoredShard {
  key: string;
  tokens: number;
  loss: string;
  kl: string | null;
}

const shardKey = (stage: ShardedStage, index: number, shard: number): string => `${stage}/shards/${index}/${shard}`;

/** `train` calls the back end, either to run the whole job or to apply gradients that shards have computed. */
async function commitUpdate(
  dependencies: Dependencies,
  run: Run,
  stage: TrainingStage,
  index: number,
  train: (backend: Backend, job: TrainingJob) => Promise<TrainingResult>,
): Promise<void> {
  const { [stage]: settings, checkpoints } = run.settings;
  const backend = await dependencies.backend(run);
  await commitCheckpoint(run, backend, updateKey(stage, index), async () => {
    const [{ total, steps }, from] = await Promise.all([
      STEPS_BY_STAGE[stage](dependencies, run, index),
      checkpointBefore(run, stage, index),
    ]);
    const { weightDecay, maxGradientNorm } = settings;
    const job: TrainingJob = {
      role: stage === "preference" ? "preference" : "policy",
      from,
      steps: steps.map(({ step, batch }) => ({
        batch: "pairs" in batch ? batch : { objective: batch.objective, examples: batch.groups.flat() },
        update: { learningRate: learningRateAt(step, total, settings), weightDecay, maxGradientNorm },
      })),
      folder: `${run.id}/${stage}/${steps[steps.length - 1].step}`,
    };
    const trained = await train(backend, job);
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
        learning_rate: job.steps[offset].update.learningRate,
        skipped: metrics.skipped,
        tokens: metrics.tokens,
        weights_sha256: metrics.weightsSha256,
      }),
    );
    return { result: trained.checkpoint, records: { steps: await withSeconds(run, rows) } };
  });
  // An old checkpoint is deleted only after its successor is committed.
  const outdated = index - checkpoints.keep + 1;
  const isMilestone = stage === "grpo" && checkpoints.keepEvery !== null && outdated % checkpoints.keepEvery === 0;
  if (outdated > 0 && !isMilestone) await pruneCheckpoint(run, backend, await checkpointBefore(run, stage, outdated));
}

/** Runs a whole update in one call to the back end. */
export function takeSteps(dependencies: Dependencies, run: Run, stage: TrainingStage, index: number): Promise<void> {
  return commitUpdate(dependencies, run, stage, index, (backend, job) => backend.train(job));
}

function shardingOf({ sharding }: Backend, stage: ShardedStage): GradientSharding {
  if (sharding) return sharding;
  throw new InputError(`This back end takes a step's whole batch at once. Set ${stage}.shards to 1.`);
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
    await run.once<StoredShard>(shardKey(stage, index, shard), async () => {
      const { objective, groups } = (await STEPS_BY_STAGE[stage](dependencies, run, index)).steps[0].batch;
      const batch = { objective, examples: divideIntoShards(groups, run.settings[stage].shards)[shard] };
      // Each attempt has a key of its own, so that a late one cannot replace the file that a commit names.
      const key = `${gradientPrefix(run, stage, index)}${randomUUID()}.safetensors`;
      const sharding = shardingOf(await dependencies.backend(run), stage);
      const { loss, kl, ...counts } = await sharding.gradient(await checkpointBefore(run, stage, index), batch, key);
      return { result: { ...counts, key, loss: String(loss), kl: kl === null ? null : String(kl) } };
    });
  } finally {
    // This attempt writes and then checks, and the step commits and then deletes, so one of them removes a late file.
    if (await run.findResult(updateKey(stage, index))) await deleteGradients(run, stage, index);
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
  await commitUpdate(dependencies, run, stage, index, async (backend, job) => {
    const shards = await mapConcurrently(range(count), async (number) => {
      const { key, loss, kl, ...counts } = await run.result<StoredShard>(shardKey(stage, index, number));
      return { key, metrics: { ...counts, loss: Number(loss), kl: kl === null ? null : Number(kl) } };
    });
    return shardingOf(backend, stage).apply(job, shards);
  });
  await deleteGradients(run, stage, index);
}
