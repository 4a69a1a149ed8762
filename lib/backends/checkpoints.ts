// Saves, fetches and deletes checkpoint files in the lake. A file is ignored until a commit names it.
import { readFile } from "node:fs/promises";
import { compact } from "es-toolkit/array";
import type { Checkpoint } from "../../schemas/run.ts";
import { type StateFiles, sha256 } from "../engine/engine.ts";
import { startingWeights, type UntrainedModel } from "../engine/model/initialize.ts";
import { trainableTensors } from "../engine/model/parameters.ts";
import { encodeSafetensors, hashFile } from "../engine/model/safetensors.ts";
import { deleteAll, type Store } from "../lake/store.ts";
import type { BestCheckpoint } from "../runs/outputs.ts";
import type { Run } from "../runs/run.ts";

export const checkpointFolder = (folder: string): string => `checkpoints/${folder}/`;

/** The key holds the hash, so an attempt that lost a race cannot replace the winner's bytes. */
const hashedKey = (folder: string, hash: string, name: string): string =>
  `${checkpointFolder(folder)}${hash.slice(0, 16)}-${name}`;

export async function putContentAddressed(
  store: Store,
  folder: string,
  name: string,
  bytes: Uint8Array,
): Promise<{ key: string; hash: string }> {
  const hash = sha256(bytes);
  const key = hashedKey(folder, hash, name);
  await store.put(key, bytes);
  return { key, hash };
}

export async function saveWeights(store: Store, folder: string, bytes: Uint8Array): Promise<Checkpoint> {
  const { key, hash } = await putContentAddressed(store, folder, "weights.safetensors", bytes);
  return { weights: key, weightsSha256: hash, optimizer: null };
}

export function saveStartingWeights(
  store: Store,
  folder: string,
  model: UntrainedModel,
  seed: number,
): Promise<Checkpoint> {
  return saveWeights(store, folder, encodeSafetensors(trainableTensors(model), startingWeights(model, seed)));
}

/** Copies a checkpoint's weights, without optimizer state, so that they survive the pruning of the original. */
export async function copyWeights(store: Store, folder: string, weights: string): Promise<Checkpoint> {
  return saveWeights(store, folder, await readFile(await store.localPath(weights)));
}

/** Moves the engine's files into the lake. The engine has already hashed the weights. */
export async function saveCheckpoint(
  store: Store,
  folder: string,
  { weights, optimizer }: StateFiles,
  weightsSha256: string,
): Promise<Checkpoint> {
  async function save(name: string, file: string, hash?: string): Promise<string> {
    const key = hashedKey(folder, hash ?? (await hashFile(file)).digest("hex"), `${name}.safetensors`);
    await store.moveIn(key, file);
    return key;
  }
  const [weightsKey, firstMoment, secondMoment] = await Promise.all([
    save("weights", weights, weightsSha256),
    ...(optimizer ? [save("first-moment", optimizer.firstMoment), save("second-moment", optimizer.secondMoment)] : []),
  ]);
  return { weights: weightsKey, weightsSha256, optimizer: optimizer && { ...optimizer, firstMoment, secondMoment } };
}

const keysOf = ({ weights, optimizer }: Checkpoint): string[] =>
  compact([weights, optimizer?.firstMoment, optimizer?.secondMoment]);

export async function fetchCheckpoint(store: Store, checkpoint: Checkpoint): Promise<StateFiles> {
  const [weights, firstMoment, secondMoment] = await Promise.all(keysOf(checkpoint).map((key) => store.localPath(key)));
  return { weights, optimizer: checkpoint.optimizer && { ...checkpoint.optimizer, firstMoment, secondMoment } };
}

export async function deleteCheckpoint(store: Store, checkpoint: Checkpoint): Promise<void> {
  await Promise.all(keysOf(checkpoint).map((key) => store.delete(key)));
}

const bestFolderOf = ({ id }: Run): string => `${id}/best`;

/**
 * Returns the better checkpoint, or the later if they tie or had different graders, whose scores do not compare. A new
 * best is copied, so that it survives pruning.
 */
export async function keepBestCheckpoint(
  run: Run,
  earlier: BestCheckpoint | undefined,
  later: BestCheckpoint,
): Promise<BestCheckpoint> {
  const lead = earlier?.merits.map((score, index) => score - later.merits[index]).find((gap) => gap !== 0) ?? 0;
  if (earlier && earlier.grader === later.grader && lead > 0) return earlier;
  const checkpoint = await copyWeights(run.lake.store, `${bestFolderOf(run)}/${later.step}`, later.checkpoint.weights);
  return { ...later, checkpoint };
}

/** Deletes the copies before a committed best. Later ones stay, since this attempt may be a stale one. */
export async function deleteSupersededBest(run: Run, { step }: BestCheckpoint): Promise<void> {
  const prefix = checkpointFolder(bestFolderOf(run));
  const keys = await run.lake.store.list(prefix);
  const superseded = keys.filter((key) => Number.parseInt(key.slice(prefix.length), 10) < step);
  await deleteAll(run.lake.store, superseded);
}
