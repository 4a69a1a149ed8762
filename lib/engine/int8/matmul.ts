// A matmul in 8-bit integers. A few channels of a language model's activations are hundreds of times the rest, and would
// leave them no precision. So both factors are first rotated by one Hadamard matrix, which spreads each outlier over its
// neighbours and leaves the product as it was. Then every row of either factor gets a scale of its own.

import { range } from "es-toolkit/math";
import {
  cast,
  constant,
  elementwise,
  input,
  integers,
  matmul,
  multiply,
  operator,
  reshape,
  scalar,
  shapeOf,
  transpose,
  type Value,
} from "../graph/ops.ts";
import { compile, type RuntimeOptions } from "../graph/program.ts";

const LARGEST = 127;
const ZERO_POINTS = { uint8: constant(Uint8Array.of(128), "uint8", []), int8: constant(Uint8Array.of(0), "int8", []) };

/** Activations are always unsigned. Weights of either type give the same bits. */
export type WeightType = keyof typeof ZERO_POINTS;

/** `matrix` is [inputs, outputs], and `scales` has one for each output. */
export type Int8Matrix = Record<"matrix" | "scales", Value>;

function hadamard(size: number): Value {
  const sign = (bits: number): number => (bits === 0 ? 1 : -sign(bits & (bits - 1)));
  const entries = range(size * size).map((index) => sign(Math.floor(index / size) & (index % size)) / Math.sqrt(size));
  return constant(Float32Array.from(entries), "float32", [size, size]);
}

/** Mixes each run of `channels` channels, a power of two, which is halved until it divides the width. */
function rotate(x: Value, channels: number): Value {
  const width = x.shape[1] as number;
  if (width % channels !== 0) return rotate(x, channels / 2);
  return reshape(matmul(reshape(x, [null, channels]), hadamard(channels)), [null, width]);
}

/** The step at which each row just fits in ±127. Two reductions only read, where Abs would also write. */
function rowScales(x: Value): Value {
  const extreme = (op: string, sign: number): Value =>
    multiply(operator(op, [x, integers([1])], [null, 1]), scalar(sign / LARGEST));
  return elementwise("Max", extreme("ReduceMax", 1), extreme("ReduceMin", -1));
}

/** A row of zeros has scale 0, so what it rounds to does not matter. */
function quantizeRows(x: Value, channels: number, type: WeightType): { quantized: Value; scales: Value } {
  const rotated = rotate(x, channels);
  const scales = rowScales(rotated);
  const inputs = [rotated, scales, operator("Expand", [ZERO_POINTS[type], shapeOf(scales)], scales.shape)];
  const byRow = { axis: 1, block_size: x.shape[1] as number };
  return { quantized: operator("QuantizeLinear", inputs, x.shape, byRow, type), scales };
}

function integerProduct(quantized: Value, { matrix, scales }: Int8Matrix): Value {
  const inputs = [quantized, matrix, scalar(1), scales, ZERO_POINTS.uint8, ZERO_POINTS[matrix.type as WeightType]];
  return operator("com.microsoft.MatMulIntegerToFloat", inputs, [null, matrix.shape[1]], {}, "float32");
}

/**
 * onnxruntime uses VNNI only for signed weights, which makes them three times as fast. But an x86 CPU without VNNI adds
 * pairs of their products in 16 bits, which overflow. So the largest factors are tried.
 */
export async function weightTypeFor(runtime: RuntimeOptions): Promise<WeightType> {
  const size = 16;
  const matrix = constant(new Uint8Array(size * size).fill(LARGEST), "int8", [size, size]);
  const product = integerProduct(cast(input("x", [size, size]), "uint8"), { matrix, scales: scalar(1) });
  const probe = await compile({ product }, runtime);
  const result = await probe.run({ x: { data: new Float32Array(size * size).fill(255), dims: [size, size] } });
  await probe.release();
  return result.product.every((sum) => sum === size * LARGEST ** 2) ? "int8" : "uint8";
}

/** Quantizes x once, and returns its product with any matrix that was quantized with the same `channels`. */
export function int8Matmul(x: Value, channels: number): (right: Int8Matrix) => Value {
  const left = quantizeRows(x, channels, "uint8");
  return (right) => multiply(integerProduct(left.quantized, right), left.scales);
}

/** Quantizes a matrix of [outputs, inputs]. */
export function quantizeMatrix(weight: Value, channels: number, type: WeightType): Int8Matrix {
  const { quantized, scales } = quantizeRows(weight, channels, type);
  return { matrix: transpose(quantized, [1, 0]), scales };
}
