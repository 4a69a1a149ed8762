// Removes documents and all that was derived from them. It keeps no journal: what is derived goes before its source,
// and the documents' own parts go last, so a purge that was killed finds the rest of its work when it is run again.
import { InputError } from "../../schemas/errors.ts";
import type { Lake } from "../lake/lake.ts";
import { reportKey } from "../lake/layout.ts";
import { deleteAll, inBatches } from "../lake/store.ts";
import { stableId } from "../random.ts";
import { deleteLog } from "../runs/log.ts";
import { lineage } from "../runs/policy.ts";
import { Run, runIds, runStates } from "../runs/run.ts";
import { applyCuts, deleteCutParts } from "./cuts.ts";
import { type Mark, markRun, readMark } from "./marks.ts";
import * as models from "./models.ts";
import { type PurgeReport, tally } from "./report.ts";
import { type Survey, survey } from "./survey.ts";
import { findTargets } from "./targets.ts";
import { writeTombstones } from "./tombstones.ts";

export interface PurgeOptions {
  dataset?: string;
  dryRun?: boolean;
  checkpoints?: boolean;
}

/** A run at work could write the text again behind the purge. */
async function refuseRunsAtWork(lake: Lake, known: readonly Run[]): Promise<void> {
  const running = (await runStates(lake)).find(({ status }) => status === "running")?.id;
  if (running) {
    throw new InputError(
      `The run ${running} is running. Purge once it has ended, or stop it first: hopsmith pause ${running}`,
    );
  }
  const begun = (await runIds(lake)).find((id) => !known.some((run) => run.id === id));
  if (begun)
    throw new InputError(`The run ${begun} began during the purge, which is not complete. Run the purge again.`);
}

async function those(runs: readonly Run[], test: (run: Run) => Promise<unknown>): Promise<Run[]> {
  const passed = await inBatches(runs, test);
  return runs.filter((_, index) => passed[index]);
}

function touchedRuns(runs: readonly Run[], { cuts, commits, recounted }: Survey): Run[] {
  const owners = [...commits, ...recounted.keys()].flatMap((key) => key.match(/^runs\/([^/]+)/)?.[1] ?? []);
  const ids = new Set([...owners, ...cuts.map(({ runId }) => runId)]);
  return runs.filter(({ id, plan }) => ids.has(id) || ids.has(plan.trainedIn ?? id));
}

async function removeDerived(lake: Lake, found: Survey, touched: readonly Run[]): Promise<void> {
  const { store } = lake;
  await deleteAll(store, found.cached);
  await deleteAll(
    store,
    touched.map(({ id }) => reportKey(id)),
  );
  // A service's error may quote the request.
  for (const run of touched) await deleteLog(run);
  // These replies are kept without the results that they were written from, so their text cannot tell.
  for (const { id } of touched) await deleteAll(store, await store.list(`runs/${id}/done/grpo/references/`));
  // Pins are known by their old counts, so they are corrected before the versions are.
  for (const [key, value] of found.recounted) await store.put(key, JSON.stringify(value));
  await applyCuts(lake, found.cuts);
  await deleteAll(store, found.commits);
}

async function removeSources(lake: Lake, { cuts, searches }: Survey): Promise<void> {
  await deleteCutParts(lake, cuts.filter(({ table }) => table !== "documents").reverse());
  await deleteAll(lake.store, searches);
  await deleteCutParts(
    lake,
    cuts.filter(({ table }) => table === "documents"),
  );
}

export async function purge(lake: Lake, ids: readonly string[], options: PurgeOptions = {}): Promise<PurgeReport> {
  const { dataset, dryRun = false, checkpoints = false } = options;
  const { store } = lake;
  const runs = await inBatches(await runIds(lake), (id) => Run.open(lake, id));
  const targets = await findTargets(lake, ids, dataset);
  if (!dryRun) await refuseRunsAtWork(lake, runs);

  const found = targets.length > 0 ? await survey(lake, targets, runs) : undefined;
  const touched = found ? touchedRuns(runs, found) : [];
  const trained = await those(touched, async (run) => found && models.trainedOnDerived(run, found));
  const rebased = await those(touched, async (run) => found && models.baseLearned(run, found));
  const bases = found
    ? await models.unusedBases(
        store,
        runs.filter((run) => !rebased.includes(run)),
      )
    : [];
  const hashes = ids.map((id) => stableId("purged", id));
  const early = await those(trained, async (run) => found && models.learnedBeforeGrpo(run, found));
  const among = (some: readonly Run[], { id }: Run): boolean => some.some((run) => run.id === id);
  const markOf = (run: Run): Mark => ({
    trainedOn: among(trained, run) ? hashes : [],
    inGrpoAlone: among(trained, run) && !among(early, run) ? hashes : [],
  });
  async function passesOn({ run, byGrpo }: { run: Run; byGrpo: boolean }): Promise<boolean> {
    return [markOf(run), await readMark(run)].some((mark) =>
      hashes.some((hash) => mark?.trainedOn.includes(hash) && (byGrpo || !mark.inGrpoAlone?.includes(hash))),
    );
  }
  const tainted = await those(runs, async (run) => {
    const learned = (await inBatches(await lineage(run), passesOn)).includes(true);
    return learned && (await models.checkpointKeys(run)).length > 0;
  });

  if (!dryRun) {
    await refuseRunsAtWork(lake, runs);
    await writeTombstones(store, targets, dataset === undefined);
    for (const run of touched) await markRun(run, markOf(run));
    for (const run of rebased) await models.takeOverBase(run);
    await models.deleteBases(store, bases);
    if (found) await removeDerived(lake, found, touched);
    await refuseRunsAtWork(lake, runs);
    if (found) await removeSources(lake, found);
    if (checkpoints) for (const run of tainted) await models.deleteCheckpoints(run);
    await lake.dropLeftovers();
  }
  const completed = (await runStates(lake)).filter(({ status }) => status === "completed").map(({ id }) => id);
  return {
    dry_run: dryRun,
    ...tally(targets, found, bases),
    ended_runs: touched.map(({ id }) => id).filter((id) => !completed.includes(id)),
    checkpoints: tainted.map(({ id }) => ({ run_id: id, deleted: checkpoints })),
  };
}
