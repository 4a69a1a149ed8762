// A layer is x += mixer(norm(x)), and then x += feedForward(norm(x)).
import type { DeltaNetConfig, ExpertsConfig, LayerKinds, ModelConfig } from "../config.ts";
import { attentionBlock } from "./attention.ts";
import type { Block } from "./block.ts";
import { deltaNetBlock } from "./delta-net.ts";
import { expertsBlock } from "./experts.ts";
import { mlpBlock } from "./mlp.ts";

export type BlockKind = LayerKinds[number];

const BLOCKS: Record<BlockKind, (config: ModelConfig) => Block> = {
  attention: attentionBlock,
  deltaNet: (config) => deltaNetBlock(config, config.deltaNet as DeltaNetConfig),
  mlp: (config) => mlpBlock(config, config.intermediateSize),
  experts: (config) => expertsBlock(config, config.experts as ExpertsConfig),
};

/** The name of the norm before each block of a layer. */
export const BLOCK_NORMS = ["input_layernorm", "post_attention_layernorm"];

export const blocksOf = (config: ModelConfig, layer: number): Block[] =>
  config.layers[layer].map((kind) => BLOCKS[kind](config));

/** Counts the blocks of a kind in the lowest `layers` layers. */
export const countBlocks = (config: ModelConfig, kind: BlockKind, layers = config.numLayers): number =>
  config.layers.slice(0, layers).filter((kinds) => kinds.includes(kind)).length;

/** The size in floats of each tensor that the sampler keeps, from the lowest layer up. */
export const cacheSizes = (config: ModelConfig, kind: "perToken" | "perSequence"): number[] =>
  config.layers.flatMap((_, layer) => blocksOf(config, layer).flatMap(({ cache }) => cache?.[kind] ?? []));
