// The graph of the decode loop. Each step is a forward pass over the new tokens of several prefix groups, and a draw
// inside the graph, so that distributions never leave the device. A group's tokens attend to its part of the KV cache
// and to one another. Only attention pads groups to one size; the weight matmuls see real tokens.

import { BITWISE_AVERAGING, makeMatmulsBitwise, PLAIN_AVERAGING } from "../graph/bitwise.ts";
import {
  add,
  cast,
  concat,
  constant,
  elementwise,
  gather,
  gatherRows,
  input,
  integers,
  type LoopIteration,
  loop,
  matmul,
  multiply,
  operator,
  reshape,
  scalar,
  slice,
  softmax,
  split,
  sumOver,
  transpose,
  type Value,
} from "../graph/ops.ts";
import type { ModelConfig } from "../model/config.ts";
import { decoderStages, runStages } from "../model/decoder.ts";
import type { TokenMixing } from "../model/layers/block.ts";
import { cacheSizes } from "../model/layers/layers.ts";
import { type Model, numLogitsOf } from "../model/parameters.ts";
import { type GraphWeights, outputHeadName } from "../model/weights.ts";
import { type NewStateName, newStateNames, segmentRecurrences } from "./recurrence.ts";

export type NewKvName = `newKv${number}`;
export type SamplingOutput = "draws" | "probabilities" | "experts" | NewKvName | NewStateName;

/** A draw picks a section of the vocabulary, then a token in it: one long cumulative sum would be slow and drift. */
const SECTION_SIZE = 128;
/** Keys come in three parts: those that a group shares, a sequence's own, and those of this run. */
const OWN_PART = 1;

/** Returns the column at each row's quantile, which is never a column of weight 0. */
function pick(weights: Value, quantiles: Value): Value {
  const columns = weights.shape[1] as number;
  const cumulative = operator("CumSum", [weights, integers([1])], weights.shape);
  const threshold = multiply(slice(cumulative, 1, columns - 1, columns), quantiles);
  return sumOver(cast(elementwise("LessOrEqual", cumulative, threshold), "float32"), [1]);
}

/** Draws a token a row. `rowNumbers` is the column 0, 1, 2…, and `quantiles` has two columns in [0, 1). */
export function sampleTokens(
  probabilities: Value,
  rowNumbers: Value,
  quantiles: Value,
): { tokens: Value; tokenProbabilities: Value } {
  const vocabSize = probabilities.shape[1] as number;
  const sections = Math.ceil(vocabSize / SECTION_SIZE);
  const padding = sections * SECTION_SIZE - vocabSize;
  const padded = padding ? operator("Pad", [probabilities, integers([0, 0, 0, padding])], [null, null]) : probabilities;
  const bySection = reshape(padded, [null, SECTION_SIZE]);
  const entry = (table: Value, width: number, column: Value): Value =>
    gather(table, reshape(cast(add(multiply(rowNumbers, scalar(width)), column), "int32"), [null]), 0);
  const section = pick(reshape(sumOver(bySection, [1]), [null, sections]), slice(quantiles, 1, 0, 1));
  const within = entry(bySection, sections, section);
  const offset = pick(within, slice(quantiles, 1, 1, 2));
  return {
    tokens: add(multiply(section, scalar(SECTION_SIZE)), offset),
    tokenProbabilities: entry(reshape(within, [null, 1]), SECTION_SIZE, offset),
  };
}

/** The KV cache has one tensor of keys and one of values for each layer with attention. */
export const newKvNames = (config: ModelConfig): NewKvName[] =>
  cacheSizes(config, "perToken").map((_, index): NewKvName => `newKv${index}`);

/**
 * `draws` is [wanted rows, steps, token and its probability], and `probabilities` are those of the last step. Each
 * `newKv` tensor is [steps, tokens, numKvHeads, headDim]. A model with experts gives `experts`, [steps, tokens, each
 * layer's choice].
 *
 * An ONNX loop runs on the host, and moves its state there. So with `cacheOnDevice` the graph is one step with no loop,
 * and each `newKv` tensor is the whole KV cache, with the new rows at the end.
 */
export function samplingGraph(
  model: Model,
  weights: GraphWeights,
  cacheOnDevice: boolean,
): Record<SamplingOutput, Value> {
  const { config } = model;
  const { numHeads, numKvHeads, headDim } = config;
  const cache = newKvNames(config).map((_, index) => input(`cache${index}`, [null]));
  const [shared, own] = ["sharedRows", "ownRows"].map((name) => {
    const cacheRows = input(name, [null, null, null], "int32");
    return cache.map((tensor) => gather(reshape(tensor, [null, headDim]), cacheRows, 0));
  });
  const byLane = input("byLane", [4], "int64");
  // These give the token in each group's slots, and the slot of each token, counted over all groups.
  const [groupRows, slotOfRow] = [input("groupRows", [null, null], "int32"), input("slotOfRow", [null], "int32")];
  const [cos, sin] = ["cos", "sin"].map((name) => input(name, [null, null, config.ropeInvFreq.length]));
  const quantiles = input("quantiles", [null, null, 2]);
  const [widths, ends] = ["widths", "ends"].map((name) => input(name, [null, null], "int64"));
  const masks = input("mask", [null, 1, null, null]);
  const [rows, rowNumbers] = [input("rows", [null], "int32"), input("rowNumbers", [null, 1])];
  const [stopTokens, maxStopped] = [input("stopTokens", [null]), input("maxStopped", [])];
  const inverseTemperature = input("inverseTemperature", []);
  const firstStates = newStateNames(config).map((_, index) => input(`state${index}`, [null]));
  const recurrences = segmentRecurrences(config);
  const averaging = weights.bitwise ? BITWISE_AVERAGING : PLAIN_AVERAGING;

  /** Multiplies a group's rows by one part of its keys or values. Each row meets only its own lane of the own part. */
  function inPart(index: number, ...[left, right, options]: Parameters<typeof matmul>): Value {
    if (index !== OWN_PART) return matmul(left, right, options);
    const product = matmul(operator("Reshape", [left, byLane], left.shape), right, options);
    return operator("Reshape", [product, integers([0, numKvHeads, -1, 0])], product.shape);
  }

  /** Attends within prefix groups. It appends the new keys and values to `recent`, those of earlier steps. */
  function groupAttention(mask: Value, stepWidths: Value, recent: Value[]): TokenMixing["attend"] {
    const sharedWidth = (numHeads / numKvHeads) * headDim;
    const byGroup = (x: Value, width: number): Value =>
      transpose(gatherRows(reshape(x, [null, numKvHeads, width]), groupRows), [0, 2, 1, 3]);
    return ([queries, ...keysAndValues], layer) => {
      // Each part is [groups, numKvHeads, tokens, headDim], but own keys have a lane for each KV head of each slot.
      const [keys, values] = keysAndValues.map((x, kind) => {
        const index = 2 * layer + kind;
        recent[index] = recent[index] ? concat([recent[index], byGroup(x, headDim)], 2) : byGroup(x, headDim);
        return [shared[index], own[index], recent[index]];
      });
      // Query heads that share a KV head are stacked as rows, so that keys are never repeated.
      const stacked = reshape(byGroup(queries, sharedWidth), [null, numKvHeads, null, headDim]);
      // Concatenating scores, and not keys, avoids copying the cached keys in each step.
      const scores = keys.map((part, index) =>
        inPart(index, stacked, part, { transposeRight: true, scale: headDim ** -0.5 }),
      );
      const shares = split(averaging.shares(add(concat(scores, 3), mask)), stepWidths, 3, 3);
      const attended = averaging.total(
        values.map((part, index) => inPart(index, shares[index], averaging.values(part))).reduce(add),
      );
      const bySlot = transpose(reshape(attended, [null, numKvHeads, null, sharedWidth]), [0, 2, 1, 3]);
      return gatherRows(reshape(bySlot, [null, numHeads * headDim]), slotOfRow);
    };
  }

  function step(stepIndex: Value, [tokens, stopped, draws, , ...earlier]: Value[]): LoopIteration {
    const atStep = (table: Value): Value => gather(table, stepIndex, 0);
    const mask = operator("Slice", [masks, integers([0]), atStep(ends), integers([3])], masks.shape);
    const [states, recent] = [earlier.slice(0, firstStates.length), earlier.slice(firstStates.length)];
    const choices: Value[] = [];
    const attend = groupAttention(mask, atStep(widths), recent);
    const stages = decoderStages(model, weights, {
      cos: atStep(cos),
      sin: atStep(sin),
      rows,
      attend,
      recurrence: recurrences(states, cast(elementwise("Less", stopped, scalar(0.5)), "float32")),
      route(chosen) {
        choices.push(chosen);
        return chosen;
      },
    });
    const hidden = runStages(stages, tokens);
    const probabilities = softmax(weights.project(multiply(hidden, inverseTemperature), outputHeadName(model)));
    if (weights.bitwise) makeMatmulsBitwise(probabilities);
    const drawn = sampleTokens({ ...probabilities, shape: [null, numLogitsOf(model)] }, rowNumbers, atStep(quantiles));
    const stops = sumOver(cast(elementwise("Equal", drawn.tokens, stopTokens), "float32"), [1]);
    const everStopped = add(stopped, stops);
    const stoppedCount = sumOver(cast(elementwise("Greater", everStopped, scalar(0)), "float32"), [0]);
    const allDraws = concat([...(cacheOnDevice ? [] : [draws]), drawn.tokens, drawn.tokenProbabilities], 1);
    const next = reshape(cast(drawn.tokens, "int32"), [null]);
    return {
      state: [next, everStopped, allDraws, probabilities, ...states, ...recent],
      keepGoing: { ...reshape(elementwise("Less", stoppedCount, maxStopped), []), type: "bool" },
      collected: choices.length > 0 ? [concat(choices, 1)] : [],
    };
  }

  const start = [input("tokens", [null], "int32"), multiply(rowNumbers, scalar(0))];
  const [noColumns, noKeys] = [input("noColumns", [null, 0]), input("noKeys", [null, numKvHeads, 0, headDim])];
  const initial = [...start, noColumns, noColumns, ...firstStates];
  const only = cacheOnDevice && step(constant(BigInt64Array.of(0n), "int64", []), initial);
  const [, , draws, probabilities, ...rest] = only
    ? [...only.state, ...(only.collected ?? [])]
    : loop(input("steps", [], "int64"), [...initial, ...cache.map(() => noKeys)], step);
  const newStates = newStateNames(config).map((name) => [name, rest.shift()]);
  const [recent, experts] = [rest.slice(0, cache.length), rest[cache.length]];

  const byStep = input("byStep", [5], "int64");
  const newKv = recent.map((tensor, index) => {
    const steps = operator("Reshape", [tensor, byStep], [null, numKvHeads, null, null, headDim]);
    const slots = reshape(transpose(steps, [2, 0, 3, 1, 4]), [null, null, numKvHeads * headDim]);
    const flat = reshape(gather(slots, slotOfRow, 1), [null]);
    return [`newKv${index}`, cacheOnDevice ? concat([cache[index], flat], 0) : flat];
  });
  return { draws, probabilities, ...(experts && { experts }), ...Object.fromEntries([...newKv, ...newStates]) };
}
