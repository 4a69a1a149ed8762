// Reads a corpus's source into parts, one chunk at a time, and reuses the chunks that an earlier import has read.
import { sumBy } from "es-toolkit/math";
import type { DocumentRow } from "../../../schemas/datasets.ts";
import type { SourceSettings } from "../../../schemas/settings-data.ts";
import type { Part } from "../../../schemas/tables.ts";
import type { Corpus } from "../../lake/corpus.ts";
import { parentDocumentId } from "../../lake/tombstones.ts";
import { checkCorpusSize } from "./bytes.ts";
import { type ChunkResult, type Conversion, type ConvertedChunk, convertChunk } from "./chunks/convert.ts";
import { TakenIds, Titles } from "./chunks/ids.ts";
import { type Span, type SpanOptions, spansOf } from "./chunks/spans.ts";
import { createColumnResolver } from "./columns.ts";
import { DOCUMENT_COLUMNS, type SourceDocument } from "./documents/read.ts";
import { reassembleDocuments } from "./passages.ts";
import type { PurgeScreen } from "./purged.ts";
import {
  type ImportReject,
  type ImportResult,
  noUsableRowsError,
  type ReadOptions,
  type RowOutcome,
  withoutValue,
} from "./rows.ts";
import { NO_EXCLUSIONS } from "./sources/exclusions.ts";
import {
  ChangingSourceError,
  listLocalSource,
  planFiles,
  rejectFile,
  type SourceFile,
  type SourceListing,
} from "./sources/files.ts";
import { Staging } from "./staging.ts";

/** Later rejects keep their place and reason, and not their row, so that a source of bad rows cannot fill the memory. */
const MAX_REJECTS_WITH_VALUES = 10_000;
/** A source that holds still needs fewer readings than this. */
const MAX_READINGS = 5;

export interface SpanResult {
  stamp: string | null;
  chunks: (ChunkResult | ConvertedChunk)[];
}

export interface CorpusOptions extends ReadOptions {
  settings?: Pick<SourceSettings, "baseUrl" | "passageWords">;
  purges?: PurgeScreen;
  /** The last version from this source. */
  last?: Corpus;
  /** What the last import found, if it had the same options. */
  known?: readonly SpanResult[];
}

export interface StagedCorpus {
  spans: SpanResult[];
  parts: Part[];
  read: number;
  rejected: number;
  /** The rejects and withheld ids of the chunks that were read anew. */
  rejects: ImportReject[];
  withheld: string[];
  /** Whether the source has comments, front matter or other columns, which an exclusion set later could not see. */
  hasHiddenText: boolean;
  /** The files that were not left out by their names. */
  files: SourceFile[];
  /** How many files an exclusion left out by their paths. Null if the source is one file. */
  excludedFiles: number | null;
}

/** A file that has become unreadable was not deleted, so its document stays as it last was. */
async function lastDocument(last: Corpus | undefined, file: SourceFile): Promise<RowOutcome<SourceDocument>[]> {
  const id = file.name.normalize();
  const first = (await last?.get([id]))?.get(id);
  if (!last || !first?.title) return [];
  const rows = (await last.titled(first.title)).filter((row) => row.id === id || parentDocumentId(row) === id);
  const [{ title, text, passages }] = reassembleDocuments(rows);
  const document = { ...first, id, title, text, passages, hasHiddenText: true };
  return [{ rows: [document as SourceDocument], item: { file: file.path } }];
}

/** One reading of a source, from its first chunk to its last. */
class Reading {
  readonly spans: SpanResult[] = [];
  private readonly byStamp: Map<string | null, SpanResult>;
  private readonly byHash: Map<string, ChunkResult>;
  private readonly totals = { read: 0, passages: 0, rejected: 0 };

  constructor(
    private readonly path: string,
    readonly conversion: Conversion,
    known: readonly SpanResult[],
    /** The parts that are still to be had. */
    private readonly partKeys: ReadonlySet<string>,
  ) {
    this.byStamp = new Map(known.filter(({ stamp }) => stamp !== null).map((span) => [span.stamp, span]));
    this.byHash = new Map(known.flatMap(({ chunks }) => chunks.map((chunk) => [chunk.hash, chunk])));
  }

  /** Takes an earlier result as the next chunk's, if all that it assumed still holds. */
  private async reuse(result: ChunkResult): Promise<boolean> {
    const { titles, taken, purges, staging } = this.conversion;
    if (!result.parts.every(({ key }) => this.partKeys.has(key)) || purges?.canReuse(result.screening) === false)
      return false;
    titles.add(result.claims);
    const ids = await Promise.all(result.parts.map(async (part) => (await staging.open(part).lookup()).ids));
    if (!titles.agreesWith(result.claims) || !taken.agreesWith(ids, result.repeats)) return false;
    for (const pairs of ids) taken.add(pairs);
    return true;
  }

  private count(result: SpanResult["chunks"][number]): ChunkResult {
    const { totals, conversion } = this;
    // A pattern could miss its target in a malformed row, so with any exclusions no value is kept.
    const room = conversion.exclusions.isEmpty ? MAX_REJECTS_WITH_VALUES - totals.rejected : 0;
    if ("rejects" in result)
      for (const reject of result.rejects.slice(Math.max(0, room))) reject.item = withoutValue(reject.item);
    totals.read += result.read;
    totals.rejected += result.rejected;
    totals.passages += sumBy(result.parts, ({ rows }) => rows);
    checkCorpusSize(this.path, { passages: Math.max(totals.passages, totals.read) });
    return result;
  }

  async add(span: Span): Promise<void> {
    const chunks: ChunkResult[] = [];
    const unchanged = this.byStamp.get(span.stamp)?.chunks;
    for (const result of unchanged ?? []) {
      if (!(await this.reuse(result))) break;
      chunks.push(this.count(result));
    }
    if (chunks.length !== unchanged?.length) {
      let index = 0;
      await span.forEachChunk(async (chunk) => {
        const reused = chunks[index++];
        if (reused && reused.hash !== chunk.hash) throw new ChangingSourceError(this.path);
        if (reused) return;
        const known = this.byHash.get(chunk.hash);
        chunks.push(
          this.count(known && (await this.reuse(known)) ? known : await convertChunk(chunk, this.conversion)),
        );
      });
    }
    this.spans.push({ stamp: span.stamp, chunks });
  }

  /** Whether no chunk assumed what a later one showed to be false. */
  isConsistent(): boolean {
    const { titles, purges } = this.conversion;
    return this.spans
      .flatMap(({ chunks }) => chunks)
      .every(({ claims, screening }) => titles.agreesWith(claims, true) && purges?.stands(screening) !== false);
  }
}

/** Reads the source again, reusing what it can, until every chunk agrees with the whole. Once is usually enough. */
export async function stageCorpus(
  listing: SourceListing,
  staging: Staging,
  options: CorpusOptions,
): Promise<StagedCorpus> {
  const { dataset, map, settings, purges, last, exclusions = NO_EXCLUSIONS } = options;
  const { path } = listing;
  const entries = planFiles(listing, exclusions);
  const spanOptions: SpanOptions = {
    columns: createColumnResolver(DOCUMENT_COLUMNS, map),
    settings,
    onBadFile: async (file, error) => [rejectFile(file, error, listing.files), ...(await lastDocument(last, file))],
  };
  const partKeys = new Set(last?.parts.map(({ key }) => key));
  let known = options.known ?? [];
  for (let readings = 1; readings <= MAX_READINGS; readings++) {
    const expected = new Titles();
    for (const { chunks } of known) for (const { claims } of chunks) expected.add(claims);
    const [titles, taken, passageWords] = [new Titles(expected), new TakenIds(), settings?.passageWords];
    const conversion = { dataset, passageWords, exclusions, purges, titles, taken, staging };
    const reading = new Reading(path, conversion, known, partKeys);
    let hasBadTable = false;
    for (const span of spansOf([...entries], spanOptions)) {
      await reading.add(span).catch((error: unknown) => {
        if (!span.table) throw error;
        // The table's earlier chunks have taken ids, so the rest is checked again without them.
        entries[entries.indexOf(span.table)] = rejectFile(span.table, error, listing.files);
        hasBadTable = true;
      });
    }
    known = reading.spans;
    const chunks = reading.spans.flatMap((span) => span.chunks);
    const parts = chunks.flatMap((chunk) => chunk.parts);
    for (const { key } of parts) partKeys.add(key);
    if (hasBadTable || !reading.isConsistent()) continue;
    const converted = chunks.filter((chunk) => "rejects" in chunk);
    const rejects = converted.flatMap((chunk) => chunk.rejects);
    if (parts.length === 0) {
      if (converted.length === chunks.length) throw noUsableRowsError(path, rejects);
      // Only a fresh reading has the rejects that say why.
      return stageCorpus(listing, staging, { ...options, known: [] });
    }
    return {
      spans: reading.spans,
      parts,
      read: sumBy(chunks, ({ read }) => read),
      rejected: sumBy(chunks, ({ rejected }) => rejected),
      rejects,
      withheld: converted.flatMap(({ withheld }) => withheld),
      hasHiddenText: chunks.some(({ hasHiddenText }) => hasHiddenText),
      files: entries.filter((entry) => "read" in entry),
      excludedFiles: listing.isFolder ? entries.filter((entry) => "item" in entry && entry.item.pattern).length : null,
    };
  }
  throw new ChangingSourceError(path);
}

/** Reads a small local file or folder into memory. It writes to no lake. */
export async function readCorpus(path: string, options: CorpusOptions): Promise<ImportResult<DocumentRow>> {
  const staging = new Staging();
  try {
    const { parts, read, rejects } = await stageCorpus(await listLocalSource(path), staging, options);
    return { read, rejects, rows: (await Promise.all(parts.map((part) => staging.open(part).read()))).flat() };
  } finally {
    await staging.discard();
  }
}
