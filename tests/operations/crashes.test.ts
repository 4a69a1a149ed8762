// One run whose worker is killed at the worst moments, against one that is left alone.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { beforeAll, expect, test } from "vitest";
import { checkpointOf } from "../../lib/runs/outputs.ts";
import { Run } from "../../lib/runs/run.ts";
import { testLake } from "../lake/fixtures.ts";
import { project, QUICK } from "../support/project.ts";

const settings = {
  ...QUICK,
  questions: { limit: 30 },
  rubrics: { calibrate: 0 },
  preference: { pairs: [] },
  // Flat penalties make wrong answers differ in reward too, so that steps move the weights.
  reward: { penalties: "flat" },
  sft: { examples: 8, batch: 4, epochs: 2, checkpointSteps: 1, warmupSteps: 0, finalRateShare: 1 },
  grpo: { steps: 6, prompts: 3, groupSize: 4, references: 1 },
  checkpoints: { keep: 1 },
  temporal: { heartbeatSeconds: 5 },
};
const HALF_AN_UPLOAD = "checkpoints/it/grpo/5/.*-weights";
const TRIPWIRES = [
  HALF_AN_UPLOAD,
  ...[0, 1, 2, 3].map((step) => `done/sft/checkpoints/${step}`),
  "done/grpo/checkpoints/2",
];
const tripwire = fileURLToPath(new URL("./tripwire.cjs", import.meta.url));
const calm = project(settings);
const broken = project(settings, {
  NODE_OPTIONS: `--require ${JSON.stringify(tripwire)}`,
  TRIPWIRES: JSON.stringify(TRIPWIRES),
});

beforeAll(async () => {
  await Promise.all([calm, broken].map(({ json }) => json("train", "--id", "it")));
  for (const wire of TRIPWIRES.keys()) expect(existsSync(join(broken.folder, `tripped-${wire}`))).toBe(true);
});

async function both<T>(read: (run: Run) => Promise<T>): Promise<T> {
  const [expected, found] = await Promise.all(
    [calm, broken].map(async ({ state }) => read(await Run.open(await testLake({}, state), "it"))),
  );
  expect(found).toEqual(expected);
  return found;
}
const stepsOf = (stage: string) =>
  both(async ({ lake }) =>
    (await lake.records("steps"))
      .filter((row) => row.stage === stage)
      .map(({ seconds, ...row }) => row)
      .sort((a, b) => a.step - b.step),
  );

test("SFT that is killed after each of its 4 steps makes the same updates, in the same row order", async () => {
  expect((await stepsOf("sft")).map(({ step }) => step)).toEqual([1, 2, 3, 4]);
  expect((await both((run) => checkpointOf(run, "sft"))).optimizer?.updates).toBe(4);
  expect((await both((run) => run.result<string[][]>("sft/plan"))).flat()).toHaveLength(16);
});

test("3 GRPO steps, a kill and 3 more give the weights, optimizer, rollouts and references of 6", async () => {
  expect((await stepsOf("grpo")).filter(({ skipped }) => !skipped).length).toBeGreaterThan(2);
  // Each file is named by the hash of its bytes.
  expect((await both((run) => checkpointOf(run, "grpo"))).optimizer).not.toBeNull();
  const rollouts = await both(({ lake }) => lake.records("rollouts"));
  expect(rollouts.filter(({ stage }) => stage === "grpo")).toHaveLength(72);
  expect(await both((run) => run.result<unknown[]>("grpo/references/0"))).toHaveLength(8);
});

test("the only kept checkpoint survives an upload of the next that fails halfway", async () => {
  const files = readFileSync(join(broken.folder, "tripped-0"), "utf8");
  expect(files.match(/it\/grpo\/4\/.*safetensors/g)).toHaveLength(3);
  expect(await both(({ lake }) => lake.store.list("checkpoints/it/grpo/"))).toEqual(
    Array(3).fill(expect.stringContaining("/grpo/6/")),
  );
});

test("the log has each retry, with its worker and host", async () => {
  const retries = (await broken.json("logs", "it")).filter(({ event }) => event === "retry");
  expect(retries.length).toBeGreaterThanOrEqual(TRIPWIRES.length);
  expect(retries.at(-1)).toMatchObject({
    attempt: expect.any(Number),
    worker: expect.any(Number),
    host: expect.any(String),
  });
});
