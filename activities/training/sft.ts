import { tokenizeDemonstration } from "../../lib/policy/transcript.ts";
import { readOutput, rejectRows, updatesKey } from "../../lib/runs/outputs.ts";
import type { Run } from "../../lib/runs/run.ts";
import { sftBatches, sftExamples, trainableRows } from "../../lib/training/sft.ts";
import type { Dependencies } from "../dependencies.ts";
import { announceBatches, batchOf } from "../run/batches.ts";
import { countSkippableUpdates, finishStage, type UpdateSteps } from "./stage.ts";

const PLAN_KEY = "sft/plan";

const plannedBatches = (run: Run): Promise<string[][]> => run.memoize(PLAN_KEY, () => run.result(PLAN_KEY));
const isSharded = ({ settings: { sft } }: Run): boolean => Math.min(sft.shards, sft.batch) > 1;
/** Shards read their weights from the lake, so they need a checkpoint after every step. */
const stepsPerUpdate = (run: Run): number => (isSharded(run) ? 1 : run.settings.sft.checkpointSteps);

export async function planSft(
  dependencies: Dependencies,
  run: Run,
): Promise<{ updates: number; settled: number; sharded: boolean; steps: number; stepsEach: number }> {
  const { sft, agent, seed } = run.settings;
  const batches = await run.once(PLAN_KEY, async () => {
    const chat = await dependencies.chat(run);
    const { kept, rejects } = trainableRows(chat, await readOutput(run, "mix"), agent.maxTokens);
    const ids = kept.map(({ id }) => id);
    return { result: sftBatches(ids, sft, seed), records: { rejects: rejectRows(run, "sft", rejects) } };
  });
  const work = { label: "sft", unit: "steps", total: batches.length, each: stepsPerUpdate(run) };
  const updates = await announceBatches(run, { ...work, commits: updatesKey("sft") });
  return {
    updates,
    settled: await countSkippableUpdates(run, "sft"),
    sharded: isSharded(run),
    steps: work.total,
    stepsEach: work.each,
  };
}

/** An epoch's last step may have fewer rows than there are shards. */
export async function countSftShards(_: Dependencies, run: Run, step: number): Promise<number> {
  return Math.min(run.settings.sft.shards, (await plannedBatches(run))[step].length);
}

export async function sftSteps(dependencies: Dependencies, run: Run, index: number): Promise<UpdateSteps> {
  const { maxTokens } = run.settings.agent;
  const chat = await dependencies.chat(run);
  const batches = await plannedBatches(run);
  const conversations = await run.memoize(
    "sft/conversations",
    async () => new Map((await readOutput(run, "mix")).map(({ id, messages }) => [id, messages])),
  );
  const steps = batchOf(batches, stepsPerUpdate(run), index).map((ids, offset) => {
    const rows = ids.map((id) => tokenizeDemonstration(chat, conversations.get(id) ?? [], maxTokens));
    const batch = { objective: { kind: "sft" } as const, groups: sftExamples(rows).map((example) => [example]) };
    return { step: index * stepsPerUpdate(run) + offset + 1, batch };
  });
  return { total: batches.length, steps };
}

export function finishSft(_: Dependencies, run: Run, updates: number): Promise<void> {
  return finishStage(run, "sft", updates);
}
