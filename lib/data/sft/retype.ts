// Varies how a question spells the names that it starts from. People paste a page's title, and type in any case. A small
// policy that has seen only the corpus's own spelling takes the right page for a miss.
import type { QuestionRow } from "../../../schemas/datasets.ts";
import { uniform } from "../../util/random.ts";
import { startingHops } from "../questions/kind.ts";
import { stripDisambiguation } from "../questions/teacher/extractive/tokens.ts";
import { isChain, mentionsAny } from "./checks.ts";

const PASTED_SHARE = 0.6;
const CAPITALIZED_SHARE = 0.35;
const LOWER_CASE_SHARE = 0.05;

function recase(name: string, draw: number): string {
  if (draw < LOWER_CASE_SHARE) return name.toLowerCase();
  return draw > 1 - CAPITALIZED_SHARE ? name.replace(/(?<=^|[ (])\p{Ll}/gu, (letter) => letter.toUpperCase()) : name;
}

/** Each retyped name is also its hop's query, since a policy can search only for what it was given. */
export function retype(row: QuestionRow): QuestionRow {
  if (isChain(row)) return row;
  const starts = startingHops(row);
  // A title such as "Ebb (1940 film)" may give a value away.
  const values = row.chain.flatMap(({ value }) => value ?? []);
  let { question } = row;
  const chain = row.chain.map((hop) => {
    const name = stripDisambiguation(hop.entity);
    const [before, after, ...more] = question.split(name);
    if (!starts.includes(hop) || !hop.query?.endsWith(name) || after === undefined || more.length > 0) return hop;
    const canPaste = name !== hop.entity && !after.startsWith(" (") && !mentionsAny(hop.entity, values);
    const isPasted = canPaste && uniform("pasted", row.id, name) < PASTED_SHARE;
    const typed = recase(isPasted ? hop.entity : name, uniform("case", row.id));
    // A title's brackets stand in for a description, as in "the 1940 film".
    const description = hop.query.slice(0, -name.length);
    const isDropped = isPasted && description !== "" && before.endsWith(`the ${description}`);
    question = `${isDropped ? before.slice(0, -`the ${description}`.length) : before}${typed}${after}`;
    return { ...hop, query: isPasted ? typed : `${description}${typed}` };
  });
  return { ...row, question, chain };
}
