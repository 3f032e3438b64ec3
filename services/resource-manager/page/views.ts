// What the server sends to the page, and how a job's profile becomes the lanes of its timeline.
import { formatRanges } from "../../../base/wording.js";
import type { Explanation, JobStatus, LogLine, WorkerStatus } from "../../../client/status.js";
import { durationOf, isLoading } from "../../../cluster/telemetry/profile.js";
import type { Profile, ProfiledContainer, RangeTiming, Series } from "../../../proto/generated/index.js";

export interface Overview {
  /** One page of the jobs that match. */
  jobs: JobStatus[];
  nextPageToken: string;
  matching: number;
  workers: WorkerStatus[];
  nowMs: number;
}

export type Activity = "load" | "transfer" | "compute" | "wait" | "update";

/** One container's part in some supersteps, or in an epoch's loading. */
export interface Segment extends Pick<RangeTiming, "startMs" | "endMs" | "firstSuperstep" | "supersteps"> {
  spentMs: Partial<Record<Activity, number>>;
}

export interface Lane extends Omit<ProfiledContainer, "partitions"> {
  /** The partitions that it had in its last epoch. */
  partitions: string;
  segments: Segment[];
}

export interface JobView {
  job: JobStatus;
  explanation: Explanation;
  series: Series[];
  lanes: Lane[];
  /** How many more containers there are than lanes. */
  hiddenLanes: number;
  interruptions: { atMs: number; cause: string; isFailure: boolean }[];
  traceUrl: string | undefined;
  nowMs: number;
}

export interface LogView {
  lines: LogLine[];
  cursor: string;
  hasMore: boolean;
}

/** Of more containers than this, the timeline shows those that others have waited for most. */
const shownLanes = 48;

function spentBy(timing: RangeTiming, index: number, isMaster: boolean): Segment["spentMs"] {
  const { computeMs, transferMs } = timing.containers[index]!;
  const own: Segment["spentMs"] = isLoading(timing)
    ? { load: computeMs + transferMs }
    : { transfer: transferMs + (isMaster ? timing.gatherMs : 0), compute: computeMs };
  const update = isMaster ? timing.updateMs : 0;
  const busyMs = Object.values(own).reduce((sum, ms) => sum + ms, update);
  return { ...own, wait: Math.max(0, durationOf(timing) - busyMs), update };
}

/** A profile's timeline, by container. */
export function lanesOf({ epochs, timeline }: Profile): Pick<JobView, "lanes" | "hiddenLanes" | "interruptions"> {
  const lanes = new Map<string, Lane & { lateMs: number }>();
  for (const { number, containers } of epochs) {
    const timings = timeline.filter(({ epoch }) => epoch === number);
    containers.forEach(({ containerId, worker, partitions, isMaster }, index) => {
      const { segments, lateMs } = lanes.get(containerId) ?? { segments: [] as Segment[], lateMs: 0 };
      const lane = { containerId, worker, partitions: formatRanges(partitions), isMaster, segments, lateMs };
      for (const timing of timings) {
        const { startMs, endMs, firstSuperstep, supersteps } = timing;
        lane.segments.push({ startMs, endMs, firstSuperstep, supersteps, spentMs: spentBy(timing, index, isMaster) });
        lane.lateMs += timing.containers[index]!.lateMs;
      }
      lanes.set(containerId, lane);
    });
  }
  const all = [...lanes.values()];
  const shown = new Set(all.toSorted((a, b) => b.lateMs - a.lateMs).slice(0, shownLanes));
  return {
    lanes: all.filter((lane) => shown.has(lane)),
    hiddenLanes: all.length - shown.size,
    interruptions: epochs.flatMap(({ endedAtMs: atMs, cause, isFailure }) => (atMs ? { atMs, cause, isFailure } : [])),
  };
}
