// Renders charts to static SVG with Observable Plot, so that a page needs no script to draw them.
import * as Plot from "@observablehq/plot";
import { chunk } from "es-toolkit/array";
import { mean } from "es-toolkit/math";
import { raw } from "hono/html";
import { parseHTML } from "linkedom";
import { groupsOf } from "../../util/collections.ts";
import { axisTicks } from "./axis.ts";
import { html, type Markup } from "./markup.ts";

export interface ChartPoint {
  series: string;
  x: number;
  y: number;
  low?: number | null;
  high?: number | null;
  /** The point's tooltip. */
  title?: string;
}

const COLOURS = ["#4269d0", "#e4572e", "#2f9e6e", "#a463f2", "#d9a400", "#1ba3c6", "#d6589f", "#9c6b4e", "#8a8f98"];
const MAX_POINTS = 250;

function draw(options: Plot.PlotOptions): Markup {
  const { document } = parseHTML("<!doctype html><html></html>");
  const svg = Plot.plot({ document, width: 380, color: { type: "identity" }, ...options });
  // Plot's inline stylesheet would break the Content Security Policy of `hopsmith ui`. The shared one replaces it.
  svg.querySelector("style")?.remove();
  return raw(svg.outerHTML);
}

/** Colours each series by its index in `names`, so that a series has the same colour in every chart. */
export class Palette {
  constructor(private readonly names: readonly string[]) {}

  readonly colourOf = ({ series }: Pick<ChartPoint, "series">): string =>
    COLOURS[this.names.indexOf(series) % COLOURS.length];

  legend(points: readonly ChartPoint[]): Markup {
    const shown = this.names.filter((name) => points.some(({ series }) => series === name));
    const key = (series: string): Markup =>
      html`<li><svg width="10" height="10"><circle cx="5" cy="5" r="5" fill="${this.colourOf({ series })}"/></svg>${series}</li>`;
    return html`${this.names.length > 1 && html`<ul class="legend">${shown.map(key)}</ul>`}`;
  }
}

/** Accuracy with its interval, against a budget or a cost. */
export function accuracyChart(points: readonly ChartPoint[], palette: Palette, x: Plot.ScaleOptions): Markup {
  const common = { x: "x", stroke: palette.colourOf };
  const top = Math.min(1, Math.max(0.05, ...points.map(({ y, high }) => high ?? y)));
  const chart = draw({
    height: 250,
    marginBottom: 36,
    x: { labelAnchor: "center", labelArrow: false, inset: 8, ...x },
    y: { label: null, domain: [0, top], nice: true, grid: true, ticks: 5, tickFormat: "%" },
    marks: [
      Plot.ruleX(points, { ...common, y1: "low", y2: "high", strokeOpacity: 0.3, strokeWidth: 2 }),
      Plot.line(points, { ...common, y: "y", z: "series", sort: "x" }),
      Plot.dot(points, { x: "x", y: "y", fill: palette.colourOf, r: 3, title: "title" }),
    ],
  });
  return html`${palette.legend(points)}${chart}`;
}

/** Averages neighbouring steps, so that no series has more than MAX_POINTS points. */
function downsample(points: readonly ChartPoint[]): ChartPoint[] {
  return groupsOf(points, ({ series }) => series).flatMap((line) =>
    chunk(line, Math.ceil(line.length / MAX_POINTS)).map((bucket) => ({
      series: bucket[0].series,
      x: mean(bucket.map(({ x }) => x)),
      y: mean(bucket.map(({ y }) => y)),
    })),
  );
}

export function lineChart(all: readonly ChartPoint[], palette: Palette): Markup {
  const points = downsample(all);
  const steps = all.map(({ x }) => x);
  const x = axisTicks(steps, { whole: true });
  const y = axisTicks(points.map((point) => point.y));
  const chart = draw({
    width: 280,
    height: 150,
    marginLeft: 14 + 6.5 * Math.max(4, ...y.ticks.map((tick) => y.tickFormat(tick).length)),
    marginTop: 10,
    marginBottom: 22,
    x: { ...x, label: null, inset: 4 },
    y: { ...y, label: null, grid: true },
    marks: [
      Plot.line(points, { x: "x", y: "y", z: "series", stroke: palette.colourOf }),
      new Set(steps).size <= 30 ? Plot.dot(points, { x: "x", y: "y", fill: palette.colourOf, r: 2 }) : null,
    ],
  });
  return html`${palette.legend(points)}${chart}`;
}

export interface Bar {
  label: string;
  n: number;
  muted?: boolean;
}

export function barChart(bars: readonly Bar[]): Markup {
  const longest = Math.max(...bars.map(({ label }) => label.length));
  return draw({
    height: 24 * bars.length + 8,
    margin: 4,
    marginLeft: Math.min(210, 12 + 6 * longest),
    marginRight: 48,
    x: { axis: null, domain: [0, Math.max(1, ...bars.map(({ n }) => n))] },
    y: { label: null, tickSize: 0, domain: bars.map(({ label }) => label) },
    marks: [
      Plot.barX(bars, { x: "n", y: "label", fill: ({ muted }: Bar) => (muted ? COLOURS.at(-1) : COLOURS[0]) }),
      Plot.text(bars, { x: "n", y: "label", text: "n", textAnchor: "start", dx: 4 }),
    ],
  });
}
