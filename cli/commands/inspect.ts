// The commands that list what a running cluster holds.
import type { JobFilter } from "../../sdk/client/connection.js";
import type { JobStatus } from "../../sdk/client/job-status.js";
import { withPlace, type LogLine } from "../../sdk/client/log-line.js";
import type { WorkerStatus } from "../../sdk/client/worker-status.js";
import { formatDuration, formatSize } from "../../sdk/quantities.js";
import { toJson } from "../../sdk/values/json.js";
import { counted } from "../../sdk/wording.js";
import { printable } from "../progress-line.js";
import { print, printTable } from "../report.js";
import { withCluster, type RemoteFlags } from "./remote.js";
import { systemClock } from "../../base/clock.js";

export interface JobsFlags extends RemoteFlags {
  state?: JobFilter["states"];
  label?: JobFilter["labels"];
  limit: number;
}

const drainedPollMs = 200;

function jobRow(job: JobStatus): string[] {
  const { jobId, name, state, supersteps, submittedAtMs, endedAtMs = Date.now(), labels = {}, error, reason } = job;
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
    for await (const job of connection.jobs({ states, labels })) if (found.push(job) > limit) break;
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

const forPeople = (line: LogLine): string =>
  printable(
    `${new Date(line.timeMs).toISOString()} ${line.containerId} ${line.level.padEnd(5)} ${withPlace(line, line.message)}`,
  );

export const logs = (jobId: string, flags: RemoteFlags & { follow?: boolean; container?: string }): Promise<void> =>
  withCluster(async (connection) => {
    for await (const line of connection.logs(jobId, { follow: flags.follow, containerId: flags.container })) {
      print(flags.json ? JSON.stringify(line) : forPeople(line));
    }
  });
