// The back end on a Tinker-API server. Every call starts from a saved state, and is repeated on a new model if it fails.
import { dirname } from "node:path/posix";
import { sum } from "es-toolkit/math";
import { pick } from "es-toolkit/object";
import pLimit from "p-limit";
import { InputError } from "../../../schemas/errors.ts";
import type { Checkpoint } from "../../../schemas/run.ts";
import type { Sample, SampleOptions, SampleRequest } from "../../engine/sampling/sampler.ts";
import type { Completion } from "../../engine/training/micro-batches.ts";
import { mapConcurrently, type Store } from "../../lake/store.ts";
import type { TokenSampler } from "../../policy/rollout.ts";
import { asyncCache } from "../../util/async-cache.ts";
import type { Backend, ModelRole, SamplingPurpose, TrainingJob, TrainingResult, TrainingStep } from "../backend.ts";
import { checkpointFolder } from "../checkpoints.ts";
import { historySha256, type ServerContext, serverModelOf, serverOf, stateRecordKey } from "../server.ts";
import { TinkerClient } from "./client.ts";
import { downloadAdapter } from "./export.ts";
import {
  type ByToken,
  forwardPass,
  inputTokens,
  type Labels,
  labelRows,
  logprobsAt,
  marginsOf,
  policyLoss,
  preferenceLoss,
  type Row,
  rowsOf,
  splitBy,
} from "./losses.ts";
import { type ModelSpec, RemoteModel, type SamplingSession, seedOf } from "./model.ts";
import { type Holding, type Lease, type ModelPool, poolOf, retryingOnNewModel } from "./pool.ts";
import {
  checkUpdates,
  contextLengthOf,
  MOST_PROBE_TOKENS,
  PROBE_TEXT,
  PROBE_TOKENS,
  type Probe,
  probeAveraging,
  probeNewNorm,
  probeSampler,
  probeWeightDecay,
} from "./probes.ts";
import { TRAINING_STAGES } from "./settings.ts";
import { deleteState, findStatePath, putRecord, recordState, statePath } from "./states.ts";
import { type PlannedStep, takeSteps, tokensOf, WrongStepError } from "./steps.ts";

/** What is known of a server is kept for one run, since the next may find another server at the address. */
const known = asyncCache<unknown>(64);

const folderOf = ({ weights }: Checkpoint): string => dirname(weights).slice(checkpointFolder("").length - 1);

const partsOf = ({ batch, update }: TrainingStep): unknown[] =>
  "pairs" in batch ? [update, ...batch.pairs] : [update, batch.objective, ...batch.examples];

class TinkerBackend implements Backend {
  private readonly store: Store;
  private readonly signal: AbortSignal | undefined;

  constructor(private readonly context: ServerContext) {
    this.store = context.run.lake.store;
    this.signal = context.run.context.signal;
  }

  async check(): Promise<void> {
    const { run, settings } = this.context;
    const stages = TRAINING_STAGES.filter((stage) => run.plan.stages.length === 0 || run.plan.stages.includes(stage));
    const updates = pick(settings, stages);
    const client = await this.client();
    await this.contextLength();
    const newNorm = await this.withProbe(async (probe) => {
      const averages = await probeAveraging(probe);
      // Another call may be probing this, and waiting for this model's slot.
      this.remember("averages", async () => averages).catch(() => {});
      checkUpdates(client, averages, updates);
      const isGpuSkyRl = client.dialect === "skyrl" && !averages;
      const norm = isGpuSkyRl ? await probeNewNorm(probe) : undefined;
      await probeSampler(probe, averages, isGpuSkyRl ? () => this.open({}) : undefined);
      return norm;
    });
    if (newNorm !== undefined) await this.withProbe((probe) => probeWeightDecay(probe, newNorm, updates));
  }

  async initialize(role: ModelRole, folder: string): Promise<Checkpoint> {
    const { settings } = this.context;
    const seed = seedOf(settings.seed, role);
    const weightsSha256 = historySha256(null, [serverModelOf(settings), settings.lora.rank, seed]);
    const flushSlot = await this.averages();
    return this.saving(folder, (save) =>
      this.pool.change(
        null,
        () => this.open({ seed, flushSlot }),
        this.signal,
        async (lease) => {
          const { key, path } = await save(lease.model, weightsSha256);
          lease.holds = { path, optimizer: "fresh" };
          return { weights: key, weightsSha256, optimizer: null };
        },
      ),
    );
  }

  async train(job: TrainingJob): Promise<TrainingResult> {
    const [client, averages] = [await this.client(), await this.averages()];
    const steps: PlannedStep[] = [];
    for (const { batch, update } of job.steps) {
      const stage = "pairs" in batch ? "preference" : batch.objective.kind;
      checkUpdates(client, averages, { [stage]: update });
      steps.push({ loss: "pairs" in batch ? preferenceLoss(batch, await this.labels()) : policyLoss(batch), update });
    }
    for (;;) {
      try {
        return await this.trainOnce(job, steps, averages);
      } catch (error) {
        if (!(error instanceof WrongStepError)) throw error;
        steps[error.index] = error.corrected;
      }
    }
  }

  /** A model is held for one batch at a time, so that a sampler outlives restarts, and never blocks a slot. */
  withSampler<T>(checkpoint: Checkpoint, _: SamplingPurpose, use: (sampler: TokenSampler) => Promise<T>): Promise<T> {
    return use({ sample: (requests, options) => this.sample(checkpoint, requests, options) });
  }

  async logprobs(checkpoint: Checkpoint, turns: readonly Completion[]): Promise<number[][]> {
    const logprobs = await this.forward(checkpoint, rowsOf(turns));
    return splitBy(
      turns.map(({ tokens }) => tokens.length),
      logprobs.flat(),
    );
  }

  async margins(checkpoint: Checkpoint, comparisons: readonly number[][]): Promise<number[]> {
    return marginsOf(await this.forward(checkpoint, labelRows(comparisons, await this.labels())));
  }

  retain(checkpoint: Checkpoint, folder: string): Promise<Checkpoint> {
    const { weightsSha256 } = checkpoint;
    return this.saving(folder, async (save) => {
      const { key } = await this.read(checkpoint, ({ model }) => save(model, weightsSha256));
      return { weights: key, weightsSha256, optimizer: null };
    });
  }

  async delete(keys: readonly string[]): Promise<void> {
    await mapConcurrently(keys, async (key) => {
      const path = key.endsWith(".json") ? await findStatePath(this.store, key) : undefined;
      if (path) {
        await this.pool.closeIdle(path);
        await retryingOnNewModel(this.signal, async () => deleteState(await this.client(), path, this.signal));
      }
      await this.store.delete(key);
    });
  }

  async exportAdapter(...[checkpoint, folder, base]: Parameters<Backend["exportAdapter"]>): Promise<void> {
    const client = await this.client();
    const kind = client.dialect === "skyrl" ? "sampler_weights" : "external_weights";
    const keys: string[] = [];
    await retryingOnNewModel(this.signal, async () => {
      const path = await this.read(checkpoint, async ({ model }) => {
        const key = stateRecordKey(folderOf(checkpoint), checkpoint.weightsSha256, "sampler");
        keys.push(key);
        const name = await recordState(this.store, key, model, kind);
        await model.saveForExport(name);
        return model.pathOf(kind, name);
      });
      await downloadAdapter(client, path, folder, base, this.signal);
    }).finally(() => this.discard(keys));
  }

  release(): Promise<void> {
    return this.pool.closeIdle();
  }

  private get pool(): ModelPool {
    return poolOf(serverOf(this.context.settings).url);
  }

  private remember<T>(name: string, compute: () => Promise<T>): Promise<T> {
    const { run, settings } = this.context;
    return known([name, run.identity, settings.backend, settings.policy], compute) as Promise<T>;
  }

  private client(): Promise<TinkerClient> {
    const { settings } = this.context;
    return this.remember("client", () => TinkerClient.connect({ ...settings.backend, url: serverOf(settings).url }));
  }

  private contextLength(): Promise<number> {
    const name = serverModelOf(this.context.settings);
    return this.remember("context", async () => contextLengthOf(await this.client(), name));
  }

  /** `check` has refused a hosted server that does not sum, so only SkyRL is probed again by each worker. */
  private averages(): Promise<boolean> {
    return this.remember("averages", async () =>
      (await this.client()).dialect === "skyrl" ? this.withProbe(probeAveraging) : false,
    );
  }

  private async labels(): Promise<Labels> {
    const chat = await this.context.chat();
    // Where a tokenizer has no token for " A", the space is one of its own.
    const [a, b] = [" A", " B"].map((label) => chat.encode(label).at(-1) as number);
    if (a !== b) return [a, b];
    throw new InputError(
      "The policy's tokenizer cannot tell the labels A and B apart. Pass --set preference.pairs=[].",
    );
  }

  private async open(spec: Partial<ModelSpec>): Promise<RemoteModel> {
    const { settings } = this.context;
    const base = { baseModel: serverModelOf(settings), rank: settings.lora.rank, seed: 0 };
    return RemoteModel.open(await this.client(), { ...base, ...spec }, this.signal);
  }

  private async withProbe<T>(use: (probe: Probe) => Promise<T>): Promise<T> {
    const tokens = (await this.context.chat()).encode(PROBE_TEXT).slice(0, PROBE_TOKENS);
    return retryingOnNewModel(this.signal, () =>
      this.context.meter("probe", MOST_PROBE_TOKENS, (count) =>
        this.pool.change(
          null,
          () => this.open({}),
          this.signal,
          ({ model }) => use({ model, tokens, count }),
        ),
      ),
    );
  }

  private async read<T>(checkpoint: Checkpoint, use: (lease: Lease) => Promise<T>): Promise<T> {
    const path = await statePath(this.store, checkpoint.weights);
    return this.pool.read(path, () => this.open({ state: { path, optimizer: false } }), this.signal, use);
  }

  /** Deletes what is no longer needed if it can. Pruning and `gc` find the rest by its records. */
  private async discard(keys: readonly string[]): Promise<void> {
    await this.delete(keys).catch(() => {});
  }

  /** Retries work that ends by saving a state, and then deletes what its failed attempts saved. */
  private async saving<T>(
    folder: string,
    work: (save: (model: RemoteModel, hash: string) => Promise<{ key: string; path: string }>) => Promise<T>,
  ): Promise<T> {
    const keys: string[] = [];
    const result = await retryingOnNewModel(this.signal, () =>
      work(async (model, hash) => {
        const key = stateRecordKey(folder, hash, "weights");
        keys.push(key);
        const name = await recordState(this.store, key, model, "weights");
        const path = await model.saveState(name);
        if (path !== model.pathOf("weights", name)) await putRecord(this.store, key, path);
        return { key, path };
      }),
    );
    await this.discard(keys.slice(0, -1));
    return result;
  }

  private async trainOnce(job: TrainingJob, steps: PlannedStep[], averages: boolean): Promise<TrainingResult> {
    const { from, folder } = job;
    const state = { path: await statePath(this.store, from.weights), optimizer: from.optimizer !== null };
    const holding: Holding = { path: state.path, optimizer: state.optimizer ? "saved" : "fresh" };
    const open = (): Promise<RemoteModel> => this.open({ state, flushSlot: averages });
    return this.saving(folder, (save) =>
      this.context.meter("trainer", tokensOf(steps), (count) =>
        this.pool.change(holding, open, this.signal, async (lease) => {
          let { weightsSha256 } = from;
          const metrics = (await takeSteps(lease.model, steps, averages, count)).map((step, index) => {
            if (!step.skipped) weightsSha256 = historySha256(weightsSha256, partsOf(job.steps[index]));
            return { ...step, weightsSha256 };
          });
          const { key, path } = await save(lease.model, weightsSha256);
          lease.holds = { path, optimizer: "saved" };
          const updates = (from.optimizer?.updates ?? 0) + metrics.filter(({ skipped }) => !skipped).length;
          return { checkpoint: { weights: key, weightsSha256, optimizer: { updates } }, steps: metrics };
        }),
      ),
    );
  }

  private async forward(checkpoint: Checkpoint, rows: readonly Row[]): Promise<ByToken> {
    if (rows.length === 0) return [];
    const most = { prefill: inputTokens(rows) };
    return retryingOnNewModel(this.signal, () =>
      this.context.meter("scorer", most, (count) =>
        this.read(checkpoint, async ({ model }) => {
          count(most);
          return logprobsAt(rows, await model.pass(forwardPass(rows)));
        }),
      ),
    );
  }

  private async openSampler(checkpoint: Checkpoint, model: RemoteModel): Promise<SamplingSession> {
    if (model.client.dialect === "hosted") return model.openSampler();
    const key = stateRecordKey(folderOf(checkpoint), checkpoint.weightsSha256, "sampler");
    return model.openSampler(await recordState(this.store, key, model, "sampler_weights"));
  }

  private async sample(checkpoint: Checkpoint, wanted: SampleRequest[], options: SampleOptions): Promise<Sample[]> {
    const contextLength = await this.contextLength();
    const requests = wanted.map((request) => ({
      ...request,
      maxTokens: Math.min(request.maxTokens, contextLength - request.context.length),
    }));
    const samples = requests.map(({ maxTokens }): Sample | undefined =>
      maxTokens > 0 ? undefined : { tokens: [], logProbabilities: [] },
    );
    await retryingOnNewModel(this.signal, async () => {
      const missing = [...requests.entries()].filter(([index]) => !samples[index]);
      if (missing.length === 0) return;
      const prefill = sum(missing.map(([, { context }]) => context.length));
      const sampled = sum(missing.map(([, { maxTokens }]) => maxTokens));
      const limit = pLimit(this.context.settings.backend.concurrency);
      await this.context.meter("sampler", { prefill, sampled }, (count) =>
        this.read(checkpoint, async (lease) => {
          lease.sampler ??= this.openSampler(checkpoint, lease.model);
          const sample = await lease.sampler;
          await limit.map(missing, async ([index, request]) => {
            // The server bills a sample whose result never arrives, so until then it counts at its longest.
            count({ prefill: request.context.length, sampled: request.maxTokens });
            const drawn = await sample(request, options, this.signal);
            count({ sampled: drawn.tokens.length - request.maxTokens });
            samples[index] = drawn;
          });
        }).finally(limit.clearQueue),
      );
    });
    return samples as Sample[];
  }
}

export const openTinker = (context: ServerContext): Backend => new TinkerBackend(context);
