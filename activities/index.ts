import { checkpointFolder } from "../lib/backends/checkpoints.ts";
import { postWebhook } from "../lib/clients/webhook.ts";
import { throwIfStopped } from "../lib/runs/lifecycle.ts";
import type { Run } from "../lib/runs/run.ts";
import type { RunRef } from "../schemas/run.ts";
import type { ScheduleRef } from "../schemas/schedule.ts";
import type { BoundActivities, Dependencies, RunActivity } from "./dependencies.ts";
import { evaluateBatch, planEvaluation, summarizeEvaluation } from "./evaluation/evaluate.ts";
import { demonstrateBatch, planMix, publishMix } from "./mixing/mix.ts";
import { finishPreference, heldOutBatch, planPreference, reportPreference } from "./preference/model.ts";
import { agreementBatch, planPairs } from "./preference/pairs.ts";
import { checkSplits } from "./questions/check.ts";
import { planQuestions, publishQuestions, synthesizeBatch } from "./questions/synthesize.ts";
import { calibrateBatch, planCalibration, publishCalibration } from "./rubrics/calibrate.ts";
import { planRubrics, publishRubrics, rubricBatch } from "./rubrics/write.ts";
import { withErrorsLogged } from "./run/attempt-log.ts";
import { beginStage, checkDevice, endRun, stagesOf } from "./run/lifecycle.ts";
import { checkFreshness, type FreshnessCheck, type ScheduleActivities, scheduleActivities } from "./schedule.ts";
import { preparePolicy } from "./training/base-model.ts";
import { beginEpoch, finishGrpo, planGrpo } from "./training/grpo-plan.ts";
import { referenceBatch, rolloutBatch, scoreStep } from "./training/grpo-step.ts";
import { finishValidation, validationBatch } from "./training/grpo-validation.ts";
import { countSftShards, finishSft, planSft } from "./training/sft.ts";
import { applyShards, gradientShard, takeSteps } from "./training/update.ts";

// Every activity of a run, under its queue. `calibrateBatch` is under two: an endpoint is calibrated on the data queue,
// and a checkpoint on its device's.
const data = {
  stagesOf,
  beginStage,
  endRun,
  planQuestions,
  synthesizeBatch,
  publishQuestions,
  checkSplits,
  planRubrics,
  rubricBatch,
  publishRubrics,
  planCalibration,
  calibrateBatch,
  publishCalibration,
  planMix,
  demonstrateBatch,
  publishMix,
  planPairs,
  agreementBatch,
  planPreference,
  finishPreference,
  reportPreference,
  planSft,
  countSftShards,
  finishSft,
  planGrpo,
  beginEpoch,
  scoreStep,
  finishValidation,
  finishGrpo,
  planEvaluation,
  summarizeEvaluation,
};
const sampling = { checkDevice, calibrateBatch, referenceBatch, rolloutBatch, validationBatch, evaluateBatch };
const training = { preparePolicy, heldOutBatch, takeSteps, gradientShard, applyShards };

/** The activities that commit a point of a curve, or end the run. */
const TRACKED: RunActivity[] = [takeSteps, applyShards, finishValidation, endRun];

export interface Activities {
  data: BoundActivities<typeof data>;
  sampling: BoundActivities<typeof sampling>;
  training: BoundActivities<typeof training>;
  schedule: ScheduleActivities;
  /** Local activities run inside the workflow's task, so they need no slot that a stuck run could hold. */
  local: { notify: typeof postWebhook; checkFreshness(schedule: ScheduleRef): Promise<FreshnessCheck> };
}

/** Evicts cached checkpoints that another worker has deleted. If this fails, the next activity tries again. */
function evictDeletedCheckpoints({ id, lake }: Run): Promise<void> {
  return lake.store.evictDeleted(checkpointFolder(id)).catch(() => undefined);
}

export function createActivities(dependencies: Dependencies): Activities {
  function bind<T extends Record<string, RunActivity>>(
    activities: T,
    after?: (run: Run) => Promise<void>,
  ): BoundActivities<T> {
    const bound = Object.entries(activities).map(([name, activity]) => [
      name,
      async (ref: RunRef, ...rest: never[]) => {
        const run = await dependencies.openRun(ref);
        await throwIfStopped(run);
        return withErrorsLogged(run, () =>
          activity(dependencies, run, ...rest).finally(async () => {
            await dependencies.calls(run).flush();
            await after?.(run);
            if (TRACKED.includes(activity)) await dependencies.track(run);
          }),
        );
      },
    ]);
    return Object.fromEntries(bound);
  }
  return {
    data: bind(data),
    sampling: bind(sampling, evictDeletedCheckpoints),
    training: bind(training, evictDeletedCheckpoints),
    schedule: scheduleActivities(dependencies),
    local: { notify: postWebhook, checkFreshness: (schedule) => checkFreshness(dependencies, schedule) },
  };
}
