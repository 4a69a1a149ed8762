// Draws a short answer from a checkpoint that was never taught to give one, by starting its reply for it.
import type { Agent } from "../agent/harness.ts";
import type { TokenUsage } from "../clients/calls/calls.ts";
import type { Policy, RolloutOptions } from "./rollout.ts";

const OPENING = "Answer:";
const MAX_ANSWER_TOKENS = 24;

/** Decodes greedily, which suits a short answer best. `usage` has each episode's token counts, by its index. */
export function shortAnswerReader(
  { chat, sampler }: Policy,
  { samplingBatch }: Pick<RolloutOptions, "samplingBatch">,
): Agent & { usage: TokenUsage[] } {
  const usage: TokenUsage[] = [];
  return {
    usage,
    async nextTurns(episodes) {
      const requests = episodes.map(({ messages }) => ({
        context: chat.encode(chat.prompt(messages, { withTools: false, skipsThought: true }) + OPENING),
        key: [],
        maxTokens: MAX_ANSWER_TOKENS,
      }));
      const options = { temperature: 0, stopTokens: chat.stopTokens, batch: samplingBatch };
      const samples = await sampler.sample(requests, options);
      return samples.map(({ tokens }, position) => {
        usage[episodes[position].index] = {
          inputTokens: requests[position].context.length,
          outputTokens: tokens.length,
        };
        const [line] = chat.decode(chat.withoutStop(tokens)).trim().split("\n");
        return { content: `${OPENING} ${line}`, toolCalls: [], cutOff: false };
      });
    },
  };
}
