import { LockstepError } from "../errors.js";
import { toLocation } from "../location.js";
import type { TlsOptions } from "../rpc/credentials.js";
import { credentialsOf, fixedTokens } from "../rpc/token-list.js";
import { Connection, type JobFilter, type LogOptions } from "./connection.js";
import { checkClientTokens, tlsFromEnvironment, tokensFromEnvironment } from "./environment.js";
import type { Explanation } from "./explanation.js";
import type { JobOptions, ResumeOptions } from "./job-options.js";
import type { JobStatus } from "./job-status.js";
import type { LogLine } from "./log-line.js";
import { prepareJob } from "./prepare.js";
import type { WorkerStatus } from "./worker-status.js";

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

export interface WaitOptions {
  /** Stops the call, and leaves the job as it is. */
  signal?: AbortSignal;
}

export function connect(options: ClientOptions): Connection {
  const { address = process.env.LOCKSTEP_ADDRESS, token, tls = tlsFromEnvironment(), patienceMs = 20_000 } = options;
  if (!address)
    throw new LockstepError("invalid", "Set LOCKSTEP_ADDRESS to the cluster's address. `lockstep cluster` prints it.");
  const tokens = token === undefined ? tokensFromEnvironment() : fixedTokens(token);
  checkClientTokens(tokens());
  return new Connection({ address, credentials: credentialsOf(tokens, tls || undefined), patienceMs });
}

/** Calls a cluster. Every failure is a `LockstepError`; a job that fails is a status, not an error. */
export class Client {
  readonly #connection: Connection;

  constructor(options: ClientOptions = {}) {
    this.#connection = connect(options);
  }

  /** `job` is a built-in's name, or the path of a job file: TypeScript, JavaScript or YAML. Resolves once the job is stored. */
  async submit(job: string, options: JobOptions = {}): Promise<JobStatus> {
    return this.#connection.submit(await prepareJob(job, options), options);
  }

  /** Starts a new job from the last commit of a failed or cancelled one. */
  resume(jobId: string, options: ResumeOptions = {}): Promise<JobStatus> {
    return this.#connection.resume(jobId, options);
  }

  status(jobId: string, { signal }: WaitOptions = {}): Promise<JobStatus> {
    return this.#connection.status(jobId, signal);
  }

  /** The job's status now and after each change, ending with its final one. It outlasts a resource-manager's death. */
  watch(jobId: string, { signal }: WaitOptions = {}): AsyncIterable<JobStatus> {
    return this.#connection.watch(jobId, signal);
  }

  /** The job's final status, with its result if it succeeded. By then its `output` holds its files. */
  async wait(jobId: string, options: WaitOptions = {}): Promise<JobStatus & { result?: unknown }> {
    let final!: JobStatus;
    for await (const status of this.watch(jobId, options)) final = status;
    await this.#connection.deliver(final, options.signal);
    return final.state === "SUCCEEDED" ? { ...final, result: await this.result(jobId, options) } : final;
  }

  /** The result of a job that has succeeded, parsed from its JSON. */
  async result(jobId: string, { signal }: WaitOptions = {}): Promise<unknown> {
    return JSON.parse((await this.#connection.result(jobId, signal)).toString());
  }

  /** Resolves with the final status. A job that had ended already keeps its state. */
  cancel(jobId: string, { signal }: WaitOptions = {}): Promise<JobStatus> {
    return this.#connection.cancel(jobId, signal);
  }

  /** Where the job's time has gone so far, and what would shorten it. */
  explain(jobId: string, { signal }: WaitOptions = {}): Promise<Explanation> {
    return this.#connection.explain(jobId, signal);
  }

  /** Copies the output of a job that has succeeded into a folder on this machine, or in S3. */
  async download(jobId: string, folder: string, options: WaitOptions & { overwrite?: boolean } = {}): Promise<void> {
    const { overwrite = false, signal } = options;
    return this.#connection.download(jobId, { folder: toLocation(folder), overwrite }, signal);
  }

  /** What the job has logged and printed, in order of time. */
  logs(jobId: string, options: LogOptions = {}): AsyncIterable<LogLine> {
    return this.#connection.logs(jobId, options);
  }

  /** The jobs that the cluster still keeps, the newest first, without their counters and metrics. */
  jobs(filter: JobFilter = {}): AsyncIterable<JobStatus> {
    return this.#connection.jobs(filter);
  }

  workers({ signal }: WaitOptions = {}): Promise<WorkerStatus[]> {
    return this.#connection.workers(signal);
  }

  close(): void {
    this.#connection.close();
  }
}
