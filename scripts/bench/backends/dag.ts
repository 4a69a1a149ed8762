// Runs the whole DAG on the real server through the command line, as a user would.
import { join } from "node:path";
import type { RunSummary } from "../../../lib/inspect/summary.ts";
import type { StepRow } from "../../../schemas/records.ts";
import type { PartResult } from "../benchmark.ts";
import { hopsmith, inScratchProject, writeSettings } from "../project.ts";
import type { SkyRl } from "./skyrl.ts";

export type Step = Pick<StepRow, "stage" | "step" | "loss" | "grad_norm" | "tokens" | "skipped">;

export interface WholeRun {
  summary: RunSummary;
  steps: Step[];
}

/** Short rows of few lengths, since JAX compiles each. */
export const randomModelSettings = ({ options: { model, rank } }: SkyRl, url: string): object => ({
  policy: model,
  backend: { kind: "tinker", url, waitSeconds: 600 },
  temporal: { heartbeatSeconds: 8 },
  lora: { rank },
  agent: { format: "compact", results: 1, snippetWords: 20, maxTurnTokens: 16, budget: 1 },
  questions: { limit: 80, kinds: { chain: 0, lookup: 1, bridge: 0, comparison: 0 } },
  rubrics: { calibrate: 2 },
  mix: { notes: false, weights: { conversation: 0 } },
  preference: { examples: 8, heldOut: 4, maxTokens: 48, checkpointSteps: 1 },
  sft: { examples: 24, batch: 4, epochs: 2, checkpointSteps: 2, learningRate: 0.01 },
  grpo: { steps: 3, prompts: 2, references: 1, candidates: 1, validation: { everySteps: 2, questions: 2 } },
  // A random model answers nothing correctly, so only preference and length can tell its rollouts apart.
  reward: { combine: "summed", penalties: "flat" },
  eval: { questions: 4 },
});

export async function runDag(folder: string, settings: object): Promise<WholeRun> {
  await writeSettings(folder, settings);
  const summary = await hopsmith<RunSummary>(folder, "run");
  const query = "SELECT stage, step, loss, grad_norm, tokens, skipped FROM steps ORDER BY stage, step";
  return { summary, steps: await hopsmith<Step[]>(folder, "sql", query) };
}

export function dagTargets({ summary, steps }: WholeRun): Record<string, boolean> {
  const trains = (stage: string): boolean => steps.some((step) => step.stage === stage && !step.skipped);
  return {
    completed: summary.status === "completed" && summary.evals.length > 0,
    everyStageTrains: ["preference", "sft", "grpo"].every(trains),
  };
}

/** JAX's export of a mixture of experts is incomplete, so it must be refused. */
export function measureDag(server: SkyRl, exports: boolean): Promise<PartResult> {
  return inScratchProject(async (folder) => {
    const run = await runDag(folder, randomModelSettings(server, server.url));
    const succeeds = (...command: string[]): Promise<string | true> =>
      hopsmith(folder, ...command).then(
        () => true,
        ({ stderr }) => String(stderr).trim(),
      );
    const asked = await succeeds("ask", "Who founded it?");
    const exported = await succeeds("export", "adapter", "--out", join(folder, "adapter"));
    const sftLosses = run.steps.filter(({ stage }) => stage === "sft").map(({ loss }) => Number(loss));
    const sftLoss = { first: sftLosses[0], last: sftLosses[sftLosses.length - 1] };
    return {
      figures: { steps: run.steps.length, sftLoss, asked, exported },
      targets: {
        ...dagTargets(run),
        learns: sftLoss.last < sftLoss.first,
        asks: asked === true,
        export: exports ? exported === true : String(exported).includes("each expert's adapter"),
      },
    };
  });
}
