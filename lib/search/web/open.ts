// Search through an outside service. Calls stores, limits, retries and pays for each request.
import type { DocumentRow } from "../../../schemas/datasets.ts";
import { Unanswered } from "../../../schemas/errors.ts";
import { WEB } from "../../../schemas/settings.ts";
import type { SearchSettings } from "../../../schemas/settings-search.ts";
import { type Calls, Wasted } from "../../calls/calls.ts";
import { connectionFailure, patientFetch, readKey } from "../../calls/http.ts";
import { withoutLongSecrets } from "../../secrets.ts";
import type { Search, SearchResult } from "../search.ts";
import { type Answer, failure } from "./failures.ts";
import { brave, MOST_RESULTS, perplexity, tavily } from "./hosted.ts";
import type { Payload, Provider, SearchService } from "./provider.ts";
import { readResults, shorten } from "./results.ts";
import { searchR1, searxng } from "./self-hosted.ts";

const PROVIDERS = { brave, tavily, perplexity, searxng, "search-r1": searchR1 };

function providerOf(settings: SearchSettings): Provider {
  if (settings.provider === "corpus") throw new Error("The corpus is searched with openBm25.");
  return PROVIDERS[settings.provider];
}

/** Its `url` is that of the search route, which `search.url` may hold already. */
export function searchService(settings: SearchSettings): SearchService {
  const { hosted, path } = providerOf(settings);
  const url = new URL(settings.url ?? hosted?.url ?? "");
  const base = url.pathname.replace(/\/+$/, "");
  url.pathname = base.endsWith(path) ? base : base + path;
  const apiKeyEnv = settings.apiKeyEnv ?? hosted?.keyVariable ?? null;
  const { provider, paid, concurrency, requestsPerMinute, timeoutSeconds } = settings;
  return { name: provider, url: url.href, apiKeyEnv, paid, concurrency, requestsPerMinute, timeoutSeconds };
}

function fitQuery(query: string, { longestQuery }: Provider): string {
  const words = query.trim().split(/\s+/).slice(0, longestQuery?.words);
  return shorten(words.join(" "), longestQuery?.characters ?? Number.POSITIVE_INFINITY);
}

async function exchange(
  { keyHeader }: Provider,
  service: SearchService,
  payload: Payload,
  signal: AbortSignal,
): Promise<Answer> {
  const key = service.apiKeyEnv && readKey(service.apiKeyEnv, "search.apiKeyEnv");
  const url = new URL(service.url);
  const headers: Record<string, string> = { Accept: "application/json" };
  if (key) headers[keyHeader ?? "Authorization"] = keyHeader ? key : `Bearer ${key}`;
  if ("body" in payload) headers["Content-Type"] = "application/json";
  else for (const [name, value] of Object.entries(payload.parameters)) url.searchParams.set(name, value);
  const post = "body" in payload ? { method: "POST", body: JSON.stringify(payload.body) } : {};
  try {
    const response = await patientFetch(url, { ...post, headers, signal });
    const text = await response.text();
    // A refusal may repeat the key, and goes into the run's error.
    const body = key && !response.ok ? text.replaceAll(key, "[key]") : withoutLongSecrets(text);
    return { status: response.status, headers: response.headers, body };
  } catch (error) {
    signal.throwIfAborted();
    throw connectionFailure(error);
  }
}

/** Results that `purged` names (see readTombstones) are neither stored nor returned. */
export function openWebSearch(settings: SearchSettings, calls: Calls, purged?: (row: DocumentRow) => boolean): Search {
  const provider = providerOf(settings);
  const service = searchService(settings);
  const allowed = ({ documentId, title, text }: SearchResult): boolean =>
    !purged?.({ id: documentId, dataset: WEB, title, text });

  async function send(payload: Payload, signal: AbortSignal): Promise<{ value: SearchResult[] }> {
    const answer = await exchange(provider, service, payload, signal);
    const error = failure(provider, service, answer);
    if (error) throw error;
    const results = readResults(provider, answer.body);
    if (results) return { value: results.filter(allowed) };
    const message = `The reply from ${service.url} is not a list of ${service.name}'s results.`;
    throw new Wasted(new Unanswered("invalid_reply", message, answer.body));
  }

  return {
    async search(query: string, limit: number): Promise<SearchResult[]> {
      if (limit < 1 || !/[\p{L}\p{N}]/u.test(query)) return [];
      // Callers with different limits ask alike, and so share a stored reply.
      const payload = provider.ask(fitQuery(query, provider), Math.max(limit, MOST_RESULTS));
      const results = await calls.make({
        service,
        role: "search",
        model: service.name,
        request: { url: service.url, ...payload },
        expireDays: settings.expireDays,
        send: (signal) => send(payload, signal),
      });
      return results.filter(allowed).slice(0, limit);
    },
  };
}
