// The commands that start or continue a run: run, refresh, train, eval and resume.
import type { Command } from "../../../lib/planning/request.ts";
import { stopSignal } from "../../../lib/util/stop-signal.ts";
import { type Launched, type LaunchOptions, resumeRun, startRun } from "../../api/runs.ts";
import { type CommonOptions, withLake } from "../project.ts";
import { describeExample } from "../terminal/example.ts";
import { print, writeStdout } from "../terminal/output.ts";
import { describePreview } from "../terminal/preview.ts";
import { printRun } from "./status.ts";

type RunOptions = CommonOptions & Omit<LaunchOptions, "interruptibly"> & { dryRun?: boolean };

const launchOptions = (options: RunOptions): LaunchOptions => ({
  ...options,
  interruptibly: (wait) => wait(stopSignal()),
});

async function printOutcome(options: RunOptions, { status, error }: Launched): Promise<void> {
  // A person needs only the error's message, but a program that passes --json needs the run's id too.
  if (!error || options.json) printRun(options, status, status.command === "run");
  if (error) throw error;
  if (status.status !== "completed" && !(options.detach && status.status === "running")) process.exitCode = 1;
  if (status.command !== "run" || status.status !== "completed" || options.json) return;
  const example = await withLake(options, (lake) => describeExample(lake, status.id));
  if (example) writeStdout(`\n${example}\n`);
}

export async function start(command: Command, options: RunOptions): Promise<void> {
  if (!options.dryRun) return printOutcome(options, await startRun(command, launchOptions(options)));
  const { previewRun } = await import("../../api/preview.ts");
  print(options, await previewRun(command, launchOptions(options)), describePreview);
}

export async function resume(id: string, options: RunOptions): Promise<void> {
  await printOutcome(options, await resumeRun(id, launchOptions(options)));
}
