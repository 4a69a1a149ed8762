// Chooses an axis's ticks together with their format, so that no two labels are the same.
import { range } from "es-toolkit/math";

interface Axis {
  domain: [number, number];
  ticks: number[];
  tickFormat(tick: number): string;
}

const MAX_INTERVALS = 4;
/** Values that differ by less than this share are drawn as a flat line, and not as magnified rounding noise. */
const FLAT = 1e-5;

/** A `whole` axis counts steps: its ticks are integers, and it ends where its values do. Any other ends on ticks. */
export function axisTicks(values: readonly number[], { whole = false } = {}): Axis {
  let low = values.reduce((a, b) => Math.min(a, b));
  let high = values.reduce((a, b) => Math.max(a, b));
  if (!whole && high - low <= FLAT * Math.abs(high)) [low, high] = [Math.min(0, low), high < 0 ? 0 : high || 1];
  const least = Math.max((high - low) / MAX_INTERVALS, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const [first, last] = whole
    ? [Math.ceil(low / step), Math.floor(high / step)]
    : [Math.floor(low / step), Math.ceil(high / step)];
  const ticks = range(first, last + 1).map((index) => Number((index * step).toPrecision(12)));
  const largest = Math.max(...ticks.map(Math.abs));
  const isExtreme = largest < 1e-3 || largest >= 1e7;
  return {
    domain: whole ? [low, high] : [ticks[0], ticks[ticks.length - 1]],
    ticks,
    tickFormat: (tick) =>
      isExtreme && tick !== 0 ? tick.toExponential() : tick.toLocaleString("en", { maximumSignificantDigits: 12 }),
  };
}
