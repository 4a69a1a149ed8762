// Keeps a purge apart from the imports and new runs that could write its text again. A writer puts a lease and then
// looks for a purge's marker. A purge puts its markers and then looks for leases. So at least one sees the other: the
// writer gives way, or the purge waits for it.
import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { difference, partition } from "es-toolkit/array";
import { InputError } from "../../schemas/errors.ts";
import { stableId } from "../util/random.ts";
import { deleteAll, encodeStored, mapConcurrently, readStored, type Store } from "./store.ts";
import { listTombstones } from "./tombstones.ts";

const LEASES = "purges/writers/";
const MARKERS = "purges/unfinished/";

const RENEWAL_MS = 10_000;
/** How long a killed writer holds up a purge. It allows for a busy event loop, and for some clock skew. */
const LEASE_TTL_MS = 120_000;
const POLL_MS = 200;

/** The store on which the caller already holds a lease. */
const leased = new AsyncLocalStorage<Store>();

interface Marker {
  id: string;
  /** Whether the purge has begun to change the lake. */
  begun: boolean;
}

const markerKey = (id: string): string => MARKERS + stableId(id);

/** Throws if a purge is unfinished, other than that of the `own` ids. */
async function throwIfPurging(store: Store, own: readonly string[] = []): Promise<void> {
  const others = difference(await store.list(MARKERS), own.map(markerKey));
  const ids = await mapConcurrently(others, async (key) => (await readStored<Marker>(store, key))?.id);
  const quoted = [...ids, ...own].flatMap((id) => (id === undefined ? [] : JSON.stringify(id)));
  if (quoted.length === own.length) return;
  throw new InputError(
    `A purge is under way: try again once it has ended. If it was interrupted, finish it: hopsmith purge ${quoted.join(" ")}`,
  );
}

/** Runs `write`, which a purge that begins meanwhile waits for. Throws if a purge is unfinished. */
export async function withWriteLease<T>(store: Store, write: () => Promise<T>): Promise<T> {
  if (leased.getStore() === store) return write();
  const key = LEASES + randomUUID();
  await store.put(key, "");
  let renewing = Promise.resolve();
  const renewal = setInterval(() => {
    renewing = renewing.then(() => store.put(key, "")).catch(() => undefined);
  }, RENEWAL_MS);
  try {
    await throwIfPurging(store);
    const tombstones = await listTombstones(store);
    const result = await leased.run(store, write);
    if (isDeepStrictEqual(tombstones, await listTombstones(store))) return result;
    throw new InputError("This command stalled, and a purge took it for dead. Run that purge again, and then this.");
  } finally {
    clearInterval(renewal);
    await renewing;
    // A lease that cannot be deleted expires.
    await store.delete(key).catch(() => undefined);
  }
}

/** Takes a write lease. `isStale` says that a purge has run since the caller began to read, so it must read again. */
export type PurgeGuard = <T>(write: (isStale: boolean) => Promise<T>) => Promise<T>;

/** Call it before reading what will be written. It writes nothing, so that refused input leaves the lake as it was. */
export async function watchForPurges(store: Store): Promise<PurgeGuard> {
  const before = await listTombstones(store);
  const wasPurging = (await store.list(MARKERS)).length > 0;
  return (write) =>
    withWriteLease(store, async () => write(wasPurging || !isDeepStrictEqual(before, await listTombstones(store))));
}

/** Changes as a purge begins and again as it ends, so that whatever is cached under it is dropped. */
export async function readPurgeState(store: Store): Promise<string> {
  // Tombstones come first: with the markers first, a purge that began in between would read as ended.
  return stableId(...(await listTombstones(store)), ...(await store.list(MARKERS)));
}

async function waitForWriters(store: Store, onWait: () => void): Promise<void> {
  for (let polls = 0; ; polls++) {
    const leases = await store.listObjects(LEASES);
    const [live, expired] = partition(leases, ({ writtenAt }) => Date.now() - writtenAt.getTime() < LEASE_TTL_MS);
    for (const { key } of expired) await store.delete(key);
    if (live.length === 0) return;
    if (polls === 0) onWait();
    await sleep(POLL_MS);
  }
}

/**
 * Calls `plan`, which changes nothing, and then `apply`, with no writer at work. If `apply` fails, the markers stay
 * until the purge is run again, so that no run reads a half-purged lake.
 */
export async function withPurgeLock<T>(
  store: Store,
  ids: readonly string[],
  { onWait, plan, apply }: { onWait(): void; plan(): Promise<T>; apply(planned: T): Promise<void> },
): Promise<T> {
  const marker = (id: string, begun: boolean): string => encodeStored({ id, begun } satisfies Marker);
  let planned: T;
  try {
    await mapConcurrently(ids, (id) => store.putIfAbsent(markerKey(id), marker(id, false)));
    await throwIfPurging(store, ids);
    await waitForWriters(store, onWait);
    planned = await plan();
  } catch (error) {
    for (const key of ids.map(markerKey)) if (!(await readStored<Marker>(store, key))?.begun) await store.delete(key);
    throw error;
  }
  await mapConcurrently(ids, (id) => store.put(markerKey(id), marker(id, true)));
  await apply(planned);
  await deleteAll(store, ids.map(markerKey));
  return planned;
}
