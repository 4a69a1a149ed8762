// Plans a purge without changing anything: finds all that must be removed or corrected.

import { isDeepStrictEqual } from "node:util";
import type { DocumentRow } from "../../../schemas/datasets.ts";
import type { VerdictRow } from "../../../schemas/review.ts";
import { WEB_DATASET } from "../../../schemas/settings.ts";
import { datasetTables, type Table } from "../../../schemas/tables.ts";
import { importRunId } from "../../data/ingest/publish.ts";
import { Review } from "../../data/review/review.ts";
import type { Lake } from "../../lake/lake.ts";
import { isReferenced, type PartReference, scanParts } from "../../lake/part-references.ts";
import { rowHash } from "../../lake/tombstones.ts";
import type { Run } from "../../runs/run.ts";
import { PurgeMatcher } from "./matcher.ts";
import { findRowDeletions, type RowDeletion, rowCountCorrector } from "./row-deletions.ts";
import { forEachJson, forEachSearchResult, searchResultsIn } from "./stored-json.ts";
import type { PurgeTarget } from "./targets.ts";

/** Tables that hold questions or drafts with their chains. */
const QUESTION_TABLES = ["questions", "work_items", "rejects"] as const;
/** Every table that holds text, each after those that its rows can be derived from. The other records hold numbers. */
const DERIVED_TABLES = [
  ...new Set([...QUESTION_TABLES, ...Object.keys(datasetTables).filter((name) => name !== "documents")]),
  "rollouts",
  "predictions",
  "retrievals",
  "guardrail_cases",
] as Table[];
/** Runs publish these tables as the user gave them, so a purged title in them is not derived data. */
const USER_TABLES: string[] = ["seeds", "prompts"];
/** Tables whose rows other rows reference by id alone. */
const REFERENCED_BY_ID: Table[] = ["questions", "rollouts"];

export interface PurgePlan {
  matcher: PurgeMatcher;
  /** The rows to delete, with sources before what is derived from them. */
  deletions: RowDeletion[];
  /** Bans, and verdicts on rows that stay, without their purged text. They replace the deleted ones. */
  blankedVerdicts: VerdictRow[];
  /** Keys of cached model responses and cached lists. */
  cached: string[];
  /** Keys of cached search responses, which count as sources, like documents. */
  searches: string[];
  /** Keys of runs' committed work. */
  commits: string[];
  /** The new contents, by key, of files whose pinned versions need new row counts. */
  correctedFiles: Map<string, unknown>;
}

/** Finds the document rows to delete, and tells the matcher to ignore the text of those that remain. */
async function scanCorpora(lake: Lake, targets: readonly PurgeTarget[], matcher: PurgeMatcher): Promise<RowDeletion[]> {
  const purged = new Set(targets.flatMap(({ rows }) => rows.map(rowHash)));
  const isPurged = (row: DocumentRow): boolean => purged.has(rowHash(row));
  const seen = new Set<string>();
  function ignoreIfKept(row: DocumentRow): void {
    // Most rows are the same in every version.
    const hash = rowHash(row);
    if (!purged.has(hash) && !seen.has(hash)) matcher.ignoreTextOf(row);
    seen.add(hash);
  }
  const deletions: RowDeletion[] = [];
  for await (const part of scanParts(lake, "documents")) {
    deletions.push(...findRowDeletions("documents", part, () => true, isPurged));
    if (part.references.some(isReferenced)) part.rows.forEach(ignoreIfKept);
  }
  if (targets.some(({ dataset }) => dataset === WEB_DATASET)) await forEachSearchResult(lake.store, ignoreIfKept);
  return deletions;
}

export async function planPurge(lake: Lake, targets: readonly PurgeTarget[], runs: readonly Run[]): Promise<PurgePlan> {
  const { store } = lake;
  const matcher = new PurgeMatcher(targets);
  const plan: PurgePlan = {
    matcher,
    deletions: [],
    blankedVerdicts: [],
    cached: [],
    searches: [],
    commits: [],
    correctedFiles: new Map(),
  };
  // An earlier purge may have removed all the text, and left only checkpoints to delete.
  if (targets.length === 0) return plan;
  const corpora = new Set(targets.map(({ dataset }) => dataset));
  // A web result's id means the same to every run.
  const readers = corpora.has(WEB_DATASET) ? runs : runs.filter((run) => corpora.has(run.plan.corpus?.dataset ?? ""));
  const producerIds = new Set([...readers.map(({ id }) => id), ...[...corpora].map(importRunId)]);
  const isFromPurgedCorpus = (reference: PartReference): boolean =>
    !isReferenced(reference) ||
    producerIds.has(reference.runId ?? reference.manifest?.origin.runId ?? "") ||
    corpora.has(reference.manifest?.origin.inputs?.corpus?.dataset ?? "");

  const deletions = await scanCorpora(lake, targets, matcher);
  for (const table of QUESTION_TABLES) {
    for await (const { rows, references } of scanParts(lake, table))
      if (references.some(isFromPurgedCorpus)) matcher.addDerivedQuestions(rows);
  }
  for (const { id } of readers)
    await forEachJson(store, `runs/${id}/done/`, (_, value) => matcher.addDerivedQuestions(value));
  const deletedIds = new Set<unknown>();
  for (const table of DERIVED_TABLES) {
    function isDerived(row: object, fromPurgedCorpus: boolean): boolean {
      const isCopy = fromPurgedCorpus && "item" in row && matcher.holdsWholeText(String(row.item));
      const matched = isCopy || matcher.matches(row, fromPurgedCorpus && !USER_TABLES.includes(table));
      if (matched && REFERENCED_BY_ID.includes(table) && "id" in row) matcher.addDerivedId(row.id);
      if (matched && "id" in row) deletedIds.add(row.id);
      return matched;
    }
    for await (const part of scanParts(lake, table))
      deletions.push(...findRowDeletions(table, part, isFromPurgedCorpus, isDerived));
  }
  const review = await Review.read(lake);
  const bans = new Set(review.inEffect.filter(({ verdict }) => verdict === "ban").map(({ id }) => id));
  function isPurgedVerdict(verdict: VerdictRow): boolean {
    const isRowDeleted = deletedIds.has(verdict.row_id);
    if (!isRowDeleted && !matcher.matches(verdict, true)) return false;
    // A refresh may write a deleted rubric or demonstration again under its id, so a ban outlives its row.
    if (isRowDeleted && !bans.has(verdict.id)) return true;
    const isPurged = (field: "prompt" | "edit"): boolean =>
      isRowDeleted || matcher.matches({ row_id: verdict.row_id, [field]: verdict[field] }, true);
    const blanked: VerdictRow = {
      ...verdict,
      note: null,
      ...(isPurged("prompt") && { prompt: "" }),
      ...(isPurged("edit") && { edit: null, basis: null }),
    };
    // An identical replacement would be the same part, and be deleted with it.
    if (isDeepStrictEqual(blanked, verdict)) return false;
    plan.blankedVerdicts.push(blanked);
    return true;
  }
  for await (const part of scanParts(lake, "verdicts"))
    deletions.push(...findRowDeletions("verdicts", part, () => true, isPurgedVerdict));

  const correctRowCounts = rowCountCorrector(deletions);
  function correctPins(key: string, value: unknown): void {
    const corrected = correctRowCounts(value);
    if (corrected) plan.correctedFiles.set(key, corrected);
  }
  for (const prefix of ["calls/", "cache/"]) {
    await forEachJson(store, prefix, (key, value) => {
      if (matcher.matches(value, true)) (searchResultsIn(value).length > 0 ? plan.searches : plan.cached).push(key);
    });
  }
  await forEachJson(store, "datasets/", correctPins);
  for (const { id } of runs) {
    await forEachJson(store, `runs/${id}/plan.json`, correctPins);
    await forEachJson(store, `runs/${id}/done/`, (key, value) =>
      matcher.matches(value, producerIds.has(id)) ? plan.commits.push(key) : correctPins(key, value),
    );
  }
  return { ...plan, deletions };
}
