// Generates one reply of the trained agent in its training harness, streaming its text and resolving its [web:N]
// citations.

import { sumBy } from "es-toolkit/math";
import type { Message } from "../../../schemas/messages.ts";
import type { AgentSettings } from "../../../schemas/settings-data.ts";
import { findCitationMarkers } from "../../agent/citations.ts";
import {
  type Agent,
  type Episode,
  runEpisodes,
  type SearchHit,
  type ToolCallOutcome,
  type Turn,
} from "../../agent/harness.ts";
import { withoutReasoning } from "../../agent/reply.ts";
import { withSystemPrompt } from "../../agent/system-prompt.ts";
import type { Sample } from "../../engine/sampling/sampler.ts";
import type { ChatFormat } from "../../policy/chat-format.ts";
import { CALL_LINES, parseAssistantTurn, type ToolCallStyle } from "../../policy/tool-text.ts";
import { Transcript } from "../../policy/transcript.ts";
import type { SearchResult, WithSearch } from "../../search/search.ts";
import type { RandomKey } from "../../util/random.ts";
import { webUrl } from "../../util/url.ts";
import type { TurnSampler } from "./batching-sampler.ts";

/** The tags that hide text from the user. */
const HIDING_TAGS = ["<tool_call>", "<think>", "</think>", "<thinking>", "</thinking>"];
/** Some chat templates end the prompt with this tag, so that the turn starts as reasoning. */
const OPEN_REASONING = /<think(?:ing)?>\s*$/;
const PROMPT_END_TOKENS = 8;
const MAY_BE_BARE_CALL = /^\s*(?:\{|<\|python_tag\|>)/;
/** A policy may call a tool that is off, so even then its text is not streamed until it is longer than notes are. */
const MAX_NOTE_CHARACTERS = 600;
/** A bound far above any tokenizer's average. */
const MAX_CHARACTERS_PER_TOKEN = 32;

export interface CitationSource extends SearchHit {
  document_id: string;
  /** The path of headings above the passage. */
  section?: string;
  /** The result's http or https URL, or else a URN with its id. */
  url: string;
}

export interface SearchRecord {
  /** The query, or null if the tool call had no valid one. */
  query: string | null;
  /** The result that `open_page` read on in. */
  opened?: number;
  results: CitationSource[];
  error: string | null;
}

export interface Citation {
  source: CitationSource;
  /** The marker's span in code points. `end` is exclusive. */
  start: number;
  end: number;
}

export interface TrainedAgent {
  chat: ChatFormat;
  limits: AgentSettings;
  /** The default for requests that set no temperature. */
  temperature: number;
  sample: TurnSampler;
  /** Opens the run's search for the duration of one reply. */
  withSearch: WithSearch;
}

export interface AnswerRequest {
  messages: readonly Message[];
  key: RandomKey;
  signal: AbortSignal;
  temperature?: number;
  /** The limit on generated tokens over all the reply's turns, tool calls included. It replaces a turn's limit. */
  maxTokens?: number;
  /** `none` sets the budget to 0, which is how training forbids the tools. */
  toolChoice?: "auto" | "none";
  onText?(text: string): void;
  onSearch?(search: SearchRecord): void;
}

export interface AgentAnswer extends Pick<Episode, "messages" | "ending"> {
  text: string;
  searches: SearchRecord[];
  /** Each token of the trajectory counts once, as either prompt (`read`) or completion (`written`). */
  usage: { read: number; written: number };
}

/** A client makes a link of the URL, so a provider's `javascript:` or `file:` one is not passed on. */
export function citationSourceOf(hit: SearchHit, { documentId, section, url }: SearchResult): CitationSource {
  const address = webUrl(url) ?? `urn:hopsmith:document:${encodeURIComponent(documentId)}`;
  return { ...hit, document_id: documentId, section, url: address };
}

export const citationTitle = ({ title, section }: CitationSource): string =>
  [title, section].filter(Boolean).join(" > ");

function toSearchRecord(outcome: ToolCallOutcome): SearchRecord {
  if ("error" in outcome) return { query: outcome.query, opened: outcome.opened, results: [], error: outcome.error };
  const results = outcome.hits.map((hit, rank) => citationSourceOf(hit, outcome.results[rank]));
  return { query: outcome.query, opened: outcome.opened, results, error: null };
}

export const citationSourcesOf = (searches: readonly SearchRecord[]): CitationSource[] =>
  searches.flatMap(({ results }) => results);

/** Gives a citation for each search result that a marker names, and ignores numbers that match none. */
export function extractCitations(text: string, sources: readonly CitationSource[]): Citation[] {
  return findCitationMarkers(text).flatMap((marker) => {
    const start = [...text.slice(0, marker.start)].length;
    const cited = marker.numbers.flatMap((number) => sources.find(({ citation }) => citation === number) ?? []);
    return cited.map((source) => ({ source, start, end: start + marker.end - marker.start }));
  });
}

/** The prefix of an unfinished turn that is sure to be content and not a tool call, however the turn continues. */
function stablePrefix(text: string, style: ToolCallStyle): string {
  if (style === "bare" && MAY_BE_BARE_CALL.test(text)) return "";
  // A character's bytes may span several tokens, so hold back an incomplete one.
  const decoded = text.replace(/\uFFFD+$/, "");
  const tag = decoded.lastIndexOf("<");
  const isPartOfTag = (whole: string): boolean => whole.slice(0, -1).startsWith(decoded.slice(tag).toLowerCase());
  const mayOpenTag = tag >= 0 && HIDING_TAGS.some(isPartOfTag);
  const line = decoded.lastIndexOf("\n") + 1;
  const mayOpenLine = style === "lines" && CALL_LINES.some(({ label }) => label.startsWith(decoded.slice(line)));
  const end = Math.min(mayOpenTag ? tag : Infinity, mayOpenLine ? line : Infinity);
  return parseAssistantTurn(decoded.slice(0, end), style).content;
}

/** Streams the agent's text without tool calls, notes or reasoning. Sent text is final, so ambiguous text is held back. */
export class TextStreamer {
  /** The text of all turns so far, separated by blank lines. */
  text = "";
  private turnText = "";

  constructor(
    private readonly style: ToolCallStyle,
    private readonly onText?: (text: string) => void,
    private readonly maxNoteCharacters = 0,
  ) {}

  private extendTo(turn: string): void {
    const content = withoutReasoning(turn);
    // A closing tag that nothing opened turns sent text into reasoning. What follows it must still be sent whole.
    if (!content.startsWith(this.turnText) && /<\/think/i.test(turn)) this.turnText = "";
    if (content.length <= this.turnText.length) return;
    const delta = (this.text && !this.turnText ? "\n\n" : "") + content.slice(this.turnText.length);
    this.turnText = content;
    this.text += delta;
    this.onText?.(delta);
  }

  update(unfinishedTurn: string): void {
    const stable = stablePrefix(unfinishedTurn, this.style);
    if (withoutReasoning(stable).length >= this.maxNoteCharacters) this.extendTo(stable);
  }

  endTurn(content: string, isNote = false): void {
    if (!isNote) this.extendTo(content);
    this.turnText = "";
  }
}

/** Returns Infinity for a prompt that is plainly too long, because tokenizing it would block other requests. */
export function countPromptTokens({ chat, limits }: TrainedAgent, messages: readonly Message[]): number {
  const characters = sumBy(messages, ({ content }) => content.length + 1);
  if (characters > limits.maxTokens * MAX_CHARACTERS_PER_TOKEN || messages.length > limits.maxTokens) return Infinity;
  return chat.encode(chat.prompt(withSystemPrompt(messages, limits))).length;
}

export async function generateAnswer(trained: TrainedAgent, request: AnswerRequest): Promise<AgentAnswer> {
  const { chat } = trained;
  const limits = request.toolChoice === "none" ? { ...trained.limits, budget: 0 } : trained.limits;
  const { key, signal, temperature = trained.temperature, maxTokens: allowance } = request;
  const transcript = new Transcript(chat);
  const streamer = new TextStreamer(chat.callStyle, request.onText, MAX_NOTE_CHARACTERS);
  const searches: SearchRecord[] = [];
  const usage = { read: 0, written: 0 };

  async function nextTurn({ messages, toolCalls }: Episode): Promise<Turn> {
    signal.throwIfAborted();
    const context = transcript.contextFor(messages);
    usage.read = Math.max(usage.read, context.length - usage.written);
    const turnTokens = allowance === undefined ? limits.maxTurnTokens : allowance - usage.written;
    const maxTokens = Math.min(turnTokens, limits.maxTokens - context.length);
    const opening = OPEN_REASONING.exec(chat.decode(context.slice(-PROMPT_END_TOKENS)))?.[0] ?? "";
    // Only a later call shows that a turn's text is a note, so a turn that may still make one is sent when it ends.
    const streams = request.onText && toolCalls >= limits.budget;
    let sample: Sample = { tokens: [], logProbabilities: [] };
    for await (sample of trained.sample({ context, key, maxTokens, temperature })) {
      signal.throwIfAborted();
      if (streams)
        streamer.update(opening + chat.decode(sample.tokens.filter((token) => !chat.stopTokens.includes(token))));
    }
    usage.written += sample.tokens.length;
    const turn = transcript.record(sample.tokens, sample.logProbabilities);
    streamer.endTurn(turn.cutOff ? opening + turn.content : turn.content, turn.toolCalls.length > 0);
    return turn;
  }

  const agent: Agent = {
    nextTurns: (episodes) => Promise.all(episodes.map(nextTurn)),
    onCall(outcome: ToolCallOutcome): void {
      const search = toSearchRecord(outcome);
      searches.push(search);
      request.onSearch?.(search);
    },
  };
  const [{ messages, ending }] = await trained.withSearch(signal, (search) =>
    runEpisodes(agent, [request.messages], search, limits),
  );
  return { text: streamer.text, searches, usage, messages, ending };
}
