// Samples groups of rollouts from a checkpoint and builds their rows, for calibration, GRPO and validation.

import { chunk } from "es-toolkit/array";
import { range } from "es-toolkit/math";
import { type GraderPlugin, loadGrader, RULE_VERSION } from "../../lib/agent/grader.ts";
import { countOverBudgetCalls } from "../../lib/agent/harness.ts";
import { withSearchGate } from "../../lib/data/incremental/search-gate.ts";
import type { GrpoTask } from "../../lib/data/rl-mix.ts";
import { AnswerWithholdingSearch } from "../../lib/data/sft/withhold.ts";
import { generateRollouts, type Rollout, type TokenSampler } from "../../lib/policy/rollout.ts";
import type { Run } from "../../lib/runs/run.ts";
import type { Search } from "../../lib/search/search.ts";
import { baseRewardOf, gradeAnswer, taskMessagesOf } from "../../lib/training/grpo.ts";
import { groupsOf } from "../../lib/util/collections.ts";
import { type RandomKey, stableId } from "../../lib/util/random.ts";
import type { RolloutRow } from "../../schemas/records.ts";
import type { Checkpoint } from "../../schemas/run.ts";
import type { AgentSettings } from "../../schemas/settings-data.ts";
import type { Dependencies } from "../dependencies.ts";

export interface RolloutGroup {
  task: GrpoTask;
  /** The key, the seed and a rollout's index together decide that rollout's random draws. */
  key: RandomKey;
  rollouts: Rollout[];
}

export async function sampleGroups(
  dependencies: Dependencies,
  run: Run,
  groups: readonly Omit<RolloutGroup, "rollouts">[],
  options: {
    checkpoint: Checkpoint;
    size: number;
    temperature: number;
    agent?: AgentSettings;
    recordExperts?: boolean;
  },
): Promise<RolloutGroup[]> {
  const { seed, engine } = run.settings;
  const { checkpoint, size, temperature, recordExperts, agent = run.settings.agent } = options;
  const [chat, search] = [await dependencies.chat(run), await dependencies.search(run)];
  async function sampleAll(gated: Search, sampler: TokenSampler): Promise<RolloutGroup[]> {
    const sampled = new Map<(typeof groups)[number], Rollout[]>();
    // Rollouts that are sampled together share one budget, and a budget of 0 is how a checkpoint is forbidden to search.
    for (const together of groupsOf(groups, ({ task }) => task.kind === "no_tools")) {
      const starts = together.flatMap(({ task, key }) =>
        range(size).map((sample) => ({ task, messages: taskMessagesOf(task), key: [seed, ...key, sample] })),
      );
      const rollouts = await generateRollouts({ chat, sampler }, starts, {
        temperature,
        recordExperts,
        samplingBatch: engine.samplingBatch,
        agent: together[0].task.kind === "no_tools" ? { ...agent, budget: 0 } : agent,
        search: starts.map(({ task }) =>
          task.kind === "unanswerable" ? new AnswerWithholdingSearch(gated, task.row) : gated,
        ),
      });
      for (const [index, own] of chunk(rollouts, size).entries()) sampled.set(together[index], own);
    }
    return groups.map((group) => ({ ...group, rollouts: sampled.get(group) as Rollout[] }));
  }
  return (await dependencies.backend(run)).withSampler(checkpoint, "training", (sampler) =>
    withSearchGate(run, "training", search, (gated) => sampleAll(gated, sampler)),
  );
}

/** The caller fills in `base` for the rubric share's rollouts, because judging them may need a model. */
export function rolloutRows(run: Run, stage: RolloutRow["stage"], { task, key, rollouts }: RolloutGroup): RolloutRow[] {
  return rollouts.map((rollout, sample) => ({
    ...rolloutRow(run, stage, { key, kind: task.kind, id: task.row.id }, rollout, sample),
    base: task.kind === "question" ? baseRewardOf(gradeAnswer(task.row, rollout)) : null,
  }));
}

export function rolloutRow(
  run: Run,
  stage: RolloutRow["stage"],
  { key, kind, id }: { key: RandomKey; kind: RolloutRow["kind"]; id: string },
  rollout: Omit<Rollout, "completions">,
  sample = 0,
): RolloutRow {
  const refused = countOverBudgetCalls(rollout.messages);
  return {
    id: stableId(run.id, ...key, sample),
    run_id: run.id,
    stage,
    step: null,
    group_id: stableId(run.id, ...key),
    kind,
    prompt_id: id,
    sample,
    messages: rollout.messages,
    ending: rollout.ending,
    tool_calls: rollout.toolCalls - refused,
    refused_calls: refused,
    tool_failures: rollout.toolFailures,
    bad_calls: rollout.badCalls,
    length: rollout.length,
    base: null,
    reference_length: null,
    preference: null,
    tool_penalty: null,
    length_penalty: null,
    reward: null,
    advantage: null,
  };
}

export const loadTrainingGrader = ({ settings, context }: Run): Promise<GraderPlugin | undefined> =>
  loadGrader(settings.grpo.grader, context.project);

export const trainingGraderVersion = async (run: Run): Promise<string> =>
  (await loadTrainingGrader(run))?.version ?? RULE_VERSION;
