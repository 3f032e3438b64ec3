// What a worker and the processes that it starts say to each other: messages over Node's IPC channel, and log lines
// over standard output.
import { limits } from "../base/limits.js";
import type { Credentials } from "../cluster/credentials.js";
import type { Submission } from "../cluster/records.js";
import type { LogLevel } from "../engine/runtime/host.js";
import type { Failure } from "../proto/generated/index.js";
import { secretLookahead } from "./redaction.js";

/** The services to which a container in the pool connects, so that its job need not wait for that. */
export interface WarmUp extends Pick<Assignment, "syncBarriers" | "leaseMs"> {
  /** Those that have owned the worker's latest jobs. */
  readonly applicationMasters: readonly string[];
}

/** A container in the pool is told to warm up, perhaps more than once, and later gets its assignment. New credentials alone follow a rotation. */
export interface WorkerMessage {
  readonly warmUp?: WarmUp;
  readonly assignment?: Assignment;
  readonly credentials: Credentials;
}

/** The job that a container belongs to for the rest of its life, and all that it needs to take part. */
export interface Assignment {
  readonly containerId: string;
  readonly submission: Submission;
  /** The application-master that has asked for the container, if that is known. */
  readonly ownerAddress?: string;
  readonly syncBarriers: readonly string[];
  /** "auto" sends arrivals and releases in plain frames where those can be dialled, and otherwise over gRPC. */
  readonly syncCarrier: "auto" | "grpc";
  readonly storage: string;
  /** Empty unless the job needs S3. */
  readonly s3Variables: NodeJS.ProcessEnv;
  readonly leaseMs: number;
  /** True if the job's trace is exported. */
  readonly isTraced: boolean;
  /** The job's scratch folder on this worker. It holds the bundle, unless the job is a built-in. */
  readonly folder: string;
  /** The memory that the container should stay within: its `--memory`, or else its share of the worker. Never 0. */
  readonly memoryBytes: number;
  readonly dataPlane: DataPlaneSettings & { readonly jobKey: string };
  /** Only a supervisor gets this. */
  readonly command?: CommandAssignment;
  readonly debugging?: Debugging;
}

/** How a debugger reaches the job's code. It comes from the worker of `lockstep run`, and never from a submission. */
export type Debugging =
  /** The job's thread listens on loopback, and perhaps waits for a debugger before it imports the job. */
  | { readonly kind: "port"; readonly port: number; readonly waits: boolean }
  /** VS Code attaches by itself, through the container's variables. */
  | { readonly kind: "auto-attach" };

export interface CommandAssignment {
  /** The program and its arguments. */
  readonly words: readonly string[];
  readonly env: NodeJS.ProcessEnv;
  readonly workFolder: string;
  /** Where `lockstep barrier` finds its supervisor. No other instance has this path. */
  readonly socket: string;
  readonly stopGraceMs: number;
}

/** How a worker's containers reach, and are reached by, the others of their job. */
export interface DataPlaneSettings {
  readonly listenHost: string;
  readonly advertiseHost: string;
  /** "auto" uses a Unix socket where the other container is on this machine. */
  readonly transport: "auto" | "tcp";
  readonly usesTls: boolean;
}

export type ContainerMessage =
  /** The process has started, and can be given an assignment. */
  | { kind: "ready" }
  /** A supervisor has started its command, which leads a process group of its own. */
  | { kind: "command-started"; pid: number }
  /** A supervisor's heartbeat. */
  | { kind: "alive" }
  /** The process is about to end itself. `cause` completes a sentence that starts with "The container". */
  | { kind: "ending"; cause: string; code: Failure["code"] };

/** What a job logged or printed. */
export interface LogLine {
  readonly level: LogLevel;
  readonly message: string;
  readonly partition?: number;
  readonly superstep?: number;
}

/** A line, or a part of one, on its way to the worker, which hides its secrets. */
export interface LogPiece extends LogLine {
  /** Names the standard output or error of one thread, for what was printed there. */
  readonly stream?: string;
  /** True if the stream's next piece goes on with the same line. */
  readonly isUnfinished?: boolean;
}

/** A piece is longer than the line that is shown, so that the worker can recognise a secret that lies across the limit. */
export const maxPieceLength = limits.logLineBytes + secretLookahead;

/** Starts a line of a container's output that holds a LogPiece as JSON. Any other line came from a child process. */
export const logLineMark = "\x1e";

/** Each thread calls this, since each has its own `process.env`. A variable that the job has set itself stays. */
export function adoptS3Variables(assignment: Assignment): void {
  for (const [name, value] of Object.entries(assignment.s3Variables)) process.env[name] ??= value;
}
