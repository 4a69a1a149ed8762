// Records and lists verdicts. The command line and the API are both thin layers over these functions.
import { Review } from "../../lib/data/review/review.ts";
import { recordVerdict, type VerdictRequest } from "../../lib/inspect/review.ts";
import { type CommandContext, withProjectLake } from "../../lib/planning/project.ts";
import { loadSettings } from "../../lib/planning/settings.ts";
import type { VerdictRow } from "../../schemas/review.ts";

export function reviewRow(request: VerdictRequest, project: CommandContext): Promise<VerdictRow> {
  return withProjectLake(project, loadSettings(project), (lake) => recordVerdict(lake, request));
}

/** Each row's latest verdict, or with `all` the overridden ones too, oldest first. */
export function listVerdicts(project: CommandContext, all = false): Promise<VerdictRow[]> {
  return withProjectLake(project, loadSettings(project), async (lake) => {
    const { history, inEffect } = await Review.read(lake);
    const latest = new Set(inEffect);
    return history.filter((verdict) => all || latest.has(verdict));
  });
}
