import { randomStream } from "../../util/random.ts";
import { findBaseTensors, readParts } from "./checkpoint-layout.ts";
import {
  countParameters,
  type Lora,
  type Model,
  type ModelLayout,
  splitFlat,
  trainableTensors,
  VALUE_HEAD,
} from "./parameters.ts";
import { indexTensors } from "./safetensors.ts";

/** Adapters and the value head start as a no-op and norms as 1; other matrices are uniform within ±1/√inputs. */
export function randomWeights(model: ModelLayout, seed: number): Float32Array {
  const specs = trainableTensors(model);
  const flat = new Float32Array(countParameters(specs));
  for (const { name, shape, data } of splitFlat(specs, flat)) {
    if (name.endsWith("norm.weight")) data.fill(1);
    else if (shape.length > 1 && !name.includes("lora_B") && name !== VALUE_HEAD) {
      const random = randomStream(seed, "initialize", name);
      const bound = 1 / Math.sqrt(shape[shape.length - 1]);
      for (let index = 0; index < data.length; index++) data[index] = (2 * random() - 1) * bound;
    }
  }
  return flat;
}

/** An adapter starts the same whatever the base weights are, so it needs no file of them. */
export type UntrainedModel = Model | (ModelLayout & { lora: Lora });

/** Returns the trainable weights with which the model behaves like its base model. */
export function startingWeights(model: UntrainedModel, seed: number): Float32Array {
  const weights = randomWeights(model, seed);
  if (model.lora || !("weightsFile" in model)) return weights;
  const pretrained = findBaseTensors(indexTensors([model.weightsFile]), model.config);
  for (const { name, data } of splitFlat(trainableTensors(model), weights)) {
    const parts = pretrained.get(name);
    if (parts) data.set(readParts(parts));
  }
  return weights;
}
