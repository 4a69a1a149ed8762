// Builds the dependencies that activities use. This is the one place that chooses their implementations.

import { cancellationSignal, log } from "@temporalio/activity";
import type { Dependencies } from "../activities/dependencies.ts";
import { type Models, openModels } from "../lib/agent/models.ts";
import { openBackend } from "../lib/backends/open.ts";
import { loadModel, loadPolicyOutline, type PolicyOutline, trainingRun } from "../lib/backends/policy.ts";
import type { Calls } from "../lib/clients/calls/calls.ts";
import { openCalls } from "../lib/clients/calls/open.ts";
import { extractiveTeacher } from "../lib/data/questions/teacher/extractive/teacher.ts";
import type { Teacher } from "../lib/data/questions/teacher/teacher.ts";
import type { Engine } from "../lib/engine/engine.ts";
import type { Model } from "../lib/engine/model/parameters.ts";
import { runTracker } from "../lib/inspect/tracking/track.ts";
import { type Lake, openLake } from "../lib/lake/lake.ts";
import { withAbsoluteLakeUrl } from "../lib/lake/location.ts";
import type { LakeRetryOptions } from "../lib/lake/s3-client.ts";
import { openProbes } from "../lib/planning/probes.ts";
import { planScheduledRun } from "../lib/planning/scheduled.ts";
import { type CorpusSearch, embeddingEndpoint, openCorpusSearch, openProviderSearch } from "../lib/planning/search.ts";
import { isFolder, runtimeOf } from "../lib/policy/resolve.ts";
import { interimProgress } from "../lib/runs/progress.ts";
import { Run, runCorpus } from "../lib/runs/run.ts";
import { runOnnxModelInChild } from "../lib/search/embeddings/process-client.ts";
import type { Search } from "../lib/search/search.ts";
import { asyncCache } from "../lib/util/async-cache.ts";
import type { ProjectRef } from "../schemas/run.ts";
import type { EngineSettings } from "../schemas/settings-engine.ts";

/** Engine settings in which the worker overrides the run. */
type EngineOverrides = Partial<Pick<EngineSettings, "device" | "threads">>;

const MAX_CACHED_RUNS = 3;

/**
 * Returns a function that builds the dependencies for each of a worker's engines, which share caches. A project's own
 * worker passes `ownProject`, because its folder may be a copy whose workflows still name the original.
 */
export function wireDependencies(
  stateDirectory: string,
  ownProject?: string,
  lakeRetry?: LakeRetryOptions,
): (engine: Engine, overrides?: EngineOverrides) => Dependencies {
  const lakes = asyncCache<Lake>(MAX_CACHED_RUNS);
  const indexes = asyncCache<CorpusSearch>(MAX_CACHED_RUNS);
  const teachers = asyncCache<Teacher>(MAX_CACHED_RUNS);
  const baseModels = asyncCache<Model>(MAX_CACHED_RUNS);
  const outlines = asyncCache<PolicyOutline>(MAX_CACHED_RUNS);
  // Each activity opens its own Run, so this map holds one Calls for each activity.
  const callsByRun = new WeakMap<Run, Calls>();
  function calls(run: Run): Calls {
    const opened = callsByRun.get(run) ?? openCalls(run);
    callsByRun.set(run, opened);
    return opened;
  }
  const models = (run: Run): Models => openModels(run.settings, calls(run), openProbes(run, calls(run)));
  async function search(run: Run): Promise<Search> {
    const { settings, identity, plan } = run;
    if (settings.search.provider !== "corpus") return openProviderSearch(run, calls(run));
    const options = { runModel: runOnnxModelInChild, onEmbedded: interimProgress(run, "embedding", "passages") };
    const open = async (): Promise<CorpusSearch> => openCorpusSearch(run, await runCorpus(run), calls(run), options);
    // `resume` may have changed how the embedding endpoint is reached.
    return (await indexes([identity, plan.corpus, settings.search, settings.endpoints], open))(calls(run));
  }
  async function teacher(run: Run): Promise<Teacher> {
    const open = async (): Promise<Teacher> => extractiveTeacher(await runCorpus(run), await search(run));
    // A search that calls an endpoint belongs to one activity, and so does a teacher that holds it.
    return embeddingEndpoint(run.settings) ? open() : teachers(run.identity, open);
  }
  const folderOf = ({ project }: ProjectRef): string => ownProject ?? project;
  function lakeOf(ref: ProjectRef): Promise<Lake> {
    const lake = withAbsoluteLakeUrl(ref.lake, folderOf(ref));
    return lakes(lake, () => openLake(lake, stateDirectory, lakeRetry));
  }
  const outlineOf = (run: Run): Promise<PolicyOutline> => outlines(run.identity, () => loadPolicyOutline(run));
  const shared: Omit<Dependencies, "engine" | "runtime" | "backend"> = {
    calls,
    models,
    search,
    teacher,
    chat: async (run) => (await outlineOf(await trainingRun(run))).chat,
    track: runTracker(stateDirectory),
    openLake: lakeOf,
    openRun: async (ref) =>
      Run.open(await lakeOf(ref), ref.id, { project: folderOf(ref), signal: cancellationSignal() }),
    async planScheduled(schedule, request) {
      const folder = folderOf(schedule);
      // A worker on another machine has no such folder, and resolves paths in its own.
      const project = { folder: isFolder(folder) ? folder : process.cwd(), log: log.debug };
      const lake = withAbsoluteLakeUrl(schedule.lake, folder);
      const firing = { ...request, name: schedule.name, lake, readsSettingsFile: folder === ownProject };
      const plan = await planScheduledRun(await lakeOf(schedule), project, firing);
      // A cancelled attempt must not leave a run that no workflow will execute.
      cancellationSignal().throwIfAborted();
      return plan;
    },
  };
  return (engine, { device, threads } = {}) => {
    const runtime: Dependencies["runtime"] = ({ settings: { engine: wanted } }) =>
      runtimeOf({ engine: { ...wanted, device: device ?? wanted.device, threads: threads ?? wanted.threads } });
    const backend: Dependencies["backend"] = async (run, named) => {
      const trained = named ?? (await trainingRun(run));
      return openBackend(run, trained, {
        ...{ engine, runtime: runtime(run), stateDirectory, calls: calls(run) },
        outline: () => outlineOf(trained),
        model: () => baseModels(trained.identity, () => loadModel(trained)),
      });
    };
    return { ...shared, engine, runtime, backend };
  };
}
