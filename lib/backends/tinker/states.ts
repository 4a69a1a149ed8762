// The files in the lake that name what a server stores, and the deletion of both.
import { randomUUID } from "node:crypto";
import { InputError } from "../../../schemas/errors.ts";
import { encodeStored, readStored, type Store } from "../../lake/store.ts";
import { type TinkerClient, TinkerError } from "./client.ts";
import { type RemoteModel, type StateKind, unloadModel } from "./model.ts";

interface StateRecord {
  /** As in tinker://MODEL/weights/NAME. */
  path: string;
}

export const newStateName = (): string => `hopsmith-${randomUUID()}`;

export const putRecord = (store: Store, key: string, path: string): Promise<void> =>
  store.put(key, encodeStored({ path } satisfies StateRecord));

/** Records what a model is about to save, and returns the name to save it under. */
export async function recordState(store: Store, key: string, model: RemoteModel, kind: StateKind): Promise<string> {
  const name = newStateName();
  await putRecord(store, key, model.pathOf(kind, name));
  return name;
}

export const findStatePath = async (store: Store, key: string): Promise<string | undefined> =>
  (await readStored<StateRecord>(store, key))?.path;

export async function statePath(store: Store, key: string): Promise<string> {
  const path = await findStatePath(store, key);
  if (path) return path;
  throw new InputError(`The checkpoint ${key} has been deleted from the lake.`);
}

export function parsePath(path: string): { modelId: string; route: string } {
  const [modelId, ...checkpoint] = path.replace("tinker://", "").split("/");
  return { modelId, route: `training_runs/${modelId}/checkpoints/${checkpoint.join("/")}` };
}

/** A state that is gone, or was never saved, counts as deleted. */
export async function deleteState(client: TinkerClient, path: string, signal?: AbortSignal): Promise<void> {
  const { modelId, route } = parsePath(path);
  const isPending = (): Promise<boolean> =>
    client.json(route, { method: "DELETE", signal }).then(
      () => false,
      (error) => {
        if (error instanceof TinkerError && (error.status === 404 || error.status === 425)) return error.status === 425;
        throw error;
      },
    );
  if (!(await isPending())) return;
  // SkyRL calls a save pending for ever if its model was gone first. After an unload, it has either run or never will.
  await unloadModel(client, modelId, { signal });
  await isPending();
}
