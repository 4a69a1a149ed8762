// Runs graphs. This is the only file that loads onnxruntime.
import type { Tensor } from "onnxruntime-node";
import type { Device } from "../../../schemas/settings-engine.ts";
import { encodeModel } from "./encode.ts";
import type { Value } from "./value.ts";

export interface Feed {
  data: Float32Array | Int32Array | BigInt64Array;
  dims: readonly number[];
}

export interface Program<Output extends string> {
  run(feeds: Record<string, Feed>): Promise<Record<Output, Float32Array>>;
  release(): Promise<void>;
}

export interface RuntimeOptions {
  threads: number;
  device: Device;
  /** What the engine may use. A pass that would need more recomputes its activations. */
  memoryBytes: number;
}

export const scalarFeed = (value: number): Feed => ({ data: Float32Array.of(value), dims: [] });
export const indexFeed = (values: readonly number[], dims = [values.length]): Feed => ({
  data: Int32Array.from(values),
  dims,
});

export async function compile<Output extends string>(
  outputs: Record<Output, Value>,
  { threads }: RuntimeOptions,
): Promise<Program<Output>> {
  // onnxruntime reads this once, as it loads; hence the late import.
  process.env.ORT_DISABLE_TELEMETRY = "1";
  const ort = await import("onnxruntime-node");
  const { bytes, weightsFolder } = encodeModel(outputs);
  const session = await ort.InferenceSession.create(bytes, {
    intraOpNumThreads: threads,
    // The graphs name fused operators themselves, and rewriting thousands of nodes takes longer than it saves.
    graphOptimizationLevel: "disabled",
    // Shapes change with every run, so a memory plan would never be used twice.
    enableMemPattern: false,
    logSeverityLevel: 3,
    extra: {
      session: {
        disable_prepacking: "0",
        set_denormal_as_zero: "1",
        force_spinning_stop: "1",
        ...(weightsFolder && { model_external_initializers_file_folder_path: weightsFolder }),
      },
    },
  });
  return {
    async run(feeds) {
      const tensors: Record<string, Tensor> = {};
      for (const name of session.inputNames)
        tensors[name] = new ort.Tensor(feeds[name].data as Float32Array, feeds[name].dims);
      const results = Object.entries(await session.run(tensors));
      return Object.fromEntries(results.map(([name, { data }]) => [name, data])) as Record<Output, Float32Array>;
    },
    release: () => session.release(),
  };
}
