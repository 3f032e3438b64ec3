import { hasCommands, type JobStatus } from "../sdk/client/job-status.js";
import { commandSummary } from "./command-report.js";

/** Into a file or a pipe, a line is added this often. */
const plainEveryMs = 2_000;
const rateWindowMs = 2_000;

export const formatNumber = (value: number): string =>
  Number.isInteger(value) ? String(value) : String(Number(value.toPrecision(6)));

/** Users' names must not move a terminal's cursor. */
export const printable = (text: string): string => text.replace(/[^\P{Cc}\n\t]/gu, "\uFFFD");

/** A job's live progress on standard error: one line that is rewritten on a terminal, and a line now and then elsewhere. */
export class ProgressLine {
  private readonly samples: { atMs: number; supersteps: number }[] = [];
  private line = "";
  private printed = { atMs: performance.now(), line: "" };
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly stream: Pick<NodeJS.WriteStream, "write" | "isTTY" | "columns"> = process.stderr) {}

  show(status: JobStatus): void {
    const { state, supersteps, uncommittedSupersteps = 0, metrics, reason, epochs } = status;
    const rate = this.rate(supersteps + uncommittedSupersteps);
    const running = [
      `superstep ${supersteps + uncommittedSupersteps}`,
      ...(uncommittedSupersteps > 0 ? [`${supersteps} committed`] : []),
      ...(rate > 0 ? [`${formatNumber(Number(rate.toPrecision(3)))}/s`] : []),
    ];
    const parts = [
      ...(state === "PENDING" ? ["pending"] : hasCommands(status) ? commandSummary(status) : running),
      ...(epochs > 1 && !hasCommands(status) ? [`epoch ${epochs}`] : []),
      ...Object.entries(metrics)
        .slice(0, 6)
        .map(([name, value]) => `${name} ${formatNumber(value)}`),
      ...(reason ? [reason] : []),
    ];
    this.line = printable(parts.join("  ")).replace(/\s/g, " ");
    if (this.stream.isTTY) this.redraw("");
    else this.timer ??= setTimeout(() => this.printPlain(), this.printed.atMs + plainEveryMs - performance.now());
  }

  /** Prints a message above the line. */
  note(message: string): void {
    if (this.stream.isTTY) this.redraw(`${message}\n`);
    else this.stream.write(`${message}\n`);
  }

  close(): void {
    clearTimeout(this.timer);
    this.line = "";
    if (this.stream.isTTY) this.redraw("");
  }

  private redraw(above: string): void {
    this.stream.write(`\r\x1b[K${above}${this.line.slice(0, (this.stream.columns || 80) - 1)}`);
  }

  private printPlain(): void {
    this.timer = undefined;
    if (this.line !== this.printed.line) this.stream.write(`${this.line}\n`);
    this.printed = { atMs: performance.now(), line: this.line };
  }

  private rate(supersteps: number): number {
    const { samples } = this;
    const atMs = performance.now();
    if (supersteps > 0 && supersteps !== samples.at(-1)?.supersteps) samples.push({ atMs, supersteps });
    while (samples.length > 2 && atMs - samples[1]!.atMs > rateWindowMs) samples.shift();
    return samples.length < 2 ? 0 : (1000 * (supersteps - samples[0]!.supersteps)) / (atMs - samples[0]!.atMs);
  }
}
