// `serve` and `mcp` in a project where no run has trained.
import { once } from "node:events";
import type { Readable } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { searchR1 } from "../../../lib/search/web/services.ts";
import { mcpClient } from "../../support/mcp.ts";
import { project } from "../../support/project.ts";

const settings = { corpus: "notes.jsonl", source: { passageWords: 20 }, grpo: { grader: "grader.mjs" } };
const { folder, write, start } = project(settings, { HOPSMITH_SERVE_TOKEN: "" });
const [OPENING, SEQUEL] = ["The kiln ", "Its glaze "].map(
  (words) => `${words}${"is fired for days and ".repeat(3)}cools.`,
);
const DOCUMENTS = [
  { id: "kiln", title: "Pottery", text: `${OPENING}\n\n${SEQUEL}`, url: "https://notes.example/kiln" },
  { id: "orme", title: "Orme", text: "A river." },
];
write("notes.jsonl", DOCUMENTS.map((row) => JSON.stringify(row)).join("\n"));
write("grader.mjs", "export default ({ prediction, answer }) => prediction === answer + '!';");
write(
  "noisy.mjs",
  'export default (query) => (console.log("noise"), [{ url: "https://notes.example/", title: query, text: "Found." }]);',
);

test("serve answers Search-R1's requests, reads on, and grades with the project's grader", async () => {
  const { child, ended } = start("serve", "--port", "0", "--json");
  onTestFinished(() => void child.kill("SIGKILL"));
  const failed = ended.then(({ stderr }) => Promise.reject(new Error(stderr)));
  const { retrieve } = JSON.parse(await Promise.race([once(child.stdout as Readable, "data").then(String), failed]));
  const post = async (path: string, body: object) => {
    const init = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    return (await fetch(new URL(path, retrieve), init)).json();
  };
  const kiln = { id: "kiln", contents: `"Pottery"\n${OPENING}` };
  expect(await post("", { queries: ["kiln", " ", "river"] })).toMatchObject({ result: [[kiln], [], [{ id: "orme" }]] });
  const scored = await post("", { queries: ["kiln fired"], topk: 1, return_scores: true });
  expect(scored).toMatchObject({ result: [[{ document: kiln, score: expect.any(Number) }]] });
  expect(searchR1.Result.parse(searchR1.Reply.parse(scored)[0])).toEqual({ title: "Pottery", text: OPENING });
  expect(await post("", { queries: "kiln" })).toMatchObject({ error: { param: "queries" } });
  expect(await post("", { queries: Array(51).fill("kiln"), topk: 1000 })).toMatchObject({
    error: { param: "queries" },
  });
  expect(await post("/read-on", { id: "kiln", limit: 3 })).toMatchObject({ result: [{ text: SEQUEL }] });
  const grades = ["Answer: Orme!", "Answer: Orme"].map((reply) => post("/grade", { answers: ["Orme"], reply }));
  expect(await Promise.all(grades)).toEqual([{ grade: "correct" }, { grade: "incorrect" }]);
  const messages = [{ role: "user", content: "?" }];
  expect(await post("/v1/chat/completions", { messages })).toMatchObject({ error: { code: "model_not_found" } });
  expect((await fetch(new URL("/health", retrieve))).status).toBe(200);
});

test("the official MCP client lists and calls the search's tools, and a bad call is an error that it reads", async () => {
  const client = await mcpClient(folder);
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["search", "read_on"]);
  expect(await client.callTool({ name: "search", arguments: { query: "kiln" } })).toMatchObject({
    content: [{ text: `Pottery\nid: kiln\nurl: https://notes.example/kiln\n${OPENING}` }],
    structuredContent: { results: [{ id: "kiln", text: OPENING }] },
  });
  const next = await client.callTool({ name: "read_on", arguments: { id: "kiln" } });
  expect(next.structuredContent).toMatchObject({ results: [{ text: SEQUEL }] });
  expect(await client.callTool({ name: "read_on", arguments: { id: "absent" } })).toMatchObject({ isError: true });
  expect(await client.callTool({ name: "search", arguments: { query: " " } })).toMatchObject({ isError: true });
});

test("mcp keeps a plug-in's log off stdout, and ends when its stdin does", async () => {
  const sets = ["corpus=null", "search.provider=module", "search.module=noisy.mjs"].flatMap((one) => ["--set", one]);
  const { child, ended } = start("mcp", ...sets);
  const send = (message: object) => child.stdin?.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const hello = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "test", version: "1" } };
  send({ id: 1, method: "initialize", params: hello });
  send({ method: "notifications/initialized" });
  send({ id: 2, method: "tools/call", params: { name: "search", arguments: { query: "kiln" } } });
  child.stdout?.on("data", (text) => text.includes('"id":2') && child.stdin?.end());
  const { code, stdout, stderr } = await ended;
  const replies = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(replies).toMatchObject([
    { id: 1 },
    { id: 2, result: { structuredContent: { results: [{ text: "Found." }] } } },
  ]);
  expect([code, stderr]).toEqual([0, expect.stringContaining("noise")]);
});
