import { expect, test } from "vitest";
import { type Agent, finalReply, runEpisodes } from "../../lib/agent/harness.ts";
import { ragAgent, ragSettings } from "../../lib/evaluation/rag.ts";
import { shortAnswerReader } from "../../lib/policy/short-answer.ts";
import { message } from "../../schemas/messages.ts";
import { AgentSettings } from "../../schemas/settings-data.ts";
import { CLOSE, chatOf, TEMPLATES } from "../policy/formats.ts";

async function answerWith(budget: number) {
  const settings = ragSettings(AgentSettings.parse({ budget, results: 1 }));
  const [searches, prompts] = [[] as unknown[], [] as string[]];
  const search = {
    async search(query: string, limit: number) {
      searches.push([query, limit]);
      return [{ documentId: "ann", title: "Ann Lee", text: "Ann Lee was born in Tarnby." }];
    },
  };
  const reader: Agent = {
    async nextTurns([{ messages }]) {
      prompts.push(...messages.map(({ content }) => content));
      return [
        {
          content: "Answer: Tarnby",
          toolCalls: [{ name: "search_web", arguments: '{"query":"more"}' }],
          cutOff: false,
        },
      ];
    },
  };
  const [episode] = await runEpisodes(
    ragAgent(reader, settings),
    [[message("user", "Where was Ann born?")]],
    search,
    settings,
  );
  return { searches, prompts, reply: finalReply(episode.messages) };
}

test("the baseline searches once for the whole question, and the model reads the results in one plain message", async () => {
  expect(await answerWith(4)).toEqual({
    searches: [["Where was Ann born?", 5]],
    prompts: [expect.stringMatching(/born in Tarnby.*Question: Where was Ann born\?$/s)],
    reply: "Answer: Tarnby",
  });
});

test("with a budget of 0 the model answers from memory", async () => {
  expect(await answerWith(0)).toMatchObject({ searches: [], prompts: [expect.not.stringContaining("Tarnby")] });
});

test("a checkpoint that reads results is offered no tools, and does not answer inside a thought", async () => {
  const chat = chatOf(TEMPLATES["qwen3.5"], { thinking: true });
  const prompts: string[] = [];
  async function sample([{ context }]) {
    prompts.push(chat.decode(context));
    return [{ tokens: [...chat.encode(" Tarnby"), CLOSE], logProbabilities: [] }];
  }
  const reader = shortAnswerReader({ chat, sampler: { sample } }, { samplingBatch: 1 });
  const [{ content }] = await reader.nextTurns([{ index: 0, messages: [message("user", "Where?")] }]);
  expect(prompts).toEqual(["<|open|>user:Where?<|close|><|open|>assistant:<think>\n\n</think>\n\nAnswer:"]);
  expect(content).toBe("Answer: Tarnby");
});
