// The rubric stage's activities. They skip a prompt unless it is new, it or its passages have changed, or it last met a
// service error.

import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { checkErrorShare, isServiceError, withoutRepeatFailures } from "../../lib/data/incremental/gates.ts";
import {
  BEYOND_LIMIT,
  isTransientOutcome,
  KEPT,
  publishWorkLog,
  WorkLog,
  workRow,
} from "../../lib/data/incremental/work-log.ts";
import { runReview } from "../../lib/data/review/review.ts";
import { inheritCalibration } from "../../lib/data/rubrics/calibration.ts";
import { leakFinder } from "../../lib/data/rubrics/held-out.ts";
import { explainPrompts, RubricLog } from "../../lib/data/rubrics/log.ts";
import { rubricsRef } from "../../lib/data/rubrics/published.ts";
import type { RubricPrompt } from "../../lib/data/rubrics/reference.ts";
import { rubricRoleModels } from "../../lib/data/rubrics/settings.ts";
import { rubricId, rubricRow, type WriteRubricResult, writeRubric } from "../../lib/data/rubrics/write.ts";
import { idsBeyondLimit, readQuestions, validationQuestions } from "../../lib/data/run-questions.ts";
import { OUTPUTS, outputKey, publishOutput, rejectRows } from "../../lib/runs/outputs.ts";
import type { Run } from "../../lib/runs/run.ts";
import { ITEM_CONCURRENCY, type Reject, rejectIfUnanswered } from "../../lib/util/rejects.ts";
import type { QuestionRow, RubricRow, WorkRow } from "../../schemas/datasets.ts";
import { SYNTHESIZED } from "../../schemas/settings.ts";
import type { DatasetRef } from "../../schemas/tables.ts";
import type { Dependencies } from "../dependencies.ts";
import { announceBatches, batchOf, collectBatches } from "../run/batches.ts";
import { lazySearch } from "../run/search.ts";

const PLAN_KEY = "rubrics/plan";
const BATCHES_KEY = "rubrics/batches";

interface RubricInputs {
  /** By rubric id, since a prompt's own id is unique only within its dataset. */
  prompts: ReadonlyMap<string, RubricPrompt>;
  questions: QuestionRow[];
  questionsRef: DatasetRef | undefined;
  rubricLog: RubricLog;
  /** Whether `--limit` lets a model be paid for the prompt. */
  isWithinLimit(prompt: RubricPrompt): boolean;
}

function loadInputs(run: Run): Promise<RubricInputs> {
  return run.memoize("rubrics/inputs", async () => {
    const { lake, plan, settings } = run;
    const questionsRef = plan.questions[SYNTHESIZED] ?? (await run.findResult<DatasetRef>(outputKey("questions")));
    const questions = questionsRef ? await readQuestions(run) : [];
    const explain = rubricRoleModels(settings).writer === null ? [] : explainPrompts(questions);
    const prompts = [...(await lake.readAll("prompts", plan.prompts)), ...explain];
    const rubricLog = new RubricLog(await WorkLog.forRun(run, "rubrics"), settings);
    const beyond = idsBeyondLimit(run, questions);
    return {
      isWithinLimit: ({ id, hops }) => !(hops && beyond.has(id)),
      prompts: new Map(prompts.map((prompt) => [rubricId(prompt), prompt])),
      questions,
      questionsRef,
      rubricLog,
    };
  });
}

export async function planRubrics(_: Dependencies, run: Run): Promise<number> {
  if (await rubricsRef(run)) return 0;
  const pending = await run.once(PLAN_KEY, async () => {
    const { prompts, rubricLog, isWithinLimit } = await loadInputs(run);
    const review = await runReview(run);
    // A rubric beyond the limit still follows an edit where that is free, or the dataset would shrink to the limit.
    const wanted = [...prompts.values()]
      .filter((prompt) => isWithinLimit(prompt) || rubricLog.log.rows.get(rubricId(prompt))?.outcome === KEPT)
      .filter((prompt) => !review.isBanned("rubric", { ...prompt, id: rubricId(prompt) }));
    return { result: rubricLog.pending(wanted).map(rubricId) };
  });
  const each = run.settings.rubrics.batch;
  return announceBatches(run, { label: "rubrics", unit: "prompts", total: pending.length, each, commits: BATCHES_KEY });
}

const unwritten = (outcome: Reject): WriteRubricResult => ({
  outcome,
  dropped: [],
  passages: [],
  restsOnCorpus: false,
});

export async function rubricBatch(dependencies: Dependencies, run: Run, batch: number): Promise<void> {
  await run.once<WorkRow[]>(`${BATCHES_KEY}/${batch}`, async () => {
    const { settings } = run;
    const { prompts, rubricLog, isWithinLimit } = await loadInputs(run);
    const [models, search] = [dependencies.models(run), lazySearch(dependencies, run)];
    const pending = await run.memoize(PLAN_KEY, () => run.result<string[]>(PLAN_KEY));
    // A purge may have removed a question since the plan was made.
    const due = batchOf(pending, settings.rubrics.batch, batch).flatMap((id) => prompts.get(id) ?? []);
    const done = await pLimit(ITEM_CONCURRENCY).map(due, async (prompt) => {
      const promptRef = { dataset: prompt.dataset, id: prompt.id };
      const write = async () =>
        (await rubricLog.replay(prompt, search)) ??
        (isWithinLimit(prompt)
          ? writeRubric(models, settings, prompt, search)
          : unwritten({ reason: BEYOND_LIMIT, item: promptRef }));
      const { outcome, dropped, passages, restsOnCorpus } = await write().catch((error) =>
        unwritten(rejectIfUnanswered(error, promptRef)),
      );
      const [reject, result] = "reason" in outcome ? [outcome, null] : [null, outcome];
      const recipe = rubricLog.recipeOf(prompt, restsOnCorpus);
      // The ids let a purge find the rejects.
      const shown = passages.length > 0 ? passages.map(({ documentId }) => ({ document_id: documentId })) : undefined;
      const criteria = dropped.map(
        ({ reason, ...rest }): Reject => ({ reason, item: { ...promptRef, ...rest, shown } }),
      );
      const whole = reject ? [{ ...reject, item: { ...(reject.item as object), shown } }] : [];
      return {
        row: workRow(run, "rubrics", {
          id: rubricId(prompt),
          recipe,
          outcome: reject?.reason ?? KEPT,
          passages,
          result,
        }),
        rejects: [...rejectRows(run, "rubric", whole), ...rejectRows(run, "criterion", criteria)],
      };
    });
    return { result: done.map(({ row }) => row), records: { rejects: done.flatMap(({ rejects }) => rejects) } };
  });
}

/** Whether the passages behind an earlier rubric are known to be unchanged. On the web they never are. */
function isStillGrounded({ id, episode }: RubricRow, log: WorkLog): boolean {
  const row = log.rows.get(id);
  return !episode || Boolean(log.corpus && row?.evidence.length && log.isEvidenceUnchanged(row));
}

/** A prompt that was not worked on, or met a service error or the spending cap, keeps its rubric if that still fits. */
function rubricOf(
  prompt: RubricPrompt,
  work: WorkRow | undefined,
  earlier: RubricRow | undefined,
  log: WorkLog,
): RubricRow | undefined {
  if (work?.outcome === KEPT) return rubricRow(prompt, JSON.parse(work.result));
  if (!earlier || (work && !isServiceError(work.outcome) && !isTransientOutcome(work.outcome))) return undefined;
  const sameReference = prompt.reference === null || prompt.reference === earlier.reference || earlier.episode !== null;
  const fits = sameReference && isDeepStrictEqual(prompt.messages, earlier.messages) && isStillGrounded(earlier, log);
  return fits ? earlier : undefined;
}

export async function publishRubrics(_: Dependencies, run: Run, batches: number): Promise<void> {
  if (await rubricsRef(run)) return;
  const done = await collectBatches<WorkRow>(run, BATCHES_KEY, batches);
  const { prompts, questions, questionsRef, rubricLog } = await loadInputs(run);
  const { log } = rubricLog;
  checkErrorShare(run, "chat prompts", withoutRepeatFailures(done, log.rows));
  const latest = await run.lake.latest("rubrics", OUTPUTS.rubrics.dataset);
  const earlier = new Map((latest ? await run.lake.read("rubrics", latest) : []).map((row) => [row.id, row]));
  const fresh = new Map(done.map((row) => [row.id, row]));
  const outcomes = [...prompts].map(([id, prompt]) => {
    const [work, logged] = [fresh.get(id) ?? rubricLog.findReusable(prompt), log.rows.get(id)];
    const rubric = rubricOf(prompt, work, earlier.get(id), log);
    // An earlier rubric that stands in keeps its passages in the log, so that an edit to them still removes it.
    const standsIn = work && logged && rubric && work.outcome !== KEPT;
    return { rubric, row: standsIn ? { ...work, evidence: logged.evidence } : (work ?? logged) };
  });
  await publishWorkLog(
    run,
    outcomes.flatMap(({ row }) => row ?? []),
  );

  const validation = questionsRef ? await validationQuestions(run) : [];
  const evaluated = await run.lake.readAll("questions", run.plan.avoided);
  const leaks = leakFinder([...questions.filter(({ split }) => split === "test"), ...validation, ...evaluated]);
  const written = outcomes.flatMap(({ rubric }) => rubric ?? []);
  const review = await runReview(run);
  const rubrics = review
    .apply("rubric", written)
    .map((rubric) => ({ ...inheritCalibration(rubric, earlier.get(rubric.id)), held_out: leaks(rubric) || null }));
  const inputs = {
    ...Object.fromEntries(run.plan.prompts.map((ref) => [`prompts/${ref.dataset}`, ref])),
    ...(rubrics.some(({ episode }) => episode) && {
      ...(questionsRef && { questions: questionsRef }),
      ...(log.corpus && run.plan.corpus && { corpus: run.plan.corpus }),
    }),
  };
  // The latest version must not go on holding a banned rubric, or quoting a passage that has been edited or excluded.
  if (rubrics.length > 0 || [...earlier.values()].some((row) => row.episode || review.isBanned("rubric", row)))
    await publishOutput(run, "rubrics", async () => rubrics, inputs);
}
