import { compile, type Program, type RuntimeOptions } from "../graph/program.ts";
import { weightFeeds } from "../model/decoder.ts";
import type { Model } from "../model/parameters.ts";
import { type AdamOutput, adamFeeds, adamGraph, norm, type OptimizerState, type UpdateSettings } from "./adamw.ts";
import { type LossOutput, lossFeeds, lossGraph, type Objective } from "./loss-graph.ts";
import { type Example, packPasses } from "./passes.ts";

export interface Batch {
  examples: Example[];
  objective: Objective;
  microBatchTokens: number;
}

export interface BatchMeasures {
  loss: number;
  /** Tokens that count in the loss. */
  tokens: number;
  /** From sampler to trainer, a token. Null for SFT. */
  kl: number | null;
}

export interface StepMeasures extends BatchMeasures {
  gradientNorm: number;
  skipped: boolean;
}

export class Trainer {
  private constructor(
    private readonly model: Model,
    private readonly backward: Program<LossOutput>,
    private readonly adam: Program<AdamOutput>,
  ) {}

  static async open(model: Model, runtime: RuntimeOptions): Promise<Trainer> {
    return new Trainer(model, await compile(lossGraph(model), runtime), await compile(adamGraph(), runtime));
  }

  /** Examples carry their own weights, so how they are split into passes changes only rounding. */
  async gradient(weights: Float32Array, batch: Batch): Promise<BatchMeasures & { gradient: Float32Array }> {
    const gradient = new Float32Array(weights.length);
    let [loss, tokens, divergence] = [0, 0, 0];
    for (const pass of packPasses(batch.examples, batch.microBatchTokens)) {
      const feeds = lossFeeds(this.model.config, pass, batch.objective);
      const result = await this.backward.run({ ...weightFeeds(this.model, weights), ...feeds });
      for (let index = 0; index < gradient.length; index++) gradient[index] += result.gradient[index];
      loss += result.loss[0];
      for (const [index, { count, samplerLogProbability }] of pass.targets.entries()) {
        // r − 1 − log r has the divergence as its mean, and is never negative.
        const logRatio = result.logProbabilities[index] - samplerLogProbability;
        divergence += count * (Math.expm1(logRatio) - logRatio);
        tokens += count;
      }
    }
    return { gradient, loss, tokens, kl: batch.objective.kind === "grpo" && tokens > 0 ? divergence / tokens : null };
  }

  async step(
    state: OptimizerState,
    batch: Batch,
    settings: UpdateSettings,
  ): Promise<{ state: OptimizerState; measures: StepMeasures }> {
    return this.apply(state, await this.gradient(state.weights, batch), settings);
  }

  /** An empty batch, or a gradient that is not finite, leaves the state as it was. */
  async apply(
    state: OptimizerState,
    { gradient, ...batchMeasures }: BatchMeasures & { gradient: Float32Array },
    settings: UpdateSettings,
  ): Promise<{ state: OptimizerState; measures: StepMeasures }> {
    const gradientNorm = norm(gradient);
    const measures = {
      ...batchMeasures,
      gradientNorm,
      skipped: batchMeasures.tokens === 0 || !Number.isFinite(gradientNorm),
    };
    if (measures.skipped) return { state, measures };
    const next = await this.adam.run(adamFeeds(state, gradient, gradientNorm, settings));
    const { nextWeights: weights, nextFirstMoment: firstMoment, nextSecondMoment: secondMoment } = next;
    return { state: { weights, firstMoment, secondMoment, updates: state.updates + 1 }, measures };
  }

  async release(): Promise<void> {
    await this.backward.release();
    await this.adam.release();
  }
}
