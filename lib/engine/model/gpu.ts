// Compiles a model's graph for a GPU. Frozen weights stay in 16 bits there, and on cuda may be multiplied in 16 bits too.
import { uniqBy } from "es-toolkit/array";
import { findKey } from "es-toolkit/object";
import { reachableValues } from "../graph/onnx.ts";
import { cast, type ElementType, type FileRegion, input, matmul, operator, type Value } from "../graph/ops.ts";
import {
  type CompileOptions,
  compile,
  float32Feed,
  freeVectors,
  type Program,
  type RuntimeOptions,
  releaseAll,
  type Vector,
} from "../graph/program.ts";
import { ELEMENT_TYPES, readTensor } from "./safetensors.ts";

type Frozen = Value & { node: { kind: "external"; region: FileRegion } };

const isFrozen = (value: Value): value is Frozen => value.node.kind === "external";

/** WebGPU's float16 is an optional feature, and CUDA's bfloat16 needs an Ampere card or later. */
async function multipliesIn(type: ElementType, runtime: RuntimeOptions): Promise<boolean> {
  const square = cast(input("square", [1, 1]), type);
  const probe = await compile({ product: cast(matmul(square, square), "float32") }, runtime, { quiet: true });
  const works = await probe.run({ square: float32Feed([1], [1, 1]) }).then(
    () => true,
    () => false,
  );
  await probe.release();
  return works;
}

/**
 * Rewrites each product with a widened bfloat16 matrix to narrow the other factor instead, so that it runs on tensor
 * cores. bfloat16 has float32's range, so gradients need no scaling.
 */
function narrowProducts(values: readonly Value[]): void {
  for (const { node, shape } of values) {
    if (node.kind !== "operator" || node.op !== "Gemm") continue;
    const [x, { node: widening }] = node.inputs;
    const stored = widening.kind === "operator" && widening.op === "Cast" ? widening.inputs[0] : undefined;
    if (x.type !== "float32" || stored?.type !== "bfloat16") continue;
    Object.assign(node, cast(operator("Gemm", [cast(x, "bfloat16"), stored], shape, node.attributes), "float32").node);
  }
}

/**
 * The frozen weights on a WebGPU device. A session would hold a copy of its own, so the sampler, the scorer and the
 * trainer take these buffers as inputs instead.
 */
class DeviceWeights {
  private readonly buffers = new Map<string, { buffer: Vector; uses: number }>();

  /** A buffer is valid only while the session that made it is open, so the uploaders are never released. */
  private constructor(
    private readonly narrowest: ElementType,
    private readonly uploaders: Record<string, Program<"copy", "copy">>,
  ) {}

  static async open(runtime: RuntimeOptions): Promise<DeviceWeights> {
    const uploader = (type: ElementType) =>
      compile({ copy: cast(input("tensor", [null]), type) }, runtime, { keepOnDevice: ["copy"] });
    const float32 = await uploader("float32");
    // WebGPU has no bfloat16. float16 holds each such weight exactly, but for an error under 3e-8 in the smallest.
    if (!(await multipliesIn("float16", runtime))) return new DeviceWeights("float32", { float32 });
    return new DeviceWeights("float16", { float32, float16: await uploader("float16") });
  }

  readonly typeOf = ({ type }: Value): ElementType => (type === "float32" ? type : this.narrowest);

  async borrow(value: Frozen): Promise<{ buffer: Vector; release(): void }> {
    const { file, offset, length } = value.node.region;
    const shape = value.shape as number[];
    const key = JSON.stringify([file, offset, shape]);
    if (!this.buffers.has(key)) {
      const dtype = findKey(ELEMENT_TYPES, ({ type }) => type === value.type) as string;
      const tensor = { data: readTensor({ name: key, file, offset, length, dtype, shape }), dims: shape };
      this.buffers.set(key, { buffer: (await this.uploaders[this.typeOf(value)].run({ tensor })).copy, uses: 0 });
    }
    const shared = this.buffers.get(key) as { buffer: Vector; uses: number };
    shared.uses++;
    const release = (): void => {
      if (--shared.uses === 0 && this.buffers.delete(key)) freeVectors(shared.buffer);
    };
    return { buffer: shared.buffer, release };
  }
}

let deviceWeights: DeviceWeights | undefined;

async function compileOnWebgpu<Output extends string, OnDevice extends Output>(
  outputs: Record<Output, Value>,
  runtime: RuntimeOptions,
  options?: CompileOptions<OnDevice>,
): Promise<Program<Output, OnDevice>> {
  deviceWeights ??= await DeviceWeights.open(runtime);
  const frozen = reachableValues(outputs).filter(isFrozen);
  const borrowed: Awaited<ReturnType<DeviceWeights["borrow"]>>[] = [];
  for (const value of uniqBy(frozen, ({ node }) => node)) {
    const name = `frozen${borrowed.length}`;
    borrowed.push(await deviceWeights.borrow(value));
    Object.assign(value.node, { kind: "input", name });
  }
  for (const value of frozen) value.type = deviceWeights.typeOf(value);
  const program = await compile(outputs, runtime, options);
  const buffers = Object.fromEntries(borrowed.map(({ buffer }, index) => [`frozen${index}`, buffer]));
  return {
    run: (feeds, wanted) => program.run({ ...feeds, ...buffers }, wanted),
    release: () => releaseAll(program, ...borrowed),
  };
}

/** With `fast`, cuda multiplies frozen bfloat16 weights as they are. */
export async function compileOnGpu<Output extends string, OnDevice extends Output = never>(
  outputs: Record<Output, Value>,
  runtime: RuntimeOptions,
  fast: boolean,
  options?: CompileOptions<OnDevice>,
): Promise<Program<Output, OnDevice>> {
  if (runtime.device === "webgpu") return compileOnWebgpu(outputs, runtime, options);
  if (fast && (await multipliesIn("bfloat16", runtime))) narrowProducts(reachableValues(outputs));
  return compile(outputs, runtime, options);
}
