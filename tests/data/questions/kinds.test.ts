// The extractive teacher's lookups, bridges and comparisons.
import { range } from "es-toolkit/math";
import { expect, test } from "vitest";
import { generateSampleCorpus } from "../../../lib/data/demo/corpus.ts";
import { dropDuplicates, limitRepeats } from "../../../lib/data/questions/dedupe.ts";
import { synthesizeFromSeed } from "../../../lib/data/questions/synthesize.ts";
import { areAlike } from "../../../lib/data/questions/teacher/extractive/facts/comparable.ts";
import { factOf } from "../../../lib/data/questions/teacher/extractive/facts/fact.ts";
import { frameOf } from "../../../lib/data/questions/teacher/extractive/facts/relations.ts";
import { findingOf } from "../../../lib/data/questions/teacher/extractive/facts/wh.ts";
import { QuestionSettings } from "../../../schemas/settings-data.ts";
import { contextOver, corpus } from "./synthesize.ts";

const FILM = "Salt Road";
const ARTICLES = {
  [FILM]: "Salt Road is a 1950 French drama film directed by Ann Leroy.",
  "Ann Leroy": "Ann Leroy (4 May 1901 – 2 June 1980) was a Belgian film director. She was born in Ghent, Belgium.",
};

async function workOn(documents, seeds, kinds, reusable?) {
  const settings = QuestionSettings.parse({
    formatShare: 0,
    kinds: { chain: 0, lookup: 0, bridge: 0, comparison: 0, ...kinds },
  });
  const context = { ...(await contextOver(documents)), settings };
  return Promise.all(seeds.map((seed) => synthesizeFromSeed(context, seed, reusable)));
}
const bridges = async (changes = {}, reusable?) =>
  (await workOn(corpus({ ...ARTICLES, ...changes }), [FILM], { bridge: 9 }, reusable))[0];

test("a bridge names the start alone, and its chain says what to search for and what is found", async () => {
  const { questions } = await bridges();
  expect(questions.map(({ answer }) => answer)).toEqual(expect.arrayContaining(["Belgian"]));
  expect(questions).toHaveLength(4);
  for (const { kind, question, answer, chain, evidence } of questions) {
    expect([kind, question.includes("Leroy"), question.includes(answer)]).toEqual(["bridge", false, false]);
    expect(chain).toMatchObject([
      { query: FILM, goal: "{entity}'s director", statement: "Salt Road's director is Ann Leroy.", value: "Ann Leroy" },
      { query: "Ann Leroy", value: answer },
    ]);
    for (const { quote, document_id } of evidence) expect(ARTICLES[document_id]).toContain(quote);
  }
});

test("a step's goal is in the question's words where it has them, and its statement repeats the goal", () => {
  const born = factOf({
    relation: "born",
    type: "date",
    value: "1950",
    quote: "",
    attributes: ["year of birth", "birth year"],
  });
  expect(["When was she born?", "What is her birth year?"].map((question) => findingOf(born, question))).toEqual([
    { goal: "{S}'s date of birth", statement: "{S}'s date of birth {is} 1950" },
    { goal: "{S}'s birth year", statement: "{S}'s birth year {is} 1950" },
  ]);
  const retired = factOf({ ...born, attributes: [], frames: [frameOf("retired in")] });
  expect(findingOf(retired, "In what year did she retire?")).toEqual({
    goal: "what year {S} retired",
    statement: "{S} retired in 1950",
  });
});

test.each([
  ["a second director", { [FILM]: "Salt Road is a 1950 French drama film directed by Ann Leroy and her brother." }],
  ["a namesake of the director", { "Ann Leroy (director)": "Ann Leroy (born 3 May 1920) is a Swiss film director." }],
  ["a director whose article names the film", { "Ann Leroy": `${ARTICLES["Ann Leroy"]} Salt Road is her best.` }],
])("there is no bridge with %s", async (_, changes) => {
  expect((await bridges(changes)).questions).toEqual([]);
});

/** Each question with its answer, in the wordings of several random seeds. */
async function asked(articles, seed, kinds): Promise<string> {
  const settings = QuestionSettings.parse({
    formatShare: 0,
    kinds: { chain: 0, lookup: 0, bridge: 0, comparison: 0, ...kinds },
  });
  const context = { ...(await contextOver(corpus(articles))), settings };
  const work = await Promise.all(range(40).map((n) => synthesizeFromSeed({ ...context, seed: n }, seed)));
  return work.flatMap(({ questions }) => questions.map((row) => `${row.question} = ${row.answer}`)).join("\n");
}

const BO = "Bo Ek (born 1950) is a Swedish poet.";

test.each([
  [
    "a verb without its object",
    "Bo Ek",
    `${BO} In 2007, he announced that he was ill. In 2009, he retired.`,
    /retire/,
    /announce/,
  ],
  [
    "a perfect tense after does",
    "Dust",
    "Dust is a 1996 album. The album has sold 640,000 copies in Japan.",
    /has .* sold/,
    /have sold/,
  ],
  [
    "a release date as a description",
    "Dust",
    "Dust is a 2014 studio album by Bo Ek. It was released on April 8, 2014.",
    /Dust.* = Bo Ek/,
    /April 8.* = /,
  ],
  [
    "a maker as an episode's description",
    "Dust",
    "Dust is a 1999 television episode directed by Bo Ek. It was written by Li Wu.",
    /Dust.* = Li Wu/,
    /Bo Ek.* = /,
  ],
  [
    "a sport as a nationality",
    "Bo Ek",
    "Bo Ek (born 4 May 1950) is an Australian rules footballer.",
    /= 4 May 1950/,
    /= Australian/,
  ],
  [
    "a province as a country",
    "Bo Ek",
    `${BO} He served as governor of Azerbaijan.`,
    /= Swedish/,
    /country(?! is (?:the poet )?Bo Ek from\? = Swedish)/,
  ],
  ["a title's brackets", "Bo Ek (poet)", BO.replace("Bo Ek", "Bo Ek (poet)"), /the poet Bo Ek/, /\(/],
  [
    "a title that other songs have",
    "Dust (Zell song)",
    "Dust is a 2002 song by Bo Ek.",
    /2002 song Dust/,
    /the song Dust/i,
  ],
])("a lookup never has %s", async (_, title, text, wanted, unwanted) => {
  const questions = await asked({ [title]: text }, title, { lookup: 9 });
  expect(questions).toMatch(wanted);
  expect(questions).not.toMatch(unwanted);
});

test("a name that also fits a namesake with a style is neither asked about nor followed", async () => {
  const articles = { ...ARTICLES, "Ann Leroy, Countess of Zell": "Ann Leroy (1880–1960) was a noblewoman." };
  expect(await asked(ARTICLES, "Ann Leroy", { lookup: 9 })).toContain("Ann Leroy");
  expect(await asked(articles, "Ann Leroy", { lookup: 9 })).not.toContain("Ann Leroy");
  expect(await asked(articles, FILM, { bridge: 9 })).toBe("");
});

test("a long relation is not stranded in a relative clause", async () => {
  const through = (relation) =>
    asked({ ...ARTICLES, "Bo Ek": `${BO} He ${relation} the director Ann Leroy.` }, "Bo Ek", { bridge: 9 });
  expect(await through("collaborated with")).toContain("who Bo Ek collaborated with");
  expect(await through("is best remembered for his association with")).not.toContain("who Bo Ek");
});

test("a comparison words its two sides alike, and says their noun once", async () => {
  const articles = { "Dust (film)": "Dust is a 1950 drama film.", "Cold Tide": "Cold Tide is a 1960 drama film." };
  const questions = await asked(articles, "Cold Tide", { comparison: 1 });
  expect(questions).toMatch(/the film Dust (?:and|or) the film Cold Tide/);
  expect(questions).not.toMatch(/the film Dust (?:and|or) Cold|which film.*the film|the film.*which film/i);
});

test("a comparison sets off names that have commas, and never joins them by and", async () => {
  const articles = {
    "Otto, Duke of Lark": "Otto (1401–1460) was a German nobleman.",
    "Hugh, Duke of Zell": "Hugh (1411–1490) was a German nobleman.",
  };
  const questions = await asked(articles, "Otto, Duke of Lark", { comparison: 3 });
  expect(questions).toContain(": Otto, Duke of Lark, or Hugh, Duke of Zell?");
  expect(questions).not.toContain(" and ");
});

test("a trade is not denied to someone who has a kindred one among several", () => {
  function person(...trades) {
    const facts = trades.map((value) => factOf({ relation: "occupation", type: "word", value, quote: "" }));
    return { fact: facts[0], entry: { facts, text: trades.join(" and ") } };
  }
  expect(areAlike(person("filmmaker"), person("poet", "chemist"))).toBe(false);
  expect(areAlike(person("filmmaker"), person("poet", "director"))).toBeUndefined();
  expect(areAlike(person("poet", "director"), person("filmmaker"))).toBeUndefined();
});

test("a stored bridge stands after a harmless edit, and falls when an edit adds a second answer", async () => {
  const { drafts, passages, questions } = await bridges();
  const after = (added) => bridges({ [FILM]: `${ARTICLES[FILM]} ${added}` }, { drafts, passages, complete: true });
  expect((await after("It is long.")).questions).toEqual(questions);
  expect((await after("It was co-directed by Bo Ek.")).outcome).toBe("rival_answer");
});

test("on the sample corpus, every step is true by its graph, and a comparison's answer follows from its values", async () => {
  const { documents, graph } = generateSampleCorpus({ entities: 300 });
  const seeds = graph.map(({ name }) => name);
  const rows = (await workOn(documents, seeds, { lookup: 1, bridge: 1, comparison: 1 })).flatMap((w) => w.questions);
  expect(new Set(rows.map(({ kind }) => kind))).toEqual(new Set(["lookup", "bridge", "comparison"]));
  for (const { entity, value } of rows.flatMap(({ chain }) => chain)) {
    const { links, fact, noun } = graph.find(({ name }) => name === entity);
    expect([...links.map(({ to }) => to), noun, ...fact.split(" ")]).toContain(value);
  }
  const ordered = rows.filter(({ kind, answer }) => kind === "comparison" && seeds.includes(answer));
  expect(ordered.length).toBeGreaterThan(20);
  for (const { question, answer, chain, conclusion } of ordered) {
    const [early, late] = chain.toSorted((a, b) => Number(a.value) - Number(b.value));
    expect(answer, question).toBe((/\b(?:first|earlier|older)\b/.test(question) ? early : late).entity);
    expect(conclusion).toContain(`from ${early.value} (${early.entity}) to ${late.value} (${late.entity}). The `);
    expect(conclusion).toContain(
      answer === early.entity ? `earlier is ${early.value} (${answer}).` : `later is ${late.value} (${answer}).`,
    );
  }
  expect(new Set(ordered.map(({ answer, chain }) => answer === chain[0].entity)).size).toBe(2);
});

test("questions on other things are no duplicates for sharing an answer, but one answer's share is bounded", async () => {
  const [row] = (await bridges()).questions;
  const rows = range(40).map((n) => ({
    ...row,
    question: `What is the nationality of the director of the film number ${n}?`,
    chain: row.chain.map((hop) => ({ ...hop, entity: `${hop.entity} ${n}`, document_id: `${hop.document_id} ${n}` })),
  }));
  expect((await dropDuplicates(rows, 0.7)).kept).toEqual(rows);
  expect(limitRepeats(rows).kept).toEqual(rows.slice(0, 16));
});
