// Parquet cannot serve one row quickly, so each part of `documents` has two lookup files. `.rows` holds its rows as
// small compressed blocks of JSON lines, and `.keys` holds the blocks' offsets and each row's hashes.
import { closeSync, openSync, readSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";
import { chunk } from "es-toolkit/array";
import { sumBy } from "es-toolkit/math";
import type { DocumentRow } from "../../schemas/datasets.ts";
import { InputError } from "../../schemas/errors.ts";
import { hash32, hashPairs } from "../util/hash.ts";
import { mapPaced } from "../util/pace.ts";
import { LOOKUP_PREFIX } from "./derived-files.ts";
import { partHash } from "./layout.ts";
import type { Store } from "./store.ts";

/** Each search result costs the decompression of one block. With 16 rows, that took most of a search's time. */
const BLOCK_ROWS = 4;
const FAST = { params: { [constants.BROTLI_PARAM_QUALITY]: 1, [constants.BROTLI_PARAM_LGWIN]: 16 } };

/** Brackets, and the ranks that move about in a name: "Otto I, Count of Lark" is also "Count Otto I of Lark". */
const OPTIONAL_WORDS =
  /\([^()]*\)|\b(?:grand|lord|lady|king|queen|emperor|empress|prince|princess|archduke|archduchess|duke|duchess|count|countess|earl|baron|baroness|elector|electress|margrave|margravine|landgrave|landgravine|burgrave|sultan|emir|tsar|infante|infanta|marquess|viscount)\b/g;

/** The hash that a title shares with the other forms of its name. Titles that share it may still differ. */
export function nameHash(title: string): number {
  const folded = title.normalize("NFKD").toLowerCase().replace(OPTIONAL_WORDS, "");
  return hash32(folded.replace(/[^\p{L}\p{N}]/gu, ""));
}

export interface PartLookup {
  /** The `hashPairs` of the rows' ids. */
  ids: Uint32Array;
  /** The `nameHash` of each row's title, or the hash of its opening words if it has none. */
  names: Uint32Array;
  characters: number;
  row(index: number): Promise<DocumentRow>;
}

/** For rows with no lookup files, such as the parts of release 0.1.0. It keeps them in memory. */
export function lookupInMemory(rows: readonly DocumentRow[]): PartLookup {
  return {
    ids: hashPairs(rows.map(({ id }) => id)),
    names: Uint32Array.from(rows, ({ title, text }) => (title ? nameHash(title) : hash32(text.slice(0, 100)))),
    characters: sumBy(rows, ({ text }) => text.length),
    row: async (index) => rows[index],
  };
}

/** The keys of a part's lookup files, in the order of writing: a reader that finds `.keys` also finds `.rows`. */
export function lookupKeys(part: string): [rows: string, keys: string] {
  const stem = LOOKUP_PREFIX + partHash("documents", part);
  return [`${stem}.rows`, `${stem}.keys`];
}

/** Parquet holds UTF-8, in which half of a surrogate pair becomes a replacement character. */
const asUtf8 = (_: string, value: unknown): unknown =>
  typeof value === "string" ? Buffer.from(value).toString() : value;

/** Call it after the part is written, or the files may be deleted as orphans. */
export async function writeLookup(store: Store, part: string, rows: DocumentRow[]): Promise<void> {
  let lines = await mapPaced(rows, (row) => JSON.stringify(row));
  if (lines.some((line) => line.includes("\\ud"))) {
    rows = lines.map((line) => JSON.parse(line, asUtf8));
    lines = rows.map((row) => JSON.stringify(row));
  }
  const blocks = chunk(lines, BLOCK_ROWS).map((block) => brotliCompressSync(block.join("\n"), FAST));
  const offsets = new Uint32Array(blocks.length + 1);
  for (const [index, { length }] of blocks.entries()) offsets[index + 1] = offsets[index] + length;
  const { ids, names, characters } = lookupInMemory(rows);
  const sections = [Uint32Array.of(rows.length, characters), ids, names, offsets];
  const [rowsKey, keysKey] = lookupKeys(part);
  await store.put(rowsKey, Buffer.concat(blocks));
  await store.put(keysKey, Buffer.concat(sections.map(({ buffer }) => new Uint8Array(buffer))));
}

/** The read is synchronous, since a trip through the thread pool takes longer than reading a few kilobytes. */
function readBlock(path: string, start: number, end: number): string[] {
  const bytes = Buffer.allocUnsafe(end - start);
  const file = openSync(path, "r");
  try {
    readSync(file, bytes, 0, bytes.length, start);
  } finally {
    closeSync(file);
  }
  return brotliDecompressSync(bytes).toString().split("\n");
}

/** Returns undefined if the part has no lookup files. */
export async function readLookup(store: Store, part: string): Promise<PartLookup | undefined> {
  const [rowsKey, keysKey] = lookupKeys(part);
  const path = await store.localPath(keysKey).catch((error: unknown) => {
    if (!(error instanceof InputError)) throw error;
  });
  if (!path) return undefined;
  const words = new Uint32Array(new Uint8Array(await readFile(path)).buffer);
  const [count, characters] = words;
  const offsets = words.subarray(2 + 3 * count);
  return {
    ids: words.subarray(2, 2 + 2 * count),
    names: words.subarray(2 + 2 * count, 2 + 3 * count),
    characters,
    async row(index) {
      const block = Math.floor(index / BLOCK_ROWS);
      const lines = readBlock(await store.localPath(rowsKey), offsets[block], offsets[block + 1]);
      return JSON.parse(lines[index % BLOCK_ROWS]);
    },
  };
}
