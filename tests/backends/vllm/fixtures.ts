import { randomUUID } from "node:crypto";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { range } from "es-toolkit/math";
import { engineSampler } from "../../../lib/backends/local/sampler.ts";
import { drawProbeSample } from "../../../lib/backends/vllm/checks.ts";
import { type VllmTarget, withVllmSampler } from "../../../lib/backends/vllm/sampler.ts";
import { localEngine, sha256 } from "../../../lib/engine/engine.ts";
import { trainableTensors } from "../../../lib/engine/model/parameters.ts";
import { encodeSafetensors } from "../../../lib/engine/model/safetensors.ts";
import type { TokenSampler } from "../../../lib/policy/rollout.ts";
import { VllmSettings } from "../../../schemas/settings-engine.ts";
import { RUNTIME, randomTokens, smallModel } from "../../support/models.ts";
import { type Flags, startVllmServer } from "../../support/vllm-server.ts";

const small = smallModel({}, { rank: 2, alpha: 4, layers: 1 });
export const { model, folder: scratch } = small;
export const engine = localEngine();
export const policy = { model, runtime: RUNTIME, engine };

function checkpoint(scale: number) {
  const weights = small.weights.map((weight) => scale * weight);
  const [file, bytes] = [join(scratch, `${scale}.safetensors`), encodeSafetensors(trainableTensors(model), weights)];
  writeFileSync(file, bytes);
  return { file, sha256: sha256(bytes), weights };
}
export const [BLANK, EARLIER, LATER] = [0, 1, 2].map(checkpoint);

const probeSample = await drawProbeSample(engineSampler(policy, BLANK.file, "exact"), randomTokens(3, "specimen"));

export const OPTIONS = { temperature: 0.5, stopTokens: [], batch: 4 };
export const requests = (count: number, maxTokens = 6) =>
  range(count).map((key) => ({ context: randomTokens(5, "prompt"), key: [key], maxTokens }));
export const drawFour = (sampler: TokenSampler) => sampler.sample(requests(4), OPTIONS);

/** Starts a stand-in server, and returns it with a sampler's target that has an adapter folder of its own. */
export async function startServer(flags: Flags = {}, settings: Partial<VllmTarget> = {}) {
  const server = await startVllmServer(model, flags);
  const target: VllmTarget = {
    ...VllmSettings.parse({ waitSeconds: 60, tolerance: 0.01 }),
    url: server.url,
    folder: join(scratch, randomUUID()),
    model,
    policy: "small",
    probeSample,
    maxTokens: 100,
    ...settings,
  };
  return {
    server,
    target,
    sample: (weights = EARLIER) => withVllmSampler(target, weights, drawFour),
    files: () => (existsSync(target.folder) ? readdirSync(target.folder).sort() : []),
  };
}
