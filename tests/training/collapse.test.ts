import { mean, range } from "es-toolkit/math";
import { expect, test } from "vitest";
import { guardAgainstCollapse } from "../../activities/training/grpo-validation.ts";
import { keepBestCheckpoint, pruneCheckpoint, saveWeights } from "../../lib/backends/checkpoints.ts";
import { checkpointAt } from "../../lib/backends/fork.ts";
import { openBackend } from "../../lib/backends/open.ts";
import { summarizeRun } from "../../lib/inspect/summary.ts";
import { detectCollapse, EMPTY_TREND, updateTrend } from "../../lib/runs/collapse.ts";
import { checkpointOf, updateKey } from "../../lib/runs/outputs.ts";
import { randomStream } from "../../lib/util/random.ts";
import { GrpoSettings } from "../../schemas/settings-training.ts";
import { describeRun } from "../../scripts/cli/terminal/summary.ts";
import { newRun } from "../data/rubrics/fixtures.ts";
import { testLake } from "../lake/fixtures.ts";

const { collapse, prompts } = GrpoSettings.parse({});

/** Returns the step at which a run with these base rewards is stopped, or 0 if it never is. */
function stopOf(bases: number[]): number {
  let trend = EMPTY_TREND;
  return (
    1 +
    bases.findIndex((base) => {
      trend = updateTrend(trend, base, collapse);
      return detectCollapse(trend, prompts, collapse);
    })
  );
}

test("a run whose reward falls to 0 for 5 steps stops with that reason, and keeps its best checkpoint", async () => {
  const run = await newRun(await testLake(), [], {}, { command: "train" });
  const { store } = run.lake;
  const backend = await openBackend(run);
  const save = (key: string, step: number) =>
    run.once(key, async () => ({
      result: await saveWeights(store, `${run.id}/grpo/${step}`, Buffer.from(`after ${step}`)),
    }));
  const checkpoints = [await save("models/base", 0)];
  for (const step of range(24)) {
    await guardAgainstCollapse(run, backend, step, step < 20 ? 0.75 : 0);
    checkpoints.push(await save(updateKey("grpo", step), step + 1));
    if (step > 1) await pruneCheckpoint(run, backend, checkpoints[step - 1]);
  }
  const error = await guardAgainstCollapse(run, backend, 24, 0).catch((thrown) => thrown);
  expect(error).toMatchObject({
    name: "Collapse",
    message: expect.stringMatching(/0% over steps 21 to 25.*75%.*step 19/),
  });
  const kept = await checkpointOf(run, "grpo");
  expect(new TextDecoder().decode(await store.get(kept.weights))).toBe("after 19");
  expect(await store.list(`checkpoints/${run.id}/best/`)).toEqual([kept.weights]);
  expect(await checkpointAt(run, 19)).toEqual(kept);
  await expect(checkpointAt(run, 5)).rejects.toThrow("It has: 0, 19, 23, 24.");
  await expect(guardAgainstCollapse(run, backend, 24, 0)).rejects.toThrow(error.message);
  await run.setStatus("failed", error.message);
  expect(describeRun(await summarizeRun(run), false)).toContain(`hopsmith train --from ${run.id}@19`);
});

test("a low reward needs a longer fall, and a slow slide is caught too", () => {
  expect(stopOf([...Array(20).fill(0.25), ...Array(20).fill(0)])).toBe(30);
  expect(stopOf(range(200).map((step) => 0.8 * (1 - step / 200)))).toBeGreaterThan(150);
  expect(stopOf(Array(100).fill(0))).toBe(0);
});

test("chance seldom stops a healthy run of small batches", () => {
  const stopped = range(200).map((trial) => {
    const random = randomStream("healthy", trial);
    // Prompts differ in how hard they are, and half of them are never answered.
    const group = () => (random() < 0.5 ? 0 : mean(range(4).map(() => Number(random() < 0.7))));
    return Number(stopOf(range(500).map(() => mean(range(prompts).map(group)))) > 0);
  });
  expect(mean(stopped)).toBeLessThan(0.02);
});

test("the best checkpoint is chosen among the scores of one grader", async () => {
  const run = await newRun(await testLake(), [], {}, { command: "train" });
  const checkpoint = await saveWeights(run.lake.store, `${run.id}/grpo/2`, Buffer.from("weights"));
  const later = { step: 2, merits: [0.4], grader: "strict", checkpoint };
  const bestAfter = async (grader?: string) =>
    (await keepBestCheckpoint(run, await openBackend(run), { step: 1, merits: [0.9], grader, checkpoint }, later)).step;
  expect([await bestAfter("strict"), await bestAfter("lax"), await bestAfter()]).toEqual([1, 2, 2]);
});
