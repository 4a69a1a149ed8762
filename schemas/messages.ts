import { z } from "zod";

export const ToolCall = z.object({
  name: z.string(),
  arguments: z.string().describe("JSON text as the agent wrote it, which may be broken"),
});
export type ToolCall = z.infer<typeof ToolCall>;

/** A passage that a tool's result shows. */
export const Source = z.object({
  citation: z.int().describe("The N of [web:N]"),
  document_id: z.string(),
  title: z.string(),
  section: z.string().nullable(),
  url: z.string().nullable(),
  shown_from: z.int().describe("Where the shown text starts in the passage, in UTF-16 code units"),
  shown_to: z.int().describe("Where it first breaks off, which is where `open_page` reads on"),
});
export type Source = z.infer<typeof Source>;

/** A message as a user gives it, or as a model is sent it. */
export const PlainMessage = z.object({
  role: z.enum(["system", "user", "assistant", "tool"]),
  content: z.string(),
  tool_calls: z.array(ToolCall).describe("Empty except on an assistant's turn that calls a tool"),
});

export const Message = PlainMessage.extend({
  // Code may leave these fields out, and parsing fills in the null that Parquet needs.
  sources: z
    .array(Source)
    .nullable()
    .default(null)
    .optional()
    .describe("What a tool's result shows; null on other messages and on imports"),
  reasoning: z.string().nullable().default(null).optional().describe("What the assistant thought before its turn"),
});
export type Message = z.infer<typeof Message>;

export function message(role: Message["role"], content: string, toolCalls: ToolCall[] = []): Message {
  return { role, content, tool_calls: toolCalls };
}

/** A turn with no reasoning has no such field, so that the hashes of conversations are those of earlier releases. */
export const withReasoning = (turn: Message, reasoning?: string | null): Message =>
  reasoning ? { ...turn, reasoning } : turn;

export const toPlainMessage = ({ role, content, tool_calls }: Message): Message => message(role, content, tool_calls);

export const sourcesOf = (messages: readonly Message[]): Source[] => messages.flatMap(({ sources }) => sources ?? []);
