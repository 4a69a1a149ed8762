// A scheduled run is planned by the command line's own code, in a process whose folder is the project's.
import type { ScheduledRequest } from "../schemas/schedule.ts";
import type { LakeSettings } from "../schemas/settings-data.ts";
import { command } from "./command-line.ts";
import { attemptSignal } from "./heartbeat.ts";

export interface Order extends ScheduledRequest {
  name: string;
  lake: LakeSettings;
  /** Whether the settings file in the process's folder is the schedule's. */
  atHome: boolean;
}

export async function planInFolder(folder: string, order: Order): Promise<boolean> {
  const args = ["schedule", "plan", JSON.stringify(order)];
  return (await command<{ planned: boolean }>(folder, args, { signal: attemptSignal() })).planned;
}
