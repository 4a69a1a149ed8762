// The activities of the preference model: plan its training, score rollouts with it, and evaluate it on held-out pairs.
import type { PreferenceBatch } from "../../lib/backends/backend.ts";
import { commitCheckpoint } from "../../lib/backends/checkpoints.ts";
import { trainingRun } from "../../lib/backends/policy.ts";
import { type EncodedPair, encodeBothOrders, type ResponsePair } from "../../lib/data/preferences/comparison.ts";
import { initialCheckpointKey, modelKey, updatesKey } from "../../lib/runs/outputs.ts";
import type { Run } from "../../lib/runs/run.ts";
import {
  type PreferencePrediction,
  preferenceMetrics,
  preferenceProbabilities,
  toPreferencePrediction,
} from "../../lib/training/preference-model.ts";
import { sftBatches } from "../../lib/training/sft.ts";
import type { Checkpoint } from "../../schemas/run.ts";
import type { Dependencies } from "../dependencies.ts";
import { announceBatches, batchOf, collectBatches } from "../run/batches.ts";
import { finishStage, type UpdateSteps } from "../training/stage.ts";
import { loadPairs, selectedPairKeys, trainingPairKeys } from "./pairs.ts";

const PLAN_KEY = "preference/plan";
const HELD_OUT_KEY = "preference/held-out";
const PAIRS_PER_BATCH = 64;

/** Returns the number of updates. */
export async function planPreference(dependencies: Dependencies, run: Run): Promise<number> {
  const { preference, seed } = run.settings;
  const batches = await run.once(PLAN_KEY, async () => ({
    result: sftBatches(await trainingPairKeys(run), preference, seed),
  }));
  const backend = await dependencies.backend(run);
  await commitCheckpoint(run, backend, initialCheckpointKey("preference"), async () => ({
    result: await backend.initialize("preference", `${run.id}/preference/0`),
  }));
  return announceBatches(run, {
    label: "preference model",
    unit: "steps",
    total: batches.length,
    each: preference.checkpointSteps,
    commits: updatesKey("preference"),
  });
}

export async function preferenceSteps(
  dependencies: Dependencies,
  run: Run,
  index: number,
): Promise<UpdateSteps<PreferenceBatch>> {
  const { checkpointSteps, maxTokens } = run.settings.preference;
  const chat = await dependencies.chat(run);
  const batches = await run.memoize(PLAN_KEY, () => run.result<string[][]>(PLAN_KEY));
  const steps: UpdateSteps<PreferenceBatch>["steps"] = [];
  for (const [offset, keys] of batchOf(batches, checkpointSteps, index).entries()) {
    const pairs = (await loadPairs(run, keys)).map((pair) => ({
      orders: encodeBothOrders(chat, pair, maxTokens) as EncodedPair,
      label: pair.label,
    }));
    steps.push({ step: index * checkpointSteps + offset + 1, batch: { pairs } });
  }
  return { total: batches.length, steps };
}

/** The probability that each pair's first response is preferred, or 1 if the run has no preference model. */
export async function scorePreferences(
  dependencies: Dependencies,
  run: Run,
  pairs: readonly ResponsePair[],
): Promise<number[]> {
  const trained = await trainingRun(run);
  const checkpoint = await trained.findResult<Checkpoint>(modelKey("preference"));
  if (!checkpoint) return pairs.map(() => 1);
  const [backend, chat] = await Promise.all([dependencies.backend(run), dependencies.chat(run)]);
  return preferenceProbabilities(
    pairs.map((pair) => encodeBothOrders(chat, pair, trained.settings.preference.maxTokens)),
    (comparisons) => backend.margins(checkpoint, comparisons),
  );
}

/** Returns the number of held-out batches to evaluate. */
export async function finishPreference(_: Dependencies, run: Run, updates: number): Promise<number> {
  await finishStage(run, "preference", updates);
  const total = (await selectedPairKeys(run)).heldOut.length;
  return announceBatches(run, {
    label: "held-out pairs",
    unit: "pairs",
    total,
    each: PAIRS_PER_BATCH,
    commits: HELD_OUT_KEY,
  });
}

export async function heldOutBatch(dependencies: Dependencies, run: Run, batch: number): Promise<void> {
  await run.once<PreferencePrediction[]>(`${HELD_OUT_KEY}/${batch}`, async () => {
    const pairs = await loadPairs(run, batchOf((await selectedPairKeys(run)).heldOut, PAIRS_PER_BATCH, batch));
    const probabilities = await scorePreferences(dependencies, run, pairs);
    return { result: pairs.map((pair, index) => toPreferencePrediction(pair, probabilities[index])) };
  });
}

export async function reportPreference(_: Dependencies, run: Run, batches: number): Promise<void> {
  await run.once("preference/report", async () => {
    const pairs = await collectBatches<PreferencePrediction>(run, HELD_OUT_KEY, batches);
    const sources = [...new Set(pairs.map(({ dataset }) => dataset))].sort();
    const rows = (sources.length > 1 ? [null, ...sources] : sources).map((dataset) => ({
      run_id: run.id,
      dataset,
      ...preferenceMetrics(pairs.filter((pair) => dataset === null || pair.dataset === dataset)),
    }));
    return { result: rows.length, records: { preference_evals: rows } };
  });
}
