// The one decoder of every model family. Tokens are a flat list, [tokens, hiddenSize], with no batch axis and no
// padding. Which token sees which is left to `attend`, so training and sampling differ in that alone.

import { range } from "es-toolkit/math";
import {
  add,
  applyRope,
  gatherRows,
  type RopeTables,
  reshape,
  rmsNorm,
  swiglu,
  unary,
  type Value,
} from "../graph/ops.ts";
import type { Feed } from "../graph/program.ts";
import type { ModelConfig } from "./config.ts";
import type { Model } from "./parameters.ts";
import type { GraphWeights } from "./weights.ts";

/** The shapes are those of `attention` in graph/attention.ts. */
export type AttentionFn = (operands: [queries: Value, keys: Value, values: Value], layer: number) => Value;

/** The mask adds this to the score of a hidden key. It is finite, so that padding cannot turn into NaN. */
export const MASK_VALUE = -1e30;

interface DecoderInputs extends Omit<RopeTables, "negatedSin"> {
  /** The tokens whose final hidden states are wanted. */
  rows: Value;
  attend: AttentionFn;
}

/** One stage from token ids to hidden states: the embedding, a layer or the final norm. */
export interface DecoderStage {
  /** The name prefix of the tensors that this stage reads. */
  path: string;
  apply(x: Value): Value;
}

export function decoderStages(
  { config }: Model,
  weights: GraphWeights,
  { cos, sin, rows, attend }: DecoderInputs,
): DecoderStage[] {
  const norm = (x: Value, path: string): Value => rmsNorm(x, weights.tensor(`${path}.weight`), config.rmsNormEps);
  const angles: RopeTables = { cos, sin, negatedSin: unary("Neg", sin) };

  const linear = (x: Value, path: string, ...names: string[]): Value[] =>
    weights.linear(
      x,
      names.map((name) => `${path}.${name}_proj`),
    );

  function attention(x: Value, path: string, layer: number): Value {
    const withRope = (projected: Value, name: "q" | "k", heads: number): Value => {
      if (!config.qkNorm) return applyRope(projected, angles, heads);
      const normed = norm(reshape(projected, [null, config.headDim]), `${path}.${name}_norm`);
      return applyRope(reshape(normed, projected.shape), angles, heads);
    };
    const [queries, keys, values] = linear(x, path, "q", "k", "v");
    return attend([withRope(queries, "q", config.numHeads), withRope(keys, "k", config.numKvHeads), values], layer);
  }

  function layerStage(layer: number): DecoderStage {
    const path = `model.layers.${layer}`;
    // Past the last attention, a token matters only if its logits are wanted.
    const wantedRows = (x: Value): Value => (layer === config.numLayers - 1 ? gatherRows(x, rows) : x);
    function apply(residual: Value): Value {
      const attended = attention(norm(residual, `${path}.input_layernorm`), `${path}.self_attn`, layer);
      const x = add(wantedRows(residual), linear(wantedRows(attended), `${path}.self_attn`, "o")[0]);
      const [gate, up] = linear(norm(x, `${path}.post_attention_layernorm`), `${path}.mlp`, "gate", "up");
      return add(x, linear(swiglu(gate, up), `${path}.mlp`, "down")[0]);
    }
    return { path, apply };
  }

  return [
    { path: "model.embed_tokens", apply: (tokens) => weights.rows("model.embed_tokens.weight", tokens) },
    ...range(config.numLayers).map(layerStage),
    { path: "model.norm", apply: (x) => norm(x, "model.norm") },
  ];
}

export const runStages = (stages: readonly DecoderStage[], tokens: Value): Value =>
  stages.reduce((x, { apply }) => apply(x), tokens);

/** `leading` is the shape of the positions; a last axis of headDim / 2 is added. */
export function ropeFeeds(
  { ropeInvFreq }: ModelConfig,
  positions: readonly number[],
  leading = [positions.length],
): Record<"cos" | "sin", Feed> {
  const pairs = ropeInvFreq.length;
  const [cos, sin] = [new Float32Array(positions.length * pairs), new Float32Array(positions.length * pairs)];
  for (const [row, position] of positions.entries()) {
    for (let pair = 0; pair < pairs; pair++) {
      cos[row * pairs + pair] = Math.cos(position * ropeInvFreq[pair]);
      sin[row * pairs + pair] = Math.sin(position * ropeInvFreq[pair]);
    }
  }
  const dims = [...leading, pairs];
  return { cos: { data: cos, dims }, sin: { data: sin, dims } };
}
