// Removes documents and everything derived from them. It needs no journal: derived data goes before its source, and the
// documents' own parts go last, so rerunning a killed purge finds the rest of the work.

import { posix } from "node:path";
import { difference, partition, uniq, uniqBy } from "es-toolkit/array";
import { InputError } from "../../../schemas/errors.ts";
import type { Table } from "../../../schemas/tables.ts";
import type { FailedDeletion } from "../../backends/open.ts";
import type { Lake } from "../../lake/lake.ts";
import { reportKey } from "../../lake/layout.ts";
import { isReferenced } from "../../lake/part-references.ts";
import { withPurgeLock } from "../../lake/purge-lock.ts";
import { deleteAll, mapConcurrently } from "../../lake/store.ts";
import { writeTombstones } from "../../lake/tombstones.ts";
import { markPurged, type PurgeMark } from "../../runs/lifecycle.ts";
import { deleteLog } from "../../runs/log.ts";
import { Run, runIds, runStates } from "../../runs/run.ts";
import { groupsOf } from "../../util/collections.ts";
import { stableId } from "../../util/random.ts";
import { appendVerdict } from "../review.ts";
import { deleteAdapters, type ProjectFolders } from "./adapters.ts";
import {
  copyBaseIntoRun,
  deleteBases,
  deleteCheckpoints,
  filterRuns,
  findTaintedRuns,
  findUnusedBases,
  isBaseTainted,
  purgeMarkOf,
} from "./checkpoints.ts";
import { type PurgePlan, planPurge } from "./plan.ts";
import { applyRowDeletions, countDeletedRows, deleteRewrittenParts, type RowDeletion } from "./row-deletions.ts";
import { type FoundTargets, findPurgeTargets } from "./targets.ts";

export interface PurgeOptions {
  dataset?: string;
  dryRun?: boolean;
  checkpoints?: boolean;
  /** Where to look for the adapters that workers wrote for vLLM. */
  folders?: ProjectFolders;
  log?(line: string): void;
}

/** Ids and counts only, with no text, because the report may be kept as the record of the purge. */
export interface PurgeReport {
  dry_run: boolean;
  documents: { dataset: string; id: string; passages: number }[];
  /** `rows` counts a row once for each version that had it. Record tables have no dataset or versions. */
  rows: { table: Table; dataset: string | null; versions: number[]; rows: number }[];
  files: Record<"stored_replies" | "commits" | "loose_parts" | "tiny_bases", number>;
  /** Remaining documents that share a purged one's title, or at least half of its text. */
  namesakes: { dataset: string; id: string }[];
  /** Ids whose earlier purge left checkpoints to delete, and that now name another document, which stays. */
  reused_ids: string[];
  /** Unfinished runs that can no longer be resumed. */
  ended_runs: string[];
  /** Runs whose checkpoints were trained on the removed data. */
  checkpoints: { run_id: string; deleted: boolean }[];
  /** What a server did not delete. Purging again with `checkpoints` tries again. */
  failed: FailedDeletion[];
}

function countRows(deletions: readonly RowDeletion[]): PurgeReport["rows"] {
  return groupsOf(deletions, ({ table, manifest }) => [table, manifest?.dataset]).map((group) => ({
    table: group[0].table,
    dataset: group[0].manifest?.dataset ?? null,
    versions: uniq(group.flatMap(({ manifest }) => manifest?.version ?? [])).sort((a, b) => a - b),
    rows: countDeletedRows(group),
  }));
}

/** An active run could write the purged text again. The purge's lock keeps any other from starting. */
async function throwIfRunsActive(lake: Lake): Promise<void> {
  const running = (await runStates(lake)).find(({ status }) => status === "running")?.id;
  if (running) {
    throw new InputError(
      `The run ${running} is running. Purge once it has ended, or stop it first: hopsmith pause ${running}`,
    );
  }
}

function affectedRuns(runs: readonly Run[], { deletions, commits, correctedFiles }: PurgePlan): Run[] {
  const owners = [...commits, ...correctedFiles.keys()].flatMap((key) => key.match(/^runs\/([^/]+)/)?.[1] ?? []);
  const ids = new Set([...owners, ...deletions.map(({ runId }) => runId)]);
  return runs.filter(({ id, plan }) => ids.has(id) || ids.has(plan.trainedIn ?? id));
}

async function removeDerived(lake: Lake, plan: PurgePlan, affected: readonly Run[]): Promise<void> {
  const { store } = lake;
  await deleteAll(store, plan.cached);
  for (const { id } of affected) await store.delete(reportKey(id));
  // Logs are deleted, because a service's error may quote the request.
  for (const run of affected) await deleteLog(run);
  // Reference replies are stored without the search results behind them, so the matcher cannot tell which are derived.
  for (const { id } of affected) await deleteAll(store, await store.list(`runs/${id}/done/grpo/references/`));
  // Pinned versions are matched by their old row counts, so correct them before the versions are rewritten.
  for (const [key, value] of plan.correctedFiles) await store.put(key, JSON.stringify(value));
  for (const verdict of plan.blankedVerdicts) await appendVerdict(lake, verdict);
  await applyRowDeletions(lake, plan.deletions);
  await deleteAll(store, plan.commits);
}

async function removeSources(lake: Lake, { deletions, searches }: PurgePlan): Promise<void> {
  const [documents, derived] = partition(deletions, ({ table }) => table === "documents");
  await deleteRewrittenParts(lake, derived.toReversed());
  await deleteAll(lake.store, searches);
  await deleteRewrittenParts(lake, documents);
}

/** Everything that a purge will do. */
interface Purge extends FoundTargets {
  plan: PurgePlan;
  runs: Run[];
  affected: Run[];
  marked: { run: Run; mark: PurgeMark }[];
  withTaintedBase: Run[];
  bases: string[];
  tainted: Run[];
}

async function prepare(
  lake: Lake,
  ids: readonly string[],
  { dataset, dryRun, checkpoints }: PurgeOptions,
): Promise<Purge> {
  const runs = await mapConcurrently(await runIds(lake), (id) => Run.open(lake, id));
  const hashes = ids.map((id) => stableId("purged", id));
  const earlier = checkpoints ? await mapConcurrently(hashes, (hash) => findTaintedRuns(runs, [], [hash])) : [];
  const revisited = ids.filter((_, index) => earlier[index]?.length);
  const found = await findPurgeTargets(lake, ids, dataset, revisited);
  if (!dryRun) await throwIfRunsActive(lake);
  const plan = await planPurge(lake, found.targets, runs);
  const affected = affectedRuns(runs, plan);
  const withTaintedBase = await filterRuns(affected, (run) => isBaseTainted(run, plan));
  const bases = found.targets.length > 0 ? await findUnusedBases(lake.store, difference(runs, withTaintedBase)) : [];
  const marked = await mapConcurrently(affected, async (run) => ({ run, mark: await purgeMarkOf(run, plan, hashes) }));
  const tainted = await findTaintedRuns(runs, marked, hashes);
  return { ...found, plan, runs, affected, marked, withTaintedBase, bases, tainted };
}

async function apply(lake: Lake, prepared: Purge, { checkpoints, folders }: PurgeOptions): Promise<FailedDeletion[]> {
  const { tombstones, plan, runs, affected, marked, withTaintedBase, bases, tainted } = prepared;
  await writeTombstones(lake.store, tombstones);
  for (const { run, mark } of marked) await markPurged(run, mark);
  for (const run of withTaintedBase) await copyBaseIntoRun(run);
  await deleteBases(lake.store, bases);
  await removeDerived(lake, plan, affected);
  await removeSources(lake, plan);
  // An adapter is recognized by its checkpoint's key, so the adapters go first.
  if (folders) await deleteAdapters(runs, tainted, folders);
  const failed = checkpoints ? (await mapConcurrently(tainted, deleteCheckpoints)).flat() : [];
  await lake.cleanUpAfterDelete();
  return failed;
}

export async function purge(lake: Lake, ids: readonly string[], options: PurgeOptions = {}): Promise<PurgeReport> {
  const { dryRun = false, checkpoints = false, log } = options;
  let failed: FailedDeletion[] = [];
  const { targets, similar, reusedIds, plan, affected, bases, tainted } = dryRun
    ? await prepare(lake, ids, options)
    : await withPurgeLock(lake.store, ids, {
        onWait: () => log?.("Waiting for an import, or a run that is starting."),
        plan: () => prepare(lake, ids, options),
        async apply(prepared) {
          failed = await apply(lake, prepared, options);
        },
      });
  const [referenced, loose] = partition(plan.deletions, isReferenced);
  const namesakes = [...plan.matcher.sameTitleDocuments.filter(({ title }) => title !== ""), ...similar];
  const completed = (await runStates(lake)).filter(({ status }) => status === "completed").map(({ id }) => id);
  return {
    dry_run: dryRun,
    documents: targets.map(({ dataset, id, rows }) => ({
      dataset,
      id,
      passages: uniqBy(rows, (row) => row.id).length,
    })),
    rows: countRows(referenced),
    files: {
      stored_replies: plan.cached.length + plan.searches.length,
      commits: plan.commits.length,
      loose_parts: loose.length,
      tiny_bases: new Set(bases.map(posix.dirname)).size,
    },
    namesakes: uniqBy(namesakes, ({ dataset, id }) => `${dataset}/${id}`).map(({ dataset, id }) => ({ dataset, id })),
    reused_ids: reusedIds,
    ended_runs: affected.map(({ id }) => id).filter((id) => !completed.includes(id)),
    checkpoints: tainted.map(({ id }) => ({
      run_id: id,
      deleted: checkpoints && !failed.some(({ run_id }) => run_id === id),
    })),
    failed,
  };
}
