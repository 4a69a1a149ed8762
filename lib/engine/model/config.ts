// Reads a Hugging Face config.json into the engine's model config, and refuses what the engine does not support.

import { clamp, range } from "es-toolkit/math";
import { z } from "zod";
import { InputError } from "../../../schemas/errors.ts";
import type { Device } from "../../../schemas/settings-engine.ts";

const size = z.int().positive();

const Rope = z.object({
  rope_type: z.string().optional(),
  type: z.string().optional(),
  rope_theta: z.number().optional(),
  partial_rotary_factor: z.number().optional(),
  factor: z.number().default(1),
  low_freq_factor: z.number().default(1),
  high_freq_factor: z.number().default(4),
  original_max_position_embeddings: z.number().default(8192),
});

const HubConfig = z.object({
  model_type: z.string(),
  vocab_size: size,
  hidden_size: size,
  intermediate_size: size.optional(),
  num_hidden_layers: size,
  num_attention_heads: size,
  num_key_value_heads: size.nullish(),
  head_dim: size.nullish(),
  hidden_act: z.string().default("silu"),
  rms_norm_eps: z.number().default(1e-6),
  tie_word_embeddings: z.boolean().default(false),
  attention_bias: z.boolean().default(false),
  mlp_bias: z.boolean().default(false),
  use_sliding_window: z.boolean().default(false),
  quantization_config: z.unknown().optional(),
  rope_theta: z.number().default(10_000),
  rope_scaling: Rope.nullish(),
  rope_parameters: Rope.nullish(),
  partial_rotary_factor: z.number().optional(),
});

const HubDeltaNet = z.object({
  layer_types: z.array(z.enum(["full_attention", "linear_attention"])).nullish(),
  full_attention_interval: size.default(4),
  linear_num_key_heads: size,
  linear_num_value_heads: size,
  linear_key_head_dim: size,
  linear_value_head_dim: size,
  linear_conv_kernel_dim: z.int().min(2).default(4),
});

const HubExperts = z.object({
  num_experts: size.max(2 ** 16),
  num_experts_per_tok: size,
  moe_intermediate_size: size,
  shared_expert_intermediate_size: size.default(512),
  norm_topk_prob: z.boolean().default(false),
  decoder_sparse_step: size.default(1),
  mlp_only_layers: z.array(z.int()).nullish(),
});

export type LayerKinds = [mixer: "attention" | "deltaNet", feedForward: "mlp" | "experts"];

export interface DeltaNetConfig {
  keyHeads: number;
  valueHeads: number;
  keyDim: number;
  valueDim: number;
  convolutionWidth: number;
}

export interface ExpertsConfig {
  count: number;
  /** How many experts each token uses. */
  chosen: number;
  width: number;
  /** The width of the expert that every token uses, or 0 if there is none. */
  sharedWidth: number;
  /** Whether the chosen experts' weights are rescaled to sum to 1. */
  normalize: boolean;
  /** Whether the family's checkpoints store each expert's matrices separately, as a merged export then does. */
  storedSeparately: boolean;
}

export interface ModelConfig {
  vocabSize: number;
  hiddenSize: number;
  /** The width of a dense feed-forward block. */
  intermediateSize: number;
  numLayers: number;
  layers: LayerKinds[];
  deltaNet: DeltaNetConfig | null;
  experts: ExpertsConfig | null;
  /** Whether this is the text model of a checkpoint that has a vision tower too. */
  nested: boolean;
  numHeads: number;
  numKvHeads: number;
  headDim: number;
  rmsNormEps: number;
  tieWordEmbeddings: boolean;
  bias: { queryKeyValue: boolean; output: boolean; mlp: boolean };
  qkNorm: boolean;
  attentionGate: boolean;
  /** Whether norms multiply by 1 + weight. */
  zeroCenteredNorms: boolean;
  /** RoPE's inverse frequencies, in radians per position, for each pair of a head's channels that rotates. */
  ropeInvFreq: number[];
}

/** What a model family implies, but its config.json does not state. */
interface Family {
  title: string;
  qkNorm: boolean;
  /** These biases hold whatever the config.json says. */
  bias?: Partial<ModelConfig["bias"]>;
  /** The default for a config.json with no head_dim. Otherwise the default is hidden size / heads. */
  headDim?: number;
  /** Gated DeltaNet in most layers, and in the others gated attention with partial RoPE. Norms are zero-centered. */
  hybrid?: boolean;
  /** `shared` has experts in every layer, with normalized weights and one shared expert. */
  experts?: "plain" | "shared";
}

const QWEN3_5: Family = { title: "Qwen3.5", qkNorm: true, bias: { mlp: false }, headDim: 256, hybrid: true };
const QWEN3_5_MOE: Family = { ...QWEN3_5, experts: "shared" };

/** The supported families, by model_type. No other code tells them apart. */
const FAMILIES: Record<string, Family> = {
  llama: { title: "Llama", qkNorm: false },
  qwen2: { title: "Qwen2", qkNorm: false, bias: { queryKeyValue: true, output: false, mlp: false } },
  qwen3: { title: "Qwen3", qkNorm: true, bias: { mlp: false }, headDim: 128 },
  qwen3_moe: { title: "Qwen3", qkNorm: true, bias: { mlp: false }, experts: "plain" },
  qwen3_5: QWEN3_5,
  qwen3_5_text: QWEN3_5,
  qwen3_5_moe: QWEN3_5_MOE,
  qwen3_5_moe_text: QWEN3_5_MOE,
};

const ROPE_SCALINGS: Record<string, (frequency: number, rope: z.infer<typeof Rope>) => number> = {
  default: (frequency) => frequency,
  linear: (frequency, { factor }) => frequency / factor,
  llama3: (frequency, rope) => {
    const turns = (rope.original_max_position_embeddings * frequency) / (2 * Math.PI);
    const blend = (turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor);
    const unscaled = clamp(blend, 0, 1);
    return frequency * (unscaled + (1 - unscaled) / rope.factor);
  },
};

const Nested = z.object({
  architectures: z.array(z.string()).nullish(),
  tie_word_embeddings: z.boolean().optional(),
  quantization_config: z.unknown().optional(),
  text_config: z.looseObject({}),
});

/** The config.json of the text model alone. It is the one given, unless that has a vision tower too. */
export function textConfigOf(json: object): object {
  const nested = Nested.safeParse(json).data;
  if (!nested) return json;
  const { architectures, text_config, ...outer } = nested;
  const causal = architectures?.map((name) => name.replace("ForConditionalGeneration", "ForCausalLM"));
  return { ...text_config, ...outer, architectures: causal };
}

type Refuse = (what: string) => InputError;

function parse<T>(schema: z.ZodType<T>, json: object, unsupported: Refuse): T {
  const { data, error } = schema.safeParse(json);
  if (error) throw unsupported(`has no valid ${error.issues[0].path.join(".")} in its config.json`);
  return data;
}

function readDeltaNet(json: object, numLayers: number, unsupported: Refuse): [DeltaNetConfig, layers: boolean[]] {
  const hub = parse(HubDeltaNet, json, unsupported);
  const [keyHeads, valueHeads] = [hub.linear_num_key_heads, hub.linear_num_value_heads];
  if (valueHeads % keyHeads !== 0)
    throw unsupported(`has ${valueHeads} DeltaNet value heads, which its ${keyHeads} key heads do not divide`);
  const layers =
    hub.layer_types?.map((type) => type === "linear_attention") ??
    range(numLayers).map((layer) => (layer + 1) % hub.full_attention_interval !== 0);
  if (layers.length !== numLayers) throw unsupported(`has ${layers.length} layer_types for ${numLayers} layers`);
  const [keyDim, valueDim] = [hub.linear_key_head_dim, hub.linear_value_head_dim];
  return [{ keyHeads, valueHeads, keyDim, valueDim, convolutionWidth: hub.linear_conv_kernel_dim }, layers];
}

function readExperts(
  json: { num_local_experts?: unknown },
  numLayers: number,
  shared: boolean,
  unsupported: Refuse,
): [ExpertsConfig, layers: boolean[]] {
  // transformers 5 saves the count under another name.
  const hub = parse(HubExperts, { num_experts: json.num_local_experts, ...json }, unsupported);
  const [count, chosen] = [hub.num_experts, hub.num_experts_per_tok];
  if (chosen > count) throw unsupported(`chooses ${chosen} of only ${count} experts`);
  const sparse = (layer: number): boolean =>
    shared || ((layer + 1) % hub.decoder_sparse_step === 0 && !hub.mlp_only_layers?.includes(layer));
  const experts = {
    count,
    chosen,
    width: hub.moe_intermediate_size,
    sharedWidth: shared ? hub.shared_expert_intermediate_size : 0,
    normalize: shared || hub.norm_topk_prob,
    storedSeparately: !shared,
  };
  return [experts, range(numLayers).map(sparse)];
}

export function readModelConfig(json: unknown, name: string): ModelConfig {
  function unsupported(what: string): InputError {
    const titles = new Set(Object.values(FAMILIES).map(({ title }) => title));
    const anyOf = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(titles);
    return new InputError(`The policy ${name} ${what}. Use a ${anyOf} model, or --policy tiny.`);
  }
  const type = z.object({ model_type: z.string() }).safeParse(json).data?.model_type ?? "unnamed";
  if (!Object.hasOwn(FAMILIES, type)) throw unsupported(`has the unsupported architecture "${type}"`);
  const { hybrid = false, ...family } = FAMILIES[type];
  const text = textConfigOf(json as object);
  const hub = parse(HubConfig, text, unsupported);
  const rope = hub.rope_scaling ?? hub.rope_parameters ?? Rope.parse({});
  const scaling = rope.rope_type ?? rope.type ?? "default";
  if (!Object.hasOwn(ROPE_SCALINGS, scaling)) throw unsupported(`uses the unsupported position scaling "${scaling}"`);
  if (hub.hidden_act !== "silu") throw unsupported(`uses the unsupported activation "${hub.hidden_act}"`);
  if (hub.use_sliding_window) throw unsupported("uses sliding-window attention, which is unsupported");
  if (hub.quantization_config) throw unsupported("is quantized, which is unsupported");
  const headDim = hub.head_dim ?? family.headDim ?? hub.hidden_size / hub.num_attention_heads;
  const [numHeads, numKvHeads] = [hub.num_attention_heads, hub.num_key_value_heads ?? hub.num_attention_heads];
  if (numHeads % numKvHeads !== 0)
    throw unsupported(`has ${numHeads} heads, which its ${numKvHeads} key heads do not divide`);
  if (headDim % 2 !== 0) throw unsupported(`has a head size of ${headDim}, which is not even`);
  const rotating = hybrid ? headDim * (rope.partial_rotary_factor ?? hub.partial_rotary_factor ?? 0.25) : headDim;
  if (rotating % 2 !== 0 || rotating <= 0 || rotating > headDim)
    throw unsupported(`rotates ${rotating} of a head's ${headDim} channels, which is not an even part`);
  const theta = rope.rope_theta ?? hub.rope_theta;

  const numLayers = hub.num_hidden_layers;
  const [deltaNet, recurrent] = hybrid ? readDeltaNet(text, numLayers, unsupported) : [null, []];
  const [experts, sparse] = family.experts
    ? readExperts(text, numLayers, family.experts === "shared", unsupported)
    : [null, []];
  const layers = range(numLayers).map(
    (layer): LayerKinds => [recurrent[layer] ? "deltaNet" : "attention", sparse[layer] ? "experts" : "mlp"],
  );
  const has = (kind: LayerKinds[number]): boolean => layers.flat().includes(kind);
  if (has("mlp") && !hub.intermediate_size) throw unsupported("has no valid intermediate_size in its config.json");
  return {
    vocabSize: hub.vocab_size,
    hiddenSize: hub.hidden_size,
    intermediateSize: hub.intermediate_size ?? 0,
    numLayers,
    layers,
    deltaNet: has("deltaNet") ? deltaNet : null,
    experts: has("experts") ? experts : null,
    nested: text !== json,
    numHeads,
    numKvHeads,
    headDim,
    rmsNormEps: hub.rms_norm_eps,
    tieWordEmbeddings: hub.tie_word_embeddings,
    bias: { queryKeyValue: hub.attention_bias, output: hub.attention_bias, mlp: hub.mlp_bias, ...family.bias },
    qkNorm: family.qkNorm,
    attentionGate: hybrid,
    zeroCenteredNorms: hybrid,
    ropeInvFreq: range(rotating / 2).map((pair) => ROPE_SCALINGS[scaling](theta ** ((-2 * pair) / rotating), rope)),
  };
}

/** Refuses what cannot give the sampler and the trainer the same bits. */
export function assertBitwiseSupported({ deltaNet }: ModelConfig, device: Device): void {
  const otherwise = "Set engine.precision to exact or fast";
  if (deltaNet)
    throw new InputError(
      `engine.precision bitwise does not support Gated DeltaNet layers, which the trainer computes in chunks and the sampler a token at a time. ${otherwise}.`,
    );
  if (device !== "cpu")
    throw new InputError(`engine.precision bitwise runs on a CPU only. ${otherwise}, or engine.device to cpu.`);
}
