// Records a verdict on a question, rubric or demonstration, for the command line, the API and the web page alike.
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { quotedString } from "@duckdb/node-api";
import { z } from "zod";
import type { QuestionRow, RubricRow } from "../../schemas/datasets.ts";
import { InputError } from "../../schemas/errors.ts";
import type { Message } from "../../schemas/messages.ts";
import {
  EDITS,
  type Edit,
  REVIEW_RECORDS,
  REVIEWED_TABLES,
  type ReviewedKind,
  VerdictNote,
  VerdictRow,
} from "../../schemas/review.ts";
import { PUBLIC_BASELINE, SYNTHESIZED } from "../../schemas/settings.ts";
import { normalizedText } from "../data/questions/dedupe.ts";
import { REPLY_FORMATS, requestedFormat } from "../data/questions/teacher/formats.ts";
import { EDITORS, type ReviewedRow } from "../data/review/edits.ts";
import { Review } from "../data/review/review.ts";
import { passesEpisodeCheck } from "../data/rubrics/checks/episode.ts";
import { judgeByCode } from "../data/rubrics/checks/evaluate.ts";
import { leakKeys } from "../data/splits.ts";
import type { Lake } from "../lake/lake.ts";
import { withWriteLease } from "../lake/purge-lock.ts";
import { selectRows } from "../lake/query.ts";
import { stableId } from "../util/random.ts";

export interface VerdictRequest {
  /** The id of a question, rubric or demonstration. A format copy stands for its original. */
  id: string;
  verdict: VerdictRow["verdict"];
  /** The fields to change, for `edit`. */
  edit?: Edit;
  note?: string;
  /** Needed only where imported sets share the id. */
  dataset?: string;
}

interface Target<Kind extends ReviewedKind = ReviewedKind> {
  kind: Kind;
  row: ReviewedRow<Kind>;
  copyIds: string[];
}

const Request = z.object({
  id: z.string(),
  verdict: VerdictRow.shape.verdict,
  note: VerdictNote.optional(),
  dataset: z.string().optional(),
});

function parsed<T>(schema: z.ZodType<T>, value: unknown): T {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const [{ path, message }] = error.issues;
  throw new InputError(`The ${String(path[0] ?? "verdict")} cannot be used: ${message}.`);
}

/** Finds the row in the newest version that has it, since a banned row is not in the latest. */
async function findTarget(lake: Lake, id: string, dataset?: string): Promise<Target | undefined> {
  const inDataset = dataset === undefined ? "true" : `dataset = ${quotedString(dataset)}`;
  for (const [kind, table] of Object.entries(REVIEWED_TABLES) as [ReviewedKind, string][]) {
    const rows = await selectRows<ReviewedRow<ReviewedKind>>(
      lake,
      `SELECT * EXCLUDE (version) FROM ${table}_versions WHERE ${inDataset} AND id = ${quotedString(id)}
       QUALIFY row_number() OVER (PARTITION BY dataset ORDER BY version DESC) = 1 ORDER BY dataset`,
    );
    if (rows.length === 0) continue;
    if (kind !== "question") return { kind, row: rows[0], copyIds: [] };
    const [row] = rows as QuestionRow[];
    const names = rows.map((one) => one.dataset).join(", ");
    if (rows.length > 1)
      throw new InputError(`The id ${id} names a question in each of ${names}. Choose one with --dataset.`);
    if (row.original_id !== null) return findTarget(lake, row.original_id, row.dataset);
    const copies = await selectRows<{ id: string }>(
      lake,
      `SELECT DISTINCT id FROM questions_versions
       WHERE dataset = ${quotedString(row.dataset)} AND original_id = ${quotedString(id)} ORDER BY id`,
    );
    return { kind, row, copyIds: copies.map((copy) => copy.id) };
  }
}

/** The fields that an edit may change, with the values that the row has once its verdict is applied. */
export function editableFields<Kind extends ReviewedKind>(review: Review, kind: Kind, row: ReviewedRow<Kind>): Edit {
  return EDITORS[kind].fields(review.edited(kind, row));
}

/** Keeps the fields that differ from the row's, so that a form may send them all. */
function changedFields({ kind, row }: Target, review: Review, given: Edit): Edit {
  const current: Record<string, unknown> = editableFields(review, kind, row);
  const editable = Object.keys(current).join(", ");
  const changed = (edit: Edit): [string, unknown][] =>
    Object.entries(edit).filter(([name, value]) => value !== undefined && !isDeepStrictEqual(value, current[name]));
  const foreign = changed(given).find(([name]) => !Object.hasOwn(current, name));
  if (foreign) throw new InputError(`This ${kind} has no ${foreign[0]} to edit. It has: ${editable}.`);
  const edit = parsed<Edit>(EDITS[kind], Object.fromEntries(changed(given)));
  // The text may have been taken from a format copy, which gets its request back when the edit is applied.
  const format = (row as QuestionRow).dataset === SYNTHESIZED && edit.question && requestedFormat(edit.question);
  if (format) edit.question = edit.question?.slice(0, -REPLY_FORMATS[format].request.length).trim() || undefined;
  const changes: Edit = Object.fromEntries(changed(edit));
  if (Object.keys(changes).length === 0)
    throw new InputError(`The edit changes nothing. Give a new value for one of: ${editable}.`);
  // The old answer's other forms would otherwise still be graded as right.
  return changes.answer === undefined || changes.aliases ? changes : { ...changes, aliases: [] };
}

/** Refuses an edit that would repeat another question, or put one answer in both splits. */
async function checkQuestion(lake: Lake, review: Review, before: QuestionRow, after: QuestionRow): Promise<void> {
  const latest = await selectRows<QuestionRow>(lake, "FROM questions WHERE format IS NULL");
  const others = review
    .apply("question", latest)
    .filter(({ dataset, id }) => dataset !== PUBLIC_BASELINE && !(dataset === after.dataset && id === after.id));
  const text = normalizedText(after);
  const twin = text !== normalizedText(before) && others.find((other) => normalizedText(other) === text);
  if (twin) throw new InputError(`That is already the question ${twin.id} of ${twin.dataset}. Ban this one instead.`);
  if (after.dataset !== SYNTHESIZED || after.answer === before.answer) return;
  const keys = new Set(leakKeys({ ...after, chain: [] }));
  const crossing = others
    .filter(({ dataset, split }) => dataset === after.dataset && split !== after.split)
    .find((other) => leakKeys({ ...other, chain: [] }).some((key) => keys.has(key)));
  if (crossing)
    throw new InputError(
      `That is the answer of ${crossing.id} in the ${crossing.split} split, and the splits must not share it. Ban this question instead.`,
    );
}

function checkCitations(reply: string | undefined, messages: readonly Message[]): void {
  if (reply !== undefined && !passesEpisodeCheck({ kind: "citations", required: false }, reply, messages))
    throw new InputError("The reply cites a result that its conversation does not have.");
}

function checkRubric({ messages, episode, reference, criteria }: RubricRow, edit: Edit): void {
  const conversation = [...messages, ...(episode ?? [])];
  checkCitations(edit.reference, conversation);
  const failed = reference && criteria.find((criterion) => judgeByCode([criterion], reference, conversation) === false);
  if (failed) throw new InputError(`The reference fails a criterion, so change one of the two: ${failed.text}`);
}

type Subject = Omit<VerdictRow, "id" | "verdict" | "note" | "created_at">;

/** Every verdict carries the row's edits so far, so that the latest one alone says what becomes of the row. */
async function subjectOf(lake: Lake, review: Review, target: Target, given: Edit | undefined): Promise<Subject> {
  const { kind, row, copyIds } = target;
  const editor = EDITORS[kind] as (typeof EDITORS)["question"];
  const changes = given && changedFields(target, review, given);
  const edit = { ...review.editFor(kind, row), ...changes };
  const before = review.edited(kind, row);
  const after = editor.apply(row as QuestionRow, edit) as ReviewedRow<ReviewedKind>;
  if (changes) {
    if ("question" in after) await checkQuestion(lake, review, before as QuestionRow, after);
    else if ("criteria" in after) checkRubric(after, changes);
    else checkCitations(changes.reply, after.messages);
  }
  const isEdited = Object.keys(edit).length > 0;
  return {
    kind,
    dataset: row.dataset,
    row_id: row.id,
    edit: isEdited ? JSON.stringify(edit) : null,
    prompt:
      "question" in before ? before.question : (before.messages.findLast(({ role }) => role === "user")?.content ?? ""),
    basis: isEdited ? editor.basis(row as QuestionRow, edit) : null,
    copy_ids: copyIds,
  };
}

export async function appendVerdict(lake: Lake, row: VerdictRow): Promise<void> {
  await lake.append("verdicts", REVIEW_RECORDS, await lake.writePart("verdicts", [row]));
}

/** Runs that start afterwards, and all exports, follow the verdict. */
export function recordVerdict(lake: Lake, request: VerdictRequest): Promise<VerdictRow> {
  return withWriteLease(lake.store, async () => {
    const { id, verdict, note, dataset } = parsed(Request, request);
    const given = verdict === "edit" ? (request.edit ?? {}) : undefined;
    const [review, target] = [await Review.read(lake), await findTarget(lake, id.trim(), dataset)];
    // `gc` may have deleted every version that had a banned row, and the ban can still be lifted.
    const earlier = given
      ? undefined
      : review.inEffect.find((one) => one.row_id === id && one.dataset === (dataset ?? one.dataset));
    const subject = target ? await subjectOf(lake, review, target, given) : earlier;
    if (!subject)
      throw new InputError(
        `No question, rubric or demonstration has the id ${JSON.stringify(id)}. Find one with: hopsmith sql "SELECT id, question FROM questions"`,
      );
    // The machine that wrote the last verdict may have a clock that is ahead of this one's.
    const last = review.history.at(-1);
    const created_at = new Date(Math.max(Date.now(), last ? Date.parse(last.created_at) + 1 : 0)).toISOString();
    const row = VerdictRow.parse({ ...subject, id: stableId(randomUUID()), verdict, note: note || null, created_at });
    await appendVerdict(lake, row);
    return row;
  });
}
