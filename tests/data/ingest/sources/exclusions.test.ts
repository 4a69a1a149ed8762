import { describe, expect, test } from "vitest";
import { type ImportKind, importDataset } from "../../../../lib/data/ingest/import.ts";
import { compileExclusions, createIsExcluded } from "../../../../lib/data/ingest/sources/exclusions.ts";
import { filteredCorpus } from "../../../../lib/planning/corpus.ts";
import { Settings } from "../../../../schemas/settings.ts";
import { SourceSettings } from "../../../../schemas/settings-data.ts";
import { refusal, testLake } from "../../../lake/fixtures.ts";
import { fileOf, folderOf, jsonLines } from "../files.ts";
import { everythingIn, idsOf, pin } from "./fixtures.ts";

const SECRET = "KEY-4711";
const excludeText = ["key-\\d+"];
const options = { name: "mine", testShare: 0 };

test.each<[string, object, boolean]>([
  ["private", { documentId: "team/Private/pay.md" }, true],
  ["private/", { documentId: "private/pay.md#2" }, true],
  ["./private/**", { documentId: "private/.old/pay.md" }, true],
  ["private", { documentId: "privateer.md", title: "A private life" }, false],
  ["*.draft.md", { documentId: "a/b.draft.md" }, true],
  ["*salar*", { title: "HR/Salaries 2026/Q1" }, true],
  ["* (film)", { title: "Heat (film)" }, true],
  ["* (film)", { title: "Heat film" }, false],
  ["AC", { title: "AC/DC" }, false],
  ["Bérgen", { documentId: "Be\u0301rgen/a.md" }, true],
  ["example.org", { url: "https://wiki.example.org/a?b=c" }, true],
  ["example.org", { url: "https://notexample.org/a" }, false],
  ["example.org/hr", { url: "https://www.example.org/hr/pay" }, true],
  ["https://example.org/my pay/**", { url: "https://example.org/my%20pay/a" }, true],
  ["*.pdf", { url: "https://example.org/a.pdf?page=2" }, true],
])("the glob %s on %j gives %s", (glob, fields, expected) => {
  const result = { documentId: "1", title: "Title", text: "Text.", ...fields };
  expect(createIsExcluded({ exclude: [glob], excludeText: [] })(result)).toBe(expected);
});

test("a glob matches the folders above a source only where it spells them out", () => {
  const file = { name: "hr/pay.md", path: "/srv/notes/hr/pay.md" };
  const matched = ["srv", "**/srv/**", "/srv/notes/hr", "/hr"].filter((glob) =>
    compileExclusions({ exclude: [glob], excludeText: [] }).matchFile(file),
  );
  expect(matched).toEqual(["/srv/notes/hr", "/hr"]);
});

test.each(["manuals", "./manuals", "../project/manuals", "/srv/manuals", "s3://bucket/manuals"])(
  "a glob that starts at the source's own folder matches, when the source is named as %s",
  (source) => {
    const { matchFile } = compileExclusions({ exclude: ["manuals/drafts"], excludeText: [] });
    const matches = (name) => matchFile({ name, path: `${source}/${name}` }) !== undefined;
    expect(["drafts/a.md", "final/a.md"].map(matches)).toEqual([true, false]);
  },
);

test("an expression finds a phrase in any case, across a wrapped line", () => {
  const excludes = createIsExcluded({ exclude: [], excludeText: ["do not share", "^draft$"] });
  const texts = ["Please DO NOT\n  share it.", "Plan\nDraft\nText", "A draft to share."];
  expect(texts.map((text) => excludes({ documentId: "1", title: "", text }))).toEqual([true, true, false]);
});

test("an expression finds a mark in the raw file, and one that markup splits", async () => {
  const marked = [
    "---\nnotice: do not share\n---\nText.",
    "Text. <!-- do not share -->",
    "Do **not** _share_.",
    "> > Do not\n> > share.",
    "- Do\n  [not](https://example.org) `share`.",
    "<p>Do&nbsp;<b>n</b>ot<br>sh\u00adare.</p>",
    "Do <!-- really -->not\\\nshare.",
  ];
  const folder = folderOf({
    ...Object.fromEntries(marked.map((text, index) => [`${index}.md`, text])),
    "kept.md": "Do *share*, or do not.",
    "rows.jsonl": jsonLines({ text: "Do *not* share." }, { text: "Text.", about: { notice: "Do not share" } }),
  });
  const lake = await testLake();
  expect(await idsOf(lake, await pin(lake, folder, { excludeText: ["do not share"] }))).toEqual(["kept.md"]);
});

test.each([{ excludeText: ["(open"] }, { excludeText: ["a|"] }, { exclude: ["!public"] }, { exclude: ["./"] }])(
  "%j is refused",
  (settings) => expect(SourceSettings.safeParse(settings).success).toBe(false),
);

test("excluded text reaches no part of the lake, even from a broken row or a late passage", async () => {
  const lake = await testLake();
  const rows = [
    { id: "kept", text: "Plain." },
    { id: "long", text: `${"Words come first. ".repeat(200)}${SECRET}` },
    { id: "kept", text: "Plain again.", note: SECRET },
    { id: "textless", title: SECRET },
  ];
  const folder = folderOf({ "hr/pay.md": "Wages.", "rows.jsonl": `${jsonLines(...rows)}{"text": "${SECRET}` });
  expect(await idsOf(lake, await pin(lake, folder, { exclude: ["hr"], excludeText }))).toEqual(["kept"]);
  expect(await everythingIn(lake)).not.toMatch(/4711|Wages|Words come/);
  const file = `${folder}/rows.jsonl`;
  expect((await lake.records("rejects")).map(({ reason, item }) => [reason, JSON.parse(item)])).toEqual([
    ["excluded", { file: `${folder}/hr/pay.md`, pattern: "hr" }],
    ["excluded", { file, line: 2, pattern: excludeText[0] }],
    ["duplicate of an earlier row", { file, line: 3 }],
    ["no text", { file, line: 4 }],
    ["not valid JSON", { file, line: 5 }],
  ]);
});

test.each<[ImportKind, (text: string) => object]>([
  ["qa", (text) => ({ question: "Q?", answers: ["a", text] })],
  ["chat", (text) => ({ prompt: "Q", response: text })],
  ["sft", (text) => ({ system: text, prompt: "Q", response: "R" })],
  ["preferences", (text) => ({ prompt: "Q", chosen: "A", rejected: text })],
])("an import of %s leaves out the rows whose text matches", async (kind, row) => {
  const lake = await testLake();
  const settings = Settings.parse({ source: { excludeText: [...excludeText, "^(user|train|mine)$"] } });
  const file = fileOf("rows.jsonl", jsonLines(row(SECRET), row("plain")));
  expect(await importDataset(lake, kind, file, { ...options, settings })).toMatchObject({ kept: 1, rejected: 1 });
  expect(await everythingIn(lake)).not.toContain("4711");
});

describe("a pattern that is set later", () => {
  const rows = [
    { id: "a", text: "Plain." },
    { id: "b", text: `${"Words come first. ".repeat(200)}${SECRET}` },
  ];

  test("does not count as a mass deletion, but is refused if it excludes everything", async () => {
    const lake = await testLake();
    const file = fileOf("rows.jsonl", jsonLines(...rows));
    await pin(lake, file);
    expect(await idsOf(lake, await pin(lake, file, { excludeText }))).toEqual(["a"]);
    expect(await refusal(pin(lake, file, { exclude: ["a", "b"] }))).toContain("left after the exclusions");
  });

  test("applies to an earlier import, until it is removed", async () => {
    const lake = await testLake();
    const { ref } = await importDataset(lake, "corpus", fileOf("rows.jsonl", jsonLines(...rows)), options);
    expect(await pin(lake, "mine", { exclude: ["absent"] })).toEqual(ref);
    const filtered = await pin(lake, "mine", { excludeText });
    expect(await idsOf(lake, filtered)).toEqual(["a"]);
    expect(await pin(lake, null, { excludeText })).toEqual(filtered);
    expect(await lake.records("rejects")).toMatchObject([
      { reason: "excluded", item: expect.not.stringContaining("4711") },
    ]);
    const settings = Settings.parse({ source: { excludeText } });
    expect(await refusal(filteredCorpus(lake, ref, settings))).toContain("--corpus mine");
    expect(await idsOf(lake, await pin(lake, "mine"))).toEqual(await idsOf(lake, ref));
  });

  test("brings back nothing that the source has lost meanwhile", async () => {
    const lake = await testLake();
    const load = (...batch: object[]) =>
      importDataset(lake, "corpus", fileOf("rows.jsonl", jsonLines(...batch)), options);
    await load(...rows);
    await pin(lake, "mine", { excludeText });
    await load(rows[0]);
    expect(await idsOf(lake, await pin(lake, "mine"))).toEqual(["a"]);
  });

  test("refuses an import whose front matter it has not seen", async () => {
    const lake = await testLake();
    const folder = folderOf({ "a.md": "---\ntags: city\n---\nPlain.", "b.md": `---\nkey: ${SECRET}\n---\nText.` });
    await importDataset(lake, "corpus", folder, options);
    expect(await refusal(pin(lake, "mine", { excludeText }))).toContain("import it again");
    await importDataset(lake, "corpus", folder, { ...options, settings: Settings.parse({ source: { excludeText } }) });
    expect(await idsOf(lake, await pin(lake, "mine", { excludeText }))).toEqual(["a.md"]);
  });

  test("refuses an imported table only if it has columns that were not stored", async () => {
    const lake = await testLake();
    const marked = fileOf("rows.csv", `Doc ID,Text,Notes\na,Plain.,\nb,Text.,${SECRET}`);
    await importDataset(lake, "corpus", marked, options);
    expect(await refusal(pin(lake, "mine", { excludeText }))).toContain("import it again");
    await importDataset(lake, "corpus", marked, { ...options, settings: Settings.parse({ source: { excludeText } }) });
    expect(await idsOf(lake, await pin(lake, "mine", { excludeText }))).toEqual(["a"]);
    await importDataset(lake, "corpus", fileOf("plain.csv", `Doc ID,Text\na,Plain.\nb,${SECRET}`), options);
    expect(await idsOf(lake, await pin(lake, "mine", { excludeText }))).toEqual(["a"]);
  });

  test("refuses an import that holds the rows of an excluded file", async () => {
    const lake = await testLake();
    await importDataset(lake, "corpus", folderOf({ "a.md": "Plain.", "hr/rows.jsonl": jsonLines(...rows) }), options);
    expect(await refusal(pin(lake, "mine", { exclude: ["hr"] }))).toContain("import it again");
  });
});
