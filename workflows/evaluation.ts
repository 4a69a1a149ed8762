import { DEVICE_CONCURRENCY } from "../temporal.config.ts";
import { data, sampling } from "./activities.ts";
import { type Cursor, eachBatch } from "./batches.ts";

export async function evaluate(cursor: Cursor): Promise<void> {
  const { run } = cursor;
  const batches = await data.planEvaluation(run);
  await eachBatch(cursor, batches, (batch) => sampling.evaluateBatch(run, batch), DEVICE_CONCURRENCY);
  await data.summarizeEvaluation(run, batches);
}
