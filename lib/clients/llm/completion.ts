// What the two APIs have in common: a request, a completion, its token counts, and the checks that make it a reply.

import { sum } from "es-toolkit/math";
import { z } from "zod";
import { InputError, NoUsableReplyError } from "../../../schemas/errors.ts";
import type { Message, ToolCall } from "../../../schemas/messages.ts";
import { tryParseJson } from "../../util/json.ts";
import { RetryableError, type TokenUsage } from "../calls/calls.ts";
import { contextHint, type Endpoint, tokenLimitField, tokenLimitFieldHint } from "./endpoint.ts";
import type { JsonSchema } from "./request-format.ts";

/** What a provider wants back with a turn, such as its encrypted reasoning. It is kept only in the response cache. */
export type ProviderState =
  | { api: "chat"; message: Record<string, unknown>; calls: { id?: string | null; extra_content?: unknown }[] }
  | { api: "responses"; items: Record<string, unknown>[] };

export interface OfferedTools {
  tools: readonly { type: "function"; function: { name: string; description?: string; parameters?: object } }[];
  tool_choice: "auto" | "none";
}

export interface CompletionRequest {
  messages: readonly Message[];
  states?: ReadonlyMap<Message, ProviderState>;
  tools?: OfferedTools;
  format?: { type: "json_object" } | { type: "json_schema"; name: string; strict: true; schema: JsonSchema };
  temperature?: number;
  seed?: number;
  maxTokens: number;
}

export interface Completion {
  text: string;
  toolCalls: ToolCall[];
  /** `failed` is a reply that the provider broke off for its own reasons. */
  ending: "finished" | "length" | "refused" | "failed";
  refusal?: string | null;
  hasReasoning: boolean;
  /** The reasoning, where the provider gives it as text beside the reply. */
  reasoning?: string;
  state?: ProviderState;
}

export interface Api {
  path: string;
  /** What a reply is called in an error message. */
  noun: string;
  toBody(endpoint: Endpoint, request: CompletionRequest): Record<string, unknown>;
  /** Trusts nothing about the body's shape, and returns undefined if it is not this API's. */
  read(body: unknown): Completion | undefined;
}

export interface ModelReply {
  reasoning?: string;
  content: string;
  toolCalls: ToolCall[];
  /** The token counts that the server reported. */
  usage?: TokenUsage;
  state?: ProviderState;
}

const tokens = z.int().min(0);
const optionalTokens = tokens.nullish().catch(undefined);
const CacheCounts = z.object({ cached_tokens: optionalTokens, cache_write_tokens: optionalTokens });
const cacheCounts = CacheCounts.nullish().catch(undefined);
const ChatUsage = z.object({
  prompt_tokens: tokens.min(1),
  completion_tokens: tokens,
  total_tokens: tokens.nullish(),
  prompt_tokens_details: cacheCounts,
  /** DeepSeek's count of cache reads. */
  prompt_cache_hit_tokens: optionalTokens,
  /** Anthropic's count of cache writes, as gateways pass it on. */
  cache_creation_input_tokens: optionalTokens,
  /** What OpenRouter charged. */
  cost: z.number().min(0).optional().catch(undefined),
});
type ChatUsage = z.infer<typeof ChatUsage>;
const ResponsesUsage = z
  .object({ input_tokens: tokens.min(1), output_tokens: tokens, input_tokens_details: cacheCounts })
  .transform(
    (usage): ChatUsage => ({
      prompt_tokens: usage.input_tokens,
      completion_tokens: usage.output_tokens,
      prompt_tokens_details: usage.input_tokens_details,
    }),
  );
const WithUsage = z.object({ usage: z.union([ChatUsage, ResponsesUsage]) });

/** An allowance for the tokens that a chat template adds around the messages. */
const TEMPLATE_TOKENS = 256;
/** No server has a shorter context, so a lower prompt count is a placeholder and not a sign of truncation. */
const MIN_CONTEXT_TOKENS = 256;

/** Returns an upper bound on a request's usage: a token is at least one byte, and all may be written to a cache. */
export function maxUsageOf(body: object, maxTokens: number): TokenUsage {
  const inputTokens = Buffer.byteLength(JSON.stringify(body)) + TEMPLATE_TOKENS;
  return { inputTokens, cacheWriteTokens: inputTokens, outputTokens: maxTokens };
}

export function usageOf(body: unknown, { provider }: Endpoint): TokenUsage | undefined {
  const usage = WithUsage.safeParse(body).data?.usage;
  if (!usage) return undefined;
  const { prompt_tokens: inputTokens, prompt_tokens_details: details } = usage;
  const cacheWriteTokens = details?.cache_write_tokens ?? usage.cache_creation_input_tokens;
  const cacheReadTokens = details?.cached_tokens ?? usage.prompt_cache_hit_tokens;
  return {
    inputTokens,
    // Some servers count reasoning only in the total, and bill it as output.
    outputTokens: Math.max(usage.completion_tokens, (usage.total_tokens ?? 0) - inputTokens),
    ...(cacheReadTokens && { cacheReadTokens }),
    ...(cacheWriteTokens && { cacheWriteTokens }),
    ...(provider === "openrouter" && usage.cost && { billedUsd: usage.cost }),
  };
}

/** Detects a server that silently ignores the token limit or truncates the prompt. */
export function checkTokenCounts(body: unknown, endpoint: Endpoint, { messages, maxTokens }: CompletionRequest): void {
  const usage = WithUsage.safeParse(body).data?.usage;
  if (!usage) return;
  if (usage.completion_tokens > 1.1 * maxTokens + 16) {
    throw new InputError(
      `The endpoint ${endpoint.name} ignores ${tokenLimitField(endpoint)}: it wrote ${usage.completion_tokens} tokens under a limit of ${maxTokens}. ${tokenLimitFieldHint(endpoint)}, then resume the run.`,
    );
  }
  const words = sum(messages.map(({ content }) => content.match(/\S+/g)?.length ?? 0));
  if (usage.prompt_tokens >= MIN_CONTEXT_TOKENS && usage.prompt_tokens < 0.9 * words) {
    const truncated = `The endpoint ${endpoint.name} cut the prompt: it read ${usage.prompt_tokens} tokens of ${words} words.`;
    throw new NoUsableReplyError("prompt_too_long", `${truncated} ${contextHint(endpoint)}.`);
  }
}

/** Some chat templates open the think tag in the prompt, so the reply may only close it. */
function separateThought(text: string): { thought: string; content: string } {
  // A tag inside valid JSON is quoted text, not reasoning.
  const isJson = tryParseJson(text) !== undefined;
  const tagged = (!isJson && /^.*?<\/think(ing)?>|^\s*<think(ing)?>.*/s.exec(text)?.[0]) || "";
  return { thought: tagged.replace(/<\/?think(ing)?>/g, "").trim(), content: text.slice(tagged.length).trim() };
}

export class CutOff extends NoUsableReplyError {
  constructor(
    readonly content: string,
    raw = content,
    readonly usage?: TokenUsage,
  ) {
    const message = "The reply was cut off at the token limit. Raise teacher.maxTokens, or the server's context.";
    super("cut_off", message, raw);
  }
}

/**
 * Throws for a reply that is truncated or broken off and, unless `lenient`, for a refusal or an empty one. An error
 * holds only the reply's text, since it goes into `rejects`, where a provider's state must not.
 */
export function toReply(completion: Completion, usage: TokenUsage | undefined, lenient = false): ModelReply {
  const { text, toolCalls, ending, refusal, hasReasoning, state } = completion;
  const { thought, content } = separateThought(text);
  const reasoning = completion.reasoning?.trim() || thought || undefined;
  if (ending === "failed") throw new RetryableError("the provider broke off its reply", null, "lost");
  if (ending === "length") throw new CutOff(content, text, usage);
  if (ending === "refused" || refusal) {
    if (lenient) return { content: refusal ?? "", toolCalls: [], usage };
    throw new NoUsableReplyError("invalid_reply", "The model or its filter refused to reply.", refusal ?? text);
  }
  if (content || toolCalls.length > 0 || lenient) return { reasoning, content, toolCalls, usage, state };
  const fault = text.trim() || hasReasoning ? "The reply is only reasoning." : "The reply is empty.";
  throw new NoUsableReplyError("invalid_reply", fault, text);
}
