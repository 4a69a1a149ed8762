import { sumBy } from "es-toolkit/math";

/** Top-p sampling: the token at `quantile` among the fewest likeliest tokens whose probabilities reach `topP`. */
export function drawFromNucleus(probabilities: Float32Array, topP: number, quantile: number): number {
  // Tokens under this floor hold less than 1 − topP together, so they need not be sorted.
  const floor = (0.5 * (1 - topP)) / probabilities.length;
  const candidates: number[] = [];
  for (let token = 0; token < probabilities.length; token++) if (probabilities[token] >= floor) candidates.push(token);
  candidates.sort((a, b) => probabilities[b] - probabilities[a]);
  /** The index of the first candidate at which the cumulative probability reaches `mass`. */
  function reaching(mass: number): number {
    let [index, cumulative] = [0, probabilities[candidates[0]]];
    while (cumulative < mass && index < candidates.length - 1) cumulative += probabilities[candidates[++index]];
    return index;
  }
  const nucleus = candidates.slice(0, reaching(topP) + 1);
  return candidates[reaching(quantile * sumBy(nucleus, (token) => probabilities[token]))];
}
