// A long run has thousands of small parts, and opening them all takes most of a second. A part never changes, so the
// page keeps what it has read of each, and opens only the new ones. A purge replaces parts, so theirs is dropped.

import { VARCHAR } from "@duckdb/node-api";
import { LRUCache } from "lru-cache";
import type { RecordTable, Row } from "../../../schemas/tables.ts";
import { toPlainJson, withDatabase } from "../../lake/duckdb.ts";
import type { Lake } from "../../lake/lake.ts";
import { listRecordParts } from "../../lake/layout.ts";
import { columnsOf, selectParts } from "../../lake/parquet.ts";
import { localPaths } from "../../lake/store.ts";

/** Builds a query from `parts`, a SELECT of the parts' rows. It must return their `filename` column. */
type PartQuery = (parts: string) => string;
export type RowsByPart<T> = ReadonlyMap<string, readonly T[]>;

const MAX_RUNS = 16;
/** The tables that pages read whole, and that have a part for each step, batch or verdict. */
const CACHED_TABLES: RecordTable[] = ["steps", "validations", "evals", "predictions", "guardrail_cases", "verdicts"];

/** Runs a query over the given parts alone. The result lists the parts in the order given. */
export async function queryParts<T>(
  lake: Lake,
  table: RecordTable,
  keys: readonly string[],
  query: PartQuery,
): Promise<RowsByPart<T>> {
  if (keys.length === 0) return new Map();
  const paths = await localPaths(lake.store, keys);
  const sql = query(selectParts({ ...columnsOf(table), filename: VARCHAR }, paths));
  const rows = await withDatabase(async (duckdb) => (await duckdb.runAndReadAll(sql)).convertRowObjects(toPlainJson));
  const byPath = new Map(paths.map((path): [string, T[]] => [path, []]));
  for (const { filename, ...row } of rows) byPath.get(String(filename))?.push(row as T);
  return new Map(keys.map((key, index) => [key, byPath.get(paths[index]) ?? []]));
}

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
