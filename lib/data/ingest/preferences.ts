// Imports preference pairs: two responses to one conversation, with their votes.
import { isDeepStrictEqual } from "node:util";
import { omit } from "es-toolkit/object";
import type { PreferenceRow } from "../../../schemas/datasets.ts";
import type { Message } from "../../../schemas/messages.ts";
import { stableId } from "../../util/random.ts";
import { type Cells, cellText, InvalidRowError } from "./cells.ts";
import type { ColumnSpec } from "./columns.ts";
import {
  assistantTurn,
  CONVERSATION_COLUMNS,
  type ConversationColumn,
  conversationId,
  lastAssistantText,
  parseList,
  parseRowConversation,
  parseTranscript,
  parseTurns,
  readConversations,
  splitAtLastUserTurn,
  withRowSystemPrompt,
} from "./conversation.ts";
import { checkNotHeldOut, SPLIT_COLUMN } from "./declared-split.ts";
import { collectRows, convertRows, type ImportResult, type ReadOptions, type RowOutcome } from "./rows.ts";
import { createVoteReader, LABEL_KEYS, tallyVotes, VOTE_COLUMNS, type VoteColumn, type Votes } from "./votes.ts";

type Response = "chosen" | "rejected" | "response_a" | "response_b";
type Column = ConversationColumn | VoteColumn | Response | "id" | "split" | "turn" | "score_chosen" | "score_rejected";

const STEMS = ["response", "output", "answer", "completion", "reply", "conversation", "messages", "human_ref"];
const named = (...suffixes: string[]): string[] => suffixes.flatMap((end) => STEMS.map((stem) => `${stem}_${end}`));
const ranked = (side: string): string[] => [`${side}_response`, `response_${side}`];
const whole = (side: string): string[] => STEMS.flatMap((stem) => [`${side}_${stem}`, `${stem}_${side}`]);

const SPEC: ColumnSpec<Column> = {
  chosen: {
    synonyms: [...ranked("chosen"), "preferred_output"],
    fallback: whole("chosen"),
    required: true,
    unless: ["response_a"],
  },
  rejected: {
    synonyms: [...ranked("rejected"), "non_preferred_output"],
    fallback: whole("rejected"),
    required: true,
    unless: ["response_b"],
  },
  // If the columns are numbered from 0, response_1 is the second response.
  response_a: { synonyms: named("a", "0"), fallback: named("1"), required: true, unless: ["chosen"] },
  response_b: { synonyms: named("b", "1", "2"), required: true, unless: ["rejected"] },
  ...CONVERSATION_COLUMNS,
  // The responses may be whole conversations.
  prompt: { ...CONVERSATION_COLUMNS.prompt, required: undefined },
  ...VOTE_COLUMNS,
  ...SPLIT_COLUMN,
  id: { synonyms: [], fallback: ["_id", "pair_id", "idx"] },
  turn: { synonyms: [] },
  score_chosen: { synonyms: ["chosen_score", "chosen_rating"] },
  score_rejected: { synonyms: ["rejected_score", "rejected_rating"] },
};

const isUser = ({ role }: Message): boolean => role === "user";

const isTextList = (list: unknown[] | undefined): list is unknown[] =>
  list?.every((item) => typeof item === "string" || item === null) ?? false;

function conversationEndingIn(cells: Cells<Column>, column: Response): Message[] {
  const value = cells.get(column);
  if (value === undefined) throw new InvalidRowError("a response is missing");
  // Chatbot Arena's CSV has a list of the user's turns, and one of each model's replies.
  const [prompts, replies] = [parseList(cells.get("prompt")), parseList(value)];
  if (isTextList(prompts) && isTextList(replies) && prompts.length === replies.length)
    return parseTurns(prompts.map((prompt, index) => [prompt, replies[index]])) ?? [];
  if (Array.isArray(value) && isTextList(value)) throw new InvalidRowError("a response is a list of texts");
  const conversation = parseRowConversation(cells);
  const turns = parseTurns(value);
  if (turns?.[0]?.role === "assistant")
    return [...conversation.slice(0, conversation.findLastIndex(isUser) + 1), ...turns];
  if (turns) return turns;
  const text = cellText(value, "response");
  const transcript = parseTranscript(text);
  const isWhole =
    transcript && (conversation.length === 0 || conversation.find(isUser)?.content === transcript[0].content);
  return isWhole ? transcript : [...splitAtLastUserTurn(conversation).messages, assistantTurn(text)];
}

/** MT-Bench's votes each judge one turn of a longer conversation. */
function truncateAtTurn(turns: Message[], turn: string): Message[] {
  const next = /^[1-9]\d*$/.test(turn) ? turns.filter(isUser)[Number(turn)] : undefined;
  return next ? turns.slice(0, turns.indexOf(next)) : turns;
}

/** UltraFeedback names one response as chosen even where both got the same score. */
function chosenVotes(cells: Cells<Column>): Votes {
  const [won, lost] = [cells.text("score_chosen", "score"), cells.text("score_rejected", "score")];
  return tallyVotes([won && lost && Number(won) === Number(lost) ? "tie" : "a"]);
}

/** Merges rows that have no id and hold the same pair, counting each as a vote on it. */
function poolDuplicates(outcomes: RowOutcome<PreferenceRow>[]): RowOutcome<PreferenceRow>[] {
  const pairs = new Map<string, PreferenceRow>();
  return outcomes.map((outcome) => {
    if ("reason" in outcome || outcome.rows[0].id) return outcome;
    const [row] = outcome.rows;
    const id = stableId("pair", row.prompt_id, row.response_a, row.response_b);
    const earlier = pairs.get(id);
    if (earlier) for (const side of ["votes_a", "votes_b", "votes_tie"] as const) earlier[side] += row[side];
    else pairs.set(id, Object.assign(row, { id }));
    return earlier ? { ...outcome, rows: [] } : outcome;
  });
}

export async function readPreferences(path: string, options: ReadOptions): Promise<ImportResult<PreferenceRow>> {
  const { dataset, map = {}, exclusions } = options;
  const table = await readConversations(path, SPEC, omit(map, Object.keys(LABEL_KEYS)));
  const isRanked = table.resolved.chosen && table.resolved.rejected && !map.response_a;
  const sides: Response[] = isRanked ? ["chosen", "rejected"] : ["response_a", "response_b"];
  const votesOf = isRanked ? chosenVotes : createVoteReader(path, table, map);

  function convert(cells: Cells<Column>): PreferenceRow {
    checkNotHeldOut(cells, map);
    const [a, b] = sides.map((side) => {
      const turns = truncateAtTurn(conversationEndingIn(cells, side), cells.text("turn"));
      return splitAtLastUserTurn(withRowSystemPrompt(turns, cells));
    });
    if (!isDeepStrictEqual(a.messages, b.messages))
      throw new InvalidRowError("the conversations differ before their last reply");
    const [response_a, response_b] = [lastAssistantText(a.after), lastAssistantText(b.after)];
    if (response_a === undefined || response_b === undefined || !(response_a || response_b))
      throw new InvalidRowError("a response is missing");
    const votes = votesOf(cells);
    if (votes.votes_a + votes.votes_b + votes.votes_tie === 0) throw new InvalidRowError("no vote");
    const { messages } = a;
    const prompt_id = conversationId(messages);
    return { id: cells.optionalText("id"), dataset, prompt_id, messages, response_a, response_b, ...votes, rule: null };
  }
  return collectRows(path, poolDuplicates(convertRows(table, convert, exclusions)), exclusions);
}
