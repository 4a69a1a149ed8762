// Arithmetic whose bits do not depend on the batch, so that the sampler and the trainer agree exactly.
// A float32 sum depends on the order of its terms, which onnxruntime chooses from the shapes and the threads. Here the
// factors of every sum across tokens or channels are first rounded to a fixed number of bits, and are multiplied in
// float64, which then holds every partial sum exactly, in any order. The other operators work on one row at a time.
import { reachableValues } from "./onnx.ts";
import {
  cast,
  elementwise,
  integers,
  multiply,
  operator,
  scalar,
  softmax,
  subtract,
  sumOver,
  transposeLastTwo,
  unary,
  type Value,
  withGradFn,
} from "./ops.ts";

/** Two such factors leave 15 of float64's 53 bits, for 32,768 terms. */
const FACTOR_BITS = 19;
/** Shares sum to 1, so with these many bits after the point, values may be as large as 2,048. */
const [SHARE_BITS, VALUE_BITS] = [22, 20];
const EXPONENTIAL_BITS = 30;

/** Rounds x to a whole number of steps of 2^−bits, and returns that number as float64. */
const inSteps = (x: Value, bits: number): Value => cast(unary("Round", multiply(x, scalar(2 ** bits))), "float64");
const largest = (x: Value, axis: number): Value => operator("ReduceMax", [x, integers([axis])], x.shape.with(axis, 1));

/** The steps of attention's weighted average, which is `total` of the sum of matmuls of `shares` with `values`. */
export type Averaging = Record<"shares" | "values" | "total", (x: Value) => Value>;

export const PLAIN_AVERAGING: Averaging = { shares: softmax, values: (x) => x, total: (x) => x };

/** A masked key gets a share of exactly 0, so padding and the order of keys change nothing. */
export const BITWISE_AVERAGING: Averaging = {
  shares(scores) {
    const terms = inSteps(unary("Exp", subtract(scores, largest(scores, -1))), EXPONENTIAL_BITS);
    const total = sumOver(terms, [scores.shape.length - 1]);
    return inSteps(elementwise("Div", cast(terms, "float32"), cast(total, "float32")), SHARE_BITS);
  },
  values: (x) => inSteps(x, VALUE_BITS),
  total: (x) => multiply(cast(x, "float32"), scalar(2 ** -(SHARE_BITS + VALUE_BITS))),
};

/** Multiplies left by the transpose of right. Each row is rounded relative to its own largest entry. */
function exactProduct(left: Value, right: Value, { shape }: Value, scale: number): Value {
  const [[leftSteps, leftScales], [rightSteps, rightScales]] = [left, right].map((x) => {
    const scales = elementwise("Max", largest(unary("Abs", x), -1), scalar(1e-30));
    return [inSteps(elementwise("Div", x, scales), FACTOR_BITS), scales];
  });
  const sums =
    shape.length === 2
      ? operator("Gemm", [leftSteps, rightSteps], shape, { transB: 1 })
      : operator("MatMul", [leftSteps, transposeLastTwo(rightSteps)], shape);
  const units = multiply(leftScales, scalar(scale * 2 ** (-2 * FACTOR_BITS)));
  return multiply(multiply(cast(sums, "float32"), units), transposeLastTwo(rightScales));
}

/** Rewrites in place every matmul of the forward pass that leads to `result`. Derivatives stay as they are. */
export function makeMatmulsBitwise(result: Value): void {
  const values = new Map(reachableValues({ result }).map((value) => [value.node, value]));
  for (const [node, value] of values) {
    if (node.kind !== "operator" || !["Gemm", "com.microsoft.FusedMatMul"].includes(node.op)) continue;
    const [[left, right], { transA, transB, alpha }] = [node.inputs, node.attributes];
    // Only attention's average is in float64, and its factors are already rounded.
    if (left.type === "float64") Object.assign(node, { op: "MatMul", attributes: {} });
    else if (transA || !transB) throw new Error("A bitwise matmul must multiply rows by rows.");
    else Object.assign(node, exactProduct(left, right, value, (alpha as { float: number }).float).node);
  }
}

/**
 * `logProbabilityOf`, for the trainer: it makes the forward pass bitwise, and takes the log as the sampler does, in
 * float64. The floor keeps that finite for a demonstration's token.
 */
export function bitwiseLogProbabilityOf(logits: Value, targets: Value): Value {
  makeMatmulsBitwise(logits);
  const probabilities = softmax(logits);
  const probability = operator("GatherElements", [probabilities, targets], targets.shape, { axis: 1 });
  const result = cast(unary("Log", cast(elementwise("Max", probability, scalar(1e-37)), "float64")), "float32");
  return withGradFn("logProbabilityOf", [logits], { targets, probabilities }, result);
}
