// The two remedies for the gap between sampler and trainer: routing replay, and bitwise arithmetic.
import { join } from "node:path";
import { range } from "es-toolkit/math";
import { describe, expect, test } from "vitest";
import { grpoSteps, referenceBatch, rolloutBatch } from "../../activities/training/grpo-step.ts";
import { readModelConfig } from "../../lib/engine/model/config.ts";
import { encodeExperts, expertsOfTurns, withoutRepeatedExperts } from "../../lib/engine/routing.ts";
import { Sampler } from "../../lib/engine/sampling/sampler.ts";
import { packMicroBatches } from "../../lib/engine/training/micro-batches.ts";
import { Trainer } from "../../lib/engine/training/trainer.ts";
import { modelKey } from "../../lib/runs/outputs.ts";
import { Settings } from "../../schemas/settings.ts";
import { smallPolicy, writeFiles } from "../../scripts/bench/export/fixtures.ts";
import { relativeError } from "../../scripts/bench/parity/error.ts";
import { openRoutingProbe } from "../../scripts/bench/parity/routing-probe.ts";
import { SMALL_CONFIGS } from "../../scripts/bench/small-configs.ts";
import { dependencies, newRun } from "../data/rubrics/fixtures.ts";
import { testLake } from "../lake/fixtures.ts";
import { RUNTIME, randomTokens, scratchFolder, smallModel } from "../support/models.ts";

const LORA = { rank: 2, alpha: 4, layers: null };
const TEMPERATURE = 0.8;
const moe = smallModel(
  { ...SMALL_CONFIGS.qwen3_moe, num_experts: 12, num_experts_per_tok: 3, norm_topk_prob: true },
  LORA,
);

/** Samples two turns of five rollouts, three at a time, and returns them as examples. */
async function rollOut({ model, weights }, precision, threads = 1) {
  const sampler = await Sampler.open(model, { ...RUNTIME, threads }, precision);
  const session = await sampler.session(weights);
  const examples = range(5).map((key) => ({ completions: [], weight: key - 1.5 }));
  let contexts = examples.map((_, key) => [...randomTokens(21, "system"), ...randomTokens(9, key >> 1)]);
  for (const turn of range(2)) {
    const requests = contexts.map((context, key) => ({ context, key: [key], maxTokens: 9 + 7 * key }));
    const options = { temperature: TEMPERATURE, stopTokens: [3], batch: 3, recordExperts: true };
    const samples = await session.sample(requests, options);
    for (const [key, sample] of samples.entries())
      examples[key].completions.push({ context: contexts[key], ...sample });
    contexts = contexts.map((context, key) => [...context, ...samples[key].tokens, ...randomTokens(5, turn, key)]);
  }
  await sampler.release();
  return examples;
}

async function gradientsOf({ model, weights }, precision, ...batches) {
  const trainer = await Trainer.open(model, { ...RUNTIME, precision });
  const results = [];
  for (const { examples, microBatchTokens = 4096 } of batches) {
    const objective = { kind: "grpo", temperature: TEMPERATURE };
    results.push(await trainer.gradient(weights, { examples, objective, microBatchTokens }));
  }
  await trainer.release();
  return results;
}

const mapTurns = (examples, change) => examples.map((each) => ({ ...each, completions: change(each.completions) }));
const withoutExperts = (examples) => mapTurns(examples, (turns) => turns.map(({ experts, ...turn }) => turn));

describe("routing replay", () => {
  const folder = scratchFolder();

  test("gives the trainer an inexact sampler's experts for every token, which narrows the gap", async () => {
    const examples = await rollOut(moe, "fast");
    const turns = examples.flatMap(({ completions }) => completions);
    const probe = await openRoutingProbe(moe.model, RUNTIME);
    expect(await probe.differing(moe.weights, turns, false)).toBeGreaterThan(0);
    expect(await probe.differing(moe.weights, turns, true)).toBe(0);
    await probe.release();

    const stored = mapTurns(examples, withoutRepeatedExperts);
    const [first, second] = stored[0].completions;
    expect(second.experts).toHaveLength(5 + second.tokens.length);
    expect(expertsOfTurns([first, second])).toEqual(turns.slice(0, 2).map(({ experts }) => experts));
    const [replayed, free] = await gradientsOf(
      moe,
      "exact",
      { examples: stored },
      { examples: withoutExperts(examples) },
    );
    expect(replayed.kl).toBeLessThan(free.kl);
  });

  test("shares a prefix only as far as its experts are the same", () => {
    const [usual, other] = [encodeExperts([1, 300]), encodeExperts([1, 2])];
    const examples = [usual, usual, other].map((middle) => ({
      completions: [{ context: [5, 6, 7], tokens: [8], experts: [usual, middle, usual] }],
      weight: 1,
    }));
    const [{ nodes }] = packMicroBatches(examples, 64);
    expect(nodes.map(({ token }) => token)).toEqual([5, 6, 7, 6, 7]);
  });

  test.each([true, false])(
    "set to %s, decides whether a step's examples come from the lake with experts",
    async (routingReplay) => {
      const experts = { model_type: "qwen3_moe", num_experts: 4, num_experts_per_tok: 2, moe_intermediate_size: 8 };
      const settings = {
        policy: await writeFiles(join(folder, "policy"), smallPolicy("qwen3", experts)),
        lora: { rank: 2 },
        agent: { format: "compact", maxTurnTokens: 12, maxTokens: 1024 },
        sft: { enabled: false },
        grpo: { steps: 1, prompts: 1, groupSize: 3, references: 1, routingReplay },
        reward: { penalties: "flat" },
        engine: { threads: 1 },
      };
      const run = await newRun(await testLake(), [], settings, { command: "train", stages: ["grpo"] });
      const backend = await dependencies.backend(run);
      await run.once(modelKey("base"), async () => ({ result: await backend.initialize("policy", `${run.id}/base`) }));
      const row = { id: "q", dataset: "atlas", question: "Where is Oslo?", answer: "Norway", aliases: [] };
      await run.once("grpo/plan", async () => ({ result: [{ kind: "question", row }] }));
      await referenceBatch(dependencies, run, 0);
      await rolloutBatch(dependencies, run, 0, 0, 0);
      await run.once("grpo/scores/0", async () => ({
        result: [[1, -0.5, -0.5].map((advantage) => ({ advantage, base: 0 }))],
      }));

      const [{ batch }] = (await grpoSteps(dependencies, run, 0)).steps;
      const [{ nodes }] = packMicroBatches(batch.groups.flat(), 4096);
      expect(nodes.length).toBeGreaterThan(20);
      expect(new Set(nodes.map(({ experts }) => experts !== undefined))).toEqual(new Set([routingReplay]));
    },
  );
});

describe("engine.precision: bitwise", () => {
  const dense = smallModel({ model_type: "qwen2", hidden_size: 136, intermediate_size: 300 });

  test.each([
    ["experts with LoRA", moe],
    ["a dense model that trains every weight", dense],
  ])("makes every ratio 1 for %s, whatever the batches and threads, and keeps the gradient", async (_, small) => {
    const examples = withoutExperts(await rollOut(small, "bitwise", 2));
    const [whole, cut] = await gradientsOf(small, "bitwise", { examples }, { examples, microBatchTokens: 1 });
    expect([whole.kl, cut.kl]).toEqual([0, 0]);
    const [exact] = await gradientsOf(small, "exact", { examples });
    expect(exact.kl).toBeGreaterThan(0);
    expect(relativeError(whole.gradient, exact.gradient)).toBeLessThan(1e-3);
  });

  test("is refused for Gated DeltaNet, for a GPU and beside another sampler", async () => {
    const hybrid = { ...moe.model, config: readModelConfig(SMALL_CONFIGS.qwen3_5, "hybrid") };
    await expect(Sampler.open(hybrid, RUNTIME, "bitwise")).rejects.toThrow("Gated DeltaNet");
    await expect(Sampler.open(moe.model, { ...RUNTIME, device: "cuda" }, "bitwise")).rejects.toThrow("engine.device");
    for (const engine of [{ sampler: "fast" }, { vllm: { url: "http://127.0.0.1:8000/v1" } }])
      expect(() => Settings.parse({ engine: { precision: "bitwise", ...engine } })).toThrow("bitwise");
  });
});
