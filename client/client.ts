// The public `Client`. It checks its arguments, and leaves the calls to a `Connection`, which the command line uses
// too.
import { LockstepError } from "../base/errors.js";
import { credentialsOf, fixedTokens, readTlsFiles, tokensFrom, type TlsOptions } from "../cluster/credentials.js";
import { toLocation } from "../io/storage/location.js";
import * as check from "./check-arguments.js";
import { Connection, type JobFilter, type LogOptions } from "./connection.js";
import type { JobOptions, ResumeOptions } from "./job-options.js";
import { prepareJob } from "./prepare.js";
import {
  stateNames,
  type Explanation,
  type JobStatus,
  type LogLine,
  type TeamStatus,
  type WorkerStatus,
} from "./status.js";

function checkClientTokens(tokens: readonly string[]): void {
  if (!tokens[0]) {
    throw new LockstepError("invalid", "Set LOCKSTEP_TOKEN to the cluster's token. `lockstep cluster` prints it.");
  }
  if (!/^[!-~]+$/.test(tokens[0])) throw new LockstepError("invalid", "A token is made of visible ASCII characters.");
}

/** TLS is on once any of its variables is set. */
function tlsFromEnvironment({ env } = process): TlsOptions | undefined {
  const paths = { ca: env.LOCKSTEP_TLS_CA, cert: env.LOCKSTEP_TLS_CERT, key: env.LOCKSTEP_TLS_KEY };
  const serverName = env.LOCKSTEP_TLS_SERVER_NAME || undefined;
  if (![...Object.values(paths), serverName].some(Boolean)) return undefined;
  return { ...readTlsFiles(paths, (part) => `LOCKSTEP_TLS_${part.toUpperCase()}`), serverName };
}

export interface ClientOptions {
  /** The resource-manager's `host:port`, or several with commas between them. @default LOCKSTEP_ADDRESS */
  address?: string;
  /** @default LOCKSTEP_TOKEN, or what the file LOCKSTEP_TOKEN_FILE holds at the time of each call */
  token?: string;
  /** `{}` trusts the authorities that Node does, and `false` is plain text. @default from LOCKSTEP_TLS_*, or else false */
  tls?: TlsOptions | false;
  /** For how long a call is repeated while no resource-manager answers. @default 20000 */
  patienceMs?: number;
}

export interface CallOptions {
  /** Stops the call, and leaves the job as it is. */
  signal?: AbortSignal;
}

export function connect(options: ClientOptions): Connection {
  const { address = process.env.LOCKSTEP_ADDRESS, token, tls = tlsFromEnvironment(), patienceMs = 20_000 } = options;
  if (!address)
    throw new LockstepError("invalid", "Set LOCKSTEP_ADDRESS to the cluster's address. `lockstep cluster` prints it.");
  const tokens = token === undefined ? tokensFrom("LOCKSTEP_TOKEN", checkClientTokens) : fixedTokens(token);
  checkClientTokens(tokens());
  return new Connection(address, credentialsOf(tokens, tls || undefined), patienceMs);
}

/** Checks a method's options, which are `signal` and those that `more` has checks for. Returns the signal. */
function checkCall(
  method: string,
  options: CallOptions,
  more: Record<string, check.Check> = {},
): AbortSignal | undefined {
  check.checkOptions(`${method}()`, options, { ...more, signal: check.signal });
  return options.signal;
}

/** As `checkCall`, for a method that takes a job's id. */
function checkJobCall(
  method: string,
  jobId: string,
  options: CallOptions,
  more?: Record<string, check.Check>,
): AbortSignal | undefined {
  check.text(jobId, `The job's id for ${method}()`);
  return checkCall(method, options, more);
}

/** Calls a cluster. Every failure is a `LockstepError`; a job that fails is a status, not an error. */
export class Client {
  readonly #connection: Connection;

  constructor(options: ClientOptions = {}) {
    const checks = { address: check.text, token: check.text, tls: check.tls, patienceMs: check.duration };
    check.checkOptions("Client", options, checks satisfies check.Checks<ClientOptions>);
    this.#connection = connect(options);
  }

  /** `job` is a built-in's name, or the path of a job file: TypeScript, JavaScript or YAML. Resolves once the job is stored. */
  async submit(job: string, options: JobOptions = {}): Promise<JobStatus> {
    check.filledText(job, "The job for submit()");
    checkCall("submit", options, check.jobChecks);
    return this.#connection.submit(await prepareJob(job, options), options);
  }

  /** Starts a new job from the last commit of a failed or cancelled one. */
  async resume(jobId: string, options: ResumeOptions = {}): Promise<JobStatus> {
    checkJobCall("resume", jobId, options, check.resumeChecks);
    return this.#connection.resume(jobId, options);
  }

  async status(jobId: string, options: CallOptions = {}): Promise<JobStatus> {
    return this.#connection.status(jobId, checkJobCall("status", jobId, options));
  }

  /** The job's status now and after each change, ending with its final one. It outlasts a resource-manager's death. */
  watch(jobId: string, options: CallOptions = {}): AsyncIterable<JobStatus> {
    return this.#connection.watch(jobId, checkJobCall("watch", jobId, options));
  }

  /**
   * As `watch`, for many jobs on one stream. Each job's final status comes exactly once, whatever connection is lost. The
   * statuses lack the jobs' requests and `metricHistory`.
   */
  watchMany(jobIds: readonly string[], options: CallOptions = {}): AsyncIterable<JobStatus> {
    check.listOf(check.text)(jobIds, "The jobs' ids for watchMany()");
    return this.#connection.watchMany(jobIds, checkCall("watchMany", options));
  }

  /** The job's final status, with its result if it succeeded. By then its `output` folder holds its files. */
  async wait(jobId: string, options: CallOptions = {}): Promise<JobStatus & { result?: unknown }> {
    const signal = checkJobCall("wait", jobId, options);
    let final!: JobStatus;
    for await (const status of this.watch(jobId, options)) final = status;
    final = await this.#connection.deliver(final, signal);
    return final.state === "SUCCEEDED" ? { ...final, result: await this.result(jobId, options) } : final;
  }

  /** The result of a job that has succeeded, parsed from its JSON. */
  async result(jobId: string, options: CallOptions = {}): Promise<unknown> {
    return JSON.parse((await this.#connection.result(jobId, checkJobCall("result", jobId, options))).toString());
  }

  /**
   * The records that a job has written, in order, with the values that `partition.rows()` would give. It waits for the
   * job's end, and throws with the cause unless the job has succeeded. `Row` is the caller's word, and is not checked.
   */
  records<Row = Record<string, unknown>>(jobId: string, options: CallOptions = {}): AsyncIterable<Row> {
    return this.#connection.records(jobId, checkJobCall("records", jobId, options)) as AsyncIterable<Row>;
  }

  /** Resolves with the final status. A job that had ended already keeps its state. */
  async cancel(jobId: string, options: CallOptions = {}): Promise<JobStatus> {
    return this.#connection.cancel(jobId, checkJobCall("cancel", jobId, options));
  }

  /** Removes a job that has ended, with all that the cluster stores for it. Its `output` folder stays. */
  async delete(jobId: string, options: CallOptions = {}): Promise<void> {
    await this.#connection.delete(jobId, checkJobCall("delete", jobId, options));
  }

  /** Where the job's time has gone so far, and what would shorten it. */
  async explain(jobId: string, options: CallOptions = {}): Promise<Explanation> {
    return this.#connection.explain(jobId, checkJobCall("explain", jobId, options));
  }

  /**
   * Copies the output of a job that has succeeded into a folder on this machine, or in S3. A job of command groups has
   * an output however it has ended.
   */
  async download(jobId: string, folder: string, options: CallOptions & { overwrite?: boolean } = {}): Promise<void> {
    checkJobCall("download", jobId, options, { overwrite: check.flag });
    check.filledText(folder, "The folder for download()");
    const { overwrite = false, signal } = options;
    await this.#connection.download(jobId, { folder: toLocation(folder), overwrite }, signal);
  }

  /** What the job has logged and printed, in order of time. */
  logs(jobId: string, options: LogOptions = {}): AsyncIterable<LogLine> {
    checkJobCall("logs", jobId, options, { follow: check.flag, containerId: check.text });
    return this.#connection.logs(jobId, options);
  }

  /** The jobs that the cluster still keeps, the newest first, without their requests, counters and metrics. */
  jobs(filter: JobFilter = {}): AsyncIterable<JobStatus> {
    checkCall("jobs", filter, {
      states: check.listOf(check.oneOf(stateNames)),
      labels: check.recordOf(check.text),
      team: check.filledText,
    });
    return this.#connection.jobs(filter);
  }

  async workers(options: CallOptions = {}): Promise<WorkerStatus[]> {
    return this.#connection.workers(checkCall("workers", options));
  }

  /** The teams, by name. A team sees only itself, and a cluster without teams has none. */
  async teams(options: CallOptions = {}): Promise<TeamStatus[]> {
    return (await this.#connection.teams(checkCall("teams", options))).teams;
  }

  /** Has a worker's containers moved elsewhere, and grants it no more until this is undone or it restarts. */
  async drain(worker: string, options: CallOptions & { undo?: boolean } = {}): Promise<WorkerStatus> {
    check.text(worker, "The worker for drain()");
    checkCall("drain", options, { undo: check.flag });
    return this.#connection.drain(worker, options.undo ?? false, options.signal);
  }

  close(): void {
    this.#connection.close();
  }
}
