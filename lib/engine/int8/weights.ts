// A model's frozen matrices in int8, forward and backward. Each direction of a matrix is a file, which is written when a graph
// first needs it: the float32 weights of any massive channels, the scales, and the 8-bit weights.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { writeFileAtomic } from "../../util/atomic-file.ts";
import { reachableValues } from "../graph/onnx.ts";
import {
  add,
  external,
  gather,
  input,
  integers,
  linearMap,
  matmul,
  multiply,
  type Node,
  transpose,
  type Value,
} from "../graph/ops.ts";
import { compile, type Program, type RuntimeOptions, releaseAll } from "../graph/program.ts";
import type { Model } from "../model/parameters.ts";
import { bytesOf, indexTensors, readTensor, type StoredTensor } from "../model/safetensors.ts";
import { adjointOf, exactProduct, type FrozenProduct } from "../model/weights.ts";
import { type Int8Matrix, int8Matmul, quantizeMatrix, type WeightType, weightTypeFor } from "./matmul.ts";
import { measureSmoothing } from "./smoothing.ts";

/** Raise this whenever a cached file would change. */
const VERSION = 2;
/** How many channels a rotation mixes. More cost time, and errors in the forward pass move the gradient the most. */
const ROTATED_CHANNELS = { forward: 32, backward: 16 };
const OUTPUT_HEAD = /(embed_tokens|lm_head)\.weight$/;

/**
 * The matrices whose forward product stays exact, by what the graph is for. Rounding in the backward pass barely turns
 * the gradient, but a softmax magnifies rounding in the forward pass. These keep the cosine with the exact gradient above
 * 0.99. For SFT it is enough to spare attention's inputs and the logits, which leaves GRPO's at only 0.98.
 */
const EXACT_FORWARD = {
  sampling: () => false,
  sft: (name: string) => OUTPUT_HEAD.test(name) || /[qkv]_proj\.weight$/.test(name),
  grpo: () => true,
};
export type Int8Use = keyof typeof EXACT_FORWARD;

interface MatrixFile {
  file: string;
  stored: StoredTensor;
  direction: keyof typeof ROTATED_CHANNELS;
}

const massiveIn = (multipliers: Float32Array): number[] =>
  [...multipliers.keys()].filter((channel) => multipliers[channel] === 0);

function quantizationGraph({ stored: { shape }, direction }: MatrixFile, type: WeightType): Int8Matrix {
  const weight = input("weight", shape);
  const oriented =
    direction === "forward" ? multiply(weight, input("inverses", [shape[1]])) : transpose(weight, [1, 0]);
  return quantizeMatrix(oriented, ROTATED_CHANNELS[direction], type);
}

export class Int8Weights {
  private readonly files = new Map<Node, MatrixFile>();
  private readonly products = new Map<Value, ReturnType<typeof int8Matmul>>();

  private constructor(
    private readonly runtime: RuntimeOptions,
    private readonly type: WeightType,
    private readonly folder: string,
    private readonly smoothing: Map<string, StoredTensor>,
  ) {}

  /** `cache` is a folder for this model's files alone. */
  static async open(model: Model, runtime: RuntimeOptions, cache: string): Promise<Int8Weights> {
    const folder = join(cache, String(VERSION));
    const file = join(folder, "smoothing.safetensors");
    if (!existsSync(file)) await writeFileAtomic(file, await measureSmoothing(model, runtime));
    return new Int8Weights(runtime, await weightTypeFor(runtime), folder, indexTensors([file]));
  }

  private multipliersOf({ name }: StoredTensor): StoredTensor {
    return this.smoothing.get(name) as StoredTensor;
  }

  private matrix(stored: StoredTensor, direction: MatrixFile["direction"], massive = 0): Int8Matrix & { exact: Value } {
    const [outputs, inputs] = direction === "forward" ? stored.shape : stored.shape.toReversed();
    // The bands of a large matrix differ in their offset.
    const file = join(this.folder, `${stored.name}.${stored.offset}.${direction}.${this.type}`);
    const floats = 4 * outputs;
    const matrix = external(
      { file, offset: (massive + 1) * floats, length: inputs * outputs },
      [inputs, outputs],
      this.type,
    );
    this.files.set(matrix.node, { file, stored, direction });
    return {
      exact: external({ file, offset: 0, length: massive * floats }, [massive, outputs]),
      scales: external({ file, offset: massive * floats, length: floats }, [outputs]),
      matrix,
    };
  }

  productFor(use: Int8Use): FrozenProduct {
    return (x, stored) => {
      const product = EXACT_FORWARD[use](stored.name) ? exactProduct(x, stored) : this.forward(x, stored);
      return linearMap(x, product, this.adjoint(x, stored));
    };
  }

  private forward(x: Value, stored: StoredTensor): Value {
    const multipliers = this.multipliersOf(stored);
    // Matrices that share an input have the same multipliers.
    const product =
      this.products.get(x) ??
      int8Matmul(multiply(x, external(multipliers, multipliers.shape)), ROTATED_CHANNELS.forward);
    this.products.set(x, product);
    const massive = massiveIn(readTensor(multipliers));
    const matrix = this.matrix(stored, "forward", massive.length);
    if (massive.length === 0) return product(matrix);
    return add(product(matrix), matmul(gather(x, integers(massive), 1), matrix.exact));
  }

  private adjoint(x: Value, stored: StoredTensor): (gradient: Value) => Value {
    // The logits' gradient has a few large entries and a long tail, which 8 bits would round away.
    if (OUTPUT_HEAD.test(stored.name)) return adjointOf(exactProduct(x, stored));
    return (gradient) => int8Matmul(gradient, ROTATED_CHANNELS.backward)(this.matrix(stored, "backward"));
  }

  /** Writes the files that this graph reads, unless they are there. */
  async prepare(outputs: Record<string, Value>): Promise<void> {
    const programs = new Map<string, Program<keyof Int8Matrix>>();
    for (const wanted of reachableValues(outputs).flatMap(({ node }) => this.files.get(node) ?? [])) {
      const { file, stored, direction } = wanted;
      if (existsSync(file)) continue;
      const key = `${direction} ${stored.shape}`;
      const program =
        programs.get(key) ?? (await compile(quantizationGraph(wanted, this.type), this.runtime, { arena: false }));
      programs.set(key, program);
      const [weight, multipliers] = [readTensor(stored), readTensor(this.multipliersOf(stored))];
      const { matrix, scales } = await program.run({
        weight: { data: weight, dims: stored.shape },
        inverses: multipliers.map((multiplier) => multiplier && 1 / multiplier),
      });
      const [outputs, inputs] = stored.shape;
      const columns = (direction === "forward" ? massiveIn(multipliers) : []).map((channel) =>
        new Float32Array(outputs).map((_, row) => weight[row * inputs + channel]),
      );
      await writeFileAtomic(file, Buffer.concat([...columns, scales, matrix].map(bytesOf)));
    }
    await releaseAll(...programs.values());
  }
}
