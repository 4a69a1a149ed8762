// Turns what the writer replied into a draft that is grounded in its passages. These checks need no model or search.
import { uniq } from "es-toolkit/array";
import { z } from "zod";
import { type Hop, QuestionKind } from "../../../../../schemas/datasets.ts";
import { gradeReply, normalizeAnswer } from "../../../../agent/grader.ts";
import type { SearchResult } from "../../../../search/search.ts";
import { splitWords } from "../../../../util/words.ts";
import type { Draft } from "../../kind.ts";
import { pageOf } from "../teacher.ts";
import { findVerbatim, mentions } from "./quotes.ts";

const text = z.string().trim().min(1);

export const Written = z.object({
  kind: QuestionKind,
  question: text,
  answer: z.string().trim().nullable(),
  aliases: z.array(z.string().trim()),
  steps: z.array(z.object({ search: text, passage: z.int(), quote: text, fact: text, finds: z.array(text) })).min(1),
  conclusion: z.string().nullable(),
});
export type Written = z.infer<typeof Written>;

/** The query that finds each step's passage, in solving order. */
export type ModelDraft = Draft<{ queries: string[] }>;

/** Why a draft cannot stand. `detail` tells the writer what to repair. */
export interface Fault {
  reason: string;
  detail: string;
}

export const isFault = (result: object): result is Fault => "reason" in result;

const MAX_ANSWER_WORDS = 15;
const STEP_COUNTS: Record<QuestionKind, number[]> = {
  lookup: [1, 2],
  bridge: [1, 2, 3],
  chain: [1, 2, 3, 4],
  comparison: [1, 2],
  explain: [1, 2, 3, 4, 5, 6],
};
/** Other languages are left to the reviewer. */
const POINTS_AT_SOURCE =
  /\b(?:(?:this|the given|the provided|the above) (?:passage|excerpt|snippet|example|guide|tutorial)|(?:in|from|does) the (?:passage|excerpt|example|tutorial)s?(?: ?[,?]| (?:say|state|mention|above)\b)|according to (?:the|this) (?:passage|excerpt|text|page|guide|docs|document(?:ation)?))/i;

interface Step extends Omit<Written["steps"][number], "passage"> {
  passage: SearchResult;
}

export const isYesOrNo = (answer: string): boolean => /^(?:yes|no)$/i.test(answer);
export const isMultiHop = ({ kind }: { kind: QuestionKind }): boolean => kind !== "lookup" && kind !== "explain";
const headingOf = ({ title, section }: SearchResult): string => `${title}. ${section ?? ""}.`;
export const passageMentions = (passage: SearchResult, names: readonly string[]): boolean =>
  mentions(`${headingOf(passage)} ${passage.text}`, names);

/** A quote counts in any passage that was shown, since models miscount. */
function groundSteps({ steps }: Written, passages: readonly SearchResult[]): Step[] | Fault {
  const grounded: Step[] = [];
  for (const step of steps) {
    const candidates = [...passages.slice(step.passage - 1, step.passage), ...passages];
    const passage = candidates.find(({ text }) => findVerbatim(step.quote, text));
    const quote = passage && findVerbatim(step.quote, passage.text);
    if (!quote) return { reason: "quote_not_in_document", detail: `No passage has these exact words: ${step.quote}` };
    grounded.push({ ...step, passage, quote });
  }
  return grounded;
}

function answerFault({ kind, question, aliases }: Written, answer: string, last: Step): Fault | undefined {
  const isGradable = gradeReply(`Answer: ${answer}`, { answer, aliases: [] }).grade === "correct";
  if (!isGradable || answer.includes("\n") || splitWords(answer).length > MAX_ANSWER_WORDS)
    return { reason: "unusable_answer", detail: "The answer must be a few words on one line. Or ask an `explain`." };
  if (kind === "comparison") {
    if (isYesOrNo(answer) || mentions(question, [answer, ...aliases])) return undefined;
    return { reason: "unusable_answer", detail: "The answer must be yes, no, or one of the two things as named." };
  }
  if (!mentions(`${headingOf(last.passage)} ${last.quote}`, [answer, ...aliases]))
    return { reason: "answer_not_in_evidence", detail: "The last step's quote must hold the answer." };
  if (mentions(question, kind === "chain" ? [answer, ...aliases] : [answer]))
    return { reason: "names_entity", detail: "The question holds its own answer." };
  return undefined;
}

/** Each step but the last must find a new thing, which the question hides and the next passage names. */
function linkFault(question: string, steps: readonly Step[]): Fault | undefined {
  const found = steps.map(({ finds }) => normalizeAnswer(finds[0] ?? ""));
  if (uniq(found).length < found.length)
    return { reason: "repeated_entity", detail: "Each step must find another thing." };
  for (const [index, { finds, passage }] of steps.slice(0, -1).entries()) {
    if (mentions(question, finds))
      return { reason: "names_entity", detail: `The question names what a step should find: ${finds[0]}` };
    if (![passage, steps[index + 1].passage].every((linked) => passageMentions(linked, finds)))
      return {
        reason: "no_link",
        detail: `Step ${index + 1} must find a name that its passage and the next both have.`,
      };
  }
  return undefined;
}

function hopOf({ passage, fact, quote, search, finds }: Step): Hop {
  const [value, aliases] = [finds.at(0) ?? null, finds.slice(1)];
  const entity = pageOf(passage);
  return { entity, statement: fact, quote, document_id: passage.documentId, query: search, value, aliases, goal: null };
}

/** A name-free chain is stored from its answer inward, with each thing found as a hop's entity. */
const asNameFree = (hops: readonly Hop[]): Hop[] =>
  hops.map((hop) => ({ ...hop, entity: hop.value ?? hop.entity, query: null, value: null })).reverse();

export const inSolvingOrder = ({ kind, chain }: ModelDraft): Hop[] => (kind === "chain" ? chain.toReversed() : chain);

/** A multi-hop question that turned out to be easy keeps all its quotes, since its wording draws on them. */
export function asLookup(draft: ModelDraft): ModelDraft {
  const { queries } = draft.detail;
  const chain = inSolvingOrder(draft).map((hop, step) => ({
    ...hop,
    query: queries[step],
    value: draft.kind === "chain" ? hop.entity : hop.value,
  }));
  return { ...draft, kind: "lookup", chain, conclusion: null };
}

/** `seed` is the passage that the question must rest on, if there is one. */
export function groundDraft(
  written: Written,
  passages: readonly SearchResult[],
  seed: SearchResult | undefined,
): ModelDraft | Fault {
  const { kind, question } = written;
  const steps = groundSteps(written, passages);
  if (isFault(steps)) return steps;
  if (!STEP_COUNTS[kind].includes(steps.length))
    return { reason: "too_many_steps", detail: `A ${kind} has at most ${STEP_COUNTS[kind].at(-1)} steps.` };
  if (seed && !steps.some(({ passage }) => passage.documentId === seed.documentId))
    return { reason: "off_seed", detail: "One step must quote the seed passage." };
  if (POINTS_AT_SOURCE.test(question))
    return { reason: "not_self_contained", detail: "The question points at a text that its reader has not seen." };

  const answer = kind === "explain" ? "" : (written.answer ?? "").replace(/^`([^`]+)`$/, "$1");
  const last = steps[steps.length - 1];
  const fault =
    (kind === "explain" ? undefined : answerFault(written, answer, last)) ??
    (kind === "bridge" || kind === "chain" ? linkFault(question, steps) : undefined);
  if (fault) return fault;

  // An alias that the question holds would reward a reply that only repeats the question.
  const aliases = uniq(written.aliases).filter(
    (alias) => answer && alias && alias !== answer && (kind === "comparison" || !mentions(question, [alias])),
  );
  const endsAtAnswer = answer !== "" && kind !== "comparison";
  const hops = steps.map((step) => hopOf(step === last && endsAtAnswer ? { ...step, finds: [answer] } : step));
  return {
    kind,
    question,
    answer,
    aliases,
    chain: kind === "chain" ? asNameFree(hops) : hops,
    sources: uniq(steps.map(({ passage }) => pageOf(passage))).length,
    conclusion: kind === "comparison" ? written.conclusion : null,
    detail: { queries: steps.map(({ search }) => search) },
  };
}
