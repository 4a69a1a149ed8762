// Gated DeltaNet in the sampler. Each segment of new tokens starts from the state after the token before it, and the
// graph returns the state after its last token.
import { range } from "es-toolkit/math";
import {
  add,
  cast,
  concat,
  gather,
  input,
  multiply,
  operator,
  outputsOf,
  reshape,
  slice,
  subtract,
  type Value,
} from "../graph/ops.ts";
import { type Feeds, float32Feed, int32Feed } from "../graph/program.ts";
import type { DeltaNetConfig, ModelConfig } from "../model/config.ts";
import type { Recurrence } from "../model/layers/block.ts";
import { cacheSizes } from "../model/layers/layers.ts";

export type NewStateName = `newState${number}`;

/** Each recurrent layer has two flat tensors: its convolution's last inputs, and its heads' matrices. */
export const newStateNames = (config: ModelConfig): NewStateName[] =>
  cacheSizes(config, "perSequence").map((_, index): NewStateName => `newState${index}`);

/**
 * Returns the recurrence of each layer for one step, which replaces that layer's tensors in `states`. A segment whose
 * row of the column `live` is 0 has stopped, and keeps its state for a later turn.
 */
export function segmentRecurrences(
  config: ModelConfig,
): (states: Value[], live: Value) => (index: number) => Recurrence {
  // The convolution's rows count through every segment's earlier inputs, and then through the new tokens.
  const tapRows = input("tapRows", [null, null], "int32");
  const [oldHistory, newHistory] = ["oldHistoryRows", "newHistoryRows"].map((name) => input(name, [null, null]));
  const [segmentRows, isToken] = [input("segmentRows", [null, null], "int32"), input("isToken", [null, null, 1])];
  const placeOfToken = input("placeOfToken", [null], "int32");
  return (states, live) => {
    const historyRows = cast(add(oldHistory, multiply(subtract(newHistory, oldHistory), live)), "int32");
    const counts = multiply(isToken, reshape(live, [null, 1, 1]));
    return (index) => {
      const { valueHeads, keyDim, valueDim, convolutionWidth } = config.deltaNet as DeltaNetConfig;
      return {
        earlier(x) {
          const table = concat([reshape(states[2 * index], x.shape), x], 0);
          states[2 * index] = reshape(gather(table, historyRows, 0), [null]);
          const taps = range(convolutionWidth - 1).map((tap) => reshape(slice(tapRows, 0, tap, tap + 1), [null]));
          return taps.map((rows) => gather(table, rows, 0));
        },
        deltaRule({ queries, keys, values, logDecay, strength }) {
          const bySegment = (x: Value): Value => gather(x, segmentRows, 0);
          const state = reshape(states[2 * index + 1], [null, valueHeads, keyDim, valueDim]);
          const gates = [logDecay, strength].map((x) => multiply(bySegment(x), counts));
          const fused = operator(
            "com.microsoft.LinearAttention",
            [...[queries, keys, values].map(bySegment), state, ...gates],
            [null, ...values.shape],
            { update_rule: "gated_delta", scale: { float: 1 }, q_num_heads: valueHeads, kv_num_heads: valueHeads },
          );
          const [results, next] = outputsOf(fused, [fused, state]);
          states[2 * index + 1] = reshape(next, [null]);
          return gather(reshape(results, values.shape), placeOfToken, 0);
        },
      };
    };
  };
}

/** Builds the inputs of `segmentRecurrences` for segments of these lengths. */
export function segmentFeeds({ convolutionWidth }: DeltaNetConfig, lengths: readonly number[]): Feeds {
  const [kept, longest] = [convolutionWidth - 1, Math.max(...lengths)];
  let end = 0;
  const tokenRows = lengths.map((length) => range(length).map(() => end++));
  const windows = tokenRows.map((rows, segment) => [
    ...range(segment * kept, (segment + 1) * kept),
    ...rows.map((row) => lengths.length * kept + row),
  ]);
  const padded = (entry: (row?: number) => number): number[] =>
    tokenRows.flatMap((rows) => range(longest).map((place) => entry(rows[place])));
  const taps = range(kept).flatMap((tap) =>
    windows.flatMap((rows, segment) => rows.slice(tap, tap + lengths[segment])),
  );
  const [before, after] = [
    windows.flatMap((rows) => rows.slice(0, kept)),
    windows.flatMap((rows) => rows.slice(-kept)),
  ];
  return {
    tapRows: int32Feed(taps, [kept, end]),
    oldHistoryRows: float32Feed(before, [lengths.length, kept]),
    newHistoryRows: float32Feed(after, [lengths.length, kept]),
    segmentRows: int32Feed(
      padded((row) => row ?? 0),
      [lengths.length, longest],
    ),
    isToken: float32Feed(
      padded((row) => Number(row !== undefined)),
      [lengths.length, longest, 1],
    ),
    placeOfToken: int32Feed(
      lengths.flatMap((length, segment) => range(length).map((place) => segment * longest + place)),
    ),
  };
}
