// The settings of a back end on a server: which of them a run takes over from another, and what is refused in them.
import { pick } from "es-toolkit/object";
import { InputError } from "../../schemas/errors.ts";
import type { RunPlan } from "../../schemas/run.ts";
import { type Settings, TINY } from "../../schemas/settings.ts";
import { type BackendSettings, onServer } from "../../schemas/settings-backend.ts";
import { checkServerSpend, priceKeyOf, serverOf } from "../backends/server.ts";
import { checkTinkerSettings } from "../backends/tinker/settings.ts";
import { readApiKey } from "../clients/calls/http.ts";
import type { Run } from "../runs/run.ts";
import { withAssignments } from "./settings.ts";

/** These decide what a checkpoint is. The other `backend` settings only say how to reach it. */
export const FIXED_BACKEND_SETTINGS = ["kind", "model"] as const;

/**
 * A run's checkpoints stay where they were trained. The settings file may by now name another server, which must get
 * neither their names nor the key, so only --set can change how they are reached.
 */
export function inheritedBackend({ id, settings }: Run, set: readonly string[] = []): BackendSettings {
  const { backend } = withAssignments(settings, set);
  const changed = FIXED_BACKEND_SETTINGS.find((name) => backend[name] !== settings.backend[name]);
  if (!changed) return backend;
  throw new InputError(
    `The run ${id} trained with backend.${changed} ${settings.backend[changed]}, and its checkpoints work with no other. Leave out --set backend.${changed}.`,
  );
}

/** Adds the prices at which these runs used their servers, where the settings give none. */
export function withServerPrices(settings: Settings, trainers: readonly Run[]): Settings {
  const inherited = trainers
    .filter((run) => onServer(run.settings))
    .map((run) => pick(run.settings.prices, [priceKeyOf(run.settings)]));
  return { ...settings, prices: Object.assign({}, ...inherited, settings.prices) };
}

/** Makes the refusals that need no request. The back end's own `check` makes the rest, as the run's first work. */
export function checkServerSettings(plan: Pick<RunPlan, "stages" | "settings">): void {
  const { stages, settings } = plan;
  if (settings.policy === TINY)
    throw new InputError(
      "The policy tiny is built in the lake, where no server can load it. Name another policy, or set backend.kind to local.",
    );
  const { apiKeyEnv } = serverOf(settings);
  if (apiKeyEnv !== null) readApiKey(apiKeyEnv, "backend.apiKeyEnv");
  checkServerSpend(settings);
  // A run with no such stage only samples what another trained.
  if (stages.includes("policy")) checkTinkerSettings(plan);
}
