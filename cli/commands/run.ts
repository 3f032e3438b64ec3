import { dirname, resolve } from "node:path";
import type { DestinationStream } from "pino";
import { connect } from "../../sdk/client/client.js";
import type { JobOptions } from "../../sdk/client/job-options.js";
import { withPlace } from "../../sdk/client/log-line.js";
import { prepareJob, type PreparedJob } from "../../sdk/client/prepare.js";
import { createLogger } from "../../services/common/logging.js";
import { describeExplanation } from "../explanation-report.js";
import { startPrivateCluster } from "../private-cluster.js";
import { ProgressLine } from "../progress-line.js";
import { describeOutput, follow, printEnd, resultOf } from "../report.js";
import { saveKeptOutput } from "../run-output.js";
import { stopSignal } from "../stop-signals.js";

export interface RunFlags {
  json?: boolean;
  explain?: boolean;
  redis?: string;
  lease: number;
  logLevel?: string;
}

interface LogEntry {
  level: string;
  msg: string;
  source?: string;
  epoch?: number;
  instance?: string;
  partition?: number;
  superstep?: number;
}

/** Shows what the job logs, its recoveries and the services' errors. */
function forPeople(progress: ProgressLine): DestinationStream {
  return {
    write(line) {
      const { level, msg, source, epoch, instance, partition, superstep } = JSON.parse(line) as LogEntry;
      if (source === "job") progress.note(instance ? `[${instance}] ${msg}` : withPlace({ partition, superstep }, msg));
      else if (level === "error" || epoch !== undefined || (level === "warn" && instance !== undefined))
        progress.note(msg);
    },
  };
}

/** What the same command would read again. A job file with `files: [.]` sends its whole folder. */
function inputsOf(job: string, { spec }: PreparedJob): string[] {
  const sendsFolder = spec.commands?.groups?.some(({ files }) => files?.some(({ name }) => name === "."));
  return sendsFolder ? [dirname(resolve(job))] : (spec.inputs ?? []);
}

export async function run(job: string, options: JobOptions, flags: RunFlags): Promise<void> {
  const { json, explain, redis, lease, logLevel } = flags;
  const prepared = await prepareJob(job, options);
  const stopped = stopSignal();
  const progress = new ProgressLine();
  const destination = logLevel ? { write: (line: string) => progress.note(line.trimEnd()) } : forPeople(progress);
  const cluster = await startPrivateCluster({
    job: options,
    groups: prepared.spec.commands?.groups,
    redis,
    leaseMs: lease,
    packageFolders: [dirname(resolve(job)), process.cwd()],
    loggerFor: (service) => createLogger(service, logLevel ?? "info", destination),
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
