// Compares the real server's gradient of each loss, and an exported adapter's log-probabilities, with PyTorch's.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { chunk } from "es-toolkit/array";
import { range } from "es-toolkit/math";
import type { Backend, TrainingStep } from "../../../lib/backends/backend.ts";
import type { Completion } from "../../../lib/engine/training/micro-batches.ts";
import { grpoExamples } from "../../../lib/training/grpo.ts";
import { sftExamples } from "../../../lib/training/sft.ts";
import { FIRST_TEXT_TOKEN } from "../../../lib/training/tiny/tokenizer.ts";
import { type RandomKey, randomStream } from "../../../lib/util/random.ts";
import { packageFile } from "../../../lib/util/release.ts";
import type { Checkpoint } from "../../../schemas/run.ts";
import type { PartResult } from "../benchmark.ts";
import { execute } from "../project.ts";
import { updateAt, withBackend } from "./direct.ts";
import { type Intercept, withGateway } from "./gateway.ts";
import { installSkyRl, PYTHON_ENV, type SkyRl } from "./skyrl.ts";

const TARGETS = { cosine: 0.999, normError: 0.01, logprobGap: 1e-4 };
/**
 * No route returns a gradient. With an ε far above it, Adam's first step is −rate · gradient / ε, so the gateway
 * replaces ε in the steps that have this rate, and the gradient is read from the change of the exported adapter.
 */
const LINEAR_STEP = { learningRate: 1e3, epsilon: 1e4 };
const RATIO_CAP = 1;

interface OracleResult {
  /** `unweighted` is the cosine if the rows lost their weights, or the ratio its cap: the check can fail. */
  gradients: Record<string, { cosine: number; normRatio: number; unweighted: number | null }>;
  adapter: { logprobGap: number; gapWithoutAdapter: number };
}

const linearize: Intercept = async (request) => {
  const body = request.route === "optim_step" && JSON.parse(request.body.toString());
  if (body?.adam_params?.learning_rate !== LINEAR_STEP.learningRate) return;
  request.body = Buffer.from(
    JSON.stringify({ ...body, adam_params: { ...body.adam_params, eps: LINEAR_STEP.epsilon } }),
  );
};

function tokensOf(length: number, ...key: RandomKey): number[] {
  const random = randomStream("gradient", ...key);
  return range(length).map(() => FIRST_TEXT_TOKEN + Math.floor(500 * random()));
}

/** Rows of unequal length, under 32 tokens. Every other one has a second turn. */
const demonstrations = (key: string): Completion[][] =>
  range(5).map((row) => {
    const first = { context: tokensOf(3 + 2 * row, key, row, 0), tokens: tokensOf(1 + 2 * row, key, row, 1) };
    const context = [...first.context, ...first.tokens, ...tokensOf(3, key, row, 2)];
    return row % 2 ? [first, { context, tokens: tokensOf(4, key, row, 3) }] : [first];
  });

/** Two groups, which an older policy sampled, so that the ratios are not 1. */
async function rolloutGroups(backend: Backend, older: Checkpoint) {
  const requests = range(8).map((key) => ({
    context: tokensOf(13 - 5 * (key >> 2), key >> 2),
    key: [key],
    maxTokens: 16,
  }));
  const samples = await backend.withSampler(older, "training", ({ sample }) =>
    sample(requests, { temperature: 1, stopTokens: [], batch: requests.length }),
  );
  const rollouts = samples.map(({ tokens, logProbabilities }, index) => {
    const length = 2 * index + 1;
    const turn = { tokens: tokens.slice(0, length), logProbabilities: logProbabilities.slice(0, length) };
    const advantage = [1.2, -0.4, 0, -0.8][index % 4];
    return { completions: [{ ...turn, context: requests[index].context }], length, advantage };
  });
  return chunk(rollouts, 4);
}

export function measureGradient(server: SkyRl): Promise<PartResult> {
  return withGateway(server.url, linearize, (url) =>
    withBackend(server, url, async (backend, chat, folder) => {
      const exportTo = (name: string, checkpoint: Checkpoint): Promise<void> =>
        backend.exportAdapter(checkpoint, join(folder, name), { name: server.options.model });
      const train = async (from: Checkpoint, batch: TrainingStep["batch"], rate: number): Promise<Checkpoint> => {
        const steps = [{ batch, update: updateAt(rate) }];
        return (await backend.train({ role: "policy", from, steps, folder: "bench" })).checkpoint;
      };
      await backend.check();
      const base = await backend.initialize("policy", "bench");
      const [sft, groups] = [demonstrations("measured"), await rolloutGroups(backend, base)];
      // An untrained adapter's A matrices have no gradient.
      const trained = await train(
        base,
        { objective: { kind: "sft" }, examples: sftExamples(demonstrations("first")) },
        1e-2,
      );
      const logprobs = await backend.logprobs(trained, sft.flat());
      await exportTo("start", trained);

      const pairs = [1, 0, 0.75].map((label, pair) => ({
        label,
        orders: [0, 1].map((order) => tokensOf(6 + 9 * pair, "pair", pair, order)) as [number[], number[]],
      }));
      const examples = grpoExamples(groups);
      const batches: Record<string, TrainingStep["batch"]> = {
        sft: { objective: { kind: "sft" }, examples: sftExamples(sft) },
        preference: { pairs },
        grpo: { objective: { kind: "grpo", temperature: 1 }, examples },
        grpoCapped: { objective: { kind: "grpo", temperature: 1, ratioCap: RATIO_CAP }, examples },
      };
      for (const [name, batch] of Object.entries(batches))
        await exportTo(name, await train({ ...trained, optimizer: null }, batch, LINEAR_STEP.learningRate));

      const labels = [" A", " B"].map((label) => chat.encode(label).at(-1));
      const stepSize = LINEAR_STEP.learningRate / LINEAR_STEP.epsilon;
      const inputs = { model: server.options.model, sft, pairs, labels, groups, logprobs, stepSize, cap: RATIO_CAP };
      writeFileSync(join(folder, "inputs.json"), JSON.stringify(inputs));
      const oracle = [packageFile("scripts/bench/backends/oracle.py"), folder];
      const { stdout } = await execute(join(await installSkyRl(), "python"), oracle, {
        env: { ...process.env, ...PYTHON_ENV },
      });
      const { gradients, adapter }: OracleResult = JSON.parse(stdout);
      const gradientCosine = Math.min(...Object.values(gradients).map(({ cosine }) => cosine));
      return {
        figures: { gradients, adapter },
        headline: { gradientCosine },
        targets: {
          cosine: gradientCosine >= TARGETS.cosine,
          control: Object.values(gradients).every(({ unweighted }) => (unweighted ?? 0) < TARGETS.cosine),
          norm: Object.values(gradients).every(({ normRatio }) => Math.abs(normRatio - 1) <= TARGETS.normError),
          adapter: adapter.logprobGap <= TARGETS.logprobGap && adapter.gapWithoutAdapter > 100 * TARGETS.logprobGap,
        },
      };
    }),
  );
}
