// Estimates, for --dry-run, the external calls and the cost of the work that earlier runs have not done.

import { mean, sum } from "es-toolkit/math";
import { mapValues } from "es-toolkit/object";
import type { PromptRow, QuestionKind } from "../../schemas/datasets.ts";
import { MODEL_NAMES, usesServer } from "../../schemas/run.ts";
import { SAMPLE_DATASET, type Settings } from "../../schemas/settings.ts";
import { modelFor } from "../../schemas/settings-models.ts";
import { priceKeyOf, usageOf } from "../backends/server.ts";
import { costOf } from "../clients/calls/budget.ts";
import type { TokenUsage } from "../clients/calls/calls.ts";
import { generateSamplePrompts } from "../data/demo/prompts.ts";
import { type LoggedStage, WorkLog, workLogName } from "../data/incremental/work-log.ts";
import { RULE_COUNT } from "../data/preferences/rules.ts";
import { meanHops } from "../data/questions/chains.ts";
import { SeedLog } from "../data/questions/seed-log.ts";
import { corpusSeeds, POOL_PAGES } from "../data/questions/seed-order.ts";
import { questionRoleModels } from "../data/questions/teacher/model/roles.ts";
import { SOLVER_RESULTS } from "../data/questions/teacher/model/solve.ts";
import { GROUP_SEEDS, MODEL_KINDS } from "../data/questions/teacher/model/teacher.ts";
import { RubricLog } from "../data/rubrics/log.ts";
import { parseCalibrationTarget, rubricRoleModels } from "../data/rubrics/settings.ts";
import { estimateAnnotatorCalls } from "../data/sft/mix.ts";
import { GUARDRAIL_METRICS } from "../evaluation/guardrails.ts";
import { isEndpoint } from "../evaluation/models.ts";
import { withoutRag } from "../evaluation/rag.ts";
import { type Corpus, corpusOf, samplePassages } from "../lake/corpus.ts";
import type { Lake } from "../lake/lake.ts";
import { openBm25 } from "../search/bm25.ts";
import { TEXTS_PER_REQUEST } from "../search/embeddings/endpoint.ts";
import type { Search } from "../search/search.ts";
import { serverWork, type Workload } from "./backend-estimate.ts";
import type { DraftPlan } from "./plan.ts";
import { modelsCalledBy } from "./preflight.ts";
import { embeddingEndpoint, type PendingEmbeddings } from "./search.ts";

/** A number of similar requests, with the token usage of each one. */
interface CallEstimate extends TokenUsage {
  role: string;
  /** The model's or search provider's key in `prices`. */
  model: string;
  calls: number;
}

type RoleTotal = CallEstimate & { costUsd: number | null };

export interface Estimate {
  calls: number;
  /** The total cost, or null if any model has no price. */
  costUsd: number | null;
  /** The numbers of seeds and prompts that are new or have changed. */
  seeds?: number;
  prompts?: number;
  roles: RoleTotal[];
}

/** Rough sizes in tokens, not counting reasoning. */
const [INSTRUCTIONS, VERDICT, PROSE] = [500, 60, 500];
const CHARACTERS_PER_TOKEN = 4;
const QUERY_TOKENS = 20;
const WEB_RESULT_TOKENS = 150;

/** `input` counts the tokens that each call reads besides its instructions, and `output` those that it writes. */
function modelCalls(role: string, model: string | null, calls: number, input: number, output: number): CallEstimate[] {
  if (model === null) return [];
  const inputTokens = Math.round(INSTRUCTIONS + input);
  return [{ role, model, calls: Math.ceil(calls), inputTokens, outputTokens: output }];
}

/** The passages that an endpoint has yet to embed. */
function embeddingCalls(settings: Settings, pending?: PendingEmbeddings | null): CallEstimate[] {
  if (!pending?.passages || embeddingEndpoint(settings) === null) return [];
  const calls = Math.ceil(pending.passages / TEXTS_PER_REQUEST);
  const inputTokens = Math.ceil(pending.characters / CHARACTERS_PER_TOKEN / calls);
  return [{ role: "embedder", model: pending.model, calls, inputTokens, outputTokens: 0 }];
}

function searchCalls(settings: Settings, calls: number): CallEstimate[] {
  const [{ provider }, model] = [settings.search, embeddingEndpoint(settings)];
  if (model) return [{ role: "embedder", model, calls: Math.ceil(calls), inputTokens: QUERY_TOKENS, outputTokens: 0 }];
  if (provider === "corpus") return [];
  return [{ role: "search", model: provider, calls: Math.ceil(calls), inputTokens: 0, outputTokens: 0 }];
}

const rolloutCount = ({ stages, settings: { grpo } }: DraftPlan): number =>
  stages.includes("grpo") ? grpo.epochs * grpo.steps * grpo.prompts * grpo.groupSize : 0;

/** Assumes that every question comes out as the kind that was asked for, and that one in four needs a repair. */
function questionCalls(settings: Settings, seeds: number, passageTokens: number): CallEstimate[] {
  const roles = questionRoleModels(settings.teacher);
  if (!roles) return [];
  const asked = mapValues(MODEL_KINDS, (mean, kind) => seeds * (settings.questions.kinds[kind] ?? mean));
  const all = sum(Object.values(asked));
  const drafts = all * 1.25;
  // Each link costs the extractor a call, and each solver a search and a turn.
  const links = asked.bridge + asked.comparison + asked.chain * (meanHops(settings.questions) - 1);
  const solverTurns = all - asked.explain + links;
  const batches = drafts / GROUP_SEEDS;
  return [
    ...modelCalls("extractor", roles.extractor, links, passageTokens, VERDICT),
    ...modelCalls("writer", roles.writer, drafts, INSTRUCTIONS + 4 * passageTokens, PROSE),
    ...modelCalls("judge", roles.judge, 2 * batches, 3 * GROUP_SEEDS * passageTokens, PROSE),
    ...modelCalls("closed-book", roles.solvers[0], batches, GROUP_SEEDS * VERDICT, VERDICT),
    // Each of a solver's turns reads all the search results so far.
    ...roles.solvers.flatMap((model) =>
      modelCalls("solver", model, solverTurns, 1.4 * SOLVER_RESULTS * passageTokens, VERDICT),
    ),
    // The seed, the question and each step are searched for, and each link by the extractor and by every solver.
    ...searchCalls(settings, seeds + 2 * drafts + 7 * links),
  ];
}

/** The questions of a kind that one seed adds to the training split. Only a model's kinds are told apart. */
function trainedPerSeed({ teacher, questions }: Settings, kind: QuestionKind): number {
  const asked = questionRoleModels(teacher) ? (questions.kinds[kind] ?? MODEL_KINDS[kind]) : Number(kind === "chain");
  return asked * (1 - questions.testShare);
}

const searchTokens = ({ agent }: Settings, passageTokens: number): number =>
  agent.results * Math.min(passageTokens, 1.5 * (agent.snippetWords ?? Infinity));

/** Assumes that every imported prompt needs a search or two. An `explain` question's first search costs no call. */
function rubricCalls(
  plan: DraftPlan,
  prompts: readonly PromptRow[],
  seeds: number,
  passageTokens: number,
): CallEstimate[] {
  const { settings } = plan;
  const { rubrics, grpo } = settings;
  const { writer, judge } = rubricRoleModels(settings);
  const tokens =
    (mean(prompts.map(({ messages }) => JSON.stringify(messages).length)) || 0) / CHARACTERS_PER_TOKEN + PROSE;
  const explain = seeds * trainedPerSeed(settings, "explain");
  const imported = prompts.filter(({ dataset }) => dataset !== SAMPLE_DATASET).length;
  const written = writer === null ? 0 : imported + explain;
  const references = rubrics.house.sentences.length > 0 ? prompts.length + explain : written;
  const cited = tokens + 2 * passageTokens;
  const calibrated = plan.stages.includes("calibration")
    ? Math.min(rubrics.calibrate ?? Infinity, prompts.length + explain)
    : 0;
  const target =
    plan.command === "refresh" && rubrics.calibrateWith ? parseCalibrationTarget(rubrics.calibrateWith) : null;
  const calibrationModel = target?.kind === "endpoint" ? target.model : null;
  const judged = calibrated * rubrics.samples + rolloutCount(plan) * grpo.rubricShare;
  return [
    ...modelCalls("writer", writer, 1.3 * written + imported, tokens + searchTokens(settings, passageTokens), PROSE),
    ...modelCalls("writer", writer, written, cited, PROSE),
    ...modelCalls("judge", judge, written + references + judged, cited, PROSE),
    ...searchCalls(settings, 1.3 * written),
    ...modelCalls("calibration", calibrationModel, calibrated * rubrics.samples, 0, PROSE),
  ];
}

/** Each judge reads each training pair in both orders. */
function preferenceCalls({ preference }: Settings, pairs: number): CallEstimate[] {
  const { judges, examples, testShare, maxTokens } = preference;
  const judged = Math.min(examples ?? Infinity, pairs * (1 - testShare));
  return judges.flatMap((model) => modelCalls("preference", model, 2 * judged, maxTokens, VERDICT));
}

const USUAL_PASSAGE_WORDS = 200;
const wordsPerSearch = ({ agent }: Settings): number => agent.results * (agent.snippetWords ?? USUAL_PASSAGE_WORDS);

function mixCalls(settings: Settings, seeds: number, passageTokens: number): CallEstimate[] {
  const perSeed = sum(
    (["chain", "lookup", "bridge", "comparison"] as const).map((kind) => trainedPerSeed(settings, kind)),
  );
  const calls = estimateAnnotatorCalls(settings, seeds * perSeed, trainedPerSeed(settings, "chain") / (perSeed || 1));
  return [
    ...modelCalls(
      "annotator",
      modelFor(settings.teacher, "annotator"),
      calls,
      PROSE + searchTokens(settings, passageTokens),
      PROSE / 2,
    ),
    ...searchCalls(settings, calls),
  ];
}

/** The episodes that the evaluation runs of each model. */
export function evalEpisodes({ stages, settings }: DraftPlan, benchmarkSizes: number[]): number {
  const [evaluation, evaluates] = [settings.eval, stages.includes("evaluation")];
  const questions = evaluates ? sum(benchmarkSizes.map((rows) => Math.min(rows, evaluation.questions ?? rows))) : 0;
  const metrics = evaluates ? evaluation.guardrails.flatMap((name) => GUARDRAIL_METRICS[name]) : [];
  return questions * (evaluation.budgets?.length ?? 1) + metrics.length * (evaluation.guardrailCases ?? questions);
}

function serverCalls(plan: DraftPlan, workload: Workload): CallEstimate[] {
  if (!usesServer(plan)) return [];
  const model = priceKeyOf(plan.settings);
  return serverWork(plan, workload).map(({ stage, items, tokens }) => ({
    role: stage,
    model,
    calls: items,
    ...usageOf(tokens),
  }));
}

/** Counts the policy's searches, one for each hop, and the calls to evaluated endpoints and to the grader. */
function policyCalls(plan: DraftPlan, episodes: number): CallEstimate[] {
  const { settings } = plan;
  const evaluation = settings.eval;
  const [models, hops] = [evaluation.models ?? MODEL_NAMES, meanHops(settings.questions)];
  const resultTokens = hops * wordsPerSearch(settings);
  return [
    ...models
      .filter(isEndpoint)
      .flatMap((model) => modelCalls("evaluated", withoutRag(model), episodes * (hops + 1), resultTokens, VERDICT)),
    ...modelCalls("grader", evaluation.judge, episodes * models.length, PROSE, VERDICT),
    ...searchCalls(settings, (rolloutCount(plan) + episodes * models.length) * hops),
  ];
}

/** A dry run writes no index. A corpus too large to index in memory has its seeds ranked without searches. */
async function seedQueries(lake: Lake, draft: DraftPlan, corpus: Corpus, log: WorkLog): Promise<string[]> {
  const { settings, inputs } = draft;
  if (inputs.seeds) return inputs.seeds.rows.map(({ query }) => query);
  const openSearch = async (): Promise<Search> =>
    openBm25(corpus.count <= POOL_PAGES ? await samplePassages(corpus, POOL_PAGES) : []);
  return corpusSeeds({ store: lake.store, corpus, settings, openSearch, logged: log.rows, isDryRun: true });
}

function totalsByRole(estimates: readonly CallEstimate[], { prices }: Settings): RoleTotal[] {
  const roles = new Map<string, RoleTotal>();
  for (const estimate of estimates.filter(({ calls }) => calls > 0)) {
    const { role, model, calls, trainedTokens } = estimate;
    const earlier: Omit<RoleTotal, "role" | "model"> = roles.get(`${role} ${model}`) ?? {
      calls: 0,
      inputTokens: 0,
      outputTokens: 0,
      costUsd: 0,
    };
    const cost = costOf(prices[model], estimate, calls);
    roles.set(`${role} ${model}`, {
      role,
      model,
      calls: earlier.calls + calls,
      inputTokens: earlier.inputTokens + calls * estimate.inputTokens,
      outputTokens: earlier.outputTokens + calls * estimate.outputTokens,
      ...(trainedTokens !== undefined && { trainedTokens: (earlier.trainedTokens ?? 0) + calls * trainedTokens }),
      costUsd: cost === null ? null : Number(((earlier.costUsd ?? 0) + cost).toFixed(6)),
    });
  }
  return [...roles.values()];
}

export async function estimateCost(
  lake: Lake,
  draft: DraftPlan,
  embeddings?: PendingEmbeddings | null,
): Promise<Estimate> {
  const { settings, stages, inputs } = draft;
  if (modelsCalledBy(draft).length === 0 && settings.search.provider === "corpus" && !usesServer(draft))
    return { calls: 0, costUsd: 0, roles: [] };
  const { dataset, corpus = corpusOf([]) } = (await draft.corpus?.preview()) ?? {};
  const searched = settings.search.provider === "corpus" ? corpus : undefined;
  async function readWorkLog(stage: LoggedStage): Promise<WorkLog> {
    const ref = (await lake.latest("work_items", workLogName(stage, settings, dataset))) ?? null;
    return WorkLog.read(lake, ref, searched, settings, new Date().toISOString());
  }
  const log = await readWorkLog("seeds");
  const queries = stages.includes("questions") ? await seedQueries(lake, draft, corpus, log) : [];
  const seeds = (await new SeedLog(log, settings).plan(queries)).pending.length;
  const chat = inputs.prompts.length > 0 ? await lake.readAll("prompts", inputs.prompts) : generateSamplePrompts();
  const prompts = stages.includes("rubrics") ? new RubricLog(await readWorkLog("rubrics"), settings).pending(chat) : [];
  const passageTokens = searched ? (await searched.meanLength()) / CHARACTERS_PER_TOKEN : WEB_RESULT_TOKENS;
  // A run that reuses its questions may still have to generate demonstrations for them.
  const demonstrated = stages.includes("questions") ? seeds : (draft.reusable.at(-1)?.ref.rows ?? 0);
  const benchmarkSizes = settings.eval.benchmarks.map(
    (name) => inputs.questions[name]?.rows ?? demonstrated * settings.questions.testShare,
  );
  const pairs =
    sum(inputs.pairs.map(({ rows }) => rows)) + (inputs.rulePairs ? RULE_COUNT * (demonstrated + chat.length) : 0);
  const episodes = evalEpisodes(draft, benchmarkSizes);
  const workload = {
    searchTokens: searchTokens(settings, passageTokens),
    questions: demonstrated,
    prompts: chat.length,
    pairs,
    evalEpisodes: episodes,
  };
  const estimates = [
    ...embeddingCalls(settings, embeddings),
    ...questionCalls(settings, seeds, passageTokens),
    ...rubricCalls(draft, prompts, stages.includes("rubrics") ? seeds : 0, passageTokens),
    ...(stages.includes("mix") ? mixCalls(settings, demonstrated, passageTokens) : []),
    ...(stages.includes("preference") ? preferenceCalls(settings, pairs) : []),
    ...policyCalls(draft, episodes),
    ...serverCalls(draft, workload),
  ];
  const roles = totalsByRole(estimates, settings);
  const costs = roles.map(({ costUsd }) => costUsd);
  const costUsd = costs.every((cost) => cost !== null) ? Number(sum(costs).toFixed(6)) : null;
  return { calls: sum(roles.map(({ calls }) => calls)), costUsd, seeds, prompts: prompts.length, roles };
}
