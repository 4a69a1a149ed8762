// Tests the HTTP server with an agent whose sampler is a stub.
import { get } from "node:http";
import OpenAI from "openai";
import { expect, onTestFinished, test, vi } from "vitest";
import type { TrainedAgent } from "../../../lib/deploy/serve/answer.ts";
import type { TurnSampler } from "../../../lib/deploy/serve/batching-sampler.ts";
import { ChatService } from "../../../lib/deploy/serve/chat-completions.ts";
import { startServer as listen } from "../../../lib/deploy/serve/server.ts";
import { checkAccess } from "../../../lib/util/http-server.ts";
import { Settings } from "../../../schemas/settings.ts";
import { A, CLOSE, chatOf, FORMATS, TEMPLATES } from "../../policy/formats.ts";

const REQUEST = { model: "hopsmith", messages: [{ role: "user" as const, content: "Hello" }] };
const JSON_TYPE = { "content-type": "application/json" };
const model = { id: "a:sft", object: "model", created: 0, owned_by: "hopsmith" } as const;

const brief: TurnSampler = async function* () {
  yield { tokens: [A, CLOSE], logProbabilities: [0, 0] };
};
const endless: TurnSampler = async function* () {
  for (;;) yield await new Promise((resolve) => setTimeout(resolve, 5, { tokens: [A], logProbabilities: [0] }));
};

async function startServer(sample: TurnSampler, token?: string, chat = FORMATS.plain) {
  const signals: AbortSignal[] = [];
  const failures: unknown[] = [];
  const agent: TrainedAgent = {
    chat,
    limits: Settings.parse({ agent: { format: "compact", maxTurnTokens: 64, maxTokens: 2048 } }).agent,
    temperature: 0,
    sample,
    withSearch(signal, use) {
      signals.push(signal);
      return use({ search: async () => [] });
    },
  };
  const service = new ChatService(agent, { active: 1, waiting: 1 });
  const config = {
    agent: { service, model },
    withSearch: agent.withSearch,
    graderPlugin: async () => undefined,
    access: await checkAccess("127.0.0.1", token),
    onFailure: (error: unknown) => failures.push(error),
  };
  const { url: origin, close } = await listen(config, 0);
  const url = `${origin}/v1`;
  onTestFinished(() => close(0));
  const client = new OpenAI({ baseURL: url, apiKey: token ?? "unused", maxRetries: 0 });
  const post = (init: RequestInit) =>
    fetch(`${url}/chat/completions`, { method: "POST", headers: JSON_TYPE, body: JSON.stringify(REQUEST), ...init });
  return { agent, url, close, client, post, service, config, signals, failures };
}

test.each([
  [{ model: "gpt" }, 404, "model_not_found", "model"],
  [{ messages: [] }, 400, "invalid_value", "messages"],
  [{ messages: [{ role: "tool", content: "x" }] }, 400, "invalid_value", "messages[0].role"],
  [{ messages: [{ role: "user", content: [{ type: "image_url" }] }] }, 400, "invalid_value", "messages[0].content"],
  [
    { messages: [{ role: "user", content: "x".repeat(2000) }], stream: true },
    400,
    "context_length_exceeded",
    "messages",
  ],
  [{ messages: [{ role: "user", content: "x".repeat(900_000) }] }, 400, "context_length_exceeded", "messages"],
  [{ user: "x".repeat(2 ** 20) }, 413, "request_too_large", null],
  [{ temperature: -1 }, 400, "invalid_value", "temperature"],
  [{ n: 2 }, 400, "unsupported_parameter", "n"],
])("bad request %# gets an error that the client reads", async (fields, status, code, param) => {
  const { client } = await startServer(brief);
  const refused = client.chat.completions.create({ ...REQUEST, ...fields } as never);
  await expect(refused).rejects.toMatchObject({ status, code, param, type: "invalid_request_error" });
});

test("broken JSON and unknown paths are errors, and neutral fields are not", async () => {
  const { client, post } = await startServer(brief);
  expect(await (await post({ body: "{" })).json()).toMatchObject({ error: { code: "invalid_json" } });
  const latin1 = Buffer.from('{"model": "hopsmith", "messages": [{"role": "user", "content": "Café?"}]}', "latin1");
  expect(await (await post({ body: latin1 })).json()).toMatchObject({ error: { code: "invalid_json" } });
  await expect(client.embeddings.create({ model: "hopsmith", input: "" })).rejects.toMatchObject({
    code: "unknown_url",
  });
  const body = JSON.stringify({ ...REQUEST, n: 1, top_p: 1, stop: null, tools: [], user: "me", stream: true });
  expect(await (await post({ body })).text()).toMatch(/"finish_reason":"stop"}]}\n\ndata: \[DONE\]\n\n$/);
});

test("with no token, a web page is refused", async () => {
  const { url, post, signals } = await startServer(brief);
  expect((await post({ headers: { ...JSON_TYPE, origin: "https://page.example" } })).status).toBe(403);
  expect((await post({ headers: { "content-type": "text/plain; application/json" } })).status).toBe(415);
  const statusAs = (host: string) =>
    new Promise((resolve) =>
      get(`${url}/models`, { headers: { host } }, (reply) => resolve(reply.resume().statusCode)),
    );
  const hosts = ["page.example", "127.0.0.1.page.example", "localhost:1", "[::1]:1"];
  expect(await Promise.all(hosts.map(statusAs))).toEqual([403, 403, 200, 200]);
  expect(signals).toEqual([]);
});

test("a token is needed off loopback, and once set is needed everywhere", async () => {
  for (const host of ["0.0.0.0", "::", "0"])
    await expect(checkAccess(host, " ")).rejects.toThrow("HOPSMITH_SERVE_TOKEN");
  await expect(checkAccess("", undefined)).rejects.toThrow("names no address");
  expect(await checkAccess("0.0.0.0", "secret")).toEqual({ address: "0.0.0.0", token: "secret" });
  const { client, post } = await startServer(brief, "secret");
  expect((await post({})).status).toBe(401);
  const statuses = ["/health", "/retrieve"].map(async (path) => (await fetch(new URL(path, client.baseURL))).status);
  expect(await Promise.all(statuses)).toEqual([200, 401]);
  await expect(client.withOptions({ apiKey: "secre" }).models.list()).rejects.toMatchObject({
    code: "invalid_api_key",
  });
  expect((await client.chat.completions.create(REQUEST)).choices[0].message.content).toBe("a");
});

test("a full queue answers 429, and clients that disconnect free their slots", async () => {
  const { client, service, signals, failures } = await startServer(endless);
  const leaving = new AbortController();
  const whole = client.chat.completions.create(REQUEST, { signal: leaving.signal }).catch(() => "left");
  await vi.waitUntil(() => signals.length === 1, 60_000);
  const queued = await client.chat.completions.create({ ...REQUEST, stream: true });
  await expect(client.chat.completions.create(REQUEST)).rejects.toMatchObject({ status: 429 });
  queued.controller.abort();
  leaving.abort();
  await service.drain();
  expect([await whole, signals.every(({ aborted }) => aborted), failures]).toEqual(["left", true, []]);
});

test("a failure is logged, and the client gets a generic error, even in a stream", async () => {
  const { client, failures } = await startServer(async function* (request) {
    yield* brief(request);
    throw new Error("/private/path");
  });
  const error = { type: "server_error", message: expect.not.stringContaining("private") };
  await expect(client.chat.completions.create(REQUEST)).rejects.toMatchObject({ status: 500, error });
  await expect(client.chat.completions.stream(REQUEST).finalContent()).rejects.toMatchObject({ error });
  expect(failures).toEqual([new Error("/private/path"), new Error("/private/path")]);
});

test("a port in use is an input error, and shutdown aborts requests that outlast the grace period", async () => {
  const { url, client, close, config, signals } = await startServer(endless);
  await expect(listen(config, Number(new URL(url).port))).rejects.toMatchObject({
    name: "InputError",
  });
  await client.chat.completions.create({ ...REQUEST, stream: true });
  await close(0);
  expect(signals.map(({ aborted }) => aborted)).toEqual([true]);
});

test("a note before a call is never served, and tool_choice none turns the tools off in the prompt", async () => {
  const [chat, prompts] = [FORMATS.plain, [] as string[]];
  const { client } = await startServer(async function* ({ context }) {
    const prompt = chat.decode(context);
    prompts.push(prompt);
    const note = `${"A note. ".repeat(80)}\n<tool_call>{"name": "search_web", "arguments": {"query": "x"}}</tool_call>`;
    const tokens = [...chat.encode(prompt.includes("<tool_response>") ? "Oslo." : note), CLOSE];
    for (let end = 1; end <= tokens.length; end++) yield { tokens: tokens.slice(0, end), logProbabilities: [] };
  });
  const streamed = await client.chat.completions.stream(REQUEST).finalContent();
  const plain = await client.chat.completions.create({ ...REQUEST, tool_choice: "none" });
  expect([streamed, plain.choices[0].message.content]).toEqual(["Oslo.", "Oslo."]);
  expect(prompts.map((prompt) => prompt.includes("Tools are off"))).toEqual([false, false, true, true]);
});

test("with tools off, a long reply is streamed as it is written", async () => {
  const { client } = await startServer(async function* () {
    for (const length of [700, 701]) yield { tokens: Array(length).fill(A), logProbabilities: [] };
  });
  const lengths: number[] = [];
  await client.chat.completions
    .stream({ ...REQUEST, tool_choice: "none" })
    .on("content", ({ length }) => lengths.push(length))
    .done();
  expect(lengths).toEqual([700, 1]);
});

/** Writes the text a token at a time, for as long as it is allowed to. */
const writing = (text: string): TurnSampler =>
  async function* ({ maxTokens }) {
    const tokens = [...FORMATS.plain.encode(text), CLOSE].slice(0, maxTokens);
    for (let end = 1; end <= tokens.length; end++) yield { tokens: tokens.slice(0, end), logProbabilities: [] };
  };

test("fields that clients send unasked are taken, and those with no effect are named", async () => {
  const { post } = await startServer(brief);
  const tools = [{ type: "function", function: { name: "weather" } }];
  const fields = { top_p: 0.9, stop: "\nUser:", max_tokens: -1, presence_penalty: 0.5, frequency_penalty: 0, tools };
  const reply = await post({ body: JSON.stringify({ ...REQUEST, ...fields }) });
  expect([reply.status, reply.headers.get("hopsmith-ignored")]).toEqual([200, "presence_penalty, tools"]);
});

test("a stop sequence ends the reply, also where it is streamed in pieces", async () => {
  const kept = `${"a".repeat(620)} EN. `;
  const { client } = await startServer(writing(`${kept}END more, STOP EN`));
  const request = { ...REQUEST, tool_choice: "none" as const, max_tokens: 700, stop: ["STOP", "END"] };
  const { choices } = await client.chat.completions.create(request);
  expect(choices).toMatchObject([{ message: { content: kept }, finish_reason: "stop" }]);
  expect(await client.chat.completions.stream(request).finalContent()).toBe(kept);
  expect(await client.chat.completions.stream({ ...request, stop: "ENx" }).finalContent()).toMatch(/STOP EN$/);
});

test("max_tokens replaces the limit of a turn, whether it is lower or higher", async () => {
  const { client } = await startServer(writing("a".repeat(300)));
  const written = async (max_tokens?: number) =>
    (await client.chat.completions.create({ ...REQUEST, max_tokens })).usage?.completion_tokens;
  expect([await written(), await written(5), await written(100)]).toEqual([64, 5, 100]);
});

test("a thought is served as reasoning_content, as it is written, and one that is cut off is no reply", async () => {
  const chat = chatOf(TEMPLATES["qwen3.5"], { thinking: true });
  const { client } = await startServer(writing("Hm.\n</think>\n\nOslo"), undefined, chat);
  const [whole, cut] = [
    await client.chat.completions.create(REQUEST),
    await client.chat.completions.create({ ...REQUEST, max_tokens: 2 }),
  ].map(({ choices }) => choices[0]);
  expect(whole).toMatchObject({ message: { content: "Oslo", reasoning_content: "Hm." }, finish_reason: "stop" });
  expect(cut).toMatchObject({ message: { content: "", reasoning_content: "Hm" }, finish_reason: "length" });
  const deltas = [];
  for await (const { choices } of await client.chat.completions.create({ ...REQUEST, stream: true }))
    deltas.push(choices[0].delta);
  expect(deltas.slice(1, 5)).toEqual([...[..."Hm."].map((one) => ({ reasoning_content: one })), { content: "Oslo" }]);
});

test("where a call can have no note before it, every reply is streamed as it is written", async () => {
  const { client } = await startServer(writing("Oslo"), undefined, FORMATS.bare);
  const deltas: string[] = [];
  await client.chat.completions
    .stream(REQUEST)
    .on("content", (delta) => deltas.push(delta))
    .done();
  expect(deltas).toEqual([..."Oslo"]);
});

test("a conversation's earlier searches are restored until a purge", async () => {
  const chat = FORMATS.lines;
  const prompts: string[] = [];
  async function* searchesOnce({ context }) {
    const tokens = prompts.push(chat.decode(context)) === 1 ? chat.encode("Search: kiln") : [A];
    yield { tokens: [...tokens, CLOSE], logProbabilities: [] };
  }
  const { agent, client } = await startServer(searchesOnce, undefined, chat);
  agent.withSearch = (_, use) => use({ search: async () => [{ documentId: "kiln", title: "Kiln", text: "Secret." }] });
  const { choices } = await client.chat.completions.create(REQUEST);
  const messages = [
    ...REQUEST.messages,
    { role: "assistant", content: choices[0].message.content },
    ...REQUEST.messages,
  ];
  await client.chat.completions.create({ ...REQUEST, messages } as never);
  expect(prompts.at(-1)).toContain("Secret.");
  agent.purgeState = async () => "purged";
  await client.chat.completions.create({ ...REQUEST, messages } as never);
  expect(prompts.at(-1)).not.toContain("Secret.");
});
