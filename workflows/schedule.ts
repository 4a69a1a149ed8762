import { ChildWorkflowFailure, defineSearchAttributeKey, TimeoutFailure } from "@temporalio/common";
import { continueAsNew, isCancellation, proxyActivities, sleep, workflowInfo } from "@temporalio/workflow";
import type { Activities } from "../activities/types.ts";
import type { RunRef } from "../schemas/run.ts";
import type { ScheduleRef } from "../schemas/schedule.ts";
import { activityOptions } from "../temporal.config.ts";
import { local } from "./activities.ts";
import { finishRun, notifyWebhook } from "./ending.ts";
import { endingOf } from "./failures.ts";
import { runChild } from "./pause.ts";
import { pipeline } from "./pipeline.ts";

const DUE = defineSearchAttributeKey("TemporalScheduledStartTime", "DATETIME");
const HEARTBEAT_SECONDS = 15;
const RECHECK_SECONDS = 300;

/** Returns the reason that the run did not complete, or null if it did. */
async function runWithDeadline(run: RunRef, deadlineSeconds: number): Promise<string | null> {
  const options = { workflowId: run.id, memo: { ref: run }, workflowExecutionTimeout: 1000 * deadlineSeconds };
  try {
    await runChild(pipeline, run, { ...options, staticSummary: "A scheduled run" });
    return null;
  } catch (failure) {
    if (isCancellation(failure)) return "The run was paused or cancelled.";
    if (!(failure instanceof ChildWorkflowFailure && failure.cause instanceof TimeoutFailure))
      return endingOf(failure).error;
    const error = `The run passed its schedule's deadline of ${deadlineSeconds} s.`;
    await finishRun(run, { status: "failed", error });
    return error;
  }
}

/** One firing: a refresh, and then training where the schedule asks for it. */
export async function scheduledRun(schedule: ScheduleRef): Promise<void> {
  const { name, train, deadlineSeconds } = schedule;
  const { beginScheduled, endTick } = proxyActivities<Activities["schedule"]>({
    ...activityOptions("data", HEARTBEAT_SECONDS),
    startToCloseTimeout: 1000 * deadlineSeconds,
  });
  const { typedSearchAttributes, startTime } = workflowInfo();
  const due = (typedSearchAttributes.get(DUE) ?? startTime).toISOString();
  let [error, hasRun]: [string | null, boolean] = [null, false];
  try {
    for (const command of train ? (["refresh", "train"] as const) : (["refresh"] as const)) {
      const run = await beginScheduled(schedule, { command, due });
      hasRun ||= run !== null;
      error = run && (await runWithDeadline(run, deadlineSeconds));
      if (error !== null) break;
    }
  } catch (failure) {
    // The failure came before a run existed, so no run will report it.
    error = endingOf(failure).error ?? "";
    const next = `hopsmith schedule trigger ${name}`;
    await notifyWebhook({ event: "failed", run: null, schedule: name, cause: error, next });
  }
  // A backfill of a time that has already run says nothing about how fresh the datasets are.
  if (hasRun || error !== null) await endTick(schedule, due, error);
}

/** This workflow runs apart from the firings, because a stuck or paused schedule never fires. */
export async function watchFreshness(schedule: ScheduleRef): Promise<void> {
  const { notice, nextLookSeconds } = await local
    .checkFreshness(schedule)
    .catch(() => ({ notice: null, nextLookSeconds: RECHECK_SECONDS }));
  if (nextLookSeconds === null) return;
  await notifyWebhook(notice);
  await sleep(Math.ceil(1000 * nextLookSeconds));
  await continueAsNew<typeof watchFreshness>(schedule);
}
