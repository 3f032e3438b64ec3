// The commands that call a running cluster.
import { systemClock } from "../../base/clock.js";
import { LockstepError } from "../../base/errors.js";
import { formatDuration, formatSize } from "../../base/quantities.js";
import { counted } from "../../base/wording.js";
import { connect } from "../../client/client.js";
import type { Connection, JobFilter } from "../../client/connection.js";
import { prepareJob } from "../../client/prepare.js";
import { isFinal, withOrigin, type JobStatus, type TeamStatus, type WorkerStatus } from "../../client/status.js";
import { toJson } from "../../engine/values/json.js";
import { jobOptionsFrom } from "../job-flags.js";
import {
  describeExplanation,
  describeLabels,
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

/** What these commands parse, besides the flags of a job. Each has only its own. */
interface RemoteFlags {
  json?: boolean;
  wait?: boolean;
  output: string;
  overwrite?: boolean;
  follow?: boolean;
  container?: string;
  state?: JobFilter["states"];
  label?: JobFilter["labels"];
  team?: string;
  limit: number;
  undo?: boolean;
}

/** A call is repeated for this long, which outlasts the restart of a resource-manager. */
const patienceMs = 12_000;
const drainedPollMs = 200;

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

function printJobs(jobs: readonly JobStatus[]): void {
  const rows = [
    ["JOB", "NAME", "TEAM", "STATE", "SUPERSTEPS", "SUBMITTED", "TIME", "LABELS", "NOTE"],
    ...jobs.map(jobRow),
  ];
  const hasTeams = jobs.some(({ team }) => team);
  const [headings, ...shown] = rows.map((cells) => (hasTeams ? cells : cells.toSpliced(2, 1)));
  printTable(headings!, shown);
}

function jobRow(job: JobStatus): string[] {
  const submitted = `${new Date(job.submittedAtMs).toISOString().slice(0, 19)}Z`;
  const took = formatDuration(Math.max(0, (job.endedAtMs ?? systemClock.unixMs()) - job.submittedAtMs));
  const note = (job.error ?? job.reason ?? (job.cancelledBy ? `Cancelled by ${job.cancelledBy}.` : "")).split("\n")[0]!;
  return [
    job.jobId,
    job.name,
    job.team ?? "",
    job.state,
    String(job.supersteps),
    submitted,
    took,
    describeLabels(job, ","),
    note,
  ];
}

function printWorkers(workers: readonly WorkerStatus[]): void {
  const rows = workers.map(({ name, state, containers, cores, freeCores, memoryBytes, freeMemoryBytes, reason }) => {
    const memory = `${formatSize(freeMemoryBytes)} of ${formatSize(memoryBytes)}`;
    return [name, state, String(containers), `${freeCores} of ${cores}`, memory, reason ?? ""];
  });
  printTable(["WORKER", "STATE", "CONTAINERS", "FREE CORES", "FREE MEMORY", "NOTE"], rows);
}

function teamRow(team: TeamStatus): string[] {
  const {
    name,
    cores,
    shareCores,
    maxCores = "none",
    usedCores,
    runningJobs,
    pendingJobs,
    maxJobs,
    coreSeconds,
  } = team;
  const share = shareCores < cores ? `${shareCores} of ${cores}` : cores;
  return [name, share, maxCores, usedCores, runningJobs, pendingJobs, maxJobs, Math.round(coreSeconds)].map(String);
}

const commands = {
  async submit(connection, job, flags) {
    const options = jobOptionsFrom(flags);
    await reportSubmitted(connection, await connection.submit(await prepareJob(job, options), options), flags);
  },

  async resume(connection, jobId, flags) {
    await reportSubmitted(connection, await connection.resume(jobId, jobOptionsFrom(flags)), flags);
  },

  watch: followToEnd,

  async status(connection, jobId, { json }) {
    const found = await connection.status(jobId);
    if (json) printJson(found, await resultOf(connection, found));
    else printStatus(found);
  },

  async result(connection, jobId, { json }) {
    const found = await connection.status(jobId);
    if (isFinal(found) && found.state !== "SUCCEEDED") return printEnd(found);
    const bytes = await connection.result(jobId);
    if (json) print(bytes);
    else await printResult(found, bytes);
  },

  async records(connection, jobId) {
    const final = await follow(connection, jobId);
    if (final.state !== "SUCCEEDED") return printEnd(final);
    for await (const { jsonLines } of connection.recordBatches(jobId, false)) {
      const error = await new Promise<NodeJS.ErrnoException | null | undefined>((resolve) =>
        process.stdout.write(jsonLines!, resolve),
      );
      // A reader such as `head` has had enough.
      if (error?.code === "EPIPE") return;
      if (error) throw new LockstepError("unavailable", `The records cannot be written: ${error.message}`);
    }
  },

  async explain(connection, jobId, { json }) {
    const explanation = await connection.explain(jobId);
    print(json ? JSON.stringify(explanation) : describeExplanation(explanation));
  },

  async download(connection, jobId, { output, overwrite = false }) {
    const copied = await connection.download(jobId, { folder: output, overwrite });
    process.stderr.write(`Copied ${counted(copied.files, "file")} to ${output}.\n`);
  },

  async cancel(connection, jobId, { json }) {
    const final = await connection.cancel(jobId);
    if (json) printJson(final);
    else if (final.state === "CANCELLED") print(`${jobId} is cancelled.`);
    else print(`${jobId} had ended already: it is ${final.state}.`);
  },

  async delete(connection, jobId, { json }) {
    await connection.delete(jobId);
    print(json ? JSON.stringify({ jobId }) : `${jobId} is deleted.`);
  },

  async logs(connection, jobId, { follow, container, json }) {
    for await (const line of connection.logs(jobId, { follow, containerId: container })) {
      const prefix = `${new Date(line.timeMs).toISOString()} ${line.containerId} ${line.level.padEnd(5)}`;
      print(json ? JSON.stringify(line) : printable(`${prefix} ${withOrigin(line, line.message)}`));
    }
  },

  async jobs(connection, _, { state: states, label: labels, team, limit, json }) {
    const found: JobStatus[] = [];
    for await (const job of connection.jobs({ states, labels, team })) {
      found.push(job);
      if (found.length > limit) break;
    }
    const shown = found.slice(0, limit);
    if (json) print(toJson(shown, "jobs"));
    else printJobs(shown);
    if (found.length > limit) process.stderr.write(`These are the newest ${limit}. Raise --limit for more.\n`);
  },

  async workers(connection, _, { json }) {
    const found = await connection.workers();
    if (json) print(JSON.stringify(found));
    else printWorkers(found);
  },

  async teams(connection, _, { json }) {
    const { teams, fileError } = await connection.teams();
    if (json) print(JSON.stringify(teams));
    else if (teams.length === 0) print("The cluster has no teams. They are listed in the file of its --teams.");
    else
      printTable(
        ["TEAM", "GUARANTEED", "CEILING", "USED", "RUNNING", "PENDING", "MAX JOBS", "CORE-SECONDS"],
        teams.map(teamRow),
      );
    if (fileError) process.stderr.write(`${printable(`The teams read earlier still hold. ${fileError}`)}\n`);
  },

  async drain(connection, name, { undo = false, wait, json }) {
    let worker = await connection.drain(name, undo);
    if (wait && worker.containers > 0)
      process.stderr.write(`Waiting for ${counted(worker.containers, "container")} to move.\n`);
    while (wait && worker.state === "DRAINING" && worker.containers > 0) {
      await systemClock.sleep(drainedPollMs);
      worker = (await connection.workers()).find((each) => each.name === name) ?? { ...worker, containers: 0 };
    }
    if (json) print(JSON.stringify(worker));
    else printWorkers([worker]);
  },
} satisfies Record<string, (connection: Connection, argument: string, flags: RemoteFlags) => Promise<void>>;

export type RemoteName = keyof typeof commands;

/** `argument` is empty for a command that takes none. */
export async function callCluster(name: RemoteName, argument: string, flags: RemoteFlags): Promise<void> {
  const connection = connect({ patienceMs });
  await commands[name](connection, argument, flags).finally(() => connection.close());
}
