// Starts or rejoins a run's workflow, shows its progress, and keeps the embedded services running until it ends.
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Client } from "@temporalio/client";
import { postWebhook } from "../../lib/clients/webhook.ts";
import { markRunning, recordEnding } from "../../lib/runs/lifecycle.ts";
import { progressOf, runDisplay } from "../../lib/runs/progress.ts";
import { Run } from "../../lib/runs/run.ts";
import { detectDiskFull, explainDiskFull } from "../../lib/util/disk.ts";
import type { Output } from "../../lib/util/progress-line.ts";
import { makeDirectory } from "../../lib/util/state-directory.ts";
import { DiskFull, InputError } from "../../schemas/errors.ts";
import { needsEngine, routingOf } from "../../schemas/run.ts";
import { EMBEDDED_NAMESPACE } from "../../temporal.config.ts";
import { withTemporalClient } from "../../workers/cluster.ts";
import { daemonLogPath } from "../../workers/embedded/logs.ts";
import { type RunningServices, WORKER } from "../../workers/embedded/services.ts";
import { endingOf, failedWith } from "../../workflows/failures.ts";
import { describeUnpolled, pendingWork, unpolledQueues } from "./live-status.ts";
import type { Temporal } from "./temporal.ts";
import { failureOf, findWorkflow, STOPPED, startOrJoin, stopRun, type Workflow } from "./workflow.ts";

/** Each poll takes CPU from the engine, so a long run is polled less often. */
const pollMs = (elapsedMs: number): number => Math.min(2000, 200 + elapsedMs / 50);
const QUEUE_POLL_MS = 15_000;
/** How often the services are restarted with no progress in between, before the run fails. */
const MAX_RESTARTS = 5;
/** This file is deleted when the disk is full, which makes room to record the failure. */
const RESERVE = { name: "reserve", bytes: 2 ** 19 };

interface FollowOptions {
  detach: boolean;
  stop: AbortSignal;
  /** If the run was stopped, an API key may have changed, and its last workflow may still be closing. */
  wasStopped: boolean;
}

/** Records how a closed workflow ended. Returns false if the run was resumed since, and so needs a new workflow. */
async function recordClosedWorkflow(run: Run, failure: Error | undefined): Promise<boolean> {
  const isOpen = (await run.status()) === "running";
  if (!failure || failure.message === STOPPED || failedWith(failure, "Stopped")) return !isOpen;
  const ending = endingOf(failure);
  // A workflow that was terminated, or could not reach the lake, could not record its own end.
  if (isOpen) await recordEnding(run, ending);
  if (failedWith(failure, "InputError")) throw new InputError(ending.error ?? "");
  return true;
}

/** Returns a function that logs each problem once, when it first appears. */
function problemDisplay({ log }: Output): (problems: string[]) => void {
  let logged: string[] = [];
  return (problems) => {
    for (const problem of problems) if (!logged.includes(problem)) log(problem);
    logged = problems;
  };
}

/**
 * Returns true when the run ends, and false if `stop` aborts, a service dies, or the workflow must be restarted.
 * It polls, because Temporal's client keeps retrying a long poll after it is closed.
 */
async function watch(temporal: Temporal, client: Client, run: Run, stop: AbortSignal): Promise<boolean> {
  const { project, services, cluster } = temporal;
  const [show, showProblems] = [runDisplay(run, project), problemDisplay(project)];
  const started = performance.now();
  let queuesPolledAt = started;

  async function poll(): Promise<{ workflow?: Workflow; failure?: Error }> {
    const workflow = await findWorkflow(client, run.id);
    if (workflow?.status.name !== "RUNNING")
      return { workflow, failure: workflow && (await failureOf(client, workflow)) };
    if (performance.now() - queuesPolledAt > QUEUE_POLL_MS) {
      queuesPolledAt = performance.now();
      showProblems((await unpolledQueues(client, await pendingWork(client, workflow))).map(describeUnpolled));
    }
    return { workflow };
  }

  while (!stop.aborted) {
    // On a full disk the embedded server cannot even record that an activity has failed.
    const full = services && (await detectDiskFull(temporal.stateDirectory));
    if (full) throw full;
    if (services && (services.wasShutDown() || !(await services.isRunning()))) return false;
    const polled = await poll().catch(() => undefined);
    // The display may skip an update while the lake is unreachable.
    await show().catch(() => undefined);
    if (!polled && cluster) showProblems([`Temporal at ${cluster.address} does not answer. Waiting for it.`]);
    if (polled && polled.workflow?.status.name !== "RUNNING")
      return polled.workflow !== undefined && recordClosedWorkflow(run, polled.failure);
    await sleep(pollMs(performance.now() - started), undefined, { signal: stop }).catch(() => undefined);
  }
  return false;
}

function logServices({ project: { log }, settings }: Temporal, run: Run, services: RunningServices): void {
  const { address, uiUrl, worker } = services;
  const { device } = run.settings.engine;
  if (!isDeepStrictEqual(worker, settings.worker))
    log("The running worker keeps the `worker` settings that it started with. `hopsmith up` applies new ones.");
  if (!worker.devices.includes(device) && needsEngine(run.plan))
    log(`Sampling and training need a separate worker: hopsmith worker --queue ${device} --address ${address}`);
  log(`Run ${run.id}. Temporal's web UI: ${uiUrl}/namespaces/${EMBEDDED_NAMESPACE}/workflows/${run.id}`);
}

/** Returns false if a service died or was stopped before the run ended. */
async function startAndWatch(temporal: Temporal, { lake, id }: Run, options: FollowOptions): Promise<boolean> {
  const { detach, stop, wasStopped } = options;
  // Read again, since another command may have changed the run's device while this one was waiting.
  const run = await Run.open(lake, id);
  const { target, embedded } = await temporal.start({ keys: wasStopped }).catch(async (error: Error) => {
    await run.setStatus("failed", error.message);
    throw error;
  });
  if (stop.aborted) return false;
  return withTemporalClient(target, async (client) => {
    const { heartbeatSeconds } = temporal.settings.temporal;
    const ref = { ...temporal.ref, id, ...routingOf(run.settings), heartbeatSeconds };
    await startOrJoin(temporal, client, run, ref, wasStopped);
    if (embedded) logServices(temporal, run, embedded);
    else temporal.project.log(`Run ${id}, in the namespace ${target.namespace} at ${target.address}.`);
    if (!detach || stop.aborted) return watch(temporal, client, run, stop);
    await temporal.services?.keepRunning();
    return true;
  });
}

/** Fails the run and posts to the webhook, for failures that leave no worker to do so. */
async function failRun(temporal: Temporal, run: Run, cause: string): Promise<void> {
  const notice = { run: run.id, schedule: run.plan.schedule ?? null, cause, next: `hopsmith resume ${run.id}` };
  await stopRun(temporal, run, { status: "failed", error: cause }).finally(() =>
    postWebhook({ event: "failed", ...notice }).catch(({ message }: Error) => temporal.project.log(message)),
  );
}

/** Watches the run to its end, and restarts the services or the workflow whenever they die. */
async function follow(temporal: Temporal, run: Run, options: FollowOptions): Promise<unknown> {
  let [restarts, lastPosition] = [0, ""];
  while (!(await startAndWatch(temporal, run, { ...options, wasStopped: options.wasStopped && restarts === 0 }))) {
    if (temporal.services?.wasShutDown()) return temporal.project.log("Suspended by `hopsmith down`.");
    if ((await run.status()) !== "running") return;
    if (options.stop.aborted)
      return stopRun(temporal, run, { status: "interrupted", error: "Stopped by Ctrl-C or SIGTERM." });
    const progress = await progressOf(run);
    const position = `${progress?.label} ${progress?.done}`;
    [restarts, lastPosition] = [position === lastPosition ? restarts + 1 : 1, position];
    const error = `The worker keeps ending. See ${daemonLogPath(temporal.stateDirectory, WORKER)}.`;
    if (restarts > MAX_RESTARTS) return failRun(temporal, run, error);
    if ((await temporal.services?.isRunning()) === false)
      temporal.project.log("Temporal or the worker has ended. Starting it again.");
  }
}

export async function executeWorkflow(temporal: Temporal, run: Run, detach: boolean, stop: AbortSignal): Promise<void> {
  const reserve = join(temporal.stateDirectory, RESERVE.name);
  const wasStopped = ((await run.status()) ?? "running") !== "running";
  try {
    if (temporal.services) {
      await makeDirectory(temporal.stateDirectory);
      await writeFile(reserve, Buffer.alloc(RESERVE.bytes));
    }
    await markRunning(run);
    await follow(temporal, run, { detach, stop, wasStopped });
  } catch (thrown) {
    const error = explainDiskFull(thrown);
    if (!(error instanceof DiskFull)) throw error;
    await rm(reserve, { force: true });
    await failRun(temporal, run, error.message);
  } finally {
    await temporal.services?.release();
  }
}
