// Refreshes of the small manual with a model teacher, through planning and the activities.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { countBy } from "es-toolkit/array";
import { range } from "es-toolkit/math";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { demonstrateBatch, planMix, publishMix } from "../../../activities/mixing/mix.ts";
import { checkSplits } from "../../../activities/questions/check.ts";
import { groupsInFlight } from "../../../activities/questions/model-batch.ts";
import { planQuestions, publishQuestions, synthesizeBatch } from "../../../activities/questions/synthesize.ts";
import { planRubrics, publishRubrics, rubricBatch } from "../../../activities/rubrics/write.ts";
import { generateSamplePrompts } from "../../../lib/data/demo/prompts.ts";
import { readTrainedKeys } from "../../../lib/data/questions/held-out.ts";
import { judgeReplies } from "../../../lib/data/rubrics/judge.ts";
import { leakKeys } from "../../../lib/data/splits.ts";
import { traceLineage } from "../../../lib/inspect/lineage/trace.ts";
import { purge } from "../../../lib/inspect/purge/purge.ts";
import { summarizeRun } from "../../../lib/inspect/summary.ts";
import { draftPlan, makePlan } from "../../../lib/planning/plan.ts";
import { readOutput } from "../../../lib/runs/outputs.ts";
import { Run } from "../../../lib/runs/run.ts";
import { message } from "../../../schemas/messages.ts";
import { STAND_IN_MIX, standInReply } from "../../../scripts/bench/data/stand-in.ts";
import { measureSupport } from "../../../scripts/bench/teacher/support.ts";
import { wireDependencies } from "../../../workers/wiring.ts";
import { testServer } from "../../clients/calls/fixtures.ts";
import { filesHolding } from "../../inspect/purge/fixtures.ts";
import { scratchFolder, testLake } from "../../lake/fixtures.ts";
import { type ChatBody, dataOf, type ServerReply } from "../../support/model-server.ts";
import { MANUAL, RECORDED, RECORDED_CHAT, RECORDED_SETTINGS, recordedReply } from "../../support/recorded-teacher.ts";

const promptOf = (body: ChatBody) => body.response_format?.json_schema?.name.replace("questions_", "") ?? "turn";

async function newProject(reply: (body: ChatBody) => ServerReply, settings: object) {
  const folder = scratchFolder();
  const [lake, server] = [await testLake({}, folder), await testServer(reply)];
  const dependencies = wireDependencies(folder, folder)(undefined);
  const teacher = { endpoints: { local: { url: server.url } }, teacher: { model: "local/recorded" } };
  const configure = (changes = {}) =>
    writeFileSync(join(folder, "hopsmith.yaml"), stringify({ corpus: "manual", ...teacher, ...settings, ...changes }));
  configure();
  cpSync(MANUAL, join(folder, "manual"), { recursive: true });
  let runs = 0;
  async function refresh() {
    const options = { folder, log: () => {} };
    const plan = await makePlan(lake, `night-${++runs}`, await draftPlan(lake, "refresh", options), options);
    const run = await Run.create(lake, plan);
    await run.setStatus("running");
    server.requests.length = 0;
    const batches = await planQuestions(dependencies, run);
    for (const batch of range(batches)) await synthesizeBatch(dependencies, run, batch);
    await publishQuestions(dependencies, run, batches);
    return { run, questions: await readOutput(run, "questions"), requests: [...server.requests] };
  }
  async function rubricsAndMix(run: Run) {
    await checkSplits(dependencies, run);
    const batches = await planRubrics(dependencies, run);
    for (const batch of range(batches)) await rubricBatch(dependencies, run, batch);
    await publishRubrics(dependencies, run, batches);
    for (let round = 0; ; round++) {
      const count = await planMix(dependencies, run, round);
      if (count === 0) return publishMix(dependencies, run, round);
      for (const batch of range(count)) await demonstrateBatch(dependencies, run, round, batch);
    }
  }
  async function importChat(prompts = generateSamplePrompts({ count: 1 })) {
    const rows = prompts.map((prompt) => ({ ...prompt, dataset: "chat" }));
    await lake.publish("prompts", "chat", [await lake.writePart("prompts", rows)], { runId: "import" });
  }
  function edit(file: string, from: string, to: string) {
    const path = join(folder, "manual", file);
    writeFileSync(path, readFileSync(path, "utf8").replace(from, to));
  }
  return { dependencies, folder, lake, server, refresh, rubricsAndMix, importChat, edit, configure };
}

test("recorded replies give all five kinds from a manual, and their demonstrations", async () => {
  const project = await newProject(recordedReply, { questions: RECORDED_SETTINGS, mix: STAND_IN_MIX });
  await project.importChat();
  const { run, questions, requests } = await project.refresh();
  const asked = (rows) => rows.map(({ kind, question, answer }) => [kind, question, answer ?? ""]).sort();
  expect(asked(questions)).toEqual(asked(RECORDED));
  const documents = await project.lake.read("documents", run.plan.corpus);
  for (const { quote, document_id } of questions.flatMap(({ evidence }) => evidence))
    expect(documents.find(({ id }) => id === document_id).text).toContain(quote);
  expect(countBy(questions, ({ pass_rate }) => String(pass_rate))).toEqual({ 1: 4, null: 1 });
  const seeds = requests
    .filter((body) => promptOf(body) === "write")
    .map((body) => dataOf<{ passages }>(body).passages[0]);
  expect(seeds.map(({ title }) => title)).not.toContain("Community projects");

  await project.rubricsAndMix(run);
  const demonstrated = (await readOutput(run, "mix")).filter(({ behaviour }) => behaviour === "search");
  expect(demonstrated.map(({ source_id }) => source_id)).toEqual(
    expect.arrayContaining(questions.filter(({ answer }) => answer).map(({ id }) => id)),
  );
});

test("a night with no change makes no call, and an edit redoes only the question that rests on it", async () => {
  const { refresh, edit } = await newProject(standInReply, { questions: { testShare: 0, formatShare: 0 } });
  const first = await refresh();
  expect(first.questions).toHaveLength(6);
  expect(await refresh()).toMatchObject({ requests: [], questions: first.questions });

  const [resting] = first.questions.filter(({ evidence }) => evidence[0].document_id.includes("history"));
  edit("history.md", "`ledger.keep`.", "`ledger.keep`. That is all.");
  const rechecked = await refresh();
  expect(rechecked.questions).toEqual(first.questions);
  expect(rechecked.requests.map(promptOf)).not.toContain("write");
  const reviews = rechecked.requests.filter((body) => promptOf(body) === "review").map(dataOf);
  expect(reviews).toMatchObject([{ questions: [{ question: resting.question }] }]);

  edit("history.md", resting.evidence[0].quote, "is something quite different altogether");
  const rewritten = await refresh();
  expect(countBy(rewritten.requests, promptOf)).toMatchObject({ write: 1, review: 1 });
  const others = ({ questions }) => questions.filter(({ evidence }) => !evidence[0].document_id.includes("history"));
  expect(others(rewritten)).toEqual(others(first));
  expect(rewritten.questions.map(({ evidence }) => evidence)).not.toContainEqual(resting.evidence);
});

test("a provider's model works on seeds with no entry under endpoints", () => {
  const model = "openai/gpt-5";
  const roles = { extractor: model, writer: model, judge: model, solvers: [model, model, model] };
  expect(groupsInFlight({ endpoints: {} }, roles)).toBe(3);
});

test("a model's chain and lookup that quote two spans of one sentence count as sharing evidence", () => {
  const textOf = () => "The Ledger keeps every entry for 90 days.";
  const keysOf = (kind, entity, quote) =>
    leakKeys({ kind, answer: entity, prompt_hash: "a", chain: [{ entity, quote, document_id: "history.md" }] }, textOf);
  const ofChain = keysOf("chain", "Ledger", "The Ledger keeps every entry");
  expect(keysOf("lookup", "History", "for 90 days").filter((key) => ofChain.includes(key))).toHaveLength(1);
});

async function supportProject(questions: object) {
  const project = await newProject(recordedReply, {
    questions: { ...RECORDED_SETTINGS, ...questions },
    mix: { weights: { ...STAND_IN_MIX.weights, abstain: 0 } },
  });
  await project.importChat(
    RECORDED_CHAT.map(({ question, imported = null }, id) => ({
      id: `chat-${id}`,
      messages: [message("user", question)],
      reference: imported,
    })),
  );
  async function night() {
    const { run, questions } = await project.refresh();
    await project.rubricsAndMix(run);
    await run.setStatus("completed");
    const [rubrics, mix] = [await readOutput(run, "rubrics"), await readOutput(run, "mix")];
    const about = (words: string) => rubrics.find(({ messages }) => messages[0].content.includes(words));
    return { run, questions, rubrics, mix, about, requests: [...project.server.requests] };
  }
  return { ...project, night };
}

test("users' prompts and explain questions get cited references, rubrics and demonstrations, which follow the manual", async () => {
  const { night, edit, lake, folder, dependencies } = await supportProject({});
  const { run, rubrics, mix, about } = await night();
  const [salvage, twice, tls, rewrite] = ["our docs", "run twice", "TLS", "Rewrite"].map(about);
  expect(rubrics).toHaveLength(5);
  expect(salvage.reference).toMatch(/Drydock \[web:\d+\].*```sh\nquay salvage/s);
  expect(twice.evidence.map(({ document_id }) => document_id)).toEqual(["leases.md", "leases.md"]);
  expect(tls).toMatchObject({ reference: "I could not find that in the documents.", evidence: [] });
  expect(rewrite).toMatchObject({ reference: "The broker is down.", episode: null });
  const grounded = mix.filter(({ behaviour }) => behaviour === "grounded");
  expect(grounded).toHaveLength(4);
  expect(grounded.find(({ source_id }) => source_id === twice.prompt_id).messages.slice(2)).toEqual(twice.episode);
  expect(JSON.stringify(mix)).not.toContain("have access");

  const judge = { models: dependencies.models(run), model: "local/recorded" };
  const verdicts = async (rubric, ...attempts) =>
    (await judgeReplies(judge, rubric, attempts)).map(({ passed }) => passed);
  const searched = (reply: string, { episode } = salvage) => ({ reply, messages: episode });
  const fromMemory = (reply: string) => ({ reply, messages: [] });
  const wrong = [
    fromMemory("Run quay salvage."),
    fromMemory(salvage.reference),
    searched("Run quay salvage [web:99]."),
    searched("Run quay audit [web:1]."),
  ];
  expect(await verdicts(salvage, searched(salvage.reference), ...wrong)).toEqual([true, false, false, false, false]);
  expect(await verdicts(tls, searched(tls.reference, tls), fromMemory(tls.reference))).toEqual([true, false]);
  expect(await measureSupport(run)).toMatchObject({
    prompts: 4,
    citedReferences: 2,
    passTheirReference: 2,
    failReplyFromMemory: 2,
  });
  const { train } = await readTrainedKeys(lake);
  expect(
    leakKeys({ kind: "lookup", chain: about("another address").evidence }).filter((key) => train.has(key)),
  ).toHaveLength(1);

  expect(await night()).toMatchObject({ requests: [], rubrics, mix });

  // Other searches show this page, but only the explain question's reference cites it.
  expect(JSON.stringify(salvage.episode)).toContain("A lease lasts 30 seconds.");
  edit("leases.md", "lasts 30 seconds.", "lasts 30 seconds. Job, job, job, job.");
  const edited = await night();
  expect(
    edited.requests
      .filter((body) => !JSON.stringify(body).includes("run twice, and how"))
      .filter((body) => !promptOf(body).match(/^(write|follow|review)$/)),
  ).toEqual([]);
  expect(JSON.stringify(edited.about("our docs").episode)).toContain("Job, job");
  expect(
    await verdicts(edited.about("our docs"), searched(edited.about("our docs").reference, edited.about("our docs"))),
  ).toEqual([true]);

  writeFileSync(
    join(folder, "manual", "tls.md"),
    "# Security\n\nTo encrypt traffic with TLS, set `tls.certificate`.\n",
  );
  expect((await night()).about("TLS").reference).toContain("`tls.certificate` [web:1]");

  const downstream = await traceLineage(lake, "tls.md");
  expect([downstream.rubrics, downstream.sft_examples]).toMatchObject([
    [{ id: tls.id }],
    [{ source_id: tls.prompt_id }],
  ]);
  expect((await traceLineage(lake, downstream.sft_examples[0].id)).documents).toMatchObject([{ id: "tls.md" }]);
  expect((await traceLineage(lake, twice.id)).questions).toMatchObject([{ id: twice.prompt_id }]);
  rmSync(join(folder, "manual", "tls.md"));
  await purge(lake, ["tls.md"]);
  expect(await filesHolding(folder, /tls\.certificate/)).toEqual([]);
});

test("beyond the limit, an explain question's rubric follows an edit to a page that it does not cite", async () => {
  const { night, edit, configure } = await supportProject({});
  // This seed puts another question first.
  configure({ seed: 3 });
  await night();
  configure({ seed: 3, questions: { ...RECORDED_SETTINGS, limit: 1 } });
  edit("history.md", "`ledger.keep`.", "`ledger.keep`. That is all.");
  const { about, questions } = await night();
  expect(questions[0].kind).not.toBe("explain");
  expect(JSON.stringify(about("run twice")?.episode)).toContain("That is all.");
});

test("a held-out explain question gets no rubric, and a prompt that gives a held-out question away is not trained on", async () => {
  const { rubrics, mix, about } = await (await supportProject({ testShare: 1 })).night();
  expect(about("run twice")).toBeUndefined();
  expect(rubrics.filter(({ held_out }) => held_out)).toEqual([about("our docs")]);
  const trained = mix.filter(({ behaviour }) => behaviour === "grounded").map(({ source_id }) => source_id);
  expect(trained.sort()).toEqual(["another address", "TLS"].map((words) => about(words).prompt_id));
});

async function failingProject(questions = {}) {
  const misquote = (body: ChatBody): ServerReply => {
    const reply = standInReply(body);
    if (promptOf(body) === "write") reply.json.draft.steps[0].quote = "Words that no passage has.";
    return reply;
  };
  const project = await newProject(misquote, { corpus: "pages.jsonl", questions });
  const page = (n: number) => ({
    title: `Page ${n}`,
    text: `Page ${n} says enough about its subject to be asked about.`,
  });
  writeFileSync(
    join(project.folder, "pages.jsonl"),
    range(100)
      .map((n) => JSON.stringify(page(n)))
      .join("\n"),
  );
  return project;
}

test.each([200, 8])(
  "in batches of %i, a run whose first seeds all fail stops, and says what to change",
  async (batch) => {
    const { refresh, server } = await failingProject({ batch });
    await expect(refresh()).rejects.toThrow(/first 20 seeds.*seeds failed on quote_not_in_document.*teacher\.writer/);
    expect(countBy(server.requests, promptOf).write).toBeLessThanOrEqual(2 * 24);
  },
);

test("with no question, a refresh that has chat prompts still writes their rubrics, and says why", async () => {
  const { refresh, rubricsAndMix, importChat } = await failingProject();
  await importChat();
  const { run, questions } = await refresh();
  await rubricsAndMix(run);
  expect([questions.length, (await readOutput(run, "rubrics")).length]).toEqual([0, 1]);
  expect((await summarizeRun(run)).notes.join()).toContain("quote_not_in_document");
});
