import { DATA_CONCURRENCY, DEVICE_CONCURRENCY } from "../temporal.config.ts";
import { data, training } from "./activities.ts";
import { type Cursor, inPhases } from "./batches.ts";

export async function trainPreference(cursor: Cursor): Promise<void> {
  const { run } = cursor;
  const eachBatch = inPhases(cursor);
  await eachBatch(await data.planPairs(run), (batch) => data.agreementBatch(run, batch), DATA_CONCURRENCY);
  const updates = await data.planPreference(run);
  await eachBatch(updates, (index) => training.takeSteps(run, "preference", index));
  const heldOut = await data.finishPreference(run, updates);
  await eachBatch(heldOut, (batch) => training.heldOutBatch(run, batch), DEVICE_CONCURRENCY);
  await data.reportPreference(run, heldOut);
}
