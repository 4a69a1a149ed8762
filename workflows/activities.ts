import { proxyActivities, proxyLocalActivities } from "@temporalio/workflow";
import type { Activities } from "../activities/types.ts";
import type { RunRef } from "../schemas/run.ts";
import { activityOptions, type Queue } from "../temporal.config.ts";
import { activitySummary } from "./summaries.ts";

/** Every activity takes its run as the first argument, and the run decides its task queue. */
function routed<T extends object>(queueOf: (run: RunRef) => Queue, summary?: string): T {
  return new Proxy({} as T, {
    get:
      (_, name: string) =>
      (run: RunRef, ...rest: unknown[]) =>
        proxyActivities({
          ...activityOptions(queueOf(run), run.heartbeatSeconds),
          summary: summary ?? activitySummary(name, rest),
        })[name](run, ...rest),
  });
}

export const data = routed<Activities["data"]>(() => "data");
export const sampling = routed<Activities["sampling"]>((run) => (run.server ? "server" : `${run.device}-sampling`));
/** The training activities, with a summary that their arguments do not give. */
export const trainingAs = (summary?: string): Activities["training"] =>
  routed((run) => (run.server ? "server" : `${run.device}-training`), summary);
export const training = trainingAs();

export const local = proxyLocalActivities<Activities["local"]>({
  startToCloseTimeout: "30 seconds",
  retry: { maximumAttempts: 4 },
});
