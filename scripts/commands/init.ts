import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { InputError } from "../../schemas/errors.ts";
import { commentedSettings, SCHEMA_FILE } from "../reference/settings.ts";
import { SETTINGS_FILE, type SettingsOptions } from "../settings.ts";
import { print } from "../terminal/output.ts";

const HEADER = `# yaml-language-server: $schema=${new URL(`../../../${SCHEMA_FILE}`, import.meta.url)}
# hopsmith's settings, at their defaults. Remove a "# " to change one.
# With the policy tiny, its own recipe replaces some of the defaults; \`hopsmith run --dry-run\` shows what applies.
# Secrets belong in the environment, not here.`;

export async function init(options: SettingsOptions & { json?: boolean }): Promise<void> {
  const file = options.config ?? SETTINGS_FILE;
  if (existsSync(file)) throw new InputError(`${file} exists already. Edit it, or move it away first.`);
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, `${[HEADER, ...commentedSettings()].join("\n")}\n`, { flag: "wx" });
  print(options, { file }, () => `Wrote ${file}.`);
}
