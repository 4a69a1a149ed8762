// Parses the text of an assistant's turn, finished or not, into its reasoning, its content and its calls.
import type { Turn } from "../agent/harness.ts";
import { separateReasoning } from "../agent/reply.ts";
import { withoutBreaks } from "./escape.ts";
import { CALL_LINES, parseCalls, type ToolCallStyle } from "./tool-text.ts";

export type ParsedTurn = Omit<Turn, "cutOff">;

/** The tags that keep text out of the content. */
const HIDING_TAGS = ["<tool_call>", "<think>", "</think>", "<thinking>", "</thinking>"];
const MAY_BE_BARE_CALL = /^\s*(?:\{|<\|python_tag\|>)/;

function toTurn(reasoning: string, visible: string, style: ToolCallStyle): ParsedTurn {
  const { content, toolCalls } = parseCalls(visible, style);
  return {
    ...(reasoning && { reasoning: withoutBreaks(reasoning) }),
    content: withoutBreaks(content),
    toolCalls: toolCalls.map((call) => ({ name: withoutBreaks(call.name), arguments: withoutBreaks(call.arguments) })),
  };
}

/** A call that the reasoning mentions is no call, and a thought that never ends leaves no content. */
export function parseTurn(text: string, style: ToolCallStyle): ParsedTurn {
  const { reasoning, visible } = separateReasoning(text);
  return toTurn(reasoning, visible, style);
}

function withoutPartialTag(text: string): string {
  const start = text.lastIndexOf("<");
  const last = text.slice(start).toLowerCase();
  return start >= 0 && HIDING_TAGS.some((tag) => tag.slice(0, -1).startsWith(last)) ? text.slice(0, start) : text;
}

function withoutPossibleCall(visible: string, style: ToolCallStyle): string {
  if (style === "bare") return MAY_BE_BARE_CALL.test(visible) ? "" : visible;
  const line = visible.lastIndexOf("\n") + 1;
  const mayOpenLine = style === "lines" && CALL_LINES.some(({ label }) => label.startsWith(visible.slice(line)));
  return mayOpenLine ? visible.slice(0, line) : visible;
}

/** Parses the start of a turn, and leaves out the text whose meaning depends on what follows. */
export function parseUnfinishedTurn(text: string, style: ToolCallStyle): ParsedTurn {
  // A character's bytes may span several tokens, so an incomplete one is held back.
  const { reasoning, visible } = separateReasoning(withoutPartialTag(text.replace(/\uFFFD+$/, "")));
  return toTurn(reasoning, withoutPossibleCall(visible, style), style);
}
