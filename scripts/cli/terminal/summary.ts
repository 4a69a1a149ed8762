// Formats a run's summary for the terminal: its status, progress, results and next step.

import { compact } from "es-toolkit/array";
import type { SeedStats } from "../../../lib/data/questions/stats.ts";
import {
  formatCents,
  formatPairedDifference,
  formatPercent,
  formatPercentWithInterval,
  guardrailLabel,
  kindTable,
  retrievalTable,
} from "../../../lib/evaluation/results.ts";
import type { RunSummary } from "../../../lib/inspect/summary.ts";
import { COLLAPSE_ERROR_PREFIX } from "../../../lib/runs/collapse.ts";
import { describeMetrics } from "../../../lib/runs/steps.ts";
import { groupsOf } from "../../../lib/util/collections.ts";
import { describeProgress } from "../../../lib/util/progress-line.ts";
import { type ActivityAttempt, TOP_TITLE_BASELINE } from "../../../schemas/run.ts";
import type { PendingTask } from "../../api/live-status.ts";
import { oneLine, table } from "./output.ts";

function evalTable({ evals }: RunSummary): string {
  const rows = evals.map((row) => [
    row.model === TOP_TITLE_BASELINE ? "search once, top title" : row.model,
    ...[row.benchmark, row.budget, row.n, formatPercentWithInterval(row.accuracy, row.accuracy_low, row.accuracy_high)],
    ...[row.exact_match, row.f1, row.not_attempted, row.cut_off].map(formatPercent),
    ...[row.tool_calls.toFixed(2), formatCents(row.cost_usd)],
  ]);
  const shares = ["accuracy", "exact", "F1", "no attempt", "cut off"];
  return table(["model", "benchmark", "budget", "n", ...shares, "tool calls", "cost"], rows);
}

function kindTables({ evalsByKind, budget }: RunSummary): string[] {
  const atBudget = evalsByKind.filter((row) => row.budget === budget);
  const tables = compact(groupsOf(atBudget, ({ benchmark }) => benchmark).map(kindTable));
  return tables.map(({ header, cells }) => table(header, cells));
}

function guardrailTable({ guardrails }: RunSummary): string {
  const models = [...new Set(guardrails.toReversed().map(({ model }) => model))].reverse();
  const rows = groupsOf(guardrails, ({ measure }) => measure).map((measured) => [
    guardrailLabel(measured[0]),
    ...models.map((model) => {
      const row = measured.find((one) => one.model === model);
      return row ? formatPercentWithInterval(row.value, row.low, row.high) : "";
    }),
  ]);
  return table(["guardrail", ...models], rows);
}

/** Compares each model with the one before it, at the main budget. The view has every pair, at every budget. */
function describeComparisons({ comparisons, budget }: RunSummary): string {
  const atBudget = comparisons.filter((row) => row.budget === budget);
  return groupsOf(atBudget, ({ benchmark, model }) => [benchmark, model])
    .map((rows) => rows[rows.length - 1])
    .map((row) =>
      oneLine(
        `${row.model} against ${row.against} on ${row.benchmark}, budget ${budget}: ${formatPairedDifference(row)}`,
      ),
    )
    .join("\n");
}

function describePreference(row: RunSummary["preference"][number]): string {
  return (
    `  preference model on ${row.n} held-out pairs of ${row.dataset ?? "all sources"}: ${formatPercent(row.accuracy)} right, ` +
    `calibration error ${formatPercent(row.calibration_error)}; the labels prefer the longer response in ` +
    `${formatPercent(row.longer_wins)}, and the model in ${formatPercent(row.longer_chosen)}`
  );
}

function describeValidation({ validations, bestStep }: RunSummary): string | null {
  const shown = validations.filter(
    ({ step }, index) => step === bestStep || index === 0 || index === validations.length - 1,
  );
  const parts = shown.map(
    ({ step, accuracy }) => `${formatPercent(accuracy)} at step ${step}${step === bestStep ? " (kept)" : ""}`,
  );
  return parts.length > 0 ? `  validation on ${validations[0].n} questions: ${parts.join(", ")}` : null;
}

function describeSeeds({ worked, reused, deferred, retired }: SeedStats): string {
  const left = deferred > 0 ? `, ${deferred} deferred by the cap to the next refresh` : "";
  return `  seeds: ${worked} worked on, ${reused} unchanged${left}${retired > 0 ? `; ${retired} questions retired` : ""}`;
}

export function describeAttempt({ activity, attempt, worker, host }: Partial<ActivityAttempt>): string {
  return `${activity}, attempt ${attempt}, worker ${worker} on ${host}`;
}

function nextStep({ status, purged, error, next }: RunSummary): string | null {
  if (status === "completed" || status === "running") return null;
  if (purged) return "A purge has removed some of its work. Start a new run.";
  if (error?.startsWith(COLLAPSE_ERROR_PREFIX))
    return `Continue from there, for instance with a lower grpo.learningRate: ${next}`;
  return next && `${status === "failed" ? "Once the cause is fixed, continue" : "Continue"} with: ${next}`;
}

export const statusLabel = ({ status, advancing }: { status: string | null; advancing: boolean }): string =>
  status === "running" && !advancing ? "running, but stalled" : `${status}`;

/** The tables that explain a score: what the searches found, and accuracy by kind of question. */
function breakdowns(summary: RunSummary, brief: boolean): string[] {
  const { header, cells } = retrievalTable(summary);
  const tables = [...(cells.length > 0 ? [table(header, cells)] : []), ...kindTables(summary)];
  return brief && tables.length > 0
    ? [`What the searches found, and scores by kind: hopsmith status ${summary.id}`]
    : tables;
}

/** `advancing` is false for a run that has no worker, whatever its status. `brief` leaves the breakdowns to `status`. */
export function describeRun(
  summary: RunSummary,
  advancing: boolean,
  { pending = [], brief = false }: { pending?: readonly PendingTask[]; brief?: boolean } = {},
): string {
  const { id, command, status, policy, seed, datasets, seeds, spentUsd } = summary;
  const { stage, lastCheckpoint, lastStep, changes, report, progress, error, failure, notes } = summary;
  const open = status !== "completed";
  const stopped = progress && `Stopped at ${progress.label}: ${progress.done}/${progress.total} ${progress.unit}`;
  const lines = compact([
    `Run ${id} (${command}, ${command === "refresh" ? "" : `policy ${policy}, `}seed ${seed}): ${statusLabel({ status, advancing })}`,
    ...Object.entries(datasets).map(
      ([name, { dataset, version, rows }]) => `  ${name}: ${rows} rows in ${dataset}, version ${version}`,
    ),
    seeds && describeSeeds(seeds),
    ...summary.preference.map(describePreference),
    lastStep && `  ${lastStep.stage} step ${lastStep.step}: ${describeMetrics(lastStep)}`,
    describeValidation(summary),
    spentUsd > 0 && `  spent: $${spentUsd.toFixed(spentUsd < 1 ? 4 : 2)}`,
    open && stage && `  stage: ${stage}`,
    open && lastCheckpoint && `  last checkpoint: ${lastCheckpoint.stage}, step ${lastCheckpoint.step}`,
    ...changes.map(({ setting, from, to }) =>
      oneLine(`  changed: ${setting}, from ${JSON.stringify(from)} to ${JSON.stringify(to)}`),
    ),
    report && `  report: ${report}`,
    progress && advancing ? describeProgress(progress) : stopped,
    error && `Cause: ${oneLine(error)}`,
    failure?.activity && `Failed in ${describeAttempt(failure)}. More: hopsmith logs ${id}`,
    ...pending.map(
      ({ activity, attempt, lastFailure }) =>
        lastFailure !== null && oneLine(`Retrying ${activity} (attempt ${attempt}), after: ${lastFailure}`),
    ),
    ...notes,
    nextStep(summary),
  ]);
  return compact([
    lines.join("\n"),
    summary.guardrails.length > 0 && guardrailTable(summary),
    ...breakdowns(summary, brief),
    describeComparisons(summary),
    summary.evals.length > 0 && evalTable(summary),
  ]).join("\n\n");
}
