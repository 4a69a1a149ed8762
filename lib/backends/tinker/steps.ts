// Takes optimizer steps on a loaded model, with the next step's requests queued while one runs.
import type { StepMetrics } from "../../engine/training/loss.ts";
import type { OptimizerSettings } from "../../engine/training/optimizer.ts";
import type { TokenCounts } from "../server.ts";
import { backwardPass, forwardPass, inputTokens, type Loss, logprobsAt, type Terms } from "./losses.ts";
import type { RemoteModel } from "./model.ts";

export interface PlannedStep {
  loss: Loss;
  update: OptimizerSettings;
  /** The metrics of an attempt whose gradient was not finite. The step is then left out. */
  diverged?: StepMetrics;
}

/** A step that the server has taken should not have been, which shows only afterwards. */
export class WrongStepError extends Error {
  constructor(
    readonly index: number,
    readonly corrected: PlannedStep,
  ) {
    super(`Step ${index} must be taken again.`);
  }
}

export function tokensOf(steps: readonly PlannedStep[]): Required<Pick<TokenCounts, "prefill" | "trained">> {
  const taken = steps.filter(({ diverged }) => !diverged).map(({ loss }) => loss);
  return {
    prefill: inputTokens(taken.flatMap(({ rows, direct }) => (direct ? [] : rows))),
    trained: inputTokens(taken.flatMap(({ rows }) => rows)),
  };
}

export async function takeSteps(
  model: RemoteModel,
  steps: readonly PlannedStep[],
  averages: boolean,
  count: (tokens: TokenCounts) => void,
): Promise<StepMetrics[]> {
  async function termsOf({ rows, direct, weights }: Loss): Promise<Terms> {
    if (direct) return direct;
    count({ prefill: inputTokens(rows) });
    const sampled = logprobsAt(rows, await model.pass(forwardPass(rows)));
    return { weights: weights(sampled), sampled };
  }

  // The update is sent right behind the gradient, so that a killed worker all but never leaves a gradient pending.
  async function send(index: number, terms: Terms): Promise<StepMetrics> {
    const { loss, update } = steps[index];
    count({ trained: inputTokens(loss.rows) });
    const [result, norm] = await Promise.all([
      model.pass(backwardPass(loss.rows, terms, averages)),
      model.step(update),
    ]);
    const logprobs = logprobsAt(loss.rows, result);
    if (loss.direct?.isExact(logprobs) === false)
      throw new WrongStepError(index, { loss: { ...loss, direct: undefined }, update });
    const metrics = { ...loss.metrics(logprobs), gradientNorm: norm ?? Number.NaN, skipped: false };
    if (Number.isFinite(metrics.loss + (norm ?? 0))) return metrics;
    throw new WrongStepError(index, { loss, update, diverged: { ...metrics, skipped: true } });
  }

  const results: (StepMetrics | Promise<StepMetrics>)[] = [];
  for (const [index, { loss, diverged }] of steps.entries()) {
    if (diverged || loss.rows.length === 0)
      results.push(diverged ?? { ...loss.metrics([]), gradientNorm: 0, skipped: true });
    else {
      const result = send(index, await termsOf(loss));
      // Failures are raised in the order of the steps, since a wrong step spoils those after it.
      result.catch(() => {});
      results.push(result);
    }
    await results[index - 1];
  }
  return Promise.all(results);
}
