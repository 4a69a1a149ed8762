import { executeChild, workflowInfo } from "@temporalio/workflow";
import type { RunRef, TrainingStage } from "../schemas/run.ts";
import { DEVICE_CONCURRENCY } from "../temporal.config.ts";
import { data, model } from "./activities.ts";
import { type Cursor, eachBatch, fanOut } from "./batches.ts";

export async function preparePolicy({ run }: Cursor): Promise<void> {
  await model.preparePolicy(run);
}

/** From one checkpoint to the next. A lone shard has nothing to be summed with, so its gradient needs no file. */
async function update(run: RunRef, stage: TrainingStage, index: number, shards: number): Promise<void> {
  if (shards <= 1) await model.takeSteps(run, stage, index);
  else {
    await fanOut(shards, (shard) => model.gradientShard(run, stage, index, shard));
    await model.applyShards(run, stage, index, shards);
  }
}

export async function trainSft(cursor: Cursor): Promise<void> {
  const { run } = cursor;
  const { updates, sharded } = await data.planSft(run);
  await eachBatch(cursor, updates, async (index) =>
    update(run, "sft", index, sharded ? await data.countSftShards(run, index) : 1),
  );
  await data.finishSft(run, updates);
}

/** References are sampled once, before the first epoch. One count runs over both, so that one cursor serves. */
export async function trainGrpo(cursor: Cursor): Promise<void> {
  const { run, from = 0 } = cursor;
  const { referenceBatches, epochs } = await data.planGrpo(run);
  await eachBatch(cursor, referenceBatches, (batch) => model.referenceBatch(run, batch), DEVICE_CONCURRENCY);
  await eachBatch({ run, from: Math.max(from, referenceBatches) }, referenceBatches + epochs, (index) => {
    const epoch = index - referenceBatches;
    return executeChild(grpoEpoch, {
      args: [{ run, epoch }],
      workflowId: `${workflowInfo().workflowId}/epoch-${epoch + 1}`,
    });
  });
  await data.finishGrpo(run);
}

export async function grpoEpoch(cursor: Cursor & { epoch: number }): Promise<void> {
  const { run, epoch } = cursor;
  const { steps, batches } = await data.beginEpoch(run);
  await eachBatch(cursor, steps, async (index) => {
    const step = epoch * steps + index;
    await fanOut(batches, (batch) => model.rolloutBatch(run, step, batch));
    const { shards } = await data.scoreStep(run, step);
    await update(run, "grpo", step, shards);
  });
}
