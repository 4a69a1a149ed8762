// What each release has stored must open whole in this one.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { DefaultLogger, Runtime, Worker } from "@temporalio/worker";
import { describe, expect, test } from "vitest";
import { withSystemPrompt } from "../../lib/agent/system-prompt.ts";
import { indexTensors } from "../../lib/engine/model/safetensors.ts";
import { queryLake } from "../../lib/lake/query.ts";
import { checkpointOf } from "../../lib/runs/outputs.ts";
import { Run } from "../../lib/runs/run.ts";
import { testLake } from "../lake/fixtures.ts";
import { project } from "../support/project.ts";

const ARCHIVES = fileURLToPath(new URL("../fixtures/released/", import.meta.url));
const workflowBundle = { codePath: fileURLToPath(new URL("../../dist/workflow-bundle.js", import.meta.url)) };
Runtime.install({ logger: new DefaultLogger("ERROR") });

describe.each(readdirSync(ARCHIVES))("%s", (archive) => {
  const { folder, state, json, run } = project();
  execFileSync("tar", ["--extract", "--file", join(ARCHIVES, archive), "--directory", folder]);
  const read = (name: string) => JSON.parse(readFileSync(join(folder, name), "utf8"));

  test("its workflow histories replay", async () => {
    const histories = readdirSync(join(folder, "histories")).map((name) => read(`histories/${name}`));
    const types = histories.map(
      ({ history }) => history.events[0].workflowExecutionStartedEventAttributes.workflowType.name,
    );
    expect(types).toEqual(
      expect.arrayContaining(["pipeline", "grpoEpoch", "evaluate", "scheduledRun", "watchFreshness"]),
    );
    const errors = [];
    for await (const { error } of Worker.runReplayHistories({ workflowBundle }, histories)) errors.push(error);
    expect(errors).toEqual(histories.map(() => undefined));
  });

  test("every view has the rows that it had, in the columns that it had", async () => {
    const lake = await testLake({}, state);
    for (const [name, rows] of Object.entries<object[]>(read("views.json"))) {
      const columns = rows.length > 0 ? Object.keys(rows[0]).map((column) => `"${column}"`) : "*";
      // A struct may have gained fields, as a row may have gained columns.
      const fields = new Set<string>();
      JSON.stringify(rows, (field, value) => fields.add(field) && value);
      // A new field is null in old rows, and may share its name with an old column.
      const withoutNulls = (row: object) => JSON.parse(JSON.stringify(row, (_, value) => value ?? undefined));
      const sorted = (listed: object[]) => listed.map((row) => JSON.stringify(withoutNulls(row), [...fields])).sort();
      expect(sorted((await queryLake(lake, `SELECT ${columns} FROM ${name}`)).rows), name).toEqual(sorted(rows));
    }
  });

  test("its questions are chains, with their quotes as evidence", async () => {
    const { rows } = await queryLake(await testLake({}, state), "FROM questions WHERE dataset = 'synthesized'");
    expect(rows.length).toBeGreaterThan(0);
    for (const { kind, evidence, chain } of rows)
      expect([kind, evidence]).toEqual(["chain", chain.map(({ quote, document_id }) => ({ quote, document_id }))]);
  });

  test("its runs keep the prompt, the tool, the view and the precision that they were trained with", async () => {
    const run = await Run.open(await testLake({}, state), "whole");
    const { agent } = run.settings;
    expect(agent).toMatchObject({ format: "legacy", results: 3, snippetWords: 20 });
    expect(run.settings.engine).toMatchObject({ precision: "exact", sampler: "fast" });
    const [{ messages }] = await run.lake.records("rollouts", run.id);
    expect(messages[0]).toEqual({ ...withSystemPrompt([], agent)[0], sources: null, reasoning: null });
  });

  test("its schedule and its failure are read", async () => {
    expect(await json("schedule", "list")).toMatchObject([{ name: "nightly", lastSuccess: expect.any(String) }]);
    expect((await json("status", "failed")).failure).toMatchObject({ activity: "publishQuestions" });
  });

  test("after gc has cut it down, its paused run completes, and its finished model answers", async () => {
    const { files } = await json("gc", "--min-age", "0s", "--set", "checkpoints.keepDays=0");
    expect(new Set(files.filter(({ reason }) => reason === "expired").map(({ key }) => key.split("/")[1]))).toEqual(
      new Set(["whole"]),
    );
    expect((await json("resume", "paused")).evals).toHaveLength(5);
    expect((await run("ask", "Who?", "--run", "whole")).code).toBe(0);
  });

  test("a checkpoint or a run's file in a newer format is refused by name", async () => {
    const lake = await testLake({}, state);
    const file = await lake.store.localPath((await checkpointOf(await Run.open(lake, "whole"), "sft")).weights);
    writeFileSync(file, readFileSync(file, "latin1").replace(/(?<="hopsmith_format":")\d/, "9"), "latin1");
    expect(() => indexTensors([file])).toThrow(/weights\.safetensors has format 9.*upgrade hopsmith/);
    await lake.store.put("runs/whole/done/models/sft.json", JSON.stringify({ formatVersion: 9, value: {} }));
    for (const command of [["status", "whole"], ["gc"]])
      expect(await run(...command)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("models/sft.json has format 9"),
      });
  });
});
