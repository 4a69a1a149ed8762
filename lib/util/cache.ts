import { readdir, rm, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";

/** The directory for downloads that all projects share. It may not exist yet. */
export function userCacheDirectory(): string {
  const { HOPSMITH_CACHE, XDG_CACHE_HOME } = process.env;
  return resolve(HOPSMITH_CACHE || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "hopsmith"));
}

const IDLE_MS = 2 * 86_400_000;

/** Release 0.1.0 cached a float32 copy of each model. One that was read lately may still serve a worker of that release. */
export async function deleteIdleFloat32Copies(): Promise<void> {
  const folder = join(userCacheDirectory(), "float32");
  for (const name of await readdir(folder).catch(() => [])) {
    const file = join(folder, name);
    // Another worker may be deleting it too.
    const found = await stat(file).catch(() => undefined);
    if (found && Date.now() - found.atimeMs > IDLE_MS) await rm(file, { force: true });
  }
}
