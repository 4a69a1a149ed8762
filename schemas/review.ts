// Verdicts on questions, rubrics and demonstrations, and the fields that an edit may change.
import { z } from "zod";

/** The table that holds each kind of row that can be reviewed. */
export const REVIEWED_TABLES = { question: "questions", rubric: "rubrics", demonstration: "sft_examples" } as const;
export type ReviewedKind = keyof typeof REVIEWED_TABLES;

/** Verdicts are appended to the lake as the records of a run with this id, which no real run can have. */
export const REVIEW_RECORDS = "_review";

const text = (maxLength: number): z.ZodString =>
  z
    .string()
    .overwrite((typed) => typed.replaceAll("\r\n", "\n").trim())
    .min(1, "it is empty")
    .max(maxLength, `it is longer than ${maxLength} characters`);

const [shortText, longText] = [text(4000), text(100_000)];

/** `reply` is a demonstration's last turn. */
export const EDITS = {
  question: z.strictObject({ question: shortText, answer: shortText, aliases: z.array(shortText).max(100) }).partial(),
  rubric: z
    .strictObject({ criteria: z.array(shortText).min(1, "give at least one").max(100), reference: longText })
    .partial(),
  demonstration: z.strictObject({ reply: longText }).partial(),
};
export type Edit = z.infer<typeof EDITS.question> & z.infer<typeof EDITS.rubric> & z.infer<typeof EDITS.demonstration>;

export const VerdictNote = z.string().trim().max(4000, "it is longer than 4000 characters");

export const VerdictRow = z.object({
  id: z.string().describe("The verdict's own id"),
  kind: z.enum(["question", "rubric", "demonstration"]).describe("What was reviewed"),
  dataset: z.string().describe("The reviewed row's dataset"),
  row_id: z.string().describe("The id in `questions`, `rubrics` or `sft_examples`"),
  verdict: z.enum(["accept", "edit", "ban"]).describe("A row's latest verdict is the one in effect"),
  edit: z.string().nullable().describe("JSON of the row's edited fields, with those of its earlier verdicts"),
  note: z.string().nullable().describe("Why it was given"),
  prompt: z.string().describe("The question, or the user's last turn, as it was when it was reviewed"),
  basis: z.string().nullable().describe("A hash of the prompt and cited results. An edit lapses when they change"),
  copy_ids: z.array(z.string()).describe("The format copies of a question, which share its verdict"),
  created_at: z.iso.datetime().describe("ISO 8601, in UTC"),
});
export type VerdictRow = z.infer<typeof VerdictRow>;
