// Finds the engine's tensors in a Hugging Face checkpoint. The engine names them as a text-only model does, and stacks
// each layer's experts. A checkpoint may nest its text model beside a vision tower, and may store experts one by one.
import { range } from "es-toolkit/math";
import type { ModelConfig } from "./config.ts";
import { DOWN_STACK, GATE_UP_STACK } from "./layers/experts.ts";
import { baseTensors, type TensorSpec } from "./parameters.ts";
import { findTensor, readTensor, type StoredTensor } from "./safetensors.ts";

/** A tensor's name in a model that has a vision tower too. */
export const nestedName = (name: string): string => name.replace(/^model\./, "model.language_model.");

/** The separate matrices that make up a stack of experts, in order. Any other tensor is its own only part. */
export function separateParts(spec: TensorSpec): TensorSpec[] {
  const stack = [GATE_UP_STACK, DOWN_STACK].find((suffix) => spec.name.endsWith(suffix));
  if (!stack) return [spec];
  const [experts, outputs, inputs] = spec.shape;
  const names = stack === GATE_UP_STACK ? ["gate_proj", "up_proj"] : ["down_proj"];
  return range(experts).flatMap((expert) =>
    names.map((name) => ({
      name: spec.name.replace(/[^.]+$/, `${expert}.${name}.weight`),
      shape: [outputs / names.length, inputs],
    })),
  );
}

/** Finds the stored tensors whose data, joined, is each base tensor. */
export function findBaseTensors(index: Map<string, StoredTensor>, config: ModelConfig): Map<string, StoredTensor[]> {
  const nested = index.has(nestedName("model.embed_tokens.weight"));
  return new Map(
    baseTensors(config).map(({ name, shape }) => {
      const whole = { name: nested ? nestedName(name) : name, shape };
      return [name, (index.has(whole.name) ? [whole] : separateParts(whole)).map((part) => findTensor(index, part))];
    }),
  );
}

export function readParts(parts: readonly StoredTensor[]): Float32Array {
  const first = readTensor(parts[0]);
  if (parts.length === 1) return first;
  const whole = new Float32Array(parts.length * first.length);
  for (const [index, part] of parts.entries()) whole.set(readTensor(part), index * first.length);
  return whole;
}
