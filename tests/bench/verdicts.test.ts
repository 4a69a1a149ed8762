import { range } from "es-toolkit/math";
import { describe, expect, test } from "vitest";
import {
  type Benchmark,
  type BenchmarkResult,
  exitCodeOf,
  flagsOf,
  runBenchmark,
} from "../../scripts/bench/benchmark.ts";
import { chaos } from "../../scripts/bench/chaos/chaos.ts";
import { data } from "../../scripts/bench/data/data.ts";
import { endurance } from "../../scripts/bench/endurance.ts";
import { exportBenchmark } from "../../scripts/bench/export/export.ts";
import { lake, lakeVerdict } from "../../scripts/bench/lake/lake.ts";
import { parity } from "../../scripts/bench/parity/parity.ts";
import { missedRunTargets, runs, type WholeRun } from "../../scripts/bench/runs.ts";
import { speed } from "../../scripts/bench/speed/speed.ts";
import { compareWithLongerWins, type HeldOutPair } from "../../scripts/bench/training/preference.ts";
import { recipe } from "../../scripts/bench/training/recipe.ts";

/** The verdict of a benchmark whose measurements are replaced by `result`. */
async function verdictOf(benchmark: Benchmark, flags: string[], result: BenchmarkResult = { metTargets: true }) {
  const verdict = await runBenchmark({ ...benchmark, run: async () => result }, flags);
  return { ...verdict, exitCode: exitCodeOf(verdict) };
}

describe("a benchmark's verdict", () => {
  test("is a pass when all of it ran and met its targets", async () => {
    const pass = { passed: true, metTargets: true, skipped: [], exitCode: 0 };
    expect(await verdictOf(runs, [])).toEqual(pass);
    expect(await verdictOf(runs, flagsOf(runs))).toEqual(pass);
  });

  test("is a failure when a target was missed, in a whole run or a partial one", async () => {
    for (const flags of [[], ["--sample"]])
      expect(await verdictOf(runs, flags, { metTargets: false })).toMatchObject({ passed: false, exitCode: 1 });
  });

  test("is no pass on the time of --help alone, and names the runs that were skipped", async () => {
    const skipped = ["sample", "sample-tiny", "wiki", "wiki-tiny"];
    expect(await verdictOf(runs, ["--help-time"])).toEqual({ passed: false, metTargets: true, skipped, exitCode: 3 });
  });

  test.each(Object.entries({ chaos, data, endurance, export: exportBenchmark, parity, recipe, runs, speed }))(
    "is no pass under any flag of %s that measures less",
    async (_, benchmark) => {
      const flags = flagsOf(benchmark).filter((flag) => !["--serve", "--draw", "--write-fixtures"].includes(flag));
      expect(flags).not.toEqual([]);
      for (const flag of flags)
        expect(await verdictOf(benchmark, [flag]), flag).toMatchObject({ passed: false, exitCode: 3 });
    },
  );

  test("is no pass of the lake benchmark without MinIO", async () => {
    const fast = { firstQuerySeconds: 1, querySeconds: 1, reportSeconds: 1, reportMegabytes: 1 };
    expect(await verdictOf(lake, [], lakeVerdict(fast, fast))).toMatchObject({ passed: true });
    expect(await verdictOf(lake, [], lakeVerdict(fast, null))).toMatchObject({ passed: false, skipped: ["s3"] });
    expect(await verdictOf(lake, [], lakeVerdict(fast, { ...fast, querySeconds: 3 }))).toMatchObject({ exitCode: 1 });
  });
});

describe("a whole run", () => {
  const scored = (correct: number) => ({ n: 32, accuracy: correct / 32, toolCalls: 2 });
  const models = { base: scored(0), sft: scored(11), grpo: scored(12) };
  const good: WholeRun = {
    status: "completed",
    seconds: 419,
    peakGb: 4.4,
    stateMegabytes: 149,
    questions: 209,
    hasPreferenceModel: false,
    budget: 5,
    models,
  };

  test.each<[string, Partial<WholeRun>, string[]]>([
    ["is within every limit", {}, []],
    ["failed", { status: "failed" }, ["completed"]],
    ["has no GRPO model", { models: { ...models, grpo: undefined } }, ["completed", "accuracy"]],
    ["is slow", { seconds: 601 }, ["seconds"]],
    ["takes too much memory", { peakGb: 6.1 }, ["peakGb"]],
    ["has no measured memory", { peakGb: 0 }, ["peakGb"]],
    ["takes too much disk", { stateMegabytes: 251 }, ["stateMegabytes"]],
    ["beats the base only within chance", { models: { ...models, sft: scored(2) } }, ["accuracy"]],
    ["collapses in GRPO", { models: { ...models, grpo: scored(0) } }, ["accuracy"]],
  ])("is judged by its targets when it %s", (_, change, missed) => {
    expect(missedRunTargets("wiki", { ...good, ...change })).toEqual(missed.map((target) => `wiki.${target}`));
  });

  test("of tiny on Wikipedia need not learn, but must evaluate every model", () => {
    const untrained = { base: scored(0), sft: scored(0), grpo: scored(0) };
    expect(missedRunTargets("wiki-tiny", { ...good, models: untrained })).toEqual([]);
    expect(missedRunTargets("wiki-tiny", { ...good, models: {} })).toEqual(["wiki-tiny.completed"]);
  });
});

describe("the preference model", () => {
  const OUTCOMES = {
    bothRight: { chance: 0.9, longerWon: 1 },
    bothWrong: { chance: 0.1, longerWon: 0 },
    onlyModel: { chance: 0.9, longerWon: 0 },
    onlyRule: { chance: 0.1, longerWon: 1 },
    equalLengths: { chance: 0.9, longerWon: 0.5 },
  };
  /** Pairs with these outcomes. Consecutive pairs share a prompt. */
  function pairsWith(counts: Partial<Record<keyof typeof OUTCOMES, number>>, perPrompt = 1): HeldOutPair[] {
    return Object.entries(counts)
      .flatMap(([outcome, count]) => range(count).map(() => OUTCOMES[outcome as keyof typeof OUTCOMES]))
      .map((pair, index) => ({ ...pair, dataset: "test", promptId: String(Math.floor(index / perPrompt)) }));
  }

  test("fails if it only copies the rule, though that is far better than a coin", () => {
    const copy = compareWithLongerWins(pairsWith({ bothRight: 160, bothWrong: 40 }));
    expect(copy).toMatchObject({ metTargets: false, lead: { mean: 0 } });
  });

  test("fails if it is behind the rule, or ahead only within chance", () => {
    expect(compareWithLongerWins(pairsWith({ bothRight: 140, onlyRule: 60 })).metTargets).toBe(false);
    const ahead = compareWithLongerWins(pairsWith({ bothRight: 130, bothWrong: 25, onlyModel: 25, onlyRule: 20 }));
    expect(ahead).toMatchObject({ metTargets: false, lead: { mean: 0.025 }, wins: 25, losses: 20 });
  });

  test("passes on a paired lead that two separate intervals would not show", () => {
    const pairs = pairsWith({ bothRight: 138, bothWrong: 45, onlyModel: 15, onlyRule: 2 });
    expect(compareWithLongerWins(pairs).metTargets).toBe(true);
  });

  test("fails if its whole lead comes from a few prompts", () => {
    const counts = { onlyModel: 20, bothRight: 180 };
    expect(compareWithLongerWins(pairsWith(counts)).metTargets).toBe(true);
    const clustered = compareWithLongerWins(pairsWith(counts, 10));
    expect(clustered).toMatchObject({ metTargets: false, prompts: 20 });
    // Two of 20 prompts lead by 1: the standard error is 0.0688, and Student's t for 19 degrees is 2.09.
    expect(clustered.lead.low).toBeCloseTo(0.1 - 2.09 * 0.0688, 2);
  });

  test("fails on too few pairs or prompts, even if it wins them all", () => {
    for (const pairs of [[], pairsWith({ onlyModel: 2 }), pairsWith({ onlyModel: 50 }, 50)])
      expect(compareWithLongerWins(pairs).metTargets).toBe(false);
  });

  test("gains half a pair where the lengths are equal", () => {
    expect(compareWithLongerWins(pairsWith({ equalLengths: 4 }))).toMatchObject({ wins: 2, lead: { mean: 0.5 } });
  });
});
