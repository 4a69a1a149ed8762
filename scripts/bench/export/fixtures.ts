// Fixtures for exports: finished runs put straight into a lake, and a small random policy of each family.

import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { putContentAddressed, saveWeights } from "../../../lib/backends/checkpoints.ts";
import { loadPolicy, TINY_FILES_KEY } from "../../../lib/backends/policy.ts";
import { readModelConfig } from "../../../lib/engine/model/config.ts";
import { randomWeights, startingWeights } from "../../../lib/engine/model/initialize.ts";
import { baseTensors, type Model, trainableTensors } from "../../../lib/engine/model/parameters.ts";
import { encodeSafetensors } from "../../../lib/engine/model/safetensors.ts";
import type { Lake } from "../../../lib/lake/lake.ts";
import { modelKey } from "../../../lib/runs/outputs.ts";
import { Run } from "../../../lib/runs/run.ts";
import { buildTokenizer } from "../../../lib/training/tiny/tokenizer.ts";
import { randomStream } from "../../../lib/util/random.ts";
import type { ModelName } from "../../../schemas/run.ts";
import { fixturePlan } from "../fixture-plan.ts";
import { CONVERSATIONS } from "../parity/policy-inputs.ts";

export type FileContents = Record<string, Uint8Array | string>;

/** Writes a completed run with no workflow. A run of the `tiny` policy needs that policy's files in `tiny`. */
export async function createFixtureRun(
  lake: Lake,
  plan: { id: string; settings: object } & Record<string, unknown>,
  tiny?: FileContents,
): Promise<Run> {
  await Run.create(lake, fixturePlan(plan));
  const run = await Run.open(lake, plan.id);
  await run.setStatus("completed");
  const keys: Record<string, string> = {};
  for (const [name, content] of Object.entries(tiny ?? {}))
    keys[name] = (await putContentAddressed(lake.store, `${run.id}/tiny`, name, Buffer.from(content))).key;
  if (tiny) await run.once(TINY_FILES_KEY, async () => ({ result: keys }));
  return run;
}

export async function saveFixtureModel(
  run: Run,
  name: ModelName,
  weightsOf: (model: Model) => Float32Array,
): Promise<void> {
  const { model } = await loadPolicy(run);
  const bytes = encodeSafetensors(trainableTensors(model), weightsOf(model));
  await run.once(modelKey(name), async () => ({
    result: await saveWeights(run.lake.store, `${run.id}/${name}`, bytes),
  }));
}

/** Every trainable weight is moved, so that an export which drops one gives different logits. */
export function perturbedWeights(model: Model): Float32Array {
  const random = randomStream("disturb");
  return startingWeights(model, 0).map((weight) => weight + 0.04 * (random() - 0.5));
}

export async function writeFiles(folder: string, files: FileContents): Promise<string> {
  await mkdir(folder, { recursive: true });
  for (const [name, content] of Object.entries(files)) await writeFile(join(folder, name), content);
  return folder;
}

export const TEXTS = CONVERSATIONS.flat().map(({ content }) => content);

function template(opening: string, body: string): string {
  const turns = `{% for turn in messages %}<|im_start|>{{ turn.role }}: ${body}<|im_end|>{% endfor %}`;
  return `${opening}${turns}{% if add_generation_prompt %}<|im_start|>assistant: {% endif %}`;
}

const TOOLS =
  "{{ date_string }} {{ enable_thinking is false and 'Do not think.' }}{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}";
const calls = (text: string): string => `{% for call in turn.tool_calls or [] %}${text}{% endfor %}`;
const callAs = (field: string): string =>
  `{"name": "{{ call.function.name }}", "${field}": {{ call.function.arguments | tojson }} }`;

/** The chat templates cover each way that real templates treat tools. */
const FAMILIES = {
  llama: {
    architecture: "LlamaForCausalLM",
    chat: template(TOOLS, `{{ turn.content | trim }}${calls(callAs("parameters"))}`),
  },
  qwen2: { architecture: "Qwen2ForCausalLM", chat: template("", "{{ turn.content }}") },
  qwen3: {
    architecture: "Qwen3ForCausalLM",
    chat: template(TOOLS, `{{ turn.content }}${calls(`<tool_call>${callAs("arguments")}</tool_call>`)}`),
  },
};
export type SmallPolicyFamily = keyof typeof FAMILIES;

/** transformers reads any Qwen2's tokenizer as NFC and byte-level BPE, whatever its file says. */
function asBpe(unigram: object): object {
  const { model, pre_tokenizer } = unigram as { model: { vocab: [string, number][] }; pre_tokenizer: object };
  const vocab = Object.fromEntries(model.vocab.map(([piece], id) => [piece, id]));
  return { ...unigram, normalizer: { type: "NFC" }, decoder: pre_tokenizer, model: { type: "BPE", vocab, merges: [] } };
}

/** `overrides` changes the config.json, such as to give the model experts. */
export function smallPolicy(family: SmallPolicyFamily, overrides: object = {}): FileContents {
  const { tokenizer, tokenizerConfig, vocabulary } = buildTokenizer(TEXTS);
  const json = {
    architectures: [FAMILIES[family].architecture],
    model_type: family,
    vocab_size: vocabulary,
    hidden_size: 32,
    intermediate_size: 24,
    num_hidden_layers: 3,
    num_attention_heads: 4,
    num_key_value_heads: 2,
    head_dim: 8,
    tie_word_embeddings: family === "qwen3",
    ...overrides,
  };
  const config = readModelConfig(json, family);
  return {
    "config.json": JSON.stringify(json),
    "tokenizer.json": JSON.stringify(family === "qwen2" ? asBpe(tokenizer) : tokenizer),
    "tokenizer_config.json": JSON.stringify({ ...tokenizerConfig, chat_template: FAMILIES[family].chat }),
    "model.safetensors": encodeSafetensors(baseTensors(config), randomWeights({ config, lora: null }, 0)),
  };
}
