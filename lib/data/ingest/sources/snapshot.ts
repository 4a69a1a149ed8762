// Takes a snapshot of a corpus's source, reading only what has changed since the last one.

import { basename, relative, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { sumBy } from "es-toolkit/math";
import { omit } from "es-toolkit/object";
import { InputError } from "../../../../schemas/errors.ts";
import type { Settings } from "../../../../schemas/settings.ts";
import type { DatasetRef } from "../../../../schemas/tables.ts";
import { type Corpus, corpusOver, openCorpus, storedPart } from "../../../lake/corpus.ts";
import type { Lake } from "../../../lake/lake.ts";
import { isS3Url } from "../../../lake/location.ts";
import { watchForPurges } from "../../../lake/purge-lock.ts";
import { encodeStored, readStored } from "../../../lake/store.ts";
import { listTombstones, Tombstones, writeUpgradedTombstones } from "../../../lake/tombstones.ts";
import { stableId } from "../../../util/random.ts";
import type { ColumnMap } from "../cells.ts";
import type { ConvertedChunk } from "../chunks/convert.ts";
import { type SpanResult, type StagedCorpus, stageCorpus } from "../corpus.ts";
import { READER_VERSION } from "../documents/read.ts";
import { type ImportSummary, publishCorpus } from "../publish.ts";
import { purgeScreen, type WholeDocument } from "../purged.ts";
import { scanDocuments } from "../scan.ts";
import { Staging } from "../staging.ts";
import { isTableFile } from "../table.ts";
import { checkDeletedShare } from "./deletions.ts";
import { compileExclusions, type ExclusionPatterns } from "./exclusions.ts";
import { listLocalSource, type SourceListing } from "./files.ts";

export const SNAPSHOT_PREFIX = "file-";
const RECORDS_PREFIX = "sources/";

/** What each chunk of a corpus's source last gave. */
interface ChunkRecord {
  /** A hash of the settings and tombstones that, with a chunk's bytes, decide its passages. */
  recipe: string;
  spans: SpanResult[];
}

const chunksKey = (dataset: string): string => `chunks/${dataset}.json`;

/** The source that a corpus was last read from, and the result. */
interface SourceRecord {
  addresses: string[];
  /** The exclusions that it was read under. Release 0.1.0 did not store them. */
  patterns?: ExclusionPatterns;
  /** The source's table files, whose names their documents do not keep. */
  tables: { name: string; path: string }[];
  /** The only `excludeText` patterns that saw the comments, front matter or other columns, which are not stored. */
  hiddenTextScreenedBy?: string[];
  summary: ImportSummary;
}

/** A corpus as its source holds it. Taking a snapshot writes nothing; publishing it does. */
interface Snapshot {
  dataset: string;
  passages: number;
  rejected: number;
  excludedFiles: StagedCorpus["excludedFiles"];
  /** The version in the lake, if the source has not changed since that version was read. */
  stored?: DatasetRef;
  corpus: Corpus;
  publish(byRun: string | null): Promise<ImportSummary>;
}

/** Two sources are the same if they share an address. The path from the lake survives a move of the project. */
function addressesOf({ location }: Lake, path: string, endpoint: string | null): string[] {
  if (isS3Url(path)) {
    const server = endpoint === null ? "AWS" : new URL(endpoint).origin;
    return [`s3://${path.slice("s3://".length).replace(/\/+$/, "")} at ${server}`];
  }
  return location.kind === "folder" ? [resolve(path), relative(location.url, path)] : [resolve(path)];
}

function isSameSource(record: SourceRecord | undefined, addresses: readonly string[]): boolean {
  return record?.addresses.some((address) => addresses.includes(address)) ?? false;
}

const recordKey = (dataset: string): string => `${RECORDS_PREFIX}${dataset}.json`;

export function readSourceRecord({ store }: Lake, dataset: string): Promise<SourceRecord | undefined> {
  return readStored<SourceRecord>(store, recordKey(dataset));
}

/** Names the dataset of a source that a run reads. Later sources with the same file name get a hash suffix. */
async function snapshotName(lake: Lake, path: string, addresses: readonly string[]): Promise<string> {
  const stem = basename(resolve(path))
    .replace(/(?<=.)\..*/, "")
    .replace(/[^\w-]+/g, "-");
  const baseName = (SNAPSHOT_PREFIX + stem).slice(0, 60);
  // Some file systems ignore letter case.
  const similar = (await lake.store.list(RECORDS_PREFIX))
    .map((key) => key.slice(RECORDS_PREFIX.length, -".json".length))
    .filter((name) => name.toLowerCase().startsWith(baseName.toLowerCase()));
  for (const name of similar) if (isSameSource(await readSourceRecord(lake, name), addresses)) return name;
  const isTaken = similar.some(({ length }) => length === baseName.length);
  return isTaken ? `${baseName}-${stableId(addresses[0]).slice(0, 8)}` : baseName;
}

interface SnapshotOptions {
  name?: string;
  map?: ColumnMap;
  project?: string;
}

const isSettled = ({ chunks }: SpanResult): boolean =>
  !chunks.some((chunk) => "rejects" in chunk && chunk.rejects.some(({ retry }) => retry));

const withoutText = ({ stamp, chunks }: SpanResult): SpanResult => ({
  stamp,
  chunks: chunks.map((chunk) => omit(chunk as ConvertedChunk, ["rejects", "withheld"])),
});

async function readSnapshot(
  lake: Lake,
  staging: Staging,
  path: string,
  { source, lake: lakeSettings }: Pick<Settings, "source" | "lake">,
  { name, map = {}, project = "." }: SnapshotOptions,
): Promise<Snapshot> {
  const { store } = lake;
  const { exclude, excludeText, passageWords, baseUrl } = source;
  const exclusions = compileExclusions(source);
  const server = { endpoint: source.endpoint ?? lakeSettings.endpoint, region: source.region ?? lakeSettings.region };
  const location = isS3Url(path) ? path : resolve(project, path);
  const addresses = addressesOf(lake, location, server.endpoint);
  const dataset = name ?? (await snapshotName(lake, location, addresses));
  const record = await readSourceRecord(lake, dataset);
  const lastRef = isSameSource(record, addresses) ? await lake.latest("documents", dataset) : undefined;
  const last = await openCorpus(lake, lastRef);
  const options = [map, exclude, excludeText, passageWords, baseUrl];
  const recipe = stableId(READER_VERSION, JSON.stringify([options, await listTombstones(store)]));
  const chunks = lastRef && (await readStored<ChunkRecord>(store, chunksKey(dataset)));
  const known = chunks?.recipe === recipe ? chunks.spans : [];
  const purges = purgeScreen(lake, await Tombstones.read(store));
  const stage = (listing: SourceListing): Promise<StagedCorpus> =>
    stageCorpus(listing, staging, { dataset, map, exclusions, settings: source, purges, last, known });
  // Loaded on demand, so that a local corpus does not wait for the AWS SDK.
  const staged = isS3Url(path)
    ? await (await import("./s3.ts")).withS3Source(path, server, lake.location.url, stage)
    : await stage(await listLocalSource(path, lake.location.url, project));
  const { read, rejected, hasHiddenText } = staged;
  const parts = staged.parts.map((part) => staging.open(part));

  const withheld = new Set(staged.withheld);
  const change = {
    path,
    before: last.parts.map((part) => storedPart(lake, part)),
    after: parts,
    documents: isDeepStrictEqual(record?.summary.ref, lastRef) ? record?.summary.kept : undefined,
    isWithheld: (one: WholeDocument) => withheld.has(one.id) || exclusions.matchDocument(one) !== undefined,
  };
  await checkDeletedShare(change, source.maxDeletedShare);
  const tables = staged.files
    .filter((file) => isTableFile(file.path))
    .map((file) => ({ name: file.name, path: file.path }));
  return {
    dataset,
    passages: sumBy(parts, ({ rows }) => rows),
    rejected,
    excludedFiles: exclude.length > 0 ? staged.excludedFiles : null,
    stored: isDeepStrictEqual(staged.parts, last.parts) ? lastRef : undefined,
    corpus: corpusOver(parts),
    async publish(byRun) {
      if (name === undefined && (await snapshotName(lake, location, addresses)) !== dataset)
        throw new InputError(`Another run has just given the name ${dataset} to a different source: try again.`);
      const ref = await publishCorpus(lake, dataset, staging, staged, { runId: byRun });
      const summary = { read, kept: read - rejected, rejected, ref };
      const hiddenTextScreenedBy = hasHiddenText ? excludeText : undefined;
      const next: SourceRecord = {
        addresses,
        tables,
        patterns: { exclude, excludeText },
        hiddenTextScreenedBy,
        summary,
      };
      await store.put(recordKey(dataset), encodeStored(next));
      await writeUpgradedTombstones(store, await purges.upgraded(scanDocuments(parts)));
      const spans = staged.spans.filter(isSettled).map(withoutText);
      await store.put(chunksKey(dataset), encodeStored({ recipe, spans } satisfies ChunkRecord));
      return summary;
    },
  };
}

/** Without `name`, the dataset is named after the source. Throws if too many documents were deleted. */
export async function takeSnapshot(
  lake: Lake,
  path: string,
  settings: Pick<Settings, "source" | "lake">,
  options: SnapshotOptions,
): Promise<Snapshot> {
  const staging = new Staging(lake);
  const read = (): Promise<Snapshot> =>
    readSnapshot(lake, staging, path, settings, options).catch(async (error: unknown) => {
      await staging.discard();
      throw error;
    });
  const guard = await watchForPurges(lake.store);
  const snapshot = await read();
  return {
    ...snapshot,
    publish: (byRun) =>
      guard(async (isStale) => (isStale ? await read() : snapshot).publish(byRun)).finally(() => staging.discard()),
  };
}
