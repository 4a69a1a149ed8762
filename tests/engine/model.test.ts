import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readModelConfig } from "../../lib/engine/model/config.ts";
import { baseTensors, splitFlat } from "../../lib/engine/model/parameters.ts";
import { encodeSafetensors, readFlatTensors } from "../../lib/engine/model/safetensors.ts";
import { InputError } from "../../schemas/errors.ts";
import { SMALL_CONFIGS } from "../../scripts/bench/small-configs.ts";
import { SMALL_CONFIG, smallModel } from "../support/models.ts";

const { model, weights, weightsFile, folder } = smallModel();
const specs = baseTensors(model.config);

function fileOf(header: string, data: Uint16Array): string {
  const file = join(folder, "written.safetensors");
  const length = new Uint8Array(BigUint64Array.of(BigInt(header.length)).buffer);
  writeFileSync(file, Buffer.concat([length, Buffer.from(header), new Uint8Array(data.buffer)]));
  return file;
}

function readBits(dtype: string, bits: number[], shape = [bits.length]): number[] {
  const header = JSON.stringify({ x: { dtype, shape, data_offsets: [0, 2 * bits.length] } });
  return [...readFlatTensors(fileOf(header, Uint16Array.from(bits)), [{ name: "x", shape }])];
}

function expectInputError(action: () => unknown, text: string) {
  expect(action).toThrow(InputError);
  expect(action).toThrow(text);
}

test("bfloat16 widens exactly", () => {
  const values = [1, -2.5, -0, 2 ** -133, 3.140625, Infinity, NaN];
  expect(readBits("BF16", [0x3f80, 0xc020, 0x8000, 0x0001, 0x4049, 0x7f80, 0x7fc0])).toEqual(values);
});

test("float16 widens exactly, subnormals included", () => {
  const values = [1, -2.5, -0, 2 ** -24, 1023 * 2 ** -24, 2 ** -14, 65504, -Infinity, NaN];
  expect(readBits("F16", [0x3c00, 0xc100, 0x8000, 0x0001, 0x03ff, 0x0400, 0x7bff, 0xfc00, 0x7e00])).toEqual(values);
});

test("an index of shards stands for the file of all their tensors", () => {
  const entries = splitFlat(specs, weights).map((tensor, index) => {
    writeFileSync(join(folder, `shard${index}.safetensors`), encodeSafetensors([tensor], tensor.data));
    return [tensor.name, `shard${index}.safetensors`];
  });
  const index = join(folder, "model.safetensors.index.json");
  writeFileSync(index, JSON.stringify({ weight_map: Object.fromEntries(entries.toReversed()) }));
  expect(readFlatTensors(index, specs)).toEqual(weights);
  writeFileSync(index, JSON.stringify({ weight_map: { x: "../outside.safetensors" } }));
  expectInputError(() => readFlatTensors(index, specs), "not an index");
});

test("truncated, integer or misshapen weights are refused with the cause", () => {
  const cut = join(folder, "cut.safetensors");
  writeFileSync(cut, readFileSync(weightsFile).subarray(0, -4));
  expectInputError(() => readFlatTensors(cut, specs), "cut short");
  expectInputError(() => readBits("I16", [1]), "I16");
  expectInputError(
    () => readFlatTensors(weightsFile, [{ name: "model.norm.weight", shape: [17] }]),
    "model.norm.weight",
  );
});

test.each(["", "not JSON", "null", '{"x": 1}'])("the header %j is refused as not safetensors", (header) => {
  expectInputError(() => readFlatTensors(fileOf(header, new Uint16Array(8)), specs), "not a safetensors file");
});

test("a tensor with fewer bytes than its shape needs is not padded with zeros", () => {
  expectInputError(() => readBits("F16", [1, 2], [3]), "not a safetensors file");
});

test.each([
  [{ model_type: "mixtral" }, "mixtral"],
  [{ model_type: "qwen3_moe" }, "num_experts"],
  [
    { model_type: "qwen3_moe", num_experts: 2, num_experts_per_tok: 3, moe_intermediate_size: 4 },
    "3 of only 2 experts",
  ],
  [{ model_type: "qwen3_5_text" }, "linear_num_key_heads"],
  [{ ...SMALL_CONFIGS.qwen3_5, quantization_config: { quant_method: "fp8" } }, "quantized"],
  [{ intermediate_size: undefined }, "intermediate_size"],
  [{ model_type: undefined }, "unnamed"],
  [{ model_type: "constructor" }, "Use a Llama, Qwen2, Qwen3 or Qwen3.5 model"],
  [{ hidden_size: undefined }, "hidden_size"],
  [{ hidden_act: "gelu" }, "gelu"],
  [{ rope_scaling: { rope_type: "yarn", factor: 4 } }, "yarn"],
  [{ rope_parameters: { rope_type: "dynamic" } }, "dynamic"],
  [{ use_sliding_window: true }, "sliding-window"],
  [{ quantization_config: { bits: 4 } }, "quantized"],
  [{ num_key_value_heads: 3 }, "key heads"],
  [{ head_dim: 7 }, "head size"],
])("a config with %j is refused", (overrides, cause) => {
  expectInputError(() => readModelConfig({ ...SMALL_CONFIG, ...overrides }, "some/model"), cause);
});

test("the older and the newer way to write position scaling mean the same", () => {
  const scaling = { rope_type: "llama3", factor: 8, original_max_position_embeddings: 64 };
  const older = readModelConfig({ ...SMALL_CONFIG, rope_theta: 500, rope_scaling: scaling }, "older");
  expect(older).toEqual(readModelConfig({ ...SMALL_CONFIG, rope_parameters: { ...scaling, rope_theta: 500 } }, "new"));
  expect(older.ropeInvFreq[3]).toBeCloseTo(500 ** -0.75 / 8, 12);
});
