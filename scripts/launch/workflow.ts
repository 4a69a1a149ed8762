import { isDeepStrictEqual } from "node:util";
import { type Client, type WorkflowHandle, WorkflowNotFoundError } from "@temporalio/client";
import type { RunRef } from "../../schemas/run.ts";
import { TASK_QUEUES } from "../../temporal.config.ts";
import type { pipeline } from "../../workflows/pipeline.ts";

async function startedWith(client: Client, id: string): Promise<unknown> {
  try {
    return (await client.workflow.getHandle(id).describe()).memo?.ref;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}

/** Rejoins the run's workflow. One that was started for another device or folder is replaced, which loses no commit. */
export async function startOrJoin(client: Client, ref: RunRef): Promise<WorkflowHandle> {
  const earlier = await startedWith(client, ref.id);
  const moved = earlier !== undefined && !isDeepStrictEqual(earlier, ref);
  return client.workflow.start<typeof pipeline>("pipeline", {
    workflowId: ref.id,
    taskQueue: TASK_QUEUES.data,
    args: [ref],
    memo: { ref },
    workflowIdConflictPolicy: moved ? "TERMINATE_EXISTING" : "USE_EXISTING",
  });
}
