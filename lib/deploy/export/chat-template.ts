// Builds an export's chat template: the policy's own, after a Jinja preamble that mirrors withSystemPrompt and
// ChatFormat.prompt. Any tool that applies it then produces the prompts that the model was trained on.
import { type PromptSettings, systemPromptOpening, withSystemPrompt } from "../../agent/system-prompt.ts";
import { listedTools } from "../../agent/tool.ts";
import type { ChatFormat } from "../../policy/chat-format.ts";
import { ZERO_WIDTH_SPACE } from "../../policy/escape.ts";
import { CALL_LINES, formatToolCall, formatToolResponse, withToolListing } from "../../policy/tool-text.ts";

/** A Jinja literal. The JSON is indented, because two closing braces in a row would end a tag. */
const literal = (value: unknown): string => JSON.stringify(value, null, 1);

/** A Jinja expression for `text`, with NAME, ARGUMENTS and CONTENT replaced by the lower-case variables. */
function interpolate(text: string): string {
  const parts = text.split(/(NAME|ARGUMENTS|CONTENT)/);
  return parts.map((part, index) => (index % 2 ? part.toLowerCase() : literal(part))).join(" + ");
}

/**
 * Defines `as_text`, which puts a zero-width space inside each special token and tag. Other tools tokenize a whole prompt at
 * once, so a document or a user could otherwise end a turn and write the next.
 */
function escapingMacro({ specials, plainTags }: ChatFormat): string {
  const markers = [...specials.filter((special) => /^[<[].*[>\]]$/.test(special)), ...plainTags];
  return `{%- macro as_text(text) %}
  {%- set escaped = namespace(text=text) %}
  {%- for special in ${literal(markers)} %}
    {%- set escaped.text = escaped.text | replace(special, special[0] + ${literal(ZERO_WIDTH_SPACE)} + special[1:]) %}
  {%- endfor %}
  {{- escaped.text }}
{%- endmacro %}`;
}

/** Prepends the default system prompt, unless the caller's already starts with it, perhaps for another budget. */
function systemTurn({ supportsTools, format }: ChatFormat, settings: PromptSettings): string {
  const [{ content: defaultPrompt }] = withSystemPrompt([], { ...settings, format });
  return `{%- set own = as_text(messages | selectattr("role", "equalto", "system") | map(attribute="content") | join("\\n\\n")) %}
{%- if not own.startswith(${literal(systemPromptOpening(format))}) %}
  {%- set own = as_text(${literal(defaultPrompt)}) + ("\\n\\n" + own if own else "") %}
{%- endif %}
{%- set content = own %}
{%- set trained = namespace(turns=[{"role": "system", "content": ${supportsTools ? "content" : interpolate(withToolListing("CONTENT", format))} }], parts=[], last="") %}`;
}

/** Appends a call to `trained.parts` as a line. Jinja cannot parse JSON, so arguments given as text are cut open. */
function callAsLine(): string {
  const labels = Object.fromEntries(CALL_LINES.map(({ name, label }) => [name, label]));
  return `{%- if called.arguments is string %}
      {%- set value = called.arguments.split(":", 1)[-1].strip()[:-1].strip() %}
      {%- set value = value[1:-1] | replace(${literal('\\"')}, ${literal('"')}) if value.startswith(${literal('"')}) else value %}
    {%- else %}
      {%- set value = called.arguments.query or called.arguments.result %}
    {%- endif %}
    {%- set labels = ${literal(labels)} %}
    {%- set trained.parts = trained.parts + [labels[name] ~ " " ~ value] %}`;
}

function callAsJson(style: ChatFormat["callStyle"]): string {
  return `{%- set arguments = called.arguments if called.arguments is string else called.arguments | tojson %}
    {%- set trained.parts = trained.parts + [${interpolate(formatToolCall({ name: "NAME", arguments: "ARGUMENTS" }, style))}] %}`;
}

/** Like the family's own template, this needs the arguments as an object. */
function callAsXml(): string {
  return `{%- set xml = namespace(text="") %}
    {%- for key, value in called.arguments | items %}
      {%- set value = value if value is string else value | tojson %}
      {%- set xml.text = xml.text + "<parameter=" + key + ">\\n" + value + "\\n</parameter>\\n" %}
    {%- endfor %}
    {%- set trained.parts = trained.parts + ["<tool_call>\\n<function=" + name + ">\\n" + xml.text + "</function>\\n</tool_call>"] %}`;
}

function callIn(style: ChatFormat["callStyle"]): string {
  if (style === "lines") return callAsLine();
  return style === "xml" ? callAsXml() : callAsJson(style);
}

/** The start of a turn's parts, which mirrors `joinTurn`. */
const CONTENT_PART: Record<ChatFormat["callStyle"], string> = {
  tagged: "[turn.content] if turn.content else []",
  lines: "[turn.content] if turn.content else []",
  bare: "[turn.content] if turn.content and not turn.tool_calls else []",
  xml: '([(turn.content | trim) + "\\n"] if turn.tool_calls else [turn.content]) if (turn.content or "") | trim else []',
};

function otherTurns({ supportsTools, callStyle }: ChatFormat): string {
  const toolResultsAsUser = `
  {%- if role == "tool" %}
    {%- set role = "user" %}
    {%- set content = ${interpolate(formatToolResponse("CONTENT", callStyle))} %}
    {%- if trained.last == "tool" %}
      {%- set content = trained.turns[-1].content + "\\n" + content %}
      {%- set trained.turns = trained.turns[:-1] %}
    {%- endif %}
  {%- endif %}
  {%- set trained.last = turn.role %}`;
  return `{%- for turn in messages if turn.role != "system" %}
  {%- set trained.parts = ${CONTENT_PART[callStyle]} %}
  {%- for entry in turn.tool_calls or [] %}
    {%- set called = entry.function or entry %}
    {%- set name = called.name %}
    ${callIn(callStyle)}
  {%- endfor %}
  {%- set role = turn.role %}
  {%- set content = trained.parts | join("\\n") %}
  {%- set content = content if role == "assistant" else as_text(content) %}${supportsTools ? "" : toolResultsAsUser}
  {%- set thought = turn.reasoning_content or turn.reasoning %}
  {%- if enable_thinking and role == "assistant" and thought %}
    {%- set trained.turns = trained.turns + [{"role": role, "content": content, "reasoning_content": as_text(thought | trim)}] %}
  {%- else %}
    {%- set trained.turns = trained.turns + [{"role": role, "content": content}] %}
  {%- endif %}
{%- endfor %}`;
}

export function buildExportChatTemplate(chat: ChatFormat, settings: PromptSettings): string {
  const variables = { ...chat.variables, ...(chat.supportsTools && { tools: listedTools(chat.format) }) };
  return [
    "{#- Lays the conversation out as in training. The base model's own template follows. #}",
    // A caller may choose otherwise, as a new run that starts from this model does.
    `{%- set enable_thinking = enable_thinking if enable_thinking is defined else ${chat.thinking} %}`,
    escapingMacro(chat),
    systemTurn(chat, settings),
    otherTurns(chat),
    ...Object.entries(variables).map(([name, value]) => `{%- set ${name} = ${literal(value)} %}`),
    "{%- set messages = trained.turns %}",
    chat.source,
  ].join("\n");
}
