// The interface to every external service, which adds a response cache, rate limits, retries and spending caps.
import { NoUsableReplyError } from "../../../schemas/errors.ts";
import type { EndpointSettings } from "../../../schemas/settings-models.ts";

export interface ExternalService
  extends Pick<EndpointSettings, "apiKeyEnv" | "paid" | "concurrency" | "requestsPerMinute" | "timeoutSeconds"> {
  /** An endpoint's name, or a search provider. */
  name: string;
  url: string;
}

export interface TokenUsage {
  inputTokens: number;
  outputTokens: number;
  /** The input tokens that the provider read from its prompt cache, and those that it wrote to it. */
  cacheReadTokens?: number;
  cacheWriteTokens?: number;
  trainedTokens?: number;
  /** What the provider says that it charged. */
  billedUsd?: number;
}

export interface Call<T> {
  service: ExternalService;
  /** The role that the `calls` view records. */
  role: string;
  /** The key of this call's price in `prices`. */
  model: string;
  /** Everything that determines the response, as JSON. With `model` and `sample`, it forms the cache key. */
  request: unknown;
  /** Distinguishes independent samples of one request. */
  sample?: number;
  /** How long a cached response is valid. By default it never expires. */
  expireDays?: number;
  /** Bypasses the response cache, for a caller that stores the response itself. */
  uncached?: boolean;
  /** An upper bound on one request's usage, whose cost is reserved against the spending caps. */
  maxUsage?: TokenUsage;
  /** The fewest output tokens worth asking for, where a cap has no room for those of `maxUsage`. */
  minOutputTokens?: number;
  /** A cached value that fails this check counts as a cache miss. */
  accepts?(value: T): boolean;
  /** Runs on a cache miss, before anything is reserved or sent. */
  prepare?(): Promise<void>;
  /** Sends one request, without retrying. The value is cached as JSON. */
  send(signal: AbortSignal, maxOutputTokens?: number): Promise<{ value: T; usage?: TokenUsage }>;
}

/** Thrown by `send` for a transient error: 429, 5xx or a lost connection. An `InputError` ends the run instead. */
export class RetryableError extends Error {
  constructor(
    message: string,
    /** The raw Retry-After header. */
    readonly retryAfter: string | null = null,
    /** `throttled` is a 429. An `unreachable` request never arrived. A `lost` one did, and may be billed. */
    readonly kind: "failed" | "throttled" | "starting" | "unreachable" | "lost" = "failed",
  ) {
    super(message);
  }
}

/** Thrown by `send` for a response that is billed but unusable. `Calls.make` rethrows the cause. */
export class BilledFailure extends Error {
  constructor(
    override readonly cause: Error,
    readonly usage?: TokenUsage,
  ) {
    super(cause.message);
  }
}

/** Thrown by `send` when the service rejects a request, and it is unclear whether it would accept others. */
export class RequestRefusedError extends NoUsableReplyError {
  constructor(message: string) {
    super("unavailable", message);
  }
}

export type MeteredCall = Pick<Call<unknown>, "role" | "model" | "maxUsage">;

export interface Calls {
  /** Throws `NoUsableReplyError` if only this item failed, and `InputError` if the run cannot continue. */
  make<T>(call: Call<T>): Promise<T>;
  /** Only caps and records work whose client has its own retries. `work` counts its usage as it goes. */
  meter<T>(call: MeteredCall, work: (count: (usage: TokenUsage) => void) => Promise<T>): Promise<T>;
  /** Records pending calls and spending. Call it when an activity ends, whether or not it succeeded. */
  flush(): Promise<void>;
}
