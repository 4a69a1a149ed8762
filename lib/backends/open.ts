// Opens the back end that holds a run's checkpoints. This is the one place that chooses it by its kind.
import { intersection } from "es-toolkit/array";
import type { Calls } from "../clients/calls/calls.ts";
import { openCalls } from "../clients/calls/open.ts";
import { localEngine } from "../engine/engine.ts";
import { runtimeOf } from "../policy/resolve.ts";
import type { Run } from "../runs/run.ts";
import { redactSecrets } from "../util/secrets.ts";
import type { Backend } from "./backend.ts";
import { checkpointFolder } from "./checkpoints.ts";
import { type LocalContext, openLocal } from "./local/backend.ts";
import { loadModel, loadPolicyOutline } from "./policy.ts";
import { meterOf } from "./server.ts";

/** What a process lends a back end. A worker has its own engine and caches, and a command takes the defaults. */
export type BackendHost = Omit<LocalContext, "run"> & { calls: Calls };

/** `run` does the work and pays for it. `trained` trained the checkpoints, and is another run in an evaluation. */
export async function openBackend(run: Run, trained = run, given: Partial<BackendHost> = {}): Promise<Backend> {
  const { calls = openCalls(run), outline = () => loadPolicyOutline(trained), ...host } = given;
  if (trained.settings.backend.kind === "local") {
    const defaults = { engine: localEngine(), runtime: runtimeOf(run.settings), stateDirectory: "." };
    return openLocal({ ...defaults, model: () => loadModel(trained), ...host, outline, run });
  }
  // A run takes over the `backend` settings of the run that it evaluates, and --set may have changed them.
  const { backend } = (trained.id === (run.plan.trainedIn ?? run.id) ? run : trained).settings;
  const settings = { ...trained.settings, backend };
  const meter = meterOf(calls, { ...run.settings, policy: settings.policy, backend });
  // The client is imported on demand, because it loads the protobuf library.
  const { openTinker } = await import("./tinker/backend.ts");
  return openTinker({ run, settings, meter, chat: async () => (await outline()).chat });
}

/** A run's checkpoint files that could not be deleted, since its server refused or did not answer. */
export interface FailedDeletion {
  run_id: string;
  keys: string[];
  error: string;
}

/** Deletes a run's checkpoint files and the states that they name, for a command that goes on if a server is down. */
export async function tryDeletingCheckpoints(run: Run, keys: string[]): Promise<FailedDeletion[]> {
  try {
    await (await openBackend(run)).delete(keys);
    return [];
  } catch (error) {
    if (run.settings.backend.kind === "local") throw error;
    const left = intersection(keys, await run.lake.store.list(checkpointFolder(run.id)));
    return [{ run_id: run.id, keys: left, error: redactSecrets((error as Error).message) }];
  }
}
