// Brings the trackers up to date while a run goes on. The lake is the record, so a tracker's failure is only logged.
import { writeLog } from "../../runs/log.ts";
import type { Run } from "../../runs/run.ts";
import { sendToMlflow } from "./mlflow.ts";
import { writeEvents } from "./tensorboard.ts";

/** A tracker that has failed is left alone this long, so that its timeouts do not slow every step. */
const BACKOFF_MS = 300_000;

/** Returns a function that never throws. Whatever a tracker misses is sent with the next update that it takes. */
export function runTracker(stateDirectory: string): (run: Run) => Promise<void> {
  const failedAt = new Map<string, number>();
  async function update(run: Run, name: string, send: () => Promise<unknown>): Promise<void> {
    const key = JSON.stringify([run.identity, name]);
    try {
      if (Date.now() - (failedAt.get(key) ?? 0) < BACKOFF_MS && (await run.status()) === "running") return;
      await send();
      failedAt.delete(key);
    } catch (error) {
      failedAt.set(key, Date.now());
      const remedy = `The run is not affected. To send its curves later: hopsmith track ${run.id}`;
      await writeLog(run, { event: "error", message: `${(error as Error).message} ${remedy}` });
    }
  }
  return async (run) => {
    const { mlflow, experiment } = run.settings.tracking;
    await update(run, "tensorboard", () => writeEvents(run, stateDirectory));
    if (mlflow !== null) await update(run, mlflow, () => sendToMlflow(run, { mlflow, experiment }));
  };
}
