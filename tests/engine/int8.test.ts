import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit/math";
import { expect, onTestFinished, test, vi } from "vitest";
import { localEngine } from "../../lib/engine/engine.ts";
import { input, reshape } from "../../lib/engine/graph/ops.ts";
import { compile } from "../../lib/engine/graph/program.ts";
import { int8Matmul, quantizeMatrix, weightTypeFor } from "../../lib/engine/int8/matmul.ts";
import { baseTensors, splitFlat, trainableTensors } from "../../lib/engine/model/parameters.ts";
import { encodeSafetensors, readFlatTensors } from "../../lib/engine/model/safetensors.ts";
import { Sampler } from "../../lib/engine/sampling/sampler.ts";
import { Trainer } from "../../lib/engine/training/trainer.ts";
import { relativeError } from "../../scripts/bench/parity/error.ts";
import { RUNTIME, randomTokens, smallModel } from "../support/models.ts";

const WIDE = { hidden_size: 128, intermediate_size: 192, head_dim: 16 };
const LORA = { rank: 2, alpha: 1, layers: null };
const [plain, withOutliers, fullyTrained] = [smallModel(WIDE, LORA), smallModel(WIDE, LORA), smallModel(WIDE)];

/** The KL divergence that a GRPO step would log. */
async function loggedKl({ model, weights }, precision) {
  const [sampler, trainer] = [await Sampler.open(model, RUNTIME, precision), await Trainer.open(model, RUNTIME)];
  const requests = range(8).map((key) => ({ context: randomTokens(20, key % 2), key: [key], maxTokens: 40 }));
  const samples = await (await sampler.session(weights)).sample(requests, { temperature: 1, stopTokens: [], batch: 8 });
  const examples = requests.map(({ context }, index) => ({ completions: [{ context, ...samples[index] }], weight: 1 }));
  const { kl } = await trainer.gradient(weights, {
    examples,
    objective: { kind: "grpo", temperature: 1 },
    microBatchTokens: 999,
  });
  await Promise.all([sampler.release(), trainer.release()]);
  return kl;
}

test("the int8 sampler has a small KL from the trainer, and the exact one has none", async () => {
  const kl = await loggedKl(plain, "fast");
  expect(kl).toBeGreaterThan(1e-8);
  expect(kl).toBeLessThan(1e-3);
  expect(await loggedKl(plain, "exact")).toBeLessThan(1e-10);
});

test("an outlier channel 100 times the rest, and a row of zeros, leave the KL small", async () => {
  const specs = baseTensors(withOutliers.model.config);
  const base = readFlatTensors(withOutliers.model.weightsFile, specs);
  for (const { name, data, shape } of splitFlat(specs, base)) {
    if (name === "model.norm.weight") data[5] = 100;
    if (name === "lm_head.weight") for (const row of range(shape[0])) data[row * shape[1] + 5] /= 100;
    if (name.endsWith("up_proj.weight")) data.fill(0, 0, shape[1]);
    if (name === "model.embed_tokens.weight") data.fill(0, 0, shape[1]);
  }
  writeFileSync(withOutliers.model.weightsFile, encodeSafetensors(specs, base));
  expect(await loggedKl(withOutliers, "fast")).toBeLessThan(2e-3);
});

async function gradientOf({ model, weights }, runtime: object) {
  const trainer = await Trainer.open(model, { ...RUNTIME, ...runtime });
  const completions = [{ context: randomTokens(20), tokens: randomTokens(30, "reply") }];
  const batch = { examples: [{ completions, weight: 1 }], objective: { kind: "sft" }, microBatchTokens: 99 } as const;
  const { gradient } = await trainer.gradient(weights, batch);
  await trainer.release();
  return gradient as Float32Array;
}

test("the fast gradient is near the exact one, and keeps its bits with less memory or from the cache", async () => {
  vi.stubEnv("HOPSMITH_CACHE", plain.folder);
  onTestFinished(() => void vi.unstubAllEnvs());
  const cached = { ...plain, model: { ...plain.model, fingerprint: "hash" } };
  const folder = join(plain.folder, "int8", "hash");
  const written = () => readdirSync(folder, { recursive: true }).map((name) => statSync(join(folder, name)).ino);
  const fast = await gradientOf(cached, { precision: "fast" });
  const error = relativeError(fast, await gradientOf(plain, { precision: "exact" }));
  expect(error).toBeGreaterThan(1e-4);
  expect(error).toBeLessThan(0.1);
  const files = written();
  expect(await gradientOf(cached, { precision: "fast", memoryBytes: 1 })).toEqual(fast);
  expect(written()).toEqual(files);
});

async function productOf(x: Float32Array, weight: Float32Array, type) {
  const [rows, outputs] = [x.length / 64, weight.length / 64];
  const { matrix, scales } = quantizeMatrix(input("weight", [outputs, 64]), 32, type);
  const product = int8Matmul(input("x", [rows, 64]), 32)({ matrix, scales: reshape(scales, [outputs]) });
  const program = await compile({ product }, RUNTIME);
  const result = await program.run({ x: { data: x, dims: [rows, 64] }, weight: { data: weight, dims: [outputs, 64] } });
  await program.release();
  return result.product;
}

test.each([1, 20])("the largest weights and activations do not overflow a sum of 16 bits, in %i rows", async (rows) => {
  // A single channel is rotated into equal entries, so every weight and activation is as large as it may be.
  const spikes = new Float32Array(64 * rows).map((_, channel) => Number(channel % 32 === 0));
  for (const sum of await productOf(spikes, spikes, await weightTypeFor(RUNTIME))) expect(sum).toBeCloseTo(2, 1);
});

test("the weight type that suits this CPU gives the bits of unsigned weights", async () => {
  const [x, weight] = [Math.sin, Math.cos].map((wave) => new Float32Array(64 * 20).map((_, index) => wave(index ** 2)));
  expect(await productOf(x, weight, await weightTypeFor(RUNTIME))).toEqual(await productOf(x, weight, "uint8"));
});

test("trainable weights are never quantized", async () => {
  expect(await loggedKl(fullyTrained, "fast")).toBeLessThan(1e-9);
});

test("with little memory, the sampler and the trainer are swapped, and give the same weights", async () => {
  const { model, weightsFile, folder } = plain;
  async function twoSteps(memoryBytes: number) {
    const [engine, job] = [localEngine(), { model, runtime: { ...RUNTIME, memoryBytes } }];
    const [options, context] = [{ temperature: 1, stopTokens: [], batch: 1 }, [1, 2, 3]];
    let state = { weights: weightsFile, optimizer: null };
    for (const session of ["first", "second"]) {
      const requests = [{ context, key: [session], maxTokens: 5 }];
      const [sample] = await engine.sample({
        ...job,
        weights: state.weights,
        session,
        precision: "fast",
        options,
        requests,
      });
      const examples = [{ completions: [{ context, ...sample }], weight: 1 }];
      const batch = { examples, objective: { kind: "grpo", temperature: 1 }, microBatchTokens: 64 };
      const update = { learningRate: 0.01, weightDecay: 0, maxGradientNorm: 1 };
      ({ state } = await engine.train({ ...job, from: state, steps: [{ batch, update }], folder }));
    }
    return readFlatTensors(state.weights, trainableTensors(model));
  }
  const opened = vi.spyOn(Sampler, "open");
  const withAmpleMemory = await twoSteps(RUNTIME.memoryBytes);
  expect(opened).toHaveBeenCalledTimes(1);
  expect(await twoSteps(1)).toEqual(withAmpleMemory);
  expect(opened).toHaveBeenCalledTimes(3);
  expect(withAmpleMemory).not.toEqual(plain.weights);
});
