// Real Temporal schedules, which fire every few seconds in place of every night.
import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { generateSampleCorpus } from "../../lib/data/demo/corpus.ts";
import { listSchedules, ticksNewestFirst } from "../../lib/runs/schedules.ts";
import type { ScheduleTick } from "../../schemas/schedule.ts";
import { checkedCron, checkedTimezone } from "../../scripts/cli/cron.ts";
import { factory } from "../data/incremental/fixtures.ts";
import { filesHolding } from "../inspect/purge/fixtures.ts";
import { testLake } from "../lake/fixtures.ts";
import { LONG_WAIT, project, QUICK } from "../support/project.ts";
import { startWebhook } from "./webhook.ts";

const { notices, url } = await startWebhook();
const env = { HOPSMITH_WEBHOOK_URL: url };
const noticed = (wanted: object) =>
  vi.waitFor(() => expect(notices).toContainEqual(expect.objectContaining(wanted)), LONG_WAIT);

/** Waits for firings that end from now on, and returns them oldest first. */
async function nextTicks(lakeUrl: string, name: string, count: number, act: () => Promise<unknown>) {
  const [lake, since] = [await testLake({ url: lakeUrl }), new Date().toISOString()];
  await act();
  return vi.waitUntil(async () => {
    const ticks: ScheduleTick[] = [];
    for await (const tick of ticksNewestFirst(lake, name)) if (tick.endedAt > since) ticks.unshift(tick);
    return ticks.length >= count && ticks;
  }, LONG_WAIT);
}

test("cron expressions that Temporal and cron read differently are refused", () => {
  expect(checkedCron("  0  2 * *\t1-5 ")).toBe("0 2 * * 1-5");
  expect(() => checkedCron("*/10 * * * * *")).toThrow("6 fields");
  expect(() => checkedCron("0 2 1 * MON")).toThrow("both days");
  expect(["europe/paris", "Asia/Kolkata", "utc"].map(checkedTimezone)).toEqual(["Europe/Paris", "Asia/Kolkata", "UTC"]);
});

describe("over a corpus that changes", () => {
  const grpo = { steps: 1, prompts: 1, groupSize: 2, references: 1 };
  const user = project(
    { ...QUICK, questions: {}, rubrics: { calibrate: 0 }, sft: { examples: 4 }, grpo, corpus: "corpus.jsonl" },
    env,
  );
  const { json, sql, run } = user;
  const lakeUrl = join(user.state, "lake");
  const { documents } = generateSampleCorpus({ entities: 60 });
  function writeCorpus(count: number) {
    user.write(
      "next",
      documents
        .slice(0, count)
        .map((row) => JSON.stringify(row))
        .join("\n"),
    );
    renameSync(join(user.folder, "next"), join(user.folder, "corpus.jsonl"));
  }
  const published = async () => (await testLake({ url: lakeUrl })).store.list("datasets/questions/synthesized/");

  test("a schedule fires again and again, and publishes a version for each change and none in between", async () => {
    writeCorpus(52);
    await json("schedule", "create", "--cron", "@every 3s");
    for (const [versions, count] of [56, 60].entries()) {
      await vi.waitUntil(async () => (await published()).length > versions, LONG_WAIT);
      writeCorpus(count);
    }
    await vi.waitUntil(async () => (await published()).length === 3, LONG_WAIT);
    const ticks = await nextTicks(lakeUrl, "nightly", 2, async () => undefined);
    expect(await json("schedule", "pause", "nightly")).toMatchObject({
      paused: true,
      nextRun: null,
      lastSuccess: expect.any(String),
    });
    expect(ticks.map(({ error }) => error)).toEqual([null, null]);
    const lake = await testLake({ url: lakeUrl });
    const read = [];
    for (const version of [1, 2, 3])
      read.push((await lake.manifest("questions", { dataset: "synthesized", version })).origin.inputs?.corpus.rows);
    expect([read, (await published()).length]).toEqual([[52, 56, 60], 3]);
    await vi.waitUntil(async () => !(await json("schedule", "list"))[0].running, LONG_WAIT);
    const overlaps = "FROM runs a, runs b WHERE a.id < b.id AND a.updated_at > b.created_at";
    expect(await sql(overlaps)).toEqual([]);
  });

  test("a bad expression changes nothing, and a good one is in its time zone", async () => {
    for (const cron of ["61 2 * * *", "0 2 30 2 *"])
      expect((await run("schedule", "create", "--replace", "--cron", cron)).code).toBe(2);
    expect((await run("schedule", "create", "--cron", "@daily")).stderr).toContain("--replace");
    expect(await json("schedule", "list")).toMatchObject([{ cron: "@every 3s", paused: true }]);
    await json("schedule", "delete", "nightly");
    const made = await json("schedule", "create", "weekly", "--cron", "30 2 * * MON", "--tz", "Asia/Tokyo", "--train");
    expect(made).toMatchObject({ nextRun: expect.stringContaining("T17:30:00"), staleAfterSeconds: 14 * 86_400 });
  });

  test("a backfill runs each past time in turn, and trains only where something has changed", async () => {
    const span = ["--from", "2026-01-01", "--to", "2026-01-14"];
    const ticks = await nextTicks(lakeUrl, "weekly", 2, () => json("schedule", "backfill", "weekly", ...span));
    expect(ticks).toMatchObject([
      { error: null, runs: ["weekly-20260104T173000Z", "weekly-20260104T173000Z-train"] },
      { error: null, runs: ["weekly-20260111T173000Z"] },
    ]);
    expect(await sql("SELECT DISTINCT run_id FROM steps")).toEqual([{ run_id: ticks[0].runs[1] }]);
  });

  test("a firing that cannot read its corpus tells the webhook, as text", async () => {
    user.write("hopsmith.yaml", "corpus: <!channel>.jsonl\n");
    await nextTicks(lakeUrl, "weekly", 1, () => json("schedule", "trigger", "weekly"));
    await noticed({
      event: "failed",
      schedule: "weekly",
      text: expect.stringContaining("&lt;!channel&gt;.jsonl does not exist"),
    });
    expect((await run("schedule", "list")).stdout).toMatch(/weekly last failed: The corpus/);
    expect((await run("doctor")).stdout).toMatch(/FAILED +schedule weekly: The last firing failed: The corpus/);
    user.write("hopsmith.yaml", "corpus: corpus.jsonl\n");
  });

  test("a firing that is missed while the services are down runs once they are up", async () => {
    const due = new Date(Math.ceil(Date.now() / 1000 + 15) * 1000);
    const cron = `${due.getUTCSeconds()} ${due.getUTCMinutes()} ${due.getUTCHours()} * * * *`;
    await json("schedule", "create", "once", "--cron", cron, "--timezone", "UTC");
    await json("down");
    expect((await run("schedule", "list")).stdout).toContain(
      "once will not fire. Temporal is not running in this folder. Start it with: hopsmith up",
    );
    await vi.waitUntil(() => Date.now() > due.getTime() + 1000, LONG_WAIT);
    await json("up");
    const lake = await testLake({ url: lakeUrl });
    const tick = await vi.waitUntil(async () => (await ticksNewestFirst(lake, "once").next()).value, LONG_WAIT);
    expect(tick).toMatchObject({ due: due.toISOString(), error: null });
  });

  test("a schedule that Temporal has lost is named, and put back from the lake", async () => {
    await json("down");
    rmSync(join(user.state, "temporal"), { recursive: true });
    await json("schedule", "resume", "weekly");
    expect(await json("schedule", "list")).toMatchObject([
      { name: "once", trouble: expect.stringContaining("hopsmith schedule resume once") },
      { name: "weekly", trouble: null, nextRun: expect.any(String) },
    ]);
    expect(await listSchedules(await testLake({ url: lakeUrl }))).toHaveLength(2);
    await json("down");
  });
});

describe("with a model that can hang", () => {
  const user = factory({ ...env, TEACHER: "planted-for-the-schedule" });
  const few = { questions: { limit: 4 }, endpoint: { apiKeyEnv: "TEACHER", paid: false } };

  test("a refresh stuck across two firings shows the skips and the last success, and times out", async () => {
    await user.configure("stuck", few);
    const lakeUrl = join(user.folder, "stuck");
    await nextTicks(lakeUrl, "nightly", 1, () =>
      user.json("schedule", "create", "--cron", "@every 2s", "--deadline", "20s", "--stale-after", "15s"),
    );
    const before = user.server.requests.length;
    await user.configure("stuck", { ...few, questions: { limit: 8 } });
    user.interfere = () => ({ text: "", delayMs: 1e6 });
    await vi.waitUntil(() => user.server.requests.length > before && user.server.inFlight > 0, LONG_WAIT);
    const [{ id }] = await user.sql("SELECT id FROM runs WHERE status = 'running'");
    const [{ skipped }] = await user.json("schedule", "list");
    await noticed({ event: "stale", schedule: "nightly" });
    await noticed({
      event: "failed",
      run: id,
      cause: expect.stringContaining("deadline of 20 s"),
      next: `hopsmith resume ${id}`,
    });
    await user.json("schedule", "pause", "nightly");
    const { status, schedule, notes } = await user.json("status", id);
    expect([status, schedule.stale, schedule.skipped >= skipped + 2]).toEqual(["failed", true, true]);
    expect(notes.at(-1)).toMatch(/last success \d+.* ago \(stale\); firings skipped for a run in progress: \d+/);
    await user.json("schedule", "delete", "nightly");
    for (const open of await user.sql("SELECT id FROM runs WHERE status = 'running'"))
      await user.json("cancel", open.id);
  });

  test("a refresh that reaches its spending cap notifies the webhook", async () => {
    await user.configure("capped", {
      ...few,
      endpoint: { paid: true },
      prices: { "local/stand-in": { call: 0.01 } },
      spend: { run: 0.05, month: 9 },
    });
    await user.night("refresh", "--id", "capped");
    await noticed({ event: "cap_reached", run: "capped" });
  });

  test("of two refreshes that race, the one with the older corpus never publishes over the newer", async () => {
    await user.configure("raced", few);
    const sent = user.server.requests.length;
    user.interfere = () => ({ text: "", delayMs: 1e6 });
    await user.json("refresh", "--id", "older", "--detach");
    await vi.waitUntil(() => user.server.requests.length > sent, LONG_WAIT);
    await user.json("pause", "older");
    user.interfere = () => undefined;
    user.writeCorpus(user.documents.map((row) => ({ ...row, text: row.text.replace(/\b1(\d{3})\b/, "2$1") })));
    const [first, second] = await Promise.all(["newer", "twin"].map((id) => user.json("refresh", "--id", id)));
    expect(second.datasets).toEqual(first.datasets);
    const { status, notes } = await user.json("resume", "older");
    expect([status, notes[0]]).toEqual(["completed", expect.stringMatching(/from version 2 of .*read version 1/)]);
    expect(await user.sql("SELECT version, count(*) AS rows FROM questions_versions GROUP BY ALL")).toEqual([
      { version: 1, rows: first.datasets.questions.rows },
    ]);
  });

  test("the key is nowhere in the folder, with Temporal's database, the pid files and the logs", async () => {
    await user.json("down");
    expect(user.server.arrivals[0].headers.authorization).toContain("planted-");
    expect(await filesHolding(user.folder, /planted-/)).toEqual([]);
  });
});
