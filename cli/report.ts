import { loadBuiltin } from "../sdk/builtins/registry.js";
import type { Connection } from "../sdk/client/connection.js";
import { hasCommands, isFinal, type JobStatus } from "../sdk/client/job-status.js";
import { toJson } from "../sdk/values/json.js";
import { counted } from "../sdk/wording.js";
import { commandRows, commandSummary } from "./command-report.js";
import { formatNumber, printable, ProgressLine } from "./progress-line.js";

/** Above this, a result is printed as it is stored. */
const maxIndentedBytes = 64 * 1024;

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

const numbers = (record: Record<string, number>): string =>
  Object.entries(record)
    .map(([name, value]) => `${name} ${formatNumber(value)}`)
    .join(", ");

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

export function printStatus(status: JobStatus): void {
  const { jobId, name, state, supersteps, epochs, partitions, seed, traceId, reason, error } = status;
  const containers = status.containers?.map(
    (each) =>
      `${each.containerId} on ${each.worker}, pid ${each.pid}` +
      (hasCommands(status) ? "" : `: ${each.partitions || "starting"}${each.isMaster ? ", master" : ""}`),
  );
  const labels = Object.entries(status.labels ?? {}).map((pair) => pair.join("="));
  const rows = {
    ...{ job: jobId, name, state, reason, error, output: describeOutput(status) },
    ...(hasCommands(status)
      ? commandRows(status)
      : { supersteps, uncommitted: status.uncommittedSupersteps, epochs, partitions, seed }),
    ...{ counters: numbers(status.counters), metrics: numbers(status.metrics), warnings: status.warnings?.join("\n") },
    ...{ containers: containers?.join("\n"), labels: labels.join(", "), trace: traceId, page: status.pageUrl },
  };
  for (const [label, value = ""] of Object.entries(rows)) {
    if (value !== "") print(label.padEnd(12), printable(String(value)).replaceAll("\n", `\n${" ".repeat(12)}`));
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
export async function printEnd(
  status: JobStatus,
  result: Buffer | undefined,
  json: boolean | undefined,
  output?: string,
): Promise<void> {
  const { jobId, state, supersteps, epochs, counters, warnings = [], error } = status;
  const after = counted(supersteps, "superstep") + (epochs > 1 ? ` in ${epochs} epochs` : "");
  const verdict = { SUCCEEDED: "succeeded", FAILED: "failed" }[state as string] ?? "was cancelled";
  const extent = hasCommands(status) ? `with ${commandSummary(status).join(", ")}` : `after ${after}`;
  const lines = [`${jobId} ${verdict} ${extent}.`, ...warnings.map((warning) => `Warning: ${warning}`)];
  if (Object.keys(counters).length > 0) lines.push(`Counters: ${numbers(counters)}`);
  if (error) lines.push(error);
  if (output) lines.push(`Output: ${output}`);
  process.stderr.write(`${printable(lines.join("\n"))}\n`);
  if (json) printJson(status, result);
  else if (result) await printResult(status, result);
  process.exitCode = state === "SUCCEEDED" ? 0 : 1;
}
