import type { Rollout } from "../../lib/policy/rollout.ts";
import { checkpointOf } from "../../lib/runs/outputs.ts";
import type { Run } from "../../lib/runs/run.ts";
import { replyOf } from "../../lib/training/grpo.ts";
import type { Dependencies } from "../dependencies.ts";
import { batchOf, collectBatches } from "../run/batches.ts";
import { type Group, sampleGroups } from "../run/rollouts.ts";
import { batchesAStep, plannedTasks, promptsOf, REFERENCES } from "./grpo-plan.ts";
import { checkpointBefore } from "./stage.ts";

/** A rollout of the frozen SFT policy, which later rollouts of the same prompt are measured against. */
type Reference = Pick<Rollout, "length"> & { reply: string };

export const stepGroups = (run: Run, step: number): Promise<Group[]> =>
  collectBatches(run, `grpo/rollouts/${step}`, batchesAStep(run));

export async function referenceBatch(dependencies: Dependencies, run: Run, batch: number): Promise<void> {
  await run.once<Reference[][]>(`${REFERENCES}/${batch}`, async () => {
    const { groupsPerActivity, groupSize, references, temperature } = run.settings.grpo;
    const starts = batchOf(await plannedTasks(run), groupsPerActivity, batch).map((task) => ({
      task,
      key: ["reference", task.row.id],
    }));
    const groups = await sampleGroups(dependencies, run, starts, {
      checkpoint: await checkpointOf(run, "sft"),
      size: references ?? groupSize,
      temperature,
    });
    return {
      result: groups.map(({ rollouts }) =>
        rollouts.map((rollout) => ({ length: rollout.length, reply: replyOf(rollout) })),
      ),
    };
  });
}

export async function rolloutBatch(dependencies: Dependencies, run: Run, step: number, batch: number): Promise<void> {
  await run.once(`grpo/rollouts/${step}/${batch}`, async () => {
    const { groupsPerActivity, groupSize: size, temperature } = run.settings.grpo;
    const starts = batchOf(await promptsOf(run, step), groupsPerActivity, batch).map(({ task, place }) => ({
      task,
      key: ["grpo", step, place],
    }));
    const checkpoint = await checkpointBefore(run, "grpo", step);
    return { result: await sampleGroups(dependencies, run, starts, { checkpoint, size, temperature }) };
  });
}

export async function referenceLengthsAt(run: Run, place: number): Promise<number[]> {
  const { groupsPerActivity } = run.settings.grpo;
  const batch = await run.result<Reference[][]>(`${REFERENCES}/${Math.floor(place / groupsPerActivity)}`);
  return batch[place % groupsPerActivity].map(({ length }) => length);
}
