// The verdicts in effect, now or when a run began, and what they do to rows.
import { sortBy } from "es-toolkit/array";
import { type Edit, REVIEW_RECORDS, type ReviewedKind, type VerdictRow } from "../../../schemas/review.ts";
import type { Lake } from "../../lake/lake.ts";
import type { Run } from "../../runs/run.ts";
import { asyncCache } from "../../util/async-cache.ts";
import { compileExclusions } from "../ingest/sources/exclusions.ts";
import { EDITORS, type ReviewedRow } from "./edits.ts";

/** A format copy has its original's verdict. */
type Reviewable = { dataset: string; id: string; original_id?: string | null };

/** Imported question sets may share ids. Every other id is a hash. */
const keyOf = (kind: ReviewedKind, { dataset, id, original_id }: Reviewable): string =>
  JSON.stringify([kind, kind === "question" ? dataset : "", original_id ?? id]);

export const reviewedKey = ({ kind, dataset, row_id }: VerdictRow): string => keyOf(kind, { dataset, id: row_id });

export const editOf = (verdict: VerdictRow | undefined): Edit => JSON.parse(verdict?.edit ?? "{}");

export class Review {
  private readonly byRow: ReadonlyMap<string, VerdictRow>;

  /** `history` is oldest first. */
  constructor(readonly history: readonly VerdictRow[]) {
    this.byRow = new Map(history.map((verdict) => [reviewedKey(verdict), verdict]));
  }

  static async read(lake: Lake): Promise<Review> {
    return new Review(sortBy(await lake.records("verdicts", REVIEW_RECORDS), ["created_at", "id"]));
  }

  /** Each reviewed row's latest verdict. */
  get inEffect(): VerdictRow[] {
    return [...this.byRow.values()];
  }

  /** The time of the last verdict that changed a row, which a run's plan pins. To accept an untouched row changes none. */
  get lastChange(): string | undefined {
    const changed = new Set(this.history.filter(({ verdict }) => verdict !== "accept").map(reviewedKey));
    return this.history.findLast((verdict) => changed.has(reviewedKey(verdict)))?.created_at;
  }

  until(time = ""): Review {
    return new Review(this.history.filter(({ created_at }) => created_at <= time));
  }

  verdictOn(kind: ReviewedKind, row: Reviewable): VerdictRow | undefined {
    return this.byRow.size === 0 ? undefined : this.byRow.get(keyOf(kind, row));
  }

  isBanned(kind: ReviewedKind, row: Reviewable): boolean {
    return this.verdictOn(kind, row)?.verdict === "ban";
  }

  /** The row's edit, unless what it was written against has changed. */
  editFor<Kind extends ReviewedKind>(kind: Kind, row: ReviewedRow<Kind>): Edit | undefined {
    const verdict = this.verdictOn(kind, row);
    if (!verdict?.edit) return undefined;
    const edit = editOf(verdict);
    return EDITORS[kind].basis(row, edit) === verdict.basis ? edit : undefined;
  }

  edited<Kind extends ReviewedKind>(kind: Kind, row: ReviewedRow<Kind>): ReviewedRow<Kind> {
    const edit = this.editFor(kind, row);
    return edit ? EDITORS[kind].apply(row, edit) : row;
  }

  /** Leaves out the banned rows, and edits the others. */
  apply<Kind extends ReviewedKind>(kind: Kind, rows: readonly ReviewedRow<Kind>[]): ReviewedRow<Kind>[] {
    return rows.filter((row) => !this.isBanned(kind, row)).map((row) => this.edited(kind, row));
  }
}

const reviews = asyncCache<Review>(4);

/** The verdicts that a run began with. An edit that holds text which the run excludes counts as a ban. */
export async function runReview(run: Run): Promise<Review> {
  const { reviewedUntil } = run.plan;
  if (reviewedUntil === undefined) return new Review([]);
  return reviews(run.identity, async () => {
    const { history } = (await Review.read(run.lake)).until(reviewedUntil);
    // A slow writer's verdict may arrive with an earlier time, and must not reach only some of the run's activities.
    const pinned = new Set(await run.once("verdicts", async () => ({ result: history.map(({ id }) => id) })));
    const exclusions = compileExclusions(run.settings.source);
    const screened = (row: VerdictRow): VerdictRow =>
      exclusions.matchTexts(Object.values(editOf(row)).flat()) === undefined ? row : { ...row, verdict: "ban" };
    return new Review(history.filter(({ id }) => pinned.has(id)).map(screened));
  });
}
