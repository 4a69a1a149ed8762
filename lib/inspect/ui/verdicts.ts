// The forms that accept, edit and ban a row, and how what they post is read.
import type { Edit, ReviewedKind, VerdictRow } from "../../../schemas/review.ts";
import { type HtmlContent, html, type Markup } from "../html/markup.ts";
import type { VerdictRequest } from "../review.ts";
import { badge, hiddenInputs } from "./layout.ts";

export const VERDICT_PATH = "/verdict";

/** A verdict that was refused. Its form is shown again, with all that was typed. */
export interface Refusal extends VerdictRequest {
  reason: string;
}

type Target = { dataset: string; id: string };

const PAST_TENSE = { accept: "accepted", edit: "edited", ban: "banned" };
const FIELD_LABELS: Record<keyof Edit, string> = {
  question: "Question",
  answer: "Answer",
  aliases: "Other accepted answers. A new answer clears them, unless you change them too",
  criteria: "Criteria. Empty one to remove it",
  reference: "Reference reply",
  reply: "Final reply",
};
const LIST_FIELDS = ["aliases", "criteria"];

export const verdictBadge = (row: VerdictRow | undefined): HtmlContent =>
  row && badge(PAST_TENSE[row.verdict], row.verdict);

/** A browser drops the line break that opens a text area, so one is added to keep the text's own. */
const textArea = (name: string, text: string): Markup =>
  html`<textarea name="${name}" dir="auto">${`\n${text}`}</textarea>`;
const noteInput = (note?: string): Markup =>
  html`<label class="grow">Note<input name="note" value="${note}" placeholder="Optional" dir="auto"></label>`;

function verdictForm(
  style: string,
  kind: ReviewedKind,
  { dataset, id }: Target,
  back: string,
  fields: HtmlContent,
): Markup {
  return html`<form class="${style}" method="post" action="${VERDICT_PATH}">${hiddenInputs({ kind, dataset, id, back })}${fields}</form>`;
}

export function verdictButtons(
  kind: ReviewedKind,
  row: Target,
  current: VerdictRow | undefined,
  back: string,
  note?: Pick<VerdictRequest, "note">,
): Markup {
  const button = (verdict: string, label: string, tone: string): Markup =>
    html`<button name="verdict" value="${verdict}" class="${tone}" ${current?.verdict === verdict && !note && "disabled"}>${label}</button>`;
  // Enter in the note would press the first button. A disabled one in first place makes it do nothing.
  const noteField = note && [html`<button disabled hidden></button>`, noteInput(note.note)];
  return verdictForm("actions", kind, row, back, [
    noteField,
    button("accept", "Accept", "right"),
    button("ban", "Ban", "wrong"),
  ]);
}

export function editForm(kind: ReviewedKind, row: Target, fields: Edit, back: string, refusal?: Refusal): Markup {
  const typed = refusal?.verdict === "edit" ? refusal : undefined;
  const inputs = Object.entries({ ...fields, ...typed?.edit }).map(
    ([name, value]) =>
      html`<label>${FIELD_LABELS[name as keyof Edit]}${(Array.isArray(value) ? [...value, ""] : [value]).map((text) => textArea(name, text))}</label>`,
  );
  const save = html`<div class="actions">${noteInput(typed?.note)}<button name="verdict" value="edit">Save the edit</button></div>`;
  return html`<details ${typed && "open"}><summary>Edit</summary>${verdictForm("editor", kind, row, back, [inputs, save])}</details>`;
}

/** `recordVerdict` validates the result. */
export function readVerdictForm(form: URLSearchParams): VerdictRequest {
  const fields = Object.keys(FIELD_LABELS)
    .filter((name) => form.has(name))
    .map((name) => {
      const texts = form.getAll(name).map((text) => text.replaceAll("\r\n", "\n"));
      return [name, LIST_FIELDS.includes(name) ? texts.filter((text) => text.trim() !== "") : texts[0]];
    });
  return {
    id: form.get("id") ?? "",
    dataset: form.get("dataset") ?? undefined,
    verdict: form.get("verdict") as VerdictRequest["verdict"],
    note: form.get("note") ?? undefined,
    edit: Object.fromEntries(fields),
  };
}
