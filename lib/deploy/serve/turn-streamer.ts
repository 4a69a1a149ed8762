// Streams an agent's reasoning and its reply apart, without its calls and notes. Sent text is final, so text that may
// yet turn out to be something else is held back.
import type { ToolCallStyle } from "../../policy/tool-text.ts";
import { type ParsedTurn, parseUnfinishedTurn } from "../../policy/turn-text.ts";

/** A policy may call a tool that is off, so even then its text is not streamed until it is longer than notes are. */
const MAX_NOTE_CHARACTERS = 600;

export interface TextListeners {
  onText?(text: string): void;
  onReasoning?(text: string): void;
}

class Channel {
  /** All that was sent, with a blank line between turns. */
  text = "";
  private turnText = "";

  constructor(private readonly send?: (text: string) => void) {}

  extendTo(turnText = ""): void {
    if (this.turnText.startsWith(turnText)) return;
    // A closing tag that nothing opened turns sent text into reasoning. What follows it must still be sent whole.
    if (!turnText.startsWith(this.turnText)) this.turnText = "";
    const delta = (this.text && !this.turnText ? "\n\n" : "") + turnText.slice(this.turnText.length);
    this.turnText = turnText;
    this.text += delta;
    this.send?.(delta);
  }

  endTurn(turnText = ""): void {
    this.extendTo(turnText);
    this.turnText = "";
  }
}

export class TurnStreamer {
  readonly reply: Channel;
  readonly reasoning: Channel;

  constructor(
    private readonly style: ToolCallStyle,
    { onText, onReasoning }: TextListeners,
    private readonly maxNoteCharacters = MAX_NOTE_CHARACTERS,
  ) {
    this.reply = new Channel(onText);
    this.reasoning = new Channel(onReasoning);
  }

  /** Only a later call shows that text is a note, so it waits while calls are left. A bare call has no note. */
  update(unfinishedTurn: string, hasCallsLeft: boolean): void {
    const { reasoning, content } = parseUnfinishedTurn(unfinishedTurn, this.style);
    this.reasoning.extendTo(reasoning);
    const isReply = this.style === "bare" || (!hasCallsLeft && content.length >= this.maxNoteCharacters);
    if (isReply) this.reply.extendTo(content);
  }

  endTurn({ reasoning, content, toolCalls }: ParsedTurn): void {
    this.reasoning.endTurn(reasoning);
    this.reply.endTurn(toolCalls.length > 0 ? "" : content);
  }
}
