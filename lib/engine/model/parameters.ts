// Which tensors a model has, under their Hugging Face names, and which of them train.
import { range, sum } from "es-toolkit/math";
import type { Settings } from "../../../schemas/settings.ts";
import type { ModelConfig } from "./config.ts";

export interface TensorSpec {
  name: string;
  shape: number[];
}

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

type Projection = [path: string, outputs: number, inputs: number, bias: boolean];

function projections({ hiddenSize, intermediateSize, numHeads, numKvHeads, headDim, bias }: ModelConfig): Projection[] {
  return [
    ["self_attn.q_proj", numHeads * headDim, hiddenSize, bias.queryKeyValue],
    ["self_attn.k_proj", numKvHeads * headDim, hiddenSize, bias.queryKeyValue],
    ["self_attn.v_proj", numKvHeads * headDim, hiddenSize, bias.queryKeyValue],
    ["self_attn.o_proj", hiddenSize, numHeads * headDim, bias.output],
    ["mlp.gate_proj", intermediateSize, hiddenSize, bias.mlp],
    ["mlp.up_proj", intermediateSize, hiddenSize, bias.mlp],
    ["mlp.down_proj", hiddenSize, intermediateSize, bias.mlp],
  ];
}

const weight = (path: string, ...shape: number[]): TensorSpec => ({ name: `${path}.weight`, shape });

function inEachLayer(layers: readonly number[], specs: readonly TensorSpec[]): TensorSpec[] {
  return layers.flatMap((layer) => specs.map(({ name, shape }) => ({ name: `model.layers.${layer}.${name}`, shape })));
}

export function baseTensors(config: ModelConfig): TensorSpec[] {
  const { vocabSize, hiddenSize, headDim } = config;
  const layerTensors = [
    weight("input_layernorm", hiddenSize),
    ...(config.qkNorm ? [weight("self_attn.q_norm", headDim), weight("self_attn.k_norm", headDim)] : []),
    weight("post_attention_layernorm", hiddenSize),
    ...projections(config).flatMap(([path, outputs, inputs, bias]) => [
      weight(path, outputs, inputs),
      ...(bias ? [{ name: `${path}.bias`, shape: [outputs] }] : []),
    ]),
  ];
  return [
    weight("model.embed_tokens", vocabSize, hiddenSize),
    ...inEachLayer(range(config.numLayers), layerTensors),
    weight("model.norm", hiddenSize),
    ...(config.tieWordEmbeddings ? [] : [weight("lm_head", vocabSize, hiddenSize)]),
  ];
}

export function adaptedLayers({ numLayers }: ModelConfig, lora: Lora): number[] {
  return range(numLayers).slice(-(lora.layers ?? numLayers));
}

function adapterTensors(config: ModelConfig, lora: Lora): TensorSpec[] {
  const layerTensors = projections(config).flatMap(([path, outputs, inputs]) => [
    weight(`${path}.lora_A`, lora.rank, inputs),
    weight(`${path}.lora_B`, outputs, lora.rank),
  ]);
  return inEachLayer(adaptedLayers(config, lora), layerTensors);
}

/** Lists the trainable tensors in their order in the flat vectors of weights, gradients and optimizer moments. */
export function trainableTensors({ config, lora, valueHead }: ModelLayout): TensorSpec[] {
  const specs = lora ? adapterTensors(config, lora) : baseTensors(config);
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
