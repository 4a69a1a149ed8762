// Rows of the versioned datasets. Their Parquet columns come from these schemas.
import { z } from "zod";
import { Message, PlainMessage } from "./messages.ts";

const id = z.string().describe("Stable across refreshes");
const dataset = z.string().describe("The dataset's name");
const messages = z.array(PlainMessage).describe("The conversation, which ends with a user's turn");
const teacher = z.string().describe("The teacher that made the row");
const prompt_hash = z.string().nullable().describe("A hash of the teacher's prompt files; null if no model wrote it");

export const DocumentRow = z.object({
  id: id.describe("Stable across refreshes. A long document's later passages add # and a hash of their text"),
  dataset,
  title: z.string().describe("The document's title, which its passages share"),
  text: z.string().describe("The passage"),
  section: z.string().nullable().default(null).describe("The path of headings above the passage, joined by ` > `"),
  url: z.string().nullable().default(null).describe("Where a citation of the passage links to"),
  metadata: z.string().nullable().default(null).describe("The rest of the source's fields, as a JSON object"),
});
export type DocumentRow = z.infer<typeof DocumentRow>;

export const QuestionKind = z.enum(["chain", "lookup", "bridge", "comparison", "explain"]);
export type QuestionKind = z.infer<typeof QuestionKind>;

/** Stands for a hop's entity in its goal, since a plan is made before the entity is known. */
export const GOAL_SUBJECT = "{entity}";

export const Hop = z.object({
  entity: z.string().describe("What the passage is about"),
  statement: z.string().describe("The fact about the entity, as one plain sentence"),
  quote: z.string().describe("The document's own words for the statement"),
  document_id: z.string(),
  query: z
    .string()
    .nullable()
    .default(null)
    .describe("What to search for, as the question or the previous passage gives it; null in a name-free chain"),
  value: z.string().nullable().default(null).describe("What the step finds; null in a name-free chain"),
  aliases: z
    .array(z.string())
    .nullable()
    .default(null)
    .describe("Other names of what the step finds, if a model gave any"),
  goal: z
    .string()
    .nullable()
    .default(null)
    .describe("What the step looks for, as in `{entity}'s director`; null in a name-free chain, or from a model"),
});
export type Hop = z.infer<typeof Hop>;

export const Evidence = Hop.pick({ quote: true, document_id: true });
export type Evidence = z.infer<typeof Evidence>;

export const QuestionRow = z.object({
  id,
  dataset: z.string().describe("`synthesized`, or the import's name"),
  question: z.string().describe("The question, as the agent sees it"),
  answer: z.string().describe("The correct answer; empty on an `explain` question, and in a set that has no answers"),
  aliases: z.array(z.string()).describe("Other accepted forms of the answer"),
  // The default completes rows that a work log or a run's commits hold as JSON without this column.
  items: z
    .array(z.string())
    .nullable()
    .default(null)
    .describe("What the answer must list, in any order; null where it is one thing. `answer` joins them by commas"),
  hops: z.int().nullable().describe("The number of hops; null on an import that does not give it"),
  split: z
    .enum(["train", "test"])
    .describe("The splits of `synthesized` share no quote. An import with no split is divided by a hash of the answer"),
  format: z.string().nullable().describe("The reply format that a copy asks for; null on an original"),
  original_id: z.string().nullable().describe("The question that a format copy was made from"),
  teacher: z.string().nullable().describe("The teacher that made the row; null on an import"),
  sources: z.int().nullable().describe("How many documents confirm the seed"),
  chain: z
    .array(Hop)
    .describe(
      "The steps to the answer, in order. A `chain` question starts at its answer, and a comparison has one thing's steps and then the other's",
    ),
  prompt_hash,
  kind: QuestionKind.nullable().default(null).describe("What the question asks for; null on an import"),
  evidence: z.array(Evidence).default([]).describe("The verbatim quotes that the answer rests on; empty on an import"),
  conclusion: z.string().nullable().default(null).describe("How a comparison's two values give its answer"),
  pass_rate: z.number().nullable().default(null).describe("The share of a model teacher's solvers that answered it"),
  from_memory: z.boolean().nullable().default(null).describe("Whether a model teacher answered it with no search"),
  supporting_titles: z
    .array(z.string())
    .nullish()
    .describe("The titles of the documents that an imported question needs"),
  qrels: z
    .array(z.object({ document_id: z.string(), relevance: z.number() }))
    .nullish()
    .describe("A BEIR query's judged documents. One is relevant if its relevance is above 0"),
});
export type QuestionRow = z.infer<typeof QuestionRow>;

export const PromptRow = z.object({
  id,
  dataset,
  messages,
  reference: z.string().nullable().describe("A good reply, where the source gives one"),
});
export type PromptRow = z.infer<typeof PromptRow>;

export const Criterion = z.object({
  text: z.string().describe("One objective check, in words"),
  source: z.enum(["user", "house", "reference"]).describe("Who requires it, in order of precedence"),
  check: z.string().nullable().describe("JSON of the code check that judges it; null where it takes a model"),
});
export type Criterion = z.infer<typeof Criterion>;

export const RubricRow = z.object({
  id,
  dataset,
  prompt_id: z.string().describe("The id in `prompts`, or an `explain` question's"),
  messages,
  reference: z.string().nullable().describe("A good reply"),
  criteria: z.array(Criterion).describe("A reply passes when it meets them all"),
  teacher,
  passes: z.int().nullable().describe("Sampled replies that met every criterion; null while uncalibrated"),
  kept: z.boolean().nullable().describe("Some replies passed and some did not; null while uncalibrated"),
  calibrated_on: z.string().nullable().describe("weights_sha256 of the policy that was sampled, or ENDPOINT/MODEL"),
  prompt_hash,
  episode: z
    .array(Message)
    .nullable()
    .default(null)
    .describe("The reference's searches, results and reply; null if it needed no search"),
  evidence: z
    .array(Evidence)
    .nullable()
    .default(null)
    .describe("The verbatim quotes that its criteria rest on, if it searched"),
  held_out: z
    .boolean()
    .nullable()
    .default(null)
    .describe("True if it gives away a held-out question, and so is never trained on"),
});
export type RubricRow = z.infer<typeof RubricRow>;

export const SftExampleRow = z.object({
  id,
  dataset,
  kind: z.enum(["style", "trajectory"]).describe("A reply without search, or an agent's whole episode"),
  source_id: z.string().describe("The question or prompt that it answers"),
  messages: z.array(Message).describe("The conversation, whose assistant's turns are trained on"),
  tool_calls: z.int().describe("The number of searches in the conversation"),
  teacher,
  prompt_hash,
  behaviour: z.string().nullable().describe("The behaviour that the example teaches"),
  tool_choice: z.enum(["auto", "none"]).nullable().describe("`none` where the request forbids searching"),
});
export type SftExampleRow = z.infer<typeof SftExampleRow>;

export const PreferenceRow = z.object({
  id,
  dataset,
  prompt_id: z.string().describe("Shared by the pairs of one conversation, which a split must keep together"),
  messages,
  response_a: z.string().describe("The first reply"),
  response_b: z.string().describe("The second reply"),
  votes_a: z.int().describe("Votes for response_a"),
  votes_b: z.int().describe("Votes for response_b"),
  votes_tie: z.int().describe("Votes for a tie"),
  rule: z.string().nullable().describe("The rule that made and labelled the pair; null on an import"),
});
export type PreferenceRow = z.infer<typeof PreferenceRow>;

/** A document's id, and the hash that it had when a row was made from it. */
export const DocumentFingerprint = z.object({ document_id: z.string(), hash: z.string() });
export type DocumentFingerprint = z.infer<typeof DocumentFingerprint>;

export const WorkRow = z.object({
  id: z.string().describe("The seed's query, or the item that a trajectory answers"),
  dataset: z.string().describe("The stage, and then the corpus or search provider"),
  recipe: z.string().describe("A hash of the teacher, prompts and settings that decided the outcome"),
  outcome: z.string().describe("`kept`, or the reject's reason"),
  evidence: z.array(DocumentFingerprint).describe("The documents used; the work is redone if one changes"),
  result: z.string().describe("The work's output, as JSON"),
  run_id: z.string().describe("The run that did the work"),
  done_at: z.iso.datetime().describe("ISO 8601, in UTC"),
});
export type WorkRow = z.infer<typeof WorkRow>;

export const SeedRow = z.object({
  id,
  dataset,
  query: z.string().describe("The search query that finds a seed entity"),
});
export type SeedRow = z.infer<typeof SeedRow>;
