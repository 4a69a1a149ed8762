// A schedule's activities: begins its runs, records each firing, and checks that its datasets are fresh.
import { withWriteLease } from "../lib/lake/purge-lock.ts";
import { markRunning } from "../lib/runs/lifecycle.ts";
import { Run } from "../lib/runs/run.ts";
import { findSchedule, saveTick, scheduleHealth } from "../lib/runs/schedules.ts";
import { RELEASE } from "../lib/util/release.ts";
import { InputError } from "../schemas/errors.ts";
import { type RunRef, routingOf, type WebhookNotice } from "../schemas/run.ts";
import { type ScheduledRequest, type ScheduleRef, scheduledRunId } from "../schemas/schedule.ts";
import type { Dependencies } from "./dependencies.ts";

export interface ScheduleActivities {
  /** Returns null if there is nothing to run. */
  beginScheduled(schedule: ScheduleRef, request: ScheduledRequest): Promise<RunRef | null>;
  endTick(schedule: ScheduleRef, due: string, error: string | null): Promise<void>;
}

export function scheduleActivities({ openLake, planScheduled }: Dependencies): ScheduleActivities {
  return {
    async beginScheduled(schedule, request) {
      const lake = await openLake(schedule);
      const id = scheduledRunId(schedule.name, request);
      if (!(await findSchedule(lake, schedule.name))) return null;
      // The run exists already on a retry, and in a backfill of a time that has been run.
      if (!(await Run.find(lake, id))) {
        const plan = await withWriteLease(lake.store, async () => {
          const planned = await planScheduled(schedule, request);
          if (planned) await Run.create(lake, planned);
          return planned;
        });
        if (!plan) return null;
      }
      const run = await Run.open(lake, id);
      const status = await run.status();
      if (status === "completed") return null;
      if (status === "cancelled") throw new InputError(`The run ${id} was cancelled.`);
      await markRunning(run);
      const ref = { lake: schedule.lake, project: schedule.project, release: RELEASE };
      return { ...ref, id, ...routingOf(run.settings), heartbeatSeconds: run.settings.temporal.heartbeatSeconds };
    },
    async endTick(schedule, due, error) {
      const lake = await openLake(schedule);
      if (!(await findSchedule(lake, schedule.name))) return;
      const runs: string[] = [];
      for (const command of ["refresh", "train"] as const) {
        const run = await Run.find(lake, scheduledRunId(schedule.name, { command, due }));
        if (run) runs.push(run.id);
      }
      await saveTick(lake, schedule.name, { due, endedAt: new Date().toISOString(), runs, error });
    },
  };
}

export interface FreshnessCheck {
  notice: WebhookNotice | null;
  /** The time until the next check, or null once the schedule is deleted. */
  nextLookSeconds: number | null;
}

export async function checkFreshness({ openLake }: Dependencies, ref: ScheduleRef): Promise<FreshnessCheck> {
  const lake = await openLake(ref);
  const schedule = await findSchedule(lake, ref.name);
  if (!schedule) return { notice: null, nextLookSeconds: null };
  const { stale, ageSeconds, lastSuccess } = await scheduleHealth(lake, schedule);
  if (!stale) return { notice: null, nextLookSeconds: schedule.staleAfterSeconds - ageSeconds };
  const cause = lastSuccess
    ? `It last succeeded at ${lastSuccess}.`
    : `It has not succeeded since it was made at ${schedule.createdAt}.`;
  return {
    notice: { event: "stale", run: null, schedule: ref.name, cause, next: "hopsmith schedule list" },
    nextLookSeconds: schedule.staleAfterSeconds,
  };
}
