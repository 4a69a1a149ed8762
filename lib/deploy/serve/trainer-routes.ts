// The routes that another trainer calls: the search, in Search-R1's protocol, and the grader. They need no model.
import { z } from "zod";
import type { Grade } from "../../../schemas/evaluations.ts";
import { type GraderPlugin, gradeReply } from "../../agent/grader.ts";
import { mapConcurrently } from "../../lake/store.ts";
import {
  hitOf,
  MAX_QUERY_CHARACTERS,
  type SearchHit,
  type SearchResult,
  type WithSearch,
} from "../../search/search.ts";
import { parseBody } from "./api-error.ts";

/** Search-R1 sends a whole batch's queries at once. This bounds the reply, which is built in memory. */
const MAX_RESULTS = 50_000;
const MAX_TOP = 1000;
const SEARCH_R1_DEFAULT_TOP = 3;

const RetrieveRequest = z
  .object({
    queries: z.array(z.string()),
    topk: z.int().min(0).max(MAX_TOP).nullish(),
    return_scores: z.boolean().nullish(),
  })
  .transform((request) => ({ ...request, topk: request.topk || SEARCH_R1_DEFAULT_TOP }))
  .refine(({ queries, topk }) => queries.length * topk <= MAX_RESULTS, {
    path: ["queries"],
    error: `ask for at most ${MAX_RESULTS} results in all`,
  });

const ReadOnRequest = z.object({ id: z.string(), limit: z.int().min(1).max(MAX_TOP) });

const Texts = z.array(z.string());
const GradeRequest = z.object({
  question: z.string().default(""),
  answers: Texts.min(1),
  items: Texts.nullish(),
  reply: z.string(),
  results: Texts.default([]),
});

/** Search-R1 keeps a passage in one field, whose first line is the title, quoted as in CSV. */
export function searchR1Contents({ title, text }: Pick<SearchResult, "title" | "text">): string {
  return `"${title.replace(/\s+/g, " ").replaceAll('"', '""')}"\n${text}`;
}

type Passage = Omit<SearchHit, "score"> & { contents: string };

function passageOf(result: SearchResult): Passage {
  const { score, ...hit } = hitOf(result);
  return { ...hit, contents: searchR1Contents(result) };
}

export async function retrieve(
  withSearch: WithSearch,
  body: unknown,
  signal: AbortSignal,
): Promise<{ result: (Passage | { document: Passage; score: number })[][] }> {
  const { queries, topk, return_scores } = parseBody(RetrieveRequest, body);
  const found = await withSearch(signal, (search) =>
    mapConcurrently(queries, async (query) => {
      signal.throwIfAborted();
      // A policy in training writes the queries, and one that is empty or endless must not fail its whole batch.
      return query.trim() ? search.search(query.slice(0, MAX_QUERY_CHARACTERS), topk) : [];
    }),
  );
  const shape = (result: SearchResult, rank: number): Passage | { document: Passage; score: number } =>
    return_scores ? { document: passageOf(result), score: result.score ?? 1 / (rank + 1) } : passageOf(result);
  return { result: found.map((results) => results.map(shape)) };
}

/** The passages that follow one in its document, which `open_page` shows. A web result has none. */
export async function readOn(
  withSearch: WithSearch,
  body: unknown,
  signal: AbortSignal,
): Promise<{ result: Passage[] }> {
  const { id, limit } = parseBody(ReadOnRequest, body);
  const page = await withSearch(signal, async (search) => (await search.readOn?.(id, limit)) ?? []);
  return { result: page.slice(1).map(passageOf) };
}

/** Grades a reply as GRPO does: by `grpo.grader`, or else by the rule. */
export async function grade(plugin: GraderPlugin | undefined, body: unknown): Promise<{ grade: Grade }> {
  const { answers, items, reply, ...context } = parseBody(GradeRequest, body);
  const [answer, ...aliases] = answers;
  const gold = { answer, aliases, items: items?.length ? items : null };
  return { grade: plugin ? await plugin.call({ ...context, ...gold, reply }) : gradeReply(reply, gold).grade };
}
