// Turns a command and its settings into a run's plan. Bad input is refused before anything is written to the lake.

import { existsSync } from "node:fs";
import { compact } from "es-toolkit/array";
import type { RunPlan, Stage } from "../../schemas/run.ts";
import { RULE_PAIRS_DATASET, SYNTHESIZED, TINY } from "../../schemas/settings.ts";
import { onServer } from "../../schemas/settings-backend.ts";
import { checkPolicyUnchanged, trainingRun } from "../backends/policy.ts";
import { withListPrices } from "../clients/llm/list-prices.ts";
import { Review } from "../data/review/review.ts";
import { calibrationCheckpoint, parseCalibrationTarget } from "../data/rubrics/settings.ts";
import { isModelName, namedTrainingRuns } from "../evaluation/models.ts";
import { withoutRag } from "../evaluation/rag.ts";
import type { Lake } from "../lake/lake.ts";
import {
  assertWeightsMatch,
  chatFormatOf,
  fingerprintModelFiles,
  type PolicyPin,
  weightShardsOf,
} from "../policy/model-files.ts";
import { findModel, policyName, resolvePolicy } from "../policy/resolve.ts";
import { codeVersions } from "../runs/code-versions.ts";
import { Run } from "../runs/run.ts";
import { downloadDisplay } from "../util/progress-line.ts";
import { inheritedBackend, withServerPrices } from "./backend.ts";
import type { ChosenCorpus, EarlierQuestions } from "./corpus.ts";
import { checkEvidence, corpusFor, earlierQuestions, refuseSampleOverUserData, reusableQuestions } from "./corpus.ts";
import { checkEvaluation, scoresSearchAlone } from "./evaluation.ts";
import { sharesPreferenceModel } from "./fork.ts";
import { chooseInputs, type Inputs, pinInputs } from "./inputs.ts";
import { modelsCalledBy, preflight } from "./preflight.ts";
import type { CommandContext, ProjectContext } from "./project.ts";
import { type Command, type RequestOptions, type RunRequest, resolveRequest } from "./request.ts";
import { prepareSearch } from "./search.ts";
import { fileHashes } from "./settings.ts";

export interface DraftPlan extends RunRequest {
  corpus: ChosenCorpus | null;
  stages: Stage[];
  inputs: Inputs;
  trainedIn: RunPlan["trainedIn"];
  /** Earlier question sets. The run skips synthesis if one of them came from the corpus version that it pins. */
  reusable: EarlierQuestions[];
}

const STAGES: Record<Command, Stage[]> = {
  run: ["questions", "rubrics", "mix", "policy", "preference", "sft", "calibration", "grpo", "evaluation"],
  refresh: ["questions", "rubrics", "mix"],
  train: ["questions", "rubrics", "mix", "policy", "preference", "sft", "calibration", "grpo"],
  eval: ["questions", "policy", "evaluation"],
};

async function calibratingRun(lake: Lake, { command, settings: { rubrics } }: RunRequest): Promise<Run | undefined> {
  if (command !== "refresh" || rubrics.calibrateWith === null) return undefined;
  const target = parseCalibrationTarget(rubrics.calibrateWith);
  if (target.kind === "endpoint") return undefined;
  const trained = await trainingRun(await Run.open(lake, target.run));
  await calibrationCheckpoint(trained, target.name);
  return trained;
}

/** The stages that the settings enable. Without GRPO, a preference model is trained only if its pairs are named. */
function wantedStages({ command, settings, trained, fork }: RunRequest): Stage[] {
  const { sft, grpo, preference } = settings;
  if (command === "refresh") return STAGES.refresh;
  const wanted: Partial<Record<Stage, boolean>> = {
    rubrics: sft.enabled || grpo.enabled,
    mix: sft.enabled && !fork,
    policy: !trained && (command !== "eval" || (settings.eval.models?.map(withoutRag).some(isModelName) ?? true)),
    preference: grpo.enabled || preference.pairs !== null,
    sft: sft.enabled && !fork,
    calibration: grpo.enabled,
    grpo: grpo.enabled,
  };
  return STAGES[command].filter((stage) => wanted[stage] ?? true);
}

/** Chooses a run's stages and inputs, and writes nothing. */
export async function draftPlan(lake: Lake, command: Command, options: RequestOptions): Promise<DraftPlan> {
  const request = await resolveRequest(lake, command, options);
  const { settings, fork, folder } = request;
  const earlier = await earlierQuestions(lake, request);
  const corpus = await corpusFor(lake, request, earlier.at(-1));
  const reusable = request.resynthesize ? [] : earlier;
  const wanted = wantedStages(request);
  if (wanted.includes("evaluation")) await checkEvaluation(lake, request, wanted);
  const usesQuestions =
    wanted.includes("rubrics") ||
    (wanted.includes("preference") && settings.preference.pairs?.includes(RULE_PAIRS_DATASET)) ||
    (wanted.includes("evaluation") && settings.eval.benchmarks.includes(SYNTHESIZED));
  const reused = reusableQuestions(settings, corpus?.stored, reusable);
  if (usesQuestions) await checkEvidence(lake, settings, reused);
  const synthesizes = usesQuestions && !reused;
  if (synthesizes && corpus?.isSample && settings.search.provider === "corpus") await refuseSampleOverUserData(lake);
  const stages = wanted.filter((stage) => stage !== "questions" || synthesizes);
  const calibrating = await calibratingRun(lake, request);
  if (command === "refresh" && settings.rubrics.calibrateWith !== null) stages.push("calibration");
  const inputs = await chooseInputs(lake, request, stages, corpus?.isSample ?? false);
  const needsPolicy = command !== "eval" || !(await scoresSearchAlone(lake, settings, inputs.questions));
  const hasPairs = inputs.pairs.length > 0 || inputs.rulePairs;
  const learnsPreferences = hasPairs && !(fork && (await sharesPreferenceModel(fork, settings, inputs)));
  const trainer = request.trained ?? calibrating;
  const backend = calibrating ? inheritedBackend(calibrating, options.set) : settings.backend;
  const compared = wanted.includes("evaluation") ? await namedTrainingRuns(lake, settings.eval) : [];
  const priced = withServerPrices(settings, compact([trainer, ...compared.map(({ run }) => run)]));
  const draft: DraftPlan = {
    ...request,
    settings: { ...priced, backend, policy: policyName(settings.policy, folder) },
    corpus,
    stages: stages.filter(
      (stage) => (stage !== "preference" || learnsPreferences) && (stage !== "policy" || needsPolicy),
    ),
    inputs,
    trainedIn: trainer?.id ?? null,
    reusable,
  };
  return { ...draft, settings: await withListPrices(draft.settings, modelsCalledBy(draft)) };
}

/** Fetches and checks the policy's files, and pins them. A fork keeps its parent's, and a server has its own weights. */
async function fetchPolicy(draft: DraftPlan, project: ProjectContext, dryRun = false): Promise<PolicyPin> {
  const { settings, stages, fork } = draft;
  if (!stages.includes("policy") || settings.policy === TINY) return { policyFingerprint: null };
  const options = { pin: fork?.parent.plan, onProgress: downloadDisplay(project), listWeightsOnly: dryRun };
  const { files, commit } = await (onServer(settings)
    ? findModel(settings.policy, project.folder, { ...options, withoutWeights: true })
    : resolvePolicy(settings, project.folder, options));
  const hasWeights = weightShardsOf(files).every((shard) => existsSync(shard));
  if (hasWeights && !onServer(settings)) assertWeightsMatch(files, settings.policy);
  chatFormatOf(files, settings);
  // Hashing is slow, and can refuse only a fork.
  if (dryRun && !(fork && hasWeights)) return { policyFingerprint: null };
  const policyFingerprint = await (fork ? checkPolicyUnchanged(fork.parent, files) : fingerprintModelFiles(files));
  return { policyFingerprint, policyCommit: commit };
}

/** Makes the refusals of `makePlan`, but calls no model or search provider, downloads no weights and pins nothing. */
export async function checkDraft(draft: DraftPlan, project: ProjectContext): Promise<void> {
  await preflight(draft, project.folder);
  await prepareSearch(draft.settings, project.folder, draft.corpus?.passages ?? 0, { listWeightsOnly: true });
  await fetchPolicy(draft, project, true);
}

/** Checks the external services, fetches the policy, and then pins the inputs in the lake. */
export async function makePlan(lake: Lake, id: string, draft: DraftPlan, project: CommandContext): Promise<RunPlan> {
  await preflight(draft, project.folder);
  const settingsFile = { config: project.config, hashes: fileHashes(project) };
  const { command, settings, trainedIn, fork, reusable } = draft;
  await prepareSearch(settings, project.folder, draft.corpus?.passages ?? 0, { onProgress: downloadDisplay(project) });
  const policy = await fetchPolicy(draft, project);
  const corpus = (await draft.corpus?.pin(id)) ?? null;
  const inputs = await pinInputs(lake, id, draft.inputs);
  const reused = reusableQuestions(settings, corpus, reusable)?.ref;
  return {
    id,
    command,
    createdAt: new Date().toISOString(),
    settings,
    stages: draft.stages.filter((stage) => stage !== "questions" || !reused),
    corpus,
    ...inputs,
    questions: { ...inputs.questions, ...(reused && { [SYNTHESIZED]: reused }) },
    reviewedUntil: (await Review.read(lake)).lastChange,
    code: codeVersions(),
    ...policy,
    forkedFrom: fork ? { run: fork.parent.id, step: fork.step } : null,
    trainedIn,
    settingsFile,
  };
}
