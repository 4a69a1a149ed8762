import { expect, onTestFinished, test, vi } from "vitest";
// The client comes from dist/, because it starts the engine's built script.
import { createEngineProcess } from "../../dist/workers/engine-client.js";
import { reachableValues } from "../../lib/engine/graph/onnx.ts";
import { graphWeightsOf } from "../../lib/engine/model/weights.ts";
import { samplingGraph } from "../../lib/engine/sampling/sampling-graph.ts";
import { lossGraph } from "../../lib/engine/training/loss.ts";
import { RUNTIME, smallModel } from "../support/models.ts";

/** Operators that onnxruntime 1.31 has CUDA kernels for at opset 21, by first input type. Check any new one. */
const CUDA_KERNELS = {
  float32: `Abs Add Cast Clip Concat CumSum Div Equal Exp Expand Gather GatherElements Gemm Greater Less LessOrEqual Log
    Mul Neg Pad ReduceMax ReduceMean ReduceSum Reshape ScatterElements Shape Sigmoid SimplifiedLayerNormalization Slice
    Softmax Split Sqrt Sub Transpose com.microsoft.FusedMatMul com.microsoft.RotaryEmbedding`,
  int32: "Expand Reshape Slice",
  int64: "Add Gather Loop Mul Reshape",
  bool: "Where",
};

const models = [smallModel(), smallModel({ model_type: "qwen2" }, { rank: 2, alpha: 4, layers: null })];

test("every operator in the graphs that cuda runs has a CUDA kernel", () => {
  const graphs = models
    .flatMap(({ model }) => [model, { ...model, valueHead: true }])
    .flatMap((model) => [lossGraph(model, "inputs"), samplingGraph(model, graphWeightsOf(model), false)]);
  const used = graphs
    .flatMap(reachableValues)
    .flatMap(({ node }) => (node.kind === "operator" ? [`${node.inputs[0].type} ${node.op}`] : []));
  const known = Object.entries(CUDA_KERNELS).flatMap(([type, names]) =>
    names.split(/\s+/).map((name) => `${type} ${name}`),
  );
  expect(new Set(used)).toEqual(new Set(known));
});

test.each([
  ["webgpu", /engine\.device is webgpu, but .*Vulkan driver/],
  ["cuda", /engine\.device is cuda, but .*(libonnxruntime_providers_cuda\.so|no NVIDIA card)/],
])("a missing %s device is named, and nothing runs in its place", async (device, message) => {
  // These hide any card that the machine has.
  vi.stubEnv("VK_ICD_FILENAMES", "/no/such/driver.json");
  vi.stubEnv("CUDA_VISIBLE_DEVICES", "");
  const engine = createEngineProcess(() => new AbortController().signal);
  onTestFinished(() => {
    engine.close();
    vi.unstubAllEnvs();
  });
  const [{ model, weightsFile, folder }] = models;
  const runtime = { ...RUNTIME, device };
  const refusal = { name: "InputError", message: expect.stringMatching(message) };
  const batch = {
    examples: [{ completions: [{ context: [1], tokens: [2] }], weight: 1 }],
    objective: { kind: "sft" },
    microBatchTokens: 8,
  };
  await expect(engine.check(runtime)).rejects.toMatchObject(refusal);
  await expect(
    engine.gradient({ model, runtime, weights: weightsFile, batch, file: `${folder}/gradient` }),
  ).rejects.toMatchObject(refusal);
  await expect(engine.check(RUNTIME)).resolves.toBeUndefined();
});
