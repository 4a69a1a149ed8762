import { type ExpertStack, mixExperts, pickColumns, topColumns } from "../../graph/experts.ts";
import { add, cast, matmul, multiply, sigmoid, slice, softmax, swiglu, type Value } from "../../graph/ops.ts";
import type { ExpertsConfig, ModelConfig } from "../config.ts";
import { type Block, type Scope, weight } from "./block.ts";
import { mlpBlock } from "./mlp.ts";

/** The stacks, as transformers names them. In the first, an expert's gate rows come before its up rows. */
export const [GATE_UP_STACK, DOWN_STACK] = ["experts.gate_up_proj", "experts.down_proj"];

/** A mixture of SwiGLU experts, of which a router chooses a few for each token, and perhaps one that all share. */
export function expertsBlock(config: ModelConfig, sizes: ExpertsConfig): Block {
  const { hiddenSize } = config;
  const { count, chosen, width, sharedWidth, normalize } = sizes;
  const shared = sharedWidth ? mlpBlock(config, sharedWidth, "shared_expert.") : undefined;

  function routed(x: Value, scope: Scope): Value {
    // The router is multiplied exactly in every precision, since rounding would change its choices.
    const logits = matmul(x, scope.tensor("gate.weight"), { transposeRight: true });
    const experts = cast(scope.route(topColumns(logits, chosen), scope.index), "int32");
    const gates = normalize ? softmax(pickColumns(logits, experts)) : pickColumns(softmax(logits), experts);
    const adapters = (path: string): string[] =>
      [`${path}.lora_A.weight`, `${path}.lora_B.weight`].filter((name) => scope.trainable(name));
    const names = [GATE_UP_STACK, DOWN_STACK].flatMap((path) => [path, ...adapters(path)]);
    const stacks = names.map(
      (name): ExpertStack => ({ trainable: scope.trainable(name), pick: (expert) => scope.rows(name, expert) }),
    );
    return mixExperts({ x, gates, experts, count }, stacks, (rows, gate, matrices) => {
      function project(input: Value, path: string): Value {
        const [base, a, b] = [path, ...adapters(path)].map((name) => matrices[names.indexOf(name)]);
        const product = matmul(input, base, { transposeRight: true });
        if (!a) return product;
        const lowRank = matmul(input, a, { transposeRight: true });
        return add(product, matmul(lowRank, b, { transposeRight: true, scale: scope.loraScale }));
      }
      const both = project(rows, GATE_UP_STACK);
      return project(multiply(swiglu(slice(both, 1, 0, width), slice(both, 1, width, 2 * width)), gate), DOWN_STACK);
    });
  }

  function apply(x: Value, scope: Scope): Value {
    if (!shared) return routed(x, scope);
    const share = sigmoid(matmul(x, scope.tensor("shared_expert_gate.weight"), { transposeRight: true }));
    return add(routed(x, scope), multiply(shared.apply(x, scope), share));
  }

  return {
    module: "mlp",
    tensors: [weight("gate", count, hiddenSize), ...(shared ? [weight("shared_expert_gate", 1, hiddenSize)] : [])],
    projections: [
      { path: GATE_UP_STACK, outputs: 2 * width, inputs: hiddenSize, experts: count },
      { path: DOWN_STACK, outputs: hiddenSize, inputs: width, experts: count },
      ...(shared?.projections ?? []),
    ],
    // The routed experts' activations are recomputed, an expert at a time.
    activations: () => ({
      products: 2 * hiddenSize + 2 * count + 2 * sharedWidth,
      others: hiddenSize + 2 * sharedWidth,
      working: 4 * chosen * hiddenSize,
    }),
    apply,
  };
}
