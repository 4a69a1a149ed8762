import { z } from "zod";
import type { QuestionRow } from "../../../schemas/datasets.ts";
import type { Behaviour } from "../../../schemas/settings-data.ts";
import type { Agent } from "../../agent/harness.ts";
import type { Models } from "../../agent/models.ts";
import { promptHash, promptMessages, readPrompt } from "../../clients/llm/prompts.ts";
import { guidedAgent } from "../questions/guided-agent.ts";
import { isInLanguage, languageName } from "../rubrics/checks/language.ts";
import type { Annotator } from "./annotate.ts";

/** The prompts of each behaviour, so that editing a prompt invalidates only the behaviours that use it. */
const PROMPTS: Record<Behaviour, string[]> = {
  search: ["mix/annotator"],
  first_call: ["mix/annotator"],
  one_search: ["mix/annotator", "mix/one-search"],
  conversation: ["mix/annotator", "mix/conversation"],
  abstain: ["mix/annotator", "mix/declines"],
  language: ["mix/annotator", "mix/translate"],
  no_tools: ["mix/no-tools", "mix/declines"],
};

export const annotatorPromptHash = (behaviour: Behaviour): string => promptHash(PROMPTS[behaviour]);

const Text = z.string().trim().min(1);
const Question = z.object({ question: Text });
const Verdict = z.object({ declines: z.boolean() });

/** What a model says beside a call is not checked against the results, so it is not taught. */
function withoutNotes(agent: Agent): Agent {
  return {
    nextTurns: async (episodes, tools) =>
      (await agent.nextTurns(episodes, tools)).map((turn) =>
        turn.toolCalls.length > 0 ? { ...turn, content: "" } : turn,
      ),
  };
}

/** The model writes the user's turns from the chain. As the agent, it sees no more than the policy would. */
export function modelAnnotator(models: Models, model: string, budget: number): Annotator {
  const roleModel = { role: "annotator", model };
  const write = <Value>(prompt: string, data: object, schema: z.ZodType<Value>): Promise<Value> =>
    models.structured(roleModel, promptMessages(prompt, data), schema);
  const searcher = withoutNotes(models.agent(roleModel, { instructions: readPrompt("mix/annotator") }));
  const guided = ({ chain }: QuestionRow): Agent => guidedAgent(searcher, chain, budget);
  return {
    name: model,
    promptHash: annotatorPromptHash,
    // Its prompt lets it search again after a miss, and read on.
    spareCalls: 2,
    searcher: guided,
    async oneHop({ question, answer, chain: [outer, inner] }) {
      const data = { question, answer, fact: outer.statement, named: inner.entity };
      return { text: (await write("mix/one-search", data, Question)).question, agent: searcher };
    },
    async followUps({ question, chain }) {
      const steps = chain.map(({ entity, statement }) => ({ answer: entity, fact: statement })).reverse();
      const Turns = z.object({
        questions: z.array(Text).refine(({ length }) => length === steps.length, "write one question for each step"),
      });
      const { questions } = await write("mix/conversation", { question, steps }, Turns);
      return questions.map((text) => ({ text, agent: searcher }));
    },
    async inLanguage(row, language) {
      const { question } = row;
      const { question: text } = await write("mix/translate", { question, language: languageName(language) }, Question);
      // Names keep their spelling in a translation, so language detection ignores them.
      const names = question.match(/(?<= )\p{Lu}[\p{L}\p{M}]+/gu) ?? [];
      return text.trim() && isInLanguage(text, language, names) ? { text, agent: guided(row) } : "wrong_language";
    },
    withoutTools: () => models.agent(roleModel, { instructions: readPrompt("mix/no-tools"), toolChoice: "none" }),
    isAbstention: async (question, reply) => (await write("mix/declines", { question, reply }, Verdict)).declines,
  };
}
