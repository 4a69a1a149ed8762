import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { userCacheDirectory } from "../../lib/util/cache.ts";
import { stableId } from "../../lib/util/random.ts";
import { packageFile } from "../../lib/util/release.ts";

/** Python's output goes to stderr, which leaves stdout to the benchmark's result. */
export function runPython(interpreter: string, parameters: readonly string[]): void {
  execFileSync(interpreter, parameters, { stdio: ["ignore", process.stderr, process.stderr] });
}

export const readJson = <T>(...path: string[]): T => JSON.parse(readFileSync(join(...path), "utf8"));

/** The interpreter of a virtual environment with a folder's requirements, unless HOPSMITH_BENCH_PYTHON names another. */
export function ensureVirtualEnv(
  scripts: "corpus" | "trackers" | "export" | "parity" | "renderers" | "speed/peer",
): string {
  if (process.env.HOPSMITH_BENCH_PYTHON) return process.env.HOPSMITH_BENCH_PYTHON;
  const requirements = packageFile(`scripts/bench/${scripts}/requirements.txt`);
  const folder = join(userCacheDirectory(), `bench-python-${stableId(readFileSync(requirements, "utf8"))}`);
  const interpreter = join(folder, "bin", "python");
  const complete = join(folder, "complete");
  if (!existsSync(complete)) {
    console.error(`Installing the benchmark's Python packages into ${folder}`);
    runPython("python3", ["-m", "venv", "--clear", folder]);
    runPython(interpreter, ["-m", "pip", "install", "--quiet", "--requirement", requirements]);
    writeFileSync(complete, "");
  }
  return interpreter;
}
