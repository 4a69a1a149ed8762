// Starts TRL's processes, and lists the settings that the probe chooses among.
import { join } from "node:path";
import { range } from "es-toolkit/math";
import type { Model } from "../../../../lib/engine/model/parameters.ts";
import { userCacheDirectory } from "../../../../lib/util/cache.ts";
import { packageFile } from "../../../../lib/util/release.ts";
import { ensureVirtualEnv } from "../../python.ts";
import { PEAK_PRODUCTS } from "../peak.ts";
import type { StepReport } from "../report.ts";
import { SideProcess } from "../side-process.ts";
import { OPTIMIZER_SETTINGS, planStep, rowTokensOf, type Workload, type WorkloadStep, withRows } from "../workloads.ts";

/**
 * `bf16` has weights and adapters in bf16. Autocast does the same products and casts the weights too, which costs little
 * on the probe's small model and much on the real one, so it could win the probe only to slow the peer.
 */
const PRECISIONS = ["fp32", "bf16"] as const;
const GENERATIONS = ["dynamicCache", "staticCache", "continuousBatching"] as const;
/** Matmuls reach full speed well below this size, and each further token costs about 2 MB. */
const MAX_MICRO_BATCH_TOKENS = 2500;

export interface PeerSettings {
  precision: (typeof PRECISIONS)[number];
  microBatch: number;
  generation?: (typeof GENERATIONS)[number];
  compiled: boolean;
}

interface PeerProbe {
  chosen: PeerSettings;
  productGflops: { fp32: number; bf16: number };
  trials: { settings: PeerSettings; samplingSeconds?: number; updateSeconds?: number; error?: string }[];
}

interface PeerJob {
  model: Model;
  settings: PeerSettings;
  warmUp: WorkloadStep;
}

/** TRL is faster if glibc does not hand each large tensor back to the kernel, and fault it in again. */
const KEEP_FREED_MEMORY = { MALLOC_MMAP_MAX_: "0", MALLOC_TRIM_THRESHOLD_: String(2 ** 36) };

export class TrlPeer {
  private readonly python = ensureVirtualEnv("speed/peer");

  constructor(private readonly options: { folder: string; threads: number }) {}

  describe(): Promise<{ versions: Record<string, string>; peakGflops: number }> {
    return this.start({ task: "describe", ...PEAK_PRODUCTS }).onlyReply();
  }

  probe(model: Model, workload: Workload, rounds: number): Promise<PeerProbe> {
    const microBatch = [8, 4, 2, 1].filter((rows) => rows * rowTokensOf(workload) <= MAX_MICRO_BATCH_TOKENS);
    const generation = workload.kind === "grpo" ? GENERATIONS : undefined;
    // Compiling comes last, so that only one shape is compiled.
    const candidates = { precision: PRECISIONS, microBatch, generation, compiled: [false, true] };
    const steps = range(2).map((run) => planStep(withRows(workload, microBatch[0]), model.config.vocabSize, run));
    return this.start({ task: "probe", model, candidates, steps, rounds }).onlyReply();
  }

  startSteps(job: PeerJob & { steps: WorkloadStep[] }): SideProcess {
    return this.start({ task: "steps", ...job });
  }

  /** The allocator is hopsmith's. The step is only the warm-up's one micro-batch, so a whole one could take more. */
  async peakBytesWithDefaultMalloc(job: PeerJob): Promise<number> {
    return (await this.start({ task: "memory", ...job }, {}).onlyReply<StepReport>()).peakBytes;
  }

  private start(job: object, malloc: Record<string, string> = KEEP_FREED_MEMORY): SideProcess {
    const { folder, threads } = this.options;
    return new SideProcess({
      name: "TRL",
      command: [this.python, packageFile("scripts/bench/speed/peer/main.py")],
      job: { ...this.options, update: OPTIMIZER_SETTINGS, ...job },
      folder,
      environment: {
        HF_HUB_OFFLINE: "1",
        HF_HUB_DISABLE_TELEMETRY: "1",
        TRL_EXPERIMENTAL_SILENCE: "1",
        TOKENIZERS_PARALLELISM: "false",
        OMP_NUM_THREADS: String(threads),
        MKL_NUM_THREADS: String(threads),
        TORCHINDUCTOR_CACHE_DIR: join(userCacheDirectory(), "bench-inductor"),
        ...malloc,
      },
    });
  }
}
