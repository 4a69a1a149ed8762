// Checks a device with real work. Loading a graph proves little: cuDNN, for one, is loaded only when a kernel needs it.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { range } from "es-toolkit/math";
import { withTempDir } from "../util/temp-dir.ts";
import type { Engine, EngineJob } from "./jobs.ts";
import { readModelConfig } from "./model/config.ts";
import { randomWeights } from "./model/initialize.ts";
import { baseTensors, type Model, trainableTensors } from "./model/parameters.ts";
import { encodeSafetensors } from "./model/safetensors.ts";

const SHAPE = {
  model_type: "llama",
  vocab_size: 32,
  hidden_size: 16,
  intermediate_size: 32,
  num_hidden_layers: 1,
  num_attention_heads: 2,
};
const PROMPT = range(8);
const UPDATE = { learningRate: 1e-3, weightDecay: 0, maxGradientNorm: 1 };
const TOLERANCE = 0.01;

/** Samples a reply from a small random model, and takes an SFT step. Returns figures that any device should repeat. */
async function sampleAndTrain(engine: Engine, job: EngineJob, weights: string, folder: string): Promise<number[]> {
  const [{ tokens, logProbabilities }] = await engine.sample({
    ...job,
    weights,
    precision: "exact",
    session: `${folder} ${job.runtime.device}`,
    requests: [{ context: PROMPT, key: [], maxTokens: 2 }],
    options: { temperature: 1, stopTokens: [], batch: 1 },
  });
  const examples = [{ completions: [{ context: PROMPT, tokens }], weight: 1 }];
  const step = { batch: { examples, objective: { kind: "sft" }, microBatchTokens: 64 }, update: UPDATE } as const;
  const { steps } = await engine.train({ ...job, from: { weights, optimizer: null }, steps: [step, step], folder });
  return [...logProbabilities, ...steps.flatMap(({ loss, gradientNorm }) => [loss, gradientNorm])];
}

export function checkDevice(engine: Engine, runtime: EngineJob["runtime"]): Promise<void> {
  return withTempDir(async (folder) => {
    const config = readModelConfig(SHAPE, "of the device check");
    const model: Model = { config, weightsFile: join(folder, "base"), lora: { rank: 2, alpha: 4, layers: null } };
    const weights = join(folder, "adapter");
    await writeFile(
      model.weightsFile,
      encodeSafetensors(baseTensors(config), randomWeights({ config, lora: null }, 0)),
    );
    await writeFile(weights, encodeSafetensors(trainableTensors(model), randomWeights(model, 0)));
    const actual = await sampleAndTrain(engine, { model, runtime }, weights, folder);
    if (runtime.device === "cpu") return;
    const expected = await sampleAndTrain(engine, { model, runtime: { ...runtime, device: "cpu" } }, weights, folder);
    if (!expected.every((figure, index) => Math.abs(actual[index] / figure - 1) <= TOLERANCE))
      throw new Error(`A training step on ${runtime.device} gives other results than on the CPU. Update its driver.`);
  });
}
