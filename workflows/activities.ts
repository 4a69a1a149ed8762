import { proxyActivities, proxyLocalActivities } from "@temporalio/workflow";
import type { Activities } from "../activities/types.ts";
import type { RunRef } from "../schemas/run.ts";
import { activityOptions, type Queue } from "../temporal.config.ts";

/** Every activity takes its run as the first argument, and the run decides its task queue. */
function routed<T extends object>(queueOf: (run: RunRef) => Queue): T {
  return new Proxy({} as T, {
    get:
      (_, name: string) =>
      (run: RunRef, ...rest: unknown[]) =>
        proxyActivities(activityOptions(queueOf(run), run.heartbeatSeconds))[name](run, ...rest),
  });
}

export const data = routed<Activities["data"]>(() => "data");
export const sampling = routed<Activities["sampling"]>((run) => (run.server ? "server" : `${run.device}-sampling`));
export const training = routed<Activities["training"]>((run) => (run.server ? "server" : `${run.device}-training`));

export const local = proxyLocalActivities<Activities["local"]>({
  startToCloseTimeout: "30 seconds",
  retry: { maximumAttempts: 4 },
});
