// Turns a run's steps, validations and evaluations into the named curves that experiment trackers show.
import { posix } from "node:path";
import { sortBy } from "es-toolkit/array";
import type { Row } from "../../../schemas/tables.ts";
import { partKey } from "../../lake/layout.ts";
import { readPart } from "../../lake/part-references.ts";
import { mapConcurrently } from "../../lake/store.ts";
import type { Run } from "../../runs/run.ts";

export interface Scalar {
  tag: string;
  step: number;
  value: number;
  /** When the row was committed, in milliseconds. */
  time: number;
}

const TABLES = ["steps", "validations", "evals"] as const;
type Tracked = Row<(typeof TABLES)[number]>;

/** Enough of a part's hash to tell it from the run's other parts. */
const PART_ID_LENGTH = 12;

/** Names the group of a row's curves, and gives its place on them. An evaluation's curves run over the search budget. */
function pointOf(row: Tracked): { group: string; step: number; values: object } {
  if ("benchmark" in row) {
    const { benchmark, model, budget, accuracy, f1, tool_calls } = row;
    return { group: `eval/${benchmark}/${model}`, step: budget, values: { accuracy, f1, tool_calls } };
  }
  if (!("stage" in row))
    return { group: "validation", step: row.step, values: { accuracy: row.accuracy, tool_calls: row.tool_calls } };
  const { stage, step, question_base, ...columns } = row;
  return { group: stage, step, values: { ...columns, accuracy: question_base } };
}

function scalarsOf(row: Tracked, time: number): Scalar[] {
  const { group, step, values } = pointOf(row);
  // MLflow refuses other characters in a name.
  const prefix = group.replace(/[^\w./-]/g, "_");
  return Object.entries(values).flatMap(([name, value]) =>
    Number.isFinite(value) ? { tag: `${prefix}/${name}`, step, value, time } : [],
  );
}

/** Reads the committed parts that a tracker has not `seen`, so that no kill, retry or outage loses or repeats a point. */
export async function unseenScalars(
  { lake, id }: Run,
  seen: readonly string[],
): Promise<{ scalars: Scalar[]; parts: string[] }> {
  const known = new Set(seen);
  const listed = await Promise.all(
    TABLES.map(async (table) =>
      (await lake.store.listObjects(`records/${table}/${id}/`)).map(({ key, writtenAt }) => {
        const hash = posix.basename(key);
        return { table, hash, part: hash.slice(0, PART_ID_LENGTH), time: writtenAt.getTime() };
      }),
    ),
  );
  const unseen = listed.flat().filter(({ part }) => !known.has(part));
  const scalars = await mapConcurrently(unseen, async ({ table, hash, time }) =>
    (await readPart(lake, table, partKey(table, hash))).flatMap((row) => scalarsOf(row, time)),
  );
  return { scalars: sortBy(scalars.flat(), ["step"]), parts: unseen.map(({ part }) => part) };
}
