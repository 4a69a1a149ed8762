// The Bradley-Terry preference model: its predictions, and its metrics on held-out pairs.
// A back end gives the margin Δ of a comparison, and trains on L:
//   L = ½·ℓ(x,a,b,r) + ½·ℓ(x,b,a,1−r)        P(x,a,b) = σ(½·[Δ(x,a,b) − Δ(x,b,a)])

import { mean, range, sum } from "es-toolkit/math";
import type { PreferenceEvalRow } from "../../schemas/records.ts";
import type { EncodedPair } from "../data/preferences/comparison.ts";
import type { LabelledPair } from "../data/preferences/pairs.ts";

export interface PreferencePrediction {
  dataset: string;
  /** The model's probability for the side that won. */
  chance: number;
  /** 1 where the winner is the longer, 0 where it is the shorter, and ½ at equal lengths. */
  longerWon: number;
}

const CALIBRATION_BINS = 5;
const MIN_PROBABILITY = 1e-12;

/** Returns P for each comparison. Responses that the model cannot tell apart get exactly ½. */
export async function preferenceProbabilities(
  comparisons: readonly (EncodedPair | undefined)[],
  marginsOf: (sequences: number[][]) => Promise<number[]>,
): Promise<number[]> {
  // Each sequence is scored once, so P(a,b) and P(b,a) rest on the same two numbers.
  const sequences = new Map(comparisons.flatMap((orders) => orders ?? []).map((tokens) => [tokens.join(), tokens]));
  if (sequences.size === 0) return comparisons.map(() => 0.5);
  const scored = await marginsOf([...sequences.values()]);
  const margins = new Map([...sequences.keys()].map((key, index) => [key, scored[index]]));
  return comparisons.map((orders) => {
    const [forward, backward] = orders?.map((tokens) => margins.get(tokens.join()) as number) ?? [0, 0];
    return 1 / (1 + Math.exp((backward - forward) / 2));
  });
}

const credit = (margin: number): number => (Math.sign(margin) + 1) / 2;
const isRight = ({ chance }: PreferencePrediction): number => credit(chance - 0.5);
const confidenceOf = ({ chance }: PreferencePrediction): number => Math.max(chance, 1 - chance);
const binOf = (pair: PreferencePrediction): number =>
  Math.min(CALIBRATION_BINS - 1, Math.floor((2 * confidenceOf(pair) - 1) * CALIBRATION_BINS));

export function toPreferencePrediction(
  { dataset, winner, response_a, response_b }: LabelledPair,
  probabilityOfA: number,
): PreferencePrediction {
  const longerA = credit([...response_a].length - [...response_b].length);
  return winner === "a"
    ? { dataset, chance: probabilityOfA, longerWon: longerA }
    : { dataset, chance: 1 - probabilityOfA, longerWon: 1 - longerA };
}

/** Measures the model on held-out pairs, beside the baseline that the longer response wins. */
export function preferenceMetrics(
  pairs: readonly PreferencePrediction[],
): Omit<PreferenceEvalRow, "run_id" | "dataset"> {
  const calibration = range(CALIBRATION_BINS)
    .map((bin) => pairs.filter((pair) => binOf(pair) === bin))
    .filter(({ length }) => length > 0)
    .map((bin) => ({ n: bin.length, confidence: mean(bin.map(confidenceOf)), accuracy: mean(bin.map(isRight)) }));
  return {
    n: pairs.length,
    accuracy: mean(pairs.map(isRight)),
    longer_wins: mean(pairs.map(({ longerWon }) => longerWon)),
    longer_chosen: mean(pairs.map((pair) => credit((pair.chance - 0.5) * (pair.longerWon - 0.5)))),
    log_loss: mean(pairs.map(({ chance }) => -Math.log(Math.max(chance, MIN_PROBABILITY)))),
    calibration_error:
      sum(calibration.map(({ n, confidence, accuracy }) => n * Math.abs(confidence - accuracy))) / pairs.length,
    calibration,
  };
}
