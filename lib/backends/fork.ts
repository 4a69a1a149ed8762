// A fork starts GRPO from another run's models. It copies them, so that it survives that run's pruning or deletion.
import { InputError } from "../../schemas/errors.ts";
import type { Checkpoint, RunPlan } from "../../schemas/run.ts";
import {
  type BestCheckpoint,
  guardStateKey,
  initialCheckpoint,
  initialCheckpointKey,
  modelKey,
  outputKey,
  updateKey,
  validatedKey,
} from "../runs/outputs.ts";
import { Run } from "../runs/run.ts";
import type { Backend } from "./backend.ts";
import { checkpointFolder, commitCheckpoint } from "./checkpoints.ts";
import { TINY_FILES_KEY } from "./policy.ts";

async function bestAsOf(run: Run, step: number): Promise<Checkpoint | undefined> {
  const validated = await run.findResult<BestCheckpoint>(validatedKey(step));
  return (validated ?? (await run.findResult<{ best?: BestCheckpoint }>(guardStateKey(step)))?.best)?.checkpoint;
}

/** Finds the checkpoint after this many GRPO steps, if the run still has it among its latest or as its best. */
export async function checkpointAt(run: Run, step: number): Promise<Checkpoint> {
  if (step === 0) return initialCheckpoint(run, "grpo");
  const available = new Map<number, Checkpoint>();
  for (const key of await run.lake.store.list(checkpointFolder(run.id))) {
    const [, isBest, after] = key.match(/\/(?:(best)|grpo)\/(\d+)\/[^/]+-weights\.\w+$/) ?? [];
    if (!after) continue;
    const steps = Number(after);
    const committed = await (isBest ? bestAsOf(run, steps) : run.findResult<Checkpoint>(updateKey("grpo", steps - 1)));
    // The files of an attempt that never committed are ignored.
    if (committed?.weights === key) available.set(steps, committed);
  }
  const checkpoint = available.get(step);
  if (checkpoint) return checkpoint;
  const steps = [...new Set([0, ...available.keys()])].sort((a, b) => a - b);
  throw new InputError(`The run ${run.id} has no checkpoint of GRPO step ${step}. It has: ${steps.join(", ")}.`);
}

export async function copyFromParentRun(
  run: Run,
  backend: Backend,
  from: NonNullable<RunPlan["forkedFrom"]>,
): Promise<void> {
  const { lake, plan } = run;
  const parent = await Run.open(lake, from.run);
  async function inherit(key: string): Promise<void> {
    const result = await parent.findResult(key);
    if (result !== undefined) await run.once(key, async () => ({ result }));
  }
  async function copy(key: string, folder: string, find: () => Promise<Checkpoint>): Promise<void> {
    await commitCheckpoint(run, backend, key, async () => ({
      result: await backend.retain(await find(), `${run.id}/${folder}`),
    }));
  }
  async function inheritModel(name: "base" | "sft" | "preference"): Promise<void> {
    const found = await parent.findResult<Checkpoint>(modelKey(name));
    if (found) await copy(modelKey(name), name, async () => found);
  }
  const { step } = from;
  // A parent that is still training prunes its steps, so this one goes first.
  if (step !== null) await copy(initialCheckpointKey("grpo"), "grpo/0", () => checkpointAt(parent, step));
  await inherit(TINY_FILES_KEY);
  await inherit(outputKey("mix"));
  await inheritModel("base");
  await inheritModel("sft");
  // A fork that has pairs and no stage to train on them uses its parent's model.
  if (!plan.stages.includes("preference") && (plan.pairs.length > 0 || plan.rulePairs)) {
    await inherit(outputKey("pairs"));
    await inheritModel("preference");
  }
}
