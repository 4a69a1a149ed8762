// A scheduled run is planned by the command line's own code, in a process whose folder is the project's.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { InputError } from "../schemas/errors.ts";
import type { ScheduledRequest } from "../schemas/schedule.ts";
import type { LakeSettings } from "../schemas/settings-data.ts";
import { attemptSignal } from "./heartbeat.ts";

export interface Order extends ScheduledRequest {
  name: string;
  lake: LakeSettings;
  /** Whether the settings file in the process's folder is the schedule's. */
  atHome: boolean;
}

const BIN = fileURLToPath(new URL("../scripts/hopsmith.js", import.meta.url));
const BAD_INPUT = 2;

export async function planInFolder(folder: string, order: Order): Promise<boolean> {
  const args = [BIN, "schedule", "plan", JSON.stringify(order), "--json"];
  try {
    const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: folder, signal: attemptSignal() });
    return JSON.parse(stdout).planned;
  } catch (error) {
    const { code, signal, stderr = "" } = error as { code?: number | string; signal?: string; stderr?: string };
    const cause = stderr.trim().split("\n").at(-1) || `Planning the run ended with ${signal ?? code}.`;
    throw code === BAD_INPUT ? new InputError(cause) : new Error(cause);
  }
}
