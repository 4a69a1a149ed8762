// The graph builder: values, plain ONNX operators, the differentiable primitives and loops.
// A graph is an expression: values point at the nodes that make them, and only what an output needs is emitted.
import { range, sum } from "es-toolkit/math";

/** The code of each element type in ONNX. */
export const DATA_TYPES = {
  float32: 1,
  uint8: 2,
  int8: 3,
  int32: 6,
  int64: 7,
  bool: 9,
  float16: 10,
  float64: 11,
  bfloat16: 16,
};
export type ElementType = keyof typeof DATA_TYPES;

/** Null marks a size that is known only when the graph runs. */
export type Shape = readonly (number | null)[];

export type Attribute = number | string | readonly number[] | { float: number } | Subgraph;

export interface Subgraph {
  inputs: readonly Value[];
  outputs: readonly Value[];
}

export interface Operator {
  kind: "operator";
  /** An ONNX operator, or `com.microsoft.Name` for one of onnxruntime's own. */
  op: string;
  inputs: readonly Value[];
  attributes: Record<string, Attribute>;
  outputCount: number;
  /** See `justInTime`. */
  justInTime?: boolean;
}

export interface FileRegion {
  file: string;
  offset: number;
  length: number;
}

type Constant = Float32Array | BigInt64Array | Uint8Array;

export type Node =
  | Operator
  | { kind: "input"; name: string }
  | { kind: "constant"; data: Constant }
  | { kind: "external"; region: FileRegion };

export interface Value {
  node: Node;
  /** Which of the node's outputs this is. */
  output: number;
  type: ElementType;
  shape: Shape;
  /** Only a differentiable value has a gradFn. */
  gradFn?: GradFn;
  /** Rebuilds the value in new nodes. It is set where the derivative reads large values that are cheap to recompute. */
  recompute?: () => Value;
}

export function input(name: string, shape: Shape, type: ElementType = "float32"): Value {
  return { node: { kind: "input", name }, output: 0, type, shape };
}

// Equal constants share one node, since a deep model uses the same few thousands of times.
const constants = new Map<string, Node>();

export function constant(data: Constant, type: ElementType, shape: Shape): Value {
  const key = `${type} ${shape} ${data}`;
  const node = constants.get(key) ?? { kind: "constant", data };
  constants.set(key, node);
  return { node, output: 0, type, shape };
}

export function scalar(value: number): Value {
  return constant(Float32Array.of(value), "float32", []);
}

export function integers(values: readonly number[]): Value {
  return constant(BigInt64Array.from(values, BigInt), "int64", [values.length]);
}

/** Frozen weights, which onnxruntime maps from their file. */
export function external(region: FileRegion, shape: readonly number[], type: ElementType = "float32"): Value {
  return { node: { kind: "external", region }, output: 0, type, shape };
}

/** A bare operator. Only the primitives of `PrimitiveOptions` have derivatives. */
export function operator(
  op: string,
  inputs: readonly Value[],
  shape: Shape,
  attributes: Record<string, Attribute> = {},
  type: ElementType = inputs[0].type,
): Value {
  return { node: { kind: "operator", op, inputs, attributes, outputCount: 1 }, output: 0, type, shape };
}

/**
 * Marks an operator on weights alone, whose result is large, to run only when its one reader does: in each iteration,
 * if the reader is in a loop. Otherwise onnxruntime would run all such operators first, and hold all their results.
 */
export function justInTime(x: Value): Value {
  return x.node.kind === "operator" ? { ...x, node: { ...x.node, justInTime: true } } : x;
}

/** The outputs of an operator that has several. */
export function outputsOf({ node: single }: Value, outputs: readonly Pick<Value, "shape" | "type">[]): Value[] {
  const node = { ...single, outputCount: outputs.length };
  return outputs.map(({ shape, type }, output) => ({ node, output, type, shape }));
}

export const unary = (op: string, x: Value): Value => operator(op, [x], x.shape);

/** The softmax over the last axis. */
export const softmax = (x: Value): Value => withGradFn("softmax", [x], {}, unary("Softmax", x));

export function transpose(x: Value, order: readonly number[]): Value {
  const shape = order.map((axis) => x.shape[axis]);
  return withGradFn("transpose", [x], { order }, operator("Transpose", [x], shape, { perm: order }));
}

export function transposeLastTwo(x: Value): Value {
  const axes = range(x.shape.length);
  return transpose(x, [...axes.slice(0, -2), ...axes.slice(-2).reverse()]);
}

export function cast(x: Value, type: ElementType): Value {
  return operator("Cast", [x], x.shape, { to: DATA_TYPES[type] }, type);
}

export function concat(parts: readonly Value[], axis: number): Value {
  return operator("Concat", parts, parts[0].shape.with(axis, null), { axis });
}

/** Cuts an axis into `count` parts, whose lengths `sizes` holds. */
export function split(x: Value, sizes: Value, count: number, axis: number): Value[] {
  const part = operator("Split", [x, sizes], x.shape.with(axis, null), { axis });
  return outputsOf(part, Array(count).fill(part));
}

export function gather(x: Value, indexes: Value, axis: number): Value {
  return operator("Gather", [x, indexes], x.shape.toSpliced(axis, 1, ...indexes.shape), { axis });
}

export function shapeOf(value: Value): Value {
  if (!value.shape.includes(null)) return integers(value.shape as number[]);
  return operator("Shape", [value], [value.shape.length], {}, "int64");
}

/** `sizes` is needed only if the shape is not fully known. */
export function zeros(shape: Shape, sizes = integers(shape as number[])): Value {
  return operator("Expand", [scalar(0), sizes], shape);
}

type None = Record<string, never>;

/** The rotation at each token's position. Each table is [tokens, pairs of a head's channels that rotate]. */
export interface RopeTables {
  cos: Value;
  sin: Value;
  negatedSin: Value;
}

export interface HeadConfig {
  numHeads: number;
  numKvHeads: number;
  headDim: number;
}

export interface AttentionBlocks {
  /** How many queries each block has. */
  sizes: Value;
  /** The mask, [queries, keys], is added to the scores. */
  perBlock: { keyRows: Value; mask: Value }[];
  /** [tokens, blocks]: a token's index in the blocks' concatenated keys, or their count if the block lacks it. */
  keyIndexes: Value;
}

/** What attention's derivative reads from the forward pass. */
export interface SavedAttention {
  heads: HeadConfig;
  blocks: AttentionBlocks;
  queries: Value[];
  keys: Value[];
  values: Value[];
  probabilities: Value[];
}

/** Maps a result's gradient to the gradient of each operand. */
export type Derivative = (gradient: Value, operands: readonly Value[]) => Value[];

/** The differentiable operations. Each needs a rule in autograd.ts, or the project does not compile. */
export interface PrimitiveOptions {
  add: None;
  subtract: None;
  multiply: None;
  exp: None;
  sigmoid: None;
  softplus: None;
  clamp: { limit: number };
  swiglu: { sigmoid: Value; silu: Value };
  softmax: None;
  logProbabilityOf: { targets: Value; probabilities: Value };
  sumOver: None;
  matmul: { transposeLeft: boolean; transposeRight: boolean; scale: number };
  linearMap: { adjoint: (gradient: Value) => Value };
  custom: { derivative: Derivative };
  reshape: None;
  transpose: { order: readonly number[] };
  gatherRows: { rows: Value };
  joinRows: None;
  slice: { axis: number; start: number; end: number };
  rmsNorm: { epsilon: number };
  attention: SavedAttention;
  applyRope: { angles: RopeTables; heads: number };
}
export type Primitive = keyof PrimitiveOptions;

export type GradFn<P extends Primitive = Primitive> = {
  [Name in P]: { primitive: Name; operands: readonly Value[]; options: PrimitiveOptions[Name] };
}[P];

export function withGradFn<P extends Primitive>(
  primitive: P,
  operands: readonly Value[],
  options: PrimitiveOptions[P],
  result: Value,
): Value {
  return { ...result, recompute: undefined, gradFn: { primitive, operands, options } as GradFn };
}

function broadcast(left: Shape, right: Shape): Shape {
  if (left.length < right.length) return broadcast(right, left);
  const extra = left.length - right.length;
  return left.map((size, axis) => (size === 1 && axis >= extra ? right[axis - extra] : size));
}

export function elementwise(op: string, left: Value, right: Value): Value {
  return operator(op, [left, right], broadcast(left.shape, right.shape));
}

export function add(left: Value, right: Value): Value {
  return withGradFn("add", [left, right], {}, elementwise("Add", left, right));
}

export function subtract(left: Value, right: Value): Value {
  return withGradFn("subtract", [left, right], {}, elementwise("Sub", left, right));
}

export function multiply(left: Value, right: Value): Value {
  return withGradFn("multiply", [left, right], {}, elementwise("Mul", left, right));
}

export function exp(x: Value): Value {
  return withGradFn("exp", [x], {}, unary("Exp", x));
}

export const sigmoid = (x: Value): Value => withGradFn("sigmoid", [x], {}, unary("Sigmoid", x));
export const softplus = (x: Value): Value => withGradFn("softplus", [x], {}, unary("Softplus", x));

/** Keeps x within ±limit. */
export function clamp(x: Value, limit: number): Value {
  return withGradFn("clamp", [x], { limit }, operator("Clip", [x, scalar(-limit), scalar(limit)], x.shape));
}

/** Computes silu(x) · up. It is one primitive, since that makes its derivative much shorter. */
export function swiglu(x: Value, up: Value): Value {
  const sigmoid = unary("Sigmoid", x);
  const silu = elementwise("Mul", x, sigmoid);
  const result = withGradFn("swiglu", [x, up], { sigmoid, silu }, elementwise("Mul", silu, up));
  return { ...result, recompute: () => swiglu(x, up) };
}

/** Logits [n, vocabulary] and targets [n, 1] give log-probabilities [n, 1]. */
export function logProbabilityOf(logits: Value, targets: Value): Value {
  const probabilities = softmax(logits);
  const largest = (x: Value): Value => operator("ReduceMax", [x, integers([1])], targets.shape);
  const picked = operator("GatherElements", [logits, targets], targets.shape, { axis: 1 });
  // Working relative to the likeliest token avoids underflow. WebGPU has no LogSoftmax.
  const result = add(subtract(picked, largest(logits)), unary("Log", largest(probabilities)));
  return withGradFn("logProbabilityOf", [logits], { targets, probabilities }, result);
}

/** The summed axes stay, with size 1. */
export function sumOver(x: Value, axes: readonly number[]): Value {
  const shape = x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
  return withGradFn("sumOver", [x], {}, operator("ReduceSum", [x, integers(axes)], shape));
}

/** Multiplies matrices or batches of them. The derivative does not support broadcasting over the batch. */
export function matmul(left: Value, right: Value, options: Partial<PrimitiveOptions["matmul"]> = {}): Value {
  const { transposeLeft = false, transposeRight = false, scale = 1 } = options;
  const rows = left.shape.at(transposeLeft ? -1 : -2) ?? null;
  const columns = right.shape.at(transposeRight ? -2 : -1) ?? null;
  const op = left.shape.length === 2 ? "Gemm" : "com.microsoft.FusedMatMul";
  const attributes = { transA: Number(transposeLeft), transB: Number(transposeRight), alpha: { float: scale } };
  const result = operator(op, [left, right], [...left.shape.slice(0, -2), rows, columns], attributes);
  return withGradFn("matmul", [left, right], { transposeLeft, transposeRight, scale }, result);
}

/** Declares `result` a fixed linear function of x. `adjoint` applies its transpose, which is all that the derivative is. */
export function linearMap(x: Value, result: Value, adjoint: (gradient: Value) => Value): Value {
  return withGradFn("linearMap", [x], { adjoint }, result);
}

/** Declares `result` a function of the operands, for a composite whose derivative is written beside it. */
export function withDerivative(operands: readonly Value[], result: Value, derivative: Derivative): Value {
  return withGradFn("custom", operands, { derivative }, result);
}

export function cumulativeSum(x: Value, axis: number): Value {
  const summed = (terms: Value, reverse: number): Value =>
    operator("CumSum", [terms, integers([axis])], x.shape, { reverse });
  return linearMap(x, summed(x, 0), (gradient) => summed(gradient, 1));
}

/** In `shape`, the last null is inferred, and an earlier null keeps the size of the same axis. */
export function reshape(x: Value, shape: Shape): Value {
  const sizes = shape.map((size, axis) => size ?? (axis === shape.lastIndexOf(null) ? -1 : 0));
  return withGradFn("reshape", [x], {}, operator("Reshape", [x, integers(sizes)], shape));
}

export function gatherRows(x: Value, rows: Value): Value {
  return withGradFn("gatherRows", [x], { rows }, operator("Gather", [x, rows], [...rows.shape, ...x.shape.slice(1)]));
}

/** Concatenates the rows of matrices whose sizes are known. */
export function joinRows(parts: readonly Value[]): Value {
  const shape = [sum(parts.map((part) => part.shape[0] as number)), parts[0].shape[1]];
  return withGradFn("joinRows", parts, {}, operator("Concat", parts, shape, { axis: 0 }));
}

/** The derivative needs the axis's size to be known. */
export function slice(x: Value, axis: number, start: number, end: number): Value {
  const inputs = [x, ...[start, end, axis].map((number) => integers([number]))];
  return withGradFn("slice", [x], { axis, start, end }, operator("Slice", inputs, x.shape.with(axis, end - start)));
}

export function rmsNorm(x: Value, weight: Value, epsilon: number): Value {
  const attributes = { axis: -1, epsilon: { float: epsilon } };
  const normed = operator("SimplifiedLayerNormalization", [x, weight], x.shape, attributes);
  return { ...withGradFn("rmsNorm", [x, weight], { epsilon }, normed), recompute: () => rmsNorm(x, weight, epsilon) };
}

/** Applies rotary position embedding to x [tokens, heads × headDim], rotating each head's first channels in halves. */
export function applyRope(x: Value, angles: RopeTables, heads: number): Value {
  const batched = reshape(x, [1, ...x.shape]);
  // The tables already hold one row for each token, so the operator's position offset is 0.
  const inputs = [batched, integers([0]), angles.cos, angles.sin];
  const rotating = 2 * (angles.cos.shape[1] as number);
  const attributes = {
    num_heads: heads,
    ...(rotating * heads < (x.shape[1] as number) && { rotary_embedding_dim: rotating }),
  };
  const rotated = operator("com.microsoft.RotaryEmbedding", inputs, batched.shape, attributes);
  return withGradFn("applyRope", [x], { angles, heads }, reshape(rotated, x.shape));
}

export interface LoopIteration {
  state: Value[];
  /** A boolean scalar. False ends the loop early. */
  keepGoing?: Value;
  /** Values of one shape in every iteration. The loop returns each, stacked along a new first axis, after its state. */
  collected?: Value[];
}

/** Runs `body` up to `count` times inside the graph, so that its temporaries exist for one iteration at a time. */
export function loop(
  count: Value,
  initial: readonly Value[],
  body: (iteration: Value, state: Value[]) => LoopIteration,
): Value[] {
  const iteration = input("iteration", [], "int64");
  const going = input("going", [], "bool");
  const state = initial.map(({ shape, type }) => input("state", shape, type));
  const { state: next, keepGoing = going, collected = [] } = body(iteration, state);
  const inputs = [count, cast(scalar(1), "bool"), ...initial];
  const attributes = { body: { inputs: [iteration, going, ...state], outputs: [keepGoing, ...next, ...collected] } };
  const stacked = collected.map(({ shape, type }) => ({ shape: [null, ...shape], type }));
  return outputsOf(operator("Loop", inputs, [], attributes), [...initial, ...stacked]);
}
