// Reads a run's status, waits for its end, and stops it. None of this starts a service.
// Temporal's client is imported on demand, so that a finished run does not wait for it.
import { setTimeout as sleep } from "node:timers/promises";
import { summarizeRun } from "../../lib/inspect/summary.ts";
import { type CommandContext, stateDirectory, withProjectLake, withRetryingLake } from "../../lib/planning/project.ts";
import { loadSettings } from "../../lib/planning/settings.ts";
import { runDisplay } from "../../lib/runs/progress.ts";
import { Run } from "../../lib/runs/run.ts";
import { findSchedule } from "../../lib/runs/schedules.ts";
import { InputError } from "../../schemas/errors.ts";
import type { Settings } from "../../schemas/settings.ts";
import type { LiveStatus } from "./live-status.ts";
import type { ScheduleState } from "./schedules.ts";
import type { Temporal } from "./temporal.ts";

/** What `status --json` prints. */
export type RunStatus = LiveStatus & { schedule: ScheduleState | null };

const POLL_MS = 1000;
/** Asking Temporal costs more than reading the lake. Three stalls in a row outlast a restart of the services. */
const [POLLS_PER_LIVE_CHECK, MAX_STALLS] = [10, 3];
const STATUS_AFTER = { pause: "paused", cancel: "cancelled" } as const;

export const connect = async (project: CommandContext, settings: Settings): Promise<Temporal> =>
  new (await import("./temporal.ts")).Temporal(project, settings);

async function currentStatus(project: CommandContext, settings: Settings, run: Run, live = true): Promise<LiveStatus> {
  const summary = await summarizeRun(run);
  const isOpen = summary.status === "running";
  if (!isOpen || !live) return { ...summary, advancing: isOpen, pending: [], unpolled: [] };
  return (await import("./live-status.ts")).liveStatusOf(await connect(project, settings), run, summary);
}

/** Unless `live` is true, Temporal is not asked whether a running run is advancing. */
export async function runStatus(
  project: CommandContext,
  settings: Settings,
  run: Run,
  live = true,
): Promise<RunStatus> {
  const status = await currentStatus(project, settings, run, live);
  const schedule = run.plan.schedule && (await findSchedule(run.lake, run.plan.schedule));
  if (!schedule) return { ...status, schedule: null };
  const { scheduleStateOf, describeHealth } = await import("./schedules.ts");
  const state = await scheduleStateOf(await connect(project, settings), run.lake, schedule);
  return { ...status, notes: [...status.notes, describeHealth(state)], schedule: state };
}

/** Returns when the run ends, or stalls. A queue with no worker is not a stall, since a worker may still start. */
async function waitForEnd(project: CommandContext, settings: Settings, run: Run): Promise<void> {
  const show = runDisplay(run, project);
  for (let polls = 0, stalls = 0; stalls < MAX_STALLS && (await run.status()) === "running"; polls++) {
    if (polls % POLLS_PER_LIVE_CHECK === 0) {
      const { advancing, unpolled } = await currentStatus(project, settings, run);
      stalls = advancing || unpolled.length > 0 ? 0 : stalls + 1;
    }
    await show();
    await sleep(POLL_MS);
  }
}

export function readStatus(id: string, options: CommandContext & { wait?: boolean }): Promise<RunStatus> {
  const settings = loadSettings(options);
  return (options.wait ? withRetryingLake : withProjectLake)(options, settings, async (lake) => {
    const run = await Run.open(lake, id);
    if (options.wait) await waitForEnd(options, settings, run);
    return runStatus(options, settings, run);
  });
}

export function pauseOrCancel(
  command: keyof typeof STATUS_AFTER,
  id: string,
  options: CommandContext,
): Promise<RunStatus> {
  const settings = loadSettings(options);
  return withProjectLake(options, settings, async (lake) => {
    const run = await Run.open(lake, id);
    const [before, status] = [(await run.status()) ?? "running", STATUS_AFTER[command]];
    if (before !== status) {
      if (command === "pause" ? before !== "running" : before === "completed")
        throw new InputError(`There is nothing to ${command}: the run ${id} has the status ${before}.`);
      const { stopRun } = await import("./workflow.ts");
      const error = `Stopped by \`hopsmith ${command}\`.`;
      if (!(await stopRun(await connect(options, settings), run, { status, error })))
        options.log("Temporal does not answer, so the work in flight may finish. No new work will start.");
      if (run.settings.tracking.mlflow !== null)
        await (await import("../../lib/inspect/tracking/track.ts")).runTracker(stateDirectory(options.folder))(run);
    }
    return runStatus(options, settings, run);
  });
}
