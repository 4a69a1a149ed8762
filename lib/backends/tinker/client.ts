// The HTTP client of a Tinker-API server: its dialect, authentication, retries, futures, and what its errors mean.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pRetry from "p-retry";
import { CapReached, InputError, ServerUnreachable } from "../../../schemas/errors.ts";
import type { BackendSettings } from "../../../schemas/settings-backend.ts";
import { RetryableError } from "../../clients/calls/calls.ts";
import {
  fetchWithoutTimeout,
  MAX_TIMER_MS,
  readApiKey,
  toConnectionError,
  transientError,
} from "../../clients/calls/http.ts";
import { retryAfterMs } from "../../clients/calls/retrying-client.ts";
import { tryParseJson } from "../../util/json.ts";
import { redactSecrets } from "../../util/secrets.ts";
import { PROTOBUF } from "./wire.ts";

/** The release of the official SDK whose requests this client follows. A server chooses its flags by it. */
export const SDK_VERSION = "0.43.0";

const MAX_MESSAGE_CHARACTERS = 300;
const BACKOFF = { retries: Infinity, minTimeout: 250, maxTimeout: 8000, factor: 2 };
const REQUEST_TIMEOUT_MS = 120_000;
/** A server holds a poll for minutes. A shorter one finds a dead connection sooner. */
const POLL_TIMEOUT_MS = 45_000;
const MIN_POLL_INTERVAL_MS = 100;
const MAX_REDIRECTS = 5;

export type Connection = Pick<BackendSettings, "apiKeyEnv" | "timeoutSeconds" | "waitSeconds"> & { url: string };

/** A request failed, or its outcome is unknown. Its model is in doubt, but the work may succeed on a new one. */
export class TinkerError extends Error {
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

export interface RequestOptions {
  method?: "GET" | "POST" | "DELETE";
  /** Bytes are sent as protobuf, and anything else as JSON. */
  body?: object;
  accept?: string;
  signal?: AbortSignal;
  /** Sends the request only once, because repeating it is unsafe or not worth the wait. */
  once?: boolean;
}

interface Reply {
  status: number;
  bytes: Uint8Array;
  /** The body, unless it is protobuf. */
  json?: Record<string, unknown>;
}

interface ClientConfig {
  pjwt_auth_enabled?: boolean;
  fwdbwd_max_chunk_len?: number;
  fwdbwd_max_chunk_bytes_count?: number;
}

export class TinkerClient {
  /** SkyRL follows an older SDK: it loads states, frees models and serves adapters in its own way. */
  dialect: "hosted" | "skyrl" = "hosted";
  chunkLimits = { data: 1024, bytes: 5_000_000 };
  private usesJwt = false;
  private jwt?: { token: Promise<string>; renewAt: number };

  private constructor(readonly connection: Connection) {}

  static async connect(connection: Connection, signal?: AbortSignal): Promise<TinkerClient> {
    const client = new TinkerClient(connection);
    const options = { body: { sdk_version: SDK_VERSION }, signal };
    const config = await client.json<ClientConfig>("client/config", options).catch((error) => {
      if (!(error instanceof TinkerError)) throw error;
      throw new InputError(`${error.message} Check backend.url, which ends before /api/v1.`);
    });
    client.usesJwt = config.pjwt_auth_enabled ?? false;
    client.chunkLimits = {
      data: config.fwdbwd_max_chunk_len ?? client.chunkLimits.data,
      bytes: config.fwdbwd_max_chunk_bytes_count ?? client.chunkLimits.bytes,
    };
    await client.json("client/dynamic_config", options).catch((error) => {
      if (!(error instanceof TinkerError && error.status === 404)) throw error;
      client.dialect = "skyrl";
    });
    return client;
  }

  get name(): string {
    return `The Tinker server at ${this.connection.url}`;
  }

  async json<T>(route: string, options: RequestOptions = {}): Promise<T> {
    return (await this.retrying(route, options, () => this.send(route, options))).json as T;
  }

  /** Polls a future until it has its result. Training results and samples are protobuf, and the rest are JSON. */
  async result(requestId: string, options: Pick<RequestOptions, "accept" | "signal" | "once">): Promise<Reply> {
    const route = "retrieve_future";
    const { timeoutSeconds } = this.connection;
    for (const deadline = Date.now() + 1000 * timeoutSeconds; Date.now() < deadline; ) {
      const started = Date.now();
      const poll = { ...options, body: { request_id: requestId, allow_metadata_only: false } };
      const reply = await this.retrying(route, poll, () => this.send(route, poll, true));
      const { type, error, category } = reply.json ?? {};
      if (reply.status === 408 || type === "try_again")
        await sleep(Math.max(0, started + MIN_POLL_INTERVAL_MS - Date.now()));
      else if (error === undefined) return reply;
      else if (category === "user") throw new InputError(`${this.name} refused a request: ${summaryOf(error)}.`);
      else throw new TinkerError(`${this.name} failed a request: ${summaryOf(error)}.`);
    }
    throw new InputError(`${this.name} gave no result in ${timeoutSeconds} s. Raise backend.timeoutSeconds.`);
  }

  /** Streams a file from a route or a signed link, through redirects. Neither a link nor another host gets the key. */
  async download(source: { route: string } | { link: string }, signal?: AbortSignal): Promise<ReadableStream> {
    let url = "link" in source ? source.link : this.urlOf(source.route);
    let headers = "link" in source ? {} : await this.credentials(this.currentJwt());
    for (let redirects = 0; ; redirects++) {
      const response = await fetchWithoutTimeout(url, { headers, signal }).catch((error) => {
        throw new TinkerError(`${this.name} did not serve a file: ${toConnectionError(error).message}.`);
      });
      if (response.ok && response.body) return response.body;
      await response.body?.cancel();
      const location = response.status < 400 && response.headers.get("location");
      const next = location ? URL.parse(location, url) : null;
      if (!next || !/^https?:$/.test(next.protocol) || redirects === MAX_REDIRECTS)
        throw new TinkerError(`${this.name} answered a download with ${response.status}.`, response.status);
      if (next.origin !== new URL(url).origin) headers = {};
      url = next.href;
    }
  }

  private urlOf(route: string): string {
    return `${this.connection.url.replace(/\/+$/, "")}/api/v1/${route}`;
  }

  /** Repeats a request through transient errors. It keeps its `seq_id`, by which the server runs it only once. */
  private async retrying(route: string, { signal, once }: RequestOptions, send: () => Promise<Reply>): Promise<Reply> {
    const { waitSeconds, timeoutSeconds } = this.connection;
    let failingSince: number | undefined;
    try {
      return await pRetry(send, {
        ...BACKOFF,
        signal,
        async shouldRetry({ error }) {
          if (once || !(error instanceof RetryableError)) return false;
          failingSince ??= Date.now();
          // A throttled request is in a queue, like a pending future.
          const left = failingSince + 1000 * (error.kind === "throttled" ? timeoutSeconds : waitSeconds) - Date.now();
          if (left > 0) await sleep(Math.min(retryAfterMs(error) ?? 0, left, MAX_TIMER_MS), undefined, { signal });
          return left > 0;
        },
      });
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof RetryableError)) throw error;
      const failure = `${this.name} did not answer ${route}: ${error.message}.`;
      if (once) throw new TinkerError(failure);
      throw new ServerUnreachable(
        `${failure} Check that it is running, or raise backend.waitSeconds (${waitSeconds}).`,
      );
    }
  }

  private async send(route: string, options: RequestOptions, isPoll = false): Promise<Reply> {
    const { body, accept = "application/json", signal, method = body ? "POST" : "GET" } = options;
    const isProtobuf = body instanceof Uint8Array;
    const jwt = route === "auth/token" ? undefined : this.currentJwt();
    const headers = {
      ...(await this.credentials(jwt)),
      accept,
      ...(method !== "GET" && {
        "content-type": isProtobuf ? PROTOBUF : "application/json",
        "x-idempotency-key": idempotencyKeyOf(options),
      }),
    };
    const timeout = new AbortController();
    const stop = (): void => timeout.abort();
    const timer = setTimeout(stop, isPoll ? POLL_TIMEOUT_MS : REQUEST_TIMEOUT_MS);
    signal?.addEventListener("abort", stop);
    let response: Response | undefined;
    let bytes: Uint8Array;
    try {
      signal?.throwIfAborted();
      const init = { method, headers, body: isProtobuf ? body : JSON.stringify(body), signal: timeout.signal };
      response = await fetchWithoutTimeout(this.urlOf(route), init as RequestInit);
      // A large result may take longer to arrive than a poll waits for it to begin.
      if (isPoll) timer.refresh();
      bytes = new Uint8Array(await response.arrayBuffer());
    } catch (error) {
      signal?.throwIfAborted();
      if (isPoll && timeout.signal.aborted) return { status: 408, bytes: new Uint8Array() };
      throw error instanceof InputError ? error : toConnectionError(error);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", stop);
    }
    const { status, ok } = response;
    if (ok && response.headers.get("content-type")?.includes(PROTOBUF)) return { status, bytes };
    const text = new TextDecoder().decode(bytes);
    const json = (tryParseJson(text) ?? undefined) as Reply["json"];
    if ((ok && (json || text === "" || text === "null")) || (isPoll && status === 408)) return { status, bytes, json };
    const key = headers["x-api-key"];
    const detail = summaryOf(json?.detail ?? json?.error ?? text, key);
    if (status === 401 && jwt) {
      if (this.jwt === jwt) this.jwt = undefined;
      throw new RetryableError(`401 ${detail}`);
    }
    throw transientError(status, response.headers, `${status} ${detail}`) ?? this.refusal(route, status, detail);
  }

  private refusal(route: string, status: number, detail: string): Error {
    const message = `${this.name} answered ${route} with ${status}: ${detail}.`;
    if (status === 402) return new CapReached(`${message} Settle the account's billing, then resume the run.`);
    if (status !== 401 && status !== 403) return new TinkerError(message, status);
    return new InputError(`${message} Put its key in the variable that backend.apiKeyEnv names.`);
  }

  /** Exchanges the key for a JWT where the server asks for that, and renews the JWT at half its life. */
  private currentJwt(): TinkerClient["jwt"] {
    if (!this.usesJwt || (this.jwt && Date.now() < this.jwt.renewAt)) return this.jwt;
    const token = this.send("auth/token", { body: {} }).then(({ json }) => {
      const jwt = String(json?.jwt);
      const { exp, iat } = JSON.parse(Buffer.from(jwt.split(".")[1], "base64url").toString());
      renewed.renewAt = Date.now() + 500 * (exp - (iat ?? Date.now() / 1000));
      return jwt;
    });
    const renewed = { token, renewAt: Infinity };
    token.catch(() => (renewed.renewAt = 0));
    this.jwt = renewed;
    return renewed;
  }

  private async credentials(jwt?: TinkerClient["jwt"]): Promise<{ "x-api-key"?: string }> {
    const { apiKeyEnv } = this.connection;
    if (jwt) return { "x-api-key": await jwt.token };
    return apiKeyEnv === null ? {} : { "x-api-key": readApiKey(apiKeyEnv, "backend.apiKeyEnv") };
  }
}

const idempotencyKeys = new WeakMap<RequestOptions, string>();

/** The retries of a request share their options, and so their key. */
function idempotencyKeyOf(options: RequestOptions): string {
  if (!idempotencyKeys.has(options)) idempotencyKeys.set(options, randomUUID());
  return idempotencyKeys.get(options) as string;
}

/** Makes one short line of a server's message, which may quote the credential that it was sent. */
function summaryOf(detail: unknown, credential?: string): string {
  const text = redactSecrets(typeof detail === "string" ? detail : JSON.stringify(detail));
  const line = (credential ? text.replaceAll(credential, "[key]") : text).replace(/\s+/g, " ").trim();
  // A Python traceback has its cause at the end.
  const half = MAX_MESSAGE_CHARACTERS / 2;
  return (line.length > 2 * half ? `${line.slice(0, half)} … ${line.slice(-half)}` : line).replace(/\.$/, "");
}
