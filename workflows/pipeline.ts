import { CancellationScope, setCurrentDetails, setHandler, upsertMemo, workflowInfo } from "@temporalio/workflow";
import { type RunRef, STOP_SIGNAL, type Stage } from "../schemas/run.ts";
import { data, sampling } from "./activities.ts";
import type { Cursor } from "./batches.ts";
import { calibrateRubrics, mixSft, synthesizeQuestions, writeRubrics } from "./datasets.ts";
import { finishRun } from "./ending.ts";
import { evaluate } from "./evaluation.ts";
import { endingOf, failedWith } from "./failures.ts";
import { runChild, stopSignal } from "./pause.ts";
import { STAGE_SUMMARIES } from "./summaries.ts";
import { preparePolicy, trainGrpo, trainPreference, trainSft } from "./training.ts";

/** Runs the stages in order, each as a child workflow. A command selects some of them. */
async function runStages(run: RunRef): Promise<void> {
  const { wanted, hasDevice } = await data.stagesOf(run);
  async function stage(name: Stage, workflow: (cursor: Cursor) => Promise<void>): Promise<void> {
    if (!wanted.includes(name)) return;
    await data.beginStage(run, name);
    // A resumed run must not collide with children of its last attempt that are still closing.
    const workflowId = `${run.id}/${name}/${workflowInfo().runId.slice(-8)}`;
    setCurrentDetails(STAGE_SUMMARIES[name]);
    await runChild(workflow, { run }, { workflowId, staticSummary: STAGE_SUMMARIES[name] });
  }

  if (hasDevice) await sampling.checkDevice(run); // first, so that no synthesis is spent on a run that cannot train
  await stage("questions", synthesizeQuestions); // seed → chain → question → verify
  await data.checkSplits(run); // fails unless there are questions to train and to evaluate on
  await stage("rubrics", writeRubrics); // chat prompt → reference reply → rubrics
  await stage("mix", mixSft); // demonstrations of search, and style examples
  await stage("policy", preparePolicy); // the base model
  await stage("preference", trainPreference); // pairs → agreement filter → preference model
  await stage("sft", trainSft);
  await stage("calibration", calibrateRubrics); // keep the prompts that the SFT policy passes only sometimes
  await stage("grpo", trainGrpo); // 90% questions and 10% rubrics, under the gated, efficiency-aware reward
  await stage("evaluation", evaluate); // accuracy against tool budget and cost
}

export async function pipeline(run: RunRef): Promise<void> {
  let isStopped = false;
  setHandler(stopSignal, (status) => {
    isStopped = true;
    upsertMemo({ [STOP_SIGNAL]: status });
    setCurrentDetails(
      `The run is ${status}.${status === "cancelled" ? "" : ` Continue with \`hopsmith resume ${run.id}\`.`}`,
    );
  });
  try {
    await runStages(run);
  } catch (error) {
    const ending = endingOf(error);
    if (!isStopped && !failedWith(error, "Stopped"))
      await CancellationScope.nonCancellable(() => finishRun(run, ending));
    if (ending.status === "completed") return;
    throw error;
  }
  await finishRun(run, { status: "completed", error: null });
}
