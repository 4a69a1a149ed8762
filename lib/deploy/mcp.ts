// The MCP tools: the search, reading on in a result, and the trained agent where there is one.
import { type CallToolResult, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";
import { message } from "../../schemas/messages.ts";
import { hitOf, MAX_QUERY_CHARACTERS, type SearchResult, type WithSearch } from "../search/search.ts";
import { errorMessageOf } from "../util/plugins.ts";
import { RELEASE } from "../util/release.ts";
import { redactSecrets } from "../util/secrets.ts";
import { webUrl } from "../util/url.ts";
import {
  citationSourcesOf,
  citationTitle,
  countPromptTokens,
  extractCitations,
  generateAnswer,
  type TrainedAgent,
} from "./serve/answer.ts";

/** Results fill the calling model's context, so these are far under the limits of `hopsmith search`. */
const DEFAULT_TOP = 5;
const MAX_TOP = 50;
const PASSAGES_READ_ON = 3;

const READ_ONLY = { readOnlyHint: true };
const Passages = z.object({
  results: z.array(
    z.object({
      id: z.string(),
      title: z.string(),
      section: z.string().nullable(),
      url: z.string().nullable(),
      text: z.string(),
      score: z.number().nullable(),
    }),
  ),
});
const Answer = z.object({
  reply: z.string(),
  complete: z.boolean().describe("False if the agent ran out of tokens or turns"),
  citations: z.array(
    z.object({ citation: z.int(), id: z.string(), title: z.string(), url: z.string(), text: z.string() }),
  ),
});

/** Many clients show a model only the text, so it must stand alone. */
const toolResult = (text: string, structuredContent: Record<string, unknown>): CallToolResult => ({
  content: [{ type: "text", text }],
  structuredContent,
});

function passagesResult(found: readonly SearchResult[], nothingFound: string): CallToolResult {
  // A client may make a link of the URL, so a provider's `javascript:` or `file:` one is not passed on.
  const results = found.map((result) => hitOf({ ...result, url: webUrl(result.url) }));
  const blocks = results.map(({ id, title, section, url, text }) =>
    [[title, section].filter(Boolean).join(" > "), `id: ${id}`, url && `url: ${url}`, text].filter(Boolean).join("\n"),
  );
  return toolResult(blocks.join("\n\n---\n\n") || nothingFound, { results });
}

async function ask(agent: TrainedAgent, question: string, seed: number, signal: AbortSignal): Promise<CallToolResult> {
  const messages = [message("user", question)];
  if (countPromptTokens(agent, messages) >= agent.limits.maxTokens)
    throw new Error(`The question fills the agent's ${agent.limits.maxTokens} tokens. Shorten it.`);
  const { text, searches, ending } = await generateAnswer(agent, { messages, key: [seed, "answer"], signal });
  const cited = new Set(extractCitations(text, citationSourcesOf(searches)).map(({ source }) => source));
  const citations = [...cited].map((source) => {
    const { citation, document_id: id, url, snippet } = source;
    return { citation, id, title: citationTitle(source), url, text: snippet };
  });
  const complete = ending === "replied";
  const sources = citations.map(({ citation, id, title, url }) => `[web:${citation}] ${title} <${url}> (id: ${id})`);
  const parts = [text, !complete && "(The agent ran out of tokens or turns.)", sources.join("\n")];
  return toolResult(parts.filter(Boolean).join("\n\n"), { reply: text, complete, citations });
}

/** The SDK sends an error's message to the client, which may pass it to a hosted model. */
function withoutSecrets(error: unknown): never {
  throw new Error(redactSecrets(errorMessageOf(error)));
}

export interface McpConfig {
  withSearch: WithSearch;
  /** Only a corpus can be read on. */
  readsOn: boolean;
  agent?: TrainedAgent;
  seed: number;
}

export function createMcpServer({ withSearch, readsOn, agent, seed }: McpConfig): McpServer {
  const server = new McpServer({ name: "hopsmith", version: RELEASE });
  server.registerTool(
    "search",
    {
      description: "Searches the documents, and returns the best passages, each with its id, title and link.",
      inputSchema: z.object({
        query: z.string().trim().min(1).max(MAX_QUERY_CHARACTERS).describe("A few names and keywords, about one fact"),
        top: z.int().min(1).max(MAX_TOP).default(DEFAULT_TOP).describe("How many passages to return"),
      }),
      outputSchema: Passages,
      annotations: READ_ONLY,
    },
    async ({ query, top }, { mcpReq: { signal } }) =>
      passagesResult(await withSearch(signal, (one) => one.search(query, top)).catch(withoutSecrets), "No results."),
  );
  if (readsOn)
    server.registerTool(
      "read_on",
      {
        description: "Returns the passages that follow one in its document. Use it when a fact is further on.",
        inputSchema: z.object({ id: z.string().describe("A passage's id, as another tool gave it") }),
        outputSchema: Passages,
        annotations: READ_ONLY,
      },
      async ({ id }, { mcpReq: { signal } }) => {
        const page = await withSearch(signal, async (one) => one.readOn?.(id, PASSAGES_READ_ON)).catch(withoutSecrets);
        if (!page?.length) throw new Error("No passage has that id. Give one that search returned.");
        return passagesResult(page.slice(1), "That passage ends its document.");
      },
    );
  if (agent)
    server.registerTool(
      "ask",
      {
        description: "Asks an agent that was trained on the documents. It makes its own searches, and cites them.",
        inputSchema: z.object({ question: z.string().trim().min(1).describe("A whole question, in plain words") }),
        outputSchema: Answer,
        annotations: READ_ONLY,
      },
      ({ question }, { mcpReq: { signal } }) => ask(agent, question, seed, signal).catch(withoutSecrets),
    );
  return server;
}
