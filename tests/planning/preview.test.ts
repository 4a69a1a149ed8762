import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { encodeSafetensorsHeader } from "../../lib/engine/model/safetensors.ts";
import { buildTokenizer } from "../../lib/training/tiny/tokenizer.ts";
import { previewRun } from "../../scripts/api/preview.ts";
import { startRun } from "../../scripts/api/runs.ts";
import { describePreview } from "../../scripts/cli/terminal/preview.ts";
import { testServer } from "../clients/calls/fixtures.ts";
import { refusal, scratchFolder } from "../lake/fixtures.ts";
import { HUB_MODEL, startHub } from "../support/hub-server.ts";
import { SMALL_CONFIG, smallModel } from "../support/models.ts";

const { tokenizer, tokenizerConfig } = buildTokenizer([]);
const OUTLINE = {
  "config.json": JSON.stringify(SMALL_CONFIG),
  "tokenizer.json": JSON.stringify(tokenizer),
  "tokenizer_config.json": JSON.stringify(tokenizerConfig),
};
const MODEL = { ...OUTLINE, "model.safetensors": readFileSync(smallModel().model.weightsFile) };

afterEach(() => void vi.unstubAllEnvs());

/** A new project with these settings, whose policy is on a hub that has these files. */
async function setUp(files: Parameters<typeof startHub>[0], settings: object, set: string[] = []) {
  const [hub, server, folder] = [await startHub(files), await testServer(() => "OK"), scratchFolder()];
  vi.stubEnv("HF_ENDPOINT", hub.url).stubEnv("HOPSMITH_CACHE", folder);
  vi.stubEnv("HF_HOME", folder).stubEnv("HF_HUB_CACHE", folder).stubEnv("HF_HUB_OFFLINE", undefined);
  const fileCopy = { policy: HUB_MODEL, endpoints: { local: { url: server.url } }, ...settings };
  return { hub, server, options: { folder, log() {}, async interruptibly() {}, fileCopy, set } };
}

test("a dry run shows the plan, only the changed settings and the cost, and fetches no weights", async () => {
  const { hub, server, options } = await setUp(MODEL, {
    grpo: { steps: 3, groupSize: 4 },
    eval: { judge: "local/judge" },
    prices: { "local/judge": { call: 0.5 } },
  });
  const preview = await previewRun("run", options);
  expect(preview.changed).toEqual({
    "grpo.steps": 3,
    "endpoints.local.url": server.url,
    "eval.judge": "local/judge",
    "prices.local/judge.call": 0.5,
  });
  const { calls } = preview.estimate;
  const lines = describePreview(preview).split("\n");
  expect(lines).toEqual(expect.arrayContaining([`  policy: ${HUB_MODEL}`, "  grpo.steps: 3"]));
  expect(lines.length).toBeLessThan(20);
  expect(lines.at(-1)).toBe(`Cost of ${calls} calls: about $${(calls / 2).toFixed(2)}.`);
  expect(hub.requests.map(({ name }) => name)).toContain("tokenizer.json");
  expect(hub.requests.map(({ name }) => name)).not.toContain("model.safetensors");
  expect(server.requests).toEqual([]);
});

test.each([
  ["an architecture", { ...MODEL, "config.json": '{"model_type": "mamba"}' }, [], "unsupported architecture"],
  ["a size", MODEL, ["engine.memoryGb=0.001"], "too large for memory"],
  ["a model with no safetensors", { ...OUTLINE, "pytorch_model.bin": "x" }, [], "has no model.safetensors"],
  ["a model with no template", { ...MODEL, "tokenizer_config.json": "{}" }, [], "chat template"],
  ["a name", MODEL, ["policy=acme/typo"], "HTTP 404"],
  ["a folder's weights", MODEL, ["policy=hollow"], "no tensor"],
  ["a plug-in", MODEL, ["grpo.grader=absent.mjs"], "is missing"],
  ["a key", MODEL, ["endpoints.local={apiKeyEnv: UNSET_KEY, paid: false}", "eval.judge=local/judge"], "UNSET_KEY"],
])("a dry run refuses %s as the run does", async (_, files, set, cause) => {
  const { options } = await setUp(files, {}, set);
  mkdirSync(join(options.folder, "hollow"));
  for (const [name, content] of Object.entries({ ...OUTLINE, "model.safetensors": encodeSafetensorsHeader([]) }))
    writeFileSync(join(options.folder, "hollow", name), content);
  const refused = await refusal(previewRun("run", options));
  expect(refused).toContain(cause);
  expect(await refusal(startRun("run", options))).toBe(refused);
});

const HUGE = {
  ...OUTLINE,
  "config.json": '{"model_type": "future_moe", "num_experts": 512}',
  "model.safetensors": "x",
};
const ON_SERVER = {
  backend: { kind: "tinker", url: "http://127.0.0.1:9", paid: true },
  prices: { [`tinker/${HUB_MODEL}`]: { input: 3, output: 7.5, train: 6.6 } },
  spend: { run: 100 },
  engine: { memoryGb: 0.001 },
};

test("a run on a server plans for a model that the engine could not load, and prices each stage's tokens", async () => {
  const { hub, options } = await setUp(HUGE, ON_SERVER);
  const preview = await previewRun("run", options);
  const { roles, costUsd } = preview.estimate;
  expect(roles.map(({ role }) => role)).toEqual([
    "preference",
    "sft",
    "calibration",
    "references",
    "grpo",
    "evaluation",
  ]);
  const dollars = roles.map(
    (row) => (3 * row.inputTokens + 7.5 * row.outputTokens + 6.6 * Number(row.trainedTokens)) / 1e6,
  );
  expect(costUsd).toBeCloseTo(
    dollars.reduce((a, b) => a + b),
    4,
  );
  expect(describePreview(preview)).toContain("trained tokens");
  expect(preview.settings.agent.results).toBe(10);
  expect(hub.requests.map(({ name }) => name)).not.toContain("model.safetensors");
});

test.each([
  ["backend.url=null", "set backend.url"],
  ["backend.apiKeyEnv=UNSET_KEY", "UNSET_KEY, which backend.apiKeyEnv names"],
  ["spend.run=null", "needs a cap"],
  ["backend.model=acme/other", 'add "tinker/acme/other"'],
  ["policy=tiny", "no server can load it"],
  ["lora.layers=2", "lora.layers"],
])("a run on a server is refused with %s", async (set, cause) => {
  const { options } = await setUp(HUGE, ON_SERVER, [set]);
  expect(await refusal(previewRun("run", options))).toContain(cause);
});
