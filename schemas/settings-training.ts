// Settings of LoRA, SFT, GRPO, its reward, and the preference model.
import { z } from "zod";
import { count, nonNegative, orNull, PluginPath, positive, share } from "./settings-fields.ts";
import { ModelRef } from "./settings-models.ts";

export const LoraSettings = z.strictObject({
  rank: z.int().min(0).default(16).describe("The adapters' rank; 0 trains every weight instead"),
  alpha: positive.default(32).describe("Adapters are scaled by alpha / rank"),
  layers: count.nullable().default(null).describe("How many of the top layers get adapters; null for all"),
});

function optimizerFields(learningRate: number, warmupSteps: number, finalRateShare: number) {
  return {
    learningRate: positive.default(learningRate).describe("AdamW's peak learning rate"),
    warmupSteps: z.int().min(0).default(warmupSteps).describe("Steps of linear warm-up, before a cosine decay"),
    finalRateShare: share.default(finalRateShare).describe("The last step's learning rate, as a share of the peak"),
    weightDecay: nonNegative.default(0).describe("Decoupled weight decay, on every trainable weight"),
    maxGradientNorm: positive
      .nullable()
      .default(1)
      .describe("Gradients are clipped to this norm; null, the default on a Tinker server, asks for no clipping"),
  };
}

export const SftSettings = z.strictObject({
  enabled: z.boolean().default(true).describe("False starts GRPO from the base model: RL alone"),
  examples: count.nullable().default(64).describe("Rows drawn into the mix; null for all, the default in `refresh`"),
  styleShare: share.default(0.15).describe("Share of style examples in the mix; the rest are trajectories"),
  epochs: count.default(1).describe("Passes over the mix"),
  batch: count.default(1).describe("Rows per step"),
  checkpointSteps: count.default(8).describe("Steps between checkpoints, which is the most that a crash loses"),
  shards: count.default(1).describe("Workers to split a step's gradient over; above 1, every step writes a checkpoint"),
  ...optimizerFields(2e-3, 2, 0.1),
});
export type SftSettings = z.infer<typeof SftSettings>;

export const ImportanceRatio = z.enum(["token", "sequence", "none"]);
export type ImportanceRatio = z.infer<typeof ImportanceRatio>;

const ValidationSettings = z.strictObject({
  everySteps: orNull(count, "Steps between validations, which pick the model; null for none"),
  questions: count.default(64).describe("Validation questions, withheld from training; at most a fifth of the split"),
});

const CollapseSettings = z.strictObject({
  share: share.default(0.25).describe("Stop once base reward falls under this share of its peak; 0 never stops"),
  steps: count.default(5).describe("The minimum number of steps that the drop must last"),
});
export type CollapseSettings = z.infer<typeof CollapseSettings>;

export const GrpoSettings = z.strictObject({
  enabled: z.boolean().default(true).describe("False ends training after SFT"),
  questions: z
    .array(z.string())
    .min(1)
    .default(["synthesized"])
    .describe("Sets whose training split gives the questions: `synthesized`, `baseline`, or imports by name"),
  epochs: count.default(1).describe("Passes over the drawn prompts"),
  steps: count.default(2).describe("Steps per epoch"),
  prompts: count.default(4).describe("Prompts per step"),
  groupSize: z.int().min(2).default(4).describe("Rollouts per prompt"),
  references: orNull(count, "Reference rollouts per prompt; null for the group size"),
  groupsPerActivity: count.default(4).describe("Groups that are sampled together, their turns in lock-step"),
  shards: count.default(1).describe("Workers to split a step's gradient over; a group is never split"),
  grader: orNull(PluginPath, "A file whose default export gives questions their base reward; null for the rule"),
  rubricShare: share
    .default(0.1)
    .describe("Share of rubric, unanswerable and no-tools prompts; the rest are questions"),
  candidates: z
    .number()
    .min(1)
    .default(2)
    .describe("Questions measured for each one trained on; those solved about half the time are kept"),
  temperature: positive.default(1).describe("The temperature of both the sampler and the trainer"),
  topP: z
    .literal(1, "only 1 is supported, because a truncated sampler would bias the gradient")
    .default(1)
    .describe("Nucleus sampling's top-p; only 1 is supported"),
  ratio: ImportanceRatio.default("token").describe(
    "The importance ratio, trainer's over sampler's probability: per `token`, per `sequence`, or `none`",
  ),
  ratioCap: orNull(z.number().min(1), "Truncates the importance ratio; null for no cap"),
  routingReplay: z
    .boolean()
    .default(false)
    .describe("Whether the trainer sends each token to the experts that the sampler chose for it"),
  resample: z
    .int()
    .min(0)
    .default(0)
    .describe("Extra sampling rounds per step, which replace groups whose advantages are all 0"),
  validation: ValidationSettings.prefault({}),
  collapse: CollapseSettings.prefault({}),
  ...optimizerFields(1e-4, 0, 1),
});
export type GrpoSettings = z.infer<typeof GrpoSettings>;

export const RewardSettings = z.strictObject({
  combine: z
    .enum(["gated", "summed"])
    .default("gated")
    .describe("`gated` is base × preference; `summed` is base + preference, which rewards wrong answers too"),
  penalties: z
    .enum(["anchored", "flat", "none"])
    .default("anchored")
    .describe("`anchored` is relative to the group and its references; `flat` charges every call and token"),
  toolWeight: nonNegative.default(0.1).describe("λ_tool, the weight of the tool penalty"),
  lengthWeight: nonNegative.default(0.1).describe("λ_len, the weight of the length penalty"),
  winnerToolScale: nonNegative.default(1).describe("α_win, what excess calls cost a right rollout"),
  loserToolScale: nonNegative.default(0.5).describe("α_lose, what excess calls cost a wrong rollout"),
  loserOffset: nonNegative.default(2).describe("β_lose, what being wrong adds to the tool penalty"),
  lengthCapFactor: positive.default(1).describe("The length cap, as a multiple of the longest reference"),
  flatCall: nonNegative.default(0.5).describe("With flat penalties, the tool penalty of one call"),
  flatToken: nonNegative.default(0.01).describe("With flat penalties, the length penalty of one token"),
  divideByStd: z.boolean().default(true).describe("Divide advantages by the group's standard deviation"),
  stdFloor: positive.default(0.1).describe("The minimum standard deviation that advantages are divided by"),
  tieTolerance: positive.default(1e-9).describe("Advantages are 0 if a group's rewards differ by less"),
});
export type RewardSettings = z.infer<typeof RewardSettings>;

export const PreferenceSettings = z
  .strictObject({
    pairs: orNull(
      z.array(z.string()),
      "Imported sets by name, or `rules`; [] for no model. Null is every import, else `rules` on the sample",
    ),
    ties: z.enum(["half", "drop"]).default("half").describe("A tied pair trains toward ½, or is left out"),
    splitVotes: z
      .enum(["soft", "majority", "drop"])
      .default("soft")
      .describe("A pair whose voters differ trains toward its share of votes, toward the majority, or is left out"),
    judges: z
      .array(ModelRef)
      .default([])
      .describe("Models that must agree with a training pair's label, in both orders"),
    quorum: orNull(count, "Judges that must agree; null for all"),
    testShare: share.default(0.2).describe("Share of prompts that are held out for testing, chosen by hash"),
    examples: count.nullable().default(64).describe("Training pairs drawn, before the judges see them; null for all"),
    heldOut: count.nullable().default(32).describe("Held-out pairs that the model is measured on; null for all"),
    maxTokens: z.int().min(32).default(512).describe("Token limit of a prompt plus both responses; the rest is cut"),
    epochs: count.default(1).describe("Passes over the pairs"),
    batch: count.default(4).describe("Pairs per step, each in both orders"),
    checkpointSteps: count.default(8).describe("Steps between checkpoints"),
    ...optimizerFields(5e-4, 2, 0.1),
  })
  .refine(({ judges, quorum }) => (quorum ?? 0) <= judges.length, {
    path: ["quorum"],
    error: "the quorum is larger than the number of judges",
  });
export type PreferenceSettings = z.infer<typeof PreferenceSettings>;
