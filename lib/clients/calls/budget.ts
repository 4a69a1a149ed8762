// Prices requests and enforces the spending caps. Each worker writes only its own account, `spend/MONTH/RUN.ID.json`.

import { randomUUID } from "node:crypto";
import { sum } from "es-toolkit/math";
import { CapReached, InputError, NoUsableReplyError } from "../../../schemas/errors.ts";
import type { RunPlan } from "../../../schemas/run.ts";
import type { Settings } from "../../../schemas/settings.ts";
import type { Price } from "../../../schemas/settings-models.ts";
import { encodeStored, mapConcurrently, readStored, type Store } from "../../lake/store.ts";
import type { Run } from "../../runs/run.ts";
import { isLoopbackUrl } from "../../util/loopback.ts";
import type { ExternalService, TokenUsage } from "./calls.ts";
import { coalesceCalls, perStore, type Waiter, waitInQueue } from "./concurrency.ts";

/** Amounts in US dollars. `held` is reserved for requests that have not finished. */
interface Balance {
  spent: number;
  held: number;
}

interface SpendAccount extends Balance {
  runId: string;
  writtenAt: number;
}

type SpendCap = "run" | "month";
type RunIdentity = Pick<RunPlan, "id" | "createdAt">;

interface Reservation {
  dollars: number;
  /** Where a cap has no room for `dollars`, they are lowered to what it has left, but not below this. */
  minDollars: number;
  /** The run as the requesting activity opened it, since `resume` may raise the caps. */
  run: Run;
  shortfall?: Error;
}

export interface Grant {
  dollars: number;
  /** Set if a cap had room for only a part of what was asked for. */
  shortfall?: Error;
  /** Call it with the request's actual cost. */
  settle(cost: number): void;
}

export const NO_USAGE: TokenUsage = { inputTokens: 0, outputTokens: 0 };

const CAPS: readonly SpendCap[] = ["month", "run"];
const EPSILON = 1e-9;
/** What OpenAI and Anthropic charge for a cache write, as a multiple of the input price. */
const CACHE_WRITE_FACTOR = 1.25;
const POLL_MS = 200;

const RENEW_MS = 2000;
/** An account's reservations count as spent after this long with no write, since the requests may have been billed. */
const STALE_AFTER_MS = 5 * RENEW_MS;
/** An account idle for this long is never written again. Readers allow for clock skew, and then cache it. */
const CLOSED_AFTER_MS = 60_000;
const CACHED_AFTER_MS = 10 * CLOSED_AFTER_MS;

/** A loopback server that takes a key may be a gateway to a hosted service. */
export function isPaid({ paid, url, apiKeyEnv }: Pick<ExternalService, "paid" | "url" | "apiKeyEnv">): boolean {
  return paid ?? (apiKeyEnv !== null || !isLoopbackUrl(url));
}

/** Returns the cost in US dollars of `requests` requests with this usage each, or null if there is no price. */
export function costOf(price: Price | undefined, usage: TokenUsage = NO_USAGE, requests = 1): number | null {
  if (!price) return null;
  const { inputTokens, outputTokens, cacheWriteTokens: written = 0, cacheReadTokens = 0, billedUsd = 0 } = usage;
  const plain = Math.max(0, inputTokens - written - cacheReadTokens);
  // A write is never cheaper than plain input, so a request that is all writes bounds any other.
  const writePrice = Math.max(price.input, price.cacheWrite ?? CACHE_WRITE_FACTOR * price.input);
  const input = plain * price.input + written * writePrice + cacheReadTokens * (price.cacheRead ?? price.input);
  const trained = (usage.trainedTokens ?? 0) * (price.train ?? 0);
  return requests * Math.max(billedUsd, price.call + (input + outputTokens * price.output + trained) / 1e6);
}

/** Throws if a paid service lacks a cap or a price. `model` is the key in `prices`. */
export function checkSpendSettings(
  { spend, prices }: Pick<Settings, "spend" | "prices">,
  service: ExternalService,
  model: string,
): void {
  if (!isPaid(service)) return;
  const isModel = model !== service.name;
  const freeHint = `If it is free, set ${isModel ? `endpoints.${service.name}` : "search"}.paid to false.`;
  if (spend.run === null && spend.month === null) {
    throw new InputError(
      `${model} counts as paid, so it needs a cap: set one or both of spend.run and spend.month, in US dollars. ${freeHint}`,
    );
  }
  // A search uses no tokens, so a price for tokens alone would never reach a cap.
  if (Object.hasOwn(prices, model) && (isModel || prices[model].call > 0)) return;
  const form = isModel ? "{input: DOLLARS, output: DOLLARS}, for a million tokens" : "{call: DOLLARS}, for one request";
  throw new InputError(
    `A cap needs a price, and none is known for ${model}: under prices, add "${model}": ${form}. ${freeHint}`,
  );
}

const monthFolder = (time: number): string => `spend/${new Date(time).toISOString().slice(0, 7)}/`;

function earlierMonths({ createdAt }: RunIdentity): string[] {
  const folders: string[] = [];
  const month = new Date(`${createdAt.slice(0, 7)}-01T00:00:00Z`);
  for (; monthFolder(month.getTime()) < monthFolder(Date.now()); month.setUTCMonth(month.getUTCMonth() + 1)) {
    folders.push(monthFolder(month.getTime()));
  }
  return folders;
}

const closedAccounts = perStore<Map<string, SpendAccount>>();

async function readAccounts(store: Store, prefix: string, except?: string): Promise<SpendAccount[]> {
  const closed = closedAccounts(store, "", () => new Map());
  const keys = (await store.list(prefix)).filter((key) => key !== except);
  const accounts = await mapConcurrently(keys, async (key) => {
    const account = closed.get(key) ?? (await readStored<SpendAccount>(store, key));
    if (account && Date.now() - account.writtenAt > CACHED_AFTER_MS) closed.set(key, account);
    return account ?? [];
  });
  return accounts.flat();
}

function total(accounts: readonly SpendAccount[]): Balance {
  const isStale = ({ writtenAt }: SpendAccount): boolean => Date.now() - writtenAt > STALE_AFTER_MS;
  return {
    spent: sum(accounts.map((account) => account.spent + (isStale(account) ? account.held : 0))),
    held: sum(accounts.map((account) => (isStale(account) ? 0 : account.held))),
  };
}

async function readBalances(store: Store, run?: RunIdentity, except?: string): Promise<Record<SpendCap, Balance>> {
  const month = await readAccounts(store, monthFolder(Date.now()), except);
  const earlier = run ? earlierMonths(run).map((folder) => readAccounts(store, `${folder}${run.id}.`, except)) : [];
  const ofRun = [...month, ...(await Promise.all(earlier)).flat()].filter(({ runId }) => runId === run?.id);
  return { run: total(ofRun), month: total(month) };
}

/** Returns the US dollars that count against each cap: the run's in all months, and all runs' in this UTC month. */
export async function readSpend(store: Store, run?: RunIdentity): Promise<Record<SpendCap, number>> {
  const balances = await readBalances(store, run);
  return { run: balances.run.spent, month: balances.month.spent };
}

const dollarsOf = (reservations: Iterable<Reservation>): number => sum([...reservations].map(({ dollars }) => dollars));
const formatDollars = (dollars: number): string => `$${Number(dollars.toPrecision(4))}`;

function capError({ run, dollars }: Reservation, cap: SpendCap, spent: number): Error {
  const reached = `The cap spend.${cap} (${formatDollars(run.settings.spend[cap] ?? 0)}) is reached: ${formatDollars(spent)} is spent, and the next request may cost ${formatDollars(dollars)}.`;
  if (run.plan.command === "refresh") return new NoUsableReplyError("cap_reached", reached);
  const condition = cap === "month" ? "it is raised or the next month begins" : "it is raised";
  return new CapReached(`${reached} \`hopsmith resume ${run.id}\` continues once ${condition}.`);
}

/**
 * Enforces the caps. A request's maximum cost is written to the worker's account before the other accounts are read, so
 * two workers cannot both be granted the last dollar.
 */
class Budget {
  private readonly waiting = new Set<Waiter<Reservation>>();
  private readonly reservations = new Set<Reservation>();
  private spent = 0;
  private written: (SpendAccount & { key: string }) | undefined;
  private others = { run: { spent: 0, held: 0 }, month: { spent: 0, held: 0 } };
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly store: Store,
    private readonly run: RunIdentity,
  ) {}

  private exceededCap({ run }: Reservation, extra: (cap: SpendCap) => number): SpendCap | undefined {
    const limitOf = (cap: SpendCap): number => (run.settings.spend[cap] ?? Infinity) + EPSILON;
    return CAPS.find((cap) => this.spent + this.others[cap].spent + extra(cap) > limitOf(cap));
  }

  private affordable(waiters: Iterable<Waiter<Reservation>>): Waiter<Reservation>[] {
    let held = dollarsOf(this.reservations);
    return [...waiters].filter((waiter) => {
      const { request } = waiter;
      const fits = !this.exceededCap(request, (cap) => held + this.others[cap].held + request.dollars);
      if (!fits || !this.waiting.has(waiter)) return false;
      held += request.dollars;
      return true;
    });
  }

  private async write(held: number): Promise<string> {
    const [last, now] = [this.written, Date.now()];
    const isOpen = last && now - last.writtenAt < CLOSED_AFTER_MS && last.key.startsWith(monthFolder(now));
    if (last && !isOpen) this.spent -= last.spent;
    const key = isOpen ? last.key : `${monthFolder(Date.now())}${this.run.id}.${randomUUID()}.json`;
    const account: SpendAccount = { runId: this.run.id, spent: this.spent, held, writtenAt: now };
    // A new account has recorded no spending until the put succeeds.
    if (!isOpen) this.written = { ...account, key, spent: 0 };
    await this.store.put(key, encodeStored(account));
    this.written = { ...account, key };
    return key;
  }

  /** Writes the account, then grants the reservations that fit. Those that may fit later keep waiting. */
  readonly sync = coalesceCalls(async () => {
    clearTimeout(this.timer);
    const candidates = this.affordable(this.waiting);
    const held = dollarsOf(this.reservations) + dollarsOf(candidates.map(({ request }) => request));
    const isWritten = this.written?.held === 0 && this.written.spent === this.spent;
    if (isWritten && this.reservations.size + this.waiting.size === 0) return;
    const key = await this.write(held);
    if (this.waiting.size > 0) this.others = await readBalances(this.store, this.run, key);
    for (const { request, end } of this.affordable(candidates)) {
      this.reservations.add(request);
      end();
    }
    for (const { request, end } of this.waiting) {
      const cap = this.exceededCap(request, () => request.dollars);
      if (!cap) continue;
      request.shortfall = capError(request, cap, this.spent + this.others[cap].spent);
      const left = CAPS.map(
        (each) => (request.run.settings.spend[each] ?? Infinity) - this.spent - this.others[each].spent,
      );
      if (this.exceededCap(request, () => request.minDollars)) end(request.shortfall);
      else request.dollars = Math.max(request.minDollars, Math.min(...left));
    }
    // Jitter keeps two workers that conflicted from conflicting again.
    if (this.waiting.size > 0) this.timer = setTimeout(() => this.syncSoon(), POLL_MS * Math.random());
    else if (held > 0) this.timer = setTimeout(() => this.syncSoon(), RENEW_MS).unref();
  });

  private syncSoon(): void {
    this.sync().catch((error: unknown) => {
      for (const waiter of this.waiting) waiter.end(error);
    });
  }

  /** Reserves the dollars, or as many as the caps have left. Throws if those are fewer than `minDollars`. */
  async reserve(run: Run, dollars: number, minDollars: number, signal: AbortSignal): Promise<Grant> {
    const reservation: Reservation = { run, dollars, minDollars };
    const granted = waitInQueue(this.waiting, reservation, signal);
    this.syncSoon();
    await granted;
    const settle = (cost: number): void => {
      this.reservations.delete(reservation);
      this.spent += cost;
      this.syncSoon();
    };
    return { dollars: reservation.dollars, shortfall: reservation.shortfall, settle };
  }
}

const budgets = perStore<Budget>();

export function budgetOf({ lake: { store }, identity, plan: { id, createdAt } }: Run): Budget {
  return budgets(store, identity, () => new Budget(store, { id, createdAt }));
}
