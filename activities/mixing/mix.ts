// The activities that build the SFT mix: plan a round, write its demonstrations in batches, and publish the result.

import { isDeepStrictEqual } from "node:util";
import { range } from "es-toolkit/math";
import pLimit from "p-limit";
import { endpointOf } from "../../lib/clients/llm/endpoint.ts";
import { checkErrorShare, withoutRepeatFailures } from "../../lib/data/incremental/gates.ts";
import {
  BEYOND_LIMIT,
  isTransientOutcome,
  KEPT,
  passageOf,
  publishWorkLog,
  searchedCorpus,
  WorkLog,
  workRow,
} from "../../lib/data/incremental/work-log.ts";
import { refreshesChatPrompts } from "../../lib/data/questions/gates.ts";
import { type Review, runReview } from "../../lib/data/review/review.ts";
import { readPublishedRubrics, rubricsRef } from "../../lib/data/rubrics/published.ts";
import { idsBeyondLimit, questionsRef, readQuestions, withoutValidation } from "../../lib/data/run-questions.ts";
import { type Annotation, type Annotator, annotateTask, replayRow } from "../../lib/data/sft/annotate.ts";
import { codeAnnotator } from "../../lib/data/sft/code-annotator.ts";
import {
  besideGrounded,
  buildMixQueues,
  enabledBehaviours,
  exampleId,
  inSamplingOrder,
  type MixQueues,
  type MixSample,
  type MixTask,
  mixDetails,
  sampleMix,
  type TaskStatus,
  taskId,
} from "../../lib/data/sft/mix.ts";
import { modelAnnotator } from "../../lib/data/sft/model-annotator.ts";
import { checkMixSettings, createRecipeHasher } from "../../lib/data/sft/recipe.ts";
import {
  findRowsIgnoringTools,
  groundedExamples,
  prepareImportedExamples,
  styleExamples,
} from "../../lib/data/sft/style.ts";
import { OUTPUTS, outputKey, publishOutput, rejectRows, TRAINING_MIX_DATASET } from "../../lib/runs/outputs.ts";
import { Run } from "../../lib/runs/run.ts";
import { ITEM_CONCURRENCY, type Reject } from "../../lib/util/rejects.ts";
import type { SftExampleRow, WorkRow } from "../../schemas/datasets.ts";
import { InputError } from "../../schemas/errors.ts";
import type { Settings } from "../../schemas/settings.ts";
import { modelFor } from "../../schemas/settings-models.ts";
import type { Dependencies } from "../dependencies.ts";
import { announceBatches, batchOf, collectBatches } from "../run/batches.ts";
import { lazySearch } from "../run/search.ts";

const planKey = (round: number): string => `mix/plans/${round}`;
const batchesKey = (round: number): string => `mix/rounds/${round}`;
const plannedTaskIds = (run: Run, round: number): Promise<string[]> => run.result(planKey(round));

const hasTrajectory = ({ result }: WorkRow): boolean => result !== "null";

interface MixInputs {
  queues: MixQueues;
  tasks: ReadonlyMap<string, MixTask>;
  /** The style examples, in sampling order. */
  style: SftExampleRow[];
  /** The references that searched, in sampling order. */
  grounded: SftExampleRow[];
  importRejects: Reject[];
  /** The work log as the run found it. `reusable` holds those of its rows that need not be redone. */
  log: WorkLog;
  reusable: WorkRow[];
  /** Earlier trajectories whose documents are unchanged. A refresh keeps each until it has a replacement. */
  fallbacks: ReadonlyMap<string, WorkRow>;
  /** Whether `--limit` lets a model be paid for the task. */
  isWithinLimit(task: MixTask): boolean;
}

interface MixState extends MixInputs {
  /** The work log rows of this run's rounds, without the tasks that the spending cap stopped. */
  done: WorkRow[];
  capped: boolean;
  /** The row in effect for each task: this run's, else a reusable one, else (at the cap) a fallback. */
  outcomes: ReadonlyMap<string, WorkRow>;
  sample: MixSample;
}

/** The examples that come from rubrics and from imported sets, and so cost nothing here. */
async function loadChatExamples(
  dependencies: Dependencies,
  run: Run,
): Promise<Pick<MixInputs, "style" | "grounded" | "importRejects">> {
  const { lake, settings, plan } = run;
  const { agent } = settings;
  const rubrics = (await readPublishedRubrics(run)).filter(({ held_out }) => !held_out);
  const review = await runReview(run);
  const imports = review.apply("demonstration", await lake.readAll("sft_examples", plan.examples));
  const imported = prepareImportedExamples(imports, agent);
  const corpus = settings.search.provider === "corpus" ? lazySearch(dependencies, run) : undefined;
  const reasons = await run.once("mix/ignoring-tools", async () => ({
    result: await findRowsIgnoringTools(rubrics, imported.kept, corpus),
  }));
  const isFit = ({ id }: { id: string }): boolean => !Object.hasOwn(reasons, id);
  const unfit = [...rubrics, ...imported.kept].filter((row) => !isFit(row));
  const style = [...styleExamples(rubrics.filter(isFit), agent), ...imported.kept.filter(isFit)];
  const grounded = enabledBehaviours(settings).includes("search") ? groundedExamples(rubrics.filter(isFit), agent) : [];
  return {
    style: inSamplingOrder(review.apply("demonstration", style), settings, "style"),
    grounded: inSamplingOrder(review.apply("demonstration", grounded), settings, "grounded"),
    importRejects: [...imported.rejects, ...unfit.map((item) => ({ reason: reasons[item.id], item }))],
  };
}

/** A banned demonstration's task leaves its queue, so that the next one takes its place. */
function reviewedQueues(queues: MixQueues, review: Review): MixQueues {
  function reviewed(task: MixTask): MixTask[] {
    if (review.isBanned("demonstration", { dataset: OUTPUTS.mix.dataset, id: exampleId(task) })) return [];
    const { question, answer } = review.editFor("question", task.question) ?? {};
    return [{ ...task, isEdited: (question ?? answer) !== undefined }];
  }
  return new Map([...queues].map(([behaviour, queue]) => [behaviour, queue.flatMap(reviewed)]));
}

function loadMixInputs(dependencies: Dependencies, run: Run): Promise<MixInputs> {
  return run.memoize("mix/inputs", async () => {
    const { settings, plan } = run;
    const questions = await withoutValidation(run, await readQuestions(run));
    const allQueues = reviewedQueues(buildMixQueues(questions, settings), await runReview(run));
    const tasks = new Map([...allQueues.values()].flat().map((task) => [taskId(task), task]));
    const log = await WorkLog.forRun(run, "trajectories");
    const recipeOf = createRecipeHasher(settings);
    function isFallback(row: WorkRow): boolean {
      const task = tasks.get(row.id);
      if (!task || plan.command !== "refresh" || !hasTrajectory(row)) return false;
      // On the web, only the recipe hash shows whether the row may hold a page that has since been excluded.
      return log.corpus ? log.isEvidenceUnchanged(row) : log.findByRecipe(row.id, recipeOf(task)) !== undefined;
    }
    const fallbacks = new Map([...log.rows].filter(([, row]) => isFallback(row)));
    const beyond = idsBeyondLimit(run, questions);
    const isWithinLimit = ({ question }: MixTask): boolean => !beyond.has(question.original_id ?? question.id);
    // A task beyond the limit is not worked on. It keeps its earlier trajectory, if that still stands.
    const reusable = new Map(
      [...tasks].flatMap(([id, task]) => {
        const current = log.rows.has(id) ? log.findReusable(id, recipeOf(task)) : undefined;
        const row = current ?? (isWithinLimit(task) ? undefined : fallbacks.get(id));
        return row ? [[id, row]] : [];
      }),
    );
    // If its documents have changed, it is brought up to date where that is free, or the mix would shrink to the limit.
    const isAvailable = (task: MixTask): boolean =>
      isWithinLimit(task) || reusable.has(taskId(task)) || log.rows.get(taskId(task))?.outcome === KEPT;
    return {
      queues: new Map([...allQueues].map(([behaviour, queue]) => [behaviour, queue.filter(isAvailable)])),
      tasks,
      ...(await loadChatExamples(dependencies, run)),
      log,
      reusable: [...reusable.values()],
      fallbacks,
      isWithinLimit,
    };
  });
}

async function mixStateAfter(dependencies: Dependencies, run: Run, rounds: number): Promise<MixState> {
  const inputs = await loadMixInputs(dependencies, run);
  const attempts: WorkRow[][] = [];
  for (const round of range(rounds)) {
    const batches = Math.ceil((await plannedTaskIds(run, round)).length / run.settings.questions.batch);
    attempts.push(await collectBatches<WorkRow>(run, batchesKey(round), batches));
  }
  const done = attempts.flat().filter(({ outcome }) => outcome !== "cap_reached");
  const capped = done.length < attempts.flat().length;
  /** After a transient failure, uses the old trajectory but keeps the outcome, so that the next run retries. */
  function withFallback(row: WorkRow): WorkRow {
    const fallback = isTransientOutcome(row.outcome) ? inputs.fallbacks.get(row.id) : undefined;
    return fallback ? { ...row, evidence: fallback.evidence, result: fallback.result } : row;
  }
  const rows = [...(capped ? inputs.fallbacks.values() : []), ...inputs.reusable, ...done.map(withFallback)];
  const outcomes = new Map(rows.map((row) => [row.id, row]));
  function statusOf(task: MixTask): TaskStatus {
    const row = outcomes.get(taskId(task));
    if (!row) return "pending";
    return hasTrajectory(row) ? "kept" : "rejected";
  }
  const sample = sampleMix(
    inputs.queues,
    inputs.style.length,
    besideGrounded(run.settings, inputs.grounded.length),
    statusOf,
  );
  return { ...inputs, done, capped, outcomes, sample };
}

/** Returns the round's number of batches, which is 0 once the sample is final or the spending cap is reached. */
export async function planMix(dependencies: Dependencies, run: Run, round: number): Promise<number> {
  if (await run.findResult(outputKey("mix"))) return 0;
  checkMixSettings(run.settings);
  const ids = await run.once(planKey(round), async () => {
    const { done, log, capped, sample, importRejects } = await mixStateAfter(dependencies, run, round);
    // The gate is checked every round, before more is spent on a failing service.
    checkErrorShare(run, "trajectories", withoutRepeatFailures(done, log.rows));
    const rejects = rejectRows(run, "mix", round === 0 ? importRejects : []);
    return { result: capped ? [] : sample.pending.map(taskId), records: { rejects } };
  });
  if (ids.length === 0) return 0;
  return announceBatches(run, {
    label: round === 0 ? "sft mix" : `sft mix, round ${round + 1}`,
    unit: "trajectories",
    total: ids.length,
    each: run.settings.questions.batch,
    commits: batchesKey(round),
  });
}

function annotatorOf(dependencies: Dependencies, run: Run): Annotator {
  const model = modelFor(run.settings.teacher, "annotator");
  if (model !== null) return modelAnnotator(dependencies.models(run), model, run.settings.agent.budget);
  return codeAnnotator({ notes: run.settings.mix.notes, format: run.settings.agent.format });
}

/** Enough tasks to keep the endpoint busy. With more, a spending cap would leave many trajectories half done. */
function tasksInFlight(settings: Settings): number {
  const model = modelFor(settings.teacher, "annotator");
  return model === null ? ITEM_CONCURRENCY : 2 * endpointOf(settings, model).concurrency;
}

export async function demonstrateBatch(
  dependencies: Dependencies,
  run: Run,
  round: number,
  batch: number,
): Promise<void> {
  const { settings } = run;
  await run.once(`${batchesKey(round)}/${batch}`, async () => {
    const inputs = await loadMixInputs(dependencies, run);
    const ids = batchOf(await plannedTaskIds(run, round), settings.questions.batch, batch);
    const tasks = ids.flatMap((id) => inputs.tasks.get(id) ?? []);
    const context = {
      annotator: annotatorOf(dependencies, run),
      search: await dependencies.search(run),
      agent: settings.agent,
      spareSearches: settings.mix.spareSearches,
    };
    const recipeOf = createRecipeHasher(settings);
    const isFree = modelFor(settings.teacher, "annotator") === null;
    const annotations = await pLimit(tasksInFlight(settings)).map(tasks, async (task): Promise<Annotation> => {
      const edited = inputs.log.findEdited(taskId(task), recipeOf(task));
      const replayed = edited && (await replayRow(context, JSON.parse(edited.result)));
      if (replayed) return replayed;
      if (isFree || inputs.isWithinLimit(task)) return annotateTask(context, task);
      return { passages: [], reject: { reason: BEYOND_LIMIT, item: { ...task.question, behaviour: task.behaviour } } };
    });
    const quotedIds = tasks.flatMap(({ question }) => question.chain.map(({ document_id }) => document_id));
    const passages = await (await searchedCorpus(run))?.get(quotedIds);
    const rejects = annotations.flatMap((annotation) => ("reject" in annotation ? annotation.reject : []));
    const result = tasks.map((task, index) => {
      const annotation = annotations[index];
      const quoted = task.question.chain.map(({ document_id, entity, quote }) => {
        const row = passages?.get(document_id);
        return row ? passageOf(row) : { documentId: document_id, title: entity, text: quote };
      });
      return workRow(run, "trajectories", {
        id: taskId(task),
        recipe: recipeOf(task),
        outcome: "row" in annotation ? KEPT : annotation.reject.reason,
        passages: [...quoted, ...annotation.passages],
        result: "row" in annotation ? annotation.row : null,
      });
    });
    return { result, records: { rejects: rejectRows(run, "trajectory", rejects) } };
  });
}

function emptyMixError({ id, settings }: Run): InputError {
  return new InputError(
    settings.sft.styleShare === 1
      ? "sft.styleShare is 1 and there is no style example, so there is no SFT mix. Lower it, or import an SFT set."
      : "No training question could be demonstrated, so there is no SFT mix. Raise --limit or agent.budget, or lower " +
          `questions.testShare; for the reasons, run: hopsmith sql "FROM rejects WHERE run_id = '${id}'"`,
  );
}

/** A training run must not replace the full mix that a refresh has made from the same questions. */
async function mixDataset(run: Run): Promise<string> {
  const { lake, plan } = run;
  const { table, dataset } = OUTPUTS.mix;
  const latest = plan.command === "refresh" ? undefined : await lake.latest(table, dataset);
  if (!latest) return dataset;
  const { runId, inputs } = (await lake.manifest(table, latest)).origin;
  const isFull = (await Run.find(lake, runId ?? ""))?.plan.command === "refresh";
  return isFull && isDeepStrictEqual(inputs?.questions, await questionsRef(run)) ? TRAINING_MIX_DATASET : dataset;
}

export async function publishMix(dependencies: Dependencies, run: Run, rounds: number): Promise<void> {
  if (await run.findResult(outputKey("mix"))) return;
  const { log, tasks, outcomes, sample, style, grounded, capped } = await mixStateAfter(dependencies, run, rounds);
  const review = await runReview(run);
  const trajectories = [...sample.byBehaviour.values()]
    .flatMap(({ kept }) => kept.flatMap((task) => outcomes.get(taskId(task)) ?? []))
    .map(({ result }) => review.edited("demonstration", JSON.parse(result)));
  const room = (run.settings.sft.examples ?? Infinity) - trajectories.length - sample.style.drawn;
  const rows = [...trajectories, ...grounded.slice(0, Math.max(0, room)), ...style.slice(0, sample.style.drawn)];
  if (rows.length === 0 && !capped && !(tasks.size === 0 && refreshesChatPrompts(run))) throw emptyMixError(run);
  // A training run uses only some of a refresh's tasks, and must leave the rest in the log for the next refresh.
  const carried = [...log.rows].filter(([id]) => run.plan.command !== "refresh" || tasks.has(id));
  await publishWorkLog(run, [...new Map([...carried, ...outcomes]).values()]);
  if (rows.length === 0) return;
  const rubrics = await rubricsRef(run);
  const inputs = {
    questions: await questionsRef(run),
    ...(rubrics && { rubrics }),
    ...Object.fromEntries(run.plan.examples.map((ref) => [`sft_examples/${ref.dataset}`, ref])),
  };
  const dataset = await mixDataset(run);
  const named = async (): Promise<SftExampleRow[]> => rows.map((row) => ({ ...row, dataset }));
  await publishOutput(run, "mix", named, inputs, mixDetails(sample, rows, run.settings), { dataset });
}
