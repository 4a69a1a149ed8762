// The HTML helpers of the report and of `hopsmith ui`. `html` escapes every value that is not already markup.
import { html as template } from "hono/html";
import type { HtmlEscapedString } from "hono/utils/html";

export type Markup = HtmlEscapedString;
export type HtmlContent = Markup | string | number | null | undefined | false | readonly HtmlContent[];

/** Hono's `html` with a synchronous type: it returns a promise only if a value is one, and none is here. */
export const html = template as (strings: TemplateStringsArray, ...values: HtmlContent[]) => Markup;

export const formatCount = (value: number): string => value.toLocaleString("en");

/** A number to three significant digits, and to the unit from a thousand. */
export const formatNumber = (value: number): string =>
  Math.abs(value) >= 1000 ? formatCount(Math.round(value)) : String(Number(value.toPrecision(3)));

export const formatTime = (iso: string): string => `${iso.slice(0, 16).replace("T", " ")} UTC`;

/** The pairs that have a value, as a list of terms. */
export function facts(pairs: readonly (readonly [name: string, value: HtmlContent])[]): Markup {
  const known = pairs.filter(([, value]) => value || value === 0);
  return html`<dl>${known.map(([name, value]) => html`<dt>${name}</dt><dd dir="auto">${value}</dd>`)}</dl>`;
}

/** One of hopsmith's own messages, in which backticks enclose commands and names. */
export const withCode = (message: string): HtmlContent =>
  message.split(/`([^`]+)`/).map((text, index) => (index % 2 === 1 ? html`<code>${text}</code>` : text));

export function htmlTable(header: readonly string[], rows: readonly (readonly HtmlContent[])[]): Markup {
  const cell = (value: HtmlContent): Markup =>
    typeof value === "string" && value.length > 48
      ? html`<td class="long" dir="auto">${value}</td>`
      : html`<td>${value}</td>`;
  return html`<div class="scroll" tabindex="0"><table>
    <thead><tr>${header.map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
    <tbody>${rows.map((row) => html`<tr>${row.map(cell)}</tr>`)}</tbody>
  </table></div>`;
}

export function figure(title: HtmlContent, chart: HtmlContent, note = ""): Markup {
  return html`<figure class="card"><figcaption>${title}</figcaption>${chart}${note && html`<p class="note">${note}</p>`}</figure>`;
}

export const grid = (cards: readonly HtmlContent[], size: "wide" | "narrow" = "wide"): Markup =>
  html`<div class="grid ${size}">${cards}</div>`;

/** Truncates text, so that no document or model output can make the page too large. */
export function excerpt(text: string, maxLength = 1500): string {
  return text.length > maxLength ? `${text.slice(0, maxLength).replace(/\p{Surrogate}$/u, "")}…` : text;
}
