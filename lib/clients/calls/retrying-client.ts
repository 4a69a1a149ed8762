// Sends a request within the budget and rate limits, records its cost, and retries transient errors. No other layer
// retries a request: this one gives up with `NoUsableReplyError` or `InputError`, and Temporal retries neither.

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import { InputError, NoUsableReplyError } from "../../../schemas/errors.ts";
import type { CallRow } from "../../../schemas/records.ts";
import type { Run } from "../../runs/run.ts";
import { budgetOf, checkSpendSettings, costOf, type Grant, NO_USAGE } from "./budget.ts";
import {
  BilledFailure,
  type Call,
  type ExternalService,
  type MeteredCall,
  RequestRefusedError,
  RetryableError,
  type TokenUsage,
} from "./calls.ts";
import { MAX_TIMER_MS } from "./http.ts";
import type { Journal } from "./journal.ts";
import { type RateLimiter, rateLimiterOf } from "./rate-limiter.ts";

const MAX_RETRY_AFTER_MS = 15 * 60_000;
const INITIAL_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 30_000;
const RECENTLY_UP_MS = 300_000;
const MAX_CONSECUTIVE_FAILURES = 20;
/** A timeout may be billed, so a request gets few. With only two, its retry could meet a second hang and be dropped. */
const MAX_TIMEOUTS = 3;

export interface CallResponse<T> {
  value: T;
  usage: TokenUsage;
}

/** The state that one activity's requests share. */
export interface CallContext {
  run: Run;
  journal: Journal;
  /** Aborts the requests that are still queued. Those already sent are billed, so they are left to finish. */
  stop: AbortController;
  /** The rate limiters and budgets to sync to the lake when the activity ends. */
  toSync: Set<{ sync(): Promise<void> }>;
}

class RequestTimeoutError extends RetryableError {
  constructor(seconds: number) {
    super(`no reply within its timeoutSeconds (${seconds})`, null, "lost");
  }
}

/** Parses Retry-After, which is seconds or a date. Returns undefined if it is missing or malformed. */
export function retryAfterMs({ retryAfter }: RetryableError): number | undefined {
  if (!retryAfter) return undefined;
  const wait = /^[\d.]+$/.test(retryAfter) ? 1000 * Number(retryAfter) : Date.parse(retryAfter) - Date.now();
  return Number.isNaN(wait) ? undefined : Math.max(0, wait);
}

export function callRow(run: Run, call: MeteredCall, outcome: CallRow["outcome"], reported?: TokenUsage): CallRow {
  const usage = reported ?? call.maxUsage ?? NO_USAGE;
  const cached = outcome === "stored";
  return {
    id: randomUUID(),
    run_id: run.id,
    role: call.role,
    model: call.model,
    input_tokens: usage.inputTokens,
    output_tokens: usage.outputTokens,
    trained_tokens: usage.trainedTokens ?? null,
    cost_usd: cached ? 0 : costOf(run.settings.prices[call.model], usage),
    cached,
    outcome,
    estimated: usage === call.maxUsage,
    created_at: new Date().toISOString(),
  };
}

async function sendWithTimeout<T>(call: Call<T>, cancelled?: AbortSignal): ReturnType<Call<T>["send"]> {
  const { timeoutSeconds } = call.service;
  const timeout = new AbortController();
  const milliseconds = Math.min(1000 * timeoutSeconds, MAX_TIMER_MS);
  const timer = setTimeout(() => timeout.abort(new RequestTimeoutError(timeoutSeconds)), milliseconds);
  const signal = cancelled ? AbortSignal.any([cancelled, timeout.signal]) : timeout.signal;
  try {
    return await call.send(signal, call.maxUsage?.outputTokens);
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    clearTimeout(timer);
  }
}

/** Throttles, pauses or aborts before the slot is released, so that the next request does not hit the same error. */
function reactToError(error: unknown, { service }: Call<unknown>, limiter: RateLimiter, stop: AbortController): void {
  if (error instanceof InputError) stop.abort(error);
  if (!(error instanceof RetryableError)) return;
  if (error.kind === "throttled") limiter.throttle();
  const pause = retryAfterMs(error) ?? 0;
  if (pause > MAX_RETRY_AFTER_MS) {
    const wait = `${Math.ceil(pause / 60_000)} minutes (${error.message})`;
    stop.abort(new InputError(`${service.name} asks for a wait of ${wait}. Resume the run then.`));
  } else if (pause > 0) limiter.pause(pause);
}

/** Reserves the most that a call can cost. Where a cap has less left, it returns the call with a lower token limit. */
async function reserve<C extends MeteredCall & Pick<Call<unknown>, "minOutputTokens">>(
  { run, stop, toSync }: CallContext,
  call: C,
): Promise<[C, Grant?]> {
  const { maxUsage, minOutputTokens } = call;
  const price = run.settings.prices[call.model];
  const maxCost = costOf(price, maxUsage);
  if (!maxCost) return [call];
  const outputTokens = minOutputTokens ?? maxUsage?.outputTokens ?? 0;
  const minCost = costOf(price, maxUsage && { ...maxUsage, outputTokens }) ?? maxCost;
  toSync.add(budgetOf(run));
  const grant = await budgetOf(run).reserve(run, maxCost, minCost, stop.signal);
  if (!maxUsage || grant.dollars === maxCost) return [call, grant];
  const affordable = outputTokens + Math.floor((1e6 * (grant.dollars - minCost)) / price.output);
  return [{ ...call, maxUsage: { ...maxUsage, outputTokens: affordable } }, grant];
}

export async function sendMetered<T>(
  context: CallContext,
  call: MeteredCall,
  work: (count: (usage: TokenUsage) => void) => Promise<T>,
): Promise<T> {
  const [, grant] = await reserve(context, call);
  const used = { inputTokens: 0, outputTokens: 0, trainedTokens: 0 };
  let outcome: CallRow["outcome"] = "lost";
  try {
    const value = await work(({ inputTokens, outputTokens, trainedTokens = 0 }) => {
      used.inputTokens += inputTokens;
      used.outputTokens += outputTokens;
      used.trainedTokens += trainedTokens;
    });
    outcome = "answered";
    return value;
  } finally {
    const row = Object.values(used).some(Boolean) ? callRow(context.run, call, outcome, used) : undefined;
    grant?.settle(row?.cost_usd ?? 0);
    if (row) await context.journal.add(row);
  }
}

async function sendOnce<T>(context: CallContext, wanted: Call<T>): Promise<CallResponse<T>> {
  const { run, journal, stop, toSync } = context;
  checkSpendSettings(run.settings, wanted.service, wanted.model);
  const limiter = rateLimiterOf(run.lake.store, wanted.service);
  toSync.add(limiter);
  const [call, grant] = await reserve(context, wanted);
  let row: CallRow | undefined;
  try {
    return await limiter.withSlot(call.service, stop.signal, async () => {
      try {
        const { value, usage } = await sendWithTimeout(call, run.context.signal);
        limiter.answeredAt = performance.now();
        row = callRow(run, call, "answered", usage);
        return { value, usage: { inputTokens: row.input_tokens, outputTokens: row.output_tokens } };
      } catch (thrown) {
        const cause = thrown instanceof BilledFailure ? thrown.cause : thrown;
        // A reply that a cap's lower limit cut off is left for a run with more money.
        const isCutOff = cause instanceof NoUsableReplyError && cause.reason === "cut_off";
        const error = (isCutOff && grant?.shortfall) || cause;
        if (thrown instanceof BilledFailure) {
          if (!(error instanceof RetryableError)) limiter.answeredAt = performance.now();
          row = callRow(run, call, "unusable", thrown.usage);
        } else if (run.context.signal?.aborted || (error instanceof RetryableError && error.kind === "lost")) {
          row = callRow(run, call, "lost");
        }
        reactToError(error, call, limiter, stop);
        throw error;
      }
    });
  } finally {
    grant?.settle(row?.cost_usd ?? 0);
    if (row) await journal.add(row);
  }
}

/** A rate limit, or a server that is starting or may be restarting, gets about a minute of retries. */
function maxAttempts(failure: RetryableError, limiter: RateLimiter): number {
  const looksDown = failure.kind === "unreachable" || (failure.kind === "failed" && failure.retryAfter === null);
  // A new worker has had no answer yet, and must not drop items over an outage that its predecessor would have outlasted.
  const upAt = failure.kind === "failed" ? Math.max(limiter.answeredAt, limiter.createdAt) : limiter.answeredAt;
  const mayBeRestarting = looksDown && performance.now() - upAt < RECENTLY_UP_MS;
  return failure.kind === "throttled" || failure.kind === "starting" || mayBeRestarting ? 8 : 4;
}

/** Sends one activity's requests to one service. */
export class RetryingClient {
  cacheHits = 0;
  private failures = { consecutive: 0, at: 0 };
  /** Admits enough calls to refill every slot at once. The rest wait here, reserving no money and using no attempts. */
  private readonly admit: LimitFunction;
  private readonly limiter: RateLimiter;

  constructor(
    private readonly context: CallContext,
    private readonly service: ExternalService,
  ) {
    this.admit = pLimit(2 * service.concurrency);
    this.limiter = rateLimiterOf(context.run.lake.store, service);
  }

  /**
   * Fails one item, or the run after many failures in a row. Cache hits raise that threshold, since a resumed run may
   * have nothing left but the items that the service rejects.
   */
  private giveUp(failure: NoUsableReplyError): Error {
    const consecutive = this.limiter.answeredAt > this.failures.at ? 1 : this.failures.consecutive + 1;
    this.failures = { consecutive, at: performance.now() };
    if (consecutive < Math.max(MAX_CONSECUTIVE_FAILURES, this.cacheHits)) return failure;
    return new InputError(`${consecutive} calls in a row failed. ${failure.message}. Fix that, then resume the run.`);
  }

  private async sendWithRetries<T>(call: Call<T>): Promise<CallResponse<T>> {
    const { name, url } = this.service;
    const { signal } = this.context.stop;
    let [since, timeouts] = [performance.now(), 0];
    for (let attempt = 1; ; attempt++) {
      try {
        return await sendOnce(this.context, call);
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof RequestRefusedError) throw this.giveUp(error);
        if (!(error instanceof RetryableError)) throw error;
        const othersSucceeded = this.limiter.answeredAt > since;
        // A 429 does not use up attempts while other requests are succeeding.
        if (error.kind === "throttled" && othersSucceeded) [attempt, since] = [1 + timeouts, performance.now()];
        const isExhausted =
          error instanceof RequestTimeoutError
            ? ++timeouts >= MAX_TIMEOUTS
            : attempt - timeouts >= maxAttempts(error, this.limiter);
        if (isExhausted) {
          if (error.kind !== "unreachable")
            throw this.giveUp(
              new NoUsableReplyError("unavailable", `${name} failed ${attempt} times: ${error.message}`),
            );
          throw new InputError(
            `Nothing answers for ${name} at ${new URL(url).origin} (${error.message}). Start the server or fix its url, then resume the run.`,
          );
        }
        // The rate limiter makes every request wait for a Retry-After, so only other errors back off here.
        if (retryAfterMs(error) !== undefined) continue;
        const backoffMs = Math.min(MAX_BACKOFF_MS, INITIAL_BACKOFF_MS * 2 ** (attempt - 1));
        await sleep(backoffMs * (0.75 + Math.random() / 2), null, { signal }).catch(() => undefined);
      }
    }
  }

  send<T>(call: Call<T>): Promise<CallResponse<T>> {
    return this.admit(() =>
      this.sendWithRetries(call).catch((error: unknown) => {
        if (error instanceof InputError) this.context.stop.abort(error);
        throw error;
      }),
    );
  }
}
