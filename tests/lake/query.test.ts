import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { LIST, quotedString, STRUCT, VARCHAR } from "@duckdb/node-api";
import { range } from "es-toolkit/math";
import { describe, expect, test } from "vitest";
import { withDatabase } from "../../lib/lake/duckdb.ts";
import type { Lake } from "../../lib/lake/lake.ts";
import { columnsOf, encodeParquet } from "../../lib/lake/parquet.ts";
import { type QueryParams, queryLake } from "../../lib/lake/query.ts";
import { viewsSql } from "../../lib/lake/views.ts";
import type { RunRow } from "../../schemas/records.ts";
import { tables } from "../../schemas/tables.ts";
import { backends, minioForFile, publishDocuments, question, refusal, scratchFolder, testLake } from "./fixtures.ts";

async function values(lake: Lake, sql: string): Promise<unknown[]> {
  return (await queryLake(lake, sql)).rows.map((row) => Object.values(row).join(" "));
}

for (const { name, skip, open } of backends(await minioForFile())) {
  describe.skipIf(skip)(`views over ${name}`, () => {
    test("show each dataset's latest version, and all versions beside it", async () => {
      const lake = await open();
      await publishDocuments(lake, ["a", "b"]);
      await publishDocuments(lake, ["b", "c"]);
      await publishDocuments(lake, ["x"], "news");
      expect(await values(lake, "SELECT dataset, id FROM Documents ORDER BY id")).toEqual([
        "wiki b",
        "wiki c",
        "news x",
      ]);
      const history = await values(lake, "SELECT id, version FROM documents_versions ORDER BY ALL");
      expect(history).toEqual(["a 1", "b 1", "b 2", "c 2", "x 1"]);
    });

    test("a reader sees one whole version while 4 parts, then 1, are published", async () => {
      const lake = await open();
      const versions = [["a", "b", "c", "d"], ["e"]];
      const read = async () => (await values(lake, "SELECT id FROM documents ORDER BY id")).join("");
      const pinned = await publishDocuments(lake, versions[0]);
      for (const round of range(4)) {
        const next = versions[(round + 1) % 2];
        const [during] = await Promise.all([read(), publishDocuments(lake, next)]);
        expect(["abcd", "e"]).toContain(during);
        expect(await read()).toBe(next.join(""));
        expect(await lake.read("documents", pinned)).toHaveLength(4);
      }
    });

    test("show the newest row of each run", async () => {
      const lake = await open();
      const created_at = "2026-01-01T00:00:00.000Z";
      const run = { command: "run", policy: "tiny", seed: 0, created_at, error: null, settings: "{}" } as const;
      const changes: Pick<RunRow, "id" | "status" | "updated_at">[] = [
        { id: "a", status: "running", updated_at: created_at },
        { id: "a", status: "completed", updated_at: created_at },
        { id: "b", status: "failed", updated_at: "2026-01-01T00:00:01Z" },
        { id: "b", status: "running", updated_at: "2026-01-01T00:00:01.500Z" },
      ];
      for (const row of changes) await lake.append("runs", row.id, await lake.writePart("runs", [{ ...run, ...row }]));
      expect(await values(lake, "SELECT id, status FROM runs ORDER BY id")).toEqual(["a completed", "b running"]);
      const elapsed = "SELECT id, epoch(updated_at - created_at) FROM runs ORDER BY id";
      expect(await values(lake, elapsed)).toEqual(["a 0", "b 1.5"]);
    });
  });
}

describe("declared types", () => {
  test("hold in an empty lake, and in a part of nulls and empty lists", async () => {
    const lake = await testLake();
    const types = (source: string) => values(lake, `SELECT column_name, column_type FROM (DESCRIBE FROM ${source})`);
    const declared = await types("questions");
    expect(declared).toEqual(expect.arrayContaining(["hops BIGINT", "aliases VARCHAR[]", "format VARCHAR"]));
    const part = await lake.writePart("questions", [question("a")]);
    await lake.publish("questions", "qa", [part], { runId: null });
    expect(await types("questions")).toEqual(declared);
    const path = quotedString(await lake.store.localPath(part.key));
    expect(await types(`read_parquet(${path}, hive_partitioning = false)`)).toEqual(declared);
    const views = await values(lake, "SHOW TABLES");
    expect(views).toEqual(expect.arrayContaining([...Object.keys(tables), "preferences", "rubrics_versions"]));
  });

  test("a column or a field that was added later reads as null", async () => {
    const lake = await testLake();
    const { sources, kind, evidence, ...older } = {
      ...columnsOf("questions"),
      sources: 0,
      chain: LIST(STRUCT({ entity: VARCHAR })),
    };
    const rows = [{ ...question("old"), chain: [{ entity: "Ada" }] }];
    const old = { key: "parts/questions/old.parquet", rows: 1 };
    await lake.store.put(old.key, await withDatabase((connection) => encodeParquet(connection, older, rows)));
    const first = await lake.publish("questions", "qa", [old], { runId: null });
    const chain = [
      {
        entity: "Ada",
        statement: null,
        quote: null,
        document_id: null,
        query: null,
        value: null,
        aliases: null,
        goal: null,
      },
    ];
    expect(await lake.read("questions", first)).toEqual([question("old", { chain })]);
    const recent = await lake.writePart("questions", [question("new", { sources: 2 })]);
    await lake.publish("questions", "qa", [old, recent], { runId: null });
    expect((await queryLake(lake, "SELECT sources, chain FROM questions")).rows).toEqual([
      { sources: null, chain },
      { sources: 2, chain: [] },
    ]);
  });
});

describe("a query", () => {
  test("gives JSON numbers, arrays and objects", async () => {
    const sql = `SELECT count(*) AS n, sum(x) AS total, 1.50 AS price, list(x) AS n, {'max': max(x)} AS nested,
      9007199254740993 AS huge FROM range(3) AS t(x);`;
    expect(await queryLake(await testLake(), sql)).toEqual({
      columns: ["n", "total", "price", "n:1", "nested", "huge"],
      rows: [{ n: 3, total: 3, price: 1.5, "n:1": [0, 1, 2], nested: { max: 2 }, huge: "9007199254740993" }],
    });
  });

  test("gives an interval as DuckDB writes it", async () => {
    const { rows } = await queryLake(await testLake(), "SELECT INTERVAL 90 SECONDS AS took");
    expect(rows).toEqual([{ took: "00:01:30" }]);
  });

  test("takes parameters by position or by name, as values and never as SQL", async () => {
    const lake = await testLake();
    await publishDocuments(lake, ["a", "it's", "c"]);
    const ids = async (condition: string, params: QueryParams) =>
      (await queryLake(lake, `SELECT id FROM documents WHERE ${condition}`, params)).rows.map(({ id }) => id);
    expect(await ids("id = ?", ["it's"])).toEqual(["it's"]);
    expect(await ids("id = ?", ["a' OR 'a' = 'a"])).toEqual([]);
    expect(await ids("id <> $2 AND len(id) = $1", [1, "a"])).toEqual(["c"]);
    expect(await ids("id > $after AND $none IS NULL LIMIT $most", { after: "a", none: null, most: 1 })).toEqual([
      "it's",
    ]);
  });

  test.each<[QueryParams | undefined, string]>([
    [undefined, "wanted"],
    [{ other: 1 }, "other"],
  ])("is refused with the parameters %j, if it needs other ones", async (params, cause) => {
    expect(await refusal(queryLake(await testLake(), "SELECT $wanted", params))).toContain(cause);
  });

  test("can pivot", async () => {
    const lake = await testLake();
    await publishDocuments(lake, ["a", "b"]);
    const { rows } = await queryLake(lake, "PIVOT documents ON id USING count(*) GROUP BY dataset");
    expect(rows).toEqual([{ dataset: "wiki", a: 1, b: 1 }]);
  });

  test.each([
    ["SELEC 1", "syntax error"],
    ["SELECT titel FROM documents", "title"],
    ["FROM question", "questions"],
    [" ", "empty"],
    ["-- a comment", "empty"],
    ["FROM query_table('docu' || 'ments')", "in full"],
  ])("%j is refused in one line", async (sql, cause) => {
    expect(await refusal(queryLake(await testLake(), sql))).toContain(cause);
  });

  test("changes no file", async () => {
    const lake = await testLake();
    const { parts } = await lake.manifest("documents", await publishDocuments(lake, ["a"]));
    const [part, outside] = [await lake.store.localPath(parts[0].key), scratchFolder()];
    const before = readFileSync(part);
    const overwrite = `COPY (SELECT 1 FROM documents) TO ${quotedString(part)} (USE_TMP_FILE false)`;
    const target = quotedString(join(outside, "out"));
    const writes = [
      overwrite,
      `${overwrite}; SELECT 1`,
      `EXPLAIN ANALYZE ${overwrite}`,
      overwrite.replace("SELECT 1 FROM documents", "PIVOT documents ON id"),
      "DELETE FROM documents",
    ];
    for (const sql of [...writes, `COPY documents TO ${target}`, `ATTACH ${target}`])
      await refusal(queryLake(lake, sql));
    expect(readFileSync(part)).toEqual(before);
    expect(readdirSync(outside)).toEqual([]);
  });
});

test("another DuckDB gets the same views from viewsSql", async () => {
  const lake = await testLake();
  await publishDocuments(lake, ["a"]);
  await publishDocuments(lake, ["b"]);
  const sql = `${await viewsSql(lake)} SELECT id FROM documents UNION ALL (SELECT id FROM documents_versions ORDER BY id)`;
  const rows = await withDatabase(async (connection) => (await connection.runAndReadAll(sql)).getRows());
  expect(rows.flat()).toEqual(["b", "a", "b"]);
});
