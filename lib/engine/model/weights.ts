// A model's tensors in a graph, and the products with them. The layers name the tensors that they use, and do not know
// how those are stored. Trainable tensors are slices of the flat input `weights`. Frozen ones are mapped from the model's
// own files, in the type that they have there, and a matrix is widened to float32 for one product at a time.

import { memoize } from "es-toolkit/function";
import { range, sum } from "es-toolkit/math";
import {
  add,
  cast,
  concat,
  external,
  gatherRows,
  input,
  joinRows,
  justInTime,
  linearMap,
  matmul,
  reshape,
  slice,
  type Value,
} from "../graph/ops.ts";
import { findBaseTensors } from "./checkpoint-layout.ts";
import type { ExpertsConfig } from "./config.ts";
import { type Model, numel, trainableTensors, VALUE_HEAD } from "./parameters.ts";
import { ELEMENT_TYPES, indexTensors, type StoredTensor } from "./safetensors.ts";
import { separateExperts } from "./separate-experts.ts";

/** Every result is float32 and differentiable. */
export interface GraphWeights {
  /** Whether a graph over these weights must use the arithmetic of graph/bitwise.ts in its forward pass. */
  bitwise?: boolean;
  /** The trainable tensors, in the order of the flat vector. */
  trainable: Map<string, Value>;
  /** A whole tensor. It is for small ones, such as norms, since a frozen one is widened for the whole run. */
  tensor(name: string): Value;
  /** Entries of a tensor's first axis: an embedding's rows, or by a scalar index one expert of a stack. */
  rows(name: string, indexes: Value): Value;
  /** Multiplies x by the transpose of the named matrix. */
  project(x: Value, name: string): Value;
  /** Applies linear modules, such as "model.layers.0.mlp.up_proj", to one input, each with its bias and adapter. */
  linear(x: Value, paths: readonly string[]): Value[];
}

/** Multiplies x by the transpose of a frozen matrix, [outputs, inputs]. */
export type FrozenProduct = (x: Value, matrix: StoredTensor) => Value;

/** A larger matrix, such as a vocabulary's, is multiplied in bands of rows, so that it is never widened whole. */
const MAX_BAND_WEIGHTS = 2 ** 25;

const mapped = (stored: StoredTensor): Value => external(stored, stored.shape, ELEMENT_TYPES[stored.dtype].type);

const widen = (x: Value): Value => (x.type === "float32" ? x : cast(x, "float32"));

/** Each direction widens the matrix for itself, so that no wide copy waits for the backward pass. */
export const exactProduct: FrozenProduct = (x, stored) => {
  const matrix = mapped(stored);
  const product = matmul(x, justInTime(widen(matrix)), { transposeRight: true });
  return linearMap(x, product, (gradient) => matmul(gradient, justInTime(widen(matrix))));
};

function bandsOf(stored: StoredTensor): StoredTensor[] {
  const [outputs, inputs] = stored.shape;
  const [height, rowBytes] = [Math.floor(MAX_BAND_WEIGHTS / inputs), stored.length / outputs];
  return range(0, outputs, height).map((start) => {
    const rows = Math.min(height, outputs - start);
    return { ...stored, shape: [rows, inputs], offset: stored.offset + start * rowBytes, length: rows * rowBytes };
  });
}

function projectInBands(x: Value, stored: StoredTensor, product: FrozenProduct): Value {
  const parts = bandsOf(stored).map((band) => product(x, band));
  if (parts.length === 1) return parts[0];
  const edge = (index: number): number => sum(parts.slice(0, index).map(({ shape }) => shape[1] as number));
  const whole = { ...concat(parts, 1), shape: [null, stored.shape[0]] };
  return linearMap(x, whole, (gradient) =>
    parts.map((part, index) => adjointOf(part)(slice(gradient, 1, edge(index), edge(index + 1)))).reduce(add),
  );
}

export function adjointOf({ gradFn }: Value): (gradient: Value) => Value {
  if (gradFn?.primitive !== "linearMap") throw new Error("A frozen product must be a linearMap.");
  return gradFn.options.adjoint;
}

export function outputHeadName({ config, valueHead }: Model): string {
  if (valueHead) return VALUE_HEAD;
  return config.tieWordEmbeddings ? "model.embed_tokens.weight" : "lm_head.weight";
}

function trainableValues(model: Model): Map<string, Value> {
  const flat = input("weights", [null]);
  const trainable = new Map<string, Value>();
  let end = 0;
  // One Split would bind more buffers than a WebGPU shader may.
  for (const spec of trainableTensors(model)) {
    trainable.set(spec.name, reshape(slice(flat, 0, end, end + numel(spec)), spec.shape));
    end += numel(spec);
  }
  return trainable;
}

export function graphWeightsOf(model: Model, product: FrozenProduct = exactProduct): GraphWeights {
  const { lora } = model;
  const trainable = trainableValues(model);
  const frozen = lora ? findBaseTensors(indexTensors([model.weightsFile]), model.config) : new Map<string, never>();
  const has = (name: string): boolean => trainable.has(name) || frozen.has(name);
  function stored(name: string): StoredTensor {
    const found = frozen.get(name);
    if (!found) throw new Error(`The model has no tensor ${name}.`);
    return found[0];
  }
  const tensor = (name: string): Value => trainable.get(name) ?? widen(mapped(stored(name)));

  // A device holds a copy for each mapping, so the forward and the backward pass share one.
  const table = memoize((name: string) => mapped(stored(name)));
  const expertsUnder = memoize((path: string) => {
    const matrices = [...frozen].flatMap(([name, parts]) => (name.startsWith(path) ? parts : []));
    return separateExperts(matrices, mapped, widen);
  });

  function rows(name: string, indexes: Value): Value {
    const [trained, parts = []] = [trainable.get(name), frozen.get(name)];
    if (trained) return gatherRows(trained, indexes);
    if (name.endsWith(".weight") || parts[0].shape.length === 3) return widen(gatherRows(table(name), indexes));
    return expertsUnder(name.replace(/[^.]+$/, ""))(parts, (model.config.experts as ExpertsConfig).count, indexes);
  }

  function project(x: Value, name: string): Value {
    const trained = trainable.get(name);
    return trained ? matmul(x, trained, { transposeRight: true }) : projectInBands(x, stored(name), product);
  }

  function linear(x: Value, paths: readonly string[]): Value[] {
    const bases = paths.map((path) => {
      const base = project(x, `${path}.weight`);
      // Gemm can add a term itself, but copies it on one thread first, which is slower than Add.
      return has(`${path}.bias`) ? add(base, tensor(`${path}.bias`)) : base;
    });
    const adapted = paths.filter((path) => trainable.has(`${path}.lora_A.weight`));
    if (!lora || adapted.length === 0) return bases;
    // The A matrices share one matmul, which reads x once.
    const loraAs = adapted.map((path) => tensor(`${path}.lora_A.weight`));
    const joint = adapted.length > 1;
    const lowRank = matmul(x, joint ? joinRows(loraAs) : loraAs[0], { transposeRight: true });
    return paths.map((path, index) => {
      const place = adapted.indexOf(path);
      if (place < 0) return bases[index];
      const own = joint ? slice(lowRank, 1, place * lora.rank, (place + 1) * lora.rank) : lowRank;
      const options = { transposeRight: true, scale: lora.alpha / lora.rank };
      return add(bases[index], matmul(own, tensor(`${path}.lora_B.weight`), options));
    });
  }

  return { trainable, tensor, rows, project, linear };
}
