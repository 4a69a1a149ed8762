// Reads, writes and hashes safetensors files.
// The format is an 8-byte length, a JSON header of that length, and then the tensors' bytes.
import { createHash, type Hash } from "node:crypto";
import { closeSync, createReadStream, fstatSync, openSync, readFileSync, readSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { InputError } from "../../../schemas/errors.ts";
import { checkFormat, FORMAT_VERSION } from "../../../schemas/tables.ts";
import { decodeText } from "../../util/decode.ts";
import { tryParseJson } from "../../util/json.ts";
import type { ElementType, FileRegion } from "../graph/ops.ts";
import { countParameters, numel, splitFlat, type TensorSpec } from "./parameters.ts";

export interface StoredTensor extends FileRegion {
  /** Its name in the file. */
  name: string;
  dtype: string;
  shape: number[];
}

const Entry = z.object({ dtype: z.string(), shape: z.array(z.int()), data_offsets: z.tuple([z.int(), z.int()]) });
const ALIGNMENT = 64;
const ShardIndex = z.object({ weight_map: z.record(z.string(), z.string().regex(/^[\w.-]+\.safetensors$/)) });

export const ELEMENT_TYPES: Record<string, { type: ElementType; bytes: number }> = {
  F32: { type: "float32", bytes: 4 },
  F16: { type: "float16", bytes: 2 },
  BF16: { type: "bfloat16", bytes: 2 },
};

const damaged = (file: string): InputError =>
  new InputError(`${file} is cut short, or is not a safetensors file. Fetch it again.`);

function readRegion({ file, offset, length }: FileRegion, into?: Uint8Array<ArrayBuffer>): ArrayBuffer {
  const descriptor = openSync(file, "r");
  try {
    if (offset + length > fstatSync(descriptor).size) throw damaged(file);
    const bytes = into ?? new Uint8Array(length);
    // A single read must be under 2 GB.
    for (let done = 0; done < length; ) {
      done += readSync(descriptor, bytes, done, Math.min(length - done, 2 ** 30), offset + done);
    }
    return bytes.buffer;
  } finally {
    closeSync(descriptor);
  }
}

function readHeader(file: string, length: number): Record<string, z.infer<typeof Entry>> {
  const bytes = readRegion({ file, offset: 8, length });
  try {
    const { __metadata__, ...entries } = JSON.parse(Buffer.from(bytes).toString());
    checkFormat(`The checkpoint ${file}`, Number(__metadata__?.hopsmith_format ?? FORMAT_VERSION));
    return z.record(z.string(), Entry).parse(entries);
  } catch (error) {
    throw error instanceof InputError ? error : damaged(file);
  }
}

/** The names of the files that a model.safetensors.index.json lists. */
export function shardNames(indexFile: string): string[] {
  const index = ShardIndex.safeParse(tryParseJson(decodeText(indexFile, readFileSync(indexFile)))).data;
  if (!index) throw new InputError(`${indexFile} is not an index of safetensors files. Fetch the model again.`);
  return [...new Set(Object.values(index.weight_map))];
}

const shardsOf = (file: string): string[] =>
  file.endsWith(".index.json") ? shardNames(file).map((name) => join(dirname(file), name)) : [file];

/** Each file is a safetensors file, or an index of shards. */
export function indexTensors(files: readonly string[]): Map<string, StoredTensor> {
  const index = new Map<string, StoredTensor>();
  for (const file of files.flatMap(shardsOf)) {
    const length = Number(new DataView(readRegion({ file, offset: 0, length: 8 })).getBigUint64(0, true));
    const { size } = statSync(file);
    for (const [name, { dtype, shape, data_offsets }] of Object.entries(readHeader(file, length))) {
      const [start, end] = data_offsets;
      if (8 + length + end > size) throw damaged(file);
      index.set(name, { name, file, dtype, shape, offset: 8 + length + start, length: end - start });
    }
  }
  return index;
}

export function findTensor(index: Map<string, StoredTensor>, { name, shape }: TensorSpec): StoredTensor {
  const stored = index.get(name);
  if (stored?.shape.join() !== shape.join()) {
    throw new InputError(
      `The weights have no tensor ${name} of shape [${shape}]. Check that they belong with the config.json.`,
    );
  }
  const bytes = ELEMENT_TYPES[stored.dtype]?.bytes;
  if (!bytes)
    throw new InputError(`${stored.file} holds ${stored.dtype} weights. Use a model in float32, float16 or bfloat16.`);
  if (stored.length !== bytes * numel({ name, shape })) throw damaged(stored.file);
  return stored;
}

function halfToFloat(bits: number): number {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, (bits & 1023) / 1024];
  if (exponent === 31) return fraction ? Number.NaN : sign * Number.POSITIVE_INFINITY;
  return sign * (exponent ? 1 + fraction : fraction) * 2 ** (Math.max(exponent, 1) - 15);
}

/** Reads a tensor that `findTensor` has accepted, as float32. */
export function readTensor(stored: StoredTensor): Float32Array {
  const bytes = readRegion(stored);
  if (stored.dtype === "F32") return new Float32Array(bytes);
  if (stored.dtype === "F16") return new Float32Array(new Uint16Array(bytes)).map(halfToFloat);
  const widened = new Uint32Array(new Uint16Array(bytes));
  for (let index = 0; index < widened.length; index++) widened[index] <<= 16;
  return new Float32Array(widened.buffer);
}

export function readFlatTensors(file: string, specs: readonly TensorSpec[]): Float32Array {
  const index = indexTensors([file]);
  const flat = new Float32Array(countParameters(specs));
  for (const view of splitFlat(specs, flat)) {
    const stored = findTensor(index, view);
    if (stored.dtype === "F32") readRegion(stored, new Uint8Array(flat.buffer, view.data.byteOffset, stored.length));
    else view.data.set(readTensor(stored));
  }
  return flat;
}

/** Encodes the header for the data of these tensors, in this order. */
export function encodeSafetensorsHeader(specs: readonly TensorSpec[], dtype = "F32"): Buffer {
  let end = 0;
  const entries = specs.map((spec) => {
    const start = end;
    end += ELEMENT_TYPES[dtype].bytes * numel(spec);
    return [spec.name, { dtype, shape: spec.shape, data_offsets: [start, end] }];
  });
  const __metadata__ = { format: "pt", hopsmith_format: String(FORMAT_VERSION) };
  const json = JSON.stringify({ __metadata__, ...Object.fromEntries(entries) });
  const header = Buffer.alloc(Math.ceil((8 + json.length) / ALIGNMENT) * ALIGNMENT, " ");
  header.writeBigUInt64LE(BigInt(header.length - 8));
  header.write(json, 8);
  return header;
}

export const bytesOf = (data: Float32Array): Uint8Array =>
  new Uint8Array(data.buffer, data.byteOffset, data.byteLength);

export function encodeSafetensors(specs: readonly TensorSpec[], flat: Float32Array): Buffer {
  return Buffer.concat([encodeSafetensorsHeader(specs), bytesOf(flat)]);
}

/** Streams a file into a SHA-256 hash, since weights can be too large for one buffer. */
export async function hashFile(file: string, hash = createHash("sha256")): Promise<Hash> {
  for await (const bytes of createReadStream(file, { highWaterMark: 2 ** 22 })) hash.update(bytes);
  return hash;
}
