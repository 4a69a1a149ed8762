import { range } from "es-toolkit/math";
import { describe, expect, test, vi } from "vitest";
import { reuseMarkerKey } from "../../lib/lake/layout.ts";
import { message } from "../../schemas/messages.ts";
import { FORMAT_VERSION } from "../../schemas/tables.ts";
import { backends, document, minioForFile, publishDocuments, question, refusal, testLake } from "./fixtures.ts";

describe("parts", () => {
  test("give back what was written", async () => {
    const lake = await testLake();
    const odd = `'); DROP TABLE part; -- "\\ \0 \n 東京 🙂`;
    const hop = { entity: odd, statement: "", quote: "007", document_id: "1" };
    const questions = [question("a"), question("b", { aliases: [odd, ""], hops: 2 ** 40, chain: [hop, hop] })];
    expect(await lake.readParts("questions", [await lake.writePart("questions", questions)])).toEqual(questions);
    const messages = [message("user", odd), message("assistant", "", [{ name: "search_web", arguments: "{" }])];
    const prompts = [{ id: "p", dataset: "chat", messages, reference: null }];
    expect(await lake.readParts("prompts", [await lake.writePart("prompts", prompts)])).toEqual(prompts);
    const call = { id: "c", run_id: "r", role: "judge", model: "m", input_tokens: 0, output_tokens: 1 };
    const calls = [
      {
        ...call,
        trained_tokens: 2,
        cost_usd: 0.1 + 0.2,
        cached: false,
        outcome: "answered" as const,
        estimated: false,
        created_at: "2026-01-02T03:04:05.000Z",
      },
    ];
    expect(await lake.readParts("calls", [await lake.writePart("calls", calls)])).toEqual(calls);
  });

  test("hold half a surrogate pair as a replacement character", async () => {
    const lake = await testLake();
    const part = await lake.writePart("documents", [{ ...document("1"), text: "cut \ud83d" }]);
    expect((await lake.readParts("documents", [part]))[0].text).toBe("cut \ufffd");
  });

  test("are read in the order given, empty and repeated ones too", async () => {
    const lake = await testLake();
    const groups = [range(5000).map((id) => document(`${id}`)), [], [document("z")], [document("a")], [document("z")]];
    const parts = await Promise.all(groups.map((rows) => lake.writePart("documents", rows)));
    expect(parts[2]).toEqual(parts[4]);
    expect(await lake.readParts("documents", parts)).toEqual(groups.flat());
  });

  test("are not written when a row breaks the schema", async () => {
    const lake = await testLake();
    await expect(lake.writePart("questions", [question("a", { hops: 1.5 })])).rejects.toThrow("hops");
    expect(await lake.store.list("")).toEqual([]);
  });
});

for (const { name, skip, open } of backends(await minioForFile())) {
  describe.skipIf(skip)(`a lake in ${name}`, () => {
    test("publishes versions, and keeps old ones with their origin", async () => {
      const lake = await open();
      expect(await lake.latest("documents", "wiki")).toBeUndefined();
      const first = await publishDocuments(lake, ["a", "b"]);
      expect(first).toEqual({ dataset: "wiki", version: 1, rows: 2 });
      expect(await publishDocuments(lake, ["a", "b"])).toEqual(first);
      const parts = [await lake.writePart("documents", [document("c")])];
      const origin = { runId: "night", inputs: { corpus: first } };
      const second = await lake.publish("documents", "wiki", parts, origin);
      await publishDocuments(lake, ["x"], "wiki-2");
      expect(await lake.latest("documents", "wiki")).toEqual({ dataset: "wiki", version: 2, rows: 1 });
      expect(await lake.manifest("documents", second)).toMatchObject({ formatVersion: FORMAT_VERSION, parts, origin });
      expect(await lake.read("documents", first)).toEqual([document("a"), document("b")]);
      expect(await lake.datasets("documents")).toEqual(["wiki", "wiki-2"]);
    });

    test("gives racing publishers a version each, and racing retries one version", async () => {
      const lake = await open();
      const ids = ["a", "b", "c", "d"];
      const refs = await Promise.all(ids.map((id) => publishDocuments(lake, [id])));
      expect(refs.map(({ version }) => version).sort()).toEqual([1, 2, 3, 4]);
      for (const [index, ref] of refs.entries())
        expect(await lake.read("documents", ref)).toEqual([document(ids[index])]);
      const retries = await Promise.all(ids.map(() => publishDocuments(lake, ["e"])));
      expect(retries.map(({ version }) => version)).toEqual([5, 5, 5, 5]);
    });

    test("marks a large part that it already holds as reused, and writes it again once it is deleted", async () => {
      const lake = await open();
      const rows = range(5000).map((id) => question(`${id}`));
      const part = await lake.writePart("questions", rows);
      const putIfAbsent = vi.spyOn(lake.store, "putIfAbsent");
      expect(await lake.writePart("questions", rows)).toEqual(part);
      expect(putIfAbsent).not.toHaveBeenCalled();
      expect(await lake.store.list("reused/")).toEqual([reuseMarkerKey(part.key)]);
      await lake.store.delete(part.key);
      await lake.writePart("questions", rows);
      expect(await lake.store.list("parts/")).toEqual([part.key]);
      expect(await lake.readParts("questions", [part])).toEqual(rows);
    });

    test("appends a part to a run once", async () => {
      const lake = await open();
      const reject = (run_id: string) => ({ run_id, stage: "seed", reason: "no links", item: "{}" });
      await lake.writePart("rejects", [reject("never-appended")]);
      for (const id of ["r1", "r1", "r10"])
        await lake.append("rejects", id, await lake.writePart("rejects", [reject(id)]));
      expect(await lake.records("rejects", "r1")).toEqual([reject("r1")]);
      expect(await lake.records("rejects")).toEqual([reject("r1"), reject("r10")]);
    });
  });
}

describe("publishing", () => {
  test("refuses no rows, a path for a name, and another table's part", async () => {
    const lake = await testLake();
    expect(await refusal(publishDocuments(lake, []))).toContain("no rows");
    expect(await refusal(publishDocuments(lake, ["a"], "../up"))).toContain("cannot name a dataset");
    const part = await lake.writePart("questions", [question("q")]);
    await expect(lake.publish("documents", "wiki", [part], { runId: null })).rejects.toThrow("not a part of documents");
    expect(await lake.store.list("datasets/")).toEqual([]);
  });

  test.each([
    [JSON.stringify({ formatVersion: FORMAT_VERSION + 1 }), `has format ${FORMAT_VERSION + 1}`],
    ["{", "is damaged"],
  ])("does not build on the manifest %s", async (manifest, cause) => {
    const lake = await testLake();
    await lake.store.put("datasets/documents/wiki/00000001.json", manifest);
    expect(await refusal(lake.latest("documents", "wiki"))).toContain(cause);
    expect(await refusal(publishDocuments(lake, ["a"]))).toContain(cause);
  });
});
