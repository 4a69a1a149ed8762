// Proposes comparisons of an entry with another that a search for its like finds.
import { uniq } from "es-toolkit/array";
import { sortedBy } from "../../../../../util/collections.ts";
import { pickRandom, uniform } from "../../../../../util/random.ts";
import { containsName } from "../../names.ts";
import { keywords } from "../matching.ts";
import { areAlike, areOrdered, isOrdered, isShareable } from "./comparable.ts";
import type { Entry } from "./encyclopedia.ts";
import { yearOf } from "./fact.ts";
import { isQualified, namedStart, nounOf, type Workbench, withoutYear } from "./naming.ts";
import { byWeight, formsOf, needsEveryPassage, type Path, pathFrom, type Step } from "./paths.ts";

export interface Pair {
  asks: "which" | "whether" | "common";
  paths: Path[];
}

const MAX_TRIES = 4;
const ACROSS_LINK_WEIGHT = 1.5;
/** The share of pairs with the same value that are asked what it is. */
const COMMON_SHARE = 0.12;

const GENERATION_YEARS = 40;

function areContemporaries(...entries: [Entry, Entry]): boolean {
  const [one, other] = entries.map(({ subject }) => Number(yearOf(subject.born ?? "")) || Number.NaN);
  return Math.abs(one - other) < GENERATION_YEARS;
}

/** Entries like this one. Words from its text vary the results, so that no few entries are everyone's partners. */
async function neighbours(bench: Workbench, entry: Entry): Promise<Entry[]> {
  const { descriptions, kind, title, names } = entry.subject;
  const words = keywords(entry.passages[0].text).filter((word) => !containsName(title, [word]));
  const someWords = (): string => (words.length > 0 ? [0, 1].map(() => pickRandom(words, bench.random)).join(" ") : "");
  const found: string[] = [];
  for (const description of [withoutYear(descriptions[0]), nounOf(entry)])
    for (const result of await bench.encyclopedia.search(bench.search, `${description} ${someWords()}`))
      found.push(result.title);
  const titles = sortedBy(uniq(found), (other) => uniform("partner", bench.seed, title, other));
  const entries = await Promise.all(titles.map((other) => bench.encyclopedia.entry(other)));
  return entries.flatMap((other) => {
    if (other?.subject.kind !== kind || !(nounOf(other) === nounOf(entry) || areContemporaries(entry, other)))
      return [];
    // A passage that names both might settle the question alone.
    return containsName(other.text, names) ||
      containsName(entry.text, other.subject.names) ||
      containsName(title, other.subject.names)
      ? []
      : other;
  });
}

/** The entry's facts that can be compared, and those at the far end of its links. */
async function comparable({ encyclopedia }: Workbench, entry: Entry): Promise<Step[][]> {
  const ends = (from: Entry): Step[] =>
    from.facts
      .filter((fact) => (isOrdered(fact) && !fact.classes.includes("year")) || isShareable(fact))
      .map((fact) => ({ entry: from, fact }));
  const all = ends(entry).map((step) => [step]);
  for (const fact of entry.facts.filter(
    ({ single, attributes, relation }) => single && attributes.length > 0 && relation !== "spouse",
  )) {
    const target = /^(?:person|agent)$/.test(fact.type) && (await encyclopedia.target(entry, fact));
    if (target) all.push(...ends(target).map((step) => [{ entry, fact }, step]));
  }
  return all.filter((steps) => needsEveryPassage(steps, false));
}

const routeOf = (steps: readonly Step[]): string => steps.map(({ fact }) => fact.relation).join("\n");
const endOf = (steps: readonly Step[]): Step => steps[steps.length - 1];

/** Yes and no are balanced by tossing a coin, and only where a partner for either is at hand. */
function pickPartner(own: Step[], rivals: Step[][], random: () => number): [Pair["asks"], Step[] | undefined] {
  const end = endOf(own);
  if (isOrdered(end.fact)) return ["which", rivals.find((steps) => areOrdered(end.fact, endOf(steps).fact))];
  const [same, different] = [true, false].map((wanted) =>
    rivals.find((steps) => areAlike(end, endOf(steps)) === wanted),
  );
  if (random() < COMMON_SHARE) return ["common", same];
  return ["whether", same && different && (random() < 0.5 ? same : different)];
}

export async function proposeComparisons(bench: Workbench, entry: Entry, count: number): Promise<Pair[]> {
  const { random } = bench;
  const routes = await comparable(bench, entry);
  if (routes.length === 0) return [];
  const others = (await Promise.all((await neighbours(bench, entry)).map((other) => comparable(bench, other)))).flat();
  const weightOf = (steps: Step[]): number =>
    (steps.length > 1 ? ACROSS_LINK_WEIGHT : 1) / routes.filter((other) => routeOf(other) === routeOf(steps)).length;
  const pairs: Pair[] = [];
  for (const own of byWeight(routes, weightOf, random).slice(0, count * MAX_TRIES)) {
    const rivals = others.filter(
      (steps) => routeOf(steps) === routeOf(own) && endOf(steps).entry.name !== endOf(own).entry.name,
    );
    const [asks, partner] = pickPartner(own, rivals, random);
    if (!partner || pairs.length >= count) continue;
    // First and second are balanced by another coin.
    const sides = random() < 0.5 ? [own, partner] : [partner, own];
    const hidden = sides
      .flat()
      .flatMap(({ fact }) => [...formsOf(fact), ...(fact.type === "date" ? [yearOf(fact.value)] : [])]);
    // "The French poet X" would say more than is asked, or half of the answer.
    const plain = { ...bench, random: () => 0 };
    const paths: Path[] = [];
    for (const steps of sides) {
      const [{ entry: side, fact }] = steps;
      // In "the film X and Y", the noun would seem to cover both.
      const needsNoun = paths.some(({ start, steps: [first] }) => isQualified(start.phrase, first.entry));
      const start = await namedStart(plain, side, fact, hidden, (phrase) => !needsNoun || isQualified(phrase, side));
      const path = await pathFrom(bench, start, steps);
      if (path) paths.push(path);
    }
    if (paths.length === 2) pairs.push({ asks, paths });
  }
  return pairs;
}
