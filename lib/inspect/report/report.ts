// Builds one HTML page on one or more runs. It has no script and fetches nothing, and its CSP forbids both.
import { raw } from "hono/html";
import type { Run } from "../../runs/run.ts";
import { excerpt, formatCount, formatTime, html, type Markup } from "../html/markup.ts";
import { SHARED_CSS } from "../html/styles.ts";
import type { RunSummary } from "../summary.ts";
import { loadReportData, type ReportData, sampleQuestions, widestRewardGroup } from "./load.ts";
import { questionSamples, rolloutSamples } from "./samples.ts";
import {
  dataSection,
  differencesSection,
  evaluationSection,
  namedSections,
  perRun,
  spendSection,
  trainingSection,
} from "./sections.ts";

const CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

function heading({ run, summary, trainingSummary }: ReportData): Markup {
  const { id, command, status, policy, seed, error, progress, datasets, notes } = summary;
  const facts = [
    `hopsmith ${command}`,
    `policy ${policy}`,
    `seed ${seed}`,
    `begun ${formatTime(run.plan.createdAt)}`,
    trainingSummary.id !== id && `trained in ${trainingSummary.id}`,
    progress && `at ${progress.label}, ${progress.done} of ${progress.total} ${progress.unit}`,
  ];
  const versions = Object.entries(datasets).map(
    ([name, { dataset, version, rows }]) => `${formatCount(rows)} ${name} (${dataset}@${version})`,
  );
  return html`<p><b>${id}</b> <b class="${status}">${status}</b> · ${facts.filter(Boolean).join(" · ")}</p>
    ${error && html`<p class="failed">${excerpt(error)}</p>`}
    <p class="note">${[versions.length > 0 ? `${versions.join(", ")}.` : [], notes].flat().join(" ").replaceAll("`", "")}</p>`;
}

/** `ending` overrides the first run's stored state with the one that it is about to record. */
export async function buildReport(
  runs: readonly Run[],
  ending?: Pick<RunSummary, "status" | "error">,
): Promise<string> {
  const all: ReportData[] = [];
  for (const run of runs) all.push(await loadReportData(run));
  if (ending) Object.assign(all[0].summary, ending, ending.status === "completed" && { progress: null });
  const groups = await Promise.all(all.map(widestRewardGroup));
  const questions = await Promise.all(all.map(sampleQuestions));
  const { links, sections } = namedSections({
    Evaluation: evaluationSection(all.map(({ summary }) => summary)),
    Differences: await differencesSection(runs),
    Training: trainingSection(all),
    Rollouts: perRun(all, (_, index) => rolloutSamples(groups[index], `run${index}`)),
    Data: perRun(all, (data, index) => {
      const parts = [dataSection(data), questionSamples(questions[index])];
      return parts.some(Boolean) && parts;
    }),
    Spend: perRun(all, spendSection),
  });
  const title = `hopsmith report: ${runs.map(({ id }) => id).join(", ")}`;
  return String(html`<!doctype html>
<html lang="en"><head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${CONTENT_SECURITY_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>${title}</title>
<style>${raw(SHARED_CSS)}</style>
</head><body>
<header><h1>${title}</h1>${all.map(heading)}
<nav>${links}</nav></header>
<main>${sections}</main>
</body></html>
`);
}
