// Model folders with random weights, which the engine and transformers both load. Time depends on the shape alone.
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readModelConfig } from "../../../lib/engine/model/config.ts";
import { baseTensors, type Model, numel, type TensorSpec } from "../../../lib/engine/model/parameters.ts";
import { encodeSafetensorsHeader } from "../../../lib/engine/model/safetensors.ts";
import { randomStream } from "../../../lib/util/random.ts";

export const SMOLLM2_135M = {
  model_type: "llama",
  vocab_size: 49_152,
  hidden_size: 576,
  intermediate_size: 1536,
  num_hidden_layers: 30,
  num_attention_heads: 9,
  num_key_value_heads: 3,
  head_dim: 64,
  rms_norm_eps: 1e-5,
  rope_theta: 100_000,
  max_position_embeddings: 8192,
  tie_word_embeddings: true,
};

export type ModelShape = typeof SMOLLM2_135M;

export const QWEN3_600M: ModelShape = {
  model_type: "qwen3",
  vocab_size: 151_936,
  hidden_size: 1024,
  intermediate_size: 3072,
  num_hidden_layers: 28,
  num_attention_heads: 16,
  num_key_value_heads: 8,
  head_dim: 128,
  rms_norm_eps: 1e-6,
  rope_theta: 1_000_000,
  max_position_embeddings: 40_960,
  tie_word_embeddings: true,
};

/** Three layers in four are Gated DeltaNet. */
export const QWEN35_800M = {
  ...QWEN3_600M,
  model_type: "qwen3_5_text",
  vocab_size: 248_320,
  intermediate_size: 3584,
  num_hidden_layers: 24,
  num_attention_heads: 8,
  num_key_value_heads: 2,
  head_dim: 256,
  rope_parameters: { rope_type: "default", rope_theta: 10_000_000, partial_rotary_factor: 0.25 },
  full_attention_interval: 4,
  linear_conv_kernel_dim: 4,
  linear_key_head_dim: 128,
  linear_value_head_dim: 128,
  linear_num_key_heads: 16,
  linear_num_value_heads: 16,
};

/** Cuts the layers and the vocabulary in proportion, so that layers and head keep their shares of the time. */
export const shrinkShape = (shape: ModelShape, layers: number): ModelShape => ({
  ...shape,
  num_hidden_layers: layers,
  vocab_size: 64 * Math.ceil((shape.vocab_size * layers) / shape.num_hidden_layers / 64),
});

/** Gives the logits a standard deviation of about 2, so that probabilities are neither uniform nor denormal. */
const FINAL_NORM = 4;

function randomTensor(spec: TensorSpec): Float32Array {
  const data = new Float32Array(numel(spec));
  if (spec.shape.length === 1) return data.fill(spec.name === "model.norm.weight" ? FINAL_NORM : 1);
  const random = randomStream("speed", spec.name);
  const bound = 1 / Math.sqrt(spec.shape[1]);
  for (let index = 0; index < data.length; index++) data[index] = (2 * random() - 1) * bound;
  return data;
}

/** Models on the hub are stored in bfloat16, which is the upper half of a float32. */
function asBfloat16({ buffer }: Float32Array): Uint8Array {
  const bits = new Uint32Array(buffer);
  for (let index = 0; index < bits.length; index++) bits[index] >>>= 16;
  return new Uint8Array(new Uint16Array(bits).buffer);
}

/** Writes a tensor at a time, because a child process's peak memory starts from its parent's size. */
export function writeRandomModel(shape: object, folder: string): Model {
  const config = readModelConfig(shape, folder);
  const specs = baseTensors(config);
  const weightsFile = join(folder, "model.safetensors");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "config.json"), JSON.stringify(shape));
  writeFileSync(weightsFile, encodeSafetensorsHeader(specs, "BF16"));
  for (const spec of specs) appendFileSync(weightsFile, asBfloat16(randomTensor(spec)));
  return { config, weightsFile, lora: { rank: 16, alpha: 32, layers: null } };
}
