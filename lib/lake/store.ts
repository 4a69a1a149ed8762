// The object store's interface, its rules for keys, and helpers for the versioned JSON objects that it holds.

import pLimit from "p-limit";
import { z } from "zod";
import { InputError } from "../../schemas/errors.ts";
import { checkFormat, FORMAT_VERSION } from "../../schemas/tables.ts";

export interface StoredObject {
  key: string;
  bytes: number;
  writtenAt: Date;
}

/** Objects under slash-separated keys. A reader sees a whole object or none, even if its writer is killed. */
export interface Store {
  get(key: string): Promise<Uint8Array | undefined>;
  put(key: string, bytes: Uint8Array | string): Promise<void>;
  /** Like `put`, but consumes a local file. A remote store caches that file, so `localPath` needs no download. */
  moveIn(key: string, file: string): Promise<void>;
  /** Writes only if the key is absent. Of any number of concurrent callers, exactly one writes and gets true. */
  putIfAbsent(key: string, bytes: Uint8Array | string): Promise<boolean>;
  /** Lists the full keys that start with the prefix, sorted. */
  list(prefix: string): Promise<string[]>;
  /** Like `list`, with sizes and times. */
  listObjects(prefix: string): Promise<StoredObject[]>;
  /** Deleting an absent key does nothing. */
  delete(key: string): Promise<void>;
  /** Returns the path of a local file with the object's bytes. It may be cached, so the object must be immutable. */
  localPath(key: string): Promise<string>;
  /** Evicts the cached copies of deleted objects under the prefix. */
  evictDeleted(prefix: string): Promise<void>;
  /** Evicts cached copies under the prefix, except those in use and the latest `spareBytes` of the others. */
  trimCache(prefix: string, isInUse: (key: string) => boolean, spareBytes: number): Promise<void>;
}

const MAX_CONCURRENT_REQUESTS = 16;

/** A stored JSON value is wrapped with the format version that it was written in. */
const Envelope = z.object({ formatVersion: z.int(), value: z.unknown() });

/** No segment may start with a dot, which rules out `..` and reserves such names for temporary files. */
export function isValidKey(key: string): boolean {
  return key.split("/").every((segment) => /^[^.\\\p{Cc}][^\\\p{Cc}]*$/u.test(segment));
}

export function validateKey(key: string): string {
  if (isValidKey(key)) return key;
  throw new InputError(
    `${JSON.stringify(key)} is not a key in the lake: use names joined by "/", none empty or starting with a dot.`,
  );
}

/** A prefix is valid if some valid key starts with it. */
export function validatePrefix(prefix: string): string {
  return isValidKey(`${prefix}x`) ? prefix : validateKey(prefix);
}

export function missingObjectError(key: string, lake: string): InputError {
  return new InputError(`The lake at ${lake} has lost ${key}: restore it, or import or run again what wrote it.`);
}

/** Maps with bounded concurrency, to limit open files and sockets. A rejection drops the items still queued. */
export function mapConcurrently<T, R>(items: readonly T[], request: (item: T) => Promise<R>): Promise<R[]> {
  const limit = pLimit(MAX_CONCURRENT_REQUESTS);
  return limit.map(items, request).finally(limit.clearQueue);
}

export function localPaths(store: Store, keys: readonly string[]): Promise<string[]> {
  return mapConcurrently(keys, (key) => store.localPath(key));
}

export async function deleteAll(store: Store, keys: readonly string[]): Promise<void> {
  await mapConcurrently(keys, (key) => store.delete(key));
}

export function encodeStored(value: unknown): string {
  return JSON.stringify({ formatVersion: FORMAT_VERSION, value });
}

const RUN_PLAN_KEY = /^runs\/[^/]+\/plan\.json$/;
type StoredPlan = { settings?: { agent?: { format?: string }; mix?: object; engine?: object } };

/** Release 0.1.0 had one prompt format, whose turns had no room for notes. Its models must keep it. */
function withLegacyHarness(plan: StoredPlan): StoredPlan {
  const { agent, mix } = plan.settings ?? {};
  if (!agent || agent.format) return plan;
  return {
    ...plan,
    settings: { ...plan.settings, agent: { ...agent, format: "legacy" }, mix: { ...mix, notes: false } },
  };
}

/** Release 0.1.0 trained and evaluated exactly, and a run keeps the precision that it began with. */
function withLegacyPrecision(plan: StoredPlan): StoredPlan {
  const { engine } = plan.settings ?? {};
  return engine ? { ...plan, settings: { ...plan.settings, engine: { precision: "exact", ...engine } } } : plan;
}

export async function readStored<T>(store: Store, key: string): Promise<T | undefined> {
  const bytes = await store.get(key);
  if (!bytes) return undefined;
  const { formatVersion, value } = Envelope.parse(JSON.parse(new TextDecoder().decode(bytes)));
  checkFormat(`The lake's ${key}`, formatVersion);
  return (RUN_PLAN_KEY.test(key) ? withLegacyPrecision(withLegacyHarness(value as StoredPlan)) : value) as T;
}

/** Computes and stores a value unless the key has one. The first write wins, and every caller gets that value. */
export async function storeOnce<T>(store: Store, key: string, compute: () => Promise<T>): Promise<T> {
  const existing = await readStored<T>(store, key);
  if (existing !== undefined) return existing;
  let value: T;
  try {
    value = await compute();
  } catch (error) {
    // A concurrent attempt that committed first may have deleted this attempt's inputs.
    const committed = await readStored<T>(store, key).catch(() => undefined);
    if (committed === undefined) throw error;
    return committed;
  }
  return (await store.putIfAbsent(key, encodeStored(value))) ? value : ((await readStored<T>(store, key)) as T);
}
