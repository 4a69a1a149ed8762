// Parses a row's conversation from the usual public layouts, for chat prompts, SFT examples and preference pairs.
import { type Message, message, type ToolCall, toPlainMessage, withReasoning } from "../../../schemas/messages.ts";
import { parseCalls } from "../../policy/tool-text.ts";
import { stableId } from "../../util/random.ts";
import {
  type Cells,
  type ColumnMap,
  cellText,
  firstCell,
  getCell,
  InvalidRowError,
  isMissing,
  isRawRow,
  keyword,
  normalizeName,
  type RawRow,
} from "./cells.ts";
import { type ColumnSpec, createColumnResolver } from "./columns.ts";
import { parseJsonCell } from "./json-text.ts";
import type { Table } from "./rows.ts";
import { readTable } from "./table.ts";

export type ConversationColumn = "messages" | "prompt" | "input" | "context" | "history" | "system";

export const CONVERSATION_COLUMNS: ColumnSpec<ConversationColumn> = {
  messages: {
    synonyms: ["conversations", "conversation", "conversation_input", "turns", "dialog", "dialogue", "chat"],
  },
  prompt: {
    synonyms: ["instruction", "question", "query", "problem", "prompts", "inputs", "user_input"],
    fallback: ["user", "human", "user_message", "request"],
    required: true,
    unless: ["messages", "input", "context", "history"],
  },
  input: { synonyms: [] },
  context: { synonyms: [] },
  history: { synonyms: [] },
  system: { synonyms: ["system_prompt", "system_message"] },
};

const ROLES: Record<Message["role"], string[]> = {
  system: ["system", "developer"],
  user: ["user", "human", "prompter"],
  assistant: ["assistant", "gpt", "chatgpt", "bing", "bard", "bot", "model", "ai", "functioncall"],
  tool: ["tool", "function", "observation", "ipython", "toolresponse", "functionresponse"],
};

/** Matches turns that are serialized in a CSV cell, as JSON or as Python prints them. */
const SERIALIZED_TURNS = /^\s*(\[\s*)?\{(?=.*["'](role|from)["']\s*:)(?=.*["'](content|value)["']\s*:).*[\]}]\s*$/is;

/** In these columns, bare strings are all user turns, as in MT-Bench. In others they alternate, as in LIMA. */
const USER_TURN_COLUMNS = ["turns", "messages"];

/** The fields with which a turn says that it is not to be trained on. */
const WEIGHT_KEYS = ["weight", "train", "trainable", "loss", "label"];

const REASONING_KEYS = ["reasoningcontent", "reasoning", "thinking"];
/** A thought opens its turn, so that a reply may still mention the tag. One that never closes is all there is. */
const TAGGED_THOUGHT = /^<think(?:ing)?>(.*?)(?:<\/think(?:ing)?>|$)/is;
/** Where the prompt opened the thought, the turn only closes it, at the start or the end of a line. */
const UNOPENED_THOUGHT = /^((?:(?!<think>).)*?)(?:\n<\/think>|<\/think>\n)/is;

/** An assistant's turn, with the thought that opens its text moved to its reasoning. */
export function assistantTurn(text: string, toolCalls: ToolCall[] = [], reasoning = ""): Message {
  const [whole, thought] = TAGGED_THOUGHT.exec(text) ?? UNOPENED_THOUGHT.exec(text) ?? ["", ""];
  const content = whole ? text.slice(whole.length).trim() : text;
  return withReasoning(message("assistant", content, toolCalls), reasoning || thought.trim());
}

const isReasoningPart = (part: unknown): part is RawRow =>
  isRawRow(part) && REASONING_KEYS.includes(String(getCell(part, "type")));

/** Reasoning is a field of its turn, or one of its content's parts. Anything but text there, such as a flag, is none. */
function reasoningOf(turn: RawRow, parts: readonly RawRow[]): string {
  const given = [
    REASONING_KEYS.map((key) => getCell(turn, key)),
    ...parts.map((part) => [firstCell(part, ...REASONING_KEYS, "text", "content")]),
  ];
  const texts = given.map((values) => values.find((value) => typeof value === "string" && value.trim()));
  return texts.flatMap((text) => cellText(text, "reasoning") || []).join("\n\n");
}

/** A part's type says whether it is text, as `input_text` is. The field that holds the text differs between tools. */
function textOfPart(part: unknown): string {
  if (!isRawRow(part)) return cellText(part, "content of a turn");
  const type = cellText(firstCell(part, "type", "contenttype"), "type of a part");
  const text = firstCell(part, "text", "value", "content", "parts");
  if (text === undefined || !/^$|text$/i.test(type)) throw new InvalidRowError("a turn has a part that is not text");
  return contentOf(text);
}

/** A turn's content, which is given as text, as a text part or as a list of them. */
function contentOf(value: unknown): string {
  return [value].flat().map(textOfPart).join("\n");
}

function parseToolCalls(value: unknown): ToolCall[] {
  if (value === undefined || value === "") return [];
  return [typeof value === "string" ? parseJsonCell(value) : value].flat().map((call) => {
    const inner = isRawRow(call) ? (getCell(call, "function") ?? call) : undefined;
    const name = isRawRow(inner) && cellText(getCell(inner, "name"), "name of a tool");
    if (!name) throw new InvalidRowError("a tool call has no name");
    const given = getCell(inner, "arguments") ?? {};
    return { name, arguments: typeof given === "string" ? given : JSON.stringify(given) };
  });
}

/** A turn with no role is a user's, as in MT-Bench. A pair, or Capybara's `{input, output}`, is a turn and reply. */
function turnsOf(item: unknown): Message[] {
  if (Array.isArray(item) && item.length === 2)
    return [message("user", contentOf(item[0])), assistantTurn(contentOf(item[1]))];
  if (!isRawRow(item)) return [message("user", cellText(item, "content of a turn"))];
  const exchange = [getCell(item, "input"), getCell(item, "output")];
  if (!exchange.includes(undefined)) return turnsOf(exchange);
  const speaker = normalizeName(keyword(cellText(firstCell(item, "role", "from", "speaker"), "role")) || "user");
  const role = (Object.keys(ROLES) as Message["role"][]).find((known) => ROLES[known].includes(speaker));
  if (!role) throw new InvalidRowError("a turn has an unknown role");
  // Only assistant turns are trained on, so other weights are ignored. SlimOrca gives every user turn weight 0.
  if (role === "assistant" && /^(0(\.0+)?|false)$/i.test(String(firstCell(item, ...WEIGHT_KEYS))))
    throw new InvalidRowError("a turn has weight 0, which cannot be stored");
  const given = firstCell(item, "content", "value", "text", "parts");
  if (speaker === "functioncall") return [message(role, "", parseToolCalls(given))];
  const toolCalls = parseToolCalls(firstCell(item, "toolcalls", "functioncall"));
  if (role !== "assistant")
    return [message(role, role === "tool" && isRawRow(given) ? JSON.stringify(given) : contentOf(given), toolCalls)];
  const parts = [given].flat();
  const content = contentOf(parts.filter((part) => !isReasoningPart(part)));
  return [assistantTurn(content, toolCalls, reasoningOf(item, parts.filter(isReasoningPart)))];
}

/** Some datasets write tool calls and results inline, between tags that a chat template would add again. */
function parseToolTags(turn: Message, index: number, turns: readonly Message[]): Message {
  if (turn.role === "tool")
    return { ...turn, content: turn.content.replace(/^<tool_response>\s*|\s*<\/tool_response>$/g, "") };
  const hasTools = turns.slice(index + 1).some(({ role }) => role === "tool") || turns[index - 1]?.role === "tool";
  if (turn.role !== "assistant" || turn.tool_calls.length > 0 || !hasTools) return turn;
  const { content, toolCalls } = parseCalls(
    turn.content,
    /<tool_call>\s*<function=/.test(turn.content) ? "xml" : "tagged",
  );
  if (toolCalls.some(({ name }) => !name)) throw new InvalidRowError("a tool call has no name");
  return { ...turn, content, tool_calls: toolCalls };
}

/** The turns in a cell, or undefined where it holds plain text. */
export function parseTurns(value: unknown): Message[] | undefined {
  if (typeof value === "string" && SERIALIZED_TURNS.test(value)) {
    const parsed = parseJsonCell(value);
    if (parsed === undefined) throw new InvalidRowError("the turns are not valid JSON");
    return parseTurns(parsed);
  }
  if (isRawRow(value)) return parseTurns(getCell(value, "messages") ?? [value]);
  return Array.isArray(value) ? value.flatMap(turnsOf).map(parseToolTags) : undefined;
}

/** Parses text whose turns start with "Human:" and "Assistant:" after blank lines, as in hh-rlhf. */
export function parseTranscript(text: string): Message[] | undefined {
  if (!text.startsWith("Human:") || !text.includes("\n\nAssistant:")) return undefined;
  return text.split(/\n\n(?=(?:Human|Assistant):)/).map((turn) => {
    const content = turn.slice(turn.indexOf(":") + 1).trim();
    return turn.startsWith("Human:") ? message("user", content) : assistantTurn(content);
  });
}

/** Returns a list, whether given as such or as JSON in a CSV cell. Anything else gives undefined. */
export function parseList(value: unknown): unknown[] | undefined {
  const list = typeof value === "string" && value.trimStart().startsWith("[") ? parseJsonCell(value) : value;
  return Array.isArray(list) ? list : undefined;
}

export function interleaveReplies(userTurns: readonly Message[], replies: readonly unknown[]): Message[] {
  if (replies.length > userTurns.length) throw new InvalidRowError("more replies than turns");
  return userTurns.flatMap((turn, index) => {
    const reply = cellText(replies[index], "reply");
    return reply ? [turn, assistantTurn(reply)] : [turn];
  });
}

export async function readConversations<C extends string>(
  path: string,
  spec: ColumnSpec<C | ConversationColumn>,
  map: ColumnMap = {},
): Promise<Table<C | ConversationColumn>> {
  const columns = createColumnResolver(spec, map);
  const table = columns.resolve(path, await readTable(path, columns));
  // A file with both columns repeats its first turn as the prompt, so the messages win unless the prompt is mapped.
  if (map.prompt && !map.messages) table.resolved.messages = undefined;
  return table;
}

function parseMessages(value: unknown, column = ""): Message[] {
  const list = parseList(value);
  if (list?.every((turn) => typeof turn === "string") && !USER_TURN_COLUMNS.includes(column))
    return list
      .map((turn) => cellText(turn, "turn"))
      .map((text, index) => (index % 2 ? assistantTurn(text) : message("user", text)));
  const listed = parseTurns(list ?? value);
  if (listed) return listed;
  const text = cellText(value, "conversation");
  const turns = text ? parseTranscript(text) : [];
  if (!turns) throw new InvalidRowError("the conversation is not a list of turns");
  return turns;
}

/** Columns that hold turns come first. Those that hold text, such as instruction and input, make the last turn. */
function assembleTurns(cells: Cells<ConversationColumn>): Message[] {
  const turns: Message[] = [];
  const texts: string[] = [];
  for (const column of ["history", "prompt", "input", "context"] as const) {
    const value = column !== "prompt" && cells.resolved.prompt && isMissing(cells.get(column)) ? "" : cells.get(column);
    const listed = parseTurns(column === "history" ? (parseList(value) ?? value) : value);
    const text = listed ? "" : cellText(value, column);
    const transcript = text.endsWith("Assistant:") ? parseTranscript(text)?.slice(0, -1) : undefined;
    turns.push(...(listed ?? transcript ?? []));
    if (text && !transcript) texts.push(text);
  }
  return texts.length > 0 ? [...turns, message("user", texts.join("\n\n"))] : turns;
}

/** Prepends the row's system prompt, unless the turns have their own. */
export function withRowSystemPrompt(turns: Message[], cells: Cells<ConversationColumn>): Message[] {
  const own = turns.filter(({ role, content }) => role !== "system" || content);
  const system = cells.optionalText("system", "system prompt");
  return system && own[0]?.role !== "system" ? [message("system", system), ...own] : own;
}

/** A row's turns up to its response, or none if the row has no prompt. */
export function parseRowConversation(cells: Cells<ConversationColumn>): Message[] {
  const messages = parseMessages(cells.get("messages"), cells.resolved.messages);
  return messages.length > 0 ? messages : assembleTurns(cells);
}

/** The prompt keeps no reasoning, since templates drop the thoughts before the last question. */
export function splitAtLastUserTurn(turns: readonly Message[]): { messages: Message[]; after: Message[] } {
  const end = turns.findLastIndex(({ role }) => role === "user") + 1;
  if (!turns[end - 1]?.content) throw new InvalidRowError("no prompt");
  return { messages: turns.slice(0, end).map(toPlainMessage), after: turns.slice(end) };
}

/** The text of the last turn if that is an assistant's reply with no tool calls, or else undefined. */
export function lastAssistantText(turns: readonly Message[]): string | undefined {
  const last = turns.at(-1);
  return last?.role === "assistant" && last.tool_calls.length === 0 ? last.content : undefined;
}

export function conversationId(messages: readonly Message[]): string {
  return stableId("conversation", JSON.stringify(messages));
}
