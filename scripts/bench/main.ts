// npm run bench -- NAME: prints one JSON object as its last line, and exits with 0 only if the benchmark passed.
import { backends } from "./backends/backends.ts";
import { acceptsFlags, type Benchmark, exitCodeOf, flagsOf, runBenchmark } from "./benchmark.ts";
import { chaos } from "./chaos/chaos.ts";
import { corpus } from "./corpus/corpus.ts";
import { data } from "./data/data.ts";
import { endurance } from "./endurance.ts";
import { datasets } from "./export/datasets.ts";
import { exportBenchmark } from "./export/export.ts";
import { lake } from "./lake/lake.ts";
import { thisMachine } from "./measure.ts";
import { parity } from "./parity/parity.ts";
import { runs } from "./runs.ts";
import { speed } from "./speed/speed.ts";
import { teacher } from "./teacher/teacher.ts";
import { preference } from "./training/preference.ts";
import { recipe } from "./training/recipe.ts";
import { transfer } from "./training/transfer.ts";

const BENCHMARKS: Record<string, Benchmark> = {
  backends,
  chaos,
  corpus,
  data,
  datasets,
  endurance,
  export: exportBenchmark,
  lake,
  parity,
  preference,
  recipe,
  runs,
  speed,
  teacher,
  transfer,
};

const [name = "", ...flags] = process.argv.slice(2);
if (Object.hasOwn(BENCHMARKS, name) && acceptsFlags(BENCHMARKS[name], flags)) {
  const result = await runBenchmark(BENCHMARKS[name], flags);
  if (result.skipped.length > 0) console.error(`A partial run cannot pass. Skipped: ${result.skipped.join(", ")}.`);
  const machine = { ...thisMachine(), ...result.machine };
  // This covers one invocation. A resumable benchmark reports the total time of its attempts itself.
  const wallSeconds = Math.round(process.uptime());
  console.log(JSON.stringify({ benchmark: name, ...result, machine, wallSeconds }));
  process.exitCode = exitCodeOf(result);
} else {
  console.error("Usage: npm run bench -- NAME");
  for (const [known, benchmark] of Object.entries(BENCHMARKS)) {
    const accepted = [...flagsOf(benchmark), ...(benchmark.counts ?? []).map((flag) => `${flag} N`)];
    accepted.push(...Object.entries(benchmark.options ?? {}).map((option) => option.join(" ")));
    const usage = [known, ...accepted.map((flag) => `[${flag}]`)].join(" ");
    console.error(`  ${usage}\n    ${benchmark.summary}`);
  }
  process.exitCode = 2;
}
