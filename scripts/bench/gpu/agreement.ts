// Compares every kind of step on a GPU with the CPU's, for a small random model of each architecture.
import { join } from "node:path";
import { sum } from "es-toolkit/math";
import { mapValues } from "es-toolkit/object";
import type { Model } from "../../../lib/engine/model/parameters.ts";
import type { Device, Precision } from "../../../schemas/settings-engine.ts";
import type { PartResult } from "../benchmark.ts";
import { relativeError } from "../parity/error.ts";
import { SMALL_CONFIGS } from "../small-configs.ts";
import { writeRandomModel } from "../speed/random-model.ts";
import { type StepFigures, takeEveryStep } from "./steps.ts";

export const DEVICE_TOLERANCE = 1e-3;
const MIN_FAST_COSINE = 0.99;

const LORA = { rank: 2, alpha: 4, layers: null };
const DENSE = {
  vocab_size: 32,
  hidden_size: 16,
  intermediate_size: 24,
  num_hidden_layers: 2,
  num_attention_heads: 4,
  num_key_value_heads: 2,
  head_dim: 8,
};

export const SMALL_MODELS: Record<string, { shape: object; lora: Model["lora"] }> = {
  qwen3: { shape: { model_type: "qwen3", ...DENSE }, lora: LORA },
  qwen2_full_training: { shape: { model_type: "qwen2", ...DENSE, tie_word_embeddings: true }, lora: null },
  ...mapValues(SMALL_CONFIGS, (shape) => ({ shape, lora: LORA })),
};

export function stepsOn(device: Device, precision: Precision, name: string, folder: string): Promise<StepFigures> {
  const { shape, lora } = SMALL_MODELS[name];
  const own = join(folder, `${name}-${device}-${precision}`);
  const runtime = { device, precision, threads: 1, memoryBytes: 2 ** 33 };
  return takeEveryStep({ model: { ...writeRandomModel(shape, own), lora }, runtime }, own);
}

function cosine(left: number[], right: number[]): number {
  const dot = (a: number[], b: number[]): number => sum(a.map((value, index) => value * b[index]));
  return dot(left, right) / Math.sqrt(dot(left, left) * dot(right, right));
}

export async function agreement(device: Device, folder: string): Promise<PartResult> {
  const figures: Record<string, object> = {};
  const targets: Record<string, boolean> = {};
  for (const name of Object.keys(SMALL_MODELS)) {
    const expected = await stepsOn("cpu", "exact", name, folder);
    const actual = await stepsOn(device, "exact", name, folder);
    const errors = mapValues(expected, (values, figure) => relativeError(actual[figure], values));
    const failed = Object.keys(errors).filter((figure) => !(errors[figure] <= DEVICE_TOLERANCE));
    // Only cuda has a fast form of its own.
    const fast = device === "cuda" ? await stepsOn(device, "fast", name, folder) : actual;
    const fastCosine = cosine(fast.gradient, expected.gradient);
    const worstError = Math.max(...Object.values(errors));
    figures[name] = { gradientError: errors.gradient, worstError, fastCosine, failed };
    targets[name] = failed.length === 0 && fastCosine >= MIN_FAST_COSINE;
    console.error(name, JSON.stringify(figures[name]));
  }
  return { figures, targets };
}
