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
import { withSystemPrompt } from "../../agent/system-prompt.ts";
import type { Sample } from "../../engine/sampling/sampler.ts";
import type { ChatFormat } from "../../policy/chat-format.ts";
import { Transcript } from "../../policy/transcript.ts";
import type { SearchResult, WithSearch } from "../../search/search.ts";
import type { RandomKey } from "../../util/random.ts";
import { webUrl } from "../../util/url.ts";
import type { TurnSampler } from "./batching-sampler.ts";
import { type TextListeners, TurnStreamer } from "./turn-streamer.ts";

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
  /** Changes with each purge, after which the results of earlier searches may not be used again. */
  purgeState?(): Promise<string>;
}

export interface AnswerRequest extends TextListeners {
  messages: readonly Message[];
  key: RandomKey;
  signal: AbortSignal;
  temperature?: number;
  topP?: number;
  /** The limit on generated tokens over all the reply's turns, tool calls included. It replaces a turn's limit. */
  maxTokens?: number;
  /** `none` sets the budget to 0, which is how training forbids the tools. */
  toolChoice?: "auto" | "none";
  onSearch?(search: SearchRecord): void;
}

export interface AgentAnswer extends Pick<Episode, "messages" | "ending"> {
  text: string;
  /** The thoughts of all turns, or an empty string. */
  reasoning: string;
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

/** Returns Infinity for a prompt that is plainly too long, because tokenizing it would block other requests. */
export function countPromptTokens({ chat, limits }: TrainedAgent, messages: readonly Message[]): number {
  const characters = sumBy(messages, ({ content }) => content.length + 1);
  if (characters > limits.maxTokens * MAX_CHARACTERS_PER_TOKEN || messages.length > limits.maxTokens) return Infinity;
  return chat.render(withSystemPrompt(messages, limits)).length;
}

export async function generateAnswer(trained: TrainedAgent, request: AnswerRequest): Promise<AgentAnswer> {
  const { chat } = trained;
  const limits = request.toolChoice === "none" ? { ...trained.limits, budget: 0 } : trained.limits;
  const { key, signal, temperature = trained.temperature, maxTokens: allowance } = request;
  const transcript = new Transcript(chat);
  const streamer = new TurnStreamer(chat.callStyle, request);
  const searches: SearchRecord[] = [];
  const usage = { read: 0, written: 0 };

  async function nextTurn({ messages, toolCalls }: Episode): Promise<Turn> {
    signal.throwIfAborted();
    const context = transcript.contextFor(messages);
    usage.read = Math.max(usage.read, context.length - usage.written);
    const turnTokens = allowance === undefined ? limits.maxTurnTokens : allowance - usage.written;
    const maxTokens = Math.min(turnTokens, limits.maxTokens - context.length);
    let sample: Sample = { tokens: [], logProbabilities: [] };
    for await (sample of trained.sample({ context, key, maxTokens, temperature, topP: request.topP })) {
      signal.throwIfAborted();
      if (request.onText && !chat.mayBeThought(sample.tokens))
        streamer.update(chat.turnText(sample.tokens), toolCalls < limits.budget);
    }
    usage.written += sample.tokens.length;
    const turn = transcript.record(sample.tokens, sample.logProbabilities);
    streamer.endTurn(turn);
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
  return { text: streamer.reply.text, reasoning: streamer.reasoning.text, searches, usage, messages, ending };
}
