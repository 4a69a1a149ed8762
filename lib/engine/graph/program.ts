// Compiles and runs graphs, and moves vectors to and from the device; no other file loads onnxruntime.

import type { Tensor } from "onnxruntime-node";
import { InputError } from "../../../schemas/errors.ts";
import type { Device, Precision } from "../../../schemas/settings-engine.ts";
import { encodeModel, lowerForWebgpu, reachableValues } from "./onnx.ts";
import { add, input, type Value } from "./ops.ts";

export interface Feed {
  data: Float32Array | Int32Array | BigInt64Array;
  dims: readonly number[];
}

/** Numbers that pass from one run to the next. On webgpu they are a device buffer, which must be freed. */
export type Vector = Float32Array | Tensor;
export type Feeds = Record<string, Feed | Vector>;

export interface Program<Output extends string, OnDevice extends Output = never> {
  /** Outputs that are not `wanted` may be left out, which spares their copy. */
  run(
    feeds: Feeds,
    wanted?: readonly Output[],
  ): Promise<{ [Name in Output]: Name extends OnDevice ? Vector : Float32Array }>;
  release(): Promise<void>;
}

export interface RuntimeOptions {
  threads: number;
  device: Device;
  /** The memory that the engine may use. A micro-batch that would need more recomputes its activations. */
  memoryBytes: number;
  /** The precision of training and scoring, exact unless given. A sampler has its own. */
  precision?: Precision;
}

export interface CompileOptions<OnDevice> {
  /** These outputs stay on the device, if it can hold them between runs. */
  keepOnDevice?: readonly OnDevice[];
  /** Copies frozen weights into the CPU kernel's own layout, which is faster. Otherwise they stay mapped. */
  prepack?: boolean;
  /** Reuses one run's memory for the next, which is faster, but never returns it to the system. */
  arena?: boolean;
  /** Logs no errors, for a probe that is expected to fail. */
  quiet?: boolean;
}

/** The errors that mean that a device is missing, each with its explanation. */
const MISSING_DEVICE_ERRORS: [Device, RegExp, string][] = [
  [
    "webgpu",
    /WebGPU (adapter|device)/,
    "WebGPU found no graphics adapter. On Linux it needs the Vulkan loader (libvulkan.so.1) and the card's Vulkan driver",
  ],
  [
    "cuda",
    /Failed to load shared library/,
    "onnxruntime's CUDA provider did not load. It needs libonnxruntime_providers_cuda.so, which " +
      "`node node_modules/onnxruntime-node/script/install.js` fetches, the NVIDIA driver, and CUDA 13 and cuDNN 9 on the library path",
  ],
  ["cuda", /CUDA failure (35|100)\b/, "CUDA found no NVIDIA card, or its driver is too old. Check with `nvidia-smi`"],
];

/** Only webgpu keeps vectors between runs. With cuda, onnxruntime-node copies every input and output. */
export const keepsVectorsOnDevice = ({ device }: RuntimeOptions): boolean => device === "webgpu";

export const float32Feed = (values: number[], dims: number[]): Feed => ({ data: Float32Array.from(values), dims });

export function int32Feed(values: readonly number[], dims = [values.length]): Feed {
  return { data: Int32Array.from(values), dims };
}

export function int64Feed(values: readonly number[], dims = [values.length]): Feed {
  return { data: BigInt64Array.from(values, BigInt), dims };
}

export const scalarFeed = (value: number): Feed => float32Feed([value], []);

export async function compile<Output extends string, OnDevice extends Output = never>(
  outputs: Record<Output, Value>,
  runtime: RuntimeOptions,
  { keepOnDevice = [], prepack = true, arena = true, quiet = false }: CompileOptions<OnDevice> = {},
): Promise<Program<Output, OnDevice>> {
  // onnxruntime reads this variable once, as it loads, so it is imported only afterwards.
  process.env.ORT_DISABLE_TELEMETRY = "1";
  // cuBLAS would round the factors of every float32 product to 10 bits, and onnxruntime-node has no option against it.
  process.env.NVIDIA_TF32_OVERRIDE = "0";
  const ort = await import("onnxruntime-node");
  const { device, threads } = runtime;
  if (device === "webgpu") lowerForWebgpu(reachableValues(outputs));
  const { bytes, weightsFolder } = encodeModel(outputs);
  const resident = keepsVectorsOnDevice(runtime) ? keepOnDevice : [];
  const session = await ort.InferenceSession.create(bytes, {
    executionProviders: [device],
    ...(resident.length > 0 && {
      preferredOutputLocation: Object.fromEntries(resident.map((name) => [name, "gpu-buffer" as const])),
    }),
    intraOpNumThreads: threads,
    // The graphs name fused operators themselves, and rewriting thousands of nodes takes longer than it saves.
    graphOptimizationLevel: "disabled",
    // Shapes change with every run, so a memory plan would never be used twice.
    enableMemPattern: false,
    enableCpuMemArena: arena,
    logSeverityLevel: quiet ? 4 : 3,
    extra: {
      session: {
        disable_prepacking: prepack ? "0" : "1",
        set_denormal_as_zero: "1",
        force_spinning_stop: "1",
        ...(weightsFolder && { model_external_initializers_file_folder_path: weightsFolder }),
      },
    },
  }).catch((error: Error) => {
    const cause = MISSING_DEVICE_ERRORS.find(([name, pattern]) => name === device && pattern.test(error.message))?.[2];
    throw cause ? new InputError(`engine.device is ${device}, but ${cause}. Or set engine.device=cpu.`) : error;
  });
  function tensorOf(feed: Feed | Vector): Tensor {
    if (feed instanceof Float32Array) return new ort.Tensor(feed);
    return "location" in feed ? feed : new ort.Tensor(feed.data as Float32Array, feed.dims);
  }
  return {
    async run(feeds, wanted) {
      const tensors = Object.fromEntries(session.inputNames.map((name) => [name, tensorOf(feeds[name])]));
      // With outputs on the device, onnxruntime-node misnames them unless all are asked for.
      const results = await session.run(tensors, wanted && resident.length === 0 ? wanted : session.outputNames);
      return Object.fromEntries(
        Object.entries(results).map(([name, tensor]) => [name, tensor.location === "cpu" ? tensor.data : tensor]),
      ) as never;
    },
    release: () => session.release(),
  };
}

type Releasable = { release(): unknown };

export async function releaseAll(...parts: (Releasable | undefined)[]): Promise<void> {
  for (const part of parts) await part?.release();
}

/** A cache of one entry, since loading a graph takes seconds. A cache miss releases the old entry. */
export class SingleCache<T extends Releasable> {
  private last?: { key: string; opened: T };

  holds(key: unknown): boolean {
    return this.last?.key === JSON.stringify(key);
  }

  async get(keyParts: unknown, open: () => Promise<T>): Promise<T> {
    const key = JSON.stringify(keyParts);
    if (this.last?.key !== key) {
      await this.release();
      this.last = { key, opened: await open() };
    }
    return this.last.opened;
  }

  async release(): Promise<void> {
    const stale = this.last;
    this.last = undefined;
    await stale?.opened.release();
  }
}

export function freeVectors(...vectors: readonly Vector[]): void {
  for (const vector of vectors) if (!(vector instanceof Float32Array)) vector.dispose();
}

interface VectorPrograms {
  upload: Program<"copy", "copy">;
  // onnxruntime-node's own download of a buffer aborts the process.
  download: Program<"copy">;
  sum: Program<"sum", "sum">;
}

/** Moves flat vectors to and from a device that can hold them. On other devices a vector stays a plain array. */
export class DeviceVectors {
  private constructor(private readonly programs?: VectorPrograms) {}

  static async open(runtime: RuntimeOptions): Promise<DeviceVectors> {
    if (!keepsVectorsOnDevice(runtime)) return new DeviceVectors();
    const [vector, other] = [input("vector", [null]), input("other", [null])];
    return new DeviceVectors({
      upload: await compile({ copy: vector }, runtime, { keepOnDevice: ["copy"] }),
      download: await compile({ copy: vector }, runtime),
      sum: await compile({ sum: add(vector, other) }, runtime, { keepOnDevice: ["sum"] }),
    });
  }

  async toDevice(vector: Float32Array): Promise<Vector> {
    return this.programs ? (await this.programs.upload.run({ vector })).copy : vector;
  }

  async toHost(vector: Vector): Promise<Float32Array> {
    if (vector instanceof Float32Array) return vector;
    return (await (this.programs as VectorPrograms).download.run({ vector })).copy;
  }

  /** Adds two vectors. It consumes both, so neither may be used again. */
  async sum(vector: Vector, other: Vector): Promise<Vector> {
    if (vector instanceof Float32Array && other instanceof Float32Array) {
      for (let index = 0; index < vector.length; index++) vector[index] += other[index];
      return vector;
    }
    const { sum } = await (this.programs as VectorPrograms).sum.run({ vector, other });
    freeVectors(vector, other);
    return sum;
  }

  release(): Promise<void> {
    return releaseAll(...Object.values(this.programs ?? {}));
  }
}
