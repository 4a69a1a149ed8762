// npm run bench -- NAME: prints one JSON object as its last line, and exits with 0 only if the benchmark passed.

import { backends } from "./backends/backends.ts";
import type { Benchmark } from "./benchmark.ts";
import { chaos } from "./chaos/chaos.ts";
import { runFromCommandLine } from "./command-line.ts";
import { corpus } from "./corpus/corpus.ts";
import { data } from "./data/data.ts";
import { endurance } from "./endurance.ts";
import { datasets } from "./export/datasets.ts";
import { exportBenchmark } from "./export/export.ts";
import { gpu } from "./gpu/pack.ts";
import { lake } from "./lake/lake.ts";
import { parity } from "./parity/parity.ts";
import { runs } from "./runs.ts";
import { speed } from "./speed/speed.ts";
import { teacher } from "./teacher/teacher.ts";
import { trackers } from "./trackers/trackers.ts";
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
  gpu,
  lake,
  parity,
  preference,
  recipe,
  runs,
  speed,
  teacher,
  trackers,
  transfer,
};

await runFromCommandLine(BENCHMARKS, process.argv.slice(2));
