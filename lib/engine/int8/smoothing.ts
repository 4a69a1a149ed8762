// Balances the two factors of each frozen product before they are quantized, as SmoothQuant does: an input channel that
// is large in the activations is scaled down there, and up in the weights. Which channels are large is a property of the
// model, so one forward pass over random tokens finds them, and no user's text shapes what is cached.
//
// A few channels are massive, above all at the first token, which every other attends to. No balance suits those, so
// they get the multiplier 0, and are multiplied in float32.

import { range } from "es-toolkit/math";
import { uniform } from "../../util/random.ts";
import { multiply, sumOver, type Value } from "../graph/ops.ts";
import { compile, type RuntimeOptions } from "../graph/program.ts";
import { runStages } from "../model/decoder.ts";
import { countParameters, type Model, trainableTensors } from "../model/parameters.ts";
import { encodeSafetensors, readTensor, type StoredTensor } from "../model/safetensors.ts";
import { exactProduct, graphWeightsOf, outputHeadName } from "../model/weights.ts";
import { TokenNode } from "../token-tree.ts";
import { treeDecoder, treeFeeds } from "../training/tree-decoder.ts";

const TOKENS = 96;
/** A channel that the random tokens, or the weights, leave nearly idle counts as this share of the mean square. */
const FLOOR = 1e-4;
/** A massive channel has this many times the median mean square. An input has at most this many. */
const MASSIVE = { ratio: 256, channels: 16 };

/** The matrices that multiply one input. The bands of a large matrix each count as one. */
type Readers = StoredTensor[];

/** Runs the base model. Returns each input of a frozen product, as the sum of each channel's squares, with its readers. */
async function measureInputs(model: Model, runtime: RuntimeOptions): Promise<[Float32Array, Readers][]> {
  const readers = new Map<Value, Readers>();
  const weights = graphWeightsOf(model, (x, stored) => {
    readers.set(x, [...(readers.get(x) ?? []), stored]);
    return exactProduct(x, stored);
  });
  const { tokens, stages } = treeDecoder(model, weights);
  weights.project(runStages(stages, tokens), outputHeadName(model));
  const squares = [...readers.keys()].map((x, index) => [`squares${index}`, sumOver(multiply(x, x), [0])]);
  // The result is cached, so it must not depend on how many threads shared the sums.
  const program = await compile(
    Object.fromEntries(squares),
    { ...runtime, threads: 1 },
    { prepack: false, arena: false },
  );
  // A tokenizer numbers its common tokens first, so ids that are uniform in their logarithm are somewhat like text.
  const ids = range(TOKENS).map((position) => Math.floor(model.config.vocabSize ** uniform("smoothing", position)));
  const nodes = new TokenNode().extend(ids).path();
  const adapters = new Float32Array(countParameters(trainableTensors(model)));
  const sums = await program.run({ weights: adapters, ...treeFeeds(model.config, nodes, nodes) });
  await program.release();
  return [...readers.values()].map((matrices, index) => [sums[`squares${index}`], matrices]);
}

function columnSquares(readers: Readers, width: number): Float32Array {
  const sums = new Float32Array(width);
  for (const stored of readers) {
    const matrix = readTensor(stored);
    for (let start = 0; start < matrix.length; start += width)
      for (let column = 0; column < width; column++) sums[column] += matrix[start + column] ** 2;
  }
  return sums;
}

function massiveChannels(squares: Float32Array): number[] {
  const order = [...squares.keys()].sort((a, b) => squares[b] - squares[a]);
  const median = squares[order[order.length >> 1]];
  return order.slice(0, MASSIVE.channels).filter((channel) => squares[channel] > MASSIVE.ratio * median);
}

function relative(squares: Float32Array): Float32Array {
  const mean = squares.reduce((total, square) => total + square, 0) / squares.length;
  return squares.map((square) => FLOOR + (square / mean || 0));
}

/** Returns a safetensors file with a multiplier for each input channel of each frozen matrix, by the matrix's name. */
export async function measureSmoothing(model: Model, runtime: RuntimeOptions): Promise<Buffer> {
  const byName = new Map<string, Float32Array>();
  for (const [squares, readers] of await measureInputs({ ...model, valueHead: false }, runtime)) {
    const massive = massiveChannels(squares);
    for (const channel of massive) squares[channel] = 0;
    const [activations, weights] = [squares, columnSquares(readers, squares.length)].map(relative);
    // Coarse steps keep one CPU's rounding of the forward pass from giving other multipliers than another's.
    const multipliers = weights.map(
      (weight, channel) => 2 ** (Math.round(Math.log2(weight / activations[channel])) / 4),
    );
    for (const channel of massive) multipliers[channel] = 0;
    for (const { name } of readers) byName.set(name, multipliers);
  }
  const specs = [...byName].map(([name, { length }]) => ({ name, shape: [length] }));
  return encodeSafetensors(specs, Float32Array.from([...byName.values()].flatMap((multipliers) => [...multipliers])));
}
