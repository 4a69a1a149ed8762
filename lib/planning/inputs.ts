// Chooses the datasets that a run reads besides its corpus. Nothing is published until `pinInputs`.
import { difference, union, zipObject } from "es-toolkit/array";
import type { SeedRow } from "../../schemas/datasets.ts";
import { InputError } from "../../schemas/errors.ts";
import type { RunPlan, Stage } from "../../schemas/run.ts";
import {
  PUBLIC_BASELINE,
  RULE_PAIRS_DATASET,
  SAMPLE_DATASET,
  type Settings,
  SYNTHESIZED,
} from "../../schemas/settings.ts";
import { type DatasetRef, SafeName } from "../../schemas/tables.ts";
import { generateSamplePrompts } from "../data/demo/prompts.ts";
import { publishImport } from "../data/ingest/publish.ts";
import type { ImportResult } from "../data/ingest/rows.ts";
import { readSeeds } from "../data/ingest/seeds.ts";
import { compileExclusions } from "../data/ingest/sources/exclusions.ts";
import { guardrailSetTable } from "../evaluation/guardrails.ts";
import { resolveDatasetVersion } from "../inspect/versions/names.ts";
import type { Lake } from "../lake/lake.ts";
import { datasetRefOf } from "../lake/manifests.ts";
import { MIX_DATASETS } from "../runs/outputs.ts";
import type { RunRequest } from "./request.ts";

type InputName =
  "prompts" | "examples" | "pairs" | "rulePairs" | "avoided" | "baseline" | "questions" | "guardrailSets";

export interface Inputs extends Pick<RunPlan, InputName> {
  seeds: ImportResult<SeedRow> | null;
}

const SEEDS_DATASET = "seeds";

/** For each table, its kind in `hopsmith import`, and the datasets in it that runs generate. */
const IMPORT_KINDS = {
  questions: { kind: "qa", generated: [SYNTHESIZED, PUBLIC_BASELINE] },
  prompts: { kind: "chat", generated: [SAMPLE_DATASET] },
  preferences: { kind: "preferences", generated: [RULE_PAIRS_DATASET] },
  sft_examples: { kind: "sft", generated: MIX_DATASETS },
};

type ImportTable = keyof typeof IMPORT_KINDS;

/** Resolves each NAME to its latest version, and each NAME@VERSION to that one. Null means every imported set. */
async function resolveImports(lake: Lake, table: ImportTable, names: string[] | null): Promise<DatasetRef[]> {
  const { kind, generated } = IMPORT_KINDS[table];
  const wanted = names ?? (await lake.datasets(table)).filter((name) => !generated.includes(name));
  return Promise.all(
    [...new Set(wanted)].map(async (name) => {
      if (name.includes("@"))
        return datasetRefOf(await lake.manifest(table, await resolveDatasetVersion(lake.store, `${table}/${name}`)));
      const ref = SafeName.safeParse(name).success ? await lake.latest(table, name) : undefined;
      if (ref) return ref;
      if (table === "questions" && name === PUBLIC_BASELINE)
        throw new InputError("The lake has no baseline. Name its sets in questions.baseline, and run refresh.");
      throw new InputError(
        `The set ${name} is not in the lake. Add it with: hopsmith import ${kind} FILE --name ${name}`,
      );
    }),
  );
}

/** Exclusions apply at import time, so this refuses an older import with rows that must not reach a model. */
async function allowedImports(
  lake: Lake,
  table: ImportTable,
  names: string[] | null,
  { source }: Settings,
): Promise<DatasetRef[]> {
  const refs = await resolveImports(lake, table, names);
  if (source.excludeText.length === 0) return refs;
  const exclusions = compileExclusions(source);
  const row = (await lake.readAll(table, refs)).find((one) => exclusions.matchRow(one) !== undefined);
  if (!row) return refs;
  throw new InputError(
    `The set ${row.dataset} has rows that source.excludeText excludes. To leave them out, import it again: hopsmith import ${IMPORT_KINDS[table].kind} FILE --name ${row.dataset}`,
  );
}

const withoutVersion = (name: string): string => name.split("@")[0];

/** The sets that questions and chat prompts must not overlap. A set for the baseline or GRPO counts only if it is also a benchmark. */
async function evaluationSets(lake: Lake, { questions, grpo, eval: { benchmarks } }: Settings): Promise<DatasetRef[]> {
  const sets = await resolveImports(lake, "questions", questions.avoid);
  if (questions.avoid) return sets;
  const exempt = difference([...questions.baseline, ...grpo.questions], benchmarks.map(withoutVersion));
  return sets.filter(({ dataset }) => !exempt.includes(dataset));
}

/** Rule-labelled pairs are used when the settings name them, or by default on the sample when none are imported. */
async function choosePairs(
  lake: Lake,
  settings: Settings,
  onSample: boolean,
): Promise<Pick<Inputs, "pairs" | "rulePairs">> {
  const named = settings.preference.pairs;
  const imported = named?.filter((name) => name !== RULE_PAIRS_DATASET) ?? null;
  const pairs = await allowedImports(lake, "preferences", imported, settings);
  return { pairs, rulePairs: named?.includes(RULE_PAIRS_DATASET) ?? (onSample && pairs.length === 0) };
}

async function pinnedQuestions(lake: Lake, settings: Settings, stages: readonly Stage[]): Promise<Inputs["questions"]> {
  const { grpo, questions } = settings;
  const trained = stages.includes("grpo") ? grpo.questions : [];
  if (trained.includes(PUBLIC_BASELINE) && stages.includes("questions") && questions.baseline.length > 0)
    throw new InputError(
      "grpo.questions names the baseline, which this run would rebuild. Run refresh, and then train.",
    );
  const benchmarks = stages.includes("evaluation") ? settings.eval.benchmarks : [];
  const names = union(trained, benchmarks).filter((name) => name !== SYNTHESIZED);
  const refs = await allowedImports(lake, "questions", names, settings);
  return zipObject(names, refs);
}

async function guardrailSets(lake: Lake, settings: Settings): Promise<Inputs["guardrailSets"]> {
  const sets: Inputs["guardrailSets"] = {};
  for (const guardrail of settings.eval.guardrails) {
    const name = settings.eval.guardrailSets[guardrail];
    if (name !== null) [sets[guardrail]] = await allowedImports(lake, guardrailSetTable(guardrail), [name], settings);
  }
  return sets;
}

/** A guardrail's own prompts are not trained on, unless rubrics.prompts names them. */
async function trainingPrompts(lake: Lake, settings: Settings): Promise<DatasetRef[]> {
  const { abstention, ...chatSets } = settings.eval.guardrailSets;
  const heldOut = Object.values(chatSets).map((name) => name && withoutVersion(name));
  const refs = await allowedImports(lake, "prompts", settings.rubrics.prompts, settings);
  return settings.rubrics.prompts ? refs : refs.filter(({ dataset }) => !heldOut.includes(dataset));
}

export async function chooseInputs(
  lake: Lake,
  { settings, folder }: RunRequest,
  stages: readonly Stage[],
  onSample: boolean,
): Promise<Inputs> {
  const { questions, rubrics, mix } = settings;
  const synthesizes = stages.includes("questions");
  // The sample's prompts are published with the plan, so they need not be in the lake yet.
  const onlySample = rubrics.prompts?.every((name) => name === SAMPLE_DATASET);
  return {
    questions: await pinnedQuestions(lake, settings, stages),
    guardrailSets: stages.includes("evaluation") ? await guardrailSets(lake, settings) : {},
    prompts: onlySample || !stages.includes("rubrics") ? [] : await trainingPrompts(lake, settings),
    examples: stages.includes("mix") ? await allowedImports(lake, "sft_examples", mix.imports, settings) : [],
    ...(stages.includes("preference") ? await choosePairs(lake, settings, onSample) : { pairs: [], rulePairs: false }),
    avoided: synthesizes || stages.includes("rubrics") ? await evaluationSets(lake, settings) : [],
    baseline: synthesizes ? await resolveImports(lake, "questions", questions.baseline) : [],
    seeds:
      synthesizes && questions.seeds !== null
        ? await readSeeds(questions.seeds, SEEDS_DATASET, compileExclusions(settings.source), folder)
        : null,
  };
}

/** Publishes the seeds, and the sample's chat prompts if the run has no others. */
export async function pinInputs(lake: Lake, runId: string, inputs: Inputs): Promise<Pick<RunPlan, keyof Inputs>> {
  const samplePrompts = async (): Promise<DatasetRef> =>
    lake.publish("prompts", SAMPLE_DATASET, [await lake.writePart("prompts", generateSamplePrompts())], { runId });
  return {
    ...inputs,
    prompts: inputs.prompts.length > 0 ? inputs.prompts : [await samplePrompts()],
    seeds: inputs.seeds && (await publishImport(lake, "seeds", SEEDS_DATASET, runId, inputs.seeds)).ref,
  };
}
