// A matmul in 8-bit integers. A few channels of a language model's activations are hundreds of times the rest, and would
// leave them no precision. So both factors are first rotated by one Hadamard matrix, which spreads each outlier over its
// neighbours and leaves the product as it was. Then every row of either factor gets a scale of its own.

import { range } from "es-toolkit/math";
import {
  constant,
  DATA_TYPES,
  elementwise,
  integers,
  matmul,
  multiply,
  operator,
  reshape,
  scalar,
  shapeOf,
  sumOver,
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

/** A row of zeros has scale 0, so what it rounds to does not matter. */
const byRow = (x: Value): Record<string, number> => ({ axis: 1, block_size: x.shape[1] as number });

/** Quantizes x once, and returns its product with any matrix that was quantized with the same `channels`. */
export function int8Matmul(x: Value, channels: number): (right: Int8Matrix) => Value {
  const rotated = rotate(x, channels);
  const rows = rowScales(rotated);
  const zeroPoints = operator("Expand", [ZERO_POINT, shapeOf(rows)], rows.shape);
  const quantized = operator("QuantizeLinear", [rotated, rows, zeroPoints], x.shape, byRow(x), "uint8");
  return ({ matrix, scales }) => {
    const inputs = [quantized, matrix, scalar(1), scales, ZERO_POINT];
    const product = operator("com.microsoft.MatMulIntegerToFloat", inputs, [null, matrix.shape[1]], {}, "float32");
    return multiply(product, rows);
  };
}

/**
 * Quantizes a matrix of [outputs, inputs]. An x86 CPU without VNNI adds the products of two neighbouring weights in 16
 * bits, so the sum of such a pair must fit in 8 bits too. That costs under half a bit, and one form suits every CPU.
 */
export function quantizeMatrix(weight: Value, channels: number): Int8Matrix {
  const rotated = rotate(weight, channels);
  const width = weight.shape[1] as number;
  const padded = operator("Pad", [rotated, integers([0, 0, 0, width % 2])], [null, width + (width % 2)]);
  const pairs = reshape(sumOver(reshape(padded, [null, 2]), [1]), [null, Math.ceil(width / 2)]);
  const scales = elementwise("Max", rowScales(rotated), rowScales(pairs));
  const attributes = { ...byRow(weight), output_dtype: DATA_TYPES.int8 };
  return {
    matrix: transpose(operator("QuantizeLinear", [rotated, scales], rotated.shape, attributes, "int8"), [1, 0]),
    scales,
  };
}
