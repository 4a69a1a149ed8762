// Times a run's training steps, and keeps the latest where a progress line can poll it without reading Parquet.
import type { StepRow } from "../../schemas/records.ts";
import type { Progress } from "../../schemas/run.ts";
import { encodeStored, readStored } from "../lake/store.ts";
import type { Run } from "./run.ts";

interface LatestStep {
  row: StepRow;
  endedAt: number;
}

/** What a training step measured. Outside GRPO it has only a loss. */
export interface StepMetrics extends Pick<StepRow, "stage" | "step" | "loss" | "reward" | "cut_off"> {
  /** The share of the step's rollouts on questions that were right. */
  accuracy: number | null;
}

export function metricsOf({ stage, step, loss, reward, question_base, cut_off }: StepRow): StepMetrics {
  return { stage, step, loss, reward, accuracy: question_base, cut_off };
}

export function describeMetrics({ loss, reward, accuracy, cut_off }: StepMetrics): string {
  const parts = [
    loss !== null && `loss ${Number(loss.toFixed(3))}`,
    reward !== null && `reward ${reward.toFixed(2)}`,
    accuracy !== null && `accuracy ${Math.round(100 * accuracy)}%`,
    cut_off !== null && `cut off ${Math.round(100 * cut_off)}%`,
  ];
  return parts.filter(Boolean).join(", ");
}

export const progressKey = ({ id }: Run): string => `runs/${id}/progress.json`;
const latestKey = ({ id }: Run): string => `runs/${id}/latest-step.json`;

export const readLatestStep = (run: Run): Promise<LatestStep | undefined> => readStored(run.lake.store, latestKey(run));

/**
 * Sets `seconds` on the steps of an update that has just been made. They share the time since the last update, or since
 * the stage began or resumed, so a GRPO step's time includes its rollouts on whichever workers.
 */
export async function withSeconds(run: Run, rows: readonly StepRow[]): Promise<StepRow[]> {
  const [latest, progress] = await Promise.all([
    readLatestStep(run),
    readStored<Progress>(run.lake.store, progressKey(run)),
  ]);
  const endedAt = Date.now();
  const startedAt = Math.max(latest?.endedAt ?? 0, progress ? Date.parse(progress.startedAt) : 0);
  const seconds = startedAt > 0 ? Math.round(Math.max(0, endedAt - startedAt) / rows.length) / 1000 : null;
  const timed = rows.map((row) => ({ ...row, seconds }));
  const row = timed[timed.length - 1];
  // An attempt that was given up for lost may end after later steps have.
  const isLate = latest?.row.stage === row.stage && latest.row.step >= row.step;
  if (!isLate) await run.lake.store.put(latestKey(run), encodeStored({ row, endedAt } satisfies LatestStep));
  return timed;
}
