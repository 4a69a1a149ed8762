// The Tinker back end on a stand-in server and a folder lake.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { toMerged } from "es-toolkit/object";
import { onTestFinished } from "vitest";
import type { PolicyBatch, PreferenceBatch, TrainingStep } from "../../../lib/backends/backend.ts";
import type { TokenCounts } from "../../../lib/backends/server.ts";
import { openTinker } from "../../../lib/backends/tinker/backend.ts";
import { poolOf } from "../../../lib/backends/tinker/pool.ts";
import { TINKER_DEFAULTS } from "../../../lib/backends/tinker/settings.ts";
import { openLake } from "../../../lib/lake/lake.ts";
import { ChatFormat } from "../../../lib/policy/chat-format.ts";
import { Run } from "../../../lib/runs/run.ts";
import { buildTokenizer } from "../../../lib/training/tiny/tokenizer.ts";
import { Settings } from "../../../schemas/settings.ts";
import { randomTokens } from "../../support/models.ts";
import { STAND_IN_MODEL, startTinkerServer, type TinkerServerOptions } from "../../support/tinker-server.ts";

export const DIALECTS = ["hosted", "jax", "megatron"] as const;
export const chat = new ChatFormat(buildTokenizer([]));

export async function onStandIn(
  options: TinkerServerOptions = {},
  overrides: object = {},
  onFinished = onTestFinished,
) {
  const server = await startTinkerServer(options);
  const folder = await mkdtemp(join(tmpdir(), "hopsmith-tinker-"));
  const backendSettings = { kind: "tinker", url: server.url, model: STAND_IN_MODEL, waitSeconds: 5 };
  const base = { ...TINKER_DEFAULTS, lora: { rank: 4 }, backend: backendSettings };
  const settings = Settings.parse(toMerged(base, overrides));
  const lake = await openLake({ ...settings.lake, url: join(folder, "lake") }, folder);
  onFinished(async () => {
    await poolOf(server.url).closeIdle();
    await server.close();
    await rm(folder, { recursive: true });
  });
  const metered = { prefill: 0, sampled: 0, trained: 0 };
  function count(tokens: TokenCounts): void {
    for (const kind of ["prefill", "sampled", "trained"] as const) metered[kind] += tokens[kind] ?? 0;
  }
  const open = (signal?: AbortSignal) =>
    openTinker({
      run: Run.unstored(lake, "run", settings, { signal }),
      settings,
      chat: async () => chat,
      meter: (_role, _most, work) => work(count),
    });
  return { server, backend: open(), open, metered, store: lake.store, folder };
}

export const stepOf = (batch: PolicyBatch | PreferenceBatch, learningRate = 0.02): TrainingStep => ({
  batch,
  update: { learningRate, weightDecay: 0, maxGradientNorm: null },
});

/** Examples of unequal length: one turn, two that continue each other, and two that do not. */
export function sftBatch(key: string | number = 0): PolicyBatch {
  const tokens = (length: number, name: string): number[] => randomTokens(length, key, name);
  const first = { context: tokens(5, "a"), tokens: tokens(2, "b") };
  const continued = { context: [...first.context, ...first.tokens, 7], tokens: tokens(6, "c") };
  const rewritten = { context: tokens(9, "d"), tokens: tokens(3, "e") };
  const turns = [[{ context: tokens(3, "f"), tokens: tokens(1, "g") }], [first, continued], [first, rewritten]];
  return { objective: { kind: "sft" }, examples: turns.map((completions) => ({ completions, weight: 1 / 14 })) };
}
