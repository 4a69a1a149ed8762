import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { range } from "es-toolkit/math";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import type { Backend } from "../../../lib/backends/backend.ts";
import { TinkerClient } from "../../../lib/backends/tinker/client.ts";
import { CapReached, InputError } from "../../../schemas/errors.ts";
import type { Checkpoint } from "../../../schemas/run.ts";
import type { Fault, TinkerServer } from "../../support/tinker-server.ts";
import { DIALECTS, onStandIn, sftBatch, stepOf } from "./harness.ts";

const OPTIONS = { temperature: 1, stopTokens: [], batch: 1 };

const sampleFrom = (backend: Backend, checkpoint: Checkpoint) =>
  backend.withSampler(checkpoint, "training", ({ sample }) =>
    sample(
      range(2).map((key) => ({ context: [3, 4], key: [key], maxTokens: 4 })),
      OPTIONS,
    ),
  );

const trainFrom = (backend: Backend, from: Checkpoint, key: number) =>
  backend.train({ role: "policy", from, folder: `run/${key}`, steps: [0, 1].map((at) => stepOf(sftBatch(key + at))) });

/** Three updates, each after sampling from its checkpoint and from the first. */
async function history(backend: Backend, afterFirst = (): void => {}): Promise<unknown[]> {
  const base = await backend.initialize("policy", "run/base");
  const seen: unknown[] = [];
  let checkpoint = base;
  for (const update of range(3)) {
    seen.push(await sampleFrom(backend, checkpoint), await sampleFrom(backend, base));
    const trained = await trainFrom(backend, checkpoint, update);
    seen.push(trained.steps);
    checkpoint = trained.checkpoint;
    if (update === 0) afterFirst();
  }
  return seen;
}

/** Strikes the next request to a route. */
function strike(server: TinkerServer, route: string, fault: () => Fault): void {
  server.fault = (request) => {
    if (request.route !== route) return undefined;
    server.fault = () => undefined;
    return fault();
  };
}

const FAULTS: Record<string, (server: TinkerServer) => void> = {
  "a gradient's reply is lost": (server) => strike(server, "forward_backward", () => "drop"),
  "an update's reply is lost": (server) => strike(server, "optim_step", () => "drop"),
  "a save's reply is lost": (server) => strike(server, "save_weights", () => "drop"),
  "a result is lost": (server) => strike(server, "retrieve_future", () => 410),
  "a poll times out": (server) => strike(server, "retrieve_future", () => 408),
  "the server is busy": (server) => strike(server, "asample", () => 429),
  "the session expires between a gradient and its update": (server) =>
    strike(server, "optim_step", () => void server.expireSessions()),
  "the server restarts during sampling": (server) => strike(server, "asample", () => void server.restart()),
};

describe.each(DIALECTS)("on the %s dialect", (dialect) => {
  let undisturbed: Promise<unknown[]> | undefined;
  const expected = (onFinished?: typeof onTestFinished): Promise<unknown[]> =>
    (undisturbed ??= onStandIn({ dialect }, {}, onFinished).then(({ backend }) => history(backend)));

  test.concurrent.for(Object.keys(FAULTS))("every step counts once when %s", async (name, { onTestFinished }) => {
    const { server, backend, store } = await onStandIn({ dialect }, {}, onTestFinished);
    let fault: unknown;
    const seen = await history(backend, () => {
      FAULTS[name](server);
      fault = server.fault;
    });
    expect(server.fault).not.toBe(fault);
    expect(seen).toEqual(await expected(onTestFinished));
    await backend.delete(await store.list("checkpoints/"));
    expect([...server.states.keys()]).toEqual([]);
  });

  test("a cancelled step's pending gradient does not reach the next attempt", async () => {
    const { server, backend, open } = await onStandIn({ dialect });
    const from = await backend.initialize("policy", "run/base");
    const cancel = new AbortController();
    strike(server, "optim_step", () => {
      cancel.abort(new Error("cancelled"));
      return 503;
    });
    await expect(trainFrom(open(cancel.signal), from, 7)).rejects.toThrow("cancelled");
    expect((await trainFrom(backend, from, 0)).steps).toEqual((await expected())[2]);
  });

  test("an exported adapter names its modules and its base, and leaves nothing on the server", async () => {
    const { server, backend, folder } = await onStandIn({ dialect });
    await backend.exportAdapter(await backend.initialize("policy", "run/base"), folder, { name: "owner/base" });
    expect(JSON.parse(readFileSync(join(folder, "adapter_config.json"), "utf8"))).toMatchObject({
      target_modules: ["down_proj"],
      base_model_name_or_path: "owner/base",
    });
    expect(server.states.size).toBe(1);
  });
});

test("with no doubt, training and sampling go on in the model that is loaded", async () => {
  const { server, backend } = await onStandIn();
  let checkpoint = await backend.initialize("policy", "run/base");
  for (const update of range(3)) {
    await Promise.all([sampleFrom(backend, checkpoint), sampleFrom(backend, checkpoint)]);
    ({ checkpoint } = await trainFrom(backend, checkpoint, update));
  }
  const count = (route: string): number => server.requests.filter((request) => request.route === route).length;
  expect(["create_model", "load_weights", "save_weights_for_sampler"].map(count)).toEqual([1, 0, 3]);
});

test("a sample whose result is lost counts against the cap at its longest", async () => {
  const { server, backend, metered } = await onStandIn();
  const checkpoint = await backend.initialize("policy", "run/base");
  strike(server, "asample", () => void strike(server, "retrieve_future", () => 410));
  await sampleFrom(backend, checkpoint);
  expect(metered.sampled).toBeGreaterThan(8);
  expect(metered.sampled).toBeGreaterThanOrEqual(server.tokens.sampled);
});

test("a server with one slot serves several checkpoints in turn", async () => {
  const [roomy, tight] = [await onStandIn({ dialect: "jax" }), await onStandIn({ dialect: "jax", slots: 1 })];
  expect(await history(tight.backend)).toEqual(await history(roomy.backend));
});

describe("the hosted service's key", () => {
  const KEY = "tml-a-key-for-the-tests";
  const withKey = { backend: { apiKeyEnv: "STAND_IN_KEY" } };

  test("is exchanged for a JWT, which is renewed when it is refused, and reaches no download", async () => {
    vi.stubEnv("STAND_IN_KEY", KEY);
    const { server, backend, folder } = await onStandIn({ apiKey: KEY }, withKey);
    const checkpoint = await backend.initialize("policy", "run/base");
    server.restart();
    await backend.exportAdapter(checkpoint, folder, { name: "base" });
    const routesWith = (credential: string): string[] =>
      server.requests.filter((request) => request.credential === credential).map(({ route }) => route);
    expect(routesWith("key")).toEqual(["client/config", "auth/token", "auth/token"]);
    expect(routesWith("none")).toEqual([expect.stringMatching(/^\/files/), expect.stringMatching(/^\/files/)]);
  });

  test("follows a download's redirects only within its own server", async () => {
    vi.stubEnv("STAND_IN_KEY", KEY);
    const keys: unknown[] = [];
    async function serve(answer: RequestListener): Promise<string> {
      const server = createServer((request, response) => {
        if (request.method === "POST") return response.end("{}");
        keys.push(request.headers["x-api-key"]);
        answer(request, response);
      });
      await once(server.listen(0, "127.0.0.1"), "listening");
      onTestFinished(() => void server.close());
      return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    }
    const storage = await serve((_, response) => response.end("weights"));
    const url = await serve(({ url }, response) =>
      response.writeHead(302, { location: url === "/api/v1/moved" ? storage : "moved" }).end(),
    );
    const client = await TinkerClient.connect({ url, apiKeyEnv: "STAND_IN_KEY", timeoutSeconds: 5, waitSeconds: 0 });
    expect(await new Response(await client.download({ route: "file" })).text()).toBe("weights");
    expect(keys).toEqual([KEY, KEY, undefined]);
  });

  test("stays out of the error when it is wrong", async () => {
    vi.stubEnv("STAND_IN_KEY", "tml-a-wrong-key");
    const { backend } = await onStandIn({ apiKey: KEY }, withKey);
    await expect(backend.check()).rejects.toThrow(/401: \[key\] is not a valid credential.*backend\.apiKeyEnv/);
  });
});

test("a billing pause pauses the run, and a server that stays down ends it", async () => {
  const { server, backend } = await onStandIn({}, { backend: { waitSeconds: 0 } });
  server.fault = () => 402;
  await expect(backend.check()).rejects.toThrow(CapReached);
  server.fault = () => 503;
  await expect(backend.check()).rejects.toThrow(InputError);
});
