// Builds the SFT mix's examples that come from chat, with the same system prompt that rollouts get.
import pLimit from "p-limit";
import type { RubricRow, SftExampleRow } from "../../../schemas/datasets.ts";
import { type Message, message } from "../../../schemas/messages.ts";
import { SAMPLE_DATASET } from "../../../schemas/settings.ts";
import type { AgentSettings } from "../../../schemas/settings-data.ts";
import type { HarnessSettings } from "../../agent/harness.ts";
import { type PromptSettings, withSystemPrompt } from "../../agent/system-prompt.ts";
import { parseToolCall } from "../../agent/tool.ts";
import type { Search } from "../../search/search.ts";
import { stableId } from "../../util/random.ts";
import { ITEM_CONCURRENCY, type StageResult } from "../../util/rejects.ts";
import { sharesWritersView } from "../rubrics/reference.ts";
import { findIgnoredTools } from "../rubrics/unsearched.ts";
import { rubricId } from "../rubrics/write.ts";

/** The ids of the examples that a rubric's reference can become. */
export function exampleIdsOfRubric(id: string): Record<"style" | "grounded", string> {
  return { style: stableId("style", id), grounded: stableId("grounded", id) };
}

/** Turns the reference replies that needed no search into SFT examples. */
export function styleExamples(rubrics: readonly RubricRow[], agent: PromptSettings): SftExampleRow[] {
  return rubrics.flatMap(({ id, prompt_id, messages, reference, teacher, prompt_hash, episode }): SftExampleRow[] => {
    if (reference === null || episode) return [];
    const conversation = [...withSystemPrompt(messages, agent), message("assistant", reference)];
    const example = { kind: "style", source_id: prompt_id, messages: conversation, tool_calls: 0, teacher } as const;
    return [
      {
        id: exampleIdsOfRubric(id).style,
        dataset: "sft",
        ...example,
        prompt_hash,
        behaviour: "style",
        tool_choice: "auto",
      },
    ];
  });
}

/** A reference that searched is a demonstration as it stands, if the policy sees results as its writer did. */
export function groundedExamples(rubrics: readonly RubricRow[], agent: AgentSettings): SftExampleRow[] {
  if (!sharesWritersView(agent)) return [];
  return rubrics.flatMap(({ id, prompt_id, messages, episode, teacher, prompt_hash }): SftExampleRow[] => {
    if (!episode) return [];
    const conversation = [...withSystemPrompt(messages, agent), ...episode];
    const tool_calls = conversation.flatMap((turn) => turn.tool_calls).length;
    const example = { kind: "trajectory", source_id: prompt_id, messages: conversation, tool_calls, teacher } as const;
    return [
      {
        id: exampleIdsOfRubric(id).grounded,
        dataset: "sft",
        ...example,
        prompt_hash,
        behaviour: "grounded",
        tool_choice: "auto",
      },
    ];
  });
}

/**
 * Returns the reject reason, by id, of each row whose imported replies would teach the agent to ignore its tools. A
 * rubric's own reference was screened when it was written, but its conversation's earlier replies are trained on too.
 */
export async function findRowsIgnoringTools(
  rubrics: readonly RubricRow[],
  imported: readonly SftExampleRow[],
  corpus: Search | undefined,
): Promise<Record<string, string>> {
  const rows = [
    ...rubrics.filter(({ id, prompt_id }) => id !== rubricId({ dataset: SAMPLE_DATASET, id: prompt_id })),
    ...imported.filter(({ tool_choice }) => tool_choice !== "none"),
  ];
  const reasons = await pLimit(ITEM_CONCURRENCY).map(rows, ({ messages }) => findIgnoredTools(messages, corpus));
  return Object.fromEntries(rows.flatMap(({ id }, index) => (reasons[index] ? [[id, reasons[index]]] : [])));
}

function checkToolCalls(messages: readonly Message[], agent: HarnessSettings): string | undefined {
  const calls = messages.flatMap(({ tool_calls }) => tool_calls);
  if (calls.some((call) => "error" in parseToolCall(call, agent))) return "foreign_tool_call";
  return calls.length > agent.budget ? "over_budget" : undefined;
}

/** An imported row with a tool call that the harness would refuse is rejected, so as not to teach it. */
export function prepareImportedExamples(
  rows: readonly SftExampleRow[],
  agent: HarnessSettings,
): StageResult<SftExampleRow> {
  const result: StageResult<SftExampleRow> = { kept: [], rejects: [] };
  // An import's id is a hash of its conversation.
  const seen = new Set<string>();
  for (const row of rows) {
    const tool_choice = row.tool_choice ?? "auto";
    const harness = tool_choice === "none" ? { ...agent, budget: 0 } : agent;
    const reason = seen.has(row.id) ? "duplicate" : checkToolCalls(row.messages, harness);
    seen.add(row.id);
    if (reason) result.rejects.push({ reason, item: row });
    else
      result.kept.push({
        ...row,
        id: stableId("imported", row.id),
        dataset: "sft",
        source_id: row.id,
        messages: withSystemPrompt(row.messages, harness),
        behaviour: "style",
        tool_choice,
      });
  }
  return result;
}
