// Exports a run's model as a folder that peft or transformers loads, with the files that say how to prompt it.

import { readFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { InputError } from "../../../schemas/errors.ts";
import { message } from "../../../schemas/messages.ts";
import { withSystemPrompt } from "../../agent/system-prompt.ts";
import { listedTools, searchCall } from "../../agent/tool.ts";
import { openBackend } from "../../backends/open.ts";
import { loadPolicyOutline } from "../../backends/policy.ts";
import { textConfigOf } from "../../engine/model/config.ts";
import type { ChatFormat } from "../../policy/chat-format.ts";
import { readModelJson } from "../../policy/model-files.ts";
import { loraOf } from "../../policy/resolve.ts";
import type { Run } from "../../runs/run.ts";
import { formatJson } from "../../util/json.ts";
import { buildExportChatTemplate } from "./chat-template.ts";
import { writeFolderAtomically } from "./folder.ts";
import { type TrainedModel, withoutMemoryLimit } from "./trained-model.ts";

export type ModelKind = "adapter" | "model";

const EXAMPLE = [
  message("user", "Where was Ada Voss born?"),
  message("assistant", "", [searchCall("Ada Voss")]),
  message("tool", "[web:1] Ada Voss: a painter, born in Tessel."),
];

/** Replaces the base model's config, whose penalties and sampling cut-offs the agent was not trained with. */
function generationConfig({ run: { settings } }: TrainedModel, chat: ChatFormat): object {
  const { temperature } = settings.eval;
  return {
    eos_token_id: [...new Set(chat.stopTokens)],
    pad_token_id: chat.endOfTurn,
    max_new_tokens: settings.agent.maxTurnTokens,
    do_sample: temperature > 0,
    // transformers would otherwise keep only the 50 likeliest tokens.
    ...(temperature > 0 && { temperature, top_k: 0 }),
  };
}

/** The contents of hopsmith.json. Exports get shared, so it includes no service URL. */
function agentCard({ run, name, checkpoint }: TrainedModel, chat: ChatFormat): object {
  const { policy, agent, search } = run.settings;
  return {
    run: run.id,
    model: name,
    policy,
    weightsSha256: checkpoint.weightsSha256,
    search: { provider: search.provider, corpus: search.provider === "corpus" ? run.plan.corpus : null },
    agent,
    systemPrompt: withSystemPrompt([], agent)[0].content,
    tools: listedTools(agent.format),
    callStyle: chat.callStyle,
    example: { messages: EXAMPLE, prompt: chat.prompt(withSystemPrompt(EXAMPLE, agent)) },
  };
}

/** The base model's name. A local folder gets its absolute path, because the export may be loaded from anywhere. */
function baseName({ settings: { policy }, context }: Run): string {
  return policy.startsWith("./") ? resolve(context.project ?? ".", policy) : policy;
}

/** Returns the names of the files written. */
export async function exportModel(
  kind: ModelKind,
  trained: TrainedModel,
  out: string,
  signal?: AbortSignal,
): Promise<string[]> {
  const run = withoutMemoryLimit(trained.run);
  if (kind === "adapter" && !loraOf(run.settings))
    throw new InputError(
      `The run ${run.id} trained every weight, so it has no adapter. Use \`hopsmith export model\`.`,
    );
  const backend = await openBackend(run.withOverrides(run.settings, signal));
  const { exportMerged } = backend;
  if (kind === "model" && !exportMerged)
    throw new InputError(
      `The run ${run.id} trained on a server, so the base model's weights are not here. Use \`hopsmith export adapter\`: vLLM serves that as it is, and PEFT's merge_and_unload merges it.`,
    );
  return writeFolderAtomically(out, async (folder) => {
    const { files: base, chat } = await loadPolicyOutline(run);
    const template = buildExportChatTemplate(chat, run.settings.agent);
    const files: Record<string, string | Buffer> = {
      "chat_template.jinja": template,
      // Older tools read the chat template only from this file.
      "tokenizer_config.json": formatJson({ ...readModelJson(base["tokenizer_config.json"]), chat_template: template }),
      "generation_config.json": formatJson(generationConfig(trained, chat)),
      "hopsmith.json": formatJson(agentCard(trained, chat)),
      "tokenizer.json": await readFile(base["tokenizer.json"]),
    };
    if (kind === "adapter")
      await backend.exportAdapter(trained.checkpoint, folder, { name: baseName(run), revision: run.plan.policyCommit });
    else {
      await exportMerged?.(trained.checkpoint, join(folder, "model.safetensors"));
      const config = textConfigOf(readModelJson(base["config.json"]));
      // transformers 5 reads `dtype`, and transformers 4 reads `torch_dtype`.
      files["config.json"] = formatJson({ ...config, dtype: "float32", torch_dtype: "float32" });
    }
    for (const [name, content] of Object.entries(files)) await writeFile(join(folder, name), content, { signal });
  });
}
