import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { findProgram } from "../../lib/util/conda.ts";

const BENCH = fileURLToPath(new URL("../../dist/scripts/bench/main.js", import.meta.url));
const canRun =
  process.platform === "linux" && (process.env.CI === "true" || (await findProgram("minio", "minio-server")));

test.skipIf(!canRun)("a round of seeded faults changes no row and no weight", { timeout: 600_000 }, async () => {
  const { stdout, stderr } = await new Promise<{ stdout: string; stderr: string }>((resolve) => {
    execFile(process.execPath, [BENCH, "chaos", "--short"], (_, stdout, stderr) => resolve({ stdout, stderr }));
  });
  expect(stdout, stderr).not.toBe("");
  const { faults, differing, compared, repeatedCalls, callsInFlight } = JSON.parse(stdout);
  expect(differing).toEqual([]);
  expect(Object.keys(compared.model)).toEqual(
    expect.arrayContaining(["preference", "sft", "grpo", "rows of rollouts"]),
  );
  // A late fault may find its work done.
  expect(faults).toBeGreaterThan(6);
  expect(repeatedCalls).toBeLessThanOrEqual(callsInFlight);
});
