import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

const isLong = ({ moduleId }: TestSpecification): number =>
  Number(
    /pipeline\/(learning|run|workers|refusals|commands|analysis|recipes)\.|package\/|operations\/(chaos|crashes|schedule|cluster|stopping)\./.test(
      moduleId,
    ),
  );

/** A long file that starts late leaves one core idle at the end. */
class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    return (await super.sort(files)).toSorted((a, b) => isLong(b) - isLong(a));
  }
}

export default defineConfig({
  test: {
    include: ["tests/**/*.test.ts"],
    env: { ORT_DISABLE_TELEMETRY: "1", AWS_EC2_METADATA_DISABLED: "true" },
    testTimeout: 300_000,
    hookTimeout: 300_000,
    // One more than the cores, since some files mostly wait for timeouts.
    maxWorkers: 3,
    sequence: { sequencer: LongestFirst },
  },
});
