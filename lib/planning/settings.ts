// Loads the settings in layers, of which later ones win: the defaults, the policy's preset, the command's own
// defaults, the settings file, --set, and flags.
import { existsSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { parse, YAMLParseError } from "yaml";
import { z } from "zod";
import { InputError } from "../../schemas/errors.ts";
import { Settings, TINY } from "../../schemas/settings.ts";
import { TINKER_DEFAULTS } from "../backends/tinker/settings.ts";
import { decodeText } from "../util/decode.ts";
import { stableId } from "../util/random.ts";
import { packageFile } from "../util/release.ts";

const SETTINGS_FILES = ["hopsmith.yaml", "hopsmith.yml"];

/** The name of the folder's own settings file, whether or not it has one yet. */
export const settingsFileIn = (folder: string): string =>
  SETTINGS_FILES.find((name) => existsSync(resolve(folder, name))) ?? SETTINGS_FILES[0];

export type SettingsLayer = Record<string, unknown>;

export interface SettingsOptions {
  /** The project's folder, where `config` and the default settings file are looked for. */
  folder: string;
  config?: string;
  set?: string[];
  /** Contents to use in place of the settings file. */
  fileCopy?: SettingsLayer;
}

export interface Difference {
  path: string[];
  from: unknown;
  to: unknown;
}

const isLayer = (value: unknown): value is SettingsLayer =>
  typeof value === "object" && value !== null && !Array.isArray(value);

function schemaAt(path: readonly string[]): z.ZodType | undefined {
  let schema: z.ZodType | undefined = Settings;
  for (const key of path) {
    const field: z.ZodType | undefined =
      schema instanceof z.ZodObject && Object.hasOwn(schema.shape, key) ? schema.shape[key] : undefined;
    schema = field instanceof z.ZodPrefault ? (field.unwrap() as z.ZodType) : field;
  }
  return schema;
}

function merge(base: SettingsLayer, override: SettingsLayer, path: string[] = []): SettingsLayer {
  const merged = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(override)) {
    // A section whose lines are all commented out reads as null.
    if (value === undefined || (value === null && schemaAt([...path, key]) instanceof z.ZodObject)) continue;
    const earlier = merged.get(key);
    merged.set(key, isLayer(value) ? merge(isLayer(earlier) ? earlier : {}, value, [...path, key]) : value);
  }
  return Object.fromEntries(merged);
}

function parseYaml(text: string, source: string): unknown {
  try {
    return parse(text);
  } catch (error) {
    // YAML reads a bare *.md as an alias, and reports the missing anchor with no line.
    if (error instanceof ReferenceError)
      throw new InputError(`${source} is not valid YAML: ${error.message}. Put a value that starts with * in quotes.`);
    if (!(error instanceof YAMLParseError)) throw error;
    throw new InputError(
      `${source} is not valid YAML: ${error.message.split("\n")[0].replace(/:$/, "")}. Fix that line.`,
    );
  }
}

function readLayer(file: string, folder = ""): SettingsLayer {
  const path = resolve(folder, file);
  if (!file || !existsSync(path))
    throw new InputError(
      `The settings file ${file} does not exist. Check --config, or write one with \`hopsmith init\`.`,
    );
  const layer = parseYaml(decodeText(file, readFileSync(path)), file) ?? {};
  if (isLayer(layer)) return layer;
  throw new InputError(`${file} must hold "key: value" lines in UTF-8. \`hopsmith init\` writes an example.`);
}

function nestedSetting(path: readonly string[], value: unknown): SettingsLayer {
  return path.reduceRight((inner, name) => ({ [name]: inner }), value) as SettingsLayer;
}

/** Lists the settings that differ. A setting that one side lacks is undefined on that side. */
export function diffSettings(from: unknown, to: unknown, path: string[] = []): Difference[] {
  if (!isLayer(to) || !isLayer(from ?? {})) return isDeepStrictEqual(from, to) ? [] : [{ path, from, to }];
  const earlier = (from ?? {}) as SettingsLayer;
  return Object.keys({ ...earlier, ...to }).flatMap((key) => diffSettings(earlier[key], to[key], [...path, key]));
}

function parseAssignment(text: string): SettingsLayer {
  const [, key, value] = text.match(/^([^=]+)=(.*)$/s) ?? [];
  if (!key) throw new InputError(`--set ${text} has no value. Write --set key=value, as in --set grpo.steps=10.`);
  const path = key.trim().split(".");
  // A string setting takes its value verbatim, even if YAML would parse it as a number or find a comment in it.
  const verbatim = value !== "null" && schemaAt(path)?.safeParse(value).success;
  return nestedSetting(path, verbatim ? value : parseYaml(value, `--set ${key}`));
}

function toInputError(issue: z.core.$ZodIssue): InputError {
  const path = issue.path.map(String);
  if (issue.code !== "unrecognized_keys")
    return new InputError(
      `The setting ${path.join(".")} is wrong: ${issue.message}. Correct it in the settings file or on the command line.`,
    );
  const known = Object.keys((schemaAt(path) as z.ZodObject).shape).join(", ");
  return new InputError(`Unknown setting ${[...path, issue.keys[0]].join(".")}. Remove it, or use one of: ${known}.`);
}

const mergeAll = (layers: SettingsLayer[]): SettingsLayer =>
  layers.reduce((base, override) => merge(base, override), {});

function mergeAndValidate(layers: SettingsLayer[]): Settings {
  const { data, error } = Settings.safeParse(mergeAll(layers));
  if (error) throw toInputError(error.issues[0]);
  return data;
}

export function readSettingsFile({ folder, config, fileCopy }: SettingsOptions): SettingsLayer {
  const own = settingsFileIn(folder);
  const file = config ?? (existsSync(resolve(folder, own)) ? own : undefined);
  return fileCopy ?? (file === undefined ? {} : readLayer(file, folder));
}

function userLayers(options: SettingsOptions): SettingsLayer[] {
  return [readSettingsFile(options), ...(options.set ?? []).map(parseAssignment)];
}

/** The settings file merged with --set. The result is not validated, so load the settings before storing it. */
export const userSettings = (options: SettingsOptions): SettingsLayer => mergeAll(userLayers(options));

export const fileEntries = (options: SettingsOptions): Difference[] => diffSettings({}, readSettingsFile(options));

export const entryHash = ({ path, to }: Difference): string => stableId(...path, JSON.stringify(to));

/** Only hashes of the file's settings are stored, since a value that --set overrides was never validated. */
export const fileHashes = (options: SettingsOptions): string[] => fileEntries(options).map(entryHash);

/** The models that the small preset was made for, by their name on the hub or the name of their folder. */
const SMALL_POLICY = /SmolLM2-(?:135|360)M/i;

function presetOf(overrides: SettingsLayer): SettingsLayer {
  if (overrides.policy === TINY) return readLayer(packageFile("recipes/tiny.yaml"));
  const { policy, preset, engine, backend } = mergeAndValidate([overrides]);
  const trainsOnCpu = backend.kind === "local" && engine.device === "cpu";
  const isSmall = preset === null ? trainsOnCpu || SMALL_POLICY.test(policy) : preset === "small";
  return isSmall ? readLayer(packageFile("recipes/small.yaml")) : {};
}

export function loadSettings(
  options: SettingsOptions,
  flags: SettingsLayer = {},
  commandDefaults: SettingsLayer = {},
): Settings {
  const overrides = mergeAll([commandDefaults, ...userLayers(options), flags]);
  const onServer = isLayer(overrides.backend) && overrides.backend.kind === "tinker";
  return mergeAndValidate([presetOf(overrides), onServer ? TINKER_DEFAULTS : {}, overrides]);
}

export function withAssignments(settings: Settings, set: readonly string[], ...flags: SettingsLayer[]): Settings {
  return mergeAndValidate([settings, ...set.map(parseAssignment), ...flags]);
}

export function withEdits(settings: Settings, edits: readonly Difference[]): Settings {
  return mergeAndValidate([settings, ...edits.map(({ path, to }) => nestedSetting(path, to))]);
}
