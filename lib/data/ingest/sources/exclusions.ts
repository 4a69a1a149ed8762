// Matches the content that must not leave the machine. Each matcher returns the pattern that matched, which a reject
// shows in place of the text.
import { unescape as percentDecoded } from "node:querystring";
import picomatch from "picomatch";
import { type SourceSettings, textPattern } from "../../../../schemas/settings-data.ts";
import type { SearchResult } from "../../../search/search.ts";
import { withoutMarkup } from "../../../util/markup.ts";

export type ExclusionPatterns = Pick<SourceSettings, "exclude" | "excludeText">;

export interface Exclusions {
  readonly isEmpty: boolean;
  /** `name` is the file's path inside its source, and `path` the one that the user would type. */
  matchFile(file: { name: string; path: string }): string | undefined;
  matchDocument(document: { id: string; title: string; text: string; url?: string | null }): string | undefined;
  /** Matches text that comes with a document but is not stored, such as its front matter. */
  matchTexts(texts: readonly string[]): string | undefined;
  /** Matches a seed, a question, a prompt, a preference pair or an SFT example. */
  matchRow(row: object): string | undefined;
}

/** The fields of a row that hold users' text. The others, such as a role or a split, are never matched. */
const TEXT_FIELDS =
  /^(query|question|answer|aliases|messages|content|reasoning|tool_calls|arguments|reference|response_[ab])$/;

export function textsOf(value: unknown): string[] {
  if (typeof value !== "object" || value === null) return typeof value === "string" ? [value] : [];
  if (Array.isArray(value)) return value.flatMap(textsOf);
  return Object.entries(value).flatMap(([field, inner]) => (TEXT_FIELDS.test(field) ? textsOf(inner) : []));
}

function compileGlob(pattern: string) {
  // Parentheses are literal, as in "Mercury (planet)", where picomatch would read them as a group.
  const glob = pattern
    .normalize()
    .replace(/^\.\/|\/+$/g, "")
    .replace(/(?<!\\)[()]/g, "\\$&");
  const matcher = (globs: string[], bash = false): ((name: string) => boolean) => {
    const matches = picomatch(globs, { nocase: true, dot: true, bash });
    return (name) => name === pattern || matches(name.normalize());
  };
  const anywhere = `**/${glob.replace(/^\//, "")}`;
  return {
    pattern,
    /** Matches at any depth, including everything inside a matching folder. */
    path: matcher([anywhere, `${anywhere}/**`]),
    /** The folders above a source are not part of it, so they match only a pattern that spells them out. */
    typedPath: /^[^*]+\//.test(glob) ? matcher([glob, `${glob}/**`, anywhere, `${anywhere}/**`]) : () => false,
    /** A slash in a title is an ordinary character. */
    title: matcher([glob], true),
  };
}

/** The URL with and without its scheme and query, under its host and under each parent domain. */
function urlVariants(url: string): string[] {
  if (!URL.canParse(url)) return [url];
  const { protocol, hostname, pathname } = new URL(url);
  const path = percentDecoded(pathname);
  const domains = hostname.split(".").map((_, index, labels) => labels.slice(index).join("."));
  return [url, `${protocol}//${hostname}${path}`, ...domains.slice(0, -1).map((domain) => domain + path)];
}

export function compileExclusions({ exclude, excludeText }: ExclusionPatterns): Exclusions {
  const globs = exclude.map(compileGlob);
  const expressions = excludeText.map((pattern) => ({ pattern, expression: textPattern(pattern.normalize()) }));

  function matchTexts(texts: readonly string[]): string | undefined {
    if (expressions.length === 0) return undefined;
    // Whitespace is also collapsed, so that a phrase matches across a wrapped line.
    const forms = texts
      .flatMap((text) => [text.normalize(), withoutMarkup(text)])
      .flatMap((text) => [text, text.replace(/\s+/g, " ")]);
    return expressions.find(({ expression }) => forms.some((text) => expression.test(text)))?.pattern;
  }

  return {
    isEmpty: globs.length + expressions.length === 0,
    matchFile({ name, path }) {
      // picomatch's ** does not cross a leading "..".
      const typed = [path.replace(/^\.\//, ""), path.replace(/^(\.\.?\/)+/, "")];
      return globs.find((glob) => glob.path(name) || typed.some(glob.typedPath))?.pattern;
    },
    matchDocument({ id, title, text, url }) {
      const paths = [id, id.replace(/#[^#]*$/, ""), ...(url ? urlVariants(url) : [])];
      const named = globs.find((glob) => paths.some(glob.path) || paths.some(glob.typedPath) || glob.title(title));
      return named?.pattern ?? matchTexts([title, text]);
    },
    matchTexts,
    matchRow: (row) => matchTexts(textsOf(row)),
  };
}

export const NO_EXCLUSIONS = compileExclusions({ exclude: [], excludeText: [] });

export function createIsExcluded(patterns: ExclusionPatterns): (result: SearchResult) => boolean {
  const exclusions = compileExclusions(patterns);
  return ({ documentId, ...rest }) => exclusions.matchDocument({ id: documentId, ...rest }) !== undefined;
}
