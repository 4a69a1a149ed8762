import type { QuestionRow } from "../../schemas/datasets.ts";
import { gradeReply } from "../agent/grader.ts";
import { type Agent, finalReply, type HarnessSettings } from "../agent/harness.ts";
import { stableId, uniform } from "../random.ts";
import { type StageResult, sift } from "../rejects.ts";
import { sentenceOf } from "../teacher/teacher.ts";
import { attempt } from "./attempt.ts";
import { hasRival, onePassageAnswers, oneSearchFinds, outerSinglesOut } from "./checks.ts";
import { FORMAT_NAMES, FORMATS } from "./formats.ts";
import { splitOf } from "./split.ts";
import { type QuestionContext, RESULTS, type RejectReason } from "./stage.ts";
import type { Draft } from "./write.ts";

/** The article's agent, with whole passages for snippets. */
export const SOLVER_VIEW: HarnessSettings = {
  budget: 5,
  results: RESULTS,
  snippetWords: 300,
  maxQueryCharacters: 250,
  spareTurns: 2,
};

function toRow({ teacher, settings }: QuestionContext, { question, steps, sources }: Draft): QuestionRow {
  const [answer, ...aliases] = steps[0].names;
  return {
    id: stableId("question", question, answer),
    dataset: "synthesized",
    question,
    answer,
    aliases,
    hops: steps.length,
    split: splitOf(answer, settings.testShare),
    format: null,
    original_id: null,
    teacher: teacher.name,
    prompt_hash: teacher.promptHash,
    sources,
    chain: steps.map(({ title, statement }) => ({
      entity: title,
      statement: sentenceOf(title, statement),
      quote: statement.quote,
      document_id: statement.documentId,
    })),
  };
}

async function solves(context: QuestionContext, agent: Agent, row: QuestionRow, budget: number): Promise<boolean> {
  const { messages } = await attempt(agent, row.question, context.search, { ...SOLVER_VIEW, budget });
  return gradeReply(finalReply(messages), row).grade === "correct";
}

/** The cheap checks come first, and the solvers last. */
async function verify(context: QuestionContext, draft: Draft): Promise<QuestionRow | string> {
  const { teacher, settings } = context;
  const { steps, clauses, question } = draft;
  const [seed] = steps;
  const row = toRow(context, draft);
  const hasRivals = async (): Promise<boolean> =>
    (await Promise.all(steps.map((step, depth) => hasRival(context, step, clauses[depth])))).includes(true);
  const flaws: [RejectReason, () => Promise<boolean>][] = [
    ["single_passage", () => onePassageAnswers(context, seed, clauses[clauses.length - 1])],
    ["rival_answer", hasRivals],
    ["outer_statement_shortcut", () => outerSinglesOut(context, seed, clauses[0])],
    ["single_search_shortcut", () => oneSearchFinds(context, seed, question)],
    ["closed_book_shortcut", () => solves(context, teacher.closedBookSolver, row, 0)],
  ];
  const allowed = new Set<RejectReason>(settings.allow);
  for (const [reason, found] of flaws) if (!allowed.has(reason) && (await found())) return reason;
  const misworded = await teacher.review(question, row.chain);
  if (misworded) return misworded;
  const solved = await Promise.all(teacher.solvers.map((solver) => solves(context, solver, row, SOLVER_VIEW.budget)));
  return solved.filter(Boolean).length >= settings.quorum ? row : "no_quorum";
}

export function formatCopies({ settings }: Pick<QuestionContext, "settings">, row: QuestionRow): QuestionRow[] {
  if (uniform("format copy", row.id) >= settings.formatShare) return [];
  const format = FORMAT_NAMES[Math.floor(uniform("format", row.id) * FORMAT_NAMES.length)];
  const question = `${row.question} ${FORMATS[format].request}`;
  return [{ ...row, id: stableId("question", question, row.answer), question, format, original_id: row.id }];
}

export async function verifyQuestions(
  context: QuestionContext,
  drafts: readonly Draft[],
): Promise<StageResult<QuestionRow>> {
  const { kept, rejects } = await sift(drafts, (draft) => verify(context, draft));
  const originals = new Map<string, QuestionRow>();
  for (const row of kept) {
    if (originals.has(row.id)) rejects.push({ reason: "duplicate" satisfies RejectReason, item: row });
    else originals.set(row.id, row);
  }
  return { kept: [...originals.values()].flatMap((row) => [row, ...formatCopies(context, row)]), rejects };
}
