// Samples one set of weights on the engine. A sampler's requests share a KV cache.
import { randomUUID } from "node:crypto";
import type { Precision } from "../../../schemas/settings-engine.ts";
import type { Engine, EngineJob } from "../../engine/engine.ts";
import type { Sample } from "../../engine/sampling/sampler.ts";
import { TokenNode } from "../../engine/token-tree.ts";
import type { TokenSampler } from "../../policy/rollout.ts";

export interface EngineModel extends EngineJob {
  engine: Engine;
}

export function engineSampler(
  { model, runtime, engine }: EngineModel,
  weights: string,
  precision: Precision = runtime.precision ?? "exact",
): TokenSampler {
  const job = { model, runtime, weights, precision, session: randomUUID() };
  return { sample: (requests, options) => engine.sample({ ...job, requests, options }), continuesCheaply: true };
}

/** The engine's KV cache only grows, so this sampler starts a new one once it holds over `maxCachedTokens`. */
export function servingSampler(model: EngineModel, weights: string, maxCachedTokens: number): TokenSampler {
  const freshSession = () => ({ sampler: engineSampler(model, weights), cached: new TokenNode() });
  let session = freshSession();
  return {
    continuesCheaply: true,
    async sample(requests, options) {
      if (session.cached.descendants().length > maxCachedTokens) session = freshSession();
      const { sampler, cached } = session;
      const attempt = (): Promise<Sample[]> => sampler.sample(requests, options);
      // Retry once, which restarts a dead engine. Ctrl-C kills it too, while the last requests are being answered.
      const samples = await attempt().catch(attempt);
      for (const [index, { context }] of requests.entries()) cached.extend(context).extend(samples[index].tokens);
      return samples;
    },
  };
}
