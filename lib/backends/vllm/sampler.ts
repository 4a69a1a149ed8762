// Samples a run's rollouts on a vLLM server, which holds a checkpoint as a LoRA adapter while it is in use.

import { writeFile } from "node:fs/promises";
import { join, posix } from "node:path";
import pLimit from "p-limit";
import { message } from "../../../schemas/messages.ts";
import type { VllmSettings } from "../../../schemas/settings-engine.ts";
import { sha256 } from "../../engine/engine.ts";
import { countParameters, type Model, trainableTensors } from "../../engine/model/parameters.ts";
import { encodeSafetensors } from "../../engine/model/safetensors.ts";
import type { Sample, SampleOptions, SampleRequest } from "../../engine/sampling/sampler.ts";
import type { ChatFormat } from "../../policy/chat-format.ts";
import type { TokenSampler } from "../../policy/rollout.ts";
import type { Run } from "../../runs/run.ts";
import { withTempDir } from "../../util/temp-dir.ts";
import { writeAdapter } from "../local/export.ts";
import { type EngineModel, engineSampler } from "../local/sampler.ts";
import { AdapterLease, adapterFolder, adapterName } from "./adapter-folder.ts";
import { checkServer, drawProbeSample, type ProbeSample, type ServerExpectation } from "./checks.ts";
import { AlreadyLoadedError, requestCompletion, UnknownAdapterError, unloadAdapter, VllmClient } from "./client.ts";
import { assertHasAdapter } from "./settings.ts";

const MAX_RELOADS = 3;
/** The prompt is open-ended, so that the reply has many uncertain tokens, where two models differ most. */
const PROBE_PROMPT = "Invent a town, and tell its history.";

export interface VllmTarget extends VllmSettings, ServerExpectation {
  url: string;
  /** The adapter folder, as an absolute path. */
  folder: string;
  model: Model;
  /** The base model's name, which goes in the adapter's config. */
  policy: string;
  cancellation?: AbortSignal;
}

type EnginePolicy = EngineModel & { chat: ChatFormat };

interface HashedWeights {
  file: string;
  sha256: string;
}

/** A run's vLLM server, as one activity uses it. */
export interface Vllm {
  /** Throws an InputError that names the fix if the server cannot sample the run. It does not wait for a restart. */
  check(): Promise<void>;
  withSampler<T>(weights: HashedWeights, use: (sampler: TokenSampler) => Promise<T>): Promise<T>;
}

const ignoring =
  (kind: new () => Error) =>
  (error: unknown): void => {
    if (!(error instanceof kind)) throw error;
  };

export async function withVllmSampler<T>(
  target: VllmTarget,
  weights: HashedWeights,
  use: (sampler: TokenSampler) => Promise<T>,
): Promise<T> {
  const { model, folder } = target;
  const serverFolder = target.serverFolder ?? folder;
  const name = adapterName(weights.sha256, model.lora, serverFolder);
  const client = new VllmClient(target, target.cancellation);
  const lease = new AdapterLease(folder, name);

  /** The check precedes loading, so a server that knows the adapter has passed it since its last restart. */
  async function load(): Promise<void> {
    await checkServer(client, target);
    await lease.acquire((draft) => writeAdapter(model, weights.file, target.policy, draft));
    const body = { lora_name: name, lora_path: posix.join(serverFolder, name) };
    await client.request("/load_lora_adapter", body, () => undefined).catch(ignoring(AlreadyLoadedError));
  }

  let loading = load();
  async function draw(request: SampleRequest, options: SampleOptions): Promise<Sample> {
    for (let reloads = 0; ; reloads++) {
      const loaded = loading;
      await loaded;
      const sample = await requestCompletion(client, name, request, options).catch(ignoring(UnknownAdapterError));
      if (sample) return sample;
      if (reloads === MAX_RELOADS)
        throw client.inputError(
          "keeps losing its adapter",
          "Point engine.vllm.url at one server, with no load balancer",
        );
      // The first request to find the adapter gone reloads it for all.
      if (loading === loaded) loading = load();
    }
  }

  /** After a failure no more requests are sent. Those in flight are awaited, since they need the adapter's files. */
  async function sample(requests: SampleRequest[], options: SampleOptions): Promise<Sample[]> {
    const failures: unknown[] = [];
    const samples = await pLimit(target.concurrency).map(requests, (request) =>
      failures.length > 0 ? undefined : draw(request, options).catch((error) => void failures.push(error)),
    );
    if (failures.length > 0) throw failures[0];
    return samples.filter((drawn) => drawn !== undefined);
  }

  try {
    await loading;
    return await use({ sample });
  } finally {
    if (client.abandonedRequest) lease.abandon();
    // If the cleanup fails, the next one does its work.
    else await lease.release((unused) => unloadAdapter(target, unused)).catch(() => undefined);
  }
}

/** Calls `use` with an adapter of zeros, with which the model equals its base. */
function withBlankAdapter<T>(model: Model, use: (weights: HashedWeights) => Promise<T>): Promise<T> {
  return withTempDir(async (folder) => {
    const specs = trainableTensors(model);
    const file = join(folder, "blank.safetensors");
    const bytes = encodeSafetensors(specs, new Float32Array(countParameters(specs)));
    await writeFile(file, bytes);
    return use({ file, sha256: sha256(bytes) });
  });
}

/** The probe sample is drawn once a run, so that later rollouts need no engine. */
function probeSampleOf(run: Run, policy: EnginePolicy): Promise<ProbeSample> {
  return run.once("vllm/specimen", () =>
    withBlankAdapter(policy.model, async ({ file }) => {
      const context = policy.chat.encode(policy.chat.prompt([message("user", PROBE_PROMPT)]));
      return { result: await drawProbeSample(engineSampler(policy, file, "exact"), context) };
    }),
  );
}

export async function openVllm(run: Run, url: string, policy: EnginePolicy, stateDirectory: string): Promise<Vllm> {
  const { settings, context } = run;
  const { vllm } = settings.engine;
  assertHasAdapter(policy.model.lora);
  const target: VllmTarget = {
    ...vllm,
    url,
    folder: adapterFolder(vllm.folder, context.project ?? ".", stateDirectory),
    model: policy.model,
    policy: settings.policy,
    probeSample: await probeSampleOf(run, policy),
    maxTokens: settings.agent.maxTokens,
    cancellation: context.signal,
  };
  return {
    check: () =>
      withBlankAdapter(policy.model, (blank) =>
        withVllmSampler({ ...target, waitSeconds: 0 }, blank, async () => undefined),
      ),
    withSampler: (weights, use) => withVllmSampler(target, weights, use),
  };
}
