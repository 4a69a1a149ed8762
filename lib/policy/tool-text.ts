// Formats and parses tool calls as the text that a model reads and writes.
import { identity } from "es-toolkit/function";
import { isPlainObject } from "es-toolkit/predicate";
import { z } from "zod";
import type { ToolCall } from "../../schemas/messages.ts";
import type { PromptFormat } from "../../schemas/settings-data.ts";
import { listedTools, OPEN_TOOL, SEARCH_TOOL, toolsOf } from "../agent/tool.ts";
import { tryParseJson } from "../util/json.ts";
import { splitTags, ZERO_WIDTH_SPACE } from "./escape.ts";

/**
 * Qwen2.5 and Qwen3 put JSON between tags, Qwen3.5 and Qwen3-Coder put XML there, and Llama 3 writes bare JSON. A line
 * such as `Search: Oslo` takes 25 tokens fewer.
 */
export type ToolCallStyle = "tagged" | "xml" | "bare" | "lines";

/** The label that opens each tool's line, and the argument that follows it. */
export const CALL_LINES = [
  { label: "Search:", name: SEARCH_TOOL.function.name, argument: "query" },
  { label: "Open:", name: OPEN_TOOL.function.name, argument: "result" },
] as const;

/** Adds the tools to the system prompt, for a chat template that does not support tools. JSON is in Qwen's format. */
export function withToolListing(system: string, format: PromptFormat): string {
  if (format === "compact") return `Tools: Search: WORDS, Open: NUMBER\n${system}`;
  return `${system}

# Tools
<tools>
${listedTools(format)
  .map((tool) => JSON.stringify(tool))
  .join("\n")}
</tools>
To call one, write:
<tool_call>
{"name": "search_web", "arguments": {"query": "..."}}
</tool_call>`;
}

export const formatToolResponse = (content: string, style: ToolCallStyle): string =>
  style === "lines" ? content : `<tool_response>\n${content}\n</tool_response>`;

/** JSON as a template's `tojson` writes it, which is what a model has seen: a space after each colon and comma. */
const templateJson = (value: unknown): string =>
  JSON.stringify(value, null, 1).replace(/,\n */g, ", ").replace(/\n */g, "");

export function withTemplateSpacing(call: ToolCall): ToolCall {
  const value = tryParseJson(call.arguments);
  return value === undefined ? call : { ...call, arguments: templateJson(value) };
}

type Escape = (text: string) => string;

/** Returns undefined for a call that no line can express, such as a broken one. */
function formatCallLine({ name, arguments: json }: ToolCall, asText: Escape): string | undefined {
  const line = CALL_LINES.find((one) => one.name === name);
  const value = line && (tryParseJson(json) as Record<string, unknown> | null | undefined)?.[line.argument];
  if (typeof value !== "string" && typeof value !== "number") return undefined;
  return `${line?.label} ${asText(String(value).replaceAll("\n", " "))}`;
}

/** The XML syntax has no escapes, so a value that held one of these could add an argument. */
const XML_TAGS = ["<function=", "</function>", "<parameter=", "</parameter>"];

function formatXmlFunction({ name, arguments: json }: ToolCall, asText: Escape): string {
  const given = tryParseJson(json);
  if (!isPlainObject(given)) return asText(json);
  const text = (value: unknown): string =>
    asText(splitTags(typeof value === "string" ? value : templateJson(value), XML_TAGS, ZERO_WIDTH_SPACE));
  const parameters = Object.entries(given).map(
    ([key, value]) => `<parameter=${text(key)}>\n${text(value)}\n</parameter>\n`,
  );
  return `<function=${text(name)}>\n${parameters.join("")}</function>`;
}

/** `asText` escapes the call's name and arguments as they are written, after JSON's own escapes are resolved. */
export function formatToolCall(call: ToolCall, style: ToolCallStyle, asText: Escape = identity): string {
  if (style === "xml") return `<tool_call>\n${formatXmlFunction(call, asText)}\n</tool_call>`;
  const [name, json] = [JSON.stringify(call.name), call.arguments].map((text) => asText(text));
  if (style === "bare") return `{"name": ${name}, "parameters": ${json}}`;
  const line = style === "lines" ? formatCallLine(call, asText) : undefined;
  return line ?? `<tool_call>\n{"name": ${name}, "arguments": ${json}}\n</tool_call>`;
}

/** Joins a turn's content and its formatted calls as the style's templates do. */
export function joinTurn(content: string, calls: readonly string[], style: ToolCallStyle): string {
  if (calls.length === 0) return content;
  // A bare call is recognized only at the start of a turn, so no text may come before it.
  if (style === "bare") return calls.join("\n");
  const [note, gap] = style === "xml" ? [content.trim(), "\n\n"] : [content, "\n"];
  return (note && note + gap) + calls.join("\n");
}

const CALL_LINE = new RegExp(`^(${CALL_LINES.map(({ label }) => label).join("|")})([^\\n]*)\\n?`, "gm");

function parseCallLine(label: string, text: string): ToolCall {
  const { name, argument } = CALL_LINES.find((line) => line.label === label) ?? CALL_LINES[0];
  const isNumber = argument === "result" && /^\d{1,9}$/.test(text);
  return { name, arguments: JSON.stringify({ [argument]: isNumber ? Number(text) : text }) };
}

const CallJson = z.object({ name: z.string(), arguments: z.unknown().optional(), parameters: z.unknown().optional() });
const TAGGED_CALL = /<tool_call>([\s\S]*?)(?:<\/tool_call>|$)/g;

/** A call that cannot be parsed keeps its text, and the harness answers it with an error. */
function parseCall(text: string): ToolCall {
  const call = CallJson.safeParse(tryParseJson(text)).data;
  if (!call) return { name: "", arguments: text.trim() };
  return { name: call.name, arguments: JSON.stringify(call.arguments ?? call.parameters ?? {}) };
}

/** Llama 3 may open a call with a token of its own, and may give its type before its name. */
const BARE_CALL = /^\s*(?:<\|python_tag\|>\s*)?(\{\s*(?:"name"|"type"\s*:\s*"function")[\s\S]*)/;

/** Parses one call, or one on each line. Valid JSON with no arguments, such as {"name": "Oslo"}, is a reply. */
function parseBareCalls(text: string): ToolCall[] {
  const json = text.match(BARE_CALL)?.[1].trim();
  if (!json) return [];
  const whole = tryParseJson(json);
  if (whole !== undefined) {
    const call = CallJson.safeParse(whole).data;
    return (call?.arguments ?? call?.parameters) === undefined ? [] : [parseCall(json)];
  }
  const lines = json.split(/\n+/);
  return (lines.every((line) => tryParseJson(line) !== undefined) ? lines : [json]).map(parseCall);
}

/** As in vLLM's parser, a value whose closing tag is missing ends at the next tag. */
const XML_PARAMETER = /<parameter=([^<>\n]+)>([\s\S]*?)(?=<\/parameter>|<parameter=|<\/function>|$)/g;

/** Values are written without quotes, so only the tool's schema tells the query "1984" from a number. */
function parseXmlCall(text: string): ToolCall {
  const name = /^\s*<function=([^<>\n]+)>/.exec(text)?.[1];
  if (!name) return { name: "", arguments: text.trim() };
  const schema = toolsOf().find((tool) => tool.function.name === name)?.function.parameters.properties;
  const entries = [...text.matchAll(XML_PARAMETER)].map(([, key, written]) => {
    const value = written.replace(/^\n|\n$/g, "");
    return [key, (schema?.[key]?.type ?? "string") === "string" ? value : (tryParseJson(value) ?? value)];
  });
  return { name, arguments: JSON.stringify(Object.fromEntries(entries)) };
}

/** Takes the calls out of text that holds no reasoning. */
export function parseCalls(text: string, style: ToolCallStyle): { content: string; toolCalls: ToolCall[] } {
  const toolCalls = style === "bare" ? parseBareCalls(text) : [];
  if (style === "bare") return { content: toolCalls.length > 0 ? "" : text.trim(), toolCalls };
  function takeCall(_: string, call: string): string {
    toolCalls.push(style === "xml" ? parseXmlCall(call) : parseCall(call));
    return "";
  }
  function takeLine(_: string, label: string, rest: string): string {
    toolCalls.push(parseCallLine(label, rest.trim()));
    return "";
  }
  const untagged = text.replace(TAGGED_CALL, takeCall);
  return { content: (style === "lines" ? untagged.replace(CALL_LINE, takeLine) : untagged).trim(), toolCalls };
}
