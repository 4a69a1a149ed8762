// Garbage collection: deletes the files that no version, record or commit references. A referenced file is deleted only
// if it has expired under a `keepDays` setting: a checkpoint, or an old dataset version.

import { posix } from "node:path";
import { groupBy, partition } from "es-toolkit/array";
import { sumBy } from "es-toolkit/math";
import { type Checkpoint, MODEL_NAMES } from "../../schemas/run.ts";
import { type DatasetTable, type Table, tables } from "../../schemas/tables.ts";
import { checkpointFolder } from "../backends/checkpoints.ts";
import { type FailedDeletion, tryDeletingCheckpoints } from "../backends/open.ts";
import { readTrainedKeys } from "../data/questions/held-out.ts";
import type { Lake } from "../lake/lake.ts";
import { manifestKey, reuseMarkerKey } from "../lake/layout.ts";
import { listPartReferences } from "../lake/part-references.ts";
import { deleteAll, mapConcurrently, readStored, type Store, type StoredObject } from "../lake/store.ts";
import { modelKey } from "../runs/outputs.ts";
import { Run, runIds, runStates } from "../runs/run.ts";
import { isOutdatedSegment, WORDS_PREFIX } from "../search/lake-index.ts";
import { checkpointKeys, TINY_BASES_PREFIX, tinyBaseFiles } from "./purge/checkpoints.ts";
import { expiredVersions } from "./versions/retention.ts";

interface GarbageFile extends Pick<StoredObject, "key" | "bytes"> {
  reason: "unreferenced" | "expired";
}

interface RetentionPolicy {
  /** Younger files are kept, because they may be about to be committed. */
  minAgeSeconds: number;
  keepDays: number | null;
  /** How long replaced dataset versions are kept, and the settings whose NAME@VERSION pins one. */
  versions?: { keepDays: number | null; settings: unknown };
}

const DAY_MS = 86_400_000;
const MANIFESTS_PREFIX = "datasets/";

const isOlderThan = ({ writtenAt }: StoredObject, seconds: number): boolean =>
  Date.now() - writtenAt.getTime() >= 1000 * seconds;

/** The keys that these files reference. `readStored` throws on a newer release's file, which stops the collection. */
async function referencedKeys(store: Store, files: readonly string[]): Promise<Set<string>> {
  const referenced = new Set<string>();
  await mapConcurrently(files, async (file) => {
    const json = JSON.stringify((await readStored(store, file)) ?? null);
    for (const [, key] of json.matchAll(/"((?:parts|checkpoints)\/[^"]+)"/g)) referenced.add(key);
  });
  return referenced;
}

/** Runs that completed or were cancelled at least `keepDays` ago, and that no unfinished run's plan references. */
async function expiredRuns(lake: Lake, keepDays: number): Promise<Run[]> {
  const runs = await mapConcurrently(await runIds(lake), (id) => Run.open(lake, id));
  const ended = (await runStates(lake)).filter(({ status }) => status === "completed" || status === "cancelled");
  const unfinished = runs.filter((run) => !ended.some(({ id }) => id === run.id));
  const plans = JSON.stringify(unfinished.map(({ plan }) => plan));
  const expired = ended
    .filter(({ updated_at }) => Date.now() - Date.parse(updated_at) >= keepDays * DAY_MS)
    .filter(({ id }) => !plans.includes(`"${id}"`) && !plans.includes(`"${id}@`));
  return runs.filter((run) => expired.some(({ id }) => id === run.id));
}

/** A run's checkpoint files, except its models' weights and its base. */
async function intermediateCheckpoints(run: Run): Promise<string[]> {
  const kept = Object.values(await tinyBaseFiles(run));
  for (const name of [...MODEL_NAMES, "preference"] as const)
    kept.push((await run.findResult<Checkpoint>(modelKey(name)))?.weights ?? "");
  return (await checkpointKeys(run)).filter((key) => !kept.includes(key));
}

/** An active run may reuse any version or content-addressed file, so shared files are kept until no run is active. */
function mayBeInUse(key: string, activeRuns: readonly string[]): boolean {
  const isShared = ["parts/", WORDS_PREFIX, MANIFESTS_PREFIX, TINY_BASES_PREFIX].some((prefix) =>
    key.startsWith(prefix),
  );
  return activeRuns.some((id) => isShared || key.startsWith(checkpointFolder(id)));
}

async function expiredManifests(lake: Lake, { minAgeSeconds, versions }: RetentionPolicy): Promise<StoredObject[]> {
  if (!versions || versions.keepDays === null) return [];
  const seconds = Math.max(minAgeSeconds, (versions.keepDays * DAY_MS) / 1000);
  const keys = new Set(await expiredVersions(lake, seconds, versions.settings));
  return (await lake.store.listObjects(MANIFESTS_PREFIX)).filter(({ key }) => keys.has(key));
}

async function findGarbage(lake: Lake, retention: RetentionPolicy): Promise<GarbageFile[]> {
  const { minAgeSeconds, keepDays } = retention;
  const { store } = lake;
  // List files before their references, so that a file committed in between is seen as referenced.
  const prefixes = ["parts/", "checkpoints/", "probes/", "reused/"];
  const files = (await Promise.all(prefixes.map((prefix) => store.listObjects(prefix)))).flat();
  const baseLists = files.map(({ key }) => key).filter((key) => key.endsWith("/files.json"));
  const commits = (await store.list("runs/")).filter((key) => key.split("/")[2] === "done");
  const referenced = await referencedKeys(store, [...commits, ...baseLists, ...(await store.list("journal/closed/"))]);
  for (const key of baseLists) referenced.add(key);
  const manifests = await expiredManifests(lake, retention);
  const expired = new Set(manifests.map(({ key }) => key));
  for (const table of Object.keys(tables) as Table[])
    for (const { key, runId, manifest } of await listPartReferences(lake, table)) {
      const isKept = manifest && !expired.has(manifestKey(table as DatasetTable, manifest.dataset, manifest.version));
      if (isKept || runId !== undefined) referenced.add(key);
    }
  const oldRuns = keepDays === null ? [] : await expiredRuns(lake, keepDays);
  for (const key of (await mapConcurrently(oldRuns, intermediateCheckpoints)).flat()) expired.add(key);
  // Skip the parts of tables that this release does not know, because it cannot see what references them.
  const isKnown = (key: string): boolean => !key.startsWith("parts/") || Object.hasOwn(tables, key.split("/")[1]);
  const isUnused = (file: StoredObject): boolean =>
    isOlderThan(file, minAgeSeconds) && isKnown(file.key) && !referenced.has(file.key);
  const outdated = (await store.listObjects(WORDS_PREFIX)).filter(({ key }) => isOutdatedSegment(key));
  return [...manifests, ...files, ...outdated]
    .filter((file) => expired.has(file.key) || isUnused(file))
    .map(({ key, bytes }) => ({ key, bytes, reason: expired.has(key) ? "expired" : "unreferenced" }));
}

/** A checkpoint's file may name a state on a server, so the back end of its run deletes it. */
async function deleteFiles(lake: Lake, keys: readonly string[]): Promise<FailedDeletion[]> {
  const failed: FailedDeletion[] = [];
  const byRun = groupBy(keys, (key) => key.match(/^checkpoints\/[^/]+/)?.[0] ?? "");
  for (const [folder, files] of Object.entries(byRun)) {
    const run = await Run.find(lake, posix.basename(folder));
    if (run) failed.push(...(await tryDeletingCheckpoints(run, files)));
    else await deleteAll(lake.store, files);
  }
  return failed;
}

export interface GcReport {
  dry_run: boolean;
  files: GarbageFile[];
  bytes: number;
  /** How many files were kept because these active runs may use them. */
  deferred: { files: number; runs: string[] };
  failed: FailedDeletion[];
}

export async function collectGarbage(lake: Lake, retention: RetentionPolicy, dryRun: boolean): Promise<GcReport> {
  const before = new Map((await runStates(lake)).map(({ id, updated_at }) => [id, updated_at]));
  const candidates = await findGarbage(lake, retention);
  // Read the reuse markers last: an import may have just rewritten one of these files, and be about to publish it.
  const markers = await lake.store.listObjects("reused/");
  const reused = new Set(markers.filter((file) => !isOlderThan(file, retention.minAgeSeconds)).map(({ key }) => key));
  const garbage = candidates.filter(({ key }) => !reused.has(reuseMarkerKey(key)));
  // A run that started or ended during the scan counts as active, because the scan may have missed its references.
  const runs = (await runStates(lake))
    .filter(({ id, status, updated_at }) => status === "running" || before.get(id) !== updated_at)
    .map(({ id }) => id);
  const doomed = garbage.filter(({ key }) => !mayBeInUse(key, runs));
  let failed: FailedDeletion[] = [];
  if (!dryRun) {
    const keys = doomed.map(({ key }) => key);
    const [manifests, others] = partition(keys, (key) => key.startsWith(MANIFESTS_PREFIX));
    // What was ever trained on must stay out of the test split, so its summary is made while the versions are whole.
    if (manifests.length > 0) await readTrainedKeys(lake);
    // Manifests go first, so that an interruption leaves no version without its parts.
    await deleteAll(lake.store, manifests);
    failed = await deleteFiles(lake, others);
    await lake.cleanUpAfterDelete();
  }
  const files = doomed.filter(({ key }) => !failed.some(({ keys }) => keys.includes(key)));
  const deferred = { files: garbage.length - doomed.length, runs };
  return { dry_run: dryRun, files, bytes: sumBy(files, ({ bytes }) => bytes), deferred, failed };
}
