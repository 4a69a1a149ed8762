import { NoUsableReplyError } from "../../schemas/errors.ts";

export interface SearchResult {
  documentId: string;
  title: string;
  /** The whole passage, from which the harness extracts a snippet. */
  text: string;
  /** The path of headings above the passage. */
  section?: string;
  /** Where a citation links to. A corpus's passage has a URL only if its source gave one. */
  url?: string;
  /** How well a corpus's passage matches. Scores compare the results of one query, and no others. */
  score?: number;
  /** Set on a document's opening passage when the query is its title. Such results come first. */
  named?: true;
}

export interface Search {
  /** Returns results best first, in the same order for the same query. See `isProviderFailure` for its errors. */
  search(query: string, limit: number): Promise<SearchResult[]>;
  /** Returns a passage and up to `limit` that follow it in its document. Only a corpus can be read on. */
  readOn?(documentId: string, limit: number): Promise<SearchResult[]>;
}

/** Whether the provider failed this one search. Any other error, such as a bug, a wrong key or a cap, ends the work. */
export function isProviderFailure(error: unknown): error is NoUsableReplyError {
  return error instanceof NoUsableReplyError && error.reason !== "cap_reached";
}

/** Lends a search for one request, and records that request's paid calls when it ends. */
export type WithSearch = <T>(signal: AbortSignal, use: (search: Search) => Promise<T>) => Promise<T>;

/** A result as `hopsmith search`, `/retrieve` and MCP give it. */
export interface SearchHit {
  /** The passage's id in `documents`, which `purge` and `lineage` take. */
  id: string;
  title: string;
  section: string | null;
  url: string | null;
  text: string;
  /** It compares the results of one query, and is null for a provider that gives only their order. */
  score: number | null;
}

export function hitOf({ documentId, title, section, url, text, score }: SearchResult): SearchHit {
  return { id: documentId, title, section: section ?? null, url: url ?? null, text, score: score ?? null };
}

/** The longest query that a command or a server takes. An agent's own limit is `agent.maxQueryCharacters`. */
export const MAX_QUERY_CHARACTERS = 10_000;
