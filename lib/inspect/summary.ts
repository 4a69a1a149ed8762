// Summarizes what a run has done so far, from the lake alone.

import { sortBy } from "es-toolkit/array";
import { sum } from "es-toolkit/math";
import type { PreferenceEvalRow, RunRow, StepRow, ValidationRow } from "../../schemas/records.ts";
import {
  type ActivityAttempt,
  type Checkpoint,
  MODEL_NAMES,
  type Progress,
  type RunEnding,
  type SettingChange,
  type Stage,
} from "../../schemas/run.ts";
import type { DatasetRef } from "../../schemas/tables.ts";
import { readSpend } from "../clients/calls/budget.ts";
import { SEARCH_STAGE } from "../data/incremental/search-gate.ts";
import {
  BASELINE_STATS_KEY,
  type BaselineStats,
  countCappedRejects,
  SEED_STATS_KEY,
  type SeedStats,
} from "../data/questions/stats.ts";
import { validationQuestions } from "../data/run-questions.ts";
import { type EvalResults, gradersOf, missingEvidenceNotes, readEvalResults } from "../evaluation/results.ts";
import { reportKey } from "../lake/layout.ts";
import { selectRows } from "../lake/query.ts";
import { failedAttempt, nextCommand, readPurgeMark } from "../runs/lifecycle.ts";
import {
  BEST_CHECKPOINT_KEY,
  type BestCheckpoint,
  modelKey,
  OUTPUTS,
  type Output,
  outputKey,
  readOutput,
  sftSourceIds,
} from "../runs/outputs.ts";
import { type LastCheckpoint, lastCheckpoint, progressOf, startedStages } from "../runs/progress.ts";
import type { Run } from "../runs/run.ts";
import { metricsOf, type StepMetrics } from "../runs/steps.ts";
import { secondsLeft } from "../util/progress-line.ts";
import { cutOffNotes, cutOffRepliesNote, trainingNotes } from "./learning-notes.ts";

export interface RunSummary
  extends Pick<RunRow, "id" | "command" | "status" | "policy" | "seed" | "error">,
    EvalResults {
  /** The last stage that the run started. */
  stage: Stage | null;
  progress: Progress | null;
  /** The estimated time left for the work in `progress`, at its rate so far. */
  secondsLeft: number | null;
  lastCheckpoint: LastCheckpoint | null;
  /** The loss, reward, accuracy and share cut off of the last training step. */
  lastStep: StepMetrics | null;
  failure: ({ cause: string } & Partial<ActivityAttempt>) | null;
  /** The command to run next. */
  next: string | null;
  /** Settings that `resume` changed. */
  changes: SettingChange[];
  /** The run's dataset versions, by table. */
  datasets: Record<string, DatasetRef>;
  /** The sha256 of each finished model's weights. */
  weights: Record<string, string>;
  seeds: SeedStats | null;
  /** What the run has spent on external services that have a price. */
  spentUsd: number;
  /** Whether a purge has removed some of the run's work, so that it cannot be resumed. */
  purged: boolean;
  preference: PreferenceEvalRow[];
  validations: ValidationRow[];
  /** The step that was selected as the `grpo` model, or null if that model is simply the last step. */
  bestStep: number | null;
  /** The search budget at which models are compared: that of training if it was evaluated, or else the largest. */
  budget: number;
  /** The location of the report that was written when the run last ended. */
  report: string | null;
  notes: string[];
}

async function runNotes(run: Run, steps: StepRow[], { evals, guardrails, retrieval }: EvalResults): Promise<string[]> {
  const { id, lake, plan, settings } = run;
  const notes = trainingNotes(steps, settings);
  const trained = [...steps.filter(({ stage }) => stage === "grpo"), ...(await lake.records("validations", id))];
  for (const rows of [trained, await lake.records("predictions", id)])
    if (new Set(rows.map((row) => row.grader_version)).size > 1)
      notes.push(
        `The grader changed during this run, so its earlier and later scores do not compare: ${gradersOf(rows)}.`,
      );
  const calibrated = await run.findResult(outputKey("calibration"));
  if (calibrated && !(await readOutput(run, "calibration")).some(({ kept }) => kept)) {
    const effect = plan.stages.includes("grpo") ? ", so GRPO trained on none" : "";
    notes.push(`No rubric prompt survived calibration${effect}.`, ...(await cutOffRepliesNote(run, "calibration")));
  }
  if (plan.forkedFrom && (await run.findResult(modelKey("base")))) {
    const sftSources = await sftSourceIds(run);
    const seen = (await validationQuestions(run)).filter((row) => sftSources.has(row.id)).length;
    if (seen > 0) notes.push(`Validation questions that the forked run's SFT trained on: ${seen}.`);
  }
  const seeds = await run.findResult<SeedStats>(SEED_STATS_KEY);
  const published = await run.findResult<DatasetRef>(outputKey("questions"));
  if (published && seeds?.diagnosis)
    notes.push(`${published.rows === 0 ? "No question passed verification. " : ""}${seeds.diagnosis}`);
  if (plan.rulePairs) notes.push("The preference pairs in `rules` are labelled by code, and not by people.");
  if (plan.command === "refresh") {
    const capped = await countCappedRejects(run);
    if (capped > 0) notes.push(`Rubrics and trajectories that the spending cap left to the next refresh: ${capped}.`);
  }
  const baseline = await run.findResult<BaselineStats>(BASELINE_STATS_KEY);
  if (baseline && baseline.drawn < baseline.wanted)
    notes.push(
      `The baseline has ${baseline.drawn} questions, short of the ${baseline.wanted} synthesized for training.`,
    );
  notes.push(...cutOffNotes(evals, settings), ...missingEvidenceNotes({ retrieval }));
  if (guardrails.length > 0) notes.push(...(await cutOffRepliesNote(run, "guardrail")));
  const ungraded = sum(evals.map((row) => row.ungraded ?? 0));
  if (ungraded > 0)
    notes.push(
      `Answers left out of the metrics, because a service gave no usable reply: ${ungraded}. See \`rejects\`.`,
    );
  const canRejectRollouts = plan.stages.includes("evaluation") || settings.search.provider !== "corpus";
  const countsSql = `SELECT count(*) FILTER (stage = '${SEARCH_STAGE}') AS failed,
    count(*) FILTER (stage = 'evaluation' AND reason = 'prompt_too_long') AS "tooLong" FROM rejects`;
  const [{ failed = 0, tooLong = 0 } = {}] = canRejectRollouts
    ? await selectRows<Record<string, number>>(lake, countsSql, id)
    : [];
  if (failed > 0)
    notes.push(`Searches that the provider failed, in training or evaluation: ${failed}. See \`rejects\`.`);
  if (tooLong > 0) notes.push(`Prompts too long for agent.maxTokens, or for an endpoint, and so left out: ${tooLong}.`);
  const wantsPreference = evals.length > 0 && settings.eval.guardrails.includes("preference");
  if (wantsPreference && !guardrails.some(({ measure }) => measure === "preferred"))
    notes.push("There is no side-by-side score: it needs two models, and a run with a preference model.");
  return notes;
}

/** `ending` overrides the stored state, for an ending that could not be written to the lake. */
export async function summarizeRun(run: Run, ending?: RunEnding): Promise<RunSummary> {
  const state = await run.state();
  const status = ending?.status ?? state?.status ?? "interrupted";
  const error = ending?.error ?? state?.error ?? null;
  const datasets: RunSummary["datasets"] = run.plan.corpus ? { documents: run.plan.corpus } : {};
  for (const output of Object.keys(OUTPUTS) as Output[]) {
    const ref = await run.findResult<DatasetRef>(outputKey(output));
    if (ref) datasets[OUTPUTS[output].table] = ref;
  }
  const weights: RunSummary["weights"] = {};
  for (const name of [...MODEL_NAMES, "preference"] as const) {
    const checkpoint = await run.findResult<Checkpoint>(modelKey(name));
    if (checkpoint) weights[name] = checkpoint.weightsSha256;
  }
  const results = await readEvalResults(run);
  const [report] = await run.lake.store.list(reportKey(run.id));
  const { id, command, settings } = run.plan;
  const { budget } = settings.agent;
  const budgets = results.evals.map((row) => row.budget);
  const steps = await run.lake.records("steps", id);
  const lastStep = sortBy(steps, [({ stage }) => run.plan.stages.indexOf(stage), "step"]).at(-1);
  const progress = status === "completed" ? null : ((await progressOf(run)) ?? null);
  return {
    id,
    command,
    status,
    policy: settings.policy,
    seed: settings.seed,
    error: status === "completed" ? null : error,
    stage: (await startedStages(run)).at(-1) ?? null,
    progress,
    secondsLeft: status === "running" && progress ? secondsLeft(progress) : null,
    lastCheckpoint: await lastCheckpoint(run),
    lastStep: lastStep ? metricsOf(lastStep) : null,
    failure: status === "failed" ? { cause: error ?? "", ...(ending?.attempt ?? (await failedAttempt(run))) } : null,
    next: await nextCommand(run, { status, error }),
    changes: run.plan.changes ?? [],
    datasets,
    weights,
    seeds: (await run.findResult<SeedStats>(SEED_STATS_KEY)) ?? null,
    spentUsd: (await readSpend(run.lake.store, run.plan)).run,
    purged: (await readPurgeMark(run)) !== undefined,
    preference: await run.lake.records("preference_evals", run.id),
    validations: (await run.lake.records("validations", run.id)).sort((a, b) => a.step - b.step),
    bestStep: (await run.findResult<BestCheckpoint>(BEST_CHECKPOINT_KEY))?.step ?? null,
    ...results,
    budget: budgets.length === 0 || budgets.includes(budget) ? budget : Math.max(...budgets),
    report: report && status !== "running" ? `${run.lake.location.url}/${report}` : null,
    notes: [...(status === "completed" && error ? [error] : []), ...(await runNotes(run, steps, results))],
  };
}
