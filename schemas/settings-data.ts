import { z } from "zod";

export const count = z.int().min(1);
export const share = z.number().min(0).max(1);

export const S3Endpoint = z
  .url()
  .refine(
    (url) => !/^[^/]*\/\/[^/]*@/.test(url),
    "leave out the password, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
  );

export const LakeSettings = z.strictObject({
  url: z.string().min(1).default(".hopsmith/lake").describe("A folder, or s3://bucket/prefix"),
  endpoint: S3Endpoint.nullable().default(null).describe("An S3-compatible server such as MinIO; null for AWS"),
  region: z.string().nullable().default(null).describe("The bucket's region; null takes AWS_REGION, then us-east-1"),
});
export type LakeSettings = z.infer<typeof LakeSettings>;

export const AgentSettings = z.strictObject({
  budget: z.int().min(0).default(5).describe("Searches a rollout, in training"),
  results: count.default(3).describe("Results a search"),
  snippetWords: count.default(20).describe("Words shown of each result, chosen around the query's words"),
  maxQueryCharacters: count.default(250).describe("A longer query is a bad call"),
  spareTurns: count.default(2).describe("Turns beyond the budget: one to learn that it is spent, and one to reply"),
  maxTurnTokens: count.default(64).describe("Tokens that the policy may sample in one turn"),
  maxTokens: count.default(1536).describe("Tokens in a whole trajectory, prompt and results included"),
});
export type AgentSettings = z.infer<typeof AgentSettings>;

export const QuestionSettings = z.strictObject({
  limit: count.nullable().default(600).describe("Seeds to try; null, as in `refresh`, for all"),
  seeds: z.string().min(1).nullable().default(null).describe("A file of seed queries; null for the corpus's titles"),
  hopWeights: z
    .strictObject({
      2: z.number().min(0).default(0.7),
      3: z.number().min(0).default(0.2),
      4: z.number().min(0).default(0.1),
    })
    .refine((weights) => Object.values(weights).some((weight) => weight > 0), "give one weight above 0")
    .prefault({})
    .describe("How often a chain of this many hops is tried first"),
  quorum: z.int().min(1).max(3).default(3).describe("Solvers, of three, that must reach the seed"),
  minSources: count
    .nullable()
    .default(null)
    .describe("Documents, or web sites, that must name a seed; null is 2 for models and 1 for the extractive teacher"),
  shortcutResults: count.default(3).describe("One search is a shortcut if it ranks the answer this high"),
  allow: z
    .array(z.enum(["rival_answer", "outer_statement_shortcut", "single_search_shortcut", "closed_book_shortcut"]))
    .default([])
    .describe("Checks to leave out of verification, by their reject reason"),
  formatShare: share.default(0.1).describe("Questions that get a copy which asks for a list, a table or the like"),
  testShare: share.default(0.2).describe("Answer entities that are held out, by their hash"),
  similarity: share
    .default(0.7)
    .describe("Questions with one answer that share this much of their words are duplicates"),
  avoid: z
    .array(z.string())
    .nullable()
    .default(null)
    .describe("Imported sets that no question may overlap; null for all that are not trained on"),
  baseline: z.array(z.string()).default([]).describe("Imported sets that the dataset `baseline` is drawn from"),
  batch: count.default(200).describe("Seeds an activity"),
});
export type QuestionSettings = z.infer<typeof QuestionSettings>;
