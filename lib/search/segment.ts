// A segment is the immutable inverted index of one part of a corpus. It holds counts and no weights, so it stays valid
// whatever the other parts hold. Its arrays are searched as they lie in its file, so there is nothing to decode.
// Postings in Parquet under DuckDB were 9 to 29 times as slow to search, which rollouts cannot afford. LanceDB searches
// about as fast, but one edit cost it 40% of a build, and its tables have versions that a purge would have to clean.
import { sum } from "es-toolkit/math";
import type { DocumentRow } from "../../schemas/datasets.ts";
import { hash32, hashPairs } from "../util/hash.ts";
import { analyze } from "./analyzer.ts";
import { titleTerms } from "./titles.ts";

/** Raise it when the layout changes, or what is indexed. Segments of an earlier version are then built again. */
export const SEGMENT_VERSION = 1;

/** A posting's row number has 16 bits. */
export const MAX_ROWS = 2 ** 16;
const [MAX_COUNT, MAX_LENGTH] = [2 ** 8 - 1, 2 ** 16 - 1];
const TERMS_PER_BUCKET = 3;
/**
 * An entry is the two halves of a term's 64-bit hash, and where its postings start. Terms themselves are not stored:
 * among 100 million of them, one query word in 10^11 meets another's hash.
 */
const ENTRY_SIZE = 3;

/** A file starts with these numbers, as 32-bit integers. */
type Header = [rows: number, terms: number, postings: number, words: number];
const HEADER_BYTES = 4 * Uint32Array.BYTES_PER_ELEMENT;

/** The arrays follow the header, widest first so that each is aligned. */
function layOut([rows, terms, postings]: Header): { sizes: number[]; offsets: number[]; bytes: number } {
  const buckets = 2 ** Math.ceil(Math.log2(1 + terms / TERMS_PER_BUCKET));
  const sizes = [buckets + 1, ENTRY_SIZE * (terms + 1), rows, rows, postings, postings];
  const offsets = [HEADER_BYTES];
  for (const [index, width] of [4, 4, 4, 2, 2, 1].entries()) offsets.push(offsets[index] + width * sizes[index]);
  return { sizes, offsets, bytes: offsets[sizes.length] };
}

const headerOf = ({ buffer, byteOffset }: Uint8Array): Header => [...new Uint32Array(buffer, byteOffset, 4)] as Header;

/** Whether the file is as long as its header says, and indexes that many passages. */
export function isWholeSegment(file: Uint8Array, rows: number): boolean {
  return file.length >= HEADER_BYTES && headerOf(file)[0] === rows && layOut(headerOf(file)).bytes === file.length;
}

export class Segment {
  /** The total length of the passages, in words. */
  readonly words: number;
  /** The first entry of each bucket. A term's bucket is given by the last bits of its hash's high half. */
  readonly buckets: Uint32Array;
  readonly entries: Int32Array;
  /** A hash of each passage's id, which breaks ties whatever the order of the corpus. */
  readonly tieBreaks: Uint32Array;
  /** Each passage's length in words. */
  readonly lengths: Uint16Array;
  /** The postings' rows, ascending for each term, and how often the term occurs in each. */
  readonly rows: Uint16Array;
  readonly counts: Uint8Array;

  constructor(file: Uint8Array) {
    const [{ buffer, byteOffset }, header] = [file, headerOf(file)];
    const { sizes, offsets } = layOut(header);
    this.words = header[3];
    this.buckets = new Uint32Array(buffer, byteOffset + offsets[0], sizes[0]);
    this.entries = new Int32Array(buffer, byteOffset + offsets[1], sizes[1]);
    this.tieBreaks = new Uint32Array(buffer, byteOffset + offsets[2], sizes[2]);
    this.lengths = new Uint16Array(buffer, byteOffset + offsets[3], sizes[3]);
    this.rows = new Uint16Array(buffer, byteOffset + offsets[4], sizes[4]);
    this.counts = new Uint8Array(buffer, byteOffset + offsets[5], sizes[5]);
  }

  bucketOf(high: number): number {
    return high & (this.buckets.length - 2);
  }

  /** If the term occurs here, writes the start and the end of its postings to `ranges`, from `at`. */
  findPostings(high: number, low: number, ranges: Int32Array, at: number): void {
    const { buckets, entries } = this;
    const bucket = this.bucketOf(high);
    const end = ENTRY_SIZE * buckets[bucket + 1];
    for (let entry = ENTRY_SIZE * buckets[bucket]; entry < end; entry += ENTRY_SIZE) {
      if (entries[entry] !== high || entries[entry + 1] !== low) continue;
      ranges[at] = entries[entry + 2];
      ranges[at + 1] = entries[entry + 2 + ENTRY_SIZE];
      return;
    }
  }
}

/**
 * A Bloom filter of the low halves of the segments' hashes. Most of the titles that a query might hold do not exist, and
 * this tells so without a visit to every segment.
 */
export function termFilter(segments: readonly Segment[]): (low: number) => boolean {
  const terms = sum(segments.map(({ entries }) => entries.length / ENTRY_SIZE));
  const bits = new Uint8Array(2 ** Math.ceil(Math.log2(1 + terms / 2)));
  const mask = bits.length - 1;
  for (const { entries } of segments)
    for (let at = 1; at < entries.length; at += ENTRY_SIZE) bits[(entries[at] >>> 3) & mask] |= 1 << (entries[at] & 7);
  return (low) => (bits[(low >>> 3) & mask] & (1 << (low & 7))) !== 0;
}

/** A later passage has its document's title, and its document's id followed by # and digits. */
function opensDocument({ id, title }: DocumentRow, previous: DocumentRow | undefined): boolean {
  return previous?.title !== title || !/#\d+$/.test(id);
}

/** The passages' terms, numbered in order of appearance, with their postings in the order of the rows. */
class TermCounter {
  readonly termIds = new Map<string, number>();
  /** For each term, the number of its postings, and the latest of them. */
  readonly frequencies: number[] = [];
  private readonly latest: number[] = [];
  /** For each posting, its term and its count. */
  readonly terms: number[] = [];
  readonly counts: number[] = [];
  readonly rowStarts = [0];

  addRow(...lists: (readonly string[])[]): void {
    const { termIds, frequencies, latest, terms, counts } = this;
    const rowStart = terms.length;
    for (const list of lists) {
      for (const term of list) {
        let id = termIds.get(term);
        if (id === undefined) {
          id = frequencies.push(0) - 1;
          latest.push(-1);
          termIds.set(term, id);
        }
        if (latest[id] >= rowStart) counts[latest[id]]++;
        else {
          latest[id] = terms.push(id) - 1;
          counts.push(1);
          frequencies[id]++;
        }
      }
    }
    this.rowStarts.push(terms.length);
  }
}

/** Fills the dictionary, by a counting sort of the terms into buckets. Returns where each term's postings start. */
function writeDictionary(segment: Segment, { termIds, frequencies }: TermCounter): Int32Array {
  const { buckets, entries } = segment;
  const hashes = hashPairs([...termIds.keys()]);
  for (let id = 0; id < termIds.size; id++) buckets[segment.bucketOf(hashes[2 * id])]++;
  for (let bucket = 1; bucket < buckets.length; bucket++) buckets[bucket] += buckets[bucket - 1];
  const order = new Int32Array(termIds.size);
  for (let id = 0; id < termIds.size; id++) order[--buckets[segment.bucketOf(hashes[2 * id])]] = id;
  const starts = new Int32Array(termIds.size);
  for (let entry = 0; entry < entries.length - ENTRY_SIZE; entry += ENTRY_SIZE) {
    const id = order[entry / ENTRY_SIZE];
    entries[entry] = hashes[2 * id];
    entries[entry + 1] = hashes[2 * id + 1];
    starts[id] = entries[entry + 2];
    entries[entry + 2 + ENTRY_SIZE] = starts[id] + frequencies[id];
  }
  return starts;
}

function writePostings(segment: Segment, counter: TermCounter): void {
  const { terms, counts, rowStarts } = counter;
  const next = writeDictionary(segment, counter);
  for (let row = 0; row < segment.lengths.length; row++) {
    for (let posting = rowStarts[row]; posting < rowStarts[row + 1]; posting++) {
      const at = next[terms[posting]]++;
      segment.rows[at] = row;
      segment.counts[at] = Math.min(counts[posting], MAX_COUNT);
    }
  }
}

/** Indexes the passages' titles, sections and texts, and returns the segment's file. */
export function buildSegment(passages: readonly DocumentRow[]): Uint8Array<ArrayBuffer> {
  if (passages.length > MAX_ROWS) throw new RangeError(`A segment holds at most ${MAX_ROWS} passages.`);
  const counter = new TermCounter();
  const lengths = passages.map((passage, row) => {
    const { title, section, text } = passage;
    const { words, variants } = analyze(`${title}\n${section ?? ""}\n${text}`);
    counter.addRow(words, variants, opensDocument(passage, passages[row - 1]) ? titleTerms(title) : []);
    return Math.min(words.length, MAX_LENGTH);
  });
  const header: Header = [passages.length, counter.termIds.size, counter.terms.length, sum(lengths)];
  const file = new Uint8Array(layOut(header).bytes);
  new Uint32Array(file.buffer, 0, header.length).set(header);
  const segment = new Segment(file);
  segment.lengths.set(lengths);
  segment.tieBreaks.set(passages.map(({ id }) => hash32(id)));
  writePostings(segment, counter);
  return file;
}
