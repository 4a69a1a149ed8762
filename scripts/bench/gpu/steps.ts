// Takes every kind of step with a small random model on one device, so that two devices can be compared.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit/math";
import {
  type Engine,
  type EngineJob,
  localEngine,
  type StateFiles,
  type TrainResult,
} from "../../../lib/engine/engine.ts";
import { randomWeights } from "../../../lib/engine/model/initialize.ts";
import { type Model, trainableTensors } from "../../../lib/engine/model/parameters.ts";
import { encodeSafetensors, readFlatTensors } from "../../../lib/engine/model/safetensors.ts";
import type { Batch, Completion, Example, Objective } from "../../../lib/engine/training/micro-batches.ts";
import { randomStream } from "../../../lib/util/random.ts";

/** What each kind of step gave, as lists of numbers that another device should repeat. */
export type StepFigures = Record<string, number[]>;

const UPDATE = { learningRate: 0.002, weightDecay: 0.1, maxGradientNorm: 1 };
const PROMPT = range(14).map((index) => (7 * index) % 31);
const TEMPERATURE = 0.8;
const STEPS = 2;

const batchOf = (examples: Example[], objective: Objective): Batch => ({ examples, objective, microBatchTokens: 40 });

/**
 * Every trainable weight gets noise, so that an adapter has an effect. The optimizer is under way: its first step takes
 * only each gradient's sign, which rounding decides for one near 0, so even two runs on one CPU would part there.
 */
function writeStartingState(model: Model, name: string): StateFiles {
  const random = randomStream("disturb");
  const weights = randomWeights(model, 1).map((weight) => weight + 0.2 * (random() - 0.5));
  function write(part: string, values: Float32Array): string {
    writeFileSync(`${name}-${part}`, encodeSafetensors(trainableTensors(model), values));
    return `${name}-${part}`;
  }
  const filled = (value: number): Float32Array => weights.map(() => value);
  return {
    weights: write("weights", weights),
    optimizer: { firstMoment: write("first", filled(0)), secondMoment: write("second", filled(1e-5)), updates: 1 },
  };
}

async function sampleTwoTurns(engine: Engine, job: EngineJob, weights: string): Promise<Completion[][]> {
  const options = { temperature: TEMPERATURE, stopTokens: [3], batch: 4 };
  async function turn(contexts: number[][]): Promise<Completion[]> {
    const requests = contexts.map((context, key) => ({ context, key: [key], maxTokens: 4 }));
    const samples = await engine.sample({ ...job, weights, session: weights, precision: "exact", options, requests });
    return samples.map((sample, index) => ({ context: contexts[index], ...sample }));
  }
  const first = await turn(range(4).map(() => PROMPT));
  const second = await turn(first.map(({ tokens }, key) => [...PROMPT, ...tokens, ...range(3 + key)]));
  return first.map((completion, index) => [completion, second[index]]);
}

function figuresOf(kind: string, model: Model, { state, steps }: TrainResult): StepFigures {
  return {
    [`${kind}Loss`]: steps.map(({ loss }) => loss),
    [`${kind}GradientNorm`]: steps.map(({ gradientNorm }) => gradientNorm),
    [`${kind}Weights`]: [...readFlatTensors(state.weights, trainableTensors(model))],
  };
}

export async function takeEveryStep({ model, runtime }: EngineJob, folder: string): Promise<StepFigures> {
  mkdirSync(folder, { recursive: true });
  const engine = localEngine();
  const job = { model, runtime, folder };
  const from = writeStartingState(model, join(folder, "policy"));
  const { weights } = from;
  const repeated = (batch: Batch) => range(STEPS).map(() => ({ batch, update: UPDATE }));

  const rollouts = await sampleTwoTurns(engine, job, weights);
  const examples = rollouts.map((completions, index) => ({ completions, weight: (index - 1.3) / 8 }));
  const grpo = batchOf(examples, { kind: "grpo", temperature: TEMPERATURE });
  const demonstrations = examples.map((example) => ({ ...example, weight: 1 / 32 }));
  const sft = batchOf(demonstrations, { kind: "sft" });
  const figures: StepFigures = {
    tokens: rollouts.flat().flatMap(({ tokens }) => tokens),
    sampling: rollouts.flat().flatMap(({ logProbabilities = [] }) => logProbabilities),
    scoring: await engine.score({ ...job, weights, batch: grpo }),
    ...figuresOf("sft", model, await engine.train({ ...job, from, steps: repeated(sft) })),
    ...figuresOf("grpo", model, await engine.train({ ...job, from, steps: repeated(grpo) })),
  };

  const shards = [];
  for (const [index, half] of [examples.slice(0, 2), examples.slice(2)].entries()) {
    const file = join(folder, `shard${index}`);
    const metrics = await engine.gradient({ ...job, weights, batch: { ...grpo, examples: half }, file });
    shards.push({ file, metrics });
  }
  figures.gradient = [...readFlatTensors(shards[0].file, trainableTensors(model))];
  Object.assign(figures, figuresOf("sharded", model, await engine.apply({ ...job, from, shards, update: UPDATE })));

  const judge = { ...model, valueHead: true };
  const pairs = range(2).map((better) => ({
    completions: [{ context: [...PROMPT, better, 9], tokens: [better] }],
    weight: 0.5,
  }));
  const preference = await engine.train({
    ...job,
    model: judge,
    // This is too little memory, so that activation checkpointing runs too.
    runtime: { ...runtime, memoryBytes: 1 },
    from: writeStartingState(judge, join(folder, "judge")),
    steps: repeated(batchOf(pairs, { kind: "sft" })),
  });
  return { ...figures, ...figuresOf("preference", judge, preference) };
}
