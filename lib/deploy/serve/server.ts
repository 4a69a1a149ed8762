// The routes of `serve`.

import { isUtf8 } from "node:buffer";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { streamSSE } from "hono/streaming";
import type { Model } from "openai/resources/models";
import type { GraderPlugin } from "../../agent/grader.ts";
import { isProviderFailure, type WithSearch } from "../../search/search.ts";
import { AccessError, accessGuard, type HttpServer, listen, type ServerAccess } from "../../util/http-server.ts";
import { tryParseJson } from "../../util/json.ts";
import { ApiError } from "./api-error.ts";
import { type ChatService, streamCompletion, toChatCompletion } from "./chat-completions.ts";
import { ignoredFields, parseChatRequest } from "./chat-request.ts";
import { grade, readOn, retrieve } from "./trainer-routes.ts";

const MAX_BODY_BYTES = 2 ** 20;
/** An alias for whichever model is served, so that clients need no change when a new run is deployed. */
const MODEL_ALIAS = "hopsmith";
const ROUTES = "POST /v1/chat/completions, /retrieve, /read-on and /grade, and GET /v1/models and /health";

interface ServedAgent {
  service: ChatService;
  model: Model;
}

export interface ServerConfig {
  /** A server with no agent still searches and grades. */
  agent?: ServedAgent;
  withSearch: WithSearch;
  /** Loads `grpo.grader` when it is needed, so that an agent can be served without that file. */
  graderPlugin(): Promise<GraderPlugin | undefined>;
  access: ServerAccess;
  /** Called for each server-side failure. */
  onFailure(error: unknown): void;
}

async function jsonBody({ req }: Context): Promise<unknown> {
  // Require JSON, because a web page can post the other common types without a CORS preflight.
  if (!/^application\/json\s*(;|$)/i.test(req.header("content-type") ?? ""))
    throw new ApiError(415, "unsupported_media_type", "Send the body with Content-Type: application/json.");
  const body = Buffer.from(await req.arrayBuffer());
  if (!isUtf8(body)) throw new ApiError(400, "invalid_json", "The request's body is not UTF-8. Send it as UTF-8.");
  const json = tryParseJson(new TextDecoder().decode(body));
  if (json === undefined) throw new ApiError(400, "invalid_json", "The request's body is not valid JSON.");
  return json;
}

function jsonRoute(answer: (body: unknown, signal: AbortSignal) => Promise<object>) {
  return async (context: Context): Promise<Response> =>
    context.json(await answer(await jsonBody(context), context.req.raw.signal));
}

function tooLarge(): never {
  throw new ApiError(413, "request_too_large", `The request's body is over ${MAX_BODY_BYTES} bytes.`);
}

function createRoutes({ agent, withSearch, graderPlugin, access, onFailure }: ServerConfig): Hono {
  function toApiError(error: unknown, { req }: Context): ApiError {
    if (error instanceof ApiError) return error;
    if (error instanceof AccessError) return new ApiError(error.status, error.code, error.message);
    if (!req.raw.signal.aborted) onFailure(error);
    // Hide the cause from the client, because it may name the server's files and services.
    if (isProviderFailure(error)) return new ApiError(502, "search_failed", "The search provider failed. Try again.");
    return new ApiError(500, "internal_error", "The request failed. The server's log says why.");
  }

  function agentNamed(name: string = MODEL_ALIAS): ServedAgent {
    if (agent && (name === MODEL_ALIAS || name === agent.model.id)) return agent;
    const served = agent ? `${agent.model.id}, also named ${MODEL_ALIAS}` : "the search, and no trained agent";
    throw new ApiError(404, "model_not_found", `This server has only ${served}.`, "model");
  }

  async function complete(context: Context): Promise<Response> {
    const request = parseChatRequest(await jsonBody(context));
    const { service, model } = agentNamed(request.model);
    const start = await service.accept(request, context.req.raw.signal);
    context.header("Hopsmith-Ignored", ignoredFields(request).join(", ") || undefined);
    if (!request.stream) return context.json(toChatCompletion(model.id, await start()));
    const withUsage = request.stream_options?.include_usage ?? false;
    return streamSSE(context, (stream) =>
      streamCompletion(stream, start, model.id, withUsage, (error) => toApiError(error, context)),
    );
  }

  const guard = accessGuard(access);
  const routes = new Hono();
  // A load balancer's probe has no token.
  routes.use((context, next) => (access.token && context.req.path === "/health" ? next() : guard(context, next)));
  return routes
    .get("/health", (context) => context.json({ status: "ok" }))
    .get("/v1/models", (context) => context.json({ object: "list", data: agent ? [agent.model] : [] }))
    .get("/v1/models/:name", (context) => context.json(agentNamed(context.req.param("name")).model))
    .use(bodyLimit({ maxSize: MAX_BODY_BYTES, onError: tooLarge }))
    .post("/v1/chat/completions", complete)
    .post(
      "/retrieve",
      jsonRoute((body, signal) => retrieve(withSearch, body, signal)),
    )
    .post(
      "/read-on",
      jsonRoute((body, signal) => readOn(withSearch, body, signal)),
    )
    .post(
      "/grade",
      jsonRoute(async (body) => grade(await graderPlugin(), body)),
    )
    .notFound(() => {
      throw new ApiError(404, "unknown_url", `This server has ${ROUTES}.`);
    })
    .onError((error, context) => {
      const { body, status } = toApiError(error, context);
      return context.json(body, status, status === 401 ? { "WWW-Authenticate": "Bearer" } : {});
    });
}

export async function startServer(config: ServerConfig, port: number): Promise<HttpServer> {
  const { url, close } = await listen(createRoutes(config), config.access, port);
  return { url, close: (graceMs) => close(graceMs).then(() => config.agent?.service.drain()) };
}
