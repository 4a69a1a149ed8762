import { range, sum } from "es-toolkit/math";
import { describe, expect, test } from "vitest";
import type { PolicyBatch, PreferenceBatch } from "../../../lib/backends/backend.ts";
import type { Completion, Objective } from "../../../lib/engine/training/micro-batches.ts";
import { randomStream } from "../../../lib/util/random.ts";
import { randomTokens } from "../../support/models.ts";
import { type AdapterState, runPass } from "../../support/tinker-model.ts";
import { chat, onStandIn, sftBatch, stepOf } from "./harness.ts";

function logprobsOf(state: AdapterState, { context, tokens }: Completion): number[] {
  const all = [...context, ...tokens];
  return runPass(state, all.slice(0, -1), all.slice(1)).slice(-tokens.length);
}

/** A truncated or a sequence-level ratio is a constant of the gradient, so it is taken at `fixed`. */
function policyFormula({ objective, examples }: PolicyBatch, state: AdapterState, fixed: AdapterState): number {
  const { ratio = "token", ratioCap = null } = objective.kind === "grpo" ? objective : { ratio: "none" };
  const gains = examples.map(({ completions, weight }) => {
    const sampled = completions.flatMap(({ logProbabilities = [] }) => logProbabilities);
    const [now, before] = [state, fixed].map((at) => completions.flatMap((turn) => logprobsOf(at, turn)));
    if (ratio === "none") return weight * sum(now);
    if (ratio === "sequence") return weight * Math.exp(sum(before) - sum(sampled)) * sum(now);
    const ratios = now.map((logprob, index) =>
      ratioCap && Math.exp(before[index] - sampled[index]) > ratioCap
        ? ratioCap * Math.exp(logprob - before[index])
        : Math.exp(Math.max(-20, Math.min(20, logprob - sampled[index]))),
    );
    return weight * sum(ratios);
  });
  return -sum(gains);
}

function preferenceFormula({ pairs }: PreferenceBatch, state: AdapterState): number {
  const losses = pairs.flatMap(({ orders, label }) =>
    orders.map((context, order) => {
      const [a, b] = ["A", "B"].map((side) => logprobsOf(state, { context, tokens: chat.encode(side) })[0]);
      const [chance, share] = [1 / (1 + Math.exp(b - a)), order === 0 ? label : 1 - label];
      return -(share * Math.log(chance) + (1 - share) * Math.log(1 - chance));
    }),
  );
  return sum(losses) / losses.length;
}

/** The sampler's log-probabilities are off by up to 1, and the first of each turn's by `firstError` more. */
function grpoBatch(state: AdapterState, options: Partial<Objective>, firstError = 0): PolicyBatch {
  const random = randomStream("sampler");
  const examples = sftBatch("grpo").examples.map(({ completions }, index) => ({
    weight: [0.3, -0.05, 0.11][index],
    completions: completions.map((turn) => ({
      ...turn,
      logProbabilities: logprobsOf(state, turn).map((value, at) => value + 2 * random() - 1 + (at ? 0 : firstError)),
    })),
  }));
  return { objective: { kind: "grpo", temperature: 1, ...options } as Objective, examples };
}

const PAIRS: PreferenceBatch = {
  pairs: [1, 0, 0.7].map((label, pair) => ({
    label,
    orders: [randomTokens(4 + pair, pair, 0), randomTokens(4 + pair, pair, 1)],
  })),
};

const BATCHES: Record<string, (state: AdapterState) => PolicyBatch | PreferenceBatch> = {
  SFT: () => sftBatch(1),
  "the preference loss": () => PAIRS,
  GRPO: (state) => grpoBatch(state, {}),
  "GRPO with a cap": (state) => grpoBatch(state, { ratioCap: 1.2 }),
  "GRPO with ratios past the clamp": (state) => grpoBatch(state, {}, -25),
  "GRPO with a sequence's ratio": (state) => grpoBatch(state, { ratio: "sequence" }),
  "GRPO with no ratio": (state) => grpoBatch(state, { ratio: "none" }),
};

// Megatron is sent the same losses as the hosted service.
describe.each(["hosted", "jax"] as const)("on the %s dialect", (dialect) => {
  test.each(Object.keys(BATCHES))("%s has its formula's loss and gradient, in chunks of unequal rows", async (name) => {
    const { server, backend, metered } = await onStandIn({ dialect, chunkLength: 3 });
    const job = { role: "policy", folder: "run/sft" } as const;
    const base = await backend.initialize("policy", "run/base");
    const { checkpoint: from } = await backend.train({ ...job, from: base, steps: [stepOf(sftBatch())] });
    const state = [...server.states.values()].at(-1) as AdapterState;
    const batch = BATCHES[name](state);
    const { steps, checkpoint } = await backend.train({ ...job, from, steps: [stepOf(batch)] });

    const lossAt = (at: AdapterState): number =>
      "pairs" in batch ? preferenceFormula(batch, at) : policyFormula(batch, at, state);
    expect(steps[0].loss / lossAt(state)).toBeCloseTo(1, 4);
    // Clamped ratios are large constants, whose rounding would drown the others' slope.
    const unclamped = (at: AdapterState): number =>
      name.includes("clamp") ? policyFormula(withoutFirstTokens(batch as PolicyBatch), at, state) : lossAt(at);
    for (const key of range(3)) {
      const random = randomStream("direction", key);
      const direction = state.weights.map(() => random() - 0.5);
      const [ahead, behind] = [1e-6, -1e-6].map((size) =>
        unclamped({ ...state, weights: state.weights.map((weight, index) => weight + size * direction[index]) }),
      );
      const slope = server.lastGradient.reduce((total, value, index) => total + value * direction[index], 0);
      expect(slope / ((ahead - behind) / 2e-6)).toBeCloseTo(1, 3);
    }
    expect(checkpoint.optimizer).toEqual({ updates: 2 });
    expect([...server.states.values()].at(-1)?.adam?.steps).toBe(2);
    expect(metered).toEqual(server.tokens);
  });
});

function withoutFirstTokens({ objective, examples }: PolicyBatch): PolicyBatch {
  const rest = ({ context, tokens: [first, ...tokens], logProbabilities = [] }: Completion): Completion[] =>
    tokens.length > 0 ? [{ context: [...context, first], tokens, logProbabilities: logProbabilities.slice(1) }] : [];
  return { objective, examples: examples.map((one) => ({ ...one, completions: one.completions.flatMap(rest) })) };
}

test("a step whose gradient is not finite is left out, and the steps around it count once", async () => {
  const { server, backend } = await onStandIn();
  const from = await backend.initialize("policy", "run/base");
  const broken = { ...sftBatch(), examples: sftBatch().examples.map((one) => ({ ...one, weight: Infinity })) };
  const train = (batches: PolicyBatch[]) =>
    backend.train({ role: "policy", from, folder: "run/sft", steps: batches.map((batch) => stepOf(batch)) });
  const { steps, checkpoint } = await train([sftBatch(0), broken, sftBatch(1)]);
  const sound = await train([sftBatch(0), sftBatch(1)]);
  expect(steps.map(({ skipped }) => skipped)).toEqual([false, true, false]);
  expect([checkpoint.optimizer, steps[2]]).toEqual([{ updates: 2 }, sound.steps[1]]);
  const [, afterSkip, afterSound] = server.states.values();
  expect(afterSkip).toEqual(afterSound);
});
