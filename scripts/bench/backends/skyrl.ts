// Installs SkyRL, and runs its JAX back end on loopback.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import getPort from "get-port";
import { onExit } from "signal-exit";
import { userCacheDirectory } from "../../../lib/util/cache.ts";
import { condaPrefix } from "../../../lib/util/conda.ts";
import { stableId } from "../../../lib/util/random.ts";
import { packageFile } from "../../../lib/util/release.ts";
import { tempDirOwnedBy } from "../../../lib/util/temp-dir.ts";
import { runPython } from "../python.ts";

const HOST = "127.0.0.1";
/** SkyRL imports PyTorch, whose build on PyPI brings gigabytes of CUDA. */
const CONDA_PACKAGES = ["python=3.12", "pytorch-cpu=2.13.0", "nomkl", "uv"];
/** The health route answers long before the engine has loaded the model. */
const READY = "Starting background engine...";

export interface SkyRlOptions {
  /** The folder of the base model, which is also its name on the server. */
  model: string;
  rank: number;
  /** Every product is computed for every slot on a CPU, so spare slots cost time. */
  slots: number;
  samplingBatch: number;
  sessionSeconds?: number;
  /** For a model so small that compiling costs more than running. */
  compilesQuickly?: boolean;
}

/** Returns the folder of the environment's programs. */
export async function installSkyRl(): Promise<string> {
  const prefix = await condaPrefix(CONDA_PACKAGES);
  if (!prefix) throw new Error("SkyRL's Python comes from conda-forge. Put micromamba, mamba or conda on PATH.");
  const requirements = packageFile("scripts/bench/backends/requirements.txt");
  const [bin, complete] = [join(prefix, "bin"), join(prefix, `skyrl-${stableId(readFileSync(requirements, "utf8"))}`)];
  if (!existsSync(complete)) {
    runPython(join(bin, "uv"), ["pip", "install", "--quiet", "--python", join(bin, "python"), "-r", requirements]);
    writeFileSync(complete, "");
  }
  return bin;
}

export const PYTHON_ENV = {
  ...{ HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1", TINKER_TELEMETRY: "0" },
  // Without cached bytecode, each start spends most of a minute on imports.
  PYTHONDONTWRITEBYTECODE: "",
};

export class SkyRl {
  private child?: ChildProcess;
  private readonly folder = tempDirOwnedBy(this);

  constructor(
    readonly options: SkyRlOptions,
    private readonly port: number,
  ) {}

  get url(): string {
    return `http://${HOST}:${this.port}`;
  }

  /** A later start finds the database and the checkpoints of the earlier one. */
  async start(): Promise<void> {
    const { model, rank, slots, samplingBatch, sessionSeconds = 300, compilesQuickly = false } = this.options;
    const [bin, { path: folder }] = [await installSkyRl(), await this.folder];
    const config = {
      // Slot 0 is the base model's.
      max_lora_adapters: slots + 1,
      max_lora_rank: rank,
      // JAX compiles each shape. With one row at a time, only the length varies.
      train_micro_batch_size: 1,
      sample_max_num_sequences: samplingBatch,
      loss_chunk_size: 0,
    };
    const flags = {
      ...{ host: HOST, port: this.port, backend: "jax", "base-model": model, "backend-config": JSON.stringify(config) },
      "checkpoints-base": join(folder, "checkpoints"),
      "database-url": `sqlite:///${join(folder, "tinker.db")}`,
      ...{ "session-timeout-sec": sessionSeconds, "session-cleanup-interval-sec": 1 },
    };
    const env = {
      ...{ ...process.env, ...PYTHON_ENV, PATH: `${bin}${delimiter}${process.env.PATH}`, COLUMNS: "300" },
      JAX_PLATFORMS: "cpu",
      JAX_DISABLE_MOST_OPTIMIZATIONS: String(compilesQuickly),
      JAX_COMPILATION_CACHE_DIR: join(userCacheDirectory(), "jax"),
      JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS: "0",
    };
    // The server starts its engine with the flags of its parent, which must be `uv run`.
    const command = ["run", "--no-project", "--offline", "--python", join(bin, "python"), "-m", "skyrl.tinker.api"];
    command.push(...Object.entries(flags).flatMap(([flag, value]) => [`--${flag}`, String(value)]));
    const logFile = process.env.HOPSMITH_BENCH_SKYRL_LOG ?? join(folder, "server.log");
    const log = openSync(logFile, "w");
    const child = spawn(join(bin, "uv"), command, { cwd: folder, env, detached: true, stdio: ["ignore", log, log] });
    closeSync(log);
    this.child = child;
    const forget = onExit(() => void this.kill());
    child.once("exit", forget);
    while (!readFileSync(logFile, "utf8").includes(READY)) {
      if (child.exitCode !== null)
        throw new Error(`SkyRL did not start:\n${readFileSync(logFile, "utf8").slice(-3000)}`);
      await sleep(200);
    }
  }

  /** Ends the server and its engine with no warning. */
  async kill(): Promise<void> {
    const { child } = this;
    this.child = undefined;
    if (!child?.pid || child.exitCode !== null) return;
    process.kill(-child.pid, "SIGKILL");
    await once(child, "exit");
  }

  async stop(): Promise<void> {
    await this.kill();
    (await this.folder).remove();
  }
}

export async function startSkyRl(options: SkyRlOptions): Promise<SkyRl> {
  const server = new SkyRl(options, await getPort({ host: HOST }));
  await server.start();
  return server;
}
