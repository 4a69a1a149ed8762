// Opens the back end that holds a run's checkpoints. This is the one place that chooses it by its kind.
import { compact, intersection } from "es-toolkit/array";
import { ServerUnreachable } from "../../schemas/errors.ts";
import type { Calls } from "../clients/calls/calls.ts";
import { openCalls } from "../clients/calls/open.ts";
import { localEngine } from "../engine/engine.ts";
import { mapConcurrently } from "../lake/store.ts";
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
  /** These files stay in the lake, so that a later attempt finds their states. */
  keys: string[];
  server: string | null;
  /** The server's own names for what is left on it. */
  states: string[];
  /** The server did not answer. It may be gone for good, so this does not fail a command, as a refusal does. */
  unreachable: boolean;
  error: string;
}

/** A cleanup can be repeated, so it does not wait out a server's restart, as training does. */
const MAX_CLEANUP_WAIT_SECONDS = 10;

/** Deletes a run's checkpoint files and the states that they name, for a command that goes on if a server is down. */
export async function tryDeletingCheckpoints(run: Run, keys: string[]): Promise<FailedDeletion[]> {
  const { backend } = run.settings;
  const waitSeconds = Math.min(backend.waitSeconds, MAX_CLEANUP_WAIT_SECONDS);
  try {
    await (await openBackend(run.withOverrides({ ...run.settings, backend: { ...backend, waitSeconds } }))).delete(
      keys,
    );
    return [];
  } catch (error) {
    if (backend.kind === "local") throw error;
    const { store } = run.lake;
    const left = intersection(keys, await store.list(checkpointFolder(run.id)));
    const { findStatePath } = await import("./tinker/states.ts");
    const records = left.filter((key) => key.endsWith(".json"));
    const states = compact(await mapConcurrently(records, (key) => findStatePath(store, key)));
    const cause = { unreachable: error instanceof ServerUnreachable, error: redactSecrets((error as Error).message) };
    return [{ run_id: run.id, keys: left, server: backend.url, states, ...cause }];
  }
}
