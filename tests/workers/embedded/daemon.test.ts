import { cp, mkdtemp, readFile, rename, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { afterAll, afterEach, expect, test, vi } from "vitest";
import which from "which";
import { processIdentity, psIdentity } from "../../../lib/util/processes.ts";
import { findDaemon, startDaemon, stopDaemon, withServiceLock } from "../../../workers/embedded/daemon.ts";
import { daemonLogPath, MAX_LOG_BYTES, rotateLogs } from "../../../workers/embedded/logs.ts";

const state = await mkdtemp(join(tmpdir(), "hopsmith-daemon-"));
const pidFile = join(state, "services", "job.json");
const waitOptions = { timeout: 60_000 };
const readLog = () => readFile(daemonLogPath(state, "job"), "utf8");

/** Resolves once the script has printed something. */
async function startShell(script: string) {
  const command = { command: "sh", args: ["-c", script], env: { GREETING: "hello" }, details: { release: 3 } };
  const daemon = await startDaemon(state, "job", command);
  return { daemon, printed: (await vi.waitUntil(readLog, waitOptions)).trim() };
}

afterEach(async () => {
  await stopDaemon(state, "job", 0);
  await rm(daemonLogPath(state, "job"), { force: true });
});
afterAll(() => rm(state, { recursive: true }));

test("a daemon logs to its file, is found with its details, and stops once", async () => {
  const { daemon, printed } = await startShell("echo $GREETING; exec sleep 600");
  expect(printed).toBe("hello");
  expect(await findDaemon(state, "job")).toEqual({ pid: daemon.pid, details: { release: 3 } });
  expect(await stopDaemon(state, "job")).toBe(true);
  expect(processIdentity(daemon.pid)).toBeUndefined();
  expect(await stopDaemon(state, "job")).toBe(false);
  expect(await readLog()).toBe("hello\n");
});

test("the log of a daemon that was killed says so, once", async () => {
  const { daemon } = await startShell("echo up; exec sleep 600");
  process.kill(daemon.pid, "SIGKILL");
  await vi.waitUntil(() => !processIdentity(daemon.pid), waitOptions);
  await stopDaemon(state, "job");
  await stopDaemon(state, "job");
  expect((await readLog()).trim().split("\n")).toEqual([
    "up",
    expect.stringContaining(`The job process (pid ${daemon.pid}) was found dead.`),
  ]);
});

test("a full log keeps its end in a second file, and its daemon goes on writing at the start", async () => {
  const script = `head -c ${2 * MAX_LOG_BYTES} /dev/zero; echo last; while :; do sleep 0.05; done`;
  const { daemon } = await startShell(`trap 'echo next' USR1; ${script}`);
  await vi.waitUntil(async () => (await readLog()).endsWith("last\n"), waitOptions);
  await Promise.all([rotateLogs(state), rotateLogs(state)]);
  const earlier = await readFile(`${daemonLogPath(state, "job")}.1`, "utf8");
  expect([earlier.length, earlier.slice(-5)]).toEqual([MAX_LOG_BYTES, "last\n"]);
  process.kill(daemon.pid, "SIGUSR1");
  expect(await vi.waitUntil(readLog, waitOptions)).toBe("next\n");
});

test("a daemon that ignores SIGTERM is killed, with its children", async () => {
  const { daemon, printed } = await startShell("trap '' TERM; sleep 600 & echo $!; wait");
  expect(await stopDaemon(state, "job", 50)).toBe(true);
  expect(processIdentity(daemon.pid)).toBeUndefined();
  await vi.waitUntil(() => !processIdentity(Number(printed)), waitOptions);
});

test("a pid that now belongs to another process is not signalled", async () => {
  const { daemon } = await startShell("echo up; exec sleep 600");
  const original = await readFile(pidFile, "utf8");
  await writeFile(pidFile, JSON.stringify({ ...JSON.parse(original), identity: "an earlier process" }));
  expect(await findDaemon(state, "job")).toBeUndefined();
  expect(await stopDaemon(state, "job")).toBe(false);
  expect(processIdentity(daemon.pid)).toBeDefined();
  await writeFile(pidFile, original);
});

test("a copy of the folder cannot stop the daemon, and a moved folder still finds it", async () => {
  const { daemon } = await startShell("echo up; exec sleep 600");
  const elsewhere = `${state}-elsewhere`;
  await cp(state, elsewhere, { recursive: true });
  expect(await stopDaemon(elsewhere, "job")).toBe(false);
  await rm(elsewhere, { recursive: true });
  await rename(state, elsewhere);
  const found = await findDaemon(elsewhere, "job");
  await rename(elsewhere, state);
  expect(found?.pid).toBe(daemon.pid);
});

test("a zombie counts as ended", async () => {
  const { daemon, printed } = await startShell("sleep 600 & echo $!; exec sleep 600");
  const child = Number(printed);
  process.kill(child, "SIGKILL");
  await vi.waitUntil(() => !processIdentity(child), waitOptions);
  if (!(await which("ps", { nothrow: true }))) return;
  expect(psIdentity(child)).toBeUndefined();
  expect(psIdentity(daemon.pid)).toMatch(/\d\d:\d\d:\d\d/);
});

test("a half-written pid file means no daemon, and a missing program is an error", async () => {
  await expect(startDaemon(state, "job", { command: join(state, "absent"), args: [] })).rejects.toThrow(/ENOENT/);
  await writeFile(pidFile, '{"pid": 1');
  expect(await findDaemon(state, "job")).toBeUndefined();
});

test("the lock admits one action at a time, and is released when one fails", async () => {
  const events: string[] = [];
  const action = async () => {
    events.push("in");
    await setImmediate();
    events.push("out");
    throw new Error("failed");
  };
  await Promise.allSettled([withServiceLock(state, "job", action), withServiceLock(state, "job", action)]);
  expect(events).toEqual(["in", "out", "in", "out"]);
});
