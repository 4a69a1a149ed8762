// The wire format of each built-in search service, written from @brave/brave-search-mcp-server 2.1.4, tavily-python
// 0.8.5, @tavily/core 0.7.13, @perplexity-ai/perplexity_ai 0.38.5 and its MCP server, SearXNG's webapp.py, webutils.py
// and query.py, and Search-R1's retrieval_server.py. Brave's error codes, Tavily's query limit and Perplexity's reply
// to an empty account come from users' public reports.
import { decodeHTMLStrict } from "entities";
import { z } from "zod";
import type { Provider } from "./provider.ts";

/** The most results that the paid services return per request, which costs the same as one result. */
export const MAX_WEB_RESULTS = 20;
const MAX_TOKENS_PER_PAGE = 512;

const url = z.url({ protocol: /^https?$/ });
const Results = z.object({ results: z.array(z.unknown()) }).transform(({ results }) => results);

/** Brave's text is HTML: even with no decorations, it keeps its entities. */
const BraveText = z.string().transform((html) => decodeHTMLStrict(html.replace(/<\/?strong>/g, "")));

export const brave: Provider = {
  hosted: { url: "https://api.search.brave.com", keyVariable: "BRAVE_API_KEY" },
  path: "/res/v1/web/search",
  keyHeader: "X-Subscription-Token",
  maxQueryLength: { characters: 400, words: 50 },
  buildRequest: (q) => ({
    parameters: {
      q,
      count: `${MAX_WEB_RESULTS}`,
      result_filter: "web",
      text_decorations: "false",
      extra_snippets: "true",
    },
  }),
  // Brave omits `web` when it finds nothing.
  Reply: z.object({ type: z.literal("search"), web: Results.nullish() }).transform(({ web }) => web ?? []),
  Result: z
    .object({ url, title: BraveText, description: BraveText.nullish(), extra_snippets: z.array(BraveText).nullish() })
    .transform(({ url, title, description, extra_snippets }) => ({
      url,
      title,
      text: [...new Set([description ?? "", ...(extra_snippets ?? [])])].join("\n\n"),
    })),
  // Brave answers 422 to a wrong key, and 429 when the monthly quota is exhausted.
  diagnose(_status, body) {
    const code = body.match(/"code":\s*"(\w+)"/)?.[1];
    if (code === "SUBSCRIPTION_TOKEN_INVALID") return "key";
    if (code === "QUOTA_LIMITED" || code === "USAGE_LIMIT_EXCEEDED") return "quota";
    return code === "OPTION_NOT_IN_PLAN" ? "plan" : undefined;
  },
};

export const tavily: Provider = {
  hosted: { url: "https://api.tavily.com", keyVariable: "TAVILY_API_KEY" },
  path: "/search",
  maxQueryLength: { characters: 400 },
  // The search depth determines the price.
  buildRequest: (query) => ({ body: { query, max_results: MAX_WEB_RESULTS, search_depth: "basic" } }),
  Reply: Results,
  Result: z
    .object({ url, title: z.string(), content: z.string() })
    .transform(({ url, title, content }) => ({ url, title, text: content })),
  diagnose: (status) => (status === 432 || status === 433 ? "quota" : undefined),
};

export const perplexity: Provider = {
  hosted: { url: "https://api.perplexity.ai", keyVariable: "PERPLEXITY_API_KEY" },
  path: "/search",
  buildRequest: (query) => ({
    body: {
      query,
      max_results: MAX_WEB_RESULTS,
      max_tokens_per_page: MAX_TOKENS_PER_PAGE,
      max_tokens: MAX_WEB_RESULTS * MAX_TOKENS_PER_PAGE,
    },
  }),
  Reply: Results,
  Result: z
    .object({ url, title: z.string(), snippet: z.string() })
    .transform(({ url, title, snippet }) => ({ url, title, text: snippet })),
  // An account with no credit left gets a 401.
  diagnose: (_status, body) => (body.includes("insufficient_quota") ? "quota" : undefined),
};

/** SearXNG treats these prefixes as commands: `!wp` picks an engine, `:fr` a language, `<3` a time limit. */
const COMMAND_PREFIXES = /(?<=^|\s)[!:<]+/g;

const SearxngReply = z.object({ results: z.array(z.unknown()), unresponsive_engines: z.array(z.unknown()).nullish() });

export const searxng: Provider = {
  path: "/search",
  buildRequest: (query) => ({ parameters: { q: query.replace(COMMAND_PREFIXES, ""), format: "json" } }),
  Reply: SearxngReply.transform(({ results }) => results),
  Result: z
    .object({ url: z.url(), title: z.string(), content: z.string().nullish() })
    .transform(({ url, title, content }) => ({ url, title, text: content ?? "" })),
  diagnose(status, body) {
    if (status === 403) return "json_off";
    // SearXNG answers 200 even when its engines have blocked it, which must not be cached as "nothing found".
    const enginesFailed = /"results":\s*\[\s*\]/.test(body) && /"unresponsive_engines":\s*\[\s*\[/.test(body);
    return enginesFailed ? "engines" : undefined;
  },
};

export const searchR1: Provider = {
  path: "/retrieve",
  buildRequest: (query, topk) => ({ body: { queries: [query], topk, return_scores: true } }),
  Reply: z.object({ result: z.tuple([z.array(z.unknown())]) }).transform(({ result }) => result[0]),
  Result: z.object({ document: z.object({ contents: z.string() }) }).transform(({ document }) => {
    const [first, ...rest] = document.contents.split("\n");
    if (rest.length === 0) return { title: "", text: first };
    return { title: first.trim().replace(/^"(.*)"$/, "$1"), text: rest.join("\n") };
  }),
};
