// Starts, finds and stops a project's background processes. They outlive their parent, and are found by a pid file.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, realpathSync, writeFileSync } from "node:fs";
import { appendFile, open, readFile, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { hasErrorCode } from "../../lib/util/atomic-file.ts";
import { tryParseJson } from "../../lib/util/json.ts";
import { withLock } from "../../lib/util/lock.ts";
import { processIdentity } from "../../lib/util/processes.ts";
import { makeDirectory, protectStateDirectory } from "../../lib/util/state-directory.ts";
import { daemonLogPath, rotateLogs } from "./logs.ts";

const GRACE_MS = 10_000;

const PidFile = z.object({
  pid: z.int().min(2),
  identity: z.string(),
  home: z.string(),
  details: z.record(z.string(), z.unknown()),
});
type PidFile = z.infer<typeof PidFile>;

type Daemon = Pick<PidFile, "pid" | "details">;

interface DaemonCommand {
  command: string;
  args: readonly string[];
  /** These variables are added to the parent's environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** JSON values that `findDaemon` hands back. */
  details?: Daemon["details"];
}

/** Returns undefined if the file is missing, or a crash left it half written. */
export async function readStateFile<T>(path: string, schema: z.ZodType<T>): Promise<T | undefined> {
  try {
    return schema.safeParse(tryParseJson(await readFile(path, "utf8"))).data;
  } catch (error) {
    if (hasErrorCode(error, "ENOENT")) return undefined;
    throw error;
  }
}

const pidPath = (stateDirectory: string, name: string): string => join(stateDirectory, "services", `${name}.json`);
const isRunning = ({ pid, identity }: PidFile): boolean => processIdentity(pid) === identity;

/** A copied folder's pid files name the original's processes. A folder that has moved keeps its own. */
async function readOwnPidFile(stateDirectory: string, name: string): Promise<PidFile | undefined> {
  const record = await readStateFile(pidPath(stateDirectory, name), PidFile);
  const copied = record && record.home !== realpathSync(stateDirectory) && existsSync(pidPath(record.home, name));
  return copied ? undefined : record;
}

/** Whether the folder has moved since the daemon started, which leaves the daemon with the old paths. */
export async function hasMoved(stateDirectory: string, name: string): Promise<boolean> {
  const record = await readOwnPidFile(stateDirectory, name);
  return record !== undefined && record.home !== realpathSync(stateDirectory);
}

/** Where the working directory is now, or undefined if it was deleted. `process.cwd()` keeps its first answer. */
export function currentFolder(): string | undefined {
  try {
    return realpathSync.native(".");
  } catch {
    return undefined;
  }
}

/** Call `findDaemon`, `startDaemon` and `stopDaemon` inside this lock. It is not re-entrant, so they do not take it. */
export async function withServiceLock<T>(stateDirectory: string, name: string, action: () => Promise<T>): Promise<T> {
  await protectStateDirectory(stateDirectory);
  return withLock(join(stateDirectory, "services", name), action);
}

export async function startDaemon(stateDirectory: string, name: string, daemon: DaemonCommand): Promise<Daemon> {
  const { command, args, cwd, details = {} } = daemon;
  const env = { ...process.env, ...daemon.env };
  const logPath = daemonLogPath(stateDirectory, name);
  const path = pidPath(stateDirectory, name);
  await makeDirectory(dirname(logPath));
  await makeDirectory(dirname(path));
  await rotateLogs(stateDirectory);
  const log = await open(logPath, "a");
  try {
    const child = spawn(command, args, { cwd, env, detached: true, stdio: ["ignore", log.fd, log.fd] });
    const { pid } = child;
    if (pid === undefined) throw (await once(child, "error"))[0];
    child.unref();
    // The pid file is written before any await, so that a parent killed here leaves no untracked process.
    const identity = processIdentity(pid) ?? "ended";
    writeFileSync(path, JSON.stringify({ pid, identity, home: realpathSync(stateDirectory), details }));
    return { pid, details };
  } finally {
    await log.close();
  }
}

export async function findDaemon(stateDirectory: string, name: string): Promise<Daemon | undefined> {
  const record = await readOwnPidFile(stateDirectory, name);
  return record && isRunning(record) ? { pid: record.pid, details: record.details } : undefined;
}

/** Returns whether the process ended within `waitMs`. */
async function signalAndWait(record: PidFile, signal: NodeJS.Signals, waitMs: number): Promise<boolean> {
  try {
    // A process that gets SIGKILL cannot stop its children, so that signal goes to its whole process group.
    if (isRunning(record)) process.kill(signal === "SIGKILL" ? -record.pid : record.pid, signal);
  } catch (error) {
    if (!hasErrorCode(error, "ESRCH")) throw error;
  }
  const deadline = performance.now() + waitMs;
  while (isRunning(record) && performance.now() < deadline) await sleep(25);
  return !isRunning(record);
}

/** A process that is killed, as it is when memory runs out, cannot say so in its own log. */
async function logUnaskedEnd(stateDirectory: string, name: string, { pid }: PidFile): Promise<void> {
  const path = daemonLogPath(stateDirectory, name);
  const cause = "If no error is above, it was killed or the machine restarted.";
  await makeDirectory(dirname(path));
  await appendFile(path, `${new Date().toISOString()} The ${name} process (pid ${pid}) was found dead. ${cause}\n`);
}

/** Returns false if the daemon was not running. A pid that another process has reused is never signalled. */
export async function stopDaemon(stateDirectory: string, name: string, graceMs = GRACE_MS): Promise<boolean> {
  const record = await readOwnPidFile(stateDirectory, name);
  const running = record !== undefined && isRunning(record);
  if (running) {
    const ended =
      (await signalAndWait(record, "SIGTERM", graceMs)) || (await signalAndWait(record, "SIGKILL", GRACE_MS));
    if (!ended) throw new Error(`The ${name} process (pid ${record.pid}) did not end when it was killed.`);
  } else if (record) await logUnaskedEnd(stateDirectory, name, record);
  await rm(pidPath(stateDirectory, name), { force: true });
  return running;
}
