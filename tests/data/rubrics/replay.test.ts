import { expect, test } from "vitest";
import { runEpisodes } from "../../../lib/agent/harness.ts";
import { searchCall } from "../../../lib/agent/tool.ts";
import { replayTurns } from "../../../lib/data/rubrics/replay.ts";
import { message } from "../../../schemas/messages.ts";
import { AgentSettings } from "../../../schemas/settings-data.ts";

const view = AgentSettings.parse({});
const searchShowing = (uncited: string) => ({
  search: async () =>
    ["Oslo is the capital.", uncited].map((text, id) => ({ documentId: `${id}`, title: "Norway", text })),
});

test.each([
  ["Bergen is wet.", ["Search.", "Not wet Bergen."]],
  ["Bergen is a port.", ["Search.", undefined]],
])("when an uncited result reads %j, a replay keeps the thoughts %j", async (uncited, thoughts) => {
  const script = [
    { reasoning: "Search.", content: "", toolCalls: [searchCall("capital")], cutOff: false },
    { reasoning: "Not wet Bergen.", content: "Oslo [web:1].", toolCalls: [], cutOff: false },
  ];
  const prompt = [message("user", "Which capital?")];
  const agent = { nextTurns: async () => script.splice(0, 1) };
  const [{ messages }] = await runEpisodes(agent, [prompt], searchShowing("Bergen is wet."), view);
  const { turns } = await replayTurns(prompt, messages.slice(2), searchShowing(uncited), view);
  expect([turns[0].reasoning, turns[2].reasoning]).toEqual(thoughts);
});
