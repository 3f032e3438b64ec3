// A container's process as its worker sees it: the variables that it starts with, what it prints, and how it ends.
import { LockstepError } from "../../base/errors.js";
import { formatSize } from "../../base/quantities.js";
import type { Credentials } from "../../cluster/credentials.js";
import type { FailureCode } from "../../cluster/failure-table.js";
import { regionalVariables, whyTooLargeToStart, type RegionalSettings } from "../../cluster/job-environment.js";
import { entriesOf, toNamed } from "../../cluster/records.js";
import type { Assignment, ContainerMessage, LogLine, WorkerMessage } from "../../container/assignment.js";
import { noSecrets, redactor } from "../../container/redaction.js";
import type { Failure, JobSpec } from "../../proto/generated/index.js";
import { LogLineReader } from "./logs.js";
import { describeExit, type Machine, type ProcessExit, type ProcessHandle, type Program } from "./machine.js";

/** A container inherits no other variable, since the worker's environment holds the cluster's secrets. */
const inherited = /^(PATH|HOME|USER|TMPDIR|LD_LIBRARY_PATH|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR))$/;

type EnvSpec = Pick<JobSpec, "env" | "secrets"> & RegionalSettings;

/** The variables of a process that belongs to no job. It has the worker's time zone and locale. */
export function baseEnv({ env, regionalSettings }: Machine, regional = regionalSettings): NodeJS.ProcessEnv {
  const passedOn = Object.entries(env).filter(([name]) => inherited.test(name));
  return { ...Object.fromEntries(passedOn), ...regionalVariables(regional) };
}

/** The variables of a job's process. A job that version 0.1.0 stored has no time zone, and gets the worker's. */
export function jobEnv(machine: Machine, spec: EnvSpec): NodeJS.ProcessEnv {
  const missing = spec.secrets.filter((name) => machine.env[name] === undefined);
  if (missing.length > 0) {
    throw new LockstepError(
      "invalid",
      `the worker lacks the secret ${missing.join(", ")}. Set it in every worker's environment`,
    );
  }
  const secrets = spec.secrets.map((name) => ({ name, value: machine.env[name]! }));
  const variables = new Map(entriesOf([...secrets, ...spec.env]));
  // The resource-manager has checked the job's own values, but cannot know those of its secrets.
  const tooLarge = whyTooLargeToStart(toNamed(variables));
  if (tooLarge) throw new LockstepError("invalid", `with its secrets, ${tooLarge}`);
  return { ...baseEnv(machine, spec.timeZone ? spec : undefined), ...Object.fromEntries(variables) };
}

interface ProcessOptions {
  readonly program: Program;
  readonly env: NodeJS.ProcessEnv;
  /** How its death counts, where nobody has given a reason, before and after it has said that it is ready. */
  readonly deathCodes: { readonly starting: FailureCode; readonly ready: FailureCode };
}

/** The process starts before it is told its job. Its lines and its failure come with the job's secrets hidden. */
export class ContainerProcess {
  /**
   * Resolves once the process has ended and its output has been read. The message completes a sentence that starts with
   * "The container".
   */
  readonly ended: Promise<Failure>;
  /** Resolves once the process waits for its assignment, or has ended. */
  readonly ready: Promise<void>;
  protected readonly handle: ProcessHandle;
  /** The first reason that the worker or the process has given for ending it. */
  protected failure: Failure | undefined;
  private isReady = false;
  private resolveReady!: () => void;
  private redact = noSecrets;
  private onLine: ((line: LogLine) => void) | undefined;

  constructor(
    private readonly machine: Machine,
    readonly options: ProcessOptions,
  ) {
    let resolveEnded: (failure: Failure) => void;
    this.ended = new Promise((resolve) => (resolveEnded = resolve));
    this.ready = new Promise((resolve) => (this.resolveReady = resolve));
    const newReader = (): LogLineReader =>
      new LogLineReader(
        () => this.redact,
        (line) => this.onLine?.(line),
      );
    const readers = { stdout: newReader(), stderr: newReader() };
    this.handle = machine.spawn(options.program, options.env, {
      received: (message) => this.receive(message),
      printed: (pipe, text) => readers[pipe].write(text),
      exited: (exit) => {
        for (const reader of Object.values(readers)) reader.end();
        resolveEnded(this.failure ?? this.classify(exit));
        this.resolveReady();
      },
    });
  }

  /** Undefined unless the process is running. */
  get pid(): number | undefined {
    return this.handle.pid;
  }

  /** Gives the process its job. From now on `onLine` gets each line that it logs or prints. */
  assign(assignment: Assignment, credentials: Credentials, onLine: (line: LogLine) => void): void {
    this.redact = redactor(assignment.submission.spec.secrets, this.machine.env);
    this.onLine = onLine;
    this.send({ assignment, credentials });
  }

  /** Sends the message once the process is ready for it. */
  send(message: WorkerMessage): void {
    void this.ready.then(() => this.handle.send(message));
  }

  residentBytes(): Promise<number> {
    return this.handle.residentBytes();
  }

  async killIfOverLimit(limitBytes: number): Promise<void> {
    const usedBytes = await this.residentBytes();
    if (usedBytes <= limitBytes) return;
    const message = `ran out of memory at ${formatSize(usedBytes)}, and was ended by SIGKILL`;
    this.kill({ code: "FAILURE_CODE_OUT_OF_MEMORY", message });
  }

  /** Ends the process as gently as its program allows. A job's container has nothing to save, and is killed. */
  stop(failure: Failure): void {
    this.kill(failure);
  }

  /** Ends the process and its children at once. */
  kill(failure: Failure): void {
    if (this.pid === undefined) return;
    this.failure ??= failure;
    this.handle.kill();
  }

  protected receive(message: ContainerMessage): void {
    if (message.kind === "ending") this.failure ??= { code: message.code, message: this.redact(message.cause) };
    if (message.kind !== "ready") return;
    this.isReady = true;
    this.resolveReady();
  }

  private classify(exit: ProcessExit): Failure {
    const stage = this.isReady ? "ready" : "starting";
    const code = exit.kind === "not-started" ? "FAILURE_CODE_LAUNCH_FAILED" : this.options.deathCodes[stage];
    return { code, message: describeExit(exit) };
  }
}
