// Finds a page of a run's rollouts among millions, by opening only the parts that can have them.
import { quotedString } from "@duckdb/node-api";
import { sumBy } from "es-toolkit/math";
import type { RolloutRow } from "../../../schemas/records.ts";
import type { Lake } from "../../lake/lake.ts";
import { queryParts } from "../../lake/part-query.ts";
import { sqlIn } from "../../lake/query.ts";
import { PAGE_ROWS, sqlHasWords } from "./layout.ts";
import { partCache } from "./part-cache.ts";

/** The number of a part's rollouts that have these values. */
export interface RolloutCount extends Pick<RolloutRow, "stage" | "step" | "kind" | "ending"> {
  grade: string;
  n: number;
}

export interface RolloutFilter {
  /** These are counted for each part, so they cost nothing. */
  counted: Partial<Record<Exclude<keyof RolloutCount, "n">, string | number>>;
  /** SQL conditions on the other columns. */
  conditions: string[];
  /** Words to find in the messages after the system prompt. */
  words?: string;
}

/** A part, and how many of its matches came before. New steps do not move it, as they would an offset. */
export interface Cursor {
  part: string;
  skip: number;
}

interface Found {
  rows: RolloutRow[];
  next?: Cursor;
  /** Known only where the filter is all counted. */
  total?: number;
}

interface RolloutFinder {
  counts: RolloutCount[];
  find(filter: RolloutFilter, from?: Cursor, limit?: number): Promise<Found>;
}

export type RolloutFinders = (run: string) => Promise<RolloutFinder>;

export const GRADES = ["right", "wrong", "not_judged"];
export const gradeOf = ({ base }: Pick<RolloutRow, "base">): string => GRADES[base === null ? 2 : 1 - base];

const STAGE_ORDER: RolloutRow["stage"][] = [
  "grpo",
  "validation",
  "evaluation",
  "guardrail",
  "calibration",
  "reference",
];
const GRADE_SQL = "CASE base WHEN 1 THEN 'right' WHEN 0 THEN 'wrong' ELSE 'not_judged' END";
const TEXT_SQL = `array_to_string([turn.content || ' ' || array_to_string([call.arguments FOR call IN turn.tool_calls], ' ')
  FOR turn IN messages IF turn.role <> 'system'], ' ')`;
/** A search for words reads the messages, so one page searches about this many rollouts and offers to go on. */
export const MAX_SEARCHED = 20_000;

function whereSql({ counted, conditions, words }: RolloutFilter): string {
  const equal = Object.entries(counted).flatMap(([name, value]) =>
    value === undefined ? [] : `${name === "grade" ? GRADE_SQL : name} = ${quotedString(String(value))}`,
  );
  return ["true", ...equal, ...conditions, ...(words ? [sqlHasWords(TEXT_SQL, words)] : [])].join(" AND ");
}

export function rolloutFinders(lake: Lake): RolloutFinders {
  const countsOf = partCache<RolloutCount>(
    lake,
    "rollouts",
    (parts) =>
      `SELECT filename, stage, step, kind, ending, ${GRADE_SQL} AS grade, count(*) AS n FROM (${parts}) GROUP BY ALL`,
  );

  async function readRows(matches: readonly (Cursor & { id: string })[]): Promise<RolloutRow[]> {
    const [keys, ids] = [new Set(matches.map(({ part }) => part)), matches.map(({ id }) => id)];
    const read = await queryParts<RolloutRow>(
      lake,
      "rollouts",
      [...keys],
      (parts) => `FROM (${parts}) WHERE id ${sqlIn(ids)}`,
    );
    const byId = new Map([...read.values()].flat().map((row) => [row.id, row]));
    return ids.flatMap((id) => byId.get(id) ?? []);
  }

  return async (run) => {
    const rank = ([{ stage, step }]: readonly RolloutCount[]): number => STAGE_ORDER.indexOf(stage) * 1e9 - (step ?? 0);
    const ordered = [...(await countsOf(run))]
      .filter(([, counts]) => counts.length > 0)
      .sort(([, a], [, b]) => rank(a) - rank(b));

    async function find(filter: RolloutFilter, from?: Cursor, limit = PAGE_ROWS): Promise<Found> {
      const passes = (count: RolloutCount): boolean =>
        Object.entries(filter.counted).every(
          ([name, value]) => value === undefined || count[name as keyof RolloutCount] === value,
        );
      const candidates = ordered
        .map(([part, counts]) => ({ part, n: sumBy(counts.filter(passes), ({ n }) => n) }))
        .filter(({ n }) => n > 0);
      const queue = candidates.slice(
        Math.max(
          0,
          candidates.findIndex(({ part }) => part === from?.part),
        ),
      );
      const matches: (Cursor & { id: string })[] = [];
      const maxSearched = filter.words ? MAX_SEARCHED : Infinity;
      // Batches grow, so that a common match opens one part and a rare one needs few queries.
      for (
        let wanted = 2 * limit, searched = 0;
        queue.length > 0 && matches.length <= limit && searched < maxSearched;
        wanted *= 16
      ) {
        const keys: string[] = [];
        for (const end = Math.min(maxSearched, searched + wanted); queue.length > 0 && searched < end; queue.shift()) {
          keys.push(queue[0].part);
          searched += queue[0].n;
        }
        const select = (parts: string): string =>
          `SELECT filename, id FROM (${parts}) WHERE ${whereSql(filter)} ORDER BY prompt_id, group_id, sample, id`;
        for (const [part, rows] of await queryParts<{ id: string }>(lake, "rollouts", keys, select))
          for (const [skip, { id }] of rows.entries())
            if (part !== from?.part || skip >= from.skip) matches.push({ part, skip, id });
      }
      const next = matches.at(limit) ?? (queue.length > 0 ? { part: queue[0].part, skip: 0 } : undefined);
      const isCounted = filter.conditions.length === 0 && !filter.words;
      return {
        rows: await readRows(matches.slice(0, limit)),
        next: next && { part: next.part, skip: next.skip },
        total: isCounted ? sumBy(candidates, ({ n }) => n) : undefined,
      };
    }

    return { counts: ordered.flatMap(([, counts]) => counts), find };
  };
}
