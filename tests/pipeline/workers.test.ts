// One project, whose sampling and training are left to worker processes in folders of their own.
import { cpSync, existsSync, readdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { Client, Connection } from "@temporalio/client";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { gradientShard } from "../../activities/training/update.ts";
import { TINY_FILES_KEY } from "../../lib/backends/policy.ts";
import { localEngine } from "../../lib/engine/engine.ts";
import { Run } from "../../lib/runs/run.ts";
import { finishedActivities } from "../../scripts/bench/temporal-history.ts";
import { wireDependencies } from "../../workers/wiring.ts";
import { minioForFile, onMinio, testLake } from "../lake/fixtures.ts";
import { scratchFolder } from "../support/models.ts";
import { project, QUICK, writeShortHistoryServer } from "../support/project.ts";
import { expectAgreement, stepsOf } from "./compare.ts";
import { AFTER_REFERENCES, forkRun } from "./fork-run.ts";

const minio = await minioForFile();
const home = project({
  ...QUICK,
  worker: { devices: [] },
  temporal: { heartbeatSeconds: 6, binary: "./temporal" },
  rubrics: { calibrate: 0 },
  // Steps of 7, 7 and 2 rows: the last has fewer than there are shards.
  sft: { examples: 16, batch: 7, shards: 3, warmupSteps: 0, finalRateShare: 1 },
  grpo: { steps: 2, prompts: 4, groupSize: 4, references: 1, groupsPerActivity: 2, shards: 3 },
});
const killer = fileURLToPath(new URL("./kill-on-gradient.cjs", import.meta.url));
const killerEnv = { NODE_OPTIONS: `--require ${JSON.stringify(killer)}`, TMPDIR: scratchFolder() };
const folders = [project(), project(undefined, killerEnv)];
const workers: Awaited<ReturnType<typeof home.worker>>[] = [];
let address: string;

const addWorker = async () =>
  workers.push(await folders[workers.length].worker("--queue", "cpu", "--threads", "1", "--address", address));
const openRun = async (id: string, location = {}) => Run.open(await testLake(location, home.state), id);
const shardFiles = ({ lake, id }: Run) => lake.store.list(`checkpoints/${id}/shards/`);
const activitiesNamed = async (id: string, wanted: string) =>
  (await finishedActivities(address, id)).filter(({ name }) => name === wanted);

const sets = (values: object) => Object.entries(values).flatMap(([key, value]) => ["--set", `${key}=${value}`]);

/** Repeats the GRPO steps of the run `one`. */
async function resumeFork(id: string, changes = {}) {
  const { lake, settings } = await openRun("one");
  await forkRun(lake, {
    id,
    from: "one",
    commits: [...AFTER_REFERENCES, "models/preference"],
    grpo: { ...settings.grpo, ...changes },
  });
  await home.json("resume", id);
}

async function pendingQueue(id: string) {
  const connection = await Connection.connect({ address });
  const { raw } = await new Client({ connection }).workflow.getHandle(id).describe();
  await connection.close();
  const queue = raw.pendingActivities?.[0]?.activityOptions?.taskQueue?.name;
  return queue !== "hopsmith-data" && queue;
}

beforeAll(async () => {
  await writeShortHistoryServer(join(home.folder, "temporal"));
  ({ address } = await home.json("up"));
  await addWorker();
});

test("a run waits for its device's queue, and `resume` moves it to another", async () => {
  const { stderr } = await home.run("train", "--id", "one", "--set", "engine.device=cuda", "--detach");
  expect(stderr).toContain(`hopsmith worker --queue cuda --address ${address}`);
  expect(await vi.waitUntil(() => pendingQueue("one"), { timeout: 200_000 })).toBe("hopsmith-cuda-sampling");

  await home.json("resume", "one", "--set", "engine.device=cpu");
  const onEngine = (await finishedActivities(address, "one")).filter(({ engineSeconds }) => engineSeconds > 0);
  expect(new Set(onEngine.map(({ queue, worker }) => `${queue} ${worker}`))).toEqual(
    new Set(["sampling", "training"].map((work) => `hopsmith-cpu-${work} ${workers[0].child.pid}`)),
  );
  expect(readdirSync(folders[0].state)).toEqual([".gitignore", "tensorboard"]);
});

test("each step is taken once across continue-as-new, with no empty shard, and leaves no shard's file", async () => {
  for (const name of ["planSft", "planGrpo", "beginEpoch"])
    expect((await activitiesNamed("one", name)).length).toBeGreaterThan(1);
  expect((await activitiesNamed("one", "applyShards")).map(({ args }) => args.join(" "))).toEqual([
    ...["sft 0 3", "sft 1 3", "sft 2 2"],
    ...[0, 1].map((step) => expect.stringMatching(`grpo ${step} [23]`)),
  ]);
  expect(await shardFiles(await openRun("one"))).toEqual([]);
});

test("GRPO's sharded steps agree with unsharded ones to 1e-5", async () => {
  const sharded = await openRun("one");
  await resumeFork("whole-grpo", { shards: 1 });
  expect(await activitiesNamed("whole-grpo", "gradientShard")).toEqual([]);
  await expectAgreement(sharded, await openRun("whole-grpo"), "grpo");
});

test("SFT's sharded steps agree with unsharded ones to 1e-5", async () => {
  await home.json("train", "--id", "whole-sft", ...sets({ "sft.shards": 1, "grpo.steps": 1, "grpo.prompts": 1 }));
  await expectAgreement(await openRun("one"), await openRun("whole-sft"), "sft");
});

test("a shard that ends after its step was committed deletes its own file", async () => {
  const run = await openRun("one");
  const commit = join(run.lake.location.url, "runs/one/done/grpo/shards/1/0.json");
  rmSync(commit);
  await gradientShard(wireDependencies(home.state)(localEngine()), run, "grpo", 1, 0);
  expect([existsSync(commit), await shardFiles(run)]).toEqual([true, []]);
});

test("a worker finds a policy's folder in the project, and not in its own", async () => {
  const run = await openRun("one");
  for (const [name, key] of Object.entries(await run.result<Record<string, string>>(TINY_FILES_KEY)))
    cpSync(await run.lake.store.localPath(key), join(home.folder, "mine", name));
  const { evals } = await home.json("eval", "--policy", "mine", "--set", "agent.maxTurnTokens=2");
  expect(evals).toMatchObject([{ model: "top-title" }, { model: "base", n: 4 }, { model: "base+rag", n: 4 }]);
});

describe("with a second worker", () => {
  beforeAll(() => addWorker().then(() => undefined));
  const pids = () => new Set(workers.map(({ child }) => child.pid));

  test.skipIf(!minio)(
    "on MinIO, both take rollouts and shards, and give one worker's weights bit for bit",
    async () => {
      const location = minio ? onMinio(minio) : {};
      await home.json(
        "train",
        "--id",
        "two",
        ...sets({ "lake.url": location.url, "lake.endpoint": location.endpoint }),
      );
      for (const name of ["referenceBatch", "rolloutBatch", "gradientShard"])
        expect(new Set((await activitiesNamed("two", name)).map(({ worker }) => worker)), name).toEqual(pids());
      const run = await openRun("two", location);
      for (const stage of ["sft", "grpo"])
        expect(await stepsOf(run, stage)).toEqual(await stepsOf(await openRun("one"), stage));

      expect(await shardFiles(run)).toEqual([]);
      // SFT's first checkpoint has been deleted from the lake, so no worker may keep it cached.
      for (const { state } of folders) {
        const cached = readdirSync(state, { recursive: true, encoding: "utf8" });
        expect(cached.map((path) => basename(path))).toContainEqual(expect.stringMatching(/weights\.safetensors$/));
        expect(cached.filter((path) => /two.(shards|sft.1)\b/.test(path))).toEqual([]);
      }
    },
  );

  test("SIGKILL in the middle of a step costs one shard, and changes no weight", async () => {
    folders[1].write("armed", "");
    await resumeFork("killed");
    expect(workers[1].child.signalCode).toBe("SIGKILL");
    const repeated = (await finishedActivities(address, "killed")).filter(({ attempt }) => attempt > 1);
    expect(repeated).toMatchObject([{ name: "gradientShard", attempt: 2, worker: workers[0].child.pid }]);
    expect(await stepsOf(await openRun("killed"), "grpo")).toEqual(await stepsOf(await openRun("one"), "grpo"));
  });
});

test("a worker with no address joins the folder's Temporal; SIGTERM and `down` each end a worker with 0", async () => {
  const own = await home.worker("--queue", "data,sampling", "--json");
  workers[0].child.kill("SIGTERM");
  expect((await workers[0].ended).code).toBe(0);
  await home.json("down");
  const { code, stdout } = await own.ended;
  expect([code, JSON.parse(stdout)]).toEqual([0, { address, queues: ["data", "sampling"], threads: null }]);
});
