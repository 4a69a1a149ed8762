// Packs a step's examples into trees of tokens, each small enough for one forward and backward pass.

import type { Device } from "../../../schemas/settings-engine.ts";
import type { ImportanceRatio } from "../../../schemas/settings-training.ts";
import { minCostPartition } from "../partition.ts";
import { expertsOfTurns, type TokenExperts } from "../routing.ts";
import { TokenNode } from "../token-tree.ts";

export type Objective =
  { kind: "sft" } | { kind: "grpo"; temperature: number; ratio?: ImportanceRatio; ratioCap?: number | null };

/** One turn of the policy: what it saw, and what it wrote. */
export interface Completion {
  context: number[];
  tokens: number[];
  /** The sampler's log-probability of each token. A demonstration has none. */
  logProbabilities?: number[];
  /** For routing replay: the sampler's experts, up to the last token but one. See `expertsOfTurns`. */
  experts?: TokenExperts[];
}

export interface Example {
  completions: Completion[];
  /** The weight of each of the example's tokens in the objective. */
  weight: number;
}

export interface Batch {
  examples: Example[];
  objective: Objective;
  microBatchTokens: number;
}

/** A token that counts in the loss. Examples that wrote the same token after the same prefix share one target. */
interface LossTarget {
  after: TokenNode;
  token: number;
  samplerLogProbability: number;
  weight: number;
  examples: Example[];
}

export interface MicroBatch {
  /** The tree's nodes, depth first. */
  nodes: TokenNode[];
  targets: LossTarget[];
}

/** The fixed cost of a micro-batch, in tokens. A GPU needs thousands at once to be kept busy. */
const MICRO_BATCH_OVERHEAD = { cpu: 16, gpu: 4096 };
/** In a micro-batch of this size, coarser attention blocks and CPU cache misses would double a token's cost. */
const SLOW_MICRO_BATCH_TOKENS = 16_384;

function buildMicroBatch(examples: readonly Example[]): MicroBatch {
  const root = new TokenNode();
  const targetsAfter = new Map<TokenNode, LossTarget[]>();
  for (const example of examples) {
    const { completions, weight } = example;
    const experts = expertsOfTurns(completions);
    for (const [turn, { context, tokens, logProbabilities }] of completions.entries()) {
      let after = root.extend(context, experts[turn]);
      for (const [index, token] of tokens.entries()) {
        if (index > 0) after = after.child(tokens[index - 1], experts[turn][after.position + 1]);
        const samplerLogProbability = logProbabilities?.[index] ?? 0;
        const targets = targetsAfter.get(after) ?? [];
        const same = targets.find(
          (target) => target.token === token && target.samplerLogProbability === samplerLogProbability,
        );
        if (same) Object.assign(same, { weight: same.weight + weight, examples: [...same.examples, example] });
        else
          targetsAfter.set(after, [...targets, { after, token, samplerLogProbability, weight, examples: [example] }]);
      }
    }
  }
  return { nodes: root.descendants(), targets: [...targetsAfter.values()].flat() };
}

/** Pairs each example with the nodes that it needs, sorted so that examples with a common prefix are adjacent. */
function inTreeOrder(examples: readonly Example[]): { example: Example; nodes: TokenNode[] }[] {
  const root = new TokenNode();
  const needs = examples.map((example) => {
    const experts = expertsOfTurns(example.completions);
    const ends = example.completions.map(({ context, tokens }, turn) =>
      root.extend([...context, ...tokens.slice(0, -1)], experts[turn]),
    );
    return { example, end: ends[ends.length - 1], nodes: [...new Set(ends.flatMap((end) => end.path()))] };
  });
  const order = new Map(root.descendants().map((node, index) => [node, index]));
  return needs.sort((a, b) => (order.get(a.end) ?? 0) - (order.get(b.end) ?? 0));
}

/** An example cannot be cut, so the limit grows to fit the longest, and others that share most of its tokens. */
export const maxMicroBatchTokens = (maxTokens: number, longest: number): number => Math.max(maxTokens, 1.25 * longest);

/** Packs examples into micro-batches, cutting where the fewest shared tokens are computed twice. */
export function packMicroBatches(
  examples: readonly Example[],
  maxTokens: number,
  device: Device = "cpu",
): MicroBatch[] {
  const overhead = MICRO_BATCH_OVERHEAD[device === "cpu" ? "cpu" : "gpu"];
  const sorted = inTreeOrder(examples);
  function costsFrom(start: number): number[] {
    const costs: number[] = [];
    const packed = new Set<TokenNode>();
    let longest = 0;
    for (const { nodes } of sorted.slice(start)) {
      for (const node of nodes) packed.add(node);
      longest = Math.max(longest, nodes.length);
      if (packed.size > maxMicroBatchTokens(maxTokens, longest)) break;
      costs.push(overhead + packed.size * (1 + packed.size / SLOW_MICRO_BATCH_TOKENS));
    }
    return costs;
  }
  const edges = minCostPartition(sorted.length, costsFrom);
  return edges
    .slice(1)
    .map((end, index) => buildMicroBatch(sorted.slice(edges[index], end).map(({ example }) => example)))
    .filter(({ targets }) => targets.length > 0);
}
