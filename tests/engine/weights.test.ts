import { mkdirSync, readdirSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { baseTensors } from "../../lib/engine/model/parameters.ts";
import { encodeSafetensors, encodeSafetensorsHeader, readFlatTensors } from "../../lib/engine/model/safetensors.ts";
import { Sampler } from "../../lib/engine/sampling/sampler.ts";
import { Trainer } from "../../lib/engine/training/trainer.ts";
import { deleteIdleFloat32Copies } from "../../lib/util/cache.ts";
import { relativeError } from "../../scripts/bench/parity/error.ts";
import { RUNTIME, randomTokens, smallModel } from "../support/models.ts";

const { model, weights, folder } = smallModel({ model_type: "qwen2" }, { rank: 2, alpha: 4, layers: null });
const specs = baseTensors(model.config);
const context = randomTokens(20);
const batch = {
  examples: [{ completions: [{ context, tokens: randomTokens(9, "reply") }], weight: 1 }],
  objective: { kind: "sft" },
  microBatchTokens: 99,
} as const;

async function resultsWith(weightsFile: string) {
  const stored = { ...model, weightsFile };
  const [trainer, sampler] = [await Trainer.open(stored, RUNTIME), await Sampler.open(stored, RUNTIME)];
  const { gradient } = await trainer.gradient(weights, batch);
  const distribution = await (await sampler.session(weights)).distribution(context);
  await Promise.all([trainer.release(), sampler.release()]);
  return { gradient, distribution };
}

test.each([
  ["BF16", (bits: number) => bits >>> 16],
  ["F16", (bits: number) => ((bits >>> 16) & 0x8000) | Math.max(0, ((bits >>> 13) & 0x3ffff) - (112 << 10))],
])("weights in %s train and sample as their float32 values do", async (dtype, truncate) => {
  const [narrow, wide] = ["narrow", "wide"].map((name) => join(folder, `${name}-${dtype}.safetensors`));
  const bits = Uint16Array.from(new Uint32Array(readFlatTensors(model.weightsFile, specs).buffer), truncate);
  writeFileSync(narrow, Buffer.concat([encodeSafetensorsHeader(specs, dtype), new Uint8Array(bits.buffer)]));
  writeFileSync(wide, encodeSafetensors(specs, readFlatTensors(narrow, specs)));
  const [mapped, copied] = [await resultsWith(narrow), await resultsWith(wide)];
  expect(relativeError(mapped.gradient, copied.gradient)).toBeLessThan(1e-5);
  expect(relativeError(mapped.distribution, copied.distribution)).toBeLessThan(1e-5);
});

test("a float32 copy from release 0.1.0 is deleted, unless it was read lately", async () => {
  vi.stubEnv("HOPSMITH_CACHE", folder);
  onTestFinished(() => void vi.unstubAllEnvs());
  const copies = join(folder, "float32");
  mkdirSync(copies);
  for (const name of ["idle", "read"]) writeFileSync(join(copies, name), "");
  utimesSync(join(copies, "idle"), 0, 0);
  await deleteIdleFloat32Copies();
  expect(readdirSync(copies)).toEqual(["read"]);
});
