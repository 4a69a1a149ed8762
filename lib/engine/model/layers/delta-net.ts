import { checkpointed } from "../../graph/autograd.ts";
import {
  add,
  constant,
  exp,
  multiply,
  reshape,
  rmsNorm,
  scalar,
  sigmoid,
  slice,
  softplus,
  swiglu,
  transpose,
  type Value,
} from "../../graph/ops.ts";
import type { DeltaNetConfig, ModelConfig } from "../config.ts";
import { type Block, type Recurrence, type Scope, weight } from "./block.ts";

const L2_EPSILON = 1e-6;

const filled = (value: number, length: number, shape = [length]): Value =>
  constant(new Float32Array(length).fill(value), "float32", shape);

/** Gated DeltaNet: a short causal convolution, and then a recurrence with one matrix of state for each head. */
export function deltaNetBlock({ hiddenSize, rmsNormEps }: ModelConfig, sizes: DeltaNetConfig): Block {
  const { keyHeads, valueHeads, keyDim, valueDim, convolutionWidth } = sizes;
  const [keyWidth, valueWidth] = [keyHeads * keyDim, valueHeads * valueDim];
  const channels = 2 * keyWidth + valueWidth;
  const tensors = [
    weight("conv1d", channels, 1, convolutionWidth),
    { name: "dt_bias", shape: [valueHeads] },
    { name: "A_log", shape: [valueHeads] },
    weight("norm", valueDim),
  ];

  function convolve(x: Value, kernel: Value, recurrence: Recurrence): Value {
    const taps = transpose(reshape(kernel, [channels, convolutionWidth]), [1, 0]);
    const terms = [...recurrence.earlier(x), x].map((rows, tap) => multiply(rows, slice(taps, 0, tap, tap + 1)));
    const total = terms.reduce((left, right) => add(left, right));
    return multiply(total, sigmoid(total));
  }

  /** Gives each key head this length, and repeats it for the value heads that it serves. */
  function normalized(x: Value, length: number): Value {
    const byHead = reshape(x, [null, 1, keyDim]);
    const unit = rmsNorm(byHead, filled(length / Math.sqrt(keyDim), keyDim), L2_EPSILON / keyDim);
    const copies = valueHeads / keyHeads;
    return reshape(copies > 1 ? multiply(unit, filled(1, copies, [copies, 1])) : unit, [null, valueHeads * keyDim]);
  }

  function mix([mixed, gate, a, b, kernel, stepBias, logRate, norm]: readonly Value[], recurrence: Recurrence): Value {
    const convolved = convolve(mixed, kernel, recurrence);
    const read = recurrence.deltaRule({
      queries: normalized(slice(convolved, 1, 0, keyWidth), keyDim ** -0.5),
      keys: normalized(slice(convolved, 1, keyWidth, 2 * keyWidth), 1),
      values: slice(convolved, 1, 2 * keyWidth, channels),
      logDecay: multiply(softplus(add(a, stepBias)), multiply(exp(logRate), scalar(-1))),
      strength: sigmoid(b),
    });
    return swiglu(gate, reshape(rmsNorm(reshape(read, [null, valueDim]), norm, rmsNormEps), gate.shape));
  }

  function apply(x: Value, scope: Scope): Value {
    const projected = scope.linear(x, "in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b");
    const operands = [...projected, ...tensors.map(({ name }) => scope.tensor(name))];
    // The recurrence is a tenth of the block's arithmetic and nine tenths of its activations, so it is never stored.
    const mixed = checkpointed(operands, (each) => mix(each, scope.recurrence(scope.index)));
    return scope.linear(scope.wanted(mixed), "out_proj")[0];
  }

  return {
    module: "linear_attn",
    tensors,
    projections: [
      { path: "in_proj_qkv", outputs: channels, inputs: hiddenSize },
      { path: "in_proj_z", outputs: valueWidth, inputs: hiddenSize },
      { path: "in_proj_a", outputs: valueHeads, inputs: hiddenSize },
      { path: "in_proj_b", outputs: valueHeads, inputs: hiddenSize },
      { path: "out_proj", outputs: hiddenSize, inputs: valueWidth },
    ],
    cache: { perSequence: [(convolutionWidth - 1) * channels, valueHeads * keyDim * valueDim] },
    activations: () => ({
      products: hiddenSize + channels + 2 * valueWidth,
      others: hiddenSize,
      working: 6 * channels + 24 * valueWidth,
    }),
    apply,
  };
}
