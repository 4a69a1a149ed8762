// Takes a reply apart into its reasoning, its prose and the answer that it states. A policy writes the text, so every
// pattern here runs in linear time.
import { stripCitationMarkers } from "./citations.ts";

const REASONING_TAG = /<(\/?)think(?:ing)?>/gi;

/** Splits a turn into stretches of reasoning and of visible text, which join to give the turn again. */
export function splitReasoning(turn: string): { text: string; isReasoning: boolean }[] {
  const stretches: { text: string; isReasoning: boolean }[] = [];
  let [start, isOpen, reasoningUntil] = [0, false, 0];
  for (const { 0: tag, 1: closes, index } of turn.matchAll(REASONING_TAG)) {
    const end = closes ? index + tag.length : index;
    stretches.push({ text: turn.slice(start, end), isReasoning: isOpen });
    // Some chat templates open the tag in the prompt, so all that precedes an unmatched closing tag is reasoning.
    if (closes && !isOpen) reasoningUntil = stretches.length;
    [start, isOpen] = [end, !closes];
  }
  stretches.push({ text: turn.slice(start), isReasoning: isOpen });
  return stretches.map(({ text, isReasoning }, index) => ({
    text,
    isReasoning: isReasoning || index < reasoningUntil,
  }));
}

/** The turn's thoughts, without their tags, and the rest of it. A turn with no such tag is left as it is. */
export function separateReasoning(turn: string): { reasoning: string; visible: string } {
  const stretches = splitReasoning(turn);
  if (stretches.length === 1) return { reasoning: "", visible: turn };
  const textsOf = (wanted: boolean): string[] =>
    stretches.flatMap(({ text, isReasoning }) => (isReasoning === wanted ? text : []));
  const thoughts = textsOf(true).map((text) => text.replace(REASONING_TAG, "").trim());
  return { reasoning: thoughts.filter(Boolean).join("\n\n"), visible: textsOf(false).join("").trim() };
}

/** A policy's reasoning is not in its content, but it may be in a reply that 0.1.0 stored or a library user gives. */
export const withoutReasoning = (turn: string): string => separateReasoning(turn).visible;

/** `Answer:` with any Markdown, where it opens a line or a sentence. In "I found no answer: …" it is no label. */
const LABEL =
  /(?:^|(?<=[.!?。！？\]】)]))[\s#>*_`•-]{0,12}(?:<\w{1,6}>)?(?:(?:the|my) )?(?:(?:final|correct|short) )?answer[*_` ]{0,6}[:：](?:<\/\w{1,6}>)?/i;
const LIST_MARKER = /^(?:[-*+•]|\d{1,3}[.)]) +(?=\S)/;
const CODE_FENCE = /^(?:```\w*|\$\$|\\[[\]])$/;

/** Rewrites that leave the text that Markdown, HTML or LaTeX would show, in the order that they apply. */
const MARKUP: readonly [RegExp, string][] = [
  [/\[(\^?\d{1,3})\]\(https?:[^\s()]{1,500}\)/g, "[$1]"],
  [/\[([^[\]]{1,200})\]\((?:[^\s()]|\([^\s()]{0,99}\)){1,500}\)/g, "$1"],
  [/ ?\(https?:[^\s()]{1,500}\)/g, ""],
  [/<(b|i|u|em|strong|code|p)>([^<>]{1,500})<\/\1>/gi, "$2"],
  [/\\[dt]?frac\{([^{}]{1,40})\}\{([^{}]{1,40})\}/g, " $1/$2"],
  [/\{,\}/g, ","],
  [/\^\{([^{}]{1,20})\}/g, "^$1"],
  [/\^?\\circ\b/g, "°"],
  [/\\times\b/g, "×"],
  [/\\(?:text|textbf|mathrm|mathbf)\{([^{}]{0,500})\}/g, "$1"],
  [/\\boxed\{([^{}]{0,500})\}/g, "$1"],
  [/(?<![\d*])\*{2,}|\*{2,}(?![\d*])|`|\\[()[\]]/g, ""],
  // Around a lower-case name, as in __init__, underscores are code and not emphasis.
  [/(?<!\w)(__[a-z]\w*)|__+/g, "$1"],
  [/(?<![\p{L}\p{N}_])([*_])([^*_]{1,200})\1(?![\p{L}\p{N}_])/gu, "$2"],
  [/\\[,; ]/g, " "],
  [/\\(?=[%$#&_*.-])/g, ""],
  [/ ?\( ?\)/g, ""],
];
/** LaTeX's dollar signs, around the whole answer. */
const MATH = /^\$\$?([^$]+)\$\$?\.?$/;

export function withoutMarkup(line: string): string {
  const plain = MARKUP.reduce((text, [pattern, shown]) => text.replace(pattern, shown), stripCitationMarkers(line));
  return plain.trim().replace(MATH, "$1").trim();
}

interface StatedAnswer {
  /** The index of the first line after the answer. */
  end: number;
  /** What precedes the label on its line. */
  before: string;
  text: string;
}

/** An answer follows its label, or is the paragraph or list below a label that stands alone. */
function answerAt(lines: readonly string[], start: number): StatedAnswer | undefined {
  const label = LABEL.exec(lines[start]);
  if (!label) return undefined;
  const before = lines[start].slice(0, label.index);
  const rest = lines[start].slice(label.index + label[0].length);
  // An emphasis mark that opens before the label closes after it, or after the answer.
  const isEmphasized = /(?<![*_])[*_]\w/.test(label[0]);
  const inline = withoutMarkup(isEmphasized ? rest.trim().replace(/^[*_](?![*_])|(?<![*_])[*_]$/, "") : rest);
  if (inline) return { end: start + 1, before, text: inline };
  const parts: string[] = [];
  let end = start + 1;
  for (let isAfterGap = false; end < lines.length && !LABEL.test(lines[end]); end++) {
    const line = lines[end].trim();
    if (isAfterGap && line && !LIST_MARKER.test(line)) break;
    const part =
      !line || CODE_FENCE.test(line) ? "" : withoutMarkup(line.replace(/^[>#]+ /, "").replace(LIST_MARKER, ""));
    if (part) parts.push(part);
    isAfterGap = !line && parts.length > 0;
  }
  return { end, before, text: parts.join(", ") };
}

const linesOf = (reply: string): string[] => withoutReasoning(reply).split("\n");

export const hasAnswerLine = (reply: string): boolean => linesOf(reply).some((line) => LABEL.test(line.trim()));

/** The text of the reply's last answer, without markup or [web:N] citations, or null if it states none. */
export function statedAnswerOf(reply: string): string | null {
  const lines = linesOf(reply).map((line) => line.trim());
  const last = lines.findLastIndex((line) => LABEL.test(line));
  return (last >= 0 && answerAt(lines, last)?.text) || null;
}

/** The reply's prose: all but its reasoning and its labelled answers. */
export function withoutAnswerLines(reply: string): string {
  const lines = linesOf(reply);
  const trimmed = lines.map((line) => line.trim());
  const prose: string[] = [];
  for (let index = 0; index < lines.length; ) {
    const answer = answerAt(trimmed, index);
    if (!answer || answer.before) prose.push(answer?.before ?? lines[index]);
    index = answer?.end ?? index + 1;
  }
  return prose.join("\n").trim();
}
