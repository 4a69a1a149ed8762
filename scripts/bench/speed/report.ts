// What each side reports of a step, the checks that make their times comparable, and the summaries that are printed.
import { deepStrictEqual, ok } from "node:assert";
import { median, medianBy } from "es-toolkit/math";
import { medianAndRange } from "../measure.ts";
import type { Workload } from "./workloads.ts";

/** Counts are summed over rows or rollouts, so a shared token counts once for each. */
export interface TokenCounts {
  prompt: number;
  sampled: number;
  result: number;
  loss: number;
  /** Searches that differ in their query, or in what came before it. */
  distinctQueries: number;
}

export interface StepReport {
  seconds: number;
  /** The part of `seconds` before the update. */
  samplingSeconds: number;
  counts: TokenCounts;
  advantages: number[];
  gradientNorm: number;
  /** The peak resident memory of the side's process so far. */
  peakBytes: number;
}

export interface OurReport extends StepReport {
  kl: number | null;
  updateFlops: number;
}

export function expectedCounts(workload: Workload): TokenCounts {
  if (workload.kind === "sft") {
    const { rows, rowTokens, lossTokens } = workload;
    const [prompt, loss] = [rows * (rowTokens - lossTokens), rows * lossTokens];
    return { prompt, sampled: 0, result: 0, loss, distinctQueries: 0 };
  }
  const { prompts, promptTokens, groupSize, turnTokens, searches, resultTokens } = workload;
  const rollouts = prompts * groupSize;
  const sampled = rollouts * (searches + 1) * turnTokens;
  const repeatedQueries = searches > 0 ? prompts * (groupSize / 2 - 1) : 0;
  return {
    prompt: rollouts * promptTokens,
    sampled,
    result: rollouts * searches * resultTokens,
    loss: sampled,
    distinctQueries: rollouts * searches - repeatedQueries,
  };
}

export function assertDidTheWork(side: string, workload: Workload, report: StepReport): void {
  const expected = expectedCounts(workload);
  const difference = `${JSON.stringify(report.counts)}, and the workload has ${JSON.stringify(expected)}`;
  deepStrictEqual(report.counts, expected, `${side} counted ${difference}`);
  const rollouts = workload.kind === "grpo" ? workload.prompts * workload.groupSize : 0;
  const nonZero = report.advantages.filter((advantage) => Math.abs(advantage) > 0).length;
  ok(nonZero === rollouts, `${side} had an advantage for ${nonZero} of ${rollouts} rollouts`);
  ok(report.gradientNorm > 0 && Number.isFinite(report.gradientNorm), `${side} had no usable gradient`);
}

export const roundToFourDigits = (value: number): number => Number(value.toPrecision(4));

export const gigabytes = (bytes: number): number => roundToFourDigits(bytes / 2 ** 30);

const updateSecondsOf = ({ seconds, samplingSeconds }: StepReport): number => seconds - samplingSeconds;

export function summarizeReports(reports: readonly StepReport[]) {
  const times = reports.map(({ seconds }) => seconds);
  return {
    seconds: medianAndRange(times, roundToFourDigits),
    samplingSeconds: roundToFourDigits(medianBy(reports, ({ samplingSeconds }) => samplingSeconds)),
    updateSeconds: roundToFourDigits(medianBy(reports, updateSecondsOf)),
    peakGb: gigabytes(Math.max(...reports.map(({ peakBytes }) => peakBytes))),
  };
}

type SpeedSummary = ReturnType<typeof summarizeReports>;

/** The share of peak GFLOP/s covers only the update. The peak is float32's, so int8 products can pass it. */
export function summarizeOurs(reports: readonly OurReport[], peakGflops: number) {
  const divergences = reports.flatMap(({ kl }) => kl ?? []);
  const gflops = medianBy(reports, (report) => report.updateFlops / updateSecondsOf(report) / 1e9);
  return {
    ...summarizeReports(reports),
    kl: divergences.length > 0 ? roundToFourDigits(median(divergences)) : null,
    updateGflops: roundToFourDigits(gflops),
    updateShareOfPeak: roundToFourDigits(gflops / peakGflops),
  };
}

export const speedUp = (ours: SpeedSummary, theirs: SpeedSummary): number =>
  roundToFourDigits(theirs.seconds.median / ours.seconds.median);
