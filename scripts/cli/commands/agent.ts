// The `ask` command, and the loading of a trained agent, which `serve` and `mcp` share.

import type { Calls } from "../../../lib/clients/calls/calls.ts";
import {
  resolveTrainedModel,
  type TrainedModel,
  withoutMemoryLimit,
} from "../../../lib/deploy/export/trained-model.ts";
import {
  type AgentAnswer,
  type CitationSource,
  citationSourcesOf,
  citationTitle,
  countPromptTokens,
  extractCitations,
  generateAnswer,
  type SearchRecord,
  type TrainedAgent,
} from "../../../lib/deploy/serve/answer.ts";
import { createBatchingSampler } from "../../../lib/deploy/serve/batching-sampler.ts";
import { openCorpus } from "../../../lib/lake/corpus.ts";
import { readPurgeState } from "../../../lib/lake/purge-lock.ts";
import { stateDirectory, withProjectLake } from "../../../lib/planning/project.ts";
import { type CorpusSearch, checkSearchServices, openCorpusSearch } from "../../../lib/planning/search.ts";
import { withServedSearch } from "../../../lib/planning/served-search.ts";
import { loadSettings, withAssignments } from "../../../lib/planning/settings.ts";
import type { TokenSampler } from "../../../lib/policy/rollout.ts";
import { Run } from "../../../lib/runs/run.ts";
import { runOnnxModelInChild } from "../../../lib/search/embeddings/process-client.ts";
import type { WithSearch } from "../../../lib/search/search.ts";
import { stopSignal } from "../../../lib/util/stop-signal.ts";
import { CONTROLS, escapeControls } from "../../../lib/util/terminal.ts";
import { InputError } from "../../../schemas/errors.ts";
import { message } from "../../../schemas/messages.ts";
import type { ModelName } from "../../../schemas/run.ts";
import type { Settings } from "../../../schemas/settings.ts";
import { createEngineProcess } from "../../../workers/engine-client.ts";
import { wireDependencies } from "../../../workers/wiring.ts";
import type { CommonOptions } from "../project.ts";
import { logLine, writeStdout } from "../terminal/output.ts";

export interface AgentOptions extends CommonOptions {
  run?: string;
  model?: ModelName;
}

export interface OpenAgent extends TrainedModel {
  agent: TrainedAgent;
  /** The run's settings, with this machine's engine settings and the changes from --set. */
  settings: Settings;
}

const OVERRIDABLE_SETTING =
  /^\s*(lake|engine|agent|seed|eval\.temperature|spend|prices|backend\.(?!kind|model)\w+|search\.(?!provider|module|retriever|embeddings)\w+)\s*[.=]/;
const ENDING_WARNINGS: Partial<Record<AgentAnswer["ending"], string>> = {
  token_limit: "The agent was cut off. Raise its limit with --set agent.maxTurnTokens=N or --set agent.maxTokens=N.",
  turn_limit: "The agent was still searching when its turns ran out.",
};

/** It reads the version's manifest each time, since a purge replaces the parts and keeps the number. */
async function loadIndex(run: Run, calls: Calls): Promise<CorpusSearch> {
  return openCorpusSearch(run, await openCorpus(run.lake, run.plan.corpus), calls, { runModel: runOnnxModelInChild });
}

/** Loads a run's model, harness and search, on this machine's engine or the run's server. */
export async function withAgent(options: AgentOptions, use: (opened: OpenAgent) => Promise<void>): Promise<void> {
  const local = loadSettings(options);
  const { set = [], folder } = options;
  const refused = set.find((assignment) => !OVERRIDABLE_SETTING.test(assignment));
  if (refused !== undefined)
    throw new InputError(
      `The agent keeps its run's settings, so --set ${refused} cannot apply. ` +
        "Set only lake, engine, agent, seed, eval.temperature, spend, prices, backend except its kind and model, or search except its provider and retriever.",
    );
  await withProjectLake(options, local, async (lake) => {
    const { run: found, name, checkpoint } = await resolveTrainedModel(lake, options.run, options.model);
    const run = await Run.open(lake, found.id, { project: folder });
    const settings = { ...withAssignments(run.settings, set), engine: local.engine };
    checkSearchServices(settings);
    // Each engine job samples only a few tokens, so none needs to be cancelled.
    const uncancelled = new AbortController().signal;
    const engine = createEngineProcess(() => uncancelled);
    const dependencies = wireDependencies(stateDirectory(folder), folder)(engine);
    const [serving, trained] = [run.withOverrides(settings), withoutMemoryLimit(run)];
    const [backend, chat] = await Promise.all([dependencies.backend(serving, trained), dependencies.chat(trained)]);
    const agentOn = (sampler: TokenSampler, withSearch: WithSearch): TrainedAgent => ({
      chat,
      limits: { ...settings.agent, format: chat.format },
      temperature: settings.eval.temperature,
      sample: createBatchingSampler(sampler, { stopTokens: chat.stopTokens, batch: settings.engine.samplingBatch }),
      withSearch,
      purgeState: () => readPurgeState(lake.store),
    });
    try {
      await backend.withSampler(checkpoint, "serving", (sampler) =>
        withServedSearch(serving, loadIndex, (withSearch) =>
          use({ run, name, checkpoint, agent: agentOn(sampler, withSearch), settings }),
        ),
      );
    } finally {
      engine.close();
      await dependencies.calls(serving).flush();
    }
  });
}

const printLines = (lines: readonly string[]): void =>
  writeStdout(`${lines.map((line) => line.replace(CONTROLS, " ")).join("\n")}\n`);

function showSearch({ query, opened, results, error }: SearchRecord): void {
  const found = results.map(({ citation, title, snippet }) => `  [web:${citation}] ${title}: ${snippet}`);
  const nothing = error ? `  Error: ${error}.` : "  No results.";
  printLines([
    opened === undefined ? `Search: ${query ?? "(refused)"}` : `Open: [web:${opened}]`,
    ...(found.length > 0 ? found : [nothing]),
    "",
  ]);
}

function showReply(text: string, cited: readonly CitationSource[]): void {
  const sources = cited.map((source) => `[web:${source.citation}] ${citationTitle(source)} <${source.url}>`);
  printLines([...text.split(/\r?\n/), ...(sources.length > 0 ? ["", ...sources] : [])]);
}

export async function ask(question: string, options: AgentOptions): Promise<void> {
  if (!question.trim()) throw new InputError('The question is empty. Write it in quotes: hopsmith ask "Who ...?"');
  await withAgent(options, async ({ run, name, agent, settings }) => {
    const messages = [message("user", question)];
    const { maxTokens } = agent.limits;
    if (countPromptTokens(agent, messages) >= maxTokens)
      throw new InputError(`The question fills agent.maxTokens (${maxTokens}). Shorten it, or raise that with --set.`);
    logLine(`Asking the ${name} model of the run ${run.id}.`);
    const { text, reasoning, searches, ending, usage } = await generateAnswer(agent, {
      messages,
      key: [settings.seed, "answer"],
      signal: stopSignal(),
      onSearch: options.json ? undefined : showSearch,
    });
    const citations = [...new Set(extractCitations(text, citationSourcesOf(searches)).map(({ source }) => source))];
    const result = { run: run.id, model: name, question, reply: text, ending, searches, citations, tokens: usage };
    if (options.json) printLines([escapeControls(JSON.stringify({ ...result, ...(reasoning && { reasoning }) }))]);
    else showReply(text, citations);
    const warning = ENDING_WARNINGS[ending];
    if (warning) logLine(warning);
  });
}
