// The renderer: `render` turns a conversation into tokens, with the model's own tokenizer and chat template, and `parse`
// turns sampled tokens into reasoning, content and calls. What differs between models is in their `Family`.
import { Template } from "@huggingface/jinja";
import { Tokenizer } from "@huggingface/tokenizers";
import { z } from "zod";
import { InputError } from "../../schemas/errors.ts";
import { type Message, message } from "../../schemas/messages.ts";
import type { AgentSettings, PromptFormat } from "../../schemas/settings-data.ts";
import type { Turn } from "../agent/harness.ts";
import { separateReasoning } from "../agent/reply.ts";
import { listedTools } from "../agent/tool.ts";
import { BREAK, STRUCTURE_TAGS, splitTags, ZERO_WIDTH_SPACE } from "./escape.ts";
import { detectFamily, type Family, OPEN_THOUGHT, type RenderProbe, releasedFamily } from "./family.ts";
import {
  formatToolCall,
  formatToolResponse,
  joinTurn,
  type ToolCallStyle,
  withTemplateSpacing,
  withToolListing,
} from "./tool-text.ts";
import { parseTurn } from "./turn-text.ts";

export interface ChatFiles {
  /** tokenizer.json */
  tokenizer: object;
  /** tokenizer_config.json */
  tokenizerConfig: object;
  /** chat_template.jinja, where the template has a file of its own. */
  template?: string;
  /** The stop tokens of generation_config.json. */
  stopTokens?: number[];
}

/** What a renderer reads of a run's settings. */
export interface ChatSettings {
  policy?: string;
  agent: Partial<Pick<AgentSettings, "format" | "thinking">>;
}

const TokenName = z
  .union([z.string(), z.object({ content: z.string() }).transform(({ content }) => content)])
  .nullish();
const NamedTemplates = z
  .array(z.object({ name: z.string(), template: z.string() }))
  .transform((all) => all.find(({ name }) => name === "default")?.template);
const ChatTemplate = z.union([z.string(), NamedTemplates]).nullish();
const TokenizerConfig = z.object({ bos_token: TokenName, eos_token: TokenName, chat_template: ChatTemplate });
const AddedTokens = z.object({ added_tokens: z.array(z.object({ id: z.int(), content: z.string() })) });

const EMPTY_THOUGHT = "<think>\n\n</think>\n\n";
const FITTING_FAMILIES = "Qwen2.5, Qwen3, Qwen3.5, Qwen3-Coder, Llama 3 or SmolLM2";

interface PromptOptions {
  /** The `turnText` of the model's own turns, by message index. */
  written?: ReadonlyMap<number, string>;
  /** Closes the next turn's thought at once, where the template has a way to. */
  skipsThought?: boolean;
  withTools?: boolean;
}

/** A message as chat templates take it. Its calls are part of its content, so that a broken one stays as it was. */
interface TemplateTurn extends Pick<Message, "role" | "content"> {
  reasoning_content?: string;
}

export class ChatFormat {
  readonly format: PromptFormat;
  readonly family: Family;
  /** Whether turns begin with a thought: `agent.thinking`, or a template that always thinks. */
  readonly thinking: boolean;
  readonly stopTokens: number[];
  /** The token that the template puts after an assistant's turn. */
  readonly endOfTurn: number;
  readonly callStyle: ToolCallStyle;
  /** The template's text. */
  readonly source: string;
  /** The variables that the template gets besides the conversation, the tools and `enable_thinking`. */
  readonly variables: Record<string, unknown>;
  readonly supportsTools: boolean;
  /** The text of each token that the tokenizer matches whole. */
  readonly specials: string[];
  /** The tags that give a prompt structure without being special tokens. */
  readonly plainTags: string[];
  private readonly specialIds: Set<number>;
  /** The start of a thought, where the template ends its prompt with one. */
  private readonly opening: string;
  /** The same for a checkpoint of 0.1.0, which was taught to reply inside that thought without closing it. */
  private readonly ignoredOpening: string;
  private readonly tokenizer: Tokenizer;
  private readonly template: Template;

  constructor(
    { tokenizer, tokenizerConfig, template, stopTokens = [] }: ChatFiles,
    { policy, agent: { format = "full", thinking = false } }: ChatSettings = { agent: {} },
  ) {
    const { chat_template, bos_token, eos_token } = TokenizerConfig.parse(tokenizerConfig);
    const subject = policy ? `The policy ${policy}` : "The policy";
    const source = template ?? chat_template;
    if (!source) throw new InputError(`${subject} has no chat template. Use its chat or instruct version.`);
    this.format = format;
    this.tokenizer = new Tokenizer(tokenizer, tokenizerConfig);
    this.source = source;
    // A template that prints today's date would make every day's run a different one.
    this.variables = { bos_token: bos_token ?? "", eos_token: eos_token ?? "", date_string: "1 Jan 2026" };
    const added = AddedTokens.parse(tokenizer).added_tokens.filter(({ content }) => content.length > 1);
    this.specials = added.map(({ content }) => content);
    this.specialIds = new Set(added.map(({ id }) => id));
    // The other formats keep the tokens that their checkpoints were trained on.
    this.plainTags = format === "full" ? STRUCTURE_TAGS.filter((tag) => !this.specials.includes(tag)) : [];

    try {
      this.template = new Template(source);
      const probe: RenderProbe = (messages, opensTurn = false) =>
        this.apply(messages, { withTools: true, thinking: false, opensTurn });
      this.family =
        format === "legacy" && !thinking
          ? releasedFamily(probe, this.specials, eos_token ?? "")
          : detectFamily(source, probe, this.specials);
      this.endOfTurn = this.tokenizer.token_to_id(this.family.closing) ?? -1;
      if (this.endOfTurn < 0) throw new Error("no token ends a turn");
    } catch (error) {
      throw new InputError(
        `${subject} has a chat template that no renderer fits: ${(error as Error).message.replace(/\.$/, "")}. Use a model with the template of ${FITTING_FAMILIES}.`,
      );
    }
    this.stopTokens = [this.endOfTurn, ...stopTokens];
    this.supportsTools = this.family.calls !== null;
    this.callStyle = this.family.calls ?? (format === "compact" ? "lines" : "tagged");
    this.thinking = thinking || this.family.thinking === "always";
    const opening = OPEN_THOUGHT.exec(this.prompt([message("user", "?")]))?.[0] ?? "";
    [this.opening, this.ignoredOpening] = this.thinking ? [opening, ""] : ["", opening];
  }

  private apply(
    messages: object[],
    { withTools, thinking, opensTurn }: Record<"withTools" | "thinking" | "opensTurn", boolean>,
  ): string {
    const tools = withTools && { tools: listedTools(this.format) };
    const switches = { enable_thinking: thinking, add_generation_prompt: opensTurn };
    return this.template.render({ ...this.variables, messages, ...tools, ...switches });
  }

  /** Text from users, documents or teachers can then hold no special token, and no tag of a call, result or thought. */
  private escape(text: string): string {
    return splitTags(splitTags(text, this.plainTags, ZERO_WIDTH_SPACE), this.specials, BREAK);
  }

  /** Renders a turn's content and calls as the model would write them. */
  renderTurn({ content, tool_calls }: Message): string {
    const { callStyle, format } = this;
    const calls = tool_calls
      .map((call) => (format === "legacy" ? call : withTemplateSpacing(call)))
      .map((call) => formatToolCall(call, callStyle, (text) => this.escape(text)));
    return joinTurn(this.escape(content), calls, callStyle);
  }

  private thoughtOf({ reasoning }: Message): string {
    return this.thinking && reasoning ? this.escape(reasoning.trim()) : "";
  }

  /** The tokens that the model would sample to take a turn. It is the inverse of `parse`. */
  renderCompletion(turn: Message): number[] {
    const reasoning = this.thoughtOf(turn);
    const thought = reasoning && `${this.opening ? "" : "<think>\n"}${reasoning}\n</think>\n\n`;
    return [...this.encode(thought + this.renderTurn(turn)), this.endOfTurn];
  }

  /** Renders the next turn's prompt as text. The template decides which earlier thoughts it shows. */
  prompt(messages: readonly Message[], { written, skipsThought, withTools = true }: PromptOptions = {}): string {
    const turns: TemplateTurn[] = [];
    for (const [index, turn] of messages.entries()) {
      const { role } = turn;
      const own = written?.get(index);
      const { reasoning, visible: content } =
        own === undefined
          ? { reasoning: this.thoughtOf(turn), visible: this.renderTurn(turn) }
          : separateReasoning(own);
      if (role === "assistant") turns.push({ role, content, ...(reasoning && { reasoning_content: reasoning }) });
      else if (this.supportsTools || role === "user") turns.push({ role, content });
      else if (role === "system")
        turns.push({ role, content: withTools ? withToolListing(content, this.format) : content });
      else if (messages[index - 1]?.role === "tool")
        turns[turns.length - 1].content += `\n${formatToolResponse(content, this.callStyle)}`;
      else turns.push({ role: "user", content: formatToolResponse(content, this.callStyle) });
    }
    const { thinking, supportsTools } = this;
    const text = this.apply(turns, { withTools: withTools && supportsTools, thinking, opensTurn: true });
    if (!skipsThought || !thinking || this.family.thinking === "none") return text;
    return text.slice(0, text.length - this.opening.length) + EMPTY_THOUGHT;
  }

  /** Renders the next turn's prompt as tokens. Between the turns of a rollout, `Transcript` does. */
  render(messages: readonly Message[]): number[] {
    return this.encode(this.prompt(messages));
  }

  /** Parses the tokens that were sampled after a prompt. Without a stop token at their end, the turn is cut off. */
  parse(tokens: readonly number[]): Turn {
    const cutOff = this.withoutStop(tokens).length === tokens.length;
    return { ...parseTurn(this.turnText(tokens), this.callStyle), cutOff };
  }

  /** The text of a sampled turn, from the start of any thought that its prompt opened. */
  turnText(tokens: readonly number[]): string {
    const opening = this.mayBeThought(tokens) ? this.ignoredOpening : this.opening;
    return opening + this.decodeEscaped(this.withoutStop(tokens));
  }

  /** Whether only the rest of a turn can tell a thought from a reply. A turn that is cut off there is a thought. */
  mayBeThought(tokens: readonly number[]): boolean {
    if (!this.ignoredOpening || this.withoutStop(tokens).length < tokens.length) return false;
    return !this.decode(tokens).includes("</think>");
  }

  withoutStop(tokens: readonly number[]): number[] {
    return tokens.slice(0, this.stopTokens.includes(tokens[tokens.length - 1]) ? -1 : undefined);
  }

  /** Escapes a special token that is spelled in ordinary ones, as when the model quotes a document, so it stays text. */
  decodeEscaped(tokens: readonly number[]): string {
    let [text, start] = ["", 0];
    const plain = (end?: number): string => splitTags(this.decode(tokens.slice(start, end)), this.specials, BREAK);
    for (const [index, token] of tokens.entries()) {
      if (!this.specialIds.has(token)) continue;
      text += plain(index) + this.decode([token]);
      start = index + 1;
    }
    return text + plain();
  }

  encode(text: string): number[] {
    return text
      .split(BREAK)
      .flatMap((piece) => (piece ? this.tokenizer.encode(piece, { add_special_tokens: false }).ids : []));
  }

  /** An id past the tokenizer's vocabulary, which a padded output layer can give, has no text. */
  decode(tokens: readonly number[]): string {
    const known = tokens.filter((token) => this.tokenizer.id_to_token(token) !== undefined);
    return known.length > 0 ? this.tokenizer.decode(known, { clean_up_tokenization_spaces: false }) : "";
  }
}
