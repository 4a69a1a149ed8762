// Counts the rows that an export leaves out, and says why.
import type { ExportedTable } from "../../data/review/derived.ts";

const REASONS = {
  no_short_answer: "A rule cannot grade them. An `explain` question in training becomes a rubric and a demonstration",
  validation: "They are the run's validation questions, or share an answer or a quote with one",
  test_format_copy: "They repeat a test question in another format",
  test_in_training: "They are test questions that share an answer or a quote with a training question",
  held_out: "Their reference gives away a held-out question",
  uncalibrated: "No policy has been sampled on them. Set `rubrics.calibrateWith`, and refresh",
  always_passed: "Every sampled reply passed, so they would teach nothing",
  never_passed: "No sampled reply passed, so they would teach nothing",
  tie: "Neither reply won, which these formats cannot express",
  same_responses: "Their two replies are the same",
  split_vote: "Their votes disagree, and `preference.splitVotes` is `drop`",
  duplicate: "Another set holds the same pair, which has their votes",
  reviewed: "They are banned, or were made from a row that has been banned or edited since",
  not_in_format: "This format has no file for them. `export trl` has",
};

export type LeftOutReason = keyof typeof REASONS;

export interface LeftOut {
  table: ExportedTable;
  reason: LeftOutReason;
  rows: number;
  why: string;
}

export function countLeftOut(table: ExportedTable, counts: Partial<Record<LeftOutReason, number>>): LeftOut[] {
  return (Object.keys(counts) as LeftOutReason[])
    .map((reason) => ({ table, reason, rows: counts[reason] ?? 0, why: REASONS[reason] }))
    .filter(({ rows }) => rows > 0);
}

export const describeLeftOut = ({ table, rows, reason, why }: LeftOut): string =>
  `${rows} ${rows === 1 ? "row" : "rows"} of ${table} (${reason}): ${why}.`;
