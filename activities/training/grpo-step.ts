// One GRPO step: samples groups of rollouts, scores them against their references, and makes the examples to train on.

import { chunk } from "es-toolkit/array";
import { mean, range } from "es-toolkit/math";
import { checkErrorShareBeforeCommit, isServiceError } from "../../lib/data/incremental/gates.ts";
import type { GrpoTask } from "../../lib/data/rl-mix.ts";
import { verdictOutcomes, verdictRejects } from "../../lib/data/rubrics/judge.ts";
import { rubricRoleModels } from "../../lib/data/rubrics/settings.ts";
import { cutOffBy, type Rollout } from "../../lib/policy/rollout.ts";
import { referenceCheckpoint, rejectRows } from "../../lib/runs/outputs.ts";
import type { Run } from "../../lib/runs/run.ts";
import {
  baseRewardOf,
  examplesByGroup,
  gradeAnswers,
  judgeGroup,
  type ReferenceComparison,
  type RewardTerms,
  replyOf,
  scoreRollouts,
  taskMessagesOf,
} from "../../lib/training/grpo.ts";
import { countShards } from "../../lib/training/shards.ts";
import { mostCommon } from "../../lib/util/collections.ts";
import { uniform } from "../../lib/util/random.ts";
import type { AgentSettings } from "../../schemas/settings-data.ts";
import type { Dependencies } from "../dependencies.ts";
import { scorePreferences } from "../preference/model.ts";
import { batchOf, collectBatches } from "../run/batches.ts";
import {
  loadTrainingGrader,
  type RolloutGroup,
  rolloutRows,
  sampleGroups,
  trainingGraderVersion,
} from "../run/rollouts.ts";
import {
  type PlannedPrompt,
  promptsForStep,
  REFERENCES_KEY,
  type Reference,
  readGrpoPlan,
  replacementPrompts,
  rolloutBatchCount,
  taskKey,
  totalSteps,
} from "./grpo-plan.ts";
import { guardAgainstCollapse } from "./grpo-validation.ts";
import { checkpointBefore, finiteOrNull, type RolloutMetrics, type UpdateSteps } from "./stage.ts";

/** The judge's error rate covers this many replies. A step has too few, and a whole run would hide a late outage. */
const ERROR_WINDOW = 64;

interface ComparedGroup extends RolloutGroup {
  rollouts: (Rollout & ReferenceComparison)[];
}

interface Verdicts {
  bases: RewardTerms["base"][][];
  /** The outcomes of the latest replies that were sent to the judge. */
  outcomes: string[];
}

type ScoredRollout = Rollout & RewardTerms & Pick<GrpoTask, "kind">;

/** Round 0 is a step's first sample, and later rounds replace groups with no signal. */
function roundKey(kind: "rollouts" | "resampled" | "verdicts" | "scores", step: number, round: number): string {
  return round === 0 ? `grpo/${kind}/${step}` : `grpo/${kind}/${step}.${round}`;
}

function roundPrompts(run: Run, step: number, round: number): Promise<PlannedPrompt[]> {
  return round === 0 ? promptsForStep(run, step) : run.result(roundKey("resampled", step, round));
}

async function readRoundGroups(run: Run, step: number, round: number): Promise<ComparedGroup[]> {
  const batches = rolloutBatchCount(run, (await roundPrompts(run, step, round)).length);
  return collectBatches(run, roundKey("rollouts", step, round), batches);
}

export async function referenceBatch(dependencies: Dependencies, run: Run, batch: number): Promise<void> {
  await run.once<Reference[][]>(`${REFERENCES_KEY}/${batch}`, async () => {
    const { groupsPerActivity, groupSize, references, temperature } = run.settings.grpo;
    const tasks = batchOf((await readGrpoPlan(run)).distinct, groupsPerActivity, batch);
    const starts = tasks.map((task) => ({ task, key: ["reference", task.kind, task.row.dataset, task.row.id] }));
    const options = { checkpoint: await referenceCheckpoint(run), size: references ?? groupSize, temperature };
    const groups = await sampleGroups(dependencies, run, starts, options);
    const grader = await loadTrainingGrader(run);
    const verdicts = await Promise.all(
      groups.map(({ task, rollouts }) => (task.kind === "question" ? gradeAnswers(task.row, rollouts, grader) : [])),
    );
    const result = groups.map(({ rollouts }, index) =>
      rollouts.map((rollout, sample) => ({
        length: rollout.length,
        reply: replyOf(rollout),
        passed: verdicts[index].at(sample)?.passed ?? null,
      })),
    );
    const rollouts = groups.flatMap((group, index) =>
      rolloutRows(run, "reference", group).map((row, sample) => ({
        ...row,
        base: baseRewardOf(result[index][sample]),
      })),
    );
    return { result, records: { rollouts } };
  });
}

async function referencesOf(run: Run, task: GrpoTask): Promise<Reference[]> {
  const { groupsPerActivity } = run.settings.grpo;
  const index = (await readGrpoPlan(run)).distinctIndexes.get(taskKey(task)) as number;
  const batch = await run.result<Reference[][]>(`${REFERENCES_KEY}/${Math.floor(index / groupsPerActivity)}`);
  return batch[index % groupsPerActivity];
}

/** Rollout i is compared with reference i mod n. */
async function compareWithReferences(
  dependencies: Dependencies,
  run: Run,
  groups: readonly RolloutGroup[],
): Promise<ComparedGroup[]> {
  const references = await Promise.all(groups.map(({ task }) => referencesOf(run, task)));
  const referenceOf = (group: number, sample: number): Reference =>
    references[group][sample % references[group].length];
  const pairs = groups.flatMap(({ task, rollouts }, group) =>
    rollouts.map((rollout, sample) => ({
      messages: taskMessagesOf(task),
      response_a: replyOf(rollout),
      response_b: referenceOf(group, sample).reply,
    })),
  );
  const scores = chunk(await scorePreferences(dependencies, run, pairs), run.settings.grpo.groupSize);
  return groups.map((group, index) => ({
    ...group,
    rollouts: group.rollouts.map((rollout, sample) => ({
      ...rollout,
      preference: scores[index][sample],
      referenceLength: referenceOf(index, sample).length,
    })),
  }));
}

export async function rolloutBatch(
  dependencies: Dependencies,
  run: Run,
  step: number,
  batch: number,
  round: number,
): Promise<void> {
  await run.once(`${roundKey("rollouts", step, round)}/${batch}`, async () => {
    const { groupsPerActivity, groupSize: size, temperature, routingReplay: recordExperts } = run.settings.grpo;
    const starts = batchOf(await roundPrompts(run, step, round), groupsPerActivity, batch).map(({ task, place }) => ({
      task,
      key: ["grpo", step, place, ...(round > 0 ? [round] : [])],
    }));
    const checkpoint = await checkpointBefore(run, "grpo", step);
    const groups = await sampleGroups(dependencies, run, starts, { checkpoint, size, temperature, recordExperts });
    return { result: await compareWithReferences(dependencies, run, groups) };
  });
}

/** Computes each rollout's base reward. A model's verdicts are committed once, so that retries agree. */
async function gradeBaseRewards(
  dependencies: Dependencies,
  run: Run,
  step: number,
  groups: readonly RolloutGroup[],
  round: number,
): Promise<Verdicts["bases"]> {
  const { bases } = await run.once<Verdicts>(roundKey("verdicts", step, round), async () => {
    const judge = { models: dependencies.models(run), model: rubricRoleModels(run.settings).judge };
    const grader = await loadTrainingGrader(run);
    const verdicts = await Promise.all(groups.map(({ task, rollouts }) => judgeGroup(judge, task, rollouts, grader)));
    const current = verdictOutcomes(verdicts.flat());
    const earlier = (await run.findResult<Verdicts>(roundKey("verdicts", step - 1, 0)))?.outcomes ?? [];
    const outcomes = [...earlier, ...current].slice(-Math.max(ERROR_WINDOW, current.length));
    const rejects = rejectRows(run, "grpo", verdictRejects(verdicts.flat()));
    if (current.some(isServiceError))
      await checkErrorShareBeforeCommit(run, "replies last sent to the judge", outcomes, rejects);
    return { result: { bases: verdicts.map((group) => group.map(baseRewardOf)), outcomes }, records: { rejects } };
  });
  return bases;
}

const hasSignal = (group: readonly RewardTerms[]): boolean => group.some(({ advantage }) => advantage !== 0);

/** Means leave out the rollouts that could not be judged, and shares do not. */
function rolloutMetricsOf(
  groups: readonly ScoredRollout[][],
  agent: AgentSettings,
): Omit<RolloutMetrics, "grader_version" | "seconds"> {
  const limits = groups.flat().map((rollout) => cutOffBy(rollout, agent));
  const sampled = groups.flat().flatMap(({ completions }) => completions);
  const judged = groups.flat().filter(({ base }) => base !== null);
  const meanOf = (term: (rollout: ScoredRollout) => number | null): number | null =>
    finiteOrNull(mean(judged.map(term).filter((value) => value !== null)));
  return {
    reward: meanOf(({ reward }) => reward),
    question_base: meanOf(({ kind, base }) => (kind === "question" ? base : null)),
    rubric_base: meanOf(({ kind, base }) => (kind === "question" ? null : base)),
    preference: meanOf(({ preference }) => preference),
    tool_calls: meanOf(({ toolCalls }) => toolCalls),
    length: meanOf(({ length }) => length),
    tool_penalty: meanOf(({ tool_penalty }) => tool_penalty),
    length_penalty: meanOf(({ length_penalty }) => length_penalty),
    zero_advantage_share: mean(groups.map((group) => Number(!hasSignal(group)))),
    cut_off: mean(limits.map((limit) => Number(limit !== null))),
    cut_off_by: mostCommon(limits),
    bad_calls: mean(groups.flat().map(({ badCalls }) => Number(badCalls > 0))),
    entropy: finiteOrNull(-mean(sampled.flatMap(({ logProbabilities }) => logProbabilities ?? []))),
  };
}

/** `drawn` has round 0's groups. In `trained`, later rounds' groups replace those that carried no signal. */
async function scoredGroups(run: Run, step: number): Promise<{ drawn: ScoredRollout[][]; trained: ScoredRollout[][] }> {
  const rounds: ScoredRollout[][][] = [];
  for (const round of range(1 + run.settings.grpo.resample)) {
    const scores = await run.findResult<RewardTerms[][]>(roundKey("scores", step, round));
    if (!scores) continue;
    const scored = (await readRoundGroups(run, step, round)).map(({ task: { kind }, rollouts }, index) =>
      rollouts.map((rollout, sample) => ({ ...rollout, ...scores[index][sample], kind })),
    );
    rounds.push(scored);
  }
  const trained = rounds.reduce((earlier, later) => [...earlier.filter(hasSignal), ...later]);
  return { drawn: rounds[0], trained };
}

/** Scores a round. The rewards decide which groups have a gradient, whether to resample, and the number of shards. */
export async function scoreStep(
  dependencies: Dependencies,
  run: Run,
  step: number,
  round: number,
): Promise<{ moreBatches: number; shards: number }> {
  const { seed, reward, grpo } = run.settings;
  const groups = await readRoundGroups(run, step, round);
  const scores = await run.once(roundKey("scores", step, round), async () => {
    const bases = await gradeBaseRewards(dependencies, run, step, groups, round);
    const result = groups.map(({ key, rollouts }, index) =>
      scoreRollouts(rollouts, bases[index], uniform(seed, "free calls", ...key), reward),
    );
    const rollouts = groups.flatMap((group, index) =>
      rolloutRows(run, "grpo", group).map((row, sample) => ({ ...row, ...result[index][sample], step: step + 1 })),
    );
    return { result, records: { rollouts } };
  });
  const meanBase = finiteOrNull(mean(scores.flat().flatMap(({ base }) => base ?? [])));
  if (round === 0) await guardAgainstCollapse(run, await dependencies.backend(run), step, meanBase);
  const withoutSignal = groups.filter((_, index) => !hasSignal(scores[index])).map(({ task }) => task);
  if (round < grpo.resample && withoutSignal.length > 0) {
    await run.once(roundKey("resampled", step, round + 1), async () => ({
      result: await replacementPrompts(run, withoutSignal, step, round),
    }));
    return { moreBatches: rolloutBatchCount(run, withoutSignal.length), shards: 0 };
  }
  if (grpo.shards === 1) return { moreBatches: 0, shards: 1 };
  return { moreBatches: 0, shards: countShards(examplesByGroup((await scoredGroups(run, step)).trained), grpo.shards) };
}

export async function grpoSteps(_: Dependencies, run: Run, step: number): Promise<UpdateSteps> {
  const { temperature, ratio, ratioCap } = run.settings.grpo;
  const { drawn, trained } = await scoredGroups(run, step);
  return {
    total: totalSteps(run),
    steps: [
      {
        step: step + 1,
        batch: { objective: { kind: "grpo", temperature, ratio, ratioCap }, groups: examplesByGroup(trained) },
        rolloutMetrics: {
          ...rolloutMetricsOf(drawn, run.settings.agent),
          grader_version: await trainingGraderVersion(run),
          seconds: null,
        },
      },
    ],
  };
}
