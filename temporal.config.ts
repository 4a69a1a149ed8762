// Workflows import this file, so it holds plain values and pure functions only.
import type { ActivityOptions } from "@temporalio/common";
import type { Device } from "./schemas/settings-engine.ts";

export interface ClusterDefaults {
  /** Null selects the project folder's embedded server. */
  address: string | null;
  namespace: string;
  /** Null turns TLS on if there is an API key or a certificate. */
  tls: boolean | null;
  /** The environment variable that holds the API key. */
  apiKeyEnv: string;
}

/** Temporal's usual environment variables override these, and the settings under `temporal` override both. */
export const CLUSTER_DEFAULTS: ClusterDefaults = {
  address: null,
  namespace: "default",
  tls: null,
  apiKeyEnv: "TEMPORAL_API_KEY",
};

export const EMBEDDED_NAMESPACE = "default";

export type EngineWork = "sampling" | "training";

/**
 * `data` has the workflows, and the activities that need no engine. Each device has a queue for each kind of work.
 * `server` has the sampling and training that a server does, and every worker on `data` takes it too.
 */
export type Queue = "data" | "server" | `${Device}-${EngineWork}`;

export const taskQueue = (queue: Queue): string => `hopsmith-${queue}`;

/** The maximum number of data activities in flight, in a workflow and on a worker. */
export const DATA_CONCURRENCY = 2;

/** The activities in flight on a worker that only wait for a server. While some search, the others keep it busy. */
export const SERVER_CONCURRENCY = 16;

/** The most activities that a workflow has on a device's queue at once, and so the most workers that a run can use. */
export const DEVICE_CONCURRENCY = 64;

/** The failure types that a retry would not fix. Each is named after its class in schemas/errors.ts. */
export const NON_RETRYABLE_FAILURES = [
  "InputError",
  "CapReached",
  "Collapse",
  "DiskFull",
  "Stopped",
  "Superseded",
] as const;
export type NonRetryableFailure = (typeof NON_RETRYABLE_FAILURES)[number];

export function activityOptions(queue: Queue, heartbeatSeconds: number): ActivityOptions {
  return {
    taskQueue: taskQueue(queue),
    // Heartbeats tell a lost worker from a slow one, so the limit on an attempt can be generous.
    startToCloseTimeout: "12 hours",
    heartbeatTimeout: 1000 * heartbeatSeconds,
    retry: {
      initialInterval: "1 second",
      // With the heartbeat's timeout, this bounds how long a killed worker's activity lies idle.
      maximumInterval: "5 seconds",
      maximumAttempts: 10,
      nonRetryableErrorTypes: [...NON_RETRYABLE_FAILURES],
    },
  };
}
