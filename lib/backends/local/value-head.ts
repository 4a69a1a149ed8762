// The engine's preference model. Its value head scores both responses of a comparison, and the softmax of the two
// scores is σ(Δ). So the Bradley-Terry loss is SFT's, on a vocabulary of two.
import { chunk } from "es-toolkit/array";
import type { ModelLayout } from "../../engine/model/parameters.ts";
import type { Example } from "../../engine/training/micro-batches.ts";
import type { PreferenceExample } from "../backend.ts";
import type { EngineModel } from "./sampler.ts";

export const withValueHead = <T extends ModelLayout>(model: T): T => ({ ...model, valueHead: true });

/** Builds the examples for one order: the first response wins with probability `label`, and the second otherwise. */
function outcomes(context: number[], label: number, weight: number): Example[] {
  return [label, 1 - label].map((share, side) => ({
    completions: [{ context, tokens: [side] }],
    weight: share * weight,
  }));
}

/** The examples are weighted so that the loss is the mean over all pairs and both orders. */
export function preferenceExamples(pairs: readonly PreferenceExample[]): Example[] {
  const weight = 1 / (2 * pairs.length);
  return pairs
    .flatMap(({ orders, label }) => [...outcomes(orders[0], label, weight), ...outcomes(orders[1], 1 - label, weight)])
    .filter((example) => example.weight > 0);
}

export async function valueHeadMargins(
  { model, runtime, engine }: EngineModel,
  comparisons: readonly number[][],
  { weights, microBatchTokens }: { weights: string; microBatchTokens: number },
): Promise<number[]> {
  const examples = comparisons.flatMap((context) => outcomes(context, 0.5, 1));
  const batch = { examples, objective: { kind: "sft" } as const, microBatchTokens };
  const scores = await engine.score({ model: withValueHead(model), runtime, weights, batch });
  return chunk(scores, 2).map(([first, second]) => first - second);
}
