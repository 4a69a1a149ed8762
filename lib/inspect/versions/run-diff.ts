// Diffs two runs' settings, data, code and flipped answers, and lays the result out as tables.
import { isDeepStrictEqual } from "node:util";
import { partition } from "es-toolkit/array";
import type { PredictionRow } from "../../../schemas/evaluations.ts";
import type { DatasetRef, DatasetTable } from "../../../schemas/tables.ts";
import { trainingRun } from "../../backends/policy.ts";
import { readQuestions } from "../../data/run-questions.ts";
import { type PairedDifference, pairByQuestion, pairedDifference } from "../../evaluation/metrics.ts";
import { formatPairedDifference, formatPercent, gradersOf } from "../../evaluation/results.ts";
import { OUTPUTS, type Output, outputKey } from "../../runs/outputs.ts";
import type { Run } from "../../runs/run.ts";
import { groupsOf } from "../../util/collections.ts";
import { type ChangeCounts, compareVersions } from "./dataset-diff.ts";

interface InputChange {
  name: string;
  /** `from` or `to` is null if that run has no such input. */
  from: unknown;
  to: unknown;
}

interface RunInputDiff {
  from: string;
  to: string;
  settings: InputChange[];
  /** A change has row counts if both runs used versions of the same dataset. */
  data: (InputChange & Partial<ChangeCounts>)[];
  code: InputChange[];
}

type Datasets = Map<string, DatasetRef & { table: DatasetTable }>;
type Subject = Pick<PredictionRow, "model" | "benchmark" | "budget">;
type Graders = { from: string; to: string };
type Side = Pick<PredictionRow, "prediction" | "grade" | "rollout_id">;

export interface RunDifference extends RunInputDiff {
  /** The differences between the runs that trained the checkpoints, if those are not the compared runs. */
  training: RunInputDiff | null;
  /**
   * `from` and `to` are accuracies over each run's own questions. `paired` covers the questions that both have. Where
   * the graders differ it is null, and there are no flips, since the grader alone could explain them.
   */
  evals: (Subject & { from: number; to: number; graders: Graders; paired: PairedDifference | null })[];
  flips: (Subject & {
    change: "lost" | "gained";
    question_id: string;
    question: string;
    answer: string;
    from: Side;
    to: Side;
  })[];
}

interface TitledTable {
  title: string;
  header: string[];
  rows: (string | number)[][];
}

const MAX_FLIPS_SHOWN = 10;

function flatten(value: unknown, path: string[] = []): [string, unknown][] {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return [[path.join("."), value]];
  return Object.entries(value).flatMap(([key, inner]) => flatten(inner, [...path, key]));
}

function changesBetween(earlier: object, later: object): InputChange[] {
  const [before, after] = [earlier, later].map((value) => new Map(flatten(value)));
  return [...new Set([...before.keys(), ...after.keys()])]
    .map((name) => ({ name, from: before.get(name) ?? null, to: after.get(name) ?? null }))
    .filter(({ from, to }) => !isDeepStrictEqual(from, to));
}

/** Every version that the run read or published, by TABLE/NAME. The corpus is one entry, whatever its name. */
async function datasetsOf(run: Run): Promise<Datasets> {
  const { corpus, seeds, prompts, examples, pairs, questions } = run.plan;
  const used: [DatasetTable, (DatasetRef | null | undefined)[]][] = [
    ["documents", [corpus]],
    ["seeds", [seeds]],
    ["prompts", prompts],
    ["sft_examples", examples],
    ["preferences", pairs],
  ];
  for (const output of Object.keys(OUTPUTS) as Output[])
    used.push([OUTPUTS[output].table, [await run.findResult<DatasetRef>(outputKey(output))]]);
  const datasets: Datasets = new Map();
  for (const [table, refs] of used)
    for (const ref of refs)
      if (ref) datasets.set(table === "documents" ? "corpus" : `${table}/${ref.dataset}`, { ...ref, table });
  for (const [name, ref] of Object.entries(questions))
    datasets.set(`questions/${name}`, { ...ref, table: "questions" });
  return datasets;
}

async function dataChanges(earlier: Run, later: Run): Promise<RunInputDiff["data"]> {
  const [before, after] = [await datasetsOf(earlier), await datasetsOf(later)];
  const changes: RunInputDiff["data"] = [];
  for (const name of new Set([...before.keys(), ...after.keys()])) {
    const [one, other] = [before.get(name), after.get(name)];
    const [from, to] = [one, other].map((ref) => (ref ? `${ref.dataset}@${ref.version}` : null));
    if (from === to) continue;
    if (one && one.dataset === other?.dataset) {
      const versions = { ...one, from: one.version, to: other.version };
      const { rows, ...counts } = await compareVersions(earlier.lake.store, versions, 0);
      changes.push({ name, from, to, ...counts });
    } else changes.push({ name, from, to });
  }
  return changes;
}

function settingsOf({ settings, plan: { forkedFrom, policyFingerprint } }: Run): object {
  const fork = forkedFrom && `${forkedFrom.run}${forkedFrom.step === null ? "" : `@${forkedFrom.step}`}`;
  return { ...settings, "--from": fork, "policy's files": policyFingerprint };
}

async function diffRunInputs(earlier: Run, later: Run): Promise<RunInputDiff> {
  return {
    from: earlier.id,
    to: later.id,
    settings: changesBetween(settingsOf(earlier), settingsOf(later)),
    data: await dataChanges(earlier, later),
    code: changesBetween(earlier.plan.code, later.plan.code),
  };
}

const sideOf = ({ prediction, grade, rollout_id }: PredictionRow): Side => ({ prediction, grade, rollout_id });
const keyOf = (row: Subject): string => [row.benchmark, row.budget, row.model].join(" ");

async function diffPredictions(earlier: Run, later: Run): Promise<Pick<RunDifference, "evals" | "flips">> {
  const [before, after] = await Promise.all(
    [earlier, later].map(async ({ id, lake }) => {
      // The predictions of 0.1.0 do not name their grader, but its `evals` do.
      const graders = new Map((await lake.records("evals", id)).map((row) => [keyOf(row), row.grader_version]));
      const graded = (await lake.records("predictions", id))
        .filter(({ grade }) => grade !== null)
        .map((row) => ({ ...row, grader_version: graders.get(keyOf(row)) ?? row.grader_version }));
      graded.sort((a, b) => a.question_id.localeCompare(b.question_id));
      return new Map(groupsOf(graded, keyOf).map((rows) => [keyOf(rows[0]), rows]));
    }),
  );
  const accuracy = (rows: readonly PredictionRow[]): number =>
    rows.filter(({ grade }) => grade === "correct").length / rows.length;
  const diff: Pick<RunDifference, "evals" | "flips"> = { evals: [], flips: [] };
  for (const key of [...after.keys()].sort(new Intl.Collator("en", { numeric: true }).compare)) {
    const [earlierRows, laterRows] = [before.get(key), after.get(key)];
    if (!earlierRows || !laterRows) continue;
    const [{ model, benchmark, budget }] = laterRows;
    const subject = { model, benchmark, budget };
    const graders = { from: gradersOf(earlierRows), to: gradersOf(laterRows) };
    const pairs = graders.from === graders.to ? pairByQuestion(laterRows, earlierRows) : [];
    diff.evals.push({
      ...subject,
      from: accuracy(earlierRows),
      to: accuracy(laterRows),
      graders,
      paired: pairedDifference(pairs),
    });
    const questions = await later.memoize(`questions/${benchmark}`, async () => {
      const rows = await readQuestions(later, benchmark);
      return new Map(rows.map((row) => [row.id, row]));
    });
    for (const [to, from] of pairs.filter(([to, from]) => (to.grade === "correct") !== (from.grade === "correct"))) {
      const { question_id } = to;
      const { question = "", answer = "" } = questions.get(question_id) ?? {};
      const change = to.grade === "correct" ? "gained" : "lost";
      diff.flips.push({ ...subject, change, question_id, question, answer, from: sideOf(from), to: sideOf(to) });
    }
  }
  return diff;
}

export async function compareRuns(earlier: Run, later: Run): Promise<RunDifference> {
  const [one, other] = [await trainingRun(earlier), await trainingRun(later)];
  const trainedElsewhere = one.id !== other.id && (one.id !== earlier.id || other.id !== later.id);
  return {
    ...(await diffRunInputs(earlier, later)),
    training: trainedElsewhere ? await diffRunInputs(one, other) : null,
    ...(await diffPredictions(earlier, later)),
  };
}

const formatValue = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));

function inputTables({ from, to, ...inputs }: RunInputDiff, suffix = ""): TitledTable[] {
  const titled = (name: string, rows: TitledTable["rows"], extraColumns: string[] = []): TitledTable => ({
    title: `${name}${suffix}${rows.length > 0 ? "" : ": the same"}`,
    header: ["name", from, to, ...extraColumns],
    rows,
  });
  const cells = (change: InputChange): string[] => [change.name, formatValue(change.from), formatValue(change.to)];
  const data = inputs.data.map((row) => [...cells(row), row.added ?? "", row.removed ?? "", row.changed ?? ""]);
  return [
    titled("Settings", inputs.settings.map(cells)),
    titled("Data", data, ["added", "removed", "changed"]),
    titled("Code", inputs.code.map(cells)),
  ];
}

const whyUnpaired = ({ from, to }: Graders): string =>
  from === to ? "" : `not comparable: graded by ${from}, then by ${to}. Evaluate both with one grader`;

/** The terminal and the report both show these tables. */
export function differenceTables(difference: RunDifference): TitledTable[] {
  const { from, to, evals, flips, training } = difference;
  const [lost, gained] = partition(flips, ({ change }) => change === "lost");
  const accuracy: TitledTable = {
    title:
      evals.length > 0 ? "Accuracy" : "Accuracy: the runs have evaluated no model on the same benchmark and budget",
    header: ["model", "benchmark", "budget", from, to, "shared", "lost", "gained", "on the shared questions"],
    rows: evals.map(({ model, benchmark, budget, graders, paired, ...row }) => [
      ...[model, benchmark, budget, formatPercent(row.from), formatPercent(row.to)],
      ...(paired
        ? [paired.n, paired.losses, paired.wins, formatPairedDifference(paired)]
        : [0, "", "", whyUnpaired(graders)]),
    ]),
  };
  const flipped: TitledTable = {
    title: `Flipped answers: ${lost.length} lost and ${gained.length} gained${flips.length > MAX_FLIPS_SHOWN ? `, of which \`diff --json\` lists all` : ""}`,
    header: ["change", "model", "budget", "question", "answer", from, to],
    rows: [...lost, ...gained].slice(0, MAX_FLIPS_SHOWN).map((flip) => {
      const { change, model, budget, question, answer } = flip;
      return [change, model, budget, question, answer, flip.from.prediction ?? "", flip.to.prediction ?? ""];
    }),
  };
  return [
    accuracy,
    ...inputTables(difference),
    ...(training ? inputTables(training, " of the training runs") : []),
    ...(evals.some(({ paired }) => paired) ? [flipped] : []),
  ];
}
