// `lockstep run`: runs one job on a private cluster. It removes that cluster at the end, so it first copies out the
// files that the cluster has kept.
import { mkdir, rm } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { LockstepError, messageOf } from "../../base/errors.js";
import { connect } from "../../client/client.js";
import type { Connection } from "../../client/connection.js";
import type { PreparedJob } from "../../client/job-options.js";
import { prepareJob } from "../../client/prepare.js";
import { hasCommands, withOrigin, type JobStatus, type LogLine } from "../../client/status.js";
import { createLogger } from "../../cluster/telemetry/logging.js";
import { hiddenPrefix } from "../../io/output/listing.js";
import { inputReaching } from "../../io/output/overlap.js";
import { jobOptionsFrom } from "../job-flags.js";
import { startPrivateCluster } from "../private-cluster.js";
import { describeExplanation, describeOutput, follow, printEnd, ProgressLine, resultOf } from "../report.js";
import { stopSignal } from "../stop-signals.js";

export interface RunFlags {
  json?: boolean;
  explain?: boolean;
  redis?: string;
  lease: number;
  logLevel?: string;
}

interface LogEntry extends Pick<LogLine, "level" | "partition" | "superstep"> {
  msg: string;
  source?: string;
  epoch?: number;
  instance?: string;
}

/** Shows what the job logs, its recoveries and the services' errors. */
function showLogEntry(progress: ProgressLine, entry: LogEntry): void {
  const { level, msg, source, epoch, instance } = entry;
  if (source === "job") progress.note(instance ? `[${instance}] ${msg}` : withOrigin(entry, msg));
  else if (level === "error" || epoch !== undefined || (level === "warn" && instance !== undefined)) progress.note(msg);
}

/** What the same command would read again. A job file with `files: [.]` sends its whole folder. */
function inputsOf(job: string, { spec }: PreparedJob): string[] {
  const sendsFolder = spec.commands?.groups?.some(({ files }) => files?.some(({ name }) => name === "."));
  return sendsFolder ? [dirname(resolve(job))] : (spec.inputs ?? []);
}

export async function run(job: string, flags: RunFlags): Promise<void> {
  const { json, explain, redis, lease, logLevel } = flags;
  const options = jobOptionsFrom(flags);
  const prepared = await prepareJob(job, options);
  const stopped = stopSignal();
  const progress = new ProgressLine();
  const write = (line: string): void =>
    logLevel ? progress.note(line.trimEnd()) : showLogEntry(progress, JSON.parse(line) as LogEntry);
  const cluster = await startPrivateCluster({
    job: options,
    groups: prepared.spec.commands?.groups,
    redis,
    leaseMs: lease,
    packageFolders: [dirname(resolve(job)), process.cwd()],
    loggerFor: (service) => createLogger(service, logLevel ?? "info", { write }),
  });
  const connection = connect({ ...cluster, tls: false });
  try {
    const { jobId } = await connection.submit(prepared, options, true);
    stopped.then(() => connection.cancel(jobId)).catch(() => undefined);
    const ended = await follow(connection, jobId, progress);
    const result = await resultOf(connection, ended);
    const final = await saveKeptOutput(connection, ended, inputsOf(job, prepared)).catch(async (error: unknown) => {
      // The result at least is not lost with files that fit nowhere.
      await printEnd(ended, result, json);
      throw error;
    });
    await printEnd(final, result, json, final.output && describeOutput(final));
    if (explain) process.stderr.write(`\n${describeExplanation(await connection.explain(jobId))}\n`);
  } finally {
    connection.close();
    await cluster.stop();
  }
}

/** Makes NAME-output, or NAME-output-2 and so on. If the job would read it as input next time, it is hidden. */
async function makeNewFolder(parent: string, name: string, inputs: readonly string[], mode: number): Promise<string> {
  const safeName = name.replace(/[^\p{L}\p{N}_]+/gu, "-").replace(/^-|-$/g, "");
  const stem = `${safeName.slice(0, 48) || "job"}-output`;
  for (let number = 1; ; number++) {
    const visible = number === 1 ? stem : `${stem}-${number}`;
    const isReached = (await inputReaching(join(parent, visible), inputs)) !== undefined;
    const folder = join(parent, isReached ? hiddenPrefix + visible : visible);
    try {
      await mkdir(folder, { mode });
      return folder;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
  }
}

async function hasKeptFiles(connection: Connection, final: JobStatus): Promise<boolean> {
  if (final.state === "SUCCEEDED") return final.output !== undefined && final.output.folder === undefined;
  return hasCommands(final) && (await connection.listOutput(final.jobId)).files.length > 0;
}

/** Copies the files that the cluster has kept, if any, into a new folder. Returns the status with that folder in it. */
async function saveKeptOutput(connection: Connection, final: JobStatus, inputs: readonly string[]): Promise<JobStatus> {
  if (!(await hasKeptFiles(connection, final))) return final;
  for (const parent of new Set([process.cwd(), tmpdir(), homedir()])) {
    let folder: string | undefined;
    try {
      // The user has not chosen the other places, and may share them.
      folder = await makeNewFolder(parent, final.name, inputs, parent === process.cwd() ? 0o777 : 0o700);
      return { ...final, output: await connection.download(final.jobId, { folder, overwrite: false }) };
    } catch (error) {
      process.stderr.write(`The output cannot be left in ${parent}: ${messageOf(error)}\n`);
      if (folder) await rm(folder, { recursive: true, force: true }).catch(() => undefined);
    }
  }
  throw new LockstepError("unavailable", "The job's output fits nowhere. Run it again with --output on another disk.");
}
