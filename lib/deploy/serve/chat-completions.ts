// OpenAI's chat completions: restores the searches that clients do not send back, queues a request, and shapes the reply.

import { createHash, randomUUID } from "node:crypto";
import type { SSEStreamingApi } from "hono/streaming";
import { LRUCache } from "lru-cache";
import type { ChatCompletion, ChatCompletionChunk, ChatCompletionMessage } from "openai/resources/chat/completions";
import type { CompletionUsage } from "openai/resources/completions";
import pLimit from "p-limit";
import { type Message, message } from "../../../schemas/messages.ts";
import { stripCitationMarkers } from "../../agent/citations.ts";
import { asyncCache } from "../../util/async-cache.ts";
import {
  type AgentAnswer,
  type AnswerRequest,
  type Citation,
  type CitationSource,
  citationSourcesOf,
  citationTitle,
  countPromptTokens,
  extractCitations,
  generateAnswer,
  type SearchRecord,
  type TrainedAgent,
} from "./answer.ts";
import { ApiError } from "./api-error.ts";
import type { ChatRequest } from "./chat-request.ts";
import { StopFilter } from "./stop-sequences.ts";

const MAX_CACHED_CONVERSATIONS = 1000;
/** Earlier searches are restored only if the prompt stays within this share of agent.maxTokens. */
const MAX_HISTORY_SHARE = 0.6;
/** Proxies drop idle streams, and a queued request's stream is idle, so it is sent a comment at this interval. */
const KEEP_ALIVE_MS = 15_000;

/** A conversation as the agent sees it, with the search results that it may cite. */
interface History {
  messages: Message[];
  sources: CitationSource[];
}

/** A cache key for each prefix of the conversation. */
function prefixKeys(visible: readonly Message[]): string[] {
  const hash = createHash("sha256");
  const turns = visible.map(({ role, content }) => JSON.stringify([role, content.trim()]));
  return turns.map((turn) => hash.update(turn).copy().digest("hex"));
}

/** Strips citation markers: results are numbered from 1 again, so a copied marker would cite the wrong one. */
function withoutSearches(visible: readonly Message[]): History {
  const messages = visible.map((turn) =>
    turn.role === "assistant" ? message("assistant", stripCitationMarkers(turn.content)) : turn,
  );
  return { messages, sources: [] };
}

/**
 * Clients send back only the visible messages, but the agent was trained to see its earlier searches too. This cache
 * restores them, keyed by a hash of the conversation that the client saw.
 */
export class ConversationCache {
  private readonly histories = new LRUCache<string, History>({ max: MAX_CACHED_CONVERSATIONS });

  /** `visible` is the conversation as the client sees it, ending with the reply. */
  save(visible: readonly Message[], history: History): void {
    this.histories.set(prefixKeys(visible)[visible.length - 1], history);
  }

  restore(visible: readonly Message[]): History {
    const keys = prefixKeys(visible);
    const hit = keys.findLastIndex((key) => this.histories.has(key));
    const { messages = [], sources = [] } = hit < 0 ? {} : (this.histories.get(keys[hit]) as History);
    return { messages: [...messages, ...withoutSearches(visible.slice(hit + 1)).messages], sources };
  }
}

interface ConcurrencyLimits {
  /** How many replies may be generated at once. */
  active: number;
  waiting: number;
}

type CitedAnswer = AgentAnswer & { citations: Citation[] };
type StartReply = (listeners?: Pick<AnswerRequest, "onText" | "onReasoning" | "onSearch">) => Promise<CitedAnswer>;

export class ChatService {
  private readonly conversations = asyncCache<ConversationCache>(1);
  private readonly limit;
  private readonly inFlight = new Set<Promise<unknown>>();

  constructor(
    private readonly agent: TrainedAgent,
    private readonly capacity: ConcurrencyLimits,
  ) {
    this.limit = pLimit(capacity.active);
  }

  private historyOf({ messages }: ChatRequest, conversations: ConversationCache): History {
    const { maxTokens } = this.agent.limits;
    const plain = withoutSearches(messages);
    if (countPromptTokens(this.agent, plain.messages) >= maxTokens) {
      const reason = `The conversation fills the agent's ${maxTokens} tokens. Send fewer or shorter messages.`;
      throw new ApiError(400, "context_length_exceeded", reason, "messages");
    }
    const restored = conversations.restore(messages);
    return countPromptTokens(this.agent, restored.messages) <= MAX_HISTORY_SHARE * maxTokens ? restored : plain;
  }

  /** Makes every check that can reject the request, before a stream has sent its HTTP status. */
  async accept(request: ChatRequest, signal: AbortSignal): Promise<StartReply> {
    const purgeState = (await this.agent.purgeState?.()) ?? null;
    const conversations = await this.conversations(purgeState, async () => new ConversationCache());
    if (this.inFlight.size >= this.capacity.active + this.capacity.waiting)
      throw new ApiError(429, "rate_limit_exceeded", "Too many requests are waiting. Try again shortly.");
    const history = this.historyOf(request, conversations);
    const answerRequest: AnswerRequest = {
      messages: history.messages,
      key: [request.seed ?? randomUUID(), "answer"],
      signal,
      toolChoice: request.tool_choice === "none" ? "none" : "auto",
      // Servers refuse a top-p of 0, which asks for the likeliest token.
      temperature: request.top_p === 0 ? 0 : (request.temperature ?? undefined),
      topP: request.top_p || undefined,
      maxTokens: request.max_completion_tokens ?? request.max_tokens ?? undefined,
    };
    return async (listeners) => {
      const filter = new StopFilter(request.stop ?? [], listeners?.onText);
      const onText = listeners?.onText && ((text: string): void => filter.write(text));
      const pending = this.limit(() => generateAnswer(this.agent, { ...answerRequest, ...listeners, onText }));
      this.inFlight.add(pending);
      const answer = await pending.finally(() => this.inFlight.delete(pending));
      const { messages, searches, ending } = answer;
      if (!onText) filter.write(answer.text);
      filter.end();
      const { text, stopped } = filter;
      const sources = [...history.sources, ...citationSourcesOf(searches)];
      // Only a finished episode is cached, because a truncated one may end in half a tool call.
      if (ending === "replied") {
        const reply = message("assistant", text);
        const seen = stopped ? [...messages.slice(0, -1), reply] : messages;
        conversations.save([...request.messages, reply], { messages: seen, sources });
      }
      return { ...answer, text, ending: stopped ? "replied" : ending, citations: extractCitations(text, sources) };
    };
  }

  /** Resolves once every reply in flight has finished or failed. */
  async drain(): Promise<void> {
    await Promise.allSettled(this.inFlight);
  }
}

/** `reasoning_content` is the field of DeepSeek, SGLang and llama.cpp, which chat clients show as the model's thoughts. */
type Delta = ChatCompletionChunk.Choice.Delta &
  Pick<ChatCompletionMessage, "annotations"> & { reasoning_content?: string };
type Chunk = ChatCompletionChunk & { searches?: SearchRecord[] };

const headerOf = (model: string): Pick<ChatCompletion, "id" | "created" | "model"> => ({
  id: `chatcmpl-${randomUUID()}`,
  created: Math.floor(Date.now() / 1000),
  model,
});

const finishReason = ({ ending }: CitedAnswer): "stop" | "length" => (ending === "replied" ? "stop" : "length");

function usageOf({ usage: { read, written } }: CitedAnswer): CompletionUsage {
  return { prompt_tokens: read, completion_tokens: written, total_tokens: read + written };
}

function annotationsOf({ citations }: CitedAnswer): ChatCompletionMessage.Annotation[] {
  return citations.map(({ source, start, end }) => ({
    type: "url_citation",
    url_citation: { start_index: start, end_index: end, title: citationTitle(source), url: source.url },
  }));
}

/** `searches` is this server's extension to OpenAI's response, here and in streamed chunks. */
export function toChatCompletion(model: string, reply: CitedAnswer): ChatCompletion & { searches: SearchRecord[] } {
  const reasoning = reply.reasoning && { reasoning_content: reply.reasoning };
  const message = {
    role: "assistant",
    content: reply.text,
    ...reasoning,
    refusal: null,
    annotations: annotationsOf(reply),
  } as const;
  return {
    ...headerOf(model),
    object: "chat.completion",
    choices: [{ index: 0, message, logprobs: null, finish_reason: finishReason(reply) }],
    usage: usageOf(reply),
    searches: reply.searches,
  };
}

export async function streamCompletion(
  stream: SSEStreamingApi,
  start: StartReply,
  model: string,
  withUsage: boolean,
  toApiError: (error: unknown) => ApiError,
): Promise<void> {
  const common = { ...headerOf(model), object: "chat.completion.chunk", ...(withUsage && { usage: null }) } as const;
  const chunk = (delta: Delta, finish_reason: "stop" | "length" | null = null): Chunk => ({
    ...common,
    choices: [{ index: 0, delta, logprobs: null, finish_reason }],
  });
  const send = (event: Chunk | ApiError["body"]): Promise<void> => stream.writeSSE({ data: JSON.stringify(event) });
  const keepAlive = setInterval(() => stream.write(": waiting\n\n"), KEEP_ALIVE_MS);
  const searches: SearchRecord[] = [];
  // Writes stay in order but are not awaited, so that a slow client cannot stall the batch.
  void send({ ...chunk({ role: "assistant", content: "" }), searches });
  try {
    const reply = await start({
      onText: (content) => void send(chunk({ content })),
      onReasoning: (reasoning_content) => void send(chunk({ reasoning_content })),
      onSearch(search) {
        // Send the whole list each time, because clients that merge chunks keep only a field's last value.
        searches.push(search);
        void send({ ...chunk({}), searches });
      },
    });
    await send(chunk({ annotations: annotationsOf(reply) }));
    await send(chunk({}, finishReason(reply)));
    if (withUsage) await send({ ...common, choices: [], usage: usageOf(reply) });
    await stream.writeSSE({ data: "[DONE]" });
  } catch (error) {
    await send(toApiError(error).body);
  } finally {
    clearInterval(keepAlive);
  }
}
