// Has the writer answer a prompt through the harness. It decides whether the reply needs a search.
import type { Hop, PromptRow } from "../../../schemas/datasets.ts";
import { NoUsableReplyError } from "../../../schemas/errors.ts";
import { type Message, message, withReasoning } from "../../../schemas/messages.ts";
import { AgentSettings, type HouseRuleSettings } from "../../../schemas/settings-data.ts";
import { parseCitations } from "../../agent/citations.ts";
import { type Agent, finalReply, type HarnessSettings, runEpisodes } from "../../agent/harness.ts";
import { isRefusal } from "../../agent/judge.ts";
import { promptMessages, readPrompt } from "../../clients/llm/prompts.ts";
import type { Search, SearchResult } from "../../search/search.ts";
import { guidedAgent } from "../questions/guided-agent.ts";
import { describeEpisodeCheck, passesEpisodeCheck } from "./checks/episode.ts";
import { type ConfiguredModel, conversationForPrompt } from "./judge.ts";
import { applyPrecedence, customHouseRules, failedChecks, type Requirement } from "./requirements.ts";
import { deniesAccess } from "./unsearched.ts";

export const REFERENCE_PROMPT = "rubrics/reference";
export const REVISE_PROMPT = "rubrics/revise";

/** An imported prompt, or an `explain` question with the steps to its evidence. */
export type RubricPrompt = PromptRow & { hops?: Hop[] };

export interface Writer extends ConfiguredModel {
  search: Search;
  agent: AgentSettings;
  house: HouseRuleSettings;
}

export interface Reference {
  reply: string;
  /** The calls and results that follow the prompt, and then the reply. Null if the writer did not search. */
  episode: Message[] | null;
}

/** Whether the policy sees what the writer does, so that the writer's episodes can be its demonstrations. */
export const sharesWritersView = ({ format, budget }: AgentSettings): boolean => format === "full" && budget > 0;

/** A small policy's view holds too little to write from. The defaults replace it, so that a refresh's work is reused. */
export function writersView(agent: AgentSettings): Required<HarnessSettings> {
  const { systemPrompt } = agent;
  const { format, budget, results, snippetWords, maxQueryCharacters, spareTurns } = sharesWritersView(agent)
    ? agent
    : AgentSettings.parse({});
  return { format, budget, results, snippetWords, maxQueryCharacters, spareTurns, systemPrompt };
}

const textsOf = (rules: readonly Requirement[]): string[] => rules.map(({ text }) => text);

/** Returns the turns that follow the prompt, or a reject reason. */
async function runWriter(
  { models, model, search, agent }: Writer,
  { messages, hops = [] }: RubricPrompt,
  houseRules: string[],
  shown: SearchResult[],
): Promise<Message[] | string> {
  const rules = houseRules.length > 0 ? [JSON.stringify({ house_rules: houseRules })] : [];
  const instructions = [readPrompt(REFERENCE_PROMPT), ...rules].join("\n\n");
  const view = writersView(agent);
  const writer = guidedAgent(models.agent({ role: "writer", model }, { instructions }), hops, view.budget);
  const onCall: Agent["onCall"] = (outcome) => {
    if ("results" in outcome) shown.push(...outcome.results);
  };
  const [episode] = await runEpisodes({ ...writer, onCall }, [messages], search, view);
  if (episode.toolFailures > 0) throw new NoUsableReplyError("unavailable", "A search failed.");
  if (episode.ending === "token_limit") return "cut_off";
  if (episode.ending !== "replied" || episode.badCalls > 0) return "needless_calls";
  return episode.messages.slice(episode.messages.findLastIndex(({ role }) => role === "user") + 1);
}

/**
 * Returns the reference or a reject reason, and adds the passages that the writer saw to `shown`. A draft that fails a
 * check is sent back once: models miscount, but fix it when they are told.
 */
export async function writeReference(
  writer: Writer,
  prompt: RubricPrompt,
  extracted: readonly Requirement[],
  shown: SearchResult[],
): Promise<Reference | string> {
  // The built-in rules are in the prompt itself, so that a misdetected language is not forced on the reply.
  const rules = applyPrecedence([
    ...extracted.filter(({ source }) => source === "user"),
    ...customHouseRules(writer.house),
  ]);
  const turns = await runWriter(writer, prompt, textsOf(rules.filter(({ source }) => source === "house")), shown);
  if (typeof turns === "string") return turns;
  const searched = turns.length > 1;
  if (!searched && prompt.reference !== null && !deniesAccess(prompt.reference))
    return { reply: prompt.reference, episode: null };

  // Nothing checks what a model says beside a call, so it is not taught.
  const calls = turns.slice(0, -1).map((turn) => (turn.role === "assistant" ? { ...turn, content: "" } : turn));
  const conversation = [...prompt.messages, ...calls];
  let reply = finalReply(turns).trim();
  const citations = { kind: "citations", required: parseCitations(reply).length === 0 && !isRefusal(reply) } as const;
  const isMiscited = searched && !passesEpisodeCheck(citations, reply, conversation);
  const broken = [...textsOf(failedChecks(rules, reply)), ...(isMiscited ? [describeEpisodeCheck(citations)] : [])];
  if (broken.length > 0) {
    const style = writer.agent.systemPrompt ?? undefined;
    const data = { conversation: conversationForPrompt(conversation), style, draft: reply, broken };
    const spec = { role: "writer", model: writer.model };
    reply = (await writer.models.text(spec, promptMessages(REVISE_PROMPT, data))).trim();
  }
  // A revised reply no longer follows from the draft's thought.
  const reasoning = broken.length > 0 ? null : turns.at(-1)?.reasoning;
  if (!searched) return deniesAccess(reply) ? "denies_access" : { reply, episode: null };
  return { reply, episode: [...calls, withReasoning(message("assistant", reply), reasoning)] };
}
