// Builds a multi-hop chain from a seed entity, checks it for shortcuts and ambiguity, and has the teacher word it as a
// question.

import { sum } from "es-toolkit/math";
import type { QuestionSettings } from "../../../schemas/settings-data.ts";
import type { SearchResult } from "../../search/search.ts";
import { sortedBy } from "../../util/collections.ts";
import { uniform } from "../../util/random.ts";
import { type QuestionContext, RESULTS_PER_SEARCH, type RejectReason } from "./context.ts";
import type { Draft } from "./kind.ts";
import { retrieveEntity } from "./seeds.ts";
import { containsName, sharesWordWithName } from "./teacher/names.ts";
import {
  type Entity,
  type EntityRef,
  pageOf,
  type QuestionClause,
  type Statement,
  statementSentence,
} from "./teacher/teacher.ts";

interface ChainStep extends EntityRef {
  /** The descriptions that identify the entity together with the statement, the most specific first. */
  descriptions: string[];
  statement: Statement;
}

export interface Chain {
  sources: number;
  /** The seed's step comes first. The last step's statement is the closing fact. */
  steps: ChainStep[];
}

export interface QuestionDraft extends Chain {
  question: string;
  /** One clause for each step, as the question words it. */
  clauses: QuestionClause[];
}

/** A closing fact has no name to search by, so its entity must be among this many top results. */
const CLOSING_FACT_TOP_K = 5;
/** Bounds the search from an entity that has many links. */
const MAX_STATEMENTS_TRIED = 4;

export function meanHops({ hopWeights }: QuestionSettings): number {
  const lengths = Object.entries(hopWeights);
  return sum(lengths.map(([hops, weight]) => Number(hops) * weight)) / sum(Object.values(hopWeights));
}

function clauseOf({ predicate, object }: Statement, description: string): QuestionClause {
  return { description, predicate, object };
}

function searchClause({ search }: QuestionContext, clause: QuestionClause): Promise<SearchResult[]> {
  return search.search([clause.description, clause.predicate, clause.object ?? ""].join(" "), RESULTS_PER_SEARCH);
}

function includesEntity(found: readonly SearchResult[], { pages }: EntityRef): boolean {
  return found.some((passage) => pages.includes(pageOf(passage)));
}

export async function hasRivalEntity(
  context: QuestionContext,
  entity: EntityRef,
  clause: QuestionClause,
): Promise<boolean> {
  return context.teacher.showsRival(entity, clause, await searchClause(context, clause));
}

/** Whether the outermost clause identifies the seed without its object, which makes the other hops redundant. */
export async function hasOuterClauseShortcut(
  context: QuestionContext,
  seed: EntityRef,
  outermost: QuestionClause,
): Promise<boolean> {
  return !(await hasRivalEntity(context, seed, { ...outermost, object: null }));
}

export async function hasSingleSearchShortcut(
  { search, settings }: QuestionContext,
  seed: EntityRef,
  question: string,
): Promise<boolean> {
  return includesEntity(await search.search(question, settings.shortcutResults), seed);
}

/** Whether a passage on the seed or on the closing fact holds both ends of the chain. */
export async function hasSinglePassageShortcut(
  context: QuestionContext,
  seed: ChainStep,
  closing: QuestionClause,
): Promise<boolean> {
  const { search, teacher } = context;
  const found = await Promise.all([search.search(seed.title, RESULTS_PER_SEARCH), searchClause(context, closing)]);
  const verdicts = found.flat().map((passage) => teacher.answersAlone(passage, seed.names, closing));
  return (await Promise.all(verdicts)).includes(true);
}

/** Orders the chain lengths: a weighted draw first, then those nearest to it. Lengths of weight 0 are skipped. */
export function lengthsToTry({ settings, seed }: Pick<QuestionContext, "settings" | "seed">, title: string): number[] {
  const weighted = Object.entries(settings.hopWeights).filter(([, weight]) => weight > 0);
  const weights = weighted.map(([, weight]) => weight);
  const draw = uniform("hops", seed, title) * sum(weights);
  const lengths = weighted.map(([hops]) => Number(hops));
  const drawn = lengths.find((_, index) => draw < sum(weights.slice(0, index + 1))) ?? lengths[0];
  return sortedBy(lengths, (hops) => Math.abs(hops - drawn));
}

/** Builds the step for a statement. Returns undefined if no description makes the entity findable and unique. */
async function buildStep(
  context: QuestionContext,
  entity: Entity,
  statement: Statement,
  hidden: string[],
): Promise<ChainStep | undefined> {
  const { title, names, pages } = entity;
  const topK = statement.object === null ? CLOSING_FACT_TOP_K : RESULTS_PER_SEARCH;
  const descriptions: string[] = [];
  for (const description of entity.descriptions.filter((text) => !containsName(text, hidden))) {
    const clause = clauseOf(statement, description);
    const findable = includesEntity((await searchClause(context, clause)).slice(0, topK), entity);
    if (findable && !(await hasRivalEntity(context, entity, clause))) descriptions.push(description);
  }
  return descriptions.length > 0 ? { title, names, pages, descriptions, statement } : undefined;
}

/** Searches depth-first for a path of `hops` steps. If there is none, returns the reason that the last try failed. */
async function extendChain(
  context: QuestionContext,
  path: ChainStep[],
  entity: Entity,
  hops: number,
): Promise<ChainStep[] | RejectReason> {
  const closing = path.length + 1 === hops;
  const names = [...path, entity].flatMap((visited) => visited.names);

  const position = path.length === 0 ? "outermost" : "inner";
  const allowedHere = entity.statements.filter(({ place = position }) => place === position);
  if (path.length === 0 && allowedHere.every(({ object }) => object === null)) return "ambiguous_link";
  const usable = allowedHere.filter(({ predicate, object }) => {
    if (closing !== (object === null) || containsName(predicate, names) || sharesWordWithName(predicate, names))
      return false;
    return object === null || !names.includes(object);
  });
  const order = (statement: Statement): number =>
    Number(statement.lastResort ?? false) +
    uniform("statement", context.seed, entity.title, statement.predicate, statement.object ?? "");
  let reason: RejectReason = "no_closing_fact";
  for (const statement of sortedBy(usable, order).slice(0, MAX_STATEMENTS_TRIED)) {
    const step = await buildStep(context, entity, statement, names);
    if (!step) reason = closing ? "no_closing_fact" : "ambiguous_link";
    else if (statement.object === null) {
      if (!(await hasSinglePassageShortcut(context, path[0], clauseOf(statement, step.descriptions[0]))))
        return [...path, step];
      reason = "single_passage";
    } else {
      const next = await retrieveEntity(context, statement.object);
      const outcome = typeof next === "string" ? next : await extendChain(context, [...path, step], next, hops);
      if (typeof outcome !== "string") return outcome;
      reason = outcome;
    }
  }
  return reason;
}

export async function buildChain(context: QuestionContext, seed: Entity): Promise<Chain | RejectReason> {
  const reasons = new Map<number, RejectReason>();
  for (const hops of lengthsToTry(context, seed.title)) {
    const steps = await extendChain(context, [], seed, hops);
    if (typeof steps !== "string") return { sources: seed.sources, steps };
    reasons.set(hops, steps);
  }
  // Longer chains mostly fail for lack of links, so the shortest length gives the most informative reason.
  return reasons.get(Math.min(...reasons.keys())) ?? "no_closing_fact";
}

/** Uses the seed's most specific description that opens no shortcut. The vaguest one is left to verification. */
export async function writeQuestion(context: QuestionContext, chain: Chain): Promise<QuestionDraft | RejectReason> {
  const [seed, ...inner] = chain.steps;
  const names = chain.steps.flatMap((step) => step.names);
  const innerClauses = inner.map((step) => clauseOf(step.statement, step.descriptions[0]));
  for (const description of seed.descriptions) {
    const clauses = [clauseOf(seed.statement, description), ...innerClauses];
    const question = await context.teacher.writeQuestion(clauses, chain.steps);
    if (containsName(question, names)) continue;
    const draft = { ...chain, clauses, question };
    if (description === seed.descriptions.at(-1)) return draft;
    if (await hasOuterClauseShortcut(context, seed, clauses[0])) continue;
    if (!(await hasSingleSearchShortcut(context, seed, question))) return draft;
  }
  return "names_entity";
}

export function chainDraft(detail: QuestionDraft): Draft<QuestionDraft> {
  const { question, steps, sources } = detail;
  const [answer, ...aliases] = steps[0].names;
  const chain = steps.map(({ title, statement }) => ({
    entity: title,
    statement: statementSentence(title, statement),
    quote: statement.quote,
    document_id: statement.documentId,
    query: null,
    value: null,
    aliases: null,
    goal: null,
  }));
  return { kind: "chain", question, answer, aliases, chain, sources, detail };
}
