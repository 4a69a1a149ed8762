// A model's frozen matrices in int8, forward and backward. Each direction of a matrix is a file, its scales and then its
// weights, which is written when a graph first needs it.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { writeFileAtomic } from "../../util/atomic-file.ts";
import { reachableValues } from "../graph/onnx.ts";
import { elementwise, external, input, linearMap, multiply, type Node, transpose, type Value } from "../graph/ops.ts";
import { compile, type Program, type RuntimeOptions, releaseAll } from "../graph/program.ts";
import type { Model } from "../model/parameters.ts";
import { bytesOf, indexTensors, readTensor, type StoredTensor } from "../model/safetensors.ts";
import { adjointOf, exactProduct, type FrozenProduct } from "../model/weights.ts";
import { type Int8Matrix, int8Matmul, quantizeMatrix } from "./matmul.ts";
import { measureSmoothing } from "./smoothing.ts";

/** Raise this whenever a cached file would change. */
const VERSION = 1;
/** How many channels a rotation mixes. More cost time, and errors in the forward pass move the gradient the most. */
const ROTATED_CHANNELS = { forward: 32, backward: 16 };
const OUTPUT_HEAD = /(embed_tokens|lm_head)\.weight$/;

interface MatrixFile {
  file: string;
  stored: StoredTensor;
  direction: keyof typeof ROTATED_CHANNELS;
}

function quantizationGraph({ stored: { shape }, direction }: MatrixFile): Int8Matrix {
  const weight = input("weight", shape);
  const oriented =
    direction === "forward" ? elementwise("Div", weight, input("multipliers", [shape[1]])) : transpose(weight, [1, 0]);
  return quantizeMatrix(oriented, ROTATED_CHANNELS[direction]);
}

export class Int8Weights {
  private readonly files = new Map<Node, MatrixFile>();
  private readonly products = new Map<Value, ReturnType<typeof int8Matmul>>();

  private constructor(
    private readonly runtime: RuntimeOptions,
    private readonly folder: string,
    private readonly smoothing: Map<string, StoredTensor>,
  ) {}

  /** `cache` is a folder for this model's files alone. */
  static async open(model: Model, runtime: RuntimeOptions, cache: string): Promise<Int8Weights> {
    const folder = join(cache, String(VERSION));
    const file = join(folder, "smoothing.safetensors");
    if (!existsSync(file)) await writeFileAtomic(file, await measureSmoothing(model, runtime));
    return new Int8Weights(runtime, folder, indexTensors([file]));
  }

  private matrix(stored: StoredTensor, direction: MatrixFile["direction"]): Int8Matrix {
    const [outputs, inputs] = direction === "forward" ? stored.shape : stored.shape.toReversed();
    // The bands of a large matrix differ in their offset.
    const file = join(this.folder, `${stored.name}.${stored.offset}.${direction}`);
    const matrix = external({ file, offset: 4 * outputs, length: inputs * outputs }, [inputs, outputs], "int8");
    this.files.set(matrix.node, { file, stored, direction });
    return { matrix, scales: external({ file, offset: 0, length: 4 * outputs }, [outputs]) };
  }

  readonly product: FrozenProduct = (x, stored) => {
    const multipliers = this.smoothing.get(stored.name) as StoredTensor;
    // Matrices that share an input have the same multipliers.
    const product =
      this.products.get(x) ??
      int8Matmul(multiply(x, external(multipliers, multipliers.shape)), ROTATED_CHANNELS.forward);
    this.products.set(x, product);
    // The logits' gradient has a few large entries and a long tail, which 8 bits would round away.
    const adjoint = OUTPUT_HEAD.test(stored.name)
      ? adjointOf(exactProduct(x, stored))
      : (gradient: Value) => int8Matmul(gradient, ROTATED_CHANNELS.backward)(this.matrix(stored, "backward"));
    return linearMap(x, product(this.matrix(stored, "forward")), adjoint);
  };

  /** Writes the files that this graph reads, unless they are there. */
  async prepare(outputs: Record<string, Value>): Promise<void> {
    const programs = new Map<string, Program<keyof Int8Matrix>>();
    for (const wanted of reachableValues(outputs).flatMap(({ node }) => this.files.get(node) ?? [])) {
      const { file, stored, direction } = wanted;
      if (existsSync(file)) continue;
      const key = `${direction} ${stored.shape}`;
      const program = programs.get(key) ?? (await compile(quantizationGraph(wanted), this.runtime, { arena: false }));
      programs.set(key, program);
      const { matrix, scales } = await program.run({
        weight: { data: readTensor(stored), dims: stored.shape },
        multipliers: readTensor(this.smoothing.get(stored.name) as StoredTensor),
      });
      await writeFileAtomic(file, Buffer.concat([bytesOf(scales), bytesOf(matrix)]));
    }
    await releaseAll(...programs.values());
  }
}
