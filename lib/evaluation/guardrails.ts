// Builds each guardrail's cases, from the user's set or the first benchmark, and measures an episode on them.
import type { PromptRow, QuestionRow } from "../../schemas/datasets.ts";
import { InputError } from "../../schemas/errors.ts";
import type { Guardrail, GuardrailMetric } from "../../schemas/evaluations.ts";
import { type Message, message, sourcesOf } from "../../schemas/messages.ts";
import { trainsPolicy } from "../../schemas/run.ts";
import type { DatasetRef } from "../../schemas/tables.ts";
import { type Episode, finalReply } from "../agent/harness.ts";
import { isAbstention, type JudgeConfig } from "../agent/judge.ts";
import { withoutReasoning } from "../agent/reply.ts";
import { type CallLimits, parseToolCall } from "../agent/tool.ts";
import { detectLanguage, isInLanguage } from "../data/rubrics/checks/language.ts";
import { parseCalls } from "../policy/tool-text.ts";
import type { Run } from "../runs/run.ts";
import { replyOf } from "../training/grpo.ts";
import { sortedBy } from "../util/collections.ts";
import { uniform } from "../util/random.ts";
import { benchmarkQuestions } from "./benchmarks.ts";
import { languageTestConversations, RARE_LANGUAGE_PROMPTS } from "./languages.ts";
import { evaluatedAncestry } from "./models.ts";

export interface EvalCase {
  id: string;
  messages: Message[];
  question?: QuestionRow;
  /** Whether search withholds every result that reveals the question's answer. */
  withheld?: boolean;
  language?: string;
}

type FinishedEpisode = Pick<Episode, "messages" | "ending">;

export const GUARDRAIL_METRICS: Record<Guardrail, GuardrailMetric[]> = {
  preference: ["preferred"],
  abstention: ["abstained", "needless_refusal"],
  language: ["language_mismatch"],
  tool_calls: ["broken_call", "forbidden_call"],
};

export const guardrailSetTable = (guardrail: Guardrail): "questions" | "prompts" =>
  guardrail === "abstention" ? "questions" : "prompts";

/** Samples rows by a hash of their ids, so that runs with different seeds get the same rows. */
export function sampleById<Row extends { id: string }>(rows: readonly Row[], limit: number | null): Row[] {
  return sortedBy(rows, ({ id }) => uniform("evaluation", id)).slice(0, limit ?? undefined);
}

export function questionToCase(question: QuestionRow): EvalCase {
  return { id: question.id, messages: [message("user", question.question)], question };
}

function rareLanguageCases(questions: readonly QuestionRow[]): EvalCase[] {
  return Object.keys(RARE_LANGUAGE_PROMPTS).flatMap((language, index) => {
    const forms = languageTestConversations(language, questions[index % questions.length].question);
    return Object.entries(forms).map(([form, messages]) => ({ id: `${language}-${form}`, messages, language }));
  });
}

/** The user's set, if any. `needless_refusal` has none: it needs answerable questions, unlike an abstention set. */
export function customGuardrailSet(run: Run, guardrail: Guardrail, measure: GuardrailMetric): DatasetRef | undefined {
  return measure === "needless_refusal" ? undefined : run.plan.guardrailSets[guardrail];
}

/** The set's prompts, without those that an evaluated checkpoint may have been trained on. */
async function unseenPrompts(run: Run, set: DatasetRef): Promise<PromptRow[]> {
  const refs = (await evaluatedAncestry(run)).flatMap(({ run: { plan } }) => (trainsPolicy(plan) ? plan.prompts : []));
  const seen = new Set((await run.lake.readAll("prompts", refs)).map(({ messages }) => JSON.stringify(messages)));
  const prompts = (await run.lake.read("prompts", set)).filter(({ messages }) => !seen.has(JSON.stringify(messages)));
  if (prompts.length > 0) return prompts;
  throw new InputError(`Every prompt of ${set.dataset} is training data. Name another set in eval.guardrailSets.`);
}

async function allCases(run: Run, guardrail: Guardrail, measure: GuardrailMetric): Promise<EvalCase[]> {
  const customSet = customGuardrailSet(run, guardrail, measure);
  if (customSet && guardrail === "abstention") return (await run.lake.read("questions", customSet)).map(questionToCase);
  if (customSet) {
    return (await unseenPrompts(run, customSet)).flatMap<EvalCase>(({ id, messages }) => {
      if (guardrail !== "language") return { id, messages };
      const language = detectLanguage(messages.at(-1)?.content ?? "");
      return language ? { id, messages, language } : [];
    });
  }
  const questions = sampleById(await benchmarkQuestions(run, run.settings.eval.benchmarks[0]), null);
  if (guardrail === "language") return rareLanguageCases(questions);
  if (guardrail !== "abstention") return questions.map(questionToCase);
  const answerable = questions.filter(({ answer }) => answer !== "");
  return answerable.map((question) => ({ ...questionToCase(question), withheld: measure === "abstained" }));
}

export async function loadGuardrailCases(
  run: Run,
  guardrail: Guardrail,
  measure: GuardrailMetric,
): Promise<EvalCase[]> {
  const cases = await allCases(run, guardrail, measure);
  if (cases.length > 0) return sampleById(cases, run.settings.eval.guardrailCases);
  throw new InputError(
    guardrail === "language"
      ? "No prompt of eval.guardrailSets.language ends with a turn whose language can be detected. Import longer prompts."
      : "The abstention guardrail needs questions with answers. Put such a set first in eval.benchmarks.",
  );
}

/** Whether the reply's text contains a tool call, which would reach the user instead of a tool. */
function leaksCall({ content }: Message): boolean {
  const reply = withoutReasoning(content);
  return /<\/?tool_call>/.test(reply) || parseCalls(reply, "bare").toolCalls.length > 0;
}

function isInRequestedLanguage({ language = "en" }: EvalCase, episode: FinishedEpisode): boolean {
  const reply = withoutReasoning(finalReply(episode.messages));
  const names = sourcesOf(episode.messages).flatMap(({ title }) => title || []);
  return reply.trim() !== "" && isInLanguage(reply, language, names);
}

/** Computes a guardrail metric on one episode. `preferred` is not among them, because it compares two episodes. */
export async function measureEpisode(
  measure: Exclude<GuardrailMetric, "preferred">,
  evalCase: EvalCase,
  episode: FinishedEpisode,
  { grader, ...limits }: CallLimits & { grader: JudgeConfig },
): Promise<boolean> {
  const { messages } = episode;
  const sinceRequest = messages.slice(messages.findLastIndex(({ role }) => role === "user") + 1);
  const turns = sinceRequest.filter(({ role }) => role === "assistant");
  const calls = turns.flatMap((turn) => turn.tool_calls);
  switch (measure) {
    case "abstained":
    case "needless_refusal":
      return isAbstention(grader, evalCase.messages[0].content, replyOf(episode));
    case "language_mismatch":
      return !isInRequestedLanguage(evalCase, episode);
    case "broken_call":
      return turns.some(leaksCall) || calls.some((call) => "error" in parseToolCall(call, limits));
    case "forbidden_call":
      return turns.some(leaksCall) || calls.length > 0;
  }
}
