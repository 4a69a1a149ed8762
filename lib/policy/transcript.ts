import { dropRightWhile, dropWhile } from "es-toolkit/array";
import { memoize } from "es-toolkit/function";
import type { Message } from "../../schemas/messages.ts";
import type { Turn } from "../agent/harness.ts";
import type { Completion } from "../engine/training/micro-batches.ts";
import type { ChatFormat } from "./chat-format.ts";

const THOUGHT_END = "</think>";

interface Span {
  text: string;
  tokens: number[];
}

/**
 * One conversation in tokens: each turn of the model, with the context that it was written in. Every context is the
 * template's own prompt, so a thought that the template drops is gone from later ones, as it will be when served.
 */
export class Transcript {
  readonly completions: Completion[] = [];
  /** The text of each sampled turn, by its message's index. */
  private readonly written = new Map<number, string>();
  /** What a prompt may show of each of the model's turns, longest first, by the number of turns that end before it. */
  private readonly spans = new Map<number, Span[]>();
  private readonly encode = memoize((text: string) => this.chat.encode(text));
  private prompt = { tokens: [] as number[], index: 0, turnsBefore: 0 };

  constructor(private readonly chat: ChatFormat) {}

  /** Tokenizes the next prompt. What it shows of the model's turns keeps its ids, which encoding could change. */
  contextFor(messages: readonly Message[], skipsThought = false): number[] {
    const { closing } = this.chat.family;
    const turns = this.chat.prompt(messages, { written: this.written, skipsThought }).split(closing);
    const pieces: number[][] = [];
    // Each piece after the first opens with the closing token, since some tokenizers treat a text's start specially.
    let pending = "";
    for (const [position, turn] of turns.entries()) {
      pending += position > 0 ? closing + turn : turn;
      const span = position < turns.length - 1 && this.spans.get(position)?.find(({ text }) => turn.endsWith(text));
      if (!span) continue;
      pieces.push(this.encode(pending.slice(0, pending.length - span.text.length)), span.tokens);
      pending = "";
    }
    const tokens = [...pieces, this.encode(pending)].flat();
    this.prompt = { tokens, index: messages.length, turnsBefore: turns.length - 1 };
    return tokens;
  }

  /** Records the reply to the last context, and parses it into a turn for the harness. */
  record(tokens: number[], logProbabilities?: number[], experts?: Completion["experts"]): Turn {
    this.written.set(this.prompt.index, this.chat.turnText(tokens));
    this.add(tokens, logProbabilities, experts);
    return this.chat.parse(tokens);
  }

  /** Adds a demonstration's last turn as if the model had written it. */
  teach(messages: readonly Message[]): void {
    const turn = messages[messages.length - 1];
    // An empty thought goes in the context, where it carries no loss. Trained on, it would teach the model not to think.
    this.contextFor(messages.slice(0, -1), !turn.reasoning?.trim());
    this.add(this.chat.renderCompletion(turn));
  }

  private add(tokens: number[], logProbabilities?: number[], experts?: Completion["experts"]): void {
    const { chat, prompt } = this;
    this.completions.push({ context: prompt.tokens, tokens, logProbabilities, experts });
    const body = chat.withoutStop(tokens);
    const spans = [body, this.afterThought(body)].map((part) => ({ text: chat.decodeEscaped(part), tokens: part }));
    this.spans.set(prompt.turnsBefore, spans);
  }

  /** What is left of a turn when a template drops its thought and trims it. */
  private afterThought(tokens: number[]): number[] {
    const { chat } = this;
    const endsThought = (_: number, last: number): boolean =>
      chat.decode(tokens.slice(Math.max(0, last + 1 - THOUGHT_END.length), last + 1)).includes(THOUGHT_END);
    const start = chat.decode(tokens).includes(THOUGHT_END) ? tokens.findIndex(endsThought) + 1 : 0;
    const isBlank = (token: number): boolean => chat.decode([token]).trim() === "";
    return dropRightWhile(dropWhile(tokens.slice(start), isBlank), isBlank);
  }
}

/** Tokenizes a demonstration's assistant turns, cut at `maxTokens`. It is empty if the cut precedes them all. */
export function tokenizeDemonstration(chat: ChatFormat, messages: readonly Message[], maxTokens: number): Completion[] {
  const transcript = new Transcript(chat);
  for (const [index, { role }] of messages.entries())
    if (role === "assistant") transcript.teach(messages.slice(0, index + 1));
  return transcript.completions
    .map(({ context, tokens }) => ({ context, tokens: tokens.slice(0, Math.max(0, maxTokens - context.length)) }))
    .filter(({ tokens }) => tokens.length > 0);
}
