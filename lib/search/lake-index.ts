// The word index in the lake: one segment for each part of a corpus, under that part's hash. So corpus versions share
// all but the segments of the parts that changed, and an interrupted build loses only the segments under way.
import { readFile } from "node:fs/promises";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { shuffle } from "es-toolkit/array";
import { sumBy } from "es-toolkit/math";
import type { Part } from "../../schemas/tables.ts";
import type { Corpus } from "../lake/corpus.ts";
import { INDEX_PREFIX, trimDerivedCache } from "../lake/derived-files.ts";
import type { Lake } from "../lake/lake.ts";
import { partHash } from "../lake/layout.ts";
import { withWriteLease } from "../lake/purge-lock.ts";
import { mapConcurrently, type Store } from "../lake/store.ts";
import { ANALYZER_VERSION } from "./analyzer.ts";
import { searchSegments } from "./bm25.ts";
import type { Search } from "./search.ts";
import { buildSegment, isWholeSegment, SEGMENT_VERSION, Segment } from "./segment.ts";
import { type SegmentBuilder, withSegmentThreads } from "./segment-threads.ts";

export const WORDS_PREFIX = `${INDEX_PREFIX}words-`;
const FOLDER = `${WORDS_PREFIX}${SEGMENT_VERSION}-${ANALYZER_VERSION}/`;

/** Fewer passages are indexed on this thread, a part at a time, in about the time that other threads need to warm up. */
const MIN_PASSAGES_FOR_THREADS = 20_000;

export interface IndexOptions {
  /** Stops a build between two parts. */
  signal?: AbortSignal;
  /** Called as each part is indexed, with the passages that the index has so far. */
  onProgress?(passages: number): void;
}

/** Whether the key is that of a segment that an earlier release wrote, and this one has no use for. */
export function isOutdatedSegment(key: string): boolean {
  const [layout, analyzer] = key.slice(WORDS_PREFIX.length).split(/[-/]/).map(Number);
  return !key.startsWith(FOLDER) && layout <= SEGMENT_VERSION && analyzer <= ANALYZER_VERSION;
}

const segmentKey = ({ key }: Part): string => FOLDER + partHash("documents", key);

/** The segments that this process's open indexes hold, so that two versions of a corpus take the memory of one. */
const inMemory = new Map<string, WeakRef<Segment>>();

function remember(part: Part, file: Uint8Array): Segment {
  const segment = new Segment(file);
  inMemory.set(segmentKey(part), new WeakRef(segment));
  return segment;
}

/** Deletes a truncated file and returns undefined, so that it is built again. */
async function loadSegment(store: Store, part: Part): Promise<Segment | undefined> {
  const known = inMemory.get(segmentKey(part))?.deref();
  if (known) return known;
  const file = await readFile(await store.localPath(segmentKey(part)));
  if (isWholeSegment(file, part.rows)) return remember(part, file);
  await store.delete(segmentKey(part));
  return undefined;
}

async function buildHere(passages: Parameters<SegmentBuilder>[0]): Promise<Uint8Array> {
  await yieldToEventLoop();
  return buildSegment(passages);
}

/** Fills the gaps in `segments`. */
async function buildMissing(
  store: Store,
  corpus: Corpus,
  segments: (Segment | undefined)[],
  { signal, onProgress }: IndexOptions,
): Promise<void> {
  // Workers that open one new corpus take its parts in different orders, and so share the work.
  const queue = shuffle([...segments.keys()].filter((number) => !segments[number]));
  let missingPassages = sumBy(queue, (number) => corpus.parts[number].rows);
  async function segmentOf(number: number, build: SegmentBuilder): Promise<Segment> {
    const part = corpus.parts[number];
    const shared = (await store.list(segmentKey(part))).length > 0 && (await loadSegment(store, part));
    if (shared) return shared;
    const file = await build(await corpus.readPart(number));
    await store.put(segmentKey(part), file);
    return remember(part, file);
  }
  async function drain(build: SegmentBuilder): Promise<void> {
    try {
      for (let number = queue.pop(); number !== undefined; number = queue.pop()) {
        signal?.throwIfAborted();
        segments[number] = await segmentOf(number, build);
        missingPassages -= corpus.parts[number].rows;
        onProgress?.(corpus.count - missingPassages);
      }
    } finally {
      // After a failure, the other threads stop too.
      queue.length = 0;
    }
  }
  return missingPassages < MIN_PASSAGES_FOR_THREADS ? drain(buildHere) : withSegmentThreads(drain);
}

async function storedSegments(store: Store, corpus: Corpus): Promise<(Segment | undefined)[]> {
  const stored = new Set(await store.list(FOLDER));
  return mapConcurrently(corpus.parts, async (part) =>
    stored.has(segmentKey(part)) ? loadSegment(store, part) : undefined,
  );
}

/** Loads the index of a corpus if the lake has all of it, and builds nothing. */
export async function findIndex({ store }: Lake, corpus: Corpus): Promise<Search | undefined> {
  const segments = await storedSegments(store, corpus);
  return segments.includes(undefined) ? undefined : searchSegments(segments as Segment[], corpus);
}

/** Loads the index of a corpus in the lake, after building whatever the lake lacks of it. It needs no run. */
export async function openIndex({ store }: Lake, corpus: Corpus, options: IndexOptions = {}): Promise<Search> {
  const segments = await storedSegments(store, corpus);
  // The lease keeps a purge from deleting a part between its reading and the writing of its segment.
  if (segments.includes(undefined)) await withWriteLease(store, () => buildMissing(store, corpus, segments, options));
  await trimDerivedCache(store, corpus.parts);
  return searchSegments(segments as Segment[], corpus);
}
