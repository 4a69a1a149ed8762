// A model that is loaded on the server, in a session of its own, and the ordered requests that it takes.
// No route discards a pending gradient or undoes a step, so a model is closed after any failure, and never repaired.
import { setMaxListeners } from "node:events";
import { InputError } from "../../../schemas/errors.ts";
import type { Sample, SampleOptions, SampleRequest } from "../../engine/sampling/sampler.ts";
import { ADAM, type OptimizerSettings } from "../../engine/training/optimizer.ts";
import { uniform } from "../../util/random.ts";
import { type RequestOptions, SDK_VERSION, type TinkerClient, TinkerError } from "./client.ts";
import {
  type Datum,
  datumBytes,
  decodePassResult,
  decodeSample,
  encodePass,
  type Pass,
  type PassResult,
  PROTOBUF,
} from "./wire.ts";

const HEARTBEAT_MS = 10_000;
const CLOSE_TIMEOUT_MS = 60_000;
/** The shortest life that the hosted service gives a file. */
const EXPORT_TTL_SECONDS = 3600;
const SEEDS = 2 ** 31 - 1;
/** How SkyRL says that it holds all the models that it can. FSDP holds one, and has no method to add another. */
const NO_FREE_SLOT = /Maximum number of LoRA adapters|register_adapter|already has a 'policy' model/;
const RANK_FIXES: [RegExp, string][] = [
  [/LoRA rank \d+ must be/, "Lower lora.rank, or raise max_lora_rank in the server's --backend-config"],
  [/LoRA signature mismatch/, "Set lora.rank to the rank of the server's first adapter, or restart the server"],
];

export const NO_UPDATE: OptimizerSettings = { learningRate: 0, weightDecay: 0, maxGradientNorm: null };

export class NoFreeSlotError extends TinkerError {}

export interface ModelSpec {
  baseModel: string;
  rank: number;
  seed: number;
  /** The state to load. Without one, the model is untrained. */
  state?: { path: string; optimizer: boolean };
  /** Whether to clear the gradient that a slot's last model may have left, which matters only for training. */
  flushSlot?: boolean;
}

export type StateKind = "weights" | "sampler_weights" | "external_weights";

/** A session that samples from the weights that its model had when it was opened. */
export type SamplingSession = (
  request: SampleRequest,
  options: Omit<SampleOptions, "batch">,
  signal?: AbortSignal,
) => Promise<Sample>;

interface Future {
  request_id: string;
  model_id: string;
}

export const seedOf = (...key: (string | number)[]): number => Math.floor(uniform(...key) * SEEDS);

function adamParams({ learningRate, weightDecay, maxGradientNorm }: OptimizerSettings): object {
  return {
    learning_rate: learningRate,
    beta1: ADAM.beta1,
    beta2: ADAM.beta2,
    eps: ADAM.epsilon,
    weight_decay: weightDecay,
    grad_clip_norm: maxGradientNorm ?? 0,
  };
}

function chunksOf(data: readonly Datum[], limits: TinkerClient["chunkLimits"]): Datum[][] {
  const chunks: Datum[][] = [];
  let bytes = Infinity;
  for (const datum of data) {
    bytes += datumBytes(datum);
    if (bytes > limits.bytes || chunks.at(-1)?.length === limits.data) {
      chunks.push([]);
      bytes = datumBytes(datum);
    }
    chunks[chunks.length - 1].push(datum);
  }
  return chunks;
}

/** Each method sends its request after those of earlier calls, and does not wait for their results. */
export class RemoteModel {
  id = "";
  private readonly closing = new AbortController();
  private readonly heartbeats: NodeJS.Timeout;
  private sent: Promise<unknown> = Promise.resolve();
  private seqId = 0;
  private samplingSessions = 0;
  private closed?: Promise<void>;

  private constructor(
    readonly client: TinkerClient,
    private readonly sessionId: string,
  ) {
    setMaxListeners(0, this.closing.signal);
    this.heartbeats = setInterval(() => {
      this.heartbeat(true).catch((error) => (error.status === 410 ? this.close() : undefined));
    }, HEARTBEAT_MS).unref();
  }

  /** An expired SkyRL session goes on answering, and never frees its later models. So no session has a second model. */
  static async open(client: TinkerClient, spec: ModelSpec, signal?: AbortSignal): Promise<RemoteModel> {
    const body = { tags: [], user_metadata: {}, sdk_version: SDK_VERSION, type: "create_session" };
    const { session_id } = await client.json<{ session_id: string }>("create_session", { body, signal });
    const model = new RemoteModel(client, session_id);
    const close = (): Promise<void> => model.close();
    signal?.addEventListener("abort", close);
    try {
      await (client.dialect === "skyrl" ? model.createOnSkyRl(spec) : model.createOnHosted(spec));
      return model;
    } catch (error) {
      await model.close();
      throw explainedOpening(error, spec);
    } finally {
      signal?.removeEventListener("abort", close);
    }
  }

  get isClosed(): boolean {
    return this.closing.signal.aborted;
  }

  /** The gradients of passes add up until the next step. */
  async pass(pass: Pass): Promise<PassResult> {
    const replies = chunksOf(pass.data, this.client.chunkLimits).map((data) =>
      this.request("forward_backward", (seqId) => encodePass(this.id, seqId, { ...pass, data }), PROTOBUF),
    );
    const results = (await Promise.all(replies)).map(({ bytes }) => decodePassResult(bytes));
    const logprobs = results.flatMap((result) => result.logprobs);
    if (pass.data.some(({ tokens }, index) => logprobs[index]?.length !== tokens.length - 1))
      throw new InputError(`${this.client.name} did not return a log-probability for each token that it was sent.`);
    return { logprobs, metrics: results[0].metrics };
  }

  /** Takes an AdamW step. Returns the gradient's norm before clipping, if the server reports it. */
  async step(update: OptimizerSettings): Promise<number | undefined> {
    const { metrics } = await this.call<{ metrics?: Record<string, number | null> }>("optim_step", {
      adam_params: adamParams(update),
    });
    const reported = Object.entries(metrics ?? {}).find(([name]) => /(^|[/_])grad_(norm|l2)\b/.test(name));
    // JSON has null for a norm that is not finite.
    return reported && (reported[1] ?? Number.NaN);
  }

  pathOf(kind: StateKind, name: string): string {
    return `tinker://${this.id}/${kind}/${name}`;
  }

  /** Saves the weights and the optimizer, with no expiry. Returns their path. */
  async saveState(name: string): Promise<string> {
    return (await this.call<{ path: string }>("save_weights", { path: name, overwrite: false })).path;
  }

  /** Saves the adapter where it can be downloaded. */
  async saveForExport(name: string): Promise<void> {
    const route = this.client.dialect === "skyrl" ? "save_weights_for_sampler" : "save_weights_external";
    await this.call(route, { path: name, ttl_seconds: EXPORT_TTL_SECONDS });
  }

  /** The hosted service discards a session's weights by itself. SkyRL keeps a file of them, which `name` names. */
  async openSampler(name?: string): Promise<SamplingSession> {
    const { sampling_session_id } = await this.call<{ sampling_session_id: string }>("save_weights_for_sampler", {
      path: name,
      sampling_session_seq_id: this.samplingSessions++,
      kind: "snapshot",
    });
    let seqId = 0;
    return async ({ context, key, maxTokens }, { temperature, stopTokens, topP = 1 }, signal) => {
      signal?.throwIfAborted();
      const seed = seedOf(...key, context.length);
      const body = {
        sampling_session_id,
        seq_id: seqId++,
        num_samples: 1,
        prompt: { chunks: [{ type: "encoded_text", tokens: context }] },
        sampling_params: { max_tokens: maxTokens, seed, stop: stopTokens, temperature, top_k: -1, top_p: topP },
        ...{ prompt_logprobs: false, topk_prompt_logprobs: 0, topk_sample_logprobs: 0, prompt_alt_tokens_k: 0 },
        ...{ record_stability_info: false, type: "sample" },
      };
      const sample = decodeSample((await this.result(this.post("asample", body), PROTOBUF)).bytes);
      if (sample.logProbabilities.length === sample.tokens.length) return sample;
      throw new InputError(`${this.client.name} did not return a log-probability for each token that it sampled.`);
    };
  }

  /** Fails the requests in flight, and frees the model. If the server cannot be told, the session's expiry does that. */
  close(): Promise<void> {
    clearInterval(this.heartbeats);
    this.closing.abort(new TinkerError(`${this.client.name} no longer holds the model ${this.id}.`));
    this.closed ??= this.free().catch(() => {});
    return this.closed;
  }

  private async free(): Promise<void> {
    const options = { signal: AbortSignal.timeout(CLOSE_TIMEOUT_MS), once: true };
    if (this.client.dialect === "hosted") {
      const body = { reason: { type: "success" }, detail: null };
      await this.client.json(`sessions/${this.sessionId}/finish`, { ...options, body });
    } else if (this.id) await unloadModel(this.client, this.id, options);
  }

  private heartbeat(once: boolean): Promise<unknown> {
    return this.post("session_heartbeat", { session_id: this.sessionId, type: "session_heartbeat" }, once);
  }

  private create({ baseModel, rank, seed }: ModelSpec, modelSeqId: number): Promise<Future> {
    const body = {
      session_id: this.sessionId,
      model_seq_id: modelSeqId,
      base_model: baseModel,
      // As in the engine, the output layer has no adapter.
      lora_config: { rank, seed, train_unembed: false, train_mlp: true, train_attn: true },
      optimizer_config: { type: "adamw" },
      type: "create_model",
    };
    // SkyRL would make a second model of a repeated request.
    return this.post("create_model", body, this.client.dialect === "skyrl");
  }

  private async createOnHosted(spec: ModelSpec): Promise<void> {
    if (!spec.state) this.id = String((await this.result(this.create(spec, 0))).json?.model_id);
    else {
      const body = { session_id: this.sessionId, model_seq_id: 0, ...spec.state, type: "load_weights" };
      await this.result(this.post("load_weights", body));
      this.id = `${this.sessionId}:train:0`;
    }
  }

  private async createOnSkyRl(spec: ModelSpec): Promise<void> {
    // A session that has never had a heartbeat never expires, so a killed worker's model would keep its slot.
    await this.heartbeat(false);
    const futures: Future[] = [];
    if (spec.flushSlot) {
      // JAX keeps a slot's pending gradient when its model is unloaded. A step clears it, but spoils that model's
      // optimizer, so the step is a throwaway model's. Models take the lowest free slot, and so the next gets the same.
      // Nothing is awaited in between, which leaves another client next to no time to take the slot or free a lower one.
      const throwaway = await this.create(spec, 0);
      const { model_id } = throwaway;
      const flush = await this.post("optim_step", { model_id, seq_id: 1, adam_params: adamParams(NO_UPDATE) });
      futures.push(throwaway, flush, await this.post("unload_model", { model_id }));
    }
    const created = await this.create(spec, 1);
    this.id = created.model_id;
    for (const future of [...futures, created]) await this.result(future);
    if (spec.state) await this.call("load_weights", spec.state);
  }

  private post(route: string, body: object, once = false): Promise<Future> {
    return this.client.json(route, { body, once, signal: this.closing.signal });
  }

  private async result(future: Future | Promise<Future>, accept?: string): ReturnType<TinkerClient["result"]> {
    return this.client.result((await future).request_id, { accept, signal: this.closing.signal });
  }

  /** The hosted service runs requests in the order of `seq_id`, and SkyRL in that of arrival, so both orders are kept. */
  private request(route: string, body: (seqId: number) => object, accept?: string): ReturnType<TinkerClient["result"]> {
    const future = this.sent.then(() => this.post(route, body(++this.seqId)));
    this.sent = future;
    return this.result(future, accept);
  }

  private async call<T>(route: string, fields: object): Promise<T> {
    const body = (seqId: number): object => ({ model_id: this.id, seq_id: seqId, ...fields, type: route });
    return (await this.request(route, body)).json as T;
  }
}

function explainedOpening(error: unknown, { state }: ModelSpec): unknown {
  if (!(error instanceof TinkerError)) return error;
  if (NO_FREE_SLOT.test(error.message)) return new NoFreeSlotError(error.message);
  const fix = RANK_FIXES.find(([pattern]) => pattern.test(error.message))?.[1];
  if (fix) return new InputError(`${error.message} ${fix}.`);
  if (!state || error.status !== 404 || !error.message.includes("load_weights")) return error;
  return new InputError(`${error.message} It has lost ${state.path}: restore its database and its checkpoints.`);
}

/** Frees a model on SkyRL. This returns once the model's earlier requests are done. */
export async function unloadModel(client: TinkerClient, modelId: string, options: RequestOptions): Promise<void> {
  const { request_id } = await client.json<Future>("unload_model", { ...options, body: { model_id: modelId } });
  await client.result(request_id, options);
}
