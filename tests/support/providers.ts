// Stand-ins for the model providers. Each is a dialect around a model that speaks plain chat completions: it refuses
// what the provider's documents and public error reports say that it refuses, and adds the state that it wants back.
import type { ProviderName } from "../../schemas/settings-models.ts";
import { type ChatBody, probeReply, type ServerReply, startModelServer, toResponse } from "./model-server.ts";

/** Begins every piece of state, so that a test can search for leaks. */
export const STATE_MARK = "PROVIDER-STATE";
export const PROVIDER_KEY = "key-of-the-stand-in-provider";

const stateFor = (id: string) => `${STATE_MARK}-${id}`;
const callTurns = ({ messages }) => messages.filter(({ tool_calls }) => tool_calls?.length);
const formatHas = (body, keyword: RegExp) => keyword.test(JSON.stringify(body.response_format ?? {}));
const BOUNDS = /"(maxItems|minimum|maximum|exclusiveM\w+)":|"minItems":([2-9]|\d\d)/;
const isOwn = ({ id }) => id.startsWith("own_");

interface Dialect {
  /** Returns the provider's reason to answer 400, if it has one. */
  refuses(body): string | false | undefined;
  addState?(message): void;
  /** The field in which every reply has its reasoning as text. */
  reasoningField?: string;
  needsKey?: true;
}

const OPENAI: Dialect = {
  needsKey: true,
  refuses: (body) =>
    ("temperature" in body && "Unsupported parameter: 'temperature' is not supported with this model.") ||
    (body.messages && body.tools && "Function tools are not supported in /v1/chat/completions. Use /v1/responses.") ||
    (body.input && ["seed", "max_tokens", "response_format"].some((field) => field in body) && "Unknown parameter.") ||
    (body.input && body.store !== false && "Unsupported value: this stand-in stores nothing.") ||
    (body.input?.some(
      ({ type, call_id }, index) =>
        type === "function_call" &&
        isOwn({ id: call_id }) &&
        body.input[index - 1].type !== "function_call" &&
        body.input[index - 1].encrypted_content !== stateFor(call_id),
    ) &&
      "Unsupported value: a function_call was provided without its required reasoning item."),
};

const DIALECTS: Record<ProviderName, Dialect> = {
  openai: OPENAI,
  azure: OPENAI,
  anthropic: {
    needsKey: true,
    refuses: (body) =>
      ("temperature" in body && "`temperature` is deprecated for this model.") ||
      (formatHas(body, BOUNDS) && "response_format: a bound is not supported.") ||
      (body.response_format?.type === "json_object" && "response_format.type: Input should be 'json_schema'"),
  },
  gemini: {
    needsKey: true,
    refuses: (body) =>
      ("seed" in body && 'Invalid JSON payload received. Unknown name "seed": Cannot find field.') ||
      (callTurns(body).some(
        ({ tool_calls: [call] }) =>
          call.extra_content?.google.thought_signature !==
          (isOwn(call) ? stateFor(call.id) : "skip_thought_signature_validator"),
      ) &&
        "Function call is missing a thought_signature in functionCall parts."),
    addState({ tool_calls: [call] }) {
      call.extra_content = { google: { thought_signature: stateFor(call.id) } };
    },
  },
  deepseek: {
    needsKey: true,
    refuses: (body) =>
      (body.response_format?.type === "json_schema" && "This response_format type is unavailable now") ||
      (body.response_format && !/json/i.test(JSON.stringify(body.messages)) && "response_format needs the word json") ||
      (body.tools &&
        body.messages.some(({ role, reasoning_content }) => role === "assistant" && !reasoning_content) &&
        "The reasoning_content in the thinking mode must be passed back to the API."),
    reasoningField: "reasoning_content",
  },
  openrouter: {
    needsKey: true,
    refuses: (body) =>
      (formatHas(body, BOUNDS) && "Provider returned error: a bound is not supported.") ||
      (callTurns(body).some(
        ({ tool_calls: [call], reasoning_details }) => isOwn(call) && reasoning_details?.[0].id !== call.id,
      ) &&
        "Provider returned error: missing a thought_signature"),
    addState(message) {
      const { id } = message.tool_calls[0];
      message.reasoning_details = [{ type: "reasoning.encrypted", id, data: stateFor(id) }];
    },
  },
  ollama: {
    refuses: () => false,
    reasoningField: "reasoning",
  },
  vllm: {
    refuses: (body) =>
      (body.tool_choice && !body.tools && "When using `tool_choice`, `tools` must be set.") ||
      (body.max_tokens > 12_000 && "'max_tokens' is too large. This model's maximum context length is 16384 tokens"),
    reasoningField: "reasoning",
  },
  llamacpp: {
    refuses: (body) =>
      body.messages.slice(1).some(({ role }) => role === "system") && "Unsupported value: a late system message.",
    reasoningField: "reasoning_content",
  },
};

function fromResponses({ model, input, tools, tool_choice, text }): ChatBody {
  const messages = [];
  for (const { type, role, content, call_id: id, name, arguments: args, output } of input) {
    if (type === "function_call_output") messages.push({ role: "tool", content: output, tool_call_id: id });
    else if (type === "function_call") {
      if (messages.at(-1).role !== "assistant") messages.push({ role: "assistant", content: null });
      messages.at(-1).tool_calls = [...(messages.at(-1).tool_calls ?? []), { id, function: { name, arguments: args } }];
    } else if (role) messages.push({ role, content: typeof content === "string" ? content : content[0].text });
  }
  const response_format = text?.format && { type: text.format.type, json_schema: text.format };
  return { model, messages, tools: tools?.map((tool) => ({ function: tool })), tool_choice, response_format };
}

function toResponses({ choices: [{ message }], usage }): object {
  const { content: text, tool_calls: calls = [] } = message;
  const output = [
    { type: "reasoning", id: "rs", summary: [], encrypted_content: stateFor(calls[0]?.id ?? "") },
    ...calls.map((call) => ({ type: "function_call", call_id: call.id, ...call.function })),
    ...(text ? [{ type: "message", role: "assistant", content: [{ type: "output_text", text }] }] : []),
  ];
  const counts = { input_tokens: usage.prompt_tokens, output_tokens: usage.completion_tokens };
  return { object: "response", status: "completed", error: null, output, usage: counts };
}

/** `formatOf` names the schema of a request that has it only in its prompt, as the model would read it there. */
export function startProvider(
  provider: ProviderName,
  model: (body: ChatBody) => ServerReply | Promise<ServerReply>,
  formatOf: (body: ChatBody) => ChatBody["response_format"] = () => undefined,
) {
  const { refuses, addState, reasoningField, needsKey } = DIALECTS[provider];
  const error = (status: number, message: string) => ({ status, body: { error: { message } } });
  let calls = 0;
  return startModelServer(
    async (body, { requests, arrivals }) => {
      const { path, headers } = arrivals[requests.indexOf(body)];
      if (needsKey && headers.authorization !== `Bearer ${PROVIDER_KEY}`) return error(401, "Incorrect API key");
      const isResponses = path === "/v1/responses" && refuses === OPENAI.refuses;
      if (!isResponses && path !== "/v1/chat/completions") return error(404, "Not found");
      const refusal = refuses(body);
      if (refusal) return error(400, refusal);
      const chat = isResponses ? fromResponses(body) : { ...body };
      const ids = callTurns(chat).flatMap(({ tool_calls }) => tool_calls.map(({ id }) => id));
      if (`${ids}` !== `${chat.messages.flatMap(({ tool_call_id }) => tool_call_id ?? [])}`)
        return error(400, "Unsupported value: the tool results do not match the calls.");
      if (chat.response_format?.type === "json_object") chat.response_format = formatOf(chat);
      if (provider === "ollama") chat.tool_choice = chat.tools && "auto";
      const reply = probeReply(chat) ?? (await model(chat));
      if (typeof reply === "object" && "status" in reply) return reply;
      const completion = toResponse(chat, typeof reply === "string" ? { text: reply } : reply).body;
      const { message } = completion.choices[0];
      for (const call of message.tool_calls ?? []) call.id = `own_${calls++}`;
      if (message.tool_calls) addState?.(message);
      if (reasoningField) message[reasoningField] = stateFor("");
      return { status: 200, body: isResponses ? toResponses(completion) : completion };
    },
    { answersProbes: false },
  );
}
