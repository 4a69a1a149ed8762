// Turns a question's hops into the steps of a demonstration. A step's queries hold only words of the question, or of a
// result that an earlier step read, so that a policy can learn to write them.
import type { Hop, QuestionRow } from "../../../schemas/datasets.ts";
import type { SearchHit } from "../../agent/harness.ts";
import { isFunctionWord } from "../questions/teacher/extractive/lexicon.ts";
import { keywords, mentionsTitle, wordCoverage } from "../questions/teacher/extractive/matching.ts";
import { stripDisambiguation } from "../questions/teacher/extractive/tokens.ts";
import { splitQuestion } from "../questions/teacher/extractive/wording.ts";
import { isChain, mentionsAny } from "./checks.ts";
import { planOf } from "./plan.ts";

export interface Step {
  query: string;
  /** The second try, in other words. */
  retry: string;
  /** Whether the query is the name of the page that it looks for, and not a description. */
  isNamed: boolean;
  title: string;
  /** The fact that the step finds, as a sentence. */
  statement: string;
  /** What is left to find, from this step on. */
  plan?: string;
  /** Whether a result shows that fact. */
  isShownBy(hit: SearchHit): boolean;
}

/** Below this share of a clause's or a quote's words, a result does not show it. */
const MIN_COVERAGE = 0.8;
const MAX_ADDED_WORDS = 3;
/** Words count as the same if they start alike, as "director" and "directed" do. */
const STEM_LETTERS = 4;

const wordsOf = (text: string): string[] => text.match(/[\p{L}\p{M}\p{N}]+/gu) ?? [];
const stemOf = (word: string): string => word.slice(0, STEM_LETTERS).toLowerCase();
const isAsking = (word: string): boolean =>
  /^(?:who|whom|whose|what|which|when|where|how|did|does|do|both)$/i.test(word);

/** The question's own words for a hop's fact, or else its last ones. The names that it searches for are left out. */
function wordsAsking({ question, chain }: QuestionRow, hop: Hop): string[] {
  const named = new Set(chain.flatMap(({ query }) => wordsOf((query ?? "").toLowerCase())));
  const asked = wordsOf(question.slice(0, question.lastIndexOf("?") + 1 || undefined)).filter(
    (word) =>
      word.length > 1 && !named.has(word.toLowerCase()) && !isAsking(word) && !isFunctionWord(word.toLowerCase()),
  );
  const stated = new Set(wordsOf(`${hop.statement} ${hop.entity}`).map(stemOf));
  const telling = asked.filter((word) => stated.has(stemOf(word)));
  return [...new Set(telling.length > 0 ? telling : asked)].slice(-MAX_ADDED_WORDS);
}

function valueStep(question: QuestionRow, hop: Hop): Step {
  const { entity, statement, quote, value } = hop;
  const query = hop.query ?? stripDisambiguation(entity);
  return {
    query,
    retry: [query, ...wordsAsking(question, hop)].join(" "),
    isNamed: mentionsAny(entity, [query]) || mentionsAny(query, [stripDisambiguation(entity)]),
    title: entity,
    statement,
    isShownBy: ({ title, snippet }) =>
      title === entity &&
      wordCoverage(quote, snippet) >= MIN_COVERAGE &&
      // A value may join two parts of its quote, as a lifespan does.
      (mentionsAny(snippet, [value ?? quote]) || wordCoverage(quote, snippet) === 1),
  };
}

/** A name-free question's clauses, innermost first, or undefined if its wording does not have one for each hop. */
export function clausesOf({ question, chain }: QuestionRow): string[] | undefined {
  const clauses = splitQuestion(question);
  return clauses.length === chain.length ? clauses : undefined;
}

/** A clause is searched for with the name that the clause inside it led to. */
function clauseStep(clause: string, { entity, statement }: Hop, inner: Hop | undefined): Step {
  const name = inner ? [stripDisambiguation(inner.entity)] : [];
  return {
    query: [clause, ...name].join(" "),
    retry: [...name, ...keywords(clause)].join(" "),
    isNamed: false,
    title: entity,
    statement,
    isShownBy: ({ title, snippet }) =>
      title === entity &&
      wordCoverage(clause, snippet) >= MIN_COVERAGE &&
      (!inner || mentionsTitle(snippet, inner.entity)),
  };
}

/** Returns the steps in the order of solving, or undefined if code cannot follow the question. */
export function stepsOf(question: QuestionRow): Step[] | undefined {
  if (!isChain(question)) {
    const steps = question.chain.map((hop) => valueStep(question, hop));
    const isNamed = steps.map((step) => step.isNamed);
    return steps.map((step, index) => ({ ...step, plan: planOf(question, index, isNamed) }));
  }
  const hops = question.chain.toReversed();
  return clausesOf(question)?.map((clause, index) => clauseStep(clause, hops[index], hops[index - 1]));
}
