// Batches new tokens for prefill and decode, in groups of segments that share one copy of their common prefix.
import { chunk } from "es-toolkit/array";
import { range, sum } from "es-toolkit/math";
import { type Feeds, float32Feed, int32Feed, int64Feed } from "../graph/program.ts";
import type { ModelConfig } from "../model/config.ts";
import { MASK_VALUE } from "../model/decoder.ts";
import type { TokenNode } from "../token-tree.ts";

/** A run of consecutive new tokens. Everything before it is in the KV cache. */
type Segment = readonly TokenNode[];
export type PrefixGroup = readonly Segment[];

/** Reading a key costs about as much as scoring it against this many queries. */
const KEY_READ_COST = 32;
const PREFILL_BATCH_TOKENS = 768;
/** Masked pairs within a segment are scored too, so a long segment is cut. */
const SEGMENT_TOKENS = 256;

const pastOf = ([first]: Segment): TokenNode[] => first.path().slice(0, -1);

/** Groups consecutive sequences at the cheapest size. A larger group reads less, but scores more masked keys. */
export function prefixGroupsForDecode(
  { numHeads, numKvHeads }: ModelConfig,
  lastNodes: readonly TokenNode[],
  steps: number,
): PrefixGroup[] {
  const segments = lastNodes.map((last) => [last]);
  const pasts = segments.map(pastOf);
  function cost(groupSize: number): number {
    const keys = chunk(pasts, groupSize).map((group) => new Set(group.flat()).size + (groupSize * steps) / 2);
    return keys.length * Math.max(...keys) * (KEY_READ_COST + (groupSize * numHeads) / numKvHeads);
  }
  const groupSizes = [1, 2, 4, 8, 16].map((groupSize) => Math.min(groupSize, segments.length));
  const costs = groupSizes.map(cost);
  return chunk(segments, groupSizes[costs.indexOf(Math.min(...costs))]);
}

/**
 * Builds the attention inputs for `steps` decode steps. In each step after the first, every segment grows by one token.
 * `rowOf` gives a token's row in the KV cache, where 0 is padding.
 */
export function prefixGroupFeeds(
  { numHeads, numKvHeads, headDim }: ModelConfig,
  groups: readonly PrefixGroup[],
  steps: number,
  rowOf: (node: TokenNode) => number,
): Feeds {
  const headsPerKv = numHeads / numKvHeads;
  const pasts = groups.map((group) => group.map(pastOf));
  const columns = pasts.map((paths) => new Map([...new Set(paths.flat())].map((node, column) => [node, column])));
  const past = Math.max(1, ...columns.map(({ size }) => size));
  const slots = Math.max(...groups.map((group) => sum(group.map(({ length }) => length))));
  const keys = past + steps * slots;
  const pastRows = new Int32Array(groups.length * numKvHeads * past);
  const mask = new Float32Array(groups.length * slots * headsPerKv * keys).fill(MASK_VALUE);
  const [groupRows, slotOfRow]: number[][] = [[], []];
  for (const [group, segments] of groups.entries()) {
    for (const [node, column] of columns[group]) {
      for (let head = 0; head < numKvHeads; head++) {
        pastRows[(group * numKvHeads + head) * past + column] = rowOf(node) * numKvHeads + head;
      }
    }
    for (const [index, segment] of segments.entries()) {
      const visible = new Float32Array(keys).fill(MASK_VALUE);
      for (const node of pasts[group][index]) visible[columns[group].get(node) as number] = 0;
      for (const _ of segment) {
        const slot = groupRows.length;
        for (const step of range(steps)) visible[past + step * slots + (slot % slots)] = 0;
        for (const head of range(headsPerKv)) mask.set(visible, (slot * headsPerKv + head) * keys);
        groupRows.push(slotOfRow.length);
        slotOfRow.push(slot);
      }
    }
    while (groupRows.length < (group + 1) * slots) groupRows.push(0);
  }
  const widths = range(steps).flatMap((step) => [past, (step + 1) * slots]);
  const ends = range(steps).map((step) => past + (step + 1) * slots);
  return {
    pastRows: { data: pastRows, dims: [groups.length, numKvHeads, past] },
    groupRows: int32Feed(groupRows, [groups.length, slots]),
    slotOfRow: int32Feed(slotOfRow),
    mask: { data: mask, dims: [groups.length, 1, slots * headsPerKv, keys] },
    widths: int64Feed(widths, [steps, 2]),
    ends: int64Feed(ends, [steps, 1]),
    noKeys: float32Feed([], [groups.length, numKvHeads, 0, headDim]),
    byStep: int64Feed([groups.length, numKvHeads, -1, slots, headDim]),
    steps: int64Feed([steps], []),
  };
}

/**
 * Batches uncached tokens: a shared segment first, then its branches side by side. `nodes` lists parents first. A
 * segment also ends at any node for which `endsSegment` holds.
 */
export function* prefillBatches(
  nodes: readonly TokenNode[],
  endsSegment: (node: TokenNode) => boolean,
): Generator<Segment[]> {
  const missing = new Set(nodes);
  function segmentFrom(first: TokenNode): Segment {
    const segment: TokenNode[] = [];
    for (let next = [first]; next.length === 1 && segment.length < SEGMENT_TOKENS; ) {
      segment.push(next[0]);
      next = endsSegment(next[0]) ? [] : [...next[0].children.values()].filter((child) => missing.has(child));
    }
    return segment;
  }
  while (missing.size > 0) {
    const ready = [...missing].filter(({ parent }) => !missing.has(parent as TokenNode)).map(segmentFrom);
    // Attention pads a batch's segments to the longest, so segments of similar length go together.
    ready.sort((a, b) => b.length - a.length);
    const batch = ready.slice(0, Math.floor(PREFILL_BATCH_TOKENS / ready[0].length));
    yield batch;
    for (const node of batch.flat()) missing.delete(node);
  }
}
