// The embedded back end. The engine trains and samples, vLLM may sample training rollouts in its place, and a
// checkpoint is safetensors files in the lake.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { mapValues } from "es-toolkit/object";
import pLimit, { type LimitFunction } from "p-limit";
import type { Checkpoint } from "../../../schemas/run.ts";
import type { Engine, EngineJob, StateFiles, TrainResult } from "../../engine/engine.ts";
import type { RuntimeOptions } from "../../engine/graph/program.ts";
import { startingWeights } from "../../engine/model/initialize.ts";
import { type Model, trainableTensors } from "../../engine/model/parameters.ts";
import { encodeSafetensors, hashFile } from "../../engine/model/safetensors.ts";
import type { Batch } from "../../engine/training/micro-batches.ts";
import { deleteAll, localPaths, mapConcurrently, type Store } from "../../lake/store.ts";
import { modelKey } from "../../runs/outputs.ts";
import type { Run } from "../../runs/run.ts";
import { withTempDir } from "../../util/temp-dir.ts";
import type { Backend, TrainingJob, TrainingResult, TrainingStep } from "../backend.ts";
import { hashedKey, saveWeights } from "../checkpoints.ts";
import type { PolicyOutline } from "../policy.ts";
import type { Vllm } from "../vllm/sampler.ts";
import { trainsOnVllm } from "../vllm/settings.ts";
import { writeAdapter, writeMergedWeights } from "./export.ts";
import { type EngineModel, engineSampler, servingSampler } from "./sampler.ts";
import { preferenceExamples, valueHeadMargins, withValueHead } from "./value-head.ts";

export interface LocalContext {
  /** The run that does the work, whose engine settings apply. */
  run: Run;
  engine: Engine;
  runtime: RuntimeOptions;
  /** Where adapters for vLLM go by default. */
  stateDirectory: string;
  outline(): Promise<PolicyOutline>;
  /** Fetches the base model's weights, which a worker on the data queue seldom needs. */
  model(): Promise<Model>;
}

const engineQueues = new WeakMap<Engine, LimitFunction>();

/** An engine runs one job at a time, and calls to a back end may overlap. */
function queued(engine: Engine): Engine {
  const queue = engineQueues.get(engine) ?? pLimit(1);
  engineQueues.set(engine, queue);
  return mapValues(engine, (method: (job: never) => unknown) => (job: never) => queue(method, job)) as Engine;
}

async function fetchState(store: Store, { weights, optimizer }: Checkpoint): Promise<StateFiles> {
  const moments = optimizer ? ([optimizer.firstMoment, optimizer.secondMoment] as string[]) : [];
  const [weightsFile, firstMoment, secondMoment] = await localPaths(store, [weights, ...moments]);
  return { weights: weightsFile, optimizer: optimizer && { ...optimizer, firstMoment, secondMoment } };
}

/** Moves the engine's files into the lake. The engine has already hashed the weights. */
async function saveState(store: Store, folder: string, { state, steps }: TrainResult): Promise<Checkpoint> {
  async function save(name: string, file: string, hash?: string): Promise<string> {
    const key = hashedKey(folder, hash ?? (await hashFile(file)).digest("hex"), `${name}.safetensors`);
    await store.moveIn(key, file);
    return key;
  }
  const [{ optimizer }, { weightsSha256 }] = [state, steps[steps.length - 1]];
  const [weights, firstMoment, secondMoment] = await Promise.all([
    save("weights", state.weights, weightsSha256),
    ...(optimizer ? [save("first-moment", optimizer.firstMoment), save("second-moment", optimizer.secondMoment)] : []),
  ]);
  return { weights, weightsSha256, optimizer: optimizer && { ...optimizer, firstMoment, secondMoment } };
}

export function openLocal(context: LocalContext): Backend {
  const { run, runtime, stateDirectory } = context;
  const { store } = run.lake;
  const { seed, agent, engine: settings } = run.settings;
  const { microBatchTokens } = settings;
  const engine = (): Engine => queued(context.engine);
  const onEngine = async (): Promise<EngineModel> => ({ model: await context.model(), runtime, engine: engine() });
  const weightsOf = ({ weights }: Checkpoint): Promise<string> => store.localPath(weights);

  function engineBatch(batch: TrainingStep["batch"]): Batch {
    if ("pairs" in batch)
      return { examples: preferenceExamples(batch.pairs), objective: { kind: "sft" }, microBatchTokens };
    return { ...batch, microBatchTokens };
  }

  async function openVllm(url: string): Promise<Vllm> {
    // The sampler is imported on demand, because it loads the openai SDK.
    const vllm = await import("../vllm/sampler.ts");
    return vllm.openVllm(run, url, { ...(await onEngine()), chat: (await context.outline()).chat }, stateDirectory);
  }

  async function update(
    { role, from, folder }: TrainingJob,
    take: (job: EngineJob & { from: StateFiles; folder: string }) => Promise<TrainResult>,
  ): Promise<TrainingResult> {
    const [policy, state] = await Promise.all([context.model(), fetchState(store, from)]);
    const model = role === "preference" ? withValueHead(policy) : policy;
    return withTempDir(async (scratch) => {
      const trained = await take({ model, runtime, from: state, folder: scratch });
      return { checkpoint: await saveState(store, folder, trained), steps: trained.steps };
    });
  }

  return {
    async check() {
      await engine().check(runtime);
      const { url } = settings.vllm;
      if (url && trainsOnVllm(run.plan) && !(await run.findResult(modelKey("grpo"))))
        await (await openVllm(url)).check();
    },
    async initialize(role, folder) {
      const layout = (await context.outline()).layout();
      // Adapters start from the seed, and only a model that trains every weight starts from the base's.
      const policy = layout.lora ? { ...layout, lora: layout.lora } : await context.model();
      const model = role === "preference" ? withValueHead(policy) : policy;
      return saveWeights(store, folder, encodeSafetensors(trainableTensors(model), startingWeights(model, seed)));
    },
    train(job) {
      const steps = job.steps.map((step) => ({ ...step, batch: engineBatch(step.batch) }));
      return update(job, (started) => engine().train({ ...started, steps }));
    },
    async withSampler(checkpoint, purpose, use) {
      const [model, file] = await Promise.all([onEngine(), weightsOf(checkpoint)]);
      if (purpose === "serving") return use(servingSampler(model, file, settings.samplingBatch * agent.maxTokens));
      if (purpose === "evaluation") return use(engineSampler(model, file));
      if (settings.vllm.url === null) return use(engineSampler(model, file, settings.sampler ?? undefined));
      return (await openVllm(settings.vllm.url)).withSampler({ file, sha256: checkpoint.weightsSha256 }, use);
    },
    async logprobs(checkpoint, turns) {
      // The engine sums over an example, so each token is one. They share their prefixes, and so one forward pass.
      const examples = turns.flatMap(({ context: before, tokens }) =>
        tokens.map((token, index) => ({
          completions: [{ context: [...before, ...tokens.slice(0, index)], tokens: [token] }],
          weight: 1,
        })),
      );
      const batch = engineBatch({ examples, objective: { kind: "sft" } });
      const [model, weights] = await Promise.all([context.model(), weightsOf(checkpoint)]);
      const scores = await engine().score({ model, runtime, weights, batch });
      return turns.map(({ tokens }) => scores.splice(0, tokens.length));
    },
    margins: async (checkpoint, comparisons) =>
      valueHeadMargins(await onEngine(), comparisons, { weights: await weightsOf(checkpoint), microBatchTokens }),
    retain: async (checkpoint, folder) => saveWeights(store, folder, await readFile(await weightsOf(checkpoint))),
    delete: (keys) => deleteAll(store, keys),
    exportAdapter: async (checkpoint, folder, { name, revision }) =>
      writeAdapter(await context.model(), await weightsOf(checkpoint), name, folder, revision),
    exportMerged: async (checkpoint, file) =>
      writeMergedWeights(await context.model(), await weightsOf(checkpoint), file, run.context.signal),
    sharding: {
      async gradient(from, batch, key) {
        const [model, weights] = await Promise.all([context.model(), weightsOf(from)]);
        return withTempDir(async (scratch) => {
          const file = join(scratch, "gradient.safetensors");
          const metrics = await engine().gradient({ model, runtime, weights, batch: engineBatch(batch), file });
          await store.put(key, await readFile(file));
          return metrics;
        });
      },
      async apply(job, stored) {
        const shards = await mapConcurrently(stored, async ({ key, metrics }) => ({
          file: await store.localPath(key),
          metrics,
        }));
        return update(job, (started) => engine().apply({ ...started, shards, update: job.steps[0].update }));
      },
    },
  };
}
