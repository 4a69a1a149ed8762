import { range, sum } from "es-toolkit/math";
import { describe, expect, test } from "vitest";
import { attention } from "../../lib/engine/graph/attention.ts";
import { backpropagate, checkpointed, derivatives } from "../../lib/engine/graph/autograd.ts";
import * as op from "../../lib/engine/graph/ops.ts";
import { input, operator, type Value } from "../../lib/engine/graph/ops.ts";
import { compile, type Feed, int32Feed } from "../../lib/engine/graph/program.ts";
import { TokenNode } from "../../lib/engine/token-tree.ts";
import { blockFeeds, blockInputs } from "../../lib/engine/training/tree-decoder.ts";
import { randomStream } from "../../lib/util/random.ts";
import { relativeError } from "../../scripts/bench/parity/error.ts";
import { RUNTIME } from "../support/models.ts";

interface Case {
  name: string;
  /** The operands' sizes, such as "3x4 4". A size that ends in "?" is dynamic in the graph. */
  shapes: string;
  build: (...operands: Value[]) => Value;
  feeds?: Record<string, Feed>;
}

const STEP = 1 / 128;
const BOTH = [false, true];
const indices = (name: string) => input(name, [null], "int32");

/** Odd multiples of 1/32 within ±2: exact in float32, and more than a step from the corners of a clamp. */
function numbers(length: number, key: string): Float32Array {
  const random = randomStream(key);
  return Float32Array.from(range(length), () => (2 * Math.floor(64 * random()) - 63) / 32);
}

const on = (build: Case["build"], ...all: string[]): Case[] => all.map((shapes) => ({ name: "", shapes, build }));
const BROADCASTS = ["3?x4 3?x4", "3?x4 4", "4 3?x4", "3?x1 1x4", "2x3?x4 3?x1", "2x1x4 2x3x1", "3?x4 "];

const products = BOTH.flatMap((transposeLeft) =>
  BOTH.flatMap((transposeRight): Case[] => {
    const [left, right] = [transposeLeft ? "4x3?" : "3?x4", transposeRight ? "5x4" : "4x5"];
    const options = { transposeLeft, transposeRight, scale: 0.7 };
    return [`${left} ${right}`, `2x${left} 2x${right}`].map((shapes) => ({
      name: JSON.stringify(options),
      shapes,
      build: (a, b) => op.matmul(a, b, options),
    }));
  }),
);

function rotated(x: Value): Value {
  const [cos, sin] = [input("cos", [null, 2]), input("sin", [null, 2])];
  return op.applyRope(x, { cos, sin, negatedSin: operator("Neg", [sin], sin.shape) }, 2);
}
const table = (of: (angle: number) => number): Feed => ({ data: numbers(6, "angles").map(of), dims: [3, 2] });

function rowsOfTree(...sequences: number[][]) {
  const root = new TokenNode();
  for (const tokens of sequences) root.extend(tokens);
  return new Map(root.descendants().map((node, row) => [node, row]));
}

const CASES: Record<op.Primitive, Case[]> = {
  add: [...on(op.add, ...BROADCASTS), ...on((x) => op.add(x, x), "3?x4")],
  subtract: on(op.subtract, ...BROADCASTS),
  multiply: [...on(op.multiply, ...BROADCASTS), ...on((x) => op.multiply(x, op.exp(x)), "3?x4")],
  exp: on(op.exp, "3?x4"),
  sigmoid: on(op.sigmoid, "3?x4"),
  softplus: on(op.softplus, "3?x4"),
  custom: on((...operands) => checkpointed(operands, ([x, y]) => op.multiply(op.cumulativeSum(x, 1), y)), "3?x4 4"),
  clamp: on((x) => op.clamp(x, 1), "5?x4"),
  swiglu: on(op.swiglu, "5?x4 5?x4"),
  softmax: on(op.softmax, "3?x5", "2x3?x4?"),
  logProbabilityOf: [
    {
      name: "a repeated target",
      shapes: "4?x5",
      build: (logits) => op.logProbabilityOf(logits, input("targets", [null, 1], "int32")),
      feeds: { targets: int32Feed([4, 0, 2, 2], [4, 1]) },
    },
  ],
  sumOver: [[0], [1], [0, 2]].map((axes) => ({ name: `${axes}`, shapes: "2?x3x4", build: (x) => op.sumOver(x, axes) })),
  matmul: products,
  linearMap: on((x) => op.linearMap(x, op.unary("Neg", x), (gradient) => op.unary("Neg", gradient)), "3?x4"),
  reshape: [...on((x) => op.reshape(x, [null, 2, 2]), "3?x4"), ...on((x) => op.reshape(x, [2, null, 2]), "2x3?x4")],
  transpose: ["012", "021", "102", "120", "201", "210"].map((order) => ({
    name: order,
    shapes: "2x3?x4",
    build: (x) => op.transpose(x, [...order].map(Number)),
  })),
  gatherRows: [
    {
      name: "repeated rows",
      shapes: "5?x3",
      build: (x) => op.gatherRows(x, indices("rows")),
      feeds: { rows: int32Feed([4, 0, 4, 2, 4, 0]) },
    },
  ],
  attention: [
    {
      name: "a tree, with two query heads per KV head",
      shapes: "9?x8 9?x4 9?x4",
      build: (...operands) => attention(operands, { numHeads: 4, numKvHeads: 2, headDim: 2 }, blockInputs()),
      feeds: blockFeeds(rowsOfTree([1, 2, 3, 4, 5], [1, 2, 6, 7], [1, 8], [9])),
    },
  ],
  joinRows: on((...parts) => op.joinRows(parts), "2x3 1x3 3x3"),
  slice: [...on((x) => op.slice(x, 1, 1, 3), "3?x6"), ...on((x) => op.slice(x, 0, 2, 5), "5x2")],
  rmsNorm: on((x, weight) => op.rmsNorm(x, weight, 0.1), "3?x6 6"),
  applyRope: [
    { name: "two heads", shapes: "3?x8", build: rotated, feeds: { cos: table(Math.cos), sin: table(Math.sin) } },
  ],
};

describe.each(Object.keys(derivatives) as op.Primitive[])("%s", (primitive) => {
  test("has a finite-difference case", () => {
    expect(CASES[primitive]?.length).toBeGreaterThan(0);
  });

  test.each(CASES[primitive] ?? [])("$shapes $name agrees with finite differences", async ({ shapes, ...given }) => {
    const feeds = { ...given.feeds };
    const operands = shapes.split(" ").map((text, index) => {
      const sizes = text.split("x").filter(Boolean);
      const dims = sizes.map((size) => Number.parseInt(size, 10));
      const length = dims.reduce((all, size) => all * size, 1);
      feeds[`x${index}`] = { data: numbers(length, `x${index}`), dims };
      return input(
        `x${index}`,
        sizes.map((size) => (size.endsWith("?") ? null : Number(size))),
      );
    });
    const result = given.build(...operands);
    expect(result.gradFn?.primitive).toBe(primitive);
    const shape = operator("Shape", [result], [result.shape.length], {}, "int64");
    const dims = operator("Cast", [shape], shape.shape, { to: 1 }, "float32");
    const forward = await compile({ result, dims }, RUNTIME);
    const first = await forward.run(feeds);
    const upstream = numbers(first.result.length, "upstream");
    const gradients = backpropagate(result, input("upstream", result.shape), operands);
    const backward = await compile(Object.fromEntries(gradients.map((value, index) => [`d${index}`, value])), RUNTIME);
    const derived = await backward.run({ ...feeds, upstream: { data: upstream, dims: [...first.dims] } });

    for (const index of operands.keys()) {
      const { data, dims } = feeds[`x${index}`] as Feed & { data: Float32Array };
      const lossAt = async (element: number, change: number) => {
        const moved = { data: data.with(element, data[element] + change), dims };
        const { result } = await forward.run({ ...feeds, [`x${index}`]: moved });
        return sum([...result].map((value, position) => value * upstream[position]));
      };
      const slopes: number[] = [];
      for (const element of data.keys()) {
        slopes.push(((await lossAt(element, STEP)) - (await lossAt(element, -STEP))) / (2 * STEP));
      }
      expect(slopes.some((slope) => slope !== 0)).toBe(true);
      expect(relativeError(derived[`d${index}`], slopes), `operand ${index}`).toBeLessThan(3e-4);
    }
    await Promise.all([forward.release(), backward.release()]);
  });
});
