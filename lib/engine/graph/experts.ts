// Sends each token to its chosen experts, and sums their results. A loop visits one tile of an expert's tokens at a
// time, so the arithmetic is that of the chosen experts alone, and the graph's size does not depend on their number.
// The bookkeeping is in float32, which holds these integers exactly, and which every device has operators for.
import { range } from "es-toolkit/math";
import { backpropagate } from "./autograd.ts";
import {
  add,
  cast,
  concat,
  cumulativeSum,
  elementwise,
  gather,
  integers,
  linearMap,
  loop,
  multiply,
  operator,
  outputsOf,
  reshape,
  scalar,
  shapeOf,
  slice,
  subtract,
  sumOver,
  unary,
  type Value,
  withDerivative,
  zeros,
} from "./ops.ts";

/** A tile holds this multiple of an expert's mean load, plus a few rows, so that most experts are read once. */
const TILE_LOAD = 1.5;
const TILE_EXTRA_ROWS = 4;

/** A tensor with one matrix for each expert. */
export interface ExpertStack {
  /** The whole stack, if it needs a gradient. */
  trainable?: Value;
  pick(expert: Value): Value;
}

interface Routing {
  x: Value;
  /** [tokens, chosen]: each token's experts, and the weight of each. */
  experts: Value;
  gates: Value;
  /** How many experts there are. */
  count: number;
}

/** Applies one expert to some rows, and weights the result by the column `gate`. It gets a matrix from each stack. */
type ExpertFn = (rows: Value, gate: Value, matrices: Value[]) => Value;

/** The columns of each row's largest entries, as float32. */
export function topColumns(x: Value, count: number): Value {
  const shape = [null, count];
  const top = operator("TopK", [x, integers([count])], shape);
  return cast(outputsOf(top, [top, { shape, type: "int64" }])[1], "float32");
}

/** Takes the given columns of each row, which must be distinct. */
export function pickColumns(x: Value, columns: Value): Value {
  return linearMap(x, operator("GatherElements", [x, columns], columns.shape, { axis: 1 }), (gradient) =>
    operator("ScatterElements", [zeros(x.shape, shapeOf(x)), columns, gradient], x.shape, { axis: 1 }),
  );
}

const flat = (x: Value): Value => reshape(x, [null]);
const indexes = (x: Value): Value => cast(flat(x), "int32");
const sumBefore = (x: Value, axis: number): Value => subtract(cumulativeSum(x, axis), x);
const holds = (comparison: string, left: Value, right: Value): Value =>
  cast(elementwise(comparison, left, right), "float32");

interface Tiles {
  count: Value;
  /** [tokens, chosen]: the row of each choice, counted over all tiles. */
  rowOfChoice: Value;
  /** Each of these has an entry for each tile. `continues` is 1 where the tile before has the same expert. */
  byTile: Record<"expert" | "size" | "tokens" | "gates" | "padding" | "continues", Value>;
  /** Each expert's last tile, and whether it has one. */
  lastTile: Value;
  used: Value;
}

function tilesOf({ experts, gates, count }: Routing): Tiles {
  const ones = operator("Expand", [scalar(1), shapeOf(gates)], gates.shape);
  const noChoices = multiply(slice(ones, 1, 0, 1), zeros([count]));
  const choices = operator("ScatterElements", [noChoices, experts, ones], [null, count], { axis: 1 });
  const loads = sumOver(choices, [0]);
  const height = unary("Floor", add(multiply(sumOver(loads, [1]), scalar(TILE_LOAD / count)), scalar(TILE_EXTRA_ROWS)));
  // Half a row keeps the quotient clear of whole numbers, where a GPU's division could fall on either side.
  const tileCounts = unary("Floor", elementwise("Div", add(loads, subtract(height, scalar(0.5))), height));
  const [firstTiles, endTiles] = [sumBefore(tileCounts, 1), cumulativeSum(tileCounts, 1)];
  const total = sumOver(tileCounts, [1]);
  const rowOfChoice = cast(pickColumns(add(sumBefore(choices, 0), multiply(firstTiles, height)), experts), "int32");

  const sizes = cast(flat(concat([total, height], 1)), "int64");
  const blank = flat(zeros([null, null], sizes));
  const tiled = (byChoice: Value): Value =>
    operator(
      "Reshape",
      [operator("ScatterElements", [blank, flat(rowOfChoice), flat(byChoice)], [null]), sizes],
      [null, null],
    );
  const filled = tiled(ones);
  const tileNumbers = sumBefore(slice(filled, 1, 0, 1), 0);
  const expert = indexes(sumOver(holds("LessOrEqual", endTiles, tileNumbers), [1]));
  return {
    count: cast(reshape(total, []), "int64"),
    rowOfChoice,
    byTile: {
      expert,
      size: cast(sumOver(filled, [1]), "int64"),
      tokens: cast(tiled(sumBefore(ones, 0)), "int32"),
      gates: tiled(gates),
      padding: cast(subtract(cumulativeSum(filled, 1), scalar(1)), "int32"),
      continues: holds("Greater", flat(tileNumbers), gather(flat(firstTiles), expert, 0)),
    },
    lastTile: indexes(subtract(endTiles, scalar(1))),
    used: reshape(holds("Greater", loads, scalar(0)), [count, 1, 1]),
  };
}

/** Returns, for each token, the sum of `apply` over its experts. The derivative recomputes each tile. */
export function mixExperts(routing: Routing, stacks: readonly ExpertStack[], apply: ExpertFn): Value {
  const { x, gates, experts } = routing;
  const { count, rowOfChoice, byTile, lastTile, used } = tilesOf(routing);

  function runTile(tile: Value): { tokens: Value; operands: Value[]; result: Value; padded(rows: Value): Value } {
    const at = (table: Value): Value => gather(table, tile, 0);
    const real = (table: Value): Value => operator("Slice", [at(table), integers([0]), at(byTile.size)], [null]);
    const [tokens, expert] = [real(byTile.tokens), at(byTile.expert)];
    const [rows, gate] = [gather(x, tokens, 0), reshape(real(byTile.gates), [null, 1])];
    const matrices = stacks.map(({ pick }) => pick(expert));
    return {
      tokens,
      operands: [rows, gate, ...matrices.filter((_, index) => stacks[index].trainable)],
      result: apply(rows, gate, matrices),
      // A loop's outputs must be of one size, so the last row is repeated.
      padded: (part) => gather(part, at(byTile.padding), 0),
    };
  }

  // Gathers add in the order of a token's choices, whereas a scatter on a GPU adds in no fixed order.
  const choiceRows = range(experts.shape[1] as number).map((choice) => flat(slice(rowOfChoice, 1, choice, choice + 1)));
  function sumByToken(tiles: Value): Value {
    const rows = reshape(tiles, x.shape);
    return choiceRows.map((chosen) => gather(rows, chosen, 0)).reduce((left, right) => add(left, right));
  }

  const [results] = loop(count, [], (tile) => {
    const { result, padded } = runTile(tile);
    return { state: [], collected: [padded(result)] };
  });

  const trained = stacks.flatMap(({ trainable }) => trainable ?? []);
  return withDerivative([x, gates, ...trained], sumByToken(results), (gradient) => {
    const initial = trained.map(({ shape }) => zeros(shape.slice(1)));
    const [rowGradients, gateGradients, ...runningSums] = loop(count, initial, (tile, sums) => {
      const { tokens, operands, result, padded } = runTile(tile);
      const [ofRows, ofGate, ...ofMatrices] = backpropagate(result, gather(gradient, tokens, 0), operands);
      const continues = gather(byTile.continues, tile, 0);
      const state = ofMatrices.map((own, index) => add(own, multiply(sums[index], continues)));
      return { state, collected: [padded(ofRows), padded(ofGate), ...state] };
    }).slice(trained.length);
    return [
      sumByToken(rowGradients),
      gather(flat(gateGradients), rowOfChoice, 0),
      ...runningSums.map((sums, index) => ({
        ...multiply(gather(sums, lastTile, 0), used),
        shape: trained[index].shape,
      })),
    ];
  });
}
