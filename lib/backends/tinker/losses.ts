// Expresses SFT, GRPO and the Bradley-Terry loss in the losses that a server has.
// Each of ours has the gradient of −Σ weight · log p, for some weight on each token. Where the weights depend on p, a
// forward pass finds p first, and `importance_sampling` is sent that p as the sampler's, which makes its ratio 1.
import { chunk } from "es-toolkit/array";
import { clamp, sum } from "es-toolkit/math";
import { type BatchMetrics, LOG_RATIO_LIMIT } from "../../engine/training/loss.ts";
import type { Completion } from "../../engine/training/micro-batches.ts";
import type { PolicyBatch, PreferenceBatch } from "../backend.ts";
import type { Pass, PassResult } from "./wire.ts";

/** One sequence, and the positions of the tokens that count. */
export interface Row {
  tokens: number[];
  positions: number[];
}

/** A number for each position of each row. */
export type ByToken = number[][];

/** The loss −Σ weight · log p, or with the sampler's log-probabilities −Σ weight · p / μ. */
export interface Terms {
  weights: ByToken;
  sampled?: ByToken;
}

export interface Loss {
  rows: Row[];
  /** Terms that need no forward pass first, and whether they turned out to be the loss. */
  direct?: Terms & { isExact(logprobs: ByToken): boolean };
  /** The derivative of the loss by each log-probability, negated. */
  weights(logprobs: ByToken): ByToken;
  metrics(logprobs: ByToken): BatchMetrics;
}

export type Labels = [a: number, b: number];

/** The tokens that the server reads, and charges for. */
export const inputTokens = (rows: readonly Row[]): number => sum(rows.map(({ tokens }) => tokens.length - 1));

/** Turns that each continue the one before share a row. A template that rewrites earlier turns starts a new one. */
export function rowsOf(turns: readonly Completion[]): Row[] {
  const rows: Row[] = [];
  for (const { context, tokens } of turns.filter((turn) => turn.tokens.length > 0)) {
    const continues = rows.at(-1)?.tokens.every((token, index) => token === context[index]);
    const earlier = (continues && rows.pop()?.positions) || [];
    const positions = tokens.map((_, index) => context.length + index);
    rows.push({ tokens: context.concat(tokens), positions: earlier.concat(positions) });
  }
  return rows;
}

/** Cuts a flat list into pieces of these lengths. */
export function splitBy(lengths: readonly number[], values: readonly number[]): number[][] {
  let end = 0;
  return lengths.map((length) => {
    end += length;
    return values.slice(end - length, end);
  });
}

export const logprobsAt = (rows: readonly Row[], { logprobs }: PassResult): ByToken =>
  rows.map(({ positions }, row) => positions.map((position) => logprobs[row][position - 1]));

function spread({ tokens, positions }: Row, valueAt: (index: number) => number): number[] {
  const values = new Array<number>(tokens.length - 1).fill(0);
  for (const [index, position] of positions.entries()) values[position - 1] = valueAt(index);
  return values;
}

export const maskOf = (row: Row): number[] => spread(row, () => 1);

export function forwardPass(rows: readonly Row[]): Pass {
  const data = rows.map((row) => ({ tokens: row.tokens, inputs: { weights: maskOf(row) } }));
  return { data, loss: "cross_entropy", forwardOnly: true };
}

/**
 * A server that averages divides each row by the sum of its `weights`, and the step by its rows. So it gets a mask as
 * `weights`, and ours as advantages, multiplied by both counts. Its `cross_entropy` has no advantages, but `cispo`
 * with the ratio clipped to exactly 1 is the same loss with them.
 */
export function backwardPass(rows: readonly Row[], { weights, sampled }: Terms, averages: boolean): Pass {
  const data = rows.map((row, index) => {
    const scale = averages ? rows.length * row.positions.length : 1;
    const advantages = spread(row, (token) => scale * weights[index][token]);
    const logprobs = spread(row, (token) => sampled?.[index][token] ?? 0);
    const inputs: Record<string, number[]> = sampled || averages ? { logprobs, advantages } : { weights: advantages };
    return { tokens: row.tokens, inputs: averages ? { ...inputs, weights: maskOf(row) } : inputs };
  });
  if (sampled) return { data, loss: "importance_sampling" };
  if (averages) return { data, loss: "cispo", lossConfig: { clip_low_threshold: 1, clip_high_threshold: 1 } };
  return { data, loss: "cross_entropy" };
}

/** The engine's `headLoss` and `withSequenceRatios` define these losses. */
export function policyLoss({ objective, examples }: PolicyBatch): Loss {
  const rowsByExample = examples.map(({ completions }) => rowsOf(completions));
  const rows = rowsByExample.flat();
  const byRow = (flat: number[]): ByToken =>
    splitBy(
      rows.map(({ positions }) => positions.length),
      flat,
    );
  const targets = examples.flatMap(({ completions, weight }, example) =>
    completions.flatMap(({ tokens, logProbabilities }) =>
      tokens.map((_, index) => ({ example, weight, sampled: logProbabilities?.[index] ?? 0 })),
    ),
  );
  const { ratio = "token", ratioCap = null } = objective.kind === "grpo" ? objective : { ratio: "none" };
  const logCap = Math.log(ratioCap ?? Infinity);
  const logRatiosOf = (logprobs: ByToken): number[] =>
    logprobs.flat().map((logprob, index) => logprob - targets[index].sampled);
  const bounded = (logRatio: number): number =>
    Math.exp(clamp(Math.min(logRatio, logCap), -LOG_RATIO_LIMIT, LOG_RATIO_LIMIT));
  // A token past the cap trains with the cap as its ratio. One past the clamp has no gradient.
  const isClamped = (logRatio: number): boolean => Math.abs(Math.min(logRatio, logCap)) > LOG_RATIO_LIMIT;

  function ratiosOf(logRatios: number[]): number[] {
    if (ratio !== "sequence") return logRatios.map((logRatio) => (ratio === "token" ? bounded(logRatio) : 1));
    const totals = examples.map(() => 0);
    for (const [index, { example }] of targets.entries()) totals[example] += logRatios[index];
    return targets.map(({ example }) => bounded(totals[example]));
  }

  const weights = byRow(targets.map(({ weight }) => weight));
  const isExact = (logprobs: ByToken): boolean => ratio !== "token" || !logRatiosOf(logprobs).some(isClamped);
  const sampled = ratio === "token" ? byRow(targets.map((target) => target.sampled)) : undefined;
  // A server's ratio has no cap and no clamp, and only some servers take negative weights in `cross_entropy`.
  const isDirect = objective.kind === "sft" || (ratio === "token" && ratioCap === null);
  return {
    rows,
    direct: isDirect ? { weights, sampled, isExact } : undefined,
    weights(logprobs) {
      const logRatios = logRatiosOf(logprobs);
      const weighted = ratiosOf(logRatios).map((factor, index) =>
        ratio === "token" && isClamped(logRatios[index]) ? 0 : factor * targets[index].weight,
      );
      return byRow(weighted);
    },
    metrics(logprobs) {
      const [flat, logRatios] = [logprobs.flat(), logRatiosOf(logprobs)];
      const gains = ratiosOf(logRatios).map(
        (factor, index) => factor * targets[index].weight * (ratio === "token" ? 1 : flat[index]),
      );
      const divergence = sum(logRatios.map((logRatio) => Math.expm1(logRatio) - logRatio));
      const kl = objective.kind === "grpo" && flat.length > 0 ? divergence / flat.length : null;
      return { loss: 0 - sum(gains), tokens: flat.length, kl };
    },
  };
}

/** A comparison takes a row for each label, since SkyRL reads only one target at a position. */
export const labelRows = (comparisons: readonly number[][], labels: Labels): Row[] =>
  comparisons.flatMap((context) => labels.flatMap((label) => rowsOf([{ context, tokens: [label] }])));

/** Δ = log p(A) − log p(B), which is a difference of logits. */
export const marginsOf = (logprobs: ByToken): number[] => chunk(logprobs.flat(), 2).map(([a, b]) => a - b);

const softplus = (x: number): number => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));

export function preferenceLoss({ pairs }: PreferenceBatch, labels: Labels): Loss {
  const shares = pairs.flatMap(({ label }) => [label, 1 - label]);
  return {
    rows: labelRows(
      pairs.flatMap(({ orders }) => orders),
      labels,
    ),
    weights: (logprobs) =>
      marginsOf(logprobs).flatMap((margin, order) => {
        const weight = (shares[order] - 1 / (1 + Math.exp(-margin))) / shares.length;
        return [[weight], [-weight]];
      }),
    metrics(logprobs) {
      const losses = marginsOf(logprobs).map(
        (margin, order) => (shares[order] * softplus(-margin) + (1 - shares[order]) * softplus(margin)) / shares.length,
      );
      return { loss: sum(losses), tokens: shares.length, kl: null };
    },
  };
}
