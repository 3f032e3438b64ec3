// What the commands print about a job: its status, its live progress, its end and its explanation.
import { systemClock } from "../base/clock.js";
import { formatDuration, formatSize, formatSizeAtLeast } from "../base/quantities.js";
import { counted, shortened, someOf } from "../base/wording.js";
import type { Connection } from "../client/connection.js";
import {
  hasCommands,
  isFinal,
  type CommandStatus,
  type GroupStatus,
  type Explanation,
  type JobStatus,
  type RowStatus,
  type SpillStatus,
} from "../client/status.js";
import { failuresFile } from "../engine/map/failures.js";
import { toJson } from "../engine/values/json.js";
import { loadBuiltin } from "../library/registry.js";

/** Above this, a result is printed as it is stored. */
const maxIndentedBytes = 64 * 1024;

const formatNumber = (value: number): string =>
  Number.isInteger(value) ? String(value) : String(Number(value.toPrecision(6)));

/** Replaces control characters, so that text from a job cannot move a terminal's cursor. */
export const printable = (text: string): string => text.replace(/[^\P{Cc}\n\t]/gu, "\uFFFD");

export const print = (...pieces: (string | Uint8Array)[]): void => {
  for (const piece of [...pieces, "\n"]) process.stdout.write(piece);
};

/** The result is spliced in as bytes, since it may be too long for a string. */
export function printJson(status: JobStatus, result?: Buffer): void {
  const json = toJson(status, "status");
  if (result) print(json.slice(0, -1), ',"result":', result, "}");
  else print(json);
}

export async function printResult({ builtin }: JobStatus, result: Buffer): Promise<void> {
  if (builtin) return print(printable((await loadBuiltin(builtin)).summarize(JSON.parse(result.toString()))));
  print(result.length > maxIndentedBytes ? result : JSON.stringify(JSON.parse(result.toString()), null, 2));
}

export function printTable(headings: readonly string[], rows: readonly (readonly string[])[]): void {
  const lines = [headings, ...rows];
  const widths = headings.map((_, at) => lines.reduce((widest, cells) => Math.max(widest, cells[at]!.length), 0));
  for (const cells of lines) print(printable(cells.map((cell, at) => cell.padEnd(widths[at]!)).join("  ")).trimEnd());
}

const namedNumbers = (record: Record<string, number>): string[] =>
  Object.entries(record).map(([name, value]) => `${name} ${formatNumber(value)}`);

export const describeLabels = ({ labels = {} }: JobStatus, separator: string): string =>
  Object.entries(labels)
    .map((pair) => pair.join("="))
    .join(separator);

function rowSummary({ total, done, failed, perSecond, leftMs }: RowStatus): string[] {
  return [
    `${done} of ${counted(total, "row")}`,
    ...(failed > 0 ? [`${failed} failed`] : []),
    ...(perSecond ? [`${formatNumber(Number(perSecond.toPrecision(3)))}/s`, `${formatDuration(leftMs!)} left`] : []),
  ];
}

/** Where a job's files are, or how to fetch them. */
export function describeOutput(status: JobStatus): string | undefined {
  const { jobId, state, output } = status;
  const fetch = `lockstep download ${jobId} --output DIR`;
  if (output) {
    const files = counted(output.files, "file");
    return output.folder ? `${files} in ${output.folder}` : `${files}, kept with the job. To fetch: ${fetch}`;
  }
  const mayHaveLeftFiles = hasCommands(status) && isFinal(status) && state !== "SUCCEEDED";
  return mayHaveLeftFiles ? `Any files that its instances made are kept with the job. To fetch: ${fetch}` : undefined;
}

const describeSpill = ({ spilledBytes, neededMemoryBytes }: SpillStatus): string =>
  `${formatSize(spilledBytes)} to disk. --memory ${formatSizeAtLeast(neededMemoryBytes)} would keep it all in memory.`;

const shownParamsLength = 400;

function requestRows({
  params = {},
  inputs = [],
  files = {},
  tables = {},
  partitionBy,
  after = [],
  interceptors = [],
}: JobStatus): Record<string, string | undefined> {
  const named = (paths: Record<string, string | string[]>): string =>
    someOf(Object.entries(paths).map(([name, path]) => `${name}=${String(path)}`));
  return {
    params: Object.keys(params).length > 0 ? shortened(JSON.stringify(params), shownParamsLength) : "",
    inputs: someOf(inputs),
    key: partitionBy,
    tables: named(tables),
    files: named(files),
    after: someOf(after),
    interceptors: interceptors
      .map(({ file, params }) => `${file} ${shortened(JSON.stringify(params), shownParamsLength)}`)
      .join("\n"),
  };
}

const describeEarlyEnd = ({ endedEarly }: JobStatus): string | undefined =>
  endedEarly && `by ${endedEarly.interceptor}: ${endedEarly.reason}`;

export function printStatus(status: JobStatus): void {
  const { jobId, name, state, supersteps, epochs, partitions, seed, traceId, pageUrl, reason, error } = status;
  const containers = status.containers?.map(
    (each) =>
      `${each.containerId} on ${each.worker}, pid ${each.pid}` +
      (hasCommands(status) ? "" : `: ${each.partitions || "starting"}${each.isMaster ? ", master" : ""}`),
  );
  const progress = status.rows
    ? { progress: rowSummary(status.rows).join(", ") }
    : { supersteps, uncommitted: status.uncommittedSupersteps };
  const rows = {
    ...{
      job: jobId,
      name,
      team: status.team,
      state,
      "cancelled by": status.cancelledBy,
      "ended early": describeEarlyEnd(status),
      reason,
      error,
      "error code": status.errorCode,
    },
    ...requestRows(status),
    output: describeOutput(status) ?? status.outputFolder,
    ...(hasCommands(status) ? commandRows(status) : { ...progress, epochs, partitions, seed }),
    ...{
      spilled: status.spill && describeSpill(status.spill),
      counters: namedNumbers(status.counters).join(", "),
      metrics: namedNumbers(status.metrics).join(", "),
      warnings: status.warnings?.join("\n"),
    },
    ...{ containers: containers?.join("\n"), labels: describeLabels(status, ", "), trace: traceId, page: pageUrl },
  };
  for (const [label, value = ""] of Object.entries(rows)) {
    if (value !== "") print(label.padEnd(13), printable(String(value)).replaceAll("\n", `\n${" ".repeat(13)}`));
  }
}

/** Shows a job's progress until it ends, and returns its final status. */
export async function follow(connection: Connection, jobId: string, progress = new ProgressLine()): Promise<JobStatus> {
  let latest!: JobStatus;
  try {
    for await (latest of connection.watch(jobId)) if (!isFinal(latest)) progress.show(latest);
  } finally {
    progress.close();
  }
  return latest;
}

export const resultOf = async (connection: Connection, { state, jobId }: JobStatus): Promise<Buffer | undefined> =>
  state === "SUCCEEDED" ? connection.result(jobId) : undefined;

/** Prints how a job ended, and sets the exit status. */
export async function printEnd(status: JobStatus, result?: Buffer, json = false, output?: string): Promise<void> {
  const { jobId, state, supersteps, epochs, counters, warnings = [], error } = status;
  const work = status.rows ? rowSummary(status.rows).join(", ") : counted(supersteps, "superstep");
  const after = work + (epochs > 1 ? ` in ${epochs} epochs` : "");
  const verdict =
    { SUCCEEDED: "succeeded", FAILED: "failed" }[state as string] ??
    `was cancelled${status.cancelledBy ? ` by ${status.cancelledBy}` : ""}`;
  const extent = hasCommands(status) ? `with ${commandSummary(status).join(", ")}` : `after ${after}`;
  const lines = [`${jobId} ${verdict} ${extent}.`];
  if (status.endedEarly) lines.push(`Ended early ${describeEarlyEnd(status)}`);
  lines.push(...warnings.map((warning) => `Warning: ${warning}`));
  if (Object.keys(counters).length > 0) lines.push(`Counters: ${namedNumbers(counters).join(", ")}`);
  if (status.spill) lines.push(`Spilled: ${describeSpill(status.spill)}`);
  if (error) lines.push(error);
  if (output) lines.push(`Output: ${output}`);
  if (output && status.rows?.failed) lines.push(`Its ${failuresFile} has each row that failed, with the cause.`);
  process.stderr.write(`${printable(lines.join("\n"))}\n`);
  if (json) printJson(status, result);
  else if (result) await printResult(status, result);
  process.exitCode = state === "SUCCEEDED" ? 0 : 1;
}

function commandSummary({ instances, failures, toleratedFailures }: CommandStatus): string[] {
  return [
    `${instances.finished} of ${counted(instances.requested, "instance")} finished`,
    counted(failures, "failure") + (toleratedFailures > 0 ? ` (${toleratedFailures} tolerated)` : ""),
    ...(instances.restarts > 0 ? [counted(instances.restarts, "restart")] : []),
  ];
}

function describeGroup({ name, finished, requested, failures, restarts, lostMs }: GroupStatus): string {
  const setback = restarts > 0 ? `, ${counted(restarts, "restart")}, ${formatDuration(lostMs)} lost` : "";
  return `${name}: ${finished} of ${requested} finished, ${counted(failures, "failure")}${setback}`;
}

/** The rows that `lockstep status` prints for a job of command groups. */
function commandRows({ instances, failures, toleratedFailures, groups }: CommandStatus): Record<string, string> {
  return {
    finished: `${instances.finished} of ${instances.requested}`,
    failures: `${failures} (${toleratedFailures} tolerated)`,
    restarts: String(instances.restarts),
    groups: groups.map(describeGroup).join("\n"),
  };
}

const barWidth = 30;

/** An explanation as people read it. Phases under a two-hundredth of the time are left out. */
export function describeExplanation({ totalMs, phasesMs, verdict, findings, notes }: Explanation): string {
  const rows = Object.entries(phasesMs)
    .filter(([, ms]) => ms >= totalMs / 200 && ms > 0)
    .map(([phase, ms]) => {
      const share = `${Math.round((100 * ms) / totalMs)}%`;
      const bar = "#".repeat(Math.round((barWidth * ms) / totalMs));
      return `  ${phase.padEnd(10)} ${formatDuration(ms).padStart(8)} ${share.padStart(4)}  ${bar}`.trimEnd();
    });
  const found = findings.map(({ title, evidence, advice }, at) => `${at + 1}. ${title}\n   ${evidence}\n   ${advice}`);
  return printable([verdict, rows.join("\n"), ...found, ...notes].filter(Boolean).join("\n\n"));
}

/** Into a file or a pipe, a line is added this often. */
const plainIntervalMs = 2_000;
const rateWindowMs = 2_000;

/** A job's live progress on standard error: one line that is rewritten on a terminal, and a line now and then elsewhere. */
export class ProgressLine {
  private readonly samples: { atMs: number; supersteps: number }[] = [];
  private line = "";
  private printed = { atMs: systemClock.now(), line: "" };
  private cancelTimer: (() => void) | undefined;

  show(status: JobStatus): void {
    const { state, supersteps, uncommittedSupersteps = 0, metrics, reason, epochs } = status;
    const rate = this.rate(supersteps + uncommittedSupersteps);
    const inSupersteps = [
      `superstep ${supersteps + uncommittedSupersteps}`,
      ...(uncommittedSupersteps > 0 ? [`${supersteps} committed`] : []),
      ...(rate > 0 ? [`${formatNumber(Number(rate.toPrecision(3)))}/s`] : []),
    ];
    const running = status.rows ? rowSummary(status.rows) : inSupersteps;
    const parts = [
      ...(state === "PENDING" ? ["pending"] : hasCommands(status) ? commandSummary(status) : running),
      ...(epochs > 1 && !hasCommands(status) ? [`epoch ${epochs}`] : []),
      ...namedNumbers(metrics).slice(0, 6),
      ...(reason ? [reason] : []),
    ];
    this.line = printable(parts.join("  ")).replace(/\s/g, " ");
    const untilDueMs = this.printed.atMs + plainIntervalMs - systemClock.now();
    if (process.stderr.isTTY) this.redraw("");
    else this.cancelTimer ??= systemClock.after(untilDueMs, () => this.printPlain());
  }

  /** Prints a message above the line. */
  note(message: string): void {
    if (process.stderr.isTTY) this.redraw(`${message}\n`);
    else process.stderr.write(`${message}\n`);
  }

  close(): void {
    this.cancelTimer?.();
    this.line = "";
    if (process.stderr.isTTY) this.redraw("");
  }

  private redraw(above: string): void {
    process.stderr.write(`\r\x1b[K${above}${this.line.slice(0, (process.stderr.columns || 80) - 1)}`);
  }

  private printPlain(): void {
    this.cancelTimer = undefined;
    if (this.line !== this.printed.line) process.stderr.write(`${this.line}\n`);
    this.printed = { atMs: systemClock.now(), line: this.line };
  }

  private rate(supersteps: number): number {
    const { samples } = this;
    const atMs = systemClock.now();
    if (supersteps > 0 && supersteps !== samples.at(-1)?.supersteps) samples.push({ atMs, supersteps });
    while (samples.length > 2 && atMs - samples[1]!.atMs > rateWindowMs) samples.shift();
    return samples.length < 2 ? 0 : (1000 * (supersteps - samples[0]!.supersteps)) / (atMs - samples[0]!.atMs);
  }
}
