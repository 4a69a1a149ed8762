// AdamW with gradient clipping, its learning rate schedule, and its state as safetensors files.

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import {
  add,
  concat,
  elementwise,
  input,
  multiply,
  reshape,
  scalar,
  subtract,
  sumOver,
  unary,
  type Value,
  zeros,
} from "../graph/ops.ts";
import { type DeviceVectors, type Feeds, scalarFeed, type Vector } from "../graph/program.ts";
import type { TensorSpec } from "../model/parameters.ts";
import { bytesOf, encodeSafetensorsHeader, readFlatTensors } from "../model/safetensors.ts";

interface LearningRateSchedule {
  learningRate: number;
  warmupSteps: number;
  /** The rate at the last step, as a share of the peak rate. */
  finalRateShare: number;
}

export interface OptimizerState<V extends Vector = Vector> {
  weights: V;
  firstMoment: V;
  secondMoment: V;
  /** The number of updates so far, not counting skipped steps. */
  updates: number;
}

export interface OptimizerSettings {
  learningRate: number;
  weightDecay: number;
  maxGradientNorm: number | null;
}

export const ADAM_OUTPUTS = ["nextWeights", "nextFirstMoment", "nextSecondMoment"] as const;
export type AdamOutput = (typeof ADAM_OUTPUTS)[number];

export const ADAM = { beta1: 0.9, beta2: 0.99, epsilon: 1e-8 };
const SQUARES_PER_SUM = 1024;

/** A linear warm-up, then half a cosine. Steps count from 1. */
export function learningRateAt(step: number, steps: number, schedule: LearningRateSchedule): number {
  const { learningRate, warmupSteps, finalRateShare } = schedule;
  if (step <= warmupSteps) return (learningRate * step) / (warmupSteps + 1);
  const progress = (step - warmupSteps - 1) / Math.max(1, steps - warmupSteps - 1);
  return learningRate * (finalRateShare + ((1 - finalRateShare) * (1 + Math.cos(Math.PI * progress))) / 2);
}

export function initOptimizerState(weights: Float32Array): OptimizerState<Float32Array> {
  const { length } = weights;
  return { weights, firstMoment: new Float32Array(length), secondMoment: new Float32Array(length), updates: 0 };
}

/** Builds AdamW, with decoupled weight decay and clipping by the global norm, as one graph over flat vectors. */
export function adamGraph(): Record<AdamOutput, Value> {
  const vector = (name: string): Value => input(name, [null]);
  const movingAverage = (old: Value, latest: Value, beta: number): Value =>
    add(multiply(old, scalar(beta)), multiply(latest, scalar(1 - beta)));
  const gradient = multiply(vector("gradient"), input("clipScale", []));
  const nextFirstMoment = movingAverage(vector("firstMoment"), gradient, ADAM.beta1);
  const nextSecondMoment = movingAverage(vector("secondMoment"), multiply(gradient, gradient), ADAM.beta2);
  const rms = unary("Sqrt", multiply(nextSecondMoment, input("secondCorrection", [])));
  const change = elementwise("Div", multiply(nextFirstMoment, input("stepSize", [])), add(rms, scalar(ADAM.epsilon)));
  const nextWeights = subtract(multiply(vector("weights"), input("decayFactor", [])), change);
  return { nextWeights, nextFirstMoment, nextSecondMoment };
}

/** Builds partial sums of a gradient's squares. The caller adds them in float64, as float32 drifts over millions. */
export function sumOfSquaresGraph(size: number): Record<"squares", Value> {
  const padding = SQUARES_PER_SUM - (size % SQUARES_PER_SUM);
  const padded = concat([input("gradient", [null]), zeros([padding])], 0);
  return { squares: sumOver(reshape(multiply(padded, padded), [null, SQUARES_PER_SUM]), [1]) };
}

export function adamFeeds(
  { updates, ...vectors }: OptimizerState,
  gradient: Vector,
  gradientNorm: number,
  { learningRate, weightDecay, maxGradientNorm }: OptimizerSettings,
): Feeds {
  return {
    ...vectors,
    gradient,
    clipScale: scalarFeed(Math.min(1, (maxGradientNorm ?? Infinity) / (gradientNorm + 1e-6))),
    stepSize: scalarFeed(learningRate / (1 - ADAM.beta1 ** (updates + 1))),
    secondCorrection: scalarFeed(1 / (1 - ADAM.beta2 ** (updates + 1))),
    decayFactor: scalarFeed(1 - learningRate * weightDecay),
  };
}

/** The optimizer's state as safetensors files, which is how it travels between processes and workers. */
export interface StateFiles {
  weights: string;
  /** This is null before the first update. */
  optimizer: { firstMoment: string; secondMoment: string; updates: number } | null;
}

export class VectorFiles {
  constructor(
    private readonly specs: readonly TensorSpec[],
    private readonly vectors: DeviceVectors,
  ) {}

  read(file: string): Promise<Vector> {
    return this.vectors.toDevice(readFlatTensors(file, this.specs));
  }

  /** Encodes a vector as the header and the data of a safetensors file. */
  async encode(vector: Vector): Promise<Uint8Array[]> {
    return [encodeSafetensorsHeader(this.specs), bytesOf(await this.vectors.toHost(vector))];
  }

  async write(file: string, vector: Vector): Promise<string> {
    await writeFile(file, await this.encode(vector));
    return file;
  }

  async readState({ weights, optimizer }: StateFiles): Promise<OptimizerState> {
    if (!optimizer) {
      const fresh = initOptimizerState(readFlatTensors(weights, this.specs));
      return { ...fresh, weights: await this.vectors.toDevice(fresh.weights) };
    }
    return {
      weights: await this.read(weights),
      firstMoment: await this.read(optimizer.firstMoment),
      secondMoment: await this.read(optimizer.secondMoment),
      updates: optimizer.updates,
    };
  }

  async writeState(folder: string, state: OptimizerState): Promise<StateFiles> {
    const names = ["weights", "firstMoment", "secondMoment"] as const;
    const writes = names.map((name) => this.write(join(folder, `${name}.safetensors`), state[name]));
    const [weights, firstMoment, secondMoment] = await Promise.all(writes);
    return { weights, optimizer: { firstMoment, secondMoment, updates: state.updates } };
  }
}
