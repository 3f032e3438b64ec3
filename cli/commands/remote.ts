// The commands that call a running cluster.
import { systemClock } from "../../base/clock.js";
import { formatDuration, formatSize } from "../../base/quantities.js";
import { counted } from "../../base/wording.js";
import { connect } from "../../client/client.js";
import type { Connection, JobFilter } from "../../client/connection.js";
import type { JobOptions } from "../../client/job-options.js";
import { prepareJob } from "../../client/prepare.js";
import { isFinal, withOrigin, type JobStatus, type LogLine, type WorkerStatus } from "../../client/status.js";
import { toJson } from "../../engine/values/json.js";
import {
  describeExplanation,
  describeOutput,
  follow,
  print,
  printable,
  printEnd,
  printJson,
  printResult,
  printStatus,
  printTable,
  resultOf,
} from "../report.js";

export interface RemoteFlags {
  json?: boolean;
  wait?: boolean;
}

/** A call is repeated for this long, which outlasts the restart of a resource-manager. */
const patienceMs = 12_000;

async function withCluster(use: (connection: Connection) => Promise<void>): Promise<void> {
  const connection = connect({ patienceMs });
  try {
    await use(connection);
  } finally {
    connection.close();
  }
}

async function followToEnd(connection: Connection, jobId: string, { json }: RemoteFlags): Promise<void> {
  const final = await connection.deliver(await follow(connection, jobId));
  await printEnd(final, await resultOf(connection, final), json, describeOutput(final));
}

async function reportSubmitted(connection: Connection, status: JobStatus, flags: RemoteFlags): Promise<void> {
  const local = connection.localOutputs.get(status.jobId);
  if (local && !flags.wait) {
    process.stderr.write(
      `The cluster cannot write to ${local.folder}, so it keeps the output. Once the job has ended, fetch it with \`lockstep download\`.\n`,
    );
  }
  if (flags.wait) process.stderr.write(`Submitted ${status.jobId}. It goes on if this command is stopped.\n`);
  if (status.pageUrl) process.stderr.write(`Follow it at ${status.pageUrl}\n`);
  if (!flags.wait) return flags.json ? printJson(status) : print(status.jobId);
  await followToEnd(connection, status.jobId, flags);
}

export const submit = (job: string, options: JobOptions, flags: RemoteFlags): Promise<void> =>
  withCluster(async (connection) =>
    reportSubmitted(connection, await connection.submit(await prepareJob(job, options), options), flags),
  );

export const resume = (jobId: string, options: JobOptions, flags: RemoteFlags): Promise<void> =>
  withCluster(async (connection) => reportSubmitted(connection, await connection.resume(jobId, options), flags));

export const watch = (jobId: string, flags: RemoteFlags): Promise<void> =>
  withCluster((connection) => followToEnd(connection, jobId, flags));

export const status = (jobId: string, { json }: RemoteFlags): Promise<void> =>
  withCluster(async (connection) => {
    const found = await connection.status(jobId);
    if (json) printJson(found, await resultOf(connection, found));
    else printStatus(found);
  });

export const result = (jobId: string, { json }: RemoteFlags): Promise<void> =>
  withCluster(async (connection) => {
    const found = await connection.status(jobId);
    if (isFinal(found) && found.state !== "SUCCEEDED") return printEnd(found, undefined, false);
    const bytes = await connection.result(jobId);
    if (json) print(bytes);
    else await printResult(found, bytes);
  });

export const explain = (jobId: string, { json }: RemoteFlags): Promise<void> =>
  withCluster(async (connection) => {
    const explanation = await connection.explain(jobId);
    print(json ? JSON.stringify(explanation) : describeExplanation(explanation));
  });

export const download = (
  jobId: string,
  { output, overwrite = false }: { output: string; overwrite?: boolean },
): Promise<void> =>
  withCluster(async (connection) => {
    const copied = await connection.download(jobId, { folder: output, overwrite });
    process.stderr.write(`Copied ${counted(copied.files, "file")} to ${output}.\n`);
  });

export const cancel = (jobId: string, { json }: RemoteFlags): Promise<void> =>
  withCluster(async (connection) => {
    const final = await connection.cancel(jobId);
    if (json) printJson(final);
    else
      print(
        final.state === "CANCELLED" ? `${jobId} is cancelled.` : `${jobId} had ended already: it is ${final.state}.`,
      );
  });

export interface JobsFlags extends RemoteFlags {
  state?: JobFilter["states"];
  label?: JobFilter["labels"];
  limit: number;
}

const drainedPollMs = 200;

function jobRow(job: JobStatus): string[] {
  const {
    jobId,
    name,
    state,
    supersteps,
    submittedAtMs,
    endedAtMs = systemClock.unixMs(),
    labels = {},
    error,
    reason,
  } = job;
  const submitted = `${new Date(submittedAtMs).toISOString().slice(0, 19)}Z`;
  const labelled = Object.entries(labels).map((pair) => pair.join("="));
  const took = formatDuration(Math.max(0, endedAtMs - submittedAtMs));
  return [
    jobId,
    name,
    state,
    String(supersteps),
    submitted,
    took,
    labelled.join(),
    (error ?? reason ?? "").split("\n")[0]!,
  ];
}

export const jobs = ({ state: states, label: labels, limit, json }: JobsFlags): Promise<void> =>
  withCluster(async (connection) => {
    const found: JobStatus[] = [];
    for await (const job of connection.jobs({ states, labels })) {
      found.push(job);
      if (found.length > limit) break;
    }
    const shown = found.slice(0, limit);
    if (json) print(toJson(shown, "jobs"));
    else printTable(["JOB", "NAME", "STATE", "SUPERSTEPS", "SUBMITTED", "TIME", "LABELS", "NOTE"], shown.map(jobRow));
    if (found.length > limit) process.stderr.write(`These are the newest ${limit}. Raise --limit for more.\n`);
  });

function printWorkers(workers: readonly WorkerStatus[]): void {
  printTable(
    ["WORKER", "STATE", "CONTAINERS", "FREE CORES", "FREE MEMORY", "NOTE"],
    workers.map(({ name, state, containers, cores, freeCores, memoryBytes, freeMemoryBytes, reason = "" }) => [
      ...[name, state, String(containers), `${freeCores} of ${cores}`],
      ...[`${formatSize(freeMemoryBytes)} of ${formatSize(memoryBytes)}`, reason],
    ]),
  );
}

export const workers = ({ json }: RemoteFlags): Promise<void> =>
  withCluster(async (connection) => {
    const found = await connection.workers();
    if (json) print(JSON.stringify(found));
    else printWorkers(found);
  });

export const drain = (name: string, { undo = false, wait, json }: RemoteFlags & { undo?: boolean }): Promise<void> =>
  withCluster(async (connection) => {
    let worker = await connection.drain(name, undo);
    if (wait && worker.containers > 0)
      process.stderr.write(`Waiting for ${counted(worker.containers, "container")} to move.\n`);
    while (wait && worker.state === "DRAINING" && worker.containers > 0) {
      await systemClock.sleep(drainedPollMs);
      worker = (await connection.workers()).find((each) => each.name === name) ?? { ...worker, containers: 0 };
    }
    if (json) print(JSON.stringify(worker));
    else printWorkers([worker]);
  });

const describeLogLine = (line: LogLine): string =>
  printable(
    `${new Date(line.timeMs).toISOString()} ${line.containerId} ${line.level.padEnd(5)} ${withOrigin(line, line.message)}`,
  );

export const logs = (jobId: string, flags: RemoteFlags & { follow?: boolean; container?: string }): Promise<void> =>
  withCluster(async (connection) => {
    for await (const line of connection.logs(jobId, { follow: flags.follow, containerId: flags.container })) {
      print(flags.json ? JSON.stringify(line) : describeLogLine(line));
    }
  });
