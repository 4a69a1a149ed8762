// Generates rollouts: runs the agent harness with turns that are sampled from the policy.

import { sum } from "es-toolkit/math";
import type { Message } from "../../schemas/messages.ts";
import type { TokenLimit } from "../../schemas/records.ts";
import type { AgentSettings } from "../../schemas/settings-data.ts";
import { type Agent, type Episode, runEpisodes, type Searches } from "../agent/harness.ts";
import { withoutRepeatedExperts } from "../engine/routing.ts";
import type { Sample, SampleOptions, SampleRequest } from "../engine/sampling/sampler.ts";
import type { Completion } from "../engine/training/micro-batches.ts";
import type { RandomKey } from "../util/random.ts";
import type { ChatFormat } from "./chat-format.ts";
import { Transcript } from "./transcript.ts";

/** Samples token ids and their log-probabilities from one set of weights, on the engine or on a server. */
export interface TokenSampler {
  sample(requests: SampleRequest[], options: SampleOptions): Promise<Sample[]>;
  /** Whether a request that continues an earlier one costs only its new tokens, so that a turn can come in pieces. */
  continuesCheaply?: boolean;
}

export interface Policy {
  chat: ChatFormat;
  sampler: TokenSampler;
}

export interface RolloutOptions {
  search: Searches;
  agent: AgentSettings;
  temperature: number;
  samplingBatch: number;
  /** Keeps the sampler's choice of experts in the completions, for routing replay. */
  recordExperts?: boolean;
}

export interface Rollout extends Omit<Episode, "index" | "hits"> {
  completions: Completion[];
  /** The number of sampled tokens. */
  length: number;
}

/** The setting that cut a rollout off, or null if none did. */
export function cutOffBy(
  { ending, completions }: Rollout,
  { maxTurnTokens, maxTokens }: AgentSettings,
): TokenLimit | null {
  if (ending !== "token_limit") return null;
  const last = completions.at(-1);
  // Where a turn had no room at all, the last completion is an earlier one, which ended short of the limit.
  return last && last.tokens.length >= maxTurnTokens && last.context.length + last.tokens.length < maxTokens
    ? "agent.maxTurnTokens"
    : "agent.maxTokens";
}

/** Runs each conversation through the harness. Its key and a token's position seed every draw. */
export async function generateRollouts(
  { chat, sampler }: Policy,
  starts: readonly { messages: readonly Message[]; key: RandomKey }[],
  { search, agent: limits, temperature, samplingBatch, recordExperts }: RolloutOptions,
): Promise<Rollout[]> {
  const transcripts = starts.map(() => new Transcript(chat));
  const options = { temperature, stopTokens: chat.stopTokens, batch: samplingBatch, recordExperts };
  const agent: Agent = {
    async nextTurns(episodes) {
      const requests = episodes.map(({ index, messages }) => {
        const context = transcripts[index].contextFor(messages);
        const maxTokens = Math.min(limits.maxTurnTokens, limits.maxTokens - context.length);
        return { context, key: starts[index].key, maxTokens };
      });
      const samples = await sampler.sample(requests, options);
      return samples.map(({ tokens, logProbabilities, experts }, position) =>
        transcripts[episodes[position].index].record(tokens, logProbabilities, experts),
      );
    },
  };
  const conversations = starts.map(({ messages }) => messages);
  const episodes = await runEpisodes(agent, conversations, search, limits);
  return episodes.map(({ index, hits, ...episode }) => {
    const completions = withoutRepeatedExperts(
      transcripts[index].completions.filter(({ tokens }) => tokens.length > 0),
    );
    return { ...episode, completions, length: sum(completions.map(({ tokens }) => tokens.length)) };
  });
}
