// The chat completions API, which every OpenAI-compatible server has.
import { pickBy } from "es-toolkit/object";
import { z } from "zod";
import type { Api, Completion, CompletionRequest } from "./completion.ts";
import type { Endpoint } from "./endpoint.ts";
import { toChatMessages } from "./request-format.ts";

const Call = z.object({
  id: z.string().nullish().catch(undefined),
  function: z.object({ name: z.string(), arguments: z.json() }),
  /** Gemini's thought signature. */
  extra_content: z.unknown().optional(),
});
const Reply = z.looseObject({
  content: z.union([z.string(), z.array(z.object({ type: z.string(), text: z.string().optional() }))]).nullish(),
  refusal: z.string().nullish(),
  tool_calls: z.array(Call).nullish(),
});
const Body = z.object({
  choices: z
    .array(z.object({ finish_reason: z.string().nullish(), message: Reply.nullish(), error: z.unknown().optional() }))
    .min(1),
});

/** A message's state at DeepSeek and llama.cpp, at vLLM and Ollama, at OpenRouter, and at Gemini. */
const STATE_FIELDS = ["reasoning_content", "reasoning", "reasoning_details", "extra_content"];

function endingOf(reason: string): Completion["ending"] {
  if (/^(error|abort|aborted|insufficient_system_resource)$/.test(reason)) return "failed";
  if (/^(length|model_context_window_exceeded)$/.test(reason)) return "length";
  // Gemini adds the filter's name.
  return /^(content_filter|refusal)/.test(reason) ? "refused" : "finished";
}

function read(body: unknown): Completion | undefined {
  const choice = Body.safeParse(body).data?.choices[0];
  const ending = choice?.error ? "failed" : endingOf(choice?.finish_reason ?? "");
  if (!choice || (!choice.message && ending === "finished")) return undefined;
  const { content, refusal, tool_calls, ...rest } = choice.message ?? {};
  const parts = Array.isArray(content) ? content : [{ type: "text", text: content }];
  const message = pickBy(rest as Record<string, unknown>, (value, field) => !!value && STATE_FIELDS.includes(field));
  const calls = (tool_calls ?? []).map(({ id, extra_content }) => ({ id, extra_content }));
  const hasReasoning = Object.keys(message).length > 0;
  return {
    text: parts.map(({ type, text }) => (type === "text" ? (text ?? "") : "")).join(""),
    toolCalls: (tool_calls ?? []).map(({ function: { name, arguments: args } }) => ({
      name,
      arguments: typeof args === "string" ? args : JSON.stringify(args),
    })),
    ending,
    refusal,
    hasReasoning,
    reasoning: [message.reasoning_content, message.reasoning].find((text) => typeof text === "string"),
    state: hasReasoning || calls.some((call) => call.extra_content) ? { api: "chat", message, calls } : undefined,
  };
}

/** Gives each turn its state back. Its calls then keep the provider's ids, which the state may refer to. */
function messagesWithState({ preset: { placeholder } }: Endpoint, { messages, states }: CompletionRequest): object[] {
  const providerIds = new Map<string, string>();
  return toChatMessages(messages).map((sent, index) => {
    if (sent.role === "tool") return { ...sent, tool_call_id: providerIds.get(sent.tool_call_id) ?? sent.tool_call_id };
    if (sent.role !== "assistant") return sent;
    const stored = states?.get(messages[index]);
    const state = stored?.api === "chat" ? stored : undefined;
    const tool_calls = sent.tool_calls?.map((call, position) => {
      if (!state) return { ...call, ...placeholder?.call };
      const { id, extra_content } = state.calls[position];
      if (id && ![...providerIds.values()].includes(id)) providerIds.set(call.id, id);
      return { ...call, id: providerIds.get(call.id) ?? call.id, extra_content };
    });
    return { ...sent, ...placeholder?.message, ...state?.message, tool_calls };
  });
}

export const chat: Api = {
  path: "/chat/completions",
  noun: "a chat completion with a choice",
  read,
  toBody(endpoint, request) {
    const { tools, format, temperature, seed, maxTokens } = request;
    const { type, ...json_schema } = format ?? {};
    return {
      model: endpoint.model,
      messages: messagesWithState(endpoint, request),
      ...tools,
      response_format: type === "json_schema" ? { type, json_schema } : format,
      temperature,
      seed,
      ...endpoint.body,
      [endpoint.tokenLimitField]: maxTokens,
    };
  },
};
