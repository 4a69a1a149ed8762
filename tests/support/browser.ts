import { type Browser, chromium, type Page } from "playwright-core";
import which from "which";

/** Returns undefined if Chromium is not on PATH. In CI, that is an error. */
export function findChromium(): string | undefined {
  const path = which.sync("chromium", { nothrow: true }) ?? which.sync("chromium-browser", { nothrow: true });
  if (path) return path;
  if (process.env.CI === "true") throw new Error("Chromium is not on PATH");
  console.warn("Chromium is not on PATH: skipping the browser tests.");
  return undefined;
}

/** Starts a browser that resolves no host name, and so reaches no server but the test's own. */
export function launchChromium(executablePath: string | undefined): Promise<Browser> {
  const args = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
  const rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
  return chromium.launch({ executablePath, args: [...args, rules] });
}

export async function withPage(executablePath: string | undefined, use: (page: Page) => Promise<void>): Promise<void> {
  const browser = await launchChromium(executablePath);
  try {
    // The page's Content Security Policy would hide a failure to escape markup.
    await use(await browser.newPage({ bypassCSP: true }));
  } finally {
    await browser.close();
  }
}
