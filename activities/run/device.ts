import type { Run } from "../../lib/runs/run.ts";
import type { Dependencies } from "../dependencies.ts";

/** Only a worker on the device's queue can tell whether the device is there. */
export function checkDevice({ engine, runtime }: Dependencies, run: Run): Promise<void> {
  return engine.check(runtime(run));
}
