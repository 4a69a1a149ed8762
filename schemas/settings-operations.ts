// Settings that describe the machines, and change no result.
import { z } from "zod";
import { Device } from "./settings-engine.ts";
import { count, nonEmpty, nonNegative, orNull } from "./settings-fields.ts";

export const HostAndPort = z
  .string()
  .regex(/^(\[[\da-f:]+\]|[\w.-]+):\d{1,5}$/i, "write HOST:PORT, as in 127.0.0.1:7233");

export const TemporalSettings = z.strictObject({
  address: orNull(HostAndPort, "A cluster's HOST:PORT; null for TEMPORAL_ADDRESS, else the embedded server"),
  namespace: orNull(nonEmpty, "The cluster's namespace; null for TEMPORAL_NAMESPACE, else `default`"),
  tls: orNull(
    z.boolean(),
    "Whether to reach the cluster over TLS; null for TEMPORAL_TLS, else on with a key or certificate",
  ),
  binary: orNull(z.string(), "The Temporal CLI, 1.7 or later; null to find or install it"),
  heartbeatSeconds: z
    .int()
    .min(5)
    .max(3600)
    .default(15)
    .describe("How long a worker may be silent before its work goes to another"),
});
export type TemporalSettings = z.infer<typeof TemporalSettings>;

export const WorkerSettings = z.strictObject({
  devices: z
    .array(Device)
    .default([...Device.options])
    .describe("The devices whose work the embedded worker takes; [] leaves it all to `hopsmith worker`"),
  threads: orNull(count, "Threads of this folder's workers; null for engine.threads"),
  logFormat: z.enum(["text", "json"]).default("text").describe("`text`, or `json` for one object a line"),
  metricsPort: orNull(count.max(65_535), "The loopback port on which the embedded worker serves Prometheus metrics"),
  graceSeconds: z.int().min(0).default(20).describe("How long `hopsmith worker` may finish its work after SIGTERM"),
  lakeWaitSeconds: z.int().min(0).default(600).describe("How long to wait out an S3 outage before the run fails"),
});
export type WorkerSettings = z.infer<typeof WorkerSettings>;

export const TrackingSettings = z.strictObject({
  mlflow: orNull(
    z
      .string()
      .regex(/^https?:\/\/[^@/\s]+(\/[^\s?#]*)?$/, "give an http:// or https:// address, with no password in it"),
    "An MLflow server to send curves to; null for none. Its key is in MLFLOW_TRACKING_TOKEN, or _USERNAME and _PASSWORD",
  ),
  experiment: nonEmpty.default("hopsmith").describe("The MLflow experiment, which is created if it does not exist"),
});

export const CheckpointSettings = z.strictObject({
  keep: count.default(2).describe("How many of the latest checkpoints to keep, for each stage of a run"),
  keepEvery: orNull(count, "Also keep every Nth GRPO checkpoint, to fork from"),
  keepDays: orNull(
    nonNegative,
    "After this long, `gc` deletes a completed or cancelled run's checkpoints but its models; null for never",
  ),
});

export const VersionSettings = z.strictObject({
  keepDays: orNull(
    nonNegative,
    "This long after a dataset version is replaced, `gc` deletes it unless something pins it; null for never",
  ),
});
