// Fills the part caches for the latest runs as the server starts, so that their first pages open as fast as later ones.
import { setTimeout as sleep } from "node:timers/promises";
import { sumBy } from "es-toolkit/math";
import type { Lake } from "../../lake/lake.ts";
import { listRecordParts } from "../../lake/layout.ts";
import type { RolloutFinders } from "./rollout-finder.ts";
import { samplingRuns } from "./rollouts.ts";

const RUNS = 4;
/** Someone who only watches the curves of an S3 lake should not download more rollouts than this. */
const MAX_DOWNLOAD_BYTES = 1e9;
const MAX_WAIT_MS = 10_000;

async function downloadBytes({ store, location }: Lake, run: string): Promise<number> {
  if (location.kind === "folder") return 0;
  const keys = new Set(await listRecordParts(store, "rollouts", run));
  return sumBy(await store.listObjects("parts/rollouts/"), ({ key, bytes }) => (keys.has(key) ? bytes : 0));
}

/** Returns after a bounded wait, and goes on in the background. An error is left for the page that meets it to show. */
export async function preload(lake: Lake, finders: RolloutFinders): Promise<void> {
  async function read(): Promise<void> {
    const runs = (await samplingRuns(lake)).slice(0, RUNS);
    for (const run of runs) await lake.records("steps", run);
    if (runs.length > 0 && (await downloadBytes(lake, runs[0])) <= MAX_DOWNLOAD_BYTES) await finders(runs[0]);
  }
  await Promise.race([read().catch(() => undefined), sleep(MAX_WAIT_MS, undefined, { ref: false })]);
}
