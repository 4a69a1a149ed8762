// Renders the sections that the report and `hopsmith ui` share: evaluation, differences, training curves, data and spend.

import { range, sum } from "es-toolkit/math";
import type { EvalRow } from "../../../schemas/evaluations.ts";
import type { StepRow } from "../../../schemas/records.ts";
import {
  formatCents,
  formatPairedDifference,
  formatPercent,
  formatPercentWithInterval,
  gradersOf,
  guardrailLabel,
  kindTable,
  retrievalTable,
} from "../../evaluation/results.ts";
import type { Run } from "../../runs/run.ts";
import { groupsOf } from "../../util/collections.ts";
import { accuracyChart, type Bar, barChart, type ChartPoint, lineChart, Palette } from "../html/charts.ts";
import {
  excerpt,
  figure,
  formatCount,
  formatNumber,
  grid,
  type HtmlContent,
  html,
  htmlTable,
  type Markup,
  withCode,
} from "../html/markup.ts";
import type { RunSummary } from "../summary.ts";
import { compareRuns, differenceTables } from "../versions/run-diff.ts";
import { type ReportData, SYNTHESIS_STAGES } from "./load.ts";

type NameOf = (row: { run_id: string; model: string }) => string;

const TRAINING_CURVES = [
  ["grpo", "question_base", "Base reward: questions"],
  ["grpo", "rubric_base", "Base reward: rubrics"],
  ["grpo", "preference", "Preference"],
  ["grpo", "reward", "Reward"],
  ["grpo", "tool_calls", "Tool calls"],
  ["grpo", "length", "Length, in tokens"],
  ["grpo", "tool_penalty", "Tool penalty"],
  ["grpo", "length_penalty", "Length penalty"],
  ["grpo", "grad_norm", "Gradient norm"],
  ["grpo", "kl", "Sampler-to-trainer KL"],
  ["grpo", "zero_advantage_share", "Groups with no signal"],
  ["grpo", "cut_off", "Rollouts cut off"],
  ["grpo", "bad_calls", "Rollouts with a bad call"],
  ["grpo", "entropy", "Entropy"],
  ["grpo", "seconds", "Seconds a step"],
  ["sft", "loss", "SFT loss"],
  ["preference", "loss", "Preference model's loss"],
] as const satisfies [StepRow["stage"], keyof StepRow, string][];

const FUNNEL_LABELS = ["entity found", "chain built", "question written", "verified"];
const MAX_REASONS = 14;

function accuracyCharts(rows: readonly EvalRow[], nameOf: NameOf): Markup {
  const palette = new Palette([...new Set(rows.map(nameOf))]);
  const pointsBy = (xOf: (row: EvalRow) => number | null): ChartPoint[] =>
    rows.flatMap((row) => {
      const { accuracy: y, accuracy_low: low, accuracy_high: high } = row;
      const x = xOf(row);
      const series = nameOf(row);
      const title = `${series}, budget ${row.budget}: ${formatPercentWithInterval(y, low, high)}, ${formatCents(row.cost_usd)}`;
      return x === null ? [] : { series, x, y, low, high, title };
    });
  const budgets = [...new Set(rows.map(({ budget }) => budget))];
  const unpriced = [...new Set(rows.filter(({ cost_usd }) => cost_usd === null).map(nameOf))];
  const priced = pointsBy(({ cost_usd }) => (cost_usd === null ? null : 100 * cost_usd));
  const counted = unpriced.length > 0 ? pointsBy(({ tokens }) => tokens) : [];
  const unknown = unpriced.length > 0 ? `The cost of ${unpriced.join(", ")} is unknown: see the setting prices.` : "";
  const tokensNote = priced.length > 0 ? "" : unknown;
  const byBudget = pointsBy(({ budget }) => budget);
  const budgetAxis = { label: "searches allowed", ticks: budgets.length <= 12 ? budgets : 8, tickFormat: "d" };
  const intervals = "Upright bars are 95% intervals.";
  const costFigure = (title: string, points: ChartPoint[], label: string, note: string): HtmlContent =>
    points.length > 0 &&
    figure(title, accuracyChart(points, palette, { label, zero: true, ticks: 5 }), `${intervals} ${note}`);
  return grid([
    // At a single budget, the models would lie on top of each other.
    budgets.length > 1 && figure("Accuracy against budget", accuracyChart(byBudget, palette, budgetAxis), intervals),
    costFigure("Accuracy against cost", priced, "US cents a query", unknown),
    costFigure("Accuracy against cost, in tokens", counted, "tokens read and written a query", tokensNote),
  ]);
}

function percentCell(share: number | null, low: number | null, high: number | null): Markup {
  const [percent, ...interval] = formatPercentWithInterval(share, low, high).split(" ");
  return html`${percent} <small>${interval.join(" ")}</small>`;
}

function evalTable(rows: readonly EvalRow[], nameOf: NameOf): Markup {
  return htmlTable(
    [
      "model",
      "budget",
      "n",
      "accuracy",
      "exact match",
      "F1",
      "not attempted",
      "cut off",
      "tool calls",
      "tokens",
      "cost",
    ],
    rows.map((row) => [
      nameOf(row),
      row.budget,
      row.n,
      ...(["accuracy", "exact_match", "f1", "not_attempted"] as const).map((name) =>
        percentCell(row[name], row[`${name}_low`], row[`${name}_high`]),
      ),
      formatPercent(row.cut_off),
      row.tool_calls.toFixed(2),
      row.tokens === null ? "unknown" : formatCount(Math.round(row.tokens)),
      formatCents(row.cost_usd),
    ]),
  );
}

function guardrailTable(runs: readonly RunSummary[], nameOf: NameOf): HtmlContent {
  const guardrails = runs.flatMap((run) => run.guardrails);
  const measured = groupsOf(guardrails, guardrailLabel);
  const models = [...new Set(measured.toReversed().flat().map(nameOf))];
  const tableRows = measured.map((rows) => [
    guardrailLabel(rows[0]),
    rows[0].n,
    ...models.map((name) =>
      rows.filter((row) => nameOf(row) === name).map(({ value, low, high }) => percentCell(value, low, high)),
    ),
  ]);
  return tableRows.length > 0 && html`<h3>Guardrails</h3>${htmlTable(["measure", "n", ...models], tableRows)}`;
}

export function evaluationSection(runs: readonly RunSummary[]): HtmlContent {
  const nameOf: NameOf = ({ run_id, model }) => (runs.length > 1 ? `${model} of ${run_id}` : model);
  const atMainBudget = (row: { run_id: string; budget: number }): boolean =>
    runs.some(({ id, budget }) => id === row.run_id && budget === row.budget);
  const evals = runs.flatMap((run) => run.evals);
  const comparisons = runs.flatMap((run) => run.comparisons).filter(atMainBudget);
  // Scores from different graders do not compare, so they never share a chart or a table.
  const benchmarks = groupsOf(evals, ({ benchmark, grader_version }) => [benchmark, grader_version]).map((rows) => {
    const [{ benchmark }] = rows;
    const main = rows.filter(atMainBudget);
    const versions = new Set(rows.map((row) => `version ${row.questions_version}, graded by ${row.grader_version}`));
    const differences = comparisons
      .filter((row) => row.benchmark === benchmark && rows.some(({ run_id }) => run_id === row.run_id))
      .map((row) => [nameOf(row), row.against, row.budget, row.wins, row.losses, formatPairedDifference(row)]);
    const byKind = kindTable(
      runs
        .flatMap((run) => run.evalsByKind)
        .filter(
          (row) => atMainBudget(row) && row.benchmark === benchmark && rows.some(({ run_id }) => run_id === row.run_id),
        )
        .map((row) => ({ ...row, model: nameOf(row) })),
    );
    return html`<h3>${benchmark} <small>${[...versions].join("; ")}</small></h3>
      ${accuracyCharts(rows, nameOf)} ${evalTable(main, nameOf)} ${byKind && htmlTable(byKind.header, byKind.cells)}
      ${main.length < rows.length && html`<details><summary>Every budget</summary>${evalTable(rows, nameOf)}</details>`}
      ${differences.length > 0 && html`<details><summary>Paired differences</summary>${htmlTable(["model", "against", "budget", "wins", "losses", "difference"], differences)}</details>`}`;
  });
  const searches = runs.flatMap((run) => {
    const { header, cells } = retrievalTable(run);
    return cells.length > 0
      ? html`<h3>Evidence found${runs.length > 1 && ` in ${run.id}`}</h3>${htmlTable(header, cells)}`
      : [];
  });
  return evals.length + searches.length > 0 && [benchmarks, searches, guardrailTable(runs, nameOf)];
}

export async function differencesSection([first, ...others]: readonly Run[]): Promise<HtmlContent> {
  const compared = await Promise.all(others.map((other) => compareRuns(first, other)));
  const tables = compared.map((difference) => [
    html`<h3>From ${difference.from} to ${difference.to}</h3>`,
    differenceTables(difference).map(({ title, header, rows }) => {
      const cells = rows.map((row) => row.map((cell) => excerpt(String(cell))));
      return html`<h4>${withCode(title)}</h4>${rows.length > 0 && htmlTable(header, cells)}`;
    }),
  ]);
  return tables.length > 0 && tables;
}

export function trainingSection(all: readonly ReportData[]): HtmlContent {
  const runs = [...new Map(all.map((data) => [data.trainingSummary.id, data])).values()];
  const palette = new Palette(runs.map(({ trainingSummary }) => trainingSummary.id));
  const steps = runs.flatMap((data) => data.steps);
  const lines = TRAINING_CURVES.map(([stage, column, title]): [string, ChartPoint[]] => [
    title,
    steps.flatMap((row) => {
      const y = row.stage === stage ? row[column] : null;
      return y === null ? [] : { series: row.run_id, x: row.step, y };
    }),
  ]);
  const validated = runs.flatMap(({ trainingSummary }) => trainingSummary.validations);
  lines.push(["Validation accuracy", validated.map((row) => ({ series: row.run_id, x: row.step, y: row.accuracy }))]);
  const charts = lines
    .filter(([, points]) => points.length > 0)
    .map(([title, points]) => {
      const latest =
        runs.length === 1 &&
        html` <small title="At the latest step">${formatNumber(points[points.length - 1].y)}</small>`;
      return figure([title, latest], lineChart(points, palette));
    });
  if (charts.length === 0) return false;
  const graded = groupsOf(
    steps.filter(({ stage }) => stage === "grpo"),
    ({ run_id }) => run_id,
  );
  const graders = graded.map((rows) => `${rows[0].run_id} by ${gradersOf(rows)}`);
  const caution =
    new Set(graded.map(gradersOf)).size > 1 &&
    ` Rewards and accuracies do not compare, since the runs were graded differently: ${graders.join(", ")}.`;
  return html`<p class="note">By step, of GRPO unless the title says otherwise.${caution}</p>${grid(charts, "narrow")}`;
}

const countOf = (rows: readonly { n: number }[]): number => sum(rows.map(({ n }) => n));

function funnel({ synthesis, rejects, summary }: ReportData): HtmlContent {
  if (!synthesis?.seedStats) return false;
  const { sourceRunId, seedStats, verified, published } = synthesis;
  const rejected = SYNTHESIS_STAGES.map((name) => countOf(rejects.filter(({ stage }) => stage === name)));
  // A seed is tried for several questions, and each try ends as a reject or as a verified question.
  const tried = verified === undefined ? seedStats.worked : verified + sum(rejected);
  const bars: Bar[] = [
    { label: "seeds tried", n: seedStats.worked },
    ...(tried === seedStats.worked ? [] : [{ label: "questions tried", n: tried }]),
    ...FUNNEL_LABELS.map((label, index) => ({ label, n: tried - sum(rejected.slice(0, index + 1)) })),
    { label: "published", n: published },
  ];
  const notes = [
    sourceRunId !== summary.id && `Made by the run ${sourceRunId}.`,
    seedStats.reused > 0 &&
      `${formatCount(seedStats.reused)} more seeds were unchanged, and their questions are among those published.`,
  ];
  return figure("Synthesis funnel", barChart(bars), notes.filter(Boolean).join(" "));
}

function rejectReasons({ rejects }: ReportData): HtmlContent {
  const bars = rejects
    .toSorted((a, b) => b.n - a.n)
    .map(({ stage, reason, n }) => ({ label: `${stage}: ${reason}`, n, muted: true }));
  const rest = bars.length > MAX_REASONS ? `The view rejects has ${bars.length - MAX_REASONS} rarer reasons.` : "";
  return bars.length > 0 && figure("Reject reasons", barChart(bars.slice(0, MAX_REASONS)), rest);
}

function passHistogram({ passes, passSamples }: ReportData): HtmlContent {
  const bars = range(passSamples + 1).map((passed) => {
    const rows = passes.filter((row) => row.passes === passed);
    return { label: `${passed} of ${passSamples}`, n: countOf(rows), muted: !rows.some(({ kept }) => kept) };
  });
  const note = "Rubric prompts, by how many sampled replies passed. Those in blue are kept.";
  return passes.length > 0 && figure(`pass@${passSamples}`, barChart(bars), note);
}

export function dataSection(data: ReportData): HtmlContent {
  const charts = [funnel(data), rejectReasons(data), passHistogram(data)].filter(Boolean);
  return charts.length > 0 && grid(charts);
}

export function spendSection({ spend }: ReportData): HtmlContent {
  if (spend.length === 0) return html`<p>No outside service was called.</p>`;
  const dollars = (cost: number | null): string => (cost === null ? "unknown" : `$${cost.toFixed(cost < 1 ? 4 : 2)}`);
  const known = spend.flatMap(({ cost_usd }) => cost_usd ?? []);
  const total = `${dollars(sum(known))}${known.length < spend.length ? ", and calls that have no price" : ""}`;
  return html`<p>In all: ${known.length > 0 ? total : "unknown"}.</p>${htmlTable(
    ["role", "model", "requests", "cached responses", "tokens", "cost"],
    spend.map(({ role, model, calls, stored, tokens, cost_usd }) => [
      role,
      model,
      ...[calls, stored, tokens].map(formatCount),
      dollars(cost_usd),
    ]),
  )}`;
}

/** One section for several runs, with each run's share under its name. */
export function perRun(
  all: readonly ReportData[],
  section: (data: ReportData, index: number) => HtmlContent,
): HtmlContent {
  const parts = all.flatMap((data, index) => {
    const content = section(data, index);
    return content ? [[all.length > 1 && html`<h3>${data.run.id}</h3>`, content]] : [];
  });
  return parts.length > 0 && parts;
}

/** The sections that have content, each under its name, and the links to them. */
export function namedSections(contents: Record<string, HtmlContent>): { links: Markup[]; sections: Markup[] } {
  const filled = Object.entries(contents).filter(([, content]) => content);
  return {
    links: filled.map(([name]) => html`<a href="#${name.toLowerCase()}">${name}</a>`),
    sections: filled.map(
      ([name, content]) => html`<section id="${name.toLowerCase()}"><h2>${name}</h2>${content}</section>`,
    ),
  };
}
