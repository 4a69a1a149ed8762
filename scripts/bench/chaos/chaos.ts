// Injects seeded faults into whole runs, and compares each with an undisturbed run.

import { setTimeout as sleep } from "node:timers/promises";
import { countBy, takeWhile } from "es-toolkit/array";
import { range, sumBy } from "es-toolkit/math";
import { WORDS_PREFIX } from "../../../lib/search/lake-index.ts";
import { randomStream, seededShuffle } from "../../../lib/util/random.ts";
import { findDaemon } from "../../../workers/embedded/daemon.ts";
import { ensureTemporal } from "../../../workers/embedded/temporal.ts";
import type { PendingTask } from "../../api/live-status.ts";
import type { Benchmark, BenchmarkResult } from "../benchmark.ts";
import { type ChaosCluster, type FailureMode, type WorkerProcess, withChaosCluster } from "./cluster.ts";
import { ChaosTrial, type Teacher, type TrialPlan } from "./trial.ts";

const FULL = { teachers: ["model", "extractive"] as Teacher[], seeds: 80, steps: 6, minFaults: 100, rounds: 2 };
const SHORT = { teachers: ["model"] as Teacher[], seeds: 20, steps: 2, minFaults: 1, rounds: 1 };
/** The shortest heartbeat timeout that the settings allow, so that more faults fit in the time. */
const HEARTBEAT_SECONDS = 5;
const RESTARTS = 3;
const MAX_RECOVERY_SECONDS = 30;

/** A fault is injected, lasts a while, and is then fixed as an operator or a supervisor would fix it. */
interface Fault {
  /** The phase in which the fault can do harm: model calls, engine work, or either. */
  during: "calls" | "engine" | "either";
  /**
   * `share`, from 0 to 1, sets the duration. Returns the number of model calls whose replies were not yet stored, which
   * the fault may cause to be repeated, or undefined if the fault hit no work and so does not count.
   */
  inject(trial: ChaosTrial, share: number): Promise<number | undefined>;
}

const HARMLESS = 0;
const KILL_INDEXER = "kill indexer";

async function waitUntil(trial: ChaosTrial, condition: () => boolean | Promise<boolean>): Promise<boolean> {
  while (!trial.isOver && !(await condition())) await sleep(25);
  return !trial.isOver;
}

const isOnEngine = ({ queue }: PendingTask): boolean => queue.includes("cpu");

/** Waits for a worker that is running an activity. */
async function waitForBusyWorker(
  trial: ChaosTrial,
  isWanted: (task: PendingTask) => boolean = () => true,
): Promise<WorkerProcess | undefined> {
  let found: WorkerProcess | undefined;
  await waitUntil(trial, async () => {
    const tasks = (await trial.inProgress()).filter(isWanted);
    found = trial.cluster.workers.find(({ pid }) => tasks.some(({ worker }) => worker?.startsWith(`${pid}@`)));
    return found !== undefined;
  });
  return found;
}

const sleepBetween = (minSeconds: number, maxSeconds: number, share: number): Promise<void> =>
  sleep(1000 * (minSeconds + share * (maxSeconds - minSeconds)));

function modelFault(mode: FailureMode, maxSeconds: number): Fault {
  return {
    during: "calls",
    async inject(trial, share) {
      const { model } = trial.cluster;
      const before = model.failedRequests;
      model.failureMode = mode;
      await waitUntil(trial, () => model.failedRequests > before);
      await sleepBetween(0.2, maxSeconds, share);
      model.failureMode = undefined;
      return model.failedRequests > before ? HARMLESS : undefined;
    },
  };
}

const FAULTS: Record<string, Fault> = {
  "kill worker": {
    during: "either",
    async inject(trial) {
      const worker = await waitForBusyWorker(trial);
      if (!worker) return undefined;
      await worker.kill();
      const callsInFlight = await trial.callsInFlight();
      await worker.start();
      return callsInFlight;
    },
  },
  "kill engine": {
    during: "engine",
    inject: async (trial) =>
      (await (await waitForBusyWorker(trial, isOnEngine))?.killEngine()) ? HARMLESS : undefined,
  },
  "kill Temporal": {
    during: "either",
    async inject(trial, share) {
      const { temporalFolder } = trial.cluster;
      process.kill(Number((await findDaemon(temporalFolder, "temporal"))?.pid), "SIGKILL");
      await sleepBetween(0.5, 6, share);
      await ensureTemporal(temporalFolder, { binary: null });
      // Count after the restart, which is when Temporal times out the activities that missed their heartbeats.
      return trial.callsInFlight();
    },
  },
  "kill command": {
    during: "either",
    async inject(trial) {
      await trial.killAndResumeCommand();
      return HARMLESS;
    },
  },
  "MinIO away": {
    during: "either",
    async inject({ cluster: { minio } }, share) {
      await minio.kill();
      await sleepBetween(1, 10, share);
      await minio.restart();
      return HARMLESS;
    },
  },
  "freeze worker": {
    during: "either",
    async inject(trial, share) {
      const worker = await waitForBusyWorker(trial);
      if (!worker) return undefined;
      worker.signal("SIGSTOP");
      const callsInFlight = await trial.callsInFlight();
      await sleepBetween(6, 10, share);
      worker.signal("SIGCONT");
      return callsInFlight;
    },
  },
  "429s": modelFault(429, 3),
  "500s": modelFault(500, 6),
  hangs: modelFault("hang", 2),
};

/** How far a run has got, in each of its two phases. */
type PhaseProgress = Record<"data" | "engine", number>;

/** The data phase is counted in model calls or, with no model, in the activities before the engine's first. */
function progressOf({ cluster: { model, finished }, teacher }: ChaosTrial): PhaseProgress {
  const onEngine = finished.map(({ queue }) => queue?.includes("cpu"));
  return {
    data: teacher === "model" ? model.served.size : takeWhile(onEngine, (isOn) => !isOn).length,
    engine: onEngine.filter(Boolean).length,
  };
}

interface Outcome {
  teacher: Teacher;
  fingerprints: Record<string, string>;
  progress: PhaseProgress;
  repeatedCalls: number;
}

async function runTrial<T>(
  cluster: ChaosCluster,
  plan: TrialPlan,
  heartbeat: number | undefined,
  inject: (trial: ChaosTrial) => Promise<T>,
): Promise<Outcome & { result: T }> {
  const trial = await ChaosTrial.start(cluster, plan, heartbeat);
  try {
    const result = await inject(trial);
    const fingerprints = await trial.fingerprints();
    return {
      result,
      teacher: plan.teacher,
      fingerprints,
      progress: progressOf(trial),
      repeatedCalls: cluster.model.repeats,
    };
  } finally {
    await trial.close();
  }
}

interface Injection {
  name: string;
  callsInFlight: number;
}

/** The first batch of questions builds the index, so a kill after the index is stored is an ordinary one. */
async function killIndexer(trial: ChaosTrial): Promise<Injection[]> {
  const worker = await waitForBusyWorker(trial, ({ activity }) => activity === "synthesizeBatch");
  if (!worker) return [];
  await worker.kill();
  const isIndexed = (await trial.lake.store.list(WORDS_PREFIX)).length > 0;
  const callsInFlight = await trial.callsInFlight();
  await worker.start();
  return [{ name: isIndexed ? "kill worker" : KILL_INDEXER, callsInFlight }];
}

/** Injects each kind of fault `rounds` times, at seeded points early enough in a phase to hit some work. */
async function injectFaults(
  trial: ChaosTrial,
  total: PhaseProgress,
  rounds: number,
  seed: number,
): Promise<Injection[]> {
  const random = randomStream("chaos", seed);
  const possible = Object.keys(FAULTS).filter((name) => trial.teacher === "model" || FAULTS[name].during !== "calls");
  const names = range(rounds).flatMap(() => possible);
  const planned = seededShuffle(names, "chaos", seed).map((name) => {
    const { during } = FAULTS[name];
    const phase: keyof PhaseProgress =
      during === "calls" || (during === "either" && random() < 0.4) ? "data" : "engine";
    return { name, phase, at: 1 + Math.floor(0.6 * random() * total[phase]), share: random() };
  });
  const injected = await killIndexer(trial);
  for (const { name, phase, at, share } of planned.sort((a, b) => a.phase.localeCompare(b.phase) || a.at - b.at)) {
    const isTooLate = (): boolean => FAULTS[name].during === "calls" && progressOf(trial).data >= total.data;
    if (!(await waitUntil(trial, () => progressOf(trial)[phase] >= at)) || isTooLate()) continue;
    console.error(`  ${name}, at ${progressOf(trial)[phase]} of ${total[phase]} in ${phase}`);
    const callsInFlight = await FAULTS[name].inject(trial, share);
    if (callsInFlight !== undefined) injected.push({ name, callsInFlight });
  }
  return injected;
}

/** Times a lone worker's recoveries, from its restart to the end of the activity that it was killed in. */
async function timeRecoveries(trial: ChaosTrial): Promise<number[]> {
  const { workers, finished } = trial.cluster;
  const seconds: number[] = [];
  while (seconds.length < RESTARTS && (await waitForBusyWorker(trial, isOnEngine))) {
    await workers[0].kill();
    const [before, restartedAt] = [finished.length, performance.now()];
    await workers[0].start();
    // The kill may fall between two activities, in which case a few more finished activities show recovery.
    const recovered = (): boolean =>
      finished.slice(before).some(({ attempt }, index) => Number(attempt) > 1 || index > 4);
    if (await waitUntil(trial, recovered)) seconds.push(Math.round((performance.now() - restartedAt) / 100) / 10);
  }
  return seconds;
}

async function measureChaos(cluster: ChaosCluster, isShort: boolean): Promise<BenchmarkResult> {
  const { teachers, minFaults, rounds, ...size } = isShort ? SHORT : FULL;
  const plans = teachers.map((teacher) => ({ teacher, ...size }));
  const baselines: Outcome[] = [];
  for (const plan of plans) baselines.push(await runTrial(cluster, plan, HEARTBEAT_SECONDS, async () => undefined));
  const [outcomes, injected]: [Outcome[], Injection[]] = [[], []];
  const baselineOf = (teacher: Teacher): Outcome => baselines[teachers.indexOf(teacher)];
  function differingIn({ teacher, fingerprints }: Outcome): string[] {
    const expected = baselineOf(teacher).fingerprints;
    return Object.keys(expected).filter((name) => fingerprints[name] !== expected[name]);
  }
  for (let seed = 0; injected.length < minFaults; seed++) {
    const plan = plans[seed % plans.length];
    console.error(`Seed ${seed}, with the ${plan.teacher} teacher, after ${injected.length} faults:`);
    const outcome = await runTrial(cluster, plan, HEARTBEAT_SECONDS, (trial) =>
      injectFaults(trial, baselineOf(plan.teacher).progress, rounds, seed),
    );
    console.error(`  differs in: ${differingIn(outcome).join(", ") || "nothing"}`);
    outcomes.push(outcome);
    injected.push(...outcome.result);
  }
  const repeatedCalls = sumBy(outcomes, (outcome) => outcome.repeatedCalls);
  let recoverySeconds: number[] = [];
  if (!isShort) {
    await cluster.workers[1].kill();
    const alone = await runTrial(cluster, plans[0], undefined, timeRecoveries);
    outcomes.push(alone);
    recoverySeconds = alone.result;
  }
  const differing = outcomes.flatMap(differingIn);
  const callsInFlight = sumBy(injected, (fault) => fault.callsInFlight);
  return {
    metTargets:
      differing.length === 0 &&
      repeatedCalls <= callsInFlight &&
      (isShort || recoverySeconds.length === RESTARTS) &&
      recoverySeconds.every((seconds) => seconds <= MAX_RECOVERY_SECONDS),
    runs: outcomes.length,
    faults: injected.length,
    byKind: countBy(injected, ({ name }) => name),
    mismatches: differing.length,
    differing,
    compared: Object.fromEntries(baselines.map(({ teacher, fingerprints }) => [teacher, fingerprints])),
    callsARun: baselineOf("model").progress.data,
    repeatedCalls,
    repeatedUndisturbed: baselineOf("model").repeatedCalls,
    callsInFlight,
    recoverySeconds,
  };
}

export const chaos: Benchmark = {
  summary: "the whole DAG on two workers and MinIO under seeded faults, against an undisturbed run; Linux only",
  shortcuts: { "--short": "full-size runs and recovery times" },
  run: (flags) => withChaosCluster((cluster) => measureChaos(cluster, flags.includes("--short"))),
};
