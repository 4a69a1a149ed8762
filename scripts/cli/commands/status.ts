// The commands that show or stop runs: runs, status, logs, pause and cancel. None of them starts a service.

import { setTimeout as sleep } from "node:timers/promises";
import { mapConcurrently } from "../../../lib/lake/store.ts";
import { type LogEntry, readLog } from "../../../lib/runs/log.ts";
import { listRuns, Run } from "../../../lib/runs/run.ts";
import { InputError } from "../../../schemas/errors.ts";
import { pauseOrCancel, type RunStatus, readStatus } from "../../api/status.ts";
import { type CommonOptions, withLake } from "../project.ts";
import { oneLine, print, table } from "../terminal/output.ts";
import { describeAttempt, describeRun, statusLabel } from "../terminal/summary.ts";

const RUN_COLUMNS = ["id", "command", "status", "policy", "seed", "created_at"] as const;
const FOLLOW_POLL_MS = 2000;

export async function runs(options: CommonOptions): Promise<void> {
  const listed = await withLake(options, listRuns);
  const rows = await mapConcurrently(listed, async ({ settings, ...row }) => ({
    ...row,
    advancing: row.status === "running" && (await readStatus(row.id, options)).advancing,
  }));
  const cells = rows.map((row) => RUN_COLUMNS.map((column) => (column === "status" ? statusLabel(row) : row[column])));
  print(options, rows, () => (rows.length > 0 ? table(RUN_COLUMNS, cells) : "No runs yet."));
}

export function printRun(options: CommonOptions, status: RunStatus, brief = false): void {
  print(options, status, () => describeRun(status, status.advancing, { pending: status.pending, brief }));
}

export async function status(id: string, options: CommonOptions & { wait?: boolean }): Promise<void> {
  const current = await readStatus(id, options);
  printRun(options, current);
  if (options.wait && current.status !== "completed") process.exitCode = 1;
}

export async function stop(command: "pause" | "cancel", id: string, options: CommonOptions): Promise<void> {
  printRun(options, await pauseOrCancel(command, id, options));
}

function describeEntry({ at, event, message, stack = "", ...attempt }: LogEntry): string {
  const frames = stack.split("\n").filter((line) => /^\s+at /.test(line));
  const prefix = attempt.activity ? `${describeAttempt(attempt)}: ` : "";
  return [`${at}  ${event.padEnd(7)}  ${prefix}${message}`, ...frames].map(oneLine).join("\n");
}

export async function logs(id: string, options: CommonOptions & { follow?: boolean }): Promise<void> {
  if (options.follow && options.json)
    throw new InputError("--json prints one value, so it cannot be used with --follow.");
  await withLake(options, async (lake) => {
    const run = await Run.open(lake, id);
    const shown = new Set<string>();
    for (let isFollowing = true; isFollowing; ) {
      isFollowing = Boolean(options.follow) && (await run.status()) === "running";
      const fresh = (await readLog(run)).filter((entry) => !shown.has(JSON.stringify(entry)));
      for (const entry of fresh) shown.add(JSON.stringify(entry));
      if (fresh.length > 0 || options.json) print(options, fresh, () => fresh.map(describeEntry).join("\n"));
      if (isFollowing) await sleep(FOLLOW_POLL_MS);
    }
  });
}
