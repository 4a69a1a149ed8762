// Refuses, by name, the settings that a Tinker server would ignore. Those that depend on the server are in probes.ts.
import { InputError } from "../../../schemas/errors.ts";
import type { RunPlan, TrainingStage } from "../../../schemas/run.ts";

/** The API has no field for it, and every server uses this value. */
const LORA_ALPHA = 32;

export const TRAINING_STAGES: readonly TrainingStage[] = ["preference", "sft", "grpo"];

/** SkyRL's JAX back end cannot clip, and its GPU back ends clip as they were started. */
export const TINKER_DEFAULTS = Object.fromEntries(TRAINING_STAGES.map((stage) => [stage, { maxGradientNorm: null }]));

export interface Refusal {
  setting: string;
  /** The value that the server works with. */
  value: number | string | boolean | null;
  reason: string;
}

/** Names every setting at once, with the flags that fix them. */
export function refuse(server: string, refusals: readonly Refusal[]): void {
  if (refusals.length === 0) return;
  const causes = refusals.map(({ setting, reason }) => `${setting} (${reason})`).join(", ");
  const flags = refusals.map(({ setting, value }) => `--set ${setting}=${value}`).join(" ");
  throw new InputError(`${server} would ignore ${causes}. Pass ${flags}.`);
}

export function checkTinkerSettings({ stages, settings }: Pick<RunPlan, "stages" | "settings">): void {
  const { lora, sft, grpo, engine } = settings;
  const [trainsSft, trainsGrpo] = [stages.includes("sft"), stages.includes("grpo")];
  const spreads = "it spreads a step over its own machines";
  const rules: [broken: boolean, setting: string, value: Refusal["value"], reason: string][] = [
    [lora.rank === 0, "lora.rank", 16, "it trains adapters"],
    [lora.alpha !== LORA_ALPHA, "lora.alpha", LORA_ALPHA, "the API has no field for it"],
    [lora.layers !== null, "lora.layers", null, "it adapts every layer"],
    [trainsSft && sft.shards > 1, "sft.shards", 1, spreads],
    [trainsGrpo && grpo.shards > 1, "grpo.shards", 1, spreads],
    [trainsGrpo && grpo.temperature !== 1, "grpo.temperature", 1, "its trainer has no temperature"],
    [trainsGrpo && engine.vllm.url !== null, "engine.vllm.url", null, "it samples by itself"],
    [trainsGrpo && grpo.routingReplay, "grpo.routingReplay", false, "the API does not carry the sampler's experts"],
    [engine.precision === "bitwise", "engine.precision", "fast", "it has its own kernels"],
  ];
  refuse(
    "A Tinker server",
    rules.flatMap(([broken, setting, value, reason]) => (broken ? [{ setting, value, reason }] : [])),
  );
}
