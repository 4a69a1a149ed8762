import { DATA_CONCURRENCY, DEVICE_CONCURRENCY } from "../temporal.config.ts";
import { data, sampling } from "./activities.ts";
import { type Cursor, eachBatch } from "./batches.ts";

export async function writeRubrics(cursor: Cursor): Promise<void> {
  const { run } = cursor;
  const batches = await data.planRubrics(run);
  await eachBatch(cursor, batches, (batch) => data.rubricBatch(run, batch), DATA_CONCURRENCY);
  await data.publishRubrics(run, batches);
}

export async function calibrateRubrics(cursor: Cursor): Promise<void> {
  const { run } = cursor;
  const { batches, onDevice } = await data.planCalibration(run);
  const [queue, width] = onDevice ? [sampling, DEVICE_CONCURRENCY] : [data, DATA_CONCURRENCY];
  await eachBatch(cursor, batches, (batch) => queue.calibrateBatch(run, batch), width);
  await data.publishCalibration(run, batches);
}
