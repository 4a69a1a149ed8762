// Follows links from an entry to a fact, keeps the paths that need every passage, and verifies a stored one again.
import { GOAL_SUBJECT, type Hop } from "../../../../../../schemas/datasets.ts";
import { sortedBy } from "../../../../../util/collections.ts";
import type { Draft } from "../../../kind.ts";
import { containsName } from "../../names.ts";
import { Encyclopedia, type Entry } from "./encyclopedia.ts";
import { hasRival, hasStyledNamesake, isFound, namesFor, queryFor, type Start, type Workbench } from "./naming.ts";
import type { SourcedFact } from "./read.ts";
import { capitalize, fill, sentence } from "./templates.ts";
import { findingOf } from "./wh.ts";

/** Each step's value is the next step's entry. The last one's is what the path finds. */
export interface Step {
  entry: Entry;
  fact: SourcedFact;
}

export interface Path {
  start: Start;
  steps: Step[];
  queries: string[];
}

/** What `verifyPath` needs beyond a path's hops. */
export interface PathDetail {
  phrase: string;
  isDescribed: boolean;
  facts: Pick<SourcedFact, "relation" | "single">[];
}

export const formsOf = ({ value, aliases }: SourcedFact): string[] => [value, ...aliases];

/** A weighted shuffle. */
export function byWeight<T>(items: readonly T[], weightOf: (item: T) => number, random: () => number): T[] {
  return sortedBy(
    items.filter((item) => weightOf(item) > 0),
    (item) => -Math.log(1 - random()) / weightOf(item),
  );
}

/** The entry's facts whose value has an entry of its own. */
export async function linksOf(bench: Workbench, entry: Entry): Promise<{ fact: SourcedFact; target: Entry }[]> {
  const links = [];
  for (const fact of entry.facts.filter(({ single, mention }) => single && mention)) {
    const target = await bench.encyclopedia.target(entry, fact);
    if (target) links.push({ fact, target });
    else bench.awaits(Encyclopedia.namesOf(fact)[0]);
  }
  return links;
}

/** Whether a later passage names an earlier step's entry, and so could be found without that step. */
function skipsBack(steps: readonly Step[], isDescribed: boolean): boolean {
  return steps.some(({ entry }, index) =>
    steps
      .slice(isDescribed ? 1 : 0, index)
      .some((earlier) => containsName(entry.text, earlier.entry.subject.names.slice(0, 1))),
  );
}

/** Whether an earlier passage already has a later step's value. */
function skipsAhead(steps: readonly Step[]): boolean {
  return steps.some(({ fact }, index) =>
    steps.slice(0, index).some(({ entry }) => containsName(entry.text, formsOf(fact))),
  );
}

export const needsEveryPassage = (steps: readonly Step[], isDescribed: boolean): boolean =>
  !skipsBack(steps, isDescribed) && !skipsAhead(steps);

/** Completes a path with the queries that find its later passages, if there are any. */
export async function pathFrom(bench: Workbench, start: Start | undefined, steps: Step[]): Promise<Path | undefined> {
  if (!start || !needsEveryPassage(steps, start.clue !== undefined)) return undefined;
  const queries = [start.query];
  for (const [index, { entry, fact }] of steps.slice(1).entries()) {
    const { value } = steps[index].fact;
    const query = await queryFor(bench, [value], fact);
    if (query === undefined || (await hasStyledNamesake(bench, value, entry))) return undefined;
    queries.push(query);
  }
  bench.read(steps.map(({ fact }) => fact.passage));
  return { start, steps, queries };
}

/** The passage from the first of the quotes to the last. */
function spanning(text: string, quotes: readonly string[]): string {
  const starts = quotes.map((quote) => text.indexOf(quote));
  return text.slice(Math.min(...starts), Math.max(...quotes.map((quote, index) => starts[index] + quote.length)));
}

export function hopsOf({ start, steps, queries }: Path, question: string): Hop[] {
  return steps.map(({ entry, fact }, index) => {
    const { goal, statement } = findingOf(fact, question);
    return {
      entity: entry.subject.title,
      statement: sentence(capitalize(fill(statement, entry.name, entry)), "."),
      quote:
        index === 0 && start.clue
          ? spanning(fact.passage.text, [entry.subject.lead, start.clue.quote, fact.quote])
          : fact.quote,
      document_id: fact.passage.documentId,
      query: queries[index],
      value: fact.value,
      aliases: fact.aliases,
      goal: fill(goal, GOAL_SUBJECT, entry),
    };
  });
}

export const detailOf = ({ start, steps }: Path): PathDetail => ({
  phrase: start.phrase,
  isDescribed: start.clue !== undefined,
  facts: steps.map(({ fact: { relation, single } }) => ({ relation, single })),
});

/** Reads a path's articles as they are now, and returns the reason why it no longer holds, if any. */
async function verifyPath(bench: Workbench, hops: readonly Hop[], detail: PathDetail): Promise<string | undefined> {
  const { encyclopedia } = bench;
  const steps: Step[] = [];
  for (const [index, { entity, value, query, document_id }] of hops.entries()) {
    const { relation, single } = detail.facts[index];
    const entry = await encyclopedia.entry(entity);
    const fact = entry?.facts.find((other) => other.relation === relation && other.value === value);
    if (!entry || !fact || (single && !fact.single)) return "rival_answer";
    const previous = steps.at(-1);
    if (previous && (await encyclopedia.target(previous.entry, previous.fact))?.subject.title !== entity)
      return "ambiguous_link";
    if (previous && (await hasStyledNamesake(bench, previous.fact.value, entry))) return "ambiguous_link";
    if (!(await isFound(bench, query ?? entity, document_id))) return "not_found_by_search";
    steps.push({ entry, fact });
  }
  const isAmbiguous = detail.isDescribed
    ? await hasRival(bench, hops[0].entity, hops[0].query ?? "")
    : !(await namesFor(bench, steps[0].entry)).includes(detail.phrase);
  if (isAmbiguous) return "rival_answer";
  return needsEveryPassage(steps, detail.isDescribed) ? undefined : "single_passage";
}

/** A draft has one path, or two of equal length if it is a comparison. */
export async function verifyDraft(
  bench: Workbench,
  { chain, detail }: Draft<PathDetail[]>,
): Promise<string | undefined> {
  for (const [index, path] of detail.entries()) {
    const { length } = path.facts;
    const reason = await verifyPath(bench, chain.slice(index * length, (index + 1) * length), path);
    if (reason) return reason;
  }
  return undefined;
}
