// A run's rollouts: the filtered list, and one of them as a conversation with each term of its reward.
import { quotedString } from "@duckdb/node-api";
import { compact, uniq } from "es-toolkit/array";
import { QuestionKind, type QuestionRow, type RubricRow } from "../../../schemas/datasets.ts";
import type { PredictionRow } from "../../../schemas/evaluations.ts";
import type { RolloutRow } from "../../../schemas/records.ts";
import type { DatasetRef } from "../../../schemas/tables.ts";
import { withoutReasoning } from "../../agent/reply.ts";
import type { Lake } from "../../lake/lake.ts";
import { sqlIn } from "../../lake/query.ts";
import { outputKey } from "../../runs/outputs.ts";
import { type Run, runStates } from "../../runs/run.ts";
import { groupsOf } from "../../util/collections.ts";
import { conversation } from "../html/conversation.ts";
import {
  excerpt,
  facts,
  formatCount,
  formatNumber,
  type HtmlContent,
  html,
  type Markup,
  withCode,
} from "../html/markup.ts";
import { selectFromVersions } from "../versions/select.ts";
import { passageAddress } from "./documents.ts";
import {
  address,
  badge,
  card,
  dotted,
  empty,
  filterForm,
  hiddenInputs,
  link,
  notFound,
  type Page,
  type PageRequest,
  pagerLinks,
  plural,
  type Query,
  runLink,
  select,
  wholeNumber,
  wordsInput,
} from "./layout.ts";
import { GRADES, gradeOf, MAX_SEARCHED, type RolloutFilter, type RolloutFinders } from "./rollout-finder.ts";
import { criteriaList } from "./row.ts";
import { openRun, runTabs } from "./run.ts";
import { promptOf, rowAddress } from "./tables.ts";

/** What an evaluation says of a rollout, by the rollout's id. */
type Subjects = Map<string | null, Pick<PredictionRow, "model"> & Partial<PredictionRow>>;

/** The form of a rollout's, a group's and a synthesized row's id. */
const STABLE_ID = /^[\da-f]{16}$/;
const MAX_GROUP = 256;

/** The runs that train or evaluate, from the latest back. */
export async function samplingRuns(lake: Lake): Promise<string[]> {
  return (await runStates(lake)).flatMap(({ id, command }) => (command === "refresh" ? [] : id)).reverse();
}

async function subjectsOf({ lake, id }: Run): Promise<Subjects> {
  const rows = await Promise.all([lake.records("predictions", id), lake.records("guardrail_cases", id)]);
  return new Map(rows.flat().map((row) => [row.rollout_id, row]));
}

/** Queries the versions of questions that a run read or made. */
async function selectQuestions<T>(run: Run, sql: string): Promise<T[]> {
  const { questions, guardrailSets } = run.plan;
  const own = await run.findResult<DatasetRef>(outputKey("questions"));
  return selectFromVersions(
    run.lake,
    "questions",
    compact([own, ...Object.values({ ...guardrailSets, ...questions })]),
    sql,
  );
}

const hasId = (id: string): string => `${quotedString(id)} IN (id, group_id, prompt_id)`;

async function filterOf(run: Run, query: Query, subjects: Subjects): Promise<RolloutFilter> {
  const { stage, grade, kind, ending, model, prompt, q } = query;
  const questionKind = QuestionKind.safeParse(kind).data;
  const conditions: string[] = [];
  if (questionKind) {
    const rows = await selectQuestions<{ id: string }>(run, `SELECT id FROM questions WHERE kind = '${questionKind}'`);
    conditions.push(`prompt_id ${sqlIn(rows.map(({ id }) => id))}`);
  }
  if (model) conditions.push(`id ${sqlIn(compact([...subjects].map(([id, row]) => row.model === model && id)))}`);
  if (prompt) {
    const copies = await selectQuestions<{ id: string }>(
      run,
      `SELECT id FROM questions WHERE original_id = ${quotedString(prompt)}`,
    );
    conditions.push(`prompt_id IN (${[prompt, ...copies.map(({ id }) => id)].map(quotedString)})`);
  }
  const isId = q !== undefined && STABLE_ID.test(q);
  if (isId) conditions.push(hasId(q));
  const counted = { stage, grade, ending, step: wholeNumber(query, "step"), kind: questionKind ? undefined : kind };
  return { counted, conditions, words: isId ? undefined : q };
}

const gradeBadge = (row: RolloutRow): Markup => badge(gradeOf(row).replace("_", " "), gradeOf(row));
const signed = (value: number): string => `${value > 0 ? "+" : ""}${formatNumber(value)}`;
/** The stage and the step spare the rollout's page a search of every part. */
const rolloutAddress = ({ run_id, id, stage, step }: RolloutRow): string =>
  address("/rollout", { run: run_id, id, stage, step });

function setting({ stage, step, kind, id }: RolloutRow, subjects: Subjects): HtmlContent {
  const { model, benchmark, budget } = subjects.get(id) ?? {};
  return dotted([
    stage,
    step !== null && `step ${step}`,
    kind.replace("_", " "),
    model && `model ${excerpt(model, 80)}`,
    benchmark && `${benchmark} at budget ${budget}`,
  ]);
}

function sampleLine(row: RolloutRow, isCurrent = false): Markup {
  const { messages, ending, tool_calls, length, reward, advantage } = row;
  const reply = withoutReasoning(messages.findLast(({ role }) => role === "assistant")?.content ?? "").trim();
  const figures = dotted([
    ending !== "replied" && html`<span class="wrong">${ending.replace("_", " ")}</span>`,
    plural(tool_calls, "call"),
    plural(length, "token"),
    reward !== null && html`reward <b>${formatNumber(reward)}</b>`,
    advantage !== null && `advantage ${signed(advantage)}`,
  ]);
  // The answer comes last, so a long reply is cut at its start.
  const end = reply.length > 200 ? `…${reply.slice(-200).replace(/^\p{Surrogate}/u, "")}` : reply;
  return html`<a class="sample" href="${rolloutAddress(row)}" aria-current="${isCurrent ? "page" : "false"}">${gradeBadge(row)}<span dir="auto">${end || html`<i>No reply</i>`}</span><small>${figures}</small></a>`;
}

/** The latest run that has a rollout with this id or, if `q` is no id, any rollout. */
async function defaultRun(runs: string[], finders: RolloutFinders, q?: string): Promise<string | undefined> {
  const filter = { counted: {}, conditions: q !== undefined && STABLE_ID.test(q) ? [hasId(q)] : [] };
  for (const run of runs) {
    const { counts, find } = await finders(run);
    if (counts.length > 0 && (filter.conditions.length === 0 || (await find(filter, undefined, 1)).rows.length > 0))
      return run;
  }
  return runs.at(0);
}

export async function rolloutsPage({ lake, query }: PageRequest, finders: RolloutFinders): Promise<Page> {
  const runs = await samplingRuns(lake);
  const id = query.run ?? (await defaultRun(runs, finders, query.q));
  const page = { title: "Rollouts", section: "Rollouts" } as const;
  if (id === undefined)
    return {
      ...page,
      body: html`<h1>Rollouts</h1>${empty(withCode("No run has sampled a rollout yet. `hopsmith train` and `hopsmith eval` do."))}`,
    };
  const run = await openRun(lake, id);
  const [{ counts, find }, subjects] = await Promise.all([finders(id), subjectsOf(run)]);
  const filter = await filterOf(run, query, subjects);
  const from = query.part === undefined ? undefined : { part: query.part, skip: wholeNumber(query, "skip") ?? 0 };
  const { rows, next, total } = await find(filter, from);
  const valuesOf = (column: "stage" | "kind" | "ending"): string[] => uniq(counts.map((count) => count[column])).sort();
  const lastStep = counts.reduce((last, { step }) => Math.max(last, step ?? 0), 0);
  const form = filterForm("/rollouts", [
    select("run", runs, id, { any: false }),
    select("stage", valuesOf("stage"), query.stage),
    html`<label>step<input type="number" name="step" min="0" value="${query.step}" placeholder="${lastStep > 0 && `to ${lastStep}`}"></label>`,
    select("grade", GRADES, query.grade),
    select("kind", [...valuesOf("kind"), ...QuestionKind.options.filter((kind) => kind !== "explain")], query.kind),
    select("ending", valuesOf("ending"), query.ending),
    select("model", uniq([...subjects.values()].map(({ model }) => model)).sort(), query.model),
    wordsInput(query.q),
    hiddenInputs({ prompt: query.prompt }),
  ]);
  const groups = groupsOf(rows, ({ group_id }) => group_id).map(
    (group) => html`<li><p class="note">${setting(group[0], subjects)}</p>
      <h3 dir="auto">${excerpt(promptOf(group[0].messages), 400)}</h3>${group.map((row) => sampleLine(row))}</li>`,
  );
  const [firstPage, isPartial] = [{ ...query, run: id, part: null, skip: null }, filter.words && next?.skip === 0];
  const notes = dotted([
    total !== undefined && plural(total, "rollout"),
    query.prompt &&
      html`Of the prompt ${query.prompt} alone: ${link(address("/rollouts", { ...firstPage, prompt: null }), "show all")}`,
    filter.words && `A page searches up to ${formatCount(MAX_SEARCHED)} rollouts`,
    lastStep > 0 && "latest step first",
  ]);
  const body = html`<h1>${id}</h1>${runTabs(id, "Rollouts")}${form}<p class="note">${notes}</p>
    ${groups.length > 0 ? html`<ul class="list">${groups}</ul>` : empty(isPartial ? "No rollout matches so far." : "No rollout matches.")}
    ${pagerLinks([from && link(address("/rollouts", firstPage), "⇤ First"), next && link(address("/rollouts", { ...firstPage, ...next }), isPartial ? "Search further →" : "Next →")])}`;
  return { ...page, title: `Rollouts of ${id}`, body };
}

function rewardCard(row: RolloutRow, { settings: { reward: weights } }: Run): Markup {
  const { base, preference, tool_penalty, length_penalty, reward, advantage } = row;
  const penalty = (value: number | null, weight: number): HtmlContent =>
    value !== null && html`<small>${weight} × ${formatNumber(value)} =</small> ${formatNumber(0 - weight * value)}`;
  const terms = facts([
    ["base", base ?? "not judged"],
    [`${weights.combine === "gated" ? "×" : "+"} preference`, preference !== null && formatNumber(preference)],
    ["tool penalty", penalty(tool_penalty, weights.toolWeight)],
    ["length penalty", penalty(length_penalty, weights.lengthWeight)],
    ["reward", reward !== null && html`<b>${formatNumber(reward)}</b>`],
    ["advantage", advantage !== null && signed(advantage)],
  ]);
  const counts = facts([
    ["ending", row.ending.replace("_", " ")],
    ["tool calls", row.tool_calls],
    ["bad calls", row.bad_calls || null],
    ["failed searches", row.tool_failures || null],
    ["tokens", row.length],
    ["reference's tokens", row.reference_length],
  ]);
  return html`<div class="card terms"><h2>Reward ${gradeBadge(row)}</h2>${terms}</div><div class="card terms"><h2>Episode</h2>${counts}</div>`;
}

/** What the rollout was judged against, in the version that its run read. */
async function expectedCard(run: Run, { kind, prompt_id, messages }: RolloutRow): Promise<HtmlContent> {
  const hasId = `id = ${quotedString(prompt_id)}`;
  if (kind === "rubric") {
    const ref = await run.findResult<DatasetRef>(outputKey("calibration"));
    const [rubric] = await selectFromVersions<RubricRow>(
      run.lake,
      "rubrics",
      ref && [ref],
      `FROM rubrics WHERE ${hasId}`,
    );
    return rubric && card("Criteria", [criteriaList(rubric), link(rowAddress("rubric", rubric), "Open the rubric")]);
  }
  // Imports may share an id, so the text decides among them.
  const sql = `FROM questions WHERE ${hasId} ORDER BY question = ${quotedString(promptOf(messages).replaceAll("\0", ""))} DESC LIMIT 1`;
  const [question] = await selectQuestions<QuestionRow>(run, sql);
  if (!question) return false;
  const expected = {
    unanswerable: "To abstain: the evidence was withheld.",
    no_tools: "To make no call: search was forbidden.",
  };
  const text = kind === "unanswerable" || kind === "no_tools" ? expected[kind] : html`<b>${question.answer}</b>`;
  return card("Expected", [
    html`<p dir="auto">${text}</p>`,
    link(rowAddress("question", question), "Open the question"),
  ]);
}

export async function rolloutPage({ lake, query }: PageRequest, finders: RolloutFinders): Promise<Page> {
  const run = await openRun(lake, query.run);
  const [{ find }, subjects] = await Promise.all([finders(run.id), subjectsOf(run)]);
  const where = (column: string, value: string, counted: RolloutFilter["counted"]): RolloutFilter => ({
    counted,
    conditions: [`${column} = ${quotedString(value)}`],
  });
  const { id = "", stage } = query;
  const [row] = (await find(where("id", id, { stage, step: wholeNumber(query, "step") }))).rows;
  if (!row) notFound(`The run ${run.id} has no rollout ${JSON.stringify(id)}.`);
  const { rows: group } = await find(
    where("group_id", row.group_id, { stage: row.stage, step: row.step ?? undefined }),
    undefined,
    MAX_GROUP,
  );
  const others = address("/rollouts", { run: run.id, prompt: row.prompt_id });
  const turns = conversation(row.messages, {
    anchor: "web",
    linkTo: ({ document_id }) => passageAddress(document_id, run.plan.corpus),
  });
  const body = html`<h1>Rollout <small>${row.id}</small></h1>
    <p class="note">${dotted([runLink(run.id), setting(row, subjects), link(others, "All rollouts of this prompt")])}</p>
    <div class="columns"><div><div class="card">${turns}</div>
      ${
        group.length > 1 &&
        card(
          "Its group",
          group.map((one) => sampleLine(one, one.id === row.id)),
        )
      }</div>
    <div>${rewardCard(row, run)}${await expectedCard(run, row)}</div></div>`;
  return { title: `Rollout ${row.id}`, section: "Rollouts", body };
}
