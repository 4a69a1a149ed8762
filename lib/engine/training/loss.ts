// The SFT and GRPO losses, the graph of their forward and backward pass, and the metrics read from it.
// With p the trainer's probability of a target, and μ the sampler's:
//   SFT   loss = −Σ weight · log p
//   GRPO  loss = −Σ weight · exp(clamp(log p − log μ, ±20))
// An input chooses between them, so that both stages share one graph. GRPO with no token ratio uses the SFT form.

import { sum } from "es-toolkit/math";
import { accumulate, backpropagate } from "../graph/autograd.ts";
import { bitwiseLogProbabilityOf } from "../graph/bitwise.ts";
import {
  add,
  clamp,
  concat,
  exp,
  input,
  integers,
  logProbabilityOf,
  loop,
  multiply,
  operator,
  reshape,
  scalar,
  shapeOf,
  subtract,
  sumOver,
  type Value,
  zeros,
} from "../graph/ops.ts";
import { type Feeds, int64Feed, scalarFeed } from "../graph/program.ts";
import type { CheckpointingMode } from "../memory.ts";
import type { ModelConfig } from "../model/config.ts";
import { runStages } from "../model/decoder.ts";
import type { Model } from "../model/parameters.ts";
import { type GraphWeights, graphWeightsOf, outputHeadName } from "../model/weights.ts";
import type { MicroBatch, Objective } from "./micro-batches.ts";
import { treeDecoder, treeFeeds } from "./tree-decoder.ts";

export type LossOutput = "loss" | "logProbabilities" | "gradient";

export interface BatchMetrics {
  loss: number;
  /** Tokens that count in the loss. */
  tokens: number;
  /** The mean KL divergence per token from the sampler to the trainer. It is null for SFT. */
  kl: number | null;
}

export interface StepMetrics extends BatchMetrics {
  gradientNorm: number;
  skipped: boolean;
}

type HeadLoss = Record<"loss" | "logProbabilities" | "hiddenGradient", Value> & { headGradient?: Value };

export const LOG_RATIO_LIMIT = 20;
/** This stands for infinity, which a WebGPU shader need not preserve. */
const UNBOUNDED = 1e30;
/** Logits are computed for this many positions at a time, to bound their memory. */
const LOGIT_CHUNK_ROWS = 128;

/** Builds the loss on the final hidden states, and its gradients. The head has a gradient only if it trains. */
function headLoss(hidden: Value, weights: GraphWeights, headName: string): HeadLoss {
  const targets = input("targets", [null, 1], "int32");
  const targetWeights = input("targetWeights", [null, 1]);
  const sampled = input("samplerLogProbabilities", [null, 1]);
  const usesRatio = input("usesRatio", []);
  const logCap = input("logCap", []);
  const inverseTemperature = input("inverseTemperature", []);
  const head = weights.trainable.get(headName);
  const trainedHead = head ? [head] : [];
  const noRows = (width: number): Value => zeros([null, width], integers([0, width]));
  const initial = [zeros([1, 1]), noRows(1), noRows(hidden.shape[1] as number)];

  const [loss, logProbabilities, hiddenGradient, headGradient] = loop(
    input("chunks", [], "int64"),
    [...initial, ...trainedHead.map(({ shape }) => zeros(shape))],
    (chunkIndex, [lossSoFar, logProbabilitiesSoFar, hiddenGradientSoFar, headGradientSoFar]) => {
      const start = multiply(reshape(chunkIndex, [1]), integers([LOGIT_CHUNK_ROWS]));
      const chunk = (x: Value): Value =>
        operator("Slice", [x, start, add(start, integers([LOGIT_CHUNK_ROWS]))], x.shape);
      const states = chunk(hidden);
      const logits = weights.project(multiply(states, inverseTemperature), headName);
      const logProbability = (weights.bitwise ? bitwiseLogProbabilityOf : logProbabilityOf)(logits, chunk(targets));
      const logRatio = subtract(logProbability, chunk(sampled));
      // The excess has no derivative, so a token past the cap still trains, with the cap as its weight.
      const excess = operator("Clip", [subtract(logRatio, logCap), scalar(0), scalar(UNBOUNDED)], logRatio.shape);
      const ratio = exp(clamp(subtract(logRatio, excess), LOG_RATIO_LIMIT));
      const term = add(multiply(ratio, usesRatio), multiply(logProbability, subtract(scalar(1), usesRatio)));
      const gain = sumOver(multiply(term, chunk(targetWeights)), [0]);
      const upstream = reshape(scalar(-1), [1, 1]);
      const [stateGradient, ...headGradients] = backpropagate(gain, upstream, [states, ...trainedHead]);
      const state = [
        subtract(lossSoFar, gain),
        concat([logProbabilitiesSoFar, logProbability], 0),
        concat([hiddenGradientSoFar, stateGradient], 0),
        ...headGradients.map((gradient) => add(headGradientSoFar, gradient)),
      ];
      return { state };
    },
  );
  return { loss, logProbabilities, hiddenGradient, headGradient };
}

/**
 * Identity with a control dependency on `like`, which has x's shape, so that a layer is recomputed only when the
 * backward pass reaches it.
 */
const delayUntil = (x: Value, like: Value): Value => operator("Reshape", [x, shapeOf(like)], x.shape);

/** Builds the forward and backward pass as one graph, differentiated a stage at a time from the top. */
export function lossGraph(
  model: Model,
  checkpointing: CheckpointingMode = "all",
  weights = graphWeightsOf(model),
): Record<LossOutput, Value> {
  const { tokens, stages } = treeDecoder(model, weights);
  const states = [tokens];
  for (const { apply } of stages) states.push(apply(states[states.length - 1]));
  const top = headLoss(states[stages.length], weights, outputHeadName(model));

  const head = weights.trainable.get(outputHeadName(model));
  const gradients = new Map(head && top.headGradient ? [[head, top.headGradient]] : []);
  let upstream = top.hiddenGradient;
  for (const [index, { path, apply }] of [...stages.entries()].reverse()) {
    const parameters = [...weights.trainable].filter(([name]) => name.startsWith(`${path}.`)).map(([, value]) => value);
    // The top layer's activations are needed at once, and the embedding has none to save, so neither is recomputed.
    const recomputed = checkpointing === "inputs" && index > 0 && index < model.config.numLayers;
    const stageInput = recomputed ? delayUntil(states[index], upstream) : states[index];
    const result = recomputed ? apply(stageInput) : states[index + 1];
    const wanted = index > 0 ? [...parameters, stageInput] : parameters;
    const stageGradients = backpropagate(result, upstream, wanted, { recompute: checkpointing === "products" });
    accumulate(gradients, parameters, stageGradients);
    upstream = stageGradients[parameters.length];
  }
  // onnxruntime works back from a node's latest input. With the top layer's gradients last, each layer is finished,
  // and its activations freed, before the one below it is begun.
  const parts = [...weights.trainable.values()].map((value) => reshape(gradients.get(value) as Value, [null]));
  return { loss: top.loss, logProbabilities: top.logProbabilities, gradient: concat(parts, 0) };
}

/** Builds the forward pass alone, which gives the log-probability of each target token. */
export function scoreGraph(model: Model, weights = graphWeightsOf(model)): Record<"logProbabilities", Value> {
  const { tokens, stages } = treeDecoder(model, weights);
  const frozen = { ...weights, trainable: new Map() };
  return { logProbabilities: headLoss(runStages(stages, tokens), frozen, outputHeadName(model)).logProbabilities };
}

export function lossFeeds(config: ModelConfig, { nodes, targets }: MicroBatch, objective: Objective): Feeds {
  const dims = [targets.length, 1];
  const { temperature = 1, ratio = "token", ratioCap } = objective.kind === "grpo" ? objective : { ratio: "none" };
  const wanted = targets.map(({ after }) => after);
  return {
    ...treeFeeds(config, nodes, wanted),
    targets: { data: Int32Array.from(targets, ({ token }) => token), dims },
    targetWeights: { data: Float32Array.from(targets, ({ weight }) => weight), dims },
    samplerLogProbabilities: { data: Float32Array.from(targets, (target) => target.samplerLogProbability), dims },
    usesRatio: scalarFeed(ratio === "token" ? 1 : 0),
    logCap: scalarFeed(ratioCap ? Math.log(ratioCap) : UNBOUNDED),
    inverseTemperature: scalarFeed(1 / temperature),
    chunks: int64Feed([Math.ceil(targets.length / LOGIT_CHUNK_ROWS)], []),
  };
}

export function microBatchMetrics(
  { targets }: MicroBatch,
  objective: Objective,
  { loss, logProbabilities }: Record<"loss" | "logProbabilities", Float32Array>,
): BatchMetrics {
  const tokens = sum(targets.map(({ examples }) => examples.length));
  const divergences = targets.map(({ examples, samplerLogProbability }, index) => {
    // r − 1 − log r is an unbiased estimate of the KL divergence, and is never negative.
    const logRatio = logProbabilities[index] - samplerLogProbability;
    return examples.length * (Math.expm1(logRatio) - logRatio);
  });
  return { loss: loss[0], tokens, kl: objective.kind === "grpo" ? sum(divergences) / tokens : null };
}

/** The parts are the micro-batches or shards of one batch. */
export function sumMetrics(parts: readonly BatchMetrics[]): BatchMetrics {
  const tokens = sum(parts.map((part) => part.tokens));
  const divergence = sum(parts.map((part) => (part.kl ?? 0) * part.tokens));
  const kl = parts.some((part) => part.kl !== null) ? divergence / tokens : null;
  return { loss: sum(parts.map(({ loss }) => loss)), tokens, kl };
}
