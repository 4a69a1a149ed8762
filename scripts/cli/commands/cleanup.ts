// The commands that delete from the lake: `gc` removes unreferenced files, and `purge` removes documents.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { FailedDeletion } from "../../../lib/backends/open.ts";
import { collectGarbage, type GcReport } from "../../../lib/inspect/gc.ts";
import { type PurgeOptions, type PurgeReport, purge } from "../../../lib/inspect/purge/purge.ts";
import type { Lake } from "../../../lib/lake/lake.ts";
import { stateDirectory } from "../../../lib/planning/project.ts";
import { readSettingsFile, type SettingsLayer, settingsFileIn } from "../../../lib/planning/settings.ts";
import { listSchedules } from "../../../lib/runs/schedules.ts";
import { abandonedTempDirs, deleteAbandonedTempDirs } from "../../../lib/util/temp-dir.ts";
import { type CommonOptions, withLake } from "../project.ts";
import { oneLine, print, table } from "../terminal/output.ts";

const SAME_TITLE_SHOWN = 10;
const FILE_LABELS: Record<keyof PurgeReport["files"], string> = {
  stored_replies: "cached responses",
  commits: "commits",
  loose_parts: "loose parts",
  tiny_bases: "tiny bases",
};

function describeFailure({ run_id, server, states, unreachable, error }: FailedDeletion): string {
  const cause = unreachable ? "It does not answer. If it is gone for good, erase its storage yourself." : error;
  return oneLine(
    `${states.length} checkpoints of the run ${run_id} remain on the server at ${server}, and --json lists them. ${cause} Repeat this command to try again.`,
  );
}

function failIfRefused(failed: readonly FailedDeletion[]): void {
  if (failed.some(({ unreachable }) => !unreachable)) process.exitCode = 1;
}

function describeCollection({
  dry_run,
  files,
  bytes,
  deferred,
  failed,
  temp_folders,
}: GcReport & { temp_folders: string[] }): string {
  const lines = dry_run && files.length > 0 ? [table(["file", "bytes", "why"], files.map(Object.values)), ""] : [];
  lines.push(`${dry_run ? "Would delete" : "Deleted"} ${files.length} files, ${(bytes / 1e6).toFixed(1)} MB.`);
  if (temp_folders.length > 0) lines.push(`Temporary folders of killed processes: ${temp_folders.join(", ")}.`);
  if (deferred.files > 0)
    lines.push(
      `${deferred.files} more cannot be deleted until these runs end or are paused: ${deferred.runs.join(", ")}.`,
    );
  lines.push(...failed.map(describeFailure));
  return lines.join("\n");
}

/** The project's settings file and those of its schedules, which may pin versions whatever --config names now. */
async function settingsFiles(lake: Lake, folder: string): Promise<SettingsLayer[]> {
  const names = [settingsFileIn(folder), ...(await listSchedules(lake)).flatMap(({ options }) => options.config ?? [])];
  return names
    .filter((name) => existsSync(resolve(folder, name)))
    .map((config) => readSettingsFile({ folder, config }));
}

export async function gc(options: CommonOptions & { dryRun?: boolean; minAge: number }): Promise<void> {
  const { minAge: minAgeSeconds, dryRun = false } = options;
  // These go first, since reading the lake may need room on the disk.
  const temp_folders = await (dryRun ? abandonedTempDirs() : deleteAbandonedTempDirs());
  const collection = await withLake(options, async (lake, settings) => {
    const versions = { ...settings.versions, settings: [settings, ...(await settingsFiles(lake, options.folder))] };
    return collectGarbage(lake, { minAgeSeconds, keepDays: settings.checkpoints.keepDays, versions }, dryRun);
  });
  print(options, { ...collection, temp_folders }, describeCollection);
  failIfRefused(collection.failed);
}

function describeRemoved({ dry_run, documents, rows, files }: PurgeReport): string[] {
  if (documents.length === 0) return ["Already purged: no row is left to remove."];
  const cells = rows.map((it) => [it.table, it.dataset ?? "", it.versions.length || "", it.rows]);
  const counts = Object.entries(FILE_LABELS).map(([kind, label]) => `${label} ${files[kind as keyof typeof files]}`);
  return [
    ...documents.map(({ id, dataset, passages }) =>
      oneLine(`${dry_run ? "Would purge" : "Purged"} ${id} from ${dataset} (passages: ${passages}).`),
    ),
    "",
    table(["table", "dataset", "versions", "rows"], cells),
    "",
    `Files: ${counts.join(", ")}.`,
  ];
}

function describePurge(report: PurgeReport): string {
  const { dry_run, ended_runs, checkpoints, failed, namesakes, reused_ids } = report;
  const lines = describeRemoved(report);
  if (ended_runs.length > 0)
    lines.push(`Unfinished runs that ${dry_run ? "could" : "can"} no longer be resumed: ${ended_runs.join(", ")}.`);
  if (checkpoints.length > 0) {
    const deleted = dry_run ? "They would be deleted." : "They were deleted.";
    const kept = failed.length > 0 ? "All were deleted but these:" : "To delete them, purge again with --checkpoints.";
    const outcome = checkpoints.every((one) => one.deleted) ? deleted : kept;
    const runs = checkpoints.map(({ run_id }) => run_id).join(", ");
    lines.push(`These runs' checkpoints learned from it: ${runs}. ${outcome}`, ...failed.map(describeFailure));
  }
  for (const id of reused_ids)
    lines.push(oneLine(`Another document has since taken the id ${id}, and stays. To remove it too, purge once more.`));
  if (namesakes.length > 0) {
    const ids = namesakes.slice(0, SAME_TITLE_SHOWN).map(({ id }) => id);
    const more = namesakes.length > ids.length ? `, and ${namesakes.length - ids.length} more` : "";
    lines.push(
      oneLine(`Other documents with the same title, or much of the same text, remain: ${ids.join(", ")}${more}.`),
    );
  }
  return lines.join("\n");
}

export async function purgeDocuments(ids: string[], options: CommonOptions & PurgeOptions): Promise<void> {
  const folders = { project: options.folder, state: stateDirectory(options.folder) };
  const report = await withLake(options, (lake) => purge(lake, ids, { ...options, folders }));
  // A killed worker may have left rows of the documents there.
  if (!options.dryRun) await deleteAbandonedTempDirs();
  print(options, report, describePurge);
  failIfRefused(report.failed);
}
