// The search of a command that answers many requests, which share one loaded index.
import type { Calls } from "../clients/calls/calls.ts";
import { openCalls } from "../clients/calls/open.ts";
import { readPurgeState } from "../lake/purge-lock.ts";
import type { Run } from "../runs/run.ts";
import type { WithSearch } from "../search/search.ts";
import { asyncCache } from "../util/async-cache.ts";
import { untilAborted } from "../util/until-aborted.ts";
import { type CorpusSearch, openProviderSearch } from "./search.ts";

/** Like an activity, each piece of work opens the run, and records its paid calls as it ends. */
function withCalls<T>(run: Run, signal: AbortSignal, work: (run: Run, calls: Calls) => Promise<T>): Promise<T> {
  const own = run.withOverrides(run.settings, signal);
  const calls = openCalls(own);
  return work(own, calls).finally(() => calls.flush());
}

/** The first request loads the index, and so does the first after a purge. */
export async function withServedSearch<T>(
  run: Run,
  loadIndex: (run: Run, calls: Calls) => Promise<CorpusSearch>,
  use: (withSearch: WithSearch) => Promise<T>,
): Promise<T> {
  const index = asyncCache<CorpusSearch>(1);
  // Other requests may be waiting for a load, so only the end of `use` cancels it.
  const closing = new AbortController();
  let loads: Promise<unknown> = Promise.resolve();
  function load(): Promise<CorpusSearch> {
    const loading = loads.then(() => withCalls(run, closing.signal, loadIndex));
    loads = loading.then(
      () => undefined,
      () => undefined,
    );
    return loading;
  }
  const withSearch: WithSearch = (signal, useSearch) =>
    withCalls(run, signal, async (request, calls) => {
      if (run.settings.search.provider !== "corpus") return useSearch(await openProviderSearch(request, calls));
      const loaded = await untilAborted(index(await readPurgeState(run.lake.store), load), signal);
      return useSearch(loaded(calls));
    });
  try {
    return await use(withSearch);
  } finally {
    closing.abort();
    await loads;
  }
}
