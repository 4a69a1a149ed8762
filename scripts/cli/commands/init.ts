// The `init` command, which writes a settings file with every default commented out, and a teacher if one is named.
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import { isPaid } from "../../../lib/clients/calls/budget.ts";
import { endpointOf } from "../../../lib/clients/llm/endpoint.ts";
import { describeListPrice, withListPrices } from "../../../lib/clients/llm/list-prices.ts";
import { loadSettings, type SettingsOptions, settingsFileIn } from "../../../lib/planning/settings.ts";
import { packageFile } from "../../../lib/util/release.ts";
import { InputError } from "../../../schemas/errors.ts";
import { ProviderName } from "../../../schemas/settings-models.ts";
import { commentedSettings, SCHEMA_FILE } from "../settings-reference.ts";
import { print } from "../terminal/output.ts";

const HEADER = `# yaml-language-server: $schema=${pathToFileURL(packageFile(SCHEMA_FILE))}
# hopsmith's settings, at their defaults. Remove a "# " to change one.
# On a CPU, the preset of the policy replaces some of the defaults; \`hopsmith run --dry-run --json\` lists all.
# Secrets belong in the environment, not here.`;

interface InitOptions extends SettingsOptions {
  json?: boolean;
  model?: string;
  url?: string;
  cap?: number;
}

/** The settings for the teacher that the flags name, by dotted path, and what the user has left to do. */
async function teacherSetup(options: InitOptions): Promise<{ chosen: Record<string, unknown>; notes: string[] }> {
  const { folder, model, url, cap } = options;
  if (model === undefined) {
    if (url !== undefined)
      throw new InputError("--url is the address of a model. Name it with --model ENDPOINT/MODEL.");
    return { chosen: { "spend.month": cap }, notes: [] };
  }
  const [name] = model.split("/");
  const provider = ProviderName.safeParse(name).data;
  const fileCopy = { teacher: { model }, endpoints: url === undefined ? {} : { [name]: { provider, url } } };
  const settings = await withListPrices(loadSettings({ folder, fileCopy }), [model]);
  const endpoint = endpointOf(settings, model);
  const price = settings.prices[model];
  const paidNotes = [
    ...(cap === undefined ? ["Set spend.month or spend.run in it, in US dollars."] : []),
    price ? describeListPrice(price) : `No price is known for ${model}, so add its own under prices.`,
  ];
  return {
    chosen: { "teacher.model": model, endpoints: { [name]: { provider, url: endpoint.url } }, "spend.month": cap },
    notes: [
      `The teacher is ${endpoint.model} at ${endpoint.url}.`,
      ...(isPaid(endpoint) ? paidNotes : []),
      ...(endpoint.apiKeyEnv === null ? [] : [`Put its key in ${endpoint.apiKeyEnv}.`]),
      "Then check it with: hopsmith doctor",
    ],
  };
}

export async function init(options: InitOptions): Promise<void> {
  const file = options.config ?? settingsFileIn(options.folder);
  if (existsSync(file)) throw new InputError(`${file} exists already. Edit it, or move it away first.`);
  const { chosen, notes } = await teacherSetup(options);
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, `${[HEADER, ...commentedSettings(chosen)].join("\n")}\n`, { flag: "wx" });
  print(options, { file }, [`Wrote ${file}.`, ...notes].join("\n"));
}
