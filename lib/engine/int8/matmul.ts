// A matmul in 8-bit integers. A few channels of a language model's activations are hundreds of times the rest, and would
// leave them no precision. So both factors are first rotated by one Hadamard matrix, which spreads each outlier over its
// neighbours and leaves the product as it was. Then every row of either factor gets a scale of its own.

import { range } from "es-toolkit/math";
import {
  constant,
  elementwise,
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

const LARGEST = 127;
const ZERO_POINT = constant(Uint8Array.of(128), "uint8", []);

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

/**
 * Weights are unsigned like activations, because with signed ones an x86 CPU without VNNI adds pairs of products in 16
 * bits, which overflow. A row of zeros has scale 0, so what it rounds to does not matter.
 */
function quantizeRows(x: Value, channels: number): { quantized: Value; scales: Value } {
  const rotated = rotate(x, channels);
  const scales = rowScales(rotated);
  const inputs = [rotated, scales, operator("Expand", [ZERO_POINT, shapeOf(scales)], scales.shape)];
  const byRow = { axis: 1, block_size: x.shape[1] as number };
  return { quantized: operator("QuantizeLinear", inputs, x.shape, byRow, "uint8"), scales };
}

/** Quantizes x once, and returns its product with any matrix that was quantized with the same `channels`. */
export function int8Matmul(x: Value, channels: number): (right: Int8Matrix) => Value {
  const left = quantizeRows(x, channels);
  return ({ matrix, scales }) => {
    const inputs = [left.quantized, matrix, scalar(1), scales, ZERO_POINT, ZERO_POINT];
    const product = operator("com.microsoft.MatMulIntegerToFloat", inputs, [null, matrix.shape[1]], {}, "float32");
    return multiply(product, left.scales);
  };
}

/** Quantizes a matrix of [outputs, inputs]. */
export function quantizeMatrix(weight: Value, channels: number): Int8Matrix {
  const { quantized, scales } = quantizeRows(weight, channels);
  return { matrix: transpose(quantized, [1, 0]), scales };
}
