// Checks the external services and plug-ins that a run's stages will call, before the run starts.
import { compact } from "es-toolkit/array";
import { InputError } from "../../schemas/errors.ts";
import { type RunPlan, usesServer } from "../../schemas/run.ts";
import { modelFor } from "../../schemas/settings-models.ts";
import { checkVllmSettings } from "../backends/vllm/settings.ts";
import { checkServices } from "../clients/preflight.ts";
import { questionRoleModels } from "../data/questions/teacher/model/roles.ts";
import { rubricModels } from "../data/rubrics/settings.ts";
import { evalEndpoints } from "../evaluation/models.ts";
import { searchService } from "../search/web/open.ts";
import { loadPlugin } from "../util/plugins.ts";
import { checkServerSettings } from "./backend.ts";
import { embeddingEndpoint } from "./search.ts";

type PlanOutline = Pick<RunPlan, "command" | "stages" | "settings">;

function checkWebSearch({ stages, settings: { search, teacher, corpus, questions } }: PlanOutline): void {
  if (!questionRoleModels(teacher) && (stages.includes("questions") || stages.includes("mix")))
    throw new InputError(
      `The extractive teacher reads only a corpus. To search with ${search.provider}, set teacher.model.`,
    );
  if (stages.includes("questions") && corpus === null && questions.seeds === null)
    throw new InputError(
      `Search through ${search.provider} needs seed queries. Give --seeds FILE, or --corpus for its titles.`,
    );
}

/** Refuses settings that cannot work together, and returns each ENDPOINT/MODEL that the run will call. */
export function modelsCalledBy(outline: PlanOutline): string[] {
  const { stages, settings } = outline;
  if (settings.search.provider !== "corpus") checkWebSearch(outline);
  else if (settings.search.module !== null)
    throw new InputError("search.module is set, but the corpus would be searched. Set search.provider to module.");
  const roleModels = questionRoleModels(settings.teacher);
  const annotator = modelFor(settings.teacher, "annotator");
  if (roleModels && annotator === null && stages.includes("mix"))
    throw new InputError("Only a model can demonstrate the questions that models write. Set teacher.annotator.");
  return [
    ...(roleModels && stages.includes("questions") ? Object.values(roleModels).flat() : []),
    ...rubricModels(outline),
    ...compact([embeddingEndpoint(settings)]),
    ...(stages.includes("preference") ? settings.preference.judges : []),
    ...(stages.includes("evaluation") ? evalEndpoints(settings.eval) : []),
    ...(annotator !== null && stages.includes("mix") ? [annotator] : []),
  ];
}

export async function preflight(outline: PlanOutline & Pick<RunPlan, "trainedIn">, project: string): Promise<void> {
  const { stages, settings } = outline;
  const search = settings.search.provider === "corpus" ? undefined : searchService(settings.search);
  checkServices(settings, { models: modelsCalledBy(outline), search });
  if (usesServer(outline)) checkServerSettings(outline);
  checkVllmSettings(outline);
  const plugins = [
    settings.search.provider === "module" && settings.search.module,
    stages.includes("grpo") && settings.grpo.grader,
    stages.includes("evaluation") && settings.eval.grader,
  ];
  for (const path of plugins) if (typeof path === "string") await loadPlugin(path, project);
}
