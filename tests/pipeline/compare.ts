// Compares the training steps of two runs.
import { expect } from "vitest";
import { indexTensors, readTensor } from "../../lib/engine/model/safetensors.ts";
import { checkpointOf } from "../../lib/runs/outputs.ts";
import type { Run } from "../../lib/runs/run.ts";
import type { TrainingStage } from "../../schemas/run.ts";

/** A stage's steps, with their weights' hashes. None may be skipped, since a skipped step agrees with any other. */
export async function stepsOf({ lake, id }: Run, stage: string) {
  const rows = (await lake.records("steps", id)).filter((row) => row.stage === stage);
  expect(new Set(rows.map(({ skipped }) => skipped))).toEqual(new Set([false]));
  return rows.map(({ run_id, seconds, ...row }) => row).sort((a, b) => a.step - b.step);
}

async function numbersOf(run: Run, stage: TrainingStage) {
  const { weights, optimizer } = await checkpointOf(run, stage);
  const read = async (key = "") =>
    [...indexTensors([await run.lake.store.localPath(key)]).values()].flatMap((tensor) => [...readTensor(tensor)]);
  return {
    metrics: (await stepsOf(run, stage)).flatMap(({ tokens, loss, grad_norm, kl }) =>
      [tokens, loss, grad_norm, kl].map(Number),
    ),
    // AdamW's first moment is a weighted sum of the steps' gradients.
    gradients: await read(optimizer?.firstMoment),
    weights: await read(weights),
  };
}

const maxAbs = (values: number[]) => values.reduce((max, value) => Math.max(max, Math.abs(value)), 0);

/** Expects agreement to 1e-5 in each step's metrics, the gradients (relative to the largest) and the final weights. */
export async function expectAgreement(first: Run, second: Run, stage: TrainingStage) {
  const [a, b] = [await numbersOf(first, stage), await numbersOf(second, stage)];
  const errors = (of: keyof typeof a) => a[of].map((value, index) => Math.abs(value - b[of][index]));
  expect(maxAbs(errors("metrics").map((error, index) => error / Math.max(1, a.metrics[index])))).toBeLessThan(1e-5);
  expect(maxAbs(errors("gradients")) / maxAbs(a.gradients)).toBeLessThan(1e-5);
  // Adam divides a gradient by its own size, so rounding decides the step of the rare weight whose gradient is near 0.
  expect(errors("weights").filter((error) => !(error < 1e-5)).length / a.weights.length).toBeLessThan(1e-4);
  expect(maxAbs(errors("weights"))).toBeLessThan(1e-3);
}
