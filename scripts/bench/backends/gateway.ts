// A loopback relay in front of the server, at which the benchmark watches, delays and loses requests.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { fetchWithoutTimeout } from "../../../lib/clients/calls/http.ts";

export interface Relayed {
  route: string;
  /** It may be replaced. */
  body: Buffer;
}

/** What is lost: the request before it reaches the server, its reply, or by default nothing. */
export type Intercept = (request: Relayed) => Promise<"request" | "reply" | undefined>;

export async function withGateway<T>(
  target: string,
  intercept: Intercept,
  use: (url: string) => Promise<T>,
): Promise<T> {
  const gateway = createServer(async (incoming, response) => {
    try {
      const { method, url = "", headers } = incoming;
      const request = { route: url.replace("/api/v1/", ""), body: await buffer(incoming) };
      const lost = await intercept(request);
      if (lost === "request") return void response.destroy();
      const reply = await fetchWithoutTimeout(target + url, {
        method,
        headers: { "content-type": headers["content-type"] ?? "", accept: headers.accept ?? "" },
        body: method === "POST" ? request.body : undefined,
      });
      const bytes = Buffer.from(await reply.arrayBuffer());
      if (lost === "reply") return void response.destroy();
      response.writeHead(reply.status, { "content-type": reply.headers.get("content-type") ?? "" }).end(bytes);
    } catch {
      // The server is down, and the client sees that as it would with no relay.
      response.destroy();
    }
  });
  await once(gateway.listen(0, "127.0.0.1"), "listening");
  try {
    return await use(`http://127.0.0.1:${(gateway.address() as AddressInfo).port}`);
  } finally {
    gateway.closeAllConnections();
    gateway.close();
  }
}
