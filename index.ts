// The package's API. docs/api.md describes it.

export type { Grader, ReplyToGrade } from "./lib/agent/grader.ts";
export { gradeReply } from "./lib/agent/grader.ts";
export { systemPrompt } from "./lib/agent/system-prompt.ts";
export { OPEN_TOOL, SEARCH_TOOL } from "./lib/agent/tool.ts";
export type { VerdictRequest } from "./lib/inspect/review.ts";
export type { RunSummary } from "./lib/inspect/summary.ts";
export type { SearchProvider } from "./lib/search/web/module.ts";
export { type Group, type RewardOptions, reward } from "./lib/training/reward/public.ts";
export type { GroupScore } from "./lib/training/reward/reward.ts";
export { InputError } from "./schemas/errors.ts";
export type { Grade } from "./schemas/evaluations.ts";
export type { VerdictRow } from "./schemas/review.ts";
export {
  openProject,
  type Project,
  type ProjectOptions,
  RunIncomplete,
  type RunOptions,
  type SettingsInput,
} from "./scripts/api/project.ts";
export type { SearchHit } from "./scripts/api/search.ts";
