// What the server tells the page.
import type { Series } from "../../../proto/generated/index.js";
import type { Explanation } from "../../../sdk/client/explanation.js";
import type { JobStatus } from "../../../sdk/client/job-status.js";
import type { LogLine } from "../../../sdk/client/log-line.js";
import type { WorkerStatus } from "../../../sdk/client/worker-status.js";

export interface Overview {
  /** One page of those that match. */
  jobs: JobStatus[];
  nextPageToken: string;
  matching: number;
  workers: WorkerStatus[];
  nowMs: number;
}

export type Activity = "load" | "transfer" | "compute" | "wait" | "update";

/** One container's part in some supersteps, or in an epoch's loading. */
export interface Piece {
  startMs: number;
  endMs: number;
  firstSuperstep: number;
  supersteps: number;
  spentMs: Partial<Record<Activity, number>>;
}

export interface Lane {
  containerId: string;
  worker: string;
  /** In its last epoch. */
  partitions: string;
  isMaster: boolean;
  pieces: Piece[];
}

export interface Interruption {
  atMs: number;
  cause: string;
  isFailure: boolean;
}

export interface JobView {
  job: JobStatus;
  explanation: Explanation;
  series: Series[];
  lanes: Lane[];
  /** How many more containers there are than lanes. */
  hiddenLanes: number;
  interruptions: Interruption[];
  traceUrl: string | undefined;
  nowMs: number;
}

export interface LogView {
  lines: LogLine[];
  cursor: string;
  hasMore: boolean;
}
