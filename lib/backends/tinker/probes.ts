// Measures what servers differ in without saying so, on throwaway models and a few hundred tokens.
import { mean, range } from "es-toolkit/math";
import { InputError } from "../../../schemas/errors.ts";
import type { OptimizerSettings } from "../../engine/training/optimizer.ts";
import type { TokenCounts } from "../server.ts";
import type { TinkerClient } from "./client.ts";
import {
  type ByToken,
  backwardPass,
  forwardPass,
  inputTokens,
  logprobsAt,
  maskOf,
  type Row,
  rowsOf,
} from "./losses.ts";
import { NO_UPDATE, NoFreeSlotError, type RemoteModel, type SamplingSession } from "./model.ts";
import { type Refusal, refuse } from "./settings.ts";
import { deleteState, newStateName } from "./states.ts";

export const PROBE_TEXT = "The quick brown fox jumps over the lazy dog, and then it runs all the way back to the";
/** JAX pads a prompt of this length, which its Qwen3.5 sampler gets wrong. */
export const PROBE_TOKENS = 13;
export const MOST_PROBE_TOKENS: TokenCounts = { prefill: 300, sampled: 64, trained: 100 };

const [SAMPLES, SAMPLE_TOKENS] = [4, 16];
const MASKED_TOKENS = 4;
/** The mean gap in log-probability. JAX samples with its trainer's code, and other servers with other kernels. */
const MAX_SAMPLER_GAP = { jax: 0.08, other: 0.2 };
/** JAX saves as many experts' adapters as the rank, and then cannot load them. */
const TOO_MANY_EXPERTS = /Incompatible types for broadcasting/;
/** The relative error that rounding may give a ratio of gradient norms. */
const TOLERANCE = 0.15;
const SKYRL_WEIGHT_DECAY = 0.01;

export interface Probe {
  model: RemoteModel;
  tokens: number[];
  count(tokens: TokenCounts): void;
}

type StageUpdates = Record<string, Omit<OptimizerSettings, "learningRate">>;

const isNear = (value: number, expected: number): boolean => Math.abs(value / expected - 1) < TOLERANCE;

/** Returns the model's context length, if the server states one. SkyRL would train its own model under any name. */
export async function contextLengthOf(client: TinkerClient, name: string, signal?: AbortSignal): Promise<number> {
  const { supported_models: models } = await client.json<{
    supported_models: { model_name: string; max_context_length?: number | null }[];
  }>("get_server_capabilities", { signal });
  const found = models.find(({ model_name }) => model_name === name);
  if (found) return found.max_context_length ?? Infinity;
  const names = models.map(({ model_name }) => model_name).join(", ");
  throw new InputError(`${client.name} has no model ${name}. Set backend.model to the policy's name there: ${names}.`);
}

/** Trains each row's last token, with `masked` tokens in the mask. The size is the loss, or SkyRL's gradient norm. */
async function measureStep(
  { model, tokens, count }: Probe,
  { rows = 1, masked = 1, weight = 1, update = NO_UPDATE },
  logprob = 0,
): Promise<{ size: number | undefined; logprob: number }> {
  const row: Row = { tokens, positions: [tokens.length - 1] };
  const batch = range(rows).map(() => row);
  const pass = backwardPass(batch, { weights: batch.map(() => [weight]), sampled: batch.map(() => [logprob]) }, false);
  const weights = maskOf({ tokens, positions: range(tokens.length - masked, tokens.length) });
  // The hosted service takes no mask with this loss.
  if (model.client.dialect === "skyrl") for (const { inputs } of pass.data) inputs.weights = weights;
  count({ trained: inputTokens(batch) });
  const [result, norm] = await Promise.all([model.pass(pass), model.step(update)]);
  return { size: result.metrics["loss:sum"] ?? norm, logprob: logprobsAt(batch, result)[0][0] };
}

/** Whether the server averages a loss over each row's mask and then over the rows, where the API says that it sums. */
export async function probeAveraging(probe: Probe): Promise<boolean> {
  // The first step also clears any gradient that the slot's last model left.
  const { logprob } = await measureStep(probe, {});
  const [one, two] = await Promise.all(
    [{}, { rows: 2, masked: MASKED_TOKENS }].map(async (shape) => (await measureStep(probe, shape, logprob)).size),
  );
  const { name, dialect } = probe.model.client;
  const growth = Number(two) / Number(one);
  if (isNear(growth, 2)) return false;
  if (isNear(growth, 1 / MASKED_TOKENS) && dialect === "skyrl") return true;
  throw new InputError(
    `${name} neither sums its losses nor averages them as SkyRL does: a second row multiplied the gradient by ${growth.toFixed(2)}. hopsmith cannot weight tokens on it.`,
  );
}

/** Refuses the optimizer settings that SkyRL takes and does not apply. `averages` means its JAX back end. */
export function checkUpdates(client: TinkerClient, averages: boolean, updates: StageUpdates): void {
  if (client.dialect !== "skyrl") return;
  const clipping = averages ? "JAX does not clip" : "it clips to its trainer.policy.optimizer_config.max_grad_norm";
  const refusals = Object.entries(updates).flatMap(([stage, { maxGradientNorm, weightDecay }]): Refusal[] => [
    ...(maxGradientNorm === null ? [] : [{ setting: `${stage}.maxGradientNorm`, value: null, reason: clipping }]),
    ...(averages && weightDecay > 0
      ? [{ setting: `${stage}.weightDecay`, value: 0, reason: "JAX would decay every other loaded adapter too" }]
      : []),
  ]);
  refuse(client.name, refusals);
}

/**
 * SkyRL's GPU back ends keep the weight decay that they were started with. A new adapter's gradient is proportional to
 * its A matrices, so a large step with no gradient shows how much they shrink. `probe` has a new model.
 */
export async function probeWeightDecay(probe: Probe, newNorm: number, updates: StageUpdates): Promise<void> {
  const wanted = Object.values(updates).map(({ weightDecay }) => weightDecay);
  const learningRate = 0.5 / Math.max(SKYRL_WEIGHT_DECAY, ...wanted);
  await measureStep(probe, { weight: 0, update: { ...NO_UPDATE, learningRate } });
  const kept = Number((await measureStep(probe, {})).size) / newNorm;
  for (const [stage, { weightDecay }] of Object.entries(updates)) {
    if (isNear(kept, 1 - learningRate * weightDecay)) continue;
    throw new InputError(
      `${probe.model.client.name} would ignore ${stage}.weightDecay, and keep its own. Start it with "trainer.policy.optimizer_config.weight_decay": ${weightDecay} in --backend-config, and give every stage that value.`,
    );
  }
}

/** The gradient norm that `probeWeightDecay` compares with. The model's weights must not have changed. */
export const probeNewNorm = async (probe: Probe): Promise<number> => Number((await measureStep(probe, {})).size);

async function withProbeSampler<T>(model: RemoteModel, use: (sample: SamplingSession) => Promise<T>): Promise<T> {
  if (model.client.dialect === "hosted") return use(await model.openSampler());
  const name = newStateName();
  const sample = await model.openSampler(name);
  return use(sample).finally(() => deleteState(model.client, model.pathOf("sampler_weights", name)));
}

/**
 * Checks that the sampler has the trainer's weights, and computes as it does. With `openOther`, an untrained model is
 * synced after this one, which on a server that merges adapters into its sampler takes this one's place.
 */
export async function probeSampler(
  probe: Probe,
  isJax: boolean,
  openOther?: () => Promise<RemoteModel>,
): Promise<void> {
  const { model, tokens: context, count } = probe;
  const { logprob } = await measureStep(probe, {});
  await measureStep(probe, { update: { ...NO_UPDATE, learningRate: 3e-4 } }, logprob);
  const other = await openOther?.().catch((error) => {
    // A server that holds one model cannot confuse two.
    if (!(error instanceof NoFreeSlotError)) throw error;
  });
  try {
    const samples = await withProbeSampler(model, async (sample) => {
      if (other) await withProbeSampler(other, async () => {});
      count({ prefill: SAMPLES * context.length, sampled: SAMPLES * SAMPLE_TOKENS });
      const options = { temperature: 1, stopTokens: [] };
      return Promise.all(
        range(SAMPLES).map((key) => sample({ context, key: [key], maxTokens: SAMPLE_TOKENS }, options)),
      );
    });
    const rows = samples.flatMap(({ tokens }) => rowsOf([{ context, tokens }]));
    const sampled = samples.flatMap(({ logProbabilities }) => logProbabilities);
    async function gapTo(trainer: RemoteModel): Promise<number> {
      count({ prefill: inputTokens(rows) });
      const trained: ByToken = logprobsAt(rows, await trainer.pass(forwardPass(rows)));
      return mean(trained.flat().map((value, index) => Math.abs(value - sampled[index])));
    }
    const gap = await gapTo(model);
    if (other && (await gapTo(other)) < gap / 2)
      throw new InputError(
        `${model.client.name} samples every model from the one that was synced last. Start it with "trainer.policy.megatron_config.lora_config.merge_lora": false in --backend-config.`,
      );
    if (!(gap <= MAX_SAMPLER_GAP[isJax ? "jax" : "other"]))
      throw new InputError(
        `${model.client.name} samples from another model than it trains: their log-probabilities differ by ${gap.toFixed(2)} a token. SkyRL's JAX back end does so with Qwen3.5: use its Megatron back end, or another policy.`,
      );
  } catch (error) {
    if (!isJax || !TOO_MANY_EXPERTS.test(String(error))) throw error;
    throw new InputError(
      `${model.client.name} runs SkyRL's JAX back end, which cannot sample a model with more experts than lora.rank. Raise lora.rank and its max_lora_rank to the number of experts, or use its Megatron back end.`,
    );
  } finally {
    await other?.close();
  }
}
