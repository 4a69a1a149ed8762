// From settings to a policy that this machine can train.
import { existsSync, statSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";
import { InputError } from "../../schemas/errors.ts";
import type { Settings } from "../../schemas/settings.ts";
import type { RuntimeOptions } from "../engine/graph/program.ts";
import { activationBytes, samplerBytes, trainerBytes } from "../engine/memory.ts";
import type { ModelConfig } from "../engine/model/config.ts";
import { type Lora, totalSize, trainableTensors } from "../engine/model/parameters.ts";
import { type FetchOptions, fetchModelFiles } from "./hub.ts";
import { collectModelFiles, type ModelFiles } from "./model-files.ts";

const GB = 2 ** 30;
/** A checkpoint file is one buffer of under 2 GB. */
const MOST_TRAINABLE = 500e6;

export const isFolder = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;

export function loraOf({ lora }: Settings): Lora | null {
  return lora.rank > 0 ? lora : null;
}

export function runtimeOf({ engine }: Pick<Settings, "engine">): RuntimeOptions {
  return {
    threads: engine.threads ?? availableParallelism(),
    device: engine.device,
    memoryBytes: engine.memoryGb
      ? engine.memoryGb * GB
      : Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY),
  };
}

/** An estimate of the least that the engine's peak can be, in bytes. */
export function memoryNeeded(config: ModelConfig, settings: Settings): number {
  const model = { config, lora: loraOf(settings) };
  const { engine, agent } = settings;
  const tokens = Math.max(engine.microBatchTokens, agent.maxTokens);
  const training = trainerBytes(model, engine.device) + activationBytes(model, tokens, agent.maxTokens, true);
  return training + samplerBytes(model, engine.samplingBatch * agent.maxTokens);
}

function assertFits(config: ModelConfig, settings: Settings): void {
  const { policy } = settings;
  const limit = runtimeOf(settings).memoryBytes;
  const needed = memoryNeeded(config, settings);
  if (needed > limit) {
    throw new InputError(
      `The policy ${policy} is too large for memory: it needs about ${(needed / GB).toFixed(1)} GB, and there are ${(limit / GB).toFixed(1)}. ` +
        "Use a smaller model or --policy tiny, or set a lower engine.samplingBatch.",
    );
  }
  if (totalSize(trainableTensors({ config, lora: loraOf(settings) })) > MOST_TRAINABLE) {
    throw new InputError(
      `The policy ${policy} has over 500 million weights to train, more than a checkpoint holds. Set lora.rank to 16 or so.`,
    );
  }
}

/** The files of a folder or hub policy. One that is unsupported or too large is refused before its weights are fetched. */
export function policyFiles(settings: Settings, onProgress?: FetchOptions["onProgress"]): Promise<ModelFiles> {
  const { policy } = settings;
  const accept = (config: ModelConfig): void => assertFits(config, settings);
  if (!isFolder(policy)) return fetchModelFiles(policy, { accept, onProgress });
  return collectModelFiles(
    policy,
    async (file) => (existsSync(join(policy, file)) ? join(policy, file) : undefined),
    accept,
  );
}
