// Times `sql`, `report` and the pages of `ui` on a long run's synthetic records, in a folder and on MinIO.

import { realpath, stat } from "node:fs/promises";
import { join } from "node:path";
import { median, sum, sumBy } from "es-toolkit/math";
import { type Lake, openLake } from "../../../lib/lake/lake.ts";
import { mapConcurrently } from "../../../lib/lake/store.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import { LakeSettings } from "../../../schemas/settings-data.ts";
import type { Benchmark, BenchmarkResult } from "../benchmark.ts";
import { timeRuns } from "../measure.ts";
import { startMinio } from "../minio.ts";
import { hopsmith, withDefaultLake, writeSettings } from "../project.ts";
import { fillLake, ROLLOUTS_PER_STEP, ROWS, RUN, STEPS } from "./fill.ts";
import { timePages, type UiFigures } from "./pages.ts";

const AGGREGATE = `SELECT step, count(*) AS n, avg(reward) AS reward, avg(tool_calls) AS calls, avg(length) AS length
  FROM rollouts WHERE run_id = '${RUN}' AND stage = 'grpo' GROUP BY step ORDER BY step`;
const TARGETS = { querySeconds: 2, reportSeconds: 15, reportMegabytes: 10, pageSeconds: 2 };
const REPEATS = 3;

/** A part that is left out has no figures. */
interface Figures extends Partial<typeof TARGETS> {
  firstQuerySeconds?: number;
  ui?: UiFigures;
  /** A first start on an S3 lake, which downloads the latest runs' files. It has no target. */
  uiDownloading?: UiFigures;
}

const medianSeconds = async (runs: number, work: () => Promise<unknown>): Promise<number> =>
  median(await timeRuns(runs, work));

async function measureCommands(project: string): Promise<Figures> {
  async function aggregate(): Promise<void> {
    const rows = await hopsmith<{ n: number }[]>(project, "sql", AGGREGATE);
    if (rows.length !== STEPS || sum(rows.map(({ n }) => n)) !== STEPS * ROLLOUTS_PER_STEP)
      throw new Error("The aggregate lost rows.");
  }
  return {
    firstQuerySeconds: await medianSeconds(1, aggregate),
    querySeconds: await medianSeconds(REPEATS, aggregate),
    reportSeconds: await medianSeconds(REPEATS, () => hopsmith(project, "report", RUN, "--out", "report.html")),
    reportMegabytes: (await stat(join(project, "report.html"))).size / 1e6,
  };
}

async function measurePages(project: string, lake: LakeSettings): Promise<Figures> {
  const uiDownloading = lake.endpoint ? await timePages(project) : undefined;
  const ui = await timePages(project);
  return { pageSeconds: Math.max(...Object.values(ui.pages).map(({ seconds }) => seconds)), ui, uiDownloading };
}

/** Each part has a project of its own, and so starts with an empty cache. */
async function measure(folder: string, lake: LakeSettings, parts: readonly string[]): Promise<Figures> {
  const figures: Figures = {};
  for (const part of parts) {
    const project = join(folder, part);
    await writeSettings(project, { lake });
    Object.assign(figures, part === "ui" ? await measurePages(project, lake) : await measureCommands(project));
  }
  return figures;
}

async function onMinio(source: Lake, folder: string, parts: readonly string[]): Promise<Figures | null> {
  const minio = await startMinio();
  if (!minio) return null;
  try {
    Object.assign(process.env, minio.env);
    const settings = LakeSettings.parse({ url: `s3://${minio.bucket}/lake`, endpoint: minio.endpoint });
    const copy = await openLake(settings, join(folder, "uploader"));
    await mapConcurrently(await source.store.list(""), async (key) =>
      copy.store.put(key, (await source.store.get(key)) ?? ""),
    );
    await copy.close();
    return await measure(join(folder, "s3"), settings, parts);
  } finally {
    await minio.stop();
  }
}

/** `s3` is null where MinIO could not be installed. */
export function lakeVerdict(folder: Figures, s3: Figures | null): BenchmarkResult {
  const names = Object.keys(TARGETS) as (keyof typeof TARGETS)[];
  const meetsTargets = (figures: Figures): boolean => names.every((name) => (figures[name] ?? 0) <= TARGETS[name]);
  return { metTargets: meetsTargets(folder) && (!s3 || meetsTargets(s3)), skipped: s3 ? [] : ["s3"] };
}

async function measureLake(scratch: string, source: Lake, parts: readonly string[]): Promise<BenchmarkResult> {
  console.error("Writing a million rollouts.");
  await fillLake(source);
  const lakeMegabytes = Math.round(sumBy(await source.store.listObjects("parts/"), ({ bytes }) => bytes) / 1e6);
  const folder = await measure(join(scratch, "folder"), LakeSettings.parse({ url: source.location.url }), parts);
  const s3 = await onMinio(source, scratch, parts);
  const rows = { rollouts: STEPS * ROLLOUTS_PER_STEP, steps: STEPS, ...ROWS };
  return { ...lakeVerdict(folder, s3), ...rows, lakeMegabytes, targets: TARGETS, folder, s3 };
}

export const lake: Benchmark = {
  summary: "A per-step aggregate, the report and each page of `ui`, on a million rollouts over 2,000 steps",
  parts: ["commands", "ui"],
  run: (_, parts) =>
    withTempDir(async (folder) => {
      // CPU time is read for the processes whose folder has this path in /proc.
      const scratch = await realpath(folder);
      return withDefaultLake(scratch, (source) => measureLake(scratch, source, parts));
    }),
};
