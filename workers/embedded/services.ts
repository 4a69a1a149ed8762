// A project folder's embedded Temporal server and worker. They stop when the last command that uses them ends, unless
// `up` or a detached run has asked to keep them.

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { type ProjectContext, stateDirectory } from "../../lib/planning/project.ts";
import { processIdentity } from "../../lib/util/processes.ts";
import { RELEASE } from "../../lib/util/release.ts";
import { secretFingerprints } from "../../lib/util/secrets.ts";
import type { Settings } from "../../schemas/settings.ts";
import type { WorkerSettings } from "../../schemas/settings-operations.ts";
import { EMBEDDED_NAMESPACE } from "../../temporal.config.ts";
import type { WorkerConfig } from "../run-worker.ts";
import { currentFolder, findDaemon, hasMoved, startDaemon, stopDaemon, withServiceLock } from "./daemon.ts";
import { rotateLogs } from "./logs.ts";
import { ensureTemporal, LOOPBACK, stopTemporal, TEMPORAL } from "./temporal.ts";
import { chooseUiPort, stopPagesServer, type WebUiConfig } from "./web-ui.ts";

export const WORKER = "worker";
/** The name of the supervisor's pid file and log, which existing project folders already hold. */
const SUPERVISOR = "keeper";
const POLL_MS = 2000;
/** A new worker loads its code before it polls, which can take this long on a busy machine. */
const START_UP_MS = 45_000;

export type RunningServices = { address: string; uiUrl: string; worker: WorkerSettings };

/** Which differences from this process restart a running worker: its settings, its API keys, or both. */
export interface RestartTriggers {
  settings?: boolean;
  keys?: boolean;
}

type WorkerDetails = RunningServices & { release: string; keys: Record<string, string>; startedAt?: number };

function queuesOf({ devices }: WorkerSettings): WorkerConfig["queues"] {
  return ["data", ...[...new Set(devices)].flatMap((device) => [`${device}-sampling`, `${device}-training`] as const)];
}

function workerConfig(folder: string, address: string, settings: WorkerSettings): WorkerConfig {
  const { devices, metricsPort, ...rest } = settings;
  return {
    ...rest,
    target: { address, namespace: EMBEDDED_NAMESPACE },
    queues: queuesOf(settings),
    metrics: metricsPort === null ? null : `${LOOPBACK}:${metricsPort}`,
    // The command that stops this worker waits for it, so there is no grace period.
    graceSeconds: 0,
    checksDevices: false,
    stateDirectory: stateDirectory(folder),
    project: folder,
  };
}

export class EmbeddedServices {
  private readonly settings: Pick<Settings, "temporal" | "worker">;

  constructor(
    private project: ProjectContext,
    { temporal, worker }: Pick<Settings, "temporal" | "worker">,
    /** The name of this user's file, which starts with its pid. Through the API, one process can be several users. */
    private readonly user = `${process.pid}-${randomUUID()}`,
  ) {
    this.settings = { temporal, worker };
  }

  get stateDirectory(): string {
    return stateDirectory(this.project.folder);
  }

  private get users(): string {
    return join(this.stateDirectory, "services", "users");
  }

  private get keepMarker(): string {
    return join(this.stateDirectory, "services", "keep");
  }

  private locked<T>(action: () => Promise<T>): Promise<T> {
    return withServiceLock(this.stateDirectory, WORKER, action);
  }

  private async hasDaemon(name: string): Promise<boolean> {
    return (await findDaemon(this.stateDirectory, name)) !== undefined;
  }

  async isRunning(): Promise<boolean> {
    return (await this.hasDaemon(WORKER)) && this.hasDaemon(TEMPORAL);
  }

  /** The queues of a worker that has only just started, and so may not be polling them yet. */
  async queuesStarting(): Promise<WorkerConfig["queues"]> {
    const running = (await findDaemon(this.stateDirectory, WORKER))?.details as WorkerDetails | undefined;
    return running && Date.now() - (running.startedAt ?? 0) < START_UP_MS ? queuesOf(running.worker) : [];
  }

  private async addUser(user: string): Promise<void> {
    await mkdir(this.users, { recursive: true });
    await writeFile(join(this.users, user), processIdentity(Number.parseInt(user, 10)) ?? "");
  }

  private async startScript(name: string, script: string, input: object, details?: WorkerDetails): Promise<number> {
    const args = [fileURLToPath(new URL(script, import.meta.url)), JSON.stringify(input)];
    const command = { command: process.execPath, args, cwd: this.project.folder, details };
    return (await startDaemon(this.stateDirectory, name, command)).pid;
  }

  private canReuseWorker(
    running: WorkerDetails,
    wanted: Omit<WorkerDetails, "uiUrl">,
    { settings, keys }: RestartTriggers,
  ): boolean {
    if (!running.uiUrl || running.address !== wanted.address || running.release !== wanted.release) return false;
    if (settings && !isDeepStrictEqual(running.worker, wanted.worker)) return false;
    const changed = Object.keys(wanted.keys).filter((name) => keys && running.keys[name] !== wanted.keys[name]);
    // A restart from this shell would lose these keys, which schedules and runs may be using.
    const unset = Object.keys(running.keys).filter((name) => !process.env[name]);
    if (changed.length > 0 && unset.length > 0)
      this.project.log(
        `The running worker keeps its own keys, since ${unset.join(", ")} is not set here. To give it ${changed.join(", ")}, set them all, or run \`hopsmith down\` first.`,
      );
    return changed.length === 0 || unset.length > 0;
  }

  /** Also restarts a worker that is out of date. The caller must hold the lock. */
  private async startMissing(triggers: RestartTriggers): Promise<RunningServices & { restarted: boolean }> {
    const { temporal, worker } = this.settings;
    const { stateDirectory, project } = this;
    const running = (await findDaemon(stateDirectory, WORKER))?.details as WorkerDetails | undefined;
    const moved = await hasMoved(stateDirectory, WORKER);
    if (moved) await stopDaemon(stateDirectory, WORKER);
    const { address } = await ensureTemporal(stateDirectory, temporal, project);
    const wanted = { address, release: RELEASE, worker, keys: secretFingerprints() };
    if (running && !moved && this.canReuseWorker(running, wanted, triggers))
      return { address, uiUrl: running.uiUrl, worker: running.worker, restarted: false };
    await stopDaemon(stateDirectory, WORKER);
    await stopPagesServer(stateDirectory);
    const ui: WebUiConfig = { port: await chooseUiPort(stateDirectory), stateDirectory, binary: temporal.binary };
    const uiUrl = `http://${LOOPBACK}:${ui.port}`;
    const config = { ...workerConfig(project.folder, address, worker), ui };
    await this.startScript(WORKER, "../worker.js", config, { ...wanted, uiUrl, startedAt: Date.now() });
    return { address, uiUrl, worker, restarted: running !== undefined };
  }

  /** The caller holds the lock, so the old supervisor is idle. The new one inherits this process's environment. */
  private async replaceSupervisor(worker: WorkerSettings): Promise<void> {
    await stopDaemon(this.stateDirectory, SUPERVISOR, 0);
    const pid = await this.startScript(SUPERVISOR, "../supervisor.js", { ...this.settings, worker });
    await this.addUser(String(pid));
  }

  /** Starts what is not running, and counts this object as a user. `worker` has the running worker's settings. */
  start(triggers: RestartTriggers = {}): Promise<RunningServices> {
    return this.locked(async () => {
      await this.addUser(this.user);
      const started = await this.startMissing(triggers);
      if (started.restarted && (await this.hasDaemon(SUPERVISOR))) await this.replaceSupervisor(started.worker);
      return started;
    });
  }

  async keepRunning(): Promise<void> {
    await writeFile(this.keepMarker, "");
  }

  /** Keeps the services running, and leaves a supervisor process behind to restart them. */
  async keepSupervised(): Promise<void> {
    await this.keepRunning();
    await this.locked(async () => {
      if (!(await this.hasDaemon(SUPERVISOR))) await this.replaceSupervisor(this.settings.worker);
    });
  }

  /** Restarts any service that ends, until `down` is run or `stop` aborts. The project is the working directory. */
  async supervise(stop: AbortSignal): Promise<void> {
    while (await sleep(POLL_MS, true, { signal: stop }).catch(() => false)) {
      this.project = { ...this.project, folder: currentFolder() ?? this.project.folder };
      if (this.wasShutDown()) return;
      try {
        await rotateLogs(this.stateDirectory);
        if (await this.isRunning()) continue;
        await this.locked(async () => {
          if (this.wasShutDown()) return;
          this.project.log(`${new Date().toISOString()} Temporal or the worker has ended. Starting it again.`);
          await this.startMissing({});
        });
      } catch (error) {
        this.project.log(`${new Date().toISOString()} ${(error as Error).message}`);
      }
    }
  }

  private async hasOtherUsers(): Promise<boolean> {
    for (const user of await readdir(this.users)) {
      const file = join(this.users, user);
      if (processIdentity(Number.parseInt(user, 10)) === (await readFile(file, "utf8"))) return true;
      await rm(file);
    }
    return false;
  }

  private async stopAll(): Promise<boolean> {
    await rm(this.keepMarker, { force: true });
    await rm(this.users, { recursive: true, force: true });
    await stopDaemon(this.stateDirectory, SUPERVISOR, 0);
    const stopped = [await stopDaemon(this.stateDirectory, WORKER), await stopTemporal(this.stateDirectory)];
    await stopPagesServer(this.stateDirectory);
    return stopped.includes(true);
  }

  release(): Promise<void> {
    return this.locked(async () => {
      if (this.wasShutDown()) return;
      await rm(join(this.users, this.user), { force: true });
      if (!existsSync(this.keepMarker) && !(await this.hasOtherUsers())) await this.stopAll();
    });
  }

  /** Returns false if nothing was running. */
  async stop(): Promise<boolean> {
    return existsSync(this.stateDirectory) && this.locked(() => this.stopAll());
  }

  /** Whether `down` has been run since this user started the services. */
  wasShutDown(): boolean {
    return !existsSync(join(this.users, this.user));
  }
}
