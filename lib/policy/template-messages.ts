import type { Message } from "../../schemas/messages.ts";
import { tryParseJson } from "../util/json.ts";

/** Converts messages for transformers' chat templates, which take a call's arguments as an object, not as JSON text. */
export function toTemplateMessages(messages: readonly Message[]): object[] {
  return messages.map(({ role, content, tool_calls, reasoning }) => {
    const calls = tool_calls.map(({ name, arguments: json }) => ({
      type: "function",
      function: { name, arguments: tryParseJson(json) ?? {} },
    }));
    return {
      role,
      content,
      ...(reasoning && { reasoning_content: reasoning }),
      ...(calls.length > 0 && { tool_calls: calls }),
    };
  });
}
