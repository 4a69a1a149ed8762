// One question, rubric or demonstration, with its evidence and its review.
import { quotedString } from "@duckdb/node-api";
import type { QuestionRow, RubricRow, SftExampleRow } from "../../../schemas/datasets.ts";
import type { Source } from "../../../schemas/messages.ts";
import { REVIEWED_TABLES, type ReviewedKind } from "../../../schemas/review.ts";
import type { DatasetRef } from "../../../schemas/tables.ts";
import type { ReviewedRow } from "../../data/review/edits.ts";
import { Review, reviewedKey } from "../../data/review/review.ts";
import { formatPercent } from "../../evaluation/results.ts";
import type { Lake } from "../../lake/lake.ts";
import { selectRows } from "../../lake/query.ts";
import { conversation } from "../html/conversation.ts";
import { excerpt, facts, type HtmlContent, html, type Markup, withCode } from "../html/markup.ts";
import { sourceCorpusOf } from "../lineage/links.ts";
import { editableFields } from "../review.ts";
import { selectFromVersions } from "../versions/select.ts";
import { evidenceCards, passageAddress } from "./documents.ts";
import {
  address,
  ago,
  card,
  dotted,
  link,
  notFound,
  type Page,
  type PageRequest,
  runLink,
  wholeNumber,
} from "./layout.ts";
import { sqlHasVerdict, UNREVIEWED } from "./rows.ts";
import { LISTINGS, listPath, rowAddress, type Versioned } from "./tables.ts";
import { editForm, type Refusal, verdictBadge, verdictButtons } from "./verdicts.ts";

interface Detail {
  main: HtmlContent;
  about: [string, HtmlContent][];
}

/** `corpus` is the version that the row was made from. */
type Describe<Row> = (row: Row, lake: Lake, corpus?: DatasetRef) => Promise<Detail>;

const linksInto = (corpus?: DatasetRef): { anchor: string; linkTo(source: Source): string } => ({
  anchor: "web",
  linkTo: ({ document_id }) => passageAddress(document_id, corpus),
});

export function criteriaList({ criteria }: RubricRow): Markup {
  const items = criteria.map(
    ({ text, source, check }) =>
      html`<li dir="auto">${text} <small>${source}, judged by ${check === null ? "a model" : "code"}</small></li>`,
  );
  return html`<ol>${items}</ol>`;
}

const describeQuestion: Describe<QuestionRow> = async (row, lake, corpus) => {
  const { id, dataset, question, answer, aliases, chain, conclusion, evidence, original_id, supporting_titles, qrels } =
    row;
  const steps = chain.map(
    ({ statement, query }) => html`<li dir="auto">${statement} ${query && html`<small>search: ${query}</small>`}</li>`,
  );
  const relevant = (qrels ?? []).filter(({ relevance }) => relevance > 0).slice(0, 100);
  const asked = html`<div class="card"><p class="question" dir="auto">${question}</p>
    ${facts([
      ["answer", answer && html`<b>${answer}</b>`],
      ["also accepted", aliases.join("; ")],
    ])}</div>`;
  return {
    main: [
      asked,
      await evidenceCards(lake, evidence, corpus),
      steps.length > 0 &&
        card("Steps to the answer", html`<ol>${steps}</ol>${conclusion && html`<p dir="auto">${conclusion}</p>`}`),
    ],
    about: [
      ["copy of", original_id && link(rowAddress("question", { dataset, id: original_id }), original_id)],
      ["teacher", row.teacher],
      ["solved by", row.pass_rate !== null && `${formatPercent(row.pass_rate)} of the solvers`],
      ["needs", dotted((supporting_titles ?? []).map((title) => link(address("/search", { q: title }), title)))],
      ["relevant", dotted(relevant.map(({ document_id }) => link(passageAddress(document_id), document_id)))],
      ["see", link(address("/rollouts", { prompt: id }), "Its rollouts")],
    ],
  };
};

const describeRubric: Describe<RubricRow> = async (row, lake, corpus) => {
  const { id, messages, episode, reference, evidence } = row;
  const replied =
    episode ?? (reference === null ? [] : [{ role: "assistant" as const, content: reference, tool_calls: [] }]);
  return {
    main: [
      card("Prompt and reference reply", conversation([...messages, ...replied], linksInto(corpus))),
      card("Criteria", criteriaList(row)),
      await evidenceCards(lake, evidence ?? [], corpus),
    ],
    about: [["see", link(address("/rollouts", { prompt: id }), "Its rollouts")]],
  };
};

const describeDemonstration: Describe<SftExampleRow> = async ({ messages, teacher, source_id }, _, corpus) => ({
  main: html`<div class="card">${conversation(messages, linksInto(corpus))}</div>`,
  about: [
    ["teacher", teacher],
    ["answers", link(address("/search", { q: source_id }), source_id)],
  ],
});

const DESCRIBE: { [Kind in ReviewedKind]: Describe<ReviewedRow<Kind>> } = {
  question: describeQuestion,
  rubric: describeRubric,
  demonstration: describeDemonstration,
};

/** A row that is banned or retired is only in earlier versions, which take longer to search. */
async function findRow<Kind extends ReviewedKind>(kind: Kind, { lake, query }: PageRequest): Promise<Versioned<Kind>> {
  const [table, { dataset = "", id = "" }] = [REVIEWED_TABLES[kind], query];
  const where = `dataset = ${quotedString(dataset)} AND id = ${quotedString(id)}`;
  const names = [{ dataset, version: wholeNumber(query, "version") }];
  const [row] = await selectFromVersions<Versioned<Kind>>(lake, table, names, `FROM ${table} WHERE ${where}`);
  const earlier = `FROM ${table}_versions WHERE ${where} ORDER BY version DESC LIMIT 1`;
  return (
    row ??
    (await selectRows<Versioned<Kind>>(lake, earlier)).at(0) ??
    notFound(`No version of ${JSON.stringify(dataset)} has the ${kind} ${JSON.stringify(id)}.`)
  );
}

async function nextUnreviewed(
  lake: Lake,
  review: Review,
  kind: ReviewedKind,
  { dataset, id }: { dataset: string; id: string },
): Promise<HtmlContent> {
  const table = REVIEWED_TABLES[kind];
  const sql = `SELECT dataset, id FROM ${table} WHERE ${LISTINGS[kind].listed} AND ${sqlHasVerdict(review, kind, UNREVIEWED)}
    AND id <> ${quotedString(id)} ORDER BY id < ${quotedString(id)}, id LIMIT 1`;
  const [next] = await selectFromVersions<{ dataset: string; id: string }>(lake, table, [{ dataset }], sql);
  return next && link(rowAddress(kind, next), "Next unreviewed →");
}

export async function rowPage<Kind extends ReviewedKind>(
  kind: Kind,
  request: PageRequest,
  refusal?: Refusal,
): Promise<Page> {
  const { lake, query } = request;
  const [stored, review] = await Promise.all([findRow(kind, request), Review.read(lake)]);
  const { dataset, id, version } = stored;
  const [row, verdict] = [review.edited<Kind>(kind, stored), review.verdictOn(kind, stored)];
  const { origin } = await lake.manifest(REVIEWED_TABLES[kind], stored);
  const [{ main, about }, next] = await Promise.all([
    DESCRIBE[kind](row, lake, sourceCorpusOf(origin)),
    nextUnreviewed(lake, review, kind, stored),
  ]);
  const { section } = LISTINGS[kind];
  const back = rowAddress(kind, { dataset, id, version: wholeNumber(query, "version") });
  const history = review.history
    .filter((one) => verdict && reviewedKey(one) === reviewedKey(verdict))
    .map(
      (one) =>
        html`<p dir="auto">${verdictBadge(one)} <small>${ago(one.created_at)}</small> ${one.note && excerpt(one.note)}</p>`,
    );
  const reviewCard = card("Review", [
    refusal && html`<div class="notice failed" role="alert"><p dir="auto">${withCode(refusal.reason)}</p></div>`,
    history.reverse(),
    verdict?.edit &&
      !review.editFor<Kind>(kind, stored) &&
      html`<p class="note">Its edit has lapsed, since the prompt or a cited result has changed.</p>`,
    verdictButtons(kind, stored, verdict, back, { note: refusal?.verdict === "edit" ? undefined : refusal?.note }),
    editForm(kind, stored, editableFields<Kind>(review, kind, stored), back, refusal),
    next,
  ]);
  const provenance = facts([
    ["id", id],
    ["version", link(address(listPath(kind), { dataset, version }), `${dataset}@${version}`)],
    ["made by", origin.runId && runLink(origin.runId)],
    ...about,
  ]);
  const name = section.slice(0, -1);
  const body = html`<h1>${name} ${verdictBadge(verdict)}</h1><p class="note">${dotted(LISTINGS[kind].summarize(row).tags)}</p>
    <div class="columns"><div>${main}</div><div>${reviewCard}${card("About", provenance)}</div></div>`;
  return { title: `${name} ${excerpt(id, 40)}`, section, body };
}
