// `npm run bench -- export --verl` runs the export in verl. These tests need no Python.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { readCorpus } from "../../../lib/data/ingest/corpus.ts";
import { exportDatasets, loadExportData } from "../../../lib/deploy/export/datasets.ts";
import { Settings } from "../../../schemas/settings.ts";
import { question, scratchFolder, testLake } from "../../lake/fixtures.ts";

const KILN = {
  id: "kiln",
  title: 'The "Quillon"',
  text: "A kiln.\nIt is hot.",
  section: "Use",
  url: "https://a.example/",
};
const DOCUMENTS = [KILN, { id: "pay", title: "Salaries", text: "Private." }].map((row) => ({
  ...row,
  dataset: "notes",
}));

async function exported(settings: object, searched: "corpus" | "results" = "corpus"): Promise<string> {
  const [lake, folder] = [await testLake(), join(scratchFolder(), "an export")];
  const ref = await lake.publish("documents", "notes", [await lake.writePart("documents", DOCUMENTS)], { runId: null });
  const part = await lake.writePart("questions", [
    question("a", { split: "train" }),
    question("b", { split: "train" }),
  ]);
  await lake.publish("questions", "synthesized", [part], { runId: null, inputs: { [searched]: ref } });
  await exportDatasets(
    lake,
    "verl",
    await loadExportData(lake, undefined, Settings.parse(settings)),
    folder,
    "/project",
  );
  return folder;
}

test("the corpus reads back as it was, without what is now excluded, and a small view gives way to the full one", async () => {
  const folder = await exported({ source: { exclude: ["pay"] }, agent: { format: "compact", results: 1, budget: 3 } });
  expect((await readCorpus(join(folder, "corpus.jsonl"), { dataset: "again" })).rows).toMatchObject([KILN]);
  const yaml = (name: string) => parse(readFileSync(join(folder, name), "utf8"));
  expect(Settings.parse(yaml("hopsmith.yaml")).corpus).toBe("corpus.jsonl");
  expect(yaml("tools.yaml").tools[0].config).toMatchObject({ results: 10, budget: 3 });
});

test("a model's folder is named by its whole path, and the reward is told if prompts open a thought", async () => {
  const search = { retriever: "hybrid", embeddings: { local: "./embedder" } };
  const [folder, programs] = [await exported({ policy: "./models/Qwen3-4B", search }), scratchFolder()];
  expect(parse(readFileSync(join(folder, "hopsmith.yaml"), "utf8")).search.embeddings.local).toBe("/project/embedder");
  const python = '#!/bin/sh\nif [ "$1" = -m ]; then printf "%s\\n" "$@"; else echo hermes yes; fi\n';
  writeFileSync(join(programs, "python3"), python, { mode: 0o755 });
  const env = { PATH: `${programs}:${process.env.PATH}`, GPUS: "2" };
  const printed = execFileSync("bash", [join(folder, "train.sh")], { env, encoding: "utf8" });
  expect(printed).toContain("model.path='/project/models/Qwen3-4B'\n");
  expect(printed).toContain("multi_turn.format=hermes\n");
  expect(printed).toContain("env_vars.HOPSMITH_PROMPT_OPENS_THOUGHT='yes'\n");
});

test("for questions from the web there is no corpus, and the launch script passes a policy's name on as text", async () => {
  const policy = "/models/$(echo x) `y`/Qwen3-4B";
  const [folder, programs] = [await exported({ policy }, "results"), scratchFolder()];
  expect(readdirSync(folder)).not.toContain("corpus.jsonl");
  writeFileSync(join(programs, "python3"), '#!/bin/sh\nprintf "%s\\n" "$@"\n', { mode: 0o755 });
  const env = { PATH: `${programs}:${process.env.PATH}`, GPUS: "2" };
  const printed = execFileSync("bash", [join(folder, "train.sh"), "trainer.nnodes=2"], { env, encoding: "utf8" });
  expect(printed.split("\n")).toEqual(
    expect.arrayContaining([
      `actor_rollout_ref.model.path='${policy}'`,
      `data.val_files='${folder}/train.parquet'`,
      "data.train_batch_size=2",
      "trainer.nnodes=2",
    ]),
  );
});
