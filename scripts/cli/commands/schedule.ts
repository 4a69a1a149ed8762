// The `schedule` commands, which create, list, fire and delete schedules.

import type { Client, ScheduleHandle } from "@temporalio/client";
import { compact } from "es-toolkit/array";
import type { Lake } from "../../../lib/lake/lake.ts";
import { mapConcurrently } from "../../../lib/lake/store.ts";
import { draftPlan } from "../../../lib/planning/plan.ts";
import { preflight } from "../../../lib/planning/preflight.ts";
import { withProjectLake } from "../../../lib/planning/project.ts";
import type { RequestOptions } from "../../../lib/planning/request.ts";
import { loadSettings, userSettings } from "../../../lib/planning/settings.ts";
import {
  deleteSchedule,
  findSchedule,
  listSchedules,
  openSchedule,
  saveSchedule,
} from "../../../lib/runs/schedules.ts";
import { InputError } from "../../../schemas/errors.ts";
import { Schedule, ScheduleName } from "../../../schemas/schedule.ts";
import { createTemporalClient } from "../../../workers/cluster.ts";
import { lastSuccessOf, type ScheduleState, scheduleStateOf, TemporalSchedules } from "../../api/schedules.ts";
import { Temporal } from "../../api/temporal.ts";
import { checkedCron, checkedTimezone } from "../cron.ts";
import type { CommonOptions } from "../project.ts";
import { logLine, oneLine, print, table } from "../terminal/output.ts";

interface CreateOptions extends CommonOptions, RequestOptions {
  cron: string;
  timezone?: string;
  train?: boolean;
  catchUp: number;
  deadline: number;
  staleAfter?: number;
  replace?: boolean;
}

function nextRunOf({ nextRun, timezone, paused }: ScheduleState): string {
  // The Swedish locale formats dates as ISO 8601 does.
  return nextRun ? new Date(nextRun).toLocaleString("sv", { timeZone: timezone }) : paused ? "paused" : "none";
}

function notesOn({ name, trouble, running, lastTick }: ScheduleState): string[] {
  const run = lastTick?.runs.at(-1);
  return compact([
    trouble && `${name} will not fire. ${trouble}`,
    running && `${name} has a firing in progress. \`hopsmith schedule list\` will show how it ends.`,
    lastTick?.error && oneLine(`${name} last failed: ${lastTick.error}${run ? ` See: hopsmith status ${run}` : ""}`),
  ]);
}

function describeSchedules(states: readonly ScheduleState[]): string {
  if (states.length === 0) return 'No schedules yet. Make one with: hopsmith schedule create --cron "0 4 * * *"';
  const rows = states.map((state) => [
    state.name,
    state.train ? "refresh, train" : "refresh",
    state.cron,
    state.timezone,
    nextRunOf(state),
    state.skipped ?? "?",
    state.missed ?? "?",
    lastSuccessOf(state),
  ]);
  const header = ["name", "does", "cron", "zone", "next run", "skipped", "missed", "last success"];
  return [table(header, rows), ...states.flatMap(notesOn)].join("\n");
}

/** Runs `change`, and prints the schedule that it returns, if any. With `fires`, the embedded services stay up. */
async function changeSchedule(
  options: CommonOptions,
  fires: boolean,
  change: (lake: Lake, connect: () => Promise<TemporalSchedules>) => Promise<Schedule | undefined>,
): Promise<void> {
  const temporal = new Temporal(options, loadSettings(options));
  await temporal.check();
  await withProjectLake(options, temporal.settings, async (lake) => {
    let client: Client | undefined;
    try {
      const schedule = await change(lake, async () => {
        client = createTemporalClient((await temporal.start({ keys: fires })).target);
        return new TemporalSchedules(temporal, client);
      });
      if (!schedule) return;
      if (fires) await temporal.services?.keepSupervised();
      const state = await scheduleStateOf(temporal, lake, schedule);
      print(options, state, () => describeSchedules([state]));
    } finally {
      await client?.connection.close();
      if (client) await temporal.services?.release();
    }
  });
}

/** Acts on a schedule's timer. If Temporal has lost the timer, it is first restored, paused. */
function withTimer(
  name: string,
  options: CommonOptions,
  fires: boolean,
  act: (timer: ScheduleHandle) => Promise<void>,
): Promise<void> {
  return changeSchedule(options, fires, async (lake, connect) => {
    const schedule = await openSchedule(lake, name);
    const schedules = await connect();
    if (!(await schedules.find(name))) {
      await schedules.set(schedule);
      await schedules.watch(schedule);
    }
    await act(schedules.timer(name));
    return schedule;
  });
}

const longestGapSeconds = (times: readonly Date[]): number =>
  Math.max(...times.map((time, index) => time.getTime() - (times[index - 1]?.getTime() ?? Date.now()))) / 1000;

export async function create(name: string, options: CreateOptions): Promise<void> {
  const issue = ScheduleName.safeParse(name).error?.issues[0];
  if (issue) throw new InputError(`${JSON.stringify(name)} cannot name a schedule: ${issue.message}.`);
  const { train = false, catchUp, deadline, staleAfter, replace } = options;
  if (deadline === 0 || staleAfter === 0) throw new InputError("--deadline and --stale-after cannot be 0.");
  const [cron, timezone] = [checkedCron(options.cron), checkedTimezone(options.timezone)];
  await changeSchedule(options, true, async (lake, connect) => {
    const earlier = await findSchedule(lake, name);
    if (earlier && !replace) throw new InputError(`The schedule ${name} exists already. Add --replace to change it.`);
    // Settings that would fail the first firing are refused at once.
    for (const command of train ? (["train", "refresh"] as const) : (["refresh"] as const))
      await preflight(await draftPlan(lake, command, options), options.folder);
    const timing = Schedule.omit({ staleAfterSeconds: true }).parse({
      ...{ name, cron, timezone, train, options, catchUpSeconds: catchUp, deadlineSeconds: deadline },
      createdAt: earlier?.createdAt ?? new Date().toISOString(),
      settingsFile: userSettings(options),
    });
    const schedules = await connect();
    const wasPaused = earlier && (await schedules.find(name))?.state.paused;
    const times = await schedules.set(timing);
    if (times.length === 0) {
      await (earlier ? schedules.set(earlier) : schedules.remove(name));
      throw new InputError(`--cron "${cron}" matches no future time.`);
    }
    const schedule = { ...timing, staleAfterSeconds: staleAfter ?? Math.ceil(2 * longestGapSeconds(times)) };
    await saveSchedule(lake, schedule);
    await schedules.watch(schedule);
    if (!wasPaused) await schedules.timer(name).unpause();
    return schedule;
  });
  logLine(
    new Temporal(options, loadSettings(options)).cluster
      ? "The schedule fires only while a worker runs: hopsmith worker --queue data,sampling,training"
      : "The schedule fires only while this folder's services run, as they do now. After a reboot or `down`, run: hopsmith up",
  );
}

export async function list(options: CommonOptions): Promise<void> {
  const temporal = new Temporal(options, loadSettings(options));
  const states = await withProjectLake(options, temporal.settings, async (lake) =>
    mapConcurrently(await listSchedules(lake), (schedule) => scheduleStateOf(temporal, lake, schedule)),
  );
  print(options, states, describeSchedules);
}

export const pause = (name: string, options: CommonOptions): Promise<void> =>
  withTimer(name, options, false, (timer) => timer.pause());

export const resume = (name: string, options: CommonOptions): Promise<void> =>
  withTimer(name, options, true, (timer) => timer.unpause());

export const trigger = (name: string, options: CommonOptions): Promise<void> =>
  withTimer(name, options, true, (timer) => timer.trigger("SKIP"));

export async function backfill(name: string, options: CommonOptions & { from: Date; to?: Date }): Promise<void> {
  const now = new Date();
  const { from: start, to: end = now } = options;
  if (start > end || end > now)
    throw new InputError("A backfill covers the past: --from must come before --to, and --to before now.");
  await withTimer(name, options, true, (timer) => timer.backfill({ start, end, overlap: "BUFFER_ALL" }));
}

export function remove(name: string, options: CommonOptions): Promise<void> {
  return changeSchedule(options, false, async (lake, connect) => {
    await openSchedule(lake, name);
    await (await connect()).remove(name);
    await deleteSchedule(lake, name);
    print(options, { deleted: name }, `Deleted the schedule ${name}.`);
    return undefined;
  });
}
