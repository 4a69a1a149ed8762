// Says what a run's numbers would hide: that a token limit cut its replies off, or that a stage learned nothing.

import { compact } from "es-toolkit/array";
import { meanBy } from "es-toolkit/math";
import type { EvalRow } from "../../schemas/evaluations.ts";
import type { StepRow, TokenLimit } from "../../schemas/records.ts";
import type { Settings } from "../../schemas/settings.ts";
import { formatPercent } from "../evaluation/results.ts";
import { queryParts } from "../lake/part-query.ts";
import type { Run } from "../runs/run.ts";
import { groupsOf, mostCommon } from "../util/collections.ts";

type CutOffs = Pick<StepRow, "cut_off" | "cut_off_by">;

const STAGE_NAMES: Record<StepRow["stage"], string> = { preference: "The preference model", sft: "SFT", grpo: "GRPO" };

const cutOffShare = (rows: readonly CutOffs[]): number => meanBy(rows, ({ cut_off }) => cut_off ?? 0);

function limitToRaise(rows: readonly CutOffs[], { agent, teacher }: Settings): string {
  const values: Record<TokenLimit, number> = {
    "agent.maxTurnTokens": agent.maxTurnTokens,
    "agent.maxTokens": agent.maxTokens,
    "teacher.maxTokens": teacher.maxTokens,
  };
  const limit = mostCommon(rows.map(({ cut_off_by }) => cut_off_by)) ?? "agent.maxTurnTokens";
  return `${limit} (now ${values[limit]})`;
}

function whyNoReward(steps: readonly StepRow[], settings: Settings): string {
  if (steps.every(({ reward }) => reward === null)) return "None could be judged: see `rejects`.";
  if (cutOffShare(steps) >= 0.5) return `Most were cut off: raise ${limitToRaise(steps, settings)}.`;
  const fix = settings.sft.enabled ? "Give SFT more examples or epochs" : "Turn sft.enabled on";
  if (steps.every(({ tool_calls }) => !tool_calls)) return `The policy never searched. ${fix}.`;
  return `The policy searched, but no reply was right. ${fix}, or use a larger policy or easier questions.`;
}

function whyNoUpdate(steps: readonly StepRow[]): string {
  const [{ stage }] = steps;
  if (steps.some(({ grad_norm }) => grad_norm === null))
    return "The gradient was not finite. Check the policy's weights, and engine.device.";
  if (stage !== "grpo") return "No example gave a gradient. Check the examples, and the limit on their tokens.";
  return "Within each group, all rollouts got the same reward. Raise grpo.temperature or grpo.groupSize, or use harder questions.";
}

/** Takes the steps of one stage. */
function learnedNothing(steps: readonly StepRow[], settings: Settings): string | undefined {
  const [{ stage }] = steps;
  const opening = `${STAGE_NAMES[stage]} learned nothing`;
  const span = steps.length === 1 ? "its one step" : `any of its ${steps.length} steps`;
  // The penalties alone still give a gradient, so a stage with no right answer may well have made updates.
  if (stage === "grpo" && steps.every(({ question_base, rubric_base }) => !question_base && !rubric_base)) {
    const rollout = settings.grpo.resample > 0 ? "rollout of a first round" : "rollout";
    return `${opening} about answering: no ${rollout} earned a base reward on ${span}. ${whyNoReward(steps, settings)}`;
  }
  if (steps.every(({ skipped, grad_norm }) => skipped || grad_norm === 0))
    return `${opening}: it had no usable gradient on ${span}. ${whyNoUpdate(steps)}`;
  return undefined;
}

export function trainingNotes(steps: readonly StepRow[], settings: Settings): string[] {
  const grpo = steps.filter(({ stage }) => stage === "grpo");
  const skipped = steps.filter((step) => step.skipped).length;
  return compact([
    ...groupsOf(steps, ({ stage }) => stage).map((ofStage) => learnedNothing(ofStage, settings)),
    cutOffShare(grpo) > 0 &&
      `${formatPercent(cutOffShare(grpo))} of GRPO's rollouts were cut off, and earned nothing. Raise ${limitToRaise(grpo, settings)}.`,
    skipped > 0 &&
      `Steps that made no update, because they had no learning signal or a non-finite gradient: ${skipped}.`,
  ]);
}

/** One note for each limit, with the share of each model's answers that were cut off. */
export function cutOffNotes(evals: readonly EvalRow[], settings: Settings): string[] {
  const affected = groupsOf(evals, ({ model }) => model).filter((rows) => cutOffShare(rows) > 0);
  return groupsOf(affected, (rows) => limitToRaise(rows, settings)).map((models) => {
    const shares = models.map((rows) => `${formatPercent(cutOffShare(rows))} of ${rows[0].model}'s`);
    return (
      `Answers that were cut off, and so count as wrong: ${shares.join(", ")}. ` +
      `For a fair comparison, raise ${limitToRaise(models[0], settings)} and evaluate again.`
    );
  });
}

/** Calibration and the guardrails keep no count of their own, so this reads their rollouts, and none of GRPO's. */
export async function cutOffRepliesNote(run: Run, stage: "calibration" | "guardrail"): Promise<string[]> {
  const share = await run.memoize(`cut off in ${stage}`, async () => {
    const keys = await run.committedParts(
      stage === "calibration" ? "calibration/batches" : "evaluation/batches",
      "rollouts",
    );
    const select = (parts: string): string => `SELECT filename, ending FROM (${parts}) WHERE stage = '${stage}'`;
    const endings = await queryParts<{ ending: string }>(run.lake, "rollouts", keys, select);
    return meanBy([...endings.values()].flat(), ({ ending }) => Number(ending === "token_limit"));
  });
  if (!share) return [];
  const effect = stage === "calibration" ? "and so failed their rubrics" : "which skews the measures";
  return [
    `${formatPercent(share)} of the ${stage} replies were cut off, ${effect}. Raise agent.maxTurnTokens, or teacher.maxTokens for an endpoint.`,
  ];
}
