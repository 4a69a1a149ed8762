// The package's API. docs/api.md describes it.
export { gradeReply } from "./lib/agent/grader.ts";
export { SEARCH_TOOL, systemPrompt } from "./lib/agent/tool.ts";
export type { Grader, ReplyToGrade } from "./lib/plugins/grader.ts";
export { type Group, type RewardOptions, reward } from "./lib/reward/public.ts";
export type { GroupScore } from "./lib/reward/reward.ts";
export type { RunSummary } from "./lib/runs/summary.ts";
export type { SearchProvider } from "./lib/search/web/module.ts";
export { InputError } from "./schemas/errors.ts";
export type { Grade } from "./schemas/evaluations.ts";
export {
  openProject,
  type Project,
  type ProjectOptions,
  RunIncomplete,
  type RunOptions,
  type SettingsInput,
} from "./scripts/api/project.ts";
