// Continuous batching: many conversations share one sampler, and each samples a few tokens at a time. So text can be
// streamed, a new request joins the batch at once, and a cancelled one stops costing anything. Randomness is keyed by
// token position, so chunking does not change what is sampled.
import type { Sample, SampleOptions, SampleRequest } from "../../engine/sampling/sampler.ts";
import type { TokenSampler } from "../../policy/rollout.ts";
import { createBatcher } from "../../util/batcher.ts";
import { groupsOf } from "../../util/collections.ts";

const CHUNK_TOKENS = 8;

type TurnRequest = SampleRequest & Pick<SampleOptions, "temperature" | "topP">;

/** Yields the turn so far after each chunk of tokens. */
export type TurnSampler = (request: TurnRequest) => AsyncGenerator<Sample>;

export function createBatchingSampler(sampler: TokenSampler, options: Omit<SampleOptions, "temperature">): TurnSampler {
  const { stopTokens, batch } = options;
  const sampleAlike = (requests: TurnRequest[]): Promise<Sample[]> =>
    sampler.sample(requests, { ...options, temperature: requests[0].temperature, topP: requests[0].topP });
  // A server batches for itself, and would bill the whole prompt again for each piece of a turn.
  if (!sampler.continuesCheaply)
    return async function* (request) {
      yield* await sampleAlike([request]);
    };

  const sampleChunk = createBatcher(batch, async (requests: TurnRequest[]) => {
    const samples = new Map<TurnRequest, Sample>();
    for (const group of groupsOf(requests, ({ temperature, topP = 1 }) => `${temperature} ${topP}`)) {
      const sampled = await sampleAlike(group);
      for (const [index, request] of group.entries()) samples.set(request, sampled[index]);
    }
    return requests.map((request) => samples.get(request) as Sample);
  });

  return async function* (request) {
    const turn: Sample = { tokens: [], logProbabilities: [] };
    const { tokens, logProbabilities } = turn;
    while (tokens.length < request.maxTokens && !stopTokens.includes(tokens[tokens.length - 1])) {
      const maxTokens = Math.min(CHUNK_TOKENS, request.maxTokens - tokens.length);
      const chunk = await sampleChunk({ ...request, context: [...request.context, ...tokens], maxTokens });
      tokens.push(...chunk.tokens);
      logProbabilities.push(...chunk.logProbabilities);
      yield turn;
    }
  };
}
