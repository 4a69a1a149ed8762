// Each search service's request and response format, from the sources that lib/search/web/services.ts names. It shares
// no code with lib/.
import { z } from "zod";
import type { SearchSettings } from "../../schemas/settings-search.ts";

export type WebProvider = Exclude<SearchSettings["provider"], "corpus">;

export interface Page {
  url: string;
  title: string;
  text: string;
}

export interface Reply {
  status: number;
  headers?: Record<string, string>;
  /** A string is sent as HTML. */
  body: unknown;
}

interface Dialect {
  route: string;
  key?: { variable: string; header: string; prefix: string; wrong: Reply; spent: Reply };
  Request: z.ZodType<{ query: string; count: number }>;
  result(page: Page): object;
  reply(results: unknown[]): object;
}

const escaped = (text: string): string => text.replace(/[&<>"']/g, (mark) => `&#x${mark.charCodeAt(0).toString(16)};`);
const count = z.int().min(1).max(20);
const flag = z.enum(["true", "false"]).optional();
const bearer = { header: "authorization", prefix: "Bearer " };

export const braveError = (status: number, code: string): Reply => ({
  status,
  body: { type: "ErrorResponse", error: { status, code, detail: "Turned down." } },
});

export const DIALECTS: Record<WebProvider, Dialect> = {
  brave: {
    route: "GET /res/v1/web/search",
    key: {
      variable: "BRAVE_API_KEY",
      header: "x-subscription-token",
      prefix: "",
      wrong: braveError(422, "SUBSCRIPTION_TOKEN_INVALID"),
      spent: braveError(429, "QUOTA_LIMITED"),
    },
    Request: z
      .strictObject({
        q: z
          .string()
          .min(1)
          .max(400)
          .refine((query) => query.split(/\s+/).length <= 50),
        count: z.coerce.number().pipe(count),
        result_filter: z.literal("web").optional(),
        text_decorations: flag,
        extra_snippets: flag,
      })
      .transform(({ q, count }) => ({ query: q, count })),
    result: ({ url, title, text }) => ({ url, title: escaped(title), description: escaped(text) }),
    reply: (results) => ({ type: "search", ...(results.length > 0 && { web: { type: "search", results } }) }),
  },
  tavily: {
    route: "POST /search",
    key: {
      variable: "TAVILY_API_KEY",
      ...bearer,
      wrong: { status: 401, body: { detail: { error: "Unauthorized" } } },
      spent: { status: 432, body: { detail: { error: "Over the plan's limit" } } },
    },
    Request: z
      .strictObject({
        query: z.string().min(1).max(400),
        max_results: count,
        search_depth: z.enum(["basic", "advanced"]),
      })
      .transform(({ query, max_results }) => ({ query, count: max_results })),
    result: ({ url, title, text }) => ({ url, title, content: text, score: 0.5, raw_content: null }),
    reply: (results) => ({ answer: null, images: [], results, response_time: 1 }),
  },
  perplexity: {
    route: "POST /search",
    key: {
      variable: "PERPLEXITY_API_KEY",
      ...bearer,
      wrong: { status: 401, body: "<html><h1>401 Authorization Required</h1></html>" },
      spent: { status: 401, body: { error: { type: "insufficient_quota", code: 401 } } },
    },
    Request: z
      .strictObject({
        query: z.string().min(1),
        max_results: count,
        max_tokens: z.int().optional(),
        max_tokens_per_page: z.int().min(256).max(2048).optional(),
      })
      .transform(({ query, max_results }) => ({ query, count: max_results })),
    result: ({ url, title, text }) => ({ url, title, snippet: text, date: null }),
    reply: (results) => ({ id: "1", results }),
  },
  searxng: {
    route: "GET /search",
    Request: z
      .object({ q: z.string().min(1), format: z.literal("json") })
      .transform(({ q }) => ({ query: q, count: 30 })),
    result: ({ url, title, text }) => ({ url, title, content: text, engine: "pages" }),
    reply: (results) => ({ results, answers: [], infoboxes: [], unresponsive_engines: [] }),
  },
  "search-r1": {
    route: "POST /retrieve",
    Request: z
      .strictObject({ queries: z.tuple([z.string()]), topk: z.int().positive(), return_scores: z.literal(true) })
      .transform(({ queries, topk }) => ({ query: queries[0], count: topk })),
    result: ({ title, text }) => ({ document: { contents: `"${title}"\n${text}` }, score: 0.5 }),
    reply: (results) => ({ result: [results] }),
  },
};
