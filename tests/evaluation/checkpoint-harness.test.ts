// Another run's checkpoint is evaluated in the harness that it was trained in.
import { expect, test, vi } from "vitest";
import { runEval } from "../../activities/evaluation/run-eval.ts";
import { openCall } from "../../lib/agent/tool.ts";
import { measureEpisode } from "../../lib/evaluation/guardrails.ts";
import { modelKey } from "../../lib/runs/outputs.ts";
import { Run } from "../../lib/runs/run.ts";
import { message } from "../../schemas/messages.ts";
import { fixturePlan } from "../../scripts/bench/fixture-plan.ts";
import { testLake } from "../lake/fixtures.ts";
import { chatOf, TEMPLATES } from "../policy/formats.ts";

const CASE = { id: "case", messages: [message("user", "Who?")] };

/** The model always opens a page, which 0.1.0's format has no tool for. */
async function evaluate(model: string) {
  const lake = await testLake();
  const create = async (id: string, agent: object) =>
    (await Run.create(lake, fixturePlan({ id, settings: { agent } }))) as Run;
  const [run, old] = [await create("new", { results: 1 }), await create("old", { format: "legacy", results: 2 })];
  await old.once(modelKey("sft"), async () => ({ result: { weights: "unread" } }));
  const chat = chatOf(TEMPLATES["qwen2.5"], { format: "legacy" });
  const tokens = chat.renderCompletion(message("assistant", "", [openCall(1)]));
  const sampler = { sample: async (requests: unknown[]) => requests.map(() => ({ tokens, logProbabilities: [] })) };
  const search = vi.fn(async () => []);
  const dependencies = {
    search: async () => ({ search }),
    chat: async () => chat,
    backend: async () => ({ withSampler: (_checkpoint, _purpose, use) => use(sampler) }),
  };
  const [episode] = await runEval(dependencies as never, run, { model, cases: [CASE], key: [], budget: 1 });
  if (episode instanceof Error) throw episode;
  return { episode, search };
}

test("a call is broken by the checkpoint's own format, and not by the evaluation's", async () => {
  const { episode } = await evaluate("old:sft");
  expect(await measureEpisode("broken_call", CASE, episode, { ...episode.limits, grader: null as never })).toBe(true);
});

test("as the one-search baseline it reads five results, however few it was trained with", async () => {
  expect((await evaluate("old:sft+rag")).search.mock.calls).toEqual([["Who?", 5]]);
});
