// Keeps one TensorBoard event file for each run, on this machine. It only grows, so a running TensorBoard follows it.
import { appendFile, readFile, rm, stat, truncate } from "node:fs/promises";
import { join } from "node:path";
import type { Run } from "../../runs/run.ts";
import { writeFileAtomic } from "../../util/atomic-file.ts";
import { tryParseJson } from "../../util/json.ts";
import { withLock } from "../../util/lock.ts";
import { makeDirectory } from "../../util/state-directory.ts";
import { fileHeader, scalarEvent } from "./event-file.ts";
import { unseenScalars } from "./scalars.ts";

/** What the event file holds. Any bytes past `size` are from a writer that was killed. */
interface Cursor {
  file: string;
  size: number;
  parts: string[];
}

export const tensorboardFolder = (stateDirectory: string): string => join(stateDirectory, "tensorboard");

/** Appends the points that the file lacks. Returns its path, or null for a run that has no point yet. */
export function writeEvents(run: Run, stateDirectory: string): Promise<string | null> {
  const folder = join(tensorboardFolder(stateDirectory), run.id);
  const createdAt = Date.parse(run.plan.createdAt);
  // The time tells the run from an earlier one that had its id.
  const file = `events.out.tfevents.${createdAt}.hopsmith`;
  const [path, cursorPath] = [join(folder, file), join(folder, "cursor.json")];
  return withLock(folder, async () => {
    const stored = tryParseJson(await readFile(cursorPath, "utf8").catch(() => "")) as Cursor | undefined;
    const size = (await stat(path).catch(() => undefined))?.size ?? -1;
    const cursor = stored?.file === file && stored.size <= size ? stored : undefined;
    const { scalars, parts } = await unseenScalars(run, cursor?.parts ?? []);
    if (parts.length === 0) return cursor ? path : null;
    if (cursor) await truncate(path, cursor.size);
    else await rm(folder, { recursive: true, force: true });
    await makeDirectory(folder);
    const events = Buffer.concat([...(cursor ? [] : [fileHeader(createdAt)]), ...scalars.map(scalarEvent)]);
    await appendFile(path, events);
    const next: Cursor = {
      file,
      size: (cursor?.size ?? 0) + events.length,
      parts: [...(cursor?.parts ?? []), ...parts],
    };
    await writeFileAtomic(cursorPath, JSON.stringify(next));
    return path;
  });
}
