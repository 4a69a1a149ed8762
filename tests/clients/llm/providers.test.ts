// The contract of a provider's preset: a whole small refresh, through planning and the activities, at its stand-in.
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit/math";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { demonstrateBatch, planMix, publishMix } from "../../../activities/mixing/mix.ts";
import { planQuestions, publishQuestions, synthesizeBatch } from "../../../activities/questions/synthesize.ts";
import { planRubrics, publishRubrics, rubricBatch } from "../../../activities/rubrics/write.ts";
import { runEpisodes } from "../../../lib/agent/harness.ts";
import { readPrompt } from "../../../lib/clients/llm/prompts.ts";
import { PRESETS } from "../../../lib/clients/llm/providers.ts";
import { generateSampleCorpus } from "../../../lib/data/demo/corpus.ts";
import { checkDraft, draftPlan, makePlan } from "../../../lib/planning/plan.ts";
import { readOutput } from "../../../lib/runs/outputs.ts";
import { Run } from "../../../lib/runs/run.ts";
import { message } from "../../../schemas/messages.ts";
import { AgentSettings } from "../../../schemas/settings-data.ts";
import { ProviderName } from "../../../schemas/settings-models.ts";
import { STAND_IN_MIX, standInReply } from "../../../scripts/bench/data/stand-in.ts";
import { wireDependencies } from "../../../workers/wiring.ts";
import { refusal, scratchFolder, testLake } from "../../lake/fixtures.ts";
import { type ChatBody, probeReply } from "../../support/model-server.ts";
import { PROVIDER_KEY, STATE_MARK, startProvider } from "../../support/providers.ts";
import { activity, SPEAKER, testServer, userTurn } from "../calls/fixtures.ts";

const { documents } = generateSampleCorpus({ entities: 60 });
const standIn = (body: ChatBody) => standInReply(body);
const PROMPTS = readdirSync("prompts", { recursive: true }).flatMap((file) => file.match(/^(.*)\.md$/)?.[1] ?? []);

function formatInPrompt({ messages: [{ content }] }: ChatBody) {
  const name = PROMPTS.find((prompt) => content.startsWith(readPrompt(prompt))).replace("/", "_");
  const schema = JSON.parse(content.split(readPrompt("models/json"))[1].trim().split("\n")[0]);
  return { type: "json_schema", json_schema: { name, strict: true, schema } };
}

/** Models that have a list price, so that the settings need none. */
const MODELS = {
  openai: "gpt-5.6-terra",
  azure: "gpt-5.6-terra",
  anthropic: "claude-sonnet-5",
  gemini: "gemini-3.5-flash",
  deepseek: "deepseek-v4-pro",
  openrouter: "anthropic/claude-sonnet-4.6",
};

afterEach(() => void vi.unstubAllEnvs());

async function newProject(settings: object) {
  vi.stubEnv("STAND_IN_KEY", PROVIDER_KEY);
  const folder = scratchFolder();
  const lake = await testLake({}, folder);
  const dependencies = wireDependencies(folder, folder)(undefined);
  writeFileSync(join(folder, "corpus.jsonl"), documents.map((row) => JSON.stringify(row)).join("\n"));
  const prompt = { id: "1", dataset: "chat", messages: userTurn("Greet me in under 5 words."), reference: "Hello." };
  const common = { corpus: "corpus.jsonl", questions: { minSources: 1, limit: 6 }, mix: STAND_IN_MIX };
  const options = { folder, log() {}, fileCopy: { ...common, spend: { month: 20 }, ...settings } };
  let runs = 0;
  async function refresh() {
    const draft = await draftPlan(lake, "refresh", options);
    const planned = await makePlan(lake, `night-${++runs}`, draft, options);
    const part = await lake.writePart("prompts", [prompt]);
    const prompts = [
      (await lake.latest("prompts", "chat")) ?? (await lake.publish("prompts", "chat", [part], { runId: null })),
    ];
    const run = await Run.create(lake, { ...planned, prompts });
    await run.setStatus("running");
    try {
      const seeds = await planQuestions(dependencies, run);
      for (const batch of range(seeds)) await synthesizeBatch(dependencies, run, batch);
      await publishQuestions(dependencies, run, seeds);
      const chats = await planRubrics(dependencies, run);
      for (const batch of range(chats)) await rubricBatch(dependencies, run, batch);
      await publishRubrics(dependencies, run, chats);
      for (let round = 0; ; round++) {
        const batches = await planMix(dependencies, run, round);
        for (const batch of range(batches)) await demonstrateBatch(dependencies, run, round, batch);
        if (batches === 0) return await publishMix(dependencies, run, round).then(() => run);
      }
    } finally {
      await dependencies.calls(run).flush();
    }
  }
  return { lake, refresh, dryRun: async () => checkDraft(await draftPlan(lake, "refresh", options), options) };
}

test.each(ProviderName.options)("a refresh works at %s with a model's name, a key and a cap", async (provider) => {
  const server = await startProvider(provider, standIn, formatInPrompt);
  onTestFinished(server.stop);
  const { hosted } = PRESETS[provider];
  const { lake, refresh, dryRun } = await newProject({
    endpoints: { [provider]: { provider, url: server.url, apiKeyEnv: hosted ? "STAND_IN_KEY" : null } },
    teacher: { model: `${provider}/${MODELS[provider] ?? "small"}` },
  });
  await dryRun();
  expect(server.requests).toEqual([]);

  const run = await refresh();
  const [questions, mix] = [await readOutput(run, "questions"), await readOutput(run, "mix")];
  expect(questions.length).toBeGreaterThan(0);
  expect(mix.some(({ tool_calls }) => tool_calls > 0)).toBe(true);
  const [calls, rejects] = [await lake.records("calls"), await lake.records("rejects")];
  expect(rejects.filter(({ reason }) => /unavailable|invalid_reply|cut_off|too_long/.test(reason))).toEqual([]);
  const sent = calls.filter(({ cached }) => !cached);
  expect(sent.every(({ cost_usd }) => (hosted ? cost_usd > 0 : cost_usd === null))).toBe(true);
  expect(sent.filter(({ role }) => role === "probe")).toHaveLength(hosted ? 3 : 0);
  expect(JSON.stringify(server.requests)).not.toContain('"tool_choice":"none"');

  if (provider !== "anthropic") expect(JSON.stringify(server.requests)).toContain(STATE_MARK);
  const commits = await Promise.all((await lake.store.list("runs/")).map((key) => lake.store.get(key)));
  // Where the state is the reasoning as text, it is stored as that, and nowhere else.
  const stored = JSON.stringify([questions, mix, rejects]) + Buffer.concat(commits);
  const asReasoning = new RegExp(`"reasoning\\\\*":\\\\*"${STATE_MARK}`, "g");
  expect(stored.replace(asReasoning, "")).not.toContain(STATE_MARK);
  const isTaught = mix.some(({ messages }) => messages.some(({ reasoning }) => reasoning));
  expect(isTaught).toBe(["deepseek", "ollama", "vllm", "llamacpp"].includes(provider));

  const requests = server.requests.length;
  await refresh();
  expect(server.requests).toHaveLength(requests);
});

test.each([
  ["refuses tools in words of its own", { status: 400, body: { error: { message: "Nope." } } }, /Nope/],
  ["drops its tools", "It is 80.", /calls no tool.*--jinja/],
])("a paid run whose solver %s stops before it pays for anything but probes", async (_name, reply, cause) => {
  const server = await testServer((body) => (body.tools && body.model === "small" ? reply : probeReply(body)), {
    answersProbes: false,
  });
  const { lake, refresh } = await newProject({
    endpoints: { paid: { url: server.url, paid: true }, llamacpp: { url: server.url } },
    teacher: { model: "paid/large", annotator: "llamacpp/small", solvers: Array(3).fill("llamacpp/small") },
    prices: { "paid/large": { call: 0.01 } },
  });
  expect(await refusal(refresh())).toMatch(cause);
  expect([...new Set((await lake.records("calls")).map(({ role }) => role))]).toEqual(["probe"]);
});

const search = { search: async (query: string) => [{ documentId: query, title: query, text: `About ${query}.` }] };
const searchOnce = ({ messages }: ChatBody) =>
  messages.at(-1).role === "tool" ? "Answer: a" : { searches: ["a", "b"] };

test.each(["openai", "gemini", "deepseek"] as const)(
  "%s continues a turn that is cached, with its state or from before there was any, and one that code wrote",
  async (provider) => {
    vi.stubEnv("STAND_IN_KEY", PROVIDER_KEY);
    const [server, plain] = [await startProvider(provider, searchOnce), await testServer(searchOnce)];
    onTestFinished(server.stop);
    const endpoint = { provider, apiKeyEnv: "STAND_IN_KEY", paid: false };
    const lake = await testLake();
    async function converse(at, options: object, turns) {
      const { models } = await activity(at, { lake, ...options });
      const [episode] = await runEpisodes(models.agent(SPEAKER), [turns], search, AgentSettings.parse({}));
      return episode.messages;
    }
    const forgetSecondTurns = async () => {
      for (const key of await lake.store.list("calls/"))
        if (Buffer.from(await lake.store.get(key)).includes('"content":"Answer: a"')) await lake.store.delete(key);
    };
    const first = await converse(server, { endpoint }, userTurn("one"));
    await converse(plain, {}, userTurn("two"));
    await forgetSecondTurns();
    expect(await converse(server, { endpoint }, userTurn("one"))).toEqual(first);
    expect(server.requests.slice(2)).toEqual([server.requests[1]]);
    expect((await converse(server, { endpoint }, userTurn("two"))).at(-1).content).toBe("Answer: a");
    expect(server.requests).toHaveLength(4);
    const followUp = await converse(server, { endpoint }, [...first, message("user", "And then?")]);
    expect(followUp.at(-1).content).toBe("Answer: a");
  },
);
