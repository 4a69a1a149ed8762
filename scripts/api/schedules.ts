// Manages a schedule in Temporal, and reports whether it will fire. Each schedule has a Temporal Schedule that fires
// it, here called its timer, and a workflow that watches its freshness.
import { type Client, isGrpcServiceError, type ScheduleDescription, type ScheduleHandle } from "@temporalio/client";
import type { Timestamp } from "@temporalio/common";
import type { Lake } from "../../lib/lake/lake.ts";
import { type ScheduleHealth, scheduleHealth } from "../../lib/runs/schedules.ts";
import { formatDuration } from "../../lib/util/progress-line.ts";
import { InputError } from "../../schemas/errors.ts";
import type { ProjectRef } from "../../schemas/run.ts";
import type { Schedule, ScheduleRef } from "../../schemas/schedule.ts";
import { taskQueue } from "../../temporal.config.ts";
import { withShortDeadline, withTemporalClient } from "../../workers/cluster.ts";
import type { watchFreshness } from "../../workflows/schedule.ts";
import { pollersOf } from "./live-status.ts";
import type { Temporal } from "./temporal.ts";
import { ignoreNotFound } from "./workflow.ts";

const timerId = (name: string): string => `hopsmith-${name}`;
const watchId = (name: string): string => `schedule/${name}/freshness`;

/** How far ahead firings are listed: enough to reach a leap day. The server returns the first thousand. */
const HORIZON_DAYS = 1500;
const GRPC_INVALID_ARGUMENT = 3;

type Timing = Omit<Schedule, "staleAfterSeconds">;

interface TimerState {
  paused: boolean;
  /** Whether a firing is in progress. */
  running: boolean;
  nextRun: string | null;
  /** Counts of firings skipped for a run in progress, and missed beyond the catch-up window. Null if unknown. */
  skipped: number | null;
  missed: number | null;
  /** Why the schedule will not fire, and how to fix that. */
  trouble: string | null;
}

export type ScheduleState = Omit<Schedule, "settingsFile"> & ScheduleHealth & TimerState;

export class TemporalSchedules {
  constructor(
    private readonly temporal: Temporal,
    private readonly client: Client,
  ) {}

  timer(name: string): ScheduleHandle {
    return this.client.schedule.getHandle(timerId(name));
  }

  /** Returns undefined if Temporal has no such timer. */
  async find(name: string): Promise<ScheduleDescription | undefined> {
    const timer = await withShortDeadline(this.client, () => this.timer(name).describe()).catch(ignoreNotFound);
    if (!timer || this.temporal.owns(timer.action.args?.[0] as ProjectRef | undefined)) return timer;
    throw new InputError(`The namespace has a schedule ${name} that belongs to another lake. Choose another name.`);
  }

  private refOf({ name, train, deadlineSeconds }: Timing): ScheduleRef {
    return { ...this.temporal.ref, name, train, deadlineSeconds };
  }

  /** Creates or updates the timer, and returns its upcoming firing times. A new timer starts paused. */
  async set(timing: Timing): Promise<Date[]> {
    const { name, cron, timezone, catchUpSeconds } = timing;
    const definition = {
      spec: { cronExpressions: [cron], timezone },
      policies: { overlap: "SKIP", catchupWindow: 1000 * catchUpSeconds },
      action: {
        type: "startWorkflow",
        workflowType: "scheduledRun",
        workflowId: `schedule/${name}`,
        staticSummary: timing.train ? "Refresh, and train if anything changed" : "Refresh",
        taskQueue: taskQueue("data"),
        args: [this.refOf(timing)],
      },
    } satisfies Omit<Parameters<Client["schedule"]["create"]>[0], "scheduleId">;
    try {
      if (await this.find(name)) await this.timer(name).update(({ state }) => ({ ...definition, state }));
      else await this.client.schedule.create({ scheduleId: timerId(name), ...definition, state: { paused: true } });
    } catch (error) {
      const cause = isGrpcServiceError((error as Error).cause) ? (error as Error).cause : error;
      if (error instanceof TypeError || (cause as { code?: number }).code === GRPC_INVALID_ARGUMENT)
        throw new InputError(`Temporal cannot use --cron "${cron}" in ${timezone}: ${(cause as Error).message}`);
      throw error;
    }
    const at = (days: number): Timestamp =>
      ({ seconds: Math.floor(Date.now() / 1000) + days * 86_400 }) as unknown as Timestamp;
    const { startTime } = await this.client.workflowService.listScheduleMatchingTimes({
      namespace: this.client.options.namespace,
      scheduleId: timerId(name),
      startTime: at(0),
      endTime: at(HORIZON_DAYS),
    });
    return startTime.map(({ seconds }) => new Date(1000 * Number(seconds)));
  }

  /** Starts the freshness workflow, which reads the schedule from the lake, so save the schedule first. */
  async watch(timing: Timing): Promise<void> {
    await this.client.workflow.start<typeof watchFreshness>("watchFreshness", {
      workflowId: watchId(timing.name),
      staticSummary: "Post to the webhook if the schedule goes stale",
      taskQueue: taskQueue("data"),
      args: [this.refOf(timing)],
      workflowIdConflictPolicy: "TERMINATE_EXISTING",
    });
  }

  async remove(name: string): Promise<void> {
    if (await this.find(name)) await this.timer(name).delete();
    await this.client.workflow.getHandle(watchId(name)).terminate().catch(ignoreNotFound);
  }
}

const notFiring = (trouble: string): TimerState => ({
  paused: false,
  running: false,
  nextRun: null,
  skipped: null,
  missed: null,
  trouble,
});

async function readTimerState(temporal: Temporal, client: Client, name: string): Promise<TimerState> {
  const timer = await new TemporalSchedules(temporal, client).find(name);
  if (!timer) return notFiring(`Temporal does not have it. Restore it with: hopsmith schedule resume ${name}`);
  const { state, info } = timer;
  const hasWorker = (await temporal.services?.isRunning()) ?? (await pollersOf(client, taskQueue("data"))).length > 0;
  const start = temporal.services ? "hopsmith up" : "hopsmith worker --queue data";
  return {
    paused: state.paused,
    running: info.runningActions.length > 0,
    nextRun: state.paused ? null : (info.nextActionTimes[0]?.toISOString() ?? null),
    skipped: info.numActionsSkippedOverlap,
    missed: info.numActionsMissedCatchupWindow,
    trouble: hasWorker ? null : `No worker is polling the queue ${taskQueue("data")}. Start one with: ${start}`,
  };
}

async function timerStateOf(temporal: Temporal, name: string): Promise<TimerState> {
  const target = await temporal.find();
  if (!target) return notFiring("Temporal is not running in this folder. Start it with: hopsmith up");
  return withTemporalClient(target, (client) => readTimerState(temporal, client, name)).catch(() =>
    notFiring(`Temporal at ${target.address} did not return its state. See: hopsmith doctor`),
  );
}

/** Reads whether a schedule will fire, and when it last succeeded. It starts and writes nothing. */
export async function scheduleStateOf(temporal: Temporal, lake: Lake, schedule: Schedule): Promise<ScheduleState> {
  const { settingsFile, ...rest } = schedule;
  const timerState = await timerStateOf(temporal, schedule.name);
  return { ...rest, ...(await scheduleHealth(lake, schedule)), ...timerState };
}

export function lastSuccessOf({ lastSuccess, ageSeconds, stale }: ScheduleState): string {
  return `${lastSuccess ? `${formatDuration(ageSeconds)} ago` : "never"}${stale ? " (stale)" : ""}`;
}

export function describeHealth(state: ScheduleState): string {
  const { name, skipped, missed } = state;
  return `Schedule ${name}: last success ${lastSuccessOf(state)}; firings skipped for a run in progress: ${skipped ?? "unknown"}; missed: ${missed ?? "unknown"}.`;
}
