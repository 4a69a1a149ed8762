// The one decoder of every model family. Tokens are a flat list, [tokens, hiddenSize], with no batch axis and no
// padding. Which token sees which is left to `TokenMixing`, so training and sampling differ in that alone.

import { range } from "es-toolkit/math";
import { add, gatherRows, type RopeTables, rmsNorm, scalar, unary, type Value } from "../graph/ops.ts";
import type { Feed } from "../graph/program.ts";
import type { ModelConfig } from "./config.ts";
import type { Scope, TokenMixing } from "./layers/block.ts";
import { BLOCK_NORMS, blocksOf, countBlocks } from "./layers/layers.ts";
import { layerPath, type Model } from "./parameters.ts";
import type { GraphWeights } from "./weights.ts";

/** The mask adds this to the score of a hidden key. It is finite, so that padding cannot turn into NaN. */
export const MASK_VALUE = -1e30;

interface DecoderInputs extends Omit<RopeTables, "negatedSin">, TokenMixing {
  /** The tokens whose final hidden states are wanted. */
  rows: Value;
}

/** One stage from token ids to hidden states: the embedding, a layer or the final norm. */
export interface DecoderStage {
  /** The name prefix of the tensors that this stage reads. */
  path: string;
  apply(x: Value): Value;
}

export function decoderStages(
  { config, lora }: Model,
  weights: GraphWeights,
  { cos, sin, rows, ...mixing }: DecoderInputs,
): DecoderStage[] {
  const angles: RopeTables = { cos, sin, negatedSin: unary("Neg", sin) };
  function norm(x: Value, path: string): Value {
    const weight = weights.tensor(`${path}.weight`);
    return rmsNorm(x, config.zeroCenteredNorms ? add(weight, scalar(1)) : weight, config.rmsNormEps);
  }

  function scopeOf(prefix: string, index: number, wanted: Scope["wanted"]): Scope {
    return {
      ...mixing,
      index,
      angles,
      wanted,
      loraScale: lora ? lora.alpha / lora.rank : 0,
      tensor: (name) => weights.tensor(prefix + name),
      trainable: (name) => weights.trainable.get(prefix + name),
      rows: (name, indexes) => weights.rows(prefix + name, indexes),
      linear: (x, ...paths) =>
        weights.linear(
          x,
          paths.map((path) => prefix + path),
        ),
      norm: (x, path) => norm(x, prefix + path),
    };
  }

  // Past the last mixer, a token matters only if its logits are wanted. But routing replay records and gives every
  // token's experts, so a last layer that has experts keeps all tokens.
  const dropsEarly = !config.layers[config.numLayers - 1].includes("experts");

  function layerStage(layer: number): DecoderStage {
    const path = layerPath(layer);
    const wanted = (x: Value): Value => (dropsEarly && layer === config.numLayers - 1 ? gatherRows(x, rows) : x);
    const [mixer, feedForward] = blocksOf(config, layer).map((block, half) => {
      const scope = scopeOf(`${path}.${block.module}.`, countBlocks(config, config.layers[layer][half], layer), wanted);
      return (x: Value): Value => block.apply(norm(x, `${path}.${BLOCK_NORMS[half]}`), scope);
    });
    function apply(residual: Value): Value {
      const x = add(wanted(residual), mixer(residual));
      return add(x, feedForward(x));
    }
    return { path, apply };
  }

  return [
    { path: "model.embed_tokens", apply: (tokens) => weights.rows("model.embed_tokens.weight", tokens) },
    ...range(config.numLayers).map(layerStage),
    { path: "model.norm", apply: (x) => norm(dropsEarly ? x : gatherRows(x, rows), "model.norm") },
  ];
}

export const runStages = (stages: readonly DecoderStage[], tokens: Value): Value =>
  stages.reduce((x, { apply }) => apply(x), tokens);

/** `leading` is the shape of the positions; a last axis of the pairs that rotate is added. */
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
