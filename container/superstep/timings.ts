import { durationOf, extend, isInSample, isPlotted, noStalls, seriesNamed } from "../../cluster/telemetry/profile.js";
import type {
  ContainerTime,
  ContainerTiming,
  Epoch,
  RangeTiming,
  Stalls,
  Timings,
} from "../../proto/generated/index.js";
import type { Delivery } from "./messages.js";

/** A superstep is slow at this many times the usual, if that is also more than a pause for garbage collection. */
const slow = { factor: 3, marginMs: 5 };
/** The weight of one superstep in the usual time. */
const smoothing = 0.1;
/** While nobody takes the timings, they get no finer than this. */
const maxEntries = 256;
/** An epoch's first supersteps are kept apart, since they follow a failure. */
const firstOfEpoch = 2;

const stallKinds = ["gcMs", "diskMs", "storageMs", "valuesMs"] as const;

type Delivered = Pick<Delivery, "superstep" | "timings">;

/** The master's clock, as Unix time, at three points of one superstep. */
export interface MasterTimes {
  readonly deliveredMs: number;
  readonly updatedMs: number;
  readonly endMs: number;
  /** Of a map job: the rows that were done in this superstep. */
  readonly rows?: number;
}

function timeOf(
  arrived: Delivery["timings"][number] | undefined,
  partitions: readonly number[],
  phaseMs: number,
  hopsMs: number,
): ContainerTime {
  // A partial barrier has gone on without a container that has no timing.
  const { computeMs = phaseMs, processorMs = 0, partitionMs = [], spans } = arrived?.timing ?? {};
  const busyMs = arrived ? Math.min(arrived.arrivedMs + hopsMs, phaseMs) : phaseMs;
  const slowest = partitionMs.reduce((best, ms, at) => (ms > partitionMs[best]! ? at : best), 0);
  return {
    computeMs: Math.min(computeMs, busyMs),
    transferMs: Math.max(0, busyMs - computeMs),
    waitMs: phaseMs - busyMs,
    processorMs,
    timesLast: 0,
    lateMs: 0,
    slowestPartition: partitions[slowest]!,
    spans: spans ?? "",
  };
}

function markLast(containers: ContainerTime[]): void {
  const [last, ...others] = containers.toSorted((a, b) => a.waitMs - b.waitMs);
  last!.timesLast = 1;
  last!.lateMs = (others[others.length >> 1] ?? last!).waitMs - last!.waitMs;
}

/** How much sooner the last container would have finished computing, had none been stalled in this way. */
function delayBy(kind: keyof Stalls & keyof ContainerTiming, arrived: Delivery["timings"]): number {
  let longestMs = 0;
  let unstalledMs = 0;
  for (const { timing } of arrived) {
    longestMs = Math.max(longestMs, timing.computeMs);
    unstalledMs = Math.max(unstalledMs, timing.computeMs - (timing[kind] ?? 0));
  }
  return longestMs - unstalledMs;
}

/**
 * The master's record of one epoch's supersteps. It adds up the ordinary ones, and keeps apart those that a trace may
 * want in full, so that what it hands on does not grow with their rate.
 */
export class TimingRecorder {
  private timings: Timings;
  private lastEndMs: number | undefined;
  private usualMs = Infinity;
  private recorded = 0;
  /** It stays apart until another follows, since it may be the last before a failure. */
  private latest: { range: RangeTiming; isNotable: boolean } | undefined;
  /** The range to which ordinary supersteps are being added. */
  private ordinary: RangeTiming | undefined;

  constructor(private readonly epoch: Epoch) {
    this.timings = this.blank();
  }

  /** `own` is the master's part, and `metrics` gives the job's after this superstep. */
  record(
    delivery: Delivered,
    own: ContainerTiming,
    times: MasterTimes,
    metrics: () => ReadonlyMap<string, number>,
  ): void {
    const range = this.rangeOf(delivery, own, times);
    this.lastEndMs = times.endMs;
    this.addTotals(delivery, own);
    const { superstep } = delivery;
    if (superstep >= 0) {
      const ms = durationOf(range);
      range.isSlow = ms > slow.factor * this.usualMs + slow.marginMs;
      this.usualMs = this.usualMs === Infinity ? ms : this.usualMs + smoothing * (ms - this.usualMs);
      if (isPlotted(superstep, superstep)) this.plot(superstep, metrics());
    }
    this.settleLatest();
    this.latest = { range, isNotable: this.recorded <= firstOfEpoch || range.isSlow || isInSample(superstep) };
    this.recorded++;
  }

  noteCommit(lagMs: number, checkpoint?: Timings["checkpoints"][number]): void {
    const { commitLagsMs, checkpoints } = this.timings;
    if (commitLagsMs.length < maxEntries) commitLagsMs.push(lagMs);
    if (checkpoint && checkpoints.length < maxEntries) checkpoints.push(checkpoint);
  }

  /** All since the last call. */
  take(): Timings | undefined {
    const { timings, latest } = this;
    if (!latest && timings.commitLagsMs.length === 0) return undefined;
    if (latest) timings.ranges.push(latest.range);
    this.timings = this.blank();
    this.latest = undefined;
    this.ordinary = undefined;
    return timings;
  }

  private rangeOf(
    { superstep, timings: arrived }: Delivered,
    own: ContainerTiming,
    { deliveredMs, updatedMs, endMs, rows }: MasterTimes,
  ): RangeTiming {
    const { number, placements } = this.epoch;
    const lastArrivalMs = arrived.reduce((last, { arrivedMs }) => Math.max(last, arrivedMs), 0);
    const startMs = this.lastEndMs ?? deliveredMs - lastArrivalMs;
    const phaseMs = deliveredMs - startMs;
    // The barrier's clock does not see the way from the master to the barrier and back.
    const hopsMs = arrived.length === placements.length ? Math.max(0, phaseMs - lastArrivalMs) : 0;
    const placed: Delivery["timings"] = [];
    for (const each of arrived) placed[each.placement] = each;
    const containers = placements.map(({ partitions }, index) => timeOf(placed[index], partitions, phaseMs, hopsMs));
    markLast(containers);
    const updateMs = Math.min(own.computeMs, updatedMs - deliveredMs);
    return {
      epoch: number,
      firstSuperstep: superstep,
      supersteps: 1,
      startMs,
      endMs,
      containers,
      gatherMs: updatedMs - deliveredMs - updateMs,
      updateMs,
      commitMs: endMs - updatedMs,
      isSlow: false,
      spans: own.spans ?? "",
      rows,
    };
  }

  private addTotals({ superstep, timings: arrived }: Delivered, own: ContainerTiming): void {
    const { timings } = this;
    timings.pulledBytes += own.pulledBytes ?? 0;
    for (const { timing } of arrived) timings.pulledBytes += timing.pulledBytes ?? 0;
    const stalls = timings.stalls!;
    if (superstep < 0) {
      stalls.loadDiskMs += delayBy("diskMs", arrived);
      this.addByPartition(timings.partitionRows, arrived, "partitionRows");
      this.addByPartition(timings.partitionLoadMs, arrived, "partitionMs");
      timings.jobKind = arrived[0]?.timing.jobKind ?? "";
      return;
    }
    this.addByPartition(timings.partitionMs, arrived, "partitionMs");
    for (const kind of stallKinds) stalls[kind] += delayBy(kind, arrived);
    stalls.masterValuesMs += own.valuesMs ?? 0;
  }

  private addByPartition(sums: number[], arrived: Delivery["timings"], field: "partitionRows" | "partitionMs"): void {
    const { placements } = this.epoch;
    if (sums.length === 0) for (const { partitions } of placements) sums.push(...partitions.map(() => 0));
    for (const { placement, timing } of arrived) {
      const { partitions } = placements[placement]!;
      const amounts = timing[field];
      for (let at = 0; at < amounts.length; at++) sums[partitions[at]!]! += amounts[at]!;
    }
  }

  private plot(superstep: number, metrics: ReadonlyMap<string, number>): void {
    for (const [name, value] of metrics) {
      const series = seriesNamed(this.timings.series, name);
      series?.supersteps.push(superstep);
      series?.values.push(value);
    }
  }

  private settleLatest(): void {
    if (!this.latest) return;
    const { range, isNotable } = this.latest;
    const { ranges } = this.timings;
    const staysApart = isNotable && ranges.length < maxEntries;
    if (this.ordinary && !staysApart) return extend(this.ordinary, range);
    ranges.push(range);
    this.ordinary = staysApart ? undefined : range;
  }

  private blank(): Timings {
    return {
      epoch: this.epoch.number,
      ranges: [],
      partitionMs: [],
      partitionRows: [],
      series: [],
      checkpoints: [],
      commitLagsMs: [],
      pulledBytes: 0,
      stalls: noStalls(),
      partitionLoadMs: [],
      jobKind: "",
    };
  }
}
