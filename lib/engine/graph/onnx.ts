// Encodes a graph as an ONNX model, and lowers the operators that WebGPU lacks.
// The model declares no shapes, and lists integer constants as inputs too, so that no shape can be inferred. Given
// shapes, onnxruntime compares each tensor with every earlier one in search of a buffer to reuse, which takes minutes
// on a backward graph. Its allocator reuses memory just as well.

import { realpathSync } from "node:fs";
import { parse, relative } from "node:path";
import { partition } from "es-toolkit/array";
import { range } from "es-toolkit/math";
import protos, { type onnx as Onnx } from "onnx-proto";
import {
  type Attribute,
  DATA_TYPES,
  multiply,
  type Node,
  operator,
  type Subgraph,
  scalar,
  transposeLastTwo,
  type Value,
} from "./ops.ts";
import { bodiesOf, inputsOf, isJustInTime, scopesOf } from "./scopes.ts";
import { postOrder } from "./walk.ts";

const { ModelProto, AttributeProto, TensorProto } = protos.onnx;
const { AttributeType } = AttributeProto;
const CONTRIB = "com.microsoft";

const dependenciesOf = (x: Value): Value[] => [...inputsOf(x), ...bodiesOf(x).flatMap(({ outputs }) => outputs)];

/** Lists every value that the outputs depend on, loop bodies included. */
export const reachableValues = (outputs: Record<string, Value>): Value[] =>
  postOrder(Object.values(outputs), dependenciesOf);

class Encoder {
  readonly inputs: Onnx.IValueInfoProto[] = [];
  readonly initializers: Onnx.ITensorProto[] = [];
  weightsFolder: string | undefined;
  private readonly ids = new Map<Node, number>();
  /** Nodes that depend on a loop's state, each with the body that it belongs in. */
  private readonly inner: Map<Node, Subgraph>;
  private bodies = 0;
  private readonly emitted = new Set<Node>();
  private readonly resultNames = new Map<Node, string>();

  constructor(values: readonly Value[]) {
    this.inner = scopesOf(values);
  }

  private name({ node, output }: Pick<Value, "node" | "output">): string {
    if (node.kind === "input" && !this.inner.has(node)) return node.name;
    const resultName = this.resultNames.get(node);
    if (resultName) return resultName;
    if (!this.ids.has(node)) this.ids.set(node, this.ids.size);
    return `v${this.ids.get(node)}_${output}`;
  }

  private describe(name: string, { type, shape }: Value): Onnx.IValueInfoProto {
    // A loop must be told that its counter and condition are scalars.
    return { name, type: { tensorType: { elemType: DATA_TYPES[type], shape: shape.length === 0 ? {} : null } } };
  }

  private attribute(name: string, value: Attribute): Onnx.IAttributeProto {
    if (typeof value === "number") return { name, type: AttributeType.INT, i: value };
    if (typeof value === "string") return { name, type: AttributeType.STRING, s: Buffer.from(value) };
    if ("float" in value) return { name, type: AttributeType.FLOAT, f: value.float };
    if (!("outputs" in value)) return { name, type: AttributeType.INTS, ints: [...value] };
    const prefix = `next${this.bodies++}_`;
    const results = Object.fromEntries(value.outputs.map((output, index) => [prefix + index, output]));
    const input = value.inputs.map((state) => this.describe(this.name(state), state));
    return { name, type: AttributeType.GRAPH, g: { ...this.graph(results, value), input } };
  }

  private emit(value: Value, nodes: Onnx.INodeProto[]): void {
    const { node } = value;
    const name = this.name(value);
    const tensor = { name, dataType: DATA_TYPES[value.type], dims: value.shape as number[] };
    if (node.kind === "operator") {
      const contrib = node.op.startsWith(CONTRIB);
      nodes.push({
        opType: contrib ? node.op.slice(CONTRIB.length + 1) : node.op,
        domain: contrib ? CONTRIB : "",
        input: node.inputs.map((used) => this.name(used)),
        output: range(node.outputCount).map((output) => this.name({ node, output })),
        attribute: Object.entries(node.attributes).map(([key, setting]) => this.attribute(key, setting)),
      });
    } else if (node.kind === "constant") {
      this.initializers.push({ ...tensor, rawData: new Uint8Array(node.data.buffer) });
      if (value.type === "int64") this.inputs.push(this.describe(name, value));
    } else if (node.kind === "external") {
      const { offset, length } = node.region;
      // onnxruntime requires all external files to lie under one folder, with no symlink that leads out of it.
      const file = realpathSync(node.region.file);
      this.weightsFolder = parse(file).root;
      const region = { location: relative(this.weightsFolder, file), offset, length };
      const externalData = Object.entries(region).map(([key, entry]) => ({ key, value: String(entry) }));
      this.initializers.push({ ...tensor, dataLocation: TensorProto.DataLocation.EXTERNAL, externalData });
    } else if (!this.inner.has(node)) this.inputs.push(this.describe(name, value));
  }

  graph(outputs: Record<string, Value>, body?: Subgraph): Onnx.IGraphProto {
    const node: Onnx.INodeProto[] = [];
    const named = Object.entries(outputs);
    // An operator that is named after its graph output writes straight into it, whereas an Identity would copy.
    for (const [name, { node: producer }] of named) {
      const free = !this.ids.has(producer) && this.inner.get(producer) === body;
      if (free && producer.kind === "operator" && producer.outputCount === 1) this.resultNames.set(producer, name);
    }
    const unemitted = (value: Value): readonly Value[] => (this.emitted.has(value.node) ? [] : dependenciesOf(value));
    // onnxruntime computes a node's inputs from the one listed last in the model, so those listed first run last.
    for (const value of partition(postOrder(Object.values(outputs), unemitted), isJustInTime).flat()) {
      if (this.emitted.has(value.node) || this.inner.get(value.node) !== body) continue;
      this.emitted.add(value.node);
      this.emit(value, node);
    }
    for (const [name, value] of named) {
      if (this.name(value) !== name) node.push({ opType: "Identity", input: [this.name(value)], output: [name] });
    }
    return { name: body ? "body" : "main", node, output: named.map(([name, value]) => this.describe(name, value)) };
  }
}

export function encodeModel(outputs: Record<string, Value>): { bytes: Uint8Array; weightsFolder: string | undefined } {
  const encoder = new Encoder(reachableValues(outputs));
  const graph = { ...encoder.graph(outputs), input: encoder.inputs, initializer: encoder.initializers };
  const opsetImport = [{ version: 21 }, { domain: CONTRIB, version: 1 }];
  const bytes = ModelProto.encode({ irVersion: 10, opsetImport, graph }).finish();
  return { bytes, weightsFolder: encoder.weightsFolder };
}

/** Rewrites each FusedMatMul in place as plain operators. WebGPU lacks it, so it would silently run on the CPU. */
export function lowerForWebgpu(values: readonly Value[]): void {
  for (const { node, shape } of values) {
    if (node.kind !== "operator" || node.op !== "com.microsoft.FusedMatMul") continue;
    const { transA, transB, alpha } = node.attributes;
    const [left, right] = node.inputs;
    const factors = [transA ? transposeLastTwo(left) : left, transB ? transposeLastTwo(right) : right];
    const product = operator("MatMul", factors, shape);
    const scale = (alpha as { float: number }).float;
    Object.assign(node, (scale === 1 ? product : multiply(product, scalar(scale))).node);
  }
}
