// The settings that `resume` may change: those that operate a run, and never those that decide what it computes.
import { isDeepStrictEqual } from "node:util";
import { lastCheckpoint } from "../../lib/runs/position.ts";
import { type Run, runStates } from "../../lib/runs/run.ts";
import { InputError } from "../../schemas/errors.ts";
import type { Change } from "../../schemas/run.ts";
import type { Settings } from "../../schemas/settings.ts";
import { differences, nested, type SettingsOptions, settingsFile, withAssignments, withSections } from "../settings.ts";
import { tell } from "../terminal/output.ts";
import { checkServicesOf } from "./services.ts";

export interface ResumeOptions extends SettingsOptions {
  /** Passes over the file's edits to the recipe, which were meant for other runs. */
  keepRecipe?: boolean;
}

/** Read by the command, and never from the plan. */
const OF_THE_COMMAND = ["lake", "temporal", "worker"];
/** A run that failed or paused takes all that the settings file says of these, since that is where users mend them. */
const MENDABLE = ["endpoints", "prices", "spend", "gates", "teacher", "search"];
const OPERATIONAL = [...MENDABLE, "engine", "checkpoints"];
/** Edits to these say nothing of a run that has read its source, or of one that only refreshes. */
const SETTLED = ["source"];
const OF_TRAINING = ["policy", "lora", "tiny", "preference", "grpo", "reward", "eval"];

type Difference = ReturnType<typeof differences>[number];

const within =
  (sections: readonly string[]) =>
  ({ path }: Difference): boolean =>
    sections.includes(path[0]);

/** The run's inputs were screened when it began, so going on would send what a later pattern excludes. */
function checkExclusions({ id, settings }: Run, options: SettingsOptions): void {
  const { source } = withSections(settings, options, ["source"]);
  for (const setting of ["exclude", "excludeText"] as const) {
    if (source[setting].some((pattern) => !settings.source[setting].includes(pattern)))
      throw new InputError(
        `source.${setting} has a pattern that the run ${id} began without, so its inputs may hold what is now ` +
          "excluded. Start a new run: replies that were paid for are reused.",
      );
  }
}

/** What the file says now, and did not say when the run began. */
function editsOfFile({ plan }: Run, options: ResumeOptions): Difference[] {
  const now = settingsFile(options);
  const ignored = within([...SETTLED, ...(plan.command === "refresh" ? OF_TRAINING : [])]);
  return differences(plan.settingsFile ?? now, now)
    .filter((edit) => edit.to !== undefined && !ignored(edit))
    .filter((edit) => !options.keepRecipe || within(OPERATIONAL)(edit));
}

/** A model may be replaced where its name was wrong, and so it has had no part in the run's rows. */
async function changesRecipe(run: Run, difference: Difference): Promise<boolean> {
  const { path, from } = difference;
  if (path.join(".") === "search.provider") return true;
  if (path[0] !== "teacher" || typeof from === "number") return !within(OPERATIONAL)(difference);
  const replaced = [from ?? run.settings.teacher.model ?? []]
    .flat()
    .filter((model) => ![difference.to].flat().includes(model));
  const answers = (await run.lake.records("calls", run.id)).filter(
    ({ outcome }) => outcome === "answered" || outcome === "stored",
  );
  const isByCode = from === null && run.settings.teacher.model === null;
  // One model may play several roles, of which only this one changes hands.
  const inRole = (role: string): boolean => path[1] === "model" || path[1].startsWith(role);
  return isByCode || answers.some(({ model, role }) => replaced.includes(model) && inRole(role));
}

async function refusal(run: Run, { path, from, to }: Difference, inFile: boolean): Promise<InputError> {
  const [setting, last] = [path.join("."), await lastCheckpoint(run)];
  const fork = `hopsmith train --from ${run.id}${last?.stage === "grpo" ? `@${last.step}` : ""}`;
  const otherwise =
    last?.stage === "grpo"
      ? `To go on with it, fork the run: ${fork}`
      : `Start a new run, or once this one is in GRPO, fork it: ${fork}@STEP`;
  return new InputError(
    `${setting} is part of the recipe of the run ${run.id}, so it cannot change from ${JSON.stringify(from)} to ${JSON.stringify(to)}. ` +
      `${inFile ? "To pass over the settings file's edits, add --keep-recipe. " : ""}${otherwise}`,
  );
}

export async function mended(run: Run, options: ResumeOptions): Promise<Run> {
  const { set = [] } = options;
  const status = (await runStates(run.lake, run.id))[0]?.status;
  if (status === "cancelled")
    throw new InputError(
      `The run ${run.id} was cancelled. Start a new run, or fork this one: hopsmith train --from ${run.id}@STEP`,
    );
  let fromFile: Settings = run.settings;
  if (status !== "completed") {
    checkExclusions(run, options);
    if (status === "failed" || status === "paused") fromFile = withSections(fromFile, options, MENDABLE);
    for (const { path, to } of editsOfFile(run, options)) fromFile = withAssignments(fromFile, [], nested(path, to));
  }
  const asked = withAssignments(fromFile, set);
  const changed = differences(run.settings, asked).filter((difference) => !within(OF_THE_COMMAND)(difference));
  const byFile = differences(run.settings, fromFile);
  for (const difference of changed)
    if (await changesRecipe(run, difference))
      throw await refusal(
        run,
        difference,
        !within(MENDABLE)(difference) && byFile.some((edit) => isDeepStrictEqual(edit, difference)),
      );
  if (status === "completed") return run;
  const { lake, temporal, worker } = run.settings;
  const settings = { ...asked, lake, temporal, worker };
  checkServicesOf({ ...run.plan, settings });
  if (changed.length === 0) return run;
  const at = new Date().toISOString();
  const changes = changed.map(
    ({ path, from = null, to = null }) => ({ at, setting: path.join("."), from, to }) as Change,
  );
  tell(`The run goes on with new settings: ${changes.map(({ setting }) => setting).join(", ")}.`);
  return run.withSettings(settings, changes);
}
