// Starts, finds and stops a run's workflow.
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import {
  type Client,
  ScheduleNotFoundError,
  type WorkflowExecutionDescription,
  WorkflowFailedError,
  WorkflowNotFoundError,
} from "@temporalio/client";
import { markStopped } from "../../lib/runs/lifecycle.ts";
import type { Run } from "../../lib/runs/run.ts";
import { InputError } from "../../schemas/errors.ts";
import { type RunEnding, type RunRef, STOP_SIGNAL } from "../../schemas/run.ts";
import { taskQueue } from "../../temporal.config.ts";
import { withShortDeadline, withTemporalClient } from "../../workers/cluster.ts";
import type { pipeline } from "../../workflows/pipeline.ts";
import type { Temporal } from "./temporal.ts";

/** The termination reason given to Temporal. The lake records why the run was really stopped. */
export const STOPPED = "Stopped by hopsmith";

/** How long workers have to close a cancelled run's workflows, before they are terminated. */
const CLOSE_WAIT_MS = 5000;
const CLOSE_POLL_MS = 100;

export type Workflow = WorkflowExecutionDescription;

export const runRefOf = (workflow: Workflow): RunRef | undefined => workflow.memo?.ref as RunRef | undefined;

/** A `catch` handler that rethrows any error but that of a missing workflow or schedule. */
export function ignoreNotFound(error: unknown): undefined {
  if (!(error instanceof WorkflowNotFoundError || error instanceof ScheduleNotFoundError)) throw error;
}

/** Describes the latest workflow with this id. Returns undefined if Temporal never had it, or has lost it. */
export function findWorkflow(client: Client, id: string): Promise<Workflow | undefined> {
  return withShortDeadline(client, () => client.workflow.getHandle(id).describe()).catch(ignoreNotFound);
}

/** Returns the error that a closed workflow ended with, or undefined if it completed or a command stopped it. */
export async function failureOf(client: Client, { workflowId, runId, memo }: Workflow): Promise<Error | undefined> {
  if (memo?.[STOP_SIGNAL]) return undefined;
  try {
    await withShortDeadline(client, () => client.workflow.getHandle(workflowId, runId).result());
    return undefined;
  } catch (error) {
    if (error instanceof WorkflowFailedError) return error.cause ?? error;
    throw error;
  }
}

/** Starts the run's workflow, or joins it. One with an outdated RunRef is replaced, which loses no committed work. */
export async function startOrJoin(
  temporal: Temporal,
  client: Client,
  { plan }: Run,
  ref: RunRef,
  replace: boolean,
): Promise<void> {
  const earlier = await findWorkflow(client, ref.id);
  const isOpen = earlier?.status.name === "RUNNING";
  if (isOpen && !temporal.owns(runRefOf(earlier)))
    throw new InputError(
      `The namespace has a running workflow ${ref.id} that belongs to another lake. Wait for it to end, or give each lake a namespace.`,
    );
  await client.workflow.start<typeof pipeline>("pipeline", {
    workflowId: ref.id,
    taskQueue: taskQueue("data"),
    args: [ref],
    memo: { ref },
    staticSummary: `hopsmith ${plan.command}: ${plan.stages.join(", ")}`,
    workflowIdConflictPolicy:
      isOpen && (replace || !isDeepStrictEqual(runRefOf(earlier), ref)) ? "TERMINATE_EXISTING" : "USE_EXISTING",
  });
}

/** Cancels the workflow, which Temporal's UI does not show as a failure. That takes a worker, and termination does not. */
async function closeWorkflow(client: Client, { workflowId, runId }: Workflow, { status }: RunEnding): Promise<void> {
  const handle = client.workflow.getHandle(workflowId, runId);
  if (status !== "failed") {
    await withShortDeadline(client, () => handle.signal(STOP_SIGNAL, status).then(() => handle.cancel()));
    for (const deadline = Date.now() + CLOSE_WAIT_MS; Date.now() < deadline; await sleep(CLOSE_POLL_MS))
      if ((await withShortDeadline(client, () => handle.describe())).status.name !== "RUNNING") return;
  }
  await withShortDeadline(client, () => handle.terminate(STOPPED));
}

/** Stops the run, and its activities at their next heartbeat. Returns false if Temporal cannot be reached. */
export async function stopRun(temporal: Temporal, run: Run, ending: RunEnding): Promise<boolean> {
  await markStopped(run, ending);
  try {
    const target = await temporal.find();
    if (!target) return true;
    await withTemporalClient(target, async (client) => {
      const workflow = await findWorkflow(client, run.id);
      if (workflow?.status.name === "RUNNING" && temporal.owns(runRefOf(workflow)))
        await closeWorkflow(client, workflow, ending);
    });
    return true;
  } catch (error) {
    return error instanceof WorkflowNotFoundError;
  }
}
