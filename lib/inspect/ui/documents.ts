// Passages of a corpus: a row's evidence marked in them, and one among the rest of its document.
import { quotedString } from "@duckdb/node-api";
import { escapeRegExp } from "es-toolkit/string";
import type { DocumentRow, Evidence, QuestionRow } from "../../../schemas/datasets.ts";
import { Review } from "../../data/review/review.ts";
import { type Corpus, corpusOver, storedPart } from "../../lake/corpus.ts";
import type { Lake } from "../../lake/lake.ts";
import type { Manifest } from "../../lake/manifests.ts";
import { asyncCache } from "../../util/async-cache.ts";
import { groupsOf } from "../../util/collections.ts";
import { type HtmlContent, html, type Markup } from "../html/markup.ts";
import { findManifests, selectFromVersions, type VersionName } from "../versions/select.ts";
import {
  address,
  card,
  dotted,
  link,
  notFound,
  PAGE_ROWS,
  type Page,
  type PageRequest,
  wholeNumber,
} from "./layout.ts";
import { rowItem } from "./rows.ts";

/** The passages shown on each side of the one asked for. */
const NEIGHBOURS = 10;

const corpora = asyncCache<Corpus>(4);

/** The parts are the key, since a purge changes a version's parts and keeps its number. */
export const corpusOfManifest = (lake: Lake, { parts }: Manifest): Promise<Corpus> =>
  corpora([lake.location, parts], async () => corpusOver(parts.map((part) => storedPart(lake, part))));

export const passageAddress = (id: string, corpus?: VersionName | null): string =>
  address("/document", { dataset: corpus?.dataset, version: corpus?.version, id });

interface FoundPassage {
  passage: DocumentRow;
  corpus: Corpus;
  manifest: Manifest;
}

/** Looks in the given version, then in its corpus's latest, since a version expires; or with none, in every corpus. */
async function findPassage(lake: Lake, id: string, name?: VersionName): Promise<FoundPassage | undefined> {
  for (const manifest of await findManifests(lake, "documents", name && [name, { dataset: name.dataset }])) {
    const corpus = await corpusOfManifest(lake, manifest);
    const passage = (await corpus.get([id])).get(id);
    if (passage) return { passage, corpus, manifest };
  }
}

/** A quote may differ from its passage in white space alone. */
function spanOf(text: string, quote: string): [start: number, end: number] | undefined {
  const found = new RegExp(quote.trim().split(/\s+/).map(escapeRegExp).join("\\s+")).exec(text);
  return found?.[0] ? [found.index, found.index + found[0].length] : undefined;
}

/** Marks the spans, which may overlap. */
export function marked(text: string, spans: readonly (readonly [start: number, end: number])[]): HtmlContent {
  const pieces: HtmlContent[] = [];
  let done = 0;
  for (const [start, end] of spans.toSorted(([a], [b]) => a - b)) {
    if (end > done)
      pieces.push(
        text.slice(done, Math.max(done, start)),
        html`<mark>${text.slice(Math.max(done, start), end)}</mark>`,
      );
    done = Math.max(done, end);
  }
  return [pieces, text.slice(done)];
}

const withQuotes = (text: string, quotes: readonly string[]): Markup =>
  html`<p dir="auto">${marked(
    text,
    quotes.map((quote) => spanOf(text, quote)).filter((span) => span !== undefined),
  )}</p>`;

/** A passage's URL is users' text too, so it is shown and not linked. */
export const passageSource = ({
  id,
  title,
  section,
  url,
}: Pick<DocumentRow, "id" | "title"> & Partial<DocumentRow>): Markup =>
  html`<p class="note" dir="auto">${dotted([section !== title && section, id !== title && id, url])}</p>`;

export function evidenceCards(lake: Lake, evidence: readonly Evidence[], corpus?: VersionName): Promise<Markup[]> {
  const cards = groupsOf(evidence, ({ document_id }) => document_id).map(async (group) => {
    const [{ document_id: id }] = group;
    const [found, quotes] = [await findPassage(lake, id, corpus), group.map(({ quote }) => quote)];
    const lost = quotes
      .filter((quote) => !found || !spanOf(found.passage.text, quote))
      .map(
        (quote) =>
          html`<p dir="auto"><q>${quote}</q> <small class="wrong">${found ? "This quote is not in the passage." : "The lake no longer has this passage."}</small></p>`,
      );
    if (!found) return card(`Evidence: ${id}`, lost);
    const { passage, manifest } = found;
    const title = html`Evidence: ${link(passageAddress(id, manifest), passage.title || id)}`;
    return card(title, [passageSource(passage), withQuotes(passage.text, quotes), lost]);
  });
  return Promise.all(cards);
}

export async function documentPage({ lake, query }: PageRequest): Promise<Page> {
  const { dataset, id = "" } = query;
  const name = dataset === undefined ? undefined : { dataset, version: wholeNumber(query, "version") };
  const { passage, corpus, manifest } =
    (await findPassage(lake, id, name)) ?? notFound(`The lake has no passage ${JSON.stringify(id)}.`);
  const documentOf = (passageId: string): string => passageId.replace(/#\d+$/, "");
  const siblings = (await corpus.titled(passage.title)).filter((other) => documentOf(other.id) === documentOf(id));
  const index = siblings.findIndex((other) => other.id === id);
  const before = siblings.slice(Math.max(0, index - NEIGHBOURS), Math.max(0, index));
  const after = siblings.slice(index + 1, index + 1 + NEIGHBOURS);
  const sql = `FROM questions WHERE format IS NULL AND list_contains([one.document_id FOR one IN evidence], ${quotedString(id)})
    ORDER BY dataset, id LIMIT ${PAGE_ROWS}`;
  const [questions, review] = await Promise.all([
    selectFromVersions<QuestionRow>(lake, "questions", undefined, sql),
    Review.read(lake),
  ]);
  const quotes = questions.flatMap(({ evidence }) =>
    evidence.filter((one) => one.document_id === id).map(({ quote }) => quote),
  );
  const neighbour = (other: DocumentRow): Markup =>
    html`<li><p class="note">${dotted([other.section, link(passageAddress(other.id, manifest), other.id)])}</p><p class="text" dir="auto">${other.text}</p></li>`;
  const title = passage.title || id;
  const body = html`<h1 dir="auto">${title}</h1><p class="note">In ${manifest.dataset}@${manifest.version}</p>
    ${before.length > 0 && html`<details><summary>Before it in the document</summary><ul class="list">${before.map(neighbour)}</ul></details>`}
    <div class="card">${passageSource(passage)}${withQuotes(passage.text, quotes)}
    ${passage.metadata && html`<details><summary>Metadata</summary><pre>${passage.metadata}</pre></details>`}</div>
    ${questions.length > 0 && html`<h2>Questions that quote it</h2><ul class="list">${questions.map((row) => rowItem(review, "question", row))}</ul>`}
    ${after.length > 0 && html`<h2>After it in the document</h2><ul class="list">${after.map(neighbour)}</ul>`}`;
  return { title, body };
}
