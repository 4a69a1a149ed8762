// The engine that runs jobs on the calling thread, which it blocks.
import { createHash } from "node:crypto";
import { checkDevice } from "./check.ts";
import { freeVectors, releaseAll, SingleCache } from "./graph/program.ts";
import type { ApplyJob, Engine, EngineJob, TrainJob, TrainResult } from "./jobs.ts";
import { swapsSamplerAndTrainer } from "./memory.ts";
import { trainableTensors } from "./model/parameters.ts";
import { readFlatTensors } from "./model/safetensors.ts";
import { Sampler, type SamplingSession } from "./sampling/sampler.ts";
import { sumMetrics } from "./training/loss.ts";
import type { OptimizerState } from "./training/optimizer.ts";
import { type OptimizerStepResult, Scorer, Trainer } from "./training/trainer.ts";

export type * from "./jobs.ts";
export type { StateFiles } from "./training/optimizer.ts";

export function sha256(...pieces: Uint8Array[]): string {
  return pieces.reduce((hash, piece) => hash.update(piece), createHash("sha256")).digest("hex");
}

function freeState({ weights, firstMoment, secondMoment }: OptimizerState): void {
  freeVectors(weights, firstMoment, secondMoment);
}

async function takeSteps<Step>(
  { files }: Trainer,
  { from, folder }: TrainJob | ApplyJob,
  work: readonly Step[],
  take: (state: OptimizerState, step: Step) => Promise<OptimizerStepResult>,
): Promise<TrainResult> {
  let state = await files.readState(from);
  try {
    const steps: TrainResult["steps"] = [];
    for (const step of work) {
      const stepped = await take(state, step);
      if (stepped.state !== state) freeState(state);
      state = stepped.state;
      steps.push({ ...stepped.metrics, weightsSha256: sha256(...(await files.encode(state.weights))) });
    }
    return { state: await files.writeState(folder, state), steps };
  } finally {
    freeState(state);
  }
}

export function localEngine(): Engine {
  const samplers = new SingleCache<Sampler>();
  const sessions = new SingleCache<SamplingSession>();
  const trainers = new SingleCache<Trainer>();
  const scorers = new SingleCache<Scorer>();

  async function openTrainer({ model, runtime }: EngineJob): Promise<Trainer> {
    await sessions.release();
    if (swapsSamplerAndTrainer(model, runtime)) await releaseAll(samplers, scorers);
    return trainers.get([model, runtime], () => Trainer.open(model, runtime));
  }

  const engine: Engine = {
    check: (runtime) => checkDevice(engine, runtime),
    async sample({ model, runtime, precision, weights, session: name, requests, options }) {
      if (swapsSamplerAndTrainer(model, runtime)) await releaseAll(trainers, scorers);
      const session = await sessions.get(name, async () => {
        const sampler = await samplers.get([model, runtime, precision], () => Sampler.open(model, runtime, precision));
        return sampler.session(readFlatTensors(weights, trainableTensors(model)));
      });
      return session.sample(requests, options);
    },
    async score({ model, runtime, weights, batch }) {
      if (swapsSamplerAndTrainer(model, runtime)) await releaseAll(sessions, samplers, trainers);
      const scorer = await scorers.get([model, runtime], () => Scorer.open(model, runtime));
      return scorer.score(readFlatTensors(weights, trainableTensors(model)), batch);
    },
    async train(job) {
      const trainer = await openTrainer(job);
      return takeSteps(trainer, job, job.steps, (state, { batch, update }) => trainer.step(state, batch, update));
    },
    async gradient(job) {
      const trainer = await openTrainer(job);
      const weights = await trainer.files.read(job.weights);
      const { gradient, ...metrics } = await trainer.gradient(weights, job.batch);
      await trainer.files.write(job.file, gradient);
      freeVectors(weights, gradient);
      return metrics;
    },
    async apply(job) {
      const trainer = await openTrainer(job);
      let gradient = trainer.zeroGradient();
      for (const { file } of job.shards) gradient = await trainer.vectors.sum(gradient, await trainer.files.read(file));
      const summed = { ...sumMetrics(job.shards.map(({ metrics }) => metrics)), gradient };
      return takeSteps(trainer, job, [job.update], (state, update) => trainer.apply(state, summed, update));
    },
  };
  return engine;
}
