// A chat completion's request. Clients send many fields unasked, so one is refused only if ignoring it would give a
// reply of another shape than the client expects.
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { message } from "../../../schemas/messages.ts";
import { ApiError, parseBody } from "./api-error.ts";

const NO_CLIENT_TOOLS = "the agent makes its own searches, and takes no tool calls or results";
const MAX_STOP_SEQUENCES = 32;
const MAX_STOP_CHARACTERS = 1000;

const TextParts = z.array(z.object({ type: z.literal("text"), text: z.string() }));
const RequestMessage = z
  .object({
    role: z.enum(
      ["system", "developer", "user", "assistant"],
      `give system, developer, user or assistant; ${NO_CLIENT_TOOLS}`,
    ),
    tool_calls: z.array(z.unknown()).max(0, NO_CLIENT_TOOLS).nullish(),
    content: z.union(
      [z.string(), TextParts.transform((parts) => parts.map(({ text }) => text).join("\n"))],
      "give text, or a list of text parts",
    ),
  })
  .transform(({ role, content }) => message(role === "developer" ? "system" : role, content));

/** 1 / temperature could overflow for a tiny one, at which sampling is in effect greedy anyway. */
const zeroIfTiny = (temperature: number): number => (temperature < 1e-6 ? 0 : temperature);

/** Clients of llama.cpp and LM Studio send -1 for no limit. */
const TokenLimit = z.preprocess((limit) => (limit === -1 ? null : limit), z.int().positive().nullish());

const StopSequences = z
  .preprocess(
    (stop) => (typeof stop === "string" ? [stop] : (stop ?? [])),
    z.array(z.string().max(MAX_STOP_CHARACTERS)).max(MAX_STOP_SEQUENCES),
  )
  .transform((stops) => stops.filter(Boolean));

const ChatRequest = z.looseObject({
  model: z.string().optional(),
  messages: z
    .array(RequestMessage)
    .refine((turns) => turns.findLast(({ role }) => role !== "system")?.role === "user", "end with a user's message"),
  stream: z.boolean().nullish(),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).nullish(),
  temperature: z.number().min(0).max(2).transform(zeroIfTiny).nullish(),
  top_p: z.number().min(0).max(1).nullish(),
  seed: z.number().nullish(),
  stop: StopSequences.optional(),
  max_completion_tokens: TokenLimit.optional(),
  max_tokens: TokenLimit.optional(),
});
export type ChatRequest = z.infer<typeof ChatRequest>;

/** Each field has the values that ask for nothing. */
const REFUSED: Record<string, unknown[]> = {
  n: [1],
  logprobs: [false],
  tool_choice: ["none", "auto"],
  function_call: ["none", "auto"],
  response_format: [{ type: "text" }],
  modalities: [["text"]],
};
const IGNORED: Record<string, unknown[]> = {
  frequency_penalty: [0],
  presence_penalty: [0],
  repetition_penalty: [1],
  top_k: [0, -1],
  min_p: [0],
  logit_bias: [{}],
  tools: [[]],
  functions: [[]],
};

function fieldsInUse(request: ChatRequest, fields: Record<string, unknown[]>): string[] {
  return Object.keys(fields).filter(
    (name) => ![undefined, null, ...fields[name]].some((neutral) => isDeepStrictEqual(neutral, request[name])),
  );
}

export function parseChatRequest(body: unknown): ChatRequest {
  const request = parseBody(ChatRequest, body);
  const [param] = fieldsInUse(request, REFUSED);
  if (param)
    throw new ApiError(400, "unsupported_parameter", `This agent does not support ${param}. Leave it out.`, param);
  return request;
}

/** The fields that ask for something, and have no effect here. */
export const ignoredFields = (request: ChatRequest): string[] => fieldsInUse(request, IGNORED);
