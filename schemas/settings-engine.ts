import { z } from "zod";
import { count, nonEmpty, nonNegative, orNull, positive } from "./settings-fields.ts";
import { EndpointSettings, serviceFields } from "./settings-models.ts";

export const Device = z.enum(["cpu", "webgpu", "cuda"]);
export type Device = z.infer<typeof Device>;

export const Precision = z.enum(["fast", "exact", "bitwise"]);
export type Precision = z.infer<typeof Precision>;

// vLLM would look for a relative path on the model hub.
const ServerPath = z.string().startsWith("/", "give an absolute path");

export const VllmSettings = z.strictObject({
  url: orNull(
    EndpointSettings.shape.url,
    "A vLLM server that samples training rollouts, ending in /v1; null leaves them to engine.sampler",
  ),
  apiKeyEnv: serviceFields.apiKeyEnv,
  folder: orNull(
    nonEmpty,
    "Where workers write adapters for the server to read; null for `adapters` in a worker's state folder",
  ),
  serverFolder: orNull(ServerPath, "The path of engine.vllm.folder on the server; null if it is the same"),
  concurrency: count.default(64).describe("Requests in flight, for each worker"),
  timeoutSeconds: serviceFields.timeoutSeconds,
  waitSeconds: nonNegative.default(180).describe("How long to retry a failing request, as during a restart"),
  tolerance: positive
    .default(0.25)
    .describe("A larger mean log-probability gap between server and engine counts as the wrong model"),
});
export type VllmSettings = z.infer<typeof VllmSettings>;

export const EngineSettings = z
  .strictObject({
    device: Device.default("cpu").describe("`cpu`, `webgpu` or `cuda`"),
    precision: Precision.default("fast").describe(
      "How frozen weights are multiplied in training, evaluation and serving: `fast` (int8 on a CPU), `exact` (float32), or `bitwise` (slow, and the same bits in sampler and trainer)",
    ),
    sampler: z
      // Release 0.1.0 called the fast sampler `int8`.
      .preprocess((value) => (value === "int8" ? "fast" : value), Precision.nullable())
      .default(null)
      .describe("The precision of training rollouts; null for engine.precision"),
    threads: orNull(count, "The engine's threads; null for every core"),
    microBatchTokens: count.default(1536).describe("Tokens in one forward and backward pass; changes only rounding"),
    samplingBatch: count.default(16).describe("Sequences decoded at once; changes only rounding"),
    memoryGb: orNull(positive, "Memory that the engine may use, such as a GPU's; null for the machine's"),
    vllm: VllmSettings.prefault({}),
  })
  .refine(
    ({ precision, sampler, vllm }) =>
      precision !== "bitwise" || ((sampler ?? precision) === precision && vllm.url === null),
    {
      path: ["precision"],
      error:
        "bitwise needs the engine to sample in that precision too, so set engine.sampler and engine.vllm.url to null",
    },
  );
export type EngineSettings = z.infer<typeof EngineSettings>;
