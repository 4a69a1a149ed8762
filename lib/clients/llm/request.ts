// Asks a model in its provider's dialect, through the response cache and the caps, until a reply is valid.
import { NoUsableReplyError } from "../../../schemas/errors.ts";
import type { Message } from "../../../schemas/messages.ts";
import type { Settings } from "../../../schemas/settings.ts";
import { tryParseJson } from "../../util/json.ts";
import { uniform } from "../../util/random.ts";
import { BilledFailure, type Call, type Calls, RequestRefusedError, type TokenUsage } from "../calls/calls.ts";
import { chat } from "./chat.ts";
import {
  type CompletionRequest,
  checkTokenCounts,
  type ModelReply,
  maxUsageOf,
  type OfferedTools,
  toReply,
  usageOf,
} from "./completion.ts";
import { type Endpoint, endpointOf } from "./endpoint.ts";
import { StaleState, TokenLimitRefused } from "./errors.ts";
import { promptName, readPrompt } from "./prompts.ts";
import { basicSchema, type JsonSchema, withInstructions } from "./request-format.ts";
import { responses } from "./responses.ts";

export interface ModelSpec extends Pick<Call<unknown>, "role" | "sample"> {
  /** The model, as ENDPOINT/MODEL. */
  model: string;
  temperature?: number;
}

export type ModelSettings = Pick<Settings, "endpoints" | "teacher">;

export interface ModelRequest extends Pick<CompletionRequest, "messages" | "states" | "tools"> {
  spec: ModelSpec;
  schema?: JsonSchema;
  /** The index among identical conversations, which makes each a separate sample. The name is part of the cache key. */
  twin?: number;
  asItComes?: boolean;
  /** Returns the reason that the reply is invalid, or undefined if it is valid. */
  fault(reply: ModelReply): string | undefined;
}

/** Trial requests, which throw `InputError` if a model cannot do its work. */
export interface Probes {
  /** Runs before a request that the cache could not answer is sent. */
  beforeRequest(endpoint: Endpoint): Promise<void>;
  /** Runs when a request is refused for no known reason, to tell whether all would be. */
  afterRefusal(model: string): Promise<void>;
}

const APIS = { chat, responses };

/** The minimum temperature of a retry, since greedy decoding would repeat the first reply. */
const MIN_RETRY_TEMPERATURE = 0.7;
/** About 125,000 tokens, which is more than a solver reads in all its searches. */
const MAX_PROMPT_CHARACTERS = 500_000;
/** The token limit is lowered no further than this to fit a server or a cap. */
const MIN_TOKEN_LIMIT = 2048;

let client: Promise<typeof import("./client.ts")> | undefined;

function formatFor({ responseFormat: type, preset }: Endpoint, request: ModelRequest): CompletionRequest["format"] {
  const { schema, messages, spec } = request;
  if (!schema || type === "text") return undefined;
  if (type === "json_object") return { type };
  const name = (promptName(messages) ?? spec.role).replace(/[^\w-]/g, "_").slice(0, 64);
  return { type, name, strict: true, schema: preset.schemas === "basic" ? basicSchema(schema) : schema };
}

/**
 * Some servers ignore `tool_choice`, so a model that must not call tools is offered none. They stay where an evaluation
 * measures that very fault, and where earlier turns called them.
 */
function offeredTools({ tools, asItComes, messages }: ModelRequest): OfferedTools | undefined {
  const isNeeded = tools?.tool_choice !== "none" || asItComes || messages.some(({ role }) => role === "tool");
  return isNeeded ? tools : undefined;
}

interface Attempt extends Pick<CompletionRequest, "maxTokens" | "states"> {
  number: number;
  /** What was wrong with the last reply. */
  fault?: string;
}

function requestFor(endpoint: Endpoint, request: ModelRequest, attempt: Attempt): CompletionRequest {
  const { schema, spec, twin = 0 } = request;
  const { number, fault, maxTokens, states } = attempt;
  const { preset } = endpoint;
  const added: string[] = [];
  if (schema && (endpoint.responseFormat !== "json_schema" || preset.schemas))
    added.push(readPrompt("models/json"), JSON.stringify(schema));
  if (fault) added.push(readPrompt("models/try-again"), JSON.stringify({ fault, schema }));
  const temperature = preset.refusesTemperature?.(endpoint.model) ? undefined : spec.temperature;
  return {
    messages: withInstructions(request.messages, added.join("\n\n")),
    states,
    tools: offeredTools(request),
    format: formatFor(endpoint, request),
    temperature: number > 1 && temperature !== undefined ? Math.max(temperature, MIN_RETRY_TEMPERATURE) : temperature,
    seed: preset.refusesSeed ? undefined : Math.floor(2 ** 31 * uniform("seed", spec.sample ?? 0, twin, number)),
    maxTokens,
  };
}

function bodyOf(endpoint: Endpoint, sent: CompletionRequest): object {
  const body = APIS[endpoint.api].toBody(endpoint, sent);
  for (const field of endpoint.omit) delete body[field];
  return body;
}

async function complete(
  endpoint: Endpoint,
  request: ModelRequest,
  sent: CompletionRequest,
  signal: AbortSignal,
): Promise<{ value: ModelReply; usage?: TokenUsage }> {
  const api = APIS[endpoint.api];
  client ??= import("./client.ts");
  const raw = await (await client).post(endpoint, api.path, bodyOf(endpoint, sent), signal);
  const body = tryParseJson(raw);
  const usage = usageOf(body, endpoint);
  try {
    checkTokenCounts(body, endpoint, sent);
    const completion = api.read(body);
    if (!completion) throw new NoUsableReplyError("invalid_reply", `The reply is not ${api.noun}.`, raw);
    const { state, reasoning, ...reply } = toReply(completion, usage, request.asItComes);
    const { content, toolCalls } = reply;
    const fault = request.fault(reply);
    const shown = toolCalls.length > 0 ? JSON.stringify({ content, toolCalls }) : content;
    if (fault) throw new NoUsableReplyError("invalid_reply", fault, shown);
    // Only an agent's conversation goes on, and only an agent's turns are stored with their reasoning.
    return { value: { ...reply, ...(sent.tools && { state }), ...(request.tools && { reasoning }) }, usage };
  } catch (error) {
    throw new BilledFailure(error as Error, usage);
  }
}

function checkLength(messages: readonly Message[]): void {
  const { length } = JSON.stringify(messages);
  if (length <= MAX_PROMPT_CHARACTERS) return;
  const excess = `${length} characters, and the limit is ${MAX_PROMPT_CHARACTERS}`;
  throw new NoUsableReplyError("prompt_too_long", `The prompt was not sent: it has ${excess}. Shorten its text.`);
}

/**
 * Retries until a reply is valid. All attempts share one cache key, so a rerun is a cache hit whichever succeeded. The
 * key has nothing of a provider's dialect or state.
 */
export async function requestValidReply(
  settings: ModelSettings,
  calls: Calls,
  request: ModelRequest,
  probes?: Probes,
): Promise<ModelReply> {
  const { spec, messages, schema, tools, twin = 0, asItComes } = request;
  const endpoint = endpointOf(settings, spec.model);
  checkLength(messages);
  const attempt: Attempt = { number: 1, maxTokens: settings.teacher.maxTokens, states: request.states };
  for (;;) {
    const sent = requestFor(endpoint, request, attempt);
    try {
      return await calls.make<ModelReply>({
        service: endpoint,
        role: spec.role,
        model: spec.model,
        request: { messages, schema, ...tools, twin, temperature: spec.temperature, body: endpoint.body, asItComes },
        sample: spec.sample,
        maxUsage: maxUsageOf(bodyOf(endpoint, sent), sent.maxTokens),
        minOutputTokens: Math.min(sent.maxTokens, MIN_TOKEN_LIMIT),
        accepts: (reply) => !request.fault(reply),
        prepare: async () => probes?.beforeRequest(endpoint),
        send: (signal, maxTokens = sent.maxTokens) => complete(endpoint, request, { ...sent, maxTokens }, signal),
      });
    } catch (error) {
      if (error instanceof RequestRefusedError) await probes?.afterRefusal(spec.model);
      const isInvalid = error instanceof NoUsableReplyError && error.reason === "invalid_reply";
      if (error instanceof TokenLimitRefused) {
        if (attempt.maxTokens <= MIN_TOKEN_LIMIT) throw error.cause;
        attempt.maxTokens = Math.max(MIN_TOKEN_LIMIT, Math.floor(attempt.maxTokens / 2));
      } else if (error instanceof StaleState && attempt.states?.size) attempt.states = undefined;
      else if (isInvalid && attempt.number++ < settings.teacher.attempts) attempt.fault = error.message;
      else throw error;
    }
  }
}
