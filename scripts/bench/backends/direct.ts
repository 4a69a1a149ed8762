// Opens the Tinker back end on a scratch lake, for the parts that call it with no workflow.
import { join } from "node:path";
import type { Backend } from "../../../lib/backends/backend.ts";
import { openBackend } from "../../../lib/backends/open.ts";
import { loadPolicyOutline } from "../../../lib/backends/policy.ts";
import { closeIdleModels } from "../../../lib/backends/tinker/pool.ts";
import type { OptimizerSettings } from "../../../lib/engine/training/optimizer.ts";
import { loadSettings } from "../../../lib/planning/settings.ts";
import type { ChatFormat } from "../../../lib/policy/chat-format.ts";
import { Run } from "../../../lib/runs/run.ts";
import { withTempDir } from "../../../lib/util/temp-dir.ts";
import { withDefaultLake } from "../project.ts";
import type { SkyRl } from "./skyrl.ts";

export const updateAt = (learningRate: number): OptimizerSettings => ({
  learningRate,
  weightDecay: 0,
  maxGradientNorm: null,
});

/** `url` may be a gateway's. */
export function withBackend<T>(
  { options: { model, rank } }: SkyRl,
  url: string,
  use: (backend: Backend, chat: ChatFormat, folder: string) => Promise<T>,
): Promise<T> {
  return withTempDir((folder) =>
    withDefaultLake(folder, async (lake) => {
      const fileCopy = { policy: model, backend: { kind: "tinker", url }, lora: { rank } };
      const run = Run.unstored(lake, "bench", loadSettings({ folder, fileCopy }));
      const { chat } = await loadPolicyOutline(run);
      return use(await openBackend(run), chat, join(folder, "work")).finally(closeIdleModels);
    }),
  );
}
