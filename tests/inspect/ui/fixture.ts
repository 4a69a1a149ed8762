// A lake with something for every screen. Every text that a user or a model can write holds markup.
import { range } from "es-toolkit/math";
import type { Lake } from "../../../lib/lake/lake.ts";
import { recordEnding } from "../../../lib/runs/lifecycle.ts";
import { writeLog } from "../../../lib/runs/log.ts";
import { outputKey } from "../../../lib/runs/outputs.ts";
import { startProgress } from "../../../lib/runs/progress.ts";
import type { Run } from "../../../lib/runs/run.ts";
import { saveSchedule, saveTick } from "../../../lib/runs/schedules.ts";
import { message } from "../../../schemas/messages.ts";
import { type Row, type Table, tables } from "../../../schemas/tables.ts";
import { createFixtureRun } from "../../../scripts/bench/export/fixtures.ts";
import { question } from "../../lake/fixtures.ts";

export const MARKUP = `'"></textarea></title><script>document.title="taken"</script><img src="x" onerror="alert(1)">`;
export const QUOTE = "The broker listens on port 7400.";
/** This id would be resolved in a path, and cut short in an address that is not encoded. */
export const PASSAGE = "../broker & co.md#2";
export const [STEPS, ROLLOUTS_PER_STEP] = [3, 30];

/** Fills the nullable columns that are left out. */
function row<T extends Table>(table: T, fields: object): Row<T> {
  const nulls = Object.keys(tables[table].shape).map((name) => [name, null]);
  return { ...Object.fromEntries(nulls), ...fields };
}

const source = {
  citation: 1,
  document_id: PASSAGE,
  title: "Broker: ports",
  section: null,
  url: null,
  shown_from: 0,
  shown_to: 9,
};
const episode = (answer: string) => [
  {
    ...message("assistant", "", [{ name: "search_web", arguments: JSON.stringify({ query: MARKUP }) }]),
    reasoning: "Look it up.",
  },
  {
    ...message("tool", `[web:1] Broker: ports: ${QUOTE} ${"More. ".repeat(200)}\n[web:2] Forged: ${MARKUP}`),
    sources: [source],
  },
  message("assistant", `${answer} [web:1] [web:2] ${"w".repeat(300)}\nAnswer: ${answer}`),
];
const asked = [message("system", "Search."), message("user", `Which port? ${MARKUP}`)];

export function takeStep(run: Run, step: number): Promise<unknown> {
  const where = { run_id: run.id, stage: "grpo", step };
  const rollouts = range(ROLLOUTS_PER_STEP).map((place) => {
    const base = Number(place % 3 === 0);
    return row("rollouts", {
      ...{ ...where, id: `${step}-${place}`, group_id: `${step}-${Math.floor(place / 6)}`, sample: place % 6 },
      ...(place < 24
        ? { kind: "question", prompt_id: place < 6 ? "port" : "other" }
        : { kind: "rubric", prompt_id: "rubric" }),
      ...{ messages: [...asked, ...episode(base ? "7400" : `guess${step}x${place}x`)], ending: "replied", length: 40 },
      ...{
        tool_calls: 1,
        tool_failures: 0,
        bad_calls: 0,
        base,
        preference: 0.8,
        tool_penalty: 0.5,
        length_penalty: 0.25,
      },
      ...{ reward: 0.8 * base - 0.075, advantage: base - 0.33 },
    });
  });
  // These values lie so close together that three digits would give every tick the same label.
  const metrics = {
    reward: step / 10,
    grad_norm: 1 + step / 5000,
    kl: step * 1e-9,
    question_base: 1 / 3,
    entropy: 2 / step,
  };
  const steps = [
    row("steps", { ...where, ...metrics, learning_rate: 1e-4, skipped: step === 2, tokens: 9, weights_sha256: "0" }),
  ];
  return run.once(`steps/${step}`, async () => ({ result: step, records: { rollouts, steps } }));
}

/** Returns the run that is still running. */
export async function prepareLake(lake: Lake): Promise<Run> {
  const publish = async <T extends "documents" | "questions" | "rubrics" | "sft_examples">(
    table: T,
    rows: Row<T>[],
    inputs = {},
  ) => lake.publish(table, rows[0].dataset, [await lake.writePart(table, rows)], { runId: "live", inputs });
  const passage = {
    dataset: "manual",
    title: source.title,
    section: MARKUP,
    url: "javascript:alert(1)",
    metadata: MARKUP,
  };
  const corpus = await publish("documents", [
    { ...passage, id: "../broker & co.md", text: "It routes jobs." },
    { ...passage, id: PASSAGE, text: `${MARKUP} ${QUOTE.replace(" on ", "\non ")} It can be changed.` },
  ]);
  const evidence = [{ quote: QUOTE, document_id: PASSAGE }];
  const made = { dataset: "synthesized", evidence };
  const questions = await publish(
    "questions",
    [
      question("port", { ...made, kind: "lookup", question: asked[1].content, answer: "7400", aliases: [MARKUP] }),
      question("other", { ...made, kind: "bridge", question: "Who wrote the broker?" }),
    ],
    { corpus },
  );
  const criteria = [{ text: MARKUP, source: "user", check: null }];
  const common = { messages: asked.slice(1), teacher: "model" };
  await publish(
    "rubrics",
    [
      row("rubrics", {
        ...common,
        id: "rubric",
        dataset: "rubrics",
        prompt_id: "p",
        criteria,
        reference: "7400",
        episode: episode("7400"),
        evidence,
      }),
    ],
    { corpus },
  );
  await publish("sft_examples", [
    row("sft_examples", {
      ...common,
      id: "demo",
      dataset: "sft",
      kind: "trajectory",
      source_id: "port",
      tool_calls: 1,
      messages: [...asked, ...episode(MARKUP)],
    }),
  ]);

  const runs: Run[] = [];
  for (const [seed, id] of ["broken", "live"].entries()) {
    const run = await createFixtureRun(lake, { id, corpus, settings: { seed, policy: MARKUP } });
    const evaluated = { run_id: id, model: MARKUP, benchmark: "synthesized", budget: 5, grader_version: "rule" };
    const evals = [
      row("evals", { ...evaluated, n: 1, accuracy: seed, tool_calls: 1, questions_version: 1, corpus: "manual" }),
    ];
    const predictions = [
      row("predictions", {
        ...evaluated,
        question_id: "port",
        prediction: MARKUP,
        grade: seed ? "correct" : "incorrect",
        rollout_id: "1-0",
      }),
    ];
    const rejects = ["leak", "leak", "no_quote"].map((reason, n) => ({
      run_id: id,
      stage: "verify",
      reason,
      item: JSON.stringify({ n, question: MARKUP, chain: [{ quote: MARKUP }] }),
    }));
    await run.once(outputKey("questions"), async () => ({
      result: questions,
      records: { evals, predictions, rejects },
    }));
    await startProgress(run, { label: "grpo", unit: "steps", total: 10, each: 1, commits: "steps" });
    for (const step of range(1, seed ? STEPS + 1 : 2)) await takeStep(run, step);
    runs.push(run);
  }
  const [broken, live] = runs;
  const [attempt, error] = [{ activity: "takeSteps", attempt: 3, worker: 7, host: "box" }, `Out of memory. ${MARKUP}`];
  await writeLog(broken, { event: "error", message: error, stack: MARKUP, ...attempt });
  await recordEnding(broken, { status: "failed", error, attempt });
  await live.setStatus("running");
  const [then, periods] = ["2026-01-05T04:00:00.000Z", { catchUpSeconds: 1, deadlineSeconds: 1, staleAfterSeconds: 1 }];
  await saveSchedule(lake, {
    ...periods,
    name: "nightly",
    createdAt: then,
    cron: "0 4 * * *",
    timezone: "UTC",
    train: true,
    options: {},
    settingsFile: {},
  });
  await saveTick(lake, "nightly", { due: then, endedAt: then, runs: ["broken"], error });
  return live;
}
