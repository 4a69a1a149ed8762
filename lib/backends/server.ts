// What a back end on a server is given, and how its states and its tokens are accounted for in the lake.
import { createHash, randomUUID } from "node:crypto";
import { InputError } from "../../schemas/errors.ts";
import type { Settings } from "../../schemas/settings.ts";
import { isPaid } from "../clients/calls/budget.ts";
import type { Calls, ExternalService, TokenUsage } from "../clients/calls/calls.ts";
import type { ChatFormat } from "../policy/chat-format.ts";
import type { Run } from "../runs/run.ts";
import { checkpointFolder } from "./checkpoints.ts";

/** A forward pass with no gradient counts as prefill. */
export interface TokenCounts {
  prefill?: number;
  sampled?: number;
  trained?: number;
}

/**
 * Reserves the cost of `most` under the spending caps, or throws CapReached. `work` counts tokens as the server takes
 * them on, and they are recorded in `calls` as one row, even if it then fails. A negative count takes tokens back.
 */
export type Meter = <T>(
  role: "sampler" | "trainer" | "scorer" | "probe",
  most: TokenCounts,
  work: (count: (tokens: TokenCounts) => void) => Promise<T>,
) => Promise<T>;

export interface ServerContext {
  /** The run that does the work, with its lake, stages and cancellation signal. `doctor`'s is not in the lake. */
  run: Run;
  /** The settings of the run that trains the checkpoints. They differ from `run.settings` in an evaluation. */
  settings: Settings;
  /** Loads the tokenizer, which deleting a checkpoint must not need. */
  chat(): Promise<ChatFormat>;
  meter: Meter;
}

type ServerSettings = Pick<Settings, "backend" | "policy">;

export const serverModelOf = ({ backend, policy }: ServerSettings): string => backend.model ?? policy;

/** The model's key in `prices`, and its name in `calls`. */
export const priceKeyOf = (settings: ServerSettings): string => `${settings.backend.kind}/${serverModelOf(settings)}`;

export function serverOf({ backend }: ServerSettings): ExternalService {
  if (backend.url !== null) return { ...backend, name: "backend", url: backend.url, requestsPerMinute: null };
  throw new InputError(
    `backend.kind is ${backend.kind}, so set backend.url to the server's address. The hosted service's is https://tinker.thinkingmachines.dev/services/tinker-prod.`,
  );
}

export const usageOf = ({ prefill = 0, sampled = 0, trained = 0 }: TokenCounts): TokenUsage => ({
  inputTokens: prefill,
  outputTokens: sampled,
  trainedTokens: trained,
});

type SpendingSettings = ServerSettings & Pick<Settings, "spend" | "prices">;

/** Throws if a paid server lacks a cap, or the prices without which its tokens would never reach one. */
export function checkServerSpend(settings: SpendingSettings): void {
  const [{ spend, prices }, model] = [settings, priceKeyOf(settings)];
  if (!isPaid(serverOf(settings))) return;
  const freeHint = "If the server is your own, set backend.paid to false.";
  if (spend.run === null && spend.month === null)
    throw new InputError(
      `${model} counts as paid, so it needs a cap: set one or both of spend.run and spend.month, in US dollars. ${freeHint}`,
    );
  if (prices[model]?.train === undefined)
    throw new InputError(
      `A cap needs the prices of prefilled, sampled and trained tokens: under prices, add "${model}": {input: DOLLARS, output: DOLLARS, train: DOLLARS}, for a million tokens. ${freeHint}`,
    );
}

export function meterOf(calls: Calls, settings: SpendingSettings): Meter {
  const model = priceKeyOf(settings);
  return async (role, most, work) => {
    checkServerSpend(settings);
    return calls.meter({ role, model, maxUsage: usageOf(most) }, (count) => work((tokens) => count(usageOf(tokens))));
  };
}

/**
 * A server's weights are never seen, so their `weightsSha256` hashes their history instead: what the model began as,
 * and then each step's batch and optimizer settings. A skipped step keeps the hash. An event comes in parts, because
 * the JSON of a large batch is longer than a string can be.
 */
export function historySha256(previous: string | null, event: readonly unknown[]): string {
  const hash = createHash("sha256");
  for (const part of [previous, ...event]) hash.update(`${JSON.stringify(part)}\n`);
  return hash.digest("hex");
}

/**
 * Each state that a server stores is named by a file of its own in the lake, which is how pruning, `gc` and `purge`
 * find it. The file is written before the server is asked to save, so that a killed attempt leaves no state unnamed.
 * Its key is new each time, so that no attempt can replace or delete another's state.
 */
export function stateRecordKey(folder: string, weightsSha256: string, name: "weights" | "sampler"): string {
  return `${checkpointFolder(folder)}${weightsSha256.slice(0, 16)}.${randomUUID()}-${name}.json`;
}
