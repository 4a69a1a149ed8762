// Words a question on the values that two paths find, and its conclusion: which of the two, or whether both.
import { pickRandom } from "../../../../../util/random.ts";
import { containsName } from "../../names.ts";
import { referTo } from "./ask.ts";
import { areAlike, magnitude, SCALES } from "./comparable.ts";
import { joinWords, yearOf } from "./fact.ts";
import { isQualified, nounOf } from "./naming.ts";
import { formsOf, type Path, type Step } from "./paths.ts";
import { capitalize, sentence } from "./templates.ts";
import { inverted } from "./verbs.ts";

export interface Contrast {
  question: string;
  answer: string;
  aliases: string[];
  conclusion: string;
}

const lastOf = ({ steps }: Path): Step => steps[steps.length - 1];
const plural = (noun: string): string =>
  noun
    .replace(/man$/, "men")
    .replace(/(?<=[^aeiou])y$/, "ie")
    .replace(/(?<=ss|ch|sh)$/, "e")
    .replace(/(?<!men|series|species)$/, "s");

/** The noun that both starts share, if any. */
function sharedNoun(paths: readonly Path[]): string | undefined {
  const [one, other] = paths.map(({ steps }) => nounOf(steps[0].entry));
  return one === other && !/^(?:person|man|woman)$/.test(one) ? one : undefined;
}

/** What is compared: the starts, or what their links lead to. Both are worded alike. */
function subjectsOf(paths: readonly Path[], random: () => number): string[] {
  const draw = random();
  return paths.map(({ start, steps }) =>
    steps.length === 1
      ? start.phrase
      : (referTo(
          { ...steps[0], fact: { ...steps[0].fact, frames: [] } },
          steps[1].entry,
          { text: start.phrase, isLight: false },
          () => draw,
        )?.text ?? ""),
  );
}

function scaleOf(paths: readonly Path[], random: () => number): { less: string[]; more: string[]; lead?: string } {
  const { fact } = lastOf(paths[0]);
  if (fact.type !== "date") return { less: SCALES[fact.relation][0], more: SCALES[fact.relation][1] };
  const { lead } = pickRandom(fact.frames, random);
  const isPresent = paths.every((path) => lastOf(path).entry.subject.copulaAndRest[0].text === "is");
  const ages = fact.relation === "born" || (isPresent && /^(?:founded|released|published)$/.test(fact.relation));
  const is = isPresent ? "is" : "was";
  const [older, younger] = [`${is} older`, fact.relation === "born" ? `${is} younger` : "is newer"];
  return {
    lead,
    less: [`${lead} first`, `${lead} first`, `${lead} earlier`, ...(ages ? [older, older] : [])],
    more: [`${lead} later`, `${lead} later`, `${lead} more recently`, ...(ages ? [younger, younger] : [])],
  };
}

/** The openings of a which-of-two question, up to its predicate. */
function whichOf(paths: readonly Path[], predicate: string): string[] {
  const [{ steps }] = paths;
  const [noun, isPerson] = [sharedNoun(paths), steps[0].entry.subject.kind === "person"];
  if (steps.length === 1)
    return [
      isPerson ? "who" : "which",
      isPerson ? "who" : "which one",
      ...(noun ? Array(isPerson ? 1 : 4).fill(`which ${noun}`) : []),
    ].map((wh) => `${wh} ${predicate}`);
  const [attribute] = steps[0].fact.attributes;
  const pronoun = steps[1].entry.subject.kind === "person" ? "who" : "that";
  const which = isPerson ? "who" : `which ${noun ?? "one"}`;
  const owner = isPerson ? "whose" : `${which}'s`;
  const relative =
    isPerson || /^ha[sd] /.test(predicate) ? [] : [`${which} has the ${attribute} ${pronoun} ${predicate}`];
  return [`${owner} ${attribute} ${predicate}`, ...relative];
}

/** Whether "and" can join the two. It cannot if a name has a comma or an "and" of its own. */
const canJoin = (paths: readonly Path[]): boolean => paths.every(({ start }) => !/,| and /.test(start.phrase));

/** The two starts. After "which film", they need not say "the film" again, unless either says more than that. */
function optionsAfter(which: string, paths: readonly Path[]): string[] {
  const noun = sharedNoun(paths);
  const isSaid = ({ start, steps: [{ entry }] }: Path): boolean =>
    !isQualified(start.phrase, entry) || start.phrase === `the ${noun} ${entry.name}`;
  const repeats = which.startsWith(`which ${noun}`) && paths.every(isSaid);
  return paths.map(({ start, steps }) => (repeats ? steps[0].entry.name : start.phrase));
}

/** The ways to put the two options to an opening, the usual one most often. `direct` wordings have no such opening. */
function whichWordings(paths: readonly Path[], which: string, direct: readonly string[]): string[] {
  const [a, b] = optionsAfter(which, paths);
  const listed = `${which}: ${a}${a.includes(",") ? "," : ""} or ${b}`;
  const usual = /,/.test(a + b) ? listed : `${which}, ${a} or ${b}`;
  const joined = [
    ...["of", "between", "out of"].map((opening) => `${opening} ${a} and ${b}, ${which}`),
    `${which} out of ${a} and ${b}`,
  ];
  return [...Array(5).fill(usual), listed, ...(canJoin(paths) ? [...joined, ...direct] : [])];
}

const IN_COMMON = "Both are described as";

/** What is left to do once both values are found, in the words of the conclusion that this file wrote. */
export function lastMoveOf(conclusion: string): string {
  const order = conclusion.match(/\. The (earlier|later|smaller|larger) is /)?.[1];
  if (order) return `take the ${order}`;
  return conclusion.startsWith(IN_COMMON) ? "see what they share" : "see if they match";
}

/**
 * Sorts the two values, and only then picks one. A small model knows that a range runs upwards, but stays near chance at
 * naming the earlier of two unsorted years. It cannot look an owner up by its digits either, so each value keeps its owner.
 */
function concludeOrder(paths: readonly Path[], sizes: readonly number[], winner: number): string {
  const isDate = lastOf(paths[0]).fact.type === "date";
  const sides = paths.map((path, index) => {
    const { relation, value } = lastOf(path).fact;
    const amount = isDate ? yearOf(value) : relation === "lifespan" ? `${sizes[index]} years` : value;
    return `${amount} (${path.steps[0].entry.name})`;
  });
  const [low, high] = sizes[0] < sizes[1] ? [0, 1] : [1, 0];
  const order = (isDate ? ["earlier", "later"] : ["smaller", "larger"])[winner === low ? 0 : 1];
  return `That gives ${sides.join(" and ")}. They run from ${sides[low]} to ${sides[high]}. The ${order} is ${sides[winner]}.`;
}

const YES_NO_SHARE = 0.15;

export function askWhich(paths: readonly Path[], random: () => number): Contrast {
  const facts = paths.map((path) => lastOf(path).fact);
  const sizes = facts.map((fact) => magnitude(fact)?.size ?? 0);
  const { less, more, lead } = scaleOf(paths, random);
  const wantsLess = random() < 0.55;
  const winner = sizes[0] < sizes[1] === wantsLess ? 0 : 1;
  const { entry } = paths[winner].steps[0];
  const predicate = pickRandom(wantsLess ? less : more, random);
  const conclusion = concludeOrder(paths, sizes, winner);

  const question = lead && inverted(lead);
  if (question && random() < YES_NO_SHARE) {
    const [first, second] = subjectsOf(paths, random);
    const text = `${question.replace("{S}", () => first)} ${wantsLess ? "before" : "after"} ${second}`;
    return { question: capitalize(sentence(text, "?")), answer: winner === 0 ? "yes" : "no", aliases: [], conclusion };
  }
  const either = paths.map(({ start }) => start.phrase).join(" or ");
  const isDirect = question && paths[0].steps.length === 1 && predicate.startsWith(lead);
  const direct = isDirect ? [question.replace("{S}", () => either) + predicate.slice(lead.length)] : [];
  const text = pickRandom(whichWordings(paths, pickRandom(whichOf(paths, predicate), random), direct), random);
  const [answer, title] = [entry.subject.names[0], entry.subject.title];
  return { question: capitalize(sentence(text, "?")), answer, aliases: title === answer ? [] : [title], conclusion };
}

/** Questions on two things, with % for both. A yes means that they have the same value. */
function samenessQuestions({ fact, entry }: Step, isPast: boolean): string[] {
  const [are, does] = isPast ? ["were", "did"] : ["are", "do"];
  const { relation, value, attributes, classes, frames, type } = fact;
  const both = (auxiliary: string, predicate: string): string[] => [
    `${auxiliary} both % ${predicate}`,
    `${auxiliary} % both ${predicate}`,
  ];
  if (relation === "occupation") return both(are, plural(value));
  if (relation === "nationality" || relation === "provenance") {
    const same =
      relation === "nationality"
        ? [`${does} % have the same nationality`, `${are} % of the same nationality`]
        : [`${does} % come from the same country`];
    return [
      ...both(are, relation === "provenance" ? `${value} ${plural(nounOf(entry))}` : value),
      ...same,
      `${are} % from the same country`,
    ];
  }
  const shared =
    type === "place" || type === "name"
      ? []
      : attributes
          .slice(0, 1)
          .flatMap((noun) => [`${does} % have the same ${noun}`, `${does} % share the same ${noun}`]);
  const [, auxiliary, verb] = (frames[0] && inverted(frames[0].lead)?.match(/^(\S+) \{S\} ?(.*)$/)) || [];
  if (!auxiliary) return shared;
  const asked = { is: "are", was: "were", does: "do", has: "have" }[auxiliary] ?? auxiliary;
  const noun = type === "agent" ? (classes[0] ?? (relation === "director" ? "person" : "")) : classes[0];
  const { preposition } = frames[0];
  return [
    ...shared,
    ...both(asked, joinWords(verb, preposition, value)),
    ...(noun ? Array(2).fill(joinWords(asked, "%", verb, preposition, `the same ${noun}`)) : []),
  ];
}

export function askWhether(paths: readonly Path[], random: () => number): Contrast | undefined {
  const ends = paths.map(lastOf);
  const isSame = areAlike(ends[0], ends[1]);
  const [a, b] = subjectsOf(paths, random);
  const isPast = ends.every(({ entry }) => entry.subject.copulaAndRest[0].text.startsWith("w"));
  const source = pickRandom(ends, random);
  if (source.fact.relation === "provenance" && nounOf(ends[0].entry) !== nounOf(ends[1].entry)) return undefined;
  const templates = samenessQuestions(source, isPast);
  if (templates.length === 0 || !canJoin(paths)) return undefined;
  const text = pickRandom(templates, random).replace("%", () => `${a} and ${b}`);
  const [one, other] = ends.map(({ fact }) => fact.value);
  // The verdict follows the two values side by side, since a small model guesses one that comes before them.
  const conclusion = `That gives ${one} and ${other}, which ${isSame ? "are the same" : "differ"}.`;
  return { question: capitalize(sentence(text, "?")), answer: isSame ? "yes" : "no", aliases: [], conclusion };
}

/** Asks for the one trade or the nationality that two people share. */
export function askCommon(paths: readonly Path[], random: () => number): Contrast | undefined {
  const ends = paths.map(lastOf);
  const { relation, value, aliases } = ends[0].fact;
  const [own, others] = ends.map(({ entry }) => entry.facts.filter((fact) => fact.relation === relation));
  const shared = own.filter((fact) => containsName(ends[1].entry.subject.opening, formsOf(fact)));
  if (!/^(?:occupation|nationality)$/.test(relation) || shared.length !== 1 || others.length === 0) return undefined;
  const noun = relation === "nationality" ? relation : pickRandom(["profession", "occupation"], random);
  const pair = subjectsOf(paths, random).join(" and ");
  const text = pickRandom(
    [`what ${noun} do ${pair} have in common`, `which ${noun} do ${pair} share`, `what ${noun} is shared by ${pair}`],
    random,
  );
  const conclusion = `${IN_COMMON} ${relation === "occupation" ? plural(value) : value}.`;
  return containsName(text, [value, ...aliases]) || !canJoin(paths)
    ? undefined
    : { question: capitalize(sentence(text, "?")), answer: value, aliases, conclusion };
}
