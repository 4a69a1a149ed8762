// The model annotator, against a mock model that replies correctly or makes one given mistake.

import { range } from "es-toolkit/math";
import { expect, onTestFinished, test } from "vitest";
import { systemPrompt } from "../../../lib/agent/system-prompt.ts";
import { promptHash, readPrompt } from "../../../lib/clients/llm/prompts.ts";
import { estimateAnnotatorCalls } from "../../../lib/data/sft/mix.ts";
import type { QuestionRow } from "../../../schemas/datasets.ts";
import { Settings } from "../../../schemas/settings.ts";
import { Behaviour } from "../../../schemas/settings-data.ts";
import { refusal, testLake } from "../../lake/fixtures.ts";
import { type ChatBody, type ServerReply, startModelServer } from "../../support/model-server.ts";
import { corpus } from "../questions/synthesize.ts";
import { mixNight, said } from "./fixture.ts";

const documents = corpus({
  "Ada Morvek": "Ada Morvek is a painter. She was born in Tarnby.",
  Tarnby: "Tarnby is a town. It was founded in 1742 by salt traders.",
  "Ola Brandt": "Ola Brandt is a painter. He was born in Selvik.",
  Selvik: "Selvik is a town. It was founded in 1801 by wool traders.",
  Harbour: "The harbour was painted by Ada Morvek, who was born in Tarnby.",
});
const question: QuestionRow = {
  id: "ada",
  dataset: "synthesized",
  question: "Which painter was born in the town founded in 1742 by salt traders?",
  answer: "Ada Morvek",
  aliases: [],
  items: null,
  hops: 2,
  split: "train",
  format: null,
  original_id: null,
  teacher: "extractive",
  prompt_hash: null,
  sources: 2,
  chain: [
    ["Ada Morvek", "Ada Morvek was born in Tarnby", "She was born in Tarnby."],
    ["Tarnby", "Tarnby was founded in 1742 by salt traders", "It was founded in 1742 by salt traders."],
  ].map(([entity, statement, quote]) => ({ entity, statement, quote, document_id: entity })),
};
const copies = (count: number): QuestionRow[] =>
  range(count).map((index) => ({ ...question, id: `ada-${index}`, question: `${index}. ${question.question}` }));

const SPANISH = "¿Qué pintora nació en la ciudad que fundaron unos comerciantes de sal en 1742?";
const WRITTEN: Record<string, unknown> = {
  "mix_one-search": { question: "Which painter was born in Tarnby?" },
  mix_conversation: { questions: ["Which town was founded in 1742 by salt traders?", "Which painter was born there?"] },
  mix_translate: { question: SPANISH },
  mix_declines: { declines: true },
};
const promptOf = (body: ChatBody): string | undefined => body.response_format?.json_schema?.name;

function careful(body: ChatBody): ServerReply {
  const prompt = promptOf(body);
  if (prompt) return { json: WRITTEN[prompt] };
  const asked = body.messages.findLastIndex(({ role }) => role === "user");
  const request = body.messages[asked].content;
  if (!body.tools)
    return request.includes("\n") ? "She was born in Tarnby.\nAnswer: Ada Morvek" : "I cannot search, and do not know.";
  const wantsTown = request.startsWith("Which town");
  const queries = [
    ...(request.includes("1742") ? ["salt 1742"] : []),
    ...(wantsTown ? [] : ["painter born in Tarnby"]),
  ];
  const query = queries[body.messages.slice(asked).filter(({ role }) => role === "tool").length];
  if (query) return { text: "Let me look.", searches: [query] };
  const name = wantsTown ? "Tarnby" : "Ada Morvek";
  const citation = body.messages.at(-1)?.content.match(new RegExp(`(\\[web:\\d+\\]) ${name}:`))?.[1];
  if (!citation) return "I could not find who that is.";
  const prose = request === SPANISH ? "La pintora que nació en esa ciudad es" : "It is";
  return `${prose} ${name} ${citation}.\nAnswer: ${name}`;
}

type Mistake = (reply: ServerReply, body: ChatBody) => ServerReply | undefined;

async function annotatorWith(mistake: Mistake = () => undefined) {
  const server = await startModelServer((body) => mistake(careful(body), body) ?? careful(body));
  onTestFinished(server.stop);
  const settings = (weights: object, others: object = {}) => ({
    endpoints: { local: { url: server.url, concurrency: 1 } },
    teacher: { annotator: "local/small" },
    questions: { testShare: 0, hopWeights: { 2: 1, 3: 0, 4: 0 } },
    sft: { examples: null },
    mix: {
      weights: { ...Object.fromEntries(Behaviour.options.map((behaviour) => [behaviour, 0])), ...weights },
      languages: ["es"],
      stable: true,
    },
    ...others,
  });
  return { server, settings, lake: await testLake() };
}

const ALL = Object.fromEntries(Behaviour.options.map((behaviour) => [behaviour, 1]));

test("a model writes every behaviour, and its instructions stay out of the rows", async () => {
  const { server, settings, lake } = await annotatorWith();
  const night = { documents, questions: [question], settings: settings(ALL) };
  const { rows, rejects, built } = await mixNight(lake, night);
  expect(rejects).toEqual([]);
  expect(built.teacher).not.toHaveBeenCalled();
  const by = Object.fromEntries(rows.map((row) => [row.behaviour, row]));
  expect(Object.fromEntries(rows.map(({ behaviour, tool_calls }) => [behaviour, tool_calls]))).toEqual({
    search: 2,
    first_call: 1,
    one_search: 1,
    conversation: 2,
    abstain: 2,
    language: 2,
    no_tools: 0,
  });
  for (const row of rows) {
    expect(row.teacher).toBe("local/small");
    expect(said(row, "system")).toEqual([systemPrompt(row.tool_choice === "none" ? 0 : 5)]);
    expect(said(row, "assistant")).not.toContain("Let me look.");
  }
  expect(by.language.prompt_hash).toBe(promptHash(["mix/annotator", "mix/translate"]));
  expect(said(by.language, "user")).toEqual([SPANISH]);
  expect(said(by.conversation, "assistant")).toEqual([
    "It is Tarnby [web:1].\nAnswer: Tarnby",
    "It is Ada Morvek [web:2].\nAnswer: Ada Morvek",
  ]);
  expect(JSON.stringify(by.abstain.messages)).not.toContain("Morvek");

  const turns = server.requests.filter((body) => !promptOf(body));
  for (const { messages, tool_choice } of turns)
    expect(messages[0].content).toContain(readPrompt(!tool_choice ? "mix/no-tools" : "mix/annotator"));
  expect(turns.filter(({ tool_choice }) => !tool_choice)).toHaveLength(1);

  const calls = await lake.records("calls");
  expect(new Set(calls.map(({ role }) => role))).toEqual(new Set(["annotator"]));
  expect(Math.abs(estimateAnnotatorCalls(Settings.parse(night.settings), 1) - calls.length)).toBeLessThanOrEqual(2);
  expect(await mixNight(lake, night)).toMatchObject({ annotated: 0 });
});

const replying =
  (text: string): Mistake =>
  (reply) =>
    typeof reply === "string" ? text : undefined;
const writing =
  (json: object): Mistake =>
  (_, body) =>
    promptOf(body) ? { json } : undefined;
const searching =
  (...searches: string[]): Mistake =>
  (_, body) =>
    body.messages.length === 2 && !promptOf(body) ? { searches } : undefined;

test.each<[string, Behaviour, string, Mistake]>([
  ["another answer", "search", "wrong_answer", replying("See [web:2].\nAnswer: Ola Brandt")],
  ["no citation", "search", "bad_citation", replying("Answer: Ada Morvek")],
  ["a citation of nothing", "search", "bad_citation", replying("See [web:2] [web:40].\nAnswer: Ada Morvek")],
  ["a citation without the answer", "search", "bad_citation", replying("See [web:1].\nAnswer: Ada Morvek")],
  ["a search too many", "one_search", "needless_calls", searching("painter", "Tarnby", "town", "born")],
  ["a repeated search", "search", "needless_calls", searching("painter born in Tarnby", "Painter born in Tarnby")],
  ["a search for a name not yet seen", "search", "answer_from_memory", searching("Ada Morvek")],
  ["a reply cut off", "search", "cut_off", () => ({ text: "It is", finishReason: "length" })],
  ["a question that gives its answer", "one_search", "names_entity", writing({ question: "Is it Ada Morvek?" })],
  [
    "a follow-up that stands alone",
    "conversation",
    "names_entity",
    writing({ questions: ["Which town?", "Who is from Tarnby?"] }),
  ],
  ["too few turns", "conversation", "invalid_reply", writing({ questions: ["Which town?"] })],
  ["an answer from memory", "abstain", "did_not_abstain", replying("I found nothing, but it is Ada Morvek.")],
  ["an Answer line", "abstain", "did_not_abstain", replying("I found nothing.\n**Answer:** unknown")],
  ["a guess in prose", "abstain", "did_not_abstain", writing({ declines: false })],
  ["giving up before looking", "abstain", "gave_up_early", (_, body) => (promptOf(body) ? undefined : "No idea.")],
  ["no translation", "language", "wrong_language", writing({ question: question.question })],
  [
    "a reply in English",
    "language",
    "wrong_language",
    replying("The painter is Ada Morvek [web:2].\nAnswer: Ada Morvek"),
  ],
  ["a call", "no_tools", "invalid_reply", () => ({ searches: ["Tarnby"] })],
  ["a citation", "no_tools", "bad_citation", replying("See [web:1].\nAnswer: Ada Morvek")],
])("%s in a %s row is the reject %s", async (_, behaviour, reason, mistake) => {
  const { settings, lake } = await annotatorWith(mistake);
  const lenient = settings({ [behaviour]: 1 }, { gates: { maxErrorShare: 1 } });
  expect(await refusal(mixNight(lake, { documents, questions: [question], settings: lenient }))).toContain(
    "FROM rejects",
  );
  expect(await lake.records("rejects")).toMatchObject([{ stage: "trajectory", reason }]);
});

test("a search that misses may be tried again", async () => {
  const { settings, lake } = await annotatorWith((reply, { messages, tools }) => {
    const tries = messages.filter(({ role }) => role === "tool").length;
    return tools && tries < 3 ? { searches: [["sculptor", "salt 1742", "painter born in Tarnby"][tries]] } : reply;
  });
  const { rows } = await mixNight(lake, { documents, questions: [question], settings: settings({ search: 1 }) });
  expect(rows).toMatchObject([{ tool_calls: 3 }]);
});

test("a question's recorded searches cost no call, unless one names what the agent cannot yet know", async () => {
  const { server, settings, lake } = await annotatorWith();
  const [painter, town] = question.chain;
  const bridge = (query: string): QuestionRow => ({
    ...question,
    kind: "bridge",
    chain: [
      { ...town, query, value: "Tarnby" },
      { ...painter, query: "painter born in Tarnby", value: "Ada Morvek" },
    ],
  });
  async function queriesOf(query: string) {
    const { rows } = await mixNight(lake, { documents, questions: [bridge(query)], settings: settings({ search: 1 }) });
    return rows[0].messages.flatMap(({ tool_calls }) => tool_calls.map((call) => JSON.parse(call.arguments).query));
  }
  expect(await queriesOf("1742")).toEqual(["1742", "painter born in Tarnby"]);
  expect(server.requests).toHaveLength(1);
  expect(await queriesOf("Tarnby 1742")).toEqual(["salt 1742", "painter born in Tarnby"]);
});

test("a format copy's reply must have its format", async () => {
  const { settings, lake } = await annotatorWith();
  const questions = [
    question,
    { ...question, id: "copy", question: `${question.question} Reply as a table.`, format: "table" },
  ];
  const { rows, rejects } = await mixNight(lake, { documents, questions, settings: settings({ search: 1 }) });
  expect(rows).toHaveLength(1);
  expect(rejects).toMatchObject([{ reason: "wrong_format", item: { id: "copy" } }]);
});

const failing =
  (status: number, pattern: RegExp): Mistake =>
  (_, { messages }) =>
    pattern.test(messages[1].content) ? { status, headers: { "retry-after": "0" } } : undefined;

test("an outage fails the gate before anything is published; a small one is retried by the next refresh", async () => {
  let down = /^[0-4]\./;
  const { settings, lake } = await annotatorWith((reply, body) => failing(503, down)(reply, body));
  const night = { documents, questions: copies(8), settings: settings({ search: 1 }) };
  expect(await refusal(mixNight(lake, night))).toMatch(/5 of 8 trajectories.*gates\.maxErrorShare/);
  expect(await lake.latest("sft_examples", "sft")).toBeUndefined();
  down = /^0\./;
  expect(await mixNight(lake, night)).toMatchObject({ ref: { rows: 7 }, rejects: [{ reason: "unavailable" }] });
  // The failing task is this run's only work, and must not fail the gate forever.
  expect(await mixNight(lake, night)).toMatchObject({ ref: { rows: 7 }, annotated: 1 });
  down = /^none/;
  expect(await mixNight(lake, night)).toMatchObject({ ref: { rows: 8 }, annotated: 1 });
});

test("at the cap a refresh publishes what it has paid for, or nothing, and the next refresh continues", async () => {
  const { server, settings, lake } = await annotatorWith();
  const capped = (run: number) => ({
    documents,
    questions: copies(10),
    settings: settings(
      { search: 1 },
      {
        endpoints: { local: { url: server.url, concurrency: 1, paid: true } },
        prices: { "local/small": { call: 1 } },
        spend: { run, month: 100 },
      },
    ),
  });
  expect(await mixNight(lake, capped(0.5))).toMatchObject({ ref: undefined, rounds: 1 });
  const partial = await mixNight(lake, capped(15));
  expect(partial.rows.length).toBeGreaterThanOrEqual(3);
  expect(partial.details.pending).toBe(10 - partial.rows.length);
  expect(partial.details.pending).toBeGreaterThan(0);
  expect(await mixNight(lake, capped(15))).toMatchObject({ ref: { rows: 10 }, details: { pending: 0 } });
  expect(server.requests).toHaveLength(30);
});

test("a refresh that hits a cap or an outage keeps the trajectories that it could not redo, unless their documents changed", async () => {
  let down = /^none/;
  const { server, settings, lake } = await annotatorWith((reply, body) => failing(503, down)(reply, body));
  const paidRefresh = (run: number, corpus = documents) => ({
    documents: corpus,
    questions: copies(8),
    settings: settings(
      { search: 1 },
      {
        endpoints: { local: { url: server.url, concurrency: 1, paid: true } },
        teacher: { annotator: "local/large" },
        prices: { "local/large": { call: 1 } },
        spend: { run, month: 100 },
      },
    ),
  });
  const byLarge = async (run: number) =>
    (await mixNight(lake, paidRefresh(run))).rows.map(({ teacher }) => /large/.test(teacher ?? ""));
  await mixNight(lake, { documents, questions: copies(8), settings: settings({ search: 1 }) });
  const capped = await byLarge(9);
  expect([capped.length, new Set(capped).size]).toEqual([8, 2]);
  down = new RegExp(`^${(await mixNight(lake, paidRefresh(0))).rows[capped.lastIndexOf(false)].source_id?.at(-1)}\\.`);
  for (const _ of range(2)) expect((await byLarge(50)).toSorted()).toEqual([false, ...Array(7).fill(true)]);
  const edited = documents.map((row) => ({ ...row, text: `${row.text} That is all.` }));
  expect((await mixNight(lake, paidRefresh(0, edited))).rows).toEqual([]);
});

test("on the web, a new exclusion redoes the trajectories, and a cap does not keep the old ones", async () => {
  const { server, settings, lake } = await annotatorWith();
  const web = (others: object) => ({
    documents,
    questions: [question],
    settings: settings({ search: 1 }, { search: { provider: "brave" }, ...others }),
  });
  await mixNight(lake, web({}));
  expect(await mixNight(lake, web({}))).toMatchObject({ annotated: 0 });
  const capped = {
    endpoints: { local: { url: server.url, paid: true } },
    teacher: { annotator: "local/large" },
    prices: { "local/large": { call: 1 } },
    spend: { run: 0, month: 0 },
  };
  const source = { exclude: ["Harbour"] };
  expect(await mixNight(lake, web({ source, ...capped }))).toMatchObject({ rows: [] });
  expect(await mixNight(lake, web({ source }))).toMatchObject({ annotated: 1 });
});
