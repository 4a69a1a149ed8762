// runs and status. Both read the lake alone, and start nothing.
import { Run, runStates } from "../../lib/runs/run.ts";
import { type RunSummary, summarize } from "../../lib/runs/summary.ts";
import type { Settings } from "../../schemas/settings.ts";
import { Services } from "../../workers/embedded/services.ts";
import { type CommonOptions, STATE_DIRECTORY, withLake } from "../project.ts";
import { loadSettings } from "../settings.ts";
import { print, table } from "../terminal/output.ts";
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

export async function printRun(run: Run, settings: Settings, options: CommonOptions): Promise<RunSummary> {
  const summary = await summarize(run);
  const advancing = summary.status === "running" && (await new Services(STATE_DIRECTORY, settings).running());
  if (summary.status === "running" && !advancing)
    summary.notes.push(`No worker is running in this folder. Continue with: hopsmith resume ${run.id}`);
  print(options, summary, () => describeRun(summary, advancing));
  return summary;
}

export async function status(id: string, options: CommonOptions): Promise<void> {
  const settings = loadSettings(options);
  await withLake(settings, async (lake) => printRun(await Run.open(lake, id), settings, options));
}
