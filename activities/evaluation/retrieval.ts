// Scores the search itself, with each question as a query, and sums up the searches of the models' rollouts.
import { sortBy } from "es-toolkit/array";
import { readQuestions } from "../../lib/data/run-questions.ts";
import { benchmarkQuestions } from "../../lib/evaluation/benchmarks.ts";
import { sampleById } from "../../lib/evaluation/guardrails.ts";
import { hasEvidence, measureQuery, QUESTION_AS_QUERY, retrievalMetrics } from "../../lib/evaluation/retrieval.ts";
import { mapConcurrently } from "../../lib/lake/store.ts";
import { type Run, runCorpus } from "../../lib/runs/run.ts";
import type { QuestionRow } from "../../schemas/datasets.ts";
import type { RetrievalRow } from "../../schemas/evaluations.ts";
import type { Dependencies } from "../dependencies.ts";

/** A web engine's pages have neither the ids nor the titles that evidence names. */
export const canMeasureRetrieval = ({ settings }: Run, question: QuestionRow): boolean =>
  ["corpus", "search-r1", "module"].includes(settings.search.provider) && hasEvidence(question);

/** Judged queries are all scored, so that their figures compare with published ones. Others are those that models get. */
async function queriesOf(run: Run, benchmark: string): Promise<QuestionRow[]> {
  const rows = await readQuestions(run, benchmark);
  const isJudged = rows.some(({ qrels }) => qrels);
  const asked = isJudged ? rows : sampleById(await benchmarkQuestions(run, benchmark), run.settings.eval.questions);
  return asked.filter((question) => canMeasureRetrieval(run, question));
}

async function measureBenchmark(dependencies: Dependencies, run: Run, benchmark: string): Promise<RetrievalRow[]> {
  const questions = await queriesOf(run, benchmark);
  if (questions.length === 0) return [];
  const search = await dependencies.search(run);
  const corpus = run.settings.search.provider === "corpus" ? await runCorpus(run) : undefined;
  return mapConcurrently(questions, async (question) => ({
    ...{ run_id: run.id, benchmark, model: QUESTION_AS_QUERY, budget: 1, rollout_id: null, correct: null },
    ...(await measureQuery(question, search, run.settings.agent, corpus)),
  }));
}

export async function summarizeRetrieval(dependencies: Dependencies, run: Run): Promise<void> {
  await run.once("evaluation/retrieval", async () => {
    const retrievals: RetrievalRow[] = [];
    for (const benchmark of new Set(run.settings.eval.benchmarks))
      for (const row of await measureBenchmark(dependencies, run, benchmark)) retrievals.push(row);
    const ofRollouts = (await run.lake.records("retrievals", run.id)).filter(({ rollout_id }) => rollout_id !== null);
    // A sum of floats depends on its order, and that of a run's records depends on its id.
    const retrieval_evals = retrievalMetrics([...retrievals, ...sortBy(ofRollouts, ["question_id"])]);
    return { result: retrieval_evals.length, records: { retrievals, retrieval_evals } };
  });
}
