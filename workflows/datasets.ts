import { DATA_CONCURRENCY, DEVICE_CONCURRENCY } from "../temporal.config.ts";
import { data, model } from "./activities.ts";
import { type Cursor, eachBatch } from "./batches.ts";

export async function synthesizeQuestions(cursor: Cursor): Promise<void> {
  const { run } = cursor;
  async function synthesize(batch: number): Promise<void> {
    await data.seedBatch(run, batch);
    await data.chainBatch(run, batch);
    await data.questionBatch(run, batch);
    await data.verifyBatch(run, batch);
  }
  const batches = await data.planQuestions(run);
  await eachBatch(cursor, batches, synthesize, DATA_CONCURRENCY);
  await data.publishQuestions(run, batches);
}

export async function writeRubrics({ run }: Cursor): Promise<void> {
  await data.publishRubrics(run);
}

export async function calibrateRubrics(cursor: Cursor): Promise<void> {
  const { run } = cursor;
  const batches = await data.planCalibration(run);
  await eachBatch(cursor, batches, (batch) => model.calibrateBatch(run, batch), DEVICE_CONCURRENCY);
  await data.publishCalibration(run, batches);
}

export async function mixSft(cursor: Cursor): Promise<void> {
  const { run } = cursor;
  const batches = await data.planMix(run);
  await eachBatch(cursor, batches, (batch) => data.demonstrateBatch(run, batch), DATA_CONCURRENCY);
  await data.publishMix(run, batches);
}
