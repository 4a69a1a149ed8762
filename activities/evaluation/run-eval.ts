// Runs a checkpoint, an endpoint or the baseline on evaluation cases, all through the same harness.

import { sumBy } from "es-toolkit/math";
import { pickBy } from "es-toolkit/object";
import { type Episode, runEpisodes } from "../../lib/agent/harness.ts";
import type { CallLimits } from "../../lib/agent/tool.ts";
import { trainingRun } from "../../lib/backends/policy.ts";
import { priceKeyOf } from "../../lib/backends/server.ts";
import type { TokenUsage } from "../../lib/clients/calls/calls.ts";
import { withSearchGate } from "../../lib/data/incremental/search-gate.ts";
import { topTitleAgent } from "../../lib/data/questions/top-title.ts";
import { AnswerWithholdingSearch } from "../../lib/data/sft/withhold.ts";
import type { EvalCase } from "../../lib/evaluation/guardrails.ts";
import { type EpisodeUsage, queryCost } from "../../lib/evaluation/metrics.ts";
import { isEndpoint, locateCheckpoint } from "../../lib/evaluation/models.ts";
import { isRag, ragAgent, ragSettings, withoutRag } from "../../lib/evaluation/rag.ts";
import { cutOffBy, generateRollouts, type Policy } from "../../lib/policy/rollout.ts";
import { shortAnswerReader } from "../../lib/policy/short-answer.ts";
import type { Run } from "../../lib/runs/run.ts";
import type { Search } from "../../lib/search/search.ts";
import type { RandomKey } from "../../lib/util/random.ts";
import { NoUsableReplyError } from "../../schemas/errors.ts";
import type { TokenLimit } from "../../schemas/records.ts";
import { TOP_TITLE_BASELINE } from "../../schemas/run.ts";
import type { AgentSettings } from "../../schemas/settings-data.ts";
import type { Dependencies } from "../dependencies.ts";

type PlainEpisode = Omit<Episode, "index" | "hits"> & { cutOffBy?: TokenLimit | null };

interface EvalEpisode extends PlainEpisode {
  length: number;
  /** Token usage, or null if the server did not report it. */
  spent: EpisodeUsage | null;
  costUsd: number | null;
  /** What made a call valid in this episode. A checkpoint has the tools of its own run. */
  limits: CallLimits;
}

export type OrUnanswered<Value> = Value | NoUsableReplyError;
export type EvalOutcome = OrUnanswered<EvalEpisode>;

interface EvalJob {
  model: string;
  cases: readonly EvalCase[];
  /** The sampling key. It omits the model, so that common random numbers reduce the noise in models' differences. */
  key: RandomKey;
  budget: number;
  toolChoice?: "auto" | "none";
}

interface ResolvedJob extends EvalJob {
  agent: AgentSettings;
  searches: Search[];
}

function withCost(
  run: Run,
  names: string[],
  episode: PlainEpisode,
  turns: (TokenUsage | undefined)[],
  limits: CallLimits,
): EvalEpisode {
  const reported = turns.filter((usage) => usage !== undefined);
  const inputTokens = sumBy(reported, (usage) => usage.inputTokens);
  const outputTokens = sumBy(reported, (usage) => usage.outputTokens);
  const spent = reported.length === turns.length ? { inputTokens, outputTokens, requests: turns.length } : null;
  const costUsd = queryCost(run.settings, names, spent, episode.toolCalls - episode.badCalls);
  return { ...episode, length: outputTokens, spent, costUsd, limits };
}

/** A checkpoint keeps the prompt, tools and view that it was trained with, except what the evaluation itself changes. */
async function harnessOf(run: Run, trained: Run, { model, budget }: EvalJob): Promise<AgentSettings> {
  const inherited = (await trainingRun(run)).settings.agent;
  const changed = pickBy(run.settings.agent, (value, key) => value !== inherited[key]);
  const { format, thinking } = trained.settings.agent;
  const own = { ...trained.settings.agent, ...changed, budget, format, thinking };
  return isRag(model) ? ragSettings(own) : own;
}

async function runCheckpointEval(
  dependencies: Dependencies,
  run: Run,
  job: Omit<ResolvedJob, "agent">,
): Promise<EvalOutcome[]> {
  const { seed, engine, eval: evaluation } = run.settings;
  const { trained, checkpoint } = await locateCheckpoint(run, job.model);
  const [backend, chat] = await Promise.all([dependencies.backend(run, trained), dependencies.chat(trained)]);
  const agent = await harnessOf(run, trained, job);
  const starts = job.cases.map(({ id, messages }) => ({ messages, key: [seed, ...job.key, id, 0] }));
  const options = {
    search: job.searches,
    agent,
    temperature: evaluation.temperature,
    samplingBatch: engine.samplingBatch,
  };
  const withPolicy = <T>(use: (policy: Policy) => Promise<T>): Promise<T> =>
    backend.withSampler(checkpoint, "evaluation", (sampler) => use({ chat, sampler }));
  const priced = [withoutRag(job.model), trained.settings.policy, priceKeyOf(trained.settings)];
  if (isRag(job.model))
    return withPolicy(async (policy) => {
      const reader = shortAnswerReader(policy, options);
      const conversations = starts.map(({ messages }) => messages);
      const episodes = await runEpisodes(ragAgent(reader, agent), conversations, job.searches, agent);
      return episodes.map((episode) => withCost(run, priced, episode, [reader.usage[episode.index]], agent));
    });
  return (await withPolicy((policy) => generateRollouts(policy, starts, options))).map((rollout) => {
    const { completions, ...episode } = { ...rollout, cutOffBy: cutOffBy(rollout, agent) };
    if (completions.length === 0)
      return new NoUsableReplyError("prompt_too_long", "The prompt fills agent.maxTokens. Raise it.");
    const turns = completions.map((turn) => ({ inputTokens: turn.context.length, outputTokens: turn.tokens.length }));
    return withCost(run, priced, episode, turns, agent);
  });
}

/** Runs each case separately, so that one case's failure does not affect the others. */
function runEndpointEval(dependencies: Dependencies, run: Run, job: ResolvedJob): Promise<EvalOutcome[]> {
  const { cases, searches } = job;
  const [model, toolChoice] = [withoutRag(job.model), isRag(job.model) ? "none" : job.toolChoice];
  const speaker = { role: "evaluated", model, sample: run.settings.seed, temperature: run.settings.eval.temperature };
  async function runCase({ messages }: EvalCase, index: number): Promise<EvalEpisode> {
    const turns: (TokenUsage | undefined)[] = [];
    const models = dependencies.models(run);
    const agent = models.agent(speaker, { toolChoice, asItComes: true, onUsage: (usage) => turns.push(usage) });
    const [episode] = await runEpisodes(
      isRag(job.model) ? ragAgent(agent, job.agent) : agent,
      [messages],
      searches[index],
      job.agent,
    );
    const limit = episode.ending === "token_limit" ? "teacher.maxTokens" : null;
    return withCost(run, [model], { ...episode, cutOffBy: limit }, turns, job.agent);
  }
  return Promise.all(cases.map((evalCase, index) => runCase(evalCase, index).catch(catchUnanswered)));
}

export const isUnanswered = (value: unknown): value is NoUsableReplyError => value instanceof NoUsableReplyError;

export function catchUnanswered(error: unknown): NoUsableReplyError {
  if (isUnanswered(error)) return error;
  throw error;
}

async function runCases(dependencies: Dependencies, run: Run, job: EvalJob, search: Search): Promise<EvalOutcome[]> {
  const searches = job.cases.map(({ question, withheld }) =>
    question && withheld ? new AnswerWithholdingSearch(search, question) : search,
  );
  if (!isEndpoint(job.model) && job.model !== TOP_TITLE_BASELINE)
    return runCheckpointEval(dependencies, run, { ...job, searches });
  const agent = { ...(isRag(job.model) ? ragSettings(run.settings.agent) : run.settings.agent), budget: job.budget };
  if (isEndpoint(job.model)) return runEndpointEval(dependencies, run, { ...job, agent, searches });
  const conversations = job.cases.map(({ messages }) => messages);
  const episodes = await runEpisodes(topTitleAgent(agent), conversations, searches, agent);
  return episodes.map((episode) => withCost(run, [TOP_TITLE_BASELINE], episode, [], agent));
}

export async function runEval(dependencies: Dependencies, run: Run, job: EvalJob): Promise<EvalOutcome[]> {
  const search = await dependencies.search(run);
  return withSearchGate(run, "evaluation", search, (gated) => runCases(dependencies, run, job, gated));
}
