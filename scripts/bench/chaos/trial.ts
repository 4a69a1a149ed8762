// One run of the whole DAG on the chaos cluster, in a lake of its own.

import { type ChildProcess, execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { omit } from "es-toolkit/object";
import { sha256 } from "../../../lib/engine/engine.ts";
import { summarizeRun } from "../../../lib/inspect/summary.ts";
import { type Lake, openLake } from "../../../lib/lake/lake.ts";
import { queryLake } from "../../../lib/lake/query.ts";
import { VIEWS } from "../../../lib/lake/views.ts";
import { Run } from "../../../lib/runs/run.ts";
import { WORDS_PREFIX } from "../../../lib/search/lake-index.ts";
import { stableId } from "../../../lib/util/random.ts";
import { type PendingTask, pendingWork } from "../../api/live-status.ts";
import { findWorkflow } from "../../api/workflow.ts";
import { STAND_IN_KINDS, STAND_IN_MIX } from "../data/stand-in.ts";
import { BIN, writeSettings } from "../project.ts";
import { withEmbeddedClient } from "../temporal-history.ts";
import type { ChaosCluster } from "./cluster.ts";

const ID = "chaos";
/** These record when and how often work was done, which faults are expected to change. */
const NOT_COMPARED = { views: ["runs", "calls"], columns: ["done_at", "seconds"] };

/** The stand-in model makes calls that can fail. The extractive teacher makes the multi-hop kinds, and every behaviour. */
export type Teacher = "model" | "extractive";
const EXTRACTIVE_KINDS = { chain: 1, lookup: 1, bridge: 1, comparison: 1 };

export interface TrialPlan {
  teacher: Teacher;
  seeds: number;
  steps: number;
}

function settingsOf(cluster: ChaosCluster, { teacher, seeds, steps }: TrialPlan, heartbeatSeconds?: number): object {
  const { corpus, address, modelUrl } = cluster;
  const kinds = teacher === "model" ? STAND_IN_KINDS : EXTRACTIVE_KINDS;
  return {
    corpus,
    policy: "tiny",
    temporal: { address, heartbeatSeconds },
    ...(teacher === "model" && {
      endpoints: { local: { url: modelUrl, concurrency: 8, timeoutSeconds: 4 } },
      teacher: { model: "local/stand-in" },
      mix: STAND_IN_MIX,
    }),
    tiny: { pretrainSteps: 10 },
    questions: { limit: seeds, batch: 10, kinds, testShare: 0.2 },
    rubrics: { calibrate: 2 },
    preference: { pairs: ["rules"], examples: 16, heldOut: 8, checkpointSteps: 1 },
    sft: { examples: 24, checkpointSteps: 2 },
    grpo: { epochs: 2, steps, prompts: 4, groupSize: 4, references: 2, groupsPerActivity: 2, shards: 2 },
    eval: { questions: 4, guardrails: [] },
  };
}

export class ChaosTrial {
  isOver = false;
  private command: ChildProcess | undefined;
  private ending: Promise<string | undefined> = Promise.resolve(undefined);

  private constructor(
    readonly cluster: ChaosCluster,
    readonly lake: Lake,
    readonly teacher: Teacher,
  ) {}

  /** With no `heartbeatSeconds`, the default applies. */
  static async start(cluster: ChaosCluster, plan: TrialPlan, heartbeatSeconds?: number): Promise<ChaosTrial> {
    const { bucket, endpoint } = cluster.minio;
    const lake = { url: `s3://${bucket}/${randomUUID()}`, endpoint, region: null };
    await writeSettings(cluster.folder, { ...settingsOf(cluster, plan, heartbeatSeconds), lake });
    cluster.finished.length = 0;
    cluster.model.served.clear();
    const trial = new ChaosTrial(cluster, await openLake(lake, cluster.folder), plan.teacher);
    trial.launch("run", "--id", ID);
    return trial;
  }

  private launch(...args: string[]): void {
    const { folder } = this.cluster;
    this.ending = new Promise((resolve) => {
      this.command = execFile(process.execPath, [BIN, ...args], { cwd: folder }, (error, stdout, stderr) => {
        this.isOver = error?.signal !== "SIGKILL";
        resolve(error ? `${stderr}${stdout}` : undefined);
      });
    });
  }

  /** Kills the command and resumes the run, as an operator would after losing a terminal. */
  async killAndResumeCommand(): Promise<void> {
    this.command?.kill("SIGKILL");
    await this.ending;
    if (this.isOver) return;
    this.launch("resume", ID);
    // A command exits if the lake is down as it starts, so the next fault must wait until it has attached to the run.
    await Promise.race([once(this.command?.stderr as Readable, "data"), this.ending]);
  }

  /** The activities that workers are running. */
  inProgress(): Promise<PendingTask[]> {
    return withEmbeddedClient(this.cluster.address, async (client) => {
      const workflow = await findWorkflow(client, ID);
      return workflow ? (await pendingWork(client, workflow)).filter(({ worker }) => worker !== null) : [];
    });
  }

  /** Requests that the model server has served, and whose replies are not yet in the lake. */
  async callsInFlight(): Promise<number> {
    const served = this.cluster.model.served.size;
    return Math.max(0, served - (await this.lake.store.list("calls/")).length);
  }

  /** Waits for the run to end, and returns a hash of each view's rows, of each model's weights and of the index. */
  async fingerprints(): Promise<Record<string, string>> {
    const failure = await this.ending;
    if (failure) throw new Error(`A run did not complete:\n${failure}`);
    const hashes = { ...(await summarizeRun(await Run.open(this.lake, ID))).weights };
    for (const { name } of VIEWS.filter((view) => !NOT_COMPARED.views.includes(view.name))) {
      const { rows } = await queryLake(this.lake, `FROM ${name}`);
      const texts = rows.map((row) => JSON.stringify(omit(row, NOT_COMPARED.columns)));
      hashes[`rows of ${name}`] = `${rows.length} ${stableId(texts.sort().join("\n"))}`;
    }
    // The lake is deleted with the cluster, so the likeliest cause of a mismatch is printed now.
    const dropped = await queryLake(this.lake, "FROM rejects WHERE reason = 'unavailable'");
    for (const row of dropped.rows) console.error(`  dropped: ${JSON.stringify(row)}`);
    const kinds = await queryLake(this.lake, "SELECT DISTINCT kind FROM questions ORDER BY kind");
    hashes.kinds = kinds.rows.map(({ kind }) => kind).join(" ");
    const { store } = this.lake;
    const segments = await Promise.all((await store.list(WORDS_PREFIX)).map((key) => store.get(key)));
    return { ...hashes, index: `${segments.length} ${sha256(...segments.flatMap((bytes) => bytes ?? []))}` };
  }

  async close(): Promise<void> {
    this.command?.kill("SIGKILL");
    await this.lake.close();
  }
}
