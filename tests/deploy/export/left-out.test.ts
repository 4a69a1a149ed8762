import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { exportDatasets, leftOutOf, loadExportData } from "../../../lib/deploy/export/datasets.ts";
import { Settings } from "../../../schemas/settings.ts";
import { prompt, writeRubrics } from "../../data/rubrics/fixtures.ts";
import { question, refusal, scratchFolder, testLake } from "../../lake/fixtures.ts";

test("an export counts the rows that it leaves out, by reason, in its card too", async () => {
  const lake = await testLake();
  const publish = async (table, dataset: string, rows: object[]) =>
    lake.publish(table, dataset, [await lake.writePart(table, rows)], { runId: null });
  const [rubric] = (await writeRubrics([prompt("Greet me in all caps.")])).kept;
  const calibrations = [{}, {}, { kept: true }, { kept: true, held_out: true }, { kept: false, passes: 0 }];
  await publish(
    "rubrics",
    "rubrics",
    calibrations.map((fields, id) => ({ ...rubric, id: `${id}`, ...fields })),
  );
  await publish("questions", "synthesized", [
    question("kept", { split: "train" }),
    question("why", { split: "train", kind: "explain", answer: "" }),
    question("copy", { split: "test", format: "table" }),
  ]);
  const data = await loadExportData(lake, undefined, Settings.parse({}));
  const lines = (format) => leftOutOf(format, data).map(({ rows, table, reason }) => `${rows} ${table} ${reason}`);
  const questions = ["1 questions no_short_answer", "1 questions test_format_copy"];
  expect(lines("trl")).toEqual([
    ...questions,
    "2 rubrics uncalibrated",
    "1 rubrics held_out",
    "1 rubrics never_passed",
  ]);
  expect(lines("verl")).toEqual([...questions, "5 rubrics not_in_format"]);

  const folder = join(scratchFolder(), "out");
  expect(await exportDatasets(lake, "trl", data, folder)).toEqual({ "prompts.jsonl": 1, "rubrics.jsonl": 1 });
  expect(readFileSync(join(folder, "README.md"), "utf8")).toMatch(
    /## Left out.*2 rows of rubrics .*rubrics\.calibrateWith/s,
  );
  expect(await refusal(exportDatasets(lake, "openai", data, `${folder}-2`))).toContain("Left out 3 rows of questions");
});
