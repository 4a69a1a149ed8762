// What the rest of the product asks of the engine. Jobs are plain data and weights travel as files, so that it can
// run in a process of its own.
import { createHash } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Precision } from "../../schemas/settings-engine.ts";
import type { RuntimeOptions } from "./graph/program.ts";
import { type Model, trainableTensors } from "./model/parameters.ts";
import { encodeTensors, readFlat } from "./model/safetensors.ts";
import {
  type Sample,
  type SampleOptions,
  type SampleRequest,
  Sampler,
  type SamplingSession,
} from "./sampling/sampler.ts";
import { freshOptimizer, type OptimizerState, type UpdateSettings } from "./training/adamw.ts";
import { type Batch, type BatchMeasures, type StepMeasures, Trainer } from "./training/trainer.ts";

export interface StateFiles {
  weights: string;
  /** Null before the first update. */
  optimizer: { firstMoment: string; secondMoment: string; updates: number } | null;
}

interface Job {
  model: Model;
  runtime: RuntimeOptions;
}

export interface SampleJob extends Job {
  weights: string;
  /** Consecutive jobs of one session share their cached keys and values. */
  session: string;
  requests: SampleRequest[];
  options: SampleOptions;
  precision: Precision;
}

export interface TrainJob extends Job {
  from: StateFiles;
  steps: { batch: Batch; update: UpdateSettings }[];
  /** Where the new state is written. */
  folder: string;
}

/** One shard of a step. */
export interface GradientJob extends Job {
  weights: string;
  batch: Batch;
  /** Where the gradient is written, as safetensors. */
  file: string;
}

/** Sums the shards' gradients in the order given, and takes one optimizer step. */
export interface ApplyJob extends Job {
  from: StateFiles;
  shards: { file: string; measures: BatchMeasures }[];
  update: UpdateSettings;
  folder: string;
}

export interface TrainResult {
  state: StateFiles;
  steps: (StepMeasures & { weightsSha256: string })[];
}

/** Takes one job at a time. */
export interface Engine {
  sample(job: SampleJob): Promise<Sample[]>;
  train(job: TrainJob): Promise<TrainResult>;
  gradient(job: GradientJob): Promise<BatchMeasures>;
  apply(job: ApplyJob): Promise<TrainResult>;
}

export const sha256 = (bytes: Uint8Array): string => createHash("sha256").update(bytes).digest("hex");

/** Keeps the last model's graphs loaded, since loading takes seconds. */
function keepLast<T extends { release(): Promise<void> }>(
  open: (model: Model, runtime: RuntimeOptions) => Promise<T>,
): (job: Job) => Promise<T> {
  let last: { key: string; opened: T } | undefined;
  return async ({ model, runtime }) => {
    const key = JSON.stringify([model, runtime]);
    if (last?.key !== key) {
      const stale = last;
      last = undefined;
      await stale?.opened.release();
      last = { key, opened: await open(model, runtime) };
    }
    return last.opened;
  };
}

/** Computes on the calling thread, and blocks it. */
export function localEngine(): Engine {
  const samplerFor = keepLast(Sampler.open);
  const trainerFor = keepLast(Trainer.open);
  let current: { name: string; session: SamplingSession } | undefined;
  async function stepThrough(
    job: TrainJob | ApplyJob,
    work: ((trainer: Trainer, state: OptimizerState) => ReturnType<Trainer["step"]>)[],
  ): Promise<TrainResult> {
    current = undefined;
    const specs = trainableTensors(job.model);
    const trainer = await trainerFor(job);
    const { optimizer } = job.from;
    const weights = readFlat(job.from.weights, specs);
    let state: OptimizerState = optimizer
      ? {
          weights,
          firstMoment: readFlat(optimizer.firstMoment, specs),
          secondMoment: readFlat(optimizer.secondMoment, specs),
          updates: optimizer.updates,
        }
      : freshOptimizer(weights);
    const steps: TrainResult["steps"] = [];
    for (const step of work) {
      const stepped = await step(trainer, state);
      state = stepped.state;
      steps.push({ ...stepped.measures, weightsSha256: sha256(encodeTensors(specs, state.weights)) });
    }
    const save = async (name: "weights" | "firstMoment" | "secondMoment"): Promise<string> => {
      const file = join(job.folder, `${name}.safetensors`);
      await writeFile(file, encodeTensors(specs, state[name]));
      return file;
    };
    const saved = {
      firstMoment: await save("firstMoment"),
      secondMoment: await save("secondMoment"),
      updates: state.updates,
    };
    return { state: { weights: await save("weights"), optimizer: saved }, steps };
  }
  return {
    async sample(job) {
      if (current?.name !== job.session) {
        const weights = readFlat(job.weights, trainableTensors(job.model));
        current = { name: job.session, session: (await samplerFor(job)).session(weights) };
      }
      return current.session.sample(job.requests, job.options);
    },
    train: (job) =>
      stepThrough(
        job,
        job.steps.map(
          ({ batch, update }) =>
            (trainer, state) =>
              trainer.step(state, batch, update),
        ),
      ),
    async gradient(job) {
      const specs = trainableTensors(job.model);
      const { gradient, ...measures } = await (await trainerFor(job)).gradient(readFlat(job.weights, specs), job.batch);
      await writeFile(job.file, encodeTensors(specs, gradient));
      return measures;
    },
    apply: (job) =>
      stepThrough(job, [
        (trainer, state) => {
          const gradient = new Float32Array(state.weights.length);
          let [loss, tokens, divergence] = [0, 0, 0];
          for (const { file, measures } of job.shards) {
            const part = readFlat(file, trainableTensors(job.model));
            for (let index = 0; index < gradient.length; index++) gradient[index] += part[index];
            loss += measures.loss;
            tokens += measures.tokens;
            divergence += (measures.kl ?? 0) * measures.tokens;
          }
          const kl = job.shards.some(({ measures }) => measures.kl !== null) ? divergence / tokens : null;
          return trainer.apply(state, { gradient, loss, tokens, kl }, job.update);
        },
      ]),
  };
}
