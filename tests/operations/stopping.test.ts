// One run of thousands of steps over a corpus of 20 MB, which is paused, resumed, queried and cancelled on its way.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit/math";
import { beforeAll, expect, test, vi } from "vitest";
import { stringify } from "yaml";
import { generateSampleCorpus } from "../../lib/data/demo/corpus.ts";
import { measureHistories } from "../../scripts/bench/temporal-history.ts";
import { withTemporalClient } from "../../workers/cluster.ts";
import { findDaemon } from "../../workers/embedded/daemon.ts";
import { LONG_WAIT, project, QUICK, writeShortHistoryServer } from "../support/project.ts";

const settings = {
  ...QUICK,
  corpus: "corpus.jsonl",
  questions: { limit: 30 },
  rubrics: { calibrate: 0 },
  sft: { examples: 8 },
  gates: { minYield: 0 },
  grpo: { steps: 3000, prompts: 1, groupSize: 2, references: 1, groupsPerActivity: 16, collapse: { share: 0 } },
  checkpoints: { keep: 1, keepEvery: 2 },
  temporal: { heartbeatSeconds: 6, binary: "./temporal" },
};
const { folder, state, write, start, run, json } = project(settings);
const commits = join(state, "lake/runs/long/done/grpo/checkpoints");
const stepsDone = () => (existsSync(commits) ? readdirSync(commits).length : 0);
const moreSteps = (more: number, from = stepsDone()) => vi.waitUntil(() => stepsDone() >= from + more, LONG_WAIT);
let target: { address: string; namespace: string };

beforeAll(async () => {
  const filler = range(20_000).map((number) => ({
    title: `Ledger ${number}`,
    text: `${"0123456789".repeat(10)} `.repeat(10),
  }));
  const rows = [...generateSampleCorpus({ entities: 100 }).documents, ...filler];
  write("corpus.jsonl", rows.map((row) => JSON.stringify(row)).join("\n"));
  await writeShortHistoryServer(join(folder, "temporal"));
  target = { address: (await json("up")).address, namespace: "default" };
});

test("status shows the stage, progress, time left and last checkpoint, and pause ends the waiting command", async () => {
  const waiting = start("train", "--id", "long", "--set", "gates.minYield=0.01");
  await moreSteps(4);
  expect(await json("status", "long")).toMatchObject({
    status: "running",
    advancing: true,
    stage: "grpo",
    progress: { total: 3000 },
    secondsLeft: expect.any(Number),
    lastCheckpoint: { stage: "grpo" },
    unpolled: [],
  });
  expect(await json("pause", "long")).toMatchObject({ status: "paused", next: "hopsmith resume long" });
  const { code, stdout } = await waiting.ended;
  expect([code, stdout]).toEqual([1, expect.stringMatching(/paused.*last checkpoint: grpo, step \d+.*resume long/s)]);
  expect((await waiting.ended).stderr).toMatch(/^sft: .*steps.*, loss \d/m);
  expect(readdirSync(join(state, "tensorboard/long"))).toContainEqual(expect.stringContaining("tfevents"));
});

test("Temporal shows the paused run's workflows as cancelled, and its activities with their steps", async () => {
  await withTemporalClient(target, async (client) => {
    const pipeline = await client.workflow.getHandle("long").describe();
    const grpo = `long/grpo/${pipeline.runId.slice(-8)}`;
    const epoch = client.workflow.getHandle(`${grpo}/epoch-1`);
    const all = [pipeline, await client.workflow.getHandle(grpo).describe(), await epoch.describe()];
    expect(all.map(({ status }) => status.name)).toEqual(Array(3).fill("CANCELLED"));
    expect(await pipeline.staticSummary()).toMatch(/^hopsmith train: /);
    const { events } = await client.workflow.getHandle(`long/sft/${pipeline.runId.slice(-8)}`).fetchHistory();
    expect(events?.map(({ userMetadata }) => String(userMetadata?.summary?.data)).join()).toMatch(/SFT steps? 1\b/);
  });
});

test("every payload is under 64 KB, and histories are bounded by continue-as-new", async () => {
  const { histories, longestHistory, largestPayloadBytes } = await withTemporalClient(target, (client) =>
    measureHistories(client, "long"),
  );
  // The pipeline, six stages and an epoch would be eight.
  expect(histories).toBeGreaterThan(8);
  expect(longestHistory).toBeLessThan(150);
  expect(largestPayloadBytes).toBeLessThan(64_000);
});

test("resume refuses a new recipe, from --set or from the file, and points to a fork", async () => {
  const fork = `hopsmith train --from long@${stepsDone()}`;
  expect(await run("resume", "long", "--set", "grpo.learningRate=1")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(fork),
  });
  expect((await run("resume", "long", "--set", "teacher.model=local/other")).stderr).toMatch(/recipe.*Start a new run/);
  write(
    "hopsmith.yaml",
    stringify({ ...settings, reward: { lengthWeight: 0.5 }, engine: { threads: 1, microBatchTokens: 300 } }),
  );
  expect(await run("resume", "long")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/reward\.lengthWeight.*--keep-recipe/),
  });
});

test("resume takes operational settings, records them, and goes straight to the run's step", async () => {
  const { changes } = await json(
    "resume",
    "long",
    "--keep-recipe",
    "--set",
    "grpo.steps=3000",
    "--set",
    "spend.run=5",
    "--detach",
  );
  expect(changes).toMatchObject([
    { setting: "spend.run", from: null, to: 5 },
    { setting: "engine.microBatchTokens", from: 512, to: 300 },
  ]);
  await moreSteps(2);
  const log = (await json("logs", "long")).map(({ message }) => message);
  expect(log.slice(log.indexOf("paused: Stopped by `hopsmith pause`.") + 1)).toEqual([
    "spend.run: null to 5",
    "engine.microBatchTokens: 512 to 300",
    "running",
    "grpo",
  ]);
});

test("a run answers queries and goes on after its worker is killed and the supervisor restarts it", async () => {
  const query = () =>
    withTemporalClient(target, (client) => client.workflow.getHandle("long").query("__temporal_workflow_metadata"));
  const answer = await query();
  expect(await query()).toEqual(answer);
  const worker = await findDaemon(state, "worker");
  process.kill(-Number(worker?.pid), "SIGKILL");
  await moreSteps(2);
  expect((await findDaemon(state, "worker"))?.pid).not.toBe(worker?.pid);
  expect(await query()).toEqual(answer);
  expect(readFileSync(join(state, "logs/worker.log"), "utf8")).not.toMatch(/determinism/i);
});

test("a cancel holds though Temporal was down for it, and is final", async () => {
  await json("down");
  expect(await json("cancel", "long")).toMatchObject({ status: "cancelled", next: null });
  const steps = stepsDone();
  await json("up");
  const status = () =>
    withTemporalClient(target, async (client) => (await client.workflow.getHandle("long").describe()).status.name);
  await vi.waitUntil(async () => (await status()) !== "RUNNING", LONG_WAIT);
  expect([stepsDone(), (await json("status", "long")).status]).toEqual([steps, "cancelled"]);
  for (const command of ["resume", "pause"])
    expect(await run(command, "long")).toMatchObject({ code: 2, stderr: expect.stringContaining("cancelled") });
});

test("checkpoints.keepEvery has kept steps to fork from", async () => {
  expect((await run("train", "--from", "long@1", "--dry-run")).stderr).toMatch(/It has: 0, 2, 4, 6/);
});
