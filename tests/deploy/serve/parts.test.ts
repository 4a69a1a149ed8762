import fc from "fast-check";
import { expect, test } from "vitest";
import { servingSampler } from "../../../lib/backends/local/sampler.ts";
import { citationSourceOf, citationTitle, extractCitations } from "../../../lib/deploy/serve/answer.ts";
import { createBatchingSampler } from "../../../lib/deploy/serve/batching-sampler.ts";
import { ConversationCache } from "../../../lib/deploy/serve/chat-completions.ts";
import { TurnStreamer } from "../../../lib/deploy/serve/turn-streamer.ts";
import type { Engine, SampleJob } from "../../../lib/engine/engine.ts";
import type { TokenSampler } from "../../../lib/policy/rollout.ts";
import { parseTurn } from "../../../lib/policy/turn-text.ts";
import { message } from "../../../schemas/messages.ts";
import { RUNTIME, smallModel } from "../../support/models.ts";

const { model, weightsFile: weights } = smallModel();
const source = { citation: 1, title: "Orme", snippet: "", document_id: "orme", url: "urn:orme" };

test("streamed text is the turn's content, wherever the bytes are cut", () => {
  const call = '{"name": "search_web", "parameters": {"query": "x"}}';
  const parts = fc.constantFrom(
    "<tool_call>",
    "</tool_call>",
    "<tool",
    "<",
    call,
    "Search:",
    "{",
    " ",
    "\n",
    "東京",
    "a",
    "\uFFFD",
  );
  const property = fc.property(fc.array(parts), fc.constantFrom("tagged", "xml", "bare", "lines"), (written, style) => {
    const bytes = Buffer.from(written.join(""));
    const sent: string[] = [];
    const streamer = new TurnStreamer(style, { onText: (text) => sent.push(text) }, 0);
    for (let end = 1; end <= bytes.length; end++) streamer.update(bytes.toString("utf8", 0, end), false);
    const turn = parseTurn(bytes.toString(), style);
    streamer.endTurn({ ...turn, toolCalls: [] });
    expect(sent.join("")).toBe(turn.content);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("citation offsets count code points, and an invented one is left out", () => {
  expect(extractCitations("🙂 [web:7] [web:1]", [source])).toEqual([{ source, start: 10, end: 17 }]);
});

test("a marker that lists several results gives a citation for each", () => {
  const other = { ...source, citation: 2 };
  expect(extractCitations("So [web:2, web:1]", [source, other])).toEqual([
    { source: other, start: 3, end: 17 },
    { source, start: 3, end: 17 },
  ]);
});

test("searches are restored only to their own conversation, and citation markers are stripped on a cache miss", () => {
  const [asked, replied, next] = [
    message("user", "River?"),
    message("assistant", "Orme [web:1]."),
    message("user", "Sure?"),
  ];
  const full = [asked, message("tool", "[web:1] Orme: a river."), replied];
  const conversations = new ConversationCache();
  conversations.save([asked, replied], { messages: full, sources: [source] });
  expect(conversations.restore([asked, replied, next])).toEqual({ messages: [...full, next], sources: [source] });
  const other = conversations.restore([next, replied, next]);
  expect(other).toEqual({ messages: [next, message("assistant", "Orme."), next], sources: [] });
});

test("a sampler that bills each request's whole prompt is asked once for a turn", async () => {
  const asked: number[] = [];
  const sample: TokenSampler["sample"] = async ([{ maxTokens }]) => {
    asked.push(maxTokens);
    return [{ tokens: Array(maxTokens).fill(1), logProbabilities: [] }];
  };
  const turn = createBatchingSampler({ sample }, { stopTokens: [0], batch: 4 });
  for await (const { tokens } of turn({ context: [2], key: [], maxTokens: 20, temperature: 1 }))
    expect(tokens).toHaveLength(20);
  expect(asked).toEqual([20]);
});

test("turns share batches, survive the engine's death, and keep its KV cache bounded", async () => {
  const jobs: SampleJob[] = [];
  async function sample(job: SampleJob) {
    if (jobs.push(job) === 1) throw new Error("The engine ended.");
    return job.requests.map(({ maxTokens }) => ({ tokens: Array(maxTokens).fill(1), logProbabilities: [] }));
  }
  const sampler = servingSampler({ model, runtime: RUNTIME, engine: { sample } as Engine }, weights, 30);
  const sampleTurn = createBatchingSampler(sampler, { stopTokens: [0], batch: 4 });
  async function lengths(token: number): Promise<number[]> {
    const seen = [];
    for await (const { tokens } of sampleTurn({ context: [token], key: [], maxTokens: 20, temperature: 1 }))
      seen.push(tokens.length);
    return seen;
  }
  expect(await Promise.all([lengths(2), lengths(3)])).toEqual(Array(2).fill([8, 16, 20]));
  expect(jobs.map(({ requests }) => requests.length)).toEqual([2, 2, 2, 2]);
  expect(jobs.map(({ session }) => session === jobs[0].session)).toEqual([true, true, true, false]);
});

test.each([
  ["<think>Is it Bree?</think>\n\nAnswer: Orme", "Answer: Orme", "Is it Bree?"],
  ["So 1 < 2. <THINKING>Bree?</THINKING>Answer: Orme", "So 1 < 2. Answer: Orme", "Bree?"],
  ["<think>Is it Bree", "", "Is it Bree"],
  ["Hm, a long thought.</think>Orme", "Hm, a long thought.\n\nOrme", "Hm, a long thought."],
])("%j is streamed as %j, with the reasoning %j", (turn, shown, thought) => {
  const sent: string[] = [];
  const streamer = new TurnStreamer("tagged", { onText: (text) => sent.push(text) }, 0);
  for (let end = 1; end <= turn.length; end++) streamer.update(turn.slice(0, end), false);
  streamer.endTurn(parseTurn(turn, "tagged"));
  expect([sent.join(""), streamer.reply.text, streamer.reasoning.text]).toEqual([shown, shown, thought]);
});

test("a citation names its section, and links only to an http or https URL", () => {
  const hit = { citation: 1, title: "Orme", snippet: "" };
  const cited = (url?: string) =>
    citationSourceOf(hit, { documentId: "a/b#2", title: "Orme", text: "", section: "Port", url });
  expect(citationTitle(cited())).toBe("Orme > Port");
  expect(cited("https://orme.example/a b>#port").url).toBe("https://orme.example/a%20b%3E#port");
  for (const url of [undefined, "javascript:alert(1)", "file:///a"])
    expect(cited(url).url).toBe("urn:hopsmith:document:a%2Fb%232");
});
