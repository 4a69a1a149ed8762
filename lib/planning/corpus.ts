// Chooses the corpus that a run reads, and the earlier questions that it reuses. Choosing publishes nothing, so that a
// later refusal leaves the lake as it was.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { union } from "es-toolkit/array";
import { InputError } from "../../schemas/errors.ts";
import { trainsPolicy } from "../../schemas/run.ts";
import { SAMPLE_DATASET, type Settings, SYNTHESIZED } from "../../schemas/settings.ts";
import { type DatasetRef, SafeName } from "../../schemas/tables.ts";
import { generateSampleCorpus } from "../data/demo/corpus.ts";
import { passageOf } from "../data/incremental/work-log.ts";
import { defaultCorpus, wasCorpusImportedAfter } from "../data/ingest/import.ts";
import { compileExclusions, createIsExcluded } from "../data/ingest/sources/exclusions.ts";
import { reapplyExclusions } from "../data/ingest/sources/reapply-exclusions.ts";
import { takeSnapshot } from "../data/ingest/sources/snapshot.ts";
import { questionsRef } from "../data/run-questions.ts";
import { type Corpus, corpusOf, openCorpus } from "../lake/corpus.ts";
import type { Lake } from "../lake/lake.ts";
import { isS3Url } from "../lake/location.ts";
import { readTombstones } from "../lake/tombstones.ts";
import { Run, runStates } from "../runs/run.ts";
import type { RunRequest } from "./request.ts";

export interface ChosenCorpus {
  description: string;
  passages: number;
  isSample?: boolean;
  /** The corpus's version, if it is known to be in the lake already. */
  stored?: DatasetRef;
  /** Returns the dataset name and passages that `pin` would publish. */
  preview(): Promise<{ dataset: string; corpus: Corpus }>;
  pin(runId: string | null): Promise<DatasetRef>;
}

/** Questions from an earlier run, which `train` and `eval` can reuse. */
export interface EarlierQuestions {
  ref: DatasetRef;
  /** The corpus that the questions came from, or null if they came from web search. */
  corpus: DatasetRef | null;
  /** The web results that the questions quote. */
  results?: DatasetRef;
  createdAt: string;
}

async function sampleCorpus(lake: Lake, { source }: Settings): Promise<ChosenCorpus> {
  const [exclusions, isPurged] = [compileExclusions(source), await readTombstones(lake.store)];
  const documents = generateSampleCorpus().documents.filter((row) => !isPurged(row) && !exclusions.matchDocument(row));
  return {
    description: `the sample encyclopaedia (${documents.length} passages)`,
    passages: documents.length,
    isSample: true,
    preview: async () => ({ dataset: SAMPLE_DATASET, corpus: corpusOf(documents) }),
    pin: async (runId) =>
      lake.publish("documents", SAMPLE_DATASET, [await lake.writePart("documents", documents)], { runId }),
  };
}

/** A stored corpus, without the documents that the current settings exclude. */
export async function filteredCorpus(lake: Lake, ref: DatasetRef, { source }: Settings): Promise<ChosenCorpus> {
  const { dataset, version, rows } = ref;
  const filtered = await reapplyExclusions(lake, ref, source);
  return {
    description: filtered
      ? `${dataset} (${filtered.corpus.count} passages; ${filtered.excluded} documents excluded)`
      : `${dataset}, version ${version} (${rows} passages)`,
    passages: filtered?.corpus.count ?? rows,
    isSample: dataset === SAMPLE_DATASET,
    stored: filtered ? undefined : ref,
    preview: async () => ({ dataset, corpus: filtered?.corpus ?? (await openCorpus(lake, ref)) }),
    pin: filtered?.publish ?? (async () => ref),
  };
}

async function sourceCorpus(lake: Lake, path: string, settings: Settings, project: string): Promise<ChosenCorpus> {
  const snapshot = await takeSnapshot(lake, path, settings, { project });
  const { dataset, passages, rejected, excludedFiles, stored, corpus, publish } = snapshot;
  // The count shows whether a pattern has matched, which is easy to mistype.
  const byPath = excludedFiles === null ? "" : `; files excluded by their path: ${excludedFiles}`;
  const leftOut = rejected > 0 ? `; ${rejected} bad or excluded rows, listed in the view rejects` : "";
  return {
    description: `${path} (${passages} passages${leftOut}${byPath})`,
    passages,
    stored,
    preview: async () => ({ dataset, corpus }),
    pin: async (runId) => (await publish(runId)).ref,
  };
}

/** The settings of the last run to make training questions from a corpus that it named, unless an import is newer. */
async function lastToNameCorpus(lake: Lake): Promise<Settings | null> {
  for (const { id, command, settings, created_at } of (await runStates(lake)).toReversed()) {
    if (command === "eval" || JSON.parse(settings).corpus === null) continue;
    const plan = (await Run.find(lake, id))?.plan;
    if (!plan?.stages.includes("questions")) continue;
    const isSuperseded = plan.corpus?.dataset === SAMPLE_DATASET || (await wasCorpusImportedAfter(lake, created_at));
    return isSuperseded ? null : plan.settings;
  }
  return null;
}

/** A corpus that is remembered keeps its exclusions, or a command that names neither would store what they hid. */
function withSourceOf({ source: last }: Settings, settings: Settings): Settings {
  const { exclude, excludeText, baseUrl } = settings.source;
  const remembered = {
    exclude: union(last.exclude, exclude),
    excludeText: union(last.excludeText, excludeText),
    baseUrl: baseUrl ?? last.baseUrl,
  };
  return { ...settings, source: { ...settings.source, ...remembered } };
}

export async function chooseCorpus(lake: Lake, given: Settings, project: string): Promise<ChosenCorpus> {
  const last = given.corpus === null ? await lastToNameCorpus(lake) : null;
  const settings = last ? withSourceOf(last, given) : given;
  const wanted = (last ?? given).corpus;
  if (wanted === null) {
    const imported = await defaultCorpus(lake);
    return imported ? filteredCorpus(lake, imported, settings) : sampleCorpus(lake, settings);
  }
  if (isS3Url(wanted) || existsSync(resolve(project, wanted))) return sourceCorpus(lake, wanted, settings, project);
  const named = SafeName.safeParse(wanted).success ? await lake.latest("documents", wanted) : undefined;
  if (named) return filteredCorpus(lake, named, settings);
  if (wanted === SAMPLE_DATASET) return sampleCorpus(lake, settings);
  throw new InputError(
    settings.corpus === null
      ? `The last run's corpus, ${wanted}, no longer exists. Put it back, or name another with --corpus.`
      : `The corpus ${wanted} does not exist, as a file, a folder or an import. Check the path.`,
  );
}

/** Refuses to publish the fictional sample's questions over those of the user's own corpus or web search. */
export async function refuseSampleOverUserData(lake: Lake): Promise<void> {
  const ref = await lake.latest("questions", SYNTHESIZED);
  const inputs = ref && (await lake.manifest("questions", ref)).origin.inputs;
  if (!inputs || (inputs.corpus?.dataset === SAMPLE_DATASET && !inputs.results)) return;
  throw new InputError(
    `This lake's questions come from ${inputs.results ? "web search" : inputs.corpus?.dataset}, and the sample's would replace them. ` +
      "Name your own source with --corpus or search.provider, or try the sample in another folder.",
  );
}

const baseRunOf = ({ trained, fork }: RunRequest): Run | undefined => trained ?? fork?.parent;

/** Lists the evaluated or forked run's own questions first, and then the lake's latest. */
export async function earlierQuestions(lake: Lake, request: RunRequest): Promise<EarlierQuestions[]> {
  if (request.command === "run" || request.command === "refresh") return [];
  const trained = baseRunOf(request);
  const own = trained && trainsPolicy(trained.plan) ? await questionsRef(trained) : undefined;
  const found: EarlierQuestions[] = [];
  for (const ref of [own, await lake.latest("questions", SYNTHESIZED)]) {
    if (!ref) continue;
    const { origin, createdAt } = await lake.manifest("questions", ref);
    if (origin.inputs?.results) found.push({ ref, corpus: null, results: origin.inputs.results, createdAt });
    else if (origin.inputs?.corpus) found.push({ ref, corpus: origin.inputs.corpus, createdAt });
  }
  return found;
}

/**
 * The default corpus is the evaluated or forked run's, else that of the latest questions unless an import is newer.
 * Web search has no default corpus, so that no titles are sent to a provider unless the user asks.
 */
export async function corpusFor(
  lake: Lake,
  request: RunRequest,
  latest?: EarlierQuestions,
): Promise<ChosenCorpus | null> {
  const [{ settings, folder }, trained] = [request, baseRunOf(request)];
  if (settings.corpus !== null) return chooseCorpus(lake, settings, folder);
  if (settings.search.provider !== "corpus") return null;
  if (trained?.plan.corpus) return filteredCorpus(lake, trained.plan.corpus, settings);
  if (latest?.corpus && !(await wasCorpusImportedAfter(lake, latest.createdAt)))
    return filteredCorpus(lake, latest.corpus, settings);
  return chooseCorpus(lake, settings, folder);
}

/** Finds the first question set that came from what this run searches: the same corpus version, or the web. */
export function reusableQuestions(
  { search }: Settings,
  corpus: DatasetRef | null | undefined,
  reusable: readonly EarlierQuestions[],
): EarlierQuestions | undefined {
  const searched = search.provider === "corpus" ? corpus : null;
  return reusable.find((questions) => isDeepStrictEqual(questions.corpus, searched));
}

/** Refuses web questions that quote excluded results. A corpus needs no check: exclusions give it a new version. */
export async function checkEvidence(lake: Lake, { source }: Settings, questions?: EarlierQuestions): Promise<void> {
  if (!questions?.results) return;
  const results = (await lake.read("documents", questions.results)).map(passageOf);
  if (results.some(createIsExcluded(source)))
    throw new InputError(
      "The questions quote web results that source.exclude or source.excludeText now excludes. " +
        "Run hopsmith refresh, and train on what it makes.",
    );
}
