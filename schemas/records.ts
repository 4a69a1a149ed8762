// Rows that runs append to the lake. Their Parquet columns come from these schemas.
import { z } from "zod";
import { Message } from "./messages.ts";

export const run_id = z.string().describe("The run's `id` in `runs`");
export const nullableNumber = z.number().nullable();
const addedNumber = nullableNumber.default(null);

/** The settings that can cut a reply off. */
export const TokenLimit = z.enum(["agent.maxTurnTokens", "agent.maxTokens", "teacher.maxTokens"]);
export type TokenLimit = z.infer<typeof TokenLimit>;

export const grader_version = z
  .string()
  .nullable()
  .default(null)
  .describe("What graded it, as in `evals`; null if nothing did, or in a row from 0.1.0");

export const RunRow = z.object({
  id: z.string().describe("From `--id`, or the command and the time"),
  command: z.enum(["run", "refresh", "train", "eval"]).describe("What started it"),
  status: z
    .enum(["running", "completed", "failed", "interrupted", "paused", "cancelled"])
    .describe("Its latest status"),
  policy: z.string().describe("A Hugging Face name, a folder or `tiny`"),
  seed: z.int().describe("The random seed"),
  created_at: z.iso.datetime().describe("In UTC"),
  updated_at: z.iso.datetime().describe("When its status last changed, in UTC"),
  error: z.string().nullable().describe("Why it stopped"),
  settings: z.string().describe("JSON of the resolved settings"),
});
export type RunRow = z.infer<typeof RunRow>;

export const RejectRow = z.object({
  run_id: run_id.describe("The run, or `import-NAME` for an import"),
  stage: z.string().describe("The step that rejected it, such as `seed`, `verify`, `rubric` or `trajectory`"),
  reason: z.string().describe("A short name for the cause"),
  item: z.string().describe("JSON of what was rejected"),
});
export type RejectRow = z.infer<typeof RejectRow>;

export const CallRow = z.object({
  id: z.string().describe("The request's id"),
  run_id,
  role: z.string().describe("What it was for, such as `solver`, `judge`, `search` or `trainer`"),
  model: z.string().describe("ENDPOINT/MODEL, tinker/MODEL, or the search provider"),
  input_tokens: z.int().describe("Tokens in the prompt"),
  output_tokens: z.int().describe("Tokens in the reply, reasoning included"),
  trained_tokens: z.int().nullable().default(null).describe("Tokens that a training back end trained on"),
  cost_usd: nullableNumber.describe("Null where the model has no price"),
  cached: z.boolean().describe("The request was a cache hit, and cost nothing"),
  outcome: z
    .enum(["answered", "unusable", "lost", "stored"])
    .describe("`stored` is a cache hit. `lost` was sent but never answered, and may have been billed"),
  estimated: z.boolean().describe("The server gave no token counts, so the counts are upper bounds"),
  created_at: z.iso.datetime().describe("ISO 8601, in UTC"),
});
export type CallRow = z.infer<typeof CallRow>;

export const RolloutRow = z.object({
  id: z.string().describe("Unique over all runs"),
  run_id,
  stage: z
    .enum(["calibration", "reference", "grpo", "validation", "evaluation", "guardrail"])
    .describe("What it was sampled for"),
  step: z.int().nullable().describe("The GRPO step"),
  group_id: z.string().describe("Shared by the rollouts that are compared with each other"),
  kind: z
    .enum(["question", "rubric", "unanswerable", "no_tools", "chat"])
    .describe(
      "`unanswerable` and `no_tools` are questions with the evidence withheld, or search forbidden; guardrails use `chat`",
    ),
  prompt_id: z.string().describe("The id in `questions` or `rubrics`, or a guardrail's case"),
  sample: z.int().describe("Its index in the group, from 0"),
  messages: z.array(Message).describe("The whole conversation, with calls and results"),
  ending: z.enum(["replied", "token_limit", "turn_limit"]).describe("What ended it"),
  tool_calls: z.int().describe("Calls within the budget"),
  refused_calls: z.int().nullable().describe("Calls past the budget, which got an error and no search"),
  tool_failures: z.int().describe("Calls that the search provider failed"),
  bad_calls: z.int().describe("Calls that were malformed or past the budget"),
  length: z.int().describe("Sampled tokens"),
  base: z.int().nullable().describe("1 for a right answer or all rubrics met; null where it could not be judged"),
  reference_length: z.int().nullable().describe("Tokens of its reference rollout. GRPO only, like the columns below"),
  preference: nullableNumber.describe("s, the probability that it is preferred to its reference"),
  tool_penalty: nullableNumber.describe("The penalty before it is multiplied by its weight"),
  length_penalty: nullableNumber.describe("The penalty before it is multiplied by its weight"),
  reward: nullableNumber.describe("R, the total reward; null where it could not be judged"),
  advantage: nullableNumber.describe("Its weight in the update"),
});
export type RolloutRow = z.infer<typeof RolloutRow>;

export const StepRow = z.object({
  run_id,
  stage: z.enum(["sft", "preference", "grpo"]).describe("The training stage"),
  step: z.int().describe("Counted from 1 in each stage"),
  loss: nullableNumber.describe("The loss before the update"),
  grad_norm: nullableNumber.describe("The gradient's norm before clipping; null where it was not finite"),
  learning_rate: z.number().describe("The learning rate at this step"),
  skipped: z.boolean().describe("No update was made: the gradient was not finite, or no rollout had an advantage"),
  tokens: z.int().describe("Tokens that count in the loss"),
  weights_sha256: z
    .string()
    .describe("The SHA-256 of the trainable weights after the step; on a server, of the training so far"),
  reward: nullableNumber.describe("Mean reward of the judged rollouts. GRPO only, like the columns below"),
  question_base: nullableNumber.describe("Share of right answers"),
  rubric_base: nullableNumber.describe("Share of replies that passed, over rubric, unanswerable and no-tools prompts"),
  preference: nullableNumber.describe("Mean preference score, s"),
  tool_calls: nullableNumber.describe("Mean tool calls, including those past the budget"),
  length: nullableNumber.describe("Mean sampled tokens"),
  tool_penalty: nullableNumber.describe("Mean penalty, before it is multiplied by its weight"),
  length_penalty: nullableNumber.describe("Mean penalty, before it is multiplied by its weight"),
  kl: nullableNumber.describe("KL divergence from sampler to trainer, per token"),
  zero_advantage_share: nullableNumber.describe("Share of groups whose advantages were all 0"),
  cut_off: nullableNumber.describe("Share of rollouts that a token limit cut off"),
  cut_off_by: TokenLimit.nullable().describe("The setting that cut off most of them"),
  bad_calls: addedNumber.describe("Share of rollouts with a call that was malformed or past the budget"),
  entropy: addedNumber.describe("The policy's entropy in nats, estimated as the mean of −ln p over the sampled tokens"),
  grader_version,
  seconds: addedNumber.describe(
    "The time since the step before, in any stage; steps of one checkpoint share theirs. Reruns differ only in this",
  ),
});
export type StepRow = z.infer<typeof StepRow>;

export const ValidationRow = z.object({
  run_id,
  step: z.int().describe("GRPO steps taken; 0 is the model that it starts from"),
  n: z.int().describe("Validation questions"),
  accuracy: z.number().describe("Share answered correctly"),
  tool_calls: z.number().describe("Mean tool calls, including those past the budget"),
  grader_version,
});
export type ValidationRow = z.infer<typeof ValidationRow>;

export const PreferenceEvalRow = z.object({
  run_id,
  dataset: z.string().nullable().describe("The source of the held-out pairs; null for all sources together"),
  n: z.int().describe("Held-out pairs that are not ties, which every metric is computed over"),
  accuracy: z.number().describe("Share in which the model prefers the winner"),
  longer_wins: z.number().describe("Accuracy of the rule that the longer response wins"),
  longer_chosen: z.number().describe("How often the model prefers the longer response"),
  log_loss: z.number().describe("Mean of −ln P(winner)"),
  calibration_error: z.number().describe("Mean gap between confidence and accuracy, over the bins"),
  calibration: z
    .array(z.object({ n: z.int(), confidence: z.number(), accuracy: z.number() }))
    .describe("Pairs binned by the model's confidence, in steps of 0.1"),
});
export type PreferenceEvalRow = z.infer<typeof PreferenceEvalRow>;
