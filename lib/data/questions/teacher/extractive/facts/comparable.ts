// Decides whether two facts can be compared: put in order, or called the same or different beyond argument.
import { containsName } from "../../names.ts";
import type { Entry } from "./encyclopedia.ts";
import { yearOf } from "./fact.ts";
import { areDistinctCountries, COUNTRY_OF, countryNamed } from "./gazetteer.ts";
import { formsOf, type Step } from "./paths.ts";
import type { SourcedFact } from "./read.ts";

/** The predicates of the lesser and of the greater value. */
export const SCALES: Record<string, [less: string[], more: string[]]> = {
  // "Died younger" would teach a small policy that "younger" asks for a lifespan.
  lifespan: [["had the shorter life"], ["lived longer", "had the longer life"]],
  population: [
    ["has fewer inhabitants", "has the smaller population"],
    ["has more inhabitants", "has the larger population"],
  ],
  capacity: [["holds fewer people"], ["holds more people", "has the larger capacity"]],
  species: [["has fewer species"], ["has more species", "contains more species"]],
  length: [["is shorter"], ["is longer"]],
  height: [["is lower"], ["is taller", "is higher"]],
  elevation: [["is lower"], ["is higher"]],
  area: [["is smaller"], ["is larger", "covers more ground"]],
};

/** The number by which a fact is ordered, and its unit. Only values of one unit are compared. */
export function magnitude({ type, relation, value }: SourcedFact): { size: number; unit: string } | undefined {
  if (type === "date") return { size: Number(yearOf(value)), unit: "" };
  if (!(relation in SCALES)) return undefined;
  const [first, second] = (value.replaceAll(",", "").match(/\d+(?:\.\d+)?/g) ?? []).map(Number);
  return relation === "lifespan"
    ? { size: second - first, unit: "years" }
    : { size: first, unit: value.replace(/^[\d,. -]+/, "") };
}

export const isOrdered = (fact: SourcedFact): boolean =>
  fact.single &&
  magnitude(fact) !== undefined &&
  (fact.type !== "date" || /^(?:in|on)$/.test(fact.frames[0].preposition));

/** Whether the two can be told apart. Years alone give a life's length only to within one. */
export function areOrdered(one: SourcedFact, other: SourcedFact): boolean {
  const [a, b] = [magnitude(one), magnitude(other)];
  return (
    isOrdered(other) &&
    !!a &&
    !!b &&
    a.unit === b.unit &&
    Math.abs(a.size - b.size) > (one.relation === "lifespan" ? 1 : 0)
  );
}

const SHARED =
  /^(?:nationality|provenance|occupation|director|performer|developer|publisher|team|music|language|family|position|birthplace|location|headquarters|foundedIn)$/;

export const isShareable = ({ relation, single, classes, type }: SourcedFact): boolean =>
  SHARED.test(relation) && (single || relation === "occupation") && (type !== "place" || classes[0] !== "county");

/** Trades and styles that people use for one another. */
const AKIN = [
  /writ|author|novel|poet|journal|play|critic/,
  /direct|film|produc|cinem|edit|anim/,
  /sing|music|compos|rap|song|ist$|drum|conduct/,
  /act|comed|perform|entertain/,
  /paint|artist|sculp|illus|cartoon/,
  /polit|states|diplom/,
  /play|footb|athl|coach|manag|crick/,
  /rock|metal|punk|pop/,
  /forward|striker|winger/,
  /back|defender/,
];

/** Whether the entry has any trade or style akin to the fact's, as one who is also a director is to a filmmaker. */
const hasAkin = ({ facts }: Entry, { relation, value }: SourcedFact): boolean =>
  facts.some((own) => own.relation === relation && AKIN.some((family) => family.test(value) && family.test(own.value)));

/** Whether two entries have the same value. It is undefined where a reader could argue either way. */
export function areAlike(one: Step, other: Step): boolean | undefined {
  const [a, b] = [one.fact, other.fact];
  if (!isShareable(b) || a.type !== b.type || (a.type === "name" && a.classes[0] !== b.classes[0])) return undefined;
  const [countryA, countryB] = [a, b].map(({ value }) => COUNTRY_OF.get(value) ?? countryNamed(value));
  if (a.value === b.value) return true;
  if (containsName(other.entry.text, formsOf(a)) || containsName(one.entry.text, formsOf(b))) return undefined;
  if (countryA && countryB) return areDistinctCountries(countryA, countryB) ? false : undefined;
  // One place may lie in the other, unless both are of one rank.
  if (a.type === "place" && (!a.classes[0] || a.classes[0] !== b.classes[0])) return undefined;
  return a.type === "word" && (hasAkin(one.entry, b) || hasAkin(other.entry, a)) ? undefined : false;
}
