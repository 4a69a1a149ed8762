// The first page: the lake's schedules, and its runs from the latest back.
import { maxBy } from "es-toolkit/array";
import type { EvalRow } from "../../../schemas/evaluations.ts";
import type { RunRow } from "../../../schemas/records.ts";
import type { Schedule } from "../../../schemas/schedule.ts";
import { formatPercent } from "../../evaluation/results.ts";
import type { Lake } from "../../lake/lake.ts";
import { mapConcurrently } from "../../lake/store.ts";
import { progressOf } from "../../runs/progress.ts";
import { Run, runStates } from "../../runs/run.ts";
import { listSchedules, scheduleHealth } from "../../runs/schedules.ts";
import { formatDuration } from "../../util/progress-line.ts";
import { excerpt, type HtmlContent, html, type Markup, withCode } from "../html/markup.ts";
import {
  ago,
  badge,
  dotted,
  empty,
  PAGE_ROWS,
  type Page,
  type PageRequest,
  pager,
  runLink,
  wholeNumber,
} from "./layout.ts";
import { compareForm, progressBar } from "./run.ts";

const REFRESH_SECONDS = 10;

async function scheduleItem(lake: Lake, schedule: Schedule): Promise<Markup> {
  const { name, cron, timezone, train } = schedule;
  const { lastTick, lastSuccess, stale } = await scheduleHealth(lake, schedule);
  const health = [
    lastSuccess ? html`last succeeded ${ago(lastSuccess)}` : "has not succeeded yet",
    lastTick && html`last fired ${ago(lastTick.due)}`,
    ...(lastTick?.runs.map(runLink) ?? []),
  ];
  return html`<li><h3>${name} ${stale && badge("stale", "failed")} ${lastTick?.error && badge("failed")}</h3>
    <p class="note">${dotted([html`<code>${cron}</code> in ${timezone}`, train ? "refreshes and trains" : "refreshes", ...health])}</p>
    ${lastTick?.error && html`<p class="failed" dir="auto">${withCode(excerpt(lastTick.error, 400))}</p>`}</li>`;
}

/** The run's most trained model, or else its best, on its first benchmark and at its largest budget. */
function bestScore(evals: readonly EvalRow[]): HtmlContent {
  const benchmark = evals.map((row) => row.benchmark).sort()[0];
  const budget = Math.max(...evals.map((row) => row.budget));
  const best = maxBy(
    evals.filter((row) => row.benchmark === benchmark && row.budget === budget),
    ({ model, accuracy }) => 2 * ["sft", "grpo"].indexOf(model) + accuracy,
  );
  return (
    best &&
    html`<p><b>${formatPercent(best.accuracy)}</b> <small dir="auto">${excerpt(best.model, 60)} on ${benchmark}, budget ${budget}</small></p>`
  );
}

async function runItem(lake: Lake, state: RunRow, evals: readonly EvalRow[]): Promise<Markup> {
  const { id, status, command, policy, error, created_at, updated_at } = state;
  const run = status !== "completed" && (await Run.find(lake, id));
  const progress = run && (await progressOf(run));
  const took =
    status === "completed" && `took ${formatDuration((Date.parse(updated_at) - Date.parse(created_at)) / 1000)}`;
  return html`<li><div class="aside"><h3>${runLink(id)} ${badge(status)}</h3>${bestScore(evals.filter((row) => row.run_id === id))}</div>
    <p class="note">${dotted([command, command !== "refresh" && policy, html`begun ${ago(created_at)}`, took])}</p>
    ${progress && html`<p>${progressBar(progress, status === "running")}</p>`}
    ${status === "failed" && error && html`<p class="failed" dir="auto">${withCode(excerpt(error, 400))}</p>`}</li>`;
}

export async function runsPage({ lake, query }: PageRequest): Promise<Page> {
  const [states, evals, schedules] = await Promise.all([runStates(lake), lake.records("evals"), listSchedules(lake)]);
  // A training run may be older than many nightly refreshes, and must not drop off the first page while it runs.
  const listed = states.toReversed().sort((a, b) => Number(b.status === "running") - Number(a.status === "running"));
  const skip = wholeNumber(query, "skip") ?? 0;
  const runs = await mapConcurrently(listed.slice(skip, skip + PAGE_ROWS), (state) => runItem(lake, state, evals));
  const scheduled = await mapConcurrently(schedules, (schedule) => scheduleItem(lake, schedule));
  const ids = listed.map(({ id }) => id);
  const trained = listed.filter(({ command }) => command !== "refresh").map(({ id }) => id);
  const [to, from] = trained.length > 1 ? trained : ids;
  const body = html`${scheduled.length > 0 && html`<h1>Schedules</h1><ul class="list">${scheduled}</ul>`}
    <h1>Runs</h1><p class="note">In ${lake.location.url}</p>
    ${ids.length > 1 && compareForm(ids, from, to)}
    ${ids.length > 0 ? html`<ul class="list">${runs}</ul>` : empty(withCode("The lake has no run yet. Start one with `hopsmith run`."))}
    ${pager("/", query, ids.length)}`;
  return { title: "Runs", section: "Runs", body, refreshSeconds: REFRESH_SECONDS };
}
