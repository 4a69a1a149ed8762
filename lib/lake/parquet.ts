// Writes Parquet parts, and builds the SQL that reads them.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import {
  BIGINT,
  BOOLEAN,
  DOUBLE,
  type DuckDBConnection,
  DuckDBDataChunk,
  type DuckDBType,
  type JS,
  JSToDuckDBValueConverter,
  LIST,
  quotedIdentifier,
  quotedString,
  STRUCT,
  VARCHAR,
} from "@duckdb/node-api";
import { chunk } from "es-toolkit/array";
import { z } from "zod";
import { type Table, tables } from "../../schemas/tables.ts";
import { pace } from "../util/pace.ts";
import { withTempDir } from "../util/temp-dir.ts";
import { CHUNK_ROWS } from "./duckdb.ts";

export type ColumnTypes = Record<string, DuckDBType>;

function typeOf(schema: z.core.$ZodType): DuckDBType {
  if (schema instanceof z.ZodNullable || schema instanceof z.ZodOptional || schema instanceof z.ZodDefault)
    return typeOf(schema.unwrap());
  if (schema instanceof z.ZodArray) return LIST(typeOf(schema.element));
  if (schema instanceof z.ZodObject) return STRUCT(fieldsOf(schema));
  if (schema instanceof z.ZodNumber) return schema.format === "safeint" ? BIGINT : DOUBLE;
  if (schema instanceof z.ZodBoolean) return BOOLEAN;
  if (schema instanceof z.core.$ZodString || schema instanceof z.ZodEnum) return VARCHAR;
  throw new TypeError(`No Parquet type is declared for zod's ${schema._zod.def.type}`);
}

function fieldsOf(schema: z.ZodObject): ColumnTypes {
  return Object.fromEntries(Object.entries(schema.shape).map(([name, field]) => [name, typeOf(field)]));
}

/** Types come from the row schema, so a part that is all nulls is typed like any other. */
export function columnsOf(table: Table): ColumnTypes {
  return fieldsOf(tables[table]);
}

export function columnList(columns: ColumnTypes): string {
  return Object.keys(columns).map(quotedIdentifier).join(", ");
}

export function selectEmpty(columns: ColumnTypes, condition = "false"): string {
  const nulls = Object.entries(columns).map(([name, type]) => `NULL::${type} AS ${quotedIdentifier(name)}`);
  return `SELECT ${nulls.join(", ")} WHERE ${condition}`;
}

/** Columns that a part of release 0.1.0 lacks, and that follow from a question's chain. */
const FROM_CHAIN: Record<string, string> = {
  kind: "CASE WHEN len(chain) > 0 THEN 'chain' END",
  evidence: "[{'quote': hop.quote, 'document_id': hop.document_id} FOR hop IN chain]",
};

function selectList(columns: ColumnTypes): string {
  const selected = Object.keys(columns).map((name) => {
    const column = quotedIdentifier(name);
    return "chain" in columns && name in FROM_CHAIN ? `coalesce(${column}, ${FROM_CHAIN[name]}) AS ${column}` : column;
  });
  return selected.join(", ");
}

/**
 * Selects the files' rows in order. Columns and struct fields that a file predates are null. Declaring the schema saves
 * DuckDB from opening every file whenever it binds the query. A `filename` column gets each row's file.
 */
export function selectParts(columns: ColumnTypes, paths: readonly string[]): string {
  if (paths.length === 0) return selectEmpty(columns);
  const { filename, ...stored } = columns;
  const fields = Object.entries(stored).map(
    ([name, type]) =>
      `${quotedString(name)}: {name: ${quotedString(name)}, type: ${quotedString(String(type))}, default_value: NULL}`,
  );
  const options = `schema = MAP {${fields.join(", ")}}, hive_partitioning = false, filename = ${filename !== undefined}`;
  return `SELECT ${selectList(columns)} FROM read_parquet([${paths.map(quotedString).join(", ")}], ${options})`;
}

/** Needs a fresh connection, since it creates a temporary table with a fixed name. */
export async function encodeParquet(
  connection: DuckDBConnection,
  columns: ColumnTypes,
  rows: readonly Record<string, JS>[],
): Promise<Uint8Array> {
  await connection.run(`CREATE TEMPORARY TABLE part AS ${selectEmpty(columns)}`);
  const names = Object.keys(columns);
  const appender = await connection.createAppender("part", "main", "temp");
  try {
    for (const batch of chunk(rows, CHUNK_ROWS)) {
      const chunk = DuckDBDataChunk.create(Object.values(columns), batch.length);
      const values = batch.map((row) => names.map((name) => row[name]));
      chunk.setRowsConverted(values, JSToDuckDBValueConverter);
      appender.appendDataChunk(chunk);
      await pace();
    }
  } finally {
    appender.closeSync();
  }
  return withTempDir(async (folder) => {
    const path = join(folder, "part.parquet");
    // A writer or a reader holds a whole row group, and DuckDB's default size would take in every demonstration.
    const options = `FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE ${CHUNK_ROWS}`;
    await connection.run(`COPY part TO ${quotedString(path)} (${options})`);
    return readFile(path);
  });
}
