import { join } from "node:path";
import { packageFile } from "../../../lib/util/release.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import type { Benchmark } from "../benchmark.ts";
import { hopsmith } from "../project.ts";
import { ensureVirtualEnv, readJson, runPython } from "../python.ts";

const SHORT = ["tiny.pretrainSteps=10", "grpo.enabled=false", "preference.pairs=[rules]", "preference.examples=8"];

interface TrainerResults {
  trainers: Record<string, { rows: number; kept: number; moved: boolean }>;
  rewardSawAnswers: boolean;
}

export const datasets: Benchmark = {
  summary: "One step of TRL's SFT, DPO, reward and GRPO trainers on `export trl`",
  run: () =>
    withTempDir(async (project) => {
      const python = ensureVirtualEnv("speed/peer");
      await hopsmith(project, "train", "--policy", "tiny", "--limit", "80", ...SHORT.flatMap((set) => ["--set", set]));
      for (const kind of ["model", "trl"]) await hopsmith(project, "export", kind, "--out", kind);
      const paths = ["model", "trl", "found.json"].map((name) => join(project, name));
      Object.assign(process.env, { HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1" });
      runPython(python, [packageFile("scripts/bench/export/train.py"), ...paths]);
      const found = readJson<TrainerResults>(paths[2]);
      const stepped = Object.values(found.trainers).every(({ rows, kept, moved }) => moved && kept === rows);
      return { metTargets: stepped && found.rewardSawAnswers, ...found };
    }),
};
