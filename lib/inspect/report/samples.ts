// Renders the few rollouts and questions that the report shows, where `hopsmith ui` lists them all.
import type { QuestionRow } from "../../../schemas/datasets.ts";
import type { RolloutRow } from "../../../schemas/records.ts";
import { conversation } from "../html/conversation.ts";
import { excerpt, facts, formatNumber, grid, type HtmlContent, html, type Markup } from "../html/markup.ts";

const REWARD_TERMS = [
  ["base", "base"],
  ["preference", "preference"],
  ["tool_penalty", "tool penalty"],
  ["length_penalty", "length penalty"],
  ["reward", "reward"],
  ["advantage", "advantage"],
  ["length", "tokens"],
  ["reference_length", "reference tokens"],
] as const satisfies [keyof RolloutRow, string][];

/** Shows one GRPO group's rollouts side by side, with each term of their rewards. */
export function rolloutSamples(group: readonly RolloutRow[], anchor: string): HtmlContent {
  if (group.length === 0) return false;
  const [{ messages, step }] = group;
  const promptIndex = messages.findLastIndex(({ role }) => role === "user");
  const term = (value: number | null): string => (value === null ? "not judged" : formatNumber(value));
  const cards = group.map(
    (rollout) => html`<article class="card">
      <h4 class="${rollout.base === 1 ? "right" : "wrong"}">Rollout ${rollout.sample + 1} <small>${rollout.ending.replace("_", " ")}</small></h4>
      ${facts(REWARD_TERMS.map(([column, name]) => [name, term(rollout[column])]))}
      ${conversation(rollout.messages, { anchor: `${anchor}-${rollout.sample}`, from: promptIndex + 1, maxLength: 1500 })}
    </article>`,
  );
  return html`<p class="note">The group of step ${step} whose rewards lie furthest apart, best first. Penalties are before their weights.</p>
    <blockquote dir="auto">${excerpt(messages[promptIndex].content)}</blockquote>
    <div class="abreast" tabindex="0">${cards}</div>`;
}

function questionCard({ id, question, answer, kind, split, chain }: QuestionRow): Markup {
  const links = chain.map(
    ({ entity, quote, document_id }) =>
      html`<li dir="auto"><b>${entity}</b> <q>${excerpt(quote)}</q> <small>${document_id}</small></li>`,
  );
  return html`<article class="card">
    <p dir="auto">${excerpt(question)}</p>
    <p><b dir="auto">${answer}</b> <small>${kind}, ${split}, ${id}</small></p>
    <ol>${links}</ol>
  </article>`;
}

export const questionSamples = (questions: readonly QuestionRow[]): HtmlContent =>
  questions.length > 0 && html`<h3>Sample questions</h3>${grid(questions.map(questionCard))}`;
