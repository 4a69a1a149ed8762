// What the parity fixtures do not reach: the sampler's recurrent states, long trees, and many experts.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { range, sum } from "es-toolkit/math";
import { describe, expect, test } from "vitest";
import { reachableValues } from "../../lib/engine/graph/onnx.ts";
import { separateParts } from "../../lib/engine/model/checkpoint-layout.ts";
import { baseTensors, splitFlat } from "../../lib/engine/model/parameters.ts";
import { encodeSafetensors, readFlatTensors } from "../../lib/engine/model/safetensors.ts";
import { Sampler } from "../../lib/engine/sampling/sampler.ts";
import { lossGraph } from "../../lib/engine/training/loss.ts";
import { Trainer } from "../../lib/engine/training/trainer.ts";
import { relativeError } from "../../scripts/bench/parity/error.ts";
import { SMALL_CONFIGS } from "../../scripts/bench/small-configs.ts";
import { RUNTIME, randomTokens, smallModel } from "../support/models.ts";

const LORA = { rank: 2, alpha: 4, layers: null };
const OPTIONS = { temperature: 1, stopTokens: [3, 9], batch: 4 };
const SYSTEM = randomTokens(70, "system");
const grpo = (examples, microBatchTokens = 4096) => ({
  examples,
  objective: { kind: "grpo", temperature: 1 },
  microBatchTokens,
});

describe("Gated DeltaNet with experts", () => {
  const { model, weights } = smallModel(SMALL_CONFIGS.qwen3_5_moe, LORA);

  /** Two groups of three rollouts of three turns, and the number of tokens that each turn computed in prefill. */
  async function rollOut(nextContext: (context: number[], reply: number[], key: string) => number[]) {
    const sampler = await Sampler.open(model, RUNTIME, "exact");
    const { run } = sampler.program;
    const prefilled: number[] = [];
    sampler.program.run = (feeds, wanted) => {
      if (feeds.stopTokens.length === 1) prefilled[prefilled.length - 1] += feeds.tokens.data.length;
      return run(feeds, wanted);
    };
    const session = await sampler.session(weights);
    let contexts = range(6).map((key) => [...SYSTEM, key < 3 ? 0 : 1, ...randomTokens(9, key < 3 ? "a" : "b")]);
    const examples = contexts.map((_, key) => ({ completions: [], weight: key - 2.5 }));
    for (const turn of range(3)) {
      prefilled.push(0);
      const samples = await session.sample(
        contexts.map((context, key) => ({ context, key: [key], maxTokens: 40 })),
        OPTIONS,
      );
      for (const [key, sample] of samples.entries())
        examples[key].completions.push({ context: contexts[key], ...sample });
      contexts = contexts.map((context, key) => nextContext(context, samples[key].tokens, `${turn} ${key}`));
    }
    await sampler.release();
    return { examples, prefilled };
  }

  test("a later turn goes on from the state where its reply stopped, and a tree gives its sequences' gradient", async () => {
    const { examples, prefilled } = await rollOut((context, reply, key) => [
      ...context,
      ...reply,
      ...randomTokens(11, key),
    ]);
    expect(new Set(examples.map(({ completions }) => completions[0].tokens.length)).size).toBeGreaterThan(2);
    expect(prefilled).toEqual([70 + 2 * 9, 6 * 11, 6 * 11]);

    const trainer = await Trainer.open(model, RUNTIME);
    const tree = await trainer.gradient(weights, grpo(examples));
    const apart = [];
    for (const example of examples) apart.push((await trainer.gradient(weights, grpo([example]))).gradient);
    await trainer.release();
    expect(tree.kl).toBeLessThan(1e-10);
    expect(
      relativeError(
        tree.gradient,
        apart[0].map((_, index) => sum(apart.map((each) => each[index]))),
      ),
    ).toBeLessThan(1e-4);
  });

  test("a context that rewrites its past is recomputed from the nearest fork", async () => {
    const { examples, prefilled } = await rollOut((context, _, key) => [
      ...context.slice(0, -4),
      ...randomTokens(11, key),
    ]);
    expect(prefilled[1]).toBeLessThanOrEqual(2 * 6 + 6 * 10);
    const trainer = await Trainer.open(model, RUNTIME);
    expect((await trainer.gradient(weights, grpo(examples))).kl).toBeLessThan(1e-10);
    await trainer.release();
  });
});

describe("experts", () => {
  const sized = (num_experts: number) =>
    smallModel({ ...SMALL_CONFIGS.qwen3_moe, num_hidden_layers: 1, mlp_only_layers: [], num_experts }, LORA);
  const [few, many] = [sized(4), sized(256)];

  test("the graph is no larger for 256 than for 4", () => {
    const operators = ({ model }) => reachableValues(lossGraph(model)).filter(({ node }) => node.kind === "operator");
    expect(operators(many).length).toBe(operators(few).length);
  });

  test("stored one by one, over several shards, they give the stack's gradient", async () => {
    const { model, weights, folder } = many;
    const specs = baseTensors(model.config);
    const tensors = splitFlat(specs.flatMap(separateParts), readFlatTensors(model.weightsFile, specs));
    const shards = [tensors.slice(0, 301), tensors.slice(301)].map((part, index) => {
      const sorted = part.toSorted((a, b) => a.name.localeCompare(b.name));
      writeFileSync(
        join(folder, `${index}.safetensors`),
        encodeSafetensors(sorted, Float32Array.from(sorted.flatMap(({ data }) => [...data]))),
      );
      return part.map(({ name }) => [name, `${index}.safetensors`]);
    });
    const index = join(folder, "model.safetensors.index.json");
    writeFileSync(index, JSON.stringify({ weight_map: Object.fromEntries(shards.flat()) }));
    const gradients = [];
    for (const weightsFile of [model.weightsFile, index]) {
      const trainer = await Trainer.open({ ...model, weightsFile }, RUNTIME);
      const examples = [{ completions: [{ context: [1], tokens: SYSTEM }], weight: 1 }];
      gradients.push((await trainer.gradient(weights, { ...grpo(examples), objective: { kind: "sft" } })).gradient);
      await trainer.release();
    }
    expect(relativeError(gradients[1], gradients[0])).toBe(0);
  });
});
