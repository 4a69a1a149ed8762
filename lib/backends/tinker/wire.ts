// The Tinker API's protobuf messages: training requests, their results, and samples. Arrays are little-endian bytes.
import { mapValues } from "es-toolkit/object";
import protobuf from "protobufjs";
import type { Sample } from "../../engine/sampling/sampler.ts";

export const PROTOBUF = "application/x-protobuf";

/** The fields of the SDK's `tinker_public` package that text models use. */
export const MESSAGES = protobuf.parse(`
  syntax = "proto3";
  message EncodedTextChunk { bytes tokens = 1; }
  message Chunk { EncodedTextChunk encoded_text = 1; }
  message Tensor { bytes dense = 1; int32 dtype = 3; repeated int64 shape = 4; }
  message Datum { repeated Chunk model_input = 1; map<string, Tensor> loss_fn_inputs = 2; }
  message ForwardBackwardRequest {
    string model_id = 1;
    int32 seq_id = 2;
    repeated Datum data = 3;
    string loss_fn = 4;
    map<string, double> loss_fn_config = 5;
    bool forward_only = 6;
  }
  message BatchedTensor { bytes data = 1; bytes offsets = 2; int32 dtype = 3; }
  message ArrayRecord { map<string, BatchedTensor> fields = 2; int64 num_datums = 3; }
  message ForwardBackwardOutput {
    string loss_fn_output_type = 1;
    repeated ArrayRecord loss_fn_outputs = 2;
    map<string, double> metrics = 3;
  }
  message SampledSequence { int32 stop_reason = 1; bytes tokens = 2; bytes logprobs = 3; }
  message SampleResponse { repeated SampledSequence sequences = 1; }
`).root;

export const DTYPE = { float32: 1, int64: 2, bfloat16: 4 };

/** One sequence. Each of the loss's inputs has a value for every token but the first. */
export interface Datum {
  tokens: number[];
  inputs: Record<string, number[]>;
}

export interface Pass {
  data: Datum[];
  loss: "cross_entropy" | "importance_sampling" | "cispo";
  lossConfig?: Record<string, number>;
  forwardOnly?: boolean;
}

export interface PassResult {
  /** For each datum, the log-probability of every token but the first. */
  logprobs: Float32Array[];
  metrics: Record<string, number>;
}

interface PassOutput {
  lossFnOutputs: { fields: { logprobs: { data: Uint8Array; offsets: Uint8Array; dtype: number } } }[];
  metrics: Record<string, number>;
}

export const bytesOfArray = ({ buffer }: ArrayBufferView): Uint8Array => new Uint8Array(buffer);

/** A decoded field is a view at any offset, and a typed array needs an aligned one. */
export const aligned = (bytes: Uint8Array): ArrayBuffer => new Uint8Array(bytes).buffer;

export const decodeMessage = <T>(type: string, bytes: Uint8Array): T => MESSAGES.lookupType(type).decode(bytes) as T;

export const encodeMessage = (type: string, value: object): Uint8Array =>
  MESSAGES.lookupType(type).encode(value).finish();

/** The size that the server's limit on a request counts: int32 inputs, int64 targets and float32 for the rest. */
export const datumBytes = ({ tokens, inputs }: Datum): number =>
  (tokens.length - 1) * (12 + 4 * Object.keys(inputs).length);

function datumMessage({ tokens, inputs }: Datum): object {
  const shape = [tokens.length - 1];
  const tensor = (values: ArrayBufferView, dtype: number): object => ({ dense: bytesOfArray(values), dtype, shape });
  return {
    modelInput: [{ encodedText: { tokens: bytesOfArray(Int32Array.from(tokens.slice(0, -1))) } }],
    lossFnInputs: {
      target_tokens: tensor(BigInt64Array.from(tokens.slice(1), BigInt), DTYPE.int64),
      ...mapValues(inputs, (values) => tensor(Float32Array.from(values), DTYPE.float32)),
    },
  };
}

export function encodePass(modelId: string, seqId: number, { data, loss, lossConfig, forwardOnly }: Pass): Uint8Array {
  const request = { modelId, seqId, data: data.map(datumMessage), lossFn: loss, lossFnConfig: lossConfig, forwardOnly };
  return encodeMessage("ForwardBackwardRequest", request);
}

function floatsOf(bytes: Uint8Array, dtype: number): Float32Array {
  if (dtype !== DTYPE.bfloat16) return new Float32Array(aligned(bytes));
  return new Float32Array(Uint32Array.from(new Uint16Array(aligned(bytes)), (bits) => bits << 16).buffer);
}

export function decodePassResult(bytes: Uint8Array): PassResult {
  const { lossFnOutputs, metrics } = decodeMessage<PassOutput>("ForwardBackwardOutput", bytes);
  const logprobs = lossFnOutputs.flatMap(({ fields: { logprobs: tensor } }) => {
    const edges = Array.from(new BigInt64Array(aligned(tensor.offsets)), Number);
    return edges.slice(1).map((end, index) => floatsOf(tensor.data.subarray(edges[index], end), tensor.dtype));
  });
  return { logprobs, metrics };
}

export function decodeSample(bytes: Uint8Array): Sample {
  const { sequences } = decodeMessage<{ sequences: Record<"tokens" | "logprobs", Uint8Array>[] }>(
    "SampleResponse",
    bytes,
  );
  const [{ tokens, logprobs }] = sequences;
  return { tokens: [...new Int32Array(aligned(tokens))], logProbabilities: [...new Float32Array(aligned(logprobs))] };
}
