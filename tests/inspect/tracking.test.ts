// What a run shows of its steps. `npm run bench -- trackers` reads them back with TensorBoard and a real MLflow server.
import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { mapValues } from "es-toolkit/object";
import { expect, onTestFinished, test, vi } from "vitest";
import { summarizeRun } from "../../lib/inspect/summary.ts";
import { writeEvents } from "../../lib/inspect/tracking/tensorboard.ts";
import { runTracker } from "../../lib/inspect/tracking/track.ts";
import { readLog } from "../../lib/runs/log.ts";
import { updateKey, updatesKey } from "../../lib/runs/outputs.ts";
import { runDisplay, startProgress } from "../../lib/runs/progress.ts";
import { Run } from "../../lib/runs/run.ts";
import { withSeconds } from "../../lib/runs/steps.ts";
import { StepRow } from "../../schemas/records.ts";
import { fixturePlan } from "../../scripts/bench/fixture-plan.ts";
import { describeRun } from "../../scripts/cli/terminal/summary.ts";
import { scratchFolder, testLake } from "../lake/fixtures.ts";

async function newRun(settings = {}) {
  const run = (await Run.create(await testLake(), fixturePlan({ id: "it", stages: ["grpo"], settings }))) as Run;
  await run.setStatus("running");
  await startProgress(run, { label: "grpo", unit: "steps", total: 9, each: 1, commits: updatesKey("grpo") });
  const columns = { run_id: "it", stage: "grpo", learning_rate: 1, skipped: false, tokens: 9, weights_sha256: "" };
  const metrics = { loss: -0.0123, reward: 0.4, question_base: 0.5, cut_off: 0.25 };
  const takeStep = (step: number) =>
    run.once(updateKey("grpo", step - 1), async () => {
      const row = StepRow.parse({ ...mapValues(StepRow.shape, () => null), ...columns, ...metrics, step });
      return { result: { weights: `it/grpo/${step}/w` }, records: { steps: await withSeconds(run, [row]) } };
    });
  return { run, takeStep };
}

test("the progress line and status give the last step's metrics, and a step has the time since the one before", async () => {
  const { run, takeStep } = await newRun();
  vi.setSystemTime(Date.now());
  onTestFinished(() => void vi.useRealTimers());
  await takeStep(1);
  vi.setSystemTime(Date.now() + 2500);
  await takeStep(2);
  expect((await run.lake.records("steps")).find(({ step }) => step === 2)?.seconds).toBe(2.5);
  const log = vi.fn();
  await runDisplay(run, { log })();
  const metrics = "loss -0.012, reward 0.40, accuracy 50%, cut off 25%";
  expect(log.mock.calls).toEqual([[expect.stringMatching(new RegExp(`^grpo: 2/9 steps, .*left, ${metrics}$`))]]);
  expect(describeRun(await summarizeRun(run), true)).toContain(`grpo step 2: ${metrics}`);
});

test("an event file whose writer was killed ends up as one that was written in one go", async () => {
  const [{ run, takeStep }, folder] = [await newRun(), scratchFolder()];
  expect(await writeEvents(run, folder)).toBeNull();
  await takeStep(1);
  const file = (await writeEvents(run, folder)) as string;
  const first = readFileSync(file);
  // Every TensorBoard file opens with this length and checksum.
  expect(first.toString("hex", 0, 12)).toBe("1800000000000000a37f4b22");
  appendFileSync(file, "half a record");
  for (const step of [2, 3]) await takeStep(step);
  const resumed = readFileSync((await writeEvents(run, folder)) as string);
  expect(resumed.toString("latin1").match(/grpo\/accuracy/g)).toHaveLength(3);
  rmSync(file);
  expect(readFileSync((await writeEvents(run, folder)) as string)).toEqual(resumed);
});

test("an MLflow server that fails is logged once and left alone, and is tried again when the run ends", async () => {
  const answer = vi.fn((_, response) => response.writeHead(503).end());
  const server = createServer(answer).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await vi.waitUntil(() => server.listening);
  const { run, takeStep } = await newRun({
    tracking: { mlflow: `http://127.0.0.1:${(server.address() as AddressInfo).port}` },
  });
  const track = runTracker(scratchFolder());
  for (const step of [1, 2]) await takeStep(step).then(() => track(run));
  const errors = (await readLog(run)).filter(({ event }) => event === "error");
  expect(errors).toMatchObject([{ message: expect.stringMatching(/answered 503.*hopsmith track it/) }]);
  await run.setStatus("completed");
  await track(run);
  expect(answer).toHaveBeenCalledTimes(2);
});
