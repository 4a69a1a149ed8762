// What each known provider needs in a request. No paid service was called: the rules come from the `openai` package
// 6.49, Azure's Responses guide, Anthropic's and Ollama's OpenAI compatibility pages, DeepSeek's thinking guide,
// OpenRouter's usage guide and model pages, and users' public error reports. Gemini's rest on those reports and on
// other clients' source.
import type { ProviderName } from "../../../schemas/settings-models.ts";

export interface Preset {
  /** The base URL. Azure has none, since each account has its own. */
  url?: string;
  /** Absent for a server that users run themselves. */
  hosted?: {
    hosts: RegExp;
    /** Read only for an https URL on one of `hosts`. */
    apiKeyEnv: string;
    /** The provider's id in the catalogue of prices. */
    priceList: string;
  };
  api?: "responses";
  tokenLimitField?: "max_completion_tokens";
  /** `basic` takes a schema with no bounds or constants, and may not enforce it. `none` takes only `json_object`. */
  schemas?: "basic" | "none";
  refusesSeed?: true;
  refusesTemperature?(model: string): boolean;
  /** Sent for a turn whose state is unknown, such as one that code wrote, where the provider insists on state. */
  placeholder?: { message?: object; call?: object };
  toolsHint?: string;
  contextHint?: string;
}

/** Every OpenAI model after GPT-4 reasons. */
export const reasonsAtOpenAi = (model: string): boolean => !/^(ft:|chat)?gpt-[34]/i.test(model);

const OPENAI_DIALECT: Preset = {
  api: "responses",
  tokenLimitField: "max_completion_tokens",
  refusesTemperature: reasonsAtOpenAi,
};

export const PRESETS: Record<ProviderName, Preset> = {
  openai: {
    ...OPENAI_DIALECT,
    url: "https://api.openai.com/v1",
    hosted: { hosts: /(^|\.)api\.openai\.com$/, apiKeyEnv: "OPENAI_API_KEY", priceList: "openai" },
  },
  azure: {
    ...OPENAI_DIALECT,
    hosted: {
      hosts: /\.(openai|cognitiveservices|services\.ai)\.azure\.com$/,
      apiKeyEnv: "AZURE_OPENAI_API_KEY",
      priceList: "azure",
    },
  },
  anthropic: {
    url: "https://api.anthropic.com/v1",
    hosted: { hosts: /^api\.anthropic\.com$/, apiKeyEnv: "ANTHROPIC_API_KEY", priceList: "anthropic" },
    schemas: "basic",
    refusesSeed: true,
    refusesTemperature: () => true,
  },
  gemini: {
    url: "https://generativelanguage.googleapis.com/v1beta/openai",
    hosted: { hosts: /^generativelanguage\.googleapis\.com$/, apiKeyEnv: "GEMINI_API_KEY", priceList: "google" },
    schemas: "basic",
    refusesSeed: true,
    placeholder: { call: { extra_content: { google: { thought_signature: "skip_thought_signature_validator" } } } },
  },
  deepseek: {
    url: "https://api.deepseek.com",
    hosted: { hosts: /^api\.deepseek\.com$/, apiKeyEnv: "DEEPSEEK_API_KEY", priceList: "deepseek" },
    schemas: "none",
    refusesSeed: true,
    // An empty string is refused.
    placeholder: { message: { reasoning_content: " " } },
  },
  openrouter: {
    url: "https://openrouter.ai/api/v1",
    hosted: { hosts: /(^|\.)openrouter\.ai$/, apiKeyEnv: "OPENROUTER_API_KEY", priceList: "openrouter" },
    // The schema is passed on to whichever provider serves the model.
    schemas: "basic",
  },
  ollama: {
    url: "http://127.0.0.1:11434/v1",
    toolsHint: "Pull a model that supports tools",
    contextHint: "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH",
  },
  vllm: {
    url: "http://127.0.0.1:8000/v1",
    toolsHint: "Start vLLM with --enable-auto-tool-choice and the model's --tool-call-parser",
    contextHint: "Start vLLM with a larger --max-model-len",
  },
  llamacpp: {
    url: "http://127.0.0.1:8080/v1",
    toolsHint: "Start llama-server with --jinja, and a model whose chat template has tools",
    contextHint: "Start llama-server with a larger --ctx-size",
  },
};
