// The agent loop of turns and tool calls, which solvers, SFT annotation, RL rollouts and evaluation all use.
import { type Message, message, type Source, type ToolCall, withReasoning } from "../../schemas/messages.ts";
import type { RolloutRow } from "../../schemas/records.ts";
import type { AgentSettings, PromptFormat } from "../../schemas/settings-data.ts";
import { isProviderFailure, type Search, type SearchResult } from "../search/search.ts";
import { parseCitations } from "./citations.ts";
import { openPage, type ShownPassage, searchWeb, type ToolContext, type View } from "./run-tool.ts";
import { type PromptSettings, withSystemPrompt } from "./system-prompt.ts";
import { parseToolCall, type ToolSpec, toolsOf } from "./tool.ts";

/** A result as the agent sees it. */
export interface SearchHit {
  citation: number;
  title: string;
  snippet: string;
}

export interface Episode {
  /** The episode's index among the conversations that were started together. */
  index: number;
  messages: Message[];
  /** The hits of each tool call, which are empty if the call failed. */
  hits: SearchHit[][];
  toolCalls: number;
  toolFailures: number;
  badCalls: number;
  ending: RolloutRow["ending"];
}

export interface Turn {
  /** The thought before the turn. It is stored, but never searched for calls, graded or shown as the reply. */
  reasoning?: string;
  /** The reply, or else the notes before the calls. */
  content: string;
  toolCalls: ToolCall[];
  /** Whether the token limit truncated the turn, which also ends the episode. */
  cutOff: boolean;
}

/** A search has a `query`, and `open_page` the number that it `opened`. A call that cannot be read has neither. */
interface CallRequest {
  query: string | null;
  opened?: number;
}

/** Each hit is an excerpt of the result at the same index. */
export type ToolCallOutcome = CallRequest & ({ hits: SearchHit[]; results: SearchResult[] } | { error: string });

export interface Agent {
  /** Returns one turn for each active episode, in lockstep. `tools` are those on offer, by default all. */
  nextTurns(episodes: readonly Episode[], tools?: readonly ToolSpec[]): Promise<Turn[]>;
  onCall?(outcome: ToolCallOutcome): void;
}

export type HarnessSettings = PromptSettings & View & Pick<AgentSettings, "maxQueryCharacters" | "spareTurns">;

/** One search for all conversations, or one for each. */
export type Searches = Search | Search[];

/** Results are numbered through the whole conversation, so that an earlier citation keeps its meaning. */
function lastCitation(messages: readonly Message[]): number {
  const results = messages.filter(({ role }) => role === "tool");
  // An imported result has no sources, and only its text shows which numbers it took.
  const numbers = results.flatMap(
    ({ sources, content }) => sources?.map((one) => one.citation) ?? parseCitations(content),
  );
  return numbers.reduce((last, number) => Math.max(last, number), 0);
}

const BUDGET_SPENT = "no searches are left";
const formatError = (error: string): string => `Error: ${error}.`;

export function countOverBudgetCalls(messages: readonly Message[]): number {
  return toolResultsOf({ messages }).filter((result) => result === formatError(BUDGET_SPENT)).length;
}

/** A call's outcome before its results are numbered. */
type ExecutedCall = CallRequest & ({ shown: ShownPassage[] } | { error: string });

/** Counts the call before it first awaits, so that calls spend the budget in the order in which they were started. */
async function executeCall(
  episode: Episode,
  call: ToolCall,
  context: ToolContext,
  settings: HarnessSettings,
): Promise<ExecutedCall> {
  episode.toolCalls++;
  const input = episode.toolCalls > settings.budget ? { error: BUDGET_SPENT } : parseToolCall(call, settings);
  if ("error" in input) {
    episode.badCalls++;
    return { query: null, ...input };
  }
  const request = "query" in input ? input : { query: null, opened: input.result };
  try {
    const shown = await ("query" in input ? searchWeb.call(input, context) : openPage.call(input, context));
    if (!("error" in shown)) return { ...request, shown };
    episode.badCalls++;
    return { ...request, ...shown };
  } catch (error) {
    if (!isProviderFailure(error)) throw error;
    episode.toolFailures++;
    return { ...request, error: "the search failed" };
  }
}

function toSource({ passage, from, to }: ShownPassage, citation: number): Source {
  const { documentId, title, section, url } = passage;
  const place = { section: section || null, url: url ?? null };
  return { citation, document_id: documentId, title, ...place, shown_from: from, shown_to: to };
}

function formatResult({ citation, title, section }: Source, text: string, format?: PromptFormat): string {
  const heading = section && section !== title && format !== "legacy" ? `${title} > ${section}` : title;
  // Code and tables must start on a line of their own.
  return `[web:${citation}] ${heading}:${text.includes("\n") ? "\n" : " "}${text}`;
}

/** Adds the call's tool message to the episode. */
function recordCall(episode: Episode, call: ExecutedCall, { format = "full" }: HarnessSettings): ToolCallOutcome {
  if ("error" in call) {
    episode.hits.push([]);
    episode.messages.push({ ...message("tool", formatError(call.error)), sources: [] });
    return call;
  }
  const { shown, ...request } = call;
  const cited = lastCitation(episode.messages);
  const sources = shown.map((one, rank) => toSource(one, cited + rank + 1));
  const results = sources.map((source, rank) => formatResult(source, shown[rank].text, format));
  const { nothingFound } = request.query === null ? openPage : searchWeb;
  const content = results.join(format === "full" ? "\n\n" : "\n") || nothingFound;
  const hits = sources.map(({ citation, title }, rank) => ({ citation, title, snippet: shown[rank].text }));
  episode.hits.push(hits);
  episode.messages.push({ ...message("tool", content), sources });
  return { ...request, hits, results: shown.map(({ passage }) => passage) };
}

export async function runEpisodes(
  agent: Agent,
  conversations: readonly (readonly Message[])[],
  searches: Searches,
  settings: HarnessSettings,
): Promise<Episode[]> {
  const episodes = conversations.map(
    (conversation, index): Episode => ({
      index,
      messages: withSystemPrompt(conversation, settings),
      hits: [],
      toolCalls: 0,
      toolFailures: 0,
      badCalls: 0,
      ending: "turn_limit",
    }),
  );
  const retrieved = episodes.map(() => new Map<number, SearchResult>());
  let active = episodes;
  for (let round = 0; round < settings.budget + settings.spareTurns && active.length > 0; round++) {
    const turns = await agent.nextTurns(active, toolsOf(settings.format));
    const started = turns.flatMap(({ reasoning, content, toolCalls, cutOff }, index) => {
      const episode = active[index];
      episode.messages.push(withReasoning(message("assistant", content, toolCalls), reasoning));
      if (cutOff) episode.ending = "token_limit";
      else if (toolCalls.length === 0) episode.ending = "replied";
      const search = Array.isArray(searches) ? searches[episode.index] : searches;
      const context = { search, view: settings, messages: episode.messages, retrieved: retrieved[episode.index] };
      return (cutOff ? [] : toolCalls).map(async (call) => ({
        episode,
        executed: await executeCall(episode, call, context, settings),
      }));
    });
    // A round's searches run at once, and are recorded in the order of their calls, whichever finishes first.
    for (const { episode, executed } of await Promise.all(started)) {
      const outcome = recordCall(episode, executed, settings);
      if ("hits" in outcome)
        for (const [rank, hit] of outcome.hits.entries())
          retrieved[episode.index].set(hit.citation, outcome.results[rank]);
      agent.onCall?.(outcome);
    }
    active = active.filter(({ ending }) => ending === "turn_limit");
  }
  return episodes;
}

/** Returns the agent's reply, or an empty string if it made none. The notes before a call are no reply. */
export function finalReply(messages: readonly Message[]): string {
  const last = messages.at(-1);
  return last?.role === "assistant" && last.tool_calls.length === 0 ? last.content : "";
}

export const toolResultsOf = ({ messages }: { messages: readonly Message[] }): string[] =>
  messages.filter(({ role }) => role === "tool").map(({ content }) => content);
