import { expect, test } from "vitest";
import { finalReply, runEpisodes } from "../../../lib/agent/harness.ts";
import type { ModelAgentOptions } from "../../../lib/agent/models.ts";
import type { Search } from "../../../lib/search/search.ts";
import { AgentSettings } from "../../../schemas/settings-data.ts";
import type { ServerReply } from "../../support/model-server.ts";
import { activity, SPEAKER, testServer, userTurn } from "../calls/fixtures.ts";

const search: Search = { search: async (query) => [{ documentId: query, title: query, text: `All about ${query}.` }] };

async function setUp(handler: Parameters<typeof testServer>[0], options?: ModelAgentOptions) {
  const server = await testServer(handler);
  const { models, lake } = await activity(server);
  const runAgent = (...questions: string[]) =>
    runEpisodes(models.agent(SPEAKER, options), questions.map(userTurn), search, AgentSettings.parse({ budget: 4 }));
  return { server, lake, runAgent };
}

test("an episode goes to the server with each result tied to its call, and the instructions stay out of it", async () => {
  const turns = [{ searches: ["Oslo", "Bergen"] }, { toolCalls: [{ name: "search_web", arguments: '{"query' }] }];
  const { server, runAgent } = await setUp(() => turns.shift() ?? "<think>So.</think>Answer: Oslo", {
    instructions: "Be brief.",
  });
  const [episode] = await runAgent("Which city?");
  expect(episode).toMatchObject({ ending: "replied", toolCalls: 3, badCalls: 1 });
  expect(finalReply(episode.messages)).toBe("Answer: Oslo");
  expect(episode.messages.at(-1).reasoning).toBe("So.");
  expect(JSON.stringify(episode.messages)).not.toContain("Be brief.");

  const { messages, tools, tool_choice } = server.requests[2];
  expect(messages[0].content).toMatch(/at most 4 tool calls.*Be brief\.$/s);
  expect([tools?.[0].function.description, tool_choice]).toEqual([expect.stringContaining("query"), "auto"]);
  expect(JSON.stringify(server.requests)).not.toContain("document_id");
  const calls = messages.flatMap(({ tool_calls = [] }) => tool_calls);
  expect(new Set(calls.map(({ id }) => id)).size).toBe(3);
  expect(calls.map((call) => JSON.parse(call.function.arguments).query)).toEqual(["Oslo", "Bergen", undefined]);
  expect(calls.map(({ id }) => messages.find(({ tool_call_id }) => tool_call_id === id)?.content)).toEqual([
    expect.stringContaining("Oslo"),
    expect.stringContaining("Bergen"),
    expect.stringContaining("not valid JSON"),
  ]);
});

test("four episodes of one question are four samples, and are cache hits in any batch", async () => {
  const { server, runAgent } = await setUp(({ seed, messages }) =>
    messages.length > 2 ? `${seed}` : { searches: ["x"] },
  );
  const replies = async (...questions: string[]) =>
    (await runAgent(...questions)).map(({ messages }) => finalReply(messages));
  const samples = await replies("a", "a", "a", "a");
  expect(new Set(samples).size).toBe(4);
  expect((await replies("b", "a", "a", "a", "a")).slice(1)).toEqual(samples);
  expect(server.requests).toHaveLength(10);
});

test.each<[ModelAgentOptions["toolChoice"], ServerReply, string]>([
  ["none", { searches: ["Oslo"] }, "none may be called"],
  ["auto", '<tool_call>{"name": "search_web"}</tool_call>', "did not parse"],
])("with tool_choice %s, a forbidden or unparsed tool call is reported", async (toolChoice, reply, fault) => {
  const { server, runAgent } = await setUp(() => reply, { toolChoice });
  await expect(runAgent("?")).rejects.toMatchObject({
    reason: "invalid_reply",
    message: expect.stringContaining(fault),
  });
  const offered = toolChoice === "none" ? [undefined, undefined] : ["auto", expect.any(Array)];
  expect(server.requests.map(({ tool_choice, tools }) => [tool_choice, tools])).toEqual(Array(3).fill(offered));
});

test("a turn that is cut off ends its episode, and is not cached", async () => {
  const { runAgent, lake } = await setUp(() => ({ text: "Answer: Os", finishReason: "length" }));
  expect(await runAgent("?")).toMatchObject([{ ending: "token_limit" }]);
  expect(await lake.store.list("calls/")).toEqual([]);
});

test("a prompt of millions of characters fails its item, and is never sent", async () => {
  const { server, runAgent } = await setUp(() => "Answer: A map");
  await expect(runAgent(`What is this? ${"QUJD".repeat(500_000)}`)).rejects.toMatchObject({
    reason: "prompt_too_long",
  });
  expect(server.requests).toEqual([]);
});
