// Names, commits and prunes checkpoints, on any back end. A checkpoint's file is ignored until a commit names it.
import { posix } from "node:path";
import { difference } from "es-toolkit/array";
import type { Checkpoint } from "../../schemas/run.ts";
import { sha256 } from "../engine/engine.ts";
import type { Store } from "../lake/store.ts";
import type { BestCheckpoint } from "../runs/outputs.ts";
import type { Run, WorkOutput } from "../runs/run.ts";
import type { Backend } from "./backend.ts";

export const checkpointFolder = (folder: string): string => `checkpoints/${folder}/`;

/** The key holds the hash, so an attempt that lost a race cannot replace the winner's bytes. */
export const hashedKey = (folder: string, hash: string, name: string): string =>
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

const checkpointKeysIn = (result: unknown): string[] =>
  JSON.stringify(result ?? null).match(/(?<=")checkpoints\/[^"]+/g) ?? [];

/**
 * `Run.once` for work that saves a checkpoint. An attempt that loses the race deletes its own, since a server charges
 * for it. One that fails deletes nothing, because its commit may have landed: pruning or `gc` finds what it left.
 */
export async function commitCheckpoint<T>(
  run: Run,
  backend: Backend,
  key: string,
  work: () => Promise<WorkOutput<T>>,
): Promise<T> {
  let own: string[] = [];
  const committed = await run.once(key, async () => {
    const output = await work();
    own = checkpointKeysIn(output.result);
    return output;
  });
  await backend.delete(difference(own, checkpointKeysIn(committed)));
  return committed;
}

/** Deletes a checkpoint's whole folder, and so what other attempts and samplers left beside it. */
export async function pruneCheckpoint({ lake }: Run, backend: Backend, { weights }: Checkpoint): Promise<void> {
  await backend.delete(await lake.store.list(`${posix.dirname(weights)}/`));
}

const bestFolderOf = ({ id }: Run): string => `${id}/best`;

/**
 * Returns the better checkpoint, or the later if they tie or had different graders, whose scores do not compare. A new
 * best is copied, so that it survives pruning.
 */
export async function keepBestCheckpoint(
  run: Run,
  backend: Backend,
  earlier: BestCheckpoint | undefined,
  later: BestCheckpoint,
): Promise<BestCheckpoint> {
  const lead = earlier?.merits.map((score, index) => score - later.merits[index]).find((gap) => gap !== 0) ?? 0;
  if (earlier && earlier.grader === later.grader && lead > 0) return earlier;
  return { ...later, checkpoint: await backend.retain(later.checkpoint, `${bestFolderOf(run)}/${later.step}`) };
}

/** Deletes the copies before a committed best. Later ones stay, since this attempt may be a stale one. */
export async function deleteSupersededBest(run: Run, backend: Backend, { step }: BestCheckpoint): Promise<void> {
  const prefix = checkpointFolder(bestFolderOf(run));
  const keys = await run.lake.store.list(prefix);
  await backend.delete(keys.filter((key) => Number.parseInt(key.slice(prefix.length), 10) < step));
}
