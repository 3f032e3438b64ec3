import type { Profile, RangeTiming } from "../../../proto/generated/index.js";
import { ranges } from "../../../sdk/ranges.js";
import { durationOf, isLoading } from "../../common/stretch.js";
import type { JobView, Lane, Piece } from "./views.js";

/** Of more containers than this, the timeline shows those that others have waited for most. */
const shownLanes = 48;

function spentBy(stretch: RangeTiming, index: number, isMaster: boolean): Piece["spentMs"] {
  const { computeMs, transferMs } = stretch.containers[index]!;
  const own: Piece["spentMs"] = isLoading(stretch)
    ? { load: computeMs + transferMs }
    : { transfer: transferMs + (isMaster ? stretch.gatherMs : 0), compute: computeMs };
  const update = isMaster ? stretch.updateMs : 0;
  const busyMs = Object.values(own).reduce((sum, ms) => sum + ms, update);
  return { ...own, wait: Math.max(0, durationOf(stretch) - busyMs), update };
}

/** A profile's timeline, by container. */
export function lanesOf({ epochs, timeline }: Profile): Pick<JobView, "lanes" | "hiddenLanes" | "interruptions"> {
  const lanes = new Map<string, Lane & { lateMs: number }>();
  for (const { number, containers } of epochs) {
    const stretches = timeline.filter(({ epoch }) => epoch === number);
    containers.forEach(({ containerId, worker, partitions, isMaster }, index) => {
      const { pieces, lateMs } = lanes.get(containerId) ?? { pieces: [] as Piece[], lateMs: 0 };
      const lane = { containerId, worker, partitions: ranges(partitions), isMaster, pieces, lateMs };
      for (const stretch of stretches) {
        const { startMs, endMs, firstSuperstep, supersteps } = stretch;
        lane.pieces.push({ startMs, endMs, firstSuperstep, supersteps, spentMs: spentBy(stretch, index, isMaster) });
        lane.lateMs += stretch.containers[index]!.lateMs;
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
