// From a side's reports to the figures that are printed.
import { median, spread } from "../timing.ts";
import type { OurReport, StepReport } from "./report.ts";

const GB = 2 ** 30;

export const rounded = (value: number): number => Number(value.toPrecision(4));

const updateSecondsOf = ({ seconds, samplingSeconds }: StepReport): number => seconds - samplingSeconds;

export function summarize(reports: readonly StepReport[]) {
  return {
    seconds: spread(
      reports.map(({ seconds }) => seconds),
      rounded,
    ),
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
