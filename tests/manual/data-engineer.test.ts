import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { parse } from "yaml";
import { generateSampleCorpus } from "../../lib/data/demo/corpus.ts";
import { minioForFile, onMinio } from "../lake/fixtures.ts";
import { blocks, shell } from "../support/manual.ts";
import { LONG_WAIT, project } from "../support/project.ts";

const GUIDE = "docs/guides/data-engineer.md";
const minio = await minioForFile();
const { folder, write, sql } = project({ ...parse(blocks(GUIDE, "yaml")[0]), lake: minio && onMinio(minio) });

test.skipIf(!minio)(
  "the data engineer's guide publishes a folder to S3, and then a scheduled night's changes",
  async () => {
    const { documents } = generateSampleCorpus({ entities: 60 });
    const writeArticles = (count: number) => {
      for (const { id, title, text } of documents.slice(0, count)) write(`manuals/${id}.md`, `# ${title}\n\n${text}\n`);
    };
    const [tryOneNight, schedule, morning, ...others] = blocks(GUIDE, "sh");
    expect(others).toEqual([]);
    mkdirSync(join(folder, "manuals"));
    writeArticles(52);
    await shell(tryOneNight, folder);

    writeArticles(60);
    await shell(schedule, folder);
    const nights = "FROM runs WHERE id LIKE 'nightly-%' AND status = 'completed'";
    await vi.waitUntil(async () => (await sql(nights)).length > 0, { ...LONG_WAIT, interval: 1000 });
    const printed = await shell(morning, folder);
    expect(printed).toContain(documents[59].title);
    expect(printed).not.toMatch(/^work_items\//m);
    expect(await sql("SELECT max(version) AS latest FROM questions_versions")).toEqual([{ latest: 2 }]);
  },
);
