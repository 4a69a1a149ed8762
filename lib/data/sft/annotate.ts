// Writes one demonstration by running its behaviour's scenario through the harness. The annotator sees search as the
// policy does, so a demonstration depends on nothing that the policy cannot see.
import type { QuestionRow, SftExampleRow } from "../../../schemas/datasets.ts";
import { NoUsableReplyError } from "../../../schemas/errors.ts";
import { type Message, message } from "../../../schemas/messages.ts";
import type { Behaviour } from "../../../schemas/settings-data.ts";
import { gradeReply } from "../../agent/grader.ts";
import { type Agent, finalReply, type HarnessSettings, runEpisodes, type SearchHit } from "../../agent/harness.ts";
import type { Search, SearchResult } from "../../search/search.ts";
import { sortedBy } from "../../util/collections.ts";
import { uniform } from "../../util/random.ts";
import { type Reject, rejectIfUnanswered } from "../../util/rejects.ts";
import { comparedSides } from "../questions/kind.ts";
import { detectLanguage } from "../rubrics/checks/language.ts";
import { replayTurns } from "../rubrics/replay.ts";
import {
  answerNamesOf,
  type ExpectedReply,
  findRejectReason,
  hopAnswersOf,
  isChain,
  mentionsAny,
  secretNamesOf,
} from "./checks.ts";
import { exampleId, type MixTask } from "./mix.ts";
import { retype } from "./retype.ts";
import { AnswerWithholdingSearch } from "./withhold.ts";

export interface UserTurn {
  text: string;
  agent: Agent;
}

/** Writes demonstrations. `oneHop`, `followUps` and `inLanguage` return a reject reason, as a string, if they fail. */
export interface Annotator {
  readonly name: string;
  promptHash(behaviour: Behaviour): string | null;
  /** The calls that it may make beyond one for each hop, besides mix.spareSearches. */
  readonly spareCalls: number;
  /** The agent that searches, and then answers or gives up. It is never told whether the answer can be found. */
  searcher(question: QuestionRow): Agent;
  /** Asks only the question's outermost hop, naming the entity that the hop leads to. */
  oneHop(question: QuestionRow): Promise<UserTurn | string>;
  /** Asks one turn per hop, starting with the chain's last. Each later turn refers to the previous answer. */
  followUps(question: QuestionRow): Promise<UserTurn[] | string>;
  inLanguage(question: QuestionRow, language: string): Promise<UserTurn | string>;
  /** `withNotes` is true if the user's turn includes the question's supporting quotes. */
  withoutTools(question: QuestionRow, withNotes: boolean): Agent;
  /** Whether a reply with no `Answer:` line also puts forward no answer in its prose. */
  isAbstention(question: string, reply: string): Promise<boolean>;
}

interface Exchange extends UserTurn, ExpectedReply {
  /** Whether this search hit from an earlier turn already answers the user, so that no search is needed. */
  isAnsweredBy?(hit: SearchHit): boolean;
}

/** Returns a behaviour's user turns with what is expected of each reply, or a reject reason. */
type Scenario = (annotator: Annotator, task: MixTask) => Promise<Exchange[] | string>;

interface AnnotationContext {
  annotator: Annotator;
  search: Search;
  agent: HarnessSettings;
  spareSearches: number;
}

/** A row or a reject, with the passages that its searches showed. */
export type Annotation = { passages: SearchResult[] } & ({ row: SftExampleRow } | { reject: Reject });

interface Draft {
  messages: Message[];
  passages: SearchResult[];
}

function expectAnswer(question: QuestionRow): ExpectedReply {
  const { hops, chain, format, kind } = question;
  const entities = chain.flatMap(({ entity, value }) => [entity, value ?? ""]);
  const sides = kind === "comparison" ? comparedSides(question) : [isChain(question) ? chain.toReversed() : chain];
  const answering = sides.flatMap((side) => side.at(-1) ?? []);
  const compared = kind === "comparison" ? answering.flatMap(({ value }) => value ?? []) : undefined;
  const quotes = answering.map(({ quote }) => quote);
  const language = detectLanguage(question.question);
  return {
    gold: question,
    ending: "answer",
    maxSearches: hops ?? Infinity,
    language,
    entities,
    format,
    compared,
    quotes,
  };
}

function singleTurn(userTurn: UserTurn | string, expected: ExpectedReply): Exchange[] | string {
  if (typeof userTurn === "string") return userTurn;
  return mentionsAny(userTurn.text, secretNamesOf(expected)) ? "names_entity" : [{ ...userTurn, ...expected }];
}

const conversationScenario: Scenario = async (annotator, { question }) => {
  const userTurns = await annotator.followUps(question);
  if (typeof userTurns === "string") return userTurns;
  const golds = hopAnswersOf(question).reverse();
  // A turn that names an earlier answer does not need the conversation, and one that names a later one gives it away.
  if (userTurns.some(({ text }) => mentionsAny(text, golds.flatMap(answerNamesOf)))) return "names_entity";
  return userTurns.map((userTurn, turn) => ({
    ...userTurn,
    ...expectAnswer(question),
    gold: golds[turn],
    quotes: [question.chain[golds.length - 1 - turn].quote],
    maxSearches: 1,
    isAnsweredBy: ({ title, snippet }) =>
      mentionsAny(title, answerNamesOf(golds[turn])) && mentionsAny(snippet, answerNamesOf(golds[turn - 1])),
  }));
};

/** Half of the questions come with their evidence, so that the policy does not learn to refuse without search. */
const noToolsScenario: Scenario = async (annotator, { question }) => {
  const { id, chain } = question;
  const withNotes = chain.length > 0 && uniform("notes", id) < 0.5;
  const shuffled = sortedBy(chain, ({ entity }) => uniform("note", id, entity));
  // A model's hop is named after what it finds, which may be the answer, and its quote may be a table's row or code.
  const notes =
    question.prompt_hash === null
      ? shuffled.map(({ entity, quote }) => `${entity}: ${quote}`)
      : ["My notes:", ...shuffled.map(({ statement }) => `- ${statement}`)];
  const text = withNotes ? `${notes.join("\n")}\n\n${question.question}` : question.question;
  const agent = annotator.withoutTools(question, withNotes);
  return [{ text, agent, ...expectAnswer(question), ending: withNotes ? "answer" : "either", maxSearches: 0 }];
};

const SCENARIOS: Record<Behaviour, Scenario> = {
  search: async ({ searcher }, { question }) => [
    { text: question.question, agent: searcher(question), ...expectAnswer(question) },
  ],
  first_call: async ({ searcher }, { question }) => [
    { text: question.question, agent: searcher(question), ...expectAnswer(question), ending: "call" },
  ],
  one_search: async (annotator, { question }) =>
    singleTurn(await annotator.oneHop(question), { ...expectAnswer(question), maxSearches: 1 }),
  conversation: conversationScenario,
  async abstain({ searcher }, { question }) {
    const expected = expectAnswer(question);
    // One retry of the search that found nothing is allowed.
    const maxSearches = expected.maxSearches + 1;
    return singleTurn(
      { text: question.question, agent: searcher(question) },
      { ...expected, ending: "abstention", maxSearches },
    );
  },
  language: async (annotator, { question, language = "en" }) =>
    singleTurn(await annotator.inLanguage(question, language), { ...expectAnswer(question), language }),
  no_tools: noToolsScenario,
};

const countCalls = (messages: readonly Message[]): number => messages.flatMap(({ tool_calls }) => tool_calls).length;

/** Ends the episode at the first call over the limit, to save its cost. */
function withSearchLimit(agent: Agent, limit: number): Agent {
  return {
    nextTurns: async (episodes, tools) =>
      (await agent.nextTurns(episodes, tools)).map((turn, index) => ({
        ...turn,
        content: turn.content.trim(),
        cutOff: turn.cutOff || episodes[index].toolCalls + turn.toolCalls.length > limit,
      })),
  };
}

/** Runs the task's scenario into `draft`. Returns a reject reason, or undefined if the result is fit to train on. */
async function runScenario(context: AnnotationContext, task: MixTask, draft: Draft): Promise<string | undefined> {
  const { annotator, agent, spareSearches } = context;
  const exchanges = await SCENARIOS[task.behaviour](annotator, task);
  if (typeof exchanges === "string") return exchanges;
  const { id, chain } = task.question;
  // Any hop may be the missing one, as in a real corpus, so the number of searches is no cue to abstain.
  const missing = chain.at(Math.floor(uniform("withheld", id) * chain.length));
  const withholding =
    task.behaviour === "abstain" ? new AnswerWithholdingSearch(context.search, task.question, missing) : undefined;
  const search = withholding ?? context.search;
  const onCall: Agent["onCall"] = (outcome) => {
    if ("results" in outcome) draft.passages.push(...outcome.results);
  };
  // The policy's prompt always lists the tool. A budget of 0 is how it is told not to use it.
  const budget = task.behaviour === "no_tools" ? 0 : agent.budget;
  const shown: SearchHit[] = [];
  for (const exchange of exchanges) {
    const endsAtCall = exchange.ending === "call";
    const allowed =
      endsAtCall || shown.some((hit) => exchange.isAnsweredBy?.(hit))
        ? 0
        : exchange.maxSearches + spareSearches + annotator.spareCalls;
    // The harness counts calls per reply. The whole conversation must stay within the stated budget too.
    const searcher = withSearchLimit(exchange.agent, Math.min(allowed, budget - countCalls(draft.messages)));
    const conversation = [...draft.messages, message("user", exchange.text)];
    const [episode] = await runEpisodes({ ...searcher, onCall }, [conversation], search, { ...agent, budget });
    draft.messages = episode.messages;
    if (episode.toolFailures > 0) throw new NoUsableReplyError("unavailable", "A search failed.");
    shown.push(...episode.hits.flat());
    const reason = findRejectReason(episode, exchange, shown);
    if (reason || endsAtCall) return reason;
    if (withholding && !withholding.withheldAnswer) return "gave_up_early";
    const reply = finalReply(episode.messages);
    const unanswered = gradeReply(reply, exchange.gold).grade === "not_attempted";
    if (unanswered && !(await annotator.isAbstention(exchange.text, reply))) return "did_not_abstain";
  }
  return undefined;
}

function toRow(annotator: Annotator, { behaviour, question }: MixTask, messages: Message[]): SftExampleRow {
  return {
    id: exampleId({ behaviour, question }),
    dataset: "sft",
    kind: "trajectory",
    source_id: question.id,
    messages,
    tool_calls: countCalls(messages),
    teacher: annotator.name,
    prompt_hash: annotator.promptHash(behaviour),
    behaviour,
    tool_choice: behaviour === "no_tools" ? "none" : "auto",
  };
}

/** Carries a model's row over an edit that leaves the results that it cites as they were. An abstention rests on all. */
export async function replayRow(
  { search, agent }: AnnotationContext,
  row: SftExampleRow,
): Promise<Annotation | undefined> {
  const hasResults = row.messages.some(({ role }) => role === "tool");
  if (row.prompt_hash === null || row.behaviour === "abstain" || !hasResults) return undefined;
  const [system, ...turns] = row.messages;
  const replayed = await replayTurns([system], turns, search, agent);
  return replayed && { row: { ...row, messages: [system, ...replayed.turns] }, passages: replayed.passages };
}

export async function annotateTask(context: AnnotationContext, task: MixTask): Promise<Annotation> {
  const draft: Draft = { messages: [], passages: [] };
  const { passages } = draft;
  const item = (): object => ({
    ...task.question,
    behaviour: task.behaviour,
    messages: draft.messages,
    shown: passages.map(({ documentId }) => ({ document_id: documentId })),
  });
  try {
    const question = task.isCompact && task.question.prompt_hash === null ? retype(task.question) : task.question;
    const reason = await runScenario(context, { ...task, question }, draft);
    if (reason) return { passages, reject: { reason, item: item() } };
    return { passages, row: toRow(context.annotator, task, draft.messages) };
  } catch (error) {
    return { passages, reject: rejectIfUnanswered(error, item()) };
  }
}
