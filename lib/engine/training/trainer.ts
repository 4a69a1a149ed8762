// Runs a batch through the model in micro-batches, for log-probabilities alone or for a gradient and an optimizer step.

import { clamp, sum } from "es-toolkit/math";
import {
  compile,
  DeviceVectors,
  freeVectors,
  keepsVectorsOnDevice,
  type Program,
  type RuntimeOptions,
  releaseAll,
  SingleCache,
  type Vector,
} from "../graph/program.ts";
import type { Int8Use } from "../int8/weights.ts";
import { CHECKPOINTING_MODES, type CheckpointingMode, chooseCheckpointing } from "../memory.ts";
import { compileModel } from "../model/compile.ts";
import { countParameters, type Model, trainableTensors } from "../model/parameters.ts";
import {
  type BatchMetrics,
  LOG_RATIO_LIMIT,
  type LossOutput,
  lossFeeds,
  lossGraph,
  microBatchMetrics,
  type StepMetrics,
  scoreGraph,
  sumMetrics,
} from "./loss.ts";
import { type Batch, type Example, type MicroBatch, packMicroBatches } from "./micro-batches.ts";
import {
  ADAM_OUTPUTS,
  type AdamOutput,
  adamFeeds,
  adamGraph,
  type OptimizerSettings,
  type OptimizerState,
  sumOfSquaresGraph,
  VectorFiles,
} from "./optimizer.ts";

type Gradient = BatchMetrics & { gradient: Vector };

export interface OptimizerStepResult {
  state: OptimizerState;
  metrics: StepMetrics;
}

export class Scorer {
  private constructor(
    private readonly model: Model,
    private readonly runtime: RuntimeOptions,
    private readonly program: Program<"logProbabilities">,
  ) {}

  /** A scorer lives beside the sampler and the trainer, so it saves memory: it has no prepacking and no arena. */
  static async open(model: Model, runtime: RuntimeOptions): Promise<Scorer> {
    const [precision, options] = [runtime.precision ?? "exact", { prepack: false, arena: false, use: "grpo" as const }];
    return new Scorer(
      model,
      runtime,
      await compileModel(model, runtime, precision, (weights) => scoreGraph(model, weights), options),
    );
  }

  async score(weights: Vector, batch: Batch): Promise<number[]> {
    const sums = new Map(batch.examples.map((example) => [example, 0]));
    for (const microBatch of packMicroBatches(batch.examples, batch.microBatchTokens, this.runtime.device)) {
      const feeds = lossFeeds(this.model.config, microBatch, batch.objective);
      const { logProbabilities } = await this.program.run({ weights, ...feeds });
      for (const [index, { examples }] of microBatch.targets.entries())
        for (const example of examples) sums.set(example, (sums.get(example) as number) + logProbabilities[index]);
    }
    return batch.examples.map((example) => sums.get(example) as number);
  }

  release(): Promise<void> {
    return this.program.release();
  }
}

export class Trainer {
  readonly files: VectorFiles;
  private readonly backward = new SingleCache<Program<LossOutput, "gradient">>();
  private scorer?: Scorer;

  private constructor(
    private readonly model: Model,
    private readonly runtime: RuntimeOptions,
    readonly vectors: DeviceVectors,
    private readonly adam: Program<AdamOutput, AdamOutput>,
    private readonly squares: Program<"squares">,
  ) {
    this.files = new VectorFiles(trainableTensors(model), vectors);
  }

  static async open(model: Model, runtime: RuntimeOptions): Promise<Trainer> {
    // The optimizer runs where its state is, so that the moments never cross the bus.
    const optimizerRuntime: RuntimeOptions = keepsVectorsOnDevice(runtime) ? runtime : { ...runtime, device: "cpu" };
    const adam = await compile(adamGraph(), optimizerRuntime, { keepOnDevice: ADAM_OUTPUTS, arena: false });
    const size = countParameters(trainableTensors(model));
    const squares = await compile(sumOfSquaresGraph(size), optimizerRuntime, { arena: false });
    return new Trainer(model, runtime, await DeviceVectors.open(runtime), adam, squares);
  }

  private compileBackward(mode: CheckpointingMode, use: Int8Use): Promise<Program<LossOutput, "gradient">> {
    const { model, runtime } = this;
    const { precision = "exact" } = runtime;
    // Prepacking an exact matrix would keep a float32 copy of it for each direction.
    const options = { keepOnDevice: ["gradient" as const], prepack: precision === "fast", use };
    return compileModel(model, runtime, precision, (weights) => lossGraph(model, mode, weights), options);
  }

  /** Compiling takes seconds, so a trainer never returns to a mode that stores more activations. */
  private checkpointingFor(microBatches: readonly MicroBatch[], use: Int8Use): CheckpointingMode {
    const needs = microBatches.map(({ nodes }) => {
      const depth = nodes.reduce((deepest, { position }) => Math.max(deepest, position), 0);
      return chooseCheckpointing(this.model, { tokens: nodes.length, depth }, this.runtime);
    });
    return CHECKPOINTING_MODES.findLast((mode) => this.backward.holds([mode, use]) || needs.includes(mode)) ?? "all";
  }

  /** A rollout's tokens may fall in any logit chunk, so its sequence-level ratio takes a forward pass of its own. */
  private async withSequenceRatios(weights: Vector, batch: Batch, cap: number): Promise<Example[]> {
    this.scorer ??= await Scorer.open(this.model, this.runtime);
    const trained = await this.scorer.score(weights, batch);
    return batch.examples.map((example, index) => {
      const sampled = sum(example.completions.flatMap(({ logProbabilities = [] }) => logProbabilities));
      const logRatio = clamp(trained[index] - sampled, -LOG_RATIO_LIMIT, LOG_RATIO_LIMIT);
      return { ...example, weight: example.weight * Math.min(cap, Math.exp(logRatio)) };
    });
  }

  /** Examples carry their own weights, so how they are split into micro-batches changes only rounding. */
  async gradient(weights: Vector, batch: Batch): Promise<Gradient> {
    const { objective } = batch;
    const examples =
      objective.kind === "grpo" && objective.ratio === "sequence"
        ? await this.withSequenceRatios(weights, batch, objective.ratioCap ?? Infinity)
        : batch.examples;
    const microBatches = packMicroBatches(examples, batch.microBatchTokens, this.runtime.device);
    // SFT and GRPO share one graph, except in int8.
    const use = this.runtime.precision === "fast" && this.model.lora ? objective.kind : "grpo";
    const mode = this.checkpointingFor(microBatches, use);
    const metrics: BatchMetrics[] = [];
    let gradient: Vector | undefined;
    for (const microBatch of microBatches) {
      const program = await this.backward.get([mode, use], () => this.compileBackward(mode, use));
      const result = await program.run({ weights, ...lossFeeds(this.model.config, microBatch, objective) });
      gradient = gradient ? await this.vectors.sum(gradient, result.gradient) : result.gradient;
      metrics.push(microBatchMetrics(microBatch, objective, result));
    }
    return { ...sumMetrics(metrics), gradient: gradient ?? this.zeroGradient() };
  }

  zeroGradient(): Vector {
    return new Float32Array(countParameters(trainableTensors(this.model)));
  }

  /** Takes an optimizer step, and frees the gradient. An empty batch or a non-finite gradient skips the step. */
  async apply(
    state: OptimizerState,
    { gradient, ...batch }: Gradient,
    settings: OptimizerSettings,
  ): Promise<OptimizerStepResult> {
    const gradientNorm = Math.sqrt(sum([...(await this.squares.run({ gradient })).squares]));
    const metrics = { ...batch, gradientNorm, skipped: batch.tokens === 0 || !Number.isFinite(gradientNorm) };
    const next = metrics.skipped ? undefined : await this.adam.run(adamFeeds(state, gradient, gradientNorm, settings));
    freeVectors(gradient);
    if (!next) return { state, metrics };
    const { nextWeights: weights, nextFirstMoment: firstMoment, nextSecondMoment: secondMoment } = next;
    return { state: { weights, firstMoment, secondMoment, updates: state.updates + 1 }, metrics };
  }

  async step(state: OptimizerState, batch: Batch, settings: OptimizerSettings): Promise<OptimizerStepResult> {
    return this.apply(state, await this.gradient(state.weights, batch), settings);
  }

  release(): Promise<void> {
    return releaseAll(this.backward, this.scorer, this.adam, this.squares, this.vectors);
  }
}
