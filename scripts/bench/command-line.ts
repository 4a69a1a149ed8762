import { acceptsFlags, type Benchmark, exitCodeOf, flagsOf, runBenchmark } from "./benchmark.ts";
import { thisMachine } from "./measure.ts";

/** Runs the named benchmark and prints its result, or else lists the benchmarks. */
export async function runFromCommandLine(
  benchmarks: Record<string, Benchmark>,
  [name = "", ...flags]: string[],
): Promise<void> {
  if (Object.hasOwn(benchmarks, name) && acceptsFlags(benchmarks[name], flags)) {
    const result = await runBenchmark(benchmarks[name], flags);
    if (result.skipped.length > 0) console.error(`A partial run cannot pass. Skipped: ${result.skipped.join(", ")}.`);
    const machine = { ...thisMachine(), ...result.machine };
    // This covers one invocation. A resumable benchmark reports the total time of its attempts itself.
    const wallSeconds = Math.round(process.uptime());
    console.log(JSON.stringify({ benchmark: name, ...result, machine, wallSeconds }));
    process.exitCode = exitCodeOf(result);
  } else {
    console.error("Usage: npm run bench -- NAME");
    for (const [known, benchmark] of Object.entries(benchmarks)) {
      const accepted = [...flagsOf(benchmark), ...(benchmark.counts ?? []).map((flag) => `${flag} N`)];
      accepted.push(...Object.entries(benchmark.options ?? {}).map((option) => option.join(" ")));
      const usage = [known, ...accepted.map((flag) => `[${flag}]`)].join(" ");
      console.error(`  ${usage}\n    ${benchmark.summary}`);
    }
    process.exitCode = 2;
  }
}
