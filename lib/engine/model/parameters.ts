// Which tensors a model has, under their Hugging Face names, and which of them train.
import { range, sum } from "es-toolkit/math";
import type { Settings } from "../../../schemas/settings.ts";
import type { ModelConfig } from "./config.ts";
import { type Projection, type TensorSpec, weight } from "./layers/block.ts";
import { BLOCK_NORMS, blocksOf } from "./layers/layers.ts";

export type { TensorSpec };

/** The backward pass stops below the lowest layer that has adapters. */
export type Lora = Settings["lora"];

export interface Model {
  config: ModelConfig;
  /** The safetensors file that holds `baseTensors(config)`, or the JSON index of the shards that do. */
  weightsFile: string;
  /** The hash of the model's files. Only a model that has one keeps its int8 weights in the cache. */
  fingerprint?: string;
  /** Null trains every weight. */
  lora: Lora | null;
  /**
   * Marks a preference model: in place of the LM head, two trained rows score the two responses of a sequence. The
   * softmax of two scores is σ of their difference, so the Bradley-Terry loss is the SFT loss on a vocabulary of two.
   */
  valueHead?: boolean;
}

/** The part of a model that decides which tensors it has. */
export type ModelLayout = Omit<Model, "weightsFile" | "fingerprint">;

export const VALUE_HEAD = "score.weight";
export const numLogitsOf = ({ config, valueHead }: Model): number => (valueHead ? 2 : config.vocabSize);

export const numel = ({ shape }: TensorSpec): number => shape.reduce((total, size) => total * size, 1);
export const countParameters = (specs: readonly TensorSpec[]): number => sum(specs.map(numel));

export const layerPath = (layer: number): string => `model.layers.${layer}`;

function projectionsOf(config: ModelConfig, layer: number): Projection[] {
  return blocksOf(config, layer).flatMap(({ module, projections }) =>
    projections.map((projection) => ({ ...projection, path: `${layerPath(layer)}.${module}.${projection.path}` })),
  );
}

/** A stack of experts is a bare parameter, so its name has no `.weight`. */
export function matrixOf({ path, outputs, inputs, experts }: Projection): TensorSpec {
  return experts ? { name: path, shape: [experts, outputs, inputs] } : weight(path, outputs, inputs);
}

function layerTensors(config: ModelConfig, layer: number): TensorSpec[] {
  const path = layerPath(layer);
  return [
    ...blocksOf(config, layer).flatMap(({ module, tensors }, half) => [
      weight(`${path}.${BLOCK_NORMS[half]}`, config.hiddenSize),
      ...tensors.map(({ name, shape }) => ({ name: `${path}.${module}.${name}`, shape })),
    ]),
    ...projectionsOf(config, layer).flatMap((projection) => [
      matrixOf(projection),
      ...(projection.bias ? [{ name: `${projection.path}.bias`, shape: [projection.outputs] }] : []),
    ]),
  ];
}

export function baseTensors(config: ModelConfig): TensorSpec[] {
  const { vocabSize, hiddenSize } = config;
  return [
    weight("model.embed_tokens", vocabSize, hiddenSize),
    ...range(config.numLayers).flatMap((layer) => layerTensors(config, layer)),
    weight("model.norm", hiddenSize),
    ...(config.tieWordEmbeddings ? [] : [weight("lm_head", vocabSize, hiddenSize)]),
  ];
}

export function adaptedLayers({ numLayers }: ModelConfig, lora: Lora): number[] {
  return range(numLayers).slice(-(lora.layers ?? numLayers));
}

export const adaptedProjections = (config: ModelConfig, lora: Lora): Projection[] =>
  adaptedLayers(config, lora).flatMap((layer) => projectionsOf(config, layer));

/** Each expert has an adapter of its own. */
export function adapterOf(
  { path, outputs, inputs, experts }: Projection,
  rank: number,
): [a: TensorSpec, b: TensorSpec] {
  const stack = experts ? [experts] : [];
  return [weight(`${path}.lora_A`, ...stack, rank, inputs), weight(`${path}.lora_B`, ...stack, outputs, rank)];
}

/** Lists the trainable tensors in their order in the flat vectors of weights, gradients and optimizer moments. */
export function trainableTensors({ config, lora, valueHead }: ModelLayout): TensorSpec[] {
  const specs = lora
    ? adaptedProjections(config, lora).flatMap((each) => adapterOf(each, lora.rank))
    : baseTensors(config);
  if (!valueHead) return specs;
  const body = specs.filter(({ name }) => name !== "lm_head.weight");
  return [...body, { name: VALUE_HEAD, shape: [2, config.hiddenSize] }];
}

/** Returns a view of each tensor in a flat vector. */
export function splitFlat(specs: readonly TensorSpec[], flat: Float32Array): (TensorSpec & { data: Float32Array })[] {
  let end = 0;
  return specs.map((spec) => {
    const start = end;
    end += numel(spec);
    return { ...spec, data: flat.subarray(start, end) };
  });
}
