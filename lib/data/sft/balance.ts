// Orders questions so that any number of them from the start is varied, since a short mix takes only the first.
import { partition } from "es-toolkit/array";
import type { Hop, QuestionRow } from "../../../schemas/datasets.ts";
import type { Settings } from "../../../schemas/settings.ts";
import { groupsOf, sortedBy } from "../../util/collections.ts";
import { stripDisambiguation } from "../questions/teacher/extractive/tokens.ts";

/** Patterns with fewer questions than this count as one, or those that occur once would fill the mix. */
const MIN_QUESTIONS = 5;

/** Interleaves lists so that each has its weight's share of any start, while it lasts. */
export function interleaveByWeight<T>(lists: readonly (readonly [items: readonly T[], weight: number])[]): T[] {
  const placed = lists.flatMap(([items, weight]) =>
    items.map((item, index) => ({ item, position: (index + 0.5) / weight })),
  );
  return sortedBy(placed, ({ position }) => position).map(({ item }) => item);
}

/** A hop's statement without its subject, value and tense. Dates count as one, since all are read alike. */
function relationOf({ entity, statement, value }: Hop): string {
  if (!value) return "";
  if (/\b\d{3,4}$/.test(value)) return "DATE";
  return statement
    .replace(value, "")
    .replace(stripDisambiguation(entity), "")
    .replace(/\bwas\b/, "is");
}

/**
 * Draws each pattern of relations by the square root of its count. Over half of an encyclopaedia's bridges end in a date
 * of birth or death, and a small model that sees them in that proportion gives a date whatever it is asked.
 */
function balanceRelations(questions: readonly QuestionRow[]): QuestionRow[] {
  const groups = groupsOf(questions, ({ chain }) => chain.map(relationOf).join(" "));
  const [common, rare] = partition(groups, ({ length }) => length >= MIN_QUESTIONS);
  const isRare = new Set(rare.flat());
  const lists = [...common, questions.filter((question) => isRare.has(question))];
  return interleaveByWeight(lists.map((list) => [list, Math.sqrt(list.length)]));
}

/** Gives each kind its weight's share, and varies the relations within a kind. */
export function balanceQuestions(questions: readonly QuestionRow[], weights: Settings["mix"]["kinds"]): QuestionRow[] {
  const ofKind = (kind: string): QuestionRow[] => questions.filter((question) => (question.kind ?? "chain") === kind);
  const drawn = Object.entries(weights).filter(([, weight]) => weight > 0);
  return interleaveByWeight(drawn.map(([kind, weight]) => [balanceRelations(ofKind(kind)), weight]));
}
