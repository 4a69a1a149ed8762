// Tracks a run's steps through a kill and an outage, and reads them back with TensorBoard's reader and from a real
// MLflow server on loopback.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFile } from "node:fs/promises";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { range } from "es-toolkit/math";
import { mapValues } from "es-toolkit/object";
import getPort from "get-port";
import pRetry from "p-retry";
import { sendToMlflow } from "../../../lib/inspect/tracking/mlflow.ts";
import { writeEvents } from "../../../lib/inspect/tracking/tensorboard.ts";
import { runTracker } from "../../../lib/inspect/tracking/track.ts";
import type { Lake } from "../../../lib/lake/lake.ts";
import { readLog } from "../../../lib/runs/log.ts";
import { Run } from "../../../lib/runs/run.ts";
import { packageFile } from "../../../lib/util/release.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import { StepRow } from "../../../schemas/records.ts";
import { type Benchmark, type BenchmarkResult, missedIn } from "../benchmark.ts";
import { fixturePlan } from "../fixture-plan.ts";
import { execute, withDefaultLake } from "../project.ts";
import { ensureVirtualEnv } from "../python.ts";

const HOST = "127.0.0.1";
const [SFT_STEPS, GRPO_STEPS] = [400, 6];
/** MLflow would otherwise report its use, fetch a catalogue of models, and start job workers. */
const QUIET_MLFLOW = {
  MLFLOW_DISABLE_TELEMETRY: "true",
  MLFLOW_MODEL_CATALOG_URI: "",
  MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false",
};

/** A value that float32, which event files hold, has exactly. */
const valueAt = (step: number): number => Math.fround(Math.sin(step));
const curve = (steps: number, valueOfStep = valueAt): number[][] =>
  range(1, steps + 1).map((step) => [step, valueOfStep(step)]);

const EXPECTED = {
  "sft/loss": curve(SFT_STEPS),
  "sft/learning_rate": curve(SFT_STEPS, () => 0.5),
  "sft/tokens": curve(SFT_STEPS, (step) => step),
  "grpo/loss": curve(GRPO_STEPS),
  "grpo/learning_rate": curve(GRPO_STEPS, () => 0.5),
  "grpo/tokens": curve(GRPO_STEPS, (step) => step),
  "grpo/accuracy": curve(GRPO_STEPS, () => 0.25),
};

async function commitSteps(run: Run, stage: StepRow["stage"], steps: readonly number[]): Promise<void> {
  const rows = steps.map((step) =>
    StepRow.parse({
      ...mapValues(StepRow.shape, () => null),
      ...{ run_id: run.id, stage, step, loss: valueAt(step), learning_rate: 0.5, tokens: step },
      ...{ skipped: false, weights_sha256: "", question_base: stage === "grpo" ? 0.25 : null },
    }),
  );
  await run.once(`${stage}/${steps[0]}`, async () => ({ result: true, records: { steps: rows } }));
}

async function withMlflow<T>(python: string, folder: string, port: number, use: () => Promise<T>): Promise<T> {
  const flags = ["--host", HOST, "--port", `${port}`, "--workers", "1", "--backend-store-uri", "sqlite:///mlflow.db"];
  const env = { ...process.env, ...QUIET_MLFLOW };
  // The server runs in a child of this process, so the whole group is stopped.
  const server = spawn(python, ["-m", "mlflow", "server", ...flags], {
    cwd: folder,
    env,
    detached: true,
    stdio: ["ignore", 2, 2],
  });
  const exited = once(server, "exit");
  try {
    await pRetry(() => fetch(`http://${HOST}:${port}/health`), {
      retries: 180,
      factor: 1,
      shouldRetry: () => server.exitCode === null,
    });
    return await use();
  } finally {
    if (server.exitCode === null) process.kill(-Number(server.pid), "SIGTERM");
    await exited;
  }
}

async function measure(python: string, folder: string, lake: Lake): Promise<BenchmarkResult> {
  const port = await getPort({ host: HOST });
  const tracking = { mlflow: `http://${HOST}:${port}`, experiment: "hopsmith" };
  const run = (await Run.create(lake, fixturePlan({ id: "tracked", settings: { seed: 7, tracking } }))) as Run;
  await run.setStatus("running");
  await commitSteps(run, "sft", range(1, SFT_STEPS + 1));
  await runTracker(folder)(run);
  const outages = (await readLog(run)).filter(({ event }) => event === "error").length;
  const events = (await writeEvents(run, folder)) as string;
  await appendFile(events, "half of a killed worker's record");
  const read = await withMlflow(python, folder, port, async () => {
    for (const step of range(1, GRPO_STEPS + 1)) {
      await commitSteps(run, "grpo", [step]);
      if (step === GRPO_STEPS) await run.setStatus("completed");
      // Every other step's worker dies between its commit and the trackers.
      if (step % 2 === 0) await runTracker(folder)(run);
    }
    const readBack = async (): Promise<Record<string, unknown>> => {
      const script = [packageFile("scripts/bench/trackers/read.py"), dirname(events), tracking.mlflow];
      return JSON.parse((await execute(python, script, { env: { ...process.env, ...QUIET_MLFLOW } })).stdout);
    };
    const live = await readBack();
    await sendToMlflow(run, tracking, true);
    return { live, resent: await readBack() };
  });
  const missed = missedIn("trackers", {
    tensorboard: isDeepStrictEqual(read.live.tensorboard, EXPECTED),
    mlflow: isDeepStrictEqual(read.live.mlflow, EXPECTED),
    mlflowRun: isDeepStrictEqual(read.live.run, { count: 1, name: run.id, status: "FINISHED", seed: "7" }),
    resendingChangesNothing: isDeepStrictEqual(read.resent, read.live),
    outageLogged: outages === 1,
  });
  return { metTargets: missed.length === 0, missed, points: Object.values(EXPECTED).flat().length };
}

export const trackers: Benchmark = {
  summary: "A run's curves as TensorBoard's reader and a real MLflow server return them, after a kill and an outage",
  run() {
    const python = ensureVirtualEnv("trackers");
    return withTempDir((folder) => withDefaultLake(folder, (lake) => measure(python, folder, lake)));
  },
};
