// Mirrors a run's curves, recipe and status to an MLflow server, through its REST API.
import { chunk } from "es-toolkit/array";
import { flattenObject, pick } from "es-toolkit/object";
import type { RunRow } from "../../../schemas/records.ts";
import { fetchWithoutTimeout, toConnectionError } from "../../clients/calls/http.ts";
import { encodeStored, readStored } from "../../lake/store.ts";
import type { Run } from "../../runs/run.ts";
import { tryParseJson } from "../../util/json.ts";
import { stableId } from "../../util/random.ts";
import { unseenScalars } from "./scalars.ts";

export interface MlflowTarget {
  mlflow: string;
  experiment: string;
}

/** The run at MLflow, and what it has been sent. */
interface Cursor {
  experimentId: string;
  runId: string;
  parts: string[];
}

const TIMEOUT_MS = 10_000;
/** The server's limits for one request. */
const MAX_BATCH = { metrics: 1000, params: 100 };
/** MLflow refuses a new value for a parameter, and `resume` can change none of these. */
const RECIPE = ["policy", "seed", "lora", "sft", "grpo", "reward"] as const;
const STATUSES: Record<RunRow["status"], string> = {
  running: "RUNNING",
  completed: "FINISHED",
  failed: "FAILED",
  paused: "SCHEDULED",
  interrupted: "SCHEDULED",
  cancelled: "KILLED",
};

/** The variables are those of MLflow's own client, in its order of precedence. */
function authorization(): Record<string, string> {
  const {
    MLFLOW_TRACKING_USERNAME: user,
    MLFLOW_TRACKING_PASSWORD: password,
    MLFLOW_TRACKING_TOKEN: token,
  } = process.env;
  if (user && password) return { authorization: `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}` };
  return token ? { authorization: `Bearer ${token.trim()}` } : {};
}

class MlflowError extends Error {
  constructor(
    message: string,
    readonly code?: string,
  ) {
    super(message);
  }
}

/** Posts `body`, or else makes a GET request. */
async function request<T>({ mlflow }: MlflowTarget, path: string, body?: object): Promise<T> {
  const send = async (): Promise<[Response, unknown]> => {
    const response = await fetchWithoutTimeout(`${mlflow.replace(/\/+$/, "")}/api/2.0/mlflow/${path}`, {
      method: body ? "POST" : "GET",
      headers: { "content-type": "application/json", ...authorization() },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return [response, tryParseJson(await response.text())];
  };
  const [{ ok, status }, reply] = await send().catch((error: unknown) => {
    throw new MlflowError(`MLflow at ${mlflow} was not reached: ${toConnectionError(error).message}.`);
  });
  if (ok && reply) return reply as T;
  const { error_code, message = "Check tracking.mlflow." } = (reply ?? {}) as { error_code?: string; message?: string };
  throw new MlflowError(`MLflow at ${mlflow} answered ${status}. ${message}`, error_code);
}

async function experimentIdOf(target: MlflowTarget): Promise<string> {
  type Found = { experiment_id: string };
  const name = target.experiment;
  try {
    const path = `experiments/get-by-name?experiment_name=${encodeURIComponent(name)}`;
    return (await request<{ experiment: Found }>(target, path)).experiment.experiment_id;
  } catch (error) {
    if ((error as MlflowError).code !== "RESOURCE_DOES_NOT_EXIST") throw error;
    return (await request<Found>(target, "experiments/create", { name })).experiment_id;
  }
}

/** Looks for the run by a tag first, since an attempt may have died after creating it. */
async function findOrCreateRun(target: MlflowTarget, { id, plan, settings }: Run): Promise<Cursor> {
  type Found = { info: { run_id: string } };
  const experimentId = await experimentIdOf(target);
  const tag = { key: "hopsmith_run", value: stableId(id, plan.createdAt) };
  const search = { experiment_ids: [experimentId], filter: `tags.${tag.key} = '${tag.value}'`, max_results: 1 };
  const creation = { experiment_id: experimentId, run_name: id, start_time: Date.parse(plan.createdAt), tags: [tag] };
  const found = (await request<{ runs?: Found[] }>(target, "runs/search", search)).runs?.[0];
  const runId = (found ?? (await request<{ run: Found }>(target, "runs/create", creation)).run).info.run_id;
  const recipe = Object.entries(flattenObject(pick(settings, RECIPE))).map(([key, value]) => ({
    key,
    value: String(value),
  }));
  for (const params of chunk(recipe, MAX_BATCH.params))
    await request(target, "runs/log-batch", { run_id: runId, params });
  return { experimentId, runId, parts: [] };
}

/**
 * Sends the points that MLflow lacks, or with `all` every one, and the run's status. MLflow ignores a point that it has
 * already. Returns the run's page, or null for a run that has no point yet.
 */
export async function sendToMlflow(run: Run, target: MlflowTarget, all = false): Promise<string | null> {
  const key = `runs/${run.id}/mlflow/${stableId(target.mlflow, target.experiment)}.json`;
  const stored = all ? undefined : await readStored<Cursor>(run.lake.store, key);
  const { scalars, parts } = await unseenScalars(run, stored?.parts ?? []);
  if (!stored && parts.length === 0) return null;
  const cursor = stored ?? (await findOrCreateRun(target, run));
  const run_id = cursor.runId;
  const points = scalars.map(({ tag, value, step, time }) => ({ key: tag, value, step, timestamp: time }));
  for (const metrics of chunk(points, MAX_BATCH.metrics)) await request(target, "runs/log-batch", { run_id, metrics });
  await run.lake.store.put(key, encodeStored({ ...cursor, parts: [...cursor.parts, ...parts] }));
  const state = await run.state();
  const end_time = state && state.status !== "running" ? Date.parse(state.updated_at) : undefined;
  await request(target, "runs/update", { run_id, status: STATUSES[state?.status ?? "running"], end_time });
  return `${target.mlflow.replace(/\/+$/, "")}/#/experiments/${cursor.experimentId}/runs/${run_id}`;
}
