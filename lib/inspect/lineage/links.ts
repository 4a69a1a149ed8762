// Queries for the rows of each table that a lineage links together.

import { quotedString } from "@duckdb/node-api";
import type { Evidence, Hop } from "../../../schemas/datasets.ts";
import type { VerdictRow } from "../../../schemas/review.ts";
import type { DatasetRef } from "../../../schemas/tables.ts";
import { Review } from "../../data/review/review.ts";
import type { Lake } from "../../lake/lake.ts";
import type { Origin } from "../../lake/manifests.ts";
import { selectRows, sqlIn, sqlOr, sqlVersionFilter } from "../../lake/query.ts";
import { MIX_DATASETS } from "../../runs/outputs.ts";
import { groupsOf } from "../../util/collections.ts";
import type { CheckpointRow } from "./provenance.ts";

export interface LineageLinks {
  checkpoints: CheckpointRow[];
  rollouts: { id: string; run_id: string; stage: string; step: number | null; kind: string; prompt_id: string }[];
  sft_examples: { id: string; kind: string; source_id: string; dataset: string; versions: number[] }[];
  preferences: { id: string; dataset: string; request: string }[];
  rubrics: { id: string; prompt_id: string }[];
  questions: { id: string; dataset: string; question: string; answer: string }[];
  quotes: ({ question_id: string } & Hop)[];
  documents: { id: string; dataset: string; title: string }[];
  /** Every verdict on these rows, newest first. */
  verdicts: Pick<VerdictRow, "created_at" | "verdict" | "kind" | "row_id" | "edit" | "note">[];
}

export const EMPTY_LINEAGE_LINKS: LineageLinks = {
  checkpoints: [],
  rollouts: [],
  sft_examples: [],
  preferences: [],
  rubrics: [],
  questions: [],
  quotes: [],
  documents: [],
  verdicts: [],
};

/** SQL for a rollout's question, which is the message after the system prompt. */
export const ROLLOUT_QUESTION_SQL = "messages[2].content";

/** The documents that a version was made from: the web results that it quotes, or a corpus. */
export const sourceCorpusOf = ({ inputs }: Origin): DatasetRef | undefined => inputs?.results ?? inputs?.corpus;

type Linked = Exclude<keyof LineageLinks, "checkpoints" | "questions" | "quotes" | "verdicts">;

const QUERIES: Record<Linked, (where: string) => string> = {
  rollouts: (where) =>
    `SELECT id, run_id, stage, step, kind, prompt_id FROM rollouts WHERE ${where} ORDER BY run_id, stage, step, id`,
  sft_examples: (where) =>
    `SELECT id, kind, source_id, dataset, list(DISTINCT version ORDER BY version) AS versions FROM sft_examples_versions
     WHERE dataset ${sqlIn(MIX_DATASETS)} AND ${where} GROUP BY ALL ORDER BY id, dataset`,
  preferences: (where) =>
    `SELECT DISTINCT id, dataset, messages[-1].content AS request FROM preferences_versions WHERE ${where} ORDER BY ALL`,
  rubrics: (where) => `SELECT DISTINCT id, prompt_id FROM rubrics_versions WHERE ${where} ORDER BY ALL`,
  documents: (where) =>
    `SELECT id, dataset, arg_max(title, version) AS title FROM documents_versions WHERE ${where} GROUP BY ALL ORDER BY ALL`,
};

export function rowsWhere<T extends Linked>(lake: Lake, table: T, where: string): Promise<LineageLinks[T]> {
  return selectRows(lake, QUERIES[table](where)) as Promise<LineageLinks[T]>;
}

export async function verdictsOn(lake: Lake, links: LineageLinks): Promise<LineageLinks["verdicts"]> {
  const questions = new Set(links.questions.map(({ dataset, id }) => `${dataset}/${id}`));
  const others = new Set([...links.rubrics, ...links.sft_examples].map(({ id }) => id));
  const isLinked = ({ kind, dataset, row_id, copy_ids }: VerdictRow): boolean =>
    kind === "question" ? [row_id, ...copy_ids].some((id) => questions.has(`${dataset}/${id}`)) : others.has(row_id);
  return (await Review.read(lake)).history
    .filter(isLinked)
    .map(({ created_at, verdict, kind, row_id, edit, note }) => ({ created_at, verdict, kind, row_id, edit, note }))
    .reverse();
}

/** A SQL condition that a column of messages has a result which shows one of the passages. */
export function sqlShowsAny(column: string, ids: readonly string[]): string {
  const shown = `list_transform(${column}, lambda turn: list_transform(turn.sources, lambda one: one.document_id))`;
  return `list_has_any(flatten(${shown}), ${quotedString(JSON.stringify(ids))}::JSON::VARCHAR[])`;
}

/** The documents that the rubrics' criteria quote, in any version. */
export async function documentsOfRubrics(
  lake: Lake,
  rubrics: LineageLinks["rubrics"],
): Promise<LineageLinks["documents"]> {
  const rows = await selectRows<{ version: number; evidence: Evidence[] }>(
    lake,
    `SELECT version, evidence FROM rubrics_versions WHERE len(evidence) > 0 AND id ${sqlIn(rubrics.map(({ id }) => id))}`,
  );
  const quoted: string[] = [];
  for (const group of groupsOf(rows, ({ version }) => version)) {
    const source = sourceCorpusOf(
      (await lake.manifest("rubrics", { dataset: "rubrics", version: group[0].version })).origin,
    );
    const ids = group.flatMap(({ evidence }) => evidence.map(({ document_id }) => document_id));
    if (source) quoted.push(`${sqlVersionFilter([source])} AND id ${sqlIn(ids)}`);
  }
  return quoted.length > 0 ? rowsWhere(lake, "documents", sqlOr(quoted)) : [];
}

/** The newest matching version of each question, with its quotes and the documents that they come from. */
export async function questionsWhere(
  lake: Lake,
  condition: string,
): Promise<Pick<LineageLinks, "questions" | "quotes" | "documents">> {
  const rows = await selectRows<LineageLinks["questions"][number] & { chain: Hop[]; version: number }>(
    lake,
    `SELECT id, dataset, question, answer, chain, version FROM questions_versions WHERE ${condition}
     QUALIFY row_number() OVER (PARTITION BY dataset, id ORDER BY version DESC) = 1 ORDER BY dataset, id`,
  );
  const quoted: string[] = [];
  for (const group of groupsOf(rows, ({ dataset, version }) => [dataset, version])) {
    const source = sourceCorpusOf((await lake.manifest("questions", group[0])).origin);
    const ids = group.flatMap(({ chain }) => chain.map((hop) => hop.document_id));
    if (source) quoted.push(`${sqlVersionFilter([source])} AND id ${sqlIn(ids)}`);
  }
  return {
    questions: rows.map(({ chain, version, ...row }) => row),
    quotes: rows.flatMap(({ id, chain }) => chain.map((hop) => ({ question_id: id, ...hop }))),
    documents: quoted.length > 0 ? await rowsWhere(lake, "documents", sqlOr(quoted)) : [],
  };
}
