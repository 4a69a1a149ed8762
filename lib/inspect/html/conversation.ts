// Renders a conversation for reading: reasoning folded, each call with its results, and citations linked to those.
import { type Message, type Source, sourcesOf, type ToolCall } from "../../../schemas/messages.ts";
import { findCitationMarkers, parseCitations } from "../../agent/citations.ts";
import { splitReasoning } from "../../agent/reply.ts";
import { parseToolCall } from "../../agent/tool.ts";
import { excerpt, type HtmlContent, html, type Markup } from "./markup.ts";

/** Prompts and rubrics store their messages without the fields that only an agent's have. */
type Turn = Pick<Message, "role" | "content" | "tool_calls"> & Partial<Message>;

export interface ConversationOptions {
  /** Begins the results' anchors, which must differ between the conversations of one page. */
  anchor: string;
  /** The index of the first message to show. */
  from?: number;
  /** The most characters shown of each text. */
  maxLength?: number;
  /** The address of a result's passage. */
  linkTo?(source: Source): string;
}

interface Result {
  citation: number;
  heading: string;
  text: string;
  source?: Source;
}

const MAX_LENGTH = 100_000;
/** Results are folded, so that the reply is in view, unless a cited one or all of a call's are shorter than this. */
const MAX_UNFOLDED = 800;

/** Splits a tool's message into results. Their numbers ascend by one, which tells them from a passage's own text. */
function resultsOf({ content, sources }: Turn): Result[] {
  const starts: { citation: number; index: number; end: number }[] = [];
  for (const { 0: marker, 1: digits, index } of content.matchAll(/^\[web:(\d+)\] /gm)) {
    const [citation, last] = [Number(digits), starts.at(-1)];
    const isNext = last ? citation === last.citation + 1 : index === 0;
    if (isNext && starts.length < (sources?.length ?? Infinity))
      starts.push({ citation, index, end: index + marker.length });
  }
  return starts.map(({ citation, end }, rank) => {
    const body = content.slice(end, starts[rank + 1]?.index).trimEnd();
    const source = sources?.[rank];
    // A title may hold a colon. Imports and release 0.1.0 stored no sources, so there the first colon has to do.
    const named =
      source && [`${source.title} > ${source.section}`, source.title].find((name) => body.startsWith(`${name}:`));
    const heading = named ?? body.match(/^(.{0,200}?):\s/)?.[1];
    return {
      citation,
      source,
      heading: heading ?? "",
      text: heading === undefined ? body : body.slice(heading.length + 2),
    };
  });
}

function callLine(call: ToolCall): Markup {
  const input = parseToolCall(call, { maxQueryCharacters: Infinity });
  if ("error" in input)
    return html`<p dir="auto"><code class="wrong">${excerpt(`${call.name} ${call.arguments}`)}</code></p>`;
  return html`<p><code>${call.name}</code> <b dir="auto">${"query" in input ? excerpt(input.query) : `[web:${input.result}]`}</b></p>`;
}

export function conversation(messages: readonly Turn[], options: ConversationOptions): Markup {
  const { anchor, from = 0, maxLength = MAX_LENGTH, linkTo } = options;
  const shown = new Set([
    ...sourcesOf(messages).map(({ citation }) => citation),
    ...messages.flatMap((turn) => (turn.role === "tool" ? resultsOf(turn).map(({ citation }) => citation) : [])),
  ]);
  const cited = new Set(messages.flatMap(({ role, content }) => (role === "assistant" ? parseCitations(content) : [])));
  const paragraph = (text: string): Markup => html`<p class="text" dir="auto">${excerpt(text, maxLength)}</p>`;
  const folded = (name: string, text: string): Markup =>
    html`<details><summary>${name}</summary>${paragraph(text)}</details>`;

  function withCitations(whole: string): Markup {
    const text = excerpt(whole, maxLength);
    const markers = findCitationMarkers(text);
    const pieces = markers.map(({ numbers, start, end }, index) => [
      text.slice(markers[index - 1]?.end ?? 0, start),
      numbers.every((number) => shown.has(number))
        ? html`<a href="#${anchor}-${numbers[0]}">${text.slice(start, end)}</a>`
        : html`<span class="wrong" title="No result has this number">${text.slice(start, end)}</span>`,
    ]);
    return html`<p class="text" dir="auto">${pieces}${text.slice(markers.at(-1)?.end ?? 0)}</p>`;
  }

  function assistantTurn({ content, tool_calls, reasoning }: Turn): HtmlContent {
    const stretches = splitReasoning(content);
    const joined = (wanted: boolean): string =>
      stretches
        .flatMap(({ text, isReasoning }) => (isReasoning === wanted ? text : []))
        .join("")
        .trim();
    const [thought, reply] = [`${reasoning ?? ""}\n${joined(true)}`.trim(), joined(false)];
    const isEmpty = !thought && !reply && tool_calls.length === 0;
    return [
      thought && folded("Reasoning", thought),
      reply && withCitations(reply),
      tool_calls.map(callLine),
      isEmpty && html`<p class="note">An empty reply.</p>`,
    ];
  }

  function toolTurn(turn: Turn): HtmlContent {
    const results = resultsOf(turn);
    if (results.length === 0) return paragraph(turn.content);
    return results.map(({ citation, heading, text, source }) => {
      const isOpen = (cited.has(citation) ? text : turn.content).length <= MAX_UNFOLDED;
      const link = source && linkTo && html` <a href="${linkTo(source)}">Open the passage</a>`;
      return html`<details ${isOpen && "open"}><summary dir="auto">[web:${citation}] ${excerpt(heading, 200)}${cited.has(citation) && html` <mark>cited</mark>`}</summary>
        <p class="text" dir="auto" id="${anchor}-${citation}">${excerpt(text, maxLength)}${link}</p></details>`;
    });
  }

  const renderers: Record<Turn["role"], (turn: Turn) => HtmlContent> = {
    system: ({ content }) => folded("System prompt", content),
    user: ({ content }) => [html`<small>User</small>`, paragraph(content)],
    assistant: (turn) => [html`<small>Agent</small>`, assistantTurn(turn)],
    tool: toolTurn,
  };
  return html`${messages.slice(from).map((turn) => html`<div class="turn ${turn.role}">${renderers[turn.role](turn)}</div>`)}`;
}
