// Resolves the settings to a policy's files and runtime, and refuses a policy that does not fit in memory.
import { statSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { isAbsolute, relative, resolve, sep } from "node:path";
import { InputError } from "../../schemas/errors.ts";
import { type Settings, TINY } from "../../schemas/settings.ts";
import type { RuntimeOptions } from "../engine/graph/program.ts";
import { activationBytes, bitwiseBytes, samplerBytes, swapsSamplerAndTrainer, trainerBytes } from "../engine/memory.ts";
import { assertBitwiseSupported, type ModelConfig } from "../engine/model/config.ts";
import { countParameters, type Lora, type ModelLayout, trainableTensors } from "../engine/model/parameters.ts";
import { maxMicroBatchTokens } from "../engine/training/micro-batches.ts";
import { collectModelFiles, type FetchOptions, type FoundModel } from "./model-files.ts";

const GB = 2 ** 30;
/** A checkpoint file is one buffer of under 2 GB. */
const MAX_TRAINABLE_PARAMETERS = 500e6;

export const isFolder = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;

/** Normalizes a policy folder's path. Inside the project it is relative, so that the project can move. */
export function policyName(policy: string, project: string): string {
  const folder = resolve(project, policy);
  if (policy === TINY || !isFolder(folder)) return policy;
  const path = relative(project, folder);
  return path.split(sep)[0] === ".." || isAbsolute(path) ? folder : `./${path}`;
}

export function loraOf({ lora }: Settings): Lora | null {
  return lora.rank > 0 ? lora : null;
}

export function runtimeOf({ engine }: Pick<Settings, "engine">): RuntimeOptions {
  return {
    threads: engine.threads ?? availableParallelism(),
    device: engine.device,
    precision: engine.precision,
    memoryBytes: engine.memoryGb ? engine.memoryGb * GB : Math.min(totalmem(), process.constrainedMemory() || Infinity),
  };
}

/** Estimates the engine's peak bytes, with every trajectory at its longest and the most activation checkpointing. */
function memoryNeeded(model: ModelLayout, settings: Settings): number {
  const { engine, agent, grpo, rubrics } = settings;
  const tokens = maxMicroBatchTokens(engine.microBatchTokens, agent.maxTokens);
  const training =
    trainerBytes(model, engine.device) + activationBytes(model, { tokens, depth: agent.maxTokens }, "inputs");
  const group = Math.max(grpo.groupSize, grpo.references ?? 0, rubrics.samples);
  const rollouts = Math.max(engine.vllm.url === null ? grpo.groupsPerActivity * group : 0, settings.eval.batch);
  // The KV cache holds all rollouts of an activity, and those being decoded are gathered into a second copy.
  const sampling = samplerBytes(
    model,
    (rollouts + Math.min(rollouts, engine.samplingBatch)) * agent.maxTokens,
    rollouts,
  );
  const peak = swapsSamplerAndTrainer(model, runtimeOf(settings)) ? Math.max(training, sampling) : training + sampling;
  return peak + (engine.precision === "bitwise" ? 2 * bitwiseBytes(model) : 0);
}

function assertFits(model: ModelLayout, settings: Settings): void {
  const { policy, engine } = settings;
  if (engine.precision === "bitwise") assertBitwiseSupported(model.config, engine.device);
  const limit = runtimeOf(settings).memoryBytes;
  const needed = memoryNeeded(model, settings);
  if (needed > limit) {
    throw new InputError(
      `The policy ${policy} is too large for memory: it needs about ${(needed / GB).toFixed(1)} GB, and there are ${(limit / GB).toFixed(1)}. ` +
        "Use a smaller model, --policy tiny or --set preset=small, or lower agent.maxTokens, grpo.groupsPerActivity, eval.batch and engine.samplingBatch.",
    );
  }
  if (countParameters(trainableTensors(model)) > MAX_TRAINABLE_PARAMETERS) {
    const fewer = model.lora ? "Lower lora.rank or lora.layers." : "Set lora.rank to 16 or so.";
    throw new InputError(
      `The policy ${policy} has over 500 million weights to train, more than a checkpoint holds. ${fewer}`,
    );
  }
}

/** Finds the files of a folder, or else of a hub model. */
export async function findModel(policy: string, project: string, options: FetchOptions): Promise<FoundModel> {
  const folder = resolve(project, policy);
  if (isFolder(folder)) return { files: await collectModelFiles(policy, folder, options) };
  // The hub's library is slow to load.
  return (await import("./hub/cache.ts")).fetchModelFiles(policy, options);
}

/** Like `findModel`, but refuses an oversized policy, before its weights download. */
export function resolvePolicy(settings: Settings, project = ".", options: FetchOptions = {}): Promise<FoundModel> {
  const accept = (config: ModelConfig): void => assertFits({ config, lora: loraOf(settings) }, settings);
  return findModel(settings.policy, project, { ...options, accept });
}
