// The API drives the command line. A command owns its folder, its signals and its exit, which a library must not.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { InputError } from "../../schemas/errors.ts";

const BIN = fileURLToPath(new URL("../hopsmith.js", import.meta.url));
const BAD_INPUT = 2;

/** What the command prints with --json. Throws only where it prints nothing: a run that fails still has a summary. */
export async function command<Value>(
  folder: string,
  args: readonly string[],
  onProgress?: (line: string) => void,
): Promise<Value> {
  const child = spawn(process.execPath, [BIN, "--json", ...args], { cwd: folder, stdio: ["ignore", "pipe", "pipe"] });
  let lastLine = "";
  createInterface({ input: child.stderr }).on("line", (line) => {
    lastLine = line;
    onProgress?.(line);
  });
  const [printed, [code, signal]] = await Promise.all([text(child.stdout), once(child, "close")]);
  if (printed) return JSON.parse(printed);
  throw code === BAD_INPUT ? new InputError(lastLine) : new Error(signal ? `hopsmith got ${signal}.` : lastLine);
}
