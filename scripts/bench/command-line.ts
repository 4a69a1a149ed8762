// The built command line, as a user runs it.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { promisify } from "node:util";
import { inRepository } from "./repository.ts";

export const BIN = inRepository("dist/scripts/hopsmith.js");

export async function hopsmith<T>(folder: string, ...args: string[]): Promise<T> {
  const { stdout } = await promisify(execFile)(process.execPath, [BIN, ...args, "--json"], {
    cwd: folder,
    maxBuffer: Infinity,
  });
  return JSON.parse(stdout);
}

export function setFlags(changes: Record<string, unknown>): string[] {
  return Object.entries(changes).flatMap(([key, value]) => [
    "--set",
    `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`,
  ]);
}

/** Resolves once the worker polls, with the function that stops it. */
export async function startWorker(folder: string, ...args: string[]): Promise<() => Promise<void>> {
  await mkdir(folder, { recursive: true });
  const child = spawn(process.execPath, [BIN, "worker", ...args], {
    cwd: folder,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const ended = once(child, "exit");
  const ready = await Promise.race([once(child.stdout, "data").then(() => true), ended.then(() => false)]);
  if (!ready) throw new Error(`A worker ended as it started (exit ${child.exitCode}).`);
  return async () => {
    child.kill("SIGTERM");
    await ended;
  };
}
