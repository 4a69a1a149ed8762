// What can be known before any request is sent.
import { InputError } from "../../schemas/errors.ts";
import type { Settings } from "../../schemas/settings.ts";
import { endpointOf, keyOf } from "../models/endpoint.ts";
import type { Service } from "./calls.ts";
import { readKey } from "./http.ts";
import { isPaid } from "./prices.ts";

/** `model` is the key in `prices`. */
export function checkMoney(
  { spend, prices }: Pick<Settings, "spend" | "prices">,
  service: Service,
  model: string,
): void {
  if (!isPaid(service)) return;
  const isModel = model !== service.name;
  const unlessFree = `If it is free, set ${isModel ? `endpoints.${service.name}` : "search"}.paid to false.`;
  const missing = (["run", "month"] as const).filter((cap) => spend[cap] === null).map((cap) => `spend.${cap}`);
  if (missing.length > 0) {
    throw new InputError(
      `${model} counts as paid, so it needs a cap by run and by month: set ${missing.join(" and ")}, in US dollars. ${unlessFree}`,
    );
  }
  // A search uses no tokens, so a price for tokens alone would never reach a cap.
  if (Object.hasOwn(prices, model) && (isModel || prices[model].call > 0)) return;
  const price = isModel
    ? "{input: DOLLARS, output: DOLLARS}, for a million tokens"
    : "{call: DOLLARS}, for one request";
  throw new InputError(`A cap needs a price: under prices, add "${model}": ${price}. ${unlessFree}`);
}

interface Uses {
  /** Each as ENDPOINT/MODEL. Nulls, for roles that code plays, are passed over. */
  models: readonly (string | null)[];
  search?: Service & { apiKeyEnv?: string | null };
}

/** Refuses a run that names an unknown endpoint, lacks a key, or could spend without limit. */
export function checkServices(settings: Pick<Settings, "endpoints" | "spend" | "prices">, uses: Uses): void {
  for (const model of uses.models.filter((model) => model !== null)) {
    const endpoint = endpointOf(settings, model);
    checkMoney(settings, endpoint, model);
    keyOf(endpoint);
  }
  if (!uses.search) return;
  checkMoney(settings, uses.search, uses.search.name);
  if (uses.search.apiKeyEnv) readKey(uses.search.apiKeyEnv, "search.apiKeyEnv");
}
