// The `serve` and `mcp` commands, which offer the search, and the trained agent where there is one.
import { Console } from "node:console";
import { once } from "node:events";
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { loadGrader } from "../../../lib/agent/grader.ts";
import { latestTrainedRun } from "../../../lib/backends/policy.ts";
import { generateAnswer } from "../../../lib/deploy/serve/answer.ts";
import { ChatService } from "../../../lib/deploy/serve/chat-completions.ts";
import { type ServerConfig, startServer } from "../../../lib/deploy/serve/server.ts";
import type { WithSearch } from "../../../lib/search/search.ts";
import { checkAccess, SERVE_TOKEN_ENV } from "../../../lib/util/http-server.ts";
import { errorMessageOf } from "../../../lib/util/plugins.ts";
import { stopSignal } from "../../../lib/util/stop-signal.ts";
import { InputError } from "../../../schemas/errors.ts";
import { message } from "../../../schemas/messages.ts";
import type { Settings } from "../../../schemas/settings.ts";
import { withProjectSearch } from "../../api/search.ts";
import { withLake } from "../project.ts";
import { logLine, oneLine, print } from "../terminal/output.ts";
import { type AgentOptions, type OpenAgent, withAgent } from "./agent.ts";

const MAX_QUEUED_REQUESTS = 64;

interface OfferOptions extends AgentOptions {
  searchOnly?: boolean;
  corpus?: string;
}

interface Offer {
  withSearch: WithSearch;
  settings: Settings;
  trained?: OpenAgent;
}

/** An agent comes with the search that it was trained on. Without one, the search is that of `hopsmith search`. */
async function withOffer(options: OfferOptions, use: (offer: Offer) => Promise<void>): Promise<void> {
  const namesAgent = options.run !== undefined || options.model !== undefined;
  const searchOnly = options.searchOnly || options.corpus !== undefined;
  if (namesAgent && searchOnly)
    throw new InputError("--search-only and --corpus offer no agent. Leave them out, or leave out --run and --model.");
  if (namesAgent || (!searchOnly && (await withLake(options, (lake) => latestTrainedRun(lake)))))
    return withAgent(options, (trained) =>
      use({ withSearch: trained.agent.withSearch, settings: trained.settings, trained }),
    );
  if (!searchOnly) logLine("No run has trained a model, so only the search is offered.");
  return withProjectSearch(options, (withSearch, settings) => use({ withSearch, settings }));
}

const onFailure = (error: unknown): void => logLine(oneLine(`A request failed: ${errorMessageOf(error)}`));

function servedAgent({ run, name, agent, settings }: OpenAgent): ServerConfig["agent"] {
  const created = Math.floor(Date.parse(run.plan.createdAt) / 1000);
  return {
    service: new ChatService(agent, { active: settings.engine.samplingBatch, waiting: MAX_QUEUED_REQUESTS }),
    model: { id: `${run.id}:${name}`, object: "model", created, owned_by: "hopsmith" },
  };
}

export async function serve(options: OfferOptions & { host: string; port: number }): Promise<void> {
  const access = await checkAccess(options.host, process.env[SERVE_TOKEN_ENV]);
  await withOffer(options, async ({ withSearch, settings, trained }) => {
    const stop = stopSignal();
    // The index and the model are loaded first, so that a fault in either stops the server from starting.
    if (trained)
      await generateAnswer(trained.agent, { messages: [message("user", "?")], key: [], signal: stop, maxTokens: 1 });
    else await withSearch(stop, async () => {});
    const agent = trained && servedAgent(trained);
    const graderPlugin: ServerConfig["graderPlugin"] = () => loadGrader(settings.grpo.grader, options.folder);
    const { url, close } = await startServer({ agent, withSearch, graderPlugin, access, onFailure }, options.port);
    const served = { url: `${url}/v1`, model: agent?.model.id ?? null, retrieve: `${url}/retrieve` };
    const offered = agent ? `${served.model} at ${served.url}, and its search` : "the search";
    print(options, served, `Serving ${offered} at ${served.retrieve}`);
    if (!stop.aborted) await once(stop, "abort");
    const closed = close();
    logLine("Stopping once the requests in flight are answered.");
    await closed;
  });
}

export async function mcp({ project = ".", ...options }: OfferOptions & { project?: string }): Promise<void> {
  // Stdout carries the protocol, so what a library or a user's plug-in logs goes to stderr.
  Object.assign(console, new Console(process.stderr));
  const folder = resolve(project);
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    throw new InputError(`--project ${project} is not a folder. Give the one that you run hopsmith in.`);
  const { createMcpServer } = await import("../../../lib/deploy/mcp.ts");
  const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
  await withOffer({ ...options, folder }, async ({ withSearch, settings: { search, seed }, trained }) => {
    const stop = stopSignal();
    // A client waits only seconds for its first reply, so the index is left for the first call to load.
    const config = { withSearch, readsOn: search.provider === "corpus", agent: trained?.agent, seed };
    const server = serveStdio(() => createMcpServer(config), { onerror: onFailure });
    await Promise.race([once(process.stdin, "end"), once(stop, "abort")]);
    await server.close();
  });
}
