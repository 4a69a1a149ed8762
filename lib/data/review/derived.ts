// Applies today's verdicts to a version that was published before some of them, for an export. Rows that were made from
// a banned row, or from text that has since been edited, are left out: only a refresh can make them again.
import { pick } from "es-toolkit/object";
import type { PreferenceRow, RubricRow, SftExampleRow } from "../../../schemas/datasets.ts";
import type { VerdictRow } from "../../../schemas/review.ts";
import { RULE_PAIRS_DATASET, SYNTHESIZED } from "../../../schemas/settings.ts";
import type { DatasetRef, Row } from "../../../schemas/tables.ts";
import type { Lake } from "../../lake/lake.ts";
import { Run } from "../../runs/run.ts";
import { exampleIdsOfRubric } from "../sft/style.ts";
import { editOf, type Review, reviewedKey } from "./review.ts";

export type ExportedTable = "questions" | "rubrics" | "sft_examples" | "preferences";

/** The part of an edit that other rows are made from. */
const wordingOf = (verdict: VerdictRow | undefined): string =>
  JSON.stringify(pick(editOf(verdict), ["question", "answer", "reference", "reply"]));

/** The rows that are banned, or whose wording differs from what it was at that time. */
class Outdated {
  private readonly sourceIds = new Set<string>();
  private readonly exampleIds = new Set<string>();
  private readonly questionTexts: string[];
  private readonly rubricPrompts: Set<string>;

  constructor(review: Review, since: string | undefined) {
    const before = new Map(review.until(since).inEffect.map((verdict) => [reviewedKey(verdict), verdict]));
    const verdicts = review.inEffect.filter(
      (verdict) => verdict.verdict === "ban" || wordingOf(verdict) !== wordingOf(before.get(reviewedKey(verdict))),
    );
    for (const { kind, dataset, row_id, copy_ids } of verdicts) {
      if (kind === "rubric") for (const id of Object.values(exampleIdsOfRubric(row_id))) this.exampleIds.add(id);
      else if (kind === "demonstration" || dataset === SYNTHESIZED)
        for (const id of [row_id, ...copy_ids]) this.sourceIds.add(id);
    }
    // A purge may have emptied a prompt, and every text begins with an empty one.
    this.questionTexts = review.history
      .filter(({ kind, row_id, prompt }) => kind === "question" && prompt !== "" && this.sourceIds.has(row_id))
      .map(({ prompt }) => prompt);
    this.rubricPrompts = new Set(verdicts.filter(({ kind }) => kind === "rubric").map(({ prompt }) => prompt));
  }

  hasSourceOf(row: RubricRow | SftExampleRow | PreferenceRow): boolean {
    if ("source_id" in row) return this.sourceIds.has(row.source_id) || this.exampleIds.has(row.id);
    if ("criteria" in row) return this.sourceIds.has(row.prompt_id);
    if (row.dataset !== RULE_PAIRS_DATASET) return false;
    // A pair does not name its question or its rubric. A format copy begins with its original's text.
    const asked = row.messages[row.messages.length - 1].content;
    return this.rubricPrompts.has(asked) || this.questionTexts.some((text) => asked.startsWith(text));
  }
}

export async function withVerdicts<Table extends ExportedTable>(
  lake: Lake,
  review: Review,
  table: Table,
  ref: DatasetRef,
): Promise<{ rows: Row<Table>[]; removed: number }> {
  const { runId } = (await lake.manifest(table, ref)).origin;
  const outdated = new Outdated(review, runId ? (await Run.find(lake, runId))?.plan.reviewedUntil : undefined);
  const current = async <T extends Exclude<ExportedTable, "questions">>(name: T): Promise<Row<T>[]> =>
    (await lake.read(name, ref)).filter((row) => !outdated.hasSourceOf(row));
  const readers: { [T in ExportedTable]: () => Promise<Row<T>[]> } = {
    questions: async () => review.apply("question", await lake.read("questions", ref)),
    rubrics: async () => review.apply("rubric", await current("rubrics")),
    sft_examples: async () => review.apply("demonstration", await current("sft_examples")),
    preferences: () => current("preferences"),
  };
  const rows = await readers[table]();
  return { rows, removed: ref.rows - rows.length };
}
