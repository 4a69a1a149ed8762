import { z } from "zod";
import { S3Endpoint, share } from "./settings-data.ts";

/** In any letter case, and with ^ and $ at each line's ends. */
export function textPattern(pattern: string): RegExp {
  return new RegExp(pattern, "imu");
}

const Glob = z
  .string()
  .trim()
  .regex(/[^./]/, "give a name or a glob, such as drafts or *.draft.md")
  .regex(/^(?!!)/, "a pattern cannot start with ! to take an exclusion back");

const TextPattern = z.string().superRefine((pattern, context) => {
  try {
    if (textPattern(pattern).test("")) context.addIssue(`/${pattern}/ matches empty text, so it excludes everything`);
  } catch (error) {
    context.addIssue((error as SyntaxError).message);
  }
});

export const SourceSettings = z.strictObject({
  endpoint: S3Endpoint.nullable().default(null).describe("The S3 server of an s3:// corpus; null takes lake.endpoint"),
  region: z.string().nullable().default(null).describe("The region of an s3:// corpus; null takes the lake's"),
  maxDeletedShare: share.default(0.3).describe("A snapshot that lacks more of the last one's documents stops the run"),
  exclude: z.array(Glob).default([]).describe("Globs: a document whose path, id, title or URL matches is left out"),
  excludeText: z
    .array(TextPattern)
    .default([])
    .describe("Regular expressions: a document or an imported row whose text matches is left out"),
});
export type SourceSettings = z.infer<typeof SourceSettings>;
