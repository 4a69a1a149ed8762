// Strikes whole runs on the real server with seeded faults, and compares their steps with an undisturbed run's.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { countBy, zip } from "es-toolkit/array";
import { range } from "es-toolkit/math";
import { fetchWithoutTimeout } from "../../../lib/clients/calls/http.ts";
import { pickRandom, randomStream, seededShuffle } from "../../../lib/util/random.ts";
import { findDaemon } from "../../../workers/embedded/daemon.ts";
import { WORKER } from "../../../workers/embedded/services.ts";
import type { PartResult } from "../benchmark.ts";
import { inScratchProject } from "../project.ts";
import { dagTargets, randomModelSettings, runDag, type Step, type WholeRun } from "./dag.ts";
import { type Intercept, type Relayed, withGateway } from "./gateway.ts";
import type { SkyRl } from "./skyrl.ts";

const DISTURBED_RUNS = 2;
const KINDS = ["workerKilled", "workerKilled", "replyLost", "replyLost", "serverRestarted", "sessionExpired"] as const;
const LOST_ROUTES = ["forward_backward", "optim_step", "save_weights", "retrieve_future"];
const TARGET_FAULTS = 10;
/** The server batches whatever has arrived, so padding, and with it rounding, differs between runs. */
const TOLERANCE = 1e-4;

interface Fault {
  kind: (typeof KINDS)[number];
  /** It strikes the first request to the route once this many states have been saved. */
  saves: number;
  route: string;
}

interface Trial extends WholeRun {
  struck: Fault[];
  /** The counts of saved states at which a training step was taken. */
  stepsAt: number[];
}

/** The probes' and the flush's steps come before any state is saved, or have no learning rate. */
const isTrainingStep = ({ route, body }: Relayed): boolean =>
  route === "optim_step" && JSON.parse(body.toString()).adam_params.learning_rate > 0;

async function untilUnloaded({ url }: SkyRl, { body }: Relayed): Promise<void> {
  const init = { method: "POST", headers: { "content-type": "application/json" }, body };
  const status = async (): Promise<string> =>
    ((await (await fetchWithoutTimeout(`${url}/api/v1/get_info`, init)).json()) as { status: string }).status;
  while ((await status()) !== "unloaded") await sleep(500);
}

/** Every fault but a lost reply strikes after a gradient has reached the server, and before its update does. */
function runTrial(server: SkyRl, faults: readonly Fault[]): Promise<Trial> {
  return inScratchProject(async (folder) => {
    const [struck, stepsAt] = [[] as Fault[], new Set<number>()];
    let [saves, isStriking, losesHeartbeats] = [0, false, false];

    async function strike({ kind }: Fault, request: Relayed): ReturnType<Intercept> {
      if (kind === "replyLost") return "reply";
      if (kind === "sessionExpired") {
        losesHeartbeats = true;
        await untilUnloaded(server, request);
        losesHeartbeats = false;
        return undefined;
      }
      if (kind === "serverRestarted") await server.kill().then(() => server.start());
      else process.kill(Number((await findDaemon(join(folder, ".hopsmith"), WORKER))?.pid), "SIGKILL");
      return "request";
    }

    const intercept: Intercept = async (request) => {
      if (request.route === "session_heartbeat") return losesHeartbeats ? "request" : undefined;
      const fault = faults[struck.length];
      const isDue = fault && saves >= fault.saves && request.route === fault.route && !isStriking;
      if (saves > 0 && isTrainingStep(request)) stepsAt.add(saves);
      if (request.route === "save_weights") saves++;
      if (!isDue || (request.route === "optim_step" && !isTrainingStep(request))) return undefined;
      console.error(`Striking with ${JSON.stringify(fault)}`);
      isStriking = true;
      const lost = await strike(fault, request);
      struck.push(fault);
      isStriking = false;
      return lost;
    };
    const run = await withGateway(server.url, intercept, (url) => runDag(folder, randomModelSettings(server, url)));
    return { ...run, struck, stepsAt: [...stepsAt] };
  });
}

function faultsOf(seed: number, stepsAt: readonly number[]): Fault[] {
  const random = randomStream("faults", seed);
  const moments = seededShuffle(stepsAt, "moments", seed)
    .slice(0, KINDS.length)
    .sort((a, b) => a - b);
  return zip(seededShuffle(KINDS, "kinds", seed), moments).map(([kind, saves]) => ({
    kind,
    saves,
    route: kind === "replyLost" ? pickRandom(LOST_ROUTES, random) : "optim_step",
  }));
}

/** The larger of the relative differences in loss and in gradient norm, or infinity for steps that are not the same. */
function gapBetween(expected?: Step, actual?: Step): number {
  const sameWork = (["stage", "step", "tokens", "skipped"] as const).every((key) => expected?.[key] === actual?.[key]);
  if (!sameWork) return Infinity;
  const gaps = (["loss", "grad_norm"] as const).map((key) => {
    const [a, b] = [Number(expected?.[key]), Number(actual?.[key])];
    // GRPO's loss is near 0, as a group's advantages sum to 0.
    return Math.abs(a - b) / Math.max(Math.abs(a), 0.1);
  });
  return Math.max(...gaps);
}

export async function measureFaults(server: SkyRl): Promise<PartResult> {
  const undisturbed = await runTrial(server, []);
  const trials: Trial[] = [];
  for (const seed of range(DISTURBED_RUNS)) trials.push(await runTrial(server, faultsOf(seed, undisturbed.stepsAt)));
  const struck = trials.flatMap((trial) => trial.struck);
  const gaps = trials.flatMap(({ steps }) => zip(undisturbed.steps, steps).map((pair) => gapBetween(...pair)));
  const mismatches = gaps.filter((gap) => !(gap <= TOLERANCE)).length;
  return {
    figures: { kinds: countBy(struck, ({ kind }) => kind), comparedSteps: gaps.length, largestGap: Math.max(...gaps) },
    headline: { faults: struck.length, mismatches },
    targets: {
      completed: [undisturbed, ...trials].every((trial) => Object.values(dagTargets(trial)).every(Boolean)),
      faults: struck.length >= TARGET_FAULTS && KINDS.every((kind) => struck.some((fault) => fault.kind === kind)),
      mismatches: mismatches === 0,
    },
  };
}
