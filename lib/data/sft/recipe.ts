import { InputError } from "../../../schemas/errors.ts";
import type { Settings } from "../../../schemas/settings.ts";
import { modelFor } from "../../../schemas/settings-models.ts";
import { withSystemPrompt } from "../../agent/system-prompt.ts";
import { stableId } from "../../util/random.ts";
import { teacherVersion } from "../questions/teacher-version.ts";
import { LANGUAGE_TEMPLATES } from "./languages.ts";
import { enabledBehaviours, type MixTask } from "./mix.ts";
import { annotatorPromptHash } from "./model-annotator.ts";

/** Increment this with any change that gives different trajectories, or a refresh keeps the old ones. */
const MIX_VERSION = "mix-3";

/** Hashes everything that determines a task's outcome except its documents. It does not need to build a teacher. */
export function createRecipeHasher(settings: Settings): (task: MixTask) => string {
  const { results, snippetWords, maxQueryCharacters } = settings.agent;
  const model = modelFor(settings.teacher, "annotator");
  const [system] = withSystemPrompt([], settings.agent);
  const { spareSearches, notes } = settings.mix;
  const harness = [system.content, results, snippetWords, maxQueryCharacters, spareSearches, notes].map(String);
  // An excluded document leaves the corpus, which invalidates its rows. On the web only this hash can do that.
  const { exclude, excludeText } = settings.source;
  const excluded = settings.search.provider === "corpus" ? [] : [JSON.stringify([exclude, excludeText])];
  const recipes = new Map(
    enabledBehaviours(settings).map((behaviour) => {
      const annotator = model === null ? [teacherVersion(settings)] : [model, annotatorPromptHash(behaviour)];
      return [behaviour, stableId(MIX_VERSION, ...annotator, ...harness, ...excluded)];
    }),
  );
  return ({ behaviour, language, question: { id, aliases, chain, conclusion } }) =>
    stableId(JSON.stringify([recipes.get(behaviour), language, id, aliases, chain, conclusion]));
}

/** Refuses settings that the annotator cannot meet. */
export function checkMixSettings(settings: Pick<Settings, "mix" | "sft" | "teacher">): void {
  if (modelFor(settings.teacher, "annotator") !== null || !enabledBehaviours(settings).includes("language")) return;
  const unknown = settings.mix.languages.find((language) => !Object.hasOwn(LANGUAGE_TEMPLATES, language));
  if (unknown)
    throw new InputError(
      `mix.languages has ${unknown}, which needs a model annotator. Set teacher.annotator, or choose from: ${Object.keys(LANGUAGE_TEMPLATES).join(", ")}.`,
    );
}
