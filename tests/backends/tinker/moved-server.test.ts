// A run whose server is no longer the one in the settings file, or no longer answers.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { TINKER_DEFAULTS } from "../../../lib/backends/tinker/settings.ts";
import { putRecord } from "../../../lib/backends/tinker/states.ts";
import { purge } from "../../../lib/inspect/purge/purge.ts";
import { withWriteLease } from "../../../lib/lake/purge-lock.ts";
import { withResumeSettings } from "../../../lib/planning/resume.ts";
import { markPurged } from "../../../lib/runs/lifecycle.ts";
import { Run } from "../../../lib/runs/run.ts";
import { stableId } from "../../../lib/util/random.ts";
import { fixturePlan } from "../../../scripts/bench/fixture-plan.ts";
import { publishDocuments, scratchFolder, testLake } from "../../lake/fixtures.ts";
import { startTinkerServer } from "../../support/tinker-server.ts";

async function serverRun(status: "paused" | "completed") {
  const [lake, server] = [await testLake(), await startTinkerServer()];
  onTestFinished(() => server.close());
  const backend = { kind: "tinker", url: server.url, waitSeconds: 0 };
  const settings = { ...TINKER_DEFAULTS, policy: "acme/model", backend };
  const run = (await Run.create(lake, fixturePlan({ id: "first", settings, settingsFile: { hashes: [] } }))) as Run;
  await run.setStatus(status);
  return { lake, server, run };
}

test("resume takes another backend.url from --set, and not from the settings file", async () => {
  const [{ run, server }, folder, log] = [await serverRun("paused"), scratchFolder(), vi.fn()];
  const url = `${server.url}/other`;
  writeFileSync(join(folder, "hopsmith.yaml"), JSON.stringify({ backend: { url, waitSeconds: 1 } }));
  const resumed = async (...set: string[]) => (await withResumeSettings(run, { folder, log, set })).settings.backend;
  expect(await resumed()).toMatchObject({ url: server.url, waitSeconds: 1 });
  expect(log).toHaveBeenCalledWith(expect.stringContaining("--set backend.url"));
  expect(await resumed(`backend.url=${url}`)).toMatchObject({ url });
});

test("a purge ends although a server does not answer, and names what is left there", async () => {
  const { lake, server, run } = await serverRun("completed");
  await publishDocuments(lake, ["1", "2"]);
  await markPurged(run, { trainedOn: [stableId("purged", "1")], inGrpoAlone: [] });
  await putRecord(lake.store, "checkpoints/first/sft/weights.json", "tinker://model/weights/sft");
  await purge(lake, ["1"]);
  server.fault = () => 503;
  expect(await purge(lake, ["1"], { checkpoints: true })).toMatchObject({
    checkpoints: [{ run_id: "first", deleted: false }],
    failed: [{ server: server.url, states: ["tinker://model/weights/sft"], unreachable: true }],
  });
  expect(await withWriteLease(lake.store, async () => "unlocked")).toBe("unlocked");
  server.fault = () => undefined;
  expect(await purge(lake, ["1"], { checkpoints: true })).toMatchObject({
    checkpoints: [{ deleted: true }],
    failed: [],
  });
});
