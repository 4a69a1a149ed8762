import { createRequire } from "node:module";
import { range } from "es-toolkit/math";
import { fetch as undiciFetch } from "undici";
import { expect, test, vi } from "vitest";
import { refusal } from "../../lake/fixtures.ts";
import { activity, echo, outcome, testServer } from "./fixtures.ts";

const LONG_WAIT = { timeout: 120_000 };
const DOWN = { status: 503, headers: { "retry-after": "0" }, body: "upstream is down" };
const error = (status: number, message: string, code?: string) => ({ status, body: { error: { message, code } } });

test.each([
  ["a wrong key", error(401, "Incorrect API key provided: sk-secret"), /provided: \[key\].*Put a key .* in TEST_KEY/],
  ["an unknown model", error(404, "The model `org/small` does not exist."), /serves a model named org\/small/],
  ["an unknown model, with no `error`", { status: 400, body: { detail: "Unknown model" } }, /serves a model/],
  ["spent quota", error(429, "You exceeded your current quota", "insufficient_quota"), /add credit/],
  ["spent credit, after a 200", { status: 200, body: { error: { code: 402, message: "sk-secret" } } }, /add credit/],
  ["a wrong path", { status: 404, body: "<html>\nNot Found" }, /endpoints\.local\.url/],
  ["a redirect", { status: 307, headers: { location: "/elsewhere" } }, /endpoints\.local\.url/],
  ["a wait of a day", { status: 429, headers: { "retry-after": "86400" } }, /1440 minutes/],
])("%s ends the activity's calls at once with a suggested fix, and they can be resumed", async (_name, reply, fix) => {
  vi.stubEnv("TEST_KEY", "sk-secret");
  let isFixed = false;
  const server = await testServer(() => (isFixed ? "fine" : reply));
  const endpoint = { concurrency: 2, apiKeyEnv: "TEST_KEY", paid: false };
  const { say, lake, rows } = await activity(server, { endpoint });
  for (const message of await Promise.all(range(30).map((number) => refusal(say(number))))) {
    expect(message).toMatch(fix);
    expect(message).not.toContain("sk-secret");
  }
  expect(server.requests.length).toBeLessThanOrEqual(2);
  expect(await rows()).toEqual([]);
  isFixed = true;
  expect(await (await activity(server, { endpoint, lake })).say(0)).toBe("fine");
});

test("a reply that was in flight when the run failed is cached", async () => {
  const server = await testServer(async ({ messages }, self) => {
    await vi.waitUntil(() => self.requests.length === 2, LONG_WAIT);
    return messages[0].content === "slow" ? { text: "kept", delayMs: 100 } : error(401, "Revoked");
  });
  const { say, rows, lake } = await activity(server);
  await refusal(Promise.all([say("slow"), say("refused")]));
  expect(await rows()).toMatchObject([{ outcome: "answered" }]);
  expect(await lake.store.list("calls/")).toHaveLength(1);
});

test("a failing request is sent four times in all, and only its own item is lost", async () => {
  const server = await testServer((body, self) => (body.messages[0].content === "3" ? DOWN : echo(body, self)));
  const { say } = await activity(server);
  const outcomes = await Promise.all(range(5).map((number) => outcome(say(number))));
  expect(outcomes).toEqual(["re 0", "re 1", "re 2", "unavailable", "re 4"]);
  expect(server.requests).toHaveLength(8);
});

test("a server that has been answering may fail for longer, and no item is lost", async () => {
  const server = await testServer((_, { requests }) =>
    requests.length > 1 && requests.length <= 5 ? error(500, "Down") : "fine",
  );
  const { say } = await activity(server);
  expect([await say(0), await say(1)]).toEqual(["fine", "fine"]);
});

test("a server that is still loading its model is waited for", async () => {
  const server = await testServer((_, { requests }) => (requests.length <= 4 ? error(503, "Loading model") : "fine"));
  expect(await (await activity(server)).say(0)).toBe("fine");
});

test.each([
  ["fails", DOWN, 4],
  ["rejects", error(400, "No reason"), 1],
])("a server that %s every request ends the run after a few", async (_name, reply, attempts) => {
  const server = await testServer(() => reply);
  const { say } = await activity(server, { endpoint: { concurrency: 2 } });
  expect(await refusal(Promise.all(range(200).map((number) => outcome(say(number)))))).toContain("20 calls in a row");
  expect(server.requests.length).toBeLessThanOrEqual(24 * attempts);
});

test("an unreachable server ends the run after one call's retries", async () => {
  const server = await testServer(echo);
  await server.stop();
  const { say, rows } = await activity(server);
  const messages = await Promise.all(range(500).map((number) => refusal(say(number))));
  expect([...new Set(messages)]).toEqual([expect.stringMatching(/Nothing answers for local at http.*ECONNREFUSED/)]);
  expect(await rows()).toEqual([]);
});

test("a reply that takes over 300 s arrives", async () => {
  let finish = (_reply: string): void => undefined;
  const late = new Promise<string>((resolve) => {
    finish = resolve;
  });
  const server = await testServer(() => late);
  const { say } = await activity(server);
  const plain = undiciFetch(server.url, { method: "POST", body: "{}" }).catch((thrown) => thrown.cause.code);
  const reply = say("slow");
  await vi.waitUntil(() => server.inFlight === 2, LONG_WAIT);
  // undici times its requests with its own clock, which a test can advance.
  const clock = createRequire(import.meta.url)("undici/lib/util/timers.js");
  for (const milliseconds of [1000, 400_000]) clock.tick(milliseconds);
  expect(await plain).toBe("UND_ERR_HEADERS_TIMEOUT");
  finish("at last");
  expect(await reply).toBe("at last");
  expect(server.requests).toHaveLength(2);
});

test("the configured timeout ends a request, which is recorded as possibly billed", async () => {
  const server = await testServer(() => new Promise(() => {}));
  const { say, rows } = await activity(server, { endpoint: { timeoutSeconds: 0.2 } });
  await expect(say("slow")).rejects.toMatchObject({
    reason: "unavailable",
    message: expect.stringContaining("timeoutSeconds (0.2)"),
  });
  expect(await rows()).toMatchObject(Array(3).fill({ outcome: "lost", estimated: true }));
});

test("a lone request that meets two separate hangs is not lost", async () => {
  const hang = new Promise<string>(() => {});
  const server = await testServer((_, { requests }) => (requests.length <= 2 ? hang : "fine"));
  expect(await (await activity(server, { endpoint: { timeoutSeconds: 2 } })).say("last")).toBe("fine");
});

test("a timeout after another failure, or two while the server hangs for everyone, lose no item", async () => {
  const hang = new Promise<string>(() => {});
  const script = ["fine", error(500, "Down"), hang, "fine", hang, hang, hang, hang];
  const server = await testServer((_, { requests }) => script[requests.length - 1] ?? "fine");
  const { say } = await activity(server, { endpoint: { timeoutSeconds: 2 } });
  expect([await say(0), await say(1)]).toEqual(["fine", "fine"]);
  expect(await Promise.all([say(2), say(3)])).toEqual(["fine", "fine"]);
});

test("cancelling the activity ends its requests, and frees their slots", async () => {
  const server = await testServer(() => new Promise(() => {}));
  const cancel = new AbortController();
  const { say, rows, lake } = await activity(server, { endpoint: { concurrency: 2 }, signal: cancel.signal });
  const errors = Promise.all(range(10).map((number) => say(number).catch((thrown) => thrown)));
  await vi.waitUntil(() => server.inFlight === 2, LONG_WAIT);
  cancel.abort(new Error("Cancelled"));
  expect(await errors).toEqual(Array(10).fill(cancel.signal.reason));
  expect(await rows()).toMatchObject(Array(2).fill({ outcome: "lost" }));
  expect(await lake.store.list("limits/")).toEqual([]);
});

test("a worker that starts during an outage waits it out, as one that has had an answer does", async () => {
  const server = await testServer((_, { requests }) => (requests.length <= 4 ? error(500, "Down") : "fine"));
  expect(await (await activity(server)).say("first")).toBe("fine");
});
