// The parts that run code of the test suite: the contract on the real server, and the official SDK on the stand-in.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { SDK_VERSION } from "../../../lib/backends/tinker/client.ts";
import { userCacheDirectory } from "../../../lib/util/cache.ts";
import { packageFile } from "../../../lib/util/release.ts";
import type { PartResult } from "../benchmark.ts";
import { execute } from "../project.ts";
import { runPython } from "../python.ts";
import { installSkyRl, PYTHON_ENV, type SkyRl } from "./skyrl.ts";

const SDK_FIXTURE = "tests/fixtures/tinker/sdk-exchange.json";
/** Between them, these tests train, sample, score, reload, export and delete. */
const SHORT_CONTRACT = ["moves toward the rollout", "exports an adapter", "deleting a run's files"];

function runTool(tool: string, args: string[], env: object): Promise<{ stdout: string }> {
  return execute(packageFile(`node_modules/.bin/${tool}`), args, {
    cwd: packageFile("."),
    env: { ...process.env, ...env },
  });
}

interface VitestReport {
  numPassedTests: number;
  success: boolean;
  testResults: { message: string; assertionResults: { title: string; failureMessages: string[] }[] }[];
}

export async function measureContract({ url, options }: SkyRl, isShort: boolean): Promise<PartResult> {
  const titles = `tinker back end.*(${isShort ? SHORT_CONTRACT.join("|") : ""})`;
  const args = ["run", "tests/backends/contract.test.ts", "-t", titles, "--reporter", "json"];
  const env = { HOPSMITH_TEST_BACKEND_URL: url, HOPSMITH_TEST_POLICY: options.model };
  const { stdout } = await runTool("vitest", args, env).catch((failed: { stdout: string }) => failed);
  const { numPassedTests, success, testResults }: VitestReport = JSON.parse(stdout);
  const failures = testResults.flatMap(({ message, assertionResults }) => [
    ...(message ? [message] : []),
    ...assertionResults.flatMap(({ title, failureMessages }) => failureMessages.map((text) => `${title}: ${text}`)),
  ]);
  const passes = success && numPassedTests >= SHORT_CONTRACT.length;
  return { figures: { passed: numPassedTests, failures }, targets: { passes } };
}

/** Checks that the fixture, which `npm test` compares hopsmith's requests with, is what the SDK sends. */
export async function measureSdk(writesFixture: boolean): Promise<PartResult> {
  // SkyRL pins an older SDK, so this one goes in a folder that comes first on the path.
  const [bin, site] = [await installSkyRl(), join(userCacheDirectory(), `tinker-sdk-${SDK_VERSION}`)];
  const python = join(bin, "python");
  const install = ["pip", "install", "--quiet", "--python", python, "--no-deps", "--target", site];
  if (!existsSync(join(site, "tinker"))) runPython(join(bin, "uv"), [...install, `tinker==${SDK_VERSION}`]);
  const env = { ...PYTHON_ENV, PYTHONPATH: site };
  const { stdout } = await runTool("tsx", ["tests/backends/tinker/sdk-scenario.ts", python], env);
  if (writesFixture) writeFileSync(packageFile(SDK_FIXTURE), stdout);
  const [sent, recorded] = [stdout, readFileSync(packageFile(SDK_FIXTURE), "utf8")].map((text) => JSON.parse(text));
  return {
    figures: { version: SDK_VERSION, requests: sent.requests.length },
    targets: { fixture: isDeepStrictEqual(sent, recorded) },
  };
}
