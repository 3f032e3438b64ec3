// The arithmetic of uneven work. A superstep, like the loading, lasts as long as its busiest thread takes. So the saving
// from a change is how much sooner that thread would end if the partitions' times were different.
import { counted, formatRanges, someOf } from "../../../base/wording.js";
import { mean, median, most, quantile, sum } from "./numbers.js";
import type { PartitionTime, Threads } from "./run.js";

/** A partition or a worker is slow at this many times the usual time. */
export const slowFactor = 1.5;

export const timesOf = (partitions: readonly PartitionTime[]): number[] => partitions.map(({ ms }) => ms);

export const busiestMs = (threads: Threads): number => most(threads.map((partitions) => sum(timesOf(partitions))));

/** The threads as they would be if each partition took the time that `msOf` gives. */
export const retimed = (threads: Threads, msOf: (partition: PartitionTime) => number): Threads =>
  threads.map((partitions) => partitions.map((partition) => ({ ...partition, ms: msOf(partition) })));

/** A sentence on the rows of both sets, if those of `slow` account for most of their time. */
export function moreRows(slow: readonly PartitionTime[], rest: readonly PartitionTime[]): string | undefined {
  const rows = Math.round(mean(slow.map((partition) => partition.rows)));
  const usualRows = median(rest.map((partition) => partition.rows));
  // Beside partitions that do next to nothing, any slowness is vast.
  const slowness = Math.min(9, mean(timesOf(slow)) / median(timesOf(rest)));
  if (!(rows > 0 && rows >= Math.sqrt(slowness) * usualRows)) return undefined;
  const others = usualRows > 0 ? `the others about ${usualRows}` : "most others none";
  return `${slow.length === 1 ? "It has" : "They have about"} ${counted(rows, "row")}, and ${others}.`;
}

export interface Skew {
  /** In the order of their numbers. */
  readonly slow: PartitionTime[];
  readonly rest: PartitionTime[];
  readonly usualMs: number;
  /** The saving if the slow ones were as quick as the rest. */
  readonly quickenedMs: number;
  /** The saving if the same work were spread evenly over all partitions. */
  readonly spreadMs: number;
}

/** Finds the partitions that take far longer than the rest, however many they are and wherever they lie. */
export function skewOf(threads: Threads): Skew | undefined {
  const all = threads.flat().sort((a, b) => a.index - b.index);
  const times = timesOf(all);
  const topMs = most(times);
  // Where most partitions are slow, the median is one of them.
  const usualMs = [median(times), quantile(times, 0.2), quantile(times, 0)].find((ms) => topMs > slowFactor * ms);
  if (usualMs === undefined) return undefined;
  // Beside the slowest, one that is only a little slow is noise.
  const leastMs = Math.max(slowFactor * usualMs, usualMs + (topMs - usualMs) / 5);
  const isSlow = ({ ms }: PartitionTime): boolean => ms > leastMs;
  const meanMs = mean(times);
  return {
    slow: all.filter(isSlow),
    rest: all.filter((partition) => !isSlow(partition)),
    usualMs,
    quickenedMs: busiestMs(threads) - busiestMs(retimed(threads, (each) => (isSlow(each) ? usualMs : each.ms))),
    spreadMs: busiestMs(threads) - busiestMs(retimed(threads, () => meanMs)),
  };
}

const shownRanges = 8;

/** The subject of a sentence: "Partition 5", or "Partitions 0-3 and 7". */
export function namePartitions(partitions: readonly PartitionTime[]): string {
  if (partitions.length === 1) return `Partition ${partitions[0]!.index}`;
  const ranges = formatRanges(partitions.map(({ index }) => index)).split(", ");
  if (ranges.length <= shownRanges) return `Partitions ${someOf(ranges, shownRanges)}`;
  return `${partitions.length} partitions, starting with ${someOf(ranges.slice(0, shownRanges), shownRanges)},`;
}

export const distinct = (partitions: readonly PartitionTime[], field: "worker" | "containerId"): string[] => [
  ...new Set(partitions.map((partition) => partition[field])),
];

/** A sentence on where the slow partitions lie. It is undefined if there is only one container. */
export function describePlace({ slow, rest }: Skew): string | undefined {
  const containers = distinct([...slow, ...rest], "containerId").length;
  const own = distinct(slow, "containerId");
  const { containerId, worker } = slow[0]!;
  if (containers === 1) return undefined;
  if (own.length === containers) return "Every container has some of them.";
  if (own.length > 1) return `They sit in ${own.length} of the ${containers} containers.`;
  const subject = slow.length === 1 ? "It sits in container" : "They all sit in one container,";
  return `${subject} ${containerId}${worker && ` on ${worker}`}, for which the ${containers === 2 ? "other waits" : "others wait"}.`;
}
