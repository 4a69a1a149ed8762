// Finds a chat template's family from how it renders short probes. Names and hashes would not do: fine-tunes and
// exports rename models and edit their templates.
import { isDeepStrictEqual } from "node:util";
import { SEARCH_TOOL, searchCall } from "../agent/tool.ts";
import { tryParseJson } from "../util/json.ts";
import { parseCalls, type ToolCallStyle } from "./tool-text.ts";

export interface Family {
  /** `plain` is SmolLM2's and `tiny`'s, and Qwen3-Instruct is a `qwen2.5`. */
  name: "qwen2.5" | "qwen3" | "qwen3-thinking" | "qwen3.5" | "qwen3-coder" | "llama3" | "plain";
  /** How the template writes a call, or null if it knows no tools. */
  calls: ToolCallStyle | null;
  /** `optional` thinks unless the prompt ends in an empty thought. `always` ends every prompt inside a thought. */
  thinking: "none" | "optional" | "always";
  /** The special token that ends an assistant's turn. */
  closing: string;
}

/** Applies the template, with the tools listed and thinking off. */
export type RenderProbe = (messages: object[], opensTurn?: boolean) => string;

export const OPEN_THOUGHT = /<think>\s*$/;
const CLOSED_THOUGHT = /<\/think>\s*$/;

const [SYSTEM, QUESTION, REPLY, RESULT] = ["system", "user", "assistant", "tool"].map((role) => ({
  role,
  content: `probe-${role}`,
}));
const QUERY = "probe-query";
const CALL = {
  role: "assistant",
  content: "",
  tool_calls: [{ type: "function", function: { name: SEARCH_TOOL.function.name, arguments: { query: QUERY } } }],
};
/** Only the template of an exported compact model writes lines. */
const STYLES: ToolCallStyle[] = ["tagged", "xml", "bare", "lines"];

function nameOf(calls: Family["calls"], thinking: Family["thinking"]): Family["name"] {
  if (calls === "tagged") return ({ none: "qwen2.5", optional: "qwen3", always: "qwen3-thinking" } as const)[thinking];
  if (calls === "xml") return thinking === "none" ? "qwen3-coder" : "qwen3.5";
  return calls === "bare" ? "llama3" : "plain";
}

function thinkingOf(prompt: string): Family["thinking"] {
  if (OPEN_THOUGHT.test(prompt)) return "always";
  return CLOSED_THOUGHT.test(prompt) ? "optional" : "none";
}

const closingOf = (afterReply: string, specials: readonly string[]): string | undefined =>
  specials.find((special) => afterReply.trimStart().startsWith(special));

function isProbeCall(turn: string, style: ToolCallStyle): boolean {
  const { content, toolCalls } = parseCalls(turn, style);
  const [found, wanted] = [toolCalls, [searchCall(QUERY)]].map((calls) =>
    calls.map((call) => [call.name, tryParseJson(call.arguments)]),
  );
  return content === "" && isDeepStrictEqual(found, wanted);
}

/** Throws the reason, as a clause, if no family fits. */
export function detectFamily(source: string, render: RenderProbe, specials: readonly string[]): Family {
  const replied = render([SYSTEM, QUESTION, REPLY]);
  const lost = [SYSTEM, QUESTION, REPLY].find(({ content }) => !replied.includes(content));
  if (lost) throw new Error(`it leaves out ${lost.role} messages`);
  const [header, afterReply] = replied.split(REPLY.content);
  const closing = closingOf(afterReply, specials);
  if (!closing) throw new Error("it does not end a turn with one of the tokenizer's special tokens");
  const thinking = thinkingOf(render([SYSTEM, QUESTION], true));
  const called = render([SYSTEM, QUESTION, CALL]);
  // DeepSeek's template, for one, has calls of its own, but writes them only for messages of another shape.
  if (!called.includes(QUERY) && !source.includes("tool_calls"))
    return { name: "plain", calls: null, thinking, closing };
  const [turn] = called.slice(header.length).split(closing);
  const calls = called.startsWith(header) && STYLES.find((style) => isProbeCall(turn, style));
  if (!calls) throw new Error("it writes tool calls in a syntax of its own");
  if (!render([SYSTEM, QUESTION, CALL, RESULT], true).includes(RESULT.content))
    throw new Error("it leaves out tool results");
  return { name: nameOf(calls, thinking), calls, thinking, closing };
}

/** Release 0.1.0 took any template, and taught JSON calls and no thoughts. Its checkpoints know nothing else. */
export function releasedFamily(render: RenderProbe, specials: readonly string[], endOfText: string): Family {
  const called = render([QUESTION, CALL]);
  const style = called.includes("<tool_call>") ? "tagged" : "bare";
  const calls = called.includes(QUERY) ? style : null;
  const closing = closingOf(render([QUESTION, REPLY]).split(REPLY.content)[1] ?? "", specials) ?? endOfText;
  return { name: nameOf(calls, "none"), calls, thinking: "none", closing };
}
