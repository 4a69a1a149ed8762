// Resolves the names in eval.models to checkpoints and endpoints.

import { InputError } from "../../schemas/errors.ts";
import { type Checkpoint, MODEL_NAMES, type ModelName, TOP_TITLE_BASELINE } from "../../schemas/run.ts";
import { TINY } from "../../schemas/settings.ts";
import type { EvalSettings } from "../../schemas/settings-eval.ts";
import { checkpointAt } from "../backends/fork.ts";
import { forkAncestry, modelsIn, trainingRun } from "../backends/policy.ts";
import type { Lake } from "../lake/lake.ts";
import { modelKey } from "../runs/outputs.ts";
import { Run } from "../runs/run.ts";
import { RAG_SUFFIX, withoutRag } from "./rag.ts";

/** One of a run's named models, or a number of GRPO steps. */
type Version = ModelName | number;
type Named<Trainer> = { run: Trainer; version: Version };

export const isEndpoint = (name: string): boolean => name.includes("/");
export const isModelName = (name: string): name is ModelName => MODEL_NAMES.some((modelName) => modelName === name);

/** Parses RUN:MODEL or RUN@STEP. */
function parseCheckpointName(name: string): Named<string> | undefined {
  const [, run, model, step] = withoutRag(name).match(/^([\w.-]+)(?::(base|sft|grpo)|@(\d{1,9}))$/) ?? [];
  return run ? { run, version: step ? Number(step) : (model as ModelName) } : undefined;
}

export async function checkpointNamed(trained: Run, version: Version): Promise<Checkpoint> {
  if (typeof version === "number") return checkpointAt(trained, version);
  const checkpoint = await trained.findResult<Checkpoint>(modelKey(version));
  if (checkpoint) return checkpoint;
  throw new InputError(`The run ${trained.id} has no ${version} model. Take it out of eval.models.`);
}

/** For each RUN:MODEL or RUN@STEP in eval.models, the run that trained that checkpoint. */
export async function namedTrainingRuns(lake: Lake, { models }: EvalSettings): Promise<Named<Run>[]> {
  const named = (models ?? []).flatMap((name) => parseCheckpointName(name) ?? []);
  return Promise.all(
    named.map(async ({ run, version }) => ({ run: await trainingRun(await Run.open(lake, run)), version })),
  );
}

/** Every run that trained an evaluated checkpoint, and those that it was forked from. */
export async function evaluatedAncestry(run: Run): ReturnType<typeof forkAncestry> {
  const named = await namedTrainingRuns(run.lake, run.settings.eval);
  const trainers = [await trainingRun(run), ...named.map((checkpoint) => checkpoint.run)];
  return (await Promise.all(trainers.map((trainer) => forkAncestry(trainer)))).flat();
}

export async function locateCheckpoint(run: Run, name: string): Promise<{ trained: Run; checkpoint: Checkpoint }> {
  const named = parseCheckpointName(name);
  const trained = await trainingRun(named ? await Run.open(run.lake, named.run, run.context) : run);
  return { trained, checkpoint: await checkpointNamed(trained, named?.version ?? (withoutRag(name) as ModelName)) };
}

/** The models that an evaluation takes by default, in order, where the run has them. */
export const DEFAULT_MODELS = [TOP_TITLE_BASELINE, "base", `base${RAG_SUFFIX}`, "sft", "grpo"];

export async function modelsToEvaluate(run: Run): Promise<string[]> {
  if (run.settings.eval.models) return [...new Set(run.settings.eval.models)];
  const trained = await trainingRun(run);
  const held: string[] = [TOP_TITLE_BASELINE, ...(await modelsIn(trained))];
  // The base of `tiny` knows no language, so it can read nothing.
  return DEFAULT_MODELS.filter((name) => held.includes(trained.settings.policy === TINY ? name : withoutRag(name)));
}

/** Every ENDPOINT/MODEL that an evaluation calls, including the judge. */
export function evalEndpoints({ models, judge }: EvalSettings): string[] {
  return [...(models ?? []).filter(isEndpoint).map(withoutRag), ...(judge === null ? [] : [judge])];
}
