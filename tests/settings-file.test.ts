import { expect, test } from "vitest";
import { loadSettings } from "../lib/planning/settings.ts";
import { folderOf } from "./data/ingest/files.ts";

const YAML = "source:\n  excludeText: [Gehälter]\n";
const load = (bytes: Uint8Array) => loadSettings({ folder: folderOf({ "hopsmith.yaml": bytes }) });

test("a settings file in Windows-1252 is refused, so that no pattern silently matches nothing", () => {
  expect(() => load(Buffer.from(YAML, "latin1"))).toThrow(/hopsmith\.yaml is not UTF-8 text/);
});

test.each(["utf8", "utf16le"] as const)("a settings file in %s with a byte-order mark is read", (encoding) => {
  expect(load(Buffer.from(`\ufeff${YAML}`, encoding)).source.excludeText).toEqual(["Gehälter"]);
});

test("hopsmith.yml is read as hopsmith.yaml is", () => {
  expect(loadSettings({ folder: folderOf({ "hopsmith.yml": YAML }) }).source.excludeText).toEqual(["Gehälter"]);
});

test("a glob without its quotes is refused, with the file's name and the remedy", () => {
  expect(() => load(Buffer.from("source:\n  exclude: [*.draft.md]\n"))).toThrow(/^hopsmith\.yaml is not.*in quotes/);
});
