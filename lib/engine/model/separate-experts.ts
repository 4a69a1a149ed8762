// Picks an expert, as a graph runs, from a checkpoint that stores each expert's matrices separately. Those are of one
// size, and a layer's lie together in one or two shards. So each such run is mapped as one tensor with a row for each
// matrix, and neither the graph nor the disk needs anything for each expert.
import { chunk } from "es-toolkit/array";
import { cast, concat, constant, gather, operator, reshape, type Value } from "../graph/ops.ts";
import type { StoredTensor } from "./safetensors.ts";

/** Joins the matrices that follow one another in a file. */
function runsOf(matrices: readonly StoredTensor[]): StoredTensor[] {
  const runs: StoredTensor[] = [];
  for (const matrix of matrices.toSorted((a, b) => a.file.localeCompare(b.file) || a.offset - b.offset)) {
    const run = runs.at(-1);
    if (run?.file === matrix.file && run.dtype === matrix.dtype && run.offset + run.length === matrix.offset) {
      run.length += matrix.length;
      run.shape[0]++;
    } else runs.push({ ...matrix, shape: [1, matrix.shape[0] * matrix.shape[1]] });
  }
  return runs;
}

/** `matrices` are all of one layer's. The result gives an expert's matrix in the stack that has these parts. */
export function separateExperts(
  matrices: readonly StoredTensor[],
  map: (stored: StoredTensor) => Value,
  widen: (x: Value) => Value,
): (parts: readonly StoredTensor[], experts: number, expert: Value) => Value {
  const runs = runsOf(matrices).map((run) => ({ ...run, rows: map(run) }));
  return (parts, experts, expert) => {
    const [outputs, inputs] = parts[0].shape;
    const byExpert = chunk(parts, parts.length / experts);
    const lookUp = (table: number[]): Value =>
      gather(cast(constant(Float32Array.from(table), "float32", [experts, 1]), "int32"), expert, 0);
    const pieces = byExpert[0].flatMap((_, part) =>
      runs.map(({ file, offset, length, rows }) => {
        // The slice of a run that lacks the matrix is empty.
        const bounds = byExpert.map(({ [part]: matrix }) => {
          const row = (matrix.offset - offset) / matrix.length;
          return matrix.file === file && row >= 0 && matrix.offset < offset + length ? [row, row + 1] : [0, 0];
        });
        const [start, end] = [0, 1].map((side) => lookUp(bounds.map((pair) => pair[side])));
        return widen(operator("Slice", [rows, start, end], rows.shape.with(0, null)));
      }),
    );
    return reshape(pieces.length > 1 ? concat(pieces, 0) : pieces[0], [outputs * byExpert[0].length, inputs]);
  };
}
