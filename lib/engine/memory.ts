// Estimates the engine's memory in bytes, and chooses activation checkpointing and model swapping from the estimates.
import { range, sum } from "es-toolkit/math";
import type { Device } from "../../schemas/settings-engine.ts";
import type { RuntimeOptions } from "./graph/program.ts";
import { blocksOf, cacheSizes } from "./model/layers/layers.ts";
import { adaptedLayers, baseTensors, countParameters, type ModelLayout, trainableTensors } from "./model/parameters.ts";

const FLOAT_BYTES = 4;
/** A frozen weight is mapped in 16 bits, or has an int8 copy for each direction. */
const FROZEN_BYTES = 2;
/** The share of memory that training may plan on. The rest is for the sampler, and for error in the estimate. */
const TRAINING_SHARE = 0.6;
/** Past this size, storing all activations costs much memory and saves little time. */
const MAX_FULL_ACTIVATION_BYTES = 1.25 * 2 ** 30;

const frozenWeights = ({ config, lora }: ModelLayout): number => (lora ? countParameters(baseTensors(config)) : 0);

/** The memory that training needs whatever the batch size. */
export function trainerBytes(model: ModelLayout, device: Device): number {
  const frozen = (device === "cpu" ? FROZEN_BYTES : FLOAT_BYTES) * frozenWeights(model);
  // Weights, gradient and two moments, before and after an update, and the optimizer's temporaries.
  return frozen + FLOAT_BYTES * 12 * countParameters(trainableTensors(model));
}

/**
 * Activation checkpointing stores all activations, only the outputs of each layer's weight matmuls, or only each
 * layer's input. The backward pass recomputes the rest, to the same bits.
 */
export const CHECKPOINTING_MODES = ["all", "products", "inputs"] as const;
export type CheckpointingMode = (typeof CHECKPOINTING_MODES)[number];

interface MicroBatchSize {
  tokens: number;
  /** The highest token position. */
  depth: number;
}

/** The activation memory of one micro-batch's forward and backward pass. */
export function activationBytes(
  { config, lora }: ModelLayout,
  { tokens, depth }: MicroBatchSize,
  mode: CheckpointingMode,
): number {
  const layers = (lora ? adaptedLayers(config, lora) : range(config.numLayers)).map((layer) => {
    const blocks = blocksOf(config, layer).map((block) => block.activations(depth));
    const products = sum(blocks.map((block) => block.products));
    const all = products + sum(blocks.map(({ others }) => others));
    // The layer being differentiated needs about three times its own size.
    const working = 3 * all + Math.max(...blocks.map((block) => block.working ?? 0));
    return { all, products, inputs: config.hiddenSize, working };
  });
  const stored = sum(layers.map((layer) => layer[mode]));
  return FLOAT_BYTES * tokens * (stored + Math.max(...layers.map(({ working }) => working)));
}

/** Chooses the mode that stores the most activations and still fits in memory. */
export function chooseCheckpointing(
  model: ModelLayout,
  size: MicroBatchSize,
  { device, memoryBytes }: RuntimeOptions,
): CheckpointingMode {
  const available = TRAINING_SHARE * memoryBytes - trainerBytes(model, device);
  if (activationBytes(model, size, "all") <= Math.min(available, MAX_FULL_ACTIVATION_BYTES)) return "all";
  return activationBytes(model, size, "products") <= available ? "products" : "inputs";
}

/** The sampler's memory with this many tokens and sequences cached. */
export function samplerBytes(model: ModelLayout, tokens: number, sequences = 0): number {
  return FROZEN_BYTES * frozenWeights(model) + cacheBytes(model, tokens, sequences);
}

/** What bitwise arithmetic adds: a run of its graph holds each matrix in float32 and in float64, but for the experts'. */
export function bitwiseBytes({ config }: ModelLayout): number {
  return 3 * FLOAT_BYTES * countParameters(baseTensors(config).filter(({ shape }) => shape.length === 2));
}

/** Recurrent states that no current request needs, of which the sampler keeps the newest. */
export const SPARE_STATES = 8;

/** A sequence has a recurrent state after its context and one after its reply, and being decoded copies them. */
function cacheBytes({ config }: ModelLayout, tokens: number, sequences: number): number {
  const states = SPARE_STATES + 3 * sequences;
  return FLOAT_BYTES * (tokens * sum(cacheSizes(config, "perToken")) + states * sum(cacheSizes(config, "perSequence")));
}

/** Whether memory is too tight for the sampler and the trainer together, so that each is reloaded every step. */
export function swapsSamplerAndTrainer(model: ModelLayout, { device, memoryBytes }: RuntimeOptions): boolean {
  return trainerBytes(model, device) + samplerBytes(model, 0) > memoryBytes / 3;
}
