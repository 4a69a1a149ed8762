// Downloads an adapter from the server, and completes its config so that PEFT loads it.
import { createReadStream, createWriteStream, existsSync } from "node:fs";
import { copyFile, mkdir, open, readFile, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { extract } from "tar-stream";
import { InputError } from "../../../schemas/errors.ts";
import { indexTensors } from "../../engine/model/safetensors.ts";
import { formatJson } from "../../util/json.ts";
import { withTempDir } from "../../util/temp-dir.ts";
import type { TinkerClient } from "./client.ts";
import { parsePath } from "./states.ts";

const [WEIGHTS, CONFIG] = ["adapter_model.safetensors", "adapter_config.json"];
const GZIP_MAGIC = 0x1f8b;

/** Only these two names are ever written, whatever paths the server gives. */
const isAdapterFile = (path: string): boolean => [WEIGHTS, CONFIG].includes(basename(path));

async function isGzip(file: string): Promise<boolean> {
  const handle = await open(file);
  const { buffer } = await handle.read(Buffer.alloc(2), 0, 2, 0).finally(() => handle.close());
  return buffer.readUInt16BE() === GZIP_MAGIC;
}

/** JAX compresses the archive and Megatron does not, under the same name. */
async function unpackAdapter(archive: string, folder: string): Promise<void> {
  const entries = extract();
  entries.on("entry", ({ name, type }, stream, next) => {
    if (type !== "file" || !isAdapterFile(name)) stream.on("end", () => next()).resume();
    else writeFile(join(folder, basename(name)), stream as AsyncIterable<Uint8Array>).then(() => next(), next);
  });
  const source = createReadStream(archive);
  const sink = entries as unknown as NodeJS.WritableStream;
  await ((await isGzip(archive)) ? pipeline(source, createGunzip(), sink) : pipeline(source, sink));
}

async function download(client: TinkerClient, path: string, folder: string, signal?: AbortSignal): Promise<void> {
  const { route } = parsePath(path);
  if (client.dialect === "skyrl") {
    const archive = join(folder, "archive");
    const source = { route: `${route.replace("sampler_weights/", "")}/download` };
    await pipeline(await client.download(source, signal), createWriteStream(archive));
    return unpackAdapter(archive, folder);
  }
  const { urls } = await client.json<{ urls: Record<string, string> }>(`${route}/external_weights_urls`, { signal });
  for (const [name, link] of Object.entries(urls).filter(([name]) => isAdapterFile(name)))
    await pipeline(await client.download({ link }, signal), createWriteStream(join(folder, basename(name))));
}

export function downloadAdapter(
  client: TinkerClient,
  path: string,
  folder: string,
  base: { name: string; revision?: string },
  signal?: AbortSignal,
): Promise<void> {
  return withTempDir(async (scratch) => {
    await download(client, path, scratch, signal);
    const [weights, configFile] = [WEIGHTS, CONFIG].map((name) => join(scratch, name));
    if (!existsSync(weights) || !existsSync(configFile))
      throw new InputError(`${client.name} exported no ${WEIGHTS} and ${CONFIG}. Serve the run with hopsmith serve.`);
    const names = [...indexTensors([weights]).keys()];
    // JAX slices an expert's matrices along the wrong axes as it saves them, and gives them names of its own.
    if (names.some((name) => /\.experts\.\d+\.\w+\.lora_A$/.test(name)))
      throw new InputError(
        `${client.name} runs SkyRL's JAX back end, whose export leaves out most of each expert's adapter. Serve the run with hopsmith serve, or train on Megatron.`,
      );
    const config = JSON.parse(await readFile(configFile, "utf8"));
    // JAX lists no modules, so PEFT would take its defaults, and silently drop the other adapters.
    config.target_modules ??= [...new Set(names.flatMap((name) => name.match(/(\w+)\.lora_A\b/)?.[1] ?? []))].sort();
    const described = { task_type: "CAUSAL_LM", base_model_name_or_path: base.name, revision: base.revision };
    await mkdir(folder, { recursive: true });
    await copyFile(weights, join(folder, WEIGHTS));
    await writeFile(join(folder, CONFIG), formatJson({ ...config, ...described, inference_mode: true }));
  });
}
