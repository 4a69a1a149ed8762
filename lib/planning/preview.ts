// What --dry-run shows of a drafted plan: its stages, its cost and the settings that differ from the defaults.

import { isDeepStrictEqual } from "node:util";
import { unset } from "es-toolkit/compat";
import { Settings } from "../../schemas/settings.ts";
import { isHybrid } from "../../schemas/settings-search.ts";
import type { Lake } from "../lake/lake.ts";
import { type Estimate, estimateCost } from "./estimate.ts";
import type { DraftPlan } from "./plan.ts";
import { commandSettings } from "./request.ts";
import { type PendingEmbeddings, pendingEmbeddings } from "./search.ts";
import { type Difference, diffSettings } from "./settings.ts";

export interface Preview extends Pick<DraftPlan, "command" | "stages" | "settings"> {
  corpus: string | null;
  /** The values that differ from the defaults of this command, policy and back end, by their dotted names. */
  changed: Record<string, unknown>;
  /** What hybrid search has yet to embed, or null with any other search. */
  embeddings: PendingEmbeddings | null;
  estimate: Estimate;
}

function changedSettings({ command, settings, folder }: DraftPlan): Preview["changed"] {
  /** An entry that the user named, such as an endpoint, has no default to compare with, though its fields do. */
  function isFilledIn({ path, from }: Difference): boolean {
    if (from !== undefined) return false;
    const without = structuredClone(settings);
    unset(without, path);
    return isDeepStrictEqual(Settings.safeParse(without).data, settings);
  }
  const fileCopy = { backend: { kind: settings.backend.kind } };
  const defaults = commandSettings(command, { folder, fileCopy, policy: settings.policy });
  const changes = diffSettings(defaults, settings).filter((change) => !isFilledIn(change));
  return Object.fromEntries(changes.map(({ path, to }) => [path.join("."), to ?? null]));
}

export async function previewOf(lake: Lake, draft: DraftPlan): Promise<Preview> {
  const { command, stages, corpus, settings } = draft;
  const hybrid = corpus && isHybrid(settings.search) ? (await corpus.preview()).corpus : null;
  const embeddings = hybrid && (await pendingEmbeddings(lake, hybrid, settings, draft.folder));
  const [changed, estimate] = [changedSettings(draft), await estimateCost(lake, draft, embeddings)];
  return { command, stages, corpus: corpus?.description ?? null, settings, changed, embeddings, estimate };
}
