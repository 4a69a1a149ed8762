// The HTTP server of `serve`: its routes, start-up and graceful shutdown.

import { isUtf8 } from "node:buffer";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { streamSSE } from "hono/streaming";
import type { Model } from "openai/resources/models";
import { AccessError, accessGuard, type HttpServer, listen, type ServerAccess } from "../../util/http-server.ts";
import { ApiError } from "./api-error.ts";
import { type ChatService, parseChatRequest, streamCompletion, toChatCompletion } from "./chat-completions.ts";

const MAX_BODY_BYTES = 2 ** 20;
/** An alias for whichever model is served, so that clients need no change when a new run is deployed. */
const MODEL_ALIAS = "hopsmith";

interface ServerConfig {
  model: Model;
  access: ServerAccess;
  /** Called for each server-side failure. */
  onFailure(error: unknown): void;
}

function createRoutes(service: ChatService, { model, access, onFailure }: ServerConfig): Hono {
  function toApiError(error: unknown, { req }: Context): ApiError {
    if (error instanceof ApiError) return error;
    if (error instanceof AccessError) return new ApiError(error.status, error.code, error.message);
    if (!req.raw.signal.aborted) onFailure(error);
    // Hide the cause from the client, because it may name the server's files and services.
    return new ApiError(500, "internal_error", "The agent failed. The server's log says why.");
  }

  function checkModel(name: string = MODEL_ALIAS): Model {
    if (name === MODEL_ALIAS || name === model.id) return model;
    throw new ApiError(404, "model_not_found", `This server has only ${model.id}, also named ${MODEL_ALIAS}.`, "model");
  }

  async function complete(context: Context): Promise<Response> {
    const { req } = context;
    // Require JSON, because a web page can post the other common types without a CORS preflight.
    if (!/^application\/json\s*(;|$)/i.test(req.header("content-type") ?? ""))
      throw new ApiError(415, "unsupported_media_type", "Send the body with Content-Type: application/json.");
    const body = Buffer.from(await req.arrayBuffer());
    if (!isUtf8(body)) throw new ApiError(400, "invalid_json", "The request's body is not UTF-8. Send it as UTF-8.");
    const request = parseChatRequest(new TextDecoder().decode(body));
    checkModel(request.model);
    const start = service.accept(request, req.raw.signal);
    if (!request.stream) return context.json(toChatCompletion(model.id, await start()));
    const withUsage = request.stream_options?.include_usage ?? false;
    return streamSSE(context, (stream) =>
      streamCompletion(stream, start, model.id, withUsage, (error) => toApiError(error, context)),
    );
  }

  function tooLarge(): never {
    throw new ApiError(413, "request_too_large", `The request's body is over ${MAX_BODY_BYTES} bytes.`);
  }

  return new Hono()
    .use(accessGuard(access))
    .get("/v1/models", (context) => context.json({ object: "list", data: [model] }))
    .get("/v1/models/:name", (context) => context.json(checkModel(context.req.param("name"))))
    .post("/v1/chat/completions", bodyLimit({ maxSize: MAX_BODY_BYTES, onError: tooLarge }), complete)
    .notFound(() => {
      throw new ApiError(404, "unknown_url", "This server has POST /v1/chat/completions and GET /v1/models.");
    })
    .onError((error, context) => {
      const { body, status } = toApiError(error, context);
      return context.json(body, status, status === 401 ? { "WWW-Authenticate": "Bearer" } : {});
    });
}

/** The server's `url` is the base URL to give an OpenAI client. */
export async function startChatServer(service: ChatService, config: ServerConfig, port: number): Promise<HttpServer> {
  const { url, close } = await listen(createRoutes(service, config), config.access, port);
  return { url: `${url}/v1`, close: (graceMs) => close(graceMs).then(() => service.drain()) };
}
