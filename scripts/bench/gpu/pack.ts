// Packs the GPU benchmark with Node, onnxruntime and the Vulkan loader, for a Linux machine that has only a driver.
import { execFileSync } from "node:child_process";
import { cpSync, statSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "esbuild";
import { condaPrefix } from "../../../lib/util/conda.ts";
import { packageFile } from "../../../lib/util/release.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import type { Benchmark } from "../benchmark.ts";
import { onGpu } from "./gpu.ts";

const NAME = "hopsmith-gpu";
const MAX_ARCHIVE_BYTES = 60e6;
const BINARIES = `node_modules/onnxruntime-node/bin/napi-v6/linux/${process.arch}`;
/** The CUDA provider is left out: it alone is several times the archive's limit. */
const PACKAGE_FILES = [
  "package.json",
  "scripts/bench/gpu/peer.py",
  "node_modules/onnxruntime-common",
  "node_modules/onnxruntime-node/package.json",
  "node_modules/onnxruntime-node/dist",
  `${BINARIES}/onnxruntime_binding.node`,
  `${BINARIES}/libonnxruntime.so.1`,
];
/** Beside the loader, NVIDIA's Vulkan driver needs EGL and X11's libraries, which a headless machine may lack. */
const LIBRARY_PACKAGES = ["libvulkan-loader", "libegl", "xorg-libxext"];
const LIBRARIES = "vulkan.so.1 EGL.so.1 GLdispatch.so.0 Xext.so.6 X11.so.6 xcb.so.1 Xau.so.6 Xdmcp.so.6".split(" ");

/** It uses only the shell's built-ins, so it needs no PATH. */
const LAUNCHER = `#!/bin/sh
here=$(cd "\${0%/*}" && pwd)
export LD_LIBRARY_PATH="\${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$here/lib"
exec "$here/node" "$here/main.mjs" "$@"
`;

/** Returns the archive's size in bytes. */
async function pack(archive: string): Promise<number> {
  if (process.platform !== "linux" || Reflect.get(process.config.variables, "node_shared"))
    throw new Error("--pack needs Linux, and a Node that is one file, as the builds from nodejs.org are.");
  const libraries = await condaPrefix(LIBRARY_PACKAGES);
  if (!libraries) throw new Error("--pack takes the Vulkan loader from conda-forge, so it needs micromamba or conda.");
  return withTempDir(async (folder) => {
    const copy = (from: string, to: string): void =>
      cpSync(from, join(folder, NAME, to), { recursive: true, dereference: true });
    copy(process.execPath, "node");
    for (const path of PACKAGE_FILES) copy(packageFile(path), path);
    for (const name of LIBRARIES) copy(join(libraries, "lib", `lib${name}`), `lib/lib${name}`);
    await build({
      entryPoints: [packageFile("scripts/bench/gpu/main.ts")],
      outfile: join(folder, NAME, "main.mjs"),
      bundle: true,
      platform: "node",
      format: "esm",
      external: ["onnxruntime-node"],
      // Bundled CommonJS packages still require Node's own modules.
      banner: { js: 'const require = process.getBuiltinModule("module").createRequire(import.meta.url);' },
    });
    writeFileSync(join(folder, NAME, "run"), LAUNCHER, { mode: 0o755 });
    execFileSync("tar", ["-C", folder, "--use-compress-program", "xz -3 -T0", "-cf", archive, NAME]);
    return statSync(archive).size;
  });
}

export const gpu: Benchmark = {
  ...onGpu,
  summary: `${onGpu.summary}. --pack writes it as an archive for another machine`,
  extras: [...(onGpu.extras ?? []), "--pack"],
  async run(flags, parts) {
    if (!flags.includes("--pack")) return onGpu.run(flags, parts);
    const archive = resolve(`${NAME}.tar.xz`);
    const bytes = await pack(archive);
    return { metTargets: bytes < MAX_ARCHIVE_BYTES, archive, bytes };
  },
};
