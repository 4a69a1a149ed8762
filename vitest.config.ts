import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** The slowest suites, which train or break whole runs. The longest come first, since a late one leaves a core idle. */
const END_TO_END = [
  "pipeline/learning",
  "operations/chaos",
  "operations/schedule",
  "pipeline/workers",
  "package/package",
  "pipeline/run",
  "pipeline/recipes",
  "pipeline/commands",
  "pipeline/analysis",
  "pipeline/refusals",
  "data/incremental/nightly",
  "data/incremental/paid",
  "inspect/purge/pipeline",
  "evaluation/endpoints",
  "backends/server-run",
  "operations/crashes",
  "operations/stopping",
  "operations/cluster",
].map((name) => `tests/${name}.test.ts`);

class ListedFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => END_TO_END.findIndex((file) => moduleId.endsWith(file));
    return (await super.sort(files)).toSorted((left, right) => rank(left) - rank(right));
  }
}

export default defineConfig({
  test: {
    env: { ORT_DISABLE_TELEMETRY: "1", AWS_EC2_METADATA_DISABLED: "true" },
    testTimeout: 300_000,
    hookTimeout: 300_000,
    // One more than the cores, since some files mostly wait for timeouts.
    maxWorkers: 3,
    sequence: { sequencer: ListedFirst },
    projects: [
      { extends: true, test: { name: "main", include: ["tests/**/*.test.ts"], exclude: END_TO_END } },
      { extends: true, test: { name: "e2e", include: END_TO_END } },
    ],
  },
});
