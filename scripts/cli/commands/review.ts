// `hopsmith review`: accepts, edits or bans a question, rubric or demonstration, and lists the verdicts.
import type { Edit, VerdictRow } from "../../../schemas/review.ts";
import { listVerdicts, reviewRow } from "../../api/review.ts";
import type { CommonOptions } from "../project.ts";
import { oneLine, print, table, truncateCell } from "../terminal/output.ts";

interface ReviewOptions extends CommonOptions, Omit<Edit, "aliases" | "criteria"> {
  alias?: string[];
  criterion?: string[];
  note?: string;
  dataset?: string;
}

const PAST_TENSES = { accept: "Accepted", edit: "Edited", ban: "Banned" };
const COLUMNS = ["created_at", "verdict", "kind", "row_id", "prompt", "edit", "note"] as const;

function describeVerdict({ verdict, kind, row_id, prompt, edit, copy_ids }: VerdictRow): string {
  const copies = copy_ids.length > 0 ? `, with its format copy ${copy_ids.join(" and ")}` : "";
  const lines = [`${PAST_TENSES[verdict]} the ${kind} ${row_id}${copies}. It read: ${prompt}`];
  if (edit && verdict !== "ban") lines.push(`Its edits: ${edit}`);
  if (verdict === "edit" && edit && "criteria" in JSON.parse(edit))
    lines.push("These are now all of its criteria. Training on a new one needs teacher.judge or teacher.model.");
  return [...lines, "New runs and exports follow this. For the next version, run: hopsmith refresh"]
    .map(oneLine)
    .join("\n");
}

export async function review(verdict: VerdictRow["verdict"], id: string, options: ReviewOptions): Promise<void> {
  const { question, answer, alias, criterion, reference, reply, note, dataset } = options;
  const edit = { question, answer, aliases: alias?.filter(Boolean), criteria: criterion, reference, reply };
  print(options, await reviewRow({ id, verdict, edit, note, dataset }, options), describeVerdict);
}

export async function list(options: CommonOptions & { all?: boolean }): Promise<void> {
  const verdicts = await listVerdicts(options, options.all);
  const cells = verdicts.map((verdict) => COLUMNS.map((column) => truncateCell(verdict[column] ?? "")));
  print(options, verdicts, () => (verdicts.length > 0 ? table(COLUMNS, cells) : "No verdicts yet."));
}
