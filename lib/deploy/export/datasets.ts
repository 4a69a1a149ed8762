// Exports a run's rows, or the lake's latest, for TRL, verl or OpenAI fine-tuning, with a Hugging Face dataset card.

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { BIGINT, type JS, LIST, STRUCT, VARCHAR } from "@duckdb/node-api";
import { compact, countBy, partition } from "es-toolkit/array";
import { sumBy } from "es-toolkit/math";
import { stringify } from "yaml";
import type { PreferenceRow, QuestionRow, RubricRow, SftExampleRow } from "../../../schemas/datasets.ts";
import { InputError } from "../../../schemas/errors.ts";
import { type Message, message } from "../../../schemas/messages.ts";
import { RULE_PAIRS_DATASET, type Settings, SYNTHESIZED } from "../../../schemas/settings.ts";
import type { DatasetRef, DatasetTable, Row } from "../../../schemas/tables.ts";
import { withSystemPrompt } from "../../agent/system-prompt.ts";
import { listedTools } from "../../agent/tool.ts";
import { toChatMessages } from "../../clients/llm/request-format.ts";
import { compileExclusions } from "../../data/ingest/sources/exclusions.ts";
import { type LabelledPair, labelPairs, splitPairs } from "../../data/preferences/pairs.ts";
import { type ExportedTable, withVerdicts } from "../../data/review/derived.ts";
import { Review } from "../../data/review/review.ts";
import { withoutValidation } from "../../data/run-questions.ts";
import { withoutLeaks } from "../../data/splits.ts";
import { withDatabase } from "../../lake/duckdb.ts";
import type { Lake } from "../../lake/lake.ts";
import { type ColumnTypes, encodeParquet } from "../../lake/parquet.ts";
import { toTemplateMessages } from "../../policy/template-messages.ts";
import { OUTPUTS, type Output, outputKey } from "../../runs/outputs.ts";
import { Run } from "../../runs/run.ts";
import { groupsOf } from "../../util/collections.ts";
import { writeFolderAtomically } from "./folder.ts";
import { countLeftOut, describeLeftOut, type LeftOut } from "./left-out.ts";
import { verlAgent, verlInstructions, writeVerlSetup } from "./verl.ts";

interface Splits<T> {
  train: T[];
  test: T[];
}

interface ExportData {
  run: string | null;
  settings: Settings;
  agent: Settings["agent"];
  /** What an agent searches for the questions, or null for the web. */
  corpus: DatasetRef | null;
  sources: (DatasetRef & { table: DatasetTable })[];
  examples: SftExampleRow[];
  /** Ties are left out, because these formats cannot express one. */
  pairs: Splits<LabelledPair>;
  questions: Splits<QuestionRow>;
  /** Only the rubrics that calibration kept. */
  rubrics: RubricRow[];
  /** What the sources hold besides, in any format. */
  leftOut: LeftOut[];
}

interface DataFile {
  /** The Hugging Face dataset config. Files of one config have the same columns. */
  config: string;
  split: keyof Splits<unknown>;
  name: string;
  description: string;
  rows: object[];
  /** The column types, for a Parquet file. A file without them is written as JSON Lines. */
  columns?: ColumnTypes;
}

type Refs = Record<ExportedTable, (DatasetRef | undefined)[]>;

async function refsOfRun(run: Run): Promise<Refs> {
  const published = (output: Output): Promise<DatasetRef | undefined> => run.findResult(outputKey(output));
  const synthesized = run.plan.questions[SYNTHESIZED] ?? (await published("questions"));
  const trainedOn = run.plan.stages.includes("grpo") ? run.settings.grpo.questions : [SYNTHESIZED];
  return {
    questions: [...new Set(trainedOn)].map((name) => (name === SYNTHESIZED ? synthesized : run.plan.questions[name])),
    sft_examples: [await published("mix")],
    preferences: [...run.plan.pairs, await published("pairs")],
    rubrics: [(await published("calibration")) ?? (await published("rubrics"))],
  };
}

/** The latest versions. As in training, rule-labelled pairs are used only if no pairs were imported. */
async function latestRefs(lake: Lake): Promise<Refs> {
  const imported = (await lake.datasets("preferences")).filter((name) => name !== RULE_PAIRS_DATASET);
  const pairSets = imported.length > 0 ? imported : [RULE_PAIRS_DATASET];
  return {
    questions: [await lake.latest("questions", SYNTHESIZED)],
    sft_examples: [await lake.latest("sft_examples", OUTPUTS.mix.dataset)],
    preferences: await Promise.all(pairSets.map((name) => lake.latest("preferences", name))),
    rubrics: [await lake.latest("rubrics", OUTPUTS.calibration.dataset)],
  };
}

/** The run that published the SFT mix. Prompts and tools must be those that its demonstrations were written with. */
async function mixingRun(lake: Lake, { sft_examples: [mix] }: Refs): Promise<Run | undefined> {
  const id = mix && (await lake.manifest("sft_examples", mix)).origin.runId;
  return id ? Run.find(lake, id) : undefined;
}

async function searchedCorpus(lake: Lake, { questions: [ref] }: Refs, run?: Run): Promise<DatasetRef | null> {
  if (run) return run.settings.search.provider === "corpus" ? run.plan.corpus : null;
  const inputs = ref && (await lake.manifest("questions", ref)).origin.inputs;
  return inputs?.results ? null : (inputs?.corpus ?? null);
}

function chooseRubrics(rows: readonly RubricRow[]): { rubrics: RubricRow[]; leftOut: LeftOut[] } {
  const [rubrics, others] = partition(rows, ({ kept, held_out }) => Boolean(kept && !held_out));
  const reasons = countBy(others, ({ held_out, kept, passes }) => {
    if (held_out) return "held_out";
    if (kept === null) return "uncalibrated";
    return passes ? "always_passed" : "never_passed";
  });
  return { rubrics, leftOut: countLeftOut("rubrics", reasons) };
}

function choosePairs(
  rows: readonly PreferenceRow[],
  settings: Settings["preference"],
): Pick<ExportData, "pairs" | "leftOut"> {
  const { kept, rejects } = labelPairs(rows, settings);
  const [tied, decided] = partition(kept, ({ winner }) => winner === "tie");
  const reasons = countBy([...rejects.map(({ reason }) => reason), ...tied.map(() => "tie")], String);
  const duplicate = rows.length - kept.length - rejects.length;
  return {
    pairs: splitPairs(decided, settings.testShare),
    leftOut: countLeftOut("preferences", { ...reasons, duplicate }),
  };
}

async function chooseQuestions(
  rows: readonly QuestionRow[],
  run?: Run,
): Promise<Pick<ExportData, "questions" | "leftOut">> {
  const gradable = rows.filter(({ answer }) => answer !== "");
  const [inTraining, inTest] = partition(gradable, ({ split }) => split === "train");
  const originals = inTest.filter(({ format }) => format === null);
  const train = run?.plan.stages.includes("grpo") ? await withoutValidation(run, inTraining) : inTraining;
  const test = withoutLeaks(originals, inTraining);
  const leftOut = countLeftOut("questions", {
    no_short_answer: rows.length - gradable.length,
    validation: inTraining.length - train.length,
    test_format_copy: inTest.length - originals.length,
    test_in_training: originals.length - test.length,
  });
  return { questions: { train, test }, leftOut };
}

/** A run's own settings override `settings`, except that the current exclusions and verdicts always apply. */
export async function loadExportData(lake: Lake, run: Run | undefined, settings: Settings): Promise<ExportData> {
  const { preference } = run?.settings ?? settings;
  const refs = await (run ? refsOfRun(run) : latestRefs(lake));
  const { agent } = (run ?? (await mixingRun(lake, refs)))?.settings ?? settings;
  const sources: ExportData["sources"] = [];
  const exclusions = compileExclusions(settings.source);
  const review = await Review.read(lake);
  const reviewedOut: LeftOut[] = [];
  async function read<T extends keyof Refs>(table: T): Promise<Row<T>[]> {
    const found = compact(refs[table]);
    sources.push(...found.map((ref) => ({ ...ref, table })));
    const versions = await Promise.all(found.map((ref) => withVerdicts(lake, review, table, ref)));
    reviewedOut.push(...countLeftOut(table, { reviewed: sumBy(versions, ({ removed }) => removed) }));
    const rows = versions.flatMap((version) => version.rows);
    const excluded = rows.find((row) => exclusions.matchRow(row) !== undefined);
    if (!excluded) return rows;
    throw new InputError(
      `${table}/${excluded.dataset} has rows that source.excludeText excludes. Import it again, or run refresh, and export the latest versions.`,
    );
  }
  const chosen = [
    await chooseQuestions(await read("questions"), run),
    choosePairs(await read("preferences"), preference),
    chooseRubrics(await read("rubrics")),
  ] as const;
  const [{ questions }, { pairs }, { rubrics }] = chosen;
  const examples = await read("sft_examples");
  const leftOut = [...chosen.flatMap((part) => part.leftOut), ...reviewedOut];
  return {
    run: run?.id ?? null,
    settings: { ...(run?.settings ?? settings), source: settings.source },
    agent,
    corpus: await searchedCorpus(lake, refs, run),
    sources,
    examples,
    pairs,
    questions,
    rubrics,
    leftOut,
  };
}

function splitFiles<T>(
  config: string,
  description: string,
  splits: Partial<Splits<T>>,
  shape: (row: T, index: number) => object,
): DataFile[] {
  return (["train", "test"] as const).map((split) => ({
    config,
    split,
    name: `${config}${split === "test" ? "-test" : ""}.jsonl`,
    description,
    rows: (splits[split] ?? []).map(shape),
  }));
}

function chosenAndRejected({ winner, response_a, response_b }: LabelledPair): object[][] {
  const replies = winner === "a" ? [response_a, response_b] : [response_b, response_a];
  return replies.map((content) => [{ role: "assistant", content }]);
}

const promptOf = (messages: Message[], agent: Settings["agent"]): object[] =>
  toTemplateMessages(withSystemPrompt(messages, agent));

const answersOf = ({ answer, aliases }: QuestionRow): string[] => [answer, ...aliases];

function trl({ examples, pairs, questions, rubrics, agent }: ExportData): DataFile[] {
  const pairColumns = "`prompt`, `chosen` and `rejected`, for `DPOTrainer` and `RewardTrainer`";
  return [
    ...splitFiles("sft", "`messages` and `tools`, for `SFTTrainer`", { train: examples }, ({ messages }) => ({
      messages: toTemplateMessages(messages),
      tools: listedTools(agent.format),
    })),
    ...splitFiles("preference", pairColumns, pairs, (pair) => {
      const [chosen, rejected] = chosenAndRejected(pair);
      return { prompt: toTemplateMessages(pair.messages), chosen, rejected };
    }),
    ...splitFiles("prompts", "`prompt`, `answers`, `items`, `split` and `id`, for `GRPOTrainer`", questions, (row) => ({
      prompt: promptOf([message("user", row.question)], agent),
      answers: answersOf(row),
      items: row.items ?? [],
      split: row.split,
      id: row.id,
    })),
    ...splitFiles("rubrics", "`prompt`, `criteria` and `id`: calibrated chat prompts", { train: rubrics }, (row) => ({
      prompt: promptOf(row.messages, agent),
      criteria: row.criteria.map(({ text }) => text),
      id: row.id,
    })),
  ];
}

const VERL_COLUMNS: ColumnTypes = {
  data_source: VARCHAR,
  agent_name: VARCHAR,
  prompt: LIST(STRUCT({ role: VARCHAR, content: VARCHAR })),
  ability: VARCHAR,
  reward_model: STRUCT({ style: VARCHAR, ground_truth: STRUCT({ target: LIST(VARCHAR), items: LIST(VARCHAR) }) }),
  extra_info: STRUCT({ split: VARCHAR, index: BIGINT, id: VARCHAR, question: VARCHAR }),
};

function verl(data: ExportData): DataFile[] {
  const shaped = splitFiles("default", "Questions with their answers, for RL", data.questions, (row, index) => ({
    data_source: `hopsmith/${row.dataset}`,
    agent_name: "tool_agent",
    prompt: promptOf([message("user", row.question)], data.agent),
    ability: "fact-reasoning",
    reward_model: { style: "rule", ground_truth: { target: answersOf(row), items: row.items ?? [] } },
    extra_info: { split: row.split, index, id: row.id, question: row.question },
  }));
  return shaped.map((file) => ({ ...file, name: `${file.split}.parquet`, columns: VERL_COLUMNS }));
}

function openai({ examples, pairs, agent }: ExportData): DataFile[] {
  return [
    ...splitFiles("sft", "`messages` and `tools`, for supervised fine-tuning", { train: examples }, ({ messages }) => ({
      messages: toChatMessages(messages),
      tools: listedTools(agent.format),
    })),
    ...splitFiles("preference", "`input`, `preferred_output` and `non_preferred_output`, for DPO", pairs, (pair) => {
      const [preferred_output, non_preferred_output] = chosenAndRejected(pair);
      return { input: { messages: toChatMessages(pair.messages) }, preferred_output, non_preferred_output };
    }),
  ];
}

const DATASET_FORMATS = { trl, verl, openai };
export type DatasetFormat = keyof typeof DATASET_FORMATS;

const FORMAT_LABELS: Record<DatasetFormat, string> = { trl: "TRL", verl: "verl", openai: "OpenAI fine-tuning" };

const TABLES_WITHOUT_FILE: Record<DatasetFormat, ExportedTable[]> = {
  trl: [],
  verl: ["sft_examples", "preferences", "rubrics"],
  openai: ["questions", "rubrics"],
};

/** With the rows that are written, these counts add up to the rows of the sources. */
export function leftOutOf(format: DatasetFormat, data: ExportData): LeftOut[] {
  const { questions, examples, pairs, rubrics, leftOut } = data;
  const chosen = {
    questions: questions.train.length + questions.test.length,
    sft_examples: examples.length,
    preferences: pairs.train.length + pairs.test.length,
    rubrics: rubrics.length,
  };
  const missing = TABLES_WITHOUT_FILE[format];
  const all = (table: ExportedTable): number =>
    chosen[table] + sumBy(leftOut, (one) => (one.table === table ? one.rows : 0));
  return [
    ...leftOut.filter(({ table }) => !missing.includes(table)),
    ...missing.flatMap((table) => countLeftOut(table, { not_in_format: all(table) })),
  ];
}

/** A Markdown code span, without the characters that could break out of it or of a table cell. */
const code = (text: string): string => `\`${text.replace(/[`|\p{Cc}]/gu, " ")}\``;

const bullets = (items: readonly string[]): string => items.map((item) => `- ${item}`).join("\n");

/** The README.md, whose front matter maps files to splits for `datasets`. */
async function datasetCard(lake: Lake, format: DatasetFormat, files: DataFile[], data: ExportData): Promise<string> {
  const manifests = await Promise.all(data.sources.map((ref) => lake.manifest(ref.table, ref)));
  const quoted = manifests.flatMap(({ origin: { inputs } }) => inputs?.results ?? inputs?.corpus ?? []);
  const corpora = quoted.map(({ dataset, version }) => code(`documents/${dataset}@${version}`));
  const sources = data.sources.map((ref) => `${code(`${ref.table}/${ref.dataset}@${ref.version}`)}, ${ref.rows} rows`);
  const configs = groupsOf(files, ({ config }) => config).map((group) => ({
    config_name: group[0].config,
    data_files: group.map(({ split, name }) => ({ split, path: name })),
  }));
  const { questions, examples, pairs, agent } = data;
  const teachers = new Set([...questions.train, ...examples].flatMap(({ teacher }) => teacher ?? []));
  const hasRulePairs =
    files.some(({ config }) => config === "preference") && pairs.train.some(({ rule }) => rule !== null);
  const notes = [
    teachers.size > 0 &&
      `Questions and demonstrations were made and checked by ${[...teachers].map(code).join(", ")}. People took no part, unless a reviewer has edited a row.`,
    hasRulePairs &&
      "The pairs of `rules` are labelled by code, and tell good form from bad, not a right answer from a wrong one.",
    "The question splits share no quote. Pairs are split by their prompt.",
    `Prompts allow ${agent.budget} tool calls. A result is \`[web:N] TITLE: TEXT\`, and a search shows ${agent.results}, ${agent.snippetWords === null ? "each a whole passage" : `of ${agent.snippetWords} words each`}.`,
    "A reply is right when its last `Answer:` line equals one of the answers, or lists all of the `items` where there are any. `hopsmith reward` computes the whole reward.",
    "The rows quote their sources, whose licences apply. Add a `license` to this card before you share it.",
  ];
  return `---
${stringify({ pretty_name: `hopsmith data for ${FORMAT_LABELS[format]}`, task_categories: ["question-answering"], tags: ["synthetic", "hopsmith"], configs })}---

# Search-agent training data for ${FORMAT_LABELS[format]}

Exported by hopsmith from ${data.run === null ? "the latest versions in its lake" : `the run ${code(data.run)}`}.

| File | Rows | Holds |
| - | - | - |
${files.map(({ name, rows, description }) => `| ${code(name)} | ${rows.length} | ${description} |`).join("\n")}

${format === "verl" ? verlInstructions(data) : ""}## Sources

${bullets([...new Set(corpora), ...sources])}

## Left out

${bullets(leftOutOf(format, data).map(describeLeftOut)) || "Nothing."}

## Method and limits

${bullets(compact(notes))}
`;
}

async function contentOf({ rows, columns }: DataFile): Promise<Uint8Array | string[]> {
  if (!columns) return rows.map((row) => `${JSON.stringify(row)}\n`);
  return withDatabase((connection) => encodeParquet(connection, columns, rows as Record<string, JS>[]));
}

/** Returns each file's row count. A file that would be empty is not written. */
export async function exportDatasets(
  lake: Lake,
  format: DatasetFormat,
  loaded: ExportData,
  folder: string,
  project = ".",
): Promise<Record<string, number>> {
  const data = format === "verl" ? { ...loaded, agent: verlAgent(loaded.agent) } : loaded;
  const files = DATASET_FORMATS[format](data).filter(({ rows }) => rows.length > 0);
  if (files.length === 0)
    throw new InputError(
      `${data.run === null ? "The lake" : `The run ${data.run}`} has no data for ${format}. Make some with \`hopsmith refresh\`.` +
        leftOutOf(format, data)
          .map((one) => ` Left out ${describeLeftOut(one)}`)
          .join(""),
    );
  await writeFolderAtomically(folder, async (staging) => {
    for (const file of files) await writeFile(join(staging, file.name), await contentOf(file));
    if (format === "verl") await writeVerlSetup(lake, data, staging, project);
    await writeFile(join(staging, "README.md"), await datasetCard(lake, format, files, data));
  });
  return Object.fromEntries(files.map(({ name, rows }) => [name, rows.length]));
}
