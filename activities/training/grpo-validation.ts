// Chooses GRPO's best checkpoint, by validation accuracy or else by base reward, and stops a run that has collapsed.

import { mean } from "es-toolkit/math";
import type { Backend } from "../../lib/backends/backend.ts";
import { commitCheckpoint, deleteSupersededBest, keepBestCheckpoint } from "../../lib/backends/checkpoints.ts";
import { validationQuestions } from "../../lib/data/run-questions.ts";
import {
  COLLAPSE_ERROR_PREFIX,
  detectCollapse,
  EMPTY_TREND,
  type RewardTrend,
  updateTrend,
} from "../../lib/runs/collapse.ts";
import {
  BEST_CHECKPOINT_KEY,
  type BestCheckpoint,
  guardStateKey,
  modelKey,
  validatedKey,
} from "../../lib/runs/outputs.ts";
import type { Run } from "../../lib/runs/run.ts";
import { baseRewardOf, gradeAnswers } from "../../lib/training/grpo.ts";
import { Collapse } from "../../schemas/errors.ts";
import type { RolloutRow } from "../../schemas/records.ts";
import type { Dependencies } from "../dependencies.ts";
import { batchOf, collectBatches } from "../run/batches.ts";
import { loadTrainingGrader, rolloutRows, sampleGroups, trainingGraderVersion } from "../run/rollouts.ts";
import { checkpointBefore } from "./stage.ts";

type Graded = Pick<RolloutRow, "base" | "tool_calls">;

interface GuardState extends RewardTrend {
  /** The best checkpoint by recent base reward. It is tracked only without validation, which is the better judge. */
  best?: BestCheckpoint;
  /** The version of the grader that gave the trend's rewards. */
  grader?: string;
}

const batchesKey = (step: number): string => `grpo/validation/${step}`;
const percent = (share: number): string => `${Math.round(100 * share)}%`;

/** Returns the best checkpoint as of the latest validation up to `step`, or undefined if there has been none. */
async function bestByValidation(run: Run, step: number): Promise<BestCheckpoint | undefined> {
  const { everySteps } = run.settings.grpo.validation;
  if (everySteps === null || step < 0) return undefined;
  return (
    (await run.findResult<BestCheckpoint>(validatedKey(step))) ?? run.result(validatedKey(step - (step % everySteps)))
  );
}

/** Grades the checkpoint after `step` steps on a batch of questions that training never sees. */
export async function validationBatch(
  dependencies: Dependencies,
  run: Run,
  step: number,
  batch: number,
): Promise<void> {
  await run.once<Graded[]>(`${batchesKey(step)}/${batch}`, async () => {
    const { batch: size, temperature } = run.settings.eval;
    const questions = batchOf(await validationQuestions(run), size, batch);
    // The key omits the step, so all checkpoints get the same random draws, which makes comparisons less noisy.
    const starts = questions.map((row) => ({ task: { kind: "question" as const, row }, key: ["validation", row.id] }));
    const checkpoint = await checkpointBefore(run, "grpo", step);
    const groups = await sampleGroups(dependencies, run, starts, { checkpoint, size: 1, temperature });
    const grader = await loadTrainingGrader(run);
    const verdicts = await Promise.all(
      questions.map((row, index) => gradeAnswers(row, groups[index].rollouts, grader)),
    );
    const rollouts = groups
      .flatMap((group) => rolloutRows(run, "validation", { ...group, key: [...group.key, step] }))
      .map((row, index) => ({ ...row, step, base: baseRewardOf(verdicts[index][0]) }));
    const result = rollouts.map((row) => ({ base: row.base, tool_calls: row.tool_calls + Number(row.refused_calls) }));
    return { result, records: { rollouts } };
  });
}

export async function finishValidation(
  dependencies: Dependencies,
  run: Run,
  step: number,
  batches: number,
): Promise<void> {
  const backend = await dependencies.backend(run);
  const best = await commitCheckpoint(run, backend, validatedKey(step), async () => {
    const graded = await collectBatches<Graded>(run, batchesKey(step), batches);
    const accuracy = mean(graded.map(({ base }) => Number(base)));
    const tool_calls = mean(graded.map((one) => one.tool_calls));
    const grader_version = await trainingGraderVersion(run);
    const candidate = {
      step,
      merits: [accuracy, -tool_calls],
      grader: grader_version,
      checkpoint: await checkpointBefore(run, "grpo", step),
    };
    return {
      result: await keepBestCheckpoint(run, backend, await bestByValidation(run, step - 1), candidate),
      records: { validations: [{ run_id: run.id, step, n: graded.length, accuracy, tool_calls, grader_version }] },
    };
  });
  await deleteSupersededBest(run, backend, best);
}

/** Makes the best checkpoint up to this step the `grpo` model. */
export async function saveBestModel(run: Run, step: number): Promise<BestCheckpoint> {
  const best = await run.once(BEST_CHECKPOINT_KEY, async () => {
    const result = (await bestByValidation(run, step)) ?? (await run.result<GuardState>(guardStateKey(step))).best;
    return { result: result as BestCheckpoint };
  });
  await run.once(modelKey("grpo"), async () => ({ result: best.checkpoint }));
  return best;
}

/**
 * Tracks base reward from step to step, keeps the best checkpoint, and stops a run that has collapsed. `base` is the
 * mean over the rollouts of the checkpoint before this step, or null if none could be judged.
 */
export async function guardAgainstCollapse(
  run: Run,
  backend: Backend,
  step: number,
  base: number | null,
): Promise<void> {
  const { collapse, prompts, validation } = run.settings.grpo;
  if (collapse.share === 0) return;
  const state = await commitCheckpoint<GuardState>(run, backend, guardStateKey(step), async () => {
    const earlier: GuardState = (await run.findResult<GuardState>(guardStateKey(step - 1))) ?? EMPTY_TREND;
    if (base === null) return { result: earlier };
    const grader = await trainingGraderVersion(run);
    // Under a stricter grader, rewards fall with no collapse.
    const trend = updateTrend(earlier.grader === grader ? earlier : EMPTY_TREND, base, collapse);
    // The number of steps is compared first, so that a lucky first step cannot beat a mean over several.
    const merits = [Math.min(trend.recent.length, collapse.steps), mean(trend.recent.slice(-collapse.steps)), base];
    const candidate = { step, merits, grader, checkpoint: await checkpointBefore(run, "grpo", step) };
    const best =
      validation.everySteps === null ? await keepBestCheckpoint(run, backend, earlier.best, candidate) : undefined;
    return { result: { ...trend, best, grader } };
  });
  if (state.best) await deleteSupersededBest(run, backend, state.best);
  const drop = detectCollapse(state, prompts, collapse);
  if (!drop) return;
  const best = await saveBestModel(run, step);
  throw new Collapse(
    `${COLLAPSE_ERROR_PREFIX}: base reward was ${percent(drop.base)} over steps ${step + 2 - drop.steps} to ${step + 1}, after a ` +
      `peak of ${percent(state.peak)}. The best checkpoint, of step ${best.step}, is kept as the grpo model.`,
  );
}
