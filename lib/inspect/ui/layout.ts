// The frame of every page, and the links, filters and pagers that pages share.
import { quotedString } from "@duckdb/node-api";
import { HTTPException } from "hono/http-exception";
import type { Lake } from "../../lake/lake.ts";
import { formatDuration } from "../../util/progress-line.ts";
import { formatCount, formatTime, type HtmlContent, html, type Markup } from "../html/markup.ts";

/** An address's parameters, without the empty ones that a form sends for "any". */
export type Query = Partial<Record<string, string>>;

export interface PageRequest {
  lake: Lake;
  query: Query;
}

export interface Page {
  title: string;
  body: HtmlContent;
  /** The entry of the menu that it is under. */
  section?: keyof typeof MENU;
  /** How often an open page replaces its body with the current one. */
  refreshSeconds?: number;
}

const MENU = {
  Runs: "/",
  Rollouts: "/rollouts",
  Questions: "/questions",
  Rubrics: "/rubrics",
  Demonstrations: "/demonstrations",
  Rejects: "/rejects",
  Verdicts: "/verdicts",
};

export const PAGE_ROWS = 40;
export const MAX_QUERY_CHARACTERS = 500;

/** Ids go in parameters and not in the path, where a browser would resolve an id such as "..". */
export function address(path: string, parameters: Record<string, string | number | null | undefined> = {}): string {
  const given = Object.entries(parameters).flatMap(([name, value]): [string, string][] =>
    value === null || value === undefined ? [] : [[name, String(value)]],
  );
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

export const link = (href: string, text: HtmlContent): Markup => html`<a href="${href}" dir="auto">${text}</a>`;
export const runLink = (id: string): Markup => link(address("/run", { run: id }), id);
export const badge = (text: string, tone = text): Markup => html`<span class="badge ${tone}">${text}</span>`;
export const card = (title: HtmlContent, content: HtmlContent): Markup =>
  html`<div class="card"><h2>${title}</h2>${content}</div>`;
export const empty = (message: HtmlContent): Markup => html`<p class="empty">${message}</p>`;
export const plural = (count: number, noun: string): string => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** The parts that are there, with a dot between them. */
export function dotted(parts: readonly HtmlContent[]): HtmlContent {
  const present = parts.filter(Boolean);
  return present.length > 0 && present.map((part, index) => [index > 0 && " · ", part]);
}

export function ago(iso: string): Markup {
  const seconds = Math.max(0, (Date.now() - Date.parse(iso)) / 1000);
  return html`<time title="${formatTime(iso)}">${formatDuration(seconds).split(" ")[0]} ago</time>`;
}

export function notFound(message: string): never {
  throw new HTTPException(404, { message });
}

export function wholeNumber(query: Query, name: string): number | undefined {
  const text = query[name];
  if (text === undefined || /^\d{1,9}$/.test(text)) return text === undefined ? undefined : Number(text);
  throw new HTTPException(400, { message: `${name} must be a whole number.` });
}

/** A SQL condition that the text has each of the query's words, in any letter case. */
export function sqlHasWords(text: string, words: string): string {
  const each = words.split(/\s+/).map((word) => `contains(lower(${text}), lower(${quotedString(word)}))`);
  return `(${each.join(" AND ")})`;
}

/** A filter's choices. One that the address names stays among them, so that the form shows why nothing matches. */
export function select(name: string, choices: readonly string[], chosen?: string, { any = true } = {}): HtmlContent {
  const options = [...new Set([...choices, ...(chosen === undefined ? [] : [chosen])])].map(
    (choice) =>
      html`<option value="${choice}" ${choice === chosen && "selected"}>${choice.replaceAll("_", " ")}</option>`,
  );
  return (
    options.length > 0 &&
    html`<label>${name}<select name="${name}">${any && html`<option value="">any</option>`}${options}</select></label>`
  );
}

export const wordsInput = (words?: string): Markup =>
  html`<label class="grow">words or id<input type="search" name="q" value="${words}" maxlength="${MAX_QUERY_CHARACTERS}" dir="auto"></label>`;

export const hiddenInputs = (values: Query): HtmlContent =>
  Object.entries(values).map(
    ([name, value]) => value !== undefined && html`<input type="hidden" name="${name}" value="${value}">`,
  );

export const filterForm = (path: string, fields: HtmlContent): Markup =>
  html`<form class="filters" action="${path}">${fields}<button>Filter</button></form>`;

export const pagerLinks = (links: readonly HtmlContent[]): HtmlContent =>
  links.some(Boolean) && html`<nav class="pager">${links}</nav>`;

export function pager(path: string, query: Query, total: number): HtmlContent {
  const skip = wholeNumber(query, "skip") ?? 0;
  const to = (offset: number): string => address(path, { ...query, skip: offset > 0 ? offset : null });
  return pagerLinks([
    skip > 0 && link(to(skip - PAGE_ROWS), "← Previous"),
    skip + PAGE_ROWS < total && link(to(skip + PAGE_ROWS), "Next →"),
  ]);
}

export function renderPage({ title, body, section, refreshSeconds }: Page, words?: string): string {
  const menu = Object.entries(MENU).map(
    ([name, href]) => html`<a href="${href}" aria-current="${name === section ? "page" : "false"}">${name}</a>`,
  );
  return String(html`<!doctype html>
<html lang="en"><head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/ui.css">
<script src="/ui.js" defer></script>
<title>${title} · hopsmith</title>
</head><body>
<header class="top"><a class="brand" href="/">hopsmith</a><nav>${menu}</nav>
<form action="/search" role="search"><input type="search" name="q" value="${words}" placeholder="Search the lake" aria-label="Search the lake" maxlength="${MAX_QUERY_CHARACTERS}" dir="auto"></form></header>
<p id="stale" class="notice failed" role="status" hidden>This page is out of date: its last refresh failed. Check that <code>hopsmith ui</code> is running.</p>
<main data-refresh="${refreshSeconds}">${body}</main>
</body></html>
`);
}
