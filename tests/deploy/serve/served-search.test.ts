// What a long-lived command's search does while the lake and its requests change.
import { once } from "node:events";
import { expect, test, vi } from "vitest";
import { purge } from "../../../lib/inspect/purge/purge.ts";
import { renderPage } from "../../../lib/inspect/ui/layout.ts";
import { searchPage } from "../../../lib/inspect/ui/search.ts";
import { openCorpus } from "../../../lib/lake/corpus.ts";
import { openCorpusSearch } from "../../../lib/planning/search.ts";
import { withServedSearch } from "../../../lib/planning/served-search.ts";
import type { WithSearch } from "../../../lib/search/search.ts";
import { publishCorpus, runOn } from "../../inspect/purge/fixtures.ts";
import { testLake } from "../../lake/fixtures.ts";

async function served() {
  const lake = await testLake();
  const corpus = await publishCorpus(lake, "notes", [
    { id: "kiln", title: "Pottery", text: "The kiln is hot." },
    { id: "forge", title: "Smithing", text: "A forge burns hot all night." },
  ]);
  const load = vi.fn<Parameters<typeof withServedSearch>[1]>(async (run, calls) =>
    openCorpusSearch(run, await openCorpus(lake, corpus), calls),
  );
  return { lake, load, run: await runOn(lake, "first", corpus, "completed") };
}

const found = async (withSearch: WithSearch, { signal } = new AbortController()) =>
  (await withSearch(signal, (search) => search.search("hot", 5))).map(({ documentId }) => documentId).sort();

test("an open search, and the web page's, stop returning a document once it is purged", async () => {
  const { lake, load, run } = await served();
  const page = async () => String(renderPage(await searchPage({ lake, query: { q: "hot" } })));
  await withServedSearch(run, load, async (withSearch) => {
    expect(await found(withSearch)).toEqual(["forge", "kiln"]);
    expect(await page()).toContain("Pottery");
    await purge(lake, ["kiln"]);
    expect([await found(withSearch), await found(withSearch)]).toEqual([["forge"], ["forge"]]);
    expect(await page()).not.toContain("Pottery");
  });
  expect(load).toHaveBeenCalledTimes(2);
});

test("cancelling the request that began the index's load fails no other", async () => {
  const { load, run } = await served();
  const first = new AbortController();
  const loadLate: typeof load = vi.fn(async (...given) => {
    await once(first.signal, "abort");
    return load(...given);
  });
  await withServedSearch(run, loadLate, async (withSearch) => {
    const cancelled = expect(found(withSearch, first)).rejects.toThrow("aborted");
    await vi.waitUntil(() => loadLate.mock.calls.length > 0, 60_000);
    const waiting = found(withSearch);
    first.abort();
    await cancelled;
    expect(await waiting).toEqual(["forge", "kiln"]);
  });
  expect(load).toHaveBeenCalledOnce();
});
