// What a container needs of its process and its threads. `main.ts` and `threads/main.ts` give the real ones, and the
// simulator gives its own.
import type { Timers } from "../base/retry.js";
import type { Transport } from "../cluster/rpc/transport.js";
import type { World } from "../cluster/world.js";
import type { GivenInterceptor } from "../engine/interceptors/support.js";
import type { Job } from "../engine/job.js";
import type { CallSite, LogLevel } from "../engine/runtime/host.js";
import type { UnawaitedWork } from "../engine/runtime/unawaited-work.js";
import type { BatchLimits } from "../io/input/records/batch-limits.js";
import type { ScratchFile } from "../io/storage/nameless-file.js";
import type { Failure } from "../proto/generated/index.js";
import type { Assignment } from "./assignment.js";
import type { OpenPullNetwork } from "./data-plane/data-plane.js";
import type { ThreadMessage, ThreadRequest } from "./threads/protocol.js";

/** One end of a channel between two threads, as Node's MessagePort is. Messages are cloned, and wait for a listener. */
export interface Port<Out, In> {
  /** What is in `transfer`, a buffer or a port, moves to the other thread. */
  postMessage(message: Out, transfer?: readonly object[]): void;
  on(event: "message", listener: (message: In) => void): unknown;
  /** Both ends hear this, after the messages that were on their way. */
  on(event: "close", listener: () => void): unknown;
  close(): void;
}

/** The end of the channel by which a job's thread is given its calls. It lasts as long as the process. */
export interface ThreadPort<Out, In> {
  postMessage(message: Out, transfer?: readonly object[]): void;
  on(event: "message", listener: (message: In) => void): unknown;
}

/** For the main thread, which talks to the services and never runs the job's code. */
export interface ContainerPlatform {
  readonly world: World;
  /** The process's variables, among them the job's secrets. */
  readonly env: NodeJS.ProcessEnv;
  readonly pid: number;
  /** Starts a thread that runs `serveThread`. The container ends when that thread does. 0 is no limit. */
  startThread(heapBytes: number): ThreadPort<ThreadRequest, ThreadMessage>;
  channel<Out, In>(): [Port<Out, In>, Port<In, Out>];
  readonly openPullNetwork: OpenPullNetwork;
  /** Writes to the job's log. */
  log(level: LogLevel, message: string): void;
  /** Tells the worker why, and ends the process. The message goes on a sentence that begins "The container". */
  end(failure: Failure): void;
}

/** The spans that a job's own code has started. */
export interface OwnSpans {
  /** Those that have ended since the last call, encoded. */
  take(): string;
}

/** Hears of a thread's work in each superstep, to collect its garbage at a good time. */
export interface SuperstepCollector {
  beforeCompute(): void;
  afterCompute(pulledBytes: number): void;
}

/** A token bucket for the messages that carry the master's answers to the main thread. */
export interface AnswerPace {
  readonly burst: number;
  readonly everyMs: number;
}

/** For a thread that runs the job's code. It does without gRPC, which takes long to load. */
export interface ThreadPlatform {
  readonly world: ThreadWorld;
  /** Called first. `currentSite` gives the call of the job's code that is running, to which its output belongs. */
  start(assignment: Assignment, currentSite: () => CallSite | undefined): void;
  /** `gcMs` gives the thread's pauses for garbage collection so far. */
  importJob(
    assignment: Assignment,
    currentSite: () => CallSite | undefined,
  ): Promise<{ job: Job; interceptors: GivenInterceptor[]; ownSpans?: OwnSpans; gcMs?: () => number }>;
  readonly strayWork: Pick<UnawaitedWork, "after" | "fail" | "hasFailed">;
  readonly collector?: SuperstepCollector;
  /** Called after each superstep that was so short that the engine's own code is much of its cost. */
  afterQuickSuperstep?(): void;
  /** Opens a file in the job's folder, for data or output that does not fit in memory. */
  openScratchFile(folder: string): ScratchFile;
  /** The simulator's are far smaller than the usual ones, which follow from the container's memory. */
  readonly pageSizes?: { readonly budgetBytes: number; readonly batchLimits: BatchLimits };
  /** The simulator's is slower than the usual one, so that its short jobs have batches too. */
  readonly answerPace?: AnswerPace;
  /** The processor time that the whole process has used. */
  processorMs(): number;
  log(level: LogLevel, message: string, site: CallSite): void;
  /** Ends the container for `--chaos`. It does not return. */
  crash(): void;
}

export type ThreadWorld = Timers &
  Pick<World, "openStorage" | "openOutput"> & { readonly transport: Pick<Transport, "framedSession"> };
