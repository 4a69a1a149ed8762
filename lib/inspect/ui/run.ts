// One run's overview, log and settings, and two runs side by side.
import { flattenObject } from "es-toolkit/object";
import { REVIEWED_TABLES } from "../../../schemas/review.ts";
import type { Progress } from "../../../schemas/run.ts";
import type { Lake } from "../../lake/lake.ts";
import { type LogEntry, readLog } from "../../runs/log.ts";
import { lastProgressAt } from "../../runs/progress.ts";
import { Run, runStates } from "../../runs/run.ts";
import { describeProgress } from "../../util/progress-line.ts";
import {
  excerpt,
  facts,
  formatCount,
  formatTime,
  type HtmlContent,
  html,
  type Markup,
  withCode,
} from "../html/markup.ts";
import { loadReportData, type ReportData } from "../report/load.ts";
import {
  dataSection,
  differencesSection,
  evaluationSection,
  namedSections,
  perRun,
  spendSection,
  trainingSection,
} from "../report/sections.ts";
import type { RunSummary } from "../summary.ts";
import {
  address,
  ago,
  badge,
  dotted,
  empty,
  link,
  notFound,
  PAGE_ROWS,
  type Page,
  type PageRequest,
  pager,
  plural,
  runLink,
  select,
  wholeNumber,
} from "./layout.ts";
import { listPath, REVIEWED_KINDS } from "./tables.ts";

const TABS = { Overview: "/run", Rollouts: "/rollouts", Rejects: "/rejects", Log: "/log", Settings: "/settings" };

/** A run that has ended may still be resumed. */
const refreshSecondsOf = (statuses: readonly (string | undefined)[]): number => (statuses.includes("running") ? 5 : 60);

export async function openRun(lake: Lake, id = ""): Promise<Run> {
  return (await Run.find(lake, id)) ?? notFound(`The lake has no run ${JSON.stringify(id)}.`);
}

export function runTabs(run: string, current: keyof typeof TABS): Markup {
  const tabs = Object.entries(TABS).map(
    ([name, path]) =>
      html`<a href="${address(path, { run })}" aria-current="${name === current ? "page" : "false"}">${name}</a>`,
  );
  return html`<nav class="tabs">${tabs}</nav>`;
}

/** Only a running run has a rate, and a time left. */
export function progressBar(progress: Progress, isRunning: boolean): HtmlContent {
  if (progress.total === 0) return false;
  const text = describeProgress(isRunning ? progress : { ...progress, doneAtStart: progress.done });
  return html`<progress value="${progress.done}" max="${progress.total}"></progress>${text}`;
}

export function compareForm(ids: readonly string[], from: string, to: string): Markup {
  return html`<form class="actions compare" action="/compare">${select("from", ids, from, { any: false })}${select("to", ids, to, { any: false })}<button>Compare</button></form>`;
}

function stopNotice({ id, status, error, failure, next, stage }: RunSummary): HtmlContent {
  if (status === "completed" || status === "running") return false;
  const attempt =
    failure?.activity &&
    `In ${failure.activity}, attempt ${failure.attempt}, on worker ${failure.worker}@${failure.host}.`;
  return html`<div class="notice ${status}"><b>${status === "failed" ? "Failed" : "Stopped"}${stage && ` in the stage ${stage}`}</b>
    ${error && html`<p dir="auto">${withCode(excerpt(error, 4000))}</p>`}
    <p>${attempt && `${attempt} `}${link(address("/log", { run: id }), "Read the log")}. ${next && html`Continue with <code>${next}</code>`}</p></div>`;
}

async function runState({ run, summary, trainingSummary }: ReportData, showsNotes = true): Promise<Markup> {
  const { id, command, status, policy, seed, progress, datasets, notes, bestStep } = summary;
  const { createdAt, forkedFrom, schedule } = run.plan;
  const about = dotted([
    `hopsmith ${command}`,
    command !== "refresh" && `policy ${policy}`,
    `seed ${seed}`,
    `begun ${formatTime(createdAt)}`,
    schedule && `by the schedule ${schedule}`,
    forkedFrom && html`forked from ${runLink(forkedFrom.run)}`,
    trainingSummary.id !== id && html`trained in ${runLink(trainingSummary.id)}`,
    bestStep !== null && `best step ${bestStep}`,
  ]);
  const versions = Object.entries(datasets).map(([table, { dataset, version, rows }]) => {
    const kind = REVIEWED_KINDS.find((one) => REVIEWED_TABLES[one] === table);
    const text = kind ? plural(rows, kind) : `${formatCount(rows)} ${table}`;
    return html`${kind ? link(address(listPath(kind), { dataset, version }), text) : text} (${dataset}@${version})`;
  });
  const noteList = html`<div class="notice"><ul>${notes.map((note) => html`<li>${withCode(note)}</li>`)}</ul></div>`;
  // The lake cannot tell whether a worker is alive, but it can tell when one last finished something.
  const advancedAt = status === "running" && progress && (await lastProgressAt(run, progress));
  return html`<p>${about}</p><p class="note">${dotted(versions)}</p>
    ${progress && html`<p>${progressBar(progress, status === "running")} ${advancedAt && html`<small>last advanced ${ago(advancedAt)}</small>`}</p>`}
    ${stopNotice(summary)}
    ${notes.length > 0 && (showsNotes ? noteList : html`<details><summary>${plural(notes.length, "note")}</summary>${noteList}</details>`)}`;
}

export async function runPage({ lake, query }: PageRequest): Promise<Page> {
  const data = await loadReportData(await openRun(lake, query.run));
  const { id, status } = data.summary;
  const { links, sections } = namedSections({
    Evaluation: evaluationSection([data.summary]),
    Training: trainingSection([data]),
    Data: dataSection(data),
    Spend: spendSection(data),
  });
  const contents = links.length > 2 && html`<nav class="note">${links}</nav>`;
  const body = html`<h1>${id} ${badge(status)}</h1>${runTabs(id, "Overview")}${await runState(data)}${contents}${sections}`;
  return { title: `${id}: ${status}`, section: "Runs", body, refreshSeconds: refreshSecondsOf([status]) };
}

export async function comparePage({ lake, query }: PageRequest): Promise<Page> {
  const runs = [await openRun(lake, query.from), await openRun(lake, query.to)];
  const ids = (await runStates(lake)).map(({ id }) => id).reverse();
  const [title, form] = [`${runs[0].id} and ${runs[1].id}`, compareForm(ids, runs[0].id, runs[1].id)];
  if (runs[0].id === runs[1].id)
    return { title, section: "Runs", body: html`<h1>Two runs</h1>${form}${empty("Choose two different runs.")}` };
  const [all, Differences] = await Promise.all([Promise.all(runs.map(loadReportData)), differencesSection(runs)]);
  const cards = all.map(
    async (data) =>
      html`<div class="card"><h2>${runLink(data.run.id)} ${badge(data.summary.status)}</h2>${await runState(data, false)}</div>`,
  );
  const { links, sections } = namedSections({
    Differences,
    Training: trainingSection(all),
    Evaluation: evaluationSection(all.map(({ summary }) => summary)),
    Spend: perRun(all, spendSection),
  });
  const body = html`<h1>Two runs</h1>${form}<div class="grid pair">${await Promise.all(cards)}</div><nav class="note">${links}</nav>${sections}`;
  return { title, section: "Runs", body, refreshSeconds: refreshSecondsOf(all.map(({ summary }) => summary.status)) };
}

function logItem({ at, event, message, stack, activity, attempt, worker, host }: LogEntry): Markup {
  const where = activity && `${activity}, attempt ${attempt}, on worker ${worker}@${host}`;
  return html`<li><p class="note">${badge(event, event === "error" ? "failed" : "")} ${dotted([`${at.slice(0, 19).replace("T", " ")} UTC`, where])}</p>
    <p class="text" dir="auto">${withCode(excerpt(message, 4000))}</p>
    ${stack && html`<details><summary>Stack</summary><pre>${excerpt(stack, 8000)}</pre></details>`}</li>`;
}

export async function logPage({ lake, query }: PageRequest): Promise<Page> {
  const run = await openRun(lake, query.run);
  const [entries, skip] = [(await readLog(run)).reverse(), wholeNumber(query, "skip") ?? 0];
  const body = html`<h1>${run.id}</h1>${runTabs(run.id, "Log")}<p class="note">Latest first.</p>
    <ul class="list">${entries.slice(skip, skip + PAGE_ROWS).map(logItem)}</ul>${pager("/log", query, entries.length)}`;
  return { title: `Log of ${run.id}`, section: "Runs", body, refreshSeconds: refreshSecondsOf([await run.status()]) };
}

export async function settingsPage({ lake, query }: PageRequest): Promise<Page> {
  const { id, settings } = await openRun(lake, query.run);
  const lines = Object.entries(flattenObject(settings)).map(([name, value]): [string, string] => [
    name,
    JSON.stringify(value),
  ]);
  const body = html`<h1>${id}</h1>${runTabs(id, "Settings")}<div class="card">${facts(lines)}</div>`;
  return { title: `Settings of ${id}`, section: "Runs", body };
}
