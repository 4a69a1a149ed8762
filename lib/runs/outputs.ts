// The results of one stage that later stages, and the run's summary, read.
import { Superseded } from "../../schemas/errors.ts";
import type { RejectRow } from "../../schemas/records.ts";
import type { Checkpoint, ModelName, TrainingStage } from "../../schemas/run.ts";
import { RULE_PAIRS_DATASET, SYNTHESIZED } from "../../schemas/settings.ts";
import type { DatasetRef, DatasetTable, Row } from "../../schemas/tables.ts";
import type { Manifest, Origin } from "../lake/manifests.ts";
import type { Reject } from "../util/rejects.ts";
import type { Run } from "./run.ts";

/** The outputs that a run publishes. */
export const OUTPUTS = {
  questions: { table: "questions", dataset: SYNTHESIZED },
  rubrics: { table: "rubrics", dataset: "rubrics" },
  mix: { table: "sft_examples", dataset: "sft" },
  pairs: { table: "preferences", dataset: RULE_PAIRS_DATASET },
  calibration: { table: "rubrics", dataset: "rubrics" },
} as const satisfies Record<string, { table: DatasetTable; dataset: string }>;
export type Output = keyof typeof OUTPUTS;
type TableOf<O extends Output> = (typeof OUTPUTS)[O]["table"];

/** A training run's smaller mix has this name, where it would otherwise replace a refresh's of the same questions. */
export const TRAINING_MIX_DATASET = "sft-training";
export const MIX_DATASETS: string[] = [OUTPUTS.mix.dataset, TRAINING_MIX_DATASET];

export const outputKey = (output: Output): string => `published/${output}`;
export const modelKey = (name: ModelName | "preference"): string => `models/${name}`;
export const updatesKey = (stage: TrainingStage): string => `${stage}/checkpoints`;
export const updateKey = (stage: TrainingStage, index: number): string => `${updatesKey(stage)}/${index}`;

export const PAIR_SPLIT_KEY = "preference/draw";

/** The keys of the preference pairs in each split. */
export interface PairSplit {
  training: string[];
  heldOut: string[];
}

export interface BestCheckpoint {
  /** The number of updates made before this checkpoint. */
  step: number;
  /** Scores that are compared in order, where higher is better. The name is a stored key, so it cannot change. */
  merits: number[];
  /** The version of the grader that gave the scores. Release 0.1.0 stored none. */
  grader?: string;
  checkpoint: Checkpoint;
}

/** The best checkpoint as of a validation, and the collapse guard's state, which tracks it where there is none. */
export const validatedKey = (step: number): string => `grpo/validated/${step}`;
export const guardStateKey = (step: number): string => `grpo/watch/${step}`;

/** The best checkpoint is committed under this key when GRPO ends or collapses. */
export const BEST_CHECKPOINT_KEY = "grpo/best";

/** When two refreshes race, the one with the older inputs must not publish the latest version. */
function refuseIfOutdated({ plan }: Run, inputs: Record<string, DatasetRef>, latest: Manifest): void {
  const { origin, createdAt, table } = latest;
  if (plan.command !== "refresh" || createdAt < plan.createdAt) return;
  for (const name of ["corpus", "questions"].filter((name) => name in inputs)) {
    const [{ dataset, version }, published] = [inputs[name], origin.inputs?.[name]];
    if (published?.dataset === dataset && published.version > version)
      throw new Superseded(
        `The run ${origin.runId} has published ${table} from version ${published.version} of ${dataset}. This run read version ${version}, so it stopped publishing.`,
      );
  }
}

interface PublishOptions {
  /** Committed together with the version. */
  rejects?: RejectRow[];
  /** The latest version when the rows were built, or 0 for none, where they depend on it. */
  basedOn?: number;
  /** A name other than the output's usual one. */
  dataset?: string;
}

export async function publishOutput<O extends Output>(
  run: Run,
  output: O,
  buildRows: () => Promise<Row<TableOf<O>>[]>,
  inputs: Record<string, DatasetRef>,
  details?: Origin["details"],
  { rejects = [], basedOn, dataset = OUTPUTS[output].dataset }: PublishOptions = {},
): Promise<void> {
  const { table } = OUTPUTS[output];
  await run.once(outputKey(output), async () => {
    const part = await run.lake.writePart<TableOf<O>>(table, await buildRows());
    const origin = { runId: run.id, inputs, details };
    function check(latest: Manifest): void {
      refuseIfOutdated(run, inputs, latest);
      // This error is retried, and the next attempt builds its rows on the new version.
      if (basedOn !== undefined && latest.version !== basedOn)
        throw new Error(`The run ${latest.origin.runId} has just published version ${latest.version} of ${dataset}.`);
    }
    return { result: await run.lake.publish(table, dataset, [part], origin, check), records: { rejects } };
  });
}

export function outputRef(run: Run, output: Output): Promise<DatasetRef> {
  return run.result(outputKey(output));
}

export async function readOutput<O extends Output>(run: Run, output: O): Promise<Row<TableOf<O>>[]> {
  return run.lake.read<TableOf<O>>(OUTPUTS[output].table, await outputRef(run, output));
}

/** The ids of the questions and prompts that SFT has shown the policy. */
export async function sftSourceIds(run: Run): Promise<Set<string>> {
  const mix = (await run.findResult(outputKey("mix"))) ? await readOutput(run, "mix") : [];
  return new Set(mix.map(({ source_id }) => source_id));
}

export function checkpointOf(run: Run, name: ModelName | "preference"): Promise<Checkpoint> {
  return run.result(modelKey(name));
}

/** Returns GRPO's reference policy: the SFT model, or the base model if the run has no SFT. */
export async function referenceCheckpoint(run: Run): Promise<Checkpoint> {
  return (await run.findResult<Checkpoint>(modelKey("sft"))) ?? checkpointOf(run, "base");
}

/** The commit of a stage's initial weights, if it does not start from the previous stage's model. */
export const initialCheckpointKey = (stage: TrainingStage): string => `${stage}/start`;

export async function initialCheckpoint(run: Run, stage: TrainingStage): Promise<Checkpoint> {
  const own = await run.findResult<Checkpoint>(initialCheckpointKey(stage));
  return own ?? (stage === "grpo" ? referenceCheckpoint(run) : checkpointOf(run, "base"));
}

export function rejectRows(run: Run, stage: string, rejects: readonly Reject[]): RejectRow[] {
  return rejects.map(({ reason, item }) => ({ run_id: run.id, stage, reason, item: JSON.stringify(item) }));
}
