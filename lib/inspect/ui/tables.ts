// How the page lists and finds each kind of row that can be reviewed.
import { quotedString } from "@duckdb/node-api";
import { QuestionKind, QuestionRow, SftExampleRow } from "../../../schemas/datasets.ts";
import type { Message } from "../../../schemas/messages.ts";
import { REVIEWED_TABLES, type ReviewedKind } from "../../../schemas/review.ts";
import type { ReviewedRow } from "../../data/review/edits.ts";
import type { HtmlContent } from "../html/markup.ts";
import { address, type Page, plural, sqlHasWords } from "./layout.ts";

export type Versioned<Kind extends ReviewedKind> = ReviewedRow<Kind> & { version: number };

interface Listing<Row> {
  section: NonNullable<Page["section"]>;
  /** A SQL condition for the rows that are listed. */
  listed: string;
  /** SQL for the text that a search looks in. */
  text: string;
  /** SQL for the value of each filter, and its choices where the rows need not be read for them. */
  filters: Record<string, { sql: string; choices?: readonly string[] }>;
  summarize(row: Row): { prompt: string; reply: string; tags: HtmlContent[] };
}

export const promptOf = (messages: readonly Pick<Message, "role" | "content">[]): string =>
  messages.findLast(({ role }) => role === "user")?.content ?? "";

const TURNS_SQL = "array_to_string([turn.content FOR turn IN messages IF turn.role IN ('user', 'assistant')], ' ')";
const RUBRIC_STATES = ["kept", "dropped", "uncalibrated", "held_out"];
const RUBRIC_STATE_SQL =
  "CASE WHEN held_out THEN 'held_out' WHEN kept THEN 'kept' WHEN NOT kept THEN 'dropped' ELSE 'uncalibrated' END";

export const LISTINGS: { [Kind in ReviewedKind]: Listing<ReviewedRow<Kind>> } = {
  question: {
    section: "Questions",
    // A format copy repeats its original, and shares its verdict.
    listed: "format IS NULL",
    text: "question || ' ' || answer",
    filters: {
      kind: { sql: "kind", choices: QuestionKind.options },
      split: { sql: "split", choices: QuestionRow.shape.split.options },
    },
    summarize: ({ question, answer, dataset, kind, hops, split }) => ({
      prompt: question,
      reply: answer,
      tags: [dataset, kind, hops && plural(hops, "hop"), split],
    }),
  },
  rubric: {
    section: "Rubrics",
    listed: "true",
    text: `${TURNS_SQL} || ' ' || array_to_string([one.text FOR one IN criteria], ' ')`,
    filters: { calibration: { sql: RUBRIC_STATE_SQL, choices: RUBRIC_STATES } },
    summarize: ({ messages, criteria, teacher, passes, kept, held_out }) => ({
      prompt: promptOf(messages),
      reply: criteria.map(({ text }) => text).join(" "),
      tags: [
        `by ${teacher}`,
        passes === null ? "uncalibrated" : `${passes} passed, so ${kept ? "kept" : "dropped"}`,
        held_out && "held out",
      ],
    }),
  },
  demonstration: {
    section: "Demonstrations",
    listed: "true",
    text: TURNS_SQL,
    filters: { kind: { sql: "kind", choices: SftExampleRow.shape.kind.options }, behaviour: { sql: "behaviour" } },
    summarize: ({ messages, dataset, kind, behaviour, tool_calls }) => ({
      prompt: promptOf(messages),
      reply: messages.at(-1)?.content ?? "",
      tags: [dataset, kind, behaviour?.replaceAll("_", " "), plural(tool_calls, "call")],
    }),
  },
};

export const REVIEWED_KINDS = Object.keys(REVIEWED_TABLES) as ReviewedKind[];
export const listPath = (kind: ReviewedKind): string => `/${kind}s`;

export const rowAddress = (
  kind: ReviewedKind,
  { dataset, id, version }: { dataset: string; id: string; version?: number },
): string => address(`/${kind}`, { dataset, id, version });

/** A SQL condition for the rows that have these words, or this id. */
export function sqlMatches(kind: ReviewedKind, words: string): string {
  const { listed, text } = LISTINGS[kind];
  return `(id = ${quotedString(words)} OR (${listed} AND ${sqlHasWords(text, words)}))`;
}
