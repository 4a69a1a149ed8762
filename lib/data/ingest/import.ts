// Imports a file of any kind as a dataset, and remembers the last imported corpus as the default.

import { InputError } from "../../../schemas/errors.ts";
import {
  PUBLIC_BASELINE,
  RULE_PAIRS_DATASET,
  SAMPLE_DATASET,
  Settings,
  SYNTHESIZED,
  WEB_DATASET,
} from "../../../schemas/settings.ts";
import type { DatasetRef } from "../../../schemas/tables.ts";
import type { Lake } from "../../lake/lake.ts";
import { validateDatasetName } from "../../lake/layout.ts";
import { encodeStored, readStored } from "../../lake/store.ts";
import { MIX_DATASETS } from "../../runs/outputs.ts";
import { findBeirFiles } from "./beir.ts";
import type { ColumnMap } from "./cells.ts";
import { readPrompts, readSftExamples } from "./chat.ts";
import { readPreferences } from "./preferences.ts";
import { type ImportSummary, publishImport } from "./publish.ts";
import { readQuestions } from "./questions.ts";
import { compileExclusions } from "./sources/exclusions.ts";
import { SNAPSHOT_PREFIX, takeSnapshot } from "./sources/snapshot.ts";

export type ImportKind = "corpus" | "qa" | "chat" | "preferences" | "sft";

/** Dataset names that an import cannot take, because runs write them to the same table. */
const RESERVED: Record<ImportKind, string[]> = {
  corpus: [WEB_DATASET],
  qa: [SYNTHESIZED, PUBLIC_BASELINE],
  chat: [SAMPLE_DATASET],
  preferences: [RULE_PAIRS_DATASET],
  sft: MIX_DATASETS,
};

/** Manifests cannot tell which corpus was imported last, since importing the same rows again writes none. */
const DEFAULT_CORPUS = "defaults/corpus.json";

interface LastImport {
  name: string;
  importedAt: string;
}

interface ImportOptions {
  name: string;
  map?: ColumnMap;
  testShare: number;
  settings?: Pick<Settings, "source" | "lake">;
}

/** Publishes a file as the dataset's next version. It is idempotent: the same rows give the same version. */
export async function importDataset(
  lake: Lake,
  kind: ImportKind,
  path: string,
  { name, map, testShare, settings = Settings.parse({}) }: ImportOptions,
): Promise<ImportSummary & { note?: string }> {
  // Some file systems ignore letter case.
  const folded = name.toLowerCase();
  if (RESERVED[kind].includes(folded) || (kind === "corpus" && folded.startsWith(SNAPSHOT_PREFIX)))
    throw new InputError(`The name ${name} belongs to a dataset that runs make. Choose another --name.`);
  const dataset = validateDatasetName(name);
  const options = { dataset, map, testShare, exclusions: compileExclusions(settings.source) };
  switch (kind) {
    case "qa": {
      const questions = await readQuestions(path, options);
      const summary = await publishImport(lake, "questions", name, null, questions);
      if (questions.rows[0].answer) return summary;
      if (questions.rows[0].qrels)
        return { ...summary, note: `To score the search on these queries: hopsmith eval --benchmarks ${name}` };
      return { ...summary, note: `${path} has no answers, so its questions are stored with empty ones.` };
    }
    case "chat":
      return publishImport(lake, "prompts", name, null, await readPrompts(path, options));
    case "preferences":
      return publishImport(lake, "preferences", name, null, await readPreferences(path, options));
    case "sft":
      return publishImport(lake, "sft_examples", name, null, await readSftExamples(path, options));
    case "corpus": {
      const summary = await (await takeSnapshot(lake, path, settings, { name, map })).publish(null);
      const last: LastImport = { name, importedAt: new Date().toISOString() };
      await lake.store.put(DEFAULT_CORPUS, encodeStored(last));
      if (!(await findBeirFiles(path))) return summary;
      return {
        ...summary,
        note: `Its queries stay out of the corpus. Add them: hopsmith import qa ${path} --name ${name}`,
      };
    }
  }
}

/** The latest version of the corpus that was last imported. */
export async function defaultCorpus(lake: Lake): Promise<DatasetRef | undefined> {
  const last = await readStored<LastImport>(lake.store, DEFAULT_CORPUS);
  return last && lake.latest("documents", last.name);
}

export async function wasCorpusImportedAfter(lake: Lake, time: string): Promise<boolean> {
  const last = await readStored<LastImport>(lake.store, DEFAULT_CORPUS);
  return last !== undefined && last.importedAt > time;
}
