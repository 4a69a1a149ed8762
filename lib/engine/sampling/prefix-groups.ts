// Batches new tokens for prefill and decode, in groups of segments that share one copy of their common prefix.
import { chunk, partition } from "es-toolkit/array";
import { range, sum } from "es-toolkit/math";
import { type Feed, type Feeds, float32Feed, int32Feed, int64Feed } from "../graph/program.ts";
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

interface GroupKeys {
  /** Every token of the group is scored against these, under a mask. */
  shared: TokenNode[];
  /** For each segment, the keys that it alone sees. Only its token is scored against them. */
  own: TokenNode[][];
}

/** A group of one segment has no use for the division, and may have many tokens, so all its keys count as shared. */
function divideKeys(groups: readonly TokenNode[][][]): GroupKeys[] {
  if (groups.every(({ length }) => length === 1)) return groups.map(([shared]) => ({ shared, own: [[]] }));
  return groups.map((pasts) => {
    const readers = new Map<TokenNode, number>();
    for (const past of pasts) for (const node of past) readers.set(node, (readers.get(node) ?? 0) + 1);
    const parts = pasts.map((past) => partition(past, (node) => readers.get(node) === 1));
    return { shared: [...new Set(parts.flatMap(([, shared]) => shared))], own: parts.map(([own]) => own) };
  });
}

const longest = (lists: readonly (readonly unknown[])[]): number => Math.max(...lists.map(({ length }) => length));

/** Groups consecutive sequences at the cheapest size. A larger group reads less, but scores more masked keys. */
export function prefixGroupsForDecode(
  { numHeads, numKvHeads }: ModelConfig,
  lastNodes: readonly TokenNode[],
  steps: number,
): PrefixGroup[] {
  const segments = lastNodes.map((last) => [last]);
  const pasts = segments.map(pastOf);
  function cost(groupSize: number): number {
    const [keys, heads] = [divideKeys(chunk(pasts, groupSize)), numHeads / numKvHeads];
    const shared = longest(keys.map((group) => group.shared)) + (groupSize * steps) / 2;
    const own = groupSize * longest(keys.flatMap((group) => group.own));
    return keys.length * (shared * (KEY_READ_COST + groupSize * heads) + own * (KEY_READ_COST + heads));
  }
  const groupSizes = [1, 2, 4, 8, 16].map((groupSize) => Math.min(groupSize, segments.length));
  const costs = groupSizes.map(cost);
  return chunk(segments, groupSizes[costs.indexOf(Math.min(...costs))]);
}

/**
 * Builds the attention inputs for `steps` decode steps. In each step after the first, every segment grows by one token.
 * `rowOf` gives a token's row in the KV cache, where 0 is padding. A token's scores are those of its group's shared keys,
 * its segment's own keys, and the keys of this run's steps.
 */
export function prefixGroupFeeds(
  { numHeads, numKvHeads, headDim }: ModelConfig,
  groups: readonly PrefixGroup[],
  steps: number,
  rowOf: (node: TokenNode) => number,
): Feeds {
  const headsPerKv = numHeads / numKvHeads;
  const pasts = groups.map((group) => group.map(pastOf));
  const divided = divideKeys(pasts);
  const slots = Math.max(...groups.map((group) => sum(group.map(({ length }) => length))));
  const longestOwn = longest(divided.flatMap(({ own }) => own));
  // Own keys are in one lane for each slot. With none, a single lane holds one masked key.
  const [lanes, ownWidth] = longestOwn > 0 ? [slots, longestOwn] : [1, 1];
  const sharedWidth = Math.max(1, longest(divided.map(({ shared }) => shared)));
  const past = sharedWidth + ownWidth;
  const keys = past + steps * slots;
  /** Builds [groups, numKvHeads × lists, width]: where each KV head of each listed token is in the cache. */
  function cacheRows(listsOf: (group: GroupKeys) => TokenNode[][], lists: number, width: number): Feed {
    const data = new Int32Array(groups.length * numKvHeads * lists * width);
    for (const [group, groupKeys] of divided.entries())
      for (const [list, nodes] of listsOf(groupKeys).entries())
        for (const [column, node] of nodes.entries())
          for (let head = 0; head < numKvHeads; head++)
            data[((group * numKvHeads + head) * lists + list) * width + column] = rowOf(node) * numKvHeads + head;
    return { data, dims: [groups.length, numKvHeads * lists, width] };
  }
  const mask = new Float32Array(groups.length * slots * headsPerKv * keys).fill(MASK_VALUE);
  const [groupRows, slotOfRow]: number[][] = [[], []];
  for (const [group, segments] of groups.entries()) {
    const { shared, own } = divided[group];
    for (const [index, segment] of segments.entries()) {
      const seen = new Set(pasts[group][index]);
      const visible = new Float32Array(keys).fill(MASK_VALUE).fill(0, sharedWidth, sharedWidth + own[index].length);
      for (const [column, node] of shared.entries()) if (seen.has(node)) visible[column] = 0;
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
  const widths = range(steps).flatMap((step) => [sharedWidth, ownWidth, (step + 1) * slots]);
  const ends = range(steps).map((step) => past + (step + 1) * slots);
  return {
    sharedRows: cacheRows(({ shared }) => [shared], 1, sharedWidth),
    ownRows: cacheRows(({ own }) => own, lanes, ownWidth),
    byLane: int64Feed([groups.length, numKvHeads * lanes, -1, 0]),
    groupRows: int32Feed(groupRows, [groups.length, slots]),
    slotOfRow: int32Feed(slotOfRow),
    mask: { data: mask, dims: [groups.length, 1, slots * headsPerKv, keys] },
    widths: int64Feed(widths, [steps, 3]),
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
