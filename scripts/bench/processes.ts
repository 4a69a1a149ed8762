// What a project's processes use: the command, Temporal, the worker and the engine all run in its folder. Linux only.
import { readdir, readFile, readlink } from "node:fs/promises";
import { sum } from "../../lib/collections.ts";

const SAMPLING_MS = 250;

/** Sums a figure from a file that /proc has for each process. One that has just ended counts as 0. */
async function total(folder: string, file: string, figureOf: (text: string) => number): Promise<number> {
  async function figure(pid: string): Promise<number> {
    if (!(await readlink(`/proc/${pid}/cwd`)).startsWith(folder)) return 0;
    return figureOf(await readFile(`/proc/${pid}/${file}`, "utf8"));
  }
  const pids = (await readdir("/proc")).filter((name) => /^\d+$/.test(name));
  return sum(await Promise.all(pids.map((pid) => figure(pid).catch(() => 0))));
}

export const residentKilobytes = (status: string): number => Number(status.match(/VmRSS:\s*(\d+)/)?.[1] ?? 0);

/** The work's time, and the peak of the resident sizes' sum while it lasts. */
export async function withPeakMemory<T>(
  folder: string,
  work: () => Promise<T>,
): Promise<{ result: T; seconds: number; peakGb: number }> {
  let peakGb = 0;
  const timer = setInterval(async () => {
    const now = (1024 * (await total(folder, "status", residentKilobytes))) / 1e9;
    peakGb = Math.max(peakGb, now);
  }, SAMPLING_MS);
  const started = performance.now();
  const result = await work().finally(() => clearInterval(timer));
  return { result, seconds: (performance.now() - started) / 1000, peakGb };
}
