// What describes a block, which is half of a layer. Tensor lists, memory estimates, the sampler's caches, exports and
// the graphs are all derived from these descriptions.
import type { DeltaOperands } from "../../graph/delta-rule.ts";
import type { RopeTables, Value } from "../../graph/ops.ts";

export interface TensorSpec {
  name: string;
  shape: number[];
}

/** A matrix that LoRA adapts. */
export interface Projection {
  path: string;
  outputs: number;
  inputs: number;
  bias?: boolean;
  /** Marks a stack with a matrix for each of this many experts. */
  experts?: number;
}

/** Counts of floats for each token of a micro-batch. */
export interface Activations {
  /** What the backward pass needs if it recomputes all but the outputs of weight matmuls. */
  products: number;
  /** What it needs besides, if it recomputes nothing. */
  others: number;
  /** What exists only while this block is being differentiated. */
  working?: number;
}

/** How tokens follow one another in a recurrent block. */
export interface Recurrence {
  /** For each token, x's rows of the tokens that its convolution reads before it, oldest first, or zeros. */
  earlier(x: Value): Value[];
  deltaRule(operands: DeltaOperands): Value;
}

/** The ways in which a token's result depends on more than that token. Training and sampling differ in these alone. */
export interface TokenMixing {
  /** The shapes are those of `attention` in graph/attention.ts. `index` counts the blocks of this kind. */
  attend(operands: [queries: Value, keys: Value, values: Value], index: number): Value;
  recurrence(index: number): Recurrence;
  /** Given the router's choice of experts, [tokens, chosen], returns those to use. */
  route(chosen: Value, index: number): Value;
}

/** What a block is built from. Names are relative to the block's module. */
export interface Scope extends TokenMixing {
  index: number;
  angles: RopeTables;
  /** alpha / rank */
  loraScale: number;
  tensor(name: string): Value;
  trainable(name: string): Value | undefined;
  rows(name: string, indexes: Value): Value;
  linear(x: Value, ...paths: string[]): Value[];
  norm(x: Value, path: string): Value;
  /** Drops the tokens that nothing later reads. A mixer applies it before its output projection. */
  wanted(x: Value): Value;
}

export interface Block {
  /** The block's name within a layer, as in Hugging Face checkpoints. */
  module: string;
  /** The tensors other than the projections. */
  tensors: TensorSpec[];
  projections: Projection[];
  /** The size in floats of each tensor that the sampler keeps for every token, or once for a sequence. */
  cache?: { perToken?: number[]; perSequence?: number[] };
  /** `depth` is the highest token position. */
  activations(depth: number): Activations;
  /** Maps the normalized input, [tokens, hiddenSize], to what is added to the residual. */
  apply(x: Value, scope: Scope): Value;
}

export const weight = (path: string, ...shape: number[]): TensorSpec => ({ name: `${path}.weight`, shape });
