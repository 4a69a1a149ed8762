// A run's state in the lake. Each piece of work is committed once under a key, so that a run can be retried or resumed
// without Temporal's history.

import { difference, intersection } from "es-toolkit/array";
import { InputError, NewerFormat } from "../../schemas/errors.ts";
import type { RunRow } from "../../schemas/records.ts";
import { RunPlan, type SettingChange } from "../../schemas/run.ts";
import type { Settings } from "../../schemas/settings.ts";
import { type Part, type RecordTable, type Row, SafeName } from "../../schemas/tables.ts";
import { type Corpus, openCorpus } from "../lake/corpus.ts";
import type { Lake } from "../lake/lake.ts";
import { listRecordParts } from "../lake/layout.ts";
import { encodeStored, mapConcurrently, readStored, storeOnce } from "../lake/store.ts";
import { asyncCache } from "../util/async-cache.ts";
import { redactSecrets } from "../util/secrets.ts";

/** The records appear in the views only once the work is committed. */
export interface WorkOutput<T> {
  result: T;
  records?: { [Table in RecordTable]?: Row<Table>[] };
}

interface Commit<T> {
  result: T;
  parts: { table: RecordTable; part: Part }[];
}

/** The context of the process that has a run open. */
interface RunContext {
  /** Once this signal is aborted, nothing more is committed. */
  signal?: AbortSignal;
  /** The folder that the plan's relative paths are resolved against, if it is not the working directory. */
  project?: string;
}

const memoCache = asyncCache<unknown>(8);
const corpora = asyncCache<Corpus>(3);

const planKey = (id: string): string => `runs/${id}/plan.json`;

function statusRow(plan: RunPlan, status: RunRow["status"], error: string | null, updatedAt: string): RunRow {
  const { id, command, createdAt, settings } = plan;
  return {
    id,
    command,
    status,
    error,
    policy: settings.policy,
    seed: settings.seed,
    created_at: createdAt,
    updated_at: updatedAt,
    settings: JSON.stringify(settings),
  };
}

export class Run {
  readonly id: string;
  readonly settings: Settings;
  /** Distinguishes the run from one with the same id in another lake, or in this lake before it was emptied. */
  readonly identity: string;

  private constructor(
    readonly lake: Lake,
    readonly plan: RunPlan,
    readonly context: RunContext = {},
  ) {
    this.id = plan.id;
    this.settings = plan.settings;
    this.identity = JSON.stringify([lake.location, plan.id, plan.createdAt]);
  }

  static async find(lake: Lake, id: string, context?: RunContext): Promise<Run | undefined> {
    const plan = SafeName.safeParse(id).success ? await readStored(lake.store, planKey(id)) : undefined;
    if (plan === undefined) return undefined;
    const { data, error } = RunPlan.safeParse(plan);
    if (data) return new Run(lake, data, context);
    const [{ code, path, message }] = error.issues;
    throw new (code === "unrecognized_keys" ? NewerFormat : InputError)(
      `The plan of the run ${id} cannot be read (${path.join(".")}: ${message}). If a later release made it, upgrade hopsmith.`,
    );
  }

  static async open(lake: Lake, id: string, context?: RunContext): Promise<Run> {
    const run = await Run.find(lake, id, context);
    if (run) return run;
    throw new InputError(
      `The lake at ${lake.location.url} has no run ${JSON.stringify(id)}. List them with \`hopsmith runs\`.`,
    );
  }

  /** Stores the plan of a new run. Returns undefined if the id is taken. */
  static async create(lake: Lake, plan: RunPlan): Promise<Run | undefined> {
    return (await lake.store.putIfAbsent(planKey(plan.id), encodeStored(plan))) ? new Run(lake, plan) : undefined;
  }

  /** A run that has no plan in the lake, under which a command's own requests are capped and recorded. */
  static unstored(lake: Lake, id: string, settings: Settings, context?: RunContext): Run {
    // Like a refresh, it cannot be resumed past a cap.
    const plan: RunPlan = {
      ...{ id, command: "refresh", createdAt: new Date().toISOString(), settings, stages: [], code: {} },
      ...{
        corpus: null,
        seeds: null,
        prompts: [],
        examples: [],
        pairs: [],
        rulePairs: false,
        avoided: [],
        baseline: [],
      },
      ...{ questions: {}, guardrailSets: {}, policyFingerprint: null, trainedIn: null, forkedFrom: null },
    };
    return new Run(lake, plan, context);
  }

  /** Stores new settings, the only part of a plan that may change. `resume` decides which settings can. */
  async withSettings(
    settings: Settings,
    changes: readonly SettingChange[] = [],
    settingsFile = this.plan.settingsFile,
  ): Promise<Run> {
    const plan = { ...this.plan, settings, settingsFile, changes: [...(this.plan.changes ?? []), ...changes] };
    await this.lake.store.put(planKey(this.id), encodeStored(plan));
    return new Run(this.lake, plan);
  }

  /** Returns a copy, and leaves the stored plan unchanged. */
  withOverrides(settings: Settings, signal = this.context.signal): Run {
    return new Run(this.lake, { ...this.plan, settings }, { ...this.context, signal });
  }

  private commitKey(key: string): string {
    return `runs/${this.id}/done/${key}.json`;
  }

  /** Makes work idempotent: it runs only if `key` has no commit yet. If two attempts race, the first commit wins. */
  async once<T>(key: string, work: () => Promise<WorkOutput<T>>): Promise<T> {
    const commit = await storeOnce(this.lake.store, this.commitKey(key), async (): Promise<Commit<T>> => {
      const { result, records = {} } = await work();
      const parts: Commit<T>["parts"] = [];
      for (const [table, rows] of Object.entries(records) as [RecordTable, Row<RecordTable>[]][]) {
        if (rows.length > 0) parts.push({ table, part: await this.lake.writePart(table, rows) });
      }
      this.context.signal?.throwIfAborted();
      return { result, parts };
    });
    // A retry repeats this step, in case the attempt that committed crashed before finishing it.
    for (const { table, part } of commit.parts) await this.lake.append(table, this.id, part);
    return commit.result;
  }

  async findResult<T>(key: string): Promise<T | undefined> {
    return (await readStored<Commit<T>>(this.lake.store, this.commitKey(key)))?.result;
  }

  async result<T>(key: string): Promise<T> {
    const result = await this.findResult<T>(key);
    if (result === undefined) throw new Error(`The lake has lost ${this.commitKey(key)}.`);
    return result;
  }

  /** Caches a large, immutable value that every step needs, such as a stage's plan. */
  memoize<T>(name: string, read: () => Promise<T>): Promise<T> {
    return memoCache([this.identity, name], read) as Promise<T>;
  }

  async countCommits(prefix: string): Promise<number> {
    return (await this.lake.store.list(`runs/${this.id}/done/${prefix}/`)).length;
  }

  /** The keys of the parts of a table that the commits under the prefix wrote, apart from those since purged. */
  async committedParts(prefix: string, table: RecordTable): Promise<string[]> {
    const { store } = this.lake;
    const keys = await store.list(`runs/${this.id}/done/${prefix}/`);
    const parts = await mapConcurrently(
      keys,
      async (key) => (await readStored<Commit<unknown>>(store, key))?.parts ?? [],
    );
    return intersection(
      await listRecordParts(store, table, this.id),
      parts.flat().map(({ part }) => part.key),
    );
  }

  /** When each commit under the prefix was made. */
  async commitTimes(prefix: string): Promise<number[]> {
    const commits = await this.lake.store.listObjects(`runs/${this.id}/done/${prefix}/`);
    return commits.map(({ writtenAt }) => writtenAt.getTime());
  }

  /** Returns the run's latest status row, or undefined before the first is written. */
  async state(): Promise<RunRow | undefined> {
    return (await runStates(this.lake, this.id))[0];
  }

  async status(): Promise<RunRow["status"] | undefined> {
    return (await this.state())?.status;
  }

  async setStatus(status: RunRow["status"], error: string | null = null): Promise<void> {
    const last = await this.state();
    // The machine that wrote the last status may have a clock that is ahead of this one's.
    const now = Math.max(Date.now(), last ? Date.parse(last.updated_at) + 1 : 0);
    const row = statusRow(this.plan, status, error && redactSecrets(error), new Date(now).toISOString());
    await this.lake.append("runs", this.id, await this.lake.writePart("runs", [row]));
  }
}

export async function runIds({ store }: Lake): Promise<string[]> {
  return (await store.list("runs/")).flatMap((key) => key.match(/^runs\/([^/]+)\/plan\.json$/)?.[1] ?? []);
}

/** Returns the current state of every run, or of one, oldest first. */
export async function runStates(lake: Lake, id?: string): Promise<RunRow[]> {
  const changes = (await lake.records("runs", id)).toSorted((a, b) => a.updated_at.localeCompare(b.updated_at));
  const latest = new Map(changes.map((row) => [row.id, row]));
  return [...latest.values()].sort((a, b) => a.created_at.localeCompare(b.created_at));
}

/** Like `runStates`, but with the runs whose command was killed between storing the plan and the first status. */
export async function listRuns(lake: Lake): Promise<RunRow[]> {
  const [ids, rows] = [await runIds(lake), await runStates(lake)];
  for (const id of difference(
    ids,
    rows.map((row) => row.id),
  )) {
    const { plan } = await Run.open(lake, id);
    rows.push(statusRow(plan, "interrupted", null, plan.createdAt));
  }
  return rows.sort((a, b) => a.created_at.localeCompare(b.created_at));
}

/** The run's corpus, which is empty for a run that searches the web from a list of seeds. */
export function runCorpus({ lake, plan, identity }: Run): Promise<Corpus> {
  // A purge changes the pinned row count, and so the key.
  return corpora([identity, plan.corpus], () => openCorpus(lake, plan.corpus));
}
