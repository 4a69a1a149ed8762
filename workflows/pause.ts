// Ends the workflows of a run that is paused or stopped, so that Temporal's UI shows none of them as failed.
import { ActivityFailure, ApplicationFailure } from "@temporalio/common";
import {
  type ChildWorkflowOptions,
  defineSignal,
  executeChild,
  patched,
  setCurrentDetails,
  sleep,
} from "@temporalio/workflow";
import { type RunEnding, STOP_SIGNAL } from "../schemas/run.ts";
import { endingOf, failedWith } from "./failures.ts";

/** A command sends this just before it cancels the workflow. The lake already has the run's new status. */
export const stopSignal = defineSignal<[RunEnding["status"]]>(STOP_SIGNAL);

const CAUSES = ["CapReached", "Stopped"] as const;
/** An activity can see the stop in the lake a moment before the command's cancellation reaches Temporal. */
const CANCELLATION_WAIT = "5 seconds";

/** What a workflow returns when it ends early, with its run paused or stopped. */
export interface Paused {
  paused: string;
  cause: (typeof CAUSES)[number];
}

/** Turns a spending cap or a stop into the workflow's result. A workflow cannot cancel itself. */
export function pausable<Input>(
  workflow: (input: Input) => Promise<void>,
): (input: Input) => Promise<Paused | undefined> {
  return async (input) => {
    try {
      await workflow(input);
    } catch (error) {
      const cause = CAUSES.find((type) => failedWith(error, type));
      if (!cause || !patched("pause-is-no-failure")) throw error;
      const paused = endingOf(error).error ?? "";
      setCurrentDetails(paused);
      if (cause === "Stopped" && error instanceof ActivityFailure) await sleep(CANCELLATION_WAIT);
      return { paused, cause };
    }
  };
}

/** Runs a child workflow, and ends this one too if the child was paused. */
export async function runChild<Input>(
  workflow: (input: Input) => Promise<void>,
  input: Input,
  options: ChildWorkflowOptions,
): Promise<void> {
  // The name leads to the `pausable` form that index.ts exports.
  const result: Paused | undefined = await executeChild(workflow.name, { ...options, args: [input] });
  if (result) throw ApplicationFailure.nonRetryable(result.paused, result.cause);
}
