// What Temporal recorded of a run: who did each activity, and when.
import { Client, Connection } from "@temporalio/client";
import { arrayFromPayloads, defaultPayloadConverter, type Payload, type Timestamp } from "@temporalio/common";
import { EMBEDDED_NAMESPACE } from "../../../../temporal.config.ts";
import type { Usage } from "../../../../workers/device.ts";

export interface FinishedActivity {
  name: string;
  /** Those after the run. */
  args: unknown[];
  queue: string;
  /** The pid of the worker that finished it, and on which attempt. */
  worker: number;
  attempt: number;
  /** In seconds, by the server's clock. */
  startedAt: number;
  endedAt: number;
  engineSeconds: number;
}

const secondsOf = (time?: Timestamp | null): number => Number(time?.seconds) + (time?.nanos ?? 0) / 1e9;
const decoded = (payloads?: Payload[] | null): unknown[] => arrayFromPayloads(defaultPayloadConverter, payloads);

async function activitiesOf(client: Client, workflowId: string, runId?: string | null): Promise<FinishedActivity[]> {
  const events = (await client.workflow.getHandle(workflowId, runId ?? undefined).fetchHistory()).events ?? [];
  const finished: FinishedActivity[] = [];
  for (const event of events) {
    const child = event.childWorkflowExecutionStartedEventAttributes?.workflowExecution;
    if (child?.workflowId) finished.push(...(await activitiesOf(client, child.workflowId, child.runId)));
    const next = event.workflowExecutionContinuedAsNewEventAttributes?.newExecutionRunId;
    if (next) finished.push(...(await activitiesOf(client, workflowId, next)));
    const completed = event.activityTaskCompletedEventAttributes;
    if (!completed) continue;
    const scheduled = events[Number(completed.scheduledEventId) - 1].activityTaskScheduledEventAttributes;
    const started = events[Number(completed.startedEventId) - 1];
    finished.push({
      name: scheduled?.activityType?.name ?? "",
      args: decoded(scheduled?.input?.payloads).slice(1),
      queue: scheduled?.taskQueue?.name ?? "",
      worker: Number.parseInt(completed.identity ?? "", 10),
      attempt: started.activityTaskStartedEventAttributes?.attempt ?? 0,
      startedAt: secondsOf(started.eventTime),
      endedAt: secondsOf(event.eventTime),
      engineSeconds: (decoded(completed.result?.payloads)[0] as Partial<Usage> | undefined)?.engineSeconds ?? 0,
    });
  }
  return finished;
}

/** Of the run's latest workflow and its children, in the order that they ended. */
export async function finishedActivities(address: string, run: string): Promise<FinishedActivity[]> {
  const connection = await Connection.connect({ address });
  try {
    return await activitiesOf(new Client({ connection, namespace: EMBEDDED_NAMESPACE }), run);
  } finally {
    await connection.close();
  }
}
