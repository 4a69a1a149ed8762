// What code demonstrates for each kind of question, in the small policy's view.
import { range } from "es-toolkit/math";
import { expect, test } from "vitest";
import { annotateTask } from "../../../lib/data/sft/annotate.ts";
import { codeAnnotator } from "../../../lib/data/sft/code-annotator.ts";
import { buildMixQueues } from "../../../lib/data/sft/mix.ts";
import { retype } from "../../../lib/data/sft/retype.ts";
import { corpusOf } from "../../../lib/lake/corpus.ts";
import { formatToolCall } from "../../../lib/policy/tool-text.ts";
import { openBm25 } from "../../../lib/search/bm25.ts";
import { withReadOn } from "../../../lib/search/read-on.ts";
import { Hop, type QuestionRow } from "../../../schemas/datasets.ts";
import { Settings } from "../../../schemas/settings.ts";
import { AgentSettings, type Behaviour } from "../../../schemas/settings-data.ts";
import { question } from "../../lake/fixtures.ts";
import { corpus } from "../questions/synthesize.ts";

const documents = corpus({
  "Salt Road": "Salt Road is a 1931 film directed by Ann Lee.",
  "Ann Lee": "Ann Lee was a film director. She died in Tarnby.",
  "Ann Leeds": "Ann Leeds is a singer.",
  "Lee Hall": "Lee Hall is a theatre where a king died.",
  Ebb: "Ebb is the fall of the tide.",
  "Ebb (film)": "Ebb is a 1940 film directed by Bo Ek.",
  "Bo Ek": `Bo Ek is a director. ${"He made one more film. ".repeat(25)}He lives in Selvik.`,
});
const search = withReadOn(await openBm25(documents), corpusOf(documents));
const agent = AgentSettings.parse({ format: "compact", results: 1, snippetWords: 100 });

const hop = (query: string, entity: string, quote: string, statement: string, value: string) =>
  Hop.parse({ query, entity, document_id: entity, quote, statement, value });
const row = (kind: QuestionRow["kind"], text: string, answer: string, chain: Hop[], conclusion: string | null = null) =>
  question(text, { kind, question: text, answer, aliases: [], chain, hops: chain.length, conclusion, split: "train" });

const bridge = row("bridge", "Where did the director of Salt Road die?", "Tarnby", [
  hop("Salt Road", "Salt Road", documents[0].text, "Salt Road was directed by Ann Lee.", "Ann Lee"),
  hop("Ann Lee", "Ann Lee", "She died in Tarnby.", "Ann Lee died in Tarnby.", "Tarnby"),
]);
const released = [
  hop("Salt Road", "Salt Road", documents[0].text, "Salt Road came out in 1931.", "1931"),
  hop("Ebb", "Ebb (film)", documents[5].text, "Ebb came out in 1940.", "1940"),
];
const comparison = row("comparison", "Is the film Salt Road newer than Ebb?", "no", released, "1931 is before 1940.");
const lookup = row("lookup", "Where does Bo Ek live?", "Selvik", [
  hop("Bo Ek", "Bo Ek", "He lives in Selvik.", "Bo Ek lives in Selvik.", "Selvik"),
]);

/** The assistant's turns as the policy would write them, or the reject's reason. */
async function turnsOf(asked: QuestionRow, behaviour: Behaviour = "search", view = agent) {
  const annotator = codeAnnotator({ notes: true, format: view.format });
  const made = await annotateTask({ annotator, search, agent: view, spareSearches: 0 }, { behaviour, question: asked });
  if ("reject" in made) return made.reject.reason;
  return made.row.messages
    .filter(({ role }) => role === "assistant")
    .map(({ content, tool_calls }) =>
      [content, ...tool_calls.map((call) => formatToolCall(call, "lines"))].join("\n").trim(),
    );
}

test("a bridge notes the link before it follows it, and its reply cites both facts", async () => {
  expect(await turnsOf(bridge)).toEqual([
    "Search: Salt Road",
    "Salt Road was directed by Ann Lee [web:1].\nSearch: Ann Lee",
    "Ann Lee died in Tarnby [web:2]. Salt Road was directed by Ann Lee [web:1].\nAnswer: Tarnby",
  ]);
});

test("a small policy's questions come as people type them, and it searches for what was typed", async () => {
  const annotator = codeAnnotator({ notes: true, format: "compact" });
  async function typings(asked: QuestionRow, isCompact = true) {
    const found = new Set();
    for (let id = 0; id < 200; id++) {
      const task = { behaviour: "search" as const, question: { ...asked, id: `q${id}` }, isCompact };
      const made = await annotateTask({ annotator, search, agent, spareSearches: 0 }, task);
      if ("reject" in made) throw new Error(made.reject.reason);
      const [, user, first] = made.row.messages;
      found.add(`${user.content} ${formatToolCall(first.tool_calls[0], "lines")}`);
    }
    return [...found].sort();
  }
  const director = hop("1940 film Ebb", "Ebb (film)", documents[5].text, "Ebb was directed by Bo Ek.", "Bo Ek");
  const asked = row("lookup", "Who directed the 1940 film Ebb?", "Bo Ek", [director]);
  expect(await typings(asked)).toEqual([
    "Who directed Ebb (Film)? Search: Ebb (Film)",
    "Who directed Ebb (film)? Search: Ebb (film)",
    "Who directed ebb (film)? Search: ebb (film)",
    "Who directed the 1940 film Ebb? Search: 1940 film Ebb",
    "Who directed the 1940 film ebb? Search: 1940 film ebb",
  ]);
  expect(await typings(asked, false)).toEqual(["Who directed the 1940 film Ebb? Search: 1940 film Ebb"]);
});

test("a page's title is not pasted into a question whose answer it holds", () => {
  const year = hop("Ebb", "Ebb (1940 film)", documents[5].text, "Ebb came out in 1940.", "1940");
  const asked = row("lookup", "When did Ebb come out?", "1940", [year]);
  const typed = Array.from({ length: 50 }, (_, id) => retype({ ...asked, id: `q${id}` }).question.toLowerCase());
  expect(new Set(typed)).toEqual(new Set(["when did ebb come out?"]));
});

const withGoals = (asked: QuestionRow, ...goals: string[]) => ({
  ...asked,
  chain: asked.chain.map((one, index) => ({ ...one, goal: goals[index] })),
});
const planned = withGoals(bridge, "{entity}'s director", "where {entity} died");

test("a small policy is shown what is left to find before each search, and a large one is not", async () => {
  expect((await turnsOf(planned)).slice(0, 2)).toEqual([
    "I will find Salt Road's director, then where that one died.\nSearch: Salt Road",
    "Salt Road was directed by Ann Lee [web:1]. I will find where Ann Lee died.\nSearch: Ann Lee",
  ]);
  expect((await turnsOf(planned, "search", AgentSettings.parse({})))[0]).toBe("Search: Salt Road");
});

test("a comparison's plan names both sides and the order, and a second try does not repeat it", async () => {
  const conclusion =
    "That gives 1931 (Salt Road) and 1940 (Ebb). They run from 1931 (Salt Road) to 1940 (Ebb). The later is 1940 (Ebb).";
  const asked = withGoals({ ...comparison, conclusion }, "{entity}'s release date", "{entity}'s release date");
  expect((await turnsOf(asked)).slice(0, 3)).toEqual([
    "I will find Salt Road's release date, then Ebb's release date, then take the later.\nSearch: Salt Road",
    "Salt Road came out in 1931 [web:1]. I will find Ebb's release date, then take the later.\nSearch: Ebb",
    "Ebb does not match [web:2].\nSearch: Ebb film",
  ]);
});

test.each([
  ["Both are described as films.", "see what they share"],
  ["That gives French and Danish, which differ.", "see if they match"],
])("a comparison that concludes %j plans to %s", async (conclusion, move) => {
  const asked = withGoals({ ...comparison, conclusion }, "{entity}'s genre", "{entity}'s genre");
  expect((await turnsOf(asked))[0]).toContain(`then Ebb's genre, then ${move}.\n`);
});

test("a plan finds a described start before it asks about it", async () => {
  const chain = planned.chain.with(0, { ...planned.chain[0], query: "1931 film" });
  const asked = { ...planned, question: "Where did the director of the 1931 film die?", chain };
  expect((await turnsOf(asked))[0]).toBe(
    "I will find the 1931 film, then their director, then where that one died.\nSearch: 1931 film",
  );
});

test("a first call ends before its result, and is not kept if it gives the answer away", async () => {
  expect(await turnsOf(planned, "first_call")).toEqual([(await turnsOf(planned))[0]]);
  const telling = { ...bridge, chain: bridge.chain.with(0, { ...bridge.chain[0], query: "Salt Road Tarnby" }) };
  expect(await turnsOf(telling, "first_call")).toBe("answer_from_memory");
});

test("a namesake gets a second try in the question's words, and a comparison states both values first", async () => {
  expect(await turnsOf(comparison)).toEqual([
    "Search: Salt Road",
    "Salt Road came out in 1931 [web:1].\nSearch: Ebb",
    "Ebb does not match [web:2].\nSearch: Ebb film",
    "Ebb came out in 1940 [web:3]. Salt Road came out in 1931 [web:1]. 1931 is before 1940.\nAnswer: no",
  ]);
});

test("a fact beyond the view is reached with open_page, which a view of whole passages does not need", async () => {
  const reply = (citation: number) => `Bo Ek lives in Selvik [web:${citation}].\nAnswer: Selvik`;
  expect(await turnsOf(lookup)).toEqual(["Search: Bo Ek", "Bo Ek does not say [web:1].\nOpen: 1", reply(2)]);
  expect(await turnsOf(lookup, "search", AgentSettings.parse({}))).toEqual(["Search: Bo Ek", reply(1)]);
});

test("an answer whose evidence the view never showed is not kept", async () => {
  const unfindable = { ...lookup, chain: [{ ...lookup.chain[0], quote: "He was buried at sea off Selvik." }] };
  expect(await turnsOf(unfindable)).toBe("wrong_answer");
});

test("an abstention may lose any hop, tries again, and says what it did not find", async () => {
  const rows = await Promise.all(range(8).map((id) => turnsOf({ ...bridge, id: `${id}` }, "abstain")));
  const endings = rows.map((turns) => turns.at(-1)?.match(/I could not find .*/)?.[0]);
  expect(new Set(endings)).toEqual(
    new Set([
      "I could not find a page about Salt Road.",
      "I could not find a page about Ann Lee. Salt Road was directed by Ann Lee [web:1].",
    ]),
  );
  for (const turns of rows) expect(turns.at(-2)).toMatch(/\nSearch: (Salt Road director|Ann Lee director die)$/);
  expect((await turnsOf(comparison, "abstain")).at(-1)).toMatch(/^(?!.*Answer:).*I could not find/s);
});

test("any start of the mix holds the kinds by their weights", () => {
  const questions = [...range(40).map(() => lookup), ...range(10).flatMap(() => [bridge, comparison])];
  const kindsOf = (kinds: object) =>
    buildMixQueues(
      questions.map((one, id) => ({ ...one, id: `${id}` })),
      Settings.parse({ mix: { kinds } }),
    )
      .get("search")
      ?.slice(0, 4)
      .map((task) => task.question.kind)
      .sort();
  expect(kindsOf({})).toEqual(["bridge", "bridge", "comparison", "lookup"]);
  expect(kindsOf({ bridge: 0, lookup: 3 })).toEqual(["comparison", "lookup", "lookup", "lookup"]);
});

test("a short mix draws a relation by the square root of its count, and those that occur once as one", () => {
  const asking = (predicate: string, value: string) => ({
    ...lookup,
    chain: [{ ...lookup.chain[0], entity: "Ann Lee (director)", statement: `Ann Lee ${predicate} ${value}.`, value }],
  });
  const questions = [
    ...range(81).map((n) => asking("was born in", `${1900 + n}`)),
    ...range(9).map(() => asking("was born in", "Oslo")),
    ...range(9).map((n) => asking(`did ${"x".repeat(n + 1)} to`, "Bergen")),
  ].map((one, id) => ({ ...one, id: `${id}` }));
  const drawn = buildMixQueues(questions, Settings.parse({})).get("search").slice(0, 15);
  const values = drawn.map(({ question }) => question.chain[0].value);
  expect(["Oslo", "Bergen"].map((name) => values.filter((value) => value === name).length)).toEqual([3, 3]);
});
