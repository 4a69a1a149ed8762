// Decides what the SFT mix holds: each behaviour's tasks, how many are sampled, and the annotator calls that takes.

import { countBy, groupBy } from "es-toolkit/array";
import { sum } from "es-toolkit/math";
import type { QuestionRow, SftExampleRow } from "../../../schemas/datasets.ts";
import type { Settings } from "../../../schemas/settings.ts";
import { Behaviour } from "../../../schemas/settings-data.ts";
import { normalizeAnswer } from "../../agent/grader.ts";
import type { Origin } from "../../lake/manifests.ts";
import { sortedBy } from "../../util/collections.ts";
import { seededShuffle, stableId, uniform } from "../../util/random.ts";
import { meanHops } from "../questions/chains.ts";
import { hasShortAnswer } from "../questions/kind.ts";
import { splitOf } from "../splits.ts";
import { balanceQuestions, interleaveByWeight } from "./balance.ts";
import { answerNamesOf, hopAnswersOf, isChain } from "./checks.ts";

/** One trajectory to write. */
export interface MixTask {
  behaviour: Behaviour;
  question: QuestionRow;
  /** The language to ask in, for the `language` behaviour. */
  language?: string;
  /** A small policy's tasks are logged apart, so that they never replace, or stand in for, a refresh's. */
  isCompact?: boolean;
  /** An edited question keeps its id, so its tasks are logged apart from those of its old text. */
  isEdited?: boolean;
}

/** Each behaviour's tasks, in sampling order. */
export type MixQueues = ReadonlyMap<Behaviour, readonly MixTask[]>;

export type TaskStatus = "kept" | "rejected" | "pending";
type StatusOf = (task: MixTask) => TaskStatus;
type ShareSettings = Pick<Settings, "mix" | "sft">;

interface BehaviourSample {
  /** The number of rows that the behaviour's weight asks for. */
  asked: number;
  kept: MixTask[];
  /** The tasks that must be annotated before the sample is final. */
  pending: MixTask[];
}

export interface MixSample {
  byBehaviour: Map<Behaviour, BehaviourSample>;
  style: { asked: number; drawn: number };
  /** The pending tasks of all behaviours, interleaved so that a spending cap cuts each in proportion. */
  pending: MixTask[];
}

export function taskId({ behaviour, question, isCompact, isEdited }: MixTask): string {
  const revision = isEdited ? `/${stableId(question.question, question.answer)}` : "";
  return `${isCompact ? "compact/" : ""}${behaviour}/${question.id}${revision}`;
}

/** The id of the row that a task writes. */
export const exampleId = ({ behaviour, question }: MixTask): string =>
  stableId(behaviour === "search" ? "trajectory" : behaviour, question.id);

/** `mix.stable` sorts by a hash of each id, so that adding or removing a row does not reorder the others. */
export function inSamplingOrder<Row extends { id: string }>(
  rows: readonly Row[],
  { seed, mix }: Settings,
  key: string,
): Row[] {
  return mix.stable ? sortedBy(rows, ({ id }) => uniform(seed, key, id)) : seededShuffle(rows, seed, key);
}

export function enabledBehaviours({ mix, sft }: ShareSettings): Behaviour[] {
  return sft.styleShare === 1 ? [] : Behaviour.options.filter((behaviour) => mix.weights[behaviour] > 0);
}

/** `questions` holds both splits, but only the training split yields tasks. */
export function buildMixQueues(questions: readonly QuestionRow[], settings: Settings): MixQueues {
  const { seed, mix, agent } = settings;
  const { train = [], test = [] } = groupBy(questions, ({ split }) => split);
  const tested = new Set(test.flatMap(answerNamesOf).map(normalizeAnswer));
  const isHeldOut = (name: string): boolean =>
    tested.has(normalizeAnswer(name)) || splitOf(name, settings.questions.testShare) === "test";

  function isEligible(behaviour: Behaviour, question: QuestionRow): boolean {
    if (!hasShortAnswer(question)) return false;
    if (behaviour === "search") return true;
    if (question.format !== null) return false;
    // A comparison's verdict cannot be put in a template's language.
    if (behaviour === "language") return question.kind !== "comparison";
    const hops = isChain(question) ? question.chain.length : 0;
    if (behaviour !== "conversation") return behaviour !== "one_search" || hops > 1;
    // A conversation gives every entity of the chain as an answer, so none of them may belong to the test split.
    const [, ...inner] = hopAnswersOf(question);
    return hops > 1 && hops <= agent.budget && !inner.some(({ answer }) => isHeldOut(answer));
  }

  function queue(behaviour: Behaviour): MixTask[] {
    const eligible = train.filter((question) => isEligible(behaviour, question));
    const ordered = inSamplingOrder(eligible, settings, behaviour === "search" ? "mix" : behaviour);
    return balanceQuestions(ordered, mix.kinds).map((question) => ({
      behaviour,
      question,
      isCompact: agent.format === "compact",
      ...(behaviour === "language" && {
        language: sortedBy(mix.languages, (code) => uniform(seed, question.id, code))[0],
      }),
    }));
  }
  return new Map(enabledBehaviours(settings).map((behaviour) => [behaviour, queue(behaviour)]));
}

/** Limits on the tasks that are tried, in case an annotator keeps failing at a behaviour. */
const maxLeadTries = (examples: number): number => 2 * examples;
const maxTries = (asked: number): number => 3 * asked + 5;

/** A question is the source of at most this many rows besides the lead behaviour's, or a few would fill the mix. */
const MAX_OTHER_ROWS = 2;

function behaviourShare(behaviour: Behaviour, { mix: { weights }, sft }: ShareSettings): number {
  return ((1 - sft.styleShare) * weights[behaviour]) / sum(Object.values(weights));
}

function heaviestBehaviour(settings: ShareSettings): Behaviour | undefined {
  return sortedBy(enabledBehaviours(settings), (behaviour) => -behaviourShare(behaviour, settings))[0];
}

/** Takes tasks until `wanted` are expected to be kept. The estimate is optimistic, since another round is cheap. */
function takeTasks(queue: readonly MixTask[], wanted: number, statusOf: StatusOf): Omit<BehaviourSample, "asked"> {
  const { kept = 0, rejected = 0 } = countBy(queue, statusOf);
  const expectedYield = { kept: 1, rejected: 0, pending: Math.sqrt((kept + 1) / (kept + rejected + 1)) };
  const taken: Record<TaskStatus, MixTask[]> = { kept: [], rejected: [], pending: [] };
  let expected = 0;
  for (const task of queue) {
    if (expected >= wanted) break;
    taken[statusOf(task)].push(task);
    expected += expectedYield[statusOf(task)];
  }
  return { kept: taken.kept, pending: taken.pending };
}

/** The estimate is low while few tasks are done, because spending on the other behaviours is proportional to it. */
function expectedRows(queue: readonly MixTask[], statusOf: StatusOf): number {
  const { kept = 0, rejected = 0, pending = 0 } = countBy(queue, statusOf);
  return kept + (pending * (kept + 1)) / (kept + rejected + 2);
}

/**
 * Chooses the rows of each behaviour. The behaviour with the highest weight leads: if it runs short, the mix shrinks so
 * that the shares hold, and if another runs short, the lead fills the gap.
 */
export function sampleMix(
  queues: MixQueues,
  styleRows: number,
  settings: ShareSettings,
  statusOf: StatusOf,
): MixSample {
  const { styleShare, examples } = settings.sft;
  const maxExamples = examples ?? Infinity;
  const lead = heaviestBehaviour(settings);
  const byBehaviour = new Map<Behaviour, BehaviourSample>();
  if (!lead) {
    const drawn = Math.min(maxExamples, styleRows);
    return { byBehaviour, style: { asked: examples ?? drawn, drawn }, pending: [] };
  }
  const leadQueue = (queues.get(lead) ?? []).slice(0, maxLeadTries(maxExamples));
  const size = Math.min(maxExamples, Math.round(expectedRows(leadQueue, statusOf) / behaviourShare(lead, settings)));
  // Rounding must not leave a behaviour out of a small mix that has room for all.
  const rowsFor = (share: number): number =>
    Math.max(share > 0 && size > queues.size ? 1 : 0, Math.round(size * share));
  const askedOf = (behaviour: Behaviour): number => rowsFor(behaviourShare(behaviour, settings));
  const style = { asked: rowsFor(styleShare), drawn: Math.min(styleRows, rowsFor(styleShare)) };

  let remaining = size - style.drawn;
  let taken: MixTask[] = [];
  for (const [behaviour, all] of queues) {
    if (behaviour === lead) continue;
    const uses = new Map(Object.entries(countBy(taken, ({ question }) => question.id)));
    const unspent = all.filter(({ question }) => (uses.get(question.id) ?? 0) < MAX_OTHER_ROWS);
    // The limit must not leave a behaviour out of a mix of very few questions.
    const queue = unspent.length > 0 ? unspent : all.slice(0, 1);
    const asked = Math.min(remaining, askedOf(behaviour));
    const sample = { asked, ...takeTasks(queue.slice(0, maxTries(asked)), asked, statusOf) };
    byBehaviour.set(behaviour, sample);
    taken = taken.concat(sample.kept, sample.pending);
    remaining -= sample.pending.length > 0 ? asked : sample.kept.length;
  }
  const wanted = size < maxExamples ? Infinity : remaining;
  byBehaviour.set(lead, { asked: askedOf(lead), ...takeTasks(leadQueue, wanted, statusOf) });

  const pending = interleaveByWeight([...byBehaviour.values()].map(({ pending }) => [pending, pending.length]));
  // A sample that a spending cap leaves unfinished still keeps the style share.
  const kept = sum([...byBehaviour.values()].map((sample) => sample.kept.length));
  if (pending.length > 0) style.drawn = Math.min(style.drawn, Math.round((kept * styleShare) / (1 - styleShare)));
  return { byBehaviour, style, pending };
}

/** Under sft.examples, the most of a mix that grounded examples take while there are questions to demonstrate. */
const GROUNDED_SHARE = 0.25;

/** The settings under which the rest of the mix is sampled, so that it leaves room for this many grounded examples. */
export function besideGrounded({ mix, sft }: ShareSettings, grounded: number): ShareSettings {
  const examples = sft.examples && sft.examples - Math.min(grounded, Math.floor(sft.examples * GROUNDED_SHARE));
  return { mix, sft: { ...sft, examples } };
}

/** The requested and the sampled counts, for the manifest. */
export function mixDetails(
  { byBehaviour, style, pending }: MixSample,
  rows: readonly SftExampleRow[],
  { mix, sft }: Settings,
): Origin["details"] {
  const parts = [...byBehaviour];
  const trajectories = rows.filter(({ behaviour }) => behaviour !== "style");
  const grounded = rows.filter(({ behaviour }) => behaviour === "grounded").length;
  return {
    weights: mix.weights,
    styleShare: sft.styleShare,
    examples: sft.examples,
    asked: { ...Object.fromEntries(parts.map(([part, { asked }]) => [part, asked])), style: style.asked },
    drawn: {
      ...Object.fromEntries(parts.map(([part, { kept }]) => [part, kept.length])),
      style: style.drawn,
      ...(grounded > 0 && { grounded }),
    },
    kinds: mix.kinds,
    byKind: countBy(
      parts.flatMap(([, { kept }]) => kept),
      ({ question }) => question.kind ?? "chain",
    ),
    bySearches: countBy(trajectories, ({ tool_calls }) => tool_calls),
    byUserTurns: countBy(trajectories, ({ messages }) => messages.filter(({ role }) => role === "user").length),
    pending: pending.length,
  };
}

/**
 * Model calls per task: one for the reply, one to write the user's turns or check an abstention, and one for each search
 * that the question's writer did not record. A chain's are never recorded.
 */
const CALLS_PER_TASK: Record<Behaviour, (hops: number, chainShare: number) => number> = {
  search: (hops, chainShare) => 1 + chainShare * hops,
  first_call: (_, chainShare) => chainShare,
  one_search: () => 3,
  conversation: (hops) => 2 * hops + 1,
  abstain: (hops, chainShare) => 3 + chainShare * hops,
  language: (hops, chainShare) => 2 + chainShare * hops,
  no_tools: () => 1.5,
};

/** Estimates a model annotator's calls for this many new training questions, if no trajectory is rejected. */
export function estimateAnnotatorCalls(
  settings: Pick<Settings, "mix" | "sft" | "questions">,
  questions: number,
  chainShare = 1,
): number {
  const lead = heaviestBehaviour(settings);
  if (!lead) return 0;
  const hops = meanHops(settings.questions);
  const size = Math.min(settings.sft.examples ?? Infinity, questions / behaviourShare(lead, settings));
  const callsOf = (part: Behaviour): number =>
    size * behaviourShare(part, settings) * CALLS_PER_TASK[part](hops, chainShare);
  return Math.round(sum(enabledBehaviours(settings).map(callsOf)));
}
