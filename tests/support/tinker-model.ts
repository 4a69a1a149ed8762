// The stand-in server's model: a low-rank adapter over a decaying sum of the tokens so far, with AdamW.
import { sum } from "es-toolkit/math";
import { randomStream } from "../../lib/util/random.ts";

const DECAY = 0.6;
const ALPHA = 32;

export interface AdamParams {
  learning_rate: number;
  beta1: number;
  beta2: number;
  eps: number;
  weight_decay: number;
  grad_clip_norm?: number;
}

/** `weights` is A, a row for each token that is read, and then B, a row for each that is predicted. */
export interface AdapterState {
  rank: number;
  weights: Float64Array;
  adam?: { first: Float64Array; second: Float64Array; steps: number };
}

export function newAdapter(vocabulary: number, rank: number, seed: number): AdapterState {
  const random = randomStream("adapter", seed);
  const size = vocabulary * rank;
  return { rank, weights: Float64Array.from({ length: 2 * size }, (_, index) => (index < size ? random() - 0.5 : 0)) };
}

function advance({ rank, weights }: AdapterState, hidden: Float64Array, token: number): Float64Array {
  return hidden.map((value, part) => DECAY * value + weights[token * rank + part]);
}

function hiddenStates(state: AdapterState, tokens: readonly number[]): Float64Array[] {
  const states: Float64Array[] = [];
  for (const token of tokens) states.push(advance(state, states.at(-1) ?? new Float64Array(state.rank), token));
  return states;
}

function distribution({ rank, weights }: AdapterState, hidden: Float64Array): Float64Array {
  const size = weights.length / 2;
  const odds = new Float64Array(size / rank);
  let [top, total] = [-Infinity, 0];
  for (let token = 0; token < odds.length; token++) {
    let logit = 0;
    for (let part = 0; part < rank; part++) logit += weights[size + token * rank + part] * hidden[part];
    // The base model's own preference, which keeps tokens from tying.
    odds[token] = (ALPHA / rank) * logit + ((token * 0.618) % 1);
    top = Math.max(top, odds[token]);
  }
  for (let token = 0; token < odds.length; token++) {
    odds[token] = Math.exp(odds[token] - top);
    total += odds[token];
  }
  for (let token = 0; token < odds.length; token++) odds[token] /= total;
  return odds;
}

/** Returns each target's log-probability. With `backward`, it adds the gradient of −Σ weight · log p. */
export function runPass(
  state: AdapterState,
  tokens: readonly number[],
  targets: readonly number[],
  backward?: { gradient: Float64Array; weightOf(position: number, logprob: number): number },
): number[] {
  const { rank, weights } = state;
  const size = weights.length / 2;
  const states = hiddenStates(state, tokens);
  const logprobs: number[] = [];
  let upstream = new Float64Array(rank);
  for (let position = tokens.length - 1; position >= 0; position--) {
    const odds = distribution(state, states[position]);
    logprobs[position] = Math.log(odds[targets[position]]);
    if (!backward) continue;
    const weight = (ALPHA / rank) * backward.weightOf(position, logprobs[position]);
    upstream = upstream.map((value) => DECAY * value);
    for (let token = 0; weight !== 0 && token < odds.length; token++) {
      const slope = weight * (odds[token] - Number(token === targets[position]));
      for (let part = 0; part < rank; part++) {
        backward.gradient[size + token * rank + part] += slope * states[position][part];
        upstream[part] += slope * weights[size + token * rank + part];
      }
    }
    for (let part = 0; part < rank; part++) backward.gradient[tokens[position] * rank + part] += upstream[part];
  }
  return logprobs;
}

export const normOf = (gradient: Float64Array): number => Math.sqrt(gradient.reduce((total, x) => total + x * x, 0));

export function adamStep(state: AdapterState, gradient: Float64Array, params: AdamParams): AdapterState {
  const { learning_rate: rate, beta1, beta2, eps, weight_decay: decay, grad_clip_norm: clip } = params;
  const scale = clip ? Math.min(1, clip / normOf(gradient)) : 1;
  const steps = (state.adam?.steps ?? 0) + 1;
  const first = gradient.map((x, index) => beta1 * (state.adam?.first[index] ?? 0) + (1 - beta1) * scale * x);
  const second = gradient.map((x, index) => beta2 * (state.adam?.second[index] ?? 0) + (1 - beta2) * (scale * x) ** 2);
  const [firstShare, secondShare] = [1 - beta1 ** steps, 1 - beta2 ** steps];
  const weights = state.weights.map(
    (weight, index) =>
      weight * (1 - rate * decay) - (rate * first[index]) / firstShare / (Math.sqrt(second[index] / secondShare) + eps),
  );
  return { rank: state.rank, weights, adam: { first, second, steps } };
}

export function sampleFrom(
  state: AdapterState,
  prompt: readonly number[],
  { max_tokens, seed, stop, temperature }: { max_tokens: number; seed: number; stop: number[]; temperature: number },
): { tokens: number[]; logprobs: number[] } {
  const random = randomStream("sample", seed);
  const [tokens, logprobs]: number[][] = [[], []];
  let hidden = hiddenStates(state, prompt)[prompt.length - 1];
  while (tokens.length < max_tokens && !stop.includes(tokens[tokens.length - 1])) {
    const odds = [...distribution(state, hidden)];
    const top = Math.max(...odds);
    const tempered = odds.map((share) => (temperature === 0 ? Number(share === top) : share ** (1 / temperature)));
    let left = random() * sum(tempered);
    const token = tempered.findIndex((share) => {
      left -= share;
      return left < 0;
    });
    tokens.push(token);
    logprobs.push(Math.log(odds[token]));
    hidden = advance(state, hidden, token);
  }
  return { tokens, logprobs };
}
