// The questions that a run trains and is evaluated on.
import type { QuestionRow } from "../../schemas/datasets.ts";
import { trains } from "../../schemas/run.ts";
import { SYNTHESIZED } from "../../schemas/settings.ts";
import type { DatasetRef } from "../../schemas/tables.ts";
import { normalizeAnswer } from "../agent/grader.ts";
import { trainersOf } from "../evaluation/models.ts";
import { uniform } from "../random.ts";
import { outputRef } from "./outputs.ts";
import { lineage } from "./policy.ts";
import type { Run } from "./run.ts";

/** The version that the run pinned, or else the one that it synthesized. */
export async function questionsRef(run: Run, name = SYNTHESIZED): Promise<DatasetRef> {
  return Object.hasOwn(run.plan.questions, name) ? run.plan.questions[name] : outputRef(run, "questions");
}

async function trainingSplit(run: Run, name: string): Promise<QuestionRow[]> {
  const rows = await run.lake.read("questions", await questionsRef(run, name));
  // A question with no answer cannot be graded.
  return rows.filter(({ split, answer }) => split === "train" && answer !== "");
}

/** The most of the training split that validation takes. */
const VALIDATION_SHARE = 0.2;

/** Synthesized originals, drawn by their answers alone, so that every run on these questions withholds the same. */
export async function validationQuestions(run: Run): Promise<QuestionRow[]> {
  const { everySteps, questions } = run.settings.grpo.validation;
  if (everySteps === null) return [];
  const originals = (await trainingSplit(run, SYNTHESIZED)).filter(({ format }) => format === null);
  return originals
    .map((row) => ({ row, rank: uniform("validation", normalizeAnswer(row.answer)) }))
    .sort((a, b) => a.rank - b.rank)
    .slice(0, Math.min(questions, Math.ceil(VALIDATION_SHARE * originals.length)))
    .map(({ row }) => row);
}

/** Leaves out every question that has the answer of a validation question. */
export async function withoutValidation(run: Run, rows: readonly QuestionRow[]): Promise<QuestionRow[]> {
  const withheld = new Set((await validationQuestions(run)).map(({ answer }) => normalizeAnswer(answer)));
  return rows.filter(({ answer }) => !withheld.has(normalizeAnswer(answer)));
}

export async function trainingQuestions(run: Run, name = SYNTHESIZED): Promise<QuestionRow[]> {
  return withoutValidation(run, await trainingSplit(run, name));
}

/** All that the weights may have been trained on, in the run or in one that it was forked from. */
async function seenBy(trained: Run): Promise<QuestionRow[]> {
  const sets = (await lineage(trained)).flatMap(({ run, byGrpo }) => {
    const ofGrpo = byGrpo && run.plan.stages.includes("grpo") ? run.settings.grpo.questions : [];
    const names = new Set([...(trains(run.plan) ? [SYNTHESIZED] : []), ...ofGrpo]);
    return [...names].map((name) => trainingSplit(run, name));
  });
  return (await Promise.all(sets)).flat();
}

/** Of an imported set, what no evaluated checkpoint was trained on; of synthesized questions, the held-out originals. */
export async function benchmarkQuestions(run: Run, benchmark: string): Promise<QuestionRow[]> {
  const ref = await questionsRef(run, benchmark);
  const rows = await run.lake.read("questions", ref);
  const seen = (await Promise.all((await trainersOf(run)).map(seenBy))).flat();
  if (ref.dataset !== SYNTHESIZED) {
    const asked = new Set(seen.map(({ question }) => question));
    const needsAnswer = (run.settings.eval.grader ?? run.settings.eval.judge) === null;
    return rows.filter(({ question, answer }) => (answer !== "" || !needsAnswer) && !asked.has(question));
  }
  // An import, or a run with another test share, may reach into this test split.
  const answers = new Set(seen.map(({ answer }) => normalizeAnswer(answer)));
  return rows.filter(
    ({ split, format, answer }) => split === "test" && format === null && !answers.has(normalizeAnswer(answer)),
  );
}
