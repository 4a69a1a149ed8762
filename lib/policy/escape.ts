// Keeps text from users, documents and teachers from being read as part of a conversation's structure.

/** A noncharacter. Text is cut here before it is encoded, so a special token that it splits is read as plain text. */
export const BREAK = "\uFDD0";
/** A tag that is no token of its own has the same ids wherever it is cut, so it must change to lose its meaning. */
export const ZERO_WIDTH_SPACE = "\u200B";

/** The tags around calls, results and reasoning. Which of them are special tokens differs between families. */
export const STRUCTURE_TAGS = ["tool_call", "tool_response", "think"].flatMap((name) => [`<${name}>`, `</${name}>`]);

/** Puts `mark` after the first character of each of `tags` in the text. */
export function splitTags(text: string, tags: readonly string[], mark: string): string {
  return tags.reduce((split, tag) => split.replaceAll(tag, () => tag[0] + mark + tag.slice(1)), text);
}

export const withoutBreaks = (text: string): string => text.replaceAll(BREAK, "");
