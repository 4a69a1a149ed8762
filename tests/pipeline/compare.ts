import { expect } from "vitest";
import { indexTensors, readTensor } from "../../lib/engine/model/safetensors.ts";
import { checkpointOf } from "../../lib/runs/outputs.ts";
import type { Run } from "../../lib/runs/run.ts";
import type { TrainingStage } from "../../schemas/run.ts";

/** With their weights' hashes. A skipped step would agree with any other, so there must be none. */
export async function stepsOf({ lake, id }: Run, stage: string) {
  const rows = (await lake.records("steps", id)).filter((row) => row.stage === stage);
  expect(new Set(rows.map(({ skipped }) => skipped))).toEqual(new Set([false]));
  return rows.map(({ run_id, ...row }) => row).sort((a, b) => a.step - b.step);
}

async function numbersOf(run: Run, stage: TrainingStage) {
  const file = await run.lake.store.localPath((await checkpointOf(run, stage)).weights);
  return {
    measures: (await stepsOf(run, stage)).flatMap(({ tokens, loss, grad_norm, kl }) =>
      [tokens, loss, grad_norm, kl].map(Number),
    ),
    weights: [...indexTensors([file]).values()].flatMap((tensor) => [...readTensor(tensor)]),
  };
}

/** Of each step's measures and of the last weights: absolute, or relative where the value is over 1. */
export async function differences(first: Run, second: Run, stage: TrainingStage) {
  const [a, b] = [await numbersOf(first, stage), await numbersOf(second, stage)];
  const between = (ours: number[], theirs: number[]) =>
    ours.map((value, place) => Math.abs(value - theirs[place]) / Math.max(1, Math.abs(value)));
  return { measures: between(a.measures, b.measures), weights: between(a.weights, b.weights) };
}
