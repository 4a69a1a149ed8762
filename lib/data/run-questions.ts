// The questions that a run trains and validates on.

import type { QuestionRow } from "../../schemas/datasets.ts";
import { SYNTHESIZED } from "../../schemas/settings.ts";
import type { DatasetRef } from "../../schemas/tables.ts";
import { normalizeAnswer } from "../agent/grader.ts";
import { outputRef } from "../runs/outputs.ts";
import type { Run } from "../runs/run.ts";
import { sortedBy } from "../util/collections.ts";
import { uniform } from "../util/random.ts";
import { runReview } from "./review/review.ts";
import { withoutLeaks } from "./splits.ts";

/** The version of a question set that the run pinned, or else the one that the run synthesized. */
export async function questionsRef(run: Run, name = SYNTHESIZED): Promise<DatasetRef> {
  return Object.hasOwn(run.plan.questions, name) ? run.plan.questions[name] : outputRef(run, "questions");
}

/** A question set as the run's verdicts leave it. The version may be older than they are, or be an import. */
export async function readQuestions(run: Run, name = SYNTHESIZED): Promise<QuestionRow[]> {
  return (await runReview(run)).apply("question", await run.lake.read("questions", await questionsRef(run, name)));
}

export async function trainingSplit(run: Run, name: string): Promise<QuestionRow[]> {
  const rows = await readQuestions(run, name);
  // A question with no answer cannot be graded.
  return rows.filter(({ split, answer }) => split === "train" && answer !== "");
}

/** In a refresh, questions.limit also bounds the questions to demonstrate. They are in the order of their seeds. */
export function idsBeyondLimit({ plan, settings }: Run, questions: readonly QuestionRow[]): Set<string> {
  const limit = plan.command === "refresh" ? settings.questions.limit : null;
  const originals = questions.filter(({ format }) => format === null);
  return new Set(originals.slice(limit ?? Infinity).map(({ id }) => id));
}

/** The largest share of the training split that is used for validation. */
const MAX_VALIDATION_SHARE = 0.2;

/** Samples original synthesized questions by a hash of the answer, so that every run withholds the same ones. */
export async function validationQuestions(run: Run): Promise<QuestionRow[]> {
  const { everySteps, questions } = run.settings.grpo.validation;
  if (everySteps === null) return [];
  const originals = (await trainingSplit(run, SYNTHESIZED)).filter(({ format }) => format === null);
  const count = Math.min(questions, Math.ceil(MAX_VALIDATION_SHARE * originals.length));
  return sortedBy(originals, ({ answer }) => uniform("validation", normalizeAnswer(answer))).slice(0, count);
}

/** Leaves out every question that shares an answer or a quote with a validation question. */
export async function withoutValidation(run: Run, rows: readonly QuestionRow[]): Promise<QuestionRow[]> {
  return withoutLeaks(rows, await validationQuestions(run));
}

export async function trainingQuestions(run: Run, name = SYNTHESIZED): Promise<QuestionRow[]> {
  return withoutValidation(run, await trainingSplit(run, name));
}
