import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { DEVICE_TOLERANCE, stepsOn } from "../../scripts/bench/gpu/agreement.ts";
import { relativeError } from "../../scripts/bench/parity/error.ts";
import { lavapipe } from "../support/lavapipe.ts";
import { scratchFolder } from "../support/models.ts";

const driver = await lavapipe();
const folder = scratchFolder();

describe.skipIf(!driver).each(["qwen3", "qwen2_full_training"])("%s on webgpu", (model) => {
  const report = {};
  beforeAll(async () => {
    const child = fork(join(import.meta.dirname, "device-work.ts"), [model, folder], {
      execArgv: ["--import", "tsx"],
      env: { ...process.env, ...driver },
    });
    child.once("message", (message) => Object.assign(report, message));
    expect(await once(child, "close")).toEqual([0, null]);
  });

  test("every kind of step gives the CPU's figures", async () => {
    const expected = await stepsOn("cpu", "exact", model, folder);
    expect(report.result.tokens).toEqual(expected.tokens);
    expect(relativeError(report.result.gradient, expected.gradient)).toBeLessThan(1e-4);
    for (const [figure, values] of Object.entries(expected)) {
      expect(Math.max(...values.map(Math.abs)), figure).toBeGreaterThan(0);
      expect(relativeError(report.result[figure], values), figure).toBeLessThan(DEVICE_TOLERANCE);
    }
  });

  test("runs no matmul, softmax, normalization or other float arithmetic on the CPU", () => {
    const namesOf = (list) => [...new Set(list.map(({ name }) => name))];
    const onCpu = report.operators.filter(({ provider }) => provider !== "WebGpuExecutionProvider");
    expect(namesOf(onCpu.filter(({ types }) => types.includes("float")))).toEqual(["Loop"]);
    expect(namesOf(report.operators)).toEqual(
      expect.arrayContaining(["Gemm", "MatMul", "Softmax", "SimplifiedLayerNormalization"]),
    );
  });

  test("keeps the frozen weights, the KV cache and the optimizer's state on the device", () => {
    // The KV cache starts as a row of padding.
    expect(report.hostTransfers).toMatchObject({
      ...(model === "qwen3" && { frozen0: 0 }),
      cache0: 1,
      newKv0: 0,
      probabilities: 0,
      gradient: 0,
      firstMoment: 0,
      nextWeights: 0,
      nextFirstMoment: 0,
    });
  });
});
