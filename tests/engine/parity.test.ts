// The fixtures come from PyTorch: npm run bench -- parity --write-fixtures
import { describe, expect, test } from "vitest";
import { packageFile } from "../../lib/util/release.ts";
import { relativeError, TOLERANCE } from "../../scripts/bench/parity/error.ts";
import { FAMILIES, METHODS, preferenceParity, smallModelParity } from "../../scripts/bench/parity/small-models.ts";

// Ten GRPO steps on one batch amplify rounding: PyTorch's own norms move by 1.3e-4 with the order of its sums.
const QWEN2_LORA_NORMS_TOLERANCE = 5e-4;

// Between them, these cover each kind of block with both methods. The benchmark runs every pair.
const ONE_METHOD = { qwen3_moe: "lora", qwen3_5: "lora", qwen3_5_moe: "full" };

describe.each(FAMILIES)("%s", (family) => {
  const methods = METHODS.filter((method) => method === (ONE_METHOD[family] ?? method));

  test.each(methods)("%s: logits, losses, gradients and ten AdamW steps agree with PyTorch", async (method) => {
    const { errors, weightsCompared, weightsLeftOut } = await smallModelParity(
      packageFile(`tests/fixtures/parity/${family}`),
      method,
    );
    expect(weightsLeftOut / weightsCompared).toBeLessThan(0.002);
    expect(Object.keys(errors)).toHaveLength(12);
    const { grpoStepNorms, ...others } = errors;
    const normsTolerance = family === "qwen2" && method === "lora" ? QWEN2_LORA_NORMS_TOLERANCE : TOLERANCE;
    expect.soft(grpoStepNorms, "grpoStepNorms").toBeLessThan(normsTolerance);
    for (const [quantity, error] of Object.entries(others)) expect.soft(error, quantity).toBeLessThan(TOLERANCE);
  });

  test.each(methods)("%s: the preference loss, its gradient and P agree, and P(a,b) + P(b,a) = 1", async (method) => {
    const { preferenceSymmetry, ...errors } = await preferenceParity(
      packageFile(`tests/fixtures/parity/${family}`),
      method,
    );
    expect(Object.keys(errors)).toHaveLength(3);
    for (const [quantity, error] of Object.entries(errors)) expect.soft(error, quantity).toBeLessThan(TOLERANCE);
    expect(preferenceSymmetry).toBeLessThan(1e-12);
  });
});

test("the relative error is infinite for a NaN or a missing value", () => {
  expect(relativeError([1, -3], [1, -4])).toBe(0.25);
  expect(relativeError([Number.NaN, 1], [1, 1])).toBe(Number.POSITIVE_INFINITY);
  expect(relativeError([1], [1, 1])).toBe(Number.POSITIVE_INFINITY);
});
