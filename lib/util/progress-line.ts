// Formats and displays the progress of a run or a download.
import type { Progress } from "../../schemas/run.ts";

/** Where messages for the user go. */
export interface Output {
  log(line: string): void;
  /** Replaces the last line in place. It is defined only on a terminal. */
  redraw?(line: string): void;
}

type ProgressCounts = Pick<Progress, "total" | "done" | "doneAtStart" | "startedAt">;

type LabelledProgress = ProgressCounts &
  Pick<Progress, "label" | "unit"> & {
    /** What the last training step measured, in words. */
    metrics?: string;
  };

/** The minimum time between log lines of one stage, when a line cannot be redrawn in place. */
const LOG_PERIOD_MS = 10_000;

/** Returns the rate in units per second, or null until some units are done. */
function rateOf({ done, doneAtStart, startedAt }: ProgressCounts): number | null {
  const rate = (1000 * (done - doneAtStart)) / (Date.now() - Date.parse(startedAt));
  return rate > 0 && Number.isFinite(rate) ? rate : null;
}

export function secondsLeft(counts: ProgressCounts): number | null {
  const rate = rateOf(counts);
  return rate && Math.round((counts.total - counts.done) / rate);
}

export function formatDuration(seconds: number): string {
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  if (whole >= 2 * 86_400) return `${Math.floor(whole / 86_400)}d ${Math.floor((whole % 86_400) / 3600)}h`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
}

/** A `brief` line gives the rate's place to the metrics, so that it fits a terminal. */
export function describeProgress(progress: LabelledProgress, brief = false): string {
  const { label, unit, total, done, metrics } = progress;
  const rate = rateOf(progress);
  const parts = [
    `${label}: ${done}/${total} ${unit}`,
    rate !== null && !(brief && metrics) && `${Number(rate.toPrecision(2))} ${unit}/s`,
    rate !== null && done < total && `${formatDuration(secondsLeft(progress) ?? 0)} left`,
    metrics,
  ];
  return parts.filter(Boolean).join(", ");
}

/** On a terminal each stage redraws one line. In a log it prints a new line periodically. */
export function progressDisplay({ log, redraw }: Output): (progress: LabelledProgress) => void {
  let last = { label: "", done: -1, at: 0 };
  return (progress) => {
    const { label, done, total } = progress;
    const sameStage = label === last.label;
    if (sameStage && done === last.done) return;
    const line = describeProgress(progress);
    if (redraw && done < total) redraw(describeProgress(progress, true));
    else if (!sameStage || done === total || Date.now() - last.at > LOG_PERIOD_MS) log(line);
    else return;
    last = { label, done, at: Date.now() };
  };
}

/** Shows the progress of work that starts now. */
export function countDisplay(output: Output, label: string, unit: string): (done: number, total: number) => void {
  const [show, startedAt] = [progressDisplay(output), new Date().toISOString()];
  return (done, total) => show({ label, unit, done, total, doneAtStart: 0, startedAt });
}

/** Shows the progress of each file of over a megabyte. */
export function downloadDisplay(output: Output): (file: string, bytes: number, totalBytes: number) => void {
  const [show, startedAt] = [progressDisplay(output), new Date().toISOString()];
  return (file, bytes, totalBytes) => {
    const [done, total] = [Math.ceil(bytes / 1e6), Math.ceil(totalBytes / 1e6)];
    if (total > 1) show({ label: `downloading ${file}`, unit: "MB", done, total, doneAtStart: 0, startedAt });
  };
}
