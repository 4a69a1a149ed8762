import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { ErrorObject } from "openai/resources/shared";
import { z } from "zod";

/** An HTTP error whose body has the shape of OpenAI's errors. */
export class ApiError extends Error {
  constructor(
    readonly status: ContentfulStatusCode,
    readonly code: string,
    message: string,
    readonly param: string | null = null,
  ) {
    super(message);
  }

  get body(): { error: ErrorObject } {
    const { status, message, param, code } = this;
    const type = status >= 500 ? "server_error" : status === 429 ? "rate_limit_error" : "invalid_request_error";
    return { error: { message, type, param, code } };
  }
}

export function parseBody<T>(schema: z.ZodType<T>, body: unknown): T {
  const { data, error } = schema.safeParse(body);
  if (!error) return data;
  const [issue] = error.issues;
  const param = z.core.toDotPath(issue.path) || null;
  throw new ApiError(400, "invalid_value", `${param ?? "The body"} is wrong: ${issue.message}.`, param);
}
