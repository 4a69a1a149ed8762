// Encodes TensorBoard's event files: TFRecords that each hold an `Event` message (tensorboard/compat/proto/event.proto).
import type { Scalar } from "./scalars.ts";

const CRC32C_TABLE = Uint32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  return crc;
});

function littleEndian(size: number, write: (view: DataView) => void): Buffer {
  const view = new DataView(new ArrayBuffer(size));
  write(view);
  return Buffer.from(view.buffer);
}

function maskedCrc(bytes: Uint8Array): Buffer {
  const crc = ~bytes.reduce((sum, byte) => CRC32C_TABLE[(sum ^ byte) & 0xff] ^ (sum >>> 8), ~0);
  return littleEndian(4, (view) => view.setUint32(0, ((crc >>> 15) | (crc << 17)) + 0xa282ead8, true));
}

function record(data: Buffer): Buffer {
  const length = littleEndian(8, (view) => view.setBigUint64(0, BigInt(data.length), true));
  return Buffer.concat([length, maskedCrc(length), data, maskedCrc(data)]);
}

const varint = (value: number): number[] =>
  value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];

/** Protocol Buffers' fields, each a key of its number and wire type, and then its value. */
const field = {
  int: (number: number, value: number): Buffer => Buffer.from([number << 3, ...varint(value)]),
  double: (number: number, value: number): Buffer =>
    Buffer.from([(number << 3) | 1, ...littleEndian(8, (view) => view.setFloat64(0, value, true))]),
  float: (number: number, value: number): Buffer =>
    Buffer.from([(number << 3) | 5, ...littleEndian(4, (view) => view.setFloat32(0, value, true))]),
  bytes(number: number, ...pieces: Buffer[]): Buffer {
    const value = Buffer.concat(pieces);
    return Buffer.from([(number << 3) | 2, ...varint(value.length), ...value]);
  },
};

const EVENT = { wallTime: 1, step: 2, fileVersion: 3, summary: 5 };
const SUMMARY = { value: 1 };
const VALUE = { tag: 1, simpleValue: 2 };

const event = (time: number, ...fields: Buffer[]): Buffer =>
  record(Buffer.concat([field.double(EVENT.wallTime, time / 1000), ...fields]));

/** In a file of version 2, a step that is lower than the last, as a new stage's is, discards nothing. */
export const fileHeader = (time: number): Buffer =>
  event(time, field.bytes(EVENT.fileVersion, Buffer.from("brain.Event:2")));

export function scalarEvent({ tag, step, value, time }: Scalar): Buffer {
  const tagged = field.bytes(
    SUMMARY.value,
    field.bytes(VALUE.tag, Buffer.from(tag)),
    field.float(VALUE.simpleValue, value),
  );
  return event(time, field.int(EVENT.step, step), field.bytes(EVENT.summary, tagged));
}
