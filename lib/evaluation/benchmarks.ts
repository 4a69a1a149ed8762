// Selects a benchmark's questions, leaving out those that an evaluated checkpoint was trained on.

import type { QuestionRow } from "../../schemas/datasets.ts";
import { trainsPolicy } from "../../schemas/run.ts";
import { SYNTHESIZED } from "../../schemas/settings.ts";
import { normalizedText } from "../data/questions/dedupe.ts";
import { questionsRef, readQuestions, trainingSplit } from "../data/run-questions.ts";
import { withoutLeaks } from "../data/splits.ts";
import type { Run } from "../runs/run.ts";
import { evaluatedAncestry } from "./models.ts";

async function trainingQuestions(evaluation: Run): Promise<QuestionRow[]> {
  const sets = (await evaluatedAncestry(evaluation)).flatMap(({ run, includesGrpo }) => {
    const grpoSets = includesGrpo && run.plan.stages.includes("grpo") ? run.settings.grpo.questions : [];
    const names = new Set([...(trainsPolicy(run.plan) ? [SYNTHESIZED] : []), ...grpoSets]);
    return [...names].map((name) => trainingSplit(run, name));
  });
  return (await Promise.all(sets)).flat();
}

/** An imported set gives its unseen questions. The synthesized set gives its test split, without format variants. */
export async function benchmarkQuestions(run: Run, benchmark: string): Promise<QuestionRow[]> {
  const ref = await questionsRef(run, benchmark);
  const rows = await readQuestions(run, benchmark);
  const seen = await trainingQuestions(run);
  if (ref.dataset !== SYNTHESIZED) {
    const seenQuestions = new Set(seen.map(normalizedText));
    const needsAnswer = (run.settings.eval.grader ?? run.settings.eval.judge) === null;
    return rows.filter((row) => (row.answer !== "" || !needsAnswer) && !seenQuestions.has(normalizedText(row)));
  }
  // The evaluated runs may have trained on an imported set, a later version, or a version from release 0.1.0.
  return withoutLeaks(
    rows.filter(({ split, format }) => split === "test" && format === null),
    seen,
  );
}
