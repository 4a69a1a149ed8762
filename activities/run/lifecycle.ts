// The activities around a run's stages: checks its device, lists and begins its stages, and records how it ended.

import { setTimeout as sleep } from "node:timers/promises";
import { log } from "@temporalio/activity";
import { trainsOnVllm } from "../../lib/backends/vllm/settings.ts";
import { countCappedRejects, SEED_STATS_KEY, type SeedStats } from "../../lib/data/questions/stats.ts";
import { reportKey } from "../../lib/lake/layout.ts";
import { nextCommand, recordEnding } from "../../lib/runs/lifecycle.ts";
import { writeLog } from "../../lib/runs/log.ts";
import { stageKey, startedStages } from "../../lib/runs/progress.ts";
import type { Run } from "../../lib/runs/run.ts";
import { NoUsableReplyError } from "../../schemas/errors.ts";
import { needsEngine, type RunEnding, type Stage, usesServer, type WebhookNotice } from "../../schemas/run.ts";
import type { Dependencies } from "../dependencies.ts";

const RELEASE_WAIT_MS = 5000;

/** Only a worker that does the work can tell whether its device is there, and whether it reaches the server. */
export async function checkDevice(dependencies: Dependencies, run: Run): Promise<void> {
  await (await dependencies.backend(run)).check().catch((error: unknown) => {
    // A refresh whose cap cannot pay for the probes still publishes, and leaves calibration to the next one.
    if (!(error instanceof NoUsableReplyError)) throw error;
  });
}

/** Lists the stages that have not finished, so that a resumed run skips the rest. */
export async function stagesOf(_: Dependencies, run: Run): Promise<{ wanted: Stage[]; hasDevice: boolean }> {
  const { plan } = run;
  const finished = (await startedStages(run)).slice(0, -1);
  const hasDevice =
    usesServer(plan) || (needsEngine(plan) && (plan.settings.engine.device !== "cpu" || trainsOnVllm(plan)));
  return { wanted: plan.stages.filter((stage) => !finished.includes(stage)), hasDevice };
}

export async function beginStage(_: Dependencies, run: Run, stage: Stage): Promise<void> {
  await Promise.all([
    run.once(stageKey(stage), async () => ({ result: true })),
    writeLog(run, { event: "stage", message: stage }),
  ]);
}

/** A refresh that reaches its spending cap publishes what it has and completes. This counts the items that it left. */
async function countDeferredByCap(run: Run): Promise<number> {
  const { command, settings } = run.plan;
  if (command !== "refresh" || (settings.spend.run ?? settings.spend.month) === null) return 0;
  return ((await run.findResult<SeedStats>(SEED_STATS_KEY))?.deferred ?? 0) + (await countCappedRejects(run));
}

async function webhookNoticeOf(run: Run, ending: RunEnding): Promise<WebhookNotice | null> {
  const next = (await nextCommand(run, ending)) ?? `hopsmith status ${run.id}`;
  const common = { run: run.id, schedule: run.plan.schedule ?? null, next };
  if (ending.status === "failed" || ending.status === "paused")
    return { ...common, event: ending.status === "failed" ? "failed" : "cap_reached", cause: ending.error ?? "" };
  const left = await countDeferredByCap(run);
  return left > 0
    ? { ...common, event: "cap_reached", cause: `The spending cap left ${left} items to the next refresh.` }
    : null;
}

/** The report is written first, so it exists once the run shows as ended. A failed report does not fail the run. */
export async function endRun(dependencies: Dependencies, run: Run, ending: RunEnding): Promise<WebhookNotice | null> {
  try {
    const { buildReport } = await import("../../lib/inspect/report/report.ts");
    await run.lake.store.put(reportKey(run.id), await buildReport([run], ending));
  } catch (cause) {
    log.warn(`The run ${run.id} has no report: ${cause}`);
    await run.lake.store.delete(reportKey(run.id));
  }
  // A server that is down must not keep the run from ending, and unloads the models by itself in time.
  if (usesServer(run.plan))
    await Promise.race([(await dependencies.backend(run)).release?.(), sleep(RELEASE_WAIT_MS, null, { ref: false })]);
  await recordEnding(run, ending);
  return webhookNoticeOf(run, ending);
}
