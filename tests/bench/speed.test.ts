import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { TokenNode } from "../../lib/engine/token-tree.ts";
import { EngineSettings } from "../../schemas/settings-engine.ts";
import { HYBRID_CONTEXT, LONG_CONTEXT } from "../../scripts/bench/speed/memory.ts";
import { countRollouts, Learner, sampleStepRollouts, updateFlops } from "../../scripts/bench/speed/ours/learner.ts";
import { SMOLLM2_135M, writeRandomModel } from "../../scripts/bench/speed/random-model.ts";
import { assertDidTheWork, expectedCounts } from "../../scripts/bench/speed/report.ts";
import { missedTargets, targetsFor } from "../../scripts/bench/speed/targets.ts";
import {
  type GrpoStep,
  OPTIMIZER_SETTINGS,
  planStep,
  randomTokens,
  WORKLOADS,
  type Workload,
} from "../../scripts/bench/speed/workloads.ts";
import { scratchFolder } from "../support/models.ts";

const VOCABULARY = 512;
const folder = scratchFolder();
const small = {
  vocab_size: VOCABULARY,
  hidden_size: 32,
  intermediate_size: 32,
  num_hidden_layers: 2,
  num_attention_heads: 2,
  num_key_value_heads: 1,
  head_dim: 16,
};
const model = writeRandomModel({ ...SMOLLM2_135M, ...small }, folder);

const fakeGroups = (workload: Workload) =>
  sampleStepRollouts(planStep(workload, VOCABULARY, 0) as GrpoStep, async (requests) =>
    requests.map(({ context, key, maxTokens }) => ({
      tokens: randomTokens(maxTokens, VOCABULARY, ...key, context.length),
      logProbabilities: [],
    })),
  );

describe("hopsmith's side of the speed benchmark", () => {
  test.each([
    ["grpoSingleTurn", { prompt: 16 * 256, sampled: 16 * 32, result: 0, loss: 16 * 32, distinctQueries: 0 }],
    // A group has five first queries and eight second ones.
    ["grpoSearch", { prompt: 16 * 256, sampled: 16 * 48, result: 16 * 300, loss: 16 * 48, distinctQueries: 2 * 13 }],
    ["sft", { prompt: 4 * 410, sampled: 0, result: 0, loss: 4 * 102, distinctQueries: 0 }],
  ] as const)("takes a step of %s with the stated tokens", async (name, counts) => {
    const engine = EngineSettings.parse({ threads: 1 });
    const learner = new Learner({ model, engine, update: OPTIMIZER_SETTINGS, folder: join(folder, name) });
    const report = await learner.step(planStep(WORKLOADS[name], VOCABULARY, 0));
    expect(report.counts).toEqual(counts);
    assertDidTheWork("ours", WORKLOADS[name], report);
  });

  test("shares the first query and its result within half of a group, and nothing after them", async () => {
    for (const group of await fakeGroups(WORKLOADS.grpoSearch)) {
      const distinct = (turn: number) => new Set(group.map(({ completions }) => completions[turn].context.join())).size;
      expect([0, 1, 2].map(distinct)).toEqual([1, 5, 8]);
    }
  });

  test("shares no prefix between rows, or between runs", () => {
    for (const workload of Object.values(WORKLOADS)) {
      const openings = [0, 1, 2, 3]
        .map((run) => planStep(workload, VOCABULARY, run))
        .flatMap((step) =>
          step.kind === "sft" ? step.rows.map((row) => row.context) : step.groups.map((group) => group.prompt),
        );
      expect(new Set(openings.map(([first]) => first)).size).toBe(openings.length);
    }
  });

  test.each([
    [4096, LONG_CONTEXT],
    [2048, HYBRID_CONTEXT],
  ])("makes two trajectories of %i tokens that share only their prompt", async (size, workload) => {
    const [group] = await fakeGroups(workload);
    const root = new TokenNode();
    for (const { completions, length } of group) {
      const { context, tokens } = completions[completions.length - 1];
      expect(root.extend([...context, ...tokens]).path()).toHaveLength(size);
      expect(length / size).toBeCloseTo(0.2);
    }
    expect(root.descendants()).toHaveLength(2 * size - workload.promptTokens);
    expect(expectedCounts(workload)).toMatchObject(countRollouts(group));
  });
});

describe("the speed benchmark", () => {
  test("rejects a step that did not do the workload's work", () => {
    const workload = WORKLOADS.grpoSearch;
    const counts = expectedCounts(workload);
    const advantages: number[] = Array(16).fill(1);
    const report = { seconds: 1, samplingSeconds: 0, counts, advantages, gradientNorm: 1, peakBytes: 1 };
    const check = (change: object) => () => assertDidTheWork("TRL", workload, { ...report, ...change });
    expect(check({})).not.toThrow();
    expect(check({ counts: { ...counts, loss: counts.loss - 1 } })).toThrow("TRL counted");
    expect(check({ advantages: advantages.with(3, 0) })).toThrow("15 of 16");
    expect(check({ gradientNorm: Number.NaN })).toThrow("no usable gradient");
  });

  test("counts the FLOPs of shared tokens once", () => {
    const example = (first: number) => ({ weight: 1, completions: [{ context: [first, 2, 3], tokens: [4, 5] }] });
    const one = updateFlops(model, [example(0)]);
    expect(updateFlops(model, [example(0), example(0)])).toBe(one);
    expect(updateFlops(model, [example(0), example(1)])).toBe(2 * one);
  });

  test("names the targets that were missed", () => {
    const figures = { grpoSearch: 4, sft: 1.1, memoryRatio: 0.61 };
    expect(missedTargets(figures, targetsFor(false))).toEqual(["sft", "memoryRatio"]);
    expect(missedTargets(figures, targetsFor(true))).toEqual(["memoryRatio"]);
  });
});
