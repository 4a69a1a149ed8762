// The speed benchmark's targets.

type Target = { atLeast: number } | { atMost: number };

export const TARGETS = {
  grpoSingleTurn: { atLeast: 6 },
  grpoSearch: { atLeast: 4 },
  grpoLongReplies: { atLeast: 2.5 },
  sft: { atLeast: 1.5 },
  memoryRatio: { atMost: 0.6 },
  gradientCosine: { atLeast: 0.99 },
  /** The fast mode's accuracy, less the lower end of the exact mode's interval. */
  accuracyMargin: { atLeast: 0 },
  longContextGb: { atMost: 12 },
  hybridGb: { atMost: 8 },
  largeSftGb: { atMost: 8 },
  twoWorkers: { atLeast: 1.6 },
  overhead: { atMost: 0.1 },
} satisfies Record<string, Target>;

export type Targets = Record<keyof typeof TARGETS, Target>;

/** A part that did not run has no figure. */
export type Figures = Partial<Record<keyof Targets, number>>;

/** Where the CPU lets TRL train faster in bf16, SFT need only keep up with it. */
export const targetsFor = (peerUsesBf16: boolean): Targets =>
  peerUsesBf16 ? { ...TARGETS, sft: { atLeast: 1 } } : TARGETS;

export function missedTargets(figures: Figures, targets: Targets): string[] {
  return (Object.keys(figures) as (keyof Figures)[]).filter((name) => {
    const [figure, target] = [Number(figures[name]), targets[name]];
    return !("atLeast" in target ? figure >= target.atLeast : figure <= target.atMost);
  });
}
