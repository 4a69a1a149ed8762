// Sends the heartbeats that the worker's event loop is too busy to send.
import { parentPort, workerData } from "node:worker_threads";
import type { Client } from "@temporalio/client";
import type { Beat } from "./heartbeat.ts";

const timers = new Map<string, NodeJS.Timeout>();
let client: Promise<Client> | undefined;

async function standIn({ taskToken, attempt }: Beat): Promise<void> {
  // Most workers never need it.
  client ??= import("./cluster.ts").then(({ clientOf }) => clientOf(workerData));
  await (await client).activity.heartbeat(Buffer.from(taskToken, "base64"), attempt).catch(({ name }: Error) => {
    if (name === "ActivityNotFoundError" || name === "ActivityCancelledError") parentPort?.postMessage(taskToken);
  });
}

parentPort?.on("message", (beat: Beat) => {
  clearInterval(timers.get(beat.taskToken));
  timers.delete(beat.taskToken);
  if (beat.attempt) timers.set(beat.taskToken, setInterval(standIn, beat.timeoutMs / 4, beat));
  if (beat.inDoubt) void standIn(beat);
});
