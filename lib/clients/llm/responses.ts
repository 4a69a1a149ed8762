// OpenAI's Responses API, the only one on which its reasoning models take tools. Nothing is stored at the provider, so
// each request carries the whole conversation, with the encrypted reasoning of earlier turns.
import { z } from "zod";
import type { Api, Completion, CompletionRequest } from "./completion.ts";
import { reasonsAtOpenAi } from "./providers.ts";
import { toChatMessages } from "./request-format.ts";

const Body = z.object({
  status: z.string().nullish(),
  incomplete_details: z.object({ reason: z.string().nullish() }).nullish(),
  output: z.array(z.looseObject({ type: z.string() })),
});
const OutputMessage = z.object({
  type: z.literal("message"),
  phase: z.string().nullish(),
  content: z.array(z.object({ text: z.string().optional(), refusal: z.string().optional() })),
});
/** Servers of open models give the reasoning itself. OpenAI gives only a summary, which is no thought to imitate. */
const OpenReasoning = z.object({ type: z.literal("reasoning"), content: z.array(z.object({ text: z.string() })) });
const FunctionCall = z.object({
  type: z.literal("function_call"),
  call_id: z.string(),
  name: z.string(),
  arguments: z.string(),
});

const itemsOf = <Item>(schema: z.ZodType<Item>, items: readonly unknown[]): Item[] =>
  items.flatMap((item) => schema.safeParse(item).data ?? []);

function endingOf({ status, incomplete_details }: z.infer<typeof Body>): Completion["ending"] {
  if (!status || status === "completed") return "finished";
  if (incomplete_details?.reason === "max_output_tokens") return "length";
  return incomplete_details?.reason === "content_filter" ? "refused" : "failed";
}

function read(body: unknown): Completion | undefined {
  const response = Body.safeParse(body).data;
  if (!response) return undefined;
  const { output } = response;
  const messages = itemsOf(OutputMessage, output);
  const final = messages.filter(({ phase }) => phase !== "commentary");
  const parts = (final.length > 0 ? final : messages).flatMap(({ content }) => content);
  const reasoning = output.filter(({ type }) => type === "reasoning");
  return {
    text: parts.map(({ text }) => text ?? "").join(""),
    toolCalls: itemsOf(FunctionCall, output).map((call) => ({ name: call.name, arguments: call.arguments })),
    ending: endingOf(response),
    refusal: parts.find(({ refusal }) => refusal)?.refusal,
    hasReasoning: reasoning.length > 0,
    reasoning: itemsOf(OpenReasoning, output)
      .flatMap(({ content }) => content.map(({ text }) => text))
      .join("\n\n"),
    // Reasoning with no content refers to a stored response, and there is none.
    state: reasoning.every((item) => item.encrypted_content) ? { api: "responses", items: output } : undefined,
  };
}

/** A turn with state goes back exactly as it came. Results are paired with calls by order. */
function toInput({ messages, states }: CompletionRequest): object[] {
  let unanswered: string[] = [];
  return toChatMessages(messages).flatMap((sent, index): object[] => {
    const { role, content } = messages[index];
    if (role === "tool") return [{ type: "function_call_output", call_id: unanswered.shift(), output: content }];
    if (sent.role !== "assistant") return [{ role, content }];
    const state = states?.get(messages[index]);
    const calls = (sent.tool_calls ?? []).flatMap((call) =>
      call.type === "function" ? { type: "function_call", call_id: call.id, ...call.function } : [],
    );
    const items = state?.api === "responses" ? state.items : [...(content ? [{ role, content }] : []), ...calls];
    unanswered = itemsOf(FunctionCall, items).map(({ call_id }) => call_id);
    return items;
  });
}

export const responses: Api = {
  path: "/responses",
  noun: "a response with an output",
  read,
  toBody({ model, body }, request) {
    const { tools, format, temperature, maxTokens } = request;
    // `body` may use the names that chat completions have for two fields.
    const { reasoning_effort: effort, verbosity, text, ...extra } = body;
    return {
      model,
      input: toInput(request),
      // This API takes a tool as strict unless told otherwise, and would then require its optional arguments.
      tools: tools?.tools.map((tool) => ({ type: tool.type, ...tool.function, strict: false })),
      tool_choice: tools?.tool_choice,
      text: format || verbosity || text ? { verbosity, ...(text as object), format } : undefined,
      reasoning: effort && { effort },
      include: tools && reasonsAtOpenAi(model) ? ["reasoning.encrypted_content"] : undefined,
      temperature,
      store: false,
      ...extra,
      max_output_tokens: maxTokens,
    };
  },
};
