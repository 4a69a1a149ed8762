// From a side's reports to the figures that are printed.
import type { OurReport, StepReport } from "./report.ts";

export const GB = 2 ** 30;

export const rounded = (value: number): number => Number(value.toPrecision(4));

function median(values: readonly number[]): number {
  const sorted = values.toSorted((left, right) => left - right);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

const spreadOf = (values: readonly number[]) => ({
  median: rounded(median(values)),
  min: rounded(Math.min(...values)),
  max: rounded(Math.max(...values)),
});

const updateSecondsOf = ({ seconds, samplingSeconds }: StepReport): number => seconds - samplingSeconds;

export function summarize(reports: readonly StepReport[]) {
  return {
    seconds: spreadOf(reports.map(({ seconds }) => seconds)),
    samplingSeconds: rounded(median(reports.map(({ samplingSeconds }) => samplingSeconds))),
    updateSeconds: rounded(median(reports.map(updateSecondsOf))),
    peakGb: rounded(Math.max(...reports.map(({ peakBytes }) => peakBytes)) / GB),
  };
}

export type Summary = ReturnType<typeof summarize>;

/** The share of the peak is the update's alone: sampling in int8 is not comparable with a float32 peak. */
export function summarizeOurs(reports: readonly OurReport[], peakGflops: number) {
  const divergences = reports.flatMap(({ kl }) => kl ?? []);
  const gflops = median(reports.map((report) => report.updateFlops / updateSecondsOf(report) / 1e9));
  return {
    ...summarize(reports),
    kl: divergences.length > 0 ? rounded(median(divergences)) : null,
    updateGflops: rounded(gflops),
    updateShareOfPeak: rounded(gflops / peakGflops),
  };
}

export const speedUp = (ours: Summary, theirs: Summary): number => rounded(theirs.seconds.median / ours.seconds.median);
