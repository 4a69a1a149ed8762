// What a side says of one step, and the checks that make two sides' times comparable.
import { deepStrictEqual, ok } from "node:assert";
import type { Workload } from "./workloads.ts";

/** Summed over rows or rollouts, so a shared token counts once for each. */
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
  /** Of the side's process, so far. */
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
  const moving = report.advantages.filter((advantage) => Math.abs(advantage) > 0).length;
  ok(moving === rollouts, `${side} had an advantage for ${moving} of ${rollouts} rollouts`);
  ok(report.gradientNorm > 0 && Number.isFinite(report.gradientNorm), `${side} had no usable gradient`);
}
