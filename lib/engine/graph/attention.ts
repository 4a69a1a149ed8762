// Grouped-query attention in blocks, and its derivative. A block is a run of consecutive queries, scored against the
// keys that it lists and no others.
import { BITWISE_AVERAGING, PLAIN_AVERAGING } from "./bitwise.ts";
import {
  type AttentionBlocks,
  add,
  concat,
  gather,
  type HeadConfig,
  integers,
  matmul,
  multiply,
  operator,
  reshape,
  type SavedAttention,
  softmax,
  split,
  subtract,
  sumOver,
  transpose,
  type Value,
  withGradFn,
  zeros,
} from "./ops.ts";

const TOKEN_AXIS = 2;

/** Reshapes to [numKvHeads, query heads per KV head, tokens, headDim]. */
function byHead(x: Value, { numKvHeads, headDim }: HeadConfig): Value {
  const perKvHead = (x.shape[1] as number) / (numKvHeads * headDim);
  return transpose(reshape(x, [null, numKvHeads, perKvHead, headDim]), [1, 2, 0, 3]);
}

function byToken(x: Value): Value {
  const [numKvHeads, perKvHead, , headDim] = x.shape as number[];
  return reshape(transpose(x, [2, 0, 1, 3]), [null, numKvHeads * perKvHead * headDim]);
}

/** Stacks the query heads that share a KV head as rows, so that one larger matmul serves them all. */
const stacked = (x: Value): Value => regroup(x, 1);

function regroup(x: Value, heads: number): Value {
  const [numKvHeads, , , width] = x.shape;
  const shape = [numKvHeads, heads, null, width];
  return operator("Reshape", [x, integers([0, heads, -1, 0])], shape);
}

const headsPerKv = ({ numHeads, numKvHeads }: HeadConfig): number => numHeads / numKvHeads;
const joinBlocks = (blocks: readonly Value[], heads: HeadConfig): Value =>
  byToken(
    concat(
      blocks.map((block) => regroup(block, headsPerKv(heads))),
      TOKEN_AXIS,
    ),
  );
const splitBlocks = (x: Value, { sizes, perBlock }: AttentionBlocks): Value[] =>
  split(x, sizes, perBlock.length, TOKEN_AXIS).map(stacked);

/** Queries and the result are [tokens, numHeads × headDim]. Keys and values are [tokens, numKvHeads × headDim]. */
export function attention(
  operands: readonly [Value, Value, Value],
  heads: HeadConfig,
  blocks: AttentionBlocks,
  bitwise = false,
): Value {
  const [allQueries, ...keysAndValues] = operands.map((x) => byHead(x, heads));
  const queries = splitBlocks(allQueries, blocks);
  const scoring = { transposeRight: true, scale: heads.headDim ** -0.5 };
  function forward(): SavedAttention & { scores: Value[] } {
    const [keys, values] = keysAndValues.map((x) =>
      blocks.perBlock.map(({ keyRows }) => gather(x, keyRows, TOKEN_AXIS)),
    );
    const scores = blocks.perBlock.map(({ mask }, block) =>
      add(regroup(matmul(queries[block], keys[block], scoring), headsPerKv(heads)), mask),
    );
    return {
      heads,
      blocks,
      queries,
      keys,
      values,
      scores,
      probabilities: scores.map((part) => stacked(softmax(part))),
    };
  }
  const saved = forward();
  const averaging = bitwise ? BITWISE_AVERAGING : PLAIN_AVERAGING;
  const shares = bitwise ? saved.scores.map((part) => stacked(averaging.shares(part))) : saved.probabilities;
  const result = joinBlocks(
    shares.map((part, block) => averaging.total(matmul(part, averaging.values(saved.values[block])))),
    heads,
  );
  return {
    ...withGradFn("attention", operands, saved, result),
    recompute: () => withGradFn("attention", operands, forward(), result),
  };
}

/** Sums each key's gradient over the blocks. It gathers, since a scatter on a GPU adds in no fixed order. */
function sumByKey(parts: Value[], { heads: { numKvHeads, headDim }, blocks }: SavedAttention): Value {
  const zeroRow = zeros([numKvHeads, 1, 1, headDim]);
  const copies = gather(concat([...parts, zeroRow], TOKEN_AXIS), blocks.keyIndexes, TOKEN_AXIS);
  return byToken(reshape(sumOver(copies, [TOKEN_AXIS + 1]), [numKvHeads, 1, null, headDim]));
}

export function attentionGradients(gradient: Value, saved: SavedAttention, result: Value): Value[] {
  const { heads, blocks, queries, keys, values, probabilities } = saved;
  const { numKvHeads, headDim } = heads;
  const scale = headDim ** -0.5;
  const upstream = splitBlocks(byHead(gradient, heads), blocks);
  // Softmax's derivative needs Σ probability × its gradient, which equals this much shorter sum.
  const products = reshape(multiply(gradient, result), [null, numKvHeads, headsPerKv(heads), headDim]);
  const expected = splitBlocks(transpose(sumOver(products, [3]), [1, 2, 0, 3]), blocks);
  const scoreGradients = probabilities.map((part, block) =>
    multiply(part, subtract(matmul(upstream[block], values[block], { transposeRight: true }), expected[block])),
  );
  const queryGradients = scoreGradients.map((part, block) => matmul(part, keys[block], { scale }));
  const keyGradients = scoreGradients.map((part, block) =>
    matmul(part, queries[block], { transposeLeft: true, scale }),
  );
  const valueGradients = probabilities.map((part, block) => matmul(part, upstream[block], { transposeLeft: true }));
  return [joinBlocks(queryGradients, heads), sumByKey(keyGradients, saved), sumByKey(valueGradients, saved)];
}
