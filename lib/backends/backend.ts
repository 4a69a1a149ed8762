// The training back end: what trains, samples and scores a run's models, on the engine or on a server.
// It is cut at checkpoints, because an optimizer step on a server cannot be retried safely. No method changes a
// checkpoint that it is given, so a retry repeats the whole call. Calls may overlap.
import type { Checkpoint } from "../../schemas/run.ts";
import type { BatchMetrics, StepMetrics } from "../engine/training/loss.ts";
import type { Completion, Example, Objective } from "../engine/training/micro-batches.ts";
import type { OptimizerSettings } from "../engine/training/optimizer.ts";
import type { TokenSampler } from "../policy/rollout.ts";

/** A preference model compares two responses. The engine gives it a value head, and a server reads two label tokens. */
export type ModelRole = "policy" | "preference";

/** The loss is −Σ weight · log p for SFT, and −Σ weight · p / μ for GRPO, summed over every example's tokens. */
export interface PolicyBatch {
  objective: Objective;
  examples: Example[];
}

export interface PreferenceExample {
  /** The comparison with response a first, and with b first. Each ends in "Better:", and names its sides A and B. */
  orders: [number[], number[]];
  /** The probability that a is preferred. */
  label: number;
}

/** The loss is the mean, over the pairs and their two orders, of the Bradley-Terry loss on the order's margin. */
export interface PreferenceBatch {
  pairs: PreferenceExample[];
}

/** One optimizer step. It is skipped if it has no examples. */
export interface TrainingStep {
  batch: PolicyBatch | PreferenceBatch;
  update: OptimizerSettings;
}

export interface TrainingJob {
  role: ModelRole;
  /** With a null `optimizer`, training starts a fresh one, whatever state the weights were saved with. */
  from: Checkpoint;
  steps: TrainingStep[];
  /** Where the new checkpoint's files go, under checkpoints/ in the lake. */
  folder: string;
}

export interface TrainingResult {
  /** The state after the last step. Its `weightsSha256` is that step's. */
  checkpoint: Checkpoint;
  /** The loss is from before the update. A metric that the back end cannot give is NaN. */
  steps: (StepMetrics & { weightsSha256: string })[];
}

/** Training rollouts may come from a faster, inexact sampler, which the importance ratio corrects. */
export type SamplingPurpose = "training" | "evaluation" | "serving";

/** One shard's gradient, as a file in the lake. */
export interface GradientShard {
  key: string;
  metrics: BatchMetrics;
}

/** Splits one step's gradient over workers. */
export interface GradientSharding {
  gradient(from: Checkpoint, batch: PolicyBatch, key: string): Promise<BatchMetrics>;
  /** Takes the job's one step with the sum of the shards, in the order given. */
  apply(job: TrainingJob, shards: readonly GradientShard[]): Promise<TrainingResult>;
}

export interface Backend {
  /** Throws an InputError that names the fix if the device or the server cannot do what the run asks. */
  check(): Promise<void>;
  /** Stores an untrained model, seeded by the run's seed. Its policy equals the base model. */
  initialize(role: ModelRole, folder: string): Promise<Checkpoint>;
  train(job: TrainingJob): Promise<TrainingResult>;
  /** Other checkpoints may be sampled and trained meanwhile. For serving, `use` may last for days. */
  withSampler<T>(
    checkpoint: Checkpoint,
    purpose: SamplingPurpose,
    use: (sampler: TokenSampler) => Promise<T>,
  ): Promise<T>;
  /** The trainer's log-probability of each of each turn's tokens, at temperature 1. */
  logprobs(checkpoint: Checkpoint, turns: readonly Completion[]): Promise<number[][]>;
  /** A preference model's Δ for each comparison: the log-odds that the first response is the better. */
  margins(checkpoint: Checkpoint, comparisons: readonly number[][]): Promise<number[]>;
  /** Copies the weights into a checkpoint that outlives the original, with the same hash and no optimizer. */
  retain(checkpoint: Checkpoint, folder: string): Promise<Checkpoint>;
  /** Deletes files under checkpoints/, each after what it names on a server. What is already gone is skipped. */
  delete(keys: readonly string[]): Promise<void>;
  /** Writes adapter_model.safetensors and adapter_config.json into a local folder, as PEFT loads them. */
  exportAdapter(checkpoint: Checkpoint, folder: string, base: { name: string; revision?: string }): Promise<void>;
  /** Writes the base model with the adapter merged in. It is absent where the base's weights are not at hand. */
  exportMerged?(checkpoint: Checkpoint, file: string): Promise<void>;
  /** Unloads what this process keeps on a server between calls, whose slots other commands would wait for. */
  release?(): Promise<void>;
  /** It is absent where the back end spreads a step over its own machines. */
  sharding?: GradientSharding;
}
