import { applyRope, multiply, reshape, sigmoid, slice, type Value } from "../../graph/ops.ts";
import type { ModelConfig } from "../config.ts";
import { type Block, type Scope, weight } from "./block.ts";

/** Grouped-query attention with rotary positions. */
export function attentionBlock(config: ModelConfig): Block {
  const { hiddenSize, numHeads, numKvHeads, headDim, bias, qkNorm, attentionGate } = config;
  const [queryWidth, kvWidth] = [numHeads * headDim, numKvHeads * headDim];

  /** With a gate, each head of q_proj yields its query and then its gate. */
  function queriesAndGate(projected: Value): Value[] {
    const byHead = reshape(projected, [null, 2 * headDim]);
    return [0, headDim].map((start) => reshape(slice(byHead, 1, start, start + headDim), [null, queryWidth]));
  }

  function apply(x: Value, scope: Scope): Value {
    function withRope(projected: Value, norm: string, heads: number): Value {
      if (!qkNorm) return applyRope(projected, scope.angles, heads);
      const normed = scope.norm(reshape(projected, [null, headDim]), norm);
      return applyRope(reshape(normed, projected.shape), scope.angles, heads);
    }
    const [projected, keys, values] = scope.linear(x, "q_proj", "k_proj", "v_proj");
    const [queries, gate] = attentionGate ? queriesAndGate(projected) : [projected];
    const attended = scope.attend(
      [withRope(queries, "q_norm", numHeads), withRope(keys, "k_norm", numKvHeads), values],
      scope.index,
    );
    return scope.linear(scope.wanted(gate ? multiply(attended, sigmoid(gate)) : attended), "o_proj")[0];
  }

  return {
    module: "self_attn",
    tensors: qkNorm ? [weight("q_norm", headDim), weight("k_norm", headDim)] : [],
    projections: [
      { path: "q_proj", outputs: (attentionGate ? 2 : 1) * queryWidth, inputs: hiddenSize, bias: bias.queryKeyValue },
      { path: "k_proj", outputs: kvWidth, inputs: hiddenSize, bias: bias.queryKeyValue },
      { path: "v_proj", outputs: kvWidth, inputs: hiddenSize, bias: bias.queryKeyValue },
      { path: "o_proj", outputs: hiddenSize, inputs: queryWidth, bias: bias.output },
    ],
    cache: { perToken: [kvWidth, kvWidth] },
    activations: (depth) => ({
      products: hiddenSize + (qkNorm ? 3 : 2) * (queryWidth + kvWidth) + (attentionGate ? 2 * queryWidth : 0),
      others: hiddenSize + 8 * kvWidth + 0.65 * numHeads * depth,
    }),
    apply,
  };
}
