// Generates the settings' reference from their schemas: the JSON Schema, the manual's tables, and `init`'s file.
import { z } from "zod";
import { Settings } from "../../schemas/settings.ts";
import { EndpointSettings, Price } from "../../schemas/settings-models.ts";

export const SCHEMA_FILE = "hopsmith.schema.json";

interface Section {
  path: string[];
  settings: { key: string; defaultValue: unknown; meaning: string }[];
}

/** Lists the sections, each after its parent. A field with no description of its own is a section. */
function sectionsOf(schema: z.ZodObject, path: string[] = []): Section[] {
  const fields = Object.entries<z.ZodType>(schema.shape);
  const settings = fields.flatMap(([key, field]) =>
    field.description ? { key, defaultValue: field.safeParse(undefined).data, meaning: field.description } : [],
  );
  const inner = fields.flatMap(([key, field]) =>
    field.description ? [] : sectionsOf((field as z.ZodPrefault<z.ZodObject>).unwrap(), [...path, key]),
  );
  return [{ path, settings }, ...inner];
}

/** Every setting is commented out at its default, but for those in `chosen`, which is keyed by dotted path. */
export function commentedSettings(chosen: Record<string, unknown> = {}): string[] {
  return sectionsOf(Settings).flatMap(({ path, settings }) => [
    "",
    ...path.slice(-1).map((name) => `${"  ".repeat(path.length - 1)}${name}:`),
    ...settings.map(({ key, defaultValue, meaning }) => {
      const value = chosen[[...path, key].join(".")];
      const line = `${key}: ${JSON.stringify(value ?? defaultValue)}  # ${meaning}`;
      return `${"  ".repeat(path.length)}${value === undefined ? "# " : ""}${line}`;
    }),
  ]);
}

export function settingsMarkdown(): string {
  const [top, ...rest] = sectionsOf(Settings);
  const named = [...sectionsOf(EndpointSettings, ["endpoints", "NAME"]), ...sectionsOf(Price, ["prices", "NAME"])];
  const formatDefault = (defaultValue: unknown): string =>
    defaultValue === undefined ? "None" : `\`${JSON.stringify(defaultValue).replace(/[,:](?=["\d])/g, "$& ")}\``;
  const tables = [top, ...named, ...rest].map(({ path, settings }) => [
    `### ${path.join(".") || "Top level"}`,
    "",
    "| Setting | Default | Meaning |",
    "| - | - | - |",
    ...settings.map(({ key, defaultValue, meaning }) => `| \`${key}\` | ${formatDefault(defaultValue)} | ${meaning} |`),
  ]);
  return tables.map((lines) => lines.join("\n")).join("\n\n");
}

/** The JSON Schema has each setting's own limits. Rules that span two settings are checked when a command starts. */
export function settingsJsonSchema(): object {
  const schema = z.toJSONSchema(Settings, {
    io: "input",
    target: "draft-7",
    override({ zodSchema, jsonSchema }) {
      // A section whose lines are all commented out reads as null.
      const isSection = zodSchema === Settings || zodSchema instanceof z.ZodPrefault;
      if (isSection) Object.assign(jsonSchema, { type: ["object", "null"] });
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  });
  return { title: "hopsmith.yaml", ...schema };
}
