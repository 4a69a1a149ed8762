import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import OpenAI from "openai";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { finalReply } from "../../../lib/agent/harness.ts";
import { engineSampler } from "../../../lib/backends/local/sampler.ts";
import { loadPolicy } from "../../../lib/backends/policy.ts";
import { resolveTrainedModel } from "../../../lib/deploy/export/trained-model.ts";
import { localEngine } from "../../../lib/engine/engine.ts";
import { type Lake, openLake } from "../../../lib/lake/lake.ts";
import { withAbsoluteLakeUrl } from "../../../lib/lake/location.ts";
import { generateRollouts } from "../../../lib/policy/rollout.ts";
import { openBm25 } from "../../../lib/search/bm25.ts";
import { message } from "../../../schemas/messages.ts";
import { Settings } from "../../../schemas/settings.ts";
import { mcpClient } from "../../support/mcp.ts";
import { RUNTIME } from "../../support/models.ts";
import { project } from "../../support/project.ts";
import { startSearchServer } from "../../support/search-server.ts";
import { createMemorizedRuns, DOCUMENTS, FIRST, SECOND } from "./memorized-run.ts";

const { folder, state, start, run } = project({ engine: { threads: 1 } }, { HOPSMITH_SERVE_TOKEN: "" });
const request = { model: "hopsmith", messages: [{ role: "user" as const, content: FIRST.question }] };
const ADA = { title: DOCUMENTS[0].title, url: "urn:hopsmith:document:people%2Fada" };
const CONTROL = /(?!\n)\p{Cc}/u;
let lake: Lake;
let server: ReturnType<typeof start>;
let client: OpenAI;

beforeAll(async () => {
  lake = await openLake(withAbsoluteLakeUrl(Settings.parse({}).lake, folder), state);
  await createMemorizedRuns(lake, folder);
  server = start("serve", "--port", "0", "--json");
  const failed = server.ended.then(({ stderr }) => [JSON.stringify({ url: stderr })]);
  const [line] = await Promise.race([once(server.child.stdout as Readable, "data"), failed]);
  const { url } = JSON.parse(line);
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/v1$/);
  client = new OpenAI({ baseURL: url, apiKey: "unused", maxRetries: 0 });
});
afterAll(async () => {
  server?.child.kill("SIGKILL");
  await lake.close();
});

test("the openai client holds a conversation, in which citations keep their meaning", async () => {
  expect((await client.models.list()).data.map(({ id }) => id)).toEqual(["rote:sft"]);
  const first = await client.chat.completions.create(request);
  const [{ message: reply, finish_reason }] = first.choices;
  expect([reply.content, finish_reason]).toEqual([FIRST.reply, "stop"]);
  expect(reply.annotations).toEqual([
    { type: "url_citation", url_citation: { ...ADA, start_index: 11, end_index: 18 } },
  ]);
  expect(first).toMatchObject({ searches: [{ query: FIRST.query, results: [{ document_id: "people/ada" }] }] });

  const chunks: string[] = [];
  const second = await client.chat.completions
    .stream({
      model: "rote:sft",
      messages: [...request.messages, reply, { role: "user", content: [{ type: "text", text: SECOND.question }] }],
      stream_options: { include_usage: true },
    })
    .on("content", (chunk) => chunks.push(chunk))
    .finalChatCompletion();
  expect(chunks.join("")).toBe(SECOND.reply);
  expect(second.choices[0].message.annotations).toMatchObject([
    { url_citation: { title: "Orme" } },
    { url_citation: ADA },
  ]);
  expect(second).toMatchObject({ searches: [{ query: SECOND.query, results: [{ citation: 2 }] }] });
  expect(second.usage?.prompt_tokens).toBeGreaterThan(first.usage?.total_tokens ?? Infinity);
});

test("concurrent requests get the same trajectories that a rollout samples", async () => {
  const { run, checkpoint } = await resolveTrainedModel(lake);
  const { model, chat } = await loadPolicy(run);
  const [weights, search] = [await lake.store.localPath(checkpoint.weights), await openBm25(DOCUMENTS)];
  const policy = { chat, sampler: engineSampler({ model, runtime: RUNTIME, engine: localEngine() }, weights, "exact") };
  const temperatures = [0, 2, 2, 0.7, 2];
  const served = await Promise.all(
    temperatures.map((temperature, seed) => client.chat.completions.create({ ...request, temperature, seed })),
  );
  for (const [seed, temperature] of temperatures.entries()) {
    const [{ messages, completions, length }] = await generateRollouts(
      policy,
      [{ messages: [message("user", FIRST.question)], key: [seed, "answer"] }],
      { search, agent: run.settings.agent, temperature, samplingBatch: 1 },
    );
    const { context, tokens } = completions[completions.length - 1];
    expect(served[seed].usage).toMatchObject({
      completion_tokens: length,
      total_tokens: context.length + tokens.length,
    });
    expect(served[seed].choices[0].message.content).toContain(finalReply(messages));
  }
  expect(new Set(served.map(({ choices }) => choices[0].message.content)).size).toBeGreaterThan(1);
});

test("a small top_p gives the likeliest reply at a temperature that does not", async () => {
  const replyWith = async (top_p: number) =>
    (await client.chat.completions.create({ ...request, temperature: 2, seed: 1, top_p })).choices[0].message.content;
  const [narrow, narrower, whole] = await Promise.all([0.01, 0.001, 1].map(replyWith));
  expect([narrow, narrower]).toEqual([FIRST.reply, FIRST.reply]);
  expect(whole).not.toBe(FIRST.reply);
});

test("max_tokens limits all generated tokens, tool calls included", async () => {
  const { choices, usage } = await client.chat.completions.create({ ...request, max_tokens: 3 });
  expect([choices[0].finish_reason, usage?.completion_tokens]).toEqual(["length", 3]);
});

test("/retrieve and MCP offer the search that the agent was trained on, and MCP the agent too", async () => {
  const init = { method: "POST", headers: { "content-type": "application/json" }, body: '{"queries": ["painter"]}' };
  const found = await (await fetch(new URL("/retrieve", client.baseURL), init)).json();
  expect(found).toMatchObject({ result: [[{ title: ADA.title }]] });
  const mcp = await mcpClient(folder);
  expect((await mcp.listTools()).tools.map(({ name }) => name)).toEqual(["search", "read_on", "ask"]);
  const { structuredContent } = await mcp.callTool({ name: "ask", arguments: { question: FIRST.question } });
  expect(structuredContent).toMatchObject({ reply: FIRST.reply, complete: true, citations: [ADA] });
});

test("ask shows the searches and the reply with no control codes, and starts no Temporal", async () => {
  const { stdout } = await run("ask", FIRST.question);
  expect(stdout).toMatch(/^Search: painter\n {2}\[web:1\] Ada.*Tessel\.\n\nTessel.*\nAnswer: Tessel\n\n\[web:1\] Ada/);
  expect(stdout).not.toMatch(CONTROL);
  const json = (await run("ask", FIRST.question, "--json")).stdout;
  expect(json).not.toMatch(CONTROL);
  expect(JSON.parse(json)).toMatchObject({ reply: FIRST.reply, citations: [{ ...ADA, snippet: DOCUMENTS[0].text }] });
  expect(existsSync(join(state, "temporal"))).toBe(false);
});

test("an agent trained on the web searches it, cites URLs, and records its calls", async () => {
  const { url, queries, stop } = await startSearchServer("searxng", DOCUMENTS);
  onTestFinished(stop);
  const { stdout } = await run("ask", FIRST.question, "--run", "web", "--set", `search.url=${url}`, "--json");
  expect(JSON.parse(stdout).citations).toMatchObject([{ url: "https://site-0.example/page" }]);
  expect(queries).toEqual([FIRST.query]);
  expect(await lake.records("calls", "web")).toMatchObject([{ role: "search" }]);
});

test.each([
  [["ask", "why ".repeat(2000)], "agent.maxTokens"],
  [["ask", "Why?", "--set", "search.provider=brave"], "cannot apply"],
  [["serve", "--host", "0.0.0.0", "--run", "absent"], "HOPSMITH_SERVE_TOKEN"],
])("bad input %# exits with 2", async (args, cause) => {
  expect(await run(...args)).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(cause) });
});

test("SIGTERM lets a stream in flight finish, and exits with 0", async () => {
  const stream = await client.chat.completions.create({ ...request, stream: true });
  server.child.kill("SIGTERM");
  let text = "";
  for await (const { choices } of stream) text += choices[0].delta.content ?? "";
  expect([text, (await server.ended).code]).toEqual([FIRST.reply, 0]);
});
