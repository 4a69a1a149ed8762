// Estimates, for --dry-run, the tokens that each stage prefills, samples and trains on a server.

import { range, sum } from "es-toolkit/math";
import { TOP_TITLE_BASELINE } from "../../schemas/run.ts";
import type { Settings } from "../../schemas/settings.ts";
import type { TokenCounts } from "../backends/server.ts";
import { meanHops } from "../data/questions/chains.ts";
import { DEFAULT_MODELS, isEndpoint } from "../evaluation/models.ts";
import { isRag } from "../evaluation/rag.ts";
import type { DraftPlan } from "./plan.ts";

/** What the data stages are expected to give, and what the evaluation asks of each model. */
export interface Workload {
  /** The tokens of one search's results. */
  searchTokens: number;
  /** Training questions and chat prompts, which bound the SFT rows. */
  questions: number;
  prompts: number;
  pairs: number;
  evalEpisodes: number;
}

export interface ServerWork {
  stage: string;
  /** Episodes, SFT rows or comparisons, each of which takes `tokens`. */
  items: number;
  tokens: TokenCounts;
}

/** Rough sizes in tokens: the system prompt with the tools and the question, and a turn without and with reasoning. */
const [PROMPT, TURN, THINKING_TURN] = [500, 100, 600];
/** A server reads a comparison once for each order and each label. */
const ROWS_PER_PAIR = 4;

/** Each turn is billed for its whole context. Training reads the trajectory once. */
function episodeTokens({ agent }: Settings, searches: number, searchTokens: number): Required<TokenCounts> {
  const turn = Math.min(agent.maxTurnTokens, agent.thinking ? THINKING_TURN : TURN);
  const contextAt = (index: number): number => Math.min(agent.maxTokens, PROMPT + index * (turn + searchTokens));
  return {
    prefill: Math.round(sum(range(searches + 1).map(contextAt))),
    sampled: (searches + 1) * turn,
    trained: Math.round(Math.min(agent.maxTokens, contextAt(searches) + turn)),
  };
}

/** Assumes one search for each hop, and that every rollout has an advantage and so is trained on. */
export function serverWork({ stages, settings, inputs }: DraftPlan, workload: Workload): ServerWork[] {
  const { agent, sft, grpo, preference, rubrics } = settings;
  const searches = Math.min(agent.budget, Math.ceil(meanHops(settings.questions)));
  const { trained, ...episode } = episodeTokens(settings, searches, workload.searchTokens);
  const comparison = ROWS_PER_PAIR * preference.maxTokens;
  const steps = grpo.epochs * grpo.steps;
  const rollouts = steps * grpo.prompts * grpo.groupSize;
  const measured = grpo.steps * grpo.prompts * (grpo.rubricShare + (1 - grpo.rubricShare) * grpo.candidates);
  const { everySteps, questions: validated } = grpo.validation;
  const rows = workload.questions + workload.prompts + sum(inputs.examples.map(({ rows }) => rows));
  const pairs = Math.min(preference.examples ?? Infinity, workload.pairs * (1 - preference.testShare));
  const heldOut = Math.min(preference.heldOut ?? Infinity, workload.pairs * preference.testShare);
  const models = (settings.eval.models ?? DEFAULT_MODELS).filter(
    (name) => !isEndpoint(name) && name !== TOP_TITLE_BASELINE,
  );
  const readers = models.filter(isRag).length;
  const work: [ServerWork["stage"], (typeof stages)[number], number, TokenCounts][] = [
    ["preference", "preference", pairs * preference.epochs, { prefill: comparison, trained: comparison }],
    ["preference", "preference", heldOut, { prefill: comparison }],
    ["sft", "sft", Math.min(sft.examples ?? Infinity, rows) * sft.epochs, { trained }],
    [
      "calibration",
      "calibration",
      Math.min(rubrics.calibrate ?? Infinity, workload.prompts) * rubrics.samples,
      episode,
    ],
    ["references", "grpo", measured * (grpo.references ?? grpo.groupSize), episode],
    [
      "grpo",
      "grpo",
      rollouts,
      { ...episode, prefill: episode.prefill + (workload.pairs > 0 ? comparison : 0), trained },
    ],
    ["validation", "grpo", everySteps === null ? 0 : (Math.ceil(steps / everySteps) + 1) * validated, episode],
    ["evaluation", "evaluation", workload.evalEpisodes * (models.length - readers), episode],
    [
      "evaluation",
      "evaluation",
      workload.evalEpisodes * readers,
      { prefill: Math.round(PROMPT + workload.searchTokens) },
    ],
  ];
  return work
    .filter(([, stage]) => stages.includes(stage))
    .map(([stage, , items, tokens]) => ({ stage, items: Math.ceil(items), tokens }));
}
