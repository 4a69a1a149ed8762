// One uninterrupted run, and then the same run under other conditions, which must give bit-identical results.
import { cpSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { findDaemon } from "../../workers/embedded/daemon.ts";
import { type Outcome, project, QUICK } from "../support/project.ts";

const STEPS = "SELECT stage, step, loss, weights_sha256 FROM steps WHERE run_id = 'first' ORDER BY ALL";
const ROLLOUTS = "SELECT id, md5(messages::VARCHAR) AS said, reward FROM rollouts WHERE run_id = 'first' ORDER BY id";

type Project = ReturnType<typeof project>;
const resultsOf = async ({ json, sql }: Project) => {
  const { status, weights, evals } = await json("status", "first");
  return { status, weights, evals, steps: await sql(STEPS), rollouts: await sql(ROLLOUTS) };
};

const first = project(QUICK);
let outcome: Outcome;
let expected: Awaited<ReturnType<typeof resultsOf>>;
beforeAll(async () => {
  outcome = await first.run("run", "--id", "first");
  expect(outcome.code, outcome.stderr).toBe(0);
  expected = await resultsOf(first);
});

test("a run shows its progress and the web UI, ends with a table and an example, and stops the services that it started", async () => {
  expect(outcome.stderr).toMatch(/web UI: http:\/\/127\.0\.0\.1:\d+/);
  expect(outcome.stderr).toMatch(/^evaluation: 4\/4 batches/m);
  expect(outcome.stdout).toMatch(/accuracy.*\n-.*\nsearch once, top title .*\nbase .*\nsft .*\ngrpo .*\n/);
  expect(outcome.stdout).toMatch(/\nThe grpo model on a held-out question .*\n\nQuestion: .+hopsmith ask .*\n$/s);
  expect(await first.json("down")).toEqual({ stopped: false });
});

test("a run ends briefly, and status has the tables that explain its scores", async () => {
  expect(outcome.stdout).toContain("hopsmith status first");
  expect(outcome.stdout).not.toContain("answer seen");
  expect((await first.run("status", "first")).stdout).toContain("answer seen");
});

test("every stage leaves its rows in the views", async () => {
  const views = ["documents", "questions", "prompts", "rubrics", "sft_examples", "rejects", "rollouts", "predictions"];
  const [counts] = await first.sql(`SELECT ${views.map((view) => `(SELECT count(*) FROM ${view}) AS ${view}`)}`);
  for (const view of views) expect(counts[view], view).toBeGreaterThan(0);
  expect(await first.sql("SELECT stage, count(*) AS steps FROM steps GROUP BY ALL ORDER BY ALL")).toEqual([
    { stage: "grpo", steps: 4 },
    { stage: "preference", steps: 2 },
    { stage: "sft", steps: 12 },
  ]);
  expect(await first.sql("SELECT id, command, status FROM runs")).toEqual([
    { id: "first", command: "run", status: "completed" },
  ]);
  expect(new Set(Object.values(expected.weights)).size).toBe(4);
});

test("the sample's pairs are marked as rule-labelled, and every term of the reward is stored", async () => {
  expect(await first.sql("SELECT DISTINCT dataset, rule IS NOT NULL AS marked FROM preferences")).toEqual([
    { dataset: "rules", marked: true },
  ]);
  expect(outcome.stdout).toMatch(/preference model on 8 held-out pairs.*labelled by code/s);
  const rollouts = await first.sql("FROM rollouts WHERE stage = 'grpo'");
  expect(rollouts).toHaveLength(32);
  for (const { base, preference, tool_penalty, length_penalty, reward } of rollouts) {
    expect(preference).toSatisfy((chance: number) => chance > 0 && chance < 1);
    expect(reward).toBeCloseTo(base * preference - 0.1 * tool_penalty - 0.1 * length_penalty, 12);
  }
});

test("held-out questions are evaluated, and never trained on", async () => {
  const splits = await first.sql(`
    SELECT stage AS use, split FROM rollouts JOIN questions ON prompt_id = questions.id
    UNION SELECT 'sft', questions.split FROM sft_examples JOIN questions ON source_id = questions.id ORDER BY ALL`);
  expect(splits).toEqual([
    { use: "evaluation", split: "test" },
    { use: "grpo", split: "train" },
    { use: "reference", split: "train" },
    { use: "sft", split: "train" },
  ]);
});

test("a run's id cannot be used again, and resuming a finished run changes nothing", async () => {
  const again = await first.run("run", "--id", "first");
  expect([again.code, again.stderr]).toEqual([2, expect.stringContaining("hopsmith resume first")]);
  expect((await first.json("resume", "first")).weights).toEqual(expected.weights);
});

test("another seed gives other weights", async () => {
  const { weights } = await first.json(
    "train",
    "--seed",
    "1",
    "--set",
    "preference.pairs=[]",
    "--set",
    "grpo.epochs=1",
  );
  expect(weights.sft).not.toBe(expected.weights.sft);
  expect(weights.grpo).not.toBe(expected.weights.grpo);
});

describe("interrupted", () => {
  const broken = project(QUICK);
  // Polls the lake's files, since the run might be over before a `status` command has started.
  const firstCheckpoint = (stage: string) => join(broken.state, `lake/runs/first/done/${stage}/checkpoints/0.json`);
  const reached = (stage: string) => vi.waitUntil(() => existsSync(firstCheckpoint(stage)), { timeout: 200_000 });

  test("by Ctrl-C in SFT, then by kill -9 and the loss of Temporal's history in GRPO, a run gives identical results", async () => {
    const started = broken.start("run", "--id", "first");
    await reached("sft");
    started.child.kill("SIGINT");
    const { code, stdout } = await started.ended;
    expect([code, stdout]).toEqual([1, expect.stringMatching(/interrupted.*hopsmith resume first/s)]);

    await broken.json("resume", "first", "--detach");
    const daemons = [await findDaemon(broken.state, "worker"), await findDaemon(broken.state, "temporal")];
    await reached("grpo");
    for (const daemon of daemons) process.kill(-Number(daemon?.pid), "SIGKILL");
    await broken.json("down");
    rmSync(join(broken.state, "temporal"), { recursive: true });
    const { status, notes } = await broken.json("status", "first");
    expect([status, notes.at(-1)]).toEqual(["running", expect.stringContaining("hopsmith resume first")]);

    await broken.json("resume", "first");
    expect(await resultsOf(broken)).toEqual(expected);
  });
});

describe("stopped early, suspended and copied", () => {
  const [original, copy] = [project(QUICK), project(QUICK)];
  const exists = (path: string) => vi.waitUntil(() => existsSync(join(original.state, path)), { timeout: 200_000 });

  test("Ctrl-C while the services start leaves the run listed as interrupted, and nothing running", async () => {
    const started = original.start("run", "--id", "first");
    await exists("services/temporal.json");
    started.child.kill("SIGINT");
    expect((await started.ended).code).toBe(1);
    expect(await original.json("runs")).toMatchObject([{ id: "first", status: "interrupted" }]);
    expect(await original.json("down")).toEqual({ stopped: false });
  });

  test("down ends the waiting command with the reason, and the run stays open", async () => {
    const started = original.start("resume", "first");
    await exists("lake/runs/first/done/published/questions.json");
    await original.json("down");
    const { code, stdout, stderr } = await started.ended;
    expect([code, stderr.trimEnd().split("\n").at(-1)]).toEqual([1, "Suspended by `hopsmith down`."]);
    expect(stdout).toMatch(/: running, but stalled\n.*Stopped at.*hopsmith resume first/s);
  });

  test("a copy of the project finishes in its own lake, through the death of its worker, with identical results", async () => {
    cpSync(original.state, copy.state, { recursive: true });
    const before = await original.json("status", "first");
    const started = copy.start("resume", "first");
    const worker = await vi.waitUntil(() => findDaemon(copy.state, "worker"), { timeout: 200_000 });
    process.kill(-worker.pid, "SIGKILL");
    const { code, stderr } = await started.ended;
    expect(code, stderr).toBe(0);
    expect(await resultsOf(copy)).toEqual(expected);
    expect(await original.json("status", "first")).toEqual(before);
  });
});
