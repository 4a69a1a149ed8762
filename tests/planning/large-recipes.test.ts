import { readFileSync } from "node:fs";
import { sum, sumBy } from "es-toolkit/math";
import { afterEach, expect, test, vi } from "vitest";
import { priceKeyOf, usageOf } from "../../lib/backends/server.ts";
import { costOf } from "../../lib/clients/calls/budget.ts";
import { checkServerSettings } from "../../lib/planning/backend.ts";
import { serverWork } from "../../lib/planning/backend-estimate.ts";
import { evalEpisodes } from "../../lib/planning/estimate.ts";
import type { DraftPlan } from "../../lib/planning/plan.ts";
import { commandSettings } from "../../lib/planning/request.ts";
import { packageFile } from "../../lib/util/release.ts";
import { Stage } from "../../schemas/run.ts";
import { Settings } from "../../schemas/settings.ts";

const folder = packageFile("recipes/large");
const tableRows = readFileSync(`${folder}/README.md`, "utf8")
  .split("\n")
  .map((line) =>
    line
      .split("|")
      .map((cell) => cell.trim())
      .filter(Boolean),
  );
/** The data that the README's figures assume. */
const [PASSAGE_TOKENS, DATA] = [200, { questions: 20_000, prompts: 1000, pairs: 2500 }];

afterEach(() => void vi.unstubAllEnvs());

test.each(["skyrl.yaml", "hosted.yaml"])("%s is fit for a server, and its figures are the estimator's", (config) => {
  vi.stubEnv("TINKER_API_KEY", "unused");
  const settings = commandSettings("run", { folder, config });
  const plan = { stages: Stage.options, settings, inputs: { examples: [] } } as unknown as DraftPlan;
  checkServerSettings(plan);
  const { agent, reward } = Settings.parse({});
  expect(settings).toMatchObject({ agent, reward, grpo: { rubricShare: 0.1, ratio: "token", ratioCap: null } });

  const episodes = evalEpisodes(plan, [DATA.questions * settings.questions.testShare]);
  const work = serverWork(plan, { ...DATA, searchTokens: agent.results * PASSAGE_TOKENS, evalEpisodes: episodes });
  const millions = (["prefill", "sampled", "trained"] as const).map(
    (kind) => `${Math.round(sumBy(work, ({ items, tokens }) => items * (tokens[kind] ?? 0)) / 1e6)}M`,
  );
  const price = settings.prices[priceKeyOf(settings)];
  const dollars = sum(work.map(({ items, tokens }) => costOf(price, usageOf(tokens), items) ?? Number.NaN));
  const row = tableRows.find(([name]) => name === `[${config}](${config})`);
  expect(row?.slice(-4)).toEqual([...millions, `$${Math.round(dollars).toLocaleString("en")}`]);
  expect(dollars).toBeLessThan(settings.spend.run ?? Infinity);
});
