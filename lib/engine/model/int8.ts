// Quantizes the sampler's frozen weights to int8 as it loads, and its activations as it runs. A few channels of a
// language model's activations are hundreds of times the rest, and would leave them no precision. So both factors of a
// matmul are first rotated by one Hadamard matrix, which spreads each outlier over its neighbours and leaves the
// product as it was. Then every row gets a scale of its own.

import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { range } from "es-toolkit/math";
import { writeFileAtomic } from "../../util/atomic-file.ts";
import { stableId } from "../../util/random.ts";
import {
  cast,
  constant,
  DATA_TYPES,
  elementwise,
  external,
  input,
  integers,
  linearMap,
  matmul,
  multiply,
  operator,
  reshape,
  scalar,
  transpose,
  unary,
  type Value,
} from "../graph/ops.ts";
import { compile, type Feed, type Program, type RuntimeOptions, releaseAll } from "../graph/program.ts";
import { bytesOf, readTensor, type StoredTensor } from "./safetensors.ts";
import { adjointOf, exactProduct } from "./weights.ts";

/** The rotation uses the first of these sizes that divides the row's width. */
const HADAMARD_SIZES = [64, 32, 16, 8, 4, 2, 1];
const INTEGER_MATMUL = "com.microsoft.MatMulIntegerToFloat";
const STEP = scalar(1 / 127);
const ZERO_POINT = constant(Uint8Array.of(128), "uint8", []);

function hadamard(size: number): Value {
  const sign = (bits: number): number => (bits === 0 ? 1 : -sign(bits & (bits - 1)));
  const entries = range(size * size).map((index) => sign(Math.floor(index / size) & (index % size)) / Math.sqrt(size));
  return constant(Float32Array.from(entries), "float32", [size, size]);
}

/** Factors rotated x into `unit`, within ±1, times `scales`. A row of zeros has scale 0, whatever it rounds to. */
function rotateAndScaleRows(x: Value): { unit: Value; scales: Value } {
  const size = HADAMARD_SIZES.find((channels) => (x.shape[1] as number) % channels === 0) as number;
  const rotated = reshape(matmul(reshape(x, [null, size]), hadamard(size)), [null, x.shape[1]]);
  const scales = operator("ReduceMax", [unary("Abs", rotated), integers([1])], [null, 1]);
  return { unit: elementwise("Div", rotated, scales), scales };
}

/** Quantizes x once for all the matrices that it multiplies. Each is [inputs, outputs], with a scale per output. */
function int8Matmul(x: Value): (matrix: Value, matrixScales: Value) => Value {
  const { unit, scales } = rotateAndScaleRows(x);
  const quantized = operator("QuantizeLinear", [unit, STEP, ZERO_POINT], x.shape, {}, "uint8");
  return (matrix, matrixScales) => {
    const inputs = [quantized, matrix, STEP, matrixScales, ZERO_POINT];
    return multiply(operator(INTEGER_MATMUL, inputs, [null, matrix.shape[1]], {}, "float32"), scales);
  };
}

/** An x86 CPU without VNNI adds pairs of products in 16 bits, which overflow unless weights give up a bit. */
async function maxSafeInt8Weight(runtime: RuntimeOptions): Promise<number> {
  const size = 64;
  const factors = [cast(input("row", [1, size]), "uint8"), cast(input("column", [size, 1]), "int8")];
  const product = operator(INTEGER_MATMUL, [...factors, scalar(1), scalar(1)], [1, 1], {}, "float32");
  const probe = await compile({ product }, runtime);
  const filled = (value: number, dims: number[]): Feed => ({ data: new Float32Array(size).fill(value), dims });
  const result = await probe.run({ row: filled(255, [1, size]), column: filled(127, [size, 1]) });
  await probe.release();
  return result.product[0] === size * 255 * 127 ? 127 : 64;
}

function quantizationGraph(width: number, maxWeight: number): Record<"matrix" | "scales", Value> {
  const { unit, scales } = rotateAndScaleRows(input("weight", [null, width]));
  const step = scalar(1 / maxWeight);
  const matrix = operator("QuantizeLinear", [unit, step], unit.shape, { output_dtype: DATA_TYPES.int8 }, "int8");
  return { matrix: transpose(matrix, [1, 0]), scales: multiply(scales, step) };
}

/** The int8 form of frozen matrices: a file for each in `folder`, which is written only if a graph uses it. */
export class Int8Matrices {
  private readonly wanted = new Map<string, StoredTensor>();
  private readonly products = new Map<Value, ReturnType<typeof int8Matmul>>();

  private constructor(
    private readonly folder: string,
    private readonly runtime: RuntimeOptions,
    private readonly maxWeight: number,
  ) {}

  static async open(folder: string, runtime: RuntimeOptions): Promise<Int8Matrices> {
    return new Int8Matrices(folder, runtime, await maxSafeInt8Weight(runtime));
  }

  readonly product = (x: Value, stored: StoredTensor): Value => {
    const [outputs, inputs] = stored.shape;
    const file = join(
      this.folder,
      stableId("1", basename(stored.file), `${stored.offset} ${stored.shape} ${this.maxWeight}`),
    );
    this.wanted.set(file, stored);
    const product = this.products.get(x) ?? int8Matmul(x);
    this.products.set(x, product);
    const result = product(
      external({ file, offset: 4 * outputs, length: inputs * outputs }, [inputs, outputs], "int8"),
      external({ file, offset: 0, length: 4 * outputs }, [outputs]),
    );
    return linearMap(x, result, adjointOf(exactProduct(x, stored)));
  };

  async writeMissing(): Promise<void> {
    const programs = new Map<number, Program<"matrix" | "scales">>();
    for (const [file, stored] of this.wanted) {
      if (existsSync(file)) continue;
      const inputs = stored.shape[1];
      const program = programs.get(inputs) ?? (await compile(quantizationGraph(inputs, this.maxWeight), this.runtime));
      programs.set(inputs, program);
      const { matrix, scales } = await program.run({ weight: { data: readTensor(stored), dims: stored.shape } });
      await writeFileAtomic(file, Buffer.concat([bytesOf(scales), bytesOf(matrix)]));
    }
    await releaseAll(...programs.values());
  }
}
