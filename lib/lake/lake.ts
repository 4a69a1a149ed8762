// Opens a lake on a folder or on S3, writes, publishes and reads its parts, and keeps its local cache clean.
import { createHash, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { readdir, readFile, rm, stat } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import type { DuckDBConnection, DuckDBInstance } from "@duckdb/node-api";
import type { LakeSettings } from "../../schemas/settings-data.ts";
import {
  type DatasetRef,
  type DatasetTable,
  type Part,
  type RecordTable,
  type Row,
  type Table,
  tables,
} from "../../schemas/tables.ts";
import { TEMP_FILE_PREFIX, writeFileAtomic } from "../util/atomic-file.ts";
import { mapPaced } from "../util/pace.ts";
import { stableId } from "../util/random.ts";
import { deleteOrphanedDerivedFiles } from "./derived-files.ts";
import { CHUNK_ROWS, openDatabase, toPlainJson, withConnection } from "./duckdb.ts";
import { folderStore } from "./folder-store.ts";
import { listRecordParts, listVersions, markerKey, partKey, reuseMarkerKey } from "./layout.ts";
import { type LakeLocation, parseLakeLocation } from "./location.ts";
import { writeLookup } from "./lookup.ts";
import { datasetRefOf, type Manifest, type Origin, publishManifest, readLatest, readManifest } from "./manifests.ts";
import { columnsOf, encodeParquet, selectParts } from "./parquet.ts";
import type { LakeRetryOptions } from "./s3-client.ts";
import { localPaths, type Store } from "./store.ts";

/** Every purge writes a new random value here, which invalidates the workers' caches. */
const LAST_PURGE_KEY = "purges/latest";
/** A temporary file younger than this may still be being written. */
const ABANDONED_AFTER_MS = 60_000;

export interface Lake {
  readonly store: Store;
  readonly location: LakeLocation;
  /** Parts are content-addressed, so this is idempotent. No view shows a part until it is published or appended. */
  writePart<T extends Table>(table: T, rows: readonly Row<T>[]): Promise<Part>;
  readParts<T extends Table>(table: T, parts: readonly Part[]): Promise<Row<T>[]>;
  /** Publishes the parts as the next version, unless they are already the latest version or `checkLatest` throws. */
  publish(
    table: DatasetTable,
    dataset: string,
    parts: readonly Part[],
    origin: Origin,
    checkLatest?: (latest: Manifest) => void,
  ): Promise<DatasetRef>;
  latest(table: DatasetTable, dataset: string): Promise<DatasetRef | undefined>;
  manifest(table: DatasetTable, ref: Pick<DatasetRef, "dataset" | "version">): Promise<Manifest>;
  datasets(table: DatasetTable): Promise<string[]>;
  read<T extends DatasetTable>(table: T, ref: DatasetRef): Promise<Row<T>[]>;
  readAll<T extends DatasetTable>(table: T, refs: readonly DatasetRef[]): Promise<Row<T>[]>;
  /** Adds a part to a run's records. It is idempotent. */
  append(table: RecordTable, runId: string, part: Part): Promise<void>;
  /** Reads one run's records, or all runs'. The order of parts is fixed, but is not the order of appending. */
  records<T extends RecordTable>(table: T, runId?: string): Promise<Row<T>[]>;
  /** Removes what deleted objects leave: derived files, temporary files, and cached copies (elsewhere, at next use). */
  cleanUpAfterDelete(): Promise<void>;
  close(): Promise<void>;
}

/** Deletes the temporary files of killed writers, which may hold the bytes of a deleted object. */
async function deleteAbandonedTempFiles(folder: string): Promise<void> {
  const paths = existsSync(folder) ? await readdir(folder, { recursive: true }) : [];
  for (const path of paths.filter((found) => basename(found).startsWith(TEMP_FILE_PREFIX))) {
    const file = await stat(join(folder, path)).catch(() => undefined);
    if (file && Date.now() - file.mtimeMs > ABANDONED_AFTER_MS) await rm(join(folder, path), { force: true });
  }
}

/** Hashes the rows and not the Parquet file, whose bytes change with DuckDB's version. */
async function contentHash(rows: readonly object[]): Promise<string> {
  const hash = createHash("sha256");
  await mapPaced(rows, (row) => hash.update(`${JSON.stringify(row)}\n`));
  return hash.digest("hex");
}

/** An old, unreferenced part may be about to be garbage-collected, so whoever writes it again marks it. */
const markReused = (store: Store, key: string): Promise<void> => store.put(reuseMarkerKey(key), "");

export async function putPart(store: Store, key: string, bytes: Uint8Array): Promise<void> {
  if (!(await store.putIfAbsent(key, bytes))) await markReused(store, key);
}

export async function openLake(settings: LakeSettings, stateFolder: string, retry?: LakeRetryOptions): Promise<Lake> {
  const location = parseLakeLocation(settings);
  const endpoint = location.kind === "s3" ? location.endpoint : null;
  const cache = join(resolve(stateFolder), "cache", "lake", stableId(endpoint ?? "", location.url));
  // The AWS SDK is slow to load, so it is imported only for an S3 lake.
  const store: Store & { close?(): void } =
    location.kind === "folder"
      ? folderStore(location.url)
      : await (await import("./s3-store.ts")).openS3Store(location, cache, retry);

  /** Evicts deleted objects after each purge, wherever it ran. With no new purge, this costs one small request. */
  async function evictPurged(): Promise<void> {
    const latest = location.kind === "s3" && (await store.get(LAST_PURGE_KEY));
    const lastSeenPath = join(cache, ".purge");
    if (!latest || (await readFile(lastSeenPath).catch(() => undefined))?.equals(latest)) return;
    await store.evictDeleted("");
    await deleteAbandonedTempFiles(cache);
    await writeFileAtomic(lastSeenPath, latest);
  }

  await evictPurged();
  // DuckDB is started lazily, since a query opens its own database and should not wait for this one.
  let database: Promise<DuckDBInstance> | undefined;
  async function withLakeConnection<T>(work: (connection: DuckDBConnection) => Promise<T>): Promise<T> {
    database ??= openDatabase();
    return withConnection(await database, work);
  }

  async function readKeys<T extends Table>(table: T, keys: readonly string[]): Promise<Row<T>[]> {
    if (keys.length === 0) return [];
    // A worker keeps its lake open for days, so a purge may have run since the last read.
    await evictPurged();
    const sql = selectParts(columnsOf(table), await localPaths(store, keys));
    return withLakeConnection(async (db) => {
      // Rows are converted a batch at a time, so that a large table does not hold up the event loop.
      const rows: Row<T>[] = [];
      for await (const batch of (await db.run(sql)).yieldConvertedRowObjects(toPlainJson))
        rows.push(...(batch as Row<T>[]));
      return rows;
    });
  }

  async function readParts<T extends Table>(table: T, parts: readonly Part[]): Promise<Row<T>[]> {
    const keys = parts.filter(({ rows }) => rows > 0).map(({ key }) => key);
    return readKeys(table, keys);
  }

  async function readAll<T extends DatasetTable>(table: T, refs: readonly DatasetRef[]): Promise<Row<T>[]> {
    const manifests = await Promise.all(refs.map((ref) => readManifest(store, table, ref)));
    const parts = manifests.flatMap((manifest) => manifest.parts);
    return readParts(table, parts);
  }

  return {
    store,
    location,
    readAll,
    readParts,
    async writePart(table, inputRows) {
      const rows = await mapPaced(inputRows, (row) => tables[table].parse(row));
      const key = partKey(table, await contentHash(rows));
      // A refresh writes its unchanged datasets again. For a large one, a look costs far less than encoding it.
      if (rows.length > CHUNK_ROWS && (await store.list(key)).includes(key)) await markReused(store, key);
      else await putPart(store, key, await withLakeConnection((db) => encodeParquet(db, columnsOf(table), rows)));
      if (table === "documents") await writeLookup(store, key, rows as Row<"documents">[]);
      return { key, rows: rows.length };
    },
    publish: (...version) => publishManifest(store, ...version),
    async latest(table, dataset) {
      const manifest = await readLatest(store, table, dataset);
      return manifest && datasetRefOf(manifest);
    },
    manifest: (table, ref) => readManifest(store, table, ref),
    datasets: async (table) => [...(await listVersions(store, table)).keys()].sort(),
    read: (table, ref) => readAll(table, [ref]),
    async append(table, runId, part) {
      if (part.rows > 0) await store.put(markerKey(table, runId, part.key), "");
    },
    records: async (table, runId) => readKeys(table, await listRecordParts(store, table, runId)),
    async cleanUpAfterDelete() {
      await deleteOrphanedDerivedFiles(store);
      if (location.kind === "folder") return deleteAbandonedTempFiles(location.url);
      await store.put(LAST_PURGE_KEY, randomUUID());
      await evictPurged();
    },
    async close() {
      (await database)?.closeSync();
      store.close?.();
    },
  };
}
