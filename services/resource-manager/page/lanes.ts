// How a job's profile becomes the lanes of its timeline on the page.
import { formatRanges } from "../../../base/wording.js";
import { durationOf, isLoading } from "../../../cluster/telemetry/profile.js";
import type { Profile, ProfiledContainer, RangeTiming } from "../../../proto/generated/index.js";

export type Activity = "load" | "transfer" | "compute" | "waiting" | "update";

/** One container's part in some supersteps, or in an epoch's loading. */
export interface Segment extends Pick<RangeTiming, "startMs" | "endMs" | "firstSuperstep" | "supersteps"> {
  spentMs: Partial<Record<Activity, number>>;
}

export interface Lane extends Omit<ProfiledContainer, "partitions"> {
  /** The partitions that it had in its last epoch. */
  partitions: string;
  segments: Segment[];
}

export interface Timeline {
  lanes: Lane[];
  /** How many more containers there are than lanes. */
  hiddenLanes: number;
  interruptions: { atMs: number; cause: string; kind: "recovery" | "preemption" | "resize" }[];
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
  return { ...own, waiting: Math.max(0, durationOf(timing) - busyMs), update };
}

/** A profile's timeline, by container. */
export function lanesOf({ epochs, timeline }: Profile): Timeline {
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
    interruptions: epochs.flatMap(({ endedAtMs: atMs, cause, isFailure, preemptedFor }) =>
      atMs ? { atMs, cause, kind: preemptedFor ? "preemption" : isFailure ? "recovery" : "resize" } : [],
    ),
  };
}
