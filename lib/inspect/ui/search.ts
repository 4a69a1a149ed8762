// The search box: runs, passages, questions, rubrics and demonstrations that have the words, or the id.
import { quotedString } from "@duckdb/node-api";
import { uniqBy } from "es-toolkit/array";
import { escapeRegExp } from "es-toolkit/string";
import type { DocumentRow } from "../../../schemas/datasets.ts";
import { REVIEWED_TABLES, type ReviewedKind } from "../../../schemas/review.ts";
import type { ReviewedRow } from "../../data/review/edits.ts";
import { Review } from "../../data/review/review.ts";
import type { Lake } from "../../lake/lake.ts";
import type { Manifest } from "../../lake/manifests.ts";
import { runStates } from "../../runs/run.ts";
import { findIndex } from "../../search/lake-index.ts";
import { excerptFor } from "../../search/snippet.ts";
import { type HtmlContent, html } from "../html/markup.ts";
import { findManifests, selectFromVersions } from "../versions/select.ts";
import { corpusOfManifest, marked, passageAddress, passageSource } from "./documents.ts";
import { address, badge, empty, link, type Page, type PageRequest, runLink, sqlHasWords } from "./layout.ts";
import { rowItem } from "./rows.ts";
import { LISTINGS, listPath, REVIEWED_KINDS, sqlMatches } from "./tables.ts";

const SHOWN = 5;
const EXCERPT_WORDS = 60;

type Passage = Pick<DocumentRow, "id" | "title" | "text"> & Partial<DocumentRow>;

const results = (title: HtmlContent, items: readonly HtmlContent[], more?: HtmlContent): HtmlContent =>
  items.length > 0 && html`<h2>${title}</h2><ul class="list">${items}</ul>${more}`;

/** Ranks as the agent's word search does. A page must not write, so a corpus that has no index yet is scanned. */
async function findPassages(lake: Lake, manifest: Manifest, words: string): Promise<Passage[]> {
  const corpus = await corpusOfManifest(lake, manifest);
  const index = await findIndex(lake, corpus);
  const sql = `FROM documents WHERE id = ${quotedString(words)} OR ${sqlHasWords("title || ' ' || text", words)} LIMIT ${SHOWN}`;
  if (!index) return selectFromVersions(lake, "documents", [manifest], sql);
  const ranked = (await index.search(words, SHOWN)).map((result) => ({ ...result, id: result.documentId }));
  return uniqBy([...(await corpus.get([words])).values(), ...ranked], ({ id }) => id);
}

async function passageResults(lake: Lake, manifest: Manifest, words: string): Promise<HtmlContent> {
  const anyWord = new RegExp(
    words
      .split(/\s+/)
      .filter((word) => word.length > 2)
      .map(escapeRegExp)
      .join("|") || escapeRegExp(words),
    "gi",
  );
  const items = (await findPassages(lake, manifest, words)).map((passage) => {
    const { text } = excerptFor(passage, words, EXCERPT_WORDS);
    const spans = [...text.matchAll(anyWord)].map(({ 0: word, index }) => [index, index + word.length] as const);
    return html`<li><p>${link(passageAddress(passage.id, manifest), passage.title || passage.id)}</p>
      <p dir="auto">${marked(text, spans)}</p>${passageSource(passage)}</li>`;
  });
  return results(html`Passages <small>${manifest.dataset}</small>`, items);
}

async function rowResults(lake: Lake, review: Review, kind: ReviewedKind, words: string): Promise<HtmlContent> {
  const table = REVIEWED_TABLES[kind];
  const madeFor = { question: "original_id", rubric: "prompt_id", demonstration: "source_id" }[kind];
  const sql = `FROM ${table} WHERE ${sqlMatches(kind, words)} OR ${madeFor} = ${quotedString(words)} LIMIT ${SHOWN + 1}`;
  const rows = await selectFromVersions<ReviewedRow<ReviewedKind>>(lake, table, undefined, sql);
  const more = rows.length > SHOWN && link(address(listPath(kind), { q: words }), `All matching ${kind}s →`);
  return results(
    LISTINGS[kind].section,
    rows.slice(0, SHOWN).map((row) => rowItem(review, kind, row)),
    more,
  );
}

export async function searchPage({ lake, query: { q: words } }: PageRequest): Promise<Page> {
  if (!words)
    return { title: "Search", body: html`<h1>Search</h1>${empty("Type words, or an id, in the search box.")}` };
  const [states, review, corpora] = await Promise.all([
    runStates(lake),
    Review.read(lake),
    findManifests(lake, "documents"),
  ]);
  const runs = states
    .filter(({ id }) => id.toLowerCase().includes(words.toLowerCase()))
    .reverse()
    .slice(0, SHOWN);
  const sections = await Promise.all([
    results(
      "Runs",
      runs.map(({ id, status }) => html`<li>${runLink(id)} ${badge(status)}</li>`),
    ),
    rowResults(lake, review, "question", words),
    ...corpora.map((manifest) => passageResults(lake, manifest, words)),
    ...REVIEWED_KINDS.filter((kind) => kind !== "question").map((kind) => rowResults(lake, review, kind, words)),
  ]);
  const elsewhere = (table: string): HtmlContent => link(address(`/${table}`, { q: words }), table);
  const body = html`<h1>Search: <span dir="auto">${words}</span></h1>
    <p class="note">Also search a run's ${elsewhere("rollouts")} or ${elsewhere("rejects")}.</p>
    ${sections.some(Boolean) ? sections : empty("No run, passage, question, rubric or demonstration matches.")}`;
  return { title: `Search: ${words}`, body };
}
