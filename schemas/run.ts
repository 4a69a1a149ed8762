// What a run keeps in the lake, and what workflows pass to activities.
import { z } from "zod";
import { Guardrail } from "./evaluations.ts";
import { RunRow } from "./records.ts";
import { Settings } from "./settings.ts";
import { onServer } from "./settings-backend.ts";
import type { LakeSettings } from "./settings-data.ts";
import type { Device } from "./settings-engine.ts";
import { DatasetRef } from "./tables.ts";

/** Where a worker finds a run or a schedule. */
export interface ProjectRef {
  lake: LakeSettings;
  /** The folder that a relative lake or policy starts from. */
  project: string;
  /** The hopsmith release that started the work. A worker of an older release refuses it. */
  release: string;
}

/** Workflows pass only this reference, counts and indexes through Temporal, and never rows. */
export interface RunRef extends ProjectRef {
  id: string;
  /** The device whose queues get the engine's work. */
  device: Device;
  /** Set if a server samples and trains, so that no device is needed. */
  server?: true;
  heartbeatSeconds: number;
}

export const routingOf = (settings: Settings): Pick<RunRef, "device" | "server"> => ({
  device: settings.engine.device,
  ...(onServer(settings) && { server: true }),
});

export const Stage = z.enum([
  "questions",
  "rubrics",
  "mix",
  "policy",
  "preference",
  "sft",
  "calibration",
  "grpo",
  "evaluation",
]);
export type Stage = z.infer<typeof Stage>;
export type TrainingStage = Extract<Stage, "preference" | "sft" | "grpo">;
export type ShardedStage = Exclude<TrainingStage, "preference">;

/** Whether any of a run's work goes to a device's queue. */
export const needsEngine = ({ stages, settings, trainedIn }: RunPlan): boolean =>
  !onServer(settings) && (stages.includes("policy") || stages.includes("evaluation") || trainedIn !== null);

/** Whether a run trains or samples on a server. An evaluation of endpoints alone does neither. */
export function usesServer(plan: Pick<RunPlan, "command" | "stages" | "settings" | "trainedIn">): boolean {
  const { command, stages, settings, trainedIn } = plan;
  const isCheckpoint = (name: string): boolean => !name.includes("/") && name !== TOP_TITLE_BASELINE;
  if (!onServer(settings) || (command === "eval" && settings.eval.models?.some(isCheckpoint) === false)) return false;
  return stages.includes("policy") || trainedIn !== null;
}

export const trainsPolicy = ({ stages }: RunPlan): boolean => stages.includes("sft") || stages.includes("grpo");

/** A setting that `resume` changed. */
export const SettingChange = z.object({ at: z.iso.datetime(), setting: z.string(), from: z.json(), to: z.json() });
export type SettingChange = z.infer<typeof SettingChange>;

export const HubCommit = z.string().regex(/^[\da-f]{40}$/);

/** The plan is written before the run starts. With the run's committed work, it is enough to resume the run. */
export const RunPlan = z.object({
  id: z.string(),
  command: RunRow.shape.command,
  createdAt: z.iso.datetime(),
  settings: Settings,
  stages: z.array(Stage),
  /** Null for a run that searches the web from a list of seeds. */
  corpus: DatasetRef.nullable(),
  seeds: DatasetRef.nullable(),
  prompts: z.array(DatasetRef),
  /** Imported SFT sets that the mix draws from. */
  examples: z.array(DatasetRef),
  /** Imported preference sets. */
  pairs: z.array(DatasetRef),
  /** Whether the preference model also learns from pairs that rules label. */
  rulePairs: z.boolean(),
  /** Evaluation sets, which no new question may overlap. */
  avoided: z.array(DatasetRef),
  /** Public sets that the baseline is drawn from. */
  baseline: z.array(DatasetRef),
  /** Question sets by name, except one that this run synthesizes. */
  questions: z.record(z.string(), DatasetRef),
  /** The user's own cases, by guardrail. */
  guardrailSets: z.partialRecord(Guardrail, DatasetRef),
  /** The time of the last verdict that the run follows, if there was one when it began. */
  reviewedUntil: z.iso.datetime().optional(),
  /** Release versions, and a hash of each part of the code, from when the run began. */
  code: z.record(z.string(), z.string()),
  /** A hash of a downloaded or local policy's files. */
  policyFingerprint: z.string().nullable(),
  /** The commit of a hub policy, from which every worker takes those files. */
  policyCommit: HubCommit.optional(),
  /** The other run, if any, whose checkpoints this one evaluates or calibrates the rubrics on. */
  trainedIn: z.string().nullable(),
  /** The run whose base and SFT models this one takes over, and the GRPO step of it that this one starts from. */
  forkedFrom: z.object({ run: z.string(), step: z.int().nullable() }).nullable(),
  /** A hash of each setting in the file, so that `resume` can tell what has been edited. `config` is from --config. */
  settingsFile: z.object({ config: z.string().optional(), hashes: z.array(z.string()) }).optional(),
  changes: z.array(SettingChange).optional(),
  /** The schedule that started it. */
  schedule: z.string().optional(),
});
export type RunPlan = z.infer<typeof RunPlan>;

export const MODEL_NAMES = ["base", "sft", "grpo"] as const;
export type ModelName = (typeof MODEL_NAMES)[number];

/** Keys of files in the lake: safetensors for the engine, and for a server a small file that names its state. */
export const Checkpoint = z.object({
  weights: z.string(),
  /** On a server, a hash of the training that led to the weights. */
  weightsSha256: z.string(),
  /** A server keeps the moments in its state. `updates` leaves out skipped steps. */
  optimizer: z
    .object({ firstMoment: z.string().optional(), secondMoment: z.string().optional(), updates: z.int() })
    .nullable(),
});
export type Checkpoint = z.infer<typeof Checkpoint>;

/** The work in progress. Every commit under the key `commits` advances it by `each` units. */
export interface ProgressSpec {
  label: string;
  unit: string;
  total: number;
  each: number;
  commits: string | null;
}

export interface Progress extends ProgressSpec {
  startedAt: string;
  doneAtStart: number;
  done: number;
}

export interface ActivityAttempt {
  activity: string;
  attempt: number;
  /** The worker's process id. */
  worker: number;
  host: string;
}

export interface RunEnding {
  status: Exclude<RunRow["status"], "running">;
  error: string | null;
  /** The attempt that failed, if the run failed in an activity. */
  attempt?: ActivityAttempt;
}

/** The signal that tells a run's workflow that a command has stopped it, and the key of the memo that records this. */
export const STOP_SIGNAL = "stopped";

/** The notice that is posted to the webhook. */
export interface WebhookNotice {
  event: "failed" | "cap_reached" | "stale";
  run: string | null;
  schedule: string | null;
  cause: string;
  /** The command to run next. */
  next: string;
}

/** A baseline that searches once for the whole question, and answers with the top result's title. */
export const TOP_TITLE_BASELINE = "top-title";
