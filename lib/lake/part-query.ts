// Queries chosen parts of a table. Opening a part takes half a millisecond, and a long run's view opens thousands.
import { VARCHAR } from "@duckdb/node-api";
import type { RecordTable } from "../../schemas/tables.ts";
import { toPlainJson, withDatabase } from "./duckdb.ts";
import type { Lake } from "./lake.ts";
import { columnsOf, selectParts } from "./parquet.ts";
import { localPaths } from "./store.ts";

/** Builds a query from `parts`, a SELECT of the parts' rows. It must return their `filename` column. */
export type PartQuery = (parts: string) => string;
export type RowsByPart<T> = ReadonlyMap<string, readonly T[]>;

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
