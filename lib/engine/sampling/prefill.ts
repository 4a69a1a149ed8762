import type { TokenNode } from "../token-tree.ts";
import type { Run } from "./lanes.ts";

const WAVE_TOKENS = 768;
/** Within a run, hidden pairs are scored too, so a long one is cut. */
const RUN_TOKENS = 256;

/** The missing tokens in waves of runs: a shared stretch first, then its branches side by side. Parents come first. */
export function* prefillWaves(nodes: readonly TokenNode[]): Generator<Run[]> {
  const missing = new Set(nodes);
  function runFrom(first: TokenNode): Run {
    const run: TokenNode[] = [];
    for (let next = [first]; next.length === 1 && run.length < RUN_TOKENS; ) {
      run.push(next[0]);
      next = [...next[0].children.values()].filter((child) => missing.has(child));
    }
    return run;
  }
  while (missing.size > 0) {
    const ready = [...missing].filter(({ parent }) => !missing.has(parent as TokenNode)).map(runFrom);
    // Attention pads a wave's runs to its longest, so like goes with like.
    ready.sort((a, b) => b.length - a.length);
    const wave = ready.slice(0, Math.floor(WAVE_TOKENS / ready[0].length));
    yield wave;
    for (const node of wave.flat()) missing.delete(node);
  }
}
