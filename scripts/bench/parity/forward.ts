// Compares the trainer's and the sampler's forward passes with an oracle's logits.
import { compile, type RuntimeOptions } from "../../../lib/engine/graph/program.ts";
import { runStages } from "../../../lib/engine/model/decoder.ts";
import type { Model } from "../../../lib/engine/model/parameters.ts";
import { graphWeightsOf, outputHeadName } from "../../../lib/engine/model/weights.ts";
import { Sampler } from "../../../lib/engine/sampling/sampler.ts";
import { TokenNode } from "../../../lib/engine/token-tree.ts";
import { treeDecoder, treeFeeds } from "../../../lib/engine/training/tree-decoder.ts";
import { relativeError, softmaxOf } from "./error.ts";

export const RUNTIME: RuntimeOptions = { threads: 1, device: "cpu", memoryBytes: 2 ** 33 };
const TEMPERATURE = 0.8;

/** The logits after each context, all computed in one tree. */
export async function treeLogits(
  model: Model,
  weights: Float32Array,
  contexts: readonly number[][],
): Promise<Float32Array> {
  const tensors = graphWeightsOf(model);
  const { tokens, stages } = treeDecoder(model, tensors);
  const program = await compile({ logits: tensors.project(runStages(stages, tokens), outputHeadName(model)) }, RUNTIME);
  const root = new TokenNode();
  const ends = contexts.map((context) => root.extend(context));
  const { logits } = await program.run({ weights, ...treeFeeds(model.config, root.descendants(), ends) });
  await program.release();
  return logits;
}

/** `expected` holds a row of logits for each context. */
export async function forwardErrors(
  model: Model,
  weights: Float32Array,
  contexts: readonly number[][],
  expected: Float32Array,
): Promise<{ logits: number; samplerDistribution: number }> {
  const logits = relativeError(await treeLogits(model, weights, contexts), expected);
  const { vocabSize } = model.config;
  const sampler = await Sampler.open(model, RUNTIME);
  const session = await sampler.session(weights);
  const errors: number[] = [];
  for (const [row, context] of contexts.entries()) {
    const wanted = softmaxOf(expected.subarray(row * vocabSize, (row + 1) * vocabSize), TEMPERATURE);
    errors.push(relativeError(await session.distribution(context, TEMPERATURE), wanted));
  }
  await sampler.release();
  return { logits, samplerDistribution: Math.max(...errors) };
}
