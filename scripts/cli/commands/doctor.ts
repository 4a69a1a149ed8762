// The `doctor` command, which checks Temporal, the lake, the disk, endpoints, search, the device and the schedules.
// Each external service gets a few small requests, since only those prove an API key and a model's name.

import { randomUUID } from "node:crypto";
import { openModels } from "../../../lib/agent/models.ts";
import { probeModel } from "../../../lib/agent/probe.ts";
import { openBackend } from "../../../lib/backends/open.ts";
import { serverModelOf } from "../../../lib/backends/server.ts";
import { VllmClient } from "../../../lib/backends/vllm/client.ts";
import { BilledFailure, type Calls, RetryableError } from "../../../lib/clients/calls/calls.ts";
import { fetchWithoutTimeout, toConnectionError } from "../../../lib/clients/calls/http.ts";
import { openCalls } from "../../../lib/clients/calls/open.ts";
import { endpointApiKey, endpointOf } from "../../../lib/clients/llm/endpoint.ts";
import { classifyModelError } from "../../../lib/clients/llm/errors.ts";
import { describeListPrice, withListPrices } from "../../../lib/clients/llm/list-prices.ts";
import { checkServices } from "../../../lib/clients/preflight.ts";
import { rubricModels } from "../../../lib/data/rubrics/settings.ts";
import { evalEndpoints } from "../../../lib/evaluation/models.ts";
import type { Lake } from "../../../lib/lake/lake.ts";
import { checkServerSettings } from "../../../lib/planning/backend.ts";
import { chooseCorpus } from "../../../lib/planning/corpus.ts";
import { withProjectLake } from "../../../lib/planning/project.ts";
import { checkSearchServices, prepareSearch } from "../../../lib/planning/search.ts";
import { loadSettings } from "../../../lib/planning/settings.ts";
import { policyName } from "../../../lib/policy/resolve.ts";
import { Run } from "../../../lib/runs/run.ts";
import { listSchedules } from "../../../lib/runs/schedules.ts";
import { openWebSearch, searchService } from "../../../lib/search/web/open.ts";
import { detectDiskFull, explainDiskFull, freeBytes } from "../../../lib/util/disk.ts";
import { redactSecrets, WEBHOOK_VARIABLE, webhookUrl } from "../../../lib/util/secrets.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import { Stage } from "../../../schemas/run.ts";
import type { Settings } from "../../../schemas/settings.ts";
import { onServer } from "../../../schemas/settings-backend.ts";
import { isHybrid } from "../../../schemas/settings-search.ts";
import { taskQueue } from "../../../temporal.config.ts";
import { checkCluster, withTemporalClient } from "../../../workers/cluster.ts";
import { probeDevice } from "../../../workers/device.ts";
import { ensureTemporal, stopTemporal } from "../../../workers/embedded/temporal.ts";
import { describeUnpolled, pollersOf } from "../../api/live-status.ts";
import { describeHealth, scheduleStateOf } from "../../api/schedules.ts";
import { Temporal } from "../../api/temporal.ts";
import type { CommonOptions } from "../project.ts";
import { oneLine, print } from "../terminal/output.ts";

interface Finding {
  check: string;
  ok: boolean;
  /** What was found, or what is wrong and how to fix it. */
  detail: string;
}

const TIMEOUT_SECONDS = 30;
/** A model may reason for a while, or have to be loaded. */
const MODEL_TIMEOUT_SECONDS = 120;

/** Runs one check. `probe` returns what it found, or throws what is wrong. */
async function check(name: string, probe: () => Promise<string>): Promise<Finding> {
  try {
    return { check: name, ok: true, detail: await probe() };
  } catch (error) {
    return { check: name, ok: false, detail: redactSecrets((explainDiskFull(error) as Error).message) };
  }
}

async function probeTemporal(project: CommonOptions, settings: Settings): Promise<string> {
  const temporal = new Temporal(project, settings);
  const target = await temporal.find();
  if (!target) {
    // The server starts in a temporary folder, since starting the project's own would fire its schedules.
    await withTempDir((folder) => ensureTemporal(folder, settings.temporal).finally(() => stopTemporal(folder)));
    return "The embedded server is not running, and can start.";
  }
  await checkCluster(target);
  if (temporal.services) {
    if (await temporal.services.isRunning()) return `The embedded server is at ${target.address}, with a worker.`;
    throw new Error("The embedded server runs, but its worker has ended. Start it with: hopsmith up");
  }
  const { device } = settings.engine;
  const work = onServer(settings) ? (["server"] as const) : ([`${device}-sampling`, `${device}-training`] as const);
  const queues = (["data", ...work] as const).map(taskQueue);
  const pollers = await withTemporalClient(target, (client) =>
    Promise.all(queues.map((queue) => pollersOf(client, queue))),
  );
  if (pollers[0].length === 0) throw new Error(describeUnpolled(queues[0]));
  const counts = queues.map((queue, index) => `${pollers[index].length} on ${queue}`).join(", ");
  return `${target.address}, namespace ${target.namespace}${target.tls ? ", with TLS" : ""}. Workers polling: ${counts}.`;
}

async function probeLake({ store, location }: Lake): Promise<string> {
  const key = `probes/${randomUUID()}`;
  const winners = (await Promise.all(["a", "b", "c"].map((text) => store.putIfAbsent(key, text)))).filter(Boolean);
  const [listed, read] = [await store.list(key), await store.get(key)];
  await store.delete(key);
  if (winners.length !== 1)
    throw new Error(`${winners.length} of three racing writers won one key. Use AWS S3, MinIO or a local folder.`);
  if (listed.length !== 1 || !read)
    throw new Error("A file that was just written cannot be read back. Use AWS S3, MinIO or a local folder.");
  return `${location.url} can be written, listed, read and deleted from, and honours conditional puts.`;
}

async function probeDisk(folder: string): Promise<string> {
  const full = await detectDiskFull(folder);
  if (full) throw full;
  return `${((await freeBytes(folder)) / 1e9).toFixed(1)} GB free in ${folder}.`;
}

async function checkSchedules(project: CommonOptions, settings: Settings, lake: Lake): Promise<Finding[]> {
  return Promise.all(
    (await listSchedules(lake)).map((schedule) =>
      check(`schedule ${schedule.name}`, async () => {
        const state = await scheduleStateOf(new Temporal(project, settings), lake, schedule);
        if (state.trouble || state.stale)
          throw new Error(state.trouble ?? `${describeHealth(state)} See: hopsmith schedule list`);
        if (state.lastTick?.error) throw new Error(`The last firing failed: ${state.lastTick.error}`);
        return describeHealth(state);
      }),
    ),
  );
}

const timeoutSignal = (seconds = TIMEOUT_SECONDS): AbortSignal => AbortSignal.timeout(1000 * seconds);

/** Sends each request once, past the cache and the caps, since `doctor` has no run and may have no lake. */
function directCalls(seconds?: number): Calls {
  return {
    make: (call) =>
      call.send(timeoutSignal(seconds)).then(
        ({ value }) => value,
        (error: unknown) => Promise.reject(error instanceof BilledFailure ? error.cause : error),
      ),
    meter: (_, work) => work(() => undefined),
    flush: async () => undefined,
  };
}

/** Returns a handler that turns a transient error or a timeout into a message that names the address's setting. */
function explainNoAnswer(url: string, setting: string): (error: Error) => never {
  return (error) => {
    if (!(error instanceof RetryableError) && error.name !== "TimeoutError") throw error;
    throw new Error(`${url} gave no answer (${error.message}). Start the server, or correct ${setting}.`);
  };
}

function configuredModels(settings: Settings): string[] {
  const { model, extractor, writer, solvers, judge, annotator } = settings.teacher;
  const roles = { model, extractor, writer, solvers, judge, annotator };
  const forRubrics = (["run", "refresh"] as const).flatMap((command) =>
    rubricModels({ command, stages: Stage.options, settings }),
  );
  const named = [...Object.values(roles), forRubrics, settings.preference.judges, evalEndpoints(settings.eval)];
  return [...new Set(named.flat().filter((model) => model !== null))];
}

async function checkModel(given: Settings, model: string): Promise<string> {
  const settings = await withListPrices(given, [model]);
  checkServices(settings, { models: [model] });
  const { name, url } = endpointOf(settings, model);
  const models = openModels(settings, directCalls(MODEL_TIMEOUT_SECONDS));
  const passed = await probeModel(settings, models, model).catch(explainNoAnswer(url, `endpoints.${name}.url`));
  const price = settings.prices[model];
  const listed = price === given.prices[model] ? "" : ` ${describeListPrice(price)}`;
  return `Answers ${passed} at ${url}.${listed}`;
}

async function probeUnusedEndpoint(settings: Settings, name: string): Promise<string> {
  const endpoint = endpointOf(settings, `${name}/its models`);
  const key = endpointApiKey(endpoint);
  // Anthropic lists its models only in its own API.
  const ownHeaders = endpoint.provider === "anthropic" && { "x-api-key": key ?? "", "anthropic-version": "2023-06-01" };
  const headers: Record<string, string> = ownHeaders || { ...(key && { authorization: `Bearer ${key}` }) };
  const url = `${endpoint.url.replace(/\/+$/, "")}/models`;
  const response = await fetchWithoutTimeout(url, { headers, signal: timeoutSignal() })
    .catch((error: unknown) => Promise.reject(toConnectionError(error)))
    .catch(explainNoAnswer(endpoint.url, `endpoints.${name}.url`));
  const body = await response.text();
  // Not every server lists its models.
  if (!response.ok && response.status !== 404)
    throw classifyModelError(endpoint, response.status, response.headers, `${response.status} ${body}`);
  return `Answers at ${endpoint.url}. No setting names one of its models, so none was tried.`;
}

async function probeWebSearch(settings: Settings): Promise<string> {
  const service = searchService(settings.search);
  checkServices(settings, { models: [], search: service });
  const results = await openWebSearch(settings.search, directCalls())
    .search("encyclopaedia", 1)
    .catch(explainNoAnswer(service.url, "search.url"));
  return `${service.name} answers at ${service.url}${results.length === 0 ? ", with no result for a common word" : ""}.`;
}

function checkEndpoints(settings: Settings): Promise<Finding>[] {
  const models = configuredModels(settings);
  const unused = Object.keys(settings.endpoints).filter(
    (name) => !models.some((model) => model.startsWith(`${name}/`)),
  );
  const { vllm } = settings.engine;
  const { url } = vllm;
  async function probeVllm(url: string): Promise<string> {
    const client = new VllmClient({ ...vllm, url, waitSeconds: 0, timeoutSeconds: TIMEOUT_SECONDS });
    return client.request("/models", undefined, () => `Answers at ${url}.`);
  }
  return [
    ...models.map((model) => check(`model ${model}`, () => checkModel(settings, model))),
    ...unused.map((name) => check(`endpoint ${name}`, () => probeUnusedEndpoint(settings, name))),
    ...(url === null ? [] : [check("vllm", () => probeVllm(url))]),
  ];
}

async function probeSearch(options: CommonOptions, settings: Settings): Promise<string> {
  if (settings.search.provider !== "corpus") return probeWebSearch(settings);
  const corpus = await withProjectLake(options, settings, (lake) => chooseCorpus(lake, settings, options.folder));
  if (!isHybrid(settings.search)) return `BM25 over ${corpus.description}.`;
  const { model, local } = settings.search.embeddings;
  checkSearchServices(await withListPrices(settings, model === null ? [] : [model]));
  await prepareSearch(settings, options.folder, corpus.passages, { listWeightsOnly: true });
  return `Hybrid over ${corpus.description}, with ${model ?? local}. Nothing was embedded.`;
}

/** Probes the server as a run would. The few tokens that this takes are capped, and recorded in `calls`. */
async function probeServer({ folder }: CommonOptions, given: Settings, lake: Lake): Promise<string> {
  const settings = { ...given, policy: policyName(given.policy, folder) };
  const trained = (["sft", "grpo"] as const).filter((stage) => settings[stage].enabled);
  checkServerSettings({ stages: ["policy", ...trained], settings });
  const run = Run.unstored(lake, `doctor-${randomUUID().slice(0, 8)}`, settings, { project: folder });
  const calls = openCalls(run);
  // A run waits out a restart, whereas here a server that is down is the finding.
  const impatient = run.withOverrides({ ...settings, backend: { ...settings.backend, waitSeconds: 0 } });
  await (await openBackend(impatient, impatient, { calls })).check().finally(() => calls.flush());
  return `${settings.backend.url} trains and samples ${serverModelOf(settings)}.`;
}

const describeFinding = ({ check, ok, detail }: Finding): string =>
  oneLine(`${ok ? "ok    " : "FAILED"}  ${check}: ${detail}`);

export async function doctor(options: CommonOptions): Promise<void> {
  const settings = loadSettings(options);
  const { device } = settings.engine;
  const checks = await Promise.all([
    check("temporal", () => probeTemporal(options, settings)),
    check("lake", () => withProjectLake(options, settings, probeLake)),
    check("disk", () => probeDisk(options.folder)),
    ...checkEndpoints(settings),
    check("search", () => probeSearch(options, settings)),
    onServer(settings)
      ? check("backend", () => withProjectLake(options, settings, (lake) => probeServer(options, settings, lake)))
      : check("device", () => probeDevice(device).then(() => `${device} works on this machine.`)),
    check("webhook", async () =>
      webhookUrl() ? `${WEBHOOK_VARIABLE} is set. Nothing was sent.` : `${WEBHOOK_VARIABLE} is not set in this shell.`,
    ),
  ]);
  if (checks.some((finding) => finding.check === "lake" && finding.ok))
    checks.push(...(await withProjectLake(options, settings, (lake) => checkSchedules(options, settings, lake))));
  const ok = checks.every((finding) => finding.ok);
  print(options, { ok, checks }, checks.map(describeFinding).join("\n"));
  if (!ok) process.exitCode = 1;
}
