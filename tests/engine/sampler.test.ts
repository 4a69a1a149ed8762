import { mean, range, sum } from "es-toolkit/math";
import { beforeAll, expect, test } from "vitest";
import { input } from "../../lib/engine/graph/ops.ts";
import { compile, DeviceVectors, type Program } from "../../lib/engine/graph/program.ts";
import { splitFlat, trainableTensors } from "../../lib/engine/model/parameters.ts";
import { graphWeightsOf } from "../../lib/engine/model/weights.ts";
import { drawFromNucleus } from "../../lib/engine/sampling/nucleus.ts";
import {
  MAX_DECODE_STEPS,
  type Sample,
  type SampleRequest,
  Sampler,
  SamplingSession,
} from "../../lib/engine/sampling/sampler.ts";
import { type SamplingOutput, sampleTokens, samplingGraph } from "../../lib/engine/sampling/sampling-graph.ts";
import { type LossOutput, lossFeeds, lossGraph } from "../../lib/engine/training/loss.ts";
import { packMicroBatches } from "../../lib/engine/training/micro-batches.ts";
import { Trainer } from "../../lib/engine/training/trainer.ts";
import { RUNTIME, randomTokens, smallModel } from "../support/models.ts";

const { model, weights } = smallModel({}, { rank: 2, alpha: 4, layers: null });
const twoTokens = smallModel({ vocab_size: 2 });
const OPTIONS = { temperature: 0.7, stopTokens: [], batch: 8 };
const vectors = await DeviceVectors.open(RUNTIME);
let sampling: Program<SamplingOutput>;
let training: Program<LossOutput>;

beforeAll(async () => {
  sampling = await compile(samplingGraph(model, graphWeightsOf(model), false), RUNTIME);
  training = await compile(lossGraph(model), RUNTIME);
  return () => Promise.all([sampling.release(), training.release()]);
});

/** Returns a session, and a record of the size of each graph run that it makes. */
function watchedSession() {
  const runs = [];
  const run: typeof sampling.run = async (feeds, wanted) => {
    const outputs = await sampling.run(feeds, wanted);
    const keys = (feeds.sharedRows.data.length + feeds.ownRows.data.length) / model.config.numKvHeads;
    const computed = outputs.newKv0.length / (model.config.numKvHeads * model.config.headDim);
    runs.push({ sequences: feeds.rows.data.length, keys, tokens: computed });
    return outputs;
  };
  return {
    runs,
    session: new SamplingSession(
      { config: model.config, program: { ...sampling, run }, vectors, maxDecodeSteps: MAX_DECODE_STEPS },
      weights,
    ),
  };
}

async function expectTrainerAgrees(requests: SampleRequest[], samples: Sample[]) {
  for (const [index, { context }] of requests.entries()) {
    const [microBatch] = packMicroBatches([{ completions: [{ context, ...samples[index] }], weight: 1 }], 1);
    const feeds = lossFeeds(model.config, microBatch, { kind: "grpo", temperature: OPTIONS.temperature });
    const { logProbabilities } = await training.run({ weights, ...feeds });
    const gaps = samples[index].logProbabilities.map((own, position) => Math.abs(own - logProbabilities[position]));
    expect(gaps).toHaveLength(logProbabilities.length);
    expect(Math.max(...gaps)).toBeLessThan(1e-4);
  }
}

const SYSTEM = randomTokens(12, "system");
const MIXED: SampleRequest[] = [
  { context: [...SYSTEM, ...randomTokens(9, "a")], maxTokens: 3 },
  { context: [...SYSTEM, ...randomTokens(9, "a")], maxTokens: 101 },
  { context: [...SYSTEM, ...randomTokens(9, "a"), ...randomTokens(20, "b")], maxTokens: 48 },
  { context: [...SYSTEM, ...randomTokens(30, "c")], maxTokens: 49 },
  { context: SYSTEM, maxTokens: 1 },
  { context: [5], maxTokens: 60 },
].map((request, index) => ({ ...request, key: [index] }));

test("sequences that end at different times, over several runs, give the trainer's log-probabilities", async () => {
  const samples = await watchedSession().session.sample(MIXED, OPTIONS);
  expect(samples.map(({ tokens }) => tokens.length)).toEqual(MIXED.map(({ maxTokens }) => maxTokens));
  await expectTrainerAgrees(MIXED, samples);
});

test("a context that takes several prefill batches gives the trainer's log-probabilities", async () => {
  const shared = randomTokens(800, "long");
  const requests = range(2).map((key) => ({
    context: [...shared, key, ...randomTokens(10 + 7 * key, key)],
    key: [key],
    maxTokens: 2,
  }));
  const { session, runs } = watchedSession();
  await expectTrainerAgrees(requests, await session.sample(requests, OPTIONS));
  expect(runs.map(({ tokens }) => tokens)).toEqual([256, 256, 256, 32, 27, 4]);
});

test("tokens depend on neither the batch size nor the order, and end at a stop token", async () => {
  const tokensAt = async (requests: SampleRequest[], batch: number) =>
    (await watchedSession().session.sample(requests, { ...OPTIONS, stopTokens: [3, 9], batch })).map((s) => s.tokens);
  const together = await tokensAt(MIXED, 8);
  for (const batch of [1, 4]) expect(await tokensAt(MIXED, batch)).toEqual(together);
  expect(await tokensAt(MIXED.toReversed(), 3)).toEqual(together.toReversed());
  expect(together.filter((tokens) => [3, 9].includes(tokens[tokens.length - 1])).length).toBeGreaterThan(1);
  expect(together.flatMap((tokens) => tokens.slice(0, -1)).filter((token) => [3, 9].includes(token))).toEqual([]);
});

test("a later turn computes only what is new, and gives the trainer's log-probabilities", async () => {
  const { session, runs } = watchedSession();
  const first = range(3).map((key) => ({ context: SYSTEM, key: [key], maxTokens: 6 + key }));
  const replies = await session.sample(first, OPTIONS);
  const second = first.map((request, index) => ({
    ...request,
    context: [...SYSTEM, ...replies[index].tokens, ...randomTokens(10, "result", index)],
    maxTokens: 4,
  }));
  runs.length = 0;
  await expectTrainerAgrees(second, await session.sample(second, OPTIONS));
  expect(sum(runs.map(({ tokens }) => tokens))).toBe(3 * (10 + 4));
});

test("temperature 0 takes the likeliest token, and a request with no tokens left gets none", async () => {
  const { session } = watchedSession();
  const distribution = await session.distribution(SYSTEM);
  const requests = [1, 1, 0, -4].map((maxTokens, key) => ({ context: SYSTEM, key: [key], maxTokens }));
  const samples = await session.sample(requests, { ...OPTIONS, temperature: 0 });
  const likeliest = distribution.indexOf(Math.max(...distribution));
  expect(samples.map(({ tokens }) => tokens)).toEqual([[likeliest], [likeliest], [], []]);
});

test("a group reads one copy of its prompt's keys, and each sequence its own", async () => {
  const { session, runs } = watchedSession();
  const prompts = range(2).map((key) => [key, ...randomTokens(200, key)]);
  const requests = prompts.flatMap((context, group) =>
    range(8).map((key) => ({ context, key: [group, key], maxTokens: MAX_DECODE_STEPS + 8 })),
  );
  await expectTrainerAgrees(requests, await session.sample(requests, { ...OPTIONS, batch: 16 }));
  const { keys, ...last } = runs.at(-1);
  expect(last).toEqual({ sequences: 16, tokens: 16 * 8 });
  expect(keys).toBeLessThan(2 * 210 + 16 * MAX_DECODE_STEPS);
});

test("sequences that stop leave the batch, and a later turn can build on what they computed", async () => {
  const { session, runs } = watchedSession();
  const options = { ...OPTIONS, stopTokens: [3, 9, 20] };
  const first = range(8).map((key) => ({ context: SYSTEM, key: [key], maxTokens: 90 }));
  const replies = await session.sample(first, options);
  const lengths = replies.map(({ tokens }) => tokens.length);
  expect(sum(runs.slice(1).map(({ tokens }) => tokens))).toBeLessThan(1.34 * sum(lengths));
  expect(8 * Math.max(...lengths)).toBeGreaterThan(1.5 * sum(lengths));
  const second = first.map((request, key) => ({ ...request, context: [...SYSTEM, ...replies[key].tokens, 1, 2] }));
  await expectTrainerAgrees(second, await session.sample(second, options));
});

test("each token is drawn for its share of the quantiles, and one of probability 0 never", async () => {
  const shares = { 1: 0.125, 127: 0.375, 256: 0.25, 299: 0.25 };
  const grid = range(64).flatMap((cell) => [Math.floor(cell / 8) / 8, (cell % 8) / 8]);
  const quantiles = Float32Array.of(...grid, 1 - 2 ** -23, 1 - 2 ** -23);
  const inputs = [input("probabilities", [null, 300]), input("rowNumbers", [null, 1]), input("quantiles", [null, 2])];
  const program = await compile(sampleTokens(...inputs), RUNTIME);
  const { tokens, tokenProbabilities } = await program.run({
    probabilities: { data: Float32Array.from(range(65 * 300), (index) => shares[index % 300] ?? 0), dims: [65, 300] },
    rowNumbers: { data: Float32Array.from(range(65)), dims: [65, 1] },
    quantiles: { data: quantiles, dims: [65, 2] },
  });
  await program.release();
  for (const [token, share] of Object.entries(shares)) {
    expect(tokens.slice(0, 64).filter((drawn) => drawn === Number(token))).toHaveLength(64 * share);
  }
  expect(tokens[64]).toBe(299);
  expect([...tokenProbabilities]).toEqual([...tokens].map((token) => shares[token]));
});

test("no more sequences are decoded at once at group size 16 than at 2", async () => {
  for (const size of [2, 16]) {
    const { session, runs } = watchedSession();
    const requests = range(size).map((key) => ({ context: SYSTEM, key: [key], maxTokens: 3 }));
    expect(await session.sample(requests, { ...OPTIONS, batch: 2 })).toHaveLength(size);
    expect(Math.max(...runs.map(({ sequences }) => sequences))).toBe(2);
    expect(Math.max(...runs.map(({ tokens }) => tokens))).toBe(SYSTEM.length - 1);
  }
});

test("logits [2, 0] at temperature 0.5 give −0.01815 in sampler and trainer", async () => {
  // With layers of zeros, the final state is the embedding: sixteen ones.
  const set = new Float32Array(twoTokens.weights.length);
  for (const { name, data } of splitFlat(trainableTensors(twoTokens.model), set)) {
    if (name === "model.embed_tokens.weight" || name === "model.norm.weight") data.fill(1);
    if (name === "lm_head.weight") data.fill(2 / 16, 0, 16);
  }
  const [sampler, trainer] = [
    await Sampler.open(twoTokens.model, RUNTIME),
    await Trainer.open(twoTokens.model, RUNTIME),
  ];
  const [{ tokens, logProbabilities }] = await (await sampler.session(set)).sample(
    [{ context: [1], key: [0], maxTokens: 400 }],
    { ...OPTIONS, temperature: 0.5 },
  );
  expect(logProbabilities[tokens.indexOf(0)]).toBeCloseTo(-0.01815, 5);
  expect(logProbabilities[tokens.indexOf(1)]).toBeCloseTo(-4.01815, 4);
  expect(mean(tokens)).toBeLessThan(0.04);
  const { loss } = await trainer.gradient(set, {
    examples: [{ completions: [{ context: [1], tokens: [0], logProbabilities: [-0.01815] }], weight: 1 }],
    objective: { kind: "grpo", temperature: 0.5 },
    microBatchTokens: 64,
  });
  // The loss of one token of weight 1 is minus its ratio.
  expect(-loss).toBeCloseTo(1, 5);
  await Promise.all([sampler.release(), trainer.release()]);
});

test("top-p draws the fewest likeliest tokens that reach it, in proportion to their probabilities", () => {
  const probabilities = Float32Array.of(0.1, 0.5, 0, 0.15, 0.25);
  const drawn = (topP: number) =>
    [0.01, 0.6, 0.7, 0.999].map((quantile) => drawFromNucleus(probabilities, topP, quantile));
  expect([0.01, 0.7, 0.99].map(drawn)).toEqual([
    [1, 1, 1, 1],
    [1, 1, 4, 4],
    [1, 4, 4, 0],
  ]);
});
