// Searches as the agent would, with no run, no Temporal and no policy.

import { randomBytes } from "node:crypto";
import { compact } from "es-toolkit/array";
import type { Calls } from "../../lib/clients/calls/calls.ts";
import { withListPrices } from "../../lib/clients/llm/list-prices.ts";
import { openCorpus } from "../../lib/lake/corpus.ts";
import { chooseCorpus } from "../../lib/planning/corpus.ts";
import { type CommandContext, withProjectLake } from "../../lib/planning/project.ts";
import {
  type CorpusSearch,
  checkSearchServices,
  embeddingEndpoint,
  openCorpusSearch,
  prepareSearch,
} from "../../lib/planning/search.ts";
import { withServedSearch } from "../../lib/planning/served-search.ts";
import { loadSettings } from "../../lib/planning/settings.ts";
import { Run } from "../../lib/runs/run.ts";
import {
  hitOf,
  isProviderFailure,
  MAX_QUERY_CHARACTERS,
  type SearchHit,
  type WithSearch,
} from "../../lib/search/search.ts";
import { countDisplay, downloadDisplay } from "../../lib/util/progress-line.ts";
import { InputError, NoUsableReplyError } from "../../schemas/errors.ts";
import type { Settings } from "../../schemas/settings.ts";

export type { SearchHit };

export interface SearchCommandOptions extends CommandContext {
  corpus?: string;
  top?: number;
}

const DEFAULT_TOP = 10;
const MAX_TOP = 1000;

/** A file or folder is read into the lake as a run would read it, so that the next search finds its index there. */
async function loadIndex(run: Run, calls: Calls, project: CommandContext): Promise<CorpusSearch> {
  const { lake, settings } = run;
  const chosen = await chooseCorpus(lake, settings, project.folder);
  project.log(`Searching ${chosen.description}.`);
  await prepareSearch(settings, project.folder, chosen.passages, { onProgress: downloadDisplay(project) });
  const corpus = await openCorpus(lake, chosen.stored ?? (await chosen.pin(null)));
  const progress = {
    onIndexed: countDisplay(project, "indexing", "passages"),
    onEmbedded: countDisplay(project, "embedding", "passages"),
  };
  return openCorpusSearch(run, corpus, calls, progress);
}

/** Opens the project's search for any number of requests. The first of them loads the index. */
export async function withProjectSearch<T>(
  options: Omit<SearchCommandOptions, "top">,
  use: (withSearch: WithSearch, settings: Settings) => Promise<T>,
): Promise<T> {
  const { corpus, folder } = options;
  const given = loadSettings(options, { corpus });
  const settings = await withListPrices(given, compact([embeddingEndpoint(given)]));
  if (corpus !== undefined && settings.search.provider !== "corpus")
    throw new InputError(
      `search.provider is ${settings.search.provider}, which does not search ${corpus}. Add --set search.provider=corpus, or name no corpus.`,
    );
  checkSearchServices(settings);
  return withProjectLake(options, settings, async (lake) => {
    const run = Run.unstored(lake, `search-${randomBytes(4).toString("hex")}`, settings, { project: folder });
    return withServedSearch(
      run,
      (loading, calls) => loadIndex(loading, calls, options),
      (withSearch) => use(withSearch, settings),
    );
  });
}

export async function searchProject(query: string, options: SearchCommandOptions): Promise<SearchHit[]> {
  const { top = DEFAULT_TOP } = options;
  if (!query.trim()) throw new InputError("The query is empty. Give the words to search for.");
  if (query.length > MAX_QUERY_CHARACTERS)
    throw new InputError(`The query has over ${MAX_QUERY_CHARACTERS} characters. Shorten it.`);
  if (!Number.isInteger(top) || top < 1 || top > MAX_TOP)
    throw new InputError(`top must be a whole number from 1 to ${MAX_TOP}.`);
  const { signal } = new AbortController();
  try {
    const found = await withProjectSearch(options, (withSearch) => withSearch(signal, (one) => one.search(query, top)));
    return found.map(hitOf);
  } catch (error) {
    if (!(error instanceof NoUsableReplyError)) throw error;
    throw new (isProviderFailure(error) ? Error : InputError)(`The search failed. ${error.message}`);
  }
}
