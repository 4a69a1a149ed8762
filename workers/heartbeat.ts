// Heartbeats tell Temporal that a worker lives, and tell an attempt that it was cancelled or superseded.
import { Worker as Thread } from "node:worker_threads";
import { Context } from "@temporalio/activity";
import { CancelledFailure } from "@temporalio/common";
import { thisAttempt } from "../activities/run/trouble.ts";
import type { Attempt } from "../schemas/run.ts";
import type { Target } from "./cluster.ts";

const SLOWEST_BEAT_MS = 1000;

/** With no `attempt`, the activity is over. */
export interface Beat {
  taskToken: string;
  timeoutMs: number;
  attempt?: Attempt;
  /** Asks the thread to beat at once, which shows whether the server still knows the attempt. */
  inDoubt?: boolean;
}

/** `onLost` is called where the server has given the attempt up. */
export type Pacemaker = (beat: Beat, onLost: () => void) => void;

/** A thread that beats in the event loop's place while a large corpus keeps that busy. */
export function startPacemaker(target: Target): Pacemaker {
  const listeners = new Map<string, () => void>();
  const thread = new Thread(new URL("./pacemaker-thread.js", import.meta.url), { workerData: target });
  thread.on("message", (taskToken: string) => listeners.get(taskToken)?.()).unref();
  return (beat, onLost) => {
    if (beat.attempt) listeners.set(beat.taskToken, onLost);
    else listeners.delete(beat.taskToken);
    thread.postMessage(beat);
  };
}

const signals = new WeakMap<Context, AbortSignal>();

/** Aborts once this attempt's work is no longer wanted. */
export function attemptSignal(): AbortSignal {
  const context = Context.current();
  return signals.get(context) ?? context.cancellationSignal;
}

export async function withHeartbeat<T>(work: () => Promise<T>, pacemaker?: Pacemaker): Promise<T> {
  const context = Context.current();
  const { cancellationSignal: cancellation, info } = context;
  const { base64TaskToken: taskToken, heartbeatTimeoutMs: timeoutMs = SLOWEST_BEAT_MS } = info;
  const [attempt, unwanted] = [thisAttempt(), new AbortController()];
  signals.set(context, unwanted.signal);
  const giveUp = (): void => unwanted.abort(cancellation.reason ?? new CancelledFailure("NOT_FOUND"));
  const tellPacemaker = (): void =>
    pacemaker?.({ taskToken, timeoutMs, attempt, inDoubt: cancellation.aborted }, giveUp);
  function beat(): void {
    context.heartbeat(attempt);
    tellPacemaker();
  }
  // The SDK times a silent attempt out by its own clock, and knows nothing of the pacemaker's beats.
  const onCancel = (): void => (pacemaker && context.cancellationDetails?.timedOut ? tellPacemaker() : giveUp());
  if (cancellation.aborted) giveUp();
  cancellation.addEventListener("abort", onCancel);
  // Most activities end before their first beat. A retry beats at once, so that its death can be put down to a worker.
  if (attempt.attempt > 1) beat();
  else tellPacemaker();
  const timer = setInterval(beat, Math.min(SLOWEST_BEAT_MS, timeoutMs / 4));
  try {
    return await work();
  } finally {
    clearInterval(timer);
    cancellation.removeEventListener("abort", onCancel);
    pacemaker?.({ taskToken, timeoutMs }, giveUp);
  }
}
