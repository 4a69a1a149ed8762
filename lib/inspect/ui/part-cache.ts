// A long run has thousands of small parts, and opening them all takes seconds. A part never changes, so the
// page keeps what it has read of each, and opens only the new ones. A purge replaces parts, so theirs is dropped.

import { LRUCache } from "lru-cache";
import type { RecordTable, Row } from "../../../schemas/tables.ts";
import type { Lake } from "../../lake/lake.ts";
import { listRecordParts } from "../../lake/layout.ts";
import { type PartQuery, queryParts, type RowsByPart } from "../../lake/part-query.ts";
import { asyncCache } from "../../util/async-cache.ts";

const MAX_RUNS = 16;
/** The tables that pages read whole, and that have a part for each step, batch or verdict. */
const CACHED_TABLES: RecordTable[] = ["steps", "validations", "evals", "predictions", "guardrail_cases", "verdicts"];

/** Returns a function that gives the query's result for each part that a run, or every run, has now. */
export function partCache<T>(
  lake: Lake,
  table: RecordTable,
  query: PartQuery,
): (run?: string) => Promise<RowsByPart<T>> {
  const latest = new LRUCache<string, Promise<RowsByPart<T>>>({ max: MAX_RUNS });
  async function update(run: string | undefined, earlier?: Promise<RowsByPart<T>>): Promise<RowsByPart<T>> {
    const known = await earlier?.catch(() => undefined);
    const keys = await listRecordParts(lake.store, table, run);
    const fresh = await queryParts<T>(
      lake,
      table,
      keys.filter((key) => !known?.has(key)),
      query,
    );
    return new Map(keys.map((key) => [key, known?.get(key) ?? fresh.get(key) ?? []]));
  }
  return (run) => {
    const updated = update(run, latest.get(run ?? ""));
    latest.set(run ?? "", updated);
    return updated;
  };
}

/** The same lake, whose `records` opens each part of the most read tables once. */
export function withCachedRecords(lake: Lake): Lake {
  const caches = new Map(CACHED_TABLES.map((table) => [table, partCache(lake, table, (parts) => parts)]));
  return {
    ...lake,
    async records<T extends RecordTable>(table: T, run?: string): Promise<Row<T>[]> {
      const cached = await caches.get(table)?.(run);
      return cached ? ([...cached.values()].flat() as Row<T>[]) : lake.records(table, run);
    },
  };
}

/** The lake for one page, which asks for each listing and each run's records once. A listing is slow on S3. */
export function forOnePage(lake: Lake): Lake {
  const cache = asyncCache<unknown[]>(64);
  // Callers sort what they get, so each has a copy.
  const once = async <T>(key: unknown, read: () => Promise<T[]>): Promise<T[]> => [...(await cache(key, read))] as T[];
  return {
    ...lake,
    store: { ...lake.store, list: (prefix) => once(prefix, () => lake.store.list(prefix)) },
    records: (table, run) => once([table, run], () => lake.records(table, run)),
  };
}
