// Successive refreshes of one project, through planning and the activities, with the extractive teacher.
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit/math";
import { expect, test, vi } from "vitest";
import { demonstrateBatch, planMix, publishMix } from "../../../activities/mixing/mix.ts";
import { planQuestions, publishQuestions, synthesizeBatch } from "../../../activities/questions/synthesize.ts";
import { generateSampleCorpus } from "../../../lib/data/demo/corpus.ts";
import { SEED_STATS_KEY } from "../../../lib/data/questions/stats.ts";
import { draftPlan, makePlan } from "../../../lib/planning/plan.ts";
import { readOutput } from "../../../lib/runs/outputs.ts";
import { Run } from "../../../lib/runs/run.ts";
import { seededShuffle } from "../../../lib/util/random.ts";
import { wireDependencies } from "../../../workers/wiring.ts";
import { scratchFolder, testLake } from "../../lake/fixtures.ts";

const { documents } = generateSampleCorpus({ entities: 90 });
const ids = (rows) => rows.map(({ id }) => id).sort();

async function newProject() {
  const folder = scratchFolder();
  const lake = await testLake({}, folder);
  const dependencies = wireDependencies(folder, folder)(undefined);
  let runs = 0;
  async function plan(flags) {
    const options = { folder, log: () => {}, ...flags };
    const run = await Run.create(
      lake,
      await makePlan(lake, `night-${++runs}`, await draftPlan(lake, "refresh", options), options),
    );
    await run.setStatus("running");
    return run;
  }
  async function synthesize(run) {
    const batches = await planQuestions(dependencies, run);
    for (const batch of range(batches)) await synthesizeBatch(dependencies, run, batch);
    return () => publishQuestions(dependencies, run, batches);
  }
  async function refresh(flags = {}) {
    const run = await plan(flags);
    await (await synthesize(run))();
    return { run, questions: await readOutput(run, "questions"), stats: await run.result(SEED_STATS_KEY) };
  }
  async function mix(run) {
    let round = 0;
    for (
      let batches = await planMix(dependencies, run, 0);
      batches > 0;
      batches = await planMix(dependencies, run, ++round)
    )
      for (const batch of range(batches)) await demonstrateBatch(dependencies, run, round, batch);
    await publishMix(dependencies, run, round);
    const log = await lake.read("work_items", await lake.latest("work_items", "trajectories-file-corpus"));
    return { examples: await readOutput(run, "mix"), worked: log.filter(({ run_id }) => run_id === run.id) };
  }
  const write = (rows) =>
    writeFileSync(join(folder, "corpus.jsonl"), rows.map((row) => JSON.stringify(row)).join("\n"));
  write(documents);
  return { folder, lake, plan, synthesize, refresh, mix, write };
}

test("a limit bounds the work of a refresh, and drops no question or demonstration that still stands", async () => {
  const { refresh, mix, write } = await newProject();
  const whole = await refresh({ corpus: "corpus.jsonl" });
  const { examples } = await mix(whole.run);
  const trial = await refresh({ limit: 5 });
  expect([trial.questions, trial.stats.worked]).toEqual([whole.questions, 0]);
  expect(ids((await mix(trial.run)).examples)).toEqual(ids(examples));

  const otherRecipe = await refresh({ limit: 5, set: ["questions.formatShare=0", "agent.budget=6"] });
  expect(otherRecipe.stats.worked).toBe(5);
  const originals = ({ questions }) => questions.filter(({ format }) => format === null);
  expect(ids(originals(otherRecipe))).toEqual(ids(originals(whole)));
  const redone = await mix(otherRecipe.run);
  expect(new Set(redone.worked.map(({ id }) => id.split("/")[1])).size).toBeOneOf([1, 2, 3, 4, 5]);
  expect(redone.examples.length).toBeGreaterThanOrEqual(examples.length - 5);

  const deleted = whole.questions.at(-1).chain[0].document_id;
  const edited = documents.map((row) => ({ ...row, id: `new-${row.id}`, text: `${row.text} Little else is known.` }));
  write(edited.filter(({ id }) => id !== `new-${deleted}`));
  const changed = await refresh({ limit: 5, set: ["source.maxDeletedShare=1"] });
  expect(changed.stats.worked).toBe(5);
  const standing = originals(whole).filter(({ chain }) => chain.every(({ document_id }) => document_id !== deleted));
  // Other questions may take the places of those that were lost.
  expect(ids(originals(changed))).toEqual(expect.arrayContaining(ids(standing)));
  for (const { document_id, quote } of changed.questions.flatMap(({ chain }) => chain))
    expect(edited.find(({ id }) => id === document_id).text).toContain(quote);
});

test("an edit to the documents' URLs alone reaches the demonstrations' sources", async () => {
  const { refresh, mix, write } = await newProject();
  async function demonstrationsAt(host: string) {
    write(documents.map((row, index) => ({ ...row, url: `https://${host}/${index}` })));
    return JSON.stringify((await mix((await refresh({ corpus: "corpus.jsonl", limit: 20 })).run)).examples);
  }
  expect(await demonstrationsAt("old.example.org")).toContain("old.example.org");
  const moved = await demonstrationsAt("new.example.org");
  expect(moved).toContain("new.example.org");
  expect(moved).not.toContain("old.example.org");
});

test("a limit does not shrink the mix after every document has changed", async () => {
  const { refresh, mix, write } = await newProject();
  const { examples } = await mix((await refresh({ corpus: "corpus.jsonl" })).run);
  write(documents.map((row, index) => ({ ...row, url: `https://new.example.org/${index}` })));
  const after = (await mix((await refresh({ limit: 3 })).run)).examples;
  expect(ids(after)).toEqual(ids(examples));
  expect(JSON.stringify(after.findLast(({ behaviour }) => behaviour === "search"))).toContain("new.example.org");
});

test("the last run's corpus is read again under that run's exclusions", async () => {
  const { lake, refresh, write } = await newProject();
  await refresh({ corpus: "corpus.jsonl", limit: 10, set: [`source.exclude=[${documents[0].title}]`] });
  write([...documents, { id: "new", title: "Newton", text: "Newton is a town." }]);
  const titles = (await lake.read("documents", (await refresh({ limit: 10 })).run.plan.corpus)).map((row) => row.title);
  expect(titles).toContain("Newton");
  expect(titles).not.toContain(documents[0].title);
});

test("with no corpus named, a refresh reads the last source again, and the sample never takes its place", async () => {
  const { folder, refresh, write } = await newProject();
  write(documents.slice(0, 80));
  await refresh({ corpus: "corpus.jsonl", limit: 20 });
  write(documents);
  for (const _ of range(2))
    expect((await refresh({ limit: 20 })).run.plan.corpus).toEqual({ dataset: "file-corpus", version: 2, rows: 90 });
  await expect(refresh({ corpus: "sample" })).rejects.toThrow(/come from file-corpus, and the sample's would replace/);
  rmSync(join(folder, "corpus.jsonl"));
  await expect(refresh()).rejects.toThrow(/The last run's corpus, corpus.jsonl, no longer exists/);
});

test("across refreshes of a changing corpus, no held-out question shares a quote with a training one", async () => {
  const { refresh, write } = await newProject();
  const trained = new Set();
  for (const night of range(4)) {
    write(seededShuffle(documents, "night", night).slice(0, 75));
    const set = ["source.maxDeletedShare=1", "gates.maxShrink=1"];
    const { questions } = await refresh({ corpus: "corpus.jsonl", seed: night, set });
    const quotesIn = (split) =>
      questions.filter((row) => row.split === split).flatMap(({ chain }) => chain.map(({ quote }) => quote));
    for (const quote of quotesIn("train")) trained.add(quote);
    expect(quotesIn("test").length).toBeGreaterThan(0);
    expect(quotesIn("test").filter((quote) => trained.has(quote))).toEqual([]);
  }
});

test("a refresh whose splits are overtaken by another's publication draws them again", async () => {
  const { lake, plan, synthesize } = await newProject();
  const slow = await plan({ corpus: "corpus.jsonl", limit: 30, set: ["questions.testShare=0.9"] });
  const publishSlow = await synthesize(slow);
  const publishFast = await synthesize(await plan({ limit: 20, set: ["questions.testShare=0"] }));
  const { publish } = lake;
  const spy = vi.spyOn(lake, "publish").mockImplementation(async (table, ...rest) => {
    if (table === "questions") {
      spy.mockRestore();
      await publishFast();
    }
    return publish(table, ...rest);
  });
  await expect(publishSlow()).rejects.toThrow(/has just published version 1/);
  const trained = ids(await lake.read("questions", await lake.latest("questions", "synthesized")));
  await publishSlow();
  const heldOut = (await readOutput(slow, "questions")).filter(({ split }) => split === "test");
  expect(heldOut.length).toBeGreaterThan(0);
  expect(ids(heldOut).filter((id) => trained.includes(id))).toEqual([]);
});
