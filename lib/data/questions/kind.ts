// The question-kind seam: what a teacher implements to make questions of one or more kinds from a seed.
import type { QuestionKind, QuestionRow } from "../../../schemas/datasets.ts";
import type { QuestionSettings } from "../../../schemas/settings-data.ts";
import type { Search, SearchResult } from "../../search/search.ts";
import type { Reject } from "../../util/rejects.ts";

/** A number of questions for each kind. */
export type KindCounts = Partial<Record<QuestionKind, number>>;

/** The work on one seed. */
export interface SeedContext {
  search: Search;
  settings: QuestionSettings;
  /** The run's random seed. */
  seed: number;
  /** Records passages that were read. Every quoted passage must be recorded, and a seed with no question rests on all. */
  read(passages: readonly SearchResult[]): void;
  /** Records a title that the corpus lacks. The seed is worked on again when a document brings it. */
  awaits(title: string): void;
}

/** A worded question. The work log stores it as JSON, so that after an edit that keeps its quotes only `check` runs. */
export interface Draft<Detail = unknown>
  extends Pick<QuestionRow, "question" | "answer" | "aliases" | "chain" | "sources">,
    Partial<Pick<QuestionRow, "items" | "conclusion" | "pass_rate" | "from_memory">> {
  kind: QuestionKind;
  /** Whatever else `check` needs. */
  detail: Detail;
}

/** `stage` overrides the reject's stage, which is otherwise chain for `propose`, question for `write`, or verify. */
export interface Judged<Kept> {
  kept: Kept[];
  rejects: (Reject & { stage?: string })[];
}

/**
 * Each step gets all of a seed's items at once, so that a model can judge them in one request, and is skipped if there
 * are none. A step that throws `NoUsableReplyError` rejects them all. Grading goes by kind: see `hasShortAnswer`.
 */
export interface QuestionMaker<Proposal = unknown, Detail = unknown> {
  /** The kinds that it makes, and how many of each a seed is asked for unless questions.kinds says otherwise. */
  readonly perSeed: KindCounts;
  /** Gathers evidence for about `wanted` questions. `seed` is a title, a query or a passage's id, as the teacher chose. */
  propose(context: SeedContext, seed: string, wanted: KindCounts): Promise<Judged<Proposal>>;
  write(context: SeedContext, proposals: Proposal[]): Promise<Judged<Draft<Detail>>>;
  /** Returns the drafts that stand, which it may have repaired or turned into a simpler kind. */
  check(context: SeedContext, drafts: Draft<Detail>[]): Promise<Judged<Draft<Detail>>>;
}

/** What synthesis needs of any teacher. */
export interface QuestionAuthor {
  readonly name: string;
  readonly promptHash: string | null;
  readonly makers: readonly QuestionMaker[];
}

/** Whether `gradeReply` can grade the question. An `explain` question is graded by a rubric drawn from its evidence. */
export const hasShortAnswer = ({ answer }: Pick<QuestionRow, "answer">): boolean => answer !== "";

/** The steps to each of the two things that a comparison compares. The last step of each has the compared value. */
export function comparedSides({ chain }: Pick<QuestionRow, "chain">): [QuestionRow["chain"], QuestionRow["chain"]] {
  return [chain.slice(0, chain.length / 2), chain.slice(chain.length / 2)];
}

/** The hops that the question itself leads to: a lookup's or a bridge's first, and the first of each side of a comparison. */
export function startingHops(question: Pick<QuestionRow, "kind" | "chain">): QuestionRow["chain"] {
  return question.kind === "comparison" ? comparedSides(question).map(([first]) => first) : [question.chain[0]];
}
