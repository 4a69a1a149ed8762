// Reads a run's stage, last checkpoint and progress. Most work is counted by its commits, so workers need not report.
import type { Checkpoint, Progress, ProgressSpec, Stage, TrainingStage } from "../../schemas/run.ts";
import { encodeStored, readStored } from "../lake/store.ts";
import { type Output, progressDisplay } from "../util/progress-line.ts";
import { updateKey, updatesKey } from "./outputs.ts";
import type { Run } from "./run.ts";
import { describeMetrics, metricsOf, progressKey, readLatestStep } from "./steps.ts";

export interface LastCheckpoint extends Pick<Checkpoint, "weights" | "weightsSha256"> {
  stage: TrainingStage;
  step: number;
}

export const stageKey = (stage: Stage): string => `stages/${stage}`;

/** Lists the stages that have started, in order. All but the last have finished. */
export async function startedStages(run: Run): Promise<Stage[]> {
  const started = await Promise.all(run.plan.stages.map((stage) => run.findResult(stageKey(stage))));
  return run.plan.stages.filter((_, index) => started[index]);
}

export async function lastCheckpoint(run: Run): Promise<LastCheckpoint | null> {
  for (const stage of ["grpo", "sft", "preference"] as const) {
    const updates = await run.countCommits(updatesKey(stage));
    const checkpoint = await run.findResult<Checkpoint>(updateKey(stage, updates - 1));
    if (!checkpoint) continue;
    const { weights, weightsSha256 } = checkpoint;
    return { stage, step: Number(weights.split("/").at(-2)), weights, weightsSha256 };
  }
  return null;
}

const readProgress = (run: Run): Promise<Progress | undefined> => readStored(run.lake.store, progressKey(run));

async function committedUnits(run: Run, { commits, each, total }: ProgressSpec): Promise<number | undefined> {
  return commits === null ? undefined : Math.min(total, each * (await run.countCommits(commits)));
}

/** Returns the stored progress if a new epoch or continue-as-new reports the same work with no stop in between. */
async function continuedProgress(run: Run, { label, commits }: ProgressSpec): Promise<Progress | undefined> {
  const last = await readProgress(run);
  if (commits === null || last?.label !== label) return undefined;
  return last.startedAt > ((await run.state())?.updated_at ?? "") ? last : undefined;
}

/** Records the work that is about to start. Work that makes no commits reports through the returned function. */
export async function startProgress(run: Run, work: ProgressSpec): Promise<(done: number) => Promise<void>> {
  const done = (await committedUnits(run, work)) ?? 0;
  const { startedAt = new Date().toISOString(), doneAtStart = done } = (await continuedProgress(run, work)) ?? {};
  const report = (done: number): Promise<void> =>
    run.lake.store.put(progressKey(run), encodeStored({ ...work, startedAt, doneAtStart, done }));
  await report(done);
  return report;
}

/** Reports work that a stage must wait for, in place of the stage's own progress, which returns when that work ends. */
export function interimProgress(run: Run, label: string, unit: string): (done: number, total: number) => Promise<void> {
  let interrupted: Progress | undefined;
  let report: ((done: number) => Promise<void>) | undefined;
  return async (done, total) => {
    if (!report) interrupted = await readProgress(run);
    report ??= await startProgress(run, { label, unit, total, each: 1, commits: null });
    if (done < total || !interrupted || interrupted.label === label) return report(done);
    await run.lake.store.put(progressKey(run), encodeStored({ ...interrupted, startedAt: new Date().toISOString() }));
  };
}

async function recountProgress(run: Run, progress: Progress): Promise<Progress> {
  return { ...progress, done: (await committedUnits(run, progress)) ?? progress.done };
}

export async function progressOf(run: Run): Promise<Progress | undefined> {
  const progress = await readProgress(run);
  return progress && recountProgress(run, progress);
}

/** When the work in progress began, or last got further. */
export async function lastProgressAt(run: Run, { commits }: Progress): Promise<string> {
  const [report] = await run.lake.store.listObjects(progressKey(run));
  const times = commits === null ? [] : await run.commitTimes(commits);
  return new Date(times.reduce((a, b) => Math.max(a, b), report.writtenAt.getTime())).toISOString();
}

/** Returns a function that shows the run's progress each time it is called. */
export function runDisplay(run: Run, output: Output): () => Promise<void> {
  const show = progressDisplay(output);
  async function showWithMetrics(progress: Progress): Promise<void> {
    const row = progress.unit === "steps" ? (await readLatestStep(run))?.row : undefined;
    const isOwn = row && progress.commits === updatesKey(row.stage);
    show({ ...progress, metrics: isOwn ? describeMetrics(metricsOf(row)) : undefined });
  }
  let last: Progress | undefined;
  return async () => {
    const progress = await progressOf(run);
    if (!progress) return;
    // A stage usually ends between two polls.
    if (last && last.label !== progress.label) await showWithMetrics(await recountProgress(run, last));
    await showWithMetrics(progress);
    last = progress;
  };
}
