// The training workflows: the base model, SFT, GRPO and the preference model.

import { setCurrentDetails, workflowInfo } from "@temporalio/workflow";
import type { RunRef, ShardedStage } from "../schemas/run.ts";
import { DATA_CONCURRENCY, DEVICE_CONCURRENCY } from "../temporal.config.ts";
import { data, sampling, training, trainingAs } from "./activities.ts";
import { type Cursor, eachBatch, fanOut, inPhases, skipTo } from "./batches.ts";
import { runChild } from "./pause.ts";
import { stepRange } from "./summaries.ts";

export async function preparePolicy({ run }: Cursor): Promise<void> {
  await training.preparePolicy(run);
}

/** Trains from one checkpoint to the next. A single shard needs no summing, so no gradient file is written. */
async function update(
  run: RunRef,
  stage: ShardedStage,
  index: number,
  shards: number,
  summary?: string,
): Promise<void> {
  if (shards <= 1) await trainingAs(summary).takeSteps(run, stage, index);
  else {
    await fanOut(shards, (shard) => training.gradientShard(run, stage, index, shard));
    await training.applyShards(run, stage, index, shards);
  }
}

export async function trainSft(cursor: Cursor): Promise<void> {
  const { run } = cursor;
  const { updates, settled, sharded, steps, stepsEach } = await data.planSft(run);
  await eachBatch(skipTo(cursor, settled), updates, async (index) => {
    const summary = `SFT ${stepRange(index * stepsEach + 1, Math.min(steps, (index + 1) * stepsEach))} of ${steps}`;
    setCurrentDetails(summary);
    await update(run, "sft", index, sharded ? await data.countSftShards(run, index) : 1, summary);
  });
  await data.finishSft(run, updates);
}

/** Reference rollouts are sampled once, before the first epoch. */
export async function trainGrpo(cursor: Cursor): Promise<void> {
  const { run } = cursor;
  const { referenceBatches, epochs, settledEpochs } = await data.planGrpo(run);
  const phase = inPhases(skipTo(cursor, settledEpochs === null ? 0 : referenceBatches + settledEpochs));
  await phase(referenceBatches, (batch) => sampling.referenceBatch(run, batch), DEVICE_CONCURRENCY);
  await phase(epochs, (epoch) =>
    runChild(
      grpoEpoch,
      { run, epoch },
      {
        workflowId: `${workflowInfo().workflowId}/epoch-${epoch + 1}`,
        staticSummary: `GRPO epoch ${epoch + 1} of ${epochs}`,
      },
    ),
  );
  await data.finishGrpo(run);
}

async function validate(run: RunRef, step: number, batches: number): Promise<void> {
  await fanOut(batches, (batch) => sampling.validationBatch(run, step, batch));
  await data.finishValidation(run, step, batches);
}

/** Each round after the first replaces the groups that carried no signal. Returns the update's number of shards. */
async function rollOut(run: RunRef, step: number, batches: number, round = 0): Promise<number> {
  await fanOut(batches, (batch) => sampling.rolloutBatch(run, step, batch, round));
  const { moreBatches, shards } = await data.scoreStep(run, step, round);
  return moreBatches > 0 ? rollOut(run, step, moreBatches, round + 1) : shards;
}

export async function grpoEpoch(cursor: Cursor & { epoch: number }): Promise<void> {
  const { run, epoch } = cursor;
  const { steps, total, settled, batches, validation } = await data.beginEpoch(run);
  await eachBatch(skipTo(cursor, settled - epoch * steps), steps, async (index) => {
    const step = epoch * steps + index;
    setCurrentDetails(`GRPO step ${step + 1} of ${total}`);
    if (validation && step % validation.everySteps === 0) await validate(run, step, validation.batches);
    await update(run, "grpo", step, await rollOut(run, step, batches));
    if (validation && step + 1 === total) await validate(run, total, validation.batches);
  });
}

export async function trainPreference(cursor: Cursor): Promise<void> {
  const { run } = cursor;
  const phase = inPhases(cursor);
  await phase(await data.planPairs(run), (batch) => data.agreementBatch(run, batch), DATA_CONCURRENCY);
  const updates = await data.planPreference(run);
  await phase(updates, (index) => training.takeSteps(run, "preference", index));
  const heldOut = await data.finishPreference(run, updates);
  await phase(heldOut, (batch) => training.heldOutBatch(run, batch), DEVICE_CONCURRENCY);
  await data.reportPreference(run, heldOut);
}
