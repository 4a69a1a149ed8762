import { randomUUID } from "node:crypto";
import type { Message } from "../../schemas/messages.ts";
import type { AgentSettings } from "../../schemas/settings-data.ts";
import type { Precision } from "../../schemas/settings-engine.ts";
import { type Agent, type Episode, runEpisodes } from "../agent/harness.ts";
import { sum } from "../collections.ts";
import type { Engine } from "../engine/engine.ts";
import type { RuntimeOptions } from "../engine/graph/program.ts";
import type { Model } from "../engine/model/parameters.ts";
import type { Completion } from "../engine/training/passes.ts";
import type { RandomKey } from "../random.ts";
import type { Search } from "../search/search.ts";
import type { ChatFormat } from "./chat-format.ts";
import { readTurn } from "./tool-text.ts";
import { Transcript } from "./transcript.ts";

export interface Policy {
  model: Model;
  runtime: RuntimeOptions;
  chat: ChatFormat;
  engine: Engine;
}

export interface RolloutOptions {
  /** The file of trainable weights to sample from. */
  weights: string;
  search: Search;
  agent: AgentSettings;
  temperature: number;
  samplingBatch: number;
  precision: Precision;
}

export interface Rollout extends Omit<Episode, "index" | "hits"> {
  completions: Completion[];
  /** Sampled tokens. */
  length: number;
}

/** Plays each conversation through the harness. Its key, with a token's position, decides every draw. */
export async function rollOut(
  { model, runtime, chat, engine }: Policy,
  starts: readonly { messages: readonly Message[]; key: RandomKey }[],
  { weights, search, agent: limits, temperature, samplingBatch, precision }: RolloutOptions,
): Promise<Rollout[]> {
  const transcripts = starts.map(() => new Transcript(chat));
  const options = { temperature, stopTokens: chat.stopTokens, batch: samplingBatch };
  const job = { model, runtime, weights, options, precision, session: randomUUID() };
  const agent: Agent = {
    async nextTurns(episodes) {
      const requests = episodes.map(({ index, messages }) => {
        const context = transcripts[index].contextFor(messages);
        return {
          context,
          key: starts[index].key,
          maxTokens: Math.min(limits.maxTurnTokens, limits.maxTokens - context.length),
        };
      });
      const samples = await engine.sample({ ...job, requests });
      return samples.map(({ tokens, logProbabilities }, place) => ({
        ...readTurn(transcripts[episodes[place].index].record(tokens, logProbabilities), chat.callStyle),
        cutOff: !chat.stopTokens.includes(tokens[tokens.length - 1]),
      }));
    },
  };
  const episodes = await runEpisodes(
    agent,
    starts.map(({ messages }) => messages),
    search,
    limits,
  );
  return episodes.map(({ index, hits, ...episode }) => {
    const completions = transcripts[index].completions.filter(({ tokens }) => tokens.length > 0);
    return { ...episode, completions, length: sum(completions.map(({ tokens }) => tokens.length)) };
  });
}
