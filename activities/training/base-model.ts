// Prepares the base model: stores the starting checkpoint, and pretrains `tiny` first where that is the policy.
import { commitCheckpoint, putContentAddressed } from "../../lib/backends/checkpoints.ts";
import { copyFromParentRun } from "../../lib/backends/fork.ts";
import { TINY_FILES_KEY } from "../../lib/backends/policy.ts";
import { samplePassages } from "../../lib/lake/corpus.ts";
import { storeOnce } from "../../lib/lake/store.ts";
import { modelKey } from "../../lib/runs/outputs.ts";
import { startProgress } from "../../lib/runs/progress.ts";
import { type Run, runCorpus } from "../../lib/runs/run.ts";
import { buildTiny, TINY_STEPS, TINY_VERSION } from "../../lib/training/tiny/tiny.ts";
import { stableId } from "../../lib/util/random.ts";
import { TINY } from "../../schemas/settings.ts";
import type { Dependencies } from "../dependencies.ts";

/** More would not be seen in pretraining, and would only slow the building of the vocabulary. */
const MAX_PRETRAINING_PASSAGES = 20_000;

/** `tiny` is pretrained once for a corpus, and all runs on that corpus share it. */
async function pretrainTiny({ engine, runtime }: Dependencies, run: Run): Promise<Record<string, string>> {
  const { lake, plan, settings } = run;
  const steps = settings.tiny.pretrainSteps ?? TINY_STEPS;
  const folder = `_tiny/${stableId(TINY_VERSION, steps, JSON.stringify([plan.corpus, plan.prompts]))}`;
  return storeOnce(lake.store, `checkpoints/${folder}/files.json`, async () => {
    const documents = (await samplePassages(await runCorpus(run), MAX_PRETRAINING_PASSAGES)).flatMap(
      ({ title, text }) => [title, text],
    );
    const prompts = (await lake.readAll("prompts", plan.prompts)).flatMap(({ messages, reference }) => [
      ...messages.map(({ content }) => content),
      reference ?? "",
    ]);
    const work = { label: "pretraining tiny", unit: "steps", total: steps, each: 1, commits: null };
    const report = await startProgress(run, work);
    // A lost progress report only delays the display.
    const onProgress = (done: number): void => void report(done).catch(() => undefined);
    const files = await buildTiny([...documents, ...prompts], { engine, runtime: runtime(run), steps, onProgress });
    const keys: Record<string, string> = {};
    for (const [name, content] of Object.entries(files))
      keys[name] = (await putContentAddressed(lake.store, folder, name, Buffer.from(content))).key;
    return keys;
  });
}

/** Stores the untrained policy as a checkpoint, so that base, SFT and GRPO are all sampled alike. */
export async function preparePolicy(dependencies: Dependencies, run: Run): Promise<void> {
  const backend = await dependencies.backend(run);
  if (run.plan.forkedFrom) return copyFromParentRun(run, backend, run.plan.forkedFrom);
  if (run.settings.policy === TINY)
    await run.once(TINY_FILES_KEY, async () => ({ result: await pretrainTiny(dependencies, run) }));
  await commitCheckpoint(run, backend, modelKey("base"), async () => ({
    result: await backend.initialize("policy", `${run.id}/base`),
  }));
}
