// Turns a fact into templates: wh-questions for its value, noun phrases that refer to the value, a goal and a statement.
import { maxBy } from "es-toolkit/array";
import { meanBy } from "es-toolkit/math";
import { type Fact, type Frame, hasDay, joinWords } from "./fact.ts";
import { active, inverted } from "./verbs.ts";

/** A fact's questions by their syntax. {S} stands for the subject. */
export interface Questions {
  /** "Where was {S} born?" */
  direct: string[];
  /** Predicates with the wh-phrase in the value's place: "was born in which city". */
  inPlace: string[];
  /** What follows "Do you know": "where {S} was born". */
  embedded: string[];
}

/** Wh-words that stand for a whole phrase with its preposition. */
function whAdverbs({ type, value, classes }: Fact, { preposition }: Frame): string[] {
  if (type === "date" && /^(?:in|on)$/.test(preposition)) {
    if (classes.includes("year")) return ["what year"];
    return /^\d+$/.test(value) ? ["when", "what year"] : ["when", "when"];
  }
  return type === "place" && /^(?:in|at)$/.test(preposition) ? ["where", "where"] : [];
}

/** Wh-phrases that stand for the value alone. */
function whPhrases({ type, value, classes }: Fact, { preposition }: Frame): string[] {
  if (type === "date") {
    if (/^\d+$/.test(value)) return ["what year", "which year"];
    return hasDay(value) ? ["what date"] : ["what month and year"];
  }
  if (type === "number") return classes.map((noun) => `how many ${noun}`);
  const named = classes.flatMap((noun) => [`which ${noun}`, `what ${noun}`]);
  if (type === "person" || type === "agent") return ["who", "who", ...named.slice(0, 2)];
  return type === "place" && /^(?:from|to)$/.test(preposition) ? ["where", ...named] : named;
}

/** A date takes "on" or "in" by its precision, whatever the frame was written with. */
function fitted({ type, value }: Fact, frame: Frame): Frame {
  const isPoint = type === "date" && /^(?:in|on)$/.test(frame.preposition);
  return isPoint ? { ...frame, preposition: hasDay(value) ? "on" : "in" } : frame;
}

const asObject = (wh: string): string => (wh === "who" ? "whom" : wh);
/** Whether the lead is verbs alone. After a noun, a preposition may belong to the noun, and cannot be moved. */
const isBare = (lead: string): boolean =>
  /^(?:(?:is|was|has been) )?(?:\S+ly |first )?\S+(?: and \S+| up| place)?$/.test(lead);

/** After a longer lead, a reader has lost what the stranded preposition refers to. */
const MAX_STRANDING_WORDS = 4;

function frameQuestions(fact: Fact, frame: Frame): Questions {
  const { lead, preposition, tail } = frame;
  const [question, actively] = [inverted(lead), preposition === "by" ? active(lead) : undefined];
  const [adverbs, phrases] = [whAdverbs(fact, frame), whPhrases(fact, frame)];
  const direct = question ? adverbs.map((wh) => joinWords(wh, question, tail)) : [];
  const embedded = adverbs.map((wh) => joinWords(wh, "{S}", lead, tail));
  for (const wh of phrases) {
    const isDate = fact.type === "date";
    if (actively) direct.push(...Array(2).fill(joinWords(wh, actively, "{S}", tail)));
    if (actively) embedded.push(joinWords(wh, actively, "{S}", tail));
    const strands =
      !isDate &&
      (isBare(lead)
        ? preposition === "" || !/^(?:in|at|on) \D/.test(tail)
        : tail === "" && lead.split(" ").length <= MAX_STRANDING_WORDS && preposition !== "");
    if (question && strands && !(actively && wh !== "who")) direct.push(joinWords(wh, question, preposition, tail));
    if (strands && !actively) embedded.push(joinWords(wh, "{S}", lead, preposition, tail));
    const pipes =
      /^(?:in|on|at|for|from|since|until|with|under|during)$/.test(preposition) && !/^wh(?:o|ere)$/.test(wh);
    if (question && pipes && (isDate || isBare(lead))) direct.push(joinWords(preposition, wh, question, tail));
  }
  const inPlace = phrases.map((wh) => joinWords(lead, preposition, asObject(wh), tail));
  return { direct: direct.map((text) => `${text}?`), inPlace, embedded };
}

function attributeQuestions({ type }: Fact, attribute: string): Questions {
  const isNamed = type === "person" || type === "agent";
  const wh = isNamed ? "who" : "what";
  const phrases = [`the ${attribute} of {S}`, `{S}'s ${attribute}`];
  const direct = [...phrases, phrases[0]].map((phrase) => `${wh} {is} ${phrase}?`);
  if (attribute === "date of birth") direct.push("when {is} {S}'s birthday?", "when {is} the birthday of {S}?");
  direct.push(...(isNamed ? [`what {is} the name of ${phrases[1]}?`, `name ${phrases[0]}.`] : []));
  return { direct, inPlace: [], embedded: isNamed ? [`who ${phrases[0]} {is}`] : phrases };
}

export function questionsFor(fact: Fact): Questions {
  if (fact.roles) {
    const embedded = fact.roles.map((role) => `who ${role}`);
    return { direct: embedded.map((text) => `${text}?`), inPlace: [], embedded };
  }
  const all = [
    ...fact.frames.map((frame) => frameQuestions(fact, fitted(fact, frame))),
    ...fact.attributes.map((attribute) => attributeQuestions(fact, attribute)),
  ];
  return {
    direct: [...fact.asks, ...fact.asks, ...all.flatMap(({ direct }) => direct)],
    inPlace: all.flatMap(({ inPlace }) => inPlace),
    embedded: all.flatMap(({ embedded }) => embedded),
  };
}

/** Noun phrases for a fact's value that do not name it. `noun` says what it is, and `pronoun` is "who" or "that". */
export function referencesTo({ type, frames, attributes, roles }: Fact, noun: string, pronoun: string): string[] {
  if (roles) return roles.map((role) => `the ${noun} who ${role}`);
  const relatives = frames.flatMap(({ lead, preposition, tail }) => {
    const actively = preposition === "by" && active(lead);
    if (actively) return [joinWords(`the ${noun} ${pronoun}`, actively, "{S}", tail)];
    if (type === "place" && /^(?:in|at)$/.test(preposition)) return [joinWords(`the ${noun} where {S}`, lead, tail)];
    if (!isBare(lead) && (tail !== "" || lead.split(" ").length > MAX_STRANDING_WORDS)) return [];
    const stranded = joinWords(`the ${noun} ${pronoun} {S}`, lead, preposition, tail);
    const piped = joinWords(`the ${noun}`, preposition, pronoun === "who" ? "whom" : "which", "{S}", lead, tail);
    return /^(?:in|on|at|for|from|with)$/.test(preposition) && isBare(lead) ? [stranded, piped] : [stranded];
  });
  const possessed = attributes.flatMap((attribute) => [
    ...Array(2).fill(`the ${attribute} of {S}`),
    `{S}'s ${attribute}`,
  ]);
  return [...possessed, ...relatives];
}

/** The fact's predicate, with `value` in its gap. */
export function predicateOf(fact: Fact, value = fact.value): string {
  const [frame] = fact.frames;
  if (!frame) return "";
  const { lead, preposition, tail } = fitted(fact, frame);
  return joinWords(lead, preposition, value, fact.type === "number" ? fact.classes[0] : "", tail);
}

/** A fact as something to look for, and as something found. */
export interface Finding {
  goal: string;
  statement: string;
}

/**
 * Words a fact as nearly as it can in the question's words. A statement then repeats its goal, so that a small policy
 * can copy what it is reading for. It starts with its subject, as the note of a miss does, so that the policy need not
 * choose between the two before it has read.
 */
export function findingOf(fact: Fact, question: string): Finding {
  const asked = new Set(question.toLowerCase().match(/\p{L}+/gu));
  const nearest = (wordings: readonly string[]): string | undefined =>
    maxBy(wordings, (wording) => meanBy(wording.split(" "), (word) => Number(asked.has(word.toLowerCase()))));
  // The question does not show how exact its passage's date is.
  const unit = asked.has("year") ? "year" : "date";
  const attributes = fact.attributes.map((attribute) => attribute.replace(/\b(?:date|year)\b/, unit));
  if (attributes.length > 0) {
    const goal = `{S}'s ${attributes.find((attribute) => question.includes(attribute)) ?? attributes[0]}`;
    return { goal, statement: `${goal} {is} ${fact.value}` };
  }
  const [{ lead, preposition, tail }] = fact.frames;
  const goal = nearest(questionsFor(fact).embedded) ?? joinWords("what {S}", lead, preposition, tail);
  return { goal, statement: `{S} ${predicateOf(fact)}` };
}
