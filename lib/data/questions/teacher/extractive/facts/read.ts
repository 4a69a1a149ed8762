// Gathers an article's facts, decides which are the only one of their relation, and adds their coarser forms.
import type { SearchResult } from "../../../../../search/search.ts";
import { groupsOf } from "../../../../../util/collections.ts";
import { containsName } from "../../names.ts";
import { isJoiner, isVerb, KINSHIP_PATTERN, kindOfNoun, PREPOSITIONS, SUBORDINATORS } from "../lexicon.ts";
import { predicatesOf, type QuotedPredicate } from "../passage.ts";
import { parseComplement, parsePredicates } from "../predicates.ts";
import type { ArticleSubject } from "../subject.ts";
import { cleanSentence, splitSentences, type Token, textAt, tokenize } from "../tokens.ts";
import { clauseFacts } from "./clause-facts.ts";
import { type Fact, factOf, hasDay, yearOf } from "./fact.ts";
import { classOfName, countryNamed } from "./gazetteer.ts";
import { openingFacts, sentenceFacts } from "./idioms.ts";
import { RELATIONS, type Relation } from "./relations.ts";

export interface SourcedFact extends Fact {
  passage: SearchResult;
}

const OF_PERSONS = /^(?:born|educated|buried|raised|died)$/;
const OF_THINGS =
  /^(?:released|published|founded|formed|established|located|situated|based|headquartered|composed|distributed|developed|designed|owned|built|produced|created|hosted|manufactured|held)$/;
const KIN = new RegExp(`^(?:${KINSHIP_PATTERN}|parents|family|married)$`);

/** Finds participles late in a sentence on the subject, as long as nothing else that they could describe precedes them. */
function laterParticiples({ kind }: ArticleSubject, tokens: readonly Token[], quote: string): QuotedPredicate[] {
  const start = tokens.findIndex(({ text }) => isVerb(text));
  const isRival = ({ kind: type, text }: Token, index: number): boolean =>
    type === "quoted" ||
    text === ";" ||
    SUBORDINATORS.has(text) ||
    KIN.test(text) ||
    text === "that" ||
    (kind !== "person" &&
      /^(?:of|on|from|to|for|with)$/.test(text) &&
      tokens[index + 1]?.kind !== "date" &&
      kindOfNoun(textAt(tokens, index - 1)) !== "place");
  const end = tokens.findIndex((token, index) => index > start && isRival(token, index));
  return tokens.slice(0, end < 0 ? undefined : end).flatMap(({ text }, index) => {
    const before = /^(?:is|was)$/.test(textAt(tokens, index - 1)) ? index - 2 : index - 1;
    const fits =
      index > start && (kind === "person" ? OF_PERSONS : OF_THINGS).test(text) && isJoiner(textAt(tokens, before));
    // "by the band X, formed in 1990" speaks of the band.
    if (!fits || (kind === "work" && /^(?:formed|founded|based|established|located)$/.test(text))) return [];
    return parsePredicates(tokens, before + 1, "conjunct")
      .slice(0, 1)
      .map((predicate) => ({ ...predicate, quote }));
  });
}

/** The definition as a clause, for what follows its noun: "is a professor at Yale", "is native to Peru". */
function definitionClauses({ copulaAndRest: tokens, end, opening: quote }: ArticleSubject): QuotedPredicate[] {
  const verb = /^(?:is|are)$/.test(tokens[0].text) ? "is" : "was";
  const next = textAt(tokens, end + 1);
  if (/^(?:native|endemic)$/.test(next)) return [{ verb, ...parseComplement(tokens, end + 1), quote }];
  const isSimple = !tokens.slice(0, end + 1).some(({ text }) => isJoiner(text));
  return end > 0 && isSimple && PREPOSITIONS.has(next) && !/^(?:by|in|from)$/.test(next)
    ? [{ verb, ...parseComplement(tokens, 1), quote }]
    : [];
}

function statedFacts(subject: ArticleSubject, text: string): Fact[] {
  const parsed = predicatesOf(subject, text);
  const own = new Set([subject.opening, ...parsed.map(({ quote }) => quote)]);
  const sentences = splitSentences(text);
  const later = sentences.flatMap((quote) => {
    if (!own.has(quote) || /^(?:His|Her) /.test(quote)) return [];
    return laterParticiples(
      subject,
      quote === subject.opening ? subject.copulaAndRest : tokenize(cleanSentence(quote)),
      quote,
    );
  });
  const opens = text.includes(subject.opening);
  return [
    ...(opens ? openingFacts(subject) : []),
    ...[...parsed, ...later, ...(opens ? definitionClauses(subject) : [])].flatMap((clause) =>
      clauseFacts(subject, clause, cleanSentence(clause.quote)),
    ),
    ...sentences.flatMap((quote) =>
      sentenceFacts(subject, quote, cleanSentence(quote), own.has(quote) && !/^(?:His|Her) /.test(quote)),
    ),
  ];
}

/** Whether the article's words suggest a second value, even one that could not be parsed. */
function hintsAtOthers({ relation, cue, type, value }: Fact, text: string): boolean {
  const known = (RELATIONS as Record<string, Relation | undefined>)[relation];
  const stem = cue?.toLowerCase().replace(/(?<=\p{L}{4})(?:ed|s)$/u, "");
  const cues = stem
    ? text
        .toLowerCase()
        .split(stem)
        .slice(0, -1)
        .filter((before) => !/\w$/.test(before))
    : known?.cue && text.match(known.cue);
  // A surname alone points back at a full name.
  const isShortened =
    /^(?:person|agent)$/.test(type) &&
    !value.includes(" ") &&
    text
      .split(` ${value}`)
      .slice(0, -1)
      .some((before) => /\p{Lu}\S*$/u.test(before.slice(-20)));
  return isShortened || (known?.several?.test(text) ?? false) || (cues?.length ?? 0) > 1;
}

/** Merges a relation's facts if they agree, as "1950" and "4 May 1950" do. Otherwise none of them is single. */
function reconcile(rivals: readonly SourcedFact[], text: string): SourcedFact[] {
  const fullest = rivals.reduce((best, fact) => (fact.value.length > best.value.length ? fact : best));
  const agree = rivals.every(({ value }) => fullest.value.includes(value));
  if (!agree) return rivals.map((fact) => ({ ...fact, single: false }));
  return [{ ...fullest, single: rivals.every(({ single }) => single) && !hintsAtOthers(fullest, text) }];
}

const dated = (fact: SourcedFact, unit: string): SourcedFact => ({
  ...fact,
  attributes: fact.attributes.map((attribute) => attribute.replace("%", unit)),
});

/** A date can be asked for by its year, and a place by the state or country that it is in. */
function withCoarserForms(fact: SourcedFact): SourcedFact[] {
  const { type, value, classes, frames } = fact;
  if (type === "date") {
    if (value === yearOf(value)) return [dated(fact, "year")];
    const year = { ...dated(fact, "year"), value: yearOf(value), aliases: [value], classes: ["year"] };
    return [hasDay(value) ? dated(fact, "date") : { ...fact, attributes: [] }, { ...year, weight: fact.weight / 2 }];
  }
  if (type !== "place") return [fact];
  const [, ...within] = value.split(", ");
  const regions = within.flatMap((name): SourcedFact[] => {
    const noun = classOfName(name) ?? "";
    if (!/^(?:country|state|county|province|district)$/.test(noun)) return [];
    if (within.filter((other) => classOfName(other) === noun).length > 1) return [];
    const inside = frames.map((frame) => ({ ...frame, preposition: frame.preposition.replace(/^at$/, "in") }));
    const aliases = [countryNamed(name) ?? name.replace(/^County | (?:County|Province|District)$/, "")];
    return [
      {
        ...fact,
        type: "name",
        value: name,
        aliases,
        frames: inside,
        attributes: [],
        classes: [noun],
        mention: undefined,
        weight: fact.weight / 3,
      },
    ];
  });
  const isTown =
    classes.length === 0 &&
    within.length > 0 &&
    /^(?:birthplace|deathplace|headquarters|foundedIn|origin)$/.test(fact.relation) &&
    !/shire\b|ern /.test(value.split(",")[0]) &&
    fact.quote.includes(`in ${value.split(",")[0]}`);
  return [{ ...fact, classes: isTown ? ["city", "town or city"] : classes }, ...regions];
}

/** Words a relation of the table in the subject's tense, and a spouse of the past as a wife or a husband. */
function inTense(fact: SourcedFact, { copulaAndRest, pronoun }: ArticleSubject): SourcedFact {
  if (!copulaAndRest[0].text.startsWith("w") || !(fact.relation in RELATIONS)) return fact;
  const past = (lead: string): string =>
    lead
      .replace(/^is\b/, "was")
      .replace(/^comes/, "came")
      .replace(/^has\b/, "had");
  const partner = fact.relation === "spouse" && { he: "wife", she: "husband" }[pronoun];
  const attributes = partner ? [partner, partner, ...fact.attributes] : fact.attributes;
  return { ...fact, attributes, frames: fact.frames.map((frame) => ({ ...frame, lead: past(frame.lead) })) };
}

/** The years of a life, which only comparisons use. */
function lifespan(facts: readonly SourcedFact[]): SourcedFact[] {
  const [born, died] = ["born", "died"].map((name) =>
    facts.find(({ relation, single }) => relation === name && single),
  );
  if (!born || !died || born.quote !== died.quote) return [];
  const value = `${yearOf(born.value)} to ${yearOf(died.value)}`;
  const fact = factOf({
    relation: "lifespan",
    type: "word",
    value,
    quote: born.quote,
    attributes: ["lifespan"],
    weight: 0,
  });
  return [{ ...fact, passage: born.passage }];
}

/** A relation's first fact is its most exact. */
export function readFacts(subject: ArticleSubject, passages: readonly SearchResult[]): SourcedFact[] {
  const text = passages.map((passage) => passage.text).join("\n");
  const stated = passages.flatMap((passage) =>
    statedFacts(subject, passage.text)
      .filter(({ quote, value }) => quote.includes(value) || containsName(quote, [value]))
      .map((fact) => ({ ...fact, passage })),
  );
  // A clause's own words may be followed by a date in one place and by a name in another.
  const facts = groupsOf(stated, ({ relation, type }) => [relation, type === "date"]).flatMap((rivals) =>
    reconcile(rivals, text),
  );
  return [...facts, ...lifespan(facts)]
    .map((fact) => inTense(fact, subject))
    .flatMap(withCoarserForms)
    .map((fact) => ({ ...fact, aliases: [...new Set(fact.aliases)].filter((alias) => alias !== fact.value) }));
}
