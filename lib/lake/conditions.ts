// Pieces of a WHERE clause, for our own queries of the views.
import { quotedString } from "@duckdb/node-api";
import type { DatasetRef } from "../../schemas/tables.ts";

/** A condition's `IN`, for any number of any texts. */
export const among = (texts: Iterable<string>): string =>
  `IN (SELECT unnest(${quotedString(JSON.stringify([...texts]))}::JSON::VARCHAR[]))`;

export const anyOf = (conditions: readonly string[]): string => `(${[...conditions, "false"].join(" OR ")})`;

/** The rows of these versions, in a `_versions` view. */
export const pinned = (refs: readonly Pick<DatasetRef, "dataset" | "version">[]): string =>
  anyOf(refs.map(({ dataset, version }) => `(dataset = ${quotedString(dataset)} AND version = ${version})`));
