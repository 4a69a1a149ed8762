// Settings of model endpoints, their prices and spending caps, and the teacher's roles.
import { z } from "zod";
import { count, nonNegative, orNull, positive } from "./settings-fields.ts";

export const ModelRef = z
  .string()
  .regex(/^[\w-]+\/\S.*$/, "write ENDPOINT/MODEL, where ENDPOINT is a provider or a name under `endpoints`");

// A pasted key would be stored with the run, and the message must not repeat it.
const KeyVariable = z
  .string()
  .regex(/^[A-Za-z_]\w{0,39}$|^[A-Z_\d]+$/, "put the key in an environment variable, and give its name");

/** What a model endpoint and a search provider have in common. */
export const serviceFields = {
  apiKeyEnv: orNull(KeyVariable, "The environment variable that holds the key"),
  paid: orNull(z.boolean(), "Whether requests cost money; null for true, except on loopback with no key"),
  concurrency: count.default(8).describe("Requests in flight, summed over all workers"),
  requestsPerMinute: orNull(positive, "Rate limit of all workers; null for none"),
  timeoutSeconds: positive.default(600).describe("The timeout of one request"),
};

const RESERVED_FIELDS = [
  ...["model", "messages", "n", "stream", "seed", "tools", "tool_choice", "response_format"],
  ...["max_tokens", "max_completion_tokens", "max_output_tokens", "input"],
];

export const ProviderName = z.enum([
  "openai",
  "azure",
  "anthropic",
  "gemini",
  "deepseek",
  "openrouter",
  "ollama",
  "vllm",
  "llamacpp",
]);
export type ProviderName = z.infer<typeof ProviderName>;

export const EndpointSettings = z.strictObject({
  provider: orNull(ProviderName, "The preset to use; null for the one that the URL or the endpoint's name shows"),
  url: z
    .url({ protocol: /^https?$/ })
    .refine(
      (url) => !/^[^/]*\/\/[^/]*@|[?#]/.test(url),
      "leave out any password or query, and name the key's variable in apiKeyEnv",
    )
    .nullable()
    .default(null)
    .describe("The base URL, which usually ends in /v1; null for the provider's"),
  ...serviceFields,
  api: orNull(z.enum(["chat", "responses"]), "The API to call; null for responses at OpenAI and Azure, else chat"),
  tokenLimitField: orNull(
    z.enum(["max_tokens", "max_completion_tokens"]),
    "The token limit's name in chat; null for max_completion_tokens at OpenAI and Azure, else max_tokens",
  ),
  responseFormat: z
    .enum(["json_schema", "json_object", "text"])
    .default("json_schema")
    .describe("How JSON is asked for. With json_object or text, the schema goes in the prompt"),
  omit: z
    .array(z.enum(["temperature", "seed"]))
    .default([])
    .describe("Request fields to leave out, because the server refuses them"),
  body: z
    .record(z.string(), z.json())
    .refine((body) => !RESERVED_FIELDS.some((key) => key in body), `hopsmith sets ${RESERVED_FIELDS.join(", ")} itself`)
    .default({})
    .describe("More fields for every request, as in {reasoning_effort: low}"),
});
export type EndpointSettings = z.infer<typeof EndpointSettings>;

export const Endpoints = z
  .record(z.string().regex(/^[\w-]+$/), EndpointSettings)
  .default({})
  .describe("Servers by name, as in {local: {url: http://127.0.0.1:8080/v1}}. A known provider needs no entry");

export const Price = z.strictObject({
  input: nonNegative.default(0).describe("US dollars per million tokens"),
  output: nonNegative.default(0).describe("US dollars per million tokens"),
  cacheRead: orNull(nonNegative, "The same for input that the provider had cached; null for `input`"),
  cacheWrite: orNull(nonNegative, "The same for input that the provider caches; null for 1.25 times `input`"),
  train: nonNegative.optional().describe("The same for tokens that a training back end trains on"),
  call: nonNegative.default(0).describe("US dollars per request"),
});
export type Price = z.infer<typeof Price>;

export const Prices = z
  .record(z.string(), Price)
  .default({})
  .describe("US dollars, by ENDPOINT/MODEL or search provider. A hosted model with none gets its list price");

export const SpendSettings = z.strictObject({
  run: orNull(nonNegative, "The most US dollars that one run may spend"),
  month: orNull(nonNegative, "The most that all of the lake's runs may spend in a UTC month"),
});

const role = (does: string) => orNull(ModelRef, `${does}; null for teacher.model`);

export const TeacherSettings = z.strictObject({
  model: orNull(ModelRef, "ENDPOINT/MODEL for each role that names none; null for the extractive teacher"),
  extractor: role("Reads statements from documents"),
  writer: role("Writes questions, references and rubrics"),
  solvers: orNull(
    z.array(ModelRef).length(3),
    "The three models that verify a question; null for three samples of teacher.model",
  ),
  judge: role("Checks questions and rubrics, and judges replies"),
  annotator: role("Writes SFT trajectories"),
  maxTokens: count.default(16_384).describe("The token limit of one reply, reasoning included"),
  attempts: count.default(3).describe("Attempts to get a valid reply, before the item is rejected"),
});
export type TeacherSettings = z.infer<typeof TeacherSettings>;

type TeacherRole = "extractor" | "writer" | "judge" | "annotator";

/** Returns null if code does the role's work, with no model. */
export const modelFor = (teacher: TeacherSettings, role: TeacherRole): string | null => teacher[role] ?? teacher.model;
