// The pass@k calibration activities: sample the calibration policy on each rubric, judge its replies, and publish which
// rubrics are kept.

import { range } from "es-toolkit/math";
import pLimit from "p-limit";
import { runEpisodes } from "../../lib/agent/harness.ts";
import { trainingRun } from "../../lib/backends/policy.ts";
import { promptHash } from "../../lib/clients/llm/prompts.ts";
import { checkErrorShare, withoutRepeatFailures } from "../../lib/data/incremental/gates.ts";
import { withSearchGate } from "../../lib/data/incremental/search-gate.ts";
import { isTransientOutcome, publishWorkLog, WorkLog, workRow } from "../../lib/data/incremental/work-log.ts";
import { unseenFirst } from "../../lib/data/rl-mix.ts";
import { type Calibration, calibrationFromVerdicts, withCalibration } from "../../lib/data/rubrics/calibration.ts";
import {
  JUDGE_PROMPT,
  JUDGED,
  judgeReplies,
  unansweredVerdict,
  verdictOutcomes,
  verdictRejects,
} from "../../lib/data/rubrics/judge.ts";
import { KEPT_RUBRIC_IDS_KEY, readPublishedRubrics, rubricsRef } from "../../lib/data/rubrics/published.ts";
import { calibrationCheckpoint, parseCalibrationTarget, rubricRoleModels } from "../../lib/data/rubrics/settings.ts";
import type { Rollout } from "../../lib/policy/rollout.ts";
import { initialCheckpoint, publishOutput, rejectRows, sftSourceIds } from "../../lib/runs/outputs.ts";
import type { Run, WorkOutput } from "../../lib/runs/run.ts";
import type { Search } from "../../lib/search/search.ts";
import { attemptOf, baseRewardOf } from "../../lib/training/grpo.ts";
import { sortedBy } from "../../lib/util/collections.ts";
import { seededShuffle, stableId, uniform } from "../../lib/util/random.ts";
import { ITEM_CONCURRENCY, type Reject, rejectIfUnanswered } from "../../lib/util/rejects.ts";
import type { RubricRow } from "../../schemas/datasets.ts";
import type { ModelName } from "../../schemas/run.ts";
import type { Dependencies } from "../dependencies.ts";
import { announceBatches, batchOf, collectBatches } from "../run/batches.ts";
import { type RolloutGroup, rolloutRows, sampleGroups } from "../run/rollouts.ts";

const PLAN_KEY = "calibration/due";
const BATCHES_KEY = "calibration/batches";

/** The policy that is sampled: the one that GRPO starts from or, in a refresh, rubrics.calibrateWith. */
interface CalibrationPolicy {
  /** The value of the `calibrated_on` column. */
  name: string;
  /** Everything else that determines the policy's replies. It is hashed into the work log's recipe. */
  conditions: unknown;
  onDevice: boolean;
  /** The number of prompts per activity. */
  batch: number;
  /** Returns each rubric's samples in order. A reject replaces a sample that an endpoint failed to generate. */
  sample(dependencies: Dependencies, rubrics: readonly RubricRow[]): Promise<(Rollout | Reject)[][]>;
}

interface CalibrationResult extends Calibration {
  id: string;
  /** The outcome of each sample that an endpoint was asked to generate or judge: JUDGED, or a reject reason. */
  outcomes: string[];
}

const calibrationGroup = (row: RubricRow): Omit<RolloutGroup, "rollouts"> => ({
  task: { kind: "rubric", row },
  key: ["calibration", row.id],
});

/** Samples a checkpoint with the settings of the run that trained it. */
async function checkpointPolicy(run: Run, model?: ModelName): Promise<CalibrationPolicy> {
  const trained = await trainingRun(run);
  const checkpoint = await (model ? calibrationCheckpoint(trained, model) : initialCheckpoint(trained, "grpo"));
  const { agent, grpo } = trained.settings;
  const options = { checkpoint, agent, size: run.settings.rubrics.samples, temperature: grpo.temperature };
  return {
    name: checkpoint.weightsSha256,
    conditions: [trained.id, run.settings.seed],
    onDevice: true,
    batch: run.settings.grpo.groupsPerActivity,
    sample: (dependencies, rubrics) =>
      sampleGroups(dependencies, run, rubrics.map(calibrationGroup), options).then(
        (groups) => groups.map(({ rollouts }) => rollouts),
        // A refresh that reaches its cap leaves these rubrics to the next one.
        (error) => rubrics.map(({ id }) => range(options.size).map(() => rejectIfUnanswered(error, { rubric_id: id }))),
      ),
  };
}

function endpointPolicy(run: Run, model: string): CalibrationPolicy {
  const { agent, grpo, rubrics: settings, teacher } = run.settings;
  const { temperature } = grpo;
  return {
    name: model,
    conditions: [agent, temperature, teacher.maxTokens],
    onDevice: false,
    batch: settings.batch,
    async sample(dependencies, rubrics) {
      const models = dependencies.models(run);
      const limit = pLimit(ITEM_CONCURRENCY);
      // Each sample runs as a separate episode, so that a slow or failed one blocks no other.
      async function generate({ id, messages }: RubricRow, sample: number, search: Search): Promise<Rollout | Reject> {
        const sampler = models.agent({ role: "calibration", model, sample, temperature });
        return runEpisodes(sampler, [messages], search, agent).then(
          ([episode]) => ({ ...episode, completions: [], length: 0 }),
          (error) => rejectIfUnanswered(error, { rubric_id: id }),
        );
      }
      return withSearchGate(run, "training", await dependencies.search(run), (search) =>
        Promise.all(
          rubrics.map((row) => limit.map(range(settings.samples), (sample) => generate(row, sample, search))),
        ),
      );
    },
  };
}

async function calibrationPolicyOf(run: Run): Promise<CalibrationPolicy> {
  const { calibrateWith } = run.settings.rubrics;
  if (run.plan.command !== "refresh" || calibrateWith === null) return checkpointPolicy(run);
  const target = parseCalibrationTarget(calibrateWith);
  return target.kind === "endpoint" ? endpointPolicy(run, target.model) : checkpointPolicy(run, target.name);
}

const byId = <Item extends { id: string }>(items: readonly Item[]) => new Map(items.map((item) => [item.id, item]));
const isRollout = (sample: Rollout | Reject): sample is Rollout => "messages" in sample;

async function sampleAndJudge(
  dependencies: Dependencies,
  run: Run,
  policy: CalibrationPolicy,
  rubrics: readonly RubricRow[],
): Promise<WorkOutput<CalibrationResult[]>> {
  const judge = { models: dependencies.models(run), model: rubricRoleModels(run.settings).judge };
  async function calibrate(rubric: RubricRow, samples: readonly (Rollout | Reject)[]) {
    const rollouts = samples.filter(isRollout);
    const judged = await judgeReplies(judge, rubric, rollouts.map(attemptOf));
    const verdicts = [
      ...judged.map((verdict) => (policy.onDevice ? verdict : { outcome: JUDGED, ...verdict })),
      ...samples.flatMap((sample) => (isRollout(sample) ? [] : unansweredVerdict(sample))),
    ];
    const passes = verdicts.map(({ passed }) => passed);
    const found = calibrationFromVerdicts(passes, policy.name);
    const dropped = { reason: found.passes ? "always_passed" : "never_passed", item: { ...rubric, ...found } };
    const rows = rolloutRows(run, "calibration", { ...calibrationGroup(rubric), rollouts });
    return {
      result: { id: rubric.id, ...found, outcomes: verdictOutcomes(verdicts) },
      rollouts: rows.map((row, sample) => ({ ...row, base: baseRewardOf(judged[sample]) })),
      rejects: [...verdictRejects(verdicts), ...(found.kept === false ? [dropped] : [])],
    };
  }
  const sampled = await policy.sample(dependencies, rubrics);
  const done = await Promise.all(rubrics.map((rubric, index) => calibrate(rubric, sampled[index])));
  const rejects = done.flatMap((item) => item.rejects);
  return {
    result: done.map(({ result }) => result),
    records: { rollouts: done.flatMap((item) => item.rollouts), rejects: rejectRows(run, "calibration", rejects) },
  };
}

function rubricsById(run: Run): Promise<Map<string, RubricRow>> {
  return run.memoize("rubrics", async () => byId(await readPublishedRubrics(run)));
}

/** Hashes a calibration's inputs. The corpus is left out, or any edit to it would invalidate every calibration. */
function recipeHasher({ settings }: Run, { name, conditions }: CalibrationPolicy): (rubric: RubricRow) => string {
  const { judge } = rubricRoleModels(settings);
  const judgePrompt = judge && promptHash([JUDGE_PROMPT]);
  const shared = JSON.stringify([name, conditions, settings.rubrics.samples, judge, judgePrompt]);
  return ({ messages, criteria }) => stableId(shared, JSON.stringify([messages, criteria]));
}

/** A training run always samples its own policy. A refresh skips rubrics that an earlier refresh calibrated. */
async function dueRubrics(run: Run, policy: CalibrationPolicy): Promise<RubricRow[]> {
  const { seed, rubrics } = run.settings;
  const rows = [...(await rubricsById(run)).values()].filter(({ held_out }) => !held_out);
  const limit = rubrics.calibrate ?? undefined;
  if (run.plan.command !== "refresh") {
    const seenInSft = await sftSourceIds(run);
    const shuffled = seededShuffle(rows, seed, "calibration");
    return unseenFirst(shuffled, ({ prompt_id }) => seenInSft.has(prompt_id)).slice(0, limit);
  }
  const [log, recipeOf] = [await WorkLog.forRun(run, "calibration"), recipeHasher(run, policy)];
  // Rubrics are ranked by a hash of their ids alone, so that every refresh draws the same ones.
  const ranked = sortedBy(rows, ({ id }) => uniform(seed, "calibration", id));
  return ranked.slice(0, limit).filter((row) => !log.findReusable(row.id, recipeOf(row)));
}

export async function planCalibration(_: Dependencies, run: Run): Promise<{ batches: number; onDevice: boolean }> {
  const policy = await calibrationPolicyOf(run);
  const due = await run.once(PLAN_KEY, async () => ({ result: (await dueRubrics(run, policy)).map(({ id }) => id) }));
  const work = { label: "calibration", unit: "prompts", total: due.length, each: policy.batch, commits: BATCHES_KEY };
  return { batches: await announceBatches(run, work), onDevice: policy.onDevice };
}

export async function calibrateBatch(dependencies: Dependencies, run: Run, batch: number): Promise<void> {
  await run.once(`${BATCHES_KEY}/${batch}`, async () => {
    const [policy, rubrics] = [await calibrationPolicyOf(run), await rubricsById(run)];
    const due = await run.memoize(PLAN_KEY, () => run.result<string[]>(PLAN_KEY));
    const rows = batchOf(due, policy.batch, batch).map((id) => rubrics.get(id) as RubricRow);
    return sampleAndJudge(dependencies, run, policy, rows);
  });
}

/** Adds this run's results to the work log, and returns all of the policy's calibrations that are still valid. */
async function updateWorkLog(run: Run, log: WorkLog, done: CalibrationResult[]): Promise<Map<string, Calibration>> {
  const recipeOf = recipeHasher(run, await calibrationPolicyOf(run));
  const freshById = byId(done);
  const rows = [...(await rubricsById(run)).values()].flatMap((rubric) => {
    const [fresh, recipe] = [freshById.get(rubric.id), recipeOf(rubric)];
    if (!fresh) return log.findByRecipe(rubric.id, recipe) ?? [];
    const { id, outcomes, ...result } = fresh;
    const failures = outcomes.filter((outcome) => outcome !== JUDGED);
    const outcome = failures.find(isTransientOutcome) ?? failures[0] ?? JUDGED;
    return workRow(run, "calibration", { id, recipe, outcome, passages: [], result });
  });
  await publishWorkLog(run, rows);
  return new Map(rows.map(({ id, result }) => [id, JSON.parse(result)]));
}

export async function publishCalibration(_: Dependencies, run: Run, batches: number): Promise<void> {
  const done = await collectBatches<CalibrationResult>(run, BATCHES_KEY, batches);
  const samples = done.flatMap(({ id, outcomes }) => outcomes.map((outcome) => ({ id, outcome })));
  const log = run.plan.command === "refresh" ? await WorkLog.forRun(run, "calibration") : undefined;
  checkErrorShare(run, "calibration samples that took a model", withoutRepeatFailures(samples, log?.rows ?? new Map()));
  async function merged(): Promise<RubricRow[]> {
    const found = log ? await updateWorkLog(run, log, done) : byId(done);
    return [...(await rubricsById(run)).values()].map((row) => withCalibration(row, found.get(row.id)));
  }
  const rubrics = await rubricsRef(run);
  if (rubrics) await publishOutput(run, "calibration", merged, { rubrics });
  await run.once(KEPT_RUBRIC_IDS_KEY, async () => ({ result: done.filter(({ kept }) => kept).map(({ id }) => id) }));
}
