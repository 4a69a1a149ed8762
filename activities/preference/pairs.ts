// The activities that select the preference model's training and held-out pairs, and run the agreement filter.

import { keyBy } from "es-toolkit/array";
import { checkErrorShareBeforeCommit } from "../../lib/data/incremental/gates.ts";
import { encodeBothOrders } from "../../lib/data/preferences/comparison.ts";
import {
  filterByAgreement,
  type LabelledPair,
  labelPairs,
  pairKey,
  splitPairs,
} from "../../lib/data/preferences/pairs.ts";
import { generateRulePairs } from "../../lib/data/preferences/rules.ts";
import { editOf, runReview } from "../../lib/data/review/review.ts";
import { rubricId } from "../../lib/data/rubrics/write.ts";
import { questionsRef, trainingQuestions } from "../../lib/data/run-questions.ts";
import { PAIR_SPLIT_KEY, type PairSplit, publishOutput, readOutput, rejectRows } from "../../lib/runs/outputs.ts";
import type { Run } from "../../lib/runs/run.ts";
import { seededShuffle } from "../../lib/util/random.ts";
import type { Reject, StageResult } from "../../lib/util/rejects.ts";
import type { PreferenceRow, PromptRow } from "../../schemas/datasets.ts";
import { InputError } from "../../schemas/errors.ts";
import type { Dependencies } from "../dependencies.ts";
import { announceBatches, batchOf, collectBatches } from "../run/batches.ts";

const AGREEMENT_KEY = "preference/agreement";
const PAIRS_PER_BATCH = 200;

export const selectedPairKeys = (run: Run): Promise<PairSplit> =>
  run.memoize(PAIR_SPLIT_KEY, () => run.result(PAIR_SPLIT_KEY));

async function readLabelledPairs(run: Run): Promise<StageResult<LabelledPair>> {
  const imported = await run.lake.readAll("preferences", run.plan.pairs);
  const generated = run.plan.rulePairs ? await readOutput(run, "pairs") : [];
  return labelPairs([...imported, ...generated], run.settings.preference);
}

export async function loadPairs(run: Run, keys: readonly string[]): Promise<LabelledPair[]> {
  const byKey = await run.memoize("preference/pairs", async () => keyBy((await readLabelledPairs(run)).kept, pairKey));
  return keys.map((key) => byKey[key]);
}

/** A rule pair prefers a prompt's reference, so one that a reviewer has banned or rewritten makes none. */
async function promptsWithSoundReferences(run: Run): Promise<PromptRow[]> {
  const review = await runReview(run);
  return (await run.lake.readAll("prompts", run.plan.prompts)).filter((prompt) => {
    const verdict = review.verdictOn("rubric", { ...prompt, id: rubricId(prompt) });
    return verdict?.verdict !== "ban" && editOf(verdict).reference === undefined;
  });
}

/** Returns the number of batches for the judges. */
export async function planPairs(dependencies: Dependencies, run: Run): Promise<number> {
  const { preference, seed, mix, agent } = run.settings;
  if (run.plan.rulePairs) {
    const make = async (): Promise<PreferenceRow[]> =>
      generateRulePairs(await trainingQuestions(run), await promptsWithSoundReferences(run), {
        notes: mix.notes,
        format: agent.format,
      });
    await publishOutput(run, "pairs", make, { questions: await questionsRef(run) });
  }
  const { training } = await run.once<PairSplit>(PAIR_SPLIT_KEY, async () => {
    const { kept, rejects } = await readLabelledPairs(run);
    const chat = await dependencies.chat(run);
    function takeWithinTokenLimit(pairs: readonly LabelledPair[], limit: number | null): string[] {
      const keys: string[] = [];
      for (const pair of pairs) {
        if (keys.length === limit) break;
        if (encodeBothOrders(chat, pair, preference.maxTokens)) keys.push(pairKey(pair));
        else rejects.push({ reason: "over_token_limit", item: pair });
      }
      return keys;
    }
    const { train, test } = splitPairs(kept, preference.testShare);
    const training = takeWithinTokenLimit(seededShuffle(train, seed, "pairs"), preference.examples);
    if (training.length === 0) throw noPairsError(run, train.length, rejects);
    // The shuffle ignores the run's seed, so that all runs are evaluated on the same held-out pairs.
    const decisive = seededShuffle(test, "held-out pairs").filter(({ winner }) => winner !== "tie");
    const result = { training, heldOut: takeWithinTokenLimit(decisive, preference.heldOut) };
    return { result, records: { rejects: rejectRows(run, "preference", rejects) } };
  });
  if (preference.judges.length === 0) return 0;
  return announceBatches(run, {
    label: "agreement",
    unit: "pairs",
    total: training.length,
    each: PAIRS_PER_BATCH,
    commits: AGREEMENT_KEY,
  });
}

function noPairsError({ settings: { preference } }: Run, tried: number, rejects: readonly Reject[]): InputError {
  if (tried > 0)
    return new InputError(
      `All ${tried} training pairs differ only past preference.maxTokens (${preference.maxTokens}). Raise it.`,
    );
  return new InputError(
    `No preference pair is left to train on: ${rejects.length} had tied or split votes or identical responses, and the rest are held out. ` +
      "Import more, or change preference.ties, preference.splitVotes or preference.testShare.",
  );
}

export async function agreementBatch(dependencies: Dependencies, run: Run, batch: number): Promise<void> {
  await run.once(`${AGREEMENT_KEY}/${batch}`, async () => {
    const pairs = await loadPairs(run, batchOf((await selectedPairKeys(run)).training, PAIRS_PER_BATCH, batch));
    const { kept, rejects } = await filterByAgreement(dependencies.models(run), pairs, run.settings.preference);
    const rows = rejectRows(run, "preference", rejects);
    const outcomes = [...kept.map(() => "kept"), ...rejects.map(({ reason }) => reason)];
    await checkErrorShareBeforeCommit(run, "pairs sent to the judges", outcomes, rows);
    return { result: kept.map(pairKey), records: { rejects: rows } };
  });
}

/** The keys of the training pairs that passed the agreement filter, or of all of them if there are no judges. */
export async function trainingPairKeys(run: Run): Promise<string[]> {
  const { training } = await selectedPairKeys(run);
  if (run.settings.preference.judges.length === 0) return training;
  const agreed = await collectBatches<string>(run, AGREEMENT_KEY, Math.ceil(training.length / PAIRS_PER_BATCH));
  if (agreed.length > 0) return agreed;
  throw new InputError(
    `The judges agreed with none of ${training.length} preference pairs. Check that the labels are the right way round, or start a new run with a lower preference.quorum.`,
  );
}
