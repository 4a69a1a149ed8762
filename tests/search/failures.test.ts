import { range } from "es-toolkit/math";
import { expect, onTestFinished, test } from "vitest";
import type { Dependencies } from "../../activities/dependencies.ts";
import { runEval } from "../../activities/evaluation/run-eval.ts";
import { sampleGroups } from "../../activities/run/rollouts.ts";
import { saveWeights } from "../../lib/backends/checkpoints.ts";
import { InputError } from "../../schemas/errors.ts";
import { message } from "../../schemas/messages.ts";
import { dependencies, newRun, rejectsOf } from "../data/rubrics/fixtures.ts";
import { testLake } from "../lake/fixtures.ts";
import { CLOSE, FORMATS } from "../policy/formats.ts";
import { startSearchServer } from "../support/search-server.ts";
import { PAGES } from "./fixtures.ts";

/** A run that searches a provider, which `refuse` makes answer 400 to its next requests. */
async function runWithProvider() {
  const server = await startSearchServer("searxng", PAGES);
  onTestFinished(server.stop);
  const settings = { search: { provider: "searxng", url: server.url }, agent: { maxTurnTokens: 200 } };
  const run = await newRun(await testLake(), [], settings);
  onTestFinished(() => dependencies.calls(run).flush());
  const refuse = (count: number) =>
    server.upcoming.push(...range(count).map(() => ({ status: 400, body: { detail: "The index is offline" } })));
  return { run, refuse };
}

test("a few failed searches are recorded, and too many stop an evaluation with the cause until it is fixed", async () => {
  const { run, refuse } = await runWithProvider();
  const evaluate = (topic: string) => {
    const cases = range(8).map((id) => ({ id: `${id}`, messages: [message("user", `${topic} ${id}`)] }));
    return runEval(dependencies, run, { model: "top-title", cases, key: [], budget: 1 });
  };
  refuse(2);
  expect((await evaluate("salt")).filter(({ toolFailures }) => toolFailures > 0)).toHaveLength(2);
  const reject = { stage: "search", item: { error: expect.stringContaining("The index is offline") } };
  expect(await rejectsOf(run)).toMatchObject([reject, reject]);

  refuse(3);
  const error = await evaluate("village").catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect(error.message).toMatch(/^3 of the last 8 searches failed.*answered 400.*The index is offline/);
  expect(await evaluate("village")).toMatchObject(Array(8).fill({ toolFailures: 0 }));
});

test("training outlasts one bad batch, and stops once too many of its recent searches have failed", async () => {
  const { run, refuse } = await runWithProvider();
  const chat = FORMATS.plain;
  let searches = 0;
  const say = (context: number[]) =>
    /web:1\] |search failed/.test(chat.decode(context).split("Where?")[1])
      ? "Answer: Hallstatt"
      : `<tool_call>{"name": "search_web", "arguments": {"query": "salt ${searches++}"}}</tool_call>`;
  const sampler = {
    sample: async (requests) => requests.map(({ context }) => ({ tokens: [...chat.encode(say(context)), CLOSE] })),
  };
  const backend = { withSampler: (_checkpoint, _purpose, use) => use(sampler) };
  const scripted = { ...dependencies, chat: async () => chat, backend: async () => backend } as Dependencies;
  const checkpoint = await saveWeights(run.lake.store, `${run.id}/base`, Buffer.from("weights"));
  const group = { task: { kind: "question", row: { question: "Where?" } }, key: [] };
  const sample = (size: number) => sampleGroups(scripted, run, [group], { checkpoint, size, temperature: 1 });

  await sample(12);
  refuse(4);
  expect((await sample(4))[0].rollouts).toMatchObject(Array(4).fill({ toolFailures: 1 }));
  refuse(4);
  await expect(sample(4)).rejects.toThrow(/^8 of the last 20 searches failed.*The index is offline/);
  expect((await sample(4))[0].rollouts).toMatchObject(Array(4).fill({ toolFailures: 0 }));
});
