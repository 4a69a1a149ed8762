// `hopsmith ui`, in Chromium and over HTTP, on one prepared lake.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { Hono } from "hono";
import { parseHTML } from "linkedom";
import type { Browser, Page } from "playwright-core";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { Review } from "../../../lib/data/review/review.ts";
import { axisTicks } from "../../../lib/inspect/html/axis.ts";
import { startUi } from "../../../lib/inspect/ui/server.ts";
import { type Lake, openLake } from "../../../lib/lake/lake.ts";
import { listRecordParts, markerKey } from "../../../lib/lake/layout.ts";
import type { Run } from "../../../lib/runs/run.ts";
import { type HttpServer, listen } from "../../../lib/util/http-server.ts";
import { LakeSettings } from "../../../schemas/settings-data.ts";
import { createFixtureRun } from "../../../scripts/bench/export/fixtures.ts";
import { minioForFile, onMinio, scratchFolder, testLake } from "../../lake/fixtures.ts";
import { findChromium, launchChromium } from "../../support/browser.ts";
import { MARKUP, PASSAGE, prepareLake, ROLLOUTS_PER_STEP, STEPS, takeStep } from "./fixture.ts";

const LOOPBACK = { address: "127.0.0.1" };
const [chromium, minio] = [findChromium(), await minioForFile()];
const folder = mkdtempSync(join(tmpdir(), "hopsmith-ui-"));
const problems: unknown[] = [];
let [lake, live, server]: [Lake, Run, HttpServer] = [];

const serve = (served: Lake, token?: string) =>
  startUi(served, { access: { ...LOOPBACK, token }, port: 0, onFailure: (error) => problems.push(error) });

async function serveForTest(served: Lake, token?: string): Promise<string> {
  const { url, close } = await serve(served, token);
  onTestFinished(() => close(0));
  return url;
}

beforeAll(async () => {
  lake = await openLake(LakeSettings.parse({ url: join(folder, "lake") }), folder);
  live = await prepareLake(lake);
  server = await serve(lake);
});
afterEach(() => expect(problems.splice(0)).toEqual([]));
afterAll(async () => {
  await server.close(0);
  await lake.close();
  rmSync(folder, { recursive: true });
});

async function read(path: string, url = server.url, status = 200) {
  const response = await fetch(url + path);
  expect(response.status, path).toBe(status);
  const main = parseHTML(await response.text()).document.querySelector("main");
  const links = (selector: string) => [...main.querySelectorAll(selector)].map((link) => link.getAttribute("href"));
  return { text: main.textContent, links };
}

const verdicts = async () => (await Review.read(lake)).history;

describe.skipIf(!chromium)("in a browser", () => {
  let [browser, page]: [Browser, Page] = [];
  const shown = () => page.locator("main").innerText();
  const press = (name: string) =>
    Promise.all([page.waitForEvent("load"), page.getByRole("button", { name }).first().click()]);

  beforeAll(async () => {
    browser = await launchChromium(chromium);
    page = await browser.newPage();
    // The console also reports whatever the Content Security Policy blocks.
    page.on("console", (logged) => problems.push(logged.text()));
    page.on("pageerror", (error) => problems.push(error));
    page.on("dialog", (dialog) => dialog.dismiss().then(() => problems.push("dialog")));
    await page.clock.install();
  });
  afterAll(() => browser.close());

  test.each([
    ["/", /nightly stale failed.*live running.*3\/10 steps.*broken failed.*Out of memory/s],
    ["/run?run=broken", /Out of memory.*takeSteps, attempt 3.*hopsmith resume broken.*Entropy/s],
    ["/compare?from=broken&to=live", /seed\s+0\s+1.*0 lost and 1 gained.*Gradient norm.*graded by rule/s],
    ["/log?run=broken", /takeSteps, attempt 3, on worker 7@box/],
    ["/settings?run=live", /grpo\.groupSize/],
    ["/rollouts", /90 rollouts.*step 3.*reward 0\.725/s],
    ["/rollout?run=live&id=1-0", /search_web.*Its group.*preference\s+0\.8.*0\.1 × 0\.5 = -0\.05.*Expected\s+7400/s],
    ["/questions", /2 questions/],
    ["/question?dataset=synthesized&id=port", /Evidence: Broker: ports.*javascript:alert/s],
    [`/document?id=${encodeURIComponent(PASSAGE)}`, /Before it.*Questions that quote it.*Who wrote the broker/s],
    ["/rubrics", /1 rubric /],
    ["/rubric?dataset=rubrics&id=rubric", /Criteria.*judged by a model.*Evidence/s],
    ["/demonstrations", /1 demonstration /],
    ["/demonstration?dataset=sft&id=demo", /Reasoning.*\[web:1\] Broker: ports cited/s],
    ["/rejects?reason=leak", /2 rejects.*leak\s+2.*no_quote\s+1/s],
    [`/search?q=${encodeURIComponent(MARKUP)}`, /Questions.*Passages.*Rubrics.*Demonstrations/s],
  ])("%s fits a desktop and a phone, and shows markup as text", async (path, expected) => {
    await page.goto(server.url + path);
    const text = await shown();
    expect(text).toMatch(expected);
    expect(text).toContain("</title><script>document.title=");
    const found = await page.evaluate(`({
      injected: document.querySelectorAll("img, script:not([src='/ui.js']), a:not([href^='/']):not([href^='#'])").length,
      axes: [...document.querySelectorAll("[aria-label$='axis tick label']")].map((axis) => [...axis.children].map((tick) => tick.textContent)),
    })`);
    expect(found.injected).toBe(0);
    for (const labels of found.axes) expect(labels).toEqual([...new Set(labels)]);
    expect(found.axes.length > 0).toBe(/^\/(run|compare)\?/.test(path));
    await page.evaluate(`document.querySelectorAll("details").forEach((details) => { details.open = true })`);
    for (const width of [360, 1280]) {
      await page.setViewportSize({ width, height: 740 });
      expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(width);
    }
  });

  test("reasoning and long results are folded, a citation opens its result, and that leads to the marked evidence", async () => {
    await page.goto(`${server.url}/rollout?run=live&id=1-0`);
    expect(await shown()).not.toMatch(/Look it up|More\./);
    // The passage's own text looks like a second result, but the search gave only one.
    expect(await page.locator(".turn .wrong").allInnerTexts()).toEqual(["[web:2]"]);
    await page.getByRole("link", { name: "[web:1]", exact: true }).click();
    await page.getByRole("link", { name: "Open the passage" }).click();
    expect(await page.locator(".card mark").innerText()).toBe("The broker listens\non port 7400.");
  });

  test("a running run's page shows a new step by itself, and keeps what is unfolded", async () => {
    await page.goto(`${server.url}/compare?from=broken&to=live`);
    await page.getByText("1 note").first().click();
    await takeStep(live, STEPS + 1);
    await page.clock.fastForward(5000);
    await page.getByText("4/10 steps").waitFor();
    expect(await page.locator("details[open]").count()).toBe(1);
  });

  test("a refused edit keeps what was typed, and a row can be edited, banned and accepted again", async () => {
    await page.goto(`${server.url}/question?dataset=synthesized&id=port`);
    await page.getByText("Edit", { exact: true }).click();
    await page.locator("[name=question]").fill("Who wrote the broker?");
    await press("Save the edit");
    expect(await page.getByRole("alert").innerText()).toContain("already the question other");
    expect(await page.locator("[name=question]").inputValue()).toBe("Who wrote the broker?");
    expect(problems.splice(0)).toEqual([expect.stringContaining("status of 400")]);

    await page.locator("[name=question]").fill("Quel port ?\nRéponds.");
    await press("Save the edit");
    expect(await page.locator(".question").innerText()).toBe("Quel port ?\nRéponds.");
    await page.getByLabel("Note").first().fill(MARKUP);
    await page.keyboard.press("Enter");
    await press("Ban");
    await page.goto(`${server.url}/verdicts?verdict=ban`);
    expect(await shown()).toContain(MARKUP);
    await page.setViewportSize({ width: 360, height: 740 });
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(360);
    await press("Accept");
    expect(await shown()).toContain("No verdict matches");
    const edit = JSON.stringify({ question: "Quel port ?\nRéponds." });
    expect(await verdicts()).toMatchObject([
      { row_id: "port", verdict: "edit", edit },
      { row_id: "port", verdict: "ban", note: MARKUP },
      { row_id: "port", verdict: "accept", edit },
    ]);
    expect((await read("/questions?verdict=none_yet")).links(".list a")).toEqual([
      "/question?dataset=synthesized&id=other",
    ]);
  });

  test("another site's form gives no verdict", async () => {
    const form = `<form method="post" action="${server.url}/verdict"><input name="id" value="other"><button name="verdict" value="ban">Go</button></form>`;
    const site = await listen(
      new Hono().get("*", (context) => context.html(form)),
      LOOPBACK,
      0,
    );
    onTestFinished(() => site.close(0));
    const before = await verdicts();
    await page.goto(site.url);
    await press("Go");
    expect(await page.content()).toContain("Only this server's own pages");
    await page.goto("about:blank");
    expect(problems.splice(0)).toContainEqual(expect.stringContaining("status of 403"));
    expect(await verdicts()).toEqual(before);
  });
});

test("rollouts are filtered, and paging gives each one once", async () => {
  const idsAt = async (query: string) => {
    const ids: string[] = [];
    for (let path = `/rollouts?${query}`; path; ) {
      const { links } = await read(path);
      ids.push(...links(".sample").map((href) => new URL(href, server.url).searchParams.get("id")));
      [path] = links(".pager a[href*='part=']");
    }
    return ids;
  };
  const all = await idsAt("");
  expect(all.toSorted()).toEqual((await lake.records("rollouts", "live")).map(({ id }) => id).sort());
  expect(all.slice(-ROLLOUTS_PER_STEP).every((id) => id.startsWith("1-"))).toBe(true);
  expect(await idsAt("step=2&grade=right&kind=rubric&stage=")).toEqual(["2-24", "2-27"]);
  expect(await idsAt("step=1&grade=right&kind=lookup")).toEqual(["1-0", "1-3"]);
  expect(await idsAt("run=broken&prompt=port&grade=right")).toEqual(["1-0", "1-3"]);
  expect(await idsAt("q=GUESS1x2x+port")).toEqual(["1-2"]);
  expect(await idsAt(`model=${encodeURIComponent(MARKUP)}`)).toEqual(["1-0"]);
});

test("a part that is taken out of the lake, as by a purge, is no longer shown", async () => {
  expect((await read("/rollouts?run=broken")).text).toContain("30 rollouts");
  const [part] = await listRecordParts(lake.store, "rollouts", "broken");
  await lake.store.delete(markerKey("rollouts", "broken", part));
  expect((await read("/rollouts?run=broken")).text).toContain("No rollout matches");
});

test("a bad address gets a page that names the cause", async () => {
  expect((await read("/run?run=../x", server.url, 404)).text).toContain('no run "../x"');
  expect((await read("/question?dataset=synthesized&id=it's", server.url, 404)).text).toContain("it's");
  expect((await read("/rollouts?step=1;", server.url, 400)).text).toContain("step must be a whole number");
  expect((await read(`/search?q=${"a".repeat(501)}`, server.url, 400)).text).toContain("at most 500");
});

describe("the guard", () => {
  /** Unlike `fetch`, this sends any Host. */
  const send = (url: string, headers: Record<string, string>, body?: string) =>
    new Promise<{ status: number; headers: object }>((resolve, reject) => {
      request(url, { method: body ? "POST" : "GET", headers }, (response) =>
        resolve({ status: response.resume().statusCode, headers: response.headers }),
      )
        .on("error", reject)
        .end(body);
    });
  const BAN = "id=other&verdict=ban";

  test("refuses a foreign Host or Origin, and a verdict with no Origin or by GET", async () => {
    const before = await lake.store.list("");
    const foreign = { host: "site.example", origin: "http://site.example" };
    expect(await send(server.url, { host: foreign.host })).toMatchObject({ status: 403 });
    for (const headers of [foreign, { origin: foreign.origin }, { origin: "null" }, {}])
      expect(await send(`${server.url}/verdict`, headers, BAN)).toMatchObject({ status: 403 });
    expect(await send(`${server.url}/verdict?${BAN}`, { origin: server.url })).toMatchObject({ status: 404 });
    expect(await send(`${server.url}/search?q=broker`, {})).toMatchObject({
      status: 200,
      headers: {
        "content-security-policy": expect.stringMatching(/^default-src 'none'(?!.*unsafe)/),
        "cache-control": "no-store",
      },
    });
    expect(await lake.store.list("")).toEqual(before);
  });

  test("with a token, asks for it as a password, still refuses another Origin, and redirects only to its own pages", async () => {
    const url = await serveForTest(lake, "secret");
    const signedIn = (password: string) => ({ authorization: `Basic ${btoa(`me:${password}`)}` });
    expect(await send(url, signedIn("wrong"))).toMatchObject({
      status: 401,
      headers: { "www-authenticate": expect.stringMatching(/^Basic/) },
    });
    expect(await send(`${url}/verdict`, { ...signedIn("secret"), origin: "http://site.example" }, BAN)).toMatchObject({
      status: 403,
    });
    const accept = "id=demo&verdict=accept&back=/.//site.example";
    expect(await send(`${url}/verdict`, { ...signedIn("secret"), origin: url }, accept)).toMatchObject({
      status: 303,
      headers: { location: "/" },
    });
  });
});

/** Opens one page of each kind that links lead to, and returns their paths. */
async function crawl(served: Lake, ...starts: string[]): Promise<string[]> {
  const url = await serveForTest(served);
  const menu = [
    "/",
    "/rollouts",
    "/questions",
    "/rubrics",
    "/demonstrations",
    "/rejects",
    "/verdicts",
    "/search?q=the",
  ];
  const pages = new Map([...menu, ...starts].map((path) => [path.split("?")[0], path]));
  for (const path of pages.values())
    for (const href of (await read(path, url)).links("a[href^='/']"))
      if (!pages.has(href.split("?")[0])) pages.set(href.split("?")[0], href);
  return [...pages.keys()];
}

test("an empty lake has every list, and stays empty", async () => {
  const empty = await testLake();
  await crawl(empty);
  expect(await empty.store.list("")).toEqual([]);
});

test("the lake of release 0.1.0 has every page", async () => {
  const project = scratchFolder();
  execFileSync("tar", [
    "--extract",
    "--file",
    fileURLToPath(new URL("../../fixtures/released/0.1.0.tar.gz", import.meta.url)),
    "--directory",
    project,
  ]);
  const released = await testLake({}, join(project, ".hopsmith"));
  expect(await crawl(released, "/compare?from=whole&to=paused")).toEqual(
    expect.arrayContaining(["/run", "/log", "/rollout", "/question", "/document", "/rubric", "/demonstration"]),
  );
});

test.skipIf(!minio)("an S3 lake shows the same runs, rollouts and evidence", async () => {
  const copy = await testLake(onMinio(minio));
  await Promise.all((await lake.store.list("")).map(async (key) => copy.store.put(key, await lake.store.get(key))));
  const url = await serveForTest(copy);
  for (const path of ["/run?run=broken", "/rollouts?grade=wrong", "/rubric?dataset=rubrics&id=rubric"])
    expect((await read(path, url)).text).toBe((await read(path)).text);
});

test("an axis covers its values with a few ticks, whose labels differ", () => {
  const sized = (max: number) =>
    fc
      .tuple(fc.integer({ min: -999, max: 999 }), fc.integer({ min: -12, max }))
      .map(([digits, power]) => digits * 10 ** power);
  fc.assert(
    fc.property(sized(9), sized(3), (low, span) => {
      const { ticks, tickFormat, domain } = axisTicks([low, low + span]);
      expect(new Set(ticks.map(tickFormat)).size).toBe(ticks.length);
      expect(ticks.length).toSatisfy((count: number) => count >= 2 && count <= 7);
      expect(low).toSatisfy(
        (value: number) => value >= domain[0] - 1e-9 * Math.abs(value) && value <= domain[1] + 1e-9 * Math.abs(value),
      );
    }),
  );
  expect([1, 2, 3].map((last) => axisTicks([1, last], { whole: true }).ticks)).toEqual([[1], [1, 2], [1, 2, 3]]);
});

test("the rollouts page opens on the latest run that has any", async () => {
  await createFixtureRun(lake, { id: "unsampled" });
  const { text } = await read("/rollouts");
  expect(text).toContain("unsampled");
  expect(text).toMatch(/[1-9]\d* rollouts/);
});
