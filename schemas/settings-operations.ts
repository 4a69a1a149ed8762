// Settings that describe the machines, and change no result.
import { z } from "zod";
import { count } from "./settings-data.ts";
import { Device } from "./settings-engine.ts";

export const HostAndPort = z
  .string()
  .regex(/^(\[[\da-f:]+\]|[\w.-]+):\d{1,5}$/i, "write HOST:PORT, as in 127.0.0.1:7233");

export const TemporalSettings = z.strictObject({
  address: HostAndPort.nullable()
    .default(null)
    .describe("A cluster's HOST:PORT; null for TEMPORAL_ADDRESS, else the embedded server"),
  namespace: z
    .string()
    .min(1)
    .nullable()
    .default(null)
    .describe("On a cluster; null for TEMPORAL_NAMESPACE, else `default`"),
  tls: z
    .boolean()
    .nullable()
    .default(null)
    .describe("To a cluster; null for TEMPORAL_TLS, else on with a key or certificate"),
  binary: z.string().nullable().default(null).describe("The Temporal CLI; null to find or install it"),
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
    .describe("Whose work the embedded worker takes; [] leaves it all to `hopsmith worker`"),
  threads: count.nullable().default(null).describe("Of this folder's workers; null for the run's engine.threads"),
  logFormat: z.enum(["text", "json"]).default("text").describe("`text`, or `json` for one object a line"),
  metricsPort: count
    .max(65_535)
    .nullable()
    .default(null)
    .describe("Where, on loopback, the embedded worker serves Prometheus"),
  graceSeconds: z.int().min(0).default(20).describe("How long `hopsmith worker` may finish its work after SIGTERM"),
  lakeWaitSeconds: z.int().min(0).default(600).describe("How long an outage of S3 is waited out before the run fails"),
});
export type WorkerSettings = z.infer<typeof WorkerSettings>;

export const CheckpointSettings = z.strictObject({
  keep: count.default(2).describe("The latest checkpoints that stay in the lake, for each stage of a run"),
  keepEvery: count.nullable().default(null).describe("GRPO steps that are multiples of this stay too, to fork from"),
  keepDays: z
    .number()
    .min(0)
    .nullable()
    .default(null)
    .describe("After this long, `gc` cuts a completed or cancelled run down to its models; null for never"),
});
