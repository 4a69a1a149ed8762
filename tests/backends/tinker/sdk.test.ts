import { readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { TinkerClient } from "../../../lib/backends/tinker/client.ts";
import { downloadAdapter } from "../../../lib/backends/tinker/export.ts";
import { backwardPass, forwardPass, rowsOf } from "../../../lib/backends/tinker/losses.ts";
import { RemoteModel } from "../../../lib/backends/tinker/model.ts";
import { contextLengthOf } from "../../../lib/backends/tinker/probes.ts";
import { deleteState } from "../../../lib/backends/tinker/states.ts";
import type { Pass } from "../../../lib/backends/tinker/wire.ts";
import { packageFile } from "../../../lib/util/release.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import { exchangeWith, SCENARIO } from "./sdk-scenario.ts";

/** The same calls as scripts/bench/backends/sdk_cycle.py makes. */
async function cycle(url: string): Promise<object> {
  const { model: spec, update, sample: request } = SCENARIO;
  const client = await TinkerClient.connect({ url, apiKeyEnv: "STAND_IN_KEY", timeoutSeconds: 60, waitSeconds: 0 });
  await contextLengthOf(client, spec.baseModel);
  const rows = SCENARIO.rows.flatMap((row) => rowsOf([{ context: row.slice(0, 3), tokens: row.slice(3) }]));
  const each = (value: number): number[][] => rows.map(({ positions }) => positions.map(() => value));
  const logprobs: number[][][] = [];
  async function run(model: RemoteModel, pass: Pass): Promise<void> {
    logprobs.push((await model.pass(pass)).logprobs.map((row) => [...row]));
  }

  const first = await RemoteModel.open(client, spec);
  await run(first, backwardPass(rows, { weights: each(0.25) }, false));
  await first.step(update);
  const path = await first.saveState("state");
  await first.close();

  const second = await RemoteModel.open(client, { ...spec, state: { path, optimizer: true } });
  await run(second, backwardPass(rows, { weights: each(-0.5), sampled: each(-2) }, false));
  await second.step(update);
  await run(second, forwardPass(rows));
  const sample = await (await second.openSampler())({ ...request, key: ["sdk"] }, request);
  await second.saveForExport("adapter");
  const exported = second.pathOf("external_weights", "adapter");
  await withTempDir((folder) => downloadAdapter(client, exported, folder, { name: "base" }));
  await deleteState(client, path);
  await second.close();
  return { logprobs, sample };
}

test("the client sends what the official SDK sent to the same stand-in, and reads the same results", async () => {
  vi.stubEnv("STAND_IN_KEY", SCENARIO.key);
  const recorded = JSON.parse(readFileSync(packageFile("tests/fixtures/tinker/sdk-exchange.json"), "utf8"));
  expect(await exchangeWith(cycle)).toEqual(recorded);
});
