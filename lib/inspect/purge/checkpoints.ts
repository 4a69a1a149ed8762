// Finds the runs whose weights were trained on purged text, directly or through a fork. Text cannot be removed from
// weights, so their checkpoints are kept or deleted whole.
import { posix } from "node:path";
import { MODEL_NAMES, type TrainingStage } from "../../../schemas/run.ts";
import { checkpointFolder } from "../../backends/checkpoints.ts";
import { type FailedDeletion, tryDeletingCheckpoints } from "../../backends/open.ts";
import { forkAncestry, TINY_FILES_KEY } from "../../backends/policy.ts";
import { deleteAll, encodeStored, mapConcurrently, missingObjectError, type Store } from "../../lake/store.ts";
import { type PurgeMark, readPurgeMark } from "../../runs/lifecycle.ts";
import { BEST_CHECKPOINT_KEY, modelKey, type Output, outputKey, updatesKey } from "../../runs/outputs.ts";
import type { Run } from "../../runs/run.ts";
import type { PurgePlan } from "./plan.ts";
import { rowCountCorrector } from "./row-deletions.ts";

export const TINY_BASES_PREFIX = checkpointFolder("_tiny");

const commitKey = ({ id }: Run, key: string): string => `runs/${id}/done/${key}.json`;

type Files = Record<string, string>;

export const tinyBaseFiles = async (run: Run): Promise<Files> => (await run.findResult<Files>(TINY_FILES_KEY)) ?? {};

export const checkpointKeys = (run: Run): Promise<string[]> => run.lake.store.list(checkpointFolder(run.id));

const losesRows = (pins: unknown, { deletions }: PurgePlan): boolean =>
  rowCountCorrector(deletions)(pins) !== undefined;

/** A `tiny` base takes its vocabulary and its pretraining from the whole corpus and all prompts. */
export async function isBaseTainted(run: Run, plan: PurgePlan): Promise<boolean> {
  return losesRows([run.plan.corpus, run.plan.prompts], plan) && Object.keys(await tinyBaseFiles(run)).length > 0;
}

/** The mark that this purge leaves on a run. Every fork inherits a tainted base, SFT or preference model. */
export async function purgeMarkOf(run: Run, plan: PurgePlan, hashes: string[]): Promise<PurgeMark> {
  const trained = async (stage: TrainingStage): Promise<boolean> => (await run.countCommits(updatesKey(stage))) > 0;
  const shrank = (output: Output): boolean => plan.correctedFiles.has(commitKey(run, outputKey(output)));
  const beforeGrpo =
    (await isBaseTainted(run, plan)) ||
    (shrank("mix") && (await trained("sft"))) ||
    ((shrank("pairs") || losesRows(run.plan.pairs, plan)) && (await trained("preference")));
  if (beforeGrpo) return { trainedOn: hashes, inGrpoAlone: [] };
  const lostRollouts = plan.commits.some((key) => key.startsWith(`runs/${run.id}/done/grpo/rollouts/`));
  const trainedOn = lostRollouts && (await trained("grpo")) ? hashes : [];
  return { trainedOn, inGrpoAlone: trainedOn };
}

/** Copies a shared `tiny` base into the run's own checkpoints, which are useless without its vocabulary. */
export async function copyBaseIntoRun(run: Run): Promise<void> {
  const { store, location } = run.lake;
  const files = await tinyBaseFiles(run);
  for (const [name, key] of Object.entries(files).filter(([, key]) => key.startsWith(TINY_BASES_PREFIX))) {
    const bytes = await store.get(key);
    if (!bytes) throw missingObjectError(key, location.url);
    files[name] = checkpointFolder(`${run.id}/tiny`) + posix.basename(key);
    await store.put(files[name], bytes);
  }
  await store.put(commitKey(run, TINY_FILES_KEY), encodeStored({ result: files, parts: [] }));
}

/** Keys of the shared bases that none of these runs uses. A base that a dead run left may come from any corpus. */
export async function findUnusedBases(store: Store, runs: readonly Run[]): Promise<string[]> {
  const bases = await mapConcurrently(runs, tinyBaseFiles);
  const used = new Set(bases.flatMap((files) => Object.values(files).map(posix.dirname)));
  return (await store.list(TINY_BASES_PREFIX)).filter((key) => !used.has(posix.dirname(key)));
}

/** Deletes each files.json first, so that no run can find a half-deleted base. */
export async function deleteBases(store: Store, keys: readonly string[]): Promise<void> {
  const lists = keys.filter((key) => posix.basename(key) === "files.json");
  await deleteAll(store, lists);
  await deleteAll(store, keys);
}

/** Deletes the commits first, so that the run never offers a model whose files are gone. */
export async function deleteCheckpoints(run: Run): Promise<FailedDeletion[]> {
  const keys = [...MODEL_NAMES.map(modelKey), modelKey("preference"), BEST_CHECKPOINT_KEY, TINY_FILES_KEY];
  const commits = keys.map((key) => commitKey(run, key));
  await deleteAll(run.lake.store, commits);
  return tryDeletingCheckpoints(run, await checkpointKeys(run));
}

export async function filterRuns(runs: readonly Run[], test: (run: Run) => Promise<boolean>): Promise<Run[]> {
  const passed = await mapConcurrently(runs, test);
  return runs.filter((_, index) => passed[index]);
}

/** The tainted runs that still have checkpoints, by earlier purges' stored marks and this purge's `marked`. */
export function findTaintedRuns(
  runs: readonly Run[],
  marked: { run: Run; mark: PurgeMark }[],
  hashes: readonly string[],
): Promise<Run[]> {
  async function isTaintedAncestor({ run, includesGrpo }: { run: Run; includesGrpo: boolean }): Promise<boolean> {
    const marks = [marked.find((entry) => entry.run.id === run.id)?.mark, await readPurgeMark(run)];
    return marks.some((mark) =>
      hashes.some((hash) => mark?.trainedOn.includes(hash) && (includesGrpo || !mark.inGrpoAlone.includes(hash))),
    );
  }
  return filterRuns(runs, async (run) => {
    const isTainted = (await mapConcurrently(await forkAncestry(run), isTaintedAncestor)).includes(true);
    return isTainted && (await checkpointKeys(run)).length > 0;
  });
}
