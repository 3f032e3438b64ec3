// A plot of lines or of points, drawn by uPlot.
import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { formatNumber, formatTicks } from "./format.js";

export interface Line {
  readonly label: string;
  /** The name of a colour in the style sheet. */
  readonly colour: string;
  /** They ascend. */
  readonly xs: readonly number[];
  readonly ys: readonly (number | null)[];
  /** A guide is a thin dashed line, such as the diagonal of a ROC plot. */
  readonly style?: "points" | "guide";
}

interface PlotProps {
  title: string;
  /** What the horizontal axis has. */
  over: string;
  lines: readonly Line[];
  /** True if that axis counts something. Its legend then shows the latest values, and a falling loss gets a log scale. */
  isHistory?: boolean;
  /** For those who cannot see it. A history describes itself. */
  summary?: string;
}

const height = 230;
/** Positive values that span more than this get a logarithmic axis. */
const logSpan = 1_000;
/** About what a digit of a label takes, and the room beside the labels. */
const [digitPixels, gapPixels] = [7.5, 14];
const wholeSteps = Array.from({ length: 36 }, (_, at) => [1, 2, 5][at % 3]! * 10 ** Math.floor(at / 3));

const colourOf = (name: string) => (): string => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function wantsLogScale(lines: readonly Line[]): boolean {
  const finite = lines.flatMap(({ ys }) => ys).filter((value) => value !== null);
  return Math.min(...finite) > 0 && Math.max(...finite) > logSpan * Math.min(...finite);
}

/** No line reaches a value that stands alone, or between two that are not finite. */
const hasLonePoints = ({ ys }: Line): boolean => ys.length === 1 || ys.includes(null);

function seriesOf(line: Line): uPlot.Series {
  const { label, colour, style } = line;
  const stroke = colourOf(colour);
  if (style === "points") return { label, stroke, paths: () => null, points: { show: true, size: 5, fill: stroke } };
  if (style === "guide") return { label, stroke, dash: [4, 4], points: { show: false }, class: "guide" };
  return { label, stroke, width: 2, points: { show: hasLonePoints(line), size: 5, fill: stroke } };
}

function optionsOf({ over, lines, isHistory }: PlotProps, isLog: boolean, width: number): uPlot.Options {
  const grid = { stroke: colourOf("line"), width: 1 };
  const axis: uPlot.Axis = {
    stroke: colourOf("faint"),
    grid,
    ticks: { show: false },
    values: (_plot, ticks) => formatTicks(ticks),
  };
  const value: uPlot.Series.Value = (plot, pointed, series, index) => {
    const latest = isHistory ? Array.from(plot.data[series] ?? []).findLast((each) => each !== undefined) : undefined;
    const shown = index === null ? latest : pointed;
    return shown === undefined
      ? "-"
      : formatNumber(isLog && series > 0 && shown !== null ? Number((10 ** shown).toPrecision(12)) : shown);
  };
  return {
    width,
    height,
    padding: [10, 18, 0, 0],
    scales: { x: { time: false } },
    axes: [
      {
        ...axis,
        size: 24,
        space: 48,
        label: over,
        labelSize: 16,
        labelFont: "12px system-ui",
        ...(isHistory && { incrs: wholeSteps }),
      },
      {
        ...axis,
        size: (_plot, labels) => gapPixels + digitPixels * Math.max(2, ...(labels ?? []).map(({ length }) => length)),
        ...(isLog && { incrs: wholeSteps, values: (_plot, powers) => formatTicks(powers.map((power) => 10 ** power)) }),
      },
    ],
    series: [{ label: over, value }, ...lines.map((line) => ({ ...seriesOf(line), value }))],
    legend: { markers: { width: 0, fill: (_plot, series) => `var(--${lines[series - 1]?.colour})` } },
  };
}

/**
 * uPlot wants one list of positions for all lines. Joining lines keeps one value at each, so a single line goes as it is.
 * Its own logarithmic scale never finishes its ticks below about 1e-22, so such a plot has the logarithms on a plain scale.
 */
function dataOf(lines: readonly Line[], isLog: boolean): uPlot.AlignedData {
  const tables = lines.map(({ xs, ys }): uPlot.AlignedData => [
    [...xs],
    ys.map((y) => (isLog && y !== null ? Math.log10(y) : y)),
  ]);
  return tables.length === 1 ? tables[0]! : uPlot.join(tables);
}

function isZoomed({ scales, data: [xs] }: uPlot): boolean {
  return (scales.x!.min ?? -Infinity) > xs[0]! || (scales.x!.max ?? Infinity) < xs[xs.length - 1]!;
}

const historyOf = ({ over, lines }: PlotProps): string =>
  lines
    .map(
      ({ label, xs, ys }) =>
        `${label}: ${formatNumber(ys[0]!)} at first, and ${formatNumber(ys.at(-1)!)} at ${over} ${xs.at(-1)}`,
    )
    .join(". ");

export function Plot(props: PlotProps): VNode {
  const { title, over, lines, isHistory, summary = historyOf(props) } = props;
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const isLog = isHistory === true && wantsLogScale(lines);

  useEffect(() => {
    const parent = frame.current!;
    const made = new uPlot(optionsOf(props, isLog, parent.clientWidth), dataOf(lines, isLog), parent);
    const sizes = new ResizeObserver(() => made.setSize({ width: parent.clientWidth, height }));
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    const redraw = (): void => made.redraw(false);
    sizes.observe(parent);
    scheme.addEventListener("change", redraw);
    plot.current = made;
    return () => {
      scheme.removeEventListener("change", redraw);
      sizes.disconnect();
      made.destroy();
    };
  }, [JSON.stringify([over, isLog, lines.map((line) => [line.label, hasLonePoints(line)])])]);

  useEffect(() => {
    const shown = plot.current!;
    const keepsZoom = isZoomed(shown);
    shown.setData(dataOf(lines, isLog), !keepsZoom);
    if (keepsZoom) shown.redraw();
  }, [summary]);

  return (
    <figure>
      <figcaption>{title}</figcaption>
      <div ref={frame} role="img" aria-label={summary} />
    </figure>
  );
}
