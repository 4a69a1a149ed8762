// What `serve` and `ui` share: where they may listen, whom they admit, and how they start and stop.
import { createHash, timingSafeEqual } from "node:crypto";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import type { Hono, MiddlewareHandler } from "hono";
import { HTTPException } from "hono/http-exception";
import { auth as basicCredentials } from "hono/utils/basic-auth";
import { InputError } from "../../schemas/errors.ts";
import { hasErrorCode } from "./atomic-file.ts";
import { isLoopback, stripBrackets } from "./loopback.ts";

export const SERVE_TOKEN_ENV = "HOPSMITH_SERVE_TOKEN";

/** The shutdown grace period, shorter than the 30 s that Kubernetes gives a process to stop. */
const GRACE_MS = 20_000;

export interface ServerAccess {
  /** The resolved IP address. The server binds this and not the host name, so that it binds what was checked. */
  address: string;
  token?: string;
}

/** Refuses to listen beyond loopback without a token. */
export async function checkAccess(host: string, tokenValue: string | undefined): Promise<ServerAccess> {
  const token = tokenValue?.trim() || undefined;
  if (token && !/^[!-~]+$/.test(token))
    throw new InputError(
      `${SERVE_TOKEN_ENV} must fit in a header. Use ASCII letters, digits and punctuation, with no spaces.`,
    );
  const resolved = host ? await lookup(stripBrackets(host)).catch(() => undefined) : undefined;
  if (!resolved) throw new InputError(`--host ${JSON.stringify(host)} names no address. Give one, such as 127.0.0.1.`);
  if (token || isLoopback(resolved.address)) return { address: resolved.address, token };
  throw new InputError(`Other machines can reach ${host}. Set ${SERVE_TOKEN_ENV} to a secret, or leave out --host.`);
}

/** What the guard throws. A 401 needs a WWW-Authenticate header, which the server's error handler adds. */
export class AccessError extends HTTPException {
  constructor(
    readonly code: "invalid_api_key" | "forbidden_host" | "forbidden_origin",
    message: string,
  ) {
    super(code === "invalid_api_key" ? 401 : 403, { message });
  }
}

const digest = (text: string): Buffer => createHash("sha256").update(text).digest();

/**
 * Admits whoever has the token, or with no token local programs, but never another site's page in a local browser.
 * Programs send the token as a bearer token. A browser sends it as a Basic password, and its own pages' Origin.
 */
export function accessGuard({ token }: ServerAccess, clients: "programs" | "browsers" = "programs"): MiddlewareHandler {
  return ({ req }, next) => {
    const [{ host, hostname }, origin] = [new URL(req.url), req.header("origin")];
    if (token) {
      const bearer = req.header("authorization")?.match(/^Bearer +(\S+)$/i)?.[1];
      const given = clients === "programs" ? bearer : basicCredentials(req.raw)?.password;
      const sentAs = clients === "programs" ? "API key" : "password";
      if (!timingSafeEqual(digest(given ?? ""), digest(token)))
        throw new AccessError("invalid_api_key", `Send the server's ${SERVE_TOKEN_ENV} as the ${sentAs}.`);
    } else if (hostname !== "localhost" && !isLoopback(stripBrackets(hostname))) {
      // Guard against DNS rebinding: such a page may send no Origin, but it still sends its own name as the Host.
      throw new AccessError("forbidden_host", `Ask for localhost or a loopback address, or set ${SERVE_TOKEN_ENV}.`);
    }
    if (origin === undefined) return next();
    if (clients === "programs" && !token)
      throw new AccessError("forbidden_origin", `Requests with an Origin need a server with ${SERVE_TOKEN_ENV} set.`);
    // A browser adds a remembered password to any site's requests, so the token does not vouch for the page.
    if (clients === "browsers" && origin !== `http://${host}` && origin !== `https://${host}`)
      throw new AccessError("forbidden_origin", "Only this server's own pages may send it requests.");
    return next();
  };
}

export interface HttpServer {
  /** The server's origin, with no path. */
  url: string;
  /** Stops accepting requests, and gives those in flight `graceMs` to finish. */
  close(graceMs?: number): Promise<void>;
}

export async function listen(
  routes: Pick<Hono, "fetch">,
  { address }: ServerAccess,
  port: number,
): Promise<HttpServer> {
  const server = createServer(getRequestListener(routes.fetch, { overrideGlobalObjects: false }));
  // During shutdown, end each keep-alive connection, which would hold the server open and bring more requests.
  server.on("request", ({ socket }, response) => response.on("finish", () => server.listening || socket.end()));
  await once(server.listen(port, address), "listening").catch((error: Error) => {
    if (!hasErrorCode(error, "EADDRINUSE", "EACCES", "EADDRNOTAVAIL")) throw error;
    throw new InputError(`The server cannot start (${error.message}). Choose another --port or --host.`);
  });
  const bound = server.address() as AddressInfo;
  return {
    url: `http://${bound.family === "IPv6" ? `[${address}]` : address}:${bound.port}`,
    async close(graceMs = GRACE_MS): Promise<void> {
      const deadline = setTimeout(() => server.closeAllConnections(), graceMs);
      await once(server.close(), "close");
      clearTimeout(deadline);
    },
  };
}
