// Reads a run's evaluation results in display order, and formats them for the terminal and the report.

import {
  type ComparisonRow,
  type EvalRow,
  GuardrailMetric,
  type GuardrailRow,
  KindEvalRow,
  type RetrievalEvalRow,
} from "../../schemas/evaluations.ts";
import type { Run } from "../runs/run.ts";
import { groupsOf } from "../util/collections.ts";
import { formatEstimate, includesZero } from "../util/statistics.ts";
import { DEFAULT_MODELS } from "./models.ts";
import { QUESTION_AS_QUERY } from "./retrieval.ts";

export interface EvalResults {
  evals: EvalRow[];
  evalsByKind: KindEvalRow[];
  retrieval: RetrievalEvalRow[];
  comparisons: ComparisonRow[];
  guardrails: GuardrailRow[];
}

const GUARDRAIL_LABELS: Record<GuardrailMetric, string> = {
  preferred: "preferred to",
  abstained: "abstains with no evidence",
  needless_refusal: "refuses needlessly",
  language_mismatch: "replies in another language",
  broken_call: "breaks a tool call",
  forbidden_call: "calls a forbidden tool",
};

export async function readEvalResults({ id, lake, settings }: Run): Promise<EvalResults> {
  const order: readonly string[] = settings.eval.models ?? DEFAULT_MODELS;
  const byModel = (a: { model: string }, b: { model: string }): number =>
    order.indexOf(a.model) - order.indexOf(b.model);
  const bySubject = <Row extends Pick<EvalRow, "benchmark" | "budget" | "model">>(a: Row, b: Row): number =>
    a.benchmark.localeCompare(b.benchmark) || a.budget - b.budget || byModel(a, b);
  const rank = ({ measure }: GuardrailRow): number => GuardrailMetric.options.indexOf(measure);
  return {
    evals: (await lake.records("evals", id)).sort(bySubject),
    evalsByKind: (await lake.records("evals_by_kind", id)).sort(bySubject),
    retrieval: (await lake.records("retrieval_evals", id)).sort(bySubject),
    comparisons: (await lake.records("comparisons", id)).sort(bySubject),
    guardrails: (await lake.records("guardrails", id)).sort((a, b) => rank(a) - rank(b) || byModel(a, b)),
  };
}

export const formatPercent = (share: number | null): string => (share === null ? "" : `${(100 * share).toFixed(1)}%`);

export function formatPercentWithInterval(share: number | null, low: number | null, high: number | null): string {
  if (share === null || low === null || high === null) return formatPercent(share);
  return formatEstimate({ mean: share, low, high }).replace(" ", "% ");
}

/** One benchmark's accuracy, with a row for each model and a column for each kind. Null if no kind differs from all. */
export function kindTable(rows: readonly KindEvalRow[]): { header: string[]; cells: string[][] } | null {
  const [all, ...others] = KindEvalRow.shape.kind.options.flatMap(
    (kind) => rows.find((row) => row.kind === kind) ?? [],
  );
  const parts = others.filter(({ n }) => n < all.n);
  if (parts.length === 0) return null;
  const columns = [all, ...parts];
  return {
    header: [all.benchmark, ...columns.map(({ kind, n }) => `${kind} (${n})`)],
    cells: groupsOf(rows, ({ model }) => model).map((own) => [
      own[0].model,
      ...columns.map(({ kind }) => formatPercent(own.find((row) => row.kind === kind)?.accuracy ?? null)),
    ]),
  };
}

/** The funnel from evidence found to a right answer. It leaves out empty columns, and models at other budgets. */
export function retrievalTable({ retrieval, budget }: Pick<EvalResults, "retrieval"> & { budget: number }): {
  header: string[];
  cells: string[][];
} {
  const isQuery = ({ model }: RetrievalEvalRow): boolean => model === QUESTION_AS_QUERY;
  const rows = groupsOf(retrieval, ({ benchmark }) => benchmark).flatMap((group) => [
    ...group.filter(isQuery),
    ...group.filter((row) => !isQuery(row) && row.budget === budget),
  ]);
  const columns: [string, (row: RetrievalEvalRow) => string][] = [
    ["searches of", (row) => (isQuery(row) ? "the question as a query" : row.model)],
    ["benchmark", (row) => row.benchmark],
    ["n", (row) => String(row.n)],
    ["nDCG", (row) => row.ndcg?.toFixed(4) ?? ""],
    ["MRR", (row) => row.mrr?.toFixed(4) ?? ""],
    ["recall", (row) => formatPercent(row.recall)],
    ["all found", (row) => formatPercent(row.all_found)],
    ["answer seen", (row) => formatPercent(row.answer_seen)],
    ["right", (row) => formatPercent(row.correct)],
    ["right if seen", (row) => formatPercent(row.correct_if_seen)],
  ];
  const filled = columns.filter(([, cell]) => rows.some(cell));
  return { header: filled.map(([name]) => name), cells: rows.map((row) => filled.map(([, cell]) => cell(row))) };
}

/** Warns where recall is low because the corpus lacks the evidence. */
export function missingEvidenceNotes({ retrieval }: Pick<EvalResults, "retrieval">): string[] {
  return retrieval.flatMap(({ benchmark, in_corpus }) =>
    in_corpus !== null && in_corpus < 1
      ? `The corpus has only ${formatPercent(in_corpus)} of the evidence of ${benchmark}, so no search can find it all. To search another, give --corpus.`
      : [],
  );
}

export function formatCents(dollars: number | null): string {
  return dollars === null ? "unknown" : `${Number((100 * dollars).toPrecision(3))}¢`;
}

export function formatPairedDifference(row: Pick<ComparisonRow, "difference" | "low" | "high">): string {
  const estimate = { mean: row.difference, low: Number(row.low), high: Number(row.high) };
  const points = `${row.difference > 0 ? "+" : ""}${formatEstimate(estimate).replace(" ", " points ")}`;
  return includesZero(estimate) ? `${points}, no clear difference` : points;
}

export function guardrailLabel({ measure, against, dataset }: GuardrailRow): string {
  return [GUARDRAIL_LABELS[measure], against, dataset && `(${dataset})`].filter(Boolean).join(" ");
}

/** Names what graded the rows. A run that was resumed after an upgrade, or with a changed plug-in, has several. */
export function gradersOf(rows: readonly { grader_version?: string | null }[]): string {
  return [...new Set(rows.map((row) => row.grader_version ?? "the grader of 0.1.0"))].sort().join(" and ");
}
