// Validates settings against hopsmith.schema.json, as an editor does.
import { readFileSync } from "node:fs";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { Settings } from "../../schemas/settings.ts";
import { blocks, ROOT } from "../support/manual.ts";

const read = (path: string) => readFileSync(`${ROOT}${path}`, "utf8");
const validate = new Ajv({ allowUnionTypes: true, validateFormats: false }).compile(
  parse(read("hopsmith.schema.json")),
);

test("the schema accepts an empty file, the defaults, the tiny recipe and the manual's examples", () => {
  const reference = ["import", "models", "operations", "search"].map((name) => `reference/${name}`);
  const pages = ["api", "settings", "guides/data-engineer", ...reference];
  const examples = pages.flatMap((page) => blocks(`docs/${page}.md`, "yaml"));
  for (const text of ["", JSON.stringify(Settings.parse({})), read("recipes/tiny.yaml"), ...examples])
    expect(validate(parse(text)), JSON.stringify(validate.errors)).toBe(true);
});

test.each(["grpo: { step: 2 }", "seed: many", "search: { provider: bing }"])("the schema refuses %s", (text) => {
  expect(validate(parse(text))).toBe(false);
});
