// Formats what --dry-run shows: the plan, the changed settings and the cost, which comes last so that it stays on screen.

import { compact } from "es-toolkit/array";
import type { Estimate } from "../../../lib/planning/estimate.ts";
import type { Preview } from "../../../lib/planning/preview.ts";
import { onServer } from "../../../schemas/settings-backend.ts";
import { oneLine, table } from "./output.ts";

const dollars = (cost: number | null): string => (cost === null ? "unknown" : `$${cost.toFixed(cost < 1 ? 4 : 2)}`);

function describeCost({ calls, costUsd, roles }: Estimate): string {
  if (calls === 0) return "Cost: none. No call to an outside service is expected.";
  const trains = roles.some(({ trainedTokens }) => trainedTokens);
  const rows = roles.map((row) => [
    row.role,
    row.model,
    row.calls,
    row.inputTokens,
    row.outputTokens,
    ...(trains ? [row.trainedTokens ?? 0] : []),
    dollars(row.costUsd),
  ]);
  const unpriced = new Set(roles.filter((row) => row.costUsd === null).map(({ model }) => model));
  const total =
    costUsd === null ? `unknown, as prices has no ${[...unpriced].join(", ")}` : `about ${dollars(costUsd)}`;
  const header = [
    "role",
    "model",
    "calls",
    "input tokens",
    "output tokens",
    ...(trains ? ["trained tokens"] : []),
    "cost",
  ];
  return `${table(header, rows)}\n\n${oneLine(`Cost of ${calls} calls: ${total}.`)}`;
}

export function describePreview({ command, stages, corpus, settings, changed, embeddings, estimate }: Preview): string {
  const plan = compact([
    `Plan of ${command}:`,
    `  stages: ${stages.join(", ")}`,
    corpus && `  corpus: ${corpus}`,
    settings.search.provider !== "corpus" && `  search: ${settings.search.provider}`,
    embeddings && `  search: hybrid, with ${embeddings.passages} passages to embed by ${embeddings.model}`,
    command !== "refresh" &&
      `  policy: ${settings.policy}${onServer(settings) ? `, on a ${settings.backend.kind} server` : ""}`,
    estimate.seeds !== undefined && `  new or changed: ${estimate.seeds} seeds, ${estimate.prompts} prompts`,
  ]);
  const changes = Object.entries(changed).map(([name, value]) => `  ${name}: ${JSON.stringify(value)}`);
  const heading = changes.length > 0 ? "Changed settings:" : "Changed settings: none.";
  const blocks = [plan, [heading, ...changes]].map((lines) => lines.map(oneLine).join("\n"));
  const exceeded = Object.entries(settings.spend).flatMap(([name, cap]) =>
    typeof cap === "number" && Number(estimate.costUsd) > cap ? `spend.${name} (${dollars(cap)})` : [],
  );
  const overCap = exceeded.length > 0 ? ` That is over ${exceeded.join(" and ")}, where the work would stop.` : "";
  return [...blocks, describeCost(estimate) + overCap].join("\n\n");
}
