import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, vi } from "vitest";
import { type Lake, openLake } from "../../lib/lake/lake.ts";
import type { DocumentRow, QuestionRow } from "../../schemas/datasets.ts";
import { InputError } from "../../schemas/errors.ts";
import { LakeSettings } from "../../schemas/settings-data.ts";
import type { DatasetRef } from "../../schemas/tables.ts";
import { type Minio, startMinio } from "../../scripts/bench/minio.ts";

/** The folder's name has characters that SQL, globs and Hive partitioning would each misread. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "hopsmith it's [a] id=7 "));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export async function testLake(settings: Partial<LakeSettings> = {}, state = scratchFolder()): Promise<Lake> {
  const lake = await openLake(LakeSettings.parse({ url: join(state, "lake"), ...settings }), state);
  onTestFinished(() => lake.close());
  return lake;
}

export async function minioForFile(): Promise<Minio | undefined> {
  const minio = await startMinio();
  for (const [name, value] of Object.entries(minio?.env ?? {})) vi.stubEnv(name, value);
  afterAll(() => minio?.stop());
  return minio;
}

export function onMinio({ bucket, endpoint }: Minio): Partial<LakeSettings> {
  return { url: `s3://${bucket}/${randomUUID()}`, endpoint };
}

export function backends(minio: Minio | undefined): { name: string; skip: boolean; open(): Promise<Lake> }[] {
  return [
    { name: "a folder", skip: false, open: () => testLake() },
    { name: "MinIO", skip: !minio, open: () => testLake(minio && onMinio(minio)) },
  ];
}

/** Expects the work to fail with a one-line InputError, and returns its message. */
export async function refusal(work: Promise<unknown>): Promise<string> {
  const error = await work.catch((thrown: unknown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  expect((error as Error).message).not.toContain("\n");
  return (error as Error).message;
}

export function document(id: string, dataset = "wiki"): DocumentRow {
  return { id, dataset, title: `Title ${id}`, text: `Text ${id}`, section: null, url: null, metadata: null };
}

export function question(id: string, fields: Partial<QuestionRow> = {}): QuestionRow {
  const unknown = { hops: null, format: null, original_id: null, teacher: null, sources: null, prompt_hash: null };
  const chain = (fields.chain ?? []).map((hop) => ({ query: null, value: null, aliases: null, goal: null, ...hop }));
  return {
    id,
    dataset: "qa",
    question: "Who?",
    answer: "Ada",
    aliases: [],
    items: null,
    split: "train",
    kind: chain.length > 0 ? "chain" : null,
    evidence: chain.map(({ quote, document_id }) => ({ quote, document_id })),
    conclusion: null,
    pass_rate: null,
    from_memory: null,
    supporting_titles: null,
    qrels: null,
    ...unknown,
    ...fields,
    chain,
  };
}

/** Publishes one part for each id. */
export async function publishDocuments(lake: Lake, ids: string[], dataset = "wiki"): Promise<DatasetRef> {
  const parts = await Promise.all(ids.map((id) => lake.writePart("documents", [document(id, dataset)])));
  return lake.publish("documents", dataset, parts, { runId: null });
}
