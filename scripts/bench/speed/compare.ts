// Runs each workload on hopsmith and on TRL in turn.

import { mkdtempSync } from "node:fs";
import { extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { range } from "es-toolkit/math";
import type { Model } from "../../../lib/engine/model/parameters.ts";
import type { EngineSettings, Precision } from "../../../schemas/settings-engine.ts";
import type { OurJob } from "./ours/learner.ts";
import type { TrlPeer } from "./peer/peer.ts";
import {
  assertDidTheWork,
  expectedCounts,
  gigabytes,
  type OurReport,
  roundToFourDigits,
  type StepReport,
  speedUp,
  summarizeOurs,
  summarizeReports,
} from "./report.ts";
import { SideProcess } from "./side-process.ts";
import type { Figures } from "./targets.ts";
import { OPTIMIZER_SETTINGS, planStep, WORKLOADS, type WorkloadName, withRows } from "./workloads.ts";

export interface SpeedSetup {
  folder: string;
  model: Model;
  probeModel: Model;
  engine: EngineSettings;
  /** With no peer, only hopsmith is timed, at its default precision. */
  peer: TrlPeer | null;
  runs: number;
  peakGflops: number;
}

export function startOurs(name: string, parentFolder: string, job: Omit<OurJob, "folder" | "update">): SideProcess {
  const main = fileURLToPath(new URL(`ours/main${extname(import.meta.url)}`, import.meta.url));
  const folder = mkdtempSync(join(parentFolder, "ours-"));
  const command = [process.execPath, ...process.execArgv, main];
  return new SideProcess({ name, command, job: { ...job, update: OPTIMIZER_SETTINGS, folder }, folder });
}

export async function compareWorkload(name: WorkloadName, setup: SpeedSetup) {
  const { folder, model, probeModel, engine, peer, runs, peakGflops } = setup;
  const workload = WORKLOADS[name];
  const steps = range(runs).map((run) => planStep(workload, model.config.vocabSize, run));
  const warmUpOf = (rows: number) => planStep(withRows(workload, Math.max(2, rows)), model.config.vocabSize, runs);

  if (peer) console.error(`${name}: probing TRL's settings`);
  const probe = await peer?.probe(probeModel, workload, runs);
  // A warm-up of one micro-batch compiles the shapes that the timed steps have.
  const peerJob = probe && { model, settings: probe.chosen, warmUp: warmUpOf(probe.chosen.microBatch) };

  const sides: { side: SideProcess; reports: StepReport[] }[] = [];
  /** Waits for a side to warm up. Its reports are appended to the returned list as the steps run. */
  async function addSide<Report extends StepReport>(side: SideProcess): Promise<Report[]> {
    const reports: Report[] = [];
    sides.push({ side, reports });
    console.error(`${name}: warming up ${side.name}`);
    await side.reply();
    return reports;
  }
  const addOurs = (precision: Precision): Promise<OurReport[]> =>
    addSide(
      startOurs(`ours (${precision})`, folder, { model, engine: { ...engine, precision }, warmUp: warmUpOf(2), steps }),
    );

  try {
    const ourReports = await addOurs(engine.precision);
    const theirReports = peer && peerJob && (await addSide(peer.startSteps({ ...peerJob, steps })));
    const exactReports = peer && (await addOurs("exact"));
    for (const run of range(runs)) {
      for (const { side, reports } of sides) {
        const report = await side.step<StepReport>();
        assertDidTheWork(side.name, workload, report);
        reports.push(report);
        console.error(`${name}: run ${run + 1}, ${side.name}, ${report.seconds.toFixed(2)} s`);
      }
    }
    const ours = summarizeOurs(ourReports, peakGflops);
    const exact = exactReports && summarizeOurs(exactReports, peakGflops);
    const theirs = peer &&
      peerJob &&
      theirReports && {
        ...summarizeReports(theirReports),
        peakGbWithDefaultMalloc: gigabytes(await peer.peakBytesWithDefaultMalloc(peerJob)),
        ...probe,
      };
    const against = (side: typeof ours) => ({
      ...(theirs && {
        ratio: speedUp(side, theirs),
        memoryRatio: roundToFourDigits(side.peakGb / theirs.peakGbWithDefaultMalloc),
      }),
      ...side,
    });
    return { tokens: expectedCounts(workload), ours: against(ours), oursExact: exact && against(exact), theirs };
  } finally {
    await Promise.all(sides.map(({ side }) => side.close()));
  }
}

export type SpeedComparison = Awaited<ReturnType<typeof compareWorkload>>;

/** The memory ratio is that of the workload where it is highest. */
export function figuresOf(
  comparisons: Partial<Record<WorkloadName, SpeedComparison>>,
  side: "ours" | "oursExact",
): Figures {
  const figures: Figures = {};
  for (const [name, comparison] of Object.entries(comparisons) as [WorkloadName, SpeedComparison][]) {
    const { ratio, memoryRatio } = comparison[side] ?? {};
    if (ratio === undefined || memoryRatio === undefined) continue;
    figures[name] = ratio;
    figures.memoryRatio = Math.max(figures.memoryRatio ?? 0, memoryRatio);
  }
  return figures;
}
