import { resolve } from "node:path";
import { type Lake, openLake } from "../lib/lake/lake.ts";
import type { Settings } from "../schemas/settings.ts";
import type { SettingsOptions } from "./settings.ts";

export const PROJECT_FOLDER = resolve(".");
export const STATE_DIRECTORY = resolve(".hopsmith");

/** What every command takes. */
export interface CommonOptions extends SettingsOptions {
  json?: boolean;
}

export async function withLake<T>(settings: Settings, use: (lake: Lake) => Promise<T>): Promise<T> {
  const lake = await openLake(settings.lake, STATE_DIRECTORY);
  try {
    return await use(lake);
  } finally {
    await lake.close();
  }
}
