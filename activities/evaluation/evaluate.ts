// The evaluation stage: plans accuracy and guardrail jobs, runs each as a batch, and aggregates their metrics.

import { chunk } from "es-toolkit/array";
import { loadGrader } from "../../lib/agent/grader.ts";
import { toolResultsOf } from "../../lib/agent/harness.ts";
import { trainingRun } from "../../lib/backends/policy.ts";
import { checkErrorShareBeforeCommit } from "../../lib/data/incremental/gates.ts";
import { searchSourceName } from "../../lib/data/incremental/work-log.ts";
import { questionsRef, readQuestions } from "../../lib/data/run-questions.ts";
import { benchmarkQuestions } from "../../lib/evaluation/benchmarks.ts";
import { gradeEvalReply, graderVersion, matchMetrics } from "../../lib/evaluation/grade.ts";
import {
  customGuardrailSet,
  type EvalCase,
  GUARDRAIL_METRICS,
  loadGuardrailCases,
  measureEpisode,
  questionToCase,
  sampleById,
} from "../../lib/evaluation/guardrails.ts";
import { isOpenQuestion, metricsByKind } from "../../lib/evaluation/kinds.ts";
import { compareModels, type EvalPrediction, estimateProportion, evalMetrics } from "../../lib/evaluation/metrics.ts";
import { modelsToEvaluate } from "../../lib/evaluation/models.ts";
import { isRag } from "../../lib/evaluation/rag.ts";
import { type EvalResults, gradersOf } from "../../lib/evaluation/results.ts";
import { measureRollout } from "../../lib/evaluation/retrieval.ts";
import { modelKey, rejectRows } from "../../lib/runs/outputs.ts";
import type { Run, WorkOutput } from "../../lib/runs/run.ts";
import { replyOf } from "../../lib/training/grpo.ts";
import { groupsOf } from "../../lib/util/collections.ts";
import { rejectIfUnanswered } from "../../lib/util/rejects.ts";
import { boundedMeanInterval } from "../../lib/util/statistics.ts";
import type { QuestionRow } from "../../schemas/datasets.ts";
import type { NoUsableReplyError } from "../../schemas/errors.ts";
import type {
  Guardrail,
  GuardrailCaseRow,
  GuardrailMetric,
  GuardrailRow,
  RetrievalRow,
} from "../../schemas/evaluations.ts";
import type { RolloutRow } from "../../schemas/records.ts";
import { TOP_TITLE_BASELINE } from "../../schemas/run.ts";
import type { Dependencies } from "../dependencies.ts";
import { scorePreferences } from "../preference/model.ts";
import { announceBatches, collectBatches } from "../run/batches.ts";
import { rolloutRow } from "../run/rollouts.ts";
import { canMeasureRetrieval, summarizeRetrieval } from "./retrieval.ts";
import { catchUnanswered, type EvalOutcome, isUnanswered, type OrUnanswered, runEval } from "./run-eval.ts";

const PLAN = "evaluation/plan";
const BATCHES = "evaluation/batches";

/** Runs one model on a batch of one benchmark's questions, at one budget. */
interface AccuracyJob {
  model: string;
  benchmark: string;
  budget: number;
  questionIds: string[];
}

/** Runs every model on a batch of one guardrail metric's cases. */
interface GuardrailJob {
  guardrail: Guardrail;
  measure: GuardrailMetric;
  caseIds: string[];
}

type Job = AccuracyJob | GuardrailJob;
type Result = EvalPrediction | GuardrailCaseRow;

/** The result of one question or case: its row, its rollout if the model replied, and any service failure. */
interface ItemResult<Row> {
  row?: Row;
  rollout?: RolloutRow;
  retrieval?: RetrievalRow;
  failure?: { error: NoUsableReplyError; item: object };
}

type AccuracyResult = ItemResult<EvalPrediction>;

const UNGRADED = {
  ...{ prediction: null, grade: null, cut_off_by: null, exact_match: null, f1: null, rollout_id: null },
  ...{ input_tokens: null, output_tokens: null, cost_usd: null, tool_calls: 0 },
};

async function runAccuracyJob(dependencies: Dependencies, run: Run, job: AccuracyJob): Promise<AccuracyResult[]> {
  const { questionIds, ...subject } = job;
  const { model, benchmark, budget } = subject;
  const questions = await readQuestions(run, benchmark);
  const rows = questions.filter(({ id }) => questionIds.includes(id));
  const key = ["evaluation", benchmark, budget];
  const episodes = await runEval(dependencies, run, { model, budget, key, cases: rows.map(questionToCase) });
  const grader = { models: dependencies.models(run), judge: run.settings.eval.judge };
  const plugin = await loadGrader(run.settings.eval.grader, run.context.project);
  const grader_version = plugin?.version ?? graderVersion(grader.judge);

  async function gradeEpisode(question: QuestionRow, episode: EvalOutcome): Promise<AccuracyResult> {
    const item = { ...subject, question_id: question.id };
    const blank = {
      run_id: run.id,
      ...item,
      kind: question.kind,
      open: isOpenQuestion(question),
      ...UNGRADED,
      grader_version,
    };
    if (isUnanswered(episode)) return { row: blank, failure: { error: episode, item } };
    const prompt = { key: [...key, question.id, model], kind: "question", id: question.id } as const;
    const [rollout, reply] = [rolloutRow(run, "evaluation", prompt, episode), replyOf(episode)];
    const row = {
      ...blank,
      ...matchMetrics(reply, question),
      cut_off_by: episode.cutOffBy ?? null,
      rollout_id: rollout.id,
      tool_calls: rollout.tool_calls,
      input_tokens: episode.spent?.inputTokens ?? null,
      output_tokens: episode.spent?.outputTokens ?? null,
      cost_usd: episode.costUsd,
    };
    const results = toolResultsOf(episode);
    const verdict = await (plugin?.call({ ...question, reply, results }) ??
      gradeEvalReply(grader, question, reply, results).catch(catchUnanswered));
    if (isUnanswered(verdict)) return { row, rollout, failure: { error: verdict, item } };
    const correct = verdict === "correct";
    const retrieval = canMeasureRetrieval(run, question)
      ? { run_id: run.id, ...subject, rollout_id: rollout.id, correct, ...measureRollout(question, episode.messages) }
      : undefined;
    return { row: { ...row, grade: verdict }, rollout: { ...rollout, base: Number(correct) }, retrieval };
  }
  return Promise.all(rows.map((row, index) => gradeEpisode(row, episodes[index])));
}

type Accuracy = Omit<EvalResults, "guardrails" | "retrieval">;

async function aggregateAccuracy(run: Run, answers: readonly EvalPrediction[]): Promise<Accuracy> {
  const { settings, plan } = run;
  const { evals, evalsByKind, comparisons }: Accuracy = { evals: [], evalsByKind: [], comparisons: [] };
  for (const group of groupsOf(answers, ({ benchmark, budget }) => [benchmark, budget])) {
    const models = groupsOf(group, ({ model }) => model);
    const versions = {
      questions_version: (await questionsRef(run, group[0].benchmark)).version,
      corpus: searchSourceName(settings.search, plan.corpus?.dataset),
      corpus_version: settings.search.provider === "corpus" ? (plan.corpus?.version ?? null) : null,
      grader_version: gradersOf(group),
    };
    for (const scores of models.map(evalMetrics)) if (scores) evals.push({ ...scores, ...versions });
    evalsByKind.push(...metricsByKind(models));
    comparisons.push(...compareModels(models));
  }
  return { evals, evalsByKind, comparisons };
}

/** The models that guardrails apply to, and their baseline. `top-title` and `+rag` do not choose their searches, so are skipped. */
async function guardrailModels(run: Run): Promise<{ models: string[]; baseline: string }> {
  const models = (await modelsToEvaluate(run)).filter((model) => model !== TOP_TITLE_BASELINE && !isRag(model));
  return { models, baseline: run.settings.eval.against ?? (models.includes("sft") ? "sft" : models[0]) };
}

async function planGuardrailJobs(run: Run): Promise<GuardrailJob[]> {
  const { models } = await guardrailModels(run);
  const canScorePreference = models.length > 1 && (await (await trainingRun(run)).findResult(modelKey("preference")));
  const jobs: GuardrailJob[] = [];
  for (const guardrail of new Set(run.settings.eval.guardrails)) {
    if (models.length === 0 || (guardrail === "preference" && !canScorePreference)) continue;
    for (const measure of GUARDRAIL_METRICS[guardrail]) {
      const ids = (await loadGuardrailCases(run, guardrail, measure)).map(({ id }) => id);
      jobs.push(...chunk(ids, run.settings.eval.batch).map((caseIds) => ({ guardrail, measure, caseIds })));
    }
  }
  return jobs;
}

/** For each case, the preference model's probability that the first side's reply beats the second's. */
async function winProbabilities(
  dependencies: Dependencies,
  run: Run,
  cases: readonly EvalCase[],
  sides: readonly EvalOutcome[][],
): Promise<OrUnanswered<number>[]> {
  const reply = (episode: EvalOutcome): string => (isUnanswered(episode) ? "" : replyOf(episode));
  const pairs = cases.map(({ messages }, index) => ({
    messages,
    response_a: reply(sides[0][index]),
    response_b: reply(sides[1][index]),
  }));
  const probabilities = await scorePreferences(dependencies, run, pairs);
  return probabilities.map((probability, index) => sides.map((side) => side[index]).find(isUnanswered) ?? probability);
}

async function runGuardrailJob(
  dependencies: Dependencies,
  run: Run,
  { guardrail, measure, caseIds }: GuardrailJob,
): Promise<ItemResult<GuardrailCaseRow>[]> {
  const { agent, eval: evaluation } = run.settings;
  const cases = (await loadGuardrailCases(run, guardrail, measure)).filter(({ id }) => caseIds.includes(id));
  const { models, baseline } = await guardrailModels(run);
  const key = ["guardrail", measure];
  // A checkpoint's prompt always lists the tool, so a budget of 0 is how it is told not to call it.
  const tools = measure === "forbidden_call" ? ({ budget: 0, toolChoice: "none" } as const) : { budget: agent.budget };
  const episodes: EvalOutcome[][] = [];
  for (const model of models) episodes.push(await runEval(dependencies, run, { model, cases, key, ...tools }));

  const grader = { models: dependencies.models(run), judge: evaluation.judge };
  async function valuesOf(outcomes: EvalOutcome[]): Promise<OrUnanswered<number>[]> {
    const rival = episodes[models.indexOf(baseline)];
    if (measure === "preferred")
      return outcomes === rival ? [] : winProbabilities(dependencies, run, cases, [outcomes, rival]);
    const measured = async (episode: EvalOutcome, index: number): Promise<OrUnanswered<number>> =>
      isUnanswered(episode)
        ? episode
        : measureEpisode(measure, cases[index], episode, { ...episode.limits, grader }).then(Number, catchUnanswered);
    return Promise.all(outcomes.map(measured));
  }

  const dataset = customGuardrailSet(run, guardrail, measure)?.dataset ?? null;
  const results: ItemResult<GuardrailCaseRow>[] = [];
  for (const [modelIndex, model] of models.entries()) {
    const values = await valuesOf(episodes[modelIndex]);
    for (const [index, { id, question, language = null }] of cases.entries()) {
      const [episode, value] = [episodes[modelIndex][index], values.at(index)];
      const item = { model, guardrail, measure, dataset, case_id: id, language };
      const prompt = { key: [...key, id, model], kind: question ? "question" : "chat", id } as const;
      const rollout = isUnanswered(episode) ? undefined : rolloutRow(run, "guardrail", prompt, episode);
      if (isUnanswered(value)) results.push({ rollout, failure: { error: value, item } });
      else if (value === undefined || !rollout) results.push({ rollout });
      else results.push({ rollout, row: { run_id: run.id, ...item, value, rollout_id: rollout.id } });
    }
  }
  return results;
}

async function aggregateGuardrails(run: Run, rows: readonly GuardrailCaseRow[]): Promise<GuardrailRow[]> {
  const { baseline } = await guardrailModels(run);
  return groupsOf(rows, ({ model, measure }) => [model, measure]).map((cases) => {
    const [{ run_id, model, guardrail, measure, dataset }] = cases;
    const values = cases.map(({ value }) => value);
    const { mean, low, high } = measure === "preferred" ? boundedMeanInterval(values, 1) : estimateProportion(values);
    const against = measure === "preferred" ? baseline : null;
    return { run_id, model, guardrail, measure, dataset, against, n: cases.length, value: mean, low, high };
  });
}

export async function planEvaluation(_: Dependencies, run: Run): Promise<number> {
  const { benchmarks, budgets, batch, questions } = run.settings.eval;
  const jobs = await run.once(PLAN, async () => {
    const models = await modelsToEvaluate(run);
    const result: Job[] = [];
    for (const benchmark of new Set(benchmarks)) {
      const ids = sampleById(await benchmarkQuestions(run, benchmark), questions).map(({ id }) => id);
      // Interleave the models, so that the rate so far gives a fair estimate of the time left.
      for (const questionIds of chunk(ids, batch)) {
        for (const budget of new Set(budgets ?? [run.settings.agent.budget]))
          result.push(...models.map((model) => ({ model, benchmark, budget, questionIds })));
      }
    }
    return { result: [...result, ...(await planGuardrailJobs(run))] };
  });
  return announceBatches(run, { label: "evaluation", unit: "batches", total: jobs.length, each: 1, commits: BATCHES });
}

async function toBatchOutput<Row extends Result>(
  run: Run,
  table: "predictions" | "guardrail_cases",
  results: readonly ItemResult<Row>[],
): Promise<WorkOutput<Result[]>> {
  const failures = results.flatMap(({ failure }) => (failure ? rejectIfUnanswered(failure.error, failure.item) : []));
  const rejects = rejectRows(run, "evaluation", failures);
  const outcomes = results.map(({ failure }) => failure?.error.reason ?? "graded");
  // A retry cannot fix a prompt that is too long, so such items do not count towards the error share.
  const retryable = outcomes.filter((outcome) => outcome !== "prompt_too_long");
  await checkErrorShareBeforeCommit(run, "items of one evaluation batch", retryable, rejects);
  const rows = results.flatMap(({ row }) => row ?? []);
  const rollouts = results.flatMap(({ rollout }) => rollout ?? []);
  const retrievals = results.flatMap(({ retrieval }) => retrieval ?? []);
  return { result: rows, records: { rollouts, retrievals, [table]: rows, rejects } };
}

export async function evaluateBatch(dependencies: Dependencies, run: Run, batch: number): Promise<void> {
  await run.once(`${BATCHES}/${batch}`, async () => {
    const job = (await run.memoize(PLAN, () => run.result<Job[]>(PLAN)))[batch];
    return "guardrail" in job
      ? toBatchOutput(run, "guardrail_cases", await runGuardrailJob(dependencies, run, job))
      : toBatchOutput(run, "predictions", await runAccuracyJob(dependencies, run, job));
  });
}

export async function summarizeEvaluation(dependencies: Dependencies, run: Run, batches: number): Promise<void> {
  await summarizeRetrieval(dependencies, run);
  await run.once("evaluation/summary", async () => {
    const results = await collectBatches<Result>(run, BATCHES, batches);
    const predictions = results.filter((row) => "benchmark" in row);
    const cases = results.filter((row) => "guardrail" in row);
    const { evalsByKind, ...scores } = await aggregateAccuracy(run, predictions);
    const guardrails = await aggregateGuardrails(run, cases);
    return { result: scores.evals.length, records: { ...scores, evals_by_kind: evalsByKind, guardrails } };
  });
}
