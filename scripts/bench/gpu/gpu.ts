// npm run bench -- gpu
import { join } from "node:path";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import { type Benchmark, missedIn, type PartResult } from "../benchmark.ts";
import { agreement } from "./agreement.ts";
import { timing } from "./timing.ts";

export const onGpu: Benchmark = {
  summary: "Every kind of step on a GPU, checked against the CPU and timed beside PyTorch",
  parts: ["agreement", "timing"],
  shortcuts: { "--short": "the full-size workloads" },
  extras: ["--cuda", "--large"],
  run: (flags, parts) =>
    withTempDir(async (folder) => {
      const device = flags.includes("--cuda") ? "cuda" : "webgpu";
      const results: Record<string, PartResult> = {};
      if (parts.includes("agreement")) results.agreement = await agreement(device, folder);
      if (parts.includes("timing")) results.timing = await timing(device, flags, join(folder, "timing"));
      const entries = Object.entries(results);
      const missed = entries.flatMap(([part, { targets }]) => missedIn(part, targets));
      return {
        metTargets: missed.length === 0,
        missed,
        skipped: entries.flatMap(([, { skipped = [] }]) => skipped),
        device,
        ...Object.fromEntries(entries.map(([part, { figures }]) => [part, figures])),
      };
    }),
};
