// Exports the small models, loads the exports with peft and transformers, and compares their logits with the engine's.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit/math";
import { writeAdapter, writeMergedWeights } from "../../../lib/backends/local/export.ts";
import { textConfigOf } from "../../../lib/engine/model/config.ts";
import { type Lora, type Model, trainableTensors } from "../../../lib/engine/model/parameters.ts";
import { readFlatTensors } from "../../../lib/engine/model/safetensors.ts";
import { packageFile } from "../../../lib/util/release.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import { readJson, runPython } from "../python.ts";
import { relativeError } from "./error.ts";
import { treeLogits } from "./forward.ts";
import { readOracleModel } from "./small-models.ts";

const TOKENS = range(24).map((index) => (7 * index * index + 3) % 40);
const KINDS = ["adapter", "adapterOnText", "merged"] as const;

/** `layers` is how many of the top layers keep their adapters. */
async function writeCase(base: string, layers: number | null, folder: string) {
  const whole = readOracleModel(base, "lora");
  const model: Model = { ...whole, lora: { ...(whole.lora as Lora), layers } };
  const weights = join(base, "adapter.safetensors");
  const [adapter, merged] = [join(folder, "adapter"), join(folder, "merged")];
  await writeAdapter(model, weights, base, adapter);
  mkdirSync(merged);
  await writeMergedWeights(model, weights, join(merged, "model.safetensors"));
  writeFileSync(join(merged, "config.json"), JSON.stringify(textConfigOf(readJson(base, "config.json"))));
  const contexts = TOKENS.map((_, last) => TOKENS.slice(0, last + 1));
  const logits = await treeLogits(model, readFlatTensors(weights, trainableTensors(model)), contexts);
  return { request: { base, adapter, merged, tokens: TOKENS, output: join(folder, "logits.safetensors") }, logits };
}

/** Returns the errors for each of the folders that oracle.py wrote. */
export function exportParity(python: string, bases: readonly string[]): Promise<Record<string, number>[]> {
  return withTempDir(async (scratch) => {
    const cases = [];
    for (const base of bases)
      for (const layers of [null, 1]) cases.push(await writeCase(base, layers, join(scratch, String(cases.length))));
    const requests = join(scratch, "requests.json");
    writeFileSync(requests, JSON.stringify(cases.map(({ request }) => request)));
    runPython(python, ["-B", packageFile("scripts/bench/parity/export_oracle.py"), requests]);
    const errors = cases.map(({ request, logits }) => {
      const shape = [TOKENS.length, logits.length / TOKENS.length];
      const [adapter, adapterOnText, merged] = KINDS.map((name) =>
        relativeError(logits, readFlatTensors(request.output, [{ name, shape }])),
      );
      return { base: request.base, adapter, adapterOnText, merged };
    });
    return bases.map((base) => {
      const worst = (kind: (typeof KINDS)[number]): number =>
        Math.max(...errors.filter((each) => each.base === base).map((each) => each[kind]));
      return {
        adapterExport: worst("adapter"),
        adapterOnTextExport: worst("adapterOnText"),
        mergedExport: worst("merged"),
      };
    });
  });
}
