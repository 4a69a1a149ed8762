// Finds the run that trained a model, and loads the base policy that its checkpoints belong to.
import { isAbsolute, resolve } from "node:path";
import { InputError } from "../../schemas/errors.ts";
import { MODEL_NAMES, type ModelName } from "../../schemas/run.ts";
import { TINY } from "../../schemas/settings.ts";
import { onServer } from "../../schemas/settings-backend.ts";
import type { Model, ModelLayout } from "../engine/model/parameters.ts";
import type { Lake } from "../lake/lake.ts";
import type { ChatFormat } from "../policy/chat-format.ts";
import {
  chatFormatOf,
  fingerprintModelFiles,
  type ModelFiles,
  modelConfigOf,
  weightsFileOf,
} from "../policy/model-files.ts";
import { findModel, isFolder, loraOf, resolvePolicy } from "../policy/resolve.ts";
import { modelKey } from "../runs/outputs.ts";
import { Run, runStates } from "../runs/run.ts";
import { deleteIdleFloat32Copies } from "../util/cache.ts";

/** A run commits the lake key of each file of its `tiny` base model under this key. */
export const TINY_FILES_KEY = "policy/tiny";

/** Returns the run whose checkpoints this one uses: itself, unless its plan names another. */
export async function trainingRun(run: Run): Promise<Run> {
  return run.plan.trainedIn ? Run.open(run.lake, run.plan.trainedIn, run.context) : run;
}

/** Lists the run and its fork ancestors, nearest first. `includesGrpo` says if the run inherits that one's GRPO steps. */
export async function forkAncestry(run: Run, includesGrpo = true): Promise<{ run: Run; includesGrpo: boolean }[]> {
  const from = run.plan.forkedFrom;
  const parent = from && (await Run.find(run.lake, from.run));
  return [{ run, includesGrpo }, ...(parent ? await forkAncestry(parent, includesGrpo && from.step !== null) : [])];
}

/** A plan names a policy folder by an absolute path, or by a path from the project's folder that starts with "./". */
function locatePolicy({ settings: { policy }, context }: Run): string {
  if (!isAbsolute(policy) && !policy.startsWith("./")) return policy;
  const folder = resolve(context.project ?? ".", policy);
  if (isFolder(folder)) return folder;
  throw new InputError(`The policy's folder ${folder} is missing. Every worker needs it, at that path.`);
}

async function policyFilesOf(run: Run): Promise<ModelFiles> {
  if (run.settings.policy !== TINY)
    return (await resolvePolicy({ ...run.settings, policy: locatePolicy(run) }, ".", { pin: run.plan })).files;
  const keys = Object.entries(await run.result<Record<string, string>>(TINY_FILES_KEY));
  return Object.fromEntries(
    await Promise.all(keys.map(async ([name, key]) => [name, await run.lake.store.localPath(key)])),
  );
}

/** Returns the fingerprint of the policy's files, which for a run on a server do not include the weights. */
export async function checkPolicyUnchanged({ id, plan, settings }: Run, files: ModelFiles): Promise<string> {
  const fingerprint = await fingerprintModelFiles(files);
  if (fingerprint === (plan.policyFingerprint ?? fingerprint)) return fingerprint;
  throw new InputError(
    `The files of the policy ${settings.policy} have changed since the run ${id} began. Put them back, or start a new run.`,
  );
}

/** What is known of a policy without its weights. */
export interface PolicyOutline {
  /** They may lack the weights. */
  files: ModelFiles;
  chat: ChatFormat;
  /** Throws for an architecture that the engine lacks, which a server may have. */
  layout(): ModelLayout;
}

/** Downloads no weights for a pinned commit or a server. The engine's memory is not this function's concern. */
export async function loadPolicyOutline(run: Run): Promise<PolicyOutline> {
  const trained = await trainingRun(run);
  const { plan, settings } = trained;
  const withoutWeights = plan.policyCommit !== undefined || onServer(settings);
  const files =
    settings.policy === TINY
      ? await policyFilesOf(trained)
      : (await findModel(locatePolicy(trained), ".", { pin: plan, withoutWeights })).files;
  // Without a commit, only the fingerprint shows that the tokenizer is the run's.
  if (plan.policyCommit === undefined) await checkPolicyUnchanged(trained, files);
  const layout = (): ModelLayout => ({ config: modelConfigOf(files, settings.policy), lora: loraOf(settings) });
  return { files, chat: chatFormatOf(files, settings), layout };
}

/** Fetches the base model for the engine. */
export async function loadModel(run: Run): Promise<Model> {
  const trained = await trainingRun(run);
  const files = await policyFilesOf(trained);
  const fingerprint = await checkPolicyUnchanged(trained, files);
  const config = modelConfigOf(files, trained.settings.policy);
  await deleteIdleFloat32Copies();
  return { config, weightsFile: weightsFileOf(files), fingerprint, lora: loraOf(trained.settings) };
}

export async function loadPolicy(run: Run): Promise<{ model: Model; chat: ChatFormat }> {
  return { model: await loadModel(run), chat: (await loadPolicyOutline(run)).chat };
}

/** Lists the models that a run has, least trained first. */
export async function modelsIn(run: Run): Promise<ModelName[]> {
  const found = await Promise.all(MODEL_NAMES.map((name) => run.findResult(modelKey(name))));
  return MODEL_NAMES.filter((_, index) => found[index]);
}

/** Finds the latest run that trained a model, of this policy if one is named. */
export async function latestTrainedRun(lake: Lake, policy?: string): Promise<Run | undefined> {
  for (const state of (await runStates(lake)).reverse()) {
    if (policy !== undefined && state.policy !== policy) continue;
    const run = await Run.open(lake, state.id);
    if ((await modelsIn(run)).some((name) => name !== "base")) return run;
  }
  return undefined;
}
