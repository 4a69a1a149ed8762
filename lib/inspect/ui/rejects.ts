// What a run or an import rejected: the count for each reason, and the items themselves.
import { quotedString } from "@duckdb/node-api";
import { uniq } from "es-toolkit/array";
import { sumBy } from "es-toolkit/math";
import { isPlainObject } from "es-toolkit/predicate";
import type { RejectRow } from "../../../schemas/records.ts";
import type { Lake } from "../../lake/lake.ts";
import { selectRows } from "../../lake/query.ts";
import { Run, runStates } from "../../runs/run.ts";
import { tryParseJson } from "../../util/json.ts";
import { excerpt, facts, formatCount, type HtmlContent, html, type Markup } from "../html/markup.ts";
import {
  address,
  badge,
  empty,
  filterForm,
  PAGE_ROWS,
  type Page,
  type PageRequest,
  pager,
  plural,
  select,
  sqlHasWords,
  wholeNumber,
  wordsInput,
} from "./layout.ts";
import { runTabs } from "./run.ts";

/** The runs that have rejects, from the latest back, and then the imports that do. */
async function rejectOwners(lake: Lake): Promise<string[]> {
  const [states, markers] = await Promise.all([runStates(lake), lake.store.list("records/rejects/")]);
  const owners = new Set(markers.map((key) => key.split("/")[2]));
  return uniq([...states.map(({ id }) => id).reverse(), ...owners]).filter((id) => owners.has(id));
}

const leavesOf = (value: unknown): unknown[] =>
  typeof value === "object" ? Object.values(value ?? {}).flatMap(leavesOf) : [value];

/** An item has any shape. Its plain fields are listed, and the nested ones folded. */
function itemFields(json: string): Markup {
  const item = tryParseJson(json) ?? json;
  function shown(value: unknown): HtmlContent {
    if (value === null || (Array.isArray(value) && value.length === 0)) return null;
    if (typeof value !== "object") return html`<span class="text">${excerpt(String(value))}</span>`;
    return html`<details><summary>${excerpt(leavesOf(value).join(" · "), 160)}</summary><pre>${excerpt(JSON.stringify(value, null, 2), 8000)}</pre></details>`;
  }
  return facts(
    Object.entries(isPlainObject(item) ? item : { item }).map(([name, value]) => [excerpt(name, 40), shown(value)]),
  );
}

export async function rejectsPage({ lake, query }: PageRequest): Promise<Page> {
  const owners = await rejectOwners(lake);
  const { run = owners.at(0), stage, reason, q } = query;
  const page = { title: "Rejects", section: "Rejects" } as const;
  if (run === undefined) return { ...page, body: html`<h1>Rejects</h1>${empty("Nothing has been rejected yet.")}` };
  const hasWords = q ? sqlHasWords("item", q) : "true";
  const chosen = Object.entries({ stage, reason }).flatMap(([name, value]) =>
    value ? `${name} = ${quotedString(value)}` : [],
  );
  const countsSql = `SELECT stage, reason, count(*) AS n FROM rejects WHERE ${hasWords} GROUP BY ALL ORDER BY n DESC, stage, reason`;
  const itemsSql = `FROM rejects WHERE ${[hasWords, ...chosen].join(" AND ")} LIMIT ${PAGE_ROWS} OFFSET ${wholeNumber(query, "skip") ?? 0}`;
  const [counts, items] = await Promise.all([
    selectRows<{ stage: string; reason: string; n: number }>(lake, countsSql, run),
    selectRows<RejectRow>(lake, itemsSql, run),
  ]);
  const ofStage = counts.filter((row) => (stage ?? row.stage) === row.stage);
  const total = sumBy(ofStage, (row) => ((reason ?? row.reason) === row.reason ? row.n : 0));
  const reasons = counts.map(
    (
      row,
    ) => html`<a class="reason" href="${address("/rejects", { run, stage: row.stage, reason: row.reason, q })}" aria-current="${row.stage === stage && row.reason === reason ? "page" : "false"}">
      <span><small>${row.stage}</small> ${row.reason}</span><b>${formatCount(row.n)}</b><progress value="${row.n}" max="${counts[0].n}"></progress></a>`,
  );
  const list = items.map((row) => html`<li><h3>${badge(row.stage, "")} ${row.reason}</h3>${itemFields(row.item)}</li>`);
  const form = filterForm("/rejects", [
    select("run", owners, run, { any: false }),
    select("stage", uniq(counts.map((row) => row.stage)), stage),
    select("reason", uniq(ofStage.map((row) => row.reason)), reason),
    wordsInput(q),
  ]);
  const results = html`<div class="columns reversed"><div class="card"><h2>By reason</h2>${reasons}</div>
    <div>${list.length > 0 ? html`<ul class="list">${list}</ul>` : empty("No reject matches.")}${pager("/rejects", { ...query, run }, total)}</div></div>`;
  const body = html`<h1>${run}</h1>${(await Run.find(lake, run)) && runTabs(run, "Rejects")}${form}
    <p class="note">${plural(total, "reject")}</p>${counts.length > 0 ? results : empty("No reject matches.")}`;
  return { ...page, title: `Rejects of ${run}`, body };
}
