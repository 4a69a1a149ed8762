// The relations that encyclopaedias state most often, with the other words in which people ask for them.
import { type EntityKind, PREPOSITIONS } from "../lexicon.ts";
import type { Frame, ValueType, Wording } from "./fact.ts";

export interface Relation extends Wording {
  type: ValueType;
  /** The kinds of subject that have it. */
  of: readonly EntityKind[];
  /** Matches a clause from its verb to the value's preposition. A relation without it is read by an idiom. */
  path?: RegExp;
  /** If an article matches this more than once, it may give several values. */
  cue?: RegExp;
  /** If an article matches this at all, there are several values. */
  several?: RegExp;
  about?: RegExp;
  weight?: number;
}

/** Lists are separated by "|". In an attribute, % stands for "date" or "year". */
type Entry = Omit<Relation, keyof Wording | "type" | "of"> & Partial<Record<keyof Wording, string>>;

export function frameOf(predicate: string): Frame {
  const words = predicate.split(" ");
  const preposition = PREPOSITIONS.has(words[words.length - 1]) ? (words.pop() ?? "") : "";
  return { lead: words.join(" "), preposition, tail: "" };
}

function relation(of: readonly EntityKind[], type: ValueType, entry: Entry): Relation {
  const [frames, attributes, classes, asks] = [entry.frames, entry.attributes, entry.classes, entry.asks].map(
    (list) => list?.split("|") ?? [],
  );
  return { ...entry, of, type, frames: frames.map(frameOf), attributes, classes, asks };
}

const PERSON: EntityKind[] = ["person"];
const WORK: EntityKind[] = ["work"];
const MADE: EntityKind[] = ["work", "thing"];
const BODY: EntityKind[] = ["group", "thing", "place"];
const IMPERSONAL: EntityKind[] = ["work", ...BODY];
const ANY: EntityKind[] = ["person", ...IMPERSONAL];

/** A relation such as "was directed by", which also matches "was written and directed by". */
function maker(of: readonly EntityKind[], verb: string, noun: string, entry: Entry = {}): Relation {
  return relation(of, "agent", {
    path: new RegExp(`^(?:is|was)(?: \\S+){0,3} ${verb}(?:,? \\S+ed,?)?(?: and \\S+)? by$`),
    cue: new RegExp(`\\b${verb}\\b`, "gi"),
    several: new RegExp(`\\bco-? ?(?:${verb}|${noun})|\\b${noun}s\\b`, "i"),
    frames: `was ${verb} by`,
    attributes: noun,
    ...entry,
  });
}

const SCHOOLING = /\b(?:educated|attended|studied|graduat(?:ed|e of|ing)|alumn|enrolled|degree|Ph\.? ?D)/gi;
const MUSIC = /sing|music|band|rapper|album|song|compos/i;

export const RELATIONS = {
  born: relation(PERSON, "date", {
    path: /^was born (?:on|in)$/,
    frames: "was born in",
    attributes: "% of birth|birth %",
    weight: 0.5,
  }),
  died: relation(PERSON, "date", {
    path: /^died(?: (?:of|from) [\p{Ll} ]+)? (?:on|in)$/u,
    frames: "died in|died in|passed away in",
    attributes: "% of death",
    weight: 0.7,
  }),
  birthplace: relation(PERSON, "place", {
    path: /^was born(?: and \w+)? (?:in|at)$/,
    frames: "was born in|was born in",
    attributes: "place of birth|birthplace",
    weight: 2,
  }),
  deathplace: relation(PERSON, "place", {
    path: /^died(?: (?:of|from) [\p{Ll} ]+| at (?:his|her) home)? (?:in|at)$/u,
    frames: "died in|died in",
    attributes: "place of death",
    weight: 3,
  }),
  burial: relation(PERSON, "place", {
    path: /^(?:is|was) (?:buried|interred) (?:in|at)$/,
    frames: "was buried in|was laid to rest in",
    attributes: "place of burial|burial place",
    weight: 3,
  }),
  upbringing: relation(PERSON, "place", {
    path: /^(?:grew up|was raised|was brought up) in$/,
    frames: "grew up in|was raised in",
  }),
  origin: relation(["person", "group"], "place", {
    path: /^(?:comes|hails|originated) from$/,
    frames: "is from|comes from",
  }),
  deathCause: relation(PERSON, "word", {
    attributes: "cause of death",
    asks: "what did {S} die of?|how did {S} die?|why did {S} die?|what caused the death of {S}?",
    weight: 3,
  }),
  nationality: relation(PERSON, "word", {
    attributes: "nationality",
    asks: "what nationality {is} {S}?|which country {is} {S} from?",
    weight: 0.4,
  }),
  occupation: relation(PERSON, "word", { attributes: "occupation|profession", weight: 0.4 }),
  position: relation(PERSON, "word", { attributes: "playing position", asks: "what position {does} {S} play?" }),
  father: relation(PERSON, "person", { attributes: "father", weight: 1.5 }),
  mother: relation(PERSON, "person", { attributes: "mother", weight: 2 }),
  spouse: relation(PERSON, "person", {
    path: /^(?:married|(?:is|was|has been) married to|(?:is|was|became) the (?:wife|husband|spouse|consort) of)$/,
    cue: /\b(?:married|wife of|husband of|wed)\b/gi,
    several: /\b(?:wives|husbands|marriages|remarri|twice|secondly|(?:first|second|third) (?:wife|husband|marriage))/,
    frames: "was married to|married",
    attributes: "spouse",
    weight: 2,
  }),
  child: relation(PERSON, "person", {
    path: /^(?:is|was) the (?:father|mother) of$/,
    cue: /\b(?:father|mother) of\b/g,
    several: /\b(?:children|sons|daughters)\b|\b(?:[Hh]is|[Hh]er|[Tt]heir) (?:\w+ )?(?:son|daughter)/,
    attributes: "child",
  }),
  sibling: relation(PERSON, "person", {
    path: /^(?:is|was) (?:the|an?) (?:(?:younger|older|elder|twin) )?(?:brother|sister) of$/,
    cue: /\b(?:brother|sister|sibling)/g,
    several: /\b(?:brothers|sisters|siblings|(?:third|fourth|fifth|youngest|eldest) (?:son|daughter|child))\b/,
    attributes: "sibling",
  }),
  school: relation(PERSON, "name", {
    path: /^(?:attended|(?:was educated|studied(?: \p{Ll}+){0,3}) at|graduated from|(?:is|was) a graduate of)$/u,
    cue: SCHOOLING,
    frames: "studied at|attended|was educated at",
    attributes: "alma mater",
    classes: "school|institution",
    asks: "where did {S} study?|where was {S} educated?",
    weight: 3,
  }),
  employer: relation(PERSON, "name", {
    path: /^(?:work(?:s|ed)(?: as an? [\p{Ll} ]+)? (?:for|at)|(?:teaches|taught)(?: \S+)? at|(?:is|was) an? (?:\S+ )?(?:professor|lecturer|researcher)(?: of [\p{L} ]+)? at)$/u,
    cue: /\b(?:work(?:s|ed|ing)|teaches|taught|joined|professor|lecturer)\b/gi,
    frames: "worked for|worked at",
    attributes: "employer",
    classes: "organization",
    asks: "where did {S} work?",
    weight: 2,
  }),
  team: relation(PERSON, "name", {
    path: /^(?:currently )?plays(?: as an? [\p{Ll} -]+)? for$/u,
    cue: /\bplays\b/g,
    frames: "plays for",
    classes: "team|club",
    weight: 2,
  }),
  award: relation(ANY, "name", {
    path: /^(?:won|received|was awarded|has won|(?:is|was) (?:a|the) (?:recipient|winner) of)$/,
    cue: /\b(?:Award|Prize|Medal|Oscar|Order of)/g,
    frames: "won|received",
    classes: "award|honor",
    weight: 2,
  }),
  fullName: relation(PERSON, "word", { attributes: "full name", weight: 0.25 }),
  birthName: relation(PERSON, "word", { attributes: "birth name", asks: "under what name was {S} born?" }),
  maidenName: relation(PERSON, "word", { attributes: "maiden name" }),
  nickname: relation(ANY, "word", { attributes: "nickname", asks: "what {is} {S} nicknamed?" }),
  otherName: relation(ANY, "word", {
    frames: "is also known as",
    asks: "what is another name for {S}?|by what other name is {S} known?|what else is {S} called?",
  }),
  formerName: relation(IMPERSONAL, "word", {
    frames: "was formerly known as",
    asks: "what was the former name of {S}?|what was {S} previously called?|what did {S} use to be called?",
    weight: 2,
  }),

  director: maker(MADE, "directed", "director", { about: /direct|film/i, weight: 0.6 }),
  writer: maker(MADE, "written", "writer", {
    cue: /\b(?:written|wrote|screenplay)\b/gi,
    about: /writ|author|novel|poet|direct|compos|sing|music|wrote/i,
  }),
  producer: maker(WORK, "produced", "producer", { about: /produc|film|music|studio/i }),
  composer: maker(WORK, "composed", "composer", { about: MUSIC, weight: 2 }),
  scorer: relation(WORK, "agent", {
    attributes: "composer",
    asks: "who composed the music for {S}?|who wrote the music for {S}?|who scored {S}?",
    about: MUSIC,
    weight: 2,
  }),
  lyricist: relation(WORK, "agent", {
    attributes: "lyricist",
    asks: "who wrote the lyrics for {S}?",
    about: /lyric|song|poet/i,
  }),
  cinematographer: relation(WORK, "agent", {
    attributes: "cinematographer",
    asks: "who shot {S}?",
    about: /cinematog/i,
  }),
  screenwriter: relation(WORK, "agent", {
    attributes: "screenwriter",
    asks: "who wrote the screenplay for {S}?|who wrote the script of {S}?",
    about: /writ|direct/i,
  }),
  performer: relation(WORK, "agent", {
    path: /^(?:is|was)(?: \S+ and)? (?:recorded|performed|sung) by$/,
    several: /\bcover(?:ed|s)?\b|\bversions?\b/,
    frames: "was recorded by|was performed by",
    attributes: "performer",
    classes: "artist",
    about: MUSIC,
  }),
  creator: maker(IMPERSONAL, "created", "creator"),
  designer: maker(IMPERSONAL, "designed", "designer"),
  developer: maker(MADE, "developed", "developer"),
  publisher: maker(MADE, "published", "publisher"),
  distributor: maker(WORK, "distributed", "distributor", { classes: "company" }),
  narrator: maker(WORK, "narrated", "narrator"),
  host: maker(MADE, "(?:hosted|presented)", "host", {
    frames: "was hosted by|was presented by",
    attributes: "host|presenter",
  }),
  manufacturer: maker(["thing"], "manufactured", "manufacturer"),
  founder: maker(BODY, "(?:founded|established)", "founder", {
    frames: "was founded by|was established by",
    weight: 2,
  }),
  owner: relation(IMPERSONAL, "agent", {
    path: /^is (?:\w+ly )?owned(?: and \w+)? by$/,
    cue: /\bowned\b/g,
    frames: "is owned by",
    attributes: "owner",
    weight: 2,
  }),
  parent: relation(BODY, "name", {
    path: /^is an? (?:[\w-]+ ){0,2}(?:subsidiary|division) of$/,
    frames: "is a subsidiary of",
    attributes: "parent company",
    classes: "company",
    weight: 2,
  }),
  label: relation(WORK, "name", {
    path: /^was released (?:by|through|under)$/,
    cue: /\breleased\b/g,
    frames: "was released by|was put out by",
    classes: "company",
  }),
  released: relation(WORK, "date", {
    path: /^was (?:first |originally |theatrically )?released (?:on|in)$/,
    frames: "was released in|came out in",
    attributes: "release %|% of release",
    weight: 0.5,
  }),
  published: relation(MADE, "date", {
    path: /^was (?:first |originally )?published (?:on|in)$/,
    frames: "was published in|was first published in|came out in",
    attributes: "publication %",
  }),
  genre: relation(WORK, "word", {
    attributes: "genre",
    asks: "what genre is {S}?|which genre does {S} belong to?",
    weight: 0.3,
  }),
  music: relation(["group"], "word", {
    attributes: "genre",
    asks: "what kind of music {does} {S} play?|what style of music {is} {S} known for?",
  }),
  language: relation(MADE, "word", { frames: "is in", classes: "language", attributes: "language" }),
  /** The country that a work or a group is from, which its article gives as an adjective. */
  provenance: relation(["work", "group"], "word", { attributes: "nationality", weight: 0 }),

  founded: relation(BODY, "date", {
    path: /^was (?:originally |first )?(?:founded|established|formed) (?:on|in)$/,
    cue: /\b(?:founded|established|formed)\b/gi,
    frames: "was founded in|was established in|was formed in",
    attributes: "founding %",
    weight: 1.5,
  }),
  foundedIn: relation(["group", "thing"], "place", {
    path: /^was (?:originally )?(?:founded|established|formed) in$/,
    frames: "was founded in|was formed in",
    weight: 1.5,
  }),
  headquarters: relation(["group", "thing"], "place", {
    path: /^(?:is (?:based|headquartered)|has its headquarters) in$/,
    frames: "is based in|is headquartered in|has its headquarters in",
    weight: 1.5,
  }),
  location: relation(BODY, "place", {
    path: /^(?:is (?:located|situated)|lies) in$/,
    frames: "is located in|is situated in",
    weight: 1.5,
  }),
  venue: relation(["thing"], "place", {
    path: /^(?:was (?:held|fought|played)|took place) (?:at|in)$/,
    frames: "took place in|was held in",
    weight: 1.5,
  }),
  happened: relation(["thing"], "date", {
    path: /^(?:was (?:held|fought|played)|took place|occurred) (?:on|in)$/,
    frames: "took place in|happened in",
  }),
  range: relation(["thing"], "place", {
    path: /^is (?:found (?:only )?in|(?:native|endemic) to)$/,
    cue: /\b(?:found|native|endemic|introduced)\b/g,
    frames: "is found in|occurs in",
  }),
  family: relation(["thing"], "word", { frames: "belongs to|is classified in", classes: "family|taxonomic family" }),
  scientificName: relation(["thing"], "word", { attributes: "scientific name|Latin name" }),
  population: relation(BODY, "number", { attributes: "population", asks: "how many people live in {S}?", weight: 2 }),
  capacity: relation(BODY, "number", { attributes: "capacity", asks: "how many people can {S} hold?", weight: 2 }),
  species: relation(["thing"], "number", { frames: "has|contains", classes: "species", weight: 2 }),
  length: relation(BODY, "number", { attributes: "length", asks: "how long is {S}?", weight: 2 }),
  height: relation(BODY, "number", { attributes: "height", asks: "how high is {S}?|how tall is {S}?", weight: 2 }),
  elevation: relation(BODY, "number", { attributes: "elevation", asks: "how high is {S}?", weight: 2 }),
  area: relation(BODY, "number", { attributes: "area", asks: "how large is {S}?", weight: 2 }),
} satisfies Record<string, Relation>;

export type RelationName = keyof typeof RELATIONS;
