import { CancellationScope, executeChild, workflowInfo } from "@temporalio/workflow";
import type { RunRef, Stage } from "../schemas/run.ts";
import { data, sampling } from "./activities.ts";
import type { Cursor } from "./batches.ts";
import { end } from "./ending.ts";
import { evaluate } from "./evaluation.ts";
import { endingOf, failedWith } from "./failures.ts";
import { mixSft } from "./mix.ts";
import { trainPreference } from "./preference.ts";
import { synthesizeQuestions } from "./questions.ts";
import { calibrateRubrics, writeRubrics } from "./rubrics.ts";
import { preparePolicy, trainGrpo, trainSft } from "./training.ts";

/** The method, in order. A command is a choice among these stages. */
async function method(run: RunRef): Promise<void> {
  const { wanted, hasDevice } = await data.stagesOf(run);
  async function stage(name: Stage, workflow: (cursor: Cursor) => Promise<void>): Promise<void> {
    if (!wanted.includes(name)) return;
    await data.beginStage(run, name);
    // A resumed run must not collide with children of its last attempt that are still closing.
    const workflowId = `${run.id}/${name}/${workflowInfo().runId.slice(-8)}`;
    await executeChild(workflow, { args: [{ run }], workflowId });
  }
  // First, so that no synthesis is spent on a run that cannot train.
  if (hasDevice) await sampling.checkDevice(run);
  await stage("questions", synthesizeQuestions);
  await data.checkSplits(run);
  await stage("rubrics", writeRubrics);
  await stage("mix", mixSft);
  await stage("policy", preparePolicy);
  await stage("preference", trainPreference);
  await stage("sft", trainSft);
  await stage("calibration", calibrateRubrics);
  await stage("grpo", trainGrpo);
  await stage("evaluation", evaluate);
}

export async function pipeline(run: RunRef): Promise<void> {
  try {
    await method(run);
  } catch (error) {
    const ending = endingOf(error);
    if (!failedWith(error, "Stopped")) await CancellationScope.nonCancellable(() => end(run, ending));
    if (ending.status === "completed") return;
    throw error;
  }
  await end(run, { status: "completed", error: null });
}
