// Reads which experts the trainer's forward pass uses.
import { chunk, isSubset } from "es-toolkit/array";
import { mean } from "es-toolkit/math";
import { makeMatmulsBitwise } from "../../../lib/engine/graph/bitwise.ts";
import { concat } from "../../../lib/engine/graph/ops.ts";
import type { RuntimeOptions } from "../../../lib/engine/graph/program.ts";
import { compileModel } from "../../../lib/engine/model/compile.ts";
import type { ExpertsConfig } from "../../../lib/engine/model/config.ts";
import { runStages } from "../../../lib/engine/model/decoder.ts";
import type { Model } from "../../../lib/engine/model/parameters.ts";
import { decodeExperts } from "../../../lib/engine/routing.ts";
import { TokenNode } from "../../../lib/engine/token-tree.ts";
import type { Completion } from "../../../lib/engine/training/micro-batches.ts";
import { treeDecoder, treeFeeds } from "../../../lib/engine/training/tree-decoder.ts";

export interface RoutingProbe {
  /** The share of tokens and layers in which the trainer's set of experts is not the one that the turns recorded. */
  differing(weights: Float32Array, turns: readonly Completion[], replay: boolean): Promise<number>;
  release(): Promise<void>;
}

export async function openRoutingProbe(model: Model, runtime: RuntimeOptions): Promise<RoutingProbe> {
  const { chosen } = model.config.experts as ExpertsConfig;
  const program = await compileModel(model, runtime, runtime.precision ?? "exact", (weights) => {
    const { tokens, stages, routes } = treeDecoder(model, weights);
    runStages(stages, tokens);
    const used = concat(routes, 1);
    if (weights.bitwise) makeMatmulsBitwise(used);
    return { used };
  });
  return {
    async differing(weights, turns, replay) {
      const root = new TokenNode();
      const ends = turns.map(({ context, tokens, experts }) =>
        root.extend([...context, ...tokens.slice(0, -1)], replay ? experts : []),
      );
      const nodes = root.descendants();
      const { used } = await program.run({ weights, ...treeFeeds(model.config, nodes, ends) });
      const rowOf = new Map(nodes.map((node, row) => [node, row]));
      const differs = turns.flatMap(({ experts = [] }, turn) =>
        ends[turn].path().flatMap((node, position) => {
          const sampled = [...decodeExperts(experts[position])];
          const start = (rowOf.get(node) as number) * sampled.length;
          const trained = chunk([...used.subarray(start, start + sampled.length)], chosen);
          return chunk(sampled, chosen).map((own, layer) => Number(!isSubset(own, trained[layer])));
        }),
      );
      return mean(differs);
    },
    release: () => program.release(),
  };
}
