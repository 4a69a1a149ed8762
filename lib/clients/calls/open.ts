// Serves an activity's calls from the cache, else from an identical request in flight, else with a new request.
import { createHash } from "node:crypto";
import { setMaxListeners } from "node:events";
import { NoUsableReplyError } from "../../../schemas/errors.ts";
import { encodeStored, readStored, type Store } from "../../lake/store.ts";
import type { Run } from "../../runs/run.ts";
import type { Call, Calls } from "./calls.ts";
import { perStore } from "./concurrency.ts";
import { Journal, recoverJournals } from "./journal.ts";
import { type CallContext, type CallResponse, callRow, RetryingClient, sendMetered } from "./retrying-client.ts";

const DAY_MS = 86_400_000;

const inFlightByRun = perStore<Map<string, Promise<unknown>>>();

function cacheKey({ model, request, sample = 0 }: Call<unknown>): string {
  const identity = JSON.stringify([model, request, sample]);
  const hash = createHash("sha256").update(identity).digest("hex");
  return `calls/${hash.slice(0, 2)}/${hash}.json`;
}

async function readCached<T>(store: Store, key: string, call: Call<T>): Promise<CallResponse<T> | undefined> {
  const cached = await readStored<CallResponse<T> & { storedAt: string }>(store, key);
  if (!cached || Date.now() - Date.parse(cached.storedAt) >= (call.expireDays ?? Infinity) * DAY_MS) return undefined;
  return (call.accepts?.(cached.value) ?? true) ? cached : undefined;
}

/** An entry includes its request, for `purge` to search. If two workers race, both use the first value stored. */
async function writeCached<T>(store: Store, key: string, call: Call<T>, response: CallResponse<T>): Promise<T> {
  const { model, request, sample = 0 } = call;
  const entry = encodeStored({ model, request, sample, ...response, storedAt: new Date().toISOString() });
  if (await store.putIfAbsent(key, entry)) return response.value;
  const winner = await readCached(store, key, call);
  if (!winner) await store.put(key, entry);
  return (winner ?? response).value;
}

export function openCalls(run: Run): Calls {
  const { lake, settings } = run;
  const { signal } = run.context;
  const context: CallContext = { run, journal: new Journal(lake), stop: new AbortController(), toSync: new Set() };
  const clients = new Map<string, RetryingClient>();
  const unfinished = new Set<Promise<unknown>>();
  let hasEnded = false;
  setMaxListeners(0, context.stop.signal);
  signal?.addEventListener("abort", () => context.stop.abort(signal.reason), { once: true });

  async function readThroughCache<T>(key: string, call: Call<T>): Promise<T> {
    const client = clients.get(call.service.name) ?? new RetryingClient(context, call.service);
    clients.set(call.service.name, client);
    if (call.uncached) return (await client.send(call)).value;
    const cached = await readCached(lake.store, key, call);
    if (!cached) {
      await call.prepare?.();
      return writeCached(lake.store, key, call, await client.send(call));
    }
    client.cacheHits++;
    await context.journal.add(callRow(run, call, "stored", cached.usage));
    return cached.value;
  }

  async function make<T>(call: Call<T>): Promise<T> {
    signal?.throwIfAborted();
    if (hasEnded) throw context.stop.signal.reason;
    const key = cacheKey(call);
    const inFlight = inFlightByRun(lake.store, run.id, () => new Map());
    while (inFlight.has(key)) {
      // A duplicate's response is cached once it ends. Of its errors, only those about the request apply here too.
      await inFlight.get(key)?.catch((error: unknown) => {
        if (error instanceof NoUsableReplyError) throw error;
      });
      if (await lake.store.get(key)) return readThroughCache(key, call);
    }
    const pending = readThroughCache(key, call).finally(() => inFlight.delete(key));
    inFlight.set(key, pending);
    return pending;
  }

  function track<T>(work: Promise<T>): Promise<T> {
    const result = work.finally(() => unfinished.delete(result));
    unfinished.add(result);
    return result;
  }

  return {
    make: (call) => track(make(call)),
    meter: (call, work) => track(sendMetered(context, call, work)),
    async flush() {
      if (unfinished.size > 0) {
        hasEnded = true;
        context.stop.abort(new Error("The activity that made this call has ended."));
        await Promise.allSettled(unfinished);
      }
      await Promise.all([context.journal.close(), ...[...context.toSync].map((shared) => shared.sync())]);
      const usesModels = Object.keys(settings.endpoints).length > 0 || settings.teacher.model !== null;
      const usesServers = settings.search.provider !== "corpus" || settings.backend.kind !== "local";
      if (usesModels || usesServers || clients.size > 0) await recoverJournals(lake);
    },
  };
}
