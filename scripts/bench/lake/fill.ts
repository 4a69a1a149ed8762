// Fills a lake with a long run's synthetic records, and the data that such a run would have.
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { type DuckDBConnection, quotedString } from "@duckdb/node-api";
import { range } from "es-toolkit/math";
import { sha256 } from "../../../lib/engine/engine.ts";
import { openCorpus } from "../../../lib/lake/corpus.ts";
import { withDatabase } from "../../../lib/lake/duckdb.ts";
import type { Lake } from "../../../lib/lake/lake.ts";
import { partKey } from "../../../lib/lake/layout.ts";
import { columnsOf, selectEmpty } from "../../../lib/lake/parquet.ts";
import { mapConcurrently } from "../../../lib/lake/store.ts";
import { outputKey } from "../../../lib/runs/outputs.ts";
import { openIndex } from "../../../lib/search/lake-index.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import { DocumentRow } from "../../../schemas/datasets.ts";
import type { DatasetRef, DatasetTable, Part, RecordTable, Table } from "../../../schemas/tables.ts";
import { createFixtureRun } from "../export/fixtures.ts";

export const [STEPS, ROLLOUTS_PER_STEP] = [2000, 500];
/** The run that has the rollouts, and one with as many steps to compare it with. */
export const [RUN, OTHER_RUN] = ["long", "other"];
export const ROWS = { documents: 20_000, questions: 100_000, rubrics: 10_000, sft_examples: 10_000, rejects: 100_000 };
const GROUP_SIZE = 10;
const STEPS_PER_BATCH = 100;

/** Each group has its own question and results, as text that compresses less well than prose. */
const MACROS = `
  CREATE MACRO chance(key) AS hash(key) % 10000 / 10000;
  CREATE MACRO prose(key, words) AS left(repeat(md5(key || 'a') || ' ' || sha256(key || 'b') || ' ' || sha256(key), 4), 6 * words);
  CREATE MACRO turn(role, content, calls) AS {role: role, content: content, tool_calls: calls};
  CREATE MACRO searching(key) AS [
    turn('assistant', '', [{name: 'search_web', arguments: '{"query": "' || prose(key, 6) || '"}'}]),
    turn('tool', '[web:1] ' || prose(key || 'results', 66), [])];`;

function rolloutsOf(first: number): string {
  return `SELECT left(md5(step || '/' || place), 16) AS id, '${RUN}' AS run_id, 'grpo' AS stage, step,
      left(md5(step || 'g' || place // ${GROUP_SIZE}), 16) AS group_id, 'question' AS kind, 'q' || ((step - 1) * ${ROLLOUTS_PER_STEP / GROUP_SIZE} + place // ${GROUP_SIZE}) AS prompt_id,
      place % ${GROUP_SIZE} AS sample, (chance(id) < 0.2 + 0.6 * step / ${STEPS})::INT AS base,
      [turn('system', 'You may search at most 5 times.', []), turn('user', prose(group_id, 24), [])]
        || searching(group_id) || searching(id) || [turn('assistant', 'Answer: ' || prose(id, 3), [])] AS messages,
      'replied' AS ending, 2 AS tool_calls, 0 AS refused_calls, 0 AS tool_failures, 0 AS bad_calls,
      (20 + 40 * chance(id || 'l'))::INT AS length, 40 AS reference_length, chance(id || 'p') AS preference,
      2.0 * (1 - base) AS tool_penalty, chance(id || 'n') AS length_penalty,
      base * preference - 0.1 * tool_penalty - 0.1 * length_penalty AS reward, reward - 0.3 AS advantage
    FROM range(${first}, ${first + STEPS_PER_BATCH}) AS steps(step), range(${ROLLOUTS_PER_STEP}) AS places(place)
    ORDER BY step, place`;
}

const STEP_OF_ROLLOUTS = `SELECT run_id, stage, step, -avg(advantage) AS loss, 1 + chance(step) AS grad_norm, 1e-4 AS learning_rate,
    false AS skipped, sum(length)::BIGINT AS tokens, sha256(step::VARCHAR) AS weights_sha256, avg(reward) AS reward,
    avg(base) AS question_base, chance(-step) AS rubric_base, avg(preference) AS preference, avg(tool_calls) AS tool_calls,
    avg(length) AS length, avg(tool_penalty) AS tool_penalty, avg(length_penalty) AS length_penalty,
    chance(step + 0.5) / 1000 AS kl, 0.1 AS zero_advantage_share
  FROM rollouts GROUP BY run_id, stage, step`;

const numbered = (table: keyof typeof ROWS, columns: string): string =>
  `SELECT ${columns} FROM range(${ROWS[table]}) AS numbers(n)`;
const DOCUMENTS = numbered(
  "documents",
  "'d' || n AS id, 'manuals' AS dataset, prose('t' || n, 4) AS title, prose('d' || n, 80) AS text",
);
const QUESTIONS = numbered(
  "questions",
  `'q' || n AS id, 'synthesized' AS dataset, prose(id, 24) AS question, prose(id || 'a', 3) AS answer, [] AS aliases,
    1 AS hops, 'train' AS split, [] AS chain, if(n % 1000 = 0, 'comparison', 'lookup') AS kind,
    [{quote: prose('d' || n % ${ROWS.documents}, 12), document_id: 'd' || n % ${ROWS.documents}}] AS evidence`,
);
const RUBRICS = numbered(
  "rubrics",
  `'r' || n AS id, 'rubrics' AS dataset, id AS prompt_id, [turn('user', prose(id, 24), [])] AS messages,
    prose(id || 'r', 40) AS reference, [{text: prose(id || 'c', 10), source: 'user', 'check': NULL}] AS criteria, 'model' AS teacher`,
);
const EXAMPLES = numbered(
  "sft_examples",
  `'s' || n AS id, 'sft' AS dataset, 'trajectory' AS kind, 'q' || n AS source_id, 1 AS tool_calls, 'model' AS teacher,
    [turn('user', prose(source_id, 24), [])] || searching(id) || [turn('assistant', prose(id, 20), [])] AS messages`,
);
const REJECTS = numbered(
  "rejects",
  `'${RUN}' AS run_id, 'verify' AS stage, 'reason_' || n % 20 AS reason, to_json({question: prose('x' || n, 24)}) AS item`,
);
const GUARDRAIL = `SELECT '${RUN}' AS run_id, 'grpo' AS model, 'language' AS guardrail, 'language_mismatch' AS measure, 1 AS n, 0 AS value`;

/** Writes one Parquet part for each value of `partOf`, as a run does for each step or batch. */
async function writeParts(
  lake: Lake,
  duckdb: DuckDBConnection,
  table: Table,
  rows: string,
  partOf: string,
): Promise<Part[]> {
  await duckdb.run(`
    CREATE OR REPLACE TABLE ${table} AS ${selectEmpty(columnsOf(table))};
    INSERT INTO ${table} BY NAME ${rows};`);
  const counts = (
    await duckdb.runAndReadAll(`SELECT ${partOf} AS part, count(*) FROM ${table} GROUP BY ALL`)
  ).getRows();
  return withTempDir(async (folder) => {
    const options = "FORMAT parquet, COMPRESSION zstd, PARTITION_BY part";
    await duckdb.run(`COPY (SELECT *, ${partOf} AS part FROM ${table}) TO ${quotedString(folder)} (${options})`);
    return mapConcurrently(counts, async ([part, count]) => {
      const files = await readdir(join(folder, `part=${part}`));
      if (files.length !== 1) throw new Error(`A part of ${table} was written in several files.`);
      const bytes = await readFile(join(folder, `part=${part}`, files[0]));
      const key = partKey(table, sha256(bytes));
      await lake.store.put(key, bytes);
      return { key, rows: Number(count) };
    });
  });
}

export function fillLake(lake: Lake): Promise<void> {
  return withDatabase(async (duckdb) => {
    async function append(table: RecordTable, run: string, rows: string, partOf: string): Promise<void> {
      await mapConcurrently(await writeParts(lake, duckdb, table, rows, partOf), (part) =>
        lake.append(table, run, part),
      );
    }
    await duckdb.run(MACROS);
    const passages = (await duckdb.runAndReadAll(DOCUMENTS)).getRowObjectsJS().map((row) => DocumentRow.parse(row));
    const corpus = await lake.publish("documents", "manuals", [await lake.writePart("documents", passages)], {
      runId: null,
    });
    await openIndex(lake, await openCorpus(lake, corpus));
    const publish = async (table: DatasetTable, dataset: string, rows: string): Promise<DatasetRef> =>
      lake.publish(table, dataset, await writeParts(lake, duckdb, table, rows, "0"), {
        runId: RUN,
        inputs: { corpus },
      });
    const questions = await publish("questions", "synthesized", QUESTIONS);
    await publish("rubrics", "rubrics", RUBRICS);
    await publish("sft_examples", "sft", EXAMPLES);
    await createFixtureRun(lake, {
      id: OTHER_RUN,
      settings: { seed: 1 },
      corpus,
      questions: { synthesized: questions },
    });
    const run = await createFixtureRun(lake, {
      id: RUN,
      settings: {},
      corpus,
      stages: ["questions", "grpo", "evaluation"],
    });
    await run.once(outputKey("questions"), async () => ({ result: questions }));
    await append("rejects", RUN, REJECTS, "rowid // 500");
    await append("guardrails", RUN, GUARDRAIL, "0");
    for (const first of range(1, STEPS, STEPS_PER_BATCH)) {
      await append("rollouts", RUN, rolloutsOf(first), "step");
      await append("steps", RUN, STEP_OF_ROLLOUTS, "step");
      await append(
        "steps",
        OTHER_RUN,
        `SELECT * REPLACE ('${OTHER_RUN}' AS run_id, reward / 2 AS reward) FROM (${STEP_OF_ROLLOUTS})`,
        "step",
      );
    }
  });
}
