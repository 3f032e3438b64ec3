// A plot over the supersteps for each of a job's metrics.
import uPlot from "uplot";
import type { Series } from "../../../../proto/generated/index.js";
import { element, formatNumber } from "./dom.js";

const height = 210;
/** Positive values that span more than this, as a falling loss does, get a logarithmic axis. */
const logSpan = 1_000;

const colour = (name: string) => (): string => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function wantsLogScale({ values }: Series): boolean {
  const finite = values.filter(Number.isFinite);
  return Math.min(...finite) > 0 && Math.max(...finite) > logSpan * Math.min(...finite);
}

function optionsFor(name: string, isLog: boolean, width: number): uPlot.Options {
  const line = { stroke: colour("line"), width: 1 };
  const axis = { stroke: colour("faint"), grid: line, ticks: line };
  const wholeSteps = Array.from({ length: 36 }, (_, at) => [1, 2, 5][at % 3]! * 10 ** Math.floor(at / 3));
  const orBlank = (value: number | null): string => (value === null ? "" : formatNumber(value));
  const pointedAt = (plot: uPlot, value: number | null, series: number, index: number | null): string =>
    orBlank(index === null ? (plot.data[series]?.at(-1) ?? null) : value);
  return {
    width,
    height,
    scales: { x: { time: false }, y: { distr: isLog ? 3 : 1 } },
    axes: [
      { ...axis, incrs: wholeSteps, size: 32 },
      {
        ...axis,
        size: 64,
        values: (_plot, ticks) => ticks.map(orBlank),
        grid: {
          ...line,
          filter: (_plot, ticks) => ticks.map((tick) => (!isLog || Number.isInteger(Math.log10(tick)) ? tick : null)),
        },
        ticks: { show: false },
      },
    ],
    series: [
      { label: "superstep", value: pointedAt },
      { label: name, stroke: colour("compute"), width: 2, value: pointedAt },
    ],
    legend: { markers: { show: false } },
  };
}

export class Plots {
  readonly element = element("div", { className: "plots" });
  private readonly plots = new Map<string, { figure: HTMLElement; plot?: uPlot; isLog?: boolean; shown?: string }>();
  private readonly sizes = new ResizeObserver(() => {
    for (const { figure, plot } of this.plots.values()) plot?.setSize({ width: figure.clientWidth, height });
  });

  constructor(signal: AbortSignal) {
    const redraw = (): void => this.plots.forEach(({ plot }) => plot?.redraw(false));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw, { signal });
    signal.addEventListener("abort", () => {
      for (const { plot } of this.plots.values()) plot?.destroy();
      this.sizes.disconnect();
    });
  }

  show(all: readonly Series[]): void {
    for (const { name } of all) {
      if (this.plots.has(name)) continue;
      const figure = element("figure", { role: "img" }, element("figcaption", {}, name));
      this.plots.set(name, { figure });
      this.element.append(figure);
      this.sizes.observe(figure);
    }
    for (const series of all) this.draw(series);
  }

  private draw(series: Series): void {
    const { name, supersteps, values } = series;
    const entry = this.plots.get(name)!;
    const summary = `${name}: ${formatNumber(values[0]!)} at first, and ${formatNumber(values.at(-1)!)} in superstep ${supersteps.at(-1)}`;
    // New data would undo the reader's zoom.
    if (summary === entry.shown) return;
    entry.shown = summary;
    entry.figure.ariaLabel = summary;
    const isLog = wantsLogScale(series);
    if (entry.plot && entry.isLog === isLog) return entry.plot.setData([supersteps, values]);
    entry.plot?.destroy();
    entry.isLog = isLog;
    entry.plot = new uPlot(optionsFor(name, isLog, entry.figure.clientWidth), [supersteps, values], entry.figure);
  }
}
