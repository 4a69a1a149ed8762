import type { Models } from "../lib/agent/models.ts";
import type { Backend } from "../lib/backends/backend.ts";
import type { Calls } from "../lib/clients/calls/calls.ts";
import type { Teacher } from "../lib/data/questions/teacher/teacher.ts";
import type { Engine } from "../lib/engine/engine.ts";
import type { RuntimeOptions } from "../lib/engine/graph/program.ts";
import type { Lake } from "../lib/lake/lake.ts";
import type { ChatFormat } from "../lib/policy/chat-format.ts";
import type { Run } from "../lib/runs/run.ts";
import type { Search } from "../lib/search/search.ts";
import type { ProjectRef, RunPlan, RunRef } from "../schemas/run.ts";
import type { ScheduledRequest, ScheduleRef } from "../schemas/schedule.ts";

/** What activities depend on. The worker supplies these, and activities build none themselves. */
export interface Dependencies {
  openLake(ref: ProjectRef): Promise<Lake>;
  openRun(ref: RunRef): Promise<Run>;
  /** Plans a scheduled run as the command line would. Returns null if it would only repeat an earlier run. */
  planScheduled(schedule: ScheduleRef, request: ScheduledRequest): Promise<RunPlan | null>;
  search(run: Run): Promise<Search>;
  /** The client for model and search requests. Each activity has its own. */
  calls(run: Run): Calls;
  models(run: Run): Models;
  /** Brings TensorBoard's events and MLflow up to date. It never throws. */
  track(run: Run): Promise<void>;
  /** The extractive teacher. */
  teacher(run: Run): Promise<Teacher>;
  /** The policy's tokenizer and chat template, which load without its weights. */
  chat(run: Run): Promise<ChatFormat>;
  /** The back end of the run that trained the checkpoints, which is by default the one that `run`'s plan names. */
  backend(run: Run, trained?: Run): Promise<Backend>;
  /** Only for pretraining `tiny`, which is the engine's own model. */
  engine: Engine;
  /** The run's engine settings, as they apply on this worker. */
  runtime(run: Run): RuntimeOptions;
}

/** An activity's implementation. It takes an open run, where the workflow passes a reference. */
export type RunActivity = (dependencies: Dependencies, run: Run, ...rest: never[]) => Promise<unknown>;

export type BoundActivities<Activities> = {
  [Name in keyof Activities]: Activities[Name] extends (
    dependencies: Dependencies,
    run: Run,
    ...rest: infer Rest
  ) => infer Result
    ? (ref: RunRef, ...rest: Rest) => Result
    : never;
};
