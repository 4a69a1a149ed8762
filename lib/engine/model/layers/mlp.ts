import { swiglu } from "../../graph/ops.ts";
import type { ModelConfig } from "../config.ts";
import type { Block } from "./block.ts";

/** The dense SwiGLU feed-forward block. With a `prefix`, it is part of a larger block. */
export function mlpBlock({ hiddenSize, bias: { mlp: bias } }: ModelConfig, width: number, prefix = ""): Block {
  const [gate, up, down] = ["gate", "up", "down"].map((name) => `${prefix}${name}_proj`);
  return {
    module: "mlp",
    tensors: [],
    projections: [
      { path: gate, outputs: width, inputs: hiddenSize, bias },
      { path: up, outputs: width, inputs: hiddenSize, bias },
      { path: down, outputs: hiddenSize, inputs: width, bias },
    ],
    activations: () => ({ products: hiddenSize + 2 * width, others: hiddenSize + 2 * width }),
    apply(x, { linear }) {
      const [gated, raised] = linear(x, gate, up);
      return linear(swiglu(gated, raised), down)[0];
    },
  };
}
