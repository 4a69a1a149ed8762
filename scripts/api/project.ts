// The library's entry to a project: runs, status and queries, in the caller's process.

import { realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import type { z } from "zod";
import type { VerdictRequest } from "../../lib/inspect/review.ts";
import type { RunSummary } from "../../lib/inspect/summary.ts";
import { withProjectLake } from "../../lib/planning/project.ts";
import { loadSettings } from "../../lib/planning/settings.ts";
import { explainDiskFull } from "../../lib/util/disk.ts";
import { redactSecrets } from "../../lib/util/secrets.ts";
import { finishBeforeSignalExit } from "../../lib/util/stop-signal.ts";
import { InputError } from "../../schemas/errors.ts";
import type { VerdictRow } from "../../schemas/review.ts";
import { Settings } from "../../schemas/settings.ts";
import type { Launched, LaunchOptions } from "./runs.ts";
import type { SearchHit } from "./search.ts";

const COMMANDS = ["run", "refresh", "train", "eval"] as const;

/** Settings as hopsmith.yaml holds them. Every key is optional. */
export type SettingsInput = z.input<typeof Settings>;

export interface ProjectOptions extends Pick<SettingsInput, "lake" | "temporal" | "worker"> {
  /** The settings file, relative to the project's folder. The default is hopsmith.yaml, if it exists. */
  config?: string;
  /** Receives each line that the command line would show on stderr. */
  onProgress?(line: string): void;
}

/** Any other key is a setting, and overrides the settings file. */
export interface RunOptions extends Omit<SettingsInput, keyof ProjectOptions> {
  /** The default is `run`. */
  command?: (typeof COMMANDS)[number];
  id?: string;
  /** For `train`, the RUN or RUN@STEP to fork. For `eval`, the run to evaluate. */
  from?: string;
}

type QueryValue = string | number | bigint | boolean | null;
type QueryParameters = QueryValue[] | Record<string, QueryValue>;

export interface Project {
  /** Resolves once the run has completed. */
  run(options?: RunOptions): Promise<RunSummary>;
  /** Resolves once the run has started. The embedded services keep running until `down`. */
  start(options?: RunOptions): Promise<RunSummary>;
  /** Resolves once the run has completed. It does not restart a stopped run. */
  wait(id: string): Promise<RunSummary>;
  /** Continues a stopped run, and resolves once it has completed. Only operational settings may change. */
  resume(id: string, settings?: Omit<SettingsInput, keyof ProjectOptions>): Promise<RunSummary>;
  status(id: string): Promise<RunSummary>;
  pause(id: string): Promise<RunSummary>;
  cancel(id: string): Promise<RunSummary>;
  /** Resolves with the rows that `hopsmith sql --json` would print. Parameters fill `?` or `$name`. */
  query<Row = Record<string, unknown>>(sql: string, parameters?: QueryParameters): Promise<Row[]>;
  /** Resolves with what `hopsmith search --json` would print. Any option but `top` is a setting, such as `corpus`. */
  search(query: string, options?: { top?: number } & Omit<SettingsInput, keyof ProjectOptions>): Promise<SearchHit[]>;
  /** Accepts, edits or bans a question, rubric or demonstration, and resolves with the stored verdict. */
  review(request: VerdictRequest): Promise<VerdictRow>;
  /** Resolves with each reviewed row's latest verdict, or with `all` its earlier ones too. */
  verdicts(options?: { all?: boolean }): Promise<VerdictRow[]>;
  /** Stops the embedded services. */
  down(): Promise<void>;
}

/** The error for an awaited run that has failed, was stopped, or has no worker. */
export class RunIncomplete extends Error {
  override readonly name = "RunIncomplete";

  constructor(
    readonly summary: RunSummary,
    options?: ErrorOptions,
  ) {
    const { id, status, error, notes } = summary;
    const state = status === "running" ? "stalled" : status;
    super(`The run ${id} is ${state}. ${error ?? notes.at(-1) ?? ""}`.trim(), options);
  }
}

function summaryIfCompleted({ status, error }: Launched): RunSummary {
  if (status.status !== "completed") throw new RunIncomplete(status, error && { cause: redacted(error) });
  return status;
}

/** Removes API keys from the error and from its causes, in place. */
function redacted(error: unknown): unknown {
  if (!(error instanceof Error)) return error;
  // Defined, not assigned, since a DOMException's message is read-only.
  for (const key of ["message", "stack"] as const)
    Object.defineProperty(error, key, { value: redactSecrets(error[key] ?? ""), writable: true, configurable: true });
  redacted(error.cause);
  return error;
}

/** Each method imports its module on demand, so that a trainer that wants only the reward does not load DuckDB. */
function call<Module, Result>(load: Promise<Module>, use: (module: Module) => Promise<Result>): Promise<Result> {
  return load.then(use).catch((error: unknown) => {
    throw redacted(explainDiskFull(error));
  });
}

/** Formats settings as `--set` assignments, whose values are parsed as YAML, a superset of JSON. */
function assignments(settings: object): string[] {
  return Object.entries(settings)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`);
}

/** Opens the project that the command line would use in `folder`. Nothing is started or written yet. */
export function openProject(folder = ".", { config, onProgress, ...projectSettings }: ProjectOptions = {}): Project {
  const path = resolve(folder);
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new InputError(`${path} is not a folder.`);
  const set = assignments(projectSettings);
  const project: LaunchOptions = {
    // Symlinks are resolved, as in process.cwd(), so that the API and the command line give a run the same RunRef.
    folder: realpathSync(path),
    config,
    set,
    log: (line) => onProgress?.(redactSecrets(line)),
    interruptibly: finishBeforeSignalExit,
  };
  // Call this before the first await, since the caller may change its settings object as soon as a method returns.
  const withSettings = (settings: object): LaunchOptions => ({ ...project, set: [...set, ...assignments(settings)] });
  function launch({ command = "run", id, from, ...settings }: RunOptions, detach: boolean): Promise<Launched> {
    const [evaluated, forked] = command === "eval" ? [from || undefined] : [undefined, from || undefined];
    const options = { ...withSettings(settings), id, from: forked, evaluated, detach };
    return call(import("./runs.ts"), async ({ startRun }) => {
      if (!COMMANDS.includes(command)) throw new InputError(`command must be one of: ${COMMANDS.join(", ")}.`);
      if (forked && command !== "train") throw new InputError("from needs the command train or eval.");
      return startRun(command, options);
    });
  }
  return {
    run: (options = {}) => launch(options, false).then(summaryIfCompleted),
    async start(options = {}) {
      const launched = await launch(options, true);
      return launched.status.status === "running" && !launched.error ? launched.status : summaryIfCompleted(launched);
    },
    wait: (id) =>
      call(import("./status.ts"), async ({ readStatus }) =>
        summaryIfCompleted({ status: await readStatus(id, { ...project, wait: true }) }),
      ),
    resume(id, settings = {}) {
      const options = withSettings(settings);
      return call(import("./runs.ts"), ({ resumeRun }) => resumeRun(id, options)).then(summaryIfCompleted);
    },
    status: (id) => call(import("./status.ts"), ({ readStatus }) => readStatus(id, project)),
    pause: (id) => call(import("./status.ts"), ({ pauseOrCancel }) => pauseOrCancel("pause", id, project)),
    cancel: (id) => call(import("./status.ts"), ({ pauseOrCancel }) => pauseOrCancel("cancel", id, project)),
    query: <Row>(sql: string, parameters?: QueryParameters) =>
      call(import("../../lib/lake/query.ts"), ({ queryLake }) =>
        withProjectLake(project, loadSettings(project), (lake) => queryLake(lake, sql, parameters)),
      ).then(({ rows }) => rows as Row[]),
    search(query, { top, ...settings } = {}) {
      const options = { ...withSettings(settings), top, corpus: settings.corpus ?? undefined };
      return call(import("./search.ts"), ({ searchProject }) => searchProject(query, options));
    },
    review: (request) => call(import("./review.ts"), ({ reviewRow }) => reviewRow(request, project)),
    verdicts: ({ all } = {}) => call(import("./review.ts"), ({ listVerdicts }) => listVerdicts(project, all)),
    down: () =>
      call(import("../../workers/embedded/services.ts"), async ({ EmbeddedServices }) => {
        await new EmbeddedServices(project, Settings.parse({})).stop();
      }),
  };
}
