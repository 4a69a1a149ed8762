// Shares a service's concurrency and rate limits between workers, through leases in the lake.
import { randomUUID } from "node:crypto";
import { sum } from "es-toolkit/math";
import { encodeStored, readStored, type Store } from "../../lake/store.ts";
import { stableId } from "../../util/random.ts";
import type { ExternalService } from "./calls.ts";
import { coalesceCalls, perStore, type Waiter, waitInQueue } from "./concurrency.ts";

interface Claim {
  slots: number;
  renewal: number;
}

const LEASE_RENEW_MS = 500;
/** A lease expires if it is not renewed for this long by the reader's clock, since machines' clocks may differ. */
const LEASE_TTL_MS = 6000;
const LEASE_USABLE_MS = LEASE_TTL_MS / 2;
/** Slots that do not divide evenly rotate between workers this often, so that even a single slot is shared. */
const ROTATION_MS = 4 * LEASE_RENEW_MS;

/** After a 429, the allowed concurrency doubles this often. */
const RECOVERY_MS = 5000;
/** A request keeps to its schedule if its timer is at most this late, since delays would add up at a high rate. */
const CATCH_UP_MS = 10;

const serviceId = ({ name, url }: ExternalService): string => stableId(name, url);

/**
 * One worker's share of a service's slots. A worker writes its claim before it reads the others', so if two claim the
 * same slots, at least one sees the conflict and leaves them unused.
 */
class Lease {
  /** No worker sends a request before this time. */
  pausedUntil = 0;
  private readonly folder: string;
  private readonly key: string;
  private others = new Map<string, Claim & { seenAt: number }>();
  private granted = 0;
  private renewal = 0;
  private renewedAt: number | undefined;

  constructor(
    private readonly store: Store,
    service: ExternalService,
  ) {
    this.folder = `limits/${serviceId(service)}`;
    this.key = `${this.folder}/workers/${randomUUID()}.json`;
  }

  /** The granted slots, or zero once a renewal is so late that other workers may soon consider this one dead. */
  get slots(): number {
    return performance.now() - (this.renewedAt ?? -Infinity) < LEASE_USABLE_MS ? this.granted : 0;
  }

  get workers(): number {
    return this.others.size + 1;
  }

  private availableShare(concurrency: number): number {
    const index = [...this.others.keys(), this.key].sort().indexOf(this.key);
    const turn = (index + Math.floor(Date.now() / ROTATION_MS)) % this.workers;
    const fairShare = Math.floor(concurrency / this.workers) + Number(turn < concurrency % this.workers);
    return Math.max(0, Math.min(fairShare, concurrency - sum([...this.others.values()].map(({ slots }) => slots))));
  }

  private async readOthers(): Promise<void> {
    const keys = (await this.store.list(`${this.folder}/workers/`)).filter((key) => key !== this.key);
    const others: typeof this.others = new Map();
    const reads = keys.map(async (key) => {
      const claim = await readStored<Claim>(this.store, key);
      if (!claim) return;
      const earlier = this.others.get(key);
      const seenAt = earlier?.renewal === claim.renewal ? earlier.seenAt : performance.now();
      if (performance.now() - seenAt < LEASE_TTL_MS) others.set(key, { ...claim, seenAt });
      else await this.store.delete(key);
    });
    await Promise.all(reads);
    this.others = others;
  }

  private async sharePause(until: number): Promise<void> {
    const shared = (await readStored<number>(this.store, `${this.folder}/pause.json`)) ?? 0;
    this.pausedUntil = Math.max(this.pausedUntil, shared);
    if (until > Math.max(shared, Date.now())) await this.store.put(`${this.folder}/pause.json`, encodeStored(until));
  }

  async renew(concurrency: number, inFlight: number): Promise<void> {
    const startedAt = performance.now();
    const wanted = this.availableShare(concurrency);
    this.granted = Math.min(this.slots, wanted);
    const claim: Claim = { slots: Math.max(wanted, inFlight), renewal: ++this.renewal };
    await this.store.put(this.key, encodeStored(claim));
    await Promise.all([this.readOthers(), this.sharePause(this.pausedUntil)]);
    this.granted = Math.min(claim.slots, this.availableShare(concurrency));
    this.renewedAt = startedAt;
  }

  /** `nextStart` is when the rate limit allows another request. It is shared as a pause for the next worker. */
  async release(nextStart: number): Promise<void> {
    if (this.renewedAt === undefined) return;
    this.renewedAt = undefined;
    await this.sharePause(Math.max(this.pausedUntil, nextStart));
    await this.store.delete(this.key);
  }
}

/** Shares one worker's slots among its activities. A request that finds a free slot does no lake I/O. */
export class RateLimiter {
  readonly createdAt = performance.now();
  /** When the service last sent a response, usable or not. */
  answeredAt = -Infinity;
  private inFlight = 0;
  private readonly lease: Lease;
  private readonly waiting = new Set<Waiter<null>>();
  private nextStart = 0;
  private throttled = { to: Infinity, at: 0 };
  private startTimer: NodeJS.Timeout | undefined;
  private renewTimer: NodeJS.Timeout | undefined;

  constructor(
    store: Store,
    private service: ExternalService,
  ) {
    this.lease = new Lease(store, service);
  }

  /** Renews the lease, or releases it if no request needs it. */
  readonly sync = coalesceCalls(async () => {
    clearTimeout(this.renewTimer);
    this.renewTimer = undefined;
    if (this.inFlight + this.waiting.size === 0) return this.lease.release(this.nextStart);
    this.renewTimer = setTimeout(() => this.syncSoon(), LEASE_RENEW_MS);
    await this.lease.renew(this.service.concurrency, this.inFlight);
    this.startWaiting();
  });

  private syncSoon(): void {
    this.sync().catch((error: unknown) => {
      for (const waiter of this.waiting) waiter.end(error);
    });
  }

  private get allowedConcurrency(): number {
    const recovered = this.throttled.to * 2 ** Math.floor((Date.now() - this.throttled.at) / RECOVERY_MS);
    return Math.min(this.lease.slots, this.service.concurrency, recovered);
  }

  private startWaiting(): void {
    clearTimeout(this.startTimer);
    const { requestsPerMinute } = this.service;
    for (const waiter of this.waiting) {
      if (this.inFlight >= this.allowedConcurrency) return;
      const wait = Math.max(this.nextStart, this.lease.pausedUntil) - Date.now();
      if (wait > 0) {
        this.startTimer = setTimeout(() => this.startWaiting(), Math.min(wait, LEASE_RENEW_MS));
        return;
      }
      if (requestsPerMinute !== null) {
        const intervalMs = (this.lease.workers * 60_000) / requestsPerMinute;
        this.nextStart = (Date.now() - this.nextStart < CATCH_UP_MS ? this.nextStart : Date.now()) + intervalMs;
      }
      this.inFlight++;
      waiter.end();
    }
  }

  /** Runs a request once a slot is free. If runs set different limits for one service, the latest caller's apply. */
  async withSlot<T>(service: ExternalService, signal: AbortSignal, request: () => Promise<T>): Promise<T> {
    this.service = service;
    const turn = waitInQueue(this.waiting, null, signal);
    if (this.renewTimer === undefined) this.syncSoon();
    this.startWaiting();
    await turn;
    try {
      return await request();
    } finally {
      this.inFlight--;
      this.startWaiting();
    }
  }

  /** Pauses all requests for a Retry-After. Other workers see the pause at their next lease renewal. */
  pause(milliseconds: number): void {
    this.lease.pausedUntil = Math.max(this.lease.pausedUntil, Date.now() + milliseconds);
    this.syncSoon();
  }

  /** Limits concurrency to the other requests in flight. Call it in the slot of a request that got a 429. */
  throttle(): void {
    this.throttled = { to: Math.max(1, this.inFlight - 1), at: Date.now() };
  }
}

const limiters = perStore<RateLimiter>();

export function rateLimiterOf(store: Store, service: ExternalService): RateLimiter {
  return limiters(store, serviceId(service), () => new RateLimiter(store, service));
}
