// Reverse-mode automatic differentiation: a derivative rule for each primitive, and the backward pass.
import { range, sum } from "es-toolkit/math";
import { attentionGradients } from "./attention.ts";
import {
  add,
  applyRope,
  elementwise,
  type GradFn,
  integers,
  matmul,
  multiply,
  operator,
  type Primitive,
  type PrimitiveOptions,
  reshape,
  scalar,
  shapeOf,
  slice,
  subtract,
  sumOver,
  transpose,
  unary,
  type Value,
  withDerivative,
  zeros,
} from "./ops.ts";
import { postOrder } from "./walk.ts";

/** Maps the result's gradient to each operand's gradient. Gradients that nothing reads are never emitted. */
type Rule<P extends Primitive> = (
  gradient: Value,
  operands: readonly Value[],
  options: PrimitiveOptions[P],
  result: Value,
) => Value[];

/** Sums over the axes along which the operand was broadcast. */
function unbroadcast(gradient: Value, { shape }: Value): Value {
  const extra = gradient.shape.length - shape.length;
  const axes = range(gradient.shape.length).filter(
    (axis) => axis < extra || (shape[axis - extra] === 1 && gradient.shape[axis] !== 1),
  );
  return axes.length === 0 ? gradient : reshape(sumOver(gradient, axes), shape);
}

export const derivatives: { [P in Primitive]: Rule<P> } = {
  add: (gradient, operands) => operands.map((operand) => unbroadcast(gradient, operand)),
  subtract: (gradient, [left, right]) => [unbroadcast(gradient, left), unbroadcast(unary("Neg", gradient), right)],
  multiply: (gradient, [left, right]) => [
    unbroadcast(multiply(gradient, right), left),
    unbroadcast(multiply(gradient, left), right),
  ],
  exp: (gradient, _operands, _options, result) => [multiply(gradient, result)],
  sigmoid: (gradient, _operands, _options, result) => [
    multiply(gradient, multiply(result, subtract(scalar(1), result))),
  ],
  softplus: (gradient, [x]) => [multiply(gradient, unary("Sigmoid", x))],
  clamp: (gradient, [x], { limit }) => {
    const outside = operator("Greater", [unary("Abs", x), scalar(limit)], x.shape, {}, "bool");
    return [operator("Where", [outside, scalar(0), gradient], x.shape, {}, "float32")];
  },
  // silu′ = silu + σ · (1 − silu)
  swiglu: (gradient, [, up], { sigmoid, silu }, result) => [
    multiply(gradient, add(result, multiply(sigmoid, subtract(up, result)))),
    multiply(gradient, silu),
  ],
  softmax: (gradient, _operands, _options, result) => {
    const expected = sumOver(multiply(gradient, result), [result.shape.length - 1]);
    return [multiply(result, subtract(gradient, expected))];
  },
  logProbabilityOf: (gradient, [logits], { targets, probabilities }) => {
    const softmaxTerm = multiply(probabilities, unary("Neg", gradient));
    return [operator("ScatterElements", [softmaxTerm, targets, gradient], logits.shape, { axis: 1, reduction: "add" })];
  },
  sumOver: (gradient, [x]) => [operator("Expand", [gradient, shapeOf(x)], x.shape)],
  matmul: (gradient, [left, right], { transposeLeft, transposeRight, scale }) => [
    transposeLeft
      ? matmul(right, gradient, { transposeLeft: transposeRight, transposeRight: true, scale })
      : matmul(gradient, right, { transposeRight: !transposeRight, scale }),
    transposeRight
      ? matmul(gradient, left, { transposeLeft: true, transposeRight: transposeLeft, scale })
      : matmul(left, gradient, { transposeLeft: !transposeLeft, scale }),
  ],
  linearMap: (gradient, _operands, { adjoint }) => [adjoint(gradient)],
  custom: (gradient, operands, { derivative }) => derivative(gradient, operands),
  reshape: (gradient, [x]) => [reshape(gradient, x.shape)],
  transpose: (gradient, _operands, { order }) => {
    const inverse = order.map((_, axis) => order.indexOf(axis));
    return [transpose(gradient, inverse)];
  },
  gatherRows: (gradient, [x], { rows }) => {
    // ScatterND splits its rows among threads, which would race on a repeated row; ScatterElements is serial.
    const indexes = operator("Expand", [reshape(rows, [null, 1]), shapeOf(gradient)], gradient.shape);
    const empty = zeros(x.shape, shapeOf(x));
    return [operator("ScatterElements", [empty, indexes, gradient], x.shape, { reduction: "add" })];
  },
  joinRows: (gradient, parts) => {
    const edge = (index: number): number => sum(parts.slice(0, index).map(({ shape }) => shape[0] as number));
    return parts.map((_, index) => slice(gradient, 0, edge(index), edge(index + 1)));
  },
  slice: (gradient, [x], { axis, start, end }) => {
    const pads = (size: number): number[] => x.shape.map((_, each) => (each === axis ? size : 0));
    return [operator("Pad", [gradient, integers([...pads(start), ...pads((x.shape[axis] as number) - end)])], x.shape)];
  },
  rmsNorm: (gradient, [x, weight], { epsilon }, result) => {
    const lastAxis = integers([x.shape.length - 1]);
    const meanOf = (value: Value): Value => operator("ReduceMean", [value, lastAxis], x.shape.with(-1, 1));
    // The forward operator can output the RMS as well, but gets it wrong on WebGPU.
    const square = add(meanOf(multiply(x, x)), scalar(epsilon));
    const scaled = multiply(gradient, elementwise("Div", scalar(1), unary("Sqrt", square)));
    return [
      subtract(multiply(scaled, weight), multiply(x, elementwise("Div", meanOf(multiply(gradient, result)), square))),
      unbroadcast(multiply(scaled, x), weight),
    ];
  },
  attention: (gradient, _operands, saved, result) => attentionGradients(gradient, saved, result),
  applyRope: (gradient, _operands, { angles: { cos, sin, negatedSin }, heads }) => [
    applyRope(gradient, { cos, sin: negatedSin, negatedSin: sin }, heads),
  ],
};

function applyRule<P extends Primitive>(gradFn: GradFn<P>, gradient: Value, result: Value): Value[] {
  return derivatives[gradFn.primitive](gradient, gradFn.operands, gradFn.options, result);
}

/** Adds each of `added` to the gradient of the value at the same index. */
export function accumulate(gradients: Map<Value, Value>, values: readonly Value[], added: readonly Value[]): void {
  for (const [index, value] of values.entries()) {
    const earlier = gradients.get(value);
    gradients.set(value, earlier ? add(earlier, added[index]) : added[index]);
  }
}

/**
 * Returns the gradients of `parameters`, given `upstream`, the gradient of `result`. With `recompute`, the rules read a
 * second copy of whatever is cheap to compute, so that the first need not outlive the forward pass.
 */
export function backpropagate(
  result: Value,
  upstream: Value,
  parameters: readonly Value[],
  { recompute = false } = {},
): Value[] {
  const copies = new Map<Value, Value>();
  function read(value: Value): Value {
    if (recompute && value.recompute && !copies.has(value)) copies.set(value, value.recompute());
    return copies.get(value) ?? value;
  }
  const wanted = new Set(parameters);
  const operandsOf = (value: Value): readonly Value[] => (wanted.has(value) ? [] : (value.gradFn?.operands ?? []));
  const gradients = new Map([[result, upstream]]);
  for (const value of postOrder([result], operandsOf).reverse()) {
    const gradient = gradients.get(value);
    if (!gradient || !value.gradFn || wanted.has(value)) continue;
    const gradFn = { ...(read(value).gradFn as GradFn), operands: value.gradFn.operands.map(read) };
    accumulate(gradients, value.gradFn.operands, applyRule(gradFn, gradient, read(value)));
  }
  return parameters.map((parameter) => {
    const gradient = gradients.get(parameter);
    if (!gradient) throw new Error("The loss does not reach a parameter through differentiable operations.");
    return gradient;
  });
}

/**
 * Computes `build` from the operands, and stores none of its inner values. The backward pass builds it again, once the
 * result's gradient exists.
 */
export function checkpointed(operands: readonly Value[], build: (operands: readonly Value[]) => Value): Value {
  return withDerivative(operands, build(operands), (gradient, stored) => {
    const nothing = multiply(slice(shapeOf(gradient), 0, 0, 1), integers([0]));
    const delayed = stored.map((x) => operator("Reshape", [x, add(shapeOf(x), nothing)], x.shape));
    return backpropagate(build(delayed), gradient, delayed);
  });
}
