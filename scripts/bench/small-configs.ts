// Small config.json files of the families with experts or Gated DeltaNet, in the form that their real checkpoints have.
const SHARED = { vocab_size: 40, hidden_size: 16, num_attention_heads: 4, num_key_value_heads: 2 };
const EXPERTS = { num_experts: 5, num_experts_per_tok: 2, moe_intermediate_size: 8 };
const HYBRID = {
  ...SHARED,
  head_dim: 8,
  rope_parameters: { rope_type: "default", rope_theta: 50, partial_rotary_factor: 0.5, mrope_section: [1, 1, 0] },
  linear_num_key_heads: 2,
  linear_num_value_heads: 4,
  linear_key_head_dim: 8,
  linear_value_head_dim: 16,
  linear_conv_kernel_dim: 4,
};
const VISION = {
  depth: 1,
  hidden_size: 4,
  intermediate_size: 4,
  num_heads: 1,
  out_hidden_size: 16,
  patch_size: 1,
  num_position_embeddings: 4,
};

export const SMALL_CONFIGS = {
  qwen3_moe: {
    model_type: "qwen3_moe",
    ...SHARED,
    ...EXPERTS,
    head_dim: 8,
    intermediate_size: 12,
    num_hidden_layers: 3,
    mlp_only_layers: [1],
    norm_topk_prob: false,
    rope_theta: 50,
  },
  qwen3_5: {
    model_type: "qwen3_5",
    tie_word_embeddings: true,
    text_config: {
      model_type: "qwen3_5_text",
      ...HYBRID,
      tie_word_embeddings: true,
      intermediate_size: 12,
      num_hidden_layers: 3,
      layer_types: ["linear_attention", "full_attention", "linear_attention"],
    },
    vision_config: VISION,
  },
  qwen3_5_moe: {
    model_type: "qwen3_5_moe",
    tie_word_embeddings: false,
    text_config: {
      model_type: "qwen3_5_moe_text",
      ...HYBRID,
      ...EXPERTS,
      shared_expert_intermediate_size: 10,
      num_hidden_layers: 2,
      layer_types: ["linear_attention", "full_attention"],
    },
    vision_config: VISION,
  },
};
