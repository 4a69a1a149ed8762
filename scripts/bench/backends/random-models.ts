// Small random Qwen3 and Qwen3-MoE models, as Hugging Face folders, with the `tiny` policy's tokenizer.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit/math";
import { generateSampleCorpus } from "../../../lib/data/demo/corpus.ts";
import { numel, type TensorSpec } from "../../../lib/engine/model/parameters.ts";
import { encodeSafetensors } from "../../../lib/engine/model/safetensors.ts";
import { buildTokenizer, END_OF_TURN } from "../../../lib/training/tiny/tokenizer.ts";
import { randomStream } from "../../../lib/util/random.ts";

const [HIDDEN, LAYERS, HEADS, KV_HEADS, HEAD_DIM, WIDTH, EXPERTS] = [64, 2, 4, 2, 16, 64, 4];
/** The output layer has no adapter, so it must be able to give a sharp distribution as it is. */
const OUTPUT_GAIN = 2;

export type RandomModel = "qwen3" | "qwen3_moe";

function tensorsOf(kind: RandomModel, vocabulary: number): TensorSpec[] {
  const mlp = (path: string): [string, number[]][] => [
    [`${path}.gate_proj`, [WIDTH, HIDDEN]],
    [`${path}.up_proj`, [WIDTH, HIDDEN]],
    [`${path}.down_proj`, [HIDDEN, WIDTH]],
  ];
  const experts = range(EXPERTS).flatMap((expert) => mlp(`mlp.experts.${expert}`));
  const layer: [string, number[]][] = [
    ["input_layernorm", [HIDDEN]],
    ["post_attention_layernorm", [HIDDEN]],
    ["self_attn.q_proj", [HEADS * HEAD_DIM, HIDDEN]],
    ["self_attn.k_proj", [KV_HEADS * HEAD_DIM, HIDDEN]],
    ["self_attn.v_proj", [KV_HEADS * HEAD_DIM, HIDDEN]],
    ["self_attn.o_proj", [HIDDEN, HEADS * HEAD_DIM]],
    ["self_attn.q_norm", [HEAD_DIM]],
    ["self_attn.k_norm", [HEAD_DIM]],
    ...(kind === "qwen3" ? mlp("mlp") : [["mlp.gate", [EXPERTS, HIDDEN]] as [string, number[]], ...experts]),
  ];
  return [
    { name: "model.embed_tokens.weight", shape: [vocabulary, HIDDEN] },
    ...range(LAYERS).flatMap((index) =>
      layer.map(([name, shape]) => ({ name: `model.layers.${index}.${name}.weight`, shape })),
    ),
    { name: "model.norm.weight", shape: [HIDDEN] },
    { name: "lm_head.weight", shape: [vocabulary, HIDDEN] },
  ];
}

function valuesOf(spec: TensorSpec): number[] {
  const random = randomStream("backends", spec.name);
  const gain = { "model.embed_tokens.weight": Math.sqrt(HIDDEN), "lm_head.weight": OUTPUT_GAIN }[spec.name] ?? 1;
  return range(numel(spec)).map(() => (spec.shape[1] ? gain * Math.sqrt(12 / spec.shape[1]) * (random() - 0.5) : 1));
}

export function writeRandomModel(kind: RandomModel, folder: string): string {
  const { vocabulary, tokenizer, tokenizerConfig } = buildTokenizer(
    generateSampleCorpus().documents.map(({ text }) => text),
  );
  const config = {
    architectures: [kind === "qwen3" ? "Qwen3ForCausalLM" : "Qwen3MoeForCausalLM"],
    ...{ model_type: kind, vocab_size: vocabulary, hidden_size: HIDDEN, intermediate_size: WIDTH },
    ...{ num_hidden_layers: LAYERS, num_attention_heads: HEADS, num_key_value_heads: KV_HEADS, head_dim: HEAD_DIM },
    ...{ hidden_act: "silu", rms_norm_eps: 1e-6, rope_theta: 10_000, max_position_embeddings: 4096 },
    ...{ tie_word_embeddings: false, eos_token_id: END_OF_TURN, dtype: "float32" },
    ...(kind === "qwen3_moe" && {
      ...{ num_experts: EXPERTS, num_experts_per_tok: 2, moe_intermediate_size: WIDTH, norm_topk_prob: true },
    }),
  };
  const specs = tensorsOf(kind, vocabulary);
  mkdirSync(folder, { recursive: true });
  for (const [name, value] of Object.entries({ config, tokenizer, tokenizer_config: tokenizerConfig }))
    writeFileSync(join(folder, `${name}.json`), JSON.stringify(value));
  writeFileSync(
    join(folder, "model.safetensors"),
    encodeSafetensors(specs, Float32Array.from(specs.flatMap(valuesOf))),
  );
  return folder;
}
