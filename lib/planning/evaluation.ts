// Chooses the run that `eval` reads and the settings that it uses, and checks an evaluation before it starts.

import { InputError } from "../../schemas/errors.ts";
import { MODEL_NAMES, type RunPlan, type Stage, TOP_TITLE_BASELINE } from "../../schemas/run.ts";
import type { Settings } from "../../schemas/settings.ts";
import { latestTrainedRun, trainingRun } from "../backends/policy.ts";
import { checkpointNamed, isModelName, namedTrainingRuns } from "../evaluation/models.ts";
import { isRag, withoutRag } from "../evaluation/rag.ts";
import type { Lake } from "../lake/lake.ts";
import { policyName } from "../policy/resolve.ts";
import { modelKey } from "../runs/outputs.ts";
import { Run } from "../runs/run.ts";
import { inheritedBackend } from "./backend.ts";
import { loadSettings, type SettingsLayer, type SettingsOptions, withAssignments } from "./settings.ts";

export async function openEvaluatedRun(
  lake: Lake,
  id: string,
  { policy, folder }: { policy?: string; folder: string },
): Promise<Run> {
  const run = await trainingRun(await Run.open(lake, id));
  if (policy !== undefined && policyName(policy, folder) !== run.settings.policy)
    throw new InputError(
      `The run ${id} trained ${run.settings.policy}, not ${policy}. Leave out --policy, or the run.`,
    );
  if (await run.findResult(modelKey("base"))) return run;
  throw new InputError(`The run ${id} has no checkpoint to evaluate. Name a run of \`run\` or \`train\`.`);
}

/** The first run named in eval.models, unless it has a bare name such as `sft`; else the latest to train `policy`. */
export async function defaultEvaluatedRun(lake: Lake, settings: Settings, policy?: string): Promise<Run | undefined> {
  const [named] = settings.eval.models?.map(withoutRag).some(isModelName)
    ? []
    : await namedTrainingRuns(lake, settings.eval);
  return named?.run ?? latestTrainedRun(lake, policy);
}

/** Evaluation defaults to the run's agent and search settings. Only the command line can change its corpus. */
export function evalSettingsOf(
  trained: Run,
  options: SettingsOptions & { corpus?: string },
  flags: SettingsLayer,
): Settings {
  const { settings } = trained;
  const backend = inheritedBackend(trained, options.set);
  const corpus = options.corpus ?? withAssignments({ ...settings, corpus: null }, options.set ?? []).corpus;
  const { policy, agent, search } = settings;
  return loadSettings(options, { ...flags, policy, corpus, backend }, { agent, search });
}

/** Refuses an evaluation of a checkpoint that does not exist, and that this run will not train. */
export async function checkEvaluation(
  lake: Lake,
  { command, settings, trained }: Pick<RunPlan, "command" | "settings"> & { trained?: Run },
  stages: readonly Stage[],
): Promise<void> {
  const { models, against } = settings.eval;
  for (const { run, version } of await namedTrainingRuns(lake, settings.eval)) await checkpointNamed(run, version);
  if (
    against !== null &&
    (against === TOP_TITLE_BASELINE || isRag(against) || !(models ?? MODEL_NAMES).some((name) => name === against))
  )
    throw new InputError(
      `eval.against is ${against}. Name one of eval.models, other than ${TOP_TITLE_BASELINE} or MODEL+rag.`,
    );
  for (const name of [models ?? [], against ?? []].flat().map(withoutRag).filter(isModelName)) {
    if (trained) await checkpointNamed(trained, name);
    else if (name !== "base" && !stages.includes(name)) {
      const cause = command === "run" ? `${name}.enabled is false` : "No run has trained a model";
      throw new InputError(`${cause}, so take ${name} out of eval.models.`);
    }
  }
}

/** Whether an evaluation has only judged queries, with no answers and no grader, so that no model would be asked. */
export async function scoresSearchAlone(lake: Lake, settings: Settings, sets: RunPlan["questions"]): Promise<boolean> {
  const { benchmarks, models, judge, grader, guardrails } = settings.eval;
  if ((models ?? judge ?? grader) !== null || guardrails.length > 0) return false;
  if (!benchmarks.every((name) => Object.hasOwn(sets, name))) return false;
  return (await lake.readAll("questions", Object.values(sets))).every(({ qrels, answer }) => qrels && answer === "");
}
