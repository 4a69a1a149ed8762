// Gated DeltaNet over a tree of tokens: a shared prefix is computed once, and its state enters each of its branches.
import { range } from "es-toolkit/math";
import { CHUNK_TOKENS, type Chunks, deltaRule, gatherOrZero } from "../graph/delta-rule.ts";
import { add, gather, input, linearMap, matmul, type Value } from "../graph/ops.ts";
import { type Feeds, float32Feed, int32Feed, int64Feed } from "../graph/program.ts";
import type { Recurrence } from "../model/layers/block.ts";
import type { TokenNode } from "../token-tree.ts";

const rowsInput = (name: string): Value => input(name, [null], "int32");

export function treeRecurrence(convolutionWidth: number): Recurrence {
  const chunks: Chunks = {
    count: input("chunkCount", [], "int64"),
    tokenOfPlace: rowsInput("tokenOfPlace"),
    placeOfToken: rowsInput("placeOfToken"),
    reads: rowsInput("slotReads"),
    writes: rowsInput("slotWrites"),
    oneHotSlots: input("oneHotSlots", [null, null, 1, 1, 1]),
    reversed: rowsInput("reversedChunks"),
  };
  const [parents, firstChildren, laterChildren] = ["parents", "firstChildren", "laterChildren"].map(rowsInput);
  const parentsOfLater = input("parentsOfLater", [null, null]);
  // Few tokens have a second child, so a small matmul adds those children's gradients, in a fixed order.
  const ofParents = (x: Value): Value =>
    linearMap(x, gatherOrZero(x, parents), (gradient) =>
      add(gatherOrZero(gradient, firstChildren), matmul(parentsOfLater, gather(gradient, laterChildren, 0))),
    );
  return {
    earlier(x) {
      const rows = [x];
      while (rows.length < convolutionWidth) rows.unshift(ofParents(rows[0]));
      return rows.slice(0, -1);
    },
    deltaRule: (operands) => deltaRule(operands, chunks),
  };
}

/** `rowOf` lists the tree's nodes depth first. */
export function recurrenceFeeds(rowOf: Map<TokenNode, number>): Feeds {
  const size = rowOf.size;
  const parents = [...rowOf.keys()].map(({ parent }) => rowOf.get(parent as TokenNode) ?? size);
  const children: number[][] = range(size + 1).map(() => []);
  for (const [row, parent] of parents.entries()) children[parent].push(row);

  const [tokenOfPlace, placeOfToken, reads, writes]: number[][] = [[], [], [], []];
  const padChunk = (): void => {
    while (tokenOfPlace.length % CHUNK_TOKENS) tokenOfPlace.push(size);
  };
  for (const [row, parent] of parents.entries()) {
    const isRoot = parent === size;
    if (isRoot || children[parent].length > 1) padChunk();
    if (tokenOfPlace.length % CHUNK_TOKENS === 0) {
      const slot = isRoot ? 0 : writes[Math.floor(placeOfToken[parent] / CHUNK_TOKENS)];
      reads.push(slot);
      // The last child may overwrite its parent's state.
      writes.push(!isRoot && children[parent].at(-1) === row ? slot : slot + 1);
    }
    placeOfToken.push(tokenOfPlace.length);
    tokenOfPlace.push(row);
  }
  padChunk();

  const slots = Math.max(...writes) + 1;
  const later = children.slice(0, size).flatMap((rows) => rows.slice(1));
  // A column of zeros is added, so that the matrix is never empty.
  const columns = later.length + 1;
  const parentsOfLater = new Float32Array(size * columns);
  for (const [column, row] of later.entries()) parentsOfLater[parents[row] * columns + column] = 1;
  const oneHot = range(slots * slots).map((index) => Number(index % (slots + 1) === 0));
  return {
    chunkCount: int64Feed([reads.length], []),
    tokenOfPlace: int32Feed(tokenOfPlace),
    placeOfToken: int32Feed(placeOfToken),
    slotReads: int32Feed(reads),
    slotWrites: int32Feed(writes),
    oneHotSlots: float32Feed(oneHot, [slots, slots, 1, 1, 1]),
    reversedChunks: int32Feed(range(reads.length).reverse()),
    parents: int32Feed(parents),
    firstChildren: int32Feed(parents.map((_, row) => children[row][0] ?? size)),
    laterChildren: int32Feed([...later, 0]),
    parentsOfLater: { data: parentsOfLater, dims: [size, columns] },
  };
}
