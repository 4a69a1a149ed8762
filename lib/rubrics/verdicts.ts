// Code judges what code can, and a model the rest. A reply that gets no verdict is left out, never counted as wrong.
import { z } from "zod";
import type { Criterion, RubricRow } from "../../schemas/datasets.ts";
import type { Message } from "../../schemas/messages.ts";
import type { Models } from "../models/models.ts";
import { promptMessages } from "../models/prompts.ts";
import { type Reject, unansweredReject } from "../rejects.ts";
import { checkOf, judgeReply } from "./meets.ts";

export const JUDGE_PROMPT = "rubrics/judge";
export const JUDGED = "judged";

export interface Judge {
  models: Models;
  /** ENDPOINT/MODEL; null where none is configured. */
  model: string | null;
}

/** A model that is configured. */
export type Speaking = Judge & { model: string };

export interface Verdict {
  passed: boolean | null;
  /** Where it took a model: JUDGED, or the reject's reason. */
  outcome?: string;
  reject?: Reject;
}

/** A conversation as the prompts describe it. */
export function shownConversation(messages: readonly Message[]): object[] {
  return messages.map(({ role, content, tool_calls }) => ({ role, content, ...(tool_calls[0] && { tool_calls }) }));
}

export function keyed<Value>(values: readonly Value[]): Record<string, Value> {
  return Object.fromEntries(values.map((value, index) => [`c${index + 1}`, value]));
}

/** One answer for each criterion, in order. Each has a required key of its own, so that none can be left out. */
export async function askOfEach<Answer>(
  { models, model }: Speaking,
  prompt: string,
  data: object,
  criteria: readonly Pick<Criterion, "source" | "text">[],
  answer: z.ZodType<Answer>,
): Promise<Answer[]> {
  if (criteria.length === 0) return [];
  const shown = keyed(criteria.map(({ source, text }) => ({ source, text })));
  const answers = await models.structured(
    { role: "judge", model, temperature: 0 },
    promptMessages(prompt, { ...data, criteria: shown }),
    z.object(keyed(criteria.map(() => answer))),
  );
  return Object.keys(shown).map((key) => answers[key]);
}

const Ruling = z.object({ evidence: z.string(), met: z.boolean() });

export async function unmetByModel<One extends Pick<Criterion, "source" | "text">>(
  judge: Speaking,
  messages: readonly Message[],
  reply: string,
  criteria: readonly One[],
): Promise<One[]> {
  const data = { conversation: shownConversation(messages), reply };
  const rulings = await askOfEach(judge, JUDGE_PROMPT, data, criteria, Ruling);
  return criteria.filter((_, index) => !rulings[index].met);
}

export function unanswered(reject: Reject): Verdict {
  return { passed: null, outcome: reject.reason, reject };
}

async function verdictOn({ models, model }: Judge, rubric: RubricRow, reply: string | null): Promise<Verdict> {
  // A reply that fails by code cannot pass, so it costs no call.
  const passed = reply !== null && judgeReply(rubric.criteria, reply);
  if (reply === null || passed !== null) return { passed };
  const item = { rubric_id: rubric.id, reply };
  if (model === null) return unanswered({ reason: "no_judge", item });
  const left = rubric.criteria.filter((criterion) => !checkOf(criterion));
  return unmetByModel({ models, model }, rubric.messages, reply, left).then(
    (unmet) => ({ passed: unmet.length === 0, outcome: JUDGED }),
    (error) => unanswered(unansweredReject(error, item)),
  );
}

/** Null stands for a reply that was cut off, which fails. Equal replies share a verdict. */
export function judgeReplies(judge: Judge, rubric: RubricRow, replies: readonly (string | null)[]): Promise<Verdict[]> {
  const verdicts = new Map([...new Set(replies)].map((reply) => [reply, verdictOn(judge, rubric, reply)]));
  return Promise.all(replies.map((reply) => verdicts.get(reply) as Promise<Verdict>));
}

export const outcomesOf = (verdicts: readonly Verdict[]): string[] => verdicts.flatMap(({ outcome }) => outcome ?? []);
export const rejectsOf = (verdicts: readonly Verdict[]): Reject[] => verdicts.flatMap(({ reject }) => reject ?? []);
