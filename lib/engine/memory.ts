// What the engine's parts take, in bytes, and the choices that follow from it.
import type { Device } from "../../schemas/settings-engine.ts";
import type { RuntimeOptions } from "./graph/program.ts";
import { baseTensors, type Model, totalSize, trainableTensors } from "./model/parameters.ts";

type Shape = Omit<Model, "weightsFile">;

const FLOAT = 4;
/** Packed weights make a step a tenth faster, for a copy in each direction. By size, so that all workers round alike. */
const MOST_PACKED_WEIGHTS = 200e6;

const frozenWeights = ({ config, lora }: Shape): number => (lora ? totalSize(baseTensors(config)) : 0);

export const packsForTraining = (model: Shape): boolean => frozenWeights(model) <= MOST_PACKED_WEIGHTS;

/** What training holds, whatever the batch. */
export function trainerBytes(model: Shape, device: Device): number {
  const copies = device === "cpu" && packsForTraining(model) ? 2 : 1;
  // Weights, gradient and two moments, before and after an update, and the optimizer's temporaries.
  return FLOAT * (copies * frozenWeights(model) + 12 * totalSize(trainableTensors(model)));
}

/** Of one forward and backward pass over `tokens`, none of them past position `depth`. */
export function activationBytes({ config, lora }: Shape, tokens: number, depth: number, recompute: boolean): number {
  const { width, mlpWidth, heads, keyHeads, headSize } = config;
  const attended = ((config.normsQueriesAndKeys ? 4 : 2) * heads + 8 * keyHeads) * headSize;
  const layer = 4 * width + 4 * mlpWidth + attended + 0.65 * heads * depth;
  const layers = Math.min(config.layers, lora?.layers ?? config.layers);
  const kept = recompute ? layers * width + layer : layers * layer;
  // The layer being differentiated needs about twice its own size again.
  return FLOAT * tokens * (kept + 2 * layer);
}

/** With the keys and values of this many tokens. Evaluation samples in float32. */
export function samplerBytes(model: Shape, tokens: number): number {
  const { layers, keyHeads, headSize } = model.config;
  return FLOAT * (frozenWeights(model) + tokens * 2 * layers * keyHeads * headSize);
}

/** Where both would crowd the memory, the sampler and the trainer take turns in it, and each loads again every step. */
export function takesTurns(model: Shape, { device, memoryBytes }: RuntimeOptions): boolean {
  return trainerBytes(model, device) + samplerBytes(model, 0) > memoryBytes / 3;
}
