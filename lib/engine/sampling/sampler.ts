import type { Precision } from "../../../schemas/settings-engine.ts";
import { compile, holdsVectors, type RuntimeOptions } from "../graph/program.ts";
import { Vectors } from "../graph/vectors.ts";
import type { Model } from "../model/parameters.ts";
import { type Weights, weightsOf } from "../model/weights.ts";
import { withInt8Weights } from "./int8-weights.ts";
import { cacheTensors, type FreshName, samplingGraph } from "./sampling-graph.ts";
import { type SamplingProgram, SamplingSession } from "./session.ts";

export type { Sample, SampleOptions, SampleRequest } from "./session.ts";

/** Tokens decoded in one run of the graph. The cache is gathered once for them, and on cuda crosses the bus once. */
export const MOST_ROUNDS = 32;

/** Weights that train change at every step, and onnxruntime's GPU providers lack the integer product. */
export function usesInt8(
  model: Pick<Model, "lora">,
  { device }: Pick<RuntimeOptions, "device">,
  asked: Precision,
): boolean {
  return asked === "int8" && model.lora !== null && device === "cpu";
}

export class Sampler {
  private constructor(
    private readonly model: Model,
    private readonly program: SamplingProgram,
    private readonly vectors: Vectors,
    private readonly mostRounds: number,
  ) {}

  static async open(model: Model, runtime: RuntimeOptions, precision: Precision = "exact"): Promise<Sampler> {
    const held = cacheTensors(model.config).map((index): FreshName => `fresh${index}`);
    const load = (weights: Weights): Promise<SamplingProgram> =>
      compile(samplingGraph(model, weights, holdsVectors(runtime)), runtime, { held });
    const program = await (usesInt8(model, runtime, precision)
      ? withInt8Weights(model, runtime, load)
      : load(weightsOf(model)));
    return new Sampler(model, program, await Vectors.open(runtime), holdsVectors(runtime) ? 1 : MOST_ROUNDS);
  }

  async session(weights: Float32Array): Promise<SamplingSession> {
    return new SamplingSession(this.model.config, this.program, await this.vectors.hold(weights), this.mostRounds);
  }

  async release(): Promise<void> {
    await this.program.release();
    await this.vectors.release();
  }
}
