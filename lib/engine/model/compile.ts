// Compiles a graph over a model's weights, in a precision.

import { join } from "node:path";
import type { Precision } from "../../../schemas/settings-engine.ts";
import { userCacheDirectory } from "../../util/cache.ts";
import { withTempDir } from "../../util/temp-dir.ts";
import type { Value } from "../graph/ops.ts";
import { type CompileOptions, compile, type Program, type RuntimeOptions } from "../graph/program.ts";
import { type Int8Use, Int8Weights } from "../int8/weights.ts";
import { assertBitwiseSupported } from "./config.ts";
import { compileOnGpu } from "./gpu.ts";
import type { Model } from "./parameters.ts";
import { type GraphWeights, graphWeightsOf } from "./weights.ts";

export async function compileModel<Output extends string, OnDevice extends Output = never>(
  model: Model,
  runtime: RuntimeOptions,
  precision: Precision,
  build: (weights: GraphWeights) => Record<Output, Value>,
  options?: CompileOptions<OnDevice> & { use?: Int8Use },
): Promise<Program<Output, OnDevice>> {
  if (precision === "bitwise") {
    assertBitwiseSupported(model.config, runtime.device);
    return compile(build({ ...graphWeightsOf(model), bitwise: true }), runtime, options);
  }
  if (runtime.device !== "cpu")
    return compileOnGpu(build(graphWeightsOf(model)), runtime, precision === "fast", options);
  // int8 needs frozen weights.
  if (precision === "exact" || !model.lora) return compile(build(graphWeightsOf(model)), runtime, options);
  async function withMatricesIn(folder: string): Promise<Program<Output, OnDevice>> {
    const int8 = await Int8Weights.open(model, runtime, folder);
    const outputs = build(graphWeightsOf(model, int8.productFor(options?.use ?? "sampling")));
    await int8.prepare(outputs);
    return compile(outputs, runtime, options);
  }
  const { fingerprint } = model;
  return fingerprint ? withMatricesIn(join(userCacheDirectory(), "int8", fingerprint)) : withTempDir(withMatricesIn);
}
