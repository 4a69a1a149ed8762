// Tests the packed tarball, installed outside the checkout without dev dependencies.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { blocks, ROOT, shell } from "../support/manual.ts";
import { project, QUICK } from "../support/project.ts";

const { folder, write, sql } = project({
  ...QUICK,
  preference: { ...QUICK.preference, examples: 4 },
  sft: { examples: 8 },
  grpo: { ...QUICK.grpo, epochs: 1 },
});
const installed = (path: string) => join(folder, "node_modules", path);
const path = [installed(".bin"), process.env.HOPSMITH_TARBALL_NODE ?? dirname(process.execPath)].join(delimiter);
const sh = (script: string) => shell(script, folder, path);
const manifest = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const locked = JSON.parse(readFileSync(join(ROOT, "package-lock.json"), "utf8")).packages;
const [runsExample, rewardExample] = blocks("docs/api.md", "js");

beforeAll(async () => {
  write("package.json", '{"private": true, "type": "module"}');
  // Packs without scripts, since a build would delete dist/ while other tests use it.
  await sh('npm pack --ignore-scripts "$HOPSMITH_ROOT"');
  await sh("ONNXRUNTIME_NODE_INSTALL=skip npm install --prefer-offline --no-audit --no-fund ./hopsmith-*.tgz");
});

test("the package has its licence and schema, and neither dev dependencies nor native code in the workflows' bundle", () => {
  expect(["LICENSE", "hopsmith.schema.json"].filter((name) => !existsSync(installed(`hopsmith/${name}`)))).toEqual([]);
  const tools = Object.keys(manifest.devDependencies).filter((name) => locked[`node_modules/${name}`].dev);
  expect(tools).toContain("typescript");
  expect(tools.filter((name) => existsSync(installed(name)))).toEqual([]);
  const bundle = readFileSync(installed("hopsmith/dist/workflow-bundle.js"), "utf8");
  expect(bundle).toContain("workflows/pipeline.js");
  expect(bundle).not.toMatch(/node_modules\/(onnxruntime|@duckdb|@temporalio\/core-bridge)|\.node["']/);
});

test("the operator's guide recovers a stopped run", async () => {
  const printed = await sh(blocks("docs/guides/operator.md", "sh").join(""));
  expect(printed).toContain("hopsmith resume drill");
  expect(await sql("SELECT status FROM runs WHERE id = 'drill'")).toEqual([{ status: "completed" }]);
});

test("the API's examples run, and reach the same weights as the recovered run", async () => {
  write("runs.js", runsExample);
  expect(await sh("node runs.js")).toContain("model: 'grpo'");
  const ends = await sql(
    "SELECT run_id, arg_max(weights_sha256, step) AS hash FROM steps WHERE stage = 'grpo' GROUP BY ALL",
  );
  expect(ends).toHaveLength(2);
  expect(ends[0].hash).toBe(ends[1].hash);
  write("reward.js", rewardExample);
  expect(await sh("node reward.js")).toMatch(/^\[ 1, -?0[.\d]* \] \[ 0.707/);
});

test("the web page is served whole, and stops on Ctrl-C", async () => {
  const command = [installed(".bin/hopsmith"), "ui", "--port", "0", "--json"];
  const server = spawn(process.execPath, command, { cwd: folder, stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => void server.kill());
  const { url } = JSON.parse(String(await once(server.stdout, "data")));
  for (const page of ["/", "/ui.css", "/ui.js"]) expect((await fetch(url + page)).status).toBe(200);
  server.kill("SIGINT");
  expect(await once(server, "exit")).toEqual([0, null]);
});

test("the types need no dev dependency, and catch a wrong setting", async () => {
  write("typed.ts", `${runsExample}// @ts-expect-error\nawait project.run({ grpo: { steps: "many" } });\n`);
  const flags = "--noEmit --strict --skipLibCheck --module nodenext --target es2023";
  expect(await sh(`"$HOPSMITH_ROOT/node_modules/.bin/tsc" ${flags} typed.ts`)).toBe("");
});
