// hopsmith's side: takes whole steps through the engine's interface, and counts their tokens and FLOPs.

import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { meanBy, range, sumBy } from "es-toolkit/math";
import { localEngine, type StateFiles } from "../../../../lib/engine/engine.ts";
import { startingWeights } from "../../../../lib/engine/model/initialize.ts";
import { type Model, trainableTensors } from "../../../../lib/engine/model/parameters.ts";
import { encodeSafetensors } from "../../../../lib/engine/model/safetensors.ts";
import type { Sample, SampleRequest } from "../../../../lib/engine/sampling/sampler.ts";
import { TokenNode } from "../../../../lib/engine/token-tree.ts";
import type { Batch, Completion, Example } from "../../../../lib/engine/training/micro-batches.ts";
import type { OptimizerSettings } from "../../../../lib/engine/training/optimizer.ts";
import { runtimeOf } from "../../../../lib/policy/resolve.ts";
import { grpoExamples } from "../../../../lib/training/grpo.ts";
import { sftExamples } from "../../../../lib/training/sft.ts";
import type { EngineSettings } from "../../../../schemas/settings-engine.ts";
import type { OurReport, TokenCounts } from "../report.ts";
import type { GrpoStep, PlannedRollout, SftStep, WorkloadStep } from "../workloads.ts";

const TEMPERATURE = 1;

interface SampledRollout {
  completions: Completion[];
  length: number;
  advantage: number;
}

/**
 * The matmul FLOPs that an update needs, with LoRA on every layer. Recomputation does not count, a shared prefix counts
 * once, and attention counts only the tokens that it may see.
 */
export function updateFlops({ config, lora }: Model, examples: readonly Example[]): number {
  const root = new TokenNode();
  const scored = new Set<TokenNode>();
  for (const { context, tokens } of examples.flatMap(({ completions }) => completions)) {
    const path = root.extend([...context, ...tokens.slice(0, -1)]).path();
    for (const node of path.slice(-tokens.length)) scored.add(node);
  }
  const nodes = root.descendants();

  const { hiddenSize, intermediateSize, numHeads, numKvHeads, headDim, numLayers, vocabSize } = config;
  const [queries, keys] = [numHeads * headDim, numKvHeads * headDim];
  // A frozen weight takes two products, forward and back to its input. An adapter takes a third, for its gradient.
  const projection = (inputs: number, outputs: number): number =>
    4 * inputs * outputs + 6 * (lora?.rank ?? 0) * (inputs + outputs);
  const keysAndValues = 2 * projection(hiddenSize, keys);
  const restOfLayer = ({ position }: TokenNode): number =>
    2 * projection(hiddenSize, queries) + 3 * projection(hiddenSize, intermediateSize) + 12 * queries * (position + 1);

  const everyLayer = numLayers * nodes.length * keysAndValues;
  const belowLastLayer = (numLayers - 1) * sumBy(nodes, restOfLayer);
  const lastLayerAndHead = sumBy([...scored], restOfLayer) + scored.size * 4 * hiddenSize * vocabSize;
  const gradientOfEmbeddings = nodes.length * 2 * hiddenSize * (queries + 2 * keys);
  return everyLayer + belowLastLayer + lastLayerAndHead - gradientOfEmbeddings;
}

function advantagesOf(rollouts: readonly PlannedRollout[]): number[] {
  const average = meanBy(rollouts, ({ reward }) => reward);
  const centred = rollouts.map(({ reward }) => reward - average);
  const deviation = Math.sqrt(meanBy(centred, (difference) => difference ** 2));
  return centred.map((difference) => difference / deviation);
}

/** Samples a step's rollouts as the harness does, with their turns in lockstep. */
export async function sampleStepRollouts(
  { groups, turnTokens }: GrpoStep,
  sample: (requests: SampleRequest[]) => Promise<Sample[]>,
): Promise<SampledRollout[][]> {
  const inProgress = groups.map(({ prompt, rollouts }, group) =>
    rollouts.map((plan) => ({ ...plan, group, context: prompt, completions: [] as Completion[] })),
  );
  const all = inProgress.flat();
  for (const turn of range(all[0].drawsOf.length)) {
    const samples = await sample(all.map(({ context }, index) => ({ context, key: [index], maxTokens: turnTokens })));
    for (const rollout of all) {
      // Every rollout samples. Those that share a query then all continue from one rollout's tokens.
      const taken = samples[rollout.group * groups[0].rollouts.length + rollout.drawsOf[turn]];
      rollout.completions.push({ context: rollout.context, ...taken });
      rollout.context = [...rollout.context, ...taken.tokens, ...(rollout.results[turn] ?? [])];
    }
  }
  return inProgress.map((group) => {
    const advantages = advantagesOf(group);
    return group.map(({ completions }, index) => ({
      completions,
      length: sumBy(completions, ({ tokens }) => tokens.length),
      advantage: advantages[index],
    }));
  });
}

/** Counts tokens from what the sampler was given and returned, rather than from the plan. */
export function countRollouts(rollouts: readonly SampledRollout[]): Omit<TokenCounts, "loss"> {
  const prompt = sumBy(rollouts, ({ completions }) => completions[0].context.length);
  const sampled = sumBy(rollouts, ({ length }) => length);
  const lastTurns = rollouts.map(({ completions }) => completions[completions.length - 1]);
  const whole = sumBy(lastTurns, ({ context, tokens }) => context.length + tokens.length);
  const queries = rollouts.flatMap(({ completions }) => completions.slice(0, -1));
  const distinctQueries = new Set(queries.map(({ context, tokens }) => [...context, ...tokens].join())).size;
  return { prompt, sampled, result: whole - prompt - sampled, distinctQueries };
}

interface LearnerOptions {
  model: Model;
  engine: EngineSettings;
  update: OptimizerSettings;
  /** The folder for checkpoints. */
  folder: string;
}

export interface OurJob extends LearnerOptions {
  warmUp: WorkloadStep | null;
  steps: WorkloadStep[];
}

export class Learner {
  private readonly engine = localEngine();
  private state: StateFiles;
  private updates = 0;

  constructor(private readonly options: LearnerOptions) {
    const { model } = options;
    mkdirSync(this.checkpoint(), { recursive: true });
    this.state = { weights: join(this.checkpoint(), "weights.safetensors"), optimizer: null };
    writeFileSync(this.state.weights, encodeSafetensors(trainableTensors(model), startingWeights(model, 0)));
  }

  step(step: WorkloadStep): Promise<OurReport> {
    return step.kind === "sft" ? this.sftStep(step) : this.grpoStep(step);
  }

  private checkpoint(): string {
    return join(this.options.folder, String(this.updates));
  }

  private sftStep({ rows }: SftStep): Promise<OurReport> {
    const prompt = sumBy(rows, ({ context }) => context.length);
    const batch = { examples: sftExamples(rows.map((row) => [row])), objective: { kind: "sft" } as const };
    return this.update(batch, { prompt, sampled: 0, result: 0, distinctQueries: 0 }, []);
  }

  private async grpoStep(step: GrpoStep): Promise<OurReport> {
    const { model, engine } = this.options;
    const job = {
      model,
      runtime: runtimeOf({ engine }),
      weights: this.state.weights,
      session: this.checkpoint(),
      options: { temperature: TEMPERATURE, stopTokens: [], batch: engine.samplingBatch },
      precision: engine.sampler ?? engine.precision,
    };
    const start = performance.now();
    const groups = await sampleStepRollouts(step, (requests) => this.engine.sample({ ...job, requests }));
    const batch = { examples: grpoExamples(groups), objective: { kind: "grpo", temperature: TEMPERATURE } as const };
    const samplingSeconds = (performance.now() - start) / 1000;
    const advantages = groups.flat().map(({ advantage }) => advantage);
    const report = await this.update(batch, countRollouts(groups.flat()), advantages);
    return { ...report, samplingSeconds, seconds: samplingSeconds + report.seconds };
  }

  private async update(
    batch: Pick<Batch, "examples" | "objective">,
    counts: Omit<TokenCounts, "loss">,
    advantages: number[],
  ): Promise<OurReport> {
    const { model, engine, update } = this.options;
    const previous = this.checkpoint();
    this.updates++;
    const folder = this.checkpoint();
    mkdirSync(folder);
    const steps = [{ batch: { ...batch, microBatchTokens: engine.microBatchTokens }, update }];
    const start = performance.now();
    const result = await this.engine.train({ model, runtime: runtimeOf({ engine }), from: this.state, steps, folder });
    const seconds = (performance.now() - start) / 1000;
    this.state = result.state;
    rmSync(previous, { recursive: true });
    const [{ tokens, gradientNorm, kl }] = result.steps;
    return {
      seconds,
      samplingSeconds: 0,
      counts: { ...counts, loss: tokens },
      advantages,
      gradientNorm,
      peakBytes: process.resourceUsage().maxRSS * 1024,
      kl,
      updateFlops: updateFlops(model, batch.examples),
    };
  }
}
