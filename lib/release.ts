import { existsSync } from "node:fs";
import { createRequire } from "node:module";

/** The package's folder is one level up in the source, and two in the build. */
const manifest = existsSync(new URL("../package.json", import.meta.url)) ? "../package.json" : "../../package.json";

export const RELEASE: string = createRequire(import.meta.url)(manifest).version;

export const isLaterRelease = (release: string): boolean => release.localeCompare(RELEASE, "en", { numeric: true }) > 0;
