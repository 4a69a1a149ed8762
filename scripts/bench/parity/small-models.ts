// Compares the engine on small models with what oracle.py and preference_oracle.py wrote.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit/math";
import { z } from "zod";
import { preferenceExamples, valueHeadMargins, withValueHead } from "../../../lib/backends/local/value-head.ts";
import type { EncodedPair } from "../../../lib/data/preferences/comparison.ts";
import { localEngine } from "../../../lib/engine/engine.ts";
import { readModelConfig } from "../../../lib/engine/model/config.ts";
import { startingWeights } from "../../../lib/engine/model/initialize.ts";
import {
  countParameters,
  type Model,
  splitFlat,
  type TensorSpec,
  trainableTensors,
} from "../../../lib/engine/model/parameters.ts";
import { encodeSafetensors, indexTensors, readFlatTensors, readTensor } from "../../../lib/engine/model/safetensors.ts";
import type { StepMetrics } from "../../../lib/engine/training/loss.ts";
import type { Batch, Completion } from "../../../lib/engine/training/micro-batches.ts";
import { initOptimizerState, learningRateAt, type OptimizerState } from "../../../lib/engine/training/optimizer.ts";
import { Trainer } from "../../../lib/engine/training/trainer.ts";
import { grpoExamples } from "../../../lib/training/grpo.ts";
import { preferenceProbabilities } from "../../../lib/training/preference-model.ts";
import { sftExamples } from "../../../lib/training/sft.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import { readJson } from "../python.ts";
import { relativeError } from "./error.ts";
import { forwardErrors, RUNTIME } from "./forward.ts";

export const FAMILIES = ["llama", "qwen2", "qwen3", "qwen3_moe", "qwen3_5", "qwen3_5_moe"] as const;
export const METHODS = ["full", "lora"] as const;
type Method = (typeof METHODS)[number];

/** A gradient below this share of its tensor's largest is within rounding of 0. */
const ROUNDING_SHARE = 1e-5;
/** Small enough that a batch takes several micro-batches, and large enough that one holds several rollouts. */
const MICRO_BATCH_TOKENS = 64;

const Row = z.object({
  tokens: z.array(z.int()),
  sampled: z.array(z.boolean()),
  logProbabilities: z.array(z.number()),
  advantage: z.number(),
});

/** The batch and settings that oracle.py trained on. */
const OracleProblem = z.object({
  temperature: z.number(),
  lora: z.object({ rank: z.int(), alpha: z.number() }),
  steps: z.int(),
  schedule: z.object({ learningRate: z.number(), warmupSteps: z.int(), finalRateShare: z.number() }),
  weightDecay: z.number(),
  maxGradientNorm: z.number(),
  groups: z.array(z.array(Row)),
});
type OracleProblem = z.infer<typeof OracleProblem>;

const readOracleProblem = (folder: string): OracleProblem => OracleProblem.parse(readJson(folder, "problem.json"));

/** Each run of sampled tokens is a turn. */
function turnsOf({ tokens, sampled, logProbabilities }: z.infer<typeof Row>): Completion[] {
  const starts = [...tokens.keys()].filter((index) => sampled[index] && !sampled[index - 1]);
  return starts.map((start) => {
    const end = [...sampled, false].indexOf(false, start);
    return {
      context: tokens.slice(0, start),
      tokens: tokens.slice(start, end),
      logProbabilities: logProbabilities.slice(start, end),
    };
  });
}

function batchesOf({ groups, temperature }: OracleProblem): Record<"sft" | "grpo", Batch> {
  const demonstrations = groups.flat().map((row) => turnsOf(row).map(({ context, tokens }) => ({ context, tokens })));
  const rollouts = groups.map((group) =>
    group.map((row) => ({
      completions: turnsOf(row),
      length: row.sampled.filter(Boolean).length,
      advantage: row.advantage,
    })),
  );
  const microBatchTokens = MICRO_BATCH_TOKENS;
  return {
    sft: { examples: sftExamples(demonstrations), objective: { kind: "sft" }, microBatchTokens },
    grpo: { examples: grpoExamples(rollouts), objective: { kind: "grpo", temperature }, microBatchTokens },
  };
}

interface SmallModelParity {
  errors: Record<string, number>;
  weightsCompared: number;
  weightsLeftOut: number;
  /** The weights' error after the steps, with none left out. */
  allWeightsError: number;
}

async function trainSteps(
  trainer: Trainer,
  start: Float32Array,
  batch: Batch,
  { steps, schedule, weightDecay, maxGradientNorm }: OracleProblem,
): Promise<{ weights: Float32Array; metrics: StepMetrics[] }> {
  let state: OptimizerState = initOptimizerState(start);
  const metrics: StepMetrics[] = [];
  for (const done of range(steps)) {
    const learningRate = learningRateAt(done + 1, steps, schedule);
    const stepped = await trainer.step(state, batch, { learningRate, weightDecay, maxGradientNorm });
    state = stepped.state;
    metrics.push(stepped.metrics);
  }
  return { weights: await trainer.vectors.toHost(state.weights), metrics };
}

/**
 * Adam's first step divides a gradient by its own size. Where that gradient is within rounding of 0, the step is decided
 * by the order of a float32 sum, so no two programs agree on it. Such weights are counted, and not compared.
 */
function illConditioned(gradient: Float32Array): boolean[] {
  const floor = ROUNDING_SHARE * gradient.reduce((max, value) => Math.max(max, Math.abs(value)), 0);
  return Array.from(gradient, (value) => value !== 0 && Math.abs(value) < floor);
}

export function readOracleModel(folder: string, method: Method): Model {
  return {
    config: readModelConfig(readJson(folder, "config.json"), folder),
    weightsFile: join(folder, "model.safetensors"),
    lora: method === "lora" ? { ...readOracleProblem(folder).lora, layers: null } : null,
  };
}

const trainedWeights = (folder: string, model: Model): Float32Array =>
  model.lora
    ? readFlatTensors(join(folder, "adapter.safetensors"), trainableTensors(model))
    : startingWeights(model, 0);

type TensorReader = (name: string) => Float32Array;

function openExpectedTensors(file: string, method: Method): TensorReader {
  const stored = indexTensors([file]);
  return (name) => {
    const tensor = stored.get(`${method}/${name}`);
    if (!tensor) throw new Error(`The oracle gave no ${method}/${name} in ${file}.`);
    return readTensor(tensor);
  };
}

const gradientError = (specs: TensorSpec[], gradient: Float32Array, expected: TensorReader): number =>
  Math.max(...splitFlat(specs, gradient).map(({ name, data }) => relativeError(data, expected(`gradient/${name}`))));

/** The error of each quantity. Gradients and weights are measured a tensor at a time, and the worst one counts. */
export async function smallModelParity(folder: string, method: Method): Promise<SmallModelParity> {
  const problem = readOracleProblem(folder);
  const model = readOracleModel(folder, method);
  const specs = trainableTensors(model);
  const start = trainedWeights(folder, model);
  const expected = openExpectedTensors(join(folder, "expected.safetensors"), method);

  const contexts = problem.groups.flat().flatMap(({ tokens }) => tokens.map((_, last) => tokens.slice(0, last + 1)));
  const errors: Record<string, number> = await forwardErrors(model, start, contexts, expected("logits"));
  const trainer = await Trainer.open(model, RUNTIME);
  const batches = Object.entries(batchesOf(problem));
  let [weightsCompared, allWeightsError] = [0, 0];
  for (const [objective, batch] of batches) {
    const expectedOf: TensorReader = (name) => expected(`${objective}/${name}`);
    const { loss, gradient } = await trainer.gradient(start, batch);
    const { weights, metrics } = await trainSteps(trainer, start, batch, problem);
    const [losses, norms] = [metrics.map(({ loss }) => loss), metrics.map(({ gradientNorm }) => gradientNorm)];
    errors[`${objective}Loss`] = relativeError([loss], expectedOf("losses").subarray(0, 1));
    errors[`${objective}Gradient`] = gradientError(specs, await trainer.vectors.toHost(gradient), expectedOf);
    errors[`${objective}StepLosses`] = relativeError(losses, expectedOf("losses"));
    errors[`${objective}StepNorms`] = relativeError(norms, expectedOf("norms"));
    const weightErrors = splitFlat(specs, weights).map(({ name, data }) => {
      const leftOut = illConditioned(expectedOf(`gradient/${name}`));
      const compared = (all: Float32Array): Float32Array => all.filter((_, index) => !leftOut[index]);
      weightsCompared += compared(data).length;
      const theirs = expectedOf(`weights/${name}`);
      allWeightsError = Math.max(allWeightsError, relativeError(data, theirs));
      return relativeError(compared(data), compared(theirs));
    });
    errors[`${objective}Weights`] = Math.max(...weightErrors);
  }
  await trainer.release();
  return { errors, weightsCompared, weightsLeftOut: batches.length * start.length - weightsCompared, allWeightsError };
}

/** Compares the preference model with what preference_oracle.py wrote. */
export function preferenceParity(folder: string, method: Method): Promise<Record<string, number>> {
  const [model, oracle] = [readOracleModel(folder, method), join(folder, "preference.safetensors")];
  const pairs: { orders: EncodedPair; label: number }[] = readJson(folder, "pairs.json");
  const specs = trainableTensors(withValueHead(model));
  const body = trainedWeights(folder, model).subarray(0, countParameters(specs.slice(0, -1)));
  const start = Float32Array.from([...body, ...readFlatTensors(oracle, specs.slice(-1))]);
  const expected = openExpectedTensors(oracle, method);
  return withTempDir(async (scratch) => {
    const [weights, file] = [join(scratch, "weights.safetensors"), join(scratch, "gradient.safetensors")];
    writeFileSync(weights, encodeSafetensors(specs, start));
    const [engine, microBatchTokens] = [localEngine(), MICRO_BATCH_TOKENS];
    const batch = { examples: preferenceExamples(pairs), objective: { kind: "sft" } as const, microBatchTokens };
    const { loss } = await engine.gradient({ model: withValueHead(model), runtime: RUNTIME, weights, batch, file });
    const probabilitiesOf = (orders: EncodedPair[]): Promise<number[]> =>
      preferenceProbabilities(orders, (sequences) =>
        valueHeadMargins({ model, runtime: RUNTIME, engine }, sequences, { weights, microBatchTokens }),
      );
    const probabilities = await probabilitiesOf(pairs.map(({ orders }) => orders));
    const swapped = await probabilitiesOf(pairs.map(({ orders: [forward, backward] }) => [backward, forward]));
    return {
      preferenceLoss: relativeError([loss], expected("loss")),
      preferenceGradient: gradientError(specs, readFlatTensors(file, specs), expected),
      preferenceChances: relativeError(probabilities, expected("chances")),
      preferenceSymmetry: Math.max(...probabilities.map((p, index) => Math.abs(p + swapped[index] - 1))),
    };
  });
}
