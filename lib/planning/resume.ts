// Applies changed settings to a run that is resumed. Operational settings may change. The recipe, which is every
// setting that decides what the run computes, may not.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { difference as without } from "es-toolkit/array";
import { InputError } from "../../schemas/errors.ts";
import type { CallRow } from "../../schemas/records.ts";
import type { SettingChange } from "../../schemas/run.ts";
import { onServer } from "../../schemas/settings-backend.ts";
import { PROBE_ROLE } from "../agent/probe.ts";
import { withListPrices } from "../clients/llm/list-prices.ts";
import { lastCheckpoint } from "../runs/progress.ts";
import type { Run } from "../runs/run.ts";
import { FIXED_BACKEND_SETTINGS } from "./backend.ts";
import { INHERITED_SECTIONS } from "./fork.ts";
import { modelsCalledBy, preflight } from "./preflight.ts";
import type { CommandContext } from "./project.ts";
import {
  type Difference,
  diffSettings,
  entryHash,
  fileEntries,
  fileHashes,
  readSettingsFile,
  type SettingsOptions,
  withAssignments,
  withEdits,
} from "./settings.ts";

export interface ResumeOptions extends CommandContext {
  /** Ignores the settings file's edits to the recipe, which were meant for other runs. */
  keepRecipe?: boolean;
}

/** These sections come from the current command, and are never read from the plan. */
const COMMAND_SECTIONS = ["lake", "temporal", "worker", "versions"];
const OPERATIONAL_SECTIONS = [
  "endpoints",
  "prices",
  "spend",
  "gates",
  "teacher",
  "search",
  "engine",
  "checkpoints",
  "tracking",
];
/** A refresh does not use these sections, so it ignores edits to them. */
const TRAINING_SECTIONS = ["policy", "backend", "lora", "tiny", "preference", "grpo", "reward", "eval"];

/** The run's inputs were filtered when it began, so resuming would send models text that a newer pattern excludes. */
function checkExclusions({ id, settings }: Run, options: SettingsOptions): void {
  const { source } = withAssignments(settings, [], { source: readSettingsFile(options).source });
  for (const setting of ["exclude", "excludeText"] as const) {
    if (source[setting].some((pattern) => !settings.source[setting].includes(pattern)))
      throw new InputError(
        `source.${setting} has a pattern that the run ${id} began without, so its inputs may hold what is now ` +
          "excluded. Start a new run: replies that were paid for are reused.",
      );
  }
}

/** Chooses the settings file that the run began with, unless --config names another. A missing file reads as empty. */
function settingsFileOf({ plan }: Run, options: SettingsOptions): SettingsOptions {
  const { folder, config = plan.settingsFile?.config } = options;
  const isMissing = config !== undefined && !existsSync(resolve(folder, config));
  return { folder, config, fileCopy: isMissing ? {} : undefined };
}

/** Lists the differences from the run's settings that come from edits to the settings file. */
function fileEdits({ plan, settings }: Run, file: SettingsOptions): Difference[] {
  // The run has read its source already.
  const ignored = ["source", ...(plan.command === "refresh" ? TRAINING_SECTIONS : [])];
  const edited = fileEntries(file).filter(
    (entry) => plan.settingsFile?.hashes.includes(entryHash(entry)) === false && !ignored.includes(entry.path[0]),
  );
  return diffSettings(settings, withEdits(settings, edited));
}

/** The settings that the run took from the file, and that the file no longer has. */
function deletedFromFile({ plan, settings }: Run, file: SettingsOptions): string[] {
  const nameOf = ({ path }: Difference): string => path.join(".");
  const fromFile = diffSettings({}, settings).filter((entry) => plan.settingsFile?.hashes.includes(entryHash(entry)));
  return without(fromFile.map(nameOf), fileEntries(file).map(nameOf));
}

async function hasAnswered({ lake, id }: Run, matches: (call: CallRow) => boolean): Promise<boolean> {
  const calls = await lake.records("calls", id);
  return calls.some(
    (call) => call.role !== PROBE_ROLE && ["answered", "stored"].includes(call.outcome) && matches(call),
  );
}

/** A model's name or request body may be fixed as long as it has never answered, since no row then depends on it. */
async function changesRecipe(run: Run, { path, from, to }: Difference): Promise<boolean> {
  const [section, name, field] = path;
  if (section === "backend") return FIXED_BACKEND_SETTINGS.some((fixed) => fixed === name);
  if (section === "search" && name === "embeddings")
    return field !== "model" || from === null || hasAnswered(run, ({ role }) => role === "embedder");
  if (section === "search") return ["provider", "module", "retriever"].includes(name);
  if (section === "endpoints" && field === "body") return hasAnswered(run, ({ model }) => model.startsWith(`${name}/`));
  if (section !== "teacher" || typeof from === "number")
    return ![...OPERATIONAL_SECTIONS, ...COMMAND_SECTIONS].includes(section);
  const before = from ?? run.settings.teacher.model;
  // The role had no model. Code filled it and logged no calls, so assume that rows depend on it.
  if (before === null) return true;
  // The extractive teacher has other seeds than a model, and the run has chosen its own.
  const writesQuestions = ["extractor", "writer", "solvers"].includes(name) && run.settings.teacher.model === null;
  if (to === null && (name === "model" || writesQuestions)) return true;
  const replaced = [before].flat().filter((model) => ![to].flat().includes(model));
  return hasAnswered(run, ({ model, role }) => replaced.includes(model) && (name === "model" || name.startsWith(role)));
}

async function nextStepHint(run: Run, { path, to }: Difference): Promise<string> {
  const canFork = run.plan.stages.includes("grpo") && !["teacher", "backend", ...INHERITED_SECTIONS].includes(path[0]);
  if (!canFork) return "Start a new run with that value: replies that were paid for are reused.";
  const last = await lastCheckpoint(run);
  const set = `--set '${path.join(".")}=${typeof to === "string" ? to.replaceAll("'", "'\\''") : JSON.stringify(to)}'`;
  if (last?.stage === "grpo")
    return `To use that value, fork the run: hopsmith train --from ${run.id}@${last.step} ${set}`;
  return `Start a new run with that value, or fork this one once it is in GRPO: hopsmith train --from ${run.id}@STEP ${set}`;
}

async function recipeChangeError(run: Run, difference: Difference, hint = ""): Promise<InputError> {
  const { path, from = null, to } = difference;
  const change = `from ${JSON.stringify(from)} to ${JSON.stringify(to)}`;
  return new InputError(
    `${path.join(".")} is part of the recipe of the run ${run.id}, so it cannot change ${change}. ${hint}${await nextStepHint(run, difference)}`,
  );
}

/** The file may by now name another server, which has none of the run's checkpoints. So only --set changes these. */
const namesServer = ({ path: [section, name] }: Difference): boolean =>
  section === "backend" && ["url", "apiKeyEnv", "paid"].includes(name);

async function acceptedEdits(
  run: Run,
  file: SettingsOptions,
  { keepRecipe, set = [], log }: ResumeOptions,
): Promise<Difference[]> {
  const accepted: Difference[] = [];
  const deleted = deletedFromFile(run, file).filter((name) => !set.some((assignment) => assignment.includes(name)));
  if (deleted.length > 0)
    log(
      `The run keeps ${deleted.join(", ")}, though the settings file no longer does. To change one, give it a value.`,
    );
  for (const edit of fileEdits(run, file)) {
    const setting = edit.path.join(".");
    if (namesServer(edit)) {
      if (onServer(run.settings) && !set.some((assignment) => assignment.includes(setting)))
        log(`The run keeps its own ${setting}. If its server has moved, resume with --set ${setting}=VALUE.`);
    } else if (!(await changesRecipe(run, edit))) accepted.push(edit);
    else if (!keepRecipe)
      throw await recipeChangeError(run, edit, "To ignore the settings file's edits, add --keep-recipe. ");
  }
  return accepted;
}

export async function withResumeSettings(run: Run, options: ResumeOptions): Promise<Run> {
  const status = await run.status();
  if (status === "cancelled")
    throw new InputError(`The run ${run.id} was cancelled, so it cannot be resumed. Start a new run.`);
  const file = settingsFileOf(run, options);
  if (status !== "completed") checkExclusions(run, file);
  const edits = status === "completed" ? [] : await acceptedEdits(run, file, options);
  const { lake, temporal, worker } = run.settings;
  const edited = { ...withAssignments(withEdits(run.settings, edits), options.set ?? []), lake, temporal, worker };
  const changed = diffSettings(run.settings, edited);
  for (const difference of changed)
    if (await changesRecipe(run, difference)) throw await recipeChangeError(run, difference);
  // A completed run still needs its server, to be served, exported and cleaned up, and that server may have moved.
  const hasMoved = changed.some(({ path }) => path[0] === "backend");
  if (status === "completed") return hasMoved ? run.withSettings({ ...run.settings, backend: edited.backend }) : run;
  const settings = await withListPrices(edited, modelsCalledBy({ ...run.plan, settings: edited }));
  await preflight({ ...run.plan, settings }, options.folder);
  const settingsFile = { ...(file.config && { config: file.config }), hashes: fileHashes(file) };
  if (changed.length === 0 && isDeepStrictEqual(settingsFile, run.plan.settingsFile)) return run;
  const at = new Date().toISOString();
  const changes = changed.map(
    ({ path, from = null, to = null }) => ({ at, setting: path.join("."), from, to }) as SettingChange,
  );
  for (const { setting, to } of changes) options.log(`The run continues with ${setting}: ${JSON.stringify(to)}`);
  // With no settings file the stored hashes stay, or every setting in the next file would look edited.
  return run.withSettings(settings, changes, settingsFile.hashes.length > 0 ? settingsFile : undefined);
}
