// Asks models for text, structured output or agent turns, and says what makes each kind of reply valid.
import { z } from "zod";
import { type Message, toPlainMessage } from "../../schemas/messages.ts";
import type { Calls, TokenUsage } from "../clients/calls/calls.ts";
import { CutOff, type ModelReply } from "../clients/llm/completion.ts";
import {
  type ModelRequest,
  type ModelSettings,
  type ModelSpec,
  type Probes,
  requestValidReply,
} from "../clients/llm/request.ts";
import { strictSchema, withInstructions } from "../clients/llm/request-format.ts";
import { TurnStates } from "../clients/llm/turn-states.ts";
import { tryParseJson } from "../util/json.ts";
import type { Agent, Episode, Turn } from "./harness.ts";
import { type ToolSpec, toolsOf } from "./tool.ts";

export interface ModelAgentOptions {
  /** Text that is added to the model's system prompt, but left out of the episode. */
  instructions?: string;
  toolChoice?: "auto" | "none";
  /** Makes a first turn that calls no tool invalid. */
  requireCall?: boolean;
  /** Accepts a refusal, an empty reply, or a forbidden or unparsed tool call instead of retrying. */
  asItComes?: boolean;
  /** Receives each turn's token counts, even on a cache hit, or undefined if the server reported none. */
  onUsage?(usage: TokenUsage | undefined): void;
}

/** Each method throws as `Calls.make` does. */
export interface Models {
  /** Returns a reply that passes the schema, refinements included. Invalid replies are not cached. */
  structured<Value>(spec: ModelSpec, messages: readonly Message[], schema: z.ZodType<Value>): Promise<Value>;
  /** Returns a complete, non-empty reply, without its reasoning. */
  text(spec: ModelSpec, messages: readonly Message[]): Promise<string>;
  agent(spec: ModelSpec, options?: ModelAgentOptions): Agent;
}

type Ask = (request: ModelRequest) => Promise<ModelReply>;

const MAX_SHOWN_ISSUES = 5;

function modelAgent(ask: Ask, turnStates: TurnStates, spec: ModelSpec, options: ModelAgentOptions = {}): Agent {
  const { instructions, toolChoice = "auto", requireCall, asItComes, onUsage } = options;
  const twins = new WeakMap<Episode, number>();

  function faultOf({ content, toolCalls }: ModelReply, episode: Episode): string | undefined {
    if (asItComes) return undefined;
    if (requireCall && episode.toolCalls + toolCalls.length === 0) return "The reply calls no tool.";
    const callInText = content.includes("<tool_call>");
    if (toolChoice === "none" && (toolCalls.length > 0 || callInText)) {
      return "The reply calls a tool, and none may be called.";
    }
    return callInText ? "The reply has a tool call in its text, which the server did not parse as one." : undefined;
  }

  /** Episodes that start alike are separate samples. Numbering only those keeps cache keys independent of the batch. */
  function numberTwins(episodes: readonly Episode[]): void {
    const seen = new Map<string, number>();
    for (const episode of episodes.filter((episode) => !twins.has(episode))) {
      const opening = JSON.stringify(episode.messages);
      const index = seen.get(opening) ?? 0;
      twins.set(episode, index);
      seen.set(opening, index + 1);
    }
  }

  async function nextTurn(episode: Episode, offered: readonly ToolSpec[]): Promise<Turn> {
    const tools = { tools: [...offered], tool_choice: toolChoice };
    const messages = withInstructions(episode.messages.map(toPlainMessage), instructions);
    const twin = twins.get(episode);
    const { states, remember } = turnStates.of(messages, [spec.model, spec.sample, twin]);
    const fault = (reply: ModelReply): string | undefined => faultOf(reply, episode);
    try {
      const reply = await ask({ spec, messages, states, tools, twin, asItComes, fault });
      const { reasoning, content, toolCalls, usage, state } = reply;
      remember(content, toolCalls, state);
      onUsage?.(usage);
      return { reasoning, content, toolCalls, cutOff: false };
    } catch (error) {
      if (!(error instanceof CutOff)) throw error;
      onUsage?.(error.usage);
      return { content: error.content, toolCalls: [], cutOff: true };
    }
  }

  return {
    nextTurns(episodes, tools = toolsOf()) {
      numberTwins(episodes);
      return Promise.all(episodes.map((episode) => nextTurn(episode, tools)));
    },
  };
}

/** A server that does not enforce the schema often wraps the JSON in a Markdown code fence. */
function extractJson(content: string): unknown {
  return tryParseJson(content) ?? tryParseJson(content.match(/```(?:json)?(.*)```/is)?.[1] ?? content);
}

function schemaFault(content: string, schema: z.ZodType): string | undefined {
  const value = extractJson(content);
  if (value === undefined) return "The reply is not JSON.";
  const issues = schema.safeParse(value).error?.issues.slice(0, MAX_SHOWN_ISSUES);
  const faults = issues?.map(({ path, message }) => `${z.core.toDotPath(path) || "the object"}: ${message}`);
  return faults && `The reply does not fit its schema. ${faults.join("; ")}`;
}

const textFault = ({ toolCalls }: ModelReply): string | undefined =>
  toolCalls.length > 0 ? "The reply calls a tool, and none was offered." : undefined;

export function openModels(settings: ModelSettings, calls: Calls, probes?: Probes): Models {
  const ask: Ask = (request) => requestValidReply(settings, calls, request, probes);
  const turnStates = new TurnStates();
  return {
    async structured(spec, messages, schema) {
      const fault = ({ content }: ModelReply): string | undefined => schemaFault(content, schema);
      const { content } = await ask({ spec, messages, schema: strictSchema(schema), fault });
      return schema.parse(extractJson(content));
    },
    text: async (spec, messages) => (await ask({ spec, messages, fault: textFault })).content,
    agent: (spec, options) => modelAgent(ask, turnStates, spec, options),
  };
}
