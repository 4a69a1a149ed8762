// The gated delta rule over a tree of tokens. For each head, with a state S that starts at zero, a token does
//   S ← exp(logDecay) · S;   S ← S + k · strength · (v − Sᵀk)ᵀ;   result = Sᵀq
// The tree is cut into chunks that do not branch. All chunks are solved at once, each as an affine map from the state
// that enters it to the state that leaves it. Only the chaining of those maps is sequential.
import { range } from "es-toolkit/math";
import {
  add,
  concat,
  constant,
  cumulativeSum,
  exp,
  gather,
  linearMap,
  loop,
  matmul,
  multiply,
  reshape,
  scalar,
  slice,
  subtract,
  sumOver,
  transpose,
  type Value,
  withDerivative,
  zeros,
} from "./ops.ts";

export const CHUNK_TOKENS = 64;

/** `logDecay` and `strength` are [tokens, heads], and the others [tokens, heads × size]. */
export type DeltaOperands = Record<"queries" | "keys" | "values" | "logDecay" | "strength", Value>;

/**
 * Chunks are listed parents first. The states that later chunks still need wait in a few slots, of which slot 0 holds
 * the zeros that enter a root.
 */
export interface Chunks {
  count: Value;
  /** [chunks × CHUNK_TOKENS]: the token in each place, or the number of tokens for padding. */
  tokenOfPlace: Value;
  placeOfToken: Value;
  /** The slot of the state that enters each chunk, and of the state that leaves it. */
  reads: Value;
  writes: Value;
  /** The identity matrix, [slots, slots, 1, 1, 1]. */
  oneHotSlots: Value;
  /** The chunks' numbers, last first. */
  reversed: Value;
}

/** Gathers rows of a matrix. The index after the last row gives zeros. */
export const gatherOrZero = (x: Value, rows: Value): Value => gather(concat([x, zeros([1, x.shape[1]])], 0), rows, 0);

/** No row is taken twice, so the derivative is a gather too. */
const rearrange = (x: Value, rows: Value, inverse: Value): Value =>
  linearMap(x, gatherOrZero(x, rows), (gradient) => gatherOrZero(gradient, inverse));

function pattern(size: number, holds: (row: number, column: number) => boolean): Value {
  const entries = Float32Array.from(range(size * size), (index) =>
    Number(holds(Math.floor(index / size), index % size)),
  );
  return constant(entries, "float32", [size, size]);
}

const identity = (size: number): Value => pattern(size, (row, column) => row === column);

/**
 * Inverts I + A for a strictly lower triangular A, by joining diagonal blocks in pairs. The shorter product
 * (I − A)(I + A²)(I + A⁴)… loses all precision when keys repeat.
 */
function invertUnitLower(lower: Value): Value {
  const corners = (width: number): Value =>
    multiply(
      lower,
      pattern(CHUNK_TOKENS, (row, column) => row > column && Math.floor((row ^ column) / width) === 1),
    );
  let inverse = subtract(identity(CHUNK_TOKENS), corners(1));
  for (let width = 2; width < CHUNK_TOKENS; width *= 2)
    inverse = subtract(inverse, matmul(matmul(inverse, corners(width)), inverse));
  return withDerivative([lower], inverse, (gradient) => [
    matmul(matmul(inverse, gradient, { transposeLeft: true }), inverse, { transposeRight: true, scale: -1 }),
  ]);
}

/** Returns the state that enters each chunk, given that a chunk turns S into transition · S + offset. */
function enteringStates(transitions: Value, offsets: Value, chunks: Chunks): Value {
  const { count, reads, writes, oneHotSlots, reversed } = chunks;
  const at = (table: Value, index: Value): Value => gather(table, index, 0);
  const slotMask = (slots: Value, chunk: Value): Value => at(oneHotSlots, at(slots, chunk));
  const cleared = (held: Value, chunk: Value): Value => multiply(held, subtract(scalar(1), slotMask(writes, chunk)));
  const empty = multiply(reshape(sumOver(oneHotSlots, [0]), [null, 1, 1, 1]), zeros(offsets.shape.slice(1)));
  const [, entering] = loop(count, [empty], (chunk, [held]) => {
    const state = at(held, at(reads, chunk));
    const leaving = add(matmul(at(transitions, chunk), state), at(offsets, chunk));
    return { state: [add(cleared(held, chunk), multiply(slotMask(writes, chunk), leaving))], collected: [state] };
  });
  return withDerivative([transitions, offsets], entering, (gradient) => {
    const [, backwards] = loop(count, [empty], (step, [held]) => {
      const chunk = at(reversed, step);
      const leaving = at(held, at(writes, chunk));
      const state = add(matmul(at(transitions, chunk), leaving, { transposeLeft: true }), at(gradient, chunk));
      // The gradients of a chunk's children add up in its slot.
      return { state: [add(cleared(held, chunk), multiply(slotMask(reads, chunk), state))], collected: [leaving] };
    });
    const leaving = at(backwards, reversed);
    return [matmul(leaving, entering, { transposeRight: true }), leaving];
  });
}

/** Returns each token's result, in the shape of `values`. */
export function deltaRule(operands: DeltaOperands, chunks: Chunks): Value {
  const { tokenOfPlace, placeOfToken } = chunks;
  const heads = operands.strength.shape[1] as number;
  // Each is [chunks, heads, CHUNK_TOKENS, size]. Padding has no strength and no decay, so it leaves the state alone.
  const [queries, keys, values, logDecay, strength] = (
    ["queries", "keys", "values", "logDecay", "strength"] as const
  ).map((name) => {
    const placed = rearrange(operands[name], tokenOfPlace, placeOfToken);
    return transpose(reshape(placed, [null, CHUNK_TOKENS, heads, (placed.shape[1] as number) / heads]), [0, 2, 1, 3]);
  });

  const decayed = cumulativeSum(logDecay, 2);
  const [sinceStart, total] = [exp(decayed), slice(decayed, 2, CHUNK_TOKENS - 1, CHUNK_TOKENS)];
  const causal = pattern(CHUNK_TOKENS, (row, column) => column <= row);
  const gaps = subtract(decayed, reshape(decayed, [null, heads, 1, CHUNK_TOKENS]));
  // The gaps above the diagonal are positive and could overflow, so they are masked before the exponential too.
  const decayBetween = multiply(exp(multiply(gaps, causal)), causal);

  const strongKeys = multiply(keys, strength);
  const overlaps = multiply(matmul(strongKeys, keys, { transposeRight: true }), decayBetween);
  const earlier = pattern(CHUNK_TOKENS, (row, column) => column < row);
  const solver = invertUnitLower(multiply(overlaps, earlier));
  // What each token writes is `fromValues` − `fromState` · S, where S enters the chunk.
  const fromValues = matmul(solver, multiply(values, strength));
  const fromState = matmul(solver, multiply(strongKeys, sinceStart));

  const keysAtEnd = multiply(keys, exp(subtract(total, decayed)));
  const kept = multiply(exp(total), identity(keys.shape[3] as number));
  const transitions = subtract(kept, matmul(keysAtEnd, fromState, { transposeLeft: true }));
  const states = enteringStates(transitions, matmul(keysAtEnd, fromValues, { transposeLeft: true }), chunks);

  const written = subtract(fromValues, matmul(fromState, states));
  const scores = multiply(matmul(queries, keys, { transposeRight: true }), decayBetween);
  const results = add(multiply(matmul(queries, states), sinceStart), matmul(scores, written));
  return rearrange(reshape(transpose(results, [0, 2, 1, 3]), operands.values.shape), placeOfToken, tokenOfPlace);
}
