// Exports a checkpoint as a PEFT LoRA adapter, which vLLM reads too, or merged into the weights of its base model.
// `weights` is always a file of the model's trainable tensors.

import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { partition } from "es-toolkit/array";
import { InputError } from "../../../schemas/errors.ts";
import { findBaseTensors, nestedName, readParts, separateParts } from "../../engine/model/checkpoint-layout.ts";
import type { Projection } from "../../engine/model/layers/block.ts";
import { GATE_UP_STACK } from "../../engine/model/layers/experts.ts";
import {
  adaptedLayers,
  adaptedProjections,
  adapterOf,
  baseTensors,
  type Model,
  matrixOf,
  type TensorSpec,
} from "../../engine/model/parameters.ts";
import {
  bytesOf,
  encodeSafetensorsHeader,
  findTensor,
  indexTensors,
  readTensor,
} from "../../engine/model/safetensors.ts";
import { formatJson } from "../../util/json.ts";

/** PEFT wraps the model twice, which prefixes every tensor's name. */
const PEFT_PREFIX = "base_model.model.";

type Tensor = TensorSpec & { data: Float32Array };

/**
 * PEFT adapts a stack of experts by wrapping its module once for each stack, and joins all experts' factors: A's row
 * e · rank + j and B's column j · experts + e belong to expert e.
 */
function peftExperts({ path, outputs, inputs }: Projection, a: Tensor, b: Tensor): Tensor[] {
  const [experts, rank] = a.shape;
  const module = path.replace(/\.[^.]+$/, path.endsWith(GATE_UP_STACK) ? ".base_layer" : "");
  const joined = b.data.map((_, index) => b.data[(index % experts) * outputs * rank + Math.floor(index / experts)]);
  return [
    { name: `${module}.lora_A.weight`, shape: [experts * rank, inputs], data: a.data },
    { name: `${module}.lora_B.weight`, shape: [outputs, rank * experts], data: joined },
  ];
}

export async function writeAdapter(
  model: Model,
  weights: string,
  baseModel: string,
  folder: string,
  revision?: string,
): Promise<void> {
  const { config, lora } = model;
  if (!lora)
    throw new InputError("Every weight of this model trains, so it has no adapter. Set lora.rank to 16 or so.");
  const [index, projections] = [indexTensors([weights]), adaptedProjections(config, lora)];
  const tensors = projections.flatMap((projection) => {
    const [a, b] = adapterOf(projection, lora.rank).map((spec) => ({
      ...spec,
      data: readTensor(findTensor(index, spec)),
    }));
    return projection.experts ? peftExperts(projection, a, b) : [a, b];
  });
  const header = encodeSafetensorsHeader(
    tensors.map(({ name, shape }) => ({ name: PEFT_PREFIX + (config.nested ? nestedName(name) : name), shape })),
  );
  const [stacks, modules] = partition(projections, ({ experts }) => experts !== undefined);
  const adapted = adaptedLayers(config, lora);
  const adapterConfig = {
    peft_type: "LORA",
    task_type: "CAUSAL_LM",
    base_model_name_or_path: baseModel,
    revision,
    r: lora.rank,
    lora_alpha: lora.alpha,
    lora_dropout: 0,
    bias: "none",
    inference_mode: true,
    // Beside experts, PEFT would take a bare `gate_proj` to mean theirs too, so it is named with its module.
    target_modules: [
      ...new Set(
        modules.map(({ path }) =>
          path
            .split(".")
            .slice(config.experts ? -2 : -1)
            .join("."),
        ),
      ),
    ],
    // PEFT does not apply layers_to_transform to parameters, so each is named with its layer.
    ...(stacks.length > 0 && { target_parameters: stacks.map(({ path }) => path.replace(/^model\./, "")) }),
    // Without this, PEFT would give the lower layers adapters too, and warn that their weights are missing.
    ...(adapted.length < config.numLayers && { layers_to_transform: adapted, layers_pattern: "layers" }),
  };
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, "adapter_model.safetensors"), [header, ...tensors.map(({ data }) => bytesOf(data))]);
  await writeFile(join(folder, "adapter_config.json"), formatJson(adapterConfig));
}

/** Adds scale · B · A to a matrix, with one rounding for each weight. */
function addLoraUpdate(matrix: Float32Array, a: Float32Array, b: Float32Array, rank: number, scale: number): void {
  const [outputs, inputs] = [b.length / rank, a.length / rank];
  const row = new Float64Array(inputs);
  for (let output = 0; output < outputs; output++) {
    row.set(matrix.subarray(output * inputs, (output + 1) * inputs));
    for (let part = 0; part < rank; part++) {
      const factor = scale * b[output * rank + part];
      for (let input = 0; input < inputs; input++) row[input] += factor * a[part * inputs + input];
    }
    matrix.set(row, output * inputs);
  }
}

/** Writes the merged text model a tensor at a time, in float32, since bfloat16 would round small updates away. */
export async function writeMergedWeights(
  model: Model,
  weights: string,
  file: string,
  signal?: AbortSignal,
): Promise<void> {
  const { config, lora } = model;
  const trained = indexTensors([weights]);
  const base = findBaseTensors(lora ? indexTensors([model.weightsFile]) : trained, config);
  const adapted = new Map((lora ? adaptedProjections(config, lora) : []).map((each) => [matrixOf(each).name, each]));
  function* pieces(): Generator<Uint8Array> {
    // A stack's data is that of its separate matrices, in order.
    const specs = baseTensors(config);
    yield encodeSafetensorsHeader(config.experts?.storedSeparately ? specs.flatMap(separateParts) : specs);
    for (const [name, parts] of base) {
      const [tensor, projection] = [readParts(parts), adapted.get(name)];
      if (lora && projection) {
        const factors = adapterOf(projection, lora.rank).map((spec) => readTensor(findTensor(trained, spec)));
        const { experts = 1 } = projection;
        for (let expert = 0; expert < experts; expert++) {
          const [matrix, a, b] = [tensor, ...factors].map((all) =>
            all.subarray((expert * all.length) / experts, ((expert + 1) * all.length) / experts),
          );
          addLoraUpdate(matrix, a, b, lora.rank, lora.alpha / lora.rank);
        }
      }
      yield bytesOf(tensor);
    }
  }
  await writeFile(file, pieces(), { signal });
}
