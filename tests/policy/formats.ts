// A byte-level tokenizer with one merge, and a chat template for each way that real ones behave.

import { range } from "es-toolkit/math";
import { ChatFormat, type ChatSettings } from "../../lib/policy/chat-format.ts";

const SPECIALS = ["<|open|>", "<|close|>", "<|python_tag|>", "<think>", "</think>"];
export const [A, B, AB, OPEN, CLOSE] = [97, 98, 256, 257, 258];
export const VOCABULARY = OPEN + SPECIALS.length;

const printable = (byte: number) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
const unprintable = range(256).filter((byte) => !printable(byte));
const symbols = range(256).map((byte) => String.fromCharCode(printable(byte) ? byte : 256 + unprintable.indexOf(byte)));
const byteLevel = { type: "ByteLevel", add_prefix_space: false, trim_offsets: false, use_regex: true };
export const tokenizer = {
  added_tokens: SPECIALS.map((content, index) => ({ id: OPEN + index, content, special: true, normalized: false })),
  normalizer: null,
  pre_tokenizer: byteLevel,
  post_processor: null,
  decoder: byteLevel,
  model: { type: "BPE", vocab: Object.fromEntries([...symbols, "ab"].map((text, id) => [text, id])), merges: ["a b"] },
};

function template(preamble: string, body: string, prompt = ""): string {
  const turns = `{% for turn in messages %}<|open|>{{ turn.role }}:${body}<|close|>{% endfor %}`;
  return `${preamble}${turns}{% if add_generation_prompt %}<|open|>assistant:${prompt}{% endif %}`;
}

const TOOLS = "{% if tools %}<|open|>tools:{{ tools[0].function.name }}<|close|>{% endif %}";
const eachCall = (text: string) =>
  `{% if turn.tool_calls %}{% for call in turn.tool_calls %}${text}{% endfor %}{% endif %}`;
const callAs = (field: string) =>
  `{"name": "{{ call.function.name }}", "${field}": {{ call.function.arguments | tojson }} }`;
const TAGGED = eachCall(`<tool_call>${callAs("arguments")}</tool_call>`);
const XML = eachCall(
  "<tool_call><function={{ call.function.name }}>{% for key, value in call.function.arguments | items %}" +
    "<parameter={{ key }}>{{ value }}</parameter>{% endfor %}</function></tool_call>",
);

/** Shows the thoughts since the last question. */
const SINCE = `${TOOLS}{% set last = namespace(at=0) %}{% for turn in messages %}{% if turn.role == "user" %}{% set last.at = loop.index0 %}{% endif %}{% endfor %}`;
const THOUGHT = `{% if turn.reasoning_content and loop.index0 > last.at %}{{ "<think>\\n" + turn.reasoning_content + "\\n</think>\\n\\n" }}{% endif %}`;
const [OPENED, SKIPPED] = ['"<think>\\n"', '"<think>\\n\\n</think>\\n\\n"'];

/** A template that behaves as each family's does. `npm run bench -- backends --renderers` has the real ones. */
export const TEMPLATES = {
  plain: template("", "{{ turn.content }}"),
  "qwen2.5": template(TOOLS, `{{ turn.content }}${TAGGED}`),
  qwen3: template(SINCE, `${THOUGHT}{{ turn.content }}${TAGGED}`, `{{ "" if enable_thinking else ${SKIPPED} }}`),
  "qwen3-thinking": template(SINCE, `${THOUGHT}{{ turn.content }}${TAGGED}`, `{{ ${OPENED} }}`),
  "qwen3.5": template(
    SINCE,
    `${THOUGHT}{{ turn.content | trim }}${XML}`,
    `{{ ${OPENED} if enable_thinking else ${SKIPPED} }}`,
  ),
  "qwen3-coder": template(TOOLS, `{{ turn.content }}${XML}`),
  llama3: template(TOOLS, `{{ turn.content | trim }}${eachCall(callAs("parameters"))}`),
};

export const chatOf = (template: string, agent: ChatSettings["agent"] = {}): ChatFormat =>
  new ChatFormat({ tokenizer, tokenizerConfig: {}, template }, { policy: "acme/model", agent });

export const FORMATS = {
  /** This template does not support tools. */
  plain: chatOf(TEMPLATES.plain),
  /** The same in the compact format, where a call is a line. */
  lines: chatOf(TEMPLATES.plain, { format: "compact" }),
  /** This template tags its calls, and drops the thinking of earlier turns. */
  thinking: chatOf(TEMPLATES["qwen2.5"]),
  /** This template writes calls as bare JSON, and trims every turn. */
  bare: chatOf(TEMPLATES.llama3),
};

/** Every renderer, with thinking off and on. */
export const RENDERERS = [...Object.entries(TEMPLATES), ["compact", TEMPLATES.plain]].flatMap(([name, source]) =>
  [false, true].map((thinking) => ({
    name,
    thinking,
    chat: chatOf(source, { thinking, format: name === "compact" ? "compact" : "full" }),
  })),
);
