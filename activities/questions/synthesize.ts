// The question stage's activities: plan the seeds, synthesize them in batches, then dedupe and publish the questions
// and their public baseline.

import { sortBy } from "es-toolkit/array";
import pLimit from "p-limit";
import { checkErrorShare, withoutRepeatFailures } from "../../lib/data/incremental/gates.ts";
import {
  isTransientOutcome,
  KEPT,
  publishWorkLog,
  searchSourceName,
  WorkLog,
} from "../../lib/data/incremental/work-log.ts";
import { samplePublicBaseline } from "../../lib/data/questions/baseline.ts";
import { decontaminate, dropDuplicates, limitRepeats } from "../../lib/data/questions/dedupe.ts";
import { diagnose, hasTrialFailed, TRIAL_SEEDS } from "../../lib/data/questions/early-stop.ts";
import { checkQuestionGates, type QuestionDetails, refreshesChatPrompts } from "../../lib/data/questions/gates.ts";
import { quotedTexts, readTrainedKeys, splitQuestions } from "../../lib/data/questions/held-out.ts";
import { parseSeedResult, SeedLog, type SeedPlan } from "../../lib/data/questions/seed-log.ts";
import { corpusSeeds } from "../../lib/data/questions/seed-order.ts";
import { BASELINE_STATS_KEY, SEED_STATS_KEY, type SeedStats, VERIFIED_KEY } from "../../lib/data/questions/stats.ts";
import { type SeedWork, synthesizeFromSeed } from "../../lib/data/questions/synthesize.ts";
import { questionRoleModels } from "../../lib/data/questions/teacher/model/roles.ts";
import { teacherVersion } from "../../lib/data/questions/teacher-version.ts";
import { runReview } from "../../lib/data/review/review.ts";
import { outputKey, outputRef, publishOutput, readOutput, rejectRows } from "../../lib/runs/outputs.ts";
import { type Run, runCorpus } from "../../lib/runs/run.ts";
import { webDocument } from "../../lib/search/web/provider.ts";
import { groupsOf } from "../../lib/util/collections.ts";
import { mapPaced } from "../../lib/util/pace.ts";
import { ITEM_CONCURRENCY } from "../../lib/util/rejects.ts";
import type { QuestionRow, WorkRow } from "../../schemas/datasets.ts";
import { CapReached, InputError } from "../../schemas/errors.ts";
import { PUBLIC_BASELINE, SYNTHESIZED, WEB_DATASET } from "../../schemas/settings.ts";
import type { DatasetRef } from "../../schemas/tables.ts";
import type { Dependencies } from "../dependencies.ts";
import { announceBatches, batchOf, collectBatches } from "../run/batches.ts";
import { workWithModels } from "./model-batch.ts";

const PLAN_KEY = "questions/seeds";
const BATCHES_KEY = "questions/batches";

interface SeedOutcome {
  outcome: string;
  /** Whether the spending cap cost the seed any of its questions. Release 0.1.0 did not record it. */
  capped?: boolean;
  row: WorkRow;
}

async function openSeedLog(run: Run): Promise<SeedLog> {
  const log = await run.memoize("seed log", () => WorkLog.forRun(run, "seeds"));
  return new SeedLog(log, run.settings);
}

/** The seed file's queries in order, or else the corpus's. */
async function loadSeedQueries({ search }: Dependencies, run: Run, log: WorkLog): Promise<string[]> {
  const { lake, plan, settings } = run;
  if (plan.seeds) return (await lake.read("seeds", plan.seeds)).map(({ query }) => query);
  const corpus = await runCorpus(run);
  return corpusSeeds({ store: lake.store, corpus, settings, openSearch: () => search(run), logged: log.rows });
}

export async function planQuestions(dependencies: Dependencies, run: Run): Promise<number> {
  const { pending } = await run.once<SeedPlan>(PLAN_KEY, async () => {
    const seedLog = await openSeedLog(run);
    return { result: await seedLog.plan(await loadSeedQueries(dependencies, run, seedLog.log)) };
  });
  const each = run.settings.questions.batch;
  return announceBatches(run, { label: "questions", unit: "seeds", total: pending.length, each, commits: BATCHES_KEY });
}

/** Returns the work on each of a batch's seeds, by its id. Seeds after an early stop have none. */
async function workOnSeeds(
  dependencies: Dependencies,
  run: Run,
  batch: number,
  seedLog: SeedLog,
): Promise<Map<string, SeedWork>> {
  const { queries, pending } = await run.memoize(PLAN_KEY, () => run.result<SeedPlan>(PLAN_KEY));
  const { questions: settings, seed } = run.settings;
  const ids = batchOf(pending, settings.batch, batch);
  const shared = { search: await dependencies.search(run), settings, seed };
  const roles = questionRoleModels(run.settings.teacher);
  if (roles) {
    const context = { ...shared, roles, models: dependencies.models(run), searchesWeb: !seedLog.log.corpus };
    const positions = await run.memoize("seed positions", async () => new Map(queries.map((id, index) => [id, index])));
    return workWithModels(run, { context, seedLog, batch, ids, positions });
  }
  const context = { ...shared, teacher: await dependencies.teacher(run) };
  const done = await pLimit(ITEM_CONCURRENCY).map(ids, async (id) =>
    synthesizeFromSeed(context, id, await seedLog.reusableDrafts(id)),
  );
  return new Map(ids.map((id, index) => [id, done[index]]));
}

/** Takes each seed through all four stages, so that a spending cap leaves whole questions and not many halves. */
export async function synthesizeBatch(dependencies: Dependencies, run: Run, batch: number): Promise<void> {
  await run.once<SeedOutcome[]>(`${BATCHES_KEY}/${batch}`, async () => {
    const log = await openSeedLog(run);
    const done = [...(await workOnSeeds(dependencies, run, batch, log))];
    const rejects = done
      .flatMap(([, work]) => work.rejects)
      .filter(({ reason }) => reason !== "cap_reached")
      .flatMap((reject) => rejectRows(run, reject.stage, [reject]));
    const result = await Promise.all(
      done.map(async ([id, work]) => ({
        outcome: work.outcome,
        capped: work.rejects.some(({ reason }) => reason === "cap_reached"),
        row: await log.toWorkRow(run, id, work),
      })),
    );
    return { result, records: { rejects } };
  });
}

/** Publishes the public questions that the synthesized ones are compared with. */
async function publishBaseline(run: Run): Promise<void> {
  const { lake, plan, settings } = run;
  await run.once(BASELINE_STATS_KEY, async () => {
    const review = await runReview(run);
    const { rejects, wanted, ...sampled } = await samplePublicBaseline({
      imported: review.apply("question", await lake.readAll("questions", plan.baseline)),
      evaluated: await lake.readAll("questions", plan.avoided),
      synthesized: await readOutput(run, "questions"),
      settings: settings.questions,
      seed: settings.seed,
    });
    const kept = review.apply("question", sampled.kept);
    const drawn = kept.filter(({ format }) => format === null).length;
    const refs = [await outputRef(run, "questions"), ...plan.baseline];
    const inputs = Object.fromEntries(refs.map((ref) => [ref.dataset, ref]));
    const origin = { runId: run.id, inputs, details: { wanted, drawn } };
    if (drawn > 0) await lake.publish("questions", PUBLIC_BASELINE, [await lake.writePart("questions", kept)], origin);
    return { result: { wanted, drawn }, records: { rejects: rejectRows(run, "baseline", rejects) } };
  });
}

const questionsOf = (row: WorkRow): QuestionRow[] => (row.outcome === KEPT ? parseSeedResult(row).questions : []);
const allQuestionsOf = async (rows: Iterable<WorkRow>): Promise<QuestionRow[]> =>
  (await mapPaced(rows, questionsOf)).flat();

/** Dedupes and decontaminates questions, format copies with them. A published one wins, so ids are stable. */
async function distinctQuestions(
  run: Run,
  rows: readonly WorkRow[],
  retired: readonly QuestionRow[],
): Promise<QuestionRow[]> {
  const kept = await run.once("questions/distinct", async () => {
    const last = await run.lake.latest("questions", SYNTHESIZED);
    const published = new Set((await run.lake.readAll("questions", last ? [last] : [])).map(({ id }) => id));
    const candidates = (await allQuestionsOf(rows)).filter(({ format }) => format === null);
    // A banned question wins too, or its twin would take its place.
    const review = await runReview(run);
    const isNew = (row: QuestionRow): boolean => !published.has(row.id) && !review.verdictOn("question", row);
    const originals = sortBy(candidates, [(row) => Number(isNew(row)), "id"]);
    const distinct = await dropDuplicates(originals, run.settings.questions.similarity);
    const clean = await decontaminate(distinct.kept, await run.lake.readAll("questions", run.plan.avoided));
    const varied = limitRepeats(clean.kept);
    const rejects = [
      ...[distinct, clean, varied].flatMap((stage) => stage.rejects),
      ...retired.map((item) => ({ reason: "retired", item })),
    ];
    return { result: varied.kept.map(({ id }) => id), records: { rejects: rejectRows(run, "publish", rejects) } };
  });
  const remainingIds = new Set(kept);
  return rows.flatMap((row) =>
    groupsOf(questionsOf(row), ({ id, original_id }) => original_id ?? id)
      .filter(([original]) => remainingIds.delete(original.id))
      .flat(),
  );
}

/** Publishes the web results that the questions quote as documents, so that the evidence outlives the pages. */
async function publishWebResults(run: Run, rows: readonly WorkRow[]): Promise<DatasetRef> {
  const results = rows.flatMap((row) => parseSeedResult(row).results);
  const documents = new Map(results.map((result) => [result.documentId, webDocument(result)]));
  const part = await run.lake.writePart("documents", [...documents.values()]);
  return run.lake.publish("documents", WEB_DATASET, [part], { runId: run.id });
}

/** Finds the text of a quoted web result by its id. */
function webTexts(rows: readonly WorkRow[]): (documentId: string) => string | undefined {
  const texts = new Map(rows.flatMap((row) => parseSeedResult(row).results).map((one) => [one.documentId, one.text]));
  return (documentId) => texts.get(documentId);
}

function nothingToPublish(run: Run, { deferred, diagnosis }: SeedStats): InputError {
  if (deferred > 0) {
    return new CapReached(
      "The spending cap was reached before any question was finished. The responses that were paid for are cached: " +
        "raise the cap and start a new refresh, or let the next one continue.",
    );
  }
  return new InputError(
    `No question passed verification, so none was published. ${diagnosis ?? ""} ` +
      `For the reasons, run: hopsmith sql "FROM rejects WHERE run_id = '${run.id}'"`,
  );
}

/** Builds the next version of the questions from every seed's outcome, whether new or reused. */
async function publishSynthesized(run: Run, batches: number): Promise<void> {
  const { plan, settings } = run;
  const { queries } = await run.result<SeedPlan>(PLAN_KEY);
  const seedLog = await openSeedLog(run);
  const { log } = seedLog;
  const fresh = await collectBatches<SeedOutcome>(run, BATCHES_KEY, batches);
  const tried = fresh.map(({ row, outcome }) => ({ id: row.id, outcome }));
  checkErrorShare(run, "seeds", withoutRepeatFailures(tried, log.rows));

  const all = new Map(fresh.map(({ row }) => [row.id, row]));
  for (const row of log.rows.values()) {
    const carried = !all.has(row.id) && (await seedLog.carriedOver(row));
    if (carried) all.set(row.id, carried);
  }
  // A seed that is no longer asked for stays in the work log, so that asking for it again costs nothing.
  const [rows, logged] = [queries.flatMap((query) => all.get(query) ?? []), [...all.values()]];
  const loggedIds = new Set((await allQuestionsOf(logged)).map(({ id }) => id));
  const retired = (await allQuestionsOf(log.rows.values())).filter(({ id, format }) => !format && !loggedIds.has(id));
  const distinct = await distinctQuestions(run, rows, retired);
  const stats = await run.once<SeedStats>(SEED_STATS_KEY, async () => {
    await publishWorkLog(run, logged);
    const deferred = fresh.filter(({ outcome, capped }) => capped || outcome === "cap_reached").length;
    const reused = rows.length - fresh.length;
    const stopped = await hasTrialFailed(run);
    const cause = diagnose((stopped ? fresh : rows).map(({ outcome }) => outcome));
    const stop = `The first ${TRIAL_SEEDS} seeds all failed, so the run stopped early. The next one tries those after them.`;
    const diagnosis = stopped ? `${stop} ${cause}` : distinct.length === 0 ? cause : undefined;
    return { result: { diagnosis, reused, worked: fresh.length - deferred, deferred, retired: retired.length } };
  });
  await run.once(VERIFIED_KEY, async () => {
    const verified = await allQuestionsOf(fresh.map(({ row }) => row));
    return { result: verified.filter(({ format }) => format === null).length };
  });
  const { testShare } = settings.questions;
  const textOf = log.corpus ? await quotedTexts(log.corpus, distinct) : webTexts(rows);
  const history = await readTrainedKeys(run.lake);
  const { kept, rejects } = await splitQuestions(distinct, textOf, history, testShare);
  if (kept.length === 0 && !refreshesChatPrompts(run)) throw nothingToPublish(run, stats);
  // Verdicts come after the splits, so that an edit cannot move a question or those linked to it.
  const review = await runReview(run);
  const questions = review.apply("question", kept);
  const banned = kept.filter((row) => row.format === null && review.isBanned("question", row));

  const details: QuestionDetails = {
    searched: searchSourceName(settings.search, plan.corpus?.dataset),
    teacher: teacherVersion(settings),
    limit: settings.questions.limit,
    testShare,
    seeds: rows.filter(({ outcome }) => !isTransientOutcome(outcome)).length,
    questions: questions.filter(({ format }) => format === null).length,
  };
  // The gates look for a failure, and a ban is deliberate.
  await checkQuestionGates(run, { ...details, questions: details.questions + banned.length });
  const inputs = {
    ...(plan.corpus && { corpus: plan.corpus }),
    ...(plan.seeds && { seeds: plan.seeds }),
    ...(!log.corpus && { results: await publishWebResults(run, rows) }),
  };
  await publishOutput(run, "questions", async () => questions, inputs, details, {
    rejects: rejectRows(run, "publish", [...rejects, ...banned.map((item) => ({ reason: "banned", item }))]),
    basedOn: history.version,
  });
}

export async function publishQuestions(_: Dependencies, run: Run, batches: number): Promise<void> {
  if (!(await run.findResult(outputKey("questions")))) await publishSynthesized(run, batches);
  // The summary takes in the new version now, before a purge can remove rows from it.
  await readTrainedKeys(run.lake);
  if (run.plan.baseline.length > 0) await publishBaseline(run);
}
