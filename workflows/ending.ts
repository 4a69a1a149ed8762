import { log } from "@temporalio/workflow";
import type { Ending, Notice, RunRef } from "../schemas/run.ts";
import { data, local } from "./activities.ts";
import { endingOf, failedWith } from "./failures.ts";

/** A webhook that is down changes nothing about a run. */
export async function announce(notice: Notice | null): Promise<void> {
  if (notice) await local.notify(notice).catch((error: unknown) => log.warn(`${endingOf(error).error}`));
}

/** The webhook hears of it even where the lake cannot be written. */
export async function end(run: RunRef, ending: Ending): Promise<void> {
  try {
    await announce(await data.endRun(run, ending));
  } catch (error) {
    const cause = ending.error ?? endingOf(error).error ?? "";
    if (!failedWith(error, "Stopped"))
      await announce({ event: "failed", run: run.id, schedule: null, cause, next: `hopsmith resume ${run.id}` });
    if (ending.status === "completed") throw error;
  }
}
