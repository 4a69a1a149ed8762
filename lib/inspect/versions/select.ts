// Queries given versions of a table. The `_versions` views read the parts of every version, and a nightly refresh adds many.
import type { DatasetRef, DatasetTable } from "../../../schemas/tables.ts";
import { toPlainJson, withDatabase } from "../../lake/duckdb.ts";
import type { Lake } from "../../lake/lake.ts";
import { listVersions } from "../../lake/layout.ts";
import type { Manifest } from "../../lake/manifests.ts";
import { columnsOf, selectEmpty, selectParts } from "../../lake/parquet.ts";
import { localPaths } from "../../lake/store.ts";

/** A dataset's latest version, or a given one. */
export type VersionName = Pick<DatasetRef, "dataset"> & { version?: number };

/** Reads the manifests, by default of every dataset's latest version. One that has expired is left out. */
export async function findManifests(
  lake: Lake,
  table: DatasetTable,
  names?: readonly VersionName[],
): Promise<Manifest[]> {
  const stored = await listVersions(lake.store, table);
  const wanted = names ?? [...stored.keys()].map((dataset): VersionName => ({ dataset }));
  const refs = wanted.flatMap(({ dataset, version = stored.get(dataset)?.at(-1) ?? 0 }) =>
    stored.get(dataset)?.includes(version) ? { dataset, version } : [],
  );
  return Promise.all(refs.map((ref) => lake.manifest(table, ref)));
}

/** Runs a SELECT in which the table's name stands for the rows of these versions, with a `version` column. */
export async function selectFromVersions<T>(
  lake: Lake,
  table: DatasetTable,
  names: readonly VersionName[] | undefined,
  sql: string,
): Promise<T[]> {
  const selects = [`SELECT *, 0 AS version FROM (${selectEmpty(columnsOf(table))})`];
  for (const { version, parts } of await findManifests(lake, table, names)) {
    const paths = await localPaths(
      lake.store,
      parts.map(({ key }) => key),
    );
    selects.push(`SELECT *, ${version} AS version FROM (${selectParts(columnsOf(table), paths)})`);
  }
  return withDatabase(async (duckdb) => {
    await duckdb.run(`CREATE VIEW ${table} AS ${selects.join(" UNION ALL ")}`);
    return (await duckdb.runAndReadAll(sql)).convertRowObjects(toPlainJson) as T[];
  });
}
