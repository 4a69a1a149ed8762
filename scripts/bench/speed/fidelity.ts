// Compares the fast mode with the exact one on a real model: the direction of its gradients, and what SFT learns.
import { range, sum } from "es-toolkit/math";
import { mapValues } from "es-toolkit/object";
import type { RuntimeOptions } from "../../../lib/engine/graph/program.ts";
import { startingWeights } from "../../../lib/engine/model/initialize.ts";
import { type Sample, type SampleRequest, Sampler } from "../../../lib/engine/sampling/sampler.ts";
import type { Batch } from "../../../lib/engine/training/micro-batches.ts";
import { initOptimizerState, learningRateAt, type OptimizerState } from "../../../lib/engine/training/optimizer.ts";
import { Trainer } from "../../../lib/engine/training/trainer.ts";
import { estimateProportion } from "../../../lib/evaluation/metrics.ts";
import { grpoExamples } from "../../../lib/training/grpo.ts";
import { sftExamples } from "../../../lib/training/sft.ts";
import { pairedProportionInterval } from "../../../lib/util/statistics.ts";
import { EngineSettings, type Precision } from "../../../schemas/settings-engine.ts";
import { SftSettings } from "../../../schemas/settings-training.ts";
import { isRight, type ReadingRow, type RealPolicy, readingRows } from "./reading-task.ts";
import { roundToFourDigits } from "./report.ts";

const COSINE_SIZES = { trainingRows: 24, sftBatches: 4, grpoPrompts: 3 };
const ACCURACY_SIZES = { trainingRows: 128, questions: 200 };
const GROUP_SIZE = 4;
const MAX_REPLY_TOKENS = 24;
const { microBatchTokens, samplingBatch } = EngineSettings.parse({});

const sftBatch = (row: ReadingRow): Batch => ({
  examples: sftExamples([[row]]),
  objective: { kind: "sft" },
  microBatchTokens,
});

/** Takes a step a row, with the default optimizer and schedule. */
async function trainOn({ model }: RealPolicy, trainer: Trainer, rows: readonly ReadingRow[]): Promise<Float32Array> {
  const settings = SftSettings.parse({});
  let state: OptimizerState = initOptimizerState(startingWeights(model, 0));
  for (const [index, row] of rows.entries()) {
    const learningRate = learningRateAt(index + 1, rows.length, settings);
    ({ state } = await trainer.step(state, sftBatch(row), { ...settings, learningRate }));
  }
  return state.weights as Float32Array;
}

/** Each batch has a session of its own, so that the KV cache stays small. */
async function sampleReplies(
  { chat }: RealPolicy,
  sampler: Sampler,
  weights: Float32Array,
  rows: readonly ReadingRow[],
  temperature: number,
): Promise<Sample[]> {
  const requests = rows.map(
    ({ context }, key): SampleRequest => ({ context, key: [key], maxTokens: MAX_REPLY_TOKENS }),
  );
  const options = { temperature, stopTokens: chat.stopTokens, batch: samplingBatch };
  const samples: Sample[] = [];
  for (const start of range(0, requests.length, samplingBatch)) {
    const session = await sampler.session(weights);
    samples.push(...(await session.sample(requests.slice(start, start + samplingBatch), options)));
    session.release();
  }
  return samples;
}

/** Rollouts are ranked by their place in the group, so that every group counts, whether or not its replies are right. */
async function grpoBatch(
  policy: RealPolicy,
  sampler: Sampler,
  weights: Float32Array,
  prompts: ReadingRow[],
): Promise<Batch> {
  const rows = prompts.flatMap((prompt) => range(GROUP_SIZE).map(() => prompt));
  const samples = await sampleReplies(policy, sampler, weights, rows, 1);
  const groups = prompts.map(({ context }, group) =>
    samples.slice(group * GROUP_SIZE, (group + 1) * GROUP_SIZE).map((sample, place) => ({
      completions: [{ context, ...sample }],
      length: sample.tokens.length,
      advantage: place - (GROUP_SIZE - 1) / 2,
    })),
  );
  return { examples: grpoExamples(groups), objective: { kind: "grpo", temperature: 1 }, microBatchTokens };
}

function dot(a: Float32Array, b: Float32Array): number {
  let total = 0;
  for (let index = 0; index < a.length; index++) total += a[index] * b[index];
  return total;
}

const cosine = (a: Float32Array, b: Float32Array): number => dot(a, b) / Math.sqrt(dot(a, a) * dot(b, b));

/** An SFT batch is one row, as by default, which leaves errors the least room to average out. */
export async function measureCosines(policy: RealPolicy, runtime: RuntimeOptions, sizes = COSINE_SIZES) {
  const { model, chat } = policy;
  const exact = await Trainer.open(model, { ...runtime, precision: "exact" });
  const fast = await Trainer.open(model, { ...runtime, precision: "fast" });
  const sampler = await Sampler.open(model, runtime, "fast");
  async function compare(weights: Float32Array, batch: Batch): Promise<{ cosine: number; samplerKl: number | null }> {
    const [wanted, found] = [await exact.gradient(weights, batch), await fast.gradient(weights, batch)];
    const figure = cosine(wanted.gradient as Float32Array, found.gradient as Float32Array);
    console.error(`cosine: ${batch.objective.kind}, ${figure.toFixed(4)}`);
    return { cosine: roundToFourDigits(figure), samplerKl: wanted.kl && roundToFourDigits(wanted.kl) };
  }
  async function compareAt(weights: Float32Array) {
    const rows = readingRows(chat, "test", sizes.sftBatches + sizes.grpoPrompts);
    const sft: number[] = [];
    for (const row of rows.slice(sizes.grpoPrompts)) sft.push((await compare(weights, sftBatch(row))).cosine);
    const grpo = await compare(weights, await grpoBatch(policy, sampler, weights, rows.slice(0, sizes.grpoPrompts)));
    return { sft, grpo: grpo.cosine, samplerKl: grpo.samplerKl };
  }
  const fresh = await compareAt(startingWeights(model, 0));
  const trained = await compareAt(await trainOn(policy, exact, readingRows(chat, "train", sizes.trainingRows)));
  await Promise.all([exact.release(), fast.release(), sampler.release()]);
  return { lowest: Math.min(...[fresh, trained].flatMap(({ sft, grpo }) => [...sft, grpo])), fresh, trained };
}

/** Each mode trains on the same rows from the same start, and answers the same questions in its own precision. */
export async function measureAccuracy(policy: RealPolicy, runtime: RuntimeOptions, sizes = ACCURACY_SIZES) {
  const { model, chat } = policy;
  const questions = readingRows(chat, "test", sizes.questions);
  async function outcomesOf(precision: Precision): Promise<boolean[]> {
    console.error(`accuracy: training and answering in the ${precision} mode`);
    const trainer = await Trainer.open(model, { ...runtime, precision });
    const weights = await trainOn(policy, trainer, readingRows(chat, "train", sizes.trainingRows));
    await trainer.release();
    const sampler = await Sampler.open(model, runtime, precision);
    const replies = await sampleReplies(policy, sampler, weights, questions, 0);
    await sampler.release();
    return replies.map(({ tokens }, index) => isRight(chat, questions[index], tokens));
  }
  const [exact, fast] = [await outcomesOf("exact"), await outcomesOf("fast")];
  const wins = (a: boolean[], b: boolean[]): number => sum(a.map((right, index) => Number(right && !b[index])));
  const estimates = {
    exact: estimateProportion(exact),
    fast: estimateProportion(fast),
    difference: pairedProportionInterval(wins(fast, exact), wins(exact, fast), questions.length),
  };
  return { ...sizes, ...mapValues(estimates, (estimate) => mapValues(estimate, roundToFourDigits)) };
}
