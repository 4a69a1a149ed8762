// What verl 0.9 needs besides the questions: the corpus, the tools, the reward and a launch script. The tools and the
// reward call `hopsmith serve`, so that verl searches and grades with the code that hopsmith trains with.
import { copyFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { stringify } from "yaml";
import type { QuestionRow } from "../../../schemas/datasets.ts";
import type { Settings } from "../../../schemas/settings.ts";
import { AgentSettings } from "../../../schemas/settings-data.ts";
import type { DatasetRef } from "../../../schemas/tables.ts";
import { OPEN_TOOL, SEARCH_TOOL } from "../../agent/tool.ts";
import { reapplyExclusions } from "../../data/ingest/sources/reapply-exclusions.ts";
import { type Corpus, openCorpus } from "../../lake/corpus.ts";
import type { Lake } from "../../lake/lake.ts";
import { isFolder } from "../../policy/resolve.ts";
import { packageFile } from "../../util/release.ts";
import { searchR1Contents } from "../serve/trainer-routes.ts";

export interface VerlSetup {
  settings: Settings;
  agent: AgentSettings;
  /** Null where the questions came from web search. */
  corpus: DatasetRef | null;
  questions: Record<"train" | "test", readonly QuestionRow[]>;
}

const PYTHON_FILES = ["check.py", "hopsmith_reward.py", "hopsmith_tools.py"];
const CORPUS_FILE = "corpus.jsonl";
/** verl's parsers read Qwen's calls, so this stands in for any other policy. */
const DEFAULT_MODEL = "Qwen/Qwen3-4B-Instruct-2507";
const PROMPTS_PER_STEP = 64;
const GROUP_SIZE = 8;
/** Room for the default system prompt, the tools' listing and the template's own words. */
const FIXED_PROMPT_TOKENS = 1024;
/** The largest `source.passageWords`, so that reading the corpus again splits no passage. */
const UNSPLIT_WORDS = 1000;

/** verl reads tagged calls and shows whole passages, so a small model's compact view gives way to the defaults. */
export function verlAgent(agent: AgentSettings): AgentSettings {
  const { systemPrompt, budget, thinking } = agent;
  return agent.format === "full"
    ? { ...agent, snippetWords: null }
    : AgentSettings.parse({ systemPrompt, budget, thinking });
}

function toolConfig({ budget, results, maxQueryCharacters }: AgentSettings): string {
  const config = { type: "native", budget, results, max_query_characters: maxQueryCharacters };
  const tools = [
    { class_name: "hopsmith_tools.SearchWeb", config, tool_schema: SEARCH_TOOL },
    { class_name: "hopsmith_tools.OpenPage", config, tool_schema: OPEN_TOOL },
  ];
  return stringify({ tools }, { aliasDuplicateObjects: false });
}

const shellQuoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** The export is used from its own folder, where a path from the project's would lead nowhere. */
function locateModel(name: string, project: string): string {
  const folder = resolve(project, name);
  return name.startsWith(".") || isFolder(folder) ? folder : name;
}

function launchScript({ settings, agent, questions: { train, test } }: VerlSetup, project: string): string {
  const model = /(^|\/)Qwen[^/]*\/?$/i.test(settings.policy) ? locateModel(settings.policy, project) : DEFAULT_MODEL;
  // verl drops a last, partial batch, so a batch larger than the data would give no step.
  const prompts = Math.min(PROMPTS_PER_STEP, train.length);
  // verl cuts a longer prompt from its start. A token is at least a byte.
  const longest = [...train, ...test].reduce((most, row) => Math.max(most, Buffer.byteLength(row.question)), 0);
  const promptTokens = FIXED_PROMPT_TOKENS + Buffer.byteLength(agent.systemPrompt ?? "") + longest;
  const responseTokens = Math.max(agent.maxTokens - promptTokens, FIXED_PROMPT_TOKENS);
  return `#!/usr/bin/env bash
# GRPO with verl 0.9 on this machine's GPUs. Start \`hopsmith serve\` first, as README.md says.
# MODEL, GPUS and HOPSMITH_URL may be set. Arguments are further overrides, such as trainer.total_epochs=3.
set -euo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
DEFAULT_MODEL=${shellQuoted(model)}
MODEL=\${MODEL:-$DEFAULT_MODEL}
GPUS=\${GPUS:-$(nvidia-smi -L | wc -l)}
export HOPSMITH_URL=\${HOPSMITH_URL:-http://127.0.0.1:8400}
export PYTHONPATH=$HERE\${PYTHONPATH:+:$PYTHONPATH}
export RAY_USAGE_STATS_ENABLED=0
CHECKED=$(python3 "$HERE/check.py" "$MODEL" ${agent.thinking})
read -r CALL_FORMAT HOPSMITH_PROMPT_OPENS_THOUGHT <<<"\${CHECKED##*$'\\n'}"
export HOPSMITH_PROMPT_OPENS_THOUGHT

overrides=(
  "data.train_files='$HERE/train.parquet'"
  "data.val_files='$HERE/${test.length > 0 ? "test" : "train"}.parquet'"
  data.train_batch_size=${prompts}
  data.max_prompt_length=${promptTokens}
  data.max_response_length=${responseTokens}
  data.seed=${settings.seed}
  +data.apply_chat_template_kwargs.enable_thinking=${agent.thinking}
  "actor_rollout_ref.model.path='$MODEL'"

  # One update a batch, a mean over each rollout's tokens, a token-level importance ratio, and no KL term.
  algorithm.adv_estimator=grpo
  algorithm.rollout_correction.rollout_is=token
  'actor_rollout_ref.actor.ppo_mini_batch_size=\${data.train_batch_size}'
  actor_rollout_ref.actor.loss_agg_mode=seq-mean-token-mean
  actor_rollout_ref.actor.use_kl_loss=false
  actor_rollout_ref.actor.optim.lr=1e-6
  actor_rollout_ref.actor.optim.weight_decay=0.0
  actor_rollout_ref.actor.use_dynamic_bsz=true
  actor_rollout_ref.actor.ppo_max_token_len_per_gpu=${promptTokens + responseTokens}

  actor_rollout_ref.rollout.name=vllm
  actor_rollout_ref.rollout.n=${GROUP_SIZE}
  actor_rollout_ref.rollout.tensor_model_parallel_size=1
  actor_rollout_ref.rollout.max_model_len=${promptTokens + responseTokens}
  actor_rollout_ref.rollout.multi_turn.enable=true
  "actor_rollout_ref.rollout.multi_turn.format=$CALL_FORMAT"
  "actor_rollout_ref.rollout.multi_turn.tool_config_path='$HERE/tools.yaml'"
  actor_rollout_ref.rollout.multi_turn.max_assistant_turns=${agent.budget + agent.spareTurns}
  # verl's defaults would drop a turn's second call, and cut each result to 256 characters.
  actor_rollout_ref.rollout.multi_turn.max_parallel_calls=${agent.budget + 1}
  actor_rollout_ref.rollout.multi_turn.max_tool_response_length=1000000

  "reward.custom_reward_function.path='$HERE/hopsmith_reward.py'"
  "+ray_kwargs.ray_init.runtime_env.env_vars.PYTHONPATH='$PYTHONPATH'"
  "+ray_kwargs.ray_init.runtime_env.env_vars.HOPSMITH_URL='$HOPSMITH_URL'"
  "+ray_kwargs.ray_init.runtime_env.env_vars.HOPSMITH_PROMPT_OPENS_THOUGHT='$HOPSMITH_PROMPT_OPENS_THOUGHT'"

  "trainer.n_gpus_per_node=$GPUS"
  trainer.project_name=hopsmith
  trainer.experiment_name=grpo
  trainer.total_epochs=${settings.grpo.epochs}
  trainer.save_freq=20
  trainer.test_freq=20
  'trainer.logger=[console,tensorboard]'
)
exec python3 -m verl.trainer.main_ppo "\${overrides[@]}" "$@"
`;
}

/** Search-R1's format, a part at a time, since a corpus may not fit in memory. */
async function* corpusLines(corpus: Corpus): AsyncGenerator<string> {
  for await (const rows of corpus.scan())
    yield rows
      .map(
        ({ id, section, url, ...row }) => `${JSON.stringify({ id, contents: searchR1Contents(row), section, url })}\n`,
      )
      .join("");
}

/** The settings with which `hopsmith serve`, in the export's folder, searches and grades as the project does. */
function serveSettings({ search: { retriever, embeddings }, grpo: { grader } }: Settings, project: string): string {
  const local = locateModel(embeddings.local, project);
  return stringify({
    corpus: CORPUS_FILE,
    source: { passageWords: UNSPLIT_WORDS },
    ...(retriever === "hybrid" && { search: { retriever, embeddings: { ...embeddings, local } } }),
    ...(grader !== null && { grpo: { grader } }),
  });
}

export async function writeVerlSetup(lake: Lake, setup: VerlSetup, folder: string, project: string): Promise<void> {
  const { settings, agent, corpus: ref } = setup;
  for (const name of PYTHON_FILES) await copyFile(packageFile(`recipes/verl/${name}`), join(folder, name));
  await writeFile(join(folder, "tools.yaml"), toolConfig(agent));
  await writeFile(join(folder, "train.sh"), launchScript(setup, project), { mode: 0o755 });
  if (!ref) return;
  const corpus = (await reapplyExclusions(lake, ref, settings.source))?.corpus ?? (await openCorpus(lake, ref));
  await writeFile(join(folder, CORPUS_FILE), corpusLines(corpus));
  await writeFile(join(folder, "hopsmith.yaml"), serveSettings(settings, project));
}

/** The dataset card's section on training. */
export function verlInstructions({ settings: { grpo }, corpus }: VerlSetup): string {
  const where = corpus
    ? `In this folder, it searches \`${CORPUS_FILE}\`.${grpo.grader ? " Copy the file of `grpo.grader` here first." : ""}`
    : "These questions came from web search, so start it in the project that made them.";
  return `## Train

\`\`\`sh
hopsmith serve --search-only &   # the search and the grader
bash train.sh                    # needs verl 0.9 with vLLM, and GPUs
\`\`\`

${where} The tools in \`tools.yaml\` call its \`/retrieve\`, and \`hopsmith_reward.py\` its \`/grade\`. The reward is 1 for a
right answer and otherwise 0, with no preference model or penalties. For a server on another machine, set \`HOPSMITH_URL\`, and
\`HOPSMITH_SERVE_TOKEN\` on every node.

`;
}
