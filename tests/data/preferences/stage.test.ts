// The preference stage's activities, on a small random model.

import { range } from "es-toolkit/math";
import { expect, test } from "vitest";
import {
  finishPreference,
  heldOutBatch,
  planPreference,
  reportPreference,
} from "../../../activities/preference/model.ts";
import {
  agreementBatch,
  loadPairs,
  planPairs,
  selectedPairKeys,
  trainingPairKeys,
} from "../../../activities/preference/pairs.ts";
import { takeSteps } from "../../../activities/training/update.ts";
import { openBackend } from "../../../lib/backends/open.ts";
import { Run } from "../../../lib/runs/run.ts";
import type { PreferenceRow } from "../../../schemas/datasets.ts";
import { testServer } from "../../clients/calls/fixtures.ts";
import { testLake } from "../../lake/fixtures.ts";
import { FORMATS, VOCABULARY } from "../../policy/formats.ts";
import { dataOf } from "../../support/model-server.ts";
import { RUNTIME, smallModel } from "../../support/models.ts";
import { newRun, rejectsOf, UNAVAILABLE, dependencies as wired } from "../rubrics/fixtures.ts";
import { pair } from "./fixtures.ts";

const { model } = smallModel({ vocab_size: VOCABULARY, hidden_size: 32 });
const dependencies = {
  ...wired,
  chat: async () => FORMATS.plain,
  backend: (run: Run) =>
    openBackend(run, run, {
      runtime: RUNTIME,
      model: async () => model,
      outline: async () => ({ layout: () => model }),
    }),
};

async function runOn(rows: PreferenceRow[], preference: object, others: object = {}) {
  const lake = await testLake();
  const pairs = await Promise.all(
    [...new Set(rows.map(({ dataset }) => dataset))].map(async (name) => {
      const part = await lake.writePart(
        "preferences",
        rows.filter(({ dataset }) => dataset === name),
      );
      return lake.publish("preferences", name, [part], { runId: null });
    }),
  );
  return newRun(lake, [], { preference, ...others }, { command: "train", pairs });
}

async function filter(run: Run) {
  for (const batch of range(await planPairs(dependencies, run))) await agreementBatch(dependencies, run, batch);
  await dependencies.calls(run).flush();
  return loadPairs(run, await trainingPairKeys(run));
}

test("the preference model learns from two sources, and reports on prompts that it never trained on", async () => {
  const rows = range(120).map((index) =>
    index % 3
      ? pair(`${index >> 1}`, "yes", `no${index % 2}`)
      : pair(`${index >> 1}`, "nooo", "yes", [0, 1, 0], "other"),
  );
  const run = await runOn(rows, {
    examples: null,
    heldOut: null,
    epochs: 6,
    batch: 8,
    checkpointSteps: 40,
    learningRate: 0.01,
  });
  const trained = new Set((await filter(run)).map(({ prompt_id }) => prompt_id));
  const updates = await planPreference(dependencies, run);
  for (const index of range(updates)) await takeSteps(dependencies, run, "preference", index);
  const batches = await finishPreference(dependencies, run, updates);
  for (const batch of range(batches)) await heldOutBatch(dependencies, run, batch);
  await reportPreference(dependencies, run, batches);

  const heldOut = await loadPairs(run, (await selectedPairKeys(run)).heldOut);
  expect(heldOut.filter(({ prompt_id }) => trained.has(prompt_id))).toEqual([]);
  expect((await run.lake.records("steps", run.id)).find(({ step }) => step === 1)?.loss).toBeCloseTo(Math.LN2, 5);
  expect(await run.lake.records("preference_evals", run.id)).toMatchObject([
    { dataset: null, n: heldOut.length, accuracy: 1 },
    { dataset: "other", longer_wins: 0 },
    { dataset: "votes", longer_wins: 0.5 },
  ]);
});

test("a pair that differs only past the limit is dropped and counted; with none left, the limit is named", async () => {
  const late = pair("Q", `${"x".repeat(50)}1`, `${"x".repeat(50)}2`);
  const settings = { maxTokens: 48, testShare: 0 };
  const run = await runOn([late, pair("R", "x", "y")], settings);
  expect(await filter(run)).toHaveLength(1);
  expect(await rejectsOf(run)).toMatchObject([
    { stage: "preference", reason: "over_token_limit", item: { id: late.id } },
  ]);
  await expect(filter(await runOn([late], settings))).rejects.toThrow("preference.maxTokens (48)");
});

test("judges keep the pairs whose label they reach in both orders, and an outage loses nothing", async () => {
  let down = true;
  const server = await testServer((body) => {
    if (down) return UNAVAILABLE;
    const { conversation, first } = dataOf<{ conversation: { content: string }[]; first: string }>(body);
    const followsPosition = body.model === "fickle" && conversation[0].content === "hard";
    return { json: { reason: "", better: followsPosition || first === "good" ? "first" : "second" } };
  });
  const rows = [pair("easy", "good", "bad"), pair("hard", "good", "bad"), pair("mislabelled", "bad", "good")];
  const judgedBy = (quorum: number | null) =>
    runOn(
      rows,
      { testShare: 0, judges: ["local/steady", "local/fickle"], quorum },
      { endpoints: { local: { url: server.url } } },
    );
  const prompts = async (run: Run) => (await filter(run)).map(({ messages }) => messages[0].content).sort();

  const run = await judgedBy(null);
  await expect(filter(run)).rejects.toThrow("gates.maxErrorShare");
  down = false;
  expect(await prompts(await Run.open(run.lake, run.id))).toEqual(["easy"]);
  expect((await rejectsOf(run)).filter(({ reason }) => reason === "judges_disagree")).toHaveLength(2);
  expect(await prompts(await judgedBy(1))).toEqual(["easy", "hard"]);
});
