// GRPO on the real server, on a task that a small random model can learn, and with its advantages shuffled.
import { chunk } from "es-toolkit/array";
import { mean, range } from "es-toolkit/math";
import type { Backend } from "../../../lib/backends/backend.ts";
import type { ChatFormat } from "../../../lib/policy/chat-format.ts";
import { grpoExamples } from "../../../lib/training/grpo.ts";
import { scoreGroup } from "../../../lib/training/reward/reward.ts";
import { seededShuffle } from "../../../lib/util/random.ts";
import type { Checkpoint } from "../../../schemas/run.ts";
import { RewardSettings } from "../../../schemas/settings-training.ts";
import type { PartResult } from "../benchmark.ts";
import { updateAt, withBackend } from "./direct.ts";
import type { SkyRl } from "./skyrl.ts";

/** A reply is one token. It is right if its id, modulo 4, is its prompt's number, so no fixed reply beats 25%. */
const PROMPTS = ["a", "b", "c", "d"];
const [STEPS, GROUP_SIZE, MEASURED_GROUP_SIZE, LEARNING_RATE] = [12, 16, 64, 4e-3];
const TARGETS = { gainPoints: 20, shuffledGainPoints: 10 };
const REWARD = RewardSettings.parse({});

async function rollouts(backend: Backend, chat: ChatFormat, checkpoint: Checkpoint, size: number, key: string) {
  const requests = PROMPTS.flatMap((prompt) =>
    range(size).map((index) => ({ context: chat.encode(`Which: ${prompt}`), key: [key, prompt, index], maxTokens: 1 })),
  );
  const samples = await backend.withSampler(checkpoint, "training", ({ sample }) =>
    sample(requests, { temperature: 1, stopTokens: [], batch: requests.length }),
  );
  const graded = samples.map((sample, index) => ({
    completions: [{ context: requests[index].context, ...sample }],
    base: sample.tokens[0] % PROMPTS.length === Math.floor(index / size) ? (1 as const) : (0 as const),
    ...{ length: 1, referenceLength: 1, preference: 1, toolCalls: 0, toolFailures: 0 },
  }));
  return chunk(graded, size);
}

export function measureGrpo(server: SkyRl): Promise<PartResult> {
  return withBackend(server, server.url, async (backend, chat) => {
    const pointsOf = async (checkpoint: Checkpoint): Promise<number> =>
      100 *
      mean((await rollouts(backend, chat, checkpoint, MEASURED_GROUP_SIZE, "measured")).flat().map(({ base }) => base));
    const base = await backend.initialize("policy", "bench");
    const before = await pointsOf(base);

    async function gainOf(shuffles: boolean): Promise<number> {
      let from = base;
      for (const step of range(STEPS)) {
        const groups = (await rollouts(backend, chat, from, GROUP_SIZE, `step ${step}`)).map((group, prompt) => {
          const { advantages } = scoreGroup({ draw: 0, rollouts: group }, REWARD);
          const used = shuffles ? seededShuffle(advantages, "control", step, prompt) : advantages;
          return group.map((rollout, index) => ({ ...rollout, advantage: used[index] }));
        });
        const batch = { objective: { kind: "grpo", temperature: 1 } as const, examples: grpoExamples(groups) };
        const steps = [{ batch, update: updateAt(LEARNING_RATE) }];
        from = (await backend.train({ role: "policy", from, steps, folder: "bench" })).checkpoint;
      }
      return (await pointsOf(from)) - before;
    }

    const [grpoGainPoints, shuffledGainPoints] = [await gainOf(false), await gainOf(true)];
    return {
      figures: { steps: STEPS, measuredRollouts: PROMPTS.length * MEASURED_GROUP_SIZE, before, shuffledGainPoints },
      headline: { grpoGainPoints },
      targets: { gain: grpoGainPoints >= TARGETS.gainPoints, control: shuffledGainPoints < TARGETS.shuffledGainPoints },
    };
  });
}
