// Compares the engine, on small models and on the default policy, with PyTorch and transformers.

import { cpSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { range } from "es-toolkit/math";
import { mapValues } from "es-toolkit/object";
import { z } from "zod";
import { startingWeights } from "../../../lib/engine/model/initialize.ts";
import type { Model } from "../../../lib/engine/model/parameters.ts";
import { readFlatTensors } from "../../../lib/engine/model/safetensors.ts";
import { fetchModelFiles } from "../../../lib/policy/hub/cache.ts";
import { chatFormatOf, modelConfigOf, weightsFileOf } from "../../../lib/policy/model-files.ts";
import { withToolListing } from "../../../lib/policy/tool-text.ts";
import { tokenizeDemonstration } from "../../../lib/policy/transcript.ts";
import { packageFile } from "../../../lib/util/release.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import { message } from "../../../schemas/messages.ts";
import { type Benchmark, missedIn, type PartResult } from "../benchmark.ts";
import { ensureVirtualEnv, readJson, runPython } from "../python.ts";
import { SMALL_CONFIGS } from "../small-configs.ts";
import { consistency } from "./consistency.ts";
import { TOLERANCE } from "./error.ts";
import { exportParity } from "./exports.ts";
import { forwardErrors } from "./forward.ts";
import { AWKWARD_TEXTS, CONVERSATIONS } from "./policy-inputs.ts";
import { FAMILIES, METHODS, preferenceParity, smallModelParity } from "./small-models.ts";

const DEFAULT_POLICY = "HuggingFaceTB/SmolLM2-135M-Instruct";
/** Logits are compared at this many of the first conversation's last positions. */
const POSITIONS = 24;
const Tokens = z.object({ conversations: z.array(z.array(z.int())), texts: z.array(z.array(z.int())) });

interface PolicyParity {
  name: string;
  sequences: number;
  /** Sequences with any token id that differs. */
  mismatches: number;
  errors: Record<string, number>;
}

/** Compares the default policy's tokens and logits with those of transformers. */
async function defaultPolicyParity(python: string, folder: string): Promise<PolicyParity> {
  const { files } = await fetchModelFiles(DEFAULT_POLICY);
  const request = {
    conversations: CONVERSATIONS,
    texts: AWKWARD_TEXTS,
    toolsSection: withToolListing("", "full").trimStart(),
    positions: POSITIONS,
  };
  writeFileSync(join(folder, "request.json"), JSON.stringify(request));
  runPython(python, [packageFile("scripts/bench/parity/policy_oracle.py"), dirname(files["config.json"]), folder]);
  const { conversations, texts } = Tokens.parse(readJson(folder, "tokens.json"));

  const chat = chatFormatOf(files);
  const turnByTurn = CONVERSATIONS.map(
    (messages) => tokenizeDemonstration(chat, [...messages, message("assistant", "")], Infinity).at(-1)?.context,
  );
  const ours = [
    ...CONVERSATIONS.map((messages) => chat.encode(chat.prompt(messages))),
    ...turnByTurn,
    ...AWKWARD_TEXTS.map((text) => chat.encode(text)),
  ];
  const theirs = [...conversations, ...conversations, ...texts];

  // A fresh adapter changes nothing, and lets the weights be mapped from their file as they are in a run.
  const model: Model = {
    config: modelConfigOf(files, DEFAULT_POLICY),
    weightsFile: weightsFileOf(files),
    lora: { rank: 2, alpha: 2, layers: 1 },
  };
  const [first] = conversations;
  const contexts = range(POSITIONS).map((index) => first.slice(0, first.length - POSITIONS + index + 1));
  const shape = [POSITIONS, model.config.vocabSize];
  const logits = readFlatTensors(join(folder, "logits.safetensors"), [{ name: "logits", shape }]);
  return {
    name: DEFAULT_POLICY,
    sequences: ours.length,
    mismatches: ours.filter((tokens, index) => !isDeepStrictEqual(tokens, theirs[index])).length,
    errors: await forwardErrors(model, startingWeights(model, 0), contexts, logits),
  };
}

const rounded = (errors: Record<string, number>): Record<string, number> =>
  mapValues(errors, (error) => Number(error.toPrecision(2)));

function againstPytorch(flags: readonly string[]): Promise<PartResult> {
  const python = ensureVirtualEnv("parity");
  return withTempDir(async (folder) => {
    runPython(python, ["-B", packageFile("scripts/bench/parity/oracle.py"), folder, JSON.stringify(SMALL_CONFIGS)]);
    // Only missing fixtures are written, so that the others go on guarding against change.
    if (flags.includes("--write-fixtures"))
      cpSync(folder, packageFile("tests/fixtures/parity"), { recursive: true, force: false });
    const exported = await exportParity(
      python,
      FAMILIES.map((family) => join(folder, family)),
    );
    const errors: Record<string, number> = {};
    const counts = { weightsCompared: 0, weightsLeftOut: 0, allWeightsError: 0 };
    for (const [index, family] of FAMILIES.entries()) {
      for (const method of METHODS) {
        const small = await smallModelParity(join(folder, family), method);
        counts.weightsCompared += small.weightsCompared;
        counts.weightsLeftOut += small.weightsLeftOut;
        counts.allWeightsError = Math.max(counts.allWeightsError, small.allWeightsError);
        const found = {
          ...small.errors,
          ...(await preferenceParity(join(folder, family), method)),
          ...(method === "lora" && exported[index]),
        };
        console.error(family, method, JSON.stringify(rounded(found)));
        for (const [name, error] of Object.entries(found)) errors[name] = Math.max(errors[name] ?? 0, error);
      }
    }
    const policy = flags.includes("--small-only") ? null : await defaultPolicyParity(python, folder);
    const worst = Math.max(...Object.values(errors), ...Object.values(policy?.errors ?? {}));
    return {
      targets: { withinTolerance: worst <= TOLERANCE, sameTokens: !policy?.mismatches },
      figures: {
        tolerance: TOLERANCE,
        measure: "max |ours - theirs| / max |theirs|, for each tensor",
        ...rounded({ worst }),
        smallModels: { families: FAMILIES, methods: METHODS, ...counts, errors: rounded(errors) },
        defaultPolicy: policy && { ...policy, errors: rounded(policy.errors) },
      },
    };
  });
}

export const parity: Benchmark = {
  summary:
    "Logits, losses, gradients, AdamW steps, exports and token ids, against PyTorch; the sampler against the trainer",
  parts: ["pytorch", "consistency"],
  shortcuts: { "--small-only": "the default policy" },
  extras: ["--write-fixtures"],
  async run(flags, parts) {
    const pytorch = parts.includes("pytorch") ? await againstPytorch(flags) : undefined;
    const gap = parts.includes("consistency") ? await consistency() : undefined;
    const missed = [...missedIn("pytorch", pytorch?.targets ?? {}), ...missedIn("consistency", gap?.targets ?? {})];
    return { metTargets: missed.length === 0, missed, ...pytorch?.figures, consistency: gap?.figures };
  },
};
