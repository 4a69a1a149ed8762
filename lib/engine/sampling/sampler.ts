// Loads the sampling graph, and runs prefill and decode in sessions that share a KV cache.

import { chunk } from "es-toolkit/array";
import { range } from "es-toolkit/math";
import type { Precision } from "../../../schemas/settings-engine.ts";
import { type RandomKey, uniform } from "../../util/random.ts";
import type { Value } from "../graph/ops.ts";
import {
  DeviceVectors,
  type Feeds,
  float32Feed,
  freeVectors,
  int32Feed,
  keepsVectorsOnDevice,
  type Program,
  type RuntimeOptions,
  releaseAll,
  scalarFeed,
  type Vector,
} from "../graph/program.ts";
import { compileModel } from "../model/compile.ts";
import type { ModelConfig } from "../model/config.ts";
import { ropeFeeds } from "../model/decoder.ts";
import { cacheSizes } from "../model/layers/layers.ts";
import type { Model } from "../model/parameters.ts";
import type { GraphWeights } from "../model/weights.ts";
import { encodeExperts, type TokenExperts } from "../routing.ts";
import { TokenNode } from "../token-tree.ts";
import { drawFromNucleus } from "./nucleus.ts";
import { type PrefixGroup, prefillBatches, prefixGroupFeeds, prefixGroupsForDecode } from "./prefix-groups.ts";
import { type NewStateName, newStateNames, segmentFeeds } from "./recurrence.ts";
import { type NewKvName, newKvNames, type SamplingOutput, samplingGraph } from "./sampling-graph.ts";
import { StateCache } from "./state-cache.ts";

export interface SampleRequest {
  context: number[];
  /** This key and a token's position seed that token's draw. */
  key: RandomKey;
  maxTokens: number;
}

export interface SampleOptions {
  /** A temperature of 0 takes the likeliest token. */
  temperature: number;
  /** Top-p, for serving. Under 1, tokens are drawn on the host, one at a time. */
  topP?: number;
  stopTokens: number[];
  /** How many sequences are decoded at once. */
  batch: number;
  /** Asks a model that has experts for each sample's `experts`. */
  recordExperts?: boolean;
}

export interface Sample {
  /** The sampled tokens, including the stop token if one was drawn. */
  tokens: number[];
  logProbabilities: number[];
  /** The experts that each token was computed with, from the context's first to the last sampled token but one. */
  experts?: TokenExperts[];
}

type SamplingProgram = Program<SamplingOutput, NewKvName | NewStateName | "probabilities">;
type RunOutputs = Awaited<ReturnType<SamplingProgram["run"]>>;

interface DecodeOptions extends Omit<SampleOptions, "batch"> {
  steps: number;
  /** One key for each token that is to be drawn. The draws follow the last `keys.length` tokens of the groups. */
  keys: readonly RandomKey[];
}

/** Tokens decoded in one run of the graph. The KV cache is gathered, and on cuda uploaded, once for all of them. */
export const MAX_DECODE_STEPS = 32;
/** This inverse temperature gives the likeliest token all the probability. */
const GREEDY_INVERSE_TEMPERATURE = 2 ** 30;
/** Rounded to float32, a quantile must stay under 1. */
const MAX_QUANTILE = 1 - 2 ** -23;
/** A run of the graph ends once this share of its sequences have stopped, and they leave the batch. */
const STOPPED_SHARE = 0.25;
const PREFILL_OPTIONS: DecodeOptions = { steps: 1, keys: [[]], temperature: 1, stopTokens: [] };

/** Holds the keys and values of each computed token once, as one row of each tensor. Row 0 is padding. */
class KvCache {
  private readonly rowOfNode = new Map<TokenNode, number>();
  private readonly rowSize: number;
  private tensors: Vector[];
  private rows = 1;

  constructor(config: ModelConfig) {
    this.rowSize = config.numKvHeads * config.headDim;
    this.tensors = newKvNames(config).map(() => new Float32Array(this.rowSize));
  }

  readonly has = (node: TokenNode): boolean => this.rowOfNode.has(node);
  readonly rowOf = (node: TokenNode): number => this.rowOfNode.get(node) as number;

  feeds(): Feeds {
    const used = (tensor: Vector): Vector =>
      tensor instanceof Float32Array ? tensor.subarray(0, this.rows * this.rowSize) : tensor;
    return Object.fromEntries(this.tensors.map((tensor, index) => [`cache${index}`, used(tensor)]));
  }

  private appended(tensor: Float32Array, added: Float32Array): Float32Array {
    const end = this.rows * this.rowSize;
    // Capacity that is never written takes no physical memory.
    const grown = end + added.length <= tensor.length ? tensor : new Float32Array(4 * (end + added.length));
    if (grown !== tensor) grown.set(tensor.subarray(0, end));
    grown.set(added, end);
    return grown;
  }

  /** Appends a run's new keys and values. `nodes` gives each row's token, or undefined for a row to ignore. */
  add(outputs: Record<NewKvName, Vector>, nodes: readonly (TokenNode | undefined)[]): void {
    this.tensors = this.tensors.map((tensor, index) => {
      const added = outputs[`newKv${index}`];
      if (added instanceof Float32Array) return this.appended(tensor as Float32Array, added);
      freeVectors(tensor);
      return added;
    });
    for (const [row, node] of nodes.entries()) if (node && !this.has(node)) this.rowOfNode.set(node, this.rows + row);
    this.rows += nodes.length;
  }

  release(): void {
    freeVectors(...this.tensors.splice(0));
  }
}

/** Samples from one set of weights. Its KV cache is shared across a group's rollouts and across tool calls. */
export class SamplingSession {
  private readonly root = new TokenNode();
  private readonly cache: KvCache;
  private readonly states?: StateCache;
  /** The experts that each token in the KV cache was computed with. */
  private readonly experts = new Map<TokenNode, TokenExperts>();

  constructor(
    private readonly sampler: Sampler,
    private readonly weights: Vector,
  ) {
    const { config, vectors } = sampler;
    this.cache = new KvCache(config);
    if (config.deltaNet) this.states = new StateCache(cacheSizes(config, "perSequence"), vectors);
  }

  private async run(
    groups: readonly PrefixGroup[],
    { steps, keys, temperature, stopTokens }: DecodeOptions,
    wanted: "draws" | "probabilities",
  ): Promise<RunOutputs> {
    const { config, program } = this.sampler;
    const nodes = groups.flat(2);
    const rows = range(nodes.length).slice(-keys.length);
    const quantile = (...key: RandomKey): number => (temperature > 0 ? Math.min(MAX_QUANTILE, uniform(...key)) : 0.5);
    const quantiles = range(steps).flatMap((step) =>
      keys.flatMap((key, index) => [0, 1].map((level) => quantile(...key, nodes[rows[index]].position + step, level))),
    );
    const positions = range(steps).flatMap((step) => nodes.map(({ position }) => position + step));
    const segments = groups.flat();
    const feeds = {
      ...this.cache.feeds(),
      ...(await this.states?.feeds(segments.map(([first]) => first.parent as TokenNode))),
      ...(config.deltaNet &&
        segmentFeeds(
          config.deltaNet,
          segments.map(({ length }) => length),
        )),
      ...prefixGroupFeeds(config, groups, steps, this.cache.rowOf),
      ...ropeFeeds(config, positions, [steps, nodes.length]),
      weights: this.weights,
      tokens: int32Feed(nodes.map(({ token }) => token)),
      rows: int32Feed(rows),
      rowNumbers: float32Feed(range(keys.length), [keys.length, 1]),
      noColumns: float32Feed([], [keys.length, 0]),
      quantiles: float32Feed(quantiles, [steps, keys.length, 2]),
      inverseTemperature: scalarFeed(temperature > 0 ? 1 / temperature : GREEDY_INVERSE_TEMPERATURE),
      stopTokens: Float32Array.of(-1, ...stopTokens),
      maxStopped: scalarFeed(STOPPED_SHARE * keys.length),
    };
    const kept = [...newKvNames(config), ...newStateNames(config), ...(config.experts ? ["experts" as const] : [])];
    const outputs = await program.run(feeds, [wanted, ...kept]);
    if (wanted === "draws" && outputs.probabilities) freeVectors(outputs.probabilities);
    return outputs;
  }

  /**
   * Caches a run's results, and returns each row's experts. `nodes` gives each row's token, or undefined for a row to
   * ignore, and `ends` each segment's last token.
   */
  private keep(
    outputs: RunOutputs,
    nodes: readonly (TokenNode | undefined)[],
    ends: readonly TokenNode[],
  ): TokenExperts[] {
    const { config } = this.sampler;
    this.cache.add(outputs, nodes);
    this.states?.add(
      newStateNames(config).map((name) => outputs[name]),
      ends,
    );
    if (!config.experts) return [];
    const width = outputs.experts.length / nodes.length;
    return nodes.map((node, row) => {
      const experts = encodeExperts(outputs.experts.subarray(row * width, (row + 1) * width));
      if (node && !this.experts.has(node)) this.experts.set(node, experts);
      return experts;
    });
  }

  /** Fills the caches for every token before these nodes. */
  private async prefill(ends: readonly TokenNode[]): Promise<void> {
    const { has } = this.states ?? this.cache;
    const missing = ends.flatMap((end) => {
      const before = end.path().slice(0, -1);
      return before.slice(before.findLastIndex(has) + 1);
    });
    for (const batch of prefillBatches(missing, (node) => this.states?.keeps(node) ?? false)) {
      const outputs = await this.run(
        batch.map((segment) => [segment]),
        PREFILL_OPTIONS,
        "draws",
      );
      this.keep(
        outputs,
        batch.flat(),
        batch.map((segment) => segment[segment.length - 1]),
      );
    }
  }

  /** One step's `draws`, from a row of probabilities for each sequence. */
  private async nucleusDraws(
    rows: Vector,
    sequences: readonly { key: RandomKey; last: TokenNode }[],
    topP: number,
  ): Promise<Float32Array> {
    const all = await this.sampler.vectors.toHost(rows);
    freeVectors(rows);
    const width = all.length / sequences.length;
    const draws = sequences.flatMap(({ key, last }, index) => {
      const probabilities = all.subarray(index * width, (index + 1) * width);
      const token = drawFromNucleus(probabilities, topP, uniform(...key, last.position));
      return [token, probabilities[token]];
    });
    return Float32Array.from(draws);
  }

  private async decode(requests: readonly SampleRequest[], options: SampleOptions): Promise<Sample[]> {
    const sequences = requests.map((request) => ({
      ...request,
      last: this.root.extend(request.context),
      sample: { tokens: [], logProbabilities: [] } as Sample,
    }));
    const tokensLeft = ({ maxTokens, sample: { tokens } }: (typeof sequences)[number]): number =>
      options.stopTokens.includes(tokens[tokens.length - 1]) ? 0 : maxTokens - tokens.length;
    const unfinished = (): typeof sequences => sequences.filter((sequence) => tokensLeft(sequence) > 0);
    await this.prefill(unfinished().map(({ last }) => last));
    if (options.recordExperts && this.sampler.config.experts) {
      for (const { last, sample } of unfinished())
        sample.experts = (last.parent as TokenNode).path().map((node) => this.experts.get(node) as TokenExperts);
    }
    const { topP = 1 } = options;
    const truncates = topP < 1 && options.temperature > 0;
    for (let active = unfinished(); active.length > 0; active = unfinished()) {
      const steps = truncates ? 1 : Math.min(this.sampler.maxDecodeSteps, ...active.map(tokensLeft));
      const lastNodes = active.map(({ last }) => last);
      const groups = prefixGroupsForDecode(this.sampler.config, lastNodes, steps);
      const keys = active.map(({ key }) => key);
      const outputs = await this.run(groups, { ...options, steps, keys }, truncates ? "probabilities" : "draws");
      const draws = truncates ? await this.nucleusDraws(outputs.probabilities, active, topP) : outputs.draws;
      const stepsRun = draws.length / (2 * active.length);
      const computed = range(stepsRun).flatMap((step) =>
        active.map((sequence, index) => {
          if (tokensLeft(sequence) === 0) return undefined;
          const { last, sample } = sequence;
          const [token, probability] = draws.subarray(2 * (index * stepsRun + step));
          sample.tokens.push(token);
          // The trainer has float32, so a longer number would keep the ratio from being exactly 1.
          sample.logProbabilities.push(Math.fround(Math.log(probability)));
          sequence.last = last.child(token);
          return last;
        }),
      );
      const experts = this.keep(
        outputs,
        computed,
        active.map(({ last }) => last.parent as TokenNode),
      );
      for (const [row, each] of experts.entries())
        if (computed[row]) active[row % active.length].sample.experts?.push(each);
    }
    return sequences.map(({ sample }) => sample);
  }

  async sample(requests: readonly SampleRequest[], options: SampleOptions): Promise<Sample[]> {
    await this.states?.expect(requests.map(({ context }) => this.root.extend(context.slice(0, -1))));
    const samples: Sample[] = [];
    for (const batch of chunk(requests, options.batch)) samples.push(...(await this.decode(batch, options)));
    return samples;
  }

  /** Returns the next token's distribution. For a preference model, it is over which response is better. */
  async distribution(context: readonly number[], temperature = 1): Promise<Float32Array> {
    const last = this.root.extend(context);
    await this.states?.expect([last.parent as TokenNode]);
    await this.prefill([last]);
    const outputs = await this.run([[[last]]], { ...PREFILL_OPTIONS, temperature }, "probabilities");
    this.keep(outputs, [last], [last]);
    const probabilities = await this.sampler.vectors.toHost(outputs.probabilities);
    freeVectors(outputs.probabilities);
    return probabilities;
  }

  release(): void {
    this.cache.release();
    this.states?.release();
    freeVectors(this.weights);
  }
}

export class Sampler {
  private constructor(
    readonly config: ModelConfig,
    readonly program: SamplingProgram,
    readonly vectors: DeviceVectors,
    readonly maxDecodeSteps: number,
  ) {}

  static async open(model: Model, runtime: RuntimeOptions, precision: Precision = "exact"): Promise<Sampler> {
    const { config } = model;
    const cacheOnDevice = keepsVectorsOnDevice(runtime);
    const keepOnDevice = ["probabilities" as const, ...newKvNames(config), ...newStateNames(config)];
    const build = (weights: GraphWeights): Record<SamplingOutput, Value> =>
      samplingGraph(model, weights, cacheOnDevice);
    const program = await compileModel(model, runtime, precision, build, { keepOnDevice });
    return new Sampler(config, program, await DeviceVectors.open(runtime), cacheOnDevice ? 1 : MAX_DECODE_STEPS);
  }

  async session(weights: Float32Array): Promise<SamplingSession> {
    return new SamplingSession(this, await this.vectors.toDevice(weights));
  }

  release(): Promise<void> {
    return releaseAll(this.program, this.vectors);
  }
}
