// Imports chat prompts and SFT examples. A row's response becomes a prompt's reference, or an example's target.

import { sum } from "es-toolkit/math";
import type { PromptRow, SftExampleRow } from "../../../schemas/datasets.ts";
import type { Message } from "../../../schemas/messages.ts";
import { type Cells, InvalidRowError, isMissing, normalizeName } from "./cells.ts";
import { type ColumnSpec, TRUTH_NAMES } from "./columns.ts";
import {
  assistantTurn,
  CONVERSATION_COLUMNS,
  type ConversationColumn,
  conversationId,
  interleaveReplies,
  lastAssistantText,
  parseList,
  parseRowConversation,
  parseTurns,
  readConversations,
  splitAtLastUserTurn,
  withRowSystemPrompt,
} from "./conversation.ts";
import { checkNotHeldOut, declaredSplit, SPLIT_COLUMN } from "./declared-split.ts";
import { collectRows, convertRows, type ImportResult, type ReadOptions } from "./rows.ts";
import { createBadReplyTest } from "./verdicts.ts";

type Column = ConversationColumn | "id" | "response" | "reasoning" | "tool_choice" | "label" | "split";

const SPEC: ColumnSpec<Column> = {
  ...CONVERSATION_COLUMNS,
  id: { synonyms: [], fallback: ["_id", "key", "uid", "conversation_id", "question_id", "idx"] },
  response: {
    synonyms: ["completion", "output", "reply", "target", "targets"],
    rivals: ["reference"],
    // "solution" outranks "answer", which is often only the last line of a worked solution.
    fallback: ["solution", "answer", "assistant", "chosen"],
  },
  reasoning: { synonyms: [], fallback: ["reasoning_content", "thinking"] },
  tool_choice: { synonyms: [] },
  label: { synonyms: [] },
  ...SPLIT_COLUMN,
};

function turnsWithResponse(cells: Cells<Column>): Message[] {
  const conversation = parseRowConversation(cells);
  // The response column is ignored if the conversation already ends with a reply.
  if (conversation.at(-1)?.role === "assistant") return conversation;
  const response = cells.get("response");
  const replies = conversation.length > 1 ? parseList(response) : response;
  const isReplyList = Array.isArray(replies) && replies.every((reply) => typeof reply === "string");
  if (isReplyList && conversation.every(({ role }) => role === "user")) return interleaveReplies(conversation, replies);
  if (isReplyList && Array.isArray(response)) throw new InvalidRowError("the response is not text");
  const reasoning = typeof cells.get("reasoning") === "string" ? cells.optionalText("reasoning") : "";
  const turns =
    parseTurns(response) ?? (cells.text("response") ? [assistantTurn(cells.text("response"), [], reasoning)] : []);
  return turns.some(({ role }) => role === "user") ? turns : [...conversation, ...turns];
}

const turnsOf = (cells: Cells<Column>): Message[] => withRowSystemPrompt(turnsWithResponse(cells), cells);

export async function readPrompts(
  path: string,
  { dataset, map = {}, exclusions }: ReadOptions,
): Promise<ImportResult<PromptRow>> {
  const table = await readConversations(
    path,
    { ...SPEC, response: { ...SPEC.response, preferred: [TRUTH_NAMES[0]] } },
    map,
  );
  const isBad = createBadReplyTest(path, table, map, false);
  const isTruth = [...TRUTH_NAMES[0], "reference"].map(normalizeName).includes(table.resolved.response ?? "");
  // A file that is wholly held out is a set to evaluate on.
  const splits = convertRows(table, (cells) => [declaredSplit(cells, map)]);
  const hasTrainingRows = splits.some((outcome) => "rows" in outcome && outcome.rows[0][0] === "train");
  function convert(cells: Cells<Column>): PromptRow {
    if (hasTrainingRows) checkNotHeldOut(cells, map);
    const turns = turnsOf(cells);
    const { messages, after } = splitAtLastUserTurn(turns);
    const id = cells.optionalText("id") || conversationId(turns);
    const reply = lastAssistantText(after) ?? "";
    // A verdict is on the reply that some model gave, and not on the truth beside it.
    const isGood = (isTruth && reply === String(cells.get("response")).trim()) || !isBad(cells, reply);
    return { id, dataset, messages, reference: isGood && !isMissing(reply) ? reply : null };
  }
  return collectRows(path, convertRows(table, convert, exclusions), exclusions);
}

function checkTrainable(turns: readonly Message[]): void {
  if (turns.at(-1)?.role !== "assistant") throw new InvalidRowError("no response to the last turn");
  for (const [index, { role, content, tool_calls, reasoning }] of turns.entries()) {
    if (role === "assistant" && !content && tool_calls.length === 0)
      throw new InvalidRowError(`an assistant's turn is ${reasoning ? "only reasoning" : "empty"}`);
    const before = turns[index - 1];
    if (role === "tool" && before?.role !== "tool" && !before?.tool_calls.length)
      throw new InvalidRowError("a tool's result follows no call");
  }
}

export async function readSftExamples(
  path: string,
  { dataset, map = {}, exclusions }: ReadOptions,
): Promise<ImportResult<SftExampleRow>> {
  // The truth may be a bare answer beside a worked response, so it is no better a target.
  const rivals = ["reference", ...TRUTH_NAMES[0]];
  const spec: typeof SPEC = { ...SPEC, response: { ...SPEC.response, rivals, required: true, unless: ["messages"] } };
  const table = await readConversations(path, spec, map);
  const isBad = createBadReplyTest(path, table, map, true);
  function convert(cells: Cells<Column>): SftExampleRow {
    const messages = turnsOf(cells);
    const request = splitAtLastUserTurn(messages).messages;
    checkTrainable(messages);
    if (isBad(cells, lastAssistantText(messages) ?? "")) throw new InvalidRowError("the reply is labelled bad");
    checkNotHeldOut(cells, map);
    const calls = sum(messages.map(({ tool_calls }) => tool_calls.length));
    const choice = cells.get("tool_choice");
    return {
      // The file's ids may repeat, as when one question has several trajectories, so the id hashes the conversation.
      id: conversationId(messages),
      dataset,
      kind: calls > 0 ? "trajectory" : "style",
      source_id: cells.optionalText("id") || conversationId(request),
      messages,
      tool_calls: calls,
      teacher: "import",
      prompt_hash: null,
      behaviour: "imported",
      tool_choice: choice === "none" || choice === "auto" ? choice : null,
    };
  }
  return collectRows(path, convertRows(table, convert, exclusions), exclusions);
}
