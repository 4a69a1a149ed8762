// Exports runs through the command line, and compares their logits and tokens in peft and transformers with ours.
import { statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { range } from "es-toolkit/math";
import { stripDefaultSystemPrompt, withSystemPrompt } from "../../../lib/agent/system-prompt.ts";
import { loadPolicy } from "../../../lib/backends/policy.ts";
import type { ModelKind } from "../../../lib/deploy/export/model.ts";
import { resolveTrainedModel } from "../../../lib/deploy/export/trained-model.ts";
import { localEngine } from "../../../lib/engine/engine.ts";
import { startingWeights } from "../../../lib/engine/model/initialize.ts";
import { trainableTensors } from "../../../lib/engine/model/parameters.ts";
import { readFlatTensors } from "../../../lib/engine/model/safetensors.ts";
import type { Lake } from "../../../lib/lake/lake.ts";
import { fetchModelFiles } from "../../../lib/policy/hub/cache.ts";
import { isFolder } from "../../../lib/policy/resolve.ts";
import { buildTiny } from "../../../lib/training/tiny/tiny.ts";
import { packageFile } from "../../../lib/util/release.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import { TINY } from "../../../schemas/settings.ts";
import { type Benchmark, missedIn, type PartResult } from "../benchmark.ts";
import { TOLERANCE } from "../parity/error.ts";
import { forwardErrors, RUNTIME } from "../parity/forward.ts";
import { CONVERSATIONS } from "../parity/policy-inputs.ts";
import { hopsmith, withDefaultLake } from "../project.ts";
import { ensureVirtualEnv, readJson, runPython } from "../python.ts";
import {
  createFixtureRun,
  type FileContents,
  perturbedWeights,
  type SmallPolicyFamily,
  saveFixtureModel,
  smallPolicy,
  TEXTS,
  writeFiles,
} from "./fixtures.ts";
import { verl } from "./verl.ts";

/** Logits are compared at this many of the first conversation's last positions. */
const POSITIONS = 8;
const WEIGHTS: Record<ModelKind, string> = { adapter: "adapter_model.safetensors", model: "model.safetensors" };
/** LoRA adapts the top two of a model's three layers, all of them, or more than it has. */
const ADAPTED_LAYERS: Record<SmallPolicyFamily, number | null> = { llama: 2, qwen2: null, qwen3: 15 };

/** The conversations as a transformers user writes them: no default system prompt, and call arguments as objects. */
export const USERS_CONVERSATIONS = CONVERSATIONS.map((messages) =>
  messages.flatMap(({ role, content, tool_calls }): object[] => {
    if (role === "system")
      return stripDefaultSystemPrompt(content) ? [{ role, content: stripDefaultSystemPrompt(content) }] : [];
    const calls = tool_calls.map((call) => ({
      type: "function",
      function: { ...call, arguments: JSON.parse(call.arguments) },
    }));
    return [{ role, content, ...(calls.length > 0 && { tool_calls: calls }) }];
  }),
);

interface Comparison {
  run: string;
  kind: ModelKind;
  weightsMegabytes: number;
  /** The error of the export's logits against the checkpoint's. `errorOfBase` is against the base model's. */
  error: number;
  errorOfBase: number;
  samePrompts: boolean;
  sameTokens: boolean;
}

interface Export {
  kind: ModelKind;
  folder: string;
  base?: string;
  context: number[];
  compare(): Promise<Comparison>;
}

async function baseFolder(adapter: string): Promise<string> {
  const name = readJson<{ base_model_name_or_path: string }>(adapter, "adapter_config.json").base_model_name_or_path;
  return isFolder(name) ? name : dirname((await fetchModelFiles(name)).files["config.json"]);
}

async function exportsOf(lake: Lake, project: string, id: string): Promise<Export[]> {
  const { run, checkpoint } = await resolveTrainedModel(lake, id);
  const { model, chat } = await loadPolicy(run);
  const weights = readFlatTensors(await lake.store.localPath(checkpoint.weights), trainableTensors(model));
  const prompts = CONVERSATIONS.map((messages) => chat.prompt(withSystemPrompt(messages, run.settings.agent)));
  const tokens = prompts.map((prompt) => chat.encode(prompt));
  const [context] = tokens;
  const contexts = range(POSITIONS).map((index) => context.slice(0, context.length - POSITIONS + index + 1));
  const exports: Export[] = [];
  for (const kind of model.lora ? (["adapter", "model"] as const) : (["model"] as const)) {
    const folder = join(project, `${id}-${kind}`);
    await hopsmith(project, "export", kind, id, "--out", folder);
    async function compare(): Promise<Comparison> {
      const theirs = readJson<Record<"prompts" | "tokens", unknown>>(`${folder}.json`);
      const shape = [POSITIONS, model.config.vocabSize];
      const logits = readFlatTensors(`${folder}.safetensors`, [{ name: "logits", shape }]);
      const errorOf = async (ours: Float32Array): Promise<number> =>
        Number((await forwardErrors(model, ours, contexts, logits)).logits.toPrecision(2));
      return {
        run: id,
        kind,
        weightsMegabytes: statSync(join(folder, WEIGHTS[kind])).size / 1e6,
        error: await errorOf(weights),
        errorOfBase: await errorOf(startingWeights(model, 0)),
        samePrompts: isDeepStrictEqual(theirs.prompts, prompts),
        sameTokens: isDeepStrictEqual(theirs.tokens, tokens),
      };
    }
    exports.push({ kind, folder, context, compare, base: kind === "adapter" ? await baseFolder(folder) : undefined });
  }
  return exports;
}

async function compareExports(python: string, lake: Lake, project: string, runs: string[]): Promise<Comparison[]> {
  const exports: Export[] = [];
  for (const id of runs) exports.push(...(await exportsOf(lake, project, id)));
  const request = join(project, "request.json");
  writeFileSync(request, JSON.stringify({ exports, conversations: USERS_CONVERSATIONS, positions: POSITIONS }));
  runPython(python, [packageFile("scripts/bench/export/load.py"), request]);
  const comparisons: Comparison[] = [];
  for (const { compare } of exports) comparisons.push(await compare());
  return comparisons;
}

async function createRuns(lake: Lake, project: string, withDefault: boolean): Promise<string[]> {
  const runs: string[] = [];
  async function createRun(id: string, settings: object, tiny?: FileContents): Promise<void> {
    await saveFixtureModel(
      await createFixtureRun(lake, { id, settings: { agent: { maxTokens: 1536 }, ...settings } }, tiny),
      "grpo",
      perturbedWeights,
    );
    runs.push(id);
  }
  for (const [family, layers] of Object.entries(ADAPTED_LAYERS)) {
    const policy = await writeFiles(join(project, family), smallPolicy(family as SmallPolicyFamily));
    await createRun(family, { policy, lora: { rank: 2, alpha: 5, layers } });
  }
  const tiny = await buildTiny(TEXTS, { engine: localEngine(), runtime: RUNTIME, steps: 0 });
  await createRun(TINY, { policy: TINY, lora: { rank: 0 } }, tiny);
  if (withDefault) await createRun("default", {});
  return runs;
}

const agrees = ({ error, errorOfBase, samePrompts, sameTokens }: Comparison): boolean =>
  error <= TOLERANCE && errorOfBase > 10 * TOLERANCE && samePrompts && sameTokens;

async function models(flags: readonly string[]): Promise<PartResult> {
  const python = ensureVirtualEnv("parity");
  const exports = await withTempDir((project) =>
    withDefaultLake(project, async (lake) =>
      compareExports(python, lake, project, await createRuns(lake, project, !flags.includes("--small-only"))),
    ),
  );
  const measure = "max |ours - theirs| / max |theirs|";
  return { figures: { tolerance: TOLERANCE, measure, exports }, targets: { agree: exports.every(agrees) } };
}

const PARTS: Record<string, (flags: readonly string[]) => Promise<PartResult>> = { models, verl };

export const exportBenchmark: Benchmark = {
  summary: "Exported models in peft and transformers, against their checkpoints; `export verl` in verl's own code",
  parts: Object.keys(PARTS),
  shortcuts: { "--small-only": "the default policy" },
  async run(flags, parts) {
    const figures: Record<string, object> = {};
    const [missed, skipped]: string[][] = [[], []];
    for (const part of parts) {
      const result = await PARTS[part](flags);
      Object.assign(figures, part === "models" ? result.figures : { [part]: result.figures });
      missed.push(...missedIn(part, result.targets));
      skipped.push(...(result.skipped ?? []));
    }
    return { metTargets: missed.length === 0, missed, skipped, ...figures };
  },
};
