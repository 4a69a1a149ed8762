// The whole DAG, and the commands around it, on the stand-in for the hosted service.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { closeIdleModels } from "../../lib/backends/tinker/pool.ts";
import { exportModel } from "../../lib/deploy/export/model.ts";
import { resolveTrainedModel } from "../../lib/deploy/export/trained-model.ts";
import { collectGarbage } from "../../lib/inspect/gc.ts";
import { purge } from "../../lib/inspect/purge/purge.ts";
import { Run } from "../../lib/runs/run.ts";
import { filesHolding } from "../inspect/purge/fixtures.ts";
import { testLake } from "../lake/fixtures.ts";
import { project } from "../support/project.ts";
import { STAND_IN_MODEL, startTinkerServer, writeStandInPolicy } from "../support/tinker-server.ts";

const KEY = "tml-a-key-that-must-not-be-stored";
const server = await startTinkerServer({ apiKey: KEY });
afterAll(() => server.close());
const { folder, state, run, json, sql } = project(
  {
    policy: "./policy",
    backend: { kind: "tinker", url: server.url, apiKeyEnv: "TRAINING_CREDENTIAL", model: STAND_IN_MODEL },
    prices: { [`tinker/${STAND_IN_MODEL}`]: { input: 1, output: 2, train: 4 } },
    spend: { run: 0.003 },
    agent: { format: "compact", results: 1, snippetWords: 10, maxTurnTokens: 16, budget: 1 },
    lora: { rank: 2 },
    questions: { limit: 30 },
    rubrics: { calibrate: 2 },
    preference: { examples: 8, heldOut: 2, maxTokens: 64 },
    sft: { examples: 12, batch: 1, checkpointSteps: 1, learningRate: 0.05 },
    grpo: { steps: 3, prompts: 2, references: 1, groupsPerActivity: 1, validation: { everySteps: 2, questions: 2 } },
    // The stand-in's model answers nothing correctly, so only preference and length can tell its rollouts apart.
    reward: { combine: "summed", penalties: "flat" },
    eval: { questions: 2, guardrails: [] },
    worker: { devices: [] },
  },
  { TRAINING_CREDENTIAL: KEY },
);
writeStandInPolicy(join(folder, "policy"));

test("a run with no weights and no device pauses at its cap, resumes, and counts the tokens that the server saw", async () => {
  await json("up");
  const paused = await run("run", "--id", "first", "--json");
  expect(JSON.parse(paused.stdout), paused.stderr).toMatchObject({
    status: "paused",
    error: expect.stringContaining("spend.run"),
  });
  const cost = () => (server.tokens.prefill + 2 * server.tokens.sampled + 4 * server.tokens.trained) / 1e6;
  expect(cost()).toBeGreaterThan(0);
  expect(cost()).toBeLessThanOrEqual(0.003);

  const { status, weights, spentUsd } = await json("resume", "first", "--set", "spend.run=5");
  expect([status, Object.keys(weights).sort()]).toEqual(["completed", ["base", "grpo", "preference", "sft"]]);
  expect(server.models.size).toBe(0);
  expect(spentUsd).toBeCloseTo(cost(), 6);
  const counted = "sum(input_tokens)::int prefill, sum(output_tokens)::int sampled, sum(trained_tokens)::int trained";
  expect(await sql(`select ${counted} from calls`)).toEqual([server.tokens]);
  expect(await sql("select stage, count(*)::int n, bool_and(skipped) idle from steps group by 1 order by 1")).toEqual([
    { stage: "grpo", n: 3, idle: false },
    { stage: "preference", n: expect.any(Number), idle: false },
    { stage: "sft", n: expect.any(Number), idle: false },
  ]);
  const stages = await sql("select distinct stage from rollouts order by 1");
  expect(stages.flatMap(Object.values)).toEqual(["calibration", "evaluation", "grpo", "reference", "validation"]);
  expect(await filesHolding(state, new RegExp(KEY))).toEqual([]);
});

test("gc leaves the server only the runs' models, a fork's still answer and export, and purge deletes them", async () => {
  await json("train", "--from", "first@2", "--id", "fork", "--set", "grpo.steps=1", "--set", "spend.run=5");
  vi.stubEnv("TRAINING_CREDENTIAL", KEY);
  onTestFinished(closeIdleModels);
  const lake = await testLake({}, state);
  const collect = () => collectGarbage(lake, { minAgeSeconds: 0, keepDays: 0 }, false);
  const stored = server.states.size;
  server.fault = ({ method }) => (method === "DELETE" ? 403 : undefined);
  expect((await collect()).failed.map(({ run_id }) => run_id)).toEqual(["first", "fork"]);
  expect(server.states.size).toBe(stored);
  server.fault = () => undefined;
  expect((await collect()).failed).toEqual([]);
  // Each run has its base, SFT, GRPO and preference models.
  expect(server.states.size).toBe(8);

  const sampled = server.tokens.sampled;
  const { tokens } = await json("ask", "Who?", "--run", "fork");
  expect(server.tokens.sampled - sampled).toBe(tokens.written);
  const trained = {
    ...(await resolveTrainedModel(lake, "fork")),
    run: await Run.open(lake, "fork", { project: folder }),
  };
  await exportModel("adapter", trained, join(folder, "adapter"));
  expect(JSON.parse(readFileSync(join(folder, "adapter/adapter_config.json"), "utf8"))).toMatchObject({ r: 2 });
  await expect(exportModel("model", trained, join(folder, "merged"))).rejects.toThrow("export adapter");

  const [{ id }] = await sql(
    "select evidence[1].document_id id from questions where id in (select source_id from sft_examples) order by 1",
  );
  expect((await purge(lake, [id], { checkpoints: true })).checkpoints).toHaveLength(2);
  expect([server.states.size, await lake.store.list("checkpoints/")]).toEqual([0, []]);
});
