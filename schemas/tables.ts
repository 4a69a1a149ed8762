import { z } from "zod";
import {
  DocumentRow,
  PreferenceRow,
  PromptRow,
  QuestionRow,
  RubricRow,
  SeedRow,
  SftExampleRow,
  WorkRow,
} from "./datasets.ts";
import { NewerFormat } from "./errors.ts";
import {
  ComparisonRow,
  EvalRow,
  GuardrailCaseRow,
  GuardrailRow,
  KindEvalRow,
  PredictionRow,
  RetrievalEvalRow,
  RetrievalRow,
} from "./evaluations.ts";
import { CallRow, PreferenceEvalRow, RejectRow, RolloutRow, RunRow, StepRow, ValidationRow } from "./records.ts";
import { VerdictRow } from "./review.ts";

/** The format version of every manifest, run file and checkpoint that this release writes. */
export const FORMAT_VERSION = 1;

export function checkFormat(name: string, version: number): void {
  if (version > FORMAT_VERSION)
    throw new NewerFormat(
      `${name} has format ${version}, and this release reads up to ${FORMAT_VERSION}: upgrade hopsmith.`,
    );
}

/** These tables are published whole, one version at a time. */
export const datasetTables = {
  documents: DocumentRow,
  seeds: SeedRow,
  questions: QuestionRow,
  prompts: PromptRow,
  rubrics: RubricRow,
  preferences: PreferenceRow,
  sft_examples: SftExampleRow,
  work_items: WorkRow,
};

/** These tables are appended to, one part at a time. */
export const recordTables = {
  runs: RunRow,
  rejects: RejectRow,
  calls: CallRow,
  rollouts: RolloutRow,
  steps: StepRow,
  validations: ValidationRow,
  preference_evals: PreferenceEvalRow,
  evals: EvalRow,
  evals_by_kind: KindEvalRow,
  predictions: PredictionRow,
  retrievals: RetrievalRow,
  retrieval_evals: RetrievalEvalRow,
  comparisons: ComparisonRow,
  guardrails: GuardrailRow,
  guardrail_cases: GuardrailCaseRow,
  verdicts: VerdictRow,
};

export const tables = { ...datasetTables, ...recordTables };

export type DatasetTable = keyof typeof datasetTables;
export type RecordTable = keyof typeof recordTables;
export type Table = keyof typeof tables;

export const ROW_DESCRIPTIONS: Record<Table, string> = {
  documents: "a passage of a corpus, or a web result that a question quotes",
  seeds: "a seed query from a file",
  questions: "a question, synthesized or imported",
  prompts: "a chat prompt",
  rubrics: "a chat prompt with the criteria that its reply must meet",
  preferences: "a pair of replies, with the votes on it",
  sft_examples: "a conversation that SFT imitates",
  work_items: "an item's outcome, which the next refresh reuses",
  runs: "a run",
  rejects: "an item that a stage or an import rejected",
  calls: "a request to a model or a search provider",
  rollouts: "one episode of a model in the harness",
  steps: "a training step",
  validations: "a validation during GRPO",
  preference_evals: "the preference model on one source's held-out pairs",
  evals: "a model on one benchmark at one budget",
  evals_by_kind: "a model on one kind of a benchmark's questions, at one budget",
  predictions: "one question of an evaluation",
  retrievals: "what the searches for one question of an evaluation found",
  retrieval_evals: "what a model's searches, or the questions as queries, found on one benchmark",
  comparisons: "two models' difference in accuracy, on the same questions",
  guardrails: "a model on one metric of a guardrail",
  guardrail_cases: "one case of a guardrail",
  verdicts: "a verdict on a question, rubric or demonstration, from `hopsmith review` or the web page",
};

export type Row<T extends Table> = z.infer<(typeof tables)[T]>;

/** One immutable Parquet file. */
export const Part = z.object({ key: z.string(), rows: z.int() });
export type Part = z.infer<typeof Part>;

/** A pinned version of a dataset. Its table is given by where it is used. */
export const DatasetRef = z.object({ dataset: z.string(), version: z.int(), rows: z.int() });
export type DatasetRef = z.infer<typeof DatasetRef>;

/** Run ids and dataset names become keys in the lake, so they may not hold a path. */
export const SafeName = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w.-]{0,99}$/,
    "use up to 100 letters, digits, dots, dashes and underscores, a letter or digit first",
  );
