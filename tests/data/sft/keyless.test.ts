// A refresh's mix with no model, on the sample corpus.

import { range } from "es-toolkit/math";
import { expect, test } from "vitest";
import { systemPrompt } from "../../../lib/agent/system-prompt.ts";
import { generateSampleCorpus } from "../../../lib/data/demo/corpus.ts";
import { isInLanguage } from "../../../lib/data/rubrics/checks/language.ts";
import { LANGUAGE_TEMPLATES } from "../../../lib/data/sft/languages.ts";
import { splitOf } from "../../../lib/data/splits.ts";
import { tokenizeDemonstration } from "../../../lib/policy/transcript.ts";
import type { QuestionRow, RubricRow, SftExampleRow } from "../../../schemas/datasets.ts";
import { message } from "../../../schemas/messages.ts";
import { Behaviour, MixSettings } from "../../../schemas/settings-data.ts";
import { refusal, testLake } from "../../lake/fixtures.ts";
import { FORMATS } from "../../policy/formats.ts";
import { synthesize } from "../questions/synthesize.ts";
import { contextOf, mixNight, replies, said } from "./fixture.ts";

const { documents } = generateSampleCorpus();
const seeds = documents.filter((_, index) => index % 8 === 0).map(({ title }) => title);
const { kept: questions } = await synthesize(await contextOf(documents), seeds);
const rubrics = range(60).map(
  (index): RubricRow => ({
    id: `rubric-${index}`,
    dataset: "rubrics",
    prompt_id: `prompt-${index}`,
    messages: [message("user", `Say ${index}.`)],
    reference: `${index}.`,
    criteria: [],
    teacher: "extractive",
    passes: null,
    kept: null,
    calibrated_on: null,
    prompt_hash: null,
  }),
);
const mix = { stable: true, weights: { first_call: 0.1 } };
const settings = { agent: { results: 3 }, mix, sft: { examples: null }, questions: { batch: 100 } };
const night = { documents, questions, rubrics, settings };

let made: ReturnType<typeof mixNight> | undefined;
const fullMix = (): ReturnType<typeof mixNight> => (made ??= testLake().then((lake) => mixNight(lake, night)));

async function rowsOf(behaviour: string): Promise<[SftExampleRow, QuestionRow][]> {
  const rows = (await fullMix()).rows.filter((row) => row.behaviour === behaviour);
  expect(rows.length).toBeGreaterThan(5);
  return rows.map((row) => [row, questions.find(({ id }) => id === row.source_id) as QuestionRow]);
}

test("the manifest records the weights, and what was asked and drawn of every behaviour", async () => {
  const { rows, details, inputs, annotated, rejects } = await fullMix();
  expect(details).toMatchObject({
    weights: MixSettings.parse(mix).weights,
    styleShare: 0.15,
    pending: 0,
  });
  for (const behaviour of [...Behaviour.options, "style"])
    expect(details.drawn[behaviour]).toBe((await rowsOf(behaviour)).length);
  expect(details.drawn).toEqual(details.asked);
  expect(details.drawn.abstain / details.drawn.search).toBeCloseTo(0.15, 1);
  expect(details.drawn.style / rows.length).toBeCloseTo(0.15, 2);
  expect(Object.keys(details.bySearches).slice(0, 5)).toEqual(["0", "1", "2", "3", "4"]);
  expect(Object.keys(details.byUserTurns).slice(0, 3)).toEqual(["1", "2", "3"]);
  expect(Object.keys(inputs ?? {})).toEqual(["questions", "rubrics"]);
  expect(new Set(rows.map(({ id }) => id)).size).toBe(rows.length);
  expect(annotated - rejects.length - (rows.length - details.drawn.style)).toBeLessThan(5);
});

test("no trajectory comes from the test split, or gives one of its answers", async () => {
  for (const behaviour of Behaviour.options) {
    for (const [row, question] of await rowsOf(behaviour)) {
      expect(question.split).toBe("train");
      for (const [, answer] of said(row, "assistant")
        .join("\n")
        .matchAll(/^Answer: (.*)/gm))
        expect(splitOf(answer, 0.2)).toBe("train");
      expect(row).toMatchObject({ teacher: "extractive", tool_choice: behaviour === "no_tools" ? "none" : "auto" });
    }
  }
});

test("a one-search row names the inner entity, and asks for the seed", async () => {
  for (const [row, { chain, answer }] of await rowsOf("one_search")) {
    expect(row.tool_calls).toBeLessThanOrEqual(2);
    expect(said(row, "user")[0]).toContain(chain[1].entity);
    expect(replies(row)[0].endsWith(`\nAnswer: ${answer}`)).toBe(true);
  }
});

test("a follow-up needs the last answer, and citation numbers continue through the conversation", async () => {
  for (const [row, { chain }] of await rowsOf("conversation")) {
    const answers = chain.map(({ entity }) => entity).reverse();
    const results = said(row, "tool").flatMap((content) => content.split("\n\n"));
    expect(said(row, "system")).toEqual([systemPrompt(5)]);
    expect(results.map((line) => line.split(" ")[0])).toEqual(results.map((_, index) => `[web:${index + 1}]`));
    for (const [turn, reply] of replies(row).entries()) {
      expect(reply.endsWith(`\nAnswer: ${answers[turn]}`)).toBe(true);
      expect(results[Number(reply.match(/web:(\d+)/)?.[1]) - 1]).toContain(`] ${answers[turn]}: `);
      if (turn === 0) continue;
      expect(said(row, "user")[turn]).not.toContain(answers[turn - 1]);
      expect(reply).toContain(answers[turn - 1]);
    }
  }
});

test("an abstention searches, sees full results without the answer, and gives no Answer line", async () => {
  for (const [row, { question, answer }] of await rowsOf("abstain")) {
    expect(said(row, "user")).toEqual([question]);
    expect(row.tool_calls).toBeGreaterThan(0);
    for (const results of said(row, "tool").slice(0, 1)) expect(results.split("\n\n")).toHaveLength(3);
    expect(JSON.stringify(row.messages)).not.toMatch(new RegExp(`\\b${answer}\\b`));
    expect(said(row, "assistant").join()).not.toContain("Answer:");
  }
});

test("a reply is in the language of its request", async () => {
  for (const [row, { question, answer }] of await rowsOf("language")) {
    const [[request], [reply]] = [said(row, "user"), replies(row)];
    const phrases = Object.values(LANGUAGE_TEMPLATES).find((one) => `${one.request}\n${question}` === request);
    expect(reply).toBe(`${phrases?.reply(answer, reply.match(/\[web:\d+\]/)?.[0] ?? "")}\nAnswer: ${answer}`);
  }
});

test.each(MixSettings.parse({}).languages)("the %s template is in that language, and not English", (language) => {
  const { request, reply } = LANGUAGE_TEMPLATES[language];
  expect(isInLanguage(request, language, [])).toBe(true);
  expect(isInLanguage(reply("Ada Morvek", "[web:4]"), language, ["Ada Morvek"])).toBe(true);
  expect(isInLanguage("Found in [web:4].", language, [])).toBe(false);
  expect(isInLanguage("The painter is Ada Morvek [web:4].", language, ["Ada Morvek"])).toBe(false);
});

test("with no tools the system prompt says so, and the reply answers only from the user's notes", async () => {
  const kinds = new Set<boolean>();
  for (const [row, { chain, answer }] of await rowsOf("no_tools")) {
    const withNotes = chain.every(({ quote }) => said(row, "user")[0].includes(quote));
    kinds.add(withNotes);
    expect(row.messages.map(({ role }) => role)).toEqual(["system", "user", "assistant"]);
    expect(said(row, "system")).toEqual([systemPrompt(0)]);
    expect(said(row, "assistant")[0].endsWith(`\nAnswer: ${answer}`)).toBe(withNotes);
  }
  expect(kinds.size).toBe(2);
});

test.each(Object.entries(FORMATS))(
  "%s template: loss falls on every assistant turn of a conversation, and on no other",
  async (_, chat) => {
    const [[{ messages }]] = await rowsOf("conversation");
    const completions = tokenizeDemonstration(chat, messages, 100_000);
    const turns = messages.filter(({ role }) => role === "assistant");
    expect(completions.map(({ tokens }) => chat.decode(tokens))).toEqual(
      turns.map((turn) => `${chat.renderTurn(turn)}<|close|>`),
    );
    const lastContext = chat.decode(completions.at(-1)?.context ?? []);
    for (const { content } of messages.slice(0, -1)) expect(lastContext).toContain(content);
  },
);

test("an unchanged refresh does nothing, and a changed document redoes only the rows that depend on it", async () => {
  const lake = await testLake();
  const first = await mixNight(lake, night);
  const log = await lake.latest("work_items", "trajectories-test");
  const second = await mixNight(lake, night);
  expect(second).toMatchObject({ ref: first.ref, annotated: 0, rejects: [] });
  expect(second.built.search).not.toHaveBeenCalled();
  expect(second.built.teacher).not.toHaveBeenCalled();
  expect(await lake.latest("work_items", "trajectories-test")).toEqual(log);

  // A training run between two refreshes leaves no extra work for the second.
  const training = {
    questions: questions.slice(0, 20),
    settings: {
      agent: settings.agent,
      mix: { weights: { one_search: 0, conversation: 0, abstain: 0, language: 0, no_tools: 0 } },
    },
    command: "train",
  } as const;
  expect(await mixNight(lake, { ...night, ...training })).toMatchObject({ annotated: 0 });

  const edited = documents.map((row, index) => (index % 100 === 0 ? { ...row, text: `Revised. ${row.text}` } : row));
  const third = await mixNight(lake, { ...night, documents: edited });
  expect(third.annotated).toBeGreaterThan(0);
  expect(third.annotated).toBeLessThan(first.annotated / 5);
  expect(third.rows).toEqual((await mixNight(await testLake(), { ...night, documents: edited })).rows);
});

test("one question fewer moves few rows, and other agent settings redo them all", async () => {
  const lake = await testLake();
  const limited = { ...night, settings: { ...settings, sft: { examples: 60 } } };
  const before = await mixNight(lake, limited);
  expect(before.rows).toHaveLength(60);
  expect(before.annotated).toBeLessThan(60);
  const fewer = questions.filter(({ id }) => id !== before.rows[0].source_id);
  const after = await mixNight(lake, { ...limited, questions: fewer });
  const added = after.rows.filter(({ id }) => !before.rows.some((row) => row.id === id));
  expect(added).toHaveLength(before.rows.filter((row) => row.source_id === before.rows[0].source_id).length);

  const narrower = await mixNight(lake, { ...limited, settings: { ...limited.settings, agent: { results: 2 } } });
  expect(narrower.annotated).toBeGreaterThan(50);
});

test("a small policy's mix after a refresh is in its own view, and leaves the refresh's rows alone", async () => {
  const lake = await testLake();
  const limited = { ...night, settings: { ...settings, sft: { examples: 30 } } };
  const refreshed = await mixNight(lake, limited);
  const small = {
    sft: { examples: 30 },
    mix,
    agent: { format: "compact", results: 1, snippetWords: 100 },
  };
  const { rows } = await mixNight(lake, { ...night, settings: small, command: "train" });
  expect(new Set(rows.map(({ behaviour }) => behaviour))).toEqual(new Set([...Behaviour.options, "style"]));
  expect(new Set(rows.flatMap((row) => said(row, "system")))).toEqual(
    new Set([0, 5].map((budget) => systemPrompt(budget, "compact"))),
  );
  expect(await mixNight(lake, limited)).toMatchObject({ rows: refreshed.rows, annotated: 0 });
});

test("settings that leave nothing to mix, or that need a model, are refused, naming the setting to fix", async () => {
  const refused = async (changed: object): Promise<string> =>
    refusal(mixNight(await testLake(), { documents, questions: questions.slice(0, 9), settings: changed }));
  expect(await refused({ mix: { languages: ["es", "sw"] } })).toMatch(/sw.*teacher\.annotator/);
  expect(await refused({ agent: { budget: 0 }, mix: { weights: { no_tools: 0 } } })).toContain("agent.budget");
  expect(await refused({ sft: { styleShare: 1 } })).toContain("sft.styleShare");
  for (const wrong of [
    { weights: Object.fromEntries(Behaviour.options.map((behaviour) => [behaviour, 0])) },
    { languages: ["Spanish"] },
    { languages: ["zz"] },
  ])
    expect(MixSettings.safeParse(wrong).success).toBe(false);
});
