// Resolves an id, and traces its lineage upstream to documents and downstream to checkpoints.
import { quotedString } from "@duckdb/node-api";
import { compact, uniq, uniqBy } from "es-toolkit/array";
import { InputError } from "../../../schemas/errors.ts";
import type { ModelName } from "../../../schemas/run.ts";
import { SYNTHESIZED, WEB_DATASET } from "../../../schemas/settings.ts";
import type { DatasetRef } from "../../../schemas/tables.ts";
import { trainingRun } from "../../backends/policy.ts";
import type { Lake } from "../../lake/lake.ts";
import { tableManifests } from "../../lake/manifests.ts";
import { selectRows, sqlIn, sqlOr, sqlVersionFilter } from "../../lake/query.ts";
import { mapConcurrently } from "../../lake/store.ts";
import { outputKey } from "../../runs/outputs.ts";
import { Run, runStates } from "../../runs/run.ts";
import { groupsOf } from "../../util/collections.ts";
import {
  documentsOfRubrics,
  EMPTY_LINEAGE_LINKS,
  type LineageLinks,
  questionsWhere,
  ROLLOUT_QUESTION_SQL,
  rowsWhere,
  sourceCorpusOf,
  sqlShowsAny,
  verdictsOn,
} from "./links.ts";
import { listProvenance, type Provenance, provenanceOf } from "./provenance.ts";

type Links = Partial<LineageLinks>;

interface LineageQuery {
  lake: Lake;
  runs: Run[];
  id: string;
  /** A SQL condition for the dataset that the document or question must be in. */
  inDataset?: string;
}

type Finder = (query: LineageQuery) => Promise<Links | false | undefined>;

/** The questions and rubrics behind rollouts and examples. Imports may share ids, so `questionFilter` narrows them. */
async function upstreamOfRows(
  lake: Lake,
  {
    rollouts = [],
    sft_examples = [],
  }: Pick<Links, "sft_examples"> & { rollouts?: { kind: string; prompt_id: string }[] },
  questionFilter: string,
): Promise<Links> {
  const rows = [...rollouts, ...sft_examples.map(({ kind, source_id }) => ({ kind, prompt_id: source_id }))];
  const idsOf = (...kinds: string[]): string =>
    sqlIn(new Set(rows.filter((row) => kinds.includes(row.kind)).map((row) => row.prompt_id)));
  const rubrics = await rowsWhere(
    lake,
    "rubrics",
    `(id ${idsOf("rubric")} OR prompt_id ${idsOf("style", "trajectory")})`,
  );
  // An `explain` question is its rubric's prompt.
  const synthesized = `id ${idsOf("trajectory")} OR id ${sqlIn(rubrics.map(({ prompt_id }) => prompt_id))}`;
  const condition = `(id ${idsOf("question", "unanswerable", "no_tools")} OR (dataset = '${SYNTHESIZED}' AND (${synthesized})))`;
  const found = await questionsWhere(lake, `${questionFilter} AND ${condition}`);
  const documents = [...found.documents, ...(await documentsOfRubrics(lake, rubrics))];
  return { rubrics, ...found, documents: uniqBy(documents, ({ dataset, id }) => `${dataset}/${id}`) };
}

async function upstreamOfCheckpoint(lake: Lake, { checkpoint, runs, mix, steps, pairs }: Provenance): Promise<Links> {
  const checkpoints = [checkpoint];
  const published = await Promise.all(runs.map((run) => run.findResult<DatasetRef>(outputKey("questions"))));
  const pinned = runs.flatMap(({ plan, settings }) =>
    [SYNTHESIZED, ...settings.grpo.questions].map((name) => plan.questions[name]),
  );
  const versions = sqlVersionFilter(compact([...published, ...pinned]));
  if (checkpoint.model === "preference") {
    const preferences = await rowsWhere(lake, "preferences", `dataset || '/' || id ${sqlIn(pairs)}`);
    const requests = sqlIn(preferences.map(({ request }) => request));
    return { checkpoints, preferences, ...(await questionsWhere(lake, `${versions} AND question ${requests}`)) };
  }
  const stepFilters = [...steps].map(([id, last]) => `(run_id = ${quotedString(id)} AND step <= ${last})`);
  const rollouts = await rowsWhere(lake, "rollouts", `stage = 'grpo' AND ${sqlOr(stepFilters)}`);
  const sft_examples = await rowsWhere(lake, "sft_examples", sqlVersionFilter(mix ? [mix] : []));
  const rows = { rollouts, sft_examples };
  return { checkpoints, ...rows, ...(await upstreamOfRows(lake, rows, versions)) };
}

async function checkpointsTrainedOn(
  runs: readonly Run[],
  { rollouts, sft_examples, preferences }: Links,
  pretrained?: (provenance: Provenance) => boolean,
): Promise<LineageLinks["checkpoints"]> {
  const trained = ({ mix, steps, pairs }: Provenance): boolean | undefined =>
    sft_examples?.some(({ dataset, versions }) => dataset === mix?.dataset && versions.includes(mix.version)) ||
    rollouts?.some(({ run_id, stage, step }) => stage === "grpo" && Number(step) <= (steps.get(run_id) ?? 0)) ||
    preferences?.some(({ dataset, id }) => pairs.includes(`${dataset}/${id}`));
  const all: Provenance[] = [];
  for (const run of runs) all.push(...(await listProvenance(run)));
  return all
    .filter((provenance) => trained(provenance) || pretrained?.(provenance))
    .map(({ checkpoint }) => checkpoint);
}

/** `or` holds SQL conditions that select further rubrics, rollouts and examples. */
async function findDerivedRows(
  lake: Lake,
  { questions = [] }: Links,
  or = { rubrics: "false", rollouts: "false", examples: "false" },
): Promise<Links> {
  const idsOf = (rows: readonly { id: string }[]): string => sqlIn(rows.map(({ id }) => id));
  const synthesized = idsOf(questions.filter(({ dataset }) => dataset === SYNTHESIZED));
  const rubrics = await rowsWhere(lake, "rubrics", sqlOr([`prompt_id ${synthesized}`, or.rubrics]));
  // Imports may share an id, so the text must match too.
  const texts = sqlIn(questions.map(({ question }) => question));
  const rollouts = [
    `(kind NOT IN ('rubric', 'chat') AND prompt_id ${idsOf(questions)} AND ${ROLLOUT_QUESTION_SQL} ${texts})`,
    `(kind = 'rubric' AND prompt_id ${idsOf(rubrics)})`,
  ];
  const examples = [
    `(kind = 'trajectory' AND source_id ${synthesized})`,
    `((kind = 'style' OR behaviour = 'grounded') AND source_id ${sqlIn(rubrics.map(({ prompt_id }) => prompt_id))})`,
  ];
  return {
    rubrics,
    rollouts: await rowsWhere(lake, "rollouts", sqlOr([...rollouts, or.rollouts])),
    sft_examples: await rowsWhere(lake, "sft_examples", sqlOr([...examples, or.examples])),
    preferences: await rowsWhere(lake, "preferences", `messages[-1].content ${texts}`),
  };
}

/** A document reaches weights through the questions and rubrics that quote it, the searches that show it, and `tiny`'s pretraining. */
async function downstreamOfDocuments(
  lake: Lake,
  runs: readonly Run[],
  documents: LineageLinks["documents"],
): Promise<Links> {
  const [{ dataset }] = documents;
  const ids = documents.map(({ id }) => id);
  const corpusOf = ({ plan, settings }: Run): string | undefined =>
    settings.search.provider === "corpus" ? plan.corpus?.dataset : WEB_DATASET;
  const readers = runs.filter((run) => corpusOf(run) === dataset).map(({ id }) => id);
  /** A SQL condition that selects the versions of a table that were made from the corpus. */
  async function fromCorpus(table: "questions" | "rubrics" | "sft_examples"): Promise<string> {
    const manifests = (await tableManifests(lake.store, table, "all")).filter(({ origin }) => {
      const source = sourceCorpusOf(origin);
      return source ? source.dataset === dataset : readers.includes(origin.runId ?? "");
    });
    return sqlVersionFilter(manifests);
  }
  const quotesDocument = sqlOr(
    ids.map((id) => `list_contains(list_transform(chain, lambda hop: hop.document_id), ${quotedString(id)})`),
  );
  const { questions, quotes } = await questionsWhere(lake, `${await fromCorpus("questions")} AND ${quotesDocument}`);
  // Release 0.1.0 stored no sources, and showed a result as "[web:1] Title: text".
  const titles = compact(uniq(documents.map(({ title }) => title)));
  const hits = titles.map((title) => `contains(turn.content, ${quotedString(`] ${title}: `)})`);
  const showsTitle = `len(list_filter(messages, lambda turn: turn.role = 'tool' AND turn.sources IS NULL AND ${sqlOr(hits)})) > 0`;
  const showsDocument = sqlOr([sqlShowsAny("messages", ids), showsTitle]);
  const rubrics = `(${await fromCorpus("rubrics")} AND ${sqlShowsAny("episode", ids)})`;
  const rollouts = `(run_id ${sqlIn(readers)} AND ${showsDocument})`;
  const examples = `(${await fromCorpus("sft_examples")} AND ${showsDocument})`;
  const derived = await findDerivedRows(lake, { questions }, { rubrics, rollouts, examples });
  const corpusVersions = await selectRows<{ version: number }>(
    lake,
    `SELECT DISTINCT version FROM documents_versions WHERE dataset = ${quotedString(dataset)} AND id ${sqlIn(ids)}`,
  );
  const pretrained = ({ pretrainedOn }: Provenance): boolean =>
    pretrainedOn?.dataset === dataset && corpusVersions.some(({ version }) => version === pretrainedOn.version);
  const checkpoints = await checkpointsTrainedOn(runs, derived, pretrained);
  const ownQuotes = quotes.filter(({ document_id }) => ids.includes(document_id));
  return { ...derived, checkpoints, questions, quotes: ownQuotes, documents };
}

async function findCheckpoint({ runs, id }: LineageQuery): Promise<Provenance | undefined> {
  const [, name, model, step] = id.match(/^([\w.-]+)(?::(base|sft|grpo|preference)|@(\d{1,9}))?$/) ?? [];
  const named = runs.find((run) => run.id === name);
  if (!named) {
    const all = /^[\da-f]{12,64}$/.test(id) ? (await mapConcurrently(runs, listProvenance)).flat() : [];
    return all.find(({ checkpoint }) => checkpoint.weights_sha256.startsWith(id));
  }
  const run = await trainingRun(named);
  const version = step ? Number(step) : (model as ModelName | undefined);
  const provenance = version === undefined ? (await listProvenance(run)).at(-1) : await provenanceOf(run, version);
  if (provenance) return provenance;
  throw new InputError(
    `The run ${run.id} has no such checkpoint. See its models with \`hopsmith status ${run.id} --json\`.`,
  );
}

/** One finder for each kind of id, in the order that they are tried. */
const FINDERS = {
  async checkpoint(query) {
    const provenance = query.inDataset === undefined && (await findCheckpoint(query));
    return provenance && upstreamOfCheckpoint(query.lake, provenance);
  },
  async document({ lake, runs, id, inDataset = "true" }) {
    const parentId = `regexp_replace(id, CASE dataset WHEN '${WEB_DATASET}' THEN '#[^#]*$' ELSE '#\\d+$' END, '')`;
    const rows = await rowsWhere(lake, "documents", `${inDataset} AND ${quotedString(id)} IN (id, ${parentId})`);
    const corpora = groupsOf(rows, ({ dataset }) => dataset);
    if (corpora.length <= 1) return corpora[0] && downstreamOfDocuments(lake, runs, corpora[0]);
    const names = corpora.map(([{ dataset }]) => dataset).join(", ");
    throw new InputError(`The id ${id} names a document in each of ${names}. Choose one with --dataset.`);
  },
  async question({ lake, id, inDataset = "true" }) {
    const found = await questionsWhere(lake, `${inDataset} AND id = ${quotedString(id)}`);
    return found.questions.length > 0 && { ...found, ...(await findDerivedRows(lake, found)) };
  },
  async rubric({ lake, id }) {
    const rubrics = `${quotedString(id)} IN (id, prompt_id)`;
    const derived = await findDerivedRows(lake, {}, { rubrics, rollouts: "false", examples: "false" });
    const rollouts = (derived.rubrics ?? []).map(({ id }) => ({ kind: "rubric", prompt_id: id }));
    return rollouts.length > 0 && { ...(await upstreamOfRows(lake, { rollouts }, "true")), ...derived };
  },
  async sft_example({ lake, id }) {
    const sft_examples = await rowsWhere(lake, "sft_examples", `id = ${quotedString(id)}`);
    return sft_examples.length > 0 && { sft_examples, ...(await upstreamOfRows(lake, { sft_examples }, "true")) };
  },
  async rollout({ lake, id }) {
    const rollouts = await rowsWhere(lake, "rollouts", `id = ${quotedString(id)}`);
    const condition = `question IN (SELECT ${ROLLOUT_QUESTION_SQL} FROM rollouts WHERE id = ${quotedString(id)})`;
    return rollouts.length > 0 && { rollouts, ...(await upstreamOfRows(lake, { rollouts }, condition)) };
  },
} satisfies Record<string, Finder>;

export interface Lineage extends LineageLinks {
  kind: keyof typeof FINDERS;
  id: string;
}

export async function traceLineage(lake: Lake, id: string, dataset?: string): Promise<Lineage> {
  const runs = await mapConcurrently(await runStates(lake), (state) => Run.open(lake, state.id));
  const inDataset = dataset === undefined ? undefined : `dataset = ${quotedString(dataset)}`;
  for (const [kind, find] of Object.entries<Finder>(FINDERS)) {
    const links = await find({ lake, runs, id, inDataset });
    if (!links) continue;
    links.checkpoints ??= await checkpointsTrainedOn(runs, links);
    const found = { ...EMPTY_LINEAGE_LINKS, ...links };
    return { kind: kind as Lineage["kind"], id, ...found, verdicts: await verdictsOn(lake, found) };
  }
  throw new InputError(
    `Nothing in the lake has the id ${JSON.stringify(id)}. Give RUN, RUN:MODEL, RUN@STEP, a model's weights_sha256, ` +
      "or the id of a document, question, rubric, SFT example or rollout.",
  );
}
