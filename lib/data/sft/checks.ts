// Checks a demonstration's searches, answer, citations, format and language against what its turn expects.
import type { QuestionRow } from "../../../schemas/datasets.ts";
import type { Message, ToolCall } from "../../../schemas/messages.ts";
import { parseCitations } from "../../agent/citations.ts";
import { type GoldAnswer, gradeReply, normalizeAnswer } from "../../agent/grader.ts";
import { type Episode, finalReply, type SearchHit } from "../../agent/harness.ts";
import { hasAnswerLine, withoutAnswerLines } from "../../agent/reply.ts";
import { parseToolCall } from "../../agent/tool.ts";
import { tryParseJson } from "../../util/json.ts";
import { stripDisambiguation } from "../questions/teacher/extractive/tokens.ts";
import type { ReplyFormatName } from "../questions/teacher/formats.ts";
import { containsName } from "../questions/teacher/names.ts";
import { isInLanguage } from "../rubrics/checks/language.ts";

export interface ExpectedReply {
  gold: GoldAnswer;
  /** With `call`, the demonstration stops at its first call, which is not carried out. */
  ending: "answer" | "abstention" | "either" | "call";
  /** The most searches that the reply needs, or 0 if searching is forbidden. */
  maxSearches: number;
  language: string | undefined;
  /** The hops' entities and values, whose spelling says nothing of the reply's language. */
  entities: string[];
  format: string | null;
  /** The values that a comparison compares. They stand in for its answer, which is in no passage. */
  compared?: string[];
  /** The quotes that give the answer. They ground a verdict, such as yes or no, which no passage states. */
  quotes: string[];
}

/** Whether the question is name-free. A row that a work log of release 0.1.0 holds has no kind. */
export const isChain = ({ kind, chain }: Pick<QuestionRow, "kind" | "chain">): boolean =>
  (kind ?? "chain") === "chain" && chain.length > 0;

/** The names that neither a user's turn nor a query may give away. A comparison offers its answers itself. */
export const secretNamesOf = ({ gold, compared }: ExpectedReply): string[] => (compared ? [] : answerNamesOf(gold));

/** The gold answer of each hop, starting with the seed entity. */
export function hopAnswersOf(question: QuestionRow): GoldAnswer[] {
  return question.chain.map(({ entity, aliases }, depth) =>
    depth === 0 ? question : { answer: stripDisambiguation(entity), aliases: [entity, ...(aliases ?? [])] },
  );
}

export const answerNamesOf = ({ answer, aliases }: GoldAnswer): string[] => [answer, ...aliases];

/** Scripts in which a name has no space around it. */
const UNSPACED_SCRIPT = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]/u;

export function mentionsAny(text: string, names: readonly string[]): boolean {
  const withoutSpaces = (phrase: string): string => normalizeAnswer(phrase).replaceAll(" ", "");
  if (containsName(text, names)) return true;
  return UNSPACED_SCRIPT.test(text) && names.some((name) => withoutSpaces(text).includes(withoutSpaces(name)));
}

const FORMAT_CHECKS: Partial<Record<ReplyFormatName, (body: string) => boolean>> = {
  list: (body) => /^\s*(?:[-*•]|\d+[.)]) /m.test(body),
  table: (body) => /^\s*\|?\s*:?-+:?\s*\|/m.test(body),
  json: (body) => typeof tryParseJson(body.replace(/^```\w*|```$/g, "")) === "object",
};

/** Whether a query names the answer before any other turn has, which a policy could not learn to imitate. */
function searchesFromMemory(messages: readonly Message[], names: readonly string[]): boolean {
  const first = messages
    .filter(({ role }) => role !== "system")
    .find(({ content, tool_calls }) => mentionsAny([content, ...tool_calls.map(queryOf)].join(" "), names));
  return first !== undefined && first.tool_calls.length > 0;
}

function queryOf({ arguments: json }: ToolCall): string {
  return (tryParseJson(json) as { query?: string } | undefined)?.query ?? json;
}

function checkToolCalls({ messages, badCalls, ending }: Episode, expected: ExpectedReply): string | undefined {
  if (badCalls > 0 || ending === "turn_limit" || messages.at(-1)?.tool_calls.length) return "needless_calls";
  if (ending === "token_limit") return "cut_off";
  const queries = messages.flatMap(({ tool_calls }) => tool_calls.map((call) => normalizeAnswer(queryOf(call))));
  if (new Set(queries).size < queries.length) return "needless_calls";
  return searchesFromMemory(messages, secretNamesOf(expected)) ? "answer_from_memory" : undefined;
}

function checkFirstCall({ messages }: Episode, expected: ExpectedReply): string | undefined {
  const calls = messages.at(-1)?.tool_calls ?? [];
  if (calls.length === 0 || searchesFromMemory(messages, secretNamesOf(expected))) return "answer_from_memory";
  const isSearch = "query" in parseToolCall(calls[0], { maxQueryCharacters: Infinity });
  return isSearch && calls.length === 1 ? undefined : "needless_calls";
}

function checkAnswer(reply: string, expected: ExpectedReply, shown: readonly SearchHit[]): string | undefined {
  const { gold, ending, maxSearches, compared, quotes } = expected;
  const { grade, prediction } = gradeReply(reply, gold);
  if (ending === "abstention") {
    const answers = hasAnswerLine(reply) || mentionsAny(reply, secretNamesOf(expected));
    if (answers) return "did_not_abstain";
  } else if (grade === "incorrect" || (grade === "not_attempted" && ending === "answer")) return "wrong_answer";
  const cited = parseCitations(reply).map((number) => shown.find(({ citation }) => citation === number));
  if (cited.includes(undefined)) return "bad_citation";
  if (prediction === null || maxSearches === 0) return undefined;
  const isCited = (...names: string[]): boolean =>
    cited.some((hit) => mentionsAny(`${hit?.title}: ${hit?.snippet}`, names));
  const isGrounded =
    compared?.every((value) => isCited(value)) ?? isCited(prediction, ...answerNamesOf(gold), ...(gold.items ?? []));
  const isVerdict = compared !== undefined || /^(?:yes|no)$/i.test(gold.answer);
  const citesQuotes =
    isVerdict && quotes.length > 0 && quotes.every((quote) => cited.some((hit) => hit?.snippet.includes(quote)));
  return isGrounded || citesQuotes ? undefined : "bad_citation";
}

/** Returns the reason to reject the episode, if any. `shown` includes the search hits of earlier turns. */
export function findRejectReason(
  episode: Episode,
  expected: ExpectedReply,
  shown: readonly SearchHit[],
): string | undefined {
  const { gold, language, entities, format, ending } = expected;
  if (ending === "call") return checkFirstCall(episode, expected);
  const reply = finalReply(episode.messages);
  const reason = checkToolCalls(episode, expected) ?? checkAnswer(reply, expected, shown);
  if (reason) return reason;
  const body = withoutAnswerLines(reply);
  if (format !== null) return FORMAT_CHECKS[format as ReplyFormatName]?.(body) === false ? "wrong_format" : undefined;
  const titles = [...answerNamesOf(gold), ...entities, ...shown.map(({ title }) => title)];
  const names = [...titles, ...titles.map(stripDisambiguation)].filter(Boolean);
  return language === undefined || isInLanguage(reply, language, names) ? undefined : "wrong_language";
}
