// Settings of the lake, the agent, and the stages that make datasets from a corpus.
import { z } from "zod";
import { RubricCheckSetting } from "./checks.ts";
import { count, nonEmpty, nonNegative, orNull, share } from "./settings-fields.ts";

const S3Endpoint = z
  .url()
  .refine(
    (url) => !/^[^/]*\/\/[^/]*@/.test(url),
    "leave out the password, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
  );

export const LakeSettings = z.strictObject({
  url: nonEmpty.default(".hopsmith/lake").describe("A folder, or s3://bucket/prefix"),
  endpoint: orNull(S3Endpoint, "An S3-compatible server such as MinIO; null for AWS"),
  region: orNull(z.string(), "The bucket's region; null takes AWS_REGION, then us-east-1"),
});
export type LakeSettings = z.infer<typeof LakeSettings>;

export const PromptFormat = z.enum(["full", "compact", "legacy"]);
export type PromptFormat = z.infer<typeof PromptFormat>;

export const AgentSettings = z.strictObject({
  systemPrompt: orNull(z.string().trim().min(1), "Your own instructions and reply style, after the default prompt"),
  format: PromptFormat.default("full").describe(
    "The prompt and call syntax: `full`, `compact` to save a small model's tokens, or `legacy` for release 0.1's",
  ),
  thinking: z.boolean().default(false).describe("Whether the policy reasons before each turn, and trains on reasoning"),
  budget: z.int().min(0).default(5).describe("Tool calls allowed per rollout, in training"),
  results: count.default(10).describe("Results per search"),
  snippetWords: orNull(count, "Words shown of each result; null for the whole passage"),
  maxQueryCharacters: count.default(250).describe("A query longer than this is refused, as a bad call"),
  spareTurns: count.default(2).describe("Turns beyond the budget: one to learn that it is spent, and one to reply"),
  maxTurnTokens: count.default(8192).describe("Tokens that the policy may sample in one turn"),
  maxTokens: count.default(32_768).describe("Tokens in a whole trajectory, prompt and results included"),
});
export type AgentSettings = z.infer<typeof AgentSettings>;

const hasWeight = (weights: Record<string, number>): boolean => Object.values(weights).some((weight) => weight > 0);

const perSeed = (questions: string) => orNull(nonNegative, `${questions} per seed; null for the teacher's default`);

export const QuestionSettings = z.strictObject({
  limit: count.nullable().default(600).describe("The most seeds to work on; null for all, the default in `refresh`"),
  seeds: orNull(nonEmpty, "A file of seed queries; null for the corpus's titles, or with a model teacher its passages"),
  audience: orNull(
    nonEmpty.max(2000),
    "Who asks, for a model teacher, as in: on-call engineers who are new to the product",
  ),
  examples: z
    .array(nonEmpty.max(1000))
    .max(20)
    .default([])
    .describe("A few questions that your users ask, whose manner a model teacher follows"),
  kinds: z
    .strictObject({
      chain: perSeed("Name-free multi-hop questions (1 at most)"),
      lookup: perSeed("Questions on a value in one passage"),
      bridge: perSeed("Questions that lead from one thing, over links, to a value"),
      comparison: perSeed("Which-of-two and whether-both questions"),
      explain: perSeed("How and why questions, which need a model teacher,"),
    })
    .prefault({})
    .describe("The mix of kinds, as questions asked of each seed: 0.5 asks every other seed, and 0 none"),
  hopWeights: z
    .strictObject({ 2: nonNegative.default(0.7), 3: nonNegative.default(0.2), 4: nonNegative.default(0.1) })
    .refine(hasWeight, "give one weight above 0")
    .prefault({})
    .describe("The relative chance that a chain of 2, 3 or 4 hops is tried first"),
  quorum: orNull(
    z.int().min(1).max(3),
    "How many of the three solvers must find the answer; null is 3, but 2 for a model's kinds other than `chain`",
  ),
  minSources: orNull(
    count,
    "Documents, or web sites, that must name a chain's answer; null is 2 on the web and 1 in a corpus",
  ),
  shortcutResults: count.default(3).describe("Reject a question if one search ranks its answer this high"),
  allow: z
    .array(z.enum(["rival_answer", "outer_statement_shortcut", "single_search_shortcut", "closed_book_shortcut"]))
    .default([])
    .describe("Verification checks to skip, named by their reject reason"),
  formatShare: share.default(0.1).describe("Share of questions that get a copy asking for a format, such as a table"),
  testShare: share.default(0.2).describe("Share of questions that are held out for testing"),
  similarity: share
    .default(0.7)
    .describe("Questions with the same answer and this share of words in common are duplicates"),
  avoid: orNull(
    z.array(z.string()),
    "Imported sets that no question may overlap; null for all that are not trained on",
  ),
  baseline: z.array(z.string()).default([]).describe("Imported sets that the dataset `baseline` is drawn from"),
  batch: count.default(200).describe("Seeds per activity"),
});
export type QuestionSettings = z.infer<typeof QuestionSettings>;

/** Matches in any letter case, with ^ and $ at the ends of each line. */
export function textPattern(pattern: string): RegExp {
  return new RegExp(pattern, "imu");
}

const Glob = z
  .string()
  .trim()
  .regex(/[^./]/, "give a name or a glob, such as drafts or *.draft.md")
  .regex(/^(?!!)/, "a pattern cannot start with ! to take an exclusion back");

const TextPattern = z.string().superRefine((pattern, context) => {
  try {
    if (textPattern(pattern).test("")) context.addIssue(`/${pattern}/ matches empty text, so it excludes everything`);
  } catch (error) {
    context.addIssue((error as SyntaxError).message);
  }
});

export const SourceSettings = z.strictObject({
  endpoint: orNull(S3Endpoint, "The S3 server of an s3:// corpus; null takes lake.endpoint"),
  region: orNull(z.string(), "The region of an s3:// corpus; null takes the lake's"),
  passageWords: z.int().min(20).max(1000).default(300).describe("The most words in a passage of prose"),
  baseUrl: orNull(
    z.url({ protocol: /^https?$/ }),
    "Where the corpus's folder is published, so that citations link to it",
  ),
  maxDeletedShare: share.default(0.3).describe("Stop if more than this share of the corpus has been deleted"),
  exclude: z.array(Glob).default([]).describe("Globs: a document whose path, id, title or URL matches is left out"),
  excludeText: z
    .array(TextPattern)
    .default([])
    .describe("Regular expressions: a document or an imported row whose text matches is left out"),
});
export type SourceSettings = z.infer<typeof SourceSettings>;

export const RefreshSettings = z.strictObject({
  maxAgeDays: orNull(
    nonNegative,
    "Redo work older than this, even if its documents are unchanged; 0 redoes all, null none",
  ),
});

export const GateSettings = z.strictObject({
  minQuestions: count.default(1).describe("The minimum number of questions to publish"),
  minYield: share.default(0).describe("The minimum ratio of questions to seeds tried"),
  maxShrink: share.default(0.5).describe("The share of the last version's questions that a refresh may lose"),
  maxErrorShare: share.default(0.25).describe("Share of new items, or of searches, that may fail"),
});

export const HouseRuleSettings = z.strictObject({
  notEmpty: z.boolean().default(true).describe("The reply must not be empty"),
  noCitationMarker: z.boolean().default(true).describe("No marker such as [web:1], unless a search is wanted"),
  language: z.boolean().default(true).describe("The reply must be in the user's language"),
  checks: z
    .array(RubricCheckSetting)
    .default([])
    .describe("Your own rules that code judges, as in [{kind: unit_count, unit: words, max: 300}]"),
  sentences: z
    .array(z.string().trim().min(1))
    .default([])
    .describe("Your own rules that teacher.judge judges, as in [The reply names no competitor.]"),
});
export type HouseRuleSettings = z.infer<typeof HouseRuleSettings>;

export const RubricSettings = z.strictObject({
  prompts: orNull(z.array(z.string()).min(1), "Imported chat sets by name; null for all of them, else the sample's"),
  calibrateWith: orNull(
    nonEmpty,
    "What `refresh` calibrates on: ENDPOINT/MODEL, RUN, RUN:base, RUN:sft or RUN:grpo; null skips it",
  ),
  calibrate: z.int().min(0).nullable().default(8).describe("Prompts to calibrate; null for all, as in `refresh`"),
  samples: z.int().min(2).default(4).describe("Replies sampled per prompt: the k of pass@k"),
  batch: count.default(200).describe("Prompts per activity, where no engine is needed"),
  house: HouseRuleSettings.prefault({}),
});

const behaviourWeight = (initial: number, rows: string) => nonNegative.default(initial).describe(rows);

const BehaviourWeights = z.strictObject({
  search: behaviourWeight(1, "A question of any kind, answered by searching"),
  first_call: behaviourWeight(0, "A question's first turn alone, which teaches a wording at a fifth of the tokens"),
  one_search: behaviourWeight(0.15, "One hop of a question, answered with one search"),
  conversation: behaviourWeight(0.15, "A user turn for each hop, each building on the previous answer"),
  abstain: behaviourWeight(0.15, "A question whose evidence is withheld from search"),
  language: behaviourWeight(0.1, "A question asked, and answered, in one of mix.languages"),
  no_tools: behaviourWeight(0.1, "A question for which search is forbidden: tool_choice is none"),
});
/** What a trajectory teaches. */
export const Behaviour = BehaviourWeights.keyof();
export type Behaviour = z.infer<typeof Behaviour>;

const languageNames = new Intl.DisplayNames("en", { type: "language", fallback: "none" });
const Language = z
  .string()
  .refine((code) => /^[a-z]{2}$/.test(code) && languageNames.of(code), "write an ISO 639-1 code, such as es or ja");

export const MixSettings = z.strictObject({
  imports: orNull(z.array(z.string()), "Imported SFT sets by name; null for all of them"),
  weights: BehaviourWeights.refine(hasWeight, "give one weight above 0")
    .prefault({})
    .describe("The weight of each behaviour among the trajectories"),
  kinds: z
    .strictObject({
      chain: nonNegative.default(1).describe("Name-free multi-hop questions"),
      lookup: nonNegative.default(1).describe("Questions on a value in one passage"),
      bridge: nonNegative.default(2).describe("Questions that lead over links to a value"),
      comparison: nonNegative.default(1).describe("Which-of-two and whether-both questions"),
    })
    .refine(hasWeight, "give one weight above 0")
    .prefault({})
    .describe("The weight of each kind of question, while it has questions left; 0 leaves a kind out"),
  notes: z
    .boolean()
    .default(true)
    .describe("Demonstrations state each fact that they find; false gives bare calls and the shortest replies"),
  languages: z
    .array(Language)
    .min(1)
    .default(["ar", "de", "es", "fr", "id", "it", "ja", "ko", "pt", "ru", "tr", "zh"])
    .describe("ISO 639-1 codes for the `language` rows; codes beyond the defaults need a model annotator"),
  spareSearches: z.int().min(0).default(0).describe("Extra searches allowed in a trajectory, beyond one per hop"),
  stable: z
    .boolean()
    .default(false)
    .describe("Select rows by hash, as `refresh` does, so that new rows change the mix little; false shuffles"),
});
export type MixSettings = z.infer<typeof MixSettings>;
