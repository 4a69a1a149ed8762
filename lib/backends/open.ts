// Opens the back end that holds a run's checkpoints. This is the one place that chooses it by its kind.
import type { Calls } from "../clients/calls/calls.ts";
import { localEngine } from "../engine/engine.ts";
import { runtimeOf } from "../policy/resolve.ts";
import type { Run } from "../runs/run.ts";
import type { Backend } from "./backend.ts";
import { type LocalContext, openLocal } from "./local/backend.ts";
import { loadModel, loadPolicyOutline } from "./policy.ts";

/** What a process lends a back end. A worker has its own engine and caches, and a command takes the defaults. */
export type BackendHost = Omit<LocalContext, "run"> & { calls: Calls };

/** `run` does the work and pays for it. `trained` trained the checkpoints, and is another run in an evaluation. */
export async function openBackend(run: Run, trained = run, given: Partial<BackendHost> = {}): Promise<Backend> {
  const { outline = () => loadPolicyOutline(trained), ...host } = given;
  if (trained.settings.backend.kind === "local") {
    const defaults = { engine: localEngine(), runtime: runtimeOf(run.settings), stateDirectory: "." };
    return openLocal({ ...defaults, model: () => loadModel(trained), ...host, outline, run });
  }
  throw new Error(`There is no back end ${trained.settings.backend.kind}.`);
}
