// The routes of `hopsmith ui`. Pages only read the lake. The one write is a verdict, posted from the server's own page.
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { secureHeaders } from "hono/secure-headers";
import { InputError } from "../../../schemas/errors.ts";
import type { Lake } from "../../lake/lake.ts";
import { AccessError, accessGuard, type HttpServer, listen, type ServerAccess } from "../../util/http-server.ts";
import { html, withCode } from "../html/markup.ts";
import { recordVerdict } from "../review.ts";
import { UI_CSS, UI_SCRIPT } from "./assets.ts";
import { documentPage } from "./documents.ts";
import { MAX_QUERY_CHARACTERS, notFound, type Page, type PageRequest, type Query, renderPage } from "./layout.ts";
import { forOnePage, withCachedRecords } from "./part-cache.ts";
import { preload } from "./preload.ts";
import { rejectsPage } from "./rejects.ts";
import { type RolloutFinders, rolloutFinders } from "./rollout-finder.ts";
import { rolloutPage, rolloutsPage } from "./rollouts.ts";
import { rowPage } from "./row.ts";
import { listPage, verdictsPage } from "./rows.ts";
import { comparePage, logPage, runPage, settingsPage } from "./run.ts";
import { runsPage } from "./runs.ts";
import { searchPage } from "./search.ts";
import { listPath, REVIEWED_KINDS } from "./tables.ts";
import { readVerdictForm, VERDICT_PATH } from "./verdicts.ts";

export interface UiConfig {
  access: ServerAccess;
  port: number;
  /** Called for each failure that is not the request's fault. */
  onFailure(error: unknown): void;
}

/** Room for the longest reply that an edit takes, in which a character may be encoded as nine bytes. */
const MAX_BODY_BYTES = 2 * 2 ** 20;
const [NONE, SELF] = [["'none'"], ["'self'"]];

const SECURE_HEADERS = secureHeaders({
  contentSecurityPolicy: {
    defaultSrc: NONE,
    styleSrc: SELF,
    scriptSrc: SELF,
    connectSrc: SELF,
    imgSrc: ["data:"],
    formAction: SELF,
    frameAncestors: NONE,
    baseUri: NONE,
  },
  // Under `no-referrer`, a browser would send a form's Origin as "null".
  referrerPolicy: "same-origin",
  // Over plain HTTP on another machine's address, these only make a browser warn.
  strictTransportSecurity: false,
  crossOriginOpenerPolicy: false,
  originAgentCluster: false,
});

function queryOf(parameters: Record<string, string>): Query {
  const { q = "", ...others } = parameters;
  if (q.length > MAX_QUERY_CHARACTERS)
    throw new InputError(`A search takes at most ${MAX_QUERY_CHARACTERS} characters.`);
  if (Object.values(parameters).some((value) => value.includes("\0")))
    throw new InputError("The address holds a null character.");
  return Object.fromEntries(Object.entries({ ...others, q: q.trim() }).filter(([, value]) => value !== ""));
}

function createRoutes(lake: Lake, finders: RolloutFinders, { access, onFailure }: UiConfig): Hono {
  const pages = new Map<string, (request: PageRequest) => Promise<Page>>([
    ["/", runsPage],
    ["/run", runPage],
    ["/log", logPage],
    ["/settings", settingsPage],
    ["/compare", comparePage],
    ["/rollouts", (request) => rolloutsPage(request, finders)],
    ["/rollout", (request) => rolloutPage(request, finders)],
    ["/document", documentPage],
    ["/rejects", rejectsPage],
    ["/verdicts", verdictsPage],
    ["/search", searchPage],
  ]);
  for (const kind of REVIEWED_KINDS) {
    pages.set(listPath(kind), (request) => listPage(kind, request));
    pages.set(`/${kind}`, (request) => rowPage(kind, request));
  }

  async function showPage(context: Context): Promise<Response> {
    const { path } = context.req;
    const [page, query] = [pages.get(path) ?? notFound("There is no such page."), queryOf(context.req.query())];
    return context.html(
      renderPage(await page({ lake: forOnePage(lake), query }), path === "/search" ? query.q : undefined),
    );
  }

  async function postVerdict(context: Context): Promise<Response> {
    // The guard has checked any Origin. A browser sends one with every POST, so without one this is no page of ours.
    if (context.req.header("origin") === undefined)
      throw new AccessError(
        "forbidden_origin",
        "Only this server's own pages may post a verdict. Use `hopsmith review`.",
      );
    const form = new URLSearchParams(await context.req.text());
    const request = readVerdictForm(form);
    const query = queryOf({ dataset: request.dataset ?? "", id: request.id });
    try {
      await recordVerdict(lake, request);
    } catch (error) {
      const kind = REVIEWED_KINDS.find((one) => one === form.get("kind"));
      if (!(error instanceof InputError) || !kind) throw error;
      return context.html(renderPage(await rowPage(kind, { lake, query }, { ...request, reason: error.message })), 400);
    }
    const back = URL.parse(form.get("back") ?? "/", context.req.url);
    return context.redirect(back && pages.has(back.pathname) ? back.pathname + back.search + back.hash : "/", 303);
  }

  function showError(error: Error, context: Context): Response {
    if (error instanceof AccessError)
      return context.text(
        error.message,
        error.status,
        error.status === 401 ? { "WWW-Authenticate": 'Basic realm="hopsmith"' } : {},
      );
    const status = error instanceof HTTPException ? error.status : error instanceof InputError ? 400 : 500;
    if (status === 500) onFailure(error);
    const title = status === 404 ? "Not found" : "This page cannot be shown";
    const message = status === 500 ? "The terminal that runs `hopsmith ui` says why." : error.message;
    const body = html`<h1>${title}</h1><div class="notice failed"><p dir="auto">${withCode(message)}</p></div>`;
    return context.html(renderPage({ title, body }), status);
  }

  function tooLarge(): never {
    throw new HTTPException(413, { message: `The form is over ${MAX_BODY_BYTES} bytes.` });
  }

  return new Hono()
    .use(SECURE_HEADERS, (context, next) => {
      // A browser's cache would keep users' text after a purge.
      context.header("Cache-Control", "no-store");
      return next();
    })
    .use(accessGuard(access, "browsers"))
    .get("/ui.css", (context) => context.body(UI_CSS, 200, { "Content-Type": "text/css; charset=utf-8" }))
    .get("/ui.js", (context) => context.body(UI_SCRIPT, 200, { "Content-Type": "text/javascript; charset=utf-8" }))
    .get("*", showPage)
    .post(VERDICT_PATH, bodyLimit({ maxSize: MAX_BODY_BYTES, onError: tooLarge }), postVerdict)
    .onError(showError);
}

export async function startUi(uncached: Lake, config: UiConfig): Promise<HttpServer> {
  const lake = withCachedRecords(uncached);
  const finders = rolloutFinders(lake);
  const server = await listen(createRoutes(lake, finders, config), config.access, config.port);
  await preload(lake, finders);
  return server;
}
