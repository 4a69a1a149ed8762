// The decoder over a tree of tokens. In depth-first order, a run of tokens can see only itself and the ancestors of
// its first token. So the tree is cut into a few such blocks, and each is scored against those keys alone.

import { range, sum } from "es-toolkit/math";
import { attention } from "../graph/attention.ts";
import { type AttentionBlocks, input, operator, reshape, scalar, slice, type Value } from "../graph/ops.ts";
import { type Feed, type Feeds, int32Feed, int64Feed } from "../graph/program.ts";
import type { ModelConfig } from "../model/config.ts";
import { type DecoderStage, decoderStages, MASK_VALUE, ropeFeeds } from "../model/decoder.ts";
import { countBlocks } from "../model/layers/layers.ts";
import type { Model } from "../model/parameters.ts";
import type { GraphWeights } from "../model/weights.ts";
import { minCostPartition } from "../partition.ts";
import { decodeExperts } from "../routing.ts";
import { TokenNode } from "../token-tree.ts";
import { recurrenceFeeds, treeRecurrence } from "./tree-recurrence.ts";

/** More blocks skip more masked pairs, but make a graph that is slower to load. */
const NUM_BLOCKS = 6;
/** Besides the starts of branches, a cut may fall on this many evenly spaced tokens. */
const CUT_CHOICES = 32;

export function blockInputs(): AttentionBlocks {
  return {
    sizes: input("blockSizes", [NUM_BLOCKS], "int64"),
    perBlock: range(NUM_BLOCKS).map((block) => ({
      keyRows: input(`keyRows${block}`, [null], "int32"),
      mask: input(`mask${block}`, [null, null]),
    })),
    keyIndexes: input("keyIndexes", [null, NUM_BLOCKS], "int32"),
  };
}

/** `routes` fills as the stages are applied: for each layer with experts, those that each token uses. */
export function treeDecoder(
  model: Model,
  weights: GraphWeights,
): { tokens: Value; stages: DecoderStage[]; routes: Value[] } {
  const { config } = model;
  const blocks = blockInputs();
  const [cos, sin] = ["cos", "sin"].map((name) => input(name, [null, config.ropeInvFreq.length]));
  const rows = input("rows", [null], "int32");
  const recurrence = treeRecurrence(config.deltaNet?.convolutionWidth ?? 1);
  const replayed = input("replayedExperts", [null, null, config.experts?.chosen ?? 0]);
  const routes: Value[] = [];
  function route(own: Value, index: number): Value {
    const given = reshape(slice(replayed, 0, index, index + 1), own.shape);
    const isFree = operator("Less", [given, scalar(0)], own.shape, {}, "bool");
    // A layer that is recomputed for the backward pass keeps its first choice.
    routes[index] ??= operator("Where", [isFree, own, given], own.shape, {}, "float32");
    return routes[index];
  }
  const stages = decoderStages(model, weights, {
    cos,
    sin,
    rows,
    attend: (qkv) => attention(qkv, config, blocks, weights.bitwise),
    recurrence: () => recurrence,
    route,
  });
  return { tokens: input("tokens", [null], "int32"), stages, routes };
}

/** Builds [layers with experts, tokens, chosen], with −1 where the trainer's router is free to choose. */
function replayFeed(nodes: readonly TokenNode[], layers: number, chosen: number): Feed {
  const data = new Float32Array(layers * nodes.length * chosen).fill(-1);
  for (const [row, { experts }] of nodes.entries()) {
    if (experts === undefined) continue;
    const all = decodeExperts(experts);
    for (const layer of range(layers))
      data.set(all.subarray(layer * chosen, (layer + 1) * chosen), (layer * nodes.length + row) * chosen);
  }
  return { data, dims: [layers, nodes.length, chosen] };
}

/** Cuts the nodes into the blocks that score the fewest query-key pairs. */
function cutBlocks(nodes: readonly TokenNode[]): TokenNode[][] {
  const stride = Math.max(1, Math.floor(nodes.length / CUT_CHOICES));
  const starts = range(nodes.length).filter((row) => row % stride === 0 || nodes[row].parent !== nodes[row - 1]);
  const choices = [...starts, nodes.length];
  const pairs = (start: number, end: number): number => (end - start) * (nodes[start].position + end - start);
  const costs = (first: number): number[] => choices.slice(first + 1).map((end) => pairs(choices[first], end));
  const edges = minCostPartition(starts.length, costs, NUM_BLOCKS).map((choice) => choices[choice]);
  return range(NUM_BLOCKS).map((block) => nodes.slice(edges[block], edges[block + 1]));
}

function maskOf(keys: readonly TokenNode[], queries: number): Feed {
  const data = new Float32Array(queries * keys.length);
  const visible = new Float32Array(keys.length).fill(MASK_VALUE);
  const columnAt: number[] = [];
  for (const [column, { position }] of keys.entries()) {
    for (const left of columnAt.splice(position)) visible[left] = MASK_VALUE;
    columnAt.push(column);
    visible[column] = 0;
    const query = column - (keys.length - queries);
    if (query >= 0) data.set(visible, query * keys.length);
  }
  return { data, dims: [queries, keys.length] };
}

/** `rowOf` must hold at least NUM_BLOCKS nodes, depth first. */
export function blockFeeds(rowOf: Map<TokenNode, number>): Feeds {
  const blocks = cutBlocks([...rowOf.keys()]);
  const keysOf = blocks.map((queries) => [...queries[0].path().slice(0, -1), ...queries]);
  const keyIndexes = new Int32Array(rowOf.size * NUM_BLOCKS).fill(sum(keysOf.map(({ length }) => length)));
  const feeds: Feeds = {
    blockSizes: int64Feed(blocks.map(({ length }) => length)),
    keyIndexes: { data: keyIndexes, dims: [rowOf.size, NUM_BLOCKS] },
  };
  let index = 0;
  for (const [block, keys] of keysOf.entries()) {
    const rows = keys.map((node) => rowOf.get(node) as number);
    for (const row of rows) keyIndexes[row * NUM_BLOCKS + block] = index++;
    feeds[`keyRows${block}`] = int32Feed(rows);
    feeds[`mask${block}`] = maskOf(keys, blocks[block].length);
  }
  return feeds;
}

/** Builds the decoder's inputs for a depth-first `tree`. It outputs the hidden state of each `wanted` node. */
export function treeFeeds(config: ModelConfig, tree: readonly TokenNode[], wanted: readonly TokenNode[]): Feeds {
  const nodes = [...tree, ...range(Math.max(0, NUM_BLOCKS - tree.length)).map(() => new TokenNode().child(0))];
  const rowOf = new Map(nodes.map((node, row) => [node, row]));
  const positions = nodes.map(({ position }) => position);
  return {
    tokens: int32Feed(nodes.map(({ token }) => token)),
    rows: int32Feed(wanted.map((node) => rowOf.get(node) as number)),
    ...ropeFeeds(config, positions),
    ...blockFeeds(rowOf),
    ...(config.deltaNet && recurrenceFeeds(rowOf)),
    ...(config.experts && {
      replayedExperts: replayFeed(nodes, countBlocks(config, "experts"), config.experts.chosen),
    }),
  };
}
