// What every back end must do. The server is the stand-in for the hosted service. To use a real one, such as SkyRL,
// set HOPSMITH_TEST_BACKEND_URL, and HOPSMITH_TEST_POLICY to the folder or the hub name of the model that it serves.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { mean, range, sum } from "es-toolkit/math";
import { afterAll, describe, expect, test } from "vitest";
import type { ModelRole, PolicyBatch, TrainingStep } from "../../lib/backends/backend.ts";
import { checkpointFolder, commitCheckpoint, pruneCheckpoint } from "../../lib/backends/checkpoints.ts";
import { openBackend } from "../../lib/backends/open.ts";
import { loadPolicyOutline } from "../../lib/backends/policy.ts";
import { closeIdleModels } from "../../lib/backends/tinker/pool.ts";
import { encodeBothOrders } from "../../lib/data/preferences/comparison.ts";
import { randomWeights } from "../../lib/engine/model/initialize.ts";
import { baseTensors } from "../../lib/engine/model/parameters.ts";
import { encodeSafetensors, indexTensors } from "../../lib/engine/model/safetensors.ts";
import type { Completion } from "../../lib/engine/training/micro-batches.ts";
import { openLake } from "../../lib/lake/lake.ts";
import { loadSettings } from "../../lib/planning/settings.ts";
import { modelConfigOf } from "../../lib/policy/model-files.ts";
import { Run } from "../../lib/runs/run.ts";
import { message } from "../../schemas/messages.ts";
import type { Checkpoint } from "../../schemas/run.ts";
import { LakeSettings } from "../../schemas/settings-data.ts";
import { scratchFolder } from "../support/models.ts";
import { STAND_IN_MODEL, startTinkerServer, writeStandInPolicy } from "../support/tinker-server.ts";

const { HOPSMITH_TEST_BACKEND_URL: realUrl, HOPSMITH_TEST_POLICY: realPolicy } = process.env;
const folder = scratchFolder();
const policy = writeStandInPolicy(join(folder, "policy"));
const config = modelConfigOf({ "config.json": join(policy, "config.json") }, policy);
const base = encodeSafetensors(baseTensors(config), randomWeights({ config, lora: null }, 0));
writeFileSync(join(policy, "model.safetensors"), base);

const standIn = await startTinkerServer();
afterAll(() => closeIdleModels().finally(() => standIn.close()));
const BACKENDS = {
  local: { policy, engine: { threads: 1, precision: "exact" } },
  tinker: realUrl
    ? { policy: realPolicy, backend: { kind: "tinker", url: realUrl, paid: false } }
    : { policy, backend: { kind: "tinker", url: standIn.url, model: STAND_IN_MODEL } },
};
const lake = await openLake(LakeSettings.parse({ url: join(folder, "lake") }), folder);
afterAll(() => lake.close());
/** A real server may compute in 16 bits. */
const TOLERANCE = realUrl ? 0.05 : 1e-3;
const UPDATE = { learningRate: 0.003, weightDecay: 0, maxGradientNorm: null };

function expectClose(actual: number[], expected: number[]): void {
  expect(actual).toHaveLength(expected.length);
  expect(Math.max(...actual.map((value, index) => Math.abs(value - expected[index])))).toBeLessThan(TOLERANCE);
}

describe.each(Object.entries(BACKENDS))("the %s back end", async (kind, given) => {
  const run = Run.unstored(lake, kind, loadSettings({ folder, fileCopy: { ...given, lora: { rank: 8 } } }));
  const outline = await loadPolicyOutline(run);
  const { chat } = outline;
  const backend = await openBackend(run, run, { outline: async () => outline });
  let made = 0;
  const newFolder = () => `${run.id}/${made++}`;
  const start = await backend.initialize("policy", newFolder());

  const turn = (context: string, text: string): Completion => ({
    context: chat.encode(context),
    tokens: chat.encode(text),
  });
  const opening = turn("Who painted it?", " I search");
  // The second example has two turns, and the second of those continues the first.
  const reply = {
    context: [...opening.context, ...opening.tokens, ...chat.encode(" Voss")],
    tokens: chat.encode(" Ada Voss"),
  };
  const examples = [
    { completions: [turn("Where?", " Oslo")], weight: 0.1 },
    { completions: [opening, reply], weight: 0.03 },
  ];
  const turns = examples.flatMap(({ completions }) => completions);
  const sft: PolicyBatch = { objective: { kind: "sft" }, examples };
  const logprobsOf = async (checkpoint: Checkpoint) => (await backend.logprobs(checkpoint, turns)).flat();

  function train(from: Checkpoint, batches: TrainingStep["batch"][], role: ModelRole = "policy", update = UPDATE) {
    return backend.train({
      role,
      from,
      steps: batches.map((batch) => ({ batch, update })),
      folder: newFolder(),
    });
  }

  // SkyRL compiles each shape of request, so every one has one stop token.
  const rareStop = chat.encode("^").slice(-1);
  function sample(checkpoint: Checkpoint, { stopTokens = rareStop, temperature = 1 } = {}) {
    const requests = range(4).map((key) => ({ context: opening.context, key: [key], maxTokens: 6 }));
    return backend.withSampler(checkpoint, "training", (sampler) =>
      sampler.sample(requests, { temperature, stopTokens, batch: 4 }),
    );
  }

  test("passes its own check", () => expect(backend.check()).resolves.toBeUndefined());

  test("reports SFT's weighted loss, lowers it, and leaves the checkpoint that it began from as it was", async () => {
    const before = await backend.logprobs(start, turns);
    expect(before.map(({ length }) => length)).toEqual(turns.map(({ tokens }) => tokens.length));
    const { checkpoint, steps } = await train(start, [sft, sft]);
    expectClose([steps[0].loss], [-0.1 * sum(before[0]) - 0.03 * sum([...before[1], ...before[2]])]);
    expect(steps[0]).toMatchObject({ tokens: before.flat().length, skipped: false, kl: null });
    expect(steps[1].loss).toBeLessThan(steps[0].loss);
    expect(checkpoint).toMatchObject({ weightsSha256: steps[1].weightsSha256, optimizer: { updates: 2 } });
    expect(new Set([start, ...steps].map(({ weightsSha256 }) => weightsSha256)).size).toBe(3);
    expect(sum(await logprobsOf(checkpoint))).toBeGreaterThan(sum(before.flat()));
    expectClose(await logprobsOf(start), before.flat());
  });

  test("ends the same with or without a checkpoint between steps, unless the optimizer is left behind", async () => {
    const other = { ...sft, examples: examples.slice(0, 1) };
    const whole = (await train(start, [sft, sft, other])).checkpoint;
    const half = (await train(start, [sft, sft])).checkpoint;
    const resumed = (await train(half, [other])).checkpoint;
    const restarted = (await train({ ...half, optimizer: null }, [other])).checkpoint;
    expect(resumed.weightsSha256).toBe(whole.weightsSha256);
    const [expected, actual, fresh] = await Promise.all([whole, resumed, restarted].map(logprobsOf));
    expectClose(actual, expected);
    const gapOf = (values: number[]) => mean(values.map((value, index) => Math.abs(value - expected[index])));
    expect(gapOf(fresh)).toBeGreaterThan(10 * gapOf(actual));
    expect(restarted.optimizer?.updates).toBe(1);
  });

  test("samples by its keys, with the trainer's log-probabilities, up to a limit or a stop token", async () => {
    const { checkpoint } = await train(start, [sft]);
    const samples = await sample(checkpoint);
    expect(samples.map(({ tokens }) => tokens.length)).toEqual([6, 6, 6, 6]);
    expect(new Set(samples.map(({ tokens }) => tokens.join())).size).toBeGreaterThan(1);
    const scored = await backend.logprobs(
      checkpoint,
      samples.map(({ tokens }) => ({ context: opening.context, tokens })),
    );
    expectClose(
      samples.flatMap(({ logProbabilities }) => logProbabilities),
      scored.flat(),
    );
    const { tokens } = samples[0];
    const [stopped] = await sample(checkpoint, { stopTokens: [tokens[2]] });
    expect(stopped.tokens).toEqual(tokens.slice(0, tokens.indexOf(tokens[2]) + 1));
    expect(new Set((await sample(checkpoint, { temperature: 0 })).map((one) => one.tokens.join())).size).toBe(1);
  });

  test("moves toward the rollout with the advantage, at an importance ratio of 1", async () => {
    const [won, lost] = (await sample(start)).map((drawn) => ({ context: opening.context, ...drawn }));
    const weighted = [
      { completions: [won], weight: 0.1 },
      { completions: [lost], weight: -0.05 },
    ];
    const { checkpoint, steps } = await train(start, [
      { objective: { kind: "grpo", temperature: 1 }, examples: weighted },
    ]);
    expectClose([steps[0].loss, Number(steps[0].kl)], [-6 * (0.1 - 0.05), 0]);
    const objectiveOf = ([first, second]: number[][]) => 0.1 * sum(first) - 0.05 * sum(second);
    expect(objectiveOf(await backend.logprobs(checkpoint, [won, lost]))).toBeGreaterThan(
      objectiveOf([won.logProbabilities, lost.logProbabilities]),
    );
  });

  test("trains a preference model on the Bradley-Terry loss in both orders", async () => {
    const pairs = ["Oslo", "It is in Oslo"].map((better, index) => {
      const pair = { messages: [message("user", "Where?")], response_a: better, response_b: "no" };
      return { orders: encodeBothOrders(chat, pair, 64) as [number[], number[]], label: [1, 0.8][index] };
    });
    async function lossOf(checkpoint: Checkpoint) {
      const margins = await backend.margins(
        checkpoint,
        pairs.flatMap(({ orders }) => orders),
      );
      const labels = pairs.flatMap(({ label }) => [label, 1 - label]);
      return mean(margins.map((margin, index) => Math.log1p(Math.exp(margin)) - labels[index] * margin));
    }
    const untrained = await backend.initialize("preference", newFolder());
    // The two orders pull against each other, so a larger step overshoots on a model with sharp logits.
    const update = { ...UPDATE, learningRate: UPDATE.learningRate / 10 };
    const { checkpoint, steps } = await train(untrained, Array(4).fill({ pairs }), "preference", update);
    expectClose([steps[0].loss], [await lossOf(untrained)]);
    expect(await lossOf(checkpoint)).toBeLessThan(steps[0].loss);
  });

  test("keeps a frozen checkpoint apart from the training that overlaps its sampling", async () => {
    const [expected, alone] = [await sample(start), await train(start, [sft, sft])];
    const [early, beside, late] = await Promise.all([sample(start), train(start, [sft, sft]), sample(start)]);
    for (const samples of [early, late, await sample(start)])
      expect(samples.map(({ tokens }) => tokens)).toEqual(expected.map(({ tokens }) => tokens));
    expectClose(await logprobsOf(beside.checkpoint), await logprobsOf(alone.checkpoint));
  });

  test("a retained copy and a skipped step keep the weights, and outlive the original", async () => {
    const { checkpoint } = await train(start, [sft]);
    const expected = await logprobsOf(checkpoint);
    const copy = await backend.retain(checkpoint, newFolder());
    const skipped = await train(checkpoint, [{ objective: { kind: "grpo", temperature: 1 }, examples: [] }]);
    expect(skipped.steps).toMatchObject([{ skipped: true, tokens: 0 }]);
    expect([copy.optimizer, skipped.checkpoint.optimizer?.updates]).toEqual([null, 1]);
    await pruneCheckpoint(run, backend, checkpoint);
    await backend.delete([checkpoint.weights]);
    await expect(logprobsOf(checkpoint)).rejects.toThrow(checkpoint.weights);
    for (const kept of [copy, skipped.checkpoint]) {
      expect(kept.weightsSha256).toBe(checkpoint.weightsSha256);
      expectClose(await logprobsOf(kept), expected);
    }
  });

  test("of two attempts that race, one checkpoint is left, and it is the committed one", async () => {
    const [raced, bothTrained] = [newFolder(), [] as (() => void)[]];
    const attempt = () =>
      commitCheckpoint(run, backend, "raced", async () => {
        const steps = [{ batch: sft, update: UPDATE }];
        const { checkpoint } = await backend.train({ role: "policy", from: start, steps, folder: raced });
        await new Promise<void>((resolve) => {
          if (bothTrained.push(resolve) === 2) for (const release of bothTrained) release();
        });
        return { result: checkpoint };
      });
    const [first, second] = await Promise.all([attempt(), attempt()]);
    expect(second).toEqual(first);
    const keys = await lake.store.list(checkpointFolder(raced));
    expect(keys.filter((key) => key.includes("-weights."))).toEqual([first.weights]);
    expect((await train(first, [sft])).checkpoint.optimizer?.updates).toBe(2);
  });

  test("exports an adapter that names its base model, its rank and its modules", async () => {
    const out = join(folder, kind);
    await backend.exportAdapter((await train(start, [sft])).checkpoint, out, { name: "acme/base" });
    const adapter = JSON.parse(readFileSync(join(out, "adapter_config.json"), "utf8"));
    expect(adapter).toMatchObject({ peft_type: "LORA", base_model_name_or_path: "acme/base", r: 8 });
    const names = [...indexTensors([join(out, "adapter_model.safetensors")]).keys()];
    expect(new Set(adapter.target_modules)).toEqual(new Set(names.map((name) => name.split(".").at(-3))));
  });

  test("deleting a run's files leaves nothing in the lake or on the server", async () => {
    await backend.delete(await lake.store.list(checkpointFolder(run.id)));
    expect(await lake.store.list(checkpointFolder(run.id))).toEqual([]);
    if (kind === "tinker" && !realUrl) expect([...standIn.states.keys()]).toEqual([]);
  });
});
