// The command line as a child process. A command owns its folder, signals and exit, which a library or worker must not.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { InputError } from "../schemas/errors.ts";

const BIN = fileURLToPath(new URL("../scripts/hopsmith.js", import.meta.url));
const BAD_INPUT = 2;

/** What the command prints with --json. Throws only where it prints nothing: a run that fails still has a summary. */
export async function command<Value>(
  folder: string,
  args: readonly string[],
  { onProgress, signal }: { onProgress?(line: string): void; signal?: AbortSignal } = {},
): Promise<Value> {
  const child = spawn(process.execPath, [BIN, "--json", ...args], {
    cwd: folder,
    signal,
    stdio: ["ignore", "pipe", "pipe"],
  });
  let lastLine = "";
  createInterface({ input: child.stderr }).on("line", (line) => {
    lastLine = line;
    onProgress?.(line);
  });
  const [printed, [code, killedBy]] = await Promise.all([text(child.stdout), once(child, "close")]);
  if (printed) return JSON.parse(printed);
  throw code === BAD_INPUT ? new InputError(lastLine) : new Error(killedBy ? `hopsmith got ${killedBy}.` : lastLine);
}
