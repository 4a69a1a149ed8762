import { expect, test } from "vitest";
import { checkTinkerSettings } from "../../../lib/backends/tinker/settings.ts";
import { loadSettings } from "../../../lib/planning/settings.ts";
import type { TinkerServerOptions } from "../../support/tinker-server.ts";
import { DIALECTS, onStandIn } from "./harness.ts";

const settingsWith = (...set: string[]) =>
  loadSettings({ folder: ".", fileCopy: { backend: { kind: "tinker" } }, set });

test.each(DIALECTS)("the default settings pass the probes on the %s dialect, which leave nothing", async (dialect) => {
  const { sft, grpo, preference, lora } = settingsWith();
  const { server, backend, metered } = await onStandIn({ dialect }, { sft, grpo, preference, lora });
  await backend.check();
  expect([server.models.size, server.states.size]).toEqual([0, 0]);
  expect(metered).toEqual(server.tokens);
});

test("a server that holds one model, as FSDP does, passes the probes", async () => {
  const { backend } = await onStandIn({ dialect: "megatron", slots: 1, mergesAdapters: true });
  await expect(backend.check()).resolves.toBeUndefined();
});

test("a weight decay passes where the server applies it", async () => {
  const decayed = Object.fromEntries(["preference", "sft", "grpo"].map((stage) => [stage, { weightDecay: 0.01 }]));
  for (const dialect of ["hosted", "megatron"] as const) {
    const { backend } = await onStandIn({ dialect, weightDecay: 0.01 }, decayed);
    await expect(backend.check()).resolves.toBeUndefined();
  }
});

test.each<[string, TinkerServerOptions, object, RegExp]>([
  ["another model", { model: "other/model" }, {}, /Set backend\.model .*: other\/model/],
  ["a sampler that differs from the trainer", { samplerError: -0.5 }, {}, /differ by 0\.50 a token/],
  ["clipping on JAX", { dialect: "jax" }, { sft: { maxGradientNorm: 1 } }, /--set sft\.maxGradientNorm=null/],
  ["weight decay on JAX", { dialect: "jax" }, { grpo: { weightDecay: 0.1 } }, /--set grpo\.weightDecay=0/],
  ["clipping on Megatron", { dialect: "megatron" }, { grpo: { maxGradientNorm: 2 } }, /grpo\.maxGradientNorm=null/],
  ["Megatron's own weight decay", { dialect: "megatron", weightDecay: 0.01 }, {}, /weight_decay": 0 in/],
  ["one sampler for all adapters", { dialect: "megatron", mergesAdapters: true }, {}, /merge_lora": false/],
])("the probes refuse %s, with the fix", async (_, options, overrides, message) => {
  const { backend } = await onStandIn(options, overrides);
  await expect(backend.check()).rejects.toThrow(message);
});

test("every setting that no server takes is refused at once, in the stages that use it", () => {
  const settings = settingsWith("lora.alpha=8", "lora.layers=2", "grpo.temperature=0.7", "sft.shards=2");
  expect(() => checkTinkerSettings({ stages: ["grpo"], settings })).toThrow(
    "Pass --set lora.alpha=32 --set lora.layers=null --set grpo.temperature=1.",
  );
  expect(() => checkTinkerSettings({ stages: ["preference", "sft", "grpo"], settings: settingsWith() })).not.toThrow();
});
