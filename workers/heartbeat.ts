// Heartbeats tell Temporal that a worker lives, and tell an attempt that it was cancelled or superseded.
import { Worker as Thread } from "node:worker_threads";
import { Context } from "@temporalio/activity";
import { thisAttempt } from "../activities/run/trouble.ts";
import type { Attempt } from "../schemas/run.ts";
import type { Target } from "./cluster.ts";

const SLOWEST_BEAT_MS = 1000;

/** With no `attempt`, the activity is over. */
export interface Beat {
  taskToken: string;
  timeoutMs: number;
  attempt?: Attempt;
}

export type Pacemaker = (beat: Beat) => void;

/** A thread that beats in the event loop's place while a large corpus keeps that busy. */
export function startPacemaker(target: Target): Pacemaker {
  const thread = new Thread(new URL("./pacemaker-thread.js", import.meta.url), { workerData: target });
  thread.unref();
  return (beat) => thread.postMessage(beat);
}

export async function withHeartbeat<T>(work: () => Promise<T>, pacemaker?: Pacemaker): Promise<T> {
  const context = Context.current();
  const { base64TaskToken: taskToken, heartbeatTimeoutMs: timeoutMs = SLOWEST_BEAT_MS } = context.info;
  const attempt = thisAttempt();
  function beat(): void {
    context.heartbeat(attempt);
    pacemaker?.({ taskToken, timeoutMs, attempt });
  }
  // Most activities end before their first beat. A retry beats at once, so that its death can be put down to a worker.
  if (attempt.attempt > 1) beat();
  else pacemaker?.({ taskToken, timeoutMs, attempt });
  const timer = setInterval(beat, Math.min(SLOWEST_BEAT_MS, timeoutMs / 4));
  try {
    return await work();
  } finally {
    clearInterval(timer);
    pacemaker?.({ taskToken, timeoutMs });
  }
}
