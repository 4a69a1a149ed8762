// Brings a model's episode up to date without the model. A search shows ten passages and a reply cites two, so most
// edits touch only what the reply does not rest on.
import type { Message, ToolCall } from "../../../schemas/messages.ts";
import { findCitationMarkers } from "../../agent/citations.ts";
import { type Agent, type HarnessSettings, runEpisodes, type Turn } from "../../agent/harness.ts";
import { openCall, parseToolCall } from "../../agent/tool.ts";
import type { Search, SearchResult } from "../../search/search.ts";
import { type ShownResult, shownResults } from "./checks/episode.ts";

const STOP: Turn = { content: "", toolCalls: [], cutOff: true };

const withoutNumber = ({ text }: ShownResult): string => text.slice(text.indexOf("]"));

/** Returns a turn with its results' new numbers, or STOP if one that it cites or opens is no longer shown as it was. */
function renumbered(turn: Message, before: ShownResult[], now: ShownResult[], view: HarnessSettings): Turn {
  let isLost = false;
  function numberNow(citation: number): number {
    const old = before.find((result) => result.citation === citation);
    const same = now.filter((result) => old && withoutNumber(result) === withoutNumber(old));
    isLost ||= same.length === 0;
    return (same.find((result) => result.citation === citation) ?? same.at(0))?.citation ?? citation;
  }
  let { content } = turn;
  for (const { numbers, start, end } of findCitationMarkers(content).reverse()) {
    const moved = numbers.map(numberNow);
    if (moved.some((number, index) => number !== numbers[index]))
      content = content.slice(0, start) + moved.map((number) => `[web:${number}]`).join(" ") + content.slice(end);
  }
  const toolCalls = turn.tool_calls.map((call): ToolCall => {
    const input = parseToolCall(call, view);
    return "result" in input ? openCall(numberNow(input.result)) : call;
  });
  return isLost ? STOP : { content, toolCalls, cutOff: false };
}

/**
 * Makes the calls of `turns` again, after `prompt`. Returns the new turns and the passages that they show, or undefined
 * if a reply cites a result that has changed or gone.
 */
export async function replayTurns(
  prompt: readonly Message[],
  turns: readonly Message[],
  search: Search,
  view: HarnessSettings,
): Promise<{ turns: Message[]; passages: SearchResult[] } | undefined> {
  const [before, passages] = [shownResults(turns), [] as SearchResult[]];
  const script = turns.filter(({ role }) => role !== "tool");
  const agent: Agent = {
    async nextTurns([{ messages }]) {
      const turn = script.shift();
      if (!turn) return [STOP];
      const [then, now] = [shownResults(turns.slice(0, turns.indexOf(turn))), shownResults(messages)];
      // A thought may quote any result that it saw, cited or not, so it does not outlive a change to one.
      const isCurrent = then.length === now.length && then.every(({ text }, index) => text === now[index].text);
      return [{ ...renumbered(turn, before, now, view), reasoning: (isCurrent && turn.reasoning) || undefined }];
    },
    onCall(outcome) {
      if ("results" in outcome) passages.push(...outcome.results);
    },
  };
  const replayed: Message[] = [];
  while (script.length > 0) {
    if (script[0].role === "user") replayed.push(...script.splice(0, 1));
    const [{ messages, ending, badCalls, toolFailures }] = await runEpisodes(
      agent,
      [[...prompt, ...replayed]],
      search,
      view,
    );
    if (ending !== "replied" || badCalls + toolFailures > 0) return undefined;
    replayed.push(...messages.slice(messages.findLastIndex(({ role }) => role === "user") + 1));
  }
  return { turns: replayed, passages };
}
