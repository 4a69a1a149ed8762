// The embedded Temporal server and worker of a project folder. They stop when the last command that uses them ends,
// unless `up` or a detached run has asked to keep them.
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import type { Settings } from "../../schemas/settings.ts";
import type { Assignment } from "../serve.ts";
import { findDaemon, startDaemon, stopDaemon, withServiceLock } from "./daemon.ts";
import { processIdentity } from "./process-identity.ts";
import { ensureTemporal, findTemporal, stopTemporal, type TemporalServer } from "./temporal.ts";

export const WORKER = "worker";

export class Services {
  private readonly users: string;
  private readonly keepMarker: string;

  constructor(
    readonly stateDirectory: string,
    private readonly settings: Pick<Settings, "temporal" | "worker">,
  ) {
    this.users = join(stateDirectory, "services", "users");
    this.keepMarker = join(stateDirectory, "services", "keep");
  }

  private locked<T>(action: () => Promise<T>): Promise<T> {
    return withServiceLock(this.stateDirectory, WORKER, action);
  }

  async running(): Promise<boolean> {
    return Boolean((await findDaemon(this.stateDirectory, WORKER)) && (await findTemporal(this.stateDirectory)));
  }

  private async startWorker(address: string): Promise<void> {
    const { stateDirectory } = this;
    const { worker } = this.settings;
    const assignment: Assignment = {
      address,
      queues: ["data", ...new Set(worker.devices)],
      threads: worker.threads,
      stateDirectory,
      project: dirname(stateDirectory),
    };
    await stopDaemon(stateDirectory, WORKER);
    await startDaemon(stateDirectory, WORKER, {
      command: process.execPath,
      args: [fileURLToPath(new URL("../worker.js", import.meta.url)), JSON.stringify(assignment)],
      details: { address, worker },
    });
  }

  /**
   * Starts what is not running, and counts this process as a user. A worker that is running keeps its settings, which
   * come back as `worker`, unless `reconfigure` is set.
   */
  start({ reconfigure = false } = {}): Promise<TemporalServer & Pick<Settings, "worker">> {
    return this.locked(async () => {
      const { stateDirectory } = this;
      await mkdir(this.users, { recursive: true });
      await writeFile(join(this.users, String(process.pid)), processIdentity(process.pid) ?? "");
      const server = await ensureTemporal(stateDirectory, this.settings.temporal);
      const details = (await findDaemon(stateDirectory, WORKER))?.details;
      if (
        details?.address === server.address &&
        (!reconfigure || isDeepStrictEqual(details.worker, this.settings.worker))
      )
        return { ...server, worker: details.worker as Settings["worker"] };
      await this.startWorker(server.address);
      return { ...server, worker: this.settings.worker };
    });
  }

  async keep(): Promise<void> {
    await writeFile(this.keepMarker, "");
  }

  private async hasOtherUsers(): Promise<boolean> {
    for (const pid of await readdir(this.users)) {
      const file = join(this.users, pid);
      if (Number(pid) !== process.pid && processIdentity(Number(pid)) === (await readFile(file, "utf8"))) return true;
      await rm(file);
    }
    return false;
  }

  private async stopBoth(): Promise<boolean> {
    await rm(this.keepMarker, { force: true });
    await rm(this.users, { recursive: true, force: true });
    const stopped = [await stopDaemon(this.stateDirectory, WORKER), await stopTemporal(this.stateDirectory)];
    return stopped.includes(true);
  }

  release(): Promise<void> {
    return this.locked(async () => {
      if (this.dismissed()) return;
      await rm(join(this.users, String(process.pid)), { force: true });
      if (!existsSync(this.keepMarker) && !(await this.hasOtherUsers())) await this.stopBoth();
    });
  }

  /** False where nothing was running. */
  async stop(): Promise<boolean> {
    return existsSync(this.stateDirectory) && this.locked(() => this.stopBoth());
  }

  /** Whether `down` has been run since this process started the services. */
  dismissed(): boolean {
    return !existsSync(join(this.users, String(process.pid)));
  }
}
