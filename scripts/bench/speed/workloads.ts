// The work that both sides do, as plain data: TRL's process reads the same steps from a file.
import { range } from "es-toolkit/math";
import { type RandomKey, randomStream } from "../../../lib/util/random.ts";

export interface GrpoWorkload {
  kind: "grpo";
  prompts: number;
  promptTokens: number;
  groupSize: number;
  turnTokens: number;
  searches: number;
  resultTokens: number;
}

interface SftWorkload {
  kind: "sft";
  rows: number;
  rowTokens: number;
  lossTokens: number;
}

export type Workload = GrpoWorkload | SftWorkload;

export const OPTIMIZER_SETTINGS = { learningRate: 1e-4, weightDecay: 0, maxGradientNorm: 1 };

const GROUPS = { kind: "grpo", prompts: 2, promptTokens: 256, groupSize: 8 } as const;

export const WORKLOADS = {
  grpoSingleTurn: { ...GROUPS, turnTokens: 32, searches: 0, resultTokens: 0 },
  grpoSearch: { ...GROUPS, turnTokens: 16, searches: 2, resultTokens: 150 },
  grpoLongReplies: { ...GROUPS, turnTokens: 256, searches: 0, resultTokens: 0 },
  sft: { kind: "sft", rows: 4, rowTokens: 512, lossTokens: 102 },
} satisfies Record<string, Workload>;

export type WorkloadName = keyof typeof WORKLOADS;

/** The same workload with fewer rows, for warm-ups and probes, since a whole TRL step takes minutes. */
export const withRows = (workload: Workload, rows: number): Workload =>
  workload.kind === "grpo" ? { ...workload, prompts: 1, groupSize: rows } : { ...workload, rows };

export const rowTokensOf = (workload: Workload): number =>
  workload.kind === "grpo"
    ? workload.promptTokens + workload.turnTokens + workload.searches * (workload.resultTokens + workload.turnTokens)
    : workload.rowTokens;

export interface PlannedRollout {
  /** For each turn, which rollout of the group supplies the tokens: this one, unless it shares another's query. */
  drawsOf: number[];
  /** What each of its searches returns. */
  results: number[][];
  reward: number;
}

export interface GrpoStep {
  kind: "grpo";
  turnTokens: number;
  groups: { prompt: number[]; rollouts: PlannedRollout[] }[];
}

export interface SftStep {
  kind: "sft";
  rows: { context: number[]; tokens: number[] }[];
}

export type WorkloadStep = GrpoStep | SftStep;

export function randomTokens(length: number, vocabulary: number, ...key: RandomKey): number[] {
  const random = randomStream("speed", ...key);
  return range(length).map(() => Math.floor(random() * vocabulary));
}

/** Steps of different runs, and the rows of one step, differ from their first token on. */
export function planStep(workload: Workload, vocabulary: number, run: number): WorkloadStep {
  const tokens = (length: number, ...key: RandomKey): number[] => randomTokens(length, vocabulary, run, ...key);
  const openings = (count: number, length: number): number[][] =>
    range(count).map((row) => [(run * count + row) % vocabulary, ...tokens(length - 1, "opening", row)]);
  if (workload.kind === "sft") {
    const { rows, rowTokens, lossTokens } = workload;
    const contexts = openings(rows, rowTokens - lossTokens);
    return {
      kind: "sft",
      rows: contexts.map((context, row) => ({ context, tokens: tokens(lossTokens, "reply", row) })),
    };
  }
  const { prompts, promptTokens, groupSize, turnTokens, searches, resultTokens } = workload;
  const planRollout = (group: number, rollout: number): PlannedRollout => {
    const sharesQuery = searches > 0 && rollout < groupSize / 2;
    const drawsOf = range(searches + 1).map((turn) => (turn === 0 && sharesQuery ? 0 : rollout));
    const results = range(searches).map((turn) => tokens(resultTokens, "result", group, turn, drawsOf[turn]));
    // In a group of even size no reward is the mean, and the advantages of a shared query do not cancel.
    return { drawsOf, results, reward: rollout };
  };
  const groups = openings(prompts, promptTokens).map((prompt, group) => ({
    prompt,
    rollouts: range(groupSize).map((rollout) => planRollout(group, rollout)),
  }));
  return { kind: "grpo", turnTokens, groups };
}
