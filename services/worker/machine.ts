// All that a worker needs of the machine that it runs on: processes, folders and its own variables. The product's is in
// system-machine.ts, and the simulator brings its own.
import type { Bundles } from "../../cluster/bundle-folder.js";
import type { RegionalSettings } from "../../cluster/job-environment.js";
import type { ContainerMessage, WorkerMessage } from "../../container/assignment.js";
import type { CommandFile } from "../../proto/generated/index.js";

export interface Machine {
  /** The worker's own variables, which hold the jobs' secrets. */
  readonly env: NodeJS.ProcessEnv;
  /** Those of `env` that a process needs to use S3. */
  readonly s3Variables: NodeJS.ProcessEnv;
  readonly regionalSettings: RegionalSettings;
  /** Absent unless a cgroup limits the memory of the worker with its containers. */
  readonly cgroup?: MemoryCgroup;
  /** True if programs other than Node can use this time zone. */
  hasTimeZoneData(timeZone: string): boolean;
  /** Starts one of Lockstep's programs. `listener` is not called before this has returned. */
  spawn(program: Program, env: NodeJS.ProcessEnv, listener: ProcessListener): ProcessHandle;
  /** Makes a job's scratch folder, and lays out its bundles there. */
  makeJobFolder(jobId: string, bundles: Bundles, externals: readonly string[]): Promise<JobFolder>;
  /** Removes the folders that are left. */
  close(): Promise<void>;
}

export interface MemoryCgroup {
  /** An operator may change it, also to Infinity. */
  limitBytes(): number;
  /** What its processes hold that the kernel cannot take back. Files in a tmpfs count, and the page cache does not. */
  heldBytes(): number;
}

/** A container runs a job's code, and a supervisor runs one instance of a command. */
export type Program = "container" | "supervisor";

export interface ProcessHandle {
  /** Undefined unless the process is running. */
  readonly pid: number | undefined;
  /** Does nothing if the process has gone. */
  send(message: WorkerMessage): void;
  /** Sends SIGTERM to the process alone. */
  terminate(): void;
  /** Ends the process, and all that it has started, at once. */
  kill(): void;
  /** The memory that the job uses in the process and in all that it has started. */
  residentBytes(): Promise<number>;
}

export interface ProcessListener {
  received(message: ContainerMessage): void;
  /** The text may end in the middle of a line. */
  printed(pipe: "stdout" | "stderr", text: string): void;
  /** Called once, when all that the process has started has ended too, and its output has been read. */
  exited(exit: ProcessExit): void;
}

export type ProcessExit =
  | { readonly kind: "exited"; readonly status: number }
  | { readonly kind: "signalled"; readonly signal: string }
  | { readonly kind: "not-started"; readonly error: NodeJS.ErrnoException };

/** From the arguments of a child process's "exit" event. */
export const processExit = (status: number | null, signal: string | null): ProcessExit =>
  signal ? { kind: "signalled", signal } : { kind: "exited", status: status! };

/** Completes a sentence that starts with the name of the process. */
export function describeExit(exit: ProcessExit): string {
  switch (exit.kind) {
    case "exited":
      return `exited with status ${exit.status}`;
    case "signalled":
      return `was ended by ${exit.signal}`;
    case "not-started":
      return `could not start: ${exit.error.message}`;
  }
}

/** Reads one of a job's uploads from storage. */
export type ReadUpload = (id: string) => Promise<Buffer>;

export interface JobFolder {
  readonly path: string;
  /** Makes a folder for one instance of a command, with copies of `files`. It stops copying when `signal` aborts. */
  makeInstanceFolder(files: readonly CommandFile[], read: ReadUpload, signal: AbortSignal): Promise<InstanceFolder>;
  remove(): Promise<void>;
}

export interface InstanceFolder {
  /** The command's working folder. */
  readonly workFolder: string;
  /** Holds the `lockstep` program, for the command's PATH. */
  readonly binFolder: string;
  /** Where the supervisor listens for `lockstep barrier`. */
  readonly socket: string;
  /** What the command has made or changed in its working folder. `instances` is their number in the whole job. */
  findMadeFiles(instances: number): Promise<MadeFiles>;
  /** Never rejects. */
  remove(): Promise<void>;
}

export interface MadeFiles {
  readonly kept: { readonly name: string; readonly read: () => AsyncIterable<Buffer> }[];
  /** The names of files that cannot be kept, by the reason. */
  readonly lost: Map<string, string[]>;
  /** Links that lead to no file inside the folder. */
  readonly links: string[];
}
