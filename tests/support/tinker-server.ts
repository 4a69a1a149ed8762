// A loopback stand-in for a Tinker-API server, which really learns. The hosted dialect follows the official SDK's
// source, and SkyRL's two follow SkyRL's, with the faults that hopsmith must work around.
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { sum } from "es-toolkit/math";
import { mapValues } from "es-toolkit/object";
import { pack } from "tar-stream";
import {
  aligned,
  bytesOfArray,
  DTYPE,
  decodeMessage,
  encodeMessage,
  PROTOBUF,
} from "../../lib/backends/tinker/wire.ts";
import { encodeSafetensors } from "../../lib/engine/model/safetensors.ts";
import { buildTokenizer } from "../../lib/training/tiny/tokenizer.ts";
import {
  type AdamParams,
  type AdapterState,
  adamStep,
  newAdapter,
  normOf,
  runPass,
  sampleFrom,
} from "./tinker-model.ts";

export const STAND_IN_MODEL = "stand-in/model";
const { vocabulary: STAND_IN_VOCABULARY, ...TOKENIZER } = buildTokenizer([]);

/** Writes a model folder with no weights, for `policy` to name. `backend.model` is then STAND_IN_MODEL. */
export function writeStandInPolicy(folder: string): string {
  const config = {
    ...{ model_type: "qwen3", vocab_size: STAND_IN_VOCABULARY, hidden_size: 16, intermediate_size: 16 },
    ...{ num_hidden_layers: 1, num_attention_heads: 2, num_key_value_heads: 2, head_dim: 8 },
  };
  const files = { config, tokenizer: TOKENIZER.tokenizer, tokenizer_config: TOKENIZER.tokenizerConfig };
  mkdirSync(folder, { recursive: true });
  for (const [name, value] of Object.entries(files)) writeFileSync(join(folder, `${name}.json`), JSON.stringify(value));
  return folder;
}

export interface TinkerServerOptions {
  dialect?: "hosted" | "jax" | "megatron";
  /** The name and the vocabulary size of its one base model. */
  model?: string;
  vocabulary?: number;
  /** The hosted dialect exchanges this key for a JWT. Without a key, every request is let in. */
  apiKey?: string;
  jwtSeconds?: number;
  chunkLength?: number;
  /** How many models SkyRL holds. */
  slots?: number;
  /** Megatron's own weight decay, and whether it samples every model from the one that was synced last. */
  weightDecay?: number;
  mergesAdapters?: boolean;
  /** This is added to the sampler's log-probabilities. */
  samplerError?: number;
}

// biome-ignore lint/suspicious/noExplicitAny: a request's body is whatever the client sent.
type Body = Record<string, any>;

export interface LoggedRequest {
  method: string;
  route: string;
  contentType?: string;
  accept?: string;
  credential: "key" | "jwt" | "none";
  /** A protobuf body is decoded, with its size, which shows any field that the decoder does not know. */
  body?: Body;
}

/** A status is answered in place of the request. "drop" runs the request, and loses its reply. */
export type Fault = number | "drop" | undefined;

interface Slot {
  gradient: Float64Array | undefined;
  rows: number;
}

interface Model {
  session: string;
  state: AdapterState;
  slot: Slot;
  nextSeqId: number;
  waiting: Map<number, () => void>;
  /** The weights that Megatron last synced, and the sampler file that JAX last loaded. */
  synced?: AdapterState;
  loaded?: string;
}

class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

function fail(status: number, message: string): never {
  throw new Refusal(status, message);
}

const LOSS_INPUTS: Record<string, string> = {
  cross_entropy: "target_tokens,weights",
  importance_sampling: "advantages,logprobs,target_tokens",
};

function decodePass(bytes: Uint8Array): Body {
  const { modelId, seqId, data, lossFn, lossFnConfig, forwardOnly } = decodeMessage<Body>(
    "ForwardBackwardRequest",
    bytes,
  );
  const values = ({ dense, dtype }: Body): number[] =>
    Array.from(dtype === DTYPE.int64 ? new BigInt64Array(aligned(dense)) : new Float32Array(aligned(dense)), Number);
  const datums = data.map(({ modelInput, lossFnInputs }: Body) => ({
    tokens: modelInput.flatMap(({ encodedText }: Body) => [...new Int32Array(aligned(encodedText.tokens))]),
    inputs: mapValues(lossFnInputs as Body, values),
    types: mapValues(lossFnInputs as Body, ({ dtype, shape }) => [dtype, ...shape.map(Number)]),
  }));
  const fields = { loss_fn: lossFn, loss_fn_config: { ...lossFnConfig }, forward_only: forwardOnly };
  return { model_id: modelId, seq_id: seqId, data: datums, ...fields, bytes: bytes.length };
}

function adapterFiles({ rank, weights }: AdapterState): Record<string, Buffer> {
  const vocabulary = weights.length / 2 / rank;
  const specs = ["A", "B"].map((side) => ({
    name: `base_model.model.model.layers.0.mlp.down_proj.lora_${side}.weight`,
    shape: side === "A" ? [rank, vocabulary] : [vocabulary, rank],
  }));
  const config = { peft_type: "LORA", r: rank, lora_alpha: 32, target_modules: null };
  return {
    "adapter_model.safetensors": encodeSafetensors(specs, Float32Array.from(weights)),
    "adapter_config.json": Buffer.from(JSON.stringify(config)),
  };
}

export class TinkerServer {
  url = "";
  readonly requests: LoggedRequest[] = [];
  /** A forward pass with no gradient counts as prefill. */
  readonly tokens = { prefill: 0, sampled: 0, trained: 0 };
  /** What is stored, by its tinker:// path. */
  readonly states = new Map<string, AdapterState>();
  readonly models = new Map<string, Model>();
  /** The gradient of the latest optimizer step. */
  lastGradient: Float64Array = new Float64Array();
  fault: (request: LoggedRequest) => Fault = () => undefined;
  private readonly sessions = new Map<string, "active" | "finished">();
  private readonly samplers = new Map<string, { modelId: string; path: string; state: AdapterState }>();
  private readonly futures = new Map<string, object | undefined>();
  private readonly jwts = new Map<string, number>();
  private slots: Slot[] = [];
  private syncedLast?: AdapterState;
  private ids = 0;
  private readonly http = createServer((request, response) => this.answer(request, response));
  private readonly dialect: NonNullable<TinkerServerOptions["dialect"]>;

  constructor(private readonly options: TinkerServerOptions) {
    this.dialect = options.dialect ?? "hosted";
  }

  async listen(): Promise<this> {
    await once(this.http.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${(this.http.address() as AddressInfo).port}`;
    return this;
  }

  async close(): Promise<void> {
    this.http.closeAllConnections();
    await once(this.http.close(), "close");
  }

  /** Unloads every model. On JAX, their pending gradients stay in their slots. */
  expireSessions(): void {
    this.models.clear();
    for (const session of this.sessions.keys()) this.sessions.set(session, "finished");
  }

  /** Forgets what is in memory, and keeps what is stored. */
  restart(): void {
    this.models.clear();
    this.jwts.clear();
    this.slots = [];
  }

  private async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const bytes = await buffer(request);
    const { "content-type": contentType, accept, "x-api-key": key } = request.headers;
    const route = decodeURIComponent(String(request.url)).replace("/api/v1/", "");
    const parse = (): Body => (contentType === PROTOBUF ? decodePass(bytes) : JSON.parse(bytes.toString()));
    const credential = key === undefined ? "none" : key === this.options.apiKey ? "key" : "jwt";
    const method = String(request.method);
    const logged: LoggedRequest = { method, route, contentType, accept, credential };
    if (bytes.length > 0) logged.body = parse();
    this.requests.push(logged);
    const fault = this.fault(logged);
    let [status, reply]: [number, object | null] = [200, null];
    try {
      if (typeof fault === "number") fail(fault, "An injected fault");
      this.authenticate(route, String(key));
      reply = await this.route(method, route, logged.body ?? {});
    } catch (error) {
      [status, reply] = [error instanceof Refusal ? error.status : 422, { detail: (error as Error).message }];
    }
    if (fault === "drop") return void response.destroy();
    const isBytes = reply instanceof Uint8Array;
    response.writeHead(status, { "content-type": isBytes ? PROTOBUF : "application/json" });
    response.end(isBytes ? reply : JSON.stringify(reply));
  }

  private authenticate(route: string, key: string): void {
    if (!this.options.apiKey || route.startsWith("/files/")) return;
    const takesKey = this.dialect !== "hosted" || route === "client/config" || route === "auth/token";
    if (takesKey ? key !== this.options.apiKey : !(Date.now() < Number(this.jwts.get(key))))
      fail(401, `${key} is not a valid credential`);
  }

  private async route(method: string, route: string, body: Body): Promise<object | null> {
    const { model: name = STAND_IN_MODEL, apiKey, jwtSeconds = 3600, chunkLength } = this.options;
    const isHosted = this.dialect === "hosted";
    const [, modelId, checkpoint, action] =
      route.match(/^training_runs\/([^/]+)\/checkpoints\/(.+?)(?:\/(download|external_weights_urls))?$/) ?? [];
    if (modelId) return this.checkpointRoute(method, `tinker://${modelId}`, checkpoint, action);
    const [, file, path] = route.match(/^\/files\/([^/]+)\/(.+)$/) ?? [];
    if (file) return adapterFiles(this.stored(path))[file];
    const [, finished] = route.match(/^sessions\/(.+)\/finish$/) ?? [];
    if (finished && isHosted) {
      this.sessions.set(finished, "finished");
      for (const [id, { session }] of this.models) if (session === finished) this.models.delete(id);
      return null;
    }
    switch (route) {
      case "client/config":
        return { pjwt_auth_enabled: isHosted && Boolean(apiKey), fwdbwd_max_chunk_len: chunkLength };
      case "client/dynamic_config":
        return isHosted ? {} : fail(404, "Not Found");
      case "auth/token": {
        const iat = Date.now() / 1000;
        const jwt = `eyJ.${Buffer.from(JSON.stringify({ iat, exp: iat + jwtSeconds })).toString("base64url")}.${this.ids++}`;
        this.jwts.set(jwt, 1000 * (iat + jwtSeconds));
        return { jwt };
      }
      case "get_server_capabilities":
        return { supported_models: [{ model_name: name }] };
      case "get_info":
        return { model_id: body.model_id, model_data: { model_name: name } };
      case "create_session": {
        const session_id = `session-${this.sessions.size}`;
        this.sessions.set(session_id, "active");
        return { type: "create_session", session_id };
      }
      case "session_heartbeat":
        return isHosted && this.sessions.get(body.session_id) !== "active" ? fail(410, "Finished") : { type: route };
      case "retrieve_future":
        return this.retrieve(body.request_id);
      case "create_model":
        return this.createModel(body, () =>
          newAdapter(this.options.vocabulary ?? STAND_IN_VOCABULARY, body.lora_config.rank, body.lora_config.seed),
        );
      case "load_weights": {
        const { rank, weights, adam } = this.stored(body.path);
        const state = { rank, weights, adam: body.optimizer ? adam : undefined };
        if (isHosted) return this.createModel(body, () => state);
        if (Number(this.models.get(body.model_id)?.nextSeqId) > 1) fail(400, "LoadWeights is not permitted");
        return this.inOrder(body, (model) => Object.assign(model, { state }) && {});
      }
      case "unload_model":
        return isHosted ? fail(404, "Not Found") : this.future(() => ({ unloaded: this.models.delete(body.model_id) }));
      case "forward_backward":
        return this.inOrder(body, (model) => this.pass(model, body));
      case "optim_step":
        return this.inOrder(body, (model) => this.step(model, body.adam_params));
      case "save_weights":
        return this.save(body, "weights");
      case "save_weights_for_sampler":
        return this.save(body, "sampler_weights");
      case "save_weights_external":
        return isHosted ? this.save(body, "external_weights") : fail(404, "Not Found");
      case "asample": {
        const id = isHosted ? `${body.sampling_session_id}/${body.seq_id}` : undefined;
        return { ...this.future(() => this.sample(body), id), sample_sequence_ids: [`${id}/0`] };
      }
      default:
        return fail(404, "Not Found");
    }
  }

  private stored(path: string): AdapterState {
    return this.states.get(path) ?? fail(404, `Checkpoint not found: ${path}`);
  }

  private async checkpointRoute(
    method: string,
    run: string,
    checkpoint: string,
    action?: string,
  ): Promise<object | null> {
    const path = `${run}/${action === "download" ? "sampler_weights/" : ""}${checkpoint}`;
    const files = adapterFiles(this.stored(path));
    if (method === "DELETE") return this.states.delete(path) ? null : {};
    if (action !== "download")
      return {
        urls: mapValues(files, (_, name) => `${this.url}/files/${name}/${path}`),
        expires: "2100-01-01T00:00:00Z",
      };
    const archive = pack();
    for (const [name, bytes] of Object.entries(files)) archive.entry({ name: `./${name}` }, bytes);
    archive.finalize();
    const bytes = await buffer(archive as AsyncIterable<Uint8Array>);
    return this.dialect === "jax" ? gzipSync(bytes) : bytes;
  }

  /** A request that is repeated with the same id runs once. */
  private future(run: () => object, id = `request-${this.ids++}`): { request_id: string } {
    try {
      this.futures.set(id, this.futures.get(id) ?? run());
    } catch (error) {
      this.futures.set(id, error as Error);
    }
    return { request_id: id };
  }

  private retrieve(id: string): object {
    if (!this.futures.has(id)) fail(404, "Future not found");
    const result = this.futures.get(id) ?? { type: "try_again", request_id: id, queue_state: "active" };
    if (!(result instanceof Error)) return result;
    if (this.dialect !== "hosted") fail(400, result.message);
    return { error: result.message, category: result instanceof Refusal && result.status === 400 ? "user" : "server" };
  }

  private loaded(modelId: string): Model {
    return this.models.get(modelId) ?? fail(500, `Model ${modelId} not loaded`);
  }

  private createModel({ session_id: session, model_seq_id }: Body, stateOf: () => AdapterState): object {
    const isHosted = this.dialect === "hosted";
    const model_id = isHosted ? `${session}:train:${model_seq_id}` : `model_${this.ids++}`;
    const create = (): object => {
      if (isHosted && this.sessions.get(session) !== "active") fail(500, "The session has finished");
      if (!isHosted && this.models.size >= (this.options.slots ?? Infinity))
        fail(500, `Maximum number of LoRA adapters (${this.models.size + 1}) reached`);
      const isFree = (slot: Slot): boolean => ![...this.models.values()].some((model) => model.slot === slot);
      const slot = (this.dialect === "jax" && this.slots.find(isFree)) || { gradient: undefined, rows: 0 };
      if (this.dialect === "jax" && !this.slots.includes(slot)) this.slots.push(slot);
      this.models.set(model_id, { session, state: stateOf(), slot, nextSeqId: 1, waiting: new Map() });
      return { model_id };
    };
    return { ...this.future(create, model_id), model_id };
  }

  /** The hosted service holds a request until those before it have come. SkyRL runs it on arrival. */
  private inOrder({ model_id, seq_id }: Body, run: (model: Model) => object): object {
    const request_id = `${model_id}/${seq_id}`;
    if (this.futures.has(request_id)) return { request_id };
    const start = (): object => this.future(() => run(this.loaded(model_id)), request_id);
    const model = this.models.get(model_id);
    if (!model) return start();
    this.futures.set(request_id, undefined);
    model.waiting.set(this.dialect === "hosted" ? seq_id : model.nextSeqId, start);
    while (model.waiting.has(model.nextSeqId)) model.waiting.get(model.nextSeqId++)?.();
    return { request_id };
  }

  private pass({ state, slot }: Model, { data, loss_fn, loss_fn_config: config, forward_only }: Body): Uint8Array {
    let loss = 0;
    const rows: number[][] = data.map(({ tokens, inputs }: { tokens: number[]; inputs: Record<string, number[]> }) => {
      if (this.dialect === "hosted" && Object.keys(inputs).sort().join() !== LOSS_INPUTS[loss_fn])
        fail(400, `${loss_fn} takes ${LOSS_INPUTS[loss_fn]}`);
      this.tokens[forward_only ? "prefill" : "trained"] += tokens.length;
      if (forward_only) return runPass(state, tokens, inputs.target_tokens);
      const { weights = tokens.map(() => 1), logprobs, advantages } = inputs;
      const divisor = this.dialect === "jax" ? Math.max(sum(weights), 1e-9) : 1;
      function weightOf(position: number, logprob: number): number {
        const ratio = Math.exp(logprob - logprobs?.[position]);
        const clipped = Math.min(Math.max(ratio, config.clip_low_threshold), config.clip_high_threshold);
        const factor = loss_fn === "cross_entropy" ? 1 : advantages[position] * (loss_fn === "cispo" ? clipped : ratio);
        loss -= weights[position] * factor * (loss_fn === "importance_sampling" ? 1 : logprob);
        return (weights[position] * factor) / divisor;
      }
      slot.rows++;
      slot.gradient ??= new Float64Array(state.weights.length);
      return runPass(state, tokens, inputs.target_tokens, { gradient: slot.gradient, weightOf });
    });
    const edges = [0, ...rows.map((_, index) => 4 * sum(rows.slice(0, index + 1).map(({ length }) => length)))];
    const logprobs = {
      data: bytesOfArray(Float32Array.from(rows.flat())),
      offsets: bytesOfArray(BigInt64Array.from(edges, BigInt)),
      dtype: DTYPE.float32,
    };
    return encodeMessage("ForwardBackwardOutput", {
      lossFnOutputType: "ArrayRecord",
      lossFnOutputs: [{ fields: { logprobs }, numDatums: rows.length }],
      metrics: this.dialect === "hosted" ? { "loss:sum": loss } : {},
    });
  }

  private step(model: Model, sent: AdamParams): object {
    const { gradient = new Float64Array(model.state.weights.length), rows } = model.slot;
    Object.assign(model.slot, { gradient: undefined, rows: 0 });
    this.lastGradient = this.dialect === "jax" ? gradient.map((value) => value / Math.max(rows, 1)) : gradient;
    const ownParams = {
      hosted: {},
      jax: { grad_clip_norm: 0 },
      megatron: { beta2: 0.999, weight_decay: this.options.weightDecay ?? 0, grad_clip_norm: 1 },
    };
    model.state = adamStep(model.state, this.lastGradient, { ...sent, ...ownParams[this.dialect] });
    // The SDK's source names no metric of the hosted service's steps.
    return { metrics: this.dialect === "hosted" ? {} : { "skyrl.ai/grad_norm": normOf(this.lastGradient) } };
  }

  private save(body: Body, kind: string): object {
    const { model_id: modelId, path: name, sampling_session_seq_id } = body;
    const path = `tinker://${modelId}/${kind}/${name}`;
    if (this.dialect !== "hosted" && this.states.has(path)) fail(409, `Checkpoint '${name}' already exists`);
    return this.inOrder(body, (model) => {
      if (name) this.states.set(path, model.state);
      if (kind === "sampler_weights") this.syncedLast = model.synced = model.state;
      if (sampling_session_seq_id === undefined) return { path };
      const sampling_session_id = `${model.session}:sample:${sampling_session_seq_id}`;
      this.samplers.set(sampling_session_id, { modelId, path, state: model.state });
      return { sampling_session_id };
    });
  }

  private samplerState(sessionId: string): AdapterState {
    const { modelId, path, state } = this.samplers.get(sessionId) ?? fail(404, "Sampling session not found");
    const model = this.loaded(modelId);
    if (this.dialect === "hosted") return state;
    const { weights } = this.stored(path);
    if (this.dialect === "megatron") return (this.options.mergesAdapters ? this.syncedLast : model.synced) ?? state;
    if (model.loaded !== path) Object.assign(model, { loaded: path, state: { ...model.state, weights } });
    return model.state;
  }

  private sample({ sampling_session_id, prompt, sampling_params }: Body): Uint8Array {
    const context = prompt.chunks.flatMap(({ tokens }: Body) => tokens);
    const { tokens, logprobs } = sampleFrom(this.samplerState(sampling_session_id), context, sampling_params);
    this.tokens.prefill += context.length;
    this.tokens.sampled += tokens.length;
    const sequence = {
      stopReason: sampling_params.stop.includes(tokens.at(-1)) ? 0 : 1,
      tokens: bytesOfArray(Int32Array.from(tokens)),
      logprobs: bytesOfArray(Float32Array.from(logprobs, (logprob) => logprob + (this.options.samplerError ?? 0))),
    };
    return encodeMessage("SampleResponse", { sequences: [sequence] });
  }
}

export const startTinkerServer = (options: TinkerServerOptions = {}): Promise<TinkerServer> =>
  new TinkerServer(options).listen();
