// runs and status. Both start nothing.
import { Run, runStates } from "../../lib/runs/run.ts";
import { summarize } from "../../lib/runs/summary.ts";
import { findSchedule } from "../../lib/schedules/schedules.ts";
import type { Settings } from "../../schemas/settings.ts";
import type { Standing } from "../launch/standing.ts";
import { type CommonOptions, withLake } from "../project.ts";
import { loadSettings } from "../settings.ts";
import type { Temporal } from "../temporal.ts";
import { print, table } from "../terminal/output.ts";
import { describeHealth } from "../terminal/schedules.ts";
import { describeRun } from "../terminal/summary.ts";

const COLUMNS = ["id", "command", "status", "policy", "seed", "created_at"] as const;

export async function runs(options: CommonOptions): Promise<void> {
  const rows = (await withLake(loadSettings(options), runStates)).map(({ settings, ...row }) => row);
  print(options, rows, () =>
    rows.length > 0
      ? table(
          COLUMNS,
          rows.map((row) => COLUMNS.map((column) => row[column])),
        )
      : "No runs yet.",
  );
}

/** Workers take a moment to appear, so a run that has just been detached is not `checked`. */
export async function printRun(
  run: Run,
  settings: Settings,
  options: CommonOptions,
  checked = true,
): Promise<Standing> {
  const summary = await summarize(run);
  // Loaded on demand, so that a run that has ended does not wait for Temporal's client.
  const temporal = async (): Promise<Temporal> => new (await import("../temporal.ts")).Temporal(settings);
  const isOpen = summary.status === "running";
  const standing: Standing =
    isOpen && checked
      ? await (await import("../launch/standing.ts")).standingOf(await temporal(), run, summary)
      : { ...summary, advancing: isOpen, pending: [], unpolled: [] };
  const schedule = run.plan.schedule && (await findSchedule(run.lake, run.plan.schedule));
  const state = schedule
    ? await (await import("../schedules/state.ts")).stateOf(await temporal(), run.lake, schedule)
    : null;
  if (state) standing.notes.push(describeHealth(state));
  print(options, { ...standing, schedule: state }, () => describeRun(standing, standing.advancing, standing.pending));
  return standing;
}

export async function status(id: string, options: CommonOptions): Promise<void> {
  const settings = loadSettings(options);
  await withLake(settings, async (lake) => printRun(await Run.open(lake, id), settings, options));
}
