// Plans `train --from RUN[@STEP]`: the models and settings that a fork inherits from its parent run.
import { isDeepStrictEqual } from "node:util";
import { pick } from "es-toolkit/object";
import { InputError } from "../../schemas/errors.ts";
import type { RunPlan } from "../../schemas/run.ts";
import type { Settings } from "../../schemas/settings.ts";
import { checkpointAt } from "../backends/fork.ts";
import type { Lake } from "../lake/lake.ts";
import { modelKey } from "../runs/outputs.ts";
import { Run } from "../runs/run.ts";
import { inheritedBackend } from "./backend.ts";
import { loadSettings, type SettingsLayer, type SettingsOptions, withAssignments } from "./settings.ts";

export interface Fork {
  parent: Run;
  /** The GRPO step to start from, or null for the SFT model. */
  step: number | null;
}

/** These settings produced the weights that a fork starts from, so a fork cannot change them. */
export const INHERITED_SECTIONS = ["policy", "lora", "tiny", "questions", "mix", "sft"] as const;

export async function openFork(lake: Lake, from: string): Promise<Fork> {
  const [, id, step] = from.match(/^([^@]+)(?:@(\d{1,9}))?$/) ?? [];
  if (!id) throw new InputError(`--from ${from} is neither RUN nor RUN@STEP, where STEP counts GRPO's steps.`);
  const parent = await Run.open(lake, id);
  const start = parent.settings.sft.enabled ? "sft" : "base";
  if (!(await parent.findResult(modelKey(start))))
    throw new InputError(
      `The run ${id} has no ${start} model to start from. Name a run of \`run\` or \`train\` that has one.`,
    );
  if (step !== undefined) await checkpointAt(parent, Number(step));
  return { parent, step: step === undefined ? null : Number(step) };
}

/** The parent's settings are the defaults. As in `eval`, only the command line changes the corpus. */
export function forkSettings({ parent }: Fork, options: SettingsOptions, flags: SettingsLayer): Settings {
  const { lake, temporal, worker, ...defaults } = parent.settings;
  const requested = withAssignments({ ...parent.settings, corpus: null }, options.set ?? [], flags);
  const changed = INHERITED_SECTIONS.find((section) => !isDeepStrictEqual(requested[section], defaults[section]));
  if (changed)
    throw new InputError(
      `A fork keeps the ${changed} settings of the run ${parent.id}. Leave out --from to train from scratch.`,
    );
  const backend = inheritedBackend(parent, options.set);
  const fixed = { ...flags, backend, ...pick(defaults, INHERITED_SECTIONS), corpus: requested.corpus };
  const settings = loadSettings(options, fixed, { ...defaults, grpo: { ...defaults.grpo, enabled: true } });
  if (settings.grpo.enabled) return settings;
  throw new InputError("A fork trains by GRPO alone, and grpo.enabled is false. Add --set grpo.enabled=true.");
}

/** Whether the parent's preference model is the one that the fork would train. */
export async function sharesPreferenceModel(
  { parent }: Fork,
  { preference }: Settings,
  { pairs, rulePairs }: Pick<RunPlan, "pairs" | "rulePairs">,
): Promise<boolean> {
  const { plan } = parent;
  const used = [plan.settings.preference, plan.pairs, plan.rulePairs];
  if (!isDeepStrictEqual([preference, pairs, rulePairs], used)) return false;
  return (await parent.findResult(modelKey("preference"))) !== undefined;
}
