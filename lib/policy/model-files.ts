// Finds and reads the files of a Hugging Face model.
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../schemas/errors.ts";
import type { RunPlan } from "../../schemas/run.ts";
import { findBaseTensors } from "../engine/model/checkpoint-layout.ts";
import { type ModelConfig, readModelConfig } from "../engine/model/config.ts";
import { hashFile, indexTensors, shardNames } from "../engine/model/safetensors.ts";
import { decodeText } from "../util/decode.ts";
import { tryParseJson } from "../util/json.ts";
import { ChatFormat, type ChatSettings } from "./chat-format.ts";

/** The local path of each file, by its name. */
export type ModelFiles = Record<string, string>;

export type PolicyPin = Pick<RunPlan, "policyCommit" | "policyFingerprint">;

export interface FoundModel {
  files: ModelFiles;
  /** The hub's commit, where the files come from one. */
  commit?: string;
}

export interface FetchOptions {
  /** The plan whose files are wanted. Without one, a hub model's latest are. */
  pin?: PolicyPin;
  /** Takes only the config, the tokenizer and the chat template. */
  withoutWeights?: boolean;
  /** Requires the weights, but downloads none, so the paths of a hub model's may not exist. */
  listWeightsOnly?: boolean;
  /** Sees the config before any large file is fetched, and throws to refuse it. */
  accept?: (config: ModelConfig) => void;
  onProgress?: (file: string, bytes: number, totalBytes: number) => void;
}

const SHARD_INDEX = "model.safetensors.index.json";
const GenerationConfig = z.object({ eos_token_id: z.union([z.int(), z.array(z.int())]).nullish() });

/** Git and editors on Windows change line endings, which a chat template would copy into every prompt. */
const readText = (path: string): string => decodeText(path, readFileSync(path)).replaceAll("\r\n", "\n");

export function readModelJson(path: string): object {
  const value = tryParseJson(readText(path));
  if (typeof value === "object" && value !== null) return value;
  throw new InputError(`${path} is not a JSON object. Fetch the model again.`);
}

/** Finds a model's files in a folder. `fetchFile` fetches a missing one, and says whether the model has it. */
export async function collectModelFiles(
  name: string,
  folder: string,
  { accept, withoutWeights }: FetchOptions = {},
  fetchFile?: (file: string) => Promise<boolean>,
): Promise<ModelFiles> {
  const files: ModelFiles = {};
  async function optional(file: string): Promise<boolean> {
    const path = join(folder, file);
    if (existsSync(path) || (await fetchFile?.(file))) files[file] = path;
    return file in files;
  }
  async function required(file: string): Promise<void> {
    if (await optional(file)) return;
    throw new InputError(
      `The policy ${name} has no ${file}. Name a Hugging Face model or folder with safetensors weights, or use --policy tiny.`,
    );
  }
  await required("config.json");
  // Without the weights, the architecture may be one that the engine lacks.
  const config = withoutWeights ? undefined : modelConfigOf(files, name);
  if (config) accept?.(config);
  for (const file of ["tokenizer.json", "tokenizer_config.json"]) await required(file);
  for (const file of ["generation_config.json", "chat_template.jinja"]) await optional(file);
  if (withoutWeights || (await optional("model.safetensors"))) return files;
  const shards = (await optional(SHARD_INDEX)) ? shardNames(files[SHARD_INDEX]) : ["model.safetensors"];
  for (const shard of shards) await required(shard);
  return files;
}

export function modelConfigOf(files: ModelFiles, name: string): ModelConfig {
  return readModelConfig(readModelJson(files["config.json"]), name);
}

export function weightShardsOf(files: ModelFiles): string[] {
  return Object.keys(files)
    .filter((name) => name.endsWith(".safetensors"))
    .map((name) => files[name]);
}

/** The file that `Model.weightsFile` names. */
export const weightsFileOf = (files: ModelFiles): string => files["model.safetensors"] ?? files[SHARD_INDEX];

/** Checks that the shards hold every tensor that the config implies. It reads only their headers. */
export function assertWeightsMatch(files: ModelFiles, name: string): void {
  findBaseTensors(indexTensors(weightShardsOf(files)), modelConfigOf(files, name));
}

export function chatFormatOf(files: ModelFiles, settings?: ChatSettings): ChatFormat {
  const { "generation_config.json": generation, "chat_template.jinja": template } = files;
  const stop = generation ? GenerationConfig.parse(readModelJson(generation)).eos_token_id : null;
  return new ChatFormat(
    {
      tokenizer: readModelJson(files["tokenizer.json"]),
      tokenizerConfig: readModelJson(files["tokenizer_config.json"]),
      template: template && readText(template),
      stopTokens: [stop ?? []].flat(),
    },
    settings,
  );
}

/** Hashes a model's files, since a checkpoint is valid only for the exact files that it was trained on. */
export async function fingerprintModelFiles(files: ModelFiles): Promise<string> {
  const hash = createHash("sha256");
  for (const name of Object.keys(files).sort()) await hashFile(files[name], hash.update(name));
  return hash.digest("hex");
}
