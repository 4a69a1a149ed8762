// The agent that demonstrates a question's steps. It knows which passage it needs, but acts only on what its view
// shows: it notes a fact once it has read it, tries again after a miss, and gives up after two.
import type { ToolCall } from "../../../schemas/messages.ts";
import type { PromptFormat } from "../../../schemas/settings-data.ts";
import type { Agent, Episode, SearchHit, Turn } from "../../agent/harness.ts";
import { OPEN_TOOL, openCall, searchCall, toolsOf } from "../../agent/tool.ts";
import { ELLIPSIS } from "../../search/snippet.ts";
import type { Step } from "./steps.ts";

export interface Fact {
  statement: string;
  citation: number;
}

export interface DemonstrationStyle {
  /** Whether facts are stated as they are found. */
  notes: boolean;
  format?: PromptFormat;
}

export interface Solution {
  steps: readonly Step[];
  /** Words the reply, given each step's fact. */
  reply(facts: readonly Fact[]): string;
  /** The results so far. The turns of one conversation share them. */
  shown?: SearchHit[];
}

type Script<Result> = Generator<{ note: string; call: ToolCall }, Result, SearchHit[]>;

const cite = (sentence: string, citation: number): string => `${sentence.replace(/\.$/, "")} [web:${citation}].`;

/**
 * A small model reads best if every turn starts from the newest result, whether a call or the answer follows. So the
 * compact format states the facts from last to first, which also puts the answer first.
 */
export function stateFacts(facts: readonly Fact[], { format }: DemonstrationStyle): string[] {
  return (format === "compact" ? facts.toReversed() : facts).map(({ statement, citation }) =>
    cite(statement, citation),
  );
}

/** Like a fact, this starts with the result's title, so that a small model has read it before it must judge it. */
function describeMiss({ title }: Step, hits: readonly SearchHit[]): string {
  const page = hits.find((hit) => hit.title === title);
  if (page) return cite(`${page.title} does not say`, page.citation);
  if (hits.length === 1) return cite(`${hits[0].title || "This"} does not match`, hits[0].citation);
  return "No result gives that.";
}

function describeGap({ query, isNamed, title }: Step, shown: readonly SearchHit[]): string {
  if (!isNamed) return `I could not find a match for "${query}".`;
  return `I could not find ${shown.some((hit) => hit.title === title) ? "that fact" : "a page"} about ${query}.`;
}

function* solve({ steps, reply, shown = [] }: Solution, style: DemonstrationStyle): Script<string> {
  const canOpen = toolsOf(style.format).includes(OPEN_TOOL);
  const facts: Fact[] = [];
  /** How many of the facts a note has stated, and the results of a call that missed. */
  let [noted, missed] = [0, undefined as SearchHit[] | undefined];

  function* call(step: Step, toolCall: ToolCall): Script<void> {
    const plan = style.format === "compact" && step.plan ? [step.plan] : [];
    const note = missed ? describeMiss(step, missed) : [...stateFacts(facts.slice(noted), style), ...plan].join(" ");
    noted = facts.length;
    const hits = yield { note: style.notes ? note : "", call: toolCall };
    shown.push(...hits);
    missed = hits.some(step.isShownBy) ? undefined : hits;
  }

  /** Reads on if the last call showed the named page, and it may go on. A short view marks a passage that does. */
  function* readOn(step: Step, isLastTry: boolean): Script<void> {
    const page = canOpen && step.isNamed ? missed?.find(({ title }) => title === step.title) : undefined;
    if (page && (isLastTry || style.format !== "compact" || page.snippet.endsWith(ELLIPSIS)))
      yield* call(step, openCall(page.citation));
  }

  for (const step of steps) {
    if (!shown.some(step.isShownBy)) {
      yield* call(step, searchCall(step.query));
      yield* readOn(step, false);
      if (missed && step.retry !== step.query) yield* call(step, searchCall(step.retry));
      yield* readOn(step, true);
    }
    const hit = shown.find(step.isShownBy);
    if (hit) {
      facts.push({ statement: step.statement, citation: hit.citation });
      continue;
    }
    if (!style.notes) return "I could not find that.";
    const miss = missed?.length === 1 ? [describeMiss(step, missed)] : [];
    const gap = describeGap(step, shown);
    return [...miss, gap, ...stateFacts(facts, style)].join(" ");
  }
  return reply(facts);
}

export function solvingAgent(solution: Solution, style: DemonstrationStyle): Agent {
  const scripts = new WeakMap<Episode, Script<string>>();
  function nextTurn(episode: Episode): Turn {
    const script = scripts.get(episode) ?? solve(solution, style);
    scripts.set(episode, script);
    const { done, value } = script.next(episode.hits.at(-1) ?? []);
    return { content: done ? value : value.note, toolCalls: done ? [] : [value.call], cutOff: false };
  }
  return { nextTurns: async (episodes) => episodes.map(nextTurn) };
}
