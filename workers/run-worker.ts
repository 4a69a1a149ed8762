// A worker: one Temporal worker for each of its queues, and one engine for each device.
import { fileURLToPath } from "node:url";
import {
  GracefulShutdownPeriodExpiredError,
  NativeConnection,
  Runtime,
  Worker,
  type WorkerOptions,
} from "@temporalio/worker";
import { createActivities } from "../activities/index.ts";
import { closeIdleModels } from "../lib/backends/tinker/pool.ts";
import { protectStateDirectory } from "../lib/util/state-directory.ts";
import { deleteAbandonedTempDirs } from "../lib/util/temp-dir.ts";
import { InputError } from "../schemas/errors.ts";
import type { Device } from "../schemas/settings-engine.ts";
import type { WorkerSettings } from "../schemas/settings-operations.ts";
import { DATA_CONCURRENCY, type EngineWork, type Queue, SERVER_CONCURRENCY, taskQueue } from "../temporal.config.ts";
import { monitorActivities, withRedactedFailures, wrapActivities } from "./attempts.ts";
import type { TemporalTarget } from "./cluster.ts";
import { type DeviceEngine, openDeviceEngine, probeDevice } from "./device.ts";
import { installTelemetry, type TelemetryOptions } from "./telemetry.ts";
import { wireDependencies } from "./wiring.ts";

export interface WorkerConfig
  extends TelemetryOptions,
    Pick<WorkerSettings, "threads" | "graceSeconds" | "lakeWaitSeconds"> {
  target: TemporalTarget;
  queues: readonly Queue[];
  /** False in the embedded worker. It also polls for devices that it lacks, so that a run on one fails at once. */
  checksDevices: boolean;
  stateDirectory: string;
  /** The project's folder, if the worker belongs to one. See `wireDependencies`. */
  project?: string;
}

/** How long activities have, after the grace period, to notice that they are cancelled. */
const FORCE_SHUTDOWN_SECONDS = 3;

const parseQueue = (queue: Queue): [Device, EngineWork] => queue.split("-") as [Device, EngineWork];

function connect({ namespace, ...options }: TemporalTarget): Promise<NativeConnection> {
  return NativeConnection.connect(options).catch(() => {
    throw new InputError(`No Temporal server answers at ${options.address}. \`hopsmith doctor\` says more.`);
  });
}

/** Polls until `stop` aborts, and throws if the worker proves incompatible. `onReady` is called as polling begins. */
export async function runWorker(config: WorkerConfig, stop: AbortSignal, onReady?: () => void): Promise<void> {
  const { target, queues, threads, graceSeconds, checksDevices } = config;
  installTelemetry(config);
  await protectStateDirectory(config.stateDirectory);
  await deleteAbandonedTempDirs();
  const devices = new Map<Device, DeviceEngine>();
  for (const [device] of queues.filter((queue) => queue !== "data").map(parseQueue))
    if (!devices.has(device)) devices.set(device, openDeviceEngine(device, checksDevices));
  const probed = checksDevices ? [...devices.keys()] : [];
  const [connection] = await Promise.all([connect(target), ...probed.map(probeDevice)]);
  const dependenciesFor = wireDependencies(config.stateDirectory, config.project, {
    maxWaitSeconds: config.lakeWaitSeconds,
    retryFirstConnection: true,
    onWait: (notice) => Runtime.instance().logger.warn(notice),
  });
  const retired = new AbortController();
  const retire = (cause: string): void => retired.abort(new InputError(cause));

  function optionsFor(queue: Queue): Partial<WorkerOptions> {
    if (queue === "server") {
      // The engine starts only if an evaluation compares a server's checkpoints with local ones.
      const { engine } = openDeviceEngine("cpu", false);
      process.once("exit", () => engine.close());
      const { sampling, training } = createActivities(dependenciesFor(engine, { device: "cpu", threads }));
      const activities = monitorActivities({ ...sampling, ...training }, retire);
      return { activities, maxConcurrentActivityTaskExecutions: SERVER_CONCURRENCY };
    }
    if (queue !== "data") {
      const [device, work] = parseQueue(queue);
      const { engine, runOneAtATime } = devices.get(device) as DeviceEngine;
      const activities = runOneAtATime(createActivities(dependenciesFor(engine, { device, threads }))[work]);
      // One activity fills the machine. With one slot a busy worker stops polling, so tasks go to idle workers.
      return { activities: monitorActivities(activities, retire), maxConcurrentActivityTaskExecutions: 1 };
    }
    const { data, schedule, local } = createActivities(dependenciesFor(openDeviceEngine("cpu", false).engine));
    const activities = monitorActivities({ ...data, ...schedule }, retire);
    return {
      activities: { ...activities, ...wrapActivities(local, withRedactedFailures) },
      maxConcurrentActivityTaskExecutions: DATA_CONCURRENCY,
      workflowBundle: { codePath: fileURLToPath(new URL("../workflow-bundle.js", import.meta.url)) },
      // How long a workflow waits for a worker that has died, before another replays it.
      stickyQueueScheduleToStartTimeout: "2 seconds",
    };
  }

  const polled: readonly Queue[] = queues.includes("data") ? [...queues, "server"] : queues;
  const workers = await Promise.all(
    polled.map((queue) =>
      Worker.create({
        connection,
        namespace: target.namespace,
        taskQueue: taskQueue(queue),
        maxHeartbeatThrottleInterval: "2 seconds",
        shutdownGraceTime: 1000 * graceSeconds,
        shutdownForceTime: 1000 * (graceSeconds + FORCE_SHUTDOWN_SECONDS),
        ...optionsFor(queue),
      }),
    ),
  );
  // If this process exits early, it must not leave an engine process running.
  process.once("exit", () => {
    for (const { engine } of devices.values()) engine.close();
  });
  const ending = AbortSignal.any([stop, retired.signal]);
  if (ending.aborted) return;
  const running = Promise.all(workers.map((worker) => worker.run()));
  ending.addEventListener("abort", () => {
    for (const worker of workers) if (worker.getState() === "RUNNING") worker.shutdown();
  });
  onReady?.();
  await running.catch((error: unknown) => {
    // Unfinished activities are retried on another worker, as after a kill.
    if (!(error instanceof GracefulShutdownPeriodExpiredError)) throw error;
  });
  await closeIdleModels();
  retired.signal.throwIfAborted();
}
