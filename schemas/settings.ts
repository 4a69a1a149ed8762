import { z } from "zod";
import { BackendSettings } from "./settings-backend.ts";
import {
  AgentSettings,
  GateSettings,
  LakeSettings,
  MixSettings,
  QuestionSettings,
  RefreshSettings,
  RubricSettings,
  SourceSettings,
} from "./settings-data.ts";
import { EngineSettings } from "./settings-engine.ts";
import { EvalSettings } from "./settings-eval.ts";
import { count, nonEmpty, orNull } from "./settings-fields.ts";
import { Endpoints, Prices, SpendSettings, TeacherSettings } from "./settings-models.ts";
import {
  CheckpointSettings,
  TemporalSettings,
  TrackingSettings,
  VersionSettings,
  WorkerSettings,
} from "./settings-operations.ts";
import { SearchSettings } from "./settings-search.ts";
import { GrpoSettings, LoraSettings, PreferenceSettings, RewardSettings, SftSettings } from "./settings-training.ts";

export const TINY = "tiny";
export const SAMPLE_DATASET = "sample";
export const SYNTHESIZED = "synthesized";
/** Public questions, matched in size to the synthesized ones. */
export const PUBLIC_BASELINE = "baseline";
/** Preference pairs that code makes and labels. */
export const RULE_PAIRS_DATASET = "rules";
/** The web results that questions quote. */
export const WEB_DATASET = "web";

export const Settings = z.strictObject({
  corpus: orNull(
    nonEmpty,
    "A file, a folder, an import's name or `sample`; null for the last one named or imported, else the sample",
  ),
  policy: nonEmpty.default("HuggingFaceTB/SmolLM2-135M-Instruct").describe("A Hugging Face name, a folder, or `tiny`"),
  preset: orNull(
    z.enum(["small", "none"]),
    "`small` shrinks the agent's view; null takes it to train on a CPU, and for SmolLM2's 135M and 360M",
  ),
  seed: z.int().min(0).default(0).describe("The random seed; the same seed gives bit-identical results"),
  endpoints: Endpoints,
  prices: Prices,
  spend: SpendSettings.prefault({}),
  teacher: TeacherSettings.prefault({}),
  search: SearchSettings.prefault({}),
  source: SourceSettings.prefault({}),
  refresh: RefreshSettings.prefault({}),
  gates: GateSettings.prefault({}),
  lake: LakeSettings.prefault({}),
  temporal: TemporalSettings.prefault({}),
  worker: WorkerSettings.prefault({}),
  agent: AgentSettings.prefault({}),
  questions: QuestionSettings.prefault({}),
  rubrics: RubricSettings.prefault({}),
  mix: MixSettings.prefault({}),
  lora: LoraSettings.prefault({}),
  tiny: z
    .strictObject({
      pretrainSteps: orNull(count, "Pretraining steps, which teach `tiny` to copy; null for the built-in number"),
    })
    .prefault({}),
  preference: PreferenceSettings.prefault({}),
  sft: SftSettings.prefault({}),
  grpo: GrpoSettings.prefault({}),
  reward: RewardSettings.prefault({}),
  eval: EvalSettings.prefault({}),
  backend: BackendSettings.prefault({}),
  engine: EngineSettings.prefault({}),
  checkpoints: CheckpointSettings.prefault({}),
  tracking: TrackingSettings.prefault({}),
  versions: VersionSettings.prefault({}),
});
export type Settings = z.infer<typeof Settings>;
