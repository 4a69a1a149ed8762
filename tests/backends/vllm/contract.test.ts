// The contract that GRPO relies on, checked against every sampler.

import { range } from "es-toolkit/math";
import { describe, expect, test } from "vitest";
import { engineSampler } from "../../../lib/backends/local/sampler.ts";
import { withVllmSampler } from "../../../lib/backends/vllm/sampler.ts";
import { Sampler } from "../../../lib/engine/sampling/sampler.ts";
import type { TokenSampler } from "../../../lib/policy/rollout.ts";
import { RUNTIME } from "../../support/models.ts";
import { drawFour, EARLIER, LATER, model, OPTIONS, policy, requests, startServer } from "./fixtures.ts";

type WithSampler = <T>(weights: typeof EARLIER, use: (sampler: TokenSampler) => Promise<T>) => Promise<T>;

const SAMPLERS: Record<string, WithSampler> = {
  engine: (weights, use) => use(engineSampler(policy, weights.file, "exact")),
  vllm: async (weights, use) => withVllmSampler((await startServer()).target, weights, use),
};

const oracle = await Sampler.open(model, RUNTIME);
const [{ context }] = requests(1);

describe.each(Object.entries(SAMPLERS))("%s", (_, withSampler) => {
  test("a log-probability is that of the drawn id, under the checkpoint and at the temperature", async () => {
    for (const weights of [EARLIER, LATER]) {
      const session = await oracle.session(weights.weights);
      for (const { tokens, logProbabilities } of await withSampler(weights, drawFour)) {
        expect(tokens).toHaveLength(6);
        for (const [index, token] of tokens.entries()) {
          const probabilities = await session.distribution(
            [...context, ...tokens.slice(0, index)],
            OPTIONS.temperature,
          );
          expect(logProbabilities[index]).toBeCloseTo(Math.log(probabilities[token]), 4);
        }
      }
    }
  });

  test("draws follow the whole distribution", async () => {
    const samples = await withSampler(EARLIER, (sampler) => sampler.sample(requests(120, 1), OPTIONS));
    const probabilities = await (await oracle.session(EARLIER.weights)).distribution(context, OPTIONS.temperature);
    for (const [token, probability] of probabilities.entries()) {
      const count = samples.filter(({ tokens }) => tokens[0] === token).length;
      expect(Math.abs(count - 120 * probability)).toBeLessThan(1 + 4 * Math.sqrt(120 * probability));
    }
  });

  test("the key decides a draw, whatever is sampled beside it, and another checkpoint draws differently", async () => {
    const tokensOf = async (weights: typeof EARLIER, asked: ReturnType<typeof requests>) =>
      (await withSampler(weights, (sampler) => sampler.sample(asked, OPTIONS))).map(({ tokens }) => String(tokens));
    const four = await tokensOf(EARLIER, requests(4));
    expect(new Set(four).size).toBe(4);
    expect(await tokensOf(EARLIER, requests(4).slice(1).reverse())).toEqual(four.slice(1).reverse());
    expect(await tokensOf(LATER, requests(4))).not.toEqual(four);
  });

  test("a turn ends with its first stop token, or at its limit, and at nothing else", async () => {
    await withSampler(EARLIER, async (sampler) => {
      const free = await sampler.sample(requests(6, 20), OPTIONS);
      expect(free.map(({ tokens }) => tokens.length)).toEqual(range(6).fill(20));
      const stop = free[0].tokens[3];
      const stopped = await sampler.sample(requests(6, 20), { ...OPTIONS, stopTokens: [stop] });
      const expected = free.map(({ tokens }) => tokens.slice(0, tokens.indexOf(stop) + 1 || 20));
      expect(stopped.map(({ tokens }) => tokens)).toEqual(expected);
    });
  });

  test("a request with no tokens left draws nothing", async () => {
    const samples = await withSampler(EARLIER, (sampler) =>
      sampler.sample([...requests(1, 0), ...requests(1, -3)], OPTIONS),
    );
    expect(samples).toEqual(range(2).map(() => ({ tokens: [], logProbabilities: [] })));
  });

  test("temperature 0 takes the likeliest token, with certainty", async () => {
    const probabilities = [...(await (await oracle.session(EARLIER.weights)).distribution(context))];
    const [sample] = await withSampler(EARLIER, (sampler) =>
      sampler.sample(requests(1, 1), { ...OPTIONS, temperature: 0 }),
    );
    expect(sample).toEqual({ tokens: [probabilities.indexOf(Math.max(...probabilities))], logProbabilities: [0] });
  });
});
