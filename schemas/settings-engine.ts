import { z } from "zod";
import { count } from "./settings-data.ts";

export const Device = z.enum(["cpu", "webgpu", "cuda"]);
export type Device = z.infer<typeof Device>;

export const Precision = z.enum(["int8", "exact"]);
export type Precision = z.infer<typeof Precision>;

export const EngineSettings = z.strictObject({
  device: Device.default("cpu").describe("`cpu`, `webgpu` or `cuda`"),
  sampler: Precision.default("int8").describe(
    "Of training rollouts, with LoRA on a CPU: `int8` is faster, `exact` matches the trainer. Otherwise always exact",
  ),
  threads: count.nullable().default(null).describe("Null for every core"),
  microBatchTokens: count.default(1536).describe("Tokens in one forward and backward pass; changes only rounding"),
  samplingBatch: count.default(16).describe("Sequences decoded at once; changes only rounding"),
  memoryGb: z
    .number()
    .positive()
    .nullable()
    .default(null)
    .describe("What the engine may use, such as a card's memory; null for the machine's"),
});
export type EngineSettings = z.infer<typeof EngineSettings>;
