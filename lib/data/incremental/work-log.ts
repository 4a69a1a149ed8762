// The work log records each item's outcome and the documents that it depends on, so that a run redoes only stale items.

import { sortBy } from "es-toolkit/array";
import type { DocumentFingerprint, DocumentRow, WorkRow } from "../../../schemas/datasets.ts";
import type { Settings } from "../../../schemas/settings.ts";
import { isHybrid } from "../../../schemas/settings-search.ts";
import type { DatasetRef } from "../../../schemas/tables.ts";
import type { Corpus } from "../../lake/corpus.ts";
import type { Lake } from "../../lake/lake.ts";
import { type Run, runCorpus } from "../../runs/run.ts";
import type { SearchResult } from "../../search/search.ts";
import { stableId } from "../../util/random.ts";
import { isServiceError } from "./gates.ts";

export const KEPT = "kept";
export const BEYOND_LIMIT = "beyond_limit";
export type LoggedStage = "seeds" | "trajectories" | "rubrics" | "calibration";

const dependsOnSearch = (stage: LoggedStage): boolean => stage === "seeds" || stage === "trajectories";

const DAY_MS = 86_400_000;
/** A transient outcome says nothing about the item, so the next run retries it. */
export const isTransientOutcome = (outcome: string): boolean =>
  ["unavailable", "cap_reached", BEYOND_LIMIT].includes(outcome);

function fingerprintOf({ documentId, title, text, section = "", url = "" }: SearchResult): DocumentFingerprint {
  return { document_id: documentId, hash: stableId(title, text, section, url) };
}

export function passageOf({ id, title, text, section, url }: DocumentRow): SearchResult {
  return { documentId: id, title, text, ...(section && { section }), ...(url && { url }) };
}

/** A service error's recipe includes the token limit and attempts, so that changing either retries the item. */
function recipeFor(recipe: string, outcome: string, { teacher }: Settings): string {
  return isServiceError(outcome) ? stableId(recipe, teacher.maxTokens, teacher.attempts) : recipe;
}

/** Each corpus, retriever and search provider has its own log, so that none overwrites another's work. */
export function workLogName(stage: LoggedStage, { search }: Settings, corpus: string | undefined): string {
  const prefix = isHybrid(search) ? `${stage}.hybrid` : stage;
  return dependsOnSearch(stage) ? `${prefix}-${searchSourceName(search, corpus)}`.slice(0, 100) : stage;
}

export function searchSourceName({ provider }: Settings["search"], corpus: string | undefined): string {
  return provider === "corpus" && corpus !== undefined ? corpus : provider;
}

/** The run's corpus, if it searches that. On the web there is none to check: a cached result outlives its page. */
export async function searchedCorpus(run: Run): Promise<Corpus | undefined> {
  return run.settings.search.provider === "corpus" ? runCorpus(run) : undefined;
}

/** The hashes that each of the rows' documents has now: this release's, and 0.1.0's, which has no section or URL. */
async function currentHashes(corpus: Corpus, rows: readonly WorkRow[]): Promise<Map<string, string[]>> {
  const hashes = new Map<string, string[]>();
  for (const { evidence } of rows) {
    const unread = evidence.map(({ document_id }) => document_id).filter((id) => !hashes.has(id));
    for (const [id, row] of await corpus.get(unread))
      hashes.set(id, [fingerprintOf(passageOf(row)).hash, stableId(row.title, row.text)]);
  }
  return hashes;
}

export class WorkLog {
  private constructor(
    readonly rows: ReadonlyMap<string, WorkRow>,
    readonly corpus: Corpus | undefined,
    private readonly hashes: ReadonlyMap<string, string[]> | undefined,
    private readonly settings: Settings,
    private readonly now: string,
  ) {}

  static async read(
    lake: Lake,
    ref: DatasetRef | null,
    corpus: Corpus | undefined,
    settings: Settings,
    now: string,
  ): Promise<WorkLog> {
    const rows = ref ? await lake.read("work_items", ref) : [];
    const hashes = corpus && (await currentHashes(corpus, rows));
    return new WorkLog(new Map(rows.map((row) => [row.id, row])), corpus, hashes, settings, now);
  }

  /** The log as the run first found it, regardless of what has been published since. */
  static async forRun(run: Run, stage: LoggedStage): Promise<WorkLog> {
    const { lake, settings, plan } = run;
    const ref = await run.once(`${stage}/log`, async () => ({
      result: (await lake.latest("work_items", workLogName(stage, settings, plan.corpus?.dataset))) ?? null,
    }));
    const corpus = stage === "calibration" ? undefined : await searchedCorpus(run);
    return WorkLog.read(lake, ref, corpus, settings, plan.createdAt);
  }

  /** The item's row if this recipe made it, even if its documents have changed since. */
  findByRecipe(id: string, recipe: string): WorkRow | undefined {
    const row = this.rows.get(id);
    return row && row.recipe === recipeFor(recipe, row.outcome, this.settings) ? row : undefined;
  }

  /** The item's row if it need not be redone: same recipe and documents, no transient failure, and not too old. */
  findReusable(id: string, recipe: string): WorkRow | undefined {
    const row = this.findByRecipe(id, recipe);
    if (!row || isTransientOutcome(row.outcome)) return undefined;
    return this.isRecent(row) && this.isEvidenceUnchanged(row) ? row : undefined;
  }

  /** The item's row if it was kept, and only a change to its documents stops its reuse. */
  findEdited(id: string, recipe: string): WorkRow | undefined {
    const row = this.findByRecipe(id, recipe);
    return row?.outcome === KEPT && this.isRecent(row) && !this.isEvidenceUnchanged(row) ? row : undefined;
  }

  private isRecent({ done_at }: WorkRow): boolean {
    const age = Math.max(0, Date.parse(this.now) - Date.parse(done_at));
    return age < (this.settings.refresh.maxAgeDays ?? Infinity) * DAY_MS;
  }

  isEvidenceUnchanged({ evidence }: WorkRow): boolean {
    const { hashes } = this;
    return !hashes || evidence.every(({ document_id, hash }) => hashes.get(document_id)?.includes(hash));
  }
}

interface WorkItem {
  id: string;
  recipe: string;
  outcome: string;
  /** The passages that the result depends on. */
  passages: readonly SearchResult[];
  result: unknown;
}

export function workRow(run: Run, stage: LoggedStage, { id, recipe, outcome, passages, result }: WorkItem): WorkRow {
  return {
    id,
    dataset: workLogName(stage, run.settings, run.plan.corpus?.dataset),
    recipe: recipeFor(recipe, outcome, run.settings),
    outcome,
    evidence: [...new Map(passages.map((passage) => [passage.documentId, fingerprintOf(passage)])).values()],
    result: JSON.stringify(result),
    run_id: run.id,
    done_at: run.plan.createdAt,
  };
}

/** The rows replace the whole log, so include those carried over. Identical rows create no new version. */
export async function publishWorkLog(run: Run, rows: readonly WorkRow[]): Promise<void> {
  if (rows.length === 0) return;
  const part = await run.lake.writePart("work_items", sortBy(rows, ["id"]));
  await run.lake.publish("work_items", rows[0].dataset, [part], { runId: run.id });
}
