// Verdicts on one project's rows, across its refreshes, training runs, exports and a purge.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { range } from "es-toolkit/math";
import { afterAll, expect, test, vi } from "vitest";
import { demonstrateBatch, planMix, publishMix } from "../../../activities/mixing/mix.ts";
import { planQuestions, publishQuestions, synthesizeBatch } from "../../../activities/questions/synthesize.ts";
import { planRubrics, publishRubrics, rubricBatch } from "../../../activities/rubrics/write.ts";
import { generateSampleCorpus } from "../../../lib/data/demo/corpus.ts";
import { EDITORS } from "../../../lib/data/review/edits.ts";
import { Review } from "../../../lib/data/review/review.ts";
import { readQuestions, trainingQuestions } from "../../../lib/data/run-questions.ts";
import { loadExportData } from "../../../lib/deploy/export/datasets.ts";
import { traceLineage } from "../../../lib/inspect/lineage/trace.ts";
import { purge } from "../../../lib/inspect/purge/purge.ts";
import { recordVerdict } from "../../../lib/inspect/review.ts";
import { openLake } from "../../../lib/lake/lake.ts";
import { scanParts } from "../../../lib/lake/part-references.ts";
import { draftPlan, makePlan } from "../../../lib/planning/plan.ts";
import { outputRef, readOutput } from "../../../lib/runs/outputs.ts";
import { Run } from "../../../lib/runs/run.ts";
import { QuestionRow } from "../../../schemas/datasets.ts";
import { message } from "../../../schemas/messages.ts";
import { Settings } from "../../../schemas/settings.ts";
import { wireDependencies } from "../../../workers/wiring.ts";

const { documents } = generateSampleCorpus({ entities: 90 });
const folder = mkdtempSync(join(tmpdir(), "hopsmith-review-"));
const lake = await openLake({ url: join(folder, "lake"), endpoint: null, region: null }, folder);
afterAll(() => lake.close().then(() => rmSync(folder, { recursive: true })));
const dependencies = wireDependencies(folder, folder)(undefined);
writeFileSync(join(folder, "corpus.jsonl"), documents.map((row) => JSON.stringify(row)).join("\n"));

const BENCHMARKED = "Describe a lighthouse. Avoid commas.";
const prompts = [BENCHMARKED, ...range(3).map((day) => `Describe day ${day}. Avoid commas.`)].map((request, id) => ({
  ...{ id: `${id}`, dataset: "chat", messages: [message("user", request)], reference: "It was calm and bright." },
}));
const imported = QuestionRow.parse({
  ...{ id: "1", dataset: "quiz", question: BENCHMARKED, answer: "tall", aliases: [], hops: null, split: "test" },
  ...{ format: null, original_id: null, teacher: null, sources: null, chain: [], prompt_hash: null },
});
await lake.publish("prompts", "chat", [await lake.writePart("prompts", prompts)], { runId: null });
await lake.publish("questions", "quiz", [await lake.writePart("questions", [imported])], { runId: null });

let runs = 0;
async function plan(command = "refresh", flags = {}) {
  const set = ["questions.formatShare=1", "questions.testShare=0.2", "questions.limit=20", "policy=tiny"];
  const options = { folder, log: () => {}, corpus: "corpus.jsonl", set, ...flags };
  return Run.create(lake, await makePlan(lake, `run-${++runs}`, await draftPlan(lake, command, options), options));
}

async function build(run: Run) {
  if (run.plan.stages.includes("questions")) {
    const batches = await planQuestions(dependencies, run);
    for (const batch of range(batches)) await synthesizeBatch(dependencies, run, batch);
    await publishQuestions(dependencies, run, batches);
  }
  const batches = await planRubrics(dependencies, run);
  for (const batch of range(batches)) await rubricBatch(dependencies, run, batch);
  await publishRubrics(dependencies, run, batches);
  let round = 0;
  for (let due = await planMix(dependencies, run, 0); due > 0; due = await planMix(dependencies, run, ++round))
    for (const batch of range(due)) await demonstrateBatch(dependencies, run, round, batch);
  await publishMix(dependencies, run, round);
  await run.setStatus("completed");
  const questions = run.plan.stages.includes("questions")
    ? await readOutput(run, "questions")
    : await readQuestions(run);
  return { run, questions, rubrics: await readOutput(run, "rubrics"), mix: await readOutput(run, "mix") };
}

const refresh = async () => build(await plan());
const exported = async (run?: Run) => JSON.stringify(await loadExportData(lake, run, Settings.parse({})));
const byId = <Row extends { id: string }>(rows: Row[], { id }: { id: string }) => rows.find((row) => row.id === id);
const latest = () => Promise.all([lake.latest("questions", "synthesized"), lake.latest("sft_examples", "sft")]);

const first = await refresh();
const demonstrated = first.questions.filter(
  ({ id, format }) => format === null && first.mix.some((row) => row.source_id === id && row.behaviour === "search"),
);
const [banned, other, purged, edited] = demonstrated;
const copyOf = ({ id }: QuestionRow) => first.questions.find(({ original_id }) => original_id === id) as QuestionRow;

test("a chat prompt that is also an evaluation question is held out, and no question feeds over four rows", () => {
  expect(first.rubrics.map(({ held_out }) => held_out)).toEqual([true, null, null, null]);
  expect(JSON.stringify(first.mix)).not.toContain(BENCHMARKED);
  for (const row of demonstrated)
    expect(first.mix.filter(({ source_id }) => [row.id, copyOf(row).id].includes(source_id)).length).toBeLessThan(5);
});

test("a banned question and all that was made from it are in no later version, mix or export", async () => {
  const begun = await plan();
  const verdict = await recordVerdict(lake, { id: copyOf(banned).id, verdict: "ban", note: "Ambiguous" });
  expect(verdict).toMatchObject({ kind: "question", row_id: banned.id, copy_ids: [copyOf(banned).id] });
  const traces = [banned.id, copyOf(banned).id, JSON.stringify(banned.question).slice(1, -1)];
  const tracesIn = (text: string) => traces.filter((trace) => text.includes(trace));
  const rowsOf = ({ questions, mix }) => JSON.stringify([questions, mix]);

  // A run keeps the verdicts that it began with. Exports and new training runs need no refresh.
  expect(tracesIn(rowsOf(await build(begun)))).toEqual(traces);
  expect(tracesIn((await exported()) + (await exported(first.run)))).toEqual([]);
  const before = await latest();
  const training = await build(await plan("train"));
  expect(tracesIn(JSON.stringify([training.mix, await trainingQuestions(training.run)]))).toEqual([]);
  expect([(await outputRef(training.run, "mix")).dataset, await latest()]).toEqual(["sft-training", before]);

  const next = await refresh();
  expect(tracesIn(rowsOf(next) + (await exported()))).toEqual([]);
  expect(next.questions).toEqual(first.questions.filter(({ id }) => !traces.includes(id)));
  expect((await traceLineage(lake, banned.id)).verdicts).toMatchObject([{ verdict: "ban", note: "Ambiguous" }]);

  await recordVerdict(lake, { id: banned.id, verdict: "accept" });
  expect(rowsOf(await refresh())).toEqual(rowsOf(first));
});

test("an edit survives a kill and later refreshes, keeps its split, and replaces what its old text made", async () => {
  const question = edited.question.replace(/\?$/, ", then?");
  const heldOut = first.questions.find(({ split, format }) => split === "test" && format === null) as QuestionRow;
  await recordVerdict(lake, { id: edited.id, verdict: "edit", edit: { question: ` ${question}\r\n` } });
  await recordVerdict(lake, { id: edited.id, verdict: "edit", edit: { aliases: ["That one"] } });
  await recordVerdict(lake, { id: heldOut.id, verdict: "edit", edit: { answer: "Nobody at all" } });
  await recordVerdict(lake, { id: edited.id, verdict: "accept" });
  expect(await exported()).not.toContain(edited.question);

  // The run dies with its questions published and not yet committed.
  const { publish } = lake;
  const dying = vi.spyOn(lake, "publish").mockImplementation(async (table, ...rest) => {
    const ref = await publish(table, ...rest);
    if (table === "questions") throw new Error("Killed");
    return ref;
  });
  const run = await plan();
  await expect(build(run)).rejects.toThrow("Killed");
  dying.mockRestore();
  const { questions, mix } = await build(await Run.open(lake, run.id));
  expect(byId(questions, edited)).toMatchObject({ question, aliases: ["That one"], split: "train" });
  expect(byId(questions, copyOf(edited))?.question).toBe(copyOf(edited).question.replace(edited.question, question));
  expect(byId(questions, heldOut)).toMatchObject({ answer: "Nobody at all", aliases: [], split: "test" });
  expect(JSON.stringify(mix)).not.toContain(edited.question);
  expect(mix.some(({ messages }) => messages[1].content === question)).toBe(true);
  expect(JSON.parse(await exported()).examples).toHaveLength(mix.length);

  const versions = await latest();
  await refresh();
  expect(await latest()).toEqual(versions);
});

test("rubrics and demonstrations are banned and edited, and a rubric's example follows it", async () => {
  const [, dropped, reworded] = first.rubrics;
  const [gone, fixed] = [other, banned].map(({ id }) =>
    first.mix.find(({ source_id, behaviour }) => source_id === id && behaviour === "search"),
  );
  const reply = `That settles it. ${fixed.messages.at(-1).content}`;
  const edit = {
    reference: "It rained all day.",
    criteria: [reworded.criteria[0].text, "The reply names the weather."],
  };
  await recordVerdict(lake, { id: dropped.id, verdict: "ban" });
  await recordVerdict(lake, { id: reworded.id, verdict: "edit", edit });
  await recordVerdict(lake, { id: gone.id, verdict: "ban" });
  await recordVerdict(lake, { id: fixed.id, verdict: "edit", edit: { reply } });
  const before = JSON.parse(await exported()).examples;
  const { rubrics, mix } = await refresh();
  expect(byId(rubrics, dropped)).toBeUndefined();
  expect(byId(rubrics, reworded)).toMatchObject({
    reference: edit.reference,
    criteria: [reworded.criteria[0], { text: edit.criteria[1], check: null }],
  });
  const replyTo = (rows, { prompt_id }) =>
    rows.find(({ source_id }) => source_id === prompt_id)?.messages.at(-1).content;
  expect([replyTo(first.mix, dropped), replyTo(before, reworded), replyTo(mix, reworded)]).toEqual([
    prompts[0].reference,
    undefined,
    edit.reference,
  ]);
  for (const rows of [before, mix])
    expect([replyTo(rows, dropped), byId(rows, gone), byId(rows, fixed).messages.at(-1).content]).toEqual([
      undefined,
      undefined,
      reply,
    ]);
  const remade = { ...fixed, messages: fixed.messages.with(1, message("user", "Something else?")) };
  expect((await Review.read(lake)).edited("demonstration", remade)).toBe(remade);
});

test.each([
  [{ id: "' OR true --" }, /No question, rubric or demonstration has the id/],
  [{ verdict: "approve" }, /verdict cannot be used/],
  [{ edit: { question: other.question } }, /changes nothing/],
  [{ edit: { question: " " } }, /question cannot be used: it is empty/],
  [{ edit: { reply: "Hello" } }, /has no reply to edit. It has: question, answer, aliases/],
  [{ edit: { question: BENCHMARKED } }, /already the question 1 of quiz/],
  [{ id: first.mix[0].id, edit: { reply: "See [web:99]." } }, /cites a result/],
  [{ id: first.rubrics[3].id, edit: { reference: "Calm, bright." } }, /fails a criterion/],
])("%j is refused", async (request, error) => {
  await expect(recordVerdict(lake, { id: other.id, verdict: "edit", ...request })).rejects.toThrow(error);
});

test("a purge removes the verdicts on what it removes, and the quotes in others, but every ban stands", async () => {
  const { document_id } = purged.chain[0];
  const { text } = byId(documents, { id: document_id });
  const example = first.mix.find(({ source_id }) => source_id === purged.id);
  await recordVerdict(lake, { id: purged.id, verdict: "edit", edit: { question: "What is the private thing?" } });
  await recordVerdict(lake, { id: example.id, verdict: "edit", edit: { reply: "Another private thing." } });
  await recordVerdict(lake, { id: example.id, verdict: "ban" });
  await recordVerdict(lake, { id: first.rubrics[3].id, verdict: "ban", note: `A private note: ${text}` });
  await purge(lake, [document_id]);
  const stored = [];
  for await (const { rows } of scanParts(lake, "verdicts")) stored.push(...rows);
  expect(JSON.stringify(stored)).not.toMatch(new RegExp(`private|${purged.id}`));
  const review = await Review.read(lake);
  expect(review.verdictOn("rubric", first.rubrics[3])).toMatchObject({
    verdict: "ban",
    prompt: first.rubrics[3].messages[0].content,
  });
  // A refresh could write the deleted demonstration again.
  expect(review.verdictOn("demonstration", example)).toMatchObject({ verdict: "ban", prompt: "", edit: null });
});

test("an edit that changes a reply drops the thought that led to it", () => {
  const row = { messages: [message("user", "Who?"), { ...message("assistant", "Ann."), reasoning: "It is Ann." }] };
  const thoughtAfter = (reply: string) => EDITORS.demonstration.apply(row as never, { reply }).messages[1].reasoning;
  expect(["Ann.", "Bo."].map(thoughtAfter)).toEqual(["It is Ann.", null]);
});
