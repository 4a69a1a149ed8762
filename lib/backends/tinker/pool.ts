// The models that this process has loaded on a server. Loading takes seconds to minutes, so a model is kept between
// calls for as long as it is certain to hold a saved state, and is closed after any doubt.
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { InputError } from "../../../schemas/errors.ts";
import { untilAborted } from "../../util/until-aborted.ts";
import { TinkerError } from "./client.ts";
import { NoFreeSlotError, type RemoteModel, type SamplingSession } from "./model.ts";

/** An evaluation uses the most at once: three policies and the preference model. */
const MAX_IDLE_MODELS = 4;
const IDLE_MS = 300_000;
/** By default, SkyRL frees a killed worker's slot within six minutes. */
const SLOT_WAIT_MS = 600_000;
const SLOT_POLL_MS = 2000;
const MAX_ATTEMPTS = 4;

export interface Holding {
  /** The saved state whose weights the model has. */
  path: string;
  /** Whether its optimizer is the state's or a fresh one. It is absent for a model that must not be trained. */
  optimizer?: "saved" | "fresh";
}

export interface Lease {
  model: RemoteModel;
  /** The one sampler of the model's present weights. */
  sampler?: Promise<SamplingSession>;
  /** Setting this returns a model that was taken for changing to the pool. */
  holds?: Holding;
}

interface Entry {
  holds?: Holding;
  users: number;
  lease: Promise<Lease>;
  isOpen: boolean;
  idleTimer?: NodeJS.Timeout;
}

type Open = () => Promise<RemoteModel>;

/** Repeats work whose model failed. The work must start from a saved state, so that nothing of it counts twice. */
export async function retryingOnNewModel<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof TinkerError)) throw error;
      if (attempt === MAX_ATTEMPTS) throw new InputError(`${error.message} That was attempt ${attempt}: see its log.`);
      await sleep(250 * (attempt - 1) ** 2, undefined, { signal });
    }
  }
}

export class ModelPool {
  /** In order of last use. */
  private readonly entries = new Set<Entry>();
  /** Models open one at a time, since a flushed slot must go to the model that it was flushed for. */
  private readonly opening = pLimit(1);

  /**
   * Lends a model of a state, which other readers share. It does not train meanwhile, because SkyRL has one set of
   * weights for a model: JAX would load the sampler's over the trainer's, and Megatron would sample from the latest.
   */
  read<T>(path: string, open: Open, signal: AbortSignal | undefined, use: (lease: Lease) => Promise<T>): Promise<T> {
    const entry = [...this.entries].findLast(({ holds }) => holds?.path === path) ?? this.add(open, signal, { path });
    return this.lend(entry, signal, use).catch(async (error) => {
      // An abandoned sample may still be queued, and overwrite the weights after a step. Reading stays safe.
      if (signal?.aborted && entry.holds) entry.holds = { path };
      else await this.close(entry);
      throw error;
    });
  }

  /** Lends a model to one user, who may change it. It is closed afterwards, unless `use` says what it then holds. */
  async change<T>(
    from: Holding | null,
    open: Open,
    signal: AbortSignal | undefined,
    use: (lease: Lease) => Promise<T>,
  ): Promise<T> {
    const fits = ({ users, holds }: Entry): boolean =>
      from !== null && users === 0 && holds?.path === from.path && holds.optimizer === from.optimizer;
    const entry = [...this.entries].find(fits) ?? this.add(open, signal);
    entry.holds = undefined;
    try {
      return await this.lend(entry, signal, async (lease) => {
        Object.assign(lease, { sampler: undefined, holds: undefined });
        const result = await use(lease);
        entry.holds = lease.holds;
        return result;
      });
    } finally {
      if (!entry.holds) await this.close(entry);
    }
  }

  /** Closes the idle models of a state, or with no path all idle models. */
  async closeIdle(path?: string): Promise<void> {
    const chosen = this.idle().filter(({ holds }) => path === undefined || holds?.path === path);
    await Promise.all(chosen.map((entry) => this.close(entry)));
  }

  private idle(): Entry[] {
    return [...this.entries].filter(({ users, isOpen }) => users === 0 && isOpen);
  }

  private add(open: Open, signal?: AbortSignal, holds?: Holding): Entry {
    const lease = this.opening(() => this.openInFreeSlot(open, signal)).then(
      (model) => {
        entry.isOpen = true;
        return { model };
      },
      (error) => {
        this.entries.delete(entry);
        // Other readers were not cancelled, and open the model again.
        throw signal?.aborted ? new TinkerError("The model's loading was cancelled.") : error;
      },
    );
    const entry: Entry = { holds, users: 0, lease, isOpen: false };
    return entry;
  }

  private async openInFreeSlot(open: Open, signal?: AbortSignal): Promise<RemoteModel> {
    for (let deadline = Date.now() + SLOT_WAIT_MS, hasWaited = false; ; ) {
      signal?.throwIfAborted();
      try {
        return await open();
      } catch (error) {
        if (!(error instanceof NoFreeSlotError)) throw error;
        // No call holds one model while it waits for another, so a model that is in use here will become idle.
        if ([...this.entries].some(({ isOpen }) => isOpen)) deadline = Date.now() + SLOT_WAIT_MS;
        if (Date.now() > deadline)
          throw new InputError(`${error.message} Stop its other clients, or raise max_lora_adapters, or use Megatron.`);
        const [oldest] = this.idle();
        if (!oldest && !hasWaited) console.error(`${error.message} Waiting for a model to be freed.`);
        hasWaited ||= !oldest;
        await (oldest ? this.close(oldest) : sleep(SLOT_POLL_MS, undefined, { signal }));
      }
    }
  }

  private async lend<T>(entry: Entry, signal: AbortSignal | undefined, use: (lease: Lease) => Promise<T>): Promise<T> {
    clearTimeout(entry.idleTimer);
    entry.users++;
    this.entries.delete(entry);
    this.entries.add(entry);
    try {
      return await untilAborted(entry.lease.then(use), signal);
    } finally {
      if (--entry.users === 0 && this.entries.has(entry))
        entry.idleTimer = setTimeout(() => this.close(entry), IDLE_MS).unref();
      for (const extra of this.idle().slice(0, -MAX_IDLE_MODELS)) if (extra !== entry) void this.close(extra);
    }
  }

  private async close(entry: Entry): Promise<void> {
    clearTimeout(entry.idleTimer);
    this.entries.delete(entry);
    const closed = entry.lease.then(({ model }) => model.close()).catch(() => {});
    if (entry.isOpen) await closed;
  }
}

const pools = new Map<string, ModelPool>();

export function poolOf(url: string): ModelPool {
  const pool = pools.get(url) ?? new ModelPool();
  pools.set(url, pool);
  return pool;
}

/** Frees this process's slots at once, where the server would otherwise wait for their sessions to expire. */
export async function closeIdleModels(): Promise<void> {
  await Promise.all([...pools.values()].map((pool) => pool.closeIdle()));
}

process.on("beforeExit", closeIdleModels);
