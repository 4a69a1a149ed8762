// Compares the remedies for the gap between sampler and trainer, on short GRPO runs of a small mixture of experts.
// The model is pretrained on counting by random steps, and GRPO rewards one of those steps.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { chunk } from "es-toolkit/array";
import { mean, range, sum } from "es-toolkit/math";
import type { RuntimeOptions } from "../../../lib/engine/graph/program.ts";
import { readModelConfig } from "../../../lib/engine/model/config.ts";
import { randomWeights } from "../../../lib/engine/model/initialize.ts";
import { baseTensors, type Model } from "../../../lib/engine/model/parameters.ts";
import { encodeSafetensors } from "../../../lib/engine/model/safetensors.ts";
import { Sampler } from "../../../lib/engine/sampling/sampler.ts";
import type { Batch } from "../../../lib/engine/training/micro-batches.ts";
import { initOptimizerState, type OptimizerState } from "../../../lib/engine/training/optimizer.ts";
import { Trainer } from "../../../lib/engine/training/trainer.ts";
import { grpoExamples } from "../../../lib/training/grpo.ts";
import { sftExamples } from "../../../lib/training/sft.ts";
import { randomStream } from "../../../lib/util/random.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import type { Precision } from "../../../schemas/settings-engine.ts";
import type { PartResult } from "../benchmark.ts";
import { RUNTIME } from "./forward.ts";
import { openRoutingProbe } from "./routing-probe.ts";

const VOCABULARY = 32;
const CONFIG = {
  model_type: "qwen3_moe",
  vocab_size: VOCABULARY,
  hidden_size: 64,
  num_hidden_layers: 3,
  num_attention_heads: 4,
  num_key_value_heads: 2,
  num_experts: 16,
  num_experts_per_tok: 4,
  moe_intermediate_size: 32,
  norm_topk_prob: true,
};
const COUNTING_STEPS = [1, 2, 3, 5];
const REWARDED_STEP = 3;
const RUN = { seeds: 3, steps: 25, prompts: 4, groupSize: 8, promptTokens: 12, replyTokens: 12 };
const PRETRAINING_STEPS = 60;
/** Rewards are averaged over this many first and last steps. */
const WINDOW = 3;

interface Arm {
  sampler: Precision;
  trainer: Precision;
  replay: boolean;
}

const ARMS = {
  default: { sampler: "fast", trainer: "fast", replay: false },
  tokenRatio: { sampler: "fast", trainer: "exact", replay: false },
  routingReplay: { sampler: "fast", trainer: "exact", replay: true },
  bitwise: { sampler: "bitwise", trainer: "bitwise", replay: false },
} satisfies Record<string, Arm>;

type StepFigures = Record<"kl" | "expertsDiffering" | "reward" | "seconds", number>;

const update = (learningRate: number) => ({ learningRate, weightDecay: 0, maxGradientNorm: 1 });
const cpuSeconds = (): number => sum(Object.values(process.cpuUsage())) / 1e6;

function counting(length: number, random: () => number): number[] {
  let token = Math.floor(random() * VOCABULARY);
  return range(length).map(() => {
    token = (token + COUNTING_STEPS[Math.floor(random() * COUNTING_STEPS.length)]) % VOCABULARY;
    return token;
  });
}

async function pretrain(weightsFile: string): Promise<Model> {
  const model = { config: readModelConfig(CONFIG, "small"), weightsFile, lora: null };
  const [trainer, random] = [await Trainer.open(model, RUNTIME), randomStream("pretraining")];
  let state: OptimizerState = initOptimizerState(randomWeights(model, 0));
  for (const _ of range(PRETRAINING_STEPS)) {
    const rows = range(16).map(() => counting(RUN.promptTokens + RUN.replyTokens, random));
    const examples = sftExamples(rows.map(([first, ...tokens]) => [{ context: [first], tokens }]));
    ({ state } = await trainer.step(
      state,
      { examples, objective: { kind: "sft" }, microBatchTokens: 1536 },
      update(5e-3),
    ));
  }
  writeFileSync(weightsFile, encodeSafetensors(baseTensors(model.config), await trainer.vectors.toHost(state.weights)));
  await trainer.release();
  return { ...model, lora: { rank: 4, alpha: 8, layers: null } };
}

/** Returns each seed's steps. */
async function runArm(model: Model, arm: Arm): Promise<StepFigures[][]> {
  const runtime: RuntimeOptions = { ...RUNTIME, precision: arm.trainer };
  const sampler = await Sampler.open(model, runtime, arm.sampler);
  const [trainer, probe] = [await Trainer.open(model, runtime), await openRoutingProbe(model, runtime)];

  async function takeStep(state: OptimizerState, seed: number, step: number): Promise<[OptimizerState, StepFigures]> {
    const [weights, random] = [await trainer.vectors.toHost(state.weights), randomStream("prompts", seed, step)];
    const requests = range(RUN.prompts).flatMap((prompt) => {
      const context = counting(RUN.promptTokens, random);
      return range(RUN.groupSize).map((sample) => ({
        context,
        key: [seed, step, prompt, sample],
        maxTokens: RUN.replyTokens,
      }));
    });
    const start = cpuSeconds();
    const options = { temperature: 1, stopTokens: [], batch: 16, recordExperts: true };
    const samples = await (await sampler.session(weights)).sample(requests, options);
    const turns = samples.map((sample, index) => ({ context: requests[index].context, ...sample }));
    const rollouts = turns.map((turn) => {
      const before = [...turn.context.slice(-1), ...turn.tokens];
      const reward = mean(turn.tokens.map((token, at) => Number(token === (before[at] + REWARDED_STEP) % VOCABULARY)));
      return { completions: [arm.replay ? turn : { ...turn, experts: undefined }], length: turn.tokens.length, reward };
    });
    const groups = chunk(rollouts, RUN.groupSize).map((group) => {
      const baseline = mean(group.map(({ reward }) => reward));
      return group.map((rollout) => ({ ...rollout, advantage: rollout.reward - baseline }));
    });
    const batch: Batch = {
      examples: grpoExamples(groups),
      objective: { kind: "grpo", temperature: 1 },
      microBatchTokens: 1536,
    };
    const stepped = await trainer.step(state, batch, update(1e-3));
    const seconds = cpuSeconds() - start;
    const expertsDiffering = await probe.differing(weights, turns, arm.replay);
    const reward = mean(rollouts.map((rollout) => rollout.reward));
    return [stepped.state, { kl: stepped.metrics.kl ?? 0, expertsDiffering, reward, seconds }];
  }

  const runs: StepFigures[][] = [];
  for (const seed of range(RUN.seeds)) {
    let state: OptimizerState = initOptimizerState(randomWeights(model, seed));
    runs.push([]);
    for (const step of range(RUN.steps)) {
      const [next, figures] = await takeStep(state, seed, step);
      state = next;
      runs[seed].push(figures);
    }
  }
  for (const part of [sampler, trainer, probe]) await part.release();
  return runs;
}

export function consistency(): Promise<PartResult> {
  return withTempDir(async (folder) => {
    const model = await pretrain(join(folder, "model.safetensors"));
    const meanOf = (steps: StepFigures[], name: keyof StepFigures): number =>
      Number(mean(steps.map((step) => step[name])).toPrecision(3));
    const arms: Record<string, Record<"kl" | "expertsDiffering", number> & Record<string, unknown>> = {};
    for (const [name, arm] of Object.entries(ARMS)) {
      const runs = await runArm(model, arm);
      arms[name] = {
        ...arm,
        kl: meanOf(runs.flat(), "kl"),
        expertsDiffering: meanOf(runs.flat(), "expertsDiffering"),
        firstReward: meanOf(
          runs.flatMap((steps) => steps.slice(0, WINDOW)),
          "reward",
        ),
        lastRewardBySeed: runs.map((steps) => meanOf(steps.slice(-WINDOW), "reward")),
        // The first step compiles the trainer's graph.
        cpuSecondsPerStep: meanOf(runs.flat().slice(1), "seconds"),
      };
      console.error(name, JSON.stringify(arms[name]));
    }
    const { tokenRatio, routingReplay, bitwise } = arms;
    return {
      figures: { ...RUN, arms },
      targets: {
        replayUsesTheSamplersExperts: routingReplay.expertsDiffering === 0 && tokenRatio.expertsDiffering > 0,
        bitwiseRatioIsOne: bitwise.kl === 0 && bitwise.expertsDiffering === 0,
      },
    };
  });
}
