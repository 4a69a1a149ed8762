// Refuses settings that cannot work with vLLM, before any request is sent.
import { InputError } from "../../../schemas/errors.ts";
import type { RunPlan } from "../../../schemas/run.ts";
import { TINY } from "../../../schemas/settings.ts";
import type { VllmSettings } from "../../../schemas/settings-engine.ts";
import { readApiKey } from "../../clients/calls/http.ts";

type PlanOutline = Pick<RunPlan, "stages" | "settings">;

/** vLLM refuses a higher temperature, and silently raises a lower one, which the trainer would not do. */
const [MIN_TEMPERATURE, MAX_TEMPERATURE] = [0.01, 2];

export function vllmApiKeyOf({ apiKeyEnv }: Pick<VllmSettings, "apiKeyEnv">): string | undefined {
  return apiKeyEnv === null ? undefined : readApiKey(apiKeyEnv, "engine.vllm.apiKeyEnv");
}

export function trainsOnVllm({ stages, settings }: PlanOutline): boolean {
  return settings.engine.vllm.url !== null && stages.includes("grpo");
}

export function assertHasAdapter(lora: { rank: number } | null): void {
  if (!lora?.rank)
    throw new InputError(
      "lora.rank 0 trains every weight, and vLLM takes new weights only as adapters. Set lora.rank to 16 or so, or engine.vllm.url to null.",
    );
}

export function checkVllmSettings(outline: PlanOutline): void {
  if (!trainsOnVllm(outline)) return;
  const { policy, lora, grpo, engine } = outline.settings;
  if (policy === TINY)
    throw new InputError(
      "The policy tiny is built in the lake, where vLLM cannot serve it. Name another policy, or set engine.vllm.url to null.",
    );
  assertHasAdapter(lora);
  if (grpo.routingReplay)
    throw new InputError(
      "grpo.routingReplay needs the engine's own sampler, which records its experts. Set it to false, or engine.vllm.url to null.",
    );
  if (grpo.temperature < MIN_TEMPERATURE || grpo.temperature > MAX_TEMPERATURE)
    throw new InputError(
      `vLLM samples at temperatures from ${MIN_TEMPERATURE} to ${MAX_TEMPERATURE}. Set grpo.temperature in that range.`,
    );
  if (engine.vllm.serverFolder !== null && engine.vllm.folder === null)
    throw new InputError(
      "engine.vllm.serverFolder names a shared folder, but not where workers find it. Set engine.vllm.folder too.",
    );
  vllmApiKeyOf(engine.vllm);
}
