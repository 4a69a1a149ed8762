// Applies a reviewer's edit to a row. An edited row keeps its id, and applying an edit twice changes nothing more.
import type { Criterion, QuestionRow, RubricRow, SftExampleRow } from "../../../schemas/datasets.ts";
import type { Message } from "../../../schemas/messages.ts";
import type { Edit, REVIEWED_TABLES, ReviewedKind } from "../../../schemas/review.ts";
import { PUBLIC_BASELINE, SYNTHESIZED } from "../../../schemas/settings.ts";
import type { Row } from "../../../schemas/tables.ts";
import { stableId } from "../../util/random.ts";
import { REPLY_FORMATS, type ReplyFormatName } from "../questions/teacher/formats.ts";
import { inheritCalibration, UNCALIBRATED } from "../rubrics/calibration.ts";
import { citedResults } from "../rubrics/checks/episode.ts";

export type ReviewedRow<Kind extends ReviewedKind> = Row<(typeof REVIEWED_TABLES)[Kind]>;

interface Editor<Reviewed> {
  /** The editable fields, as they are now. */
  fields(row: Reviewed): Edit;
  apply(row: Reviewed, edit: Edit): Reviewed;
  /** Hashes what an edit was written against, where a refresh can change that and keep the row's id. */
  basis(row: Reviewed, edit: Edit): string | null;
}

const lastReplyIndex = (messages: readonly Message[]): number =>
  messages.findLastIndex(({ role }) => role === "assistant");
const lastReply = (messages: readonly Message[]): string => messages[lastReplyIndex(messages)].content;

function withLastReply(messages: readonly Message[], content: string): Message[] {
  const index = lastReplyIndex(messages);
  // The thought led to the old reply, and may hold what the edit takes out.
  const reasoning = content === messages[index].content ? messages[index].reasoning : null;
  return messages.with(index, { ...messages[index], content, reasoning });
}

function conversationBasis(messages: readonly Message[], reply: string): string {
  const asked = messages.filter(({ role }) => role === "user").map(({ content }) => content);
  return stableId(...asked, ...citedResults(messages, reply).map(({ text }) => text));
}

const question: Editor<QuestionRow> = {
  fields: ({ question, answer, aliases }) => (answer === "" ? { question } : { question, answer, aliases }),
  apply(row, { question: wording, answer = row.answer, aliases = row.aliases }) {
    const request = row.format === null ? "" : ` ${REPLY_FORMATS[row.format as ReplyFormatName].request}`;
    const question = wording === undefined ? row.question : wording + request;
    if (question === row.question && answer === row.answer) return { ...row, aliases };
    // The solvers' results were measured on the old text.
    const edited = { ...row, question, answer, aliases, pass_rate: null, from_memory: null };
    if (answer === row.answer) return edited;
    return { ...edited, items: row.items && answer.split(/\s*,\s+/) };
  },
  // A generated question's id is a hash of its text. An import's id may come from its file.
  basis: (row) => ([SYNTHESIZED, PUBLIC_BASELINE].includes(row.dataset) ? null : stableId(row.question)),
};

const rubric: Editor<RubricRow> = {
  fields: ({ criteria, reference }) => ({ criteria: criteria.map(({ text }) => text), reference: reference ?? "" }),
  apply(row, edit) {
    const criterionOf = (text: string): Criterion =>
      row.criteria.find((criterion) => criterion.text === text) ?? { text, source: "house", check: null };
    const edited = {
      ...row,
      ...UNCALIBRATED,
      criteria: edit.criteria?.map(criterionOf) ?? row.criteria,
      reference: edit.reference ?? row.reference,
      episode: row.episode && edit.reference ? withLastReply(row.episode, edit.reference) : row.episode,
    };
    return inheritCalibration(edited, row);
  },
  basis: ({ messages, episode, reference }, edit) =>
    conversationBasis([...messages, ...(episode ?? [])], edit.reference ?? reference ?? ""),
};

const demonstration: Editor<SftExampleRow> = {
  fields: ({ messages }) => ({ reply: lastReply(messages) }),
  apply: (row, { reply }) => (reply ? { ...row, messages: withLastReply(row.messages, reply) } : row),
  basis: ({ messages }, { reply }) => conversationBasis(messages, reply ?? lastReply(messages)),
};

export const EDITORS: { [Kind in ReviewedKind]: Editor<ReviewedRow<Kind>> } = { question, rubric, demonstration };
