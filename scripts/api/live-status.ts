// Reads a run's live status: the lake's summary, corrected by Temporal's pending tasks. It starts and writes nothing.
import type { Client } from "@temporalio/client";
import type { Timestamp } from "@temporalio/common";
import { difference } from "es-toolkit/array";
import { type RunSummary, summarizeRun } from "../../lib/inspect/summary.ts";
import type { Run } from "../../lib/runs/run.ts";
import { detectDiskFull } from "../../lib/util/disk.ts";
import { taskQueue } from "../../temporal.config.ts";
import { withShortDeadline, withTemporalClient } from "../../workers/cluster.ts";
import { endingOf } from "../../workflows/failures.ts";
import type { Temporal } from "./temporal.ts";
import { failureOf, findWorkflow, runRefOf, type Workflow } from "./workflow.ts";

export interface PendingTask {
  /** The activity's name, or `workflow` for a workflow task. */
  activity: string;
  queue: string;
  /** The worker as PID@HOST, or null while the task waits for one. */
  worker: string | null;
  attempt: number;
  lastFailure: string | null;
  /** The time since the task was scheduled. */
  seconds: number;
}

export interface LiveStatus extends RunSummary {
  /** False if no worker is working on the run, whatever its status. */
  advancing: boolean;
  pending: PendingTask[];
  /** The queues where the run's tasks wait and no worker polls. */
  unpolled: string[];
}

/** Enum values of Temporal's API: the two task queue types, and the state of a task that no worker has taken. */
const [WORKFLOW_QUEUE, ACTIVITY_QUEUE, SCHEDULED] = [1, 2, 1];
/** A polling worker takes a task in far less time than this. */
const MAX_PICKUP_SECONDS = 10;
/** A long poll lasts a minute, but Temporal lists its worker for five, so older pollers are ignored. */
const MAX_POLL_AGE_SECONDS = 75;

const secondsSince = (time?: Timestamp | null): number =>
  time ? Math.floor(Date.now() / 1000) - Number(time.seconds) : 0;

export async function pendingWork(client: Client, { raw }: Workflow): Promise<PendingTask[]> {
  const pending = (raw.pendingActivities ?? []).map(
    (task): PendingTask => ({
      activity: task.activityType?.name ?? "",
      queue: task.activityOptions?.taskQueue?.name ?? "",
      worker: task.state === SCHEDULED ? null : (task.lastWorkerIdentity ?? null),
      attempt: task.attempt ?? 1,
      lastFailure: task.lastFailure?.message ?? null,
      seconds: secondsSince(task.scheduledTime),
    }),
  );
  const workflowTask = raw.pendingWorkflowTask;
  if (workflowTask?.state === SCHEDULED) {
    const [attempt, seconds] = [workflowTask.attempt ?? 1, secondsSince(workflowTask.scheduledTime)];
    pending.push({ activity: "workflow", queue: taskQueue("data"), worker: null, attempt, lastFailure: null, seconds });
  }
  for (const { workflowId } of raw.pendingChildren ?? []) {
    const child = workflowId ? await findWorkflow(client, workflowId) : undefined;
    if (child?.status.name === "RUNNING") pending.push(...(await pendingWork(client, child)));
  }
  return pending;
}

/** Lists the workers that polled the queue recently, as PID@HOST. A worker with no free slot does not poll. */
export async function pollersOf(client: Client, name: string): Promise<string[]> {
  const taskQueueType = name === taskQueue("data") ? WORKFLOW_QUEUE : ACTIVITY_QUEUE;
  const request = { namespace: client.options.namespace, taskQueue: { name }, taskQueueType };
  const { pollers } = await withShortDeadline(client, () => client.workflowService.describeTaskQueue(request));
  return pollers
    .filter(({ lastAccessTime }) => secondsSince(lastAccessTime) < MAX_POLL_AGE_SECONDS)
    .map(({ identity }) => identity ?? "");
}

export async function unpolledQueues(client: Client, pending: readonly PendingTask[]): Promise<string[]> {
  const unpolled: string[] = [];
  for (const queue of new Set(pending.map((task) => task.queue))) {
    const tasks = pending.filter((task) => task.queue === queue);
    if (tasks.some(({ worker }) => worker !== null)) continue;
    const isOverdue = tasks.some(({ seconds }) => seconds > MAX_PICKUP_SECONDS);
    if (isOverdue || (await pollersOf(client, queue)).length === 0) unpolled.push(queue);
  }
  return unpolled;
}

function workerCommand(queue: string): string {
  const [, device, work] = queue.split("-");
  return work ? `hopsmith worker --queue ${work} --device ${device}` : "hopsmith worker --queue data";
}

export const describeUnpolled = (queue: string): string =>
  `No worker is polling the queue ${queue}: there is none, or all are busy with other runs. Start one with: ${workerCommand(queue)}`;

const idle = (summary: RunSummary): LiveStatus => ({ ...summary, advancing: false, pending: [], unpolled: [] });

function stalled(summary: RunSummary, cause: string, next = `hopsmith resume ${summary.id}`): LiveStatus {
  return { ...idle(summary), secondsLeft: null, next, notes: [...summary.notes, `${cause} Continue with: ${next}`] };
}

async function workflowStatus(temporal: Temporal, client: Client, run: Run, summary: RunSummary): Promise<LiveStatus> {
  const workflow = await findWorkflow(client, run.id);
  if (!workflow || !temporal.owns(runRefOf(workflow)))
    return stalled(summary, "Temporal has no workflow for this run.");
  if (workflow.status.name !== "RUNNING") {
    // The workflow ended after the lake was read, or could not record its end there.
    const [latest, failure] = [await summarizeRun(run), await failureOf(client, workflow)];
    if (latest.status !== "running") return idle(latest);
    if (!failure) return stalled(latest, "The run's workflow has ended.");
    return idle(await summarizeRun(run, endingOf(failure)));
  }
  const pending = await pendingWork(client, workflow);
  const starting = (await temporal.services?.queuesStarting()) ?? [];
  const unpolled = difference(await unpolledQueues(client, pending), starting.map(taskQueue));
  if (unpolled.length === 0) return { ...summary, advancing: true, pending, unpolled };
  const notes = [...summary.notes, ...unpolled.map(describeUnpolled)];
  return { ...idle(summary), pending, unpolled, notes, secondsLeft: null, next: workerCommand(unpolled[0]) };
}

/** Checks whether a run that the lake records as running is really advancing. */
export async function liveStatusOf(temporal: Temporal, run: Run, summary: RunSummary): Promise<LiveStatus> {
  const full = await detectDiskFull(temporal.stateDirectory);
  if (full) return stalled(summary, full.message);
  const target = await temporal.find();
  if (!target || (await temporal.services?.isRunning()) === false)
    return stalled(summary, "No worker is running in this folder.");
  return withTemporalClient(target, (client) => workflowStatus(temporal, client, run, summary)).catch(() =>
    stalled(summary, `Temporal at ${target.address} does not answer.`, "hopsmith doctor"),
  );
}
