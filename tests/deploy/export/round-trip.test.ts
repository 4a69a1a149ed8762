import { join } from "node:path";
import { expect, test } from "vitest";
import { systemPrompt } from "../../../lib/agent/system-prompt.ts";
import { searchCall } from "../../../lib/agent/tool.ts";
import { readPrompts, readSftExamples } from "../../../lib/data/ingest/chat.ts";
import { readPreferences } from "../../../lib/data/ingest/preferences.ts";
import { readQuestions } from "../../../lib/data/ingest/questions.ts";
import { type DatasetFormat, exportDatasets, type loadExportData } from "../../../lib/deploy/export/datasets.ts";
import { message } from "../../../schemas/messages.ts";
import { Settings } from "../../../schemas/settings.ts";
import { question, scratchFolder, testLake } from "../../lake/fixtures.ts";

const { agent } = Settings.parse({});
const asked = [message("user", "Where is Bern?")];
const made = { dataset: "mine", teacher: "import", prompt_hash: null };
const episode = [
  ...asked,
  message("assistant", "", [{ ...searchCall("Bern"), arguments: '{"query":"Bern"}' }]),
  message("tool", "[web:1] Bern: A city in Switzerland."),
  message("assistant", "Answer: Switzerland"),
];
const replies = { messages: asked, response_a: "Switzerland.", response_b: "No." };
const pair = {
  ...replies,
  id: "p",
  dataset: "mine",
  prompt_id: "p",
  votes_a: 1,
  votes_b: 0,
  votes_tie: 0,
  rule: null,
  label: 1,
  winner: "a" as const,
};
const questionsIn = (split: "train" | "test") => [
  question(`${split}-aliases`, {
    split,
    question: "What are the Low Countries also called?",
    answer: "Benelux",
    aliases: ["the Netherlands"],
  }),
  question(`${split}-items`, { split, answer: "Paris, Texas, Oslo", items: ["Paris, Texas", "Oslo"] }),
  question(`${split}-list-as-text`, { split, answer: "['a', 'b']" }),
];

const data: Awaited<ReturnType<typeof loadExportData>> = {
  run: null,
  settings: Settings.parse({}),
  corpus: null,
  agent,
  sources: [],
  leftOut: [],
  examples: [
    {
      ...made,
      id: "e",
      kind: "trajectory",
      source_id: "q",
      messages: episode,
      tool_calls: 1,
      behaviour: null,
      tool_choice: null,
    },
  ],
  pairs: { train: [pair], test: [pair] },
  questions: { train: questionsIn("train"), test: questionsIn("test") },
  rubrics: [
    {
      ...made,
      id: "r",
      prompt_id: "p",
      messages: asked,
      reference: null,
      criteria: [],
      passes: 1,
      kept: true,
      calibrated_on: null,
    },
  ],
};

/** What the file gives when it is imported, and what it was made from. */
async function reimport(name: string, path: string): Promise<[object[], object[]]> {
  const options = { dataset: "qa" };
  if (name.startsWith("sft")) return [(await readSftExamples(path, options)).rows, [{ messages: episode }]];
  if (name.startsWith("preference")) return [(await readPreferences(path, options)).rows, [{ ...replies, votes_a: 1 }]];
  if (name.startsWith("rubrics"))
    return [
      (await readPrompts(path, options)).rows,
      [{ id: "r", messages: [message("system", systemPrompt(agent.budget)), ...asked] }],
    ];
  const split = name.includes("test") ? "test" : "train";
  // This share would put every row in the other split, if the file did not give its own.
  const { rows } = await readQuestions(path, { ...options, testShare: Number(split === "train") });
  // The reader leaves out the columns that the lake stores as null.
  return [rows.map((row) => ({ supporting_titles: null, qrels: null, ...row })), questionsIn(split)];
}

test.each(Object.entries({ trl: 6, verl: 2, openai: 3 } satisfies Record<DatasetFormat, number>))(
  "every file of the %s export can be imported again",
  async (format, count) => {
    const folder = join(scratchFolder(), "out");
    const names = Object.keys(await exportDatasets(await testLake(), format as DatasetFormat, data, folder));
    expect(names).toHaveLength(count);
    for (const name of names) {
      const [imported, exported] = await reimport(name, join(folder, name));
      expect(imported, name).toMatchObject(exported);
    }
  },
);
