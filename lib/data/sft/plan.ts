// Words what is left of a question as a note before each search. A small policy cannot work out afresh, after every
// result, which part of the question is next. It can copy its last plan without the first item.
import { GOAL_SUBJECT, type QuestionRow } from "../../../schemas/datasets.ts";
import { startingHops } from "../questions/kind.ts";
import { lastMoveOf } from "../questions/teacher/extractive/facts/contrasts.ts";

const about = (goal: string, subject: string): string => goal.replace(GOAL_SUBJECT, () => subject);
const aboutUnknown = (goal: string): string => about(goal.replace(`${GOAL_SUBJECT}'s`, "their"), "that one");

/** The plan before the search for a hop, or undefined if the question's hops have no goals. */
export function planOf(question: QuestionRow, next: number, isNamed: readonly boolean[]): string | undefined {
  const { chain, conclusion } = question;
  const starts = startingHops(question);
  const items: string[] = [];
  for (const [index, hop] of chain.entries()) {
    const { goal, query } = hop;
    if (!goal || !query) return undefined;
    if (index < next) continue;
    if (!starts.includes(hop))
      items.push(index === next ? about(goal, chain[index - 1].value ?? query) : aboutUnknown(goal));
    else items.push(...(isNamed[index] ? [about(goal, query)] : [`the ${query}`, aboutUnknown(goal)]));
  }
  return `I will find ${[...items, ...(conclusion ? [lastMoveOf(conclusion)] : [])].join(", then ")}.`;
}
