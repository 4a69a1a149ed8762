// The lists of questions, rubrics and demonstrations, and of the verdicts on them.
import { quotedString } from "@duckdb/node-api";
import { REVIEWED_TABLES, type ReviewedKind, VerdictRow } from "../../../schemas/review.ts";
import type { ReviewedRow } from "../../data/review/edits.ts";
import { Review } from "../../data/review/review.ts";
import { sqlIn } from "../../lake/query.ts";
import { excerpt, type HtmlContent, html, type Markup, withCode } from "../html/markup.ts";
import { selectFromVersions } from "../versions/select.ts";
import {
  address,
  ago,
  dotted,
  empty,
  filterForm,
  hiddenInputs,
  link,
  PAGE_ROWS,
  type Page,
  type PageRequest,
  pager,
  plural,
  select,
  wholeNumber,
  wordsInput,
} from "./layout.ts";
import { LISTINGS, listPath, REVIEWED_KINDS, rowAddress, sqlMatches } from "./tables.ts";
import { verdictBadge, verdictButtons } from "./verdicts.ts";

const VERDICTS = VerdictRow.shape.verdict.options;
export const UNREVIEWED = "none_yet";

export function sqlHasVerdict(review: Review, kind: ReviewedKind, verdict: string): string {
  const chosen = review.inEffect.filter(
    (one) => one.kind === kind && (verdict === UNREVIEWED || one.verdict === verdict),
  );
  // Only imported questions can share an id.
  const keys = chosen.map(({ dataset, row_id }) => (kind === "question" ? `${dataset}/${row_id}` : row_id));
  return `${verdict === UNREVIEWED ? "NOT " : ""}(${kind === "question" ? "dataset || '/' || id" : "id"} ${sqlIn(keys)})`;
}

/** With `back`, the item has buttons, which return to that address. */
export function rowItem<Kind extends ReviewedKind>(
  review: Review,
  kind: Kind,
  row: ReviewedRow<Kind>,
  { version, back, anchor }: { version?: number; back?: string; anchor?: string } = {},
): Markup {
  const { prompt, reply, tags } = LISTINGS[kind].summarize(review.edited(kind, row));
  const verdict = review.verdictOn(kind, row);
  const { dataset, id } = row;
  return html`<li class="aside" ${anchor && html`id="${anchor}"`}><div>
    <p>${link(rowAddress(kind, { dataset, id, version }), excerpt(prompt, 400) || id)}</p>
    <p class="reply" dir="auto">${excerpt(reply, 240)}</p><p class="note">${dotted([verdictBadge(verdict), ...tags])}</p></div>
    ${back && verdictButtons(kind, row, verdict, `${back}#${anchor}`)}</li>`;
}

export async function listPage(kind: ReviewedKind, { lake, query }: PageRequest): Promise<Page> {
  const [table, path, { section, listed, filters }] = [REVIEWED_TABLES[kind], listPath(kind), LISTINGS[kind]];
  const [review, datasets] = await Promise.all([Review.read(lake), lake.datasets(table)]);
  const page = { title: section, section };
  if (datasets.length === 0)
    return {
      ...page,
      body: html`<h1>${section}</h1>${empty(withCode(`The lake has no ${kind} yet. \`hopsmith refresh\` makes them.`))}`,
    };
  const { dataset, verdict, q } = query;
  const version = dataset === undefined ? undefined : wholeNumber(query, "version");
  const selectRows = <T>(sql: string): Promise<T[]> =>
    selectFromVersions(lake, table, dataset === undefined ? undefined : [{ dataset, version }], sql);
  const where = [
    q ? sqlMatches(kind, q) : listed,
    ...(verdict ? [sqlHasVerdict(review, kind, verdict)] : []),
    ...Object.entries(filters).flatMap(([name, { sql }]) =>
      query[name] ? `${sql} = ${quotedString(query[name])}` : [],
    ),
  ].join(" AND ");
  const choicesOf = async (sql: string): Promise<string[]> =>
    (
      await selectRows<{ value: string }>(
        `SELECT DISTINCT ${sql} AS value FROM ${table} WHERE value IS NOT NULL ORDER BY ALL`,
      )
    ).map(({ value }) => value);
  const [rows, [{ total }], selects] = await Promise.all([
    selectRows<ReviewedRow<ReviewedKind>>(
      `FROM ${table} WHERE ${where} ORDER BY dataset, id LIMIT ${PAGE_ROWS} OFFSET ${wholeNumber(query, "skip") ?? 0}`,
    ),
    selectRows<{ total: number }>(`SELECT count(*) AS total FROM ${table} WHERE ${where}`),
    Promise.all(
      Object.entries(filters).map(async ([name, { sql, choices }]) =>
        select(name, choices ?? (await choicesOf(sql)), query[name]),
      ),
    ),
  ]);
  // A version belongs to one dataset, so the form cannot change the one and keep the other.
  const source =
    version === undefined
      ? datasets.length + Number(dataset !== undefined) > 1 && select("dataset", datasets, dataset)
      : hiddenInputs({ dataset, version: query.version });
  const form = filterForm(path, [
    source,
    selects,
    select("verdict", [UNREVIEWED, ...VERDICTS], verdict),
    wordsInput(q),
  ]);
  const shown =
    version === undefined ? "in the latest version" : html`in ${dataset}@${version} (${link(path, "show the latest")})`;
  const items = rows.map((row, index) =>
    rowItem(review, kind, row, { version, back: address(path, query), anchor: `row-${index}` }),
  );
  const body = html`<h1>${section}</h1>${form}<p class="note">${plural(total, kind)} ${shown}${kind === "question" && ", apart from copies that ask for a format"}</p>
    ${items.length > 0 ? html`<ul class="list">${items}</ul>` : empty(`No ${kind} matches.`)}${pager(path, query, total)}`;
  return { ...page, body };
}

export async function verdictsPage({ lake, query }: PageRequest): Promise<Page> {
  const all = (await Review.read(lake)).inEffect.sort((a, b) => b.created_at.localeCompare(a.created_at));
  const chosen = all.filter(
    ({ kind, verdict }) => (query.kind ?? kind) === kind && (query.verdict ?? verdict) === verdict,
  );
  const skip = wholeNumber(query, "skip") ?? 0;
  const items = chosen.slice(skip, skip + PAGE_ROWS).map((verdict): HtmlContent => {
    const { kind, dataset, row_id: id, prompt, note, created_at } = verdict;
    return html`<li class="aside"><div><p>${link(rowAddress(kind, { dataset, id }), excerpt(prompt, 400) || id)}</p>
      ${note && html`<p class="reply text" dir="auto">${excerpt(note)}</p>`}
      <p class="note">${dotted([verdictBadge(verdict), `${kind} in ${dataset}`, ago(created_at)])}</p></div>
      ${verdictButtons(kind, { dataset, id }, verdict, address("/verdicts", query))}</li>`;
  });
  const form = filterForm("/verdicts", [
    select("kind", REVIEWED_KINDS, query.kind),
    select("verdict", VERDICTS, query.verdict),
  ]);
  const none =
    all.length > 0
      ? "No verdict matches."
      : "Nothing has been reviewed yet. Accept, edit or ban a question, a rubric or a demonstration on its page.";
  const body = html`<h1>Verdicts</h1>${form}
    <p class="note">${plural(chosen.length, "verdict")} in effect. Runs that start later, and all exports, follow them. To lift a ban, accept the row.</p>
    ${items.length > 0 ? html`<ul class="list">${items}</ul>` : empty(none)}${pager("/verdicts", query, chosen.length)}`;
  return { title: "Verdicts", section: "Verdicts", body };
}
