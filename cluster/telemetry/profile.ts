// What the master and the application-master both do with the times of supersteps.
import type { Storage } from "../../io/storage/storage.js";
import type { RangeTiming, Series, Stalls } from "../../proto/generated/index.js";
import { records, unlessDamaged, type KeptProfile, type Submission } from "../records.js";
import { keys } from "../storage-layout.js";

const firstShown = 10;

/** The largest power of two that leaves at least `perDoubling` of its multiples between `superstep` and its half. */
const strideAt = (superstep: number, perDoubling: number): number =>
  2 ** Math.max(0, Math.floor(Math.log2((superstep + 1) / perDoubling)));

/** The supersteps that a trace shows however fast they were: the first ten, then 11, 15, 23, 31, 47 and so on. */
export const isInSample = (superstep: number): boolean =>
  superstep < firstShown || (superstep + 1) % strideAt(superstep, 2) === 0;

/** A plot of a job that has reached `latest` has the supersteps that pass this, of which there are at most 512. */
export const isPlotted = (superstep: number, latest: number): boolean => superstep % strideAt(latest, 256) === 0;

/** Further metrics have only their latest value. */
const plottedMetrics = 32;

/** Undefined once there are too many. */
export function seriesNamed(all: Series[], name: string): Series | undefined {
  const found = all.find((series) => series.name === name);
  if (found || all.length === plottedMetrics) return found;
  all.push({ name, supersteps: [], values: [] });
  return all.at(-1);
}

export const durationOf = ({ startMs, endMs }: RangeTiming): number => endMs - startMs;

export const isLoading = ({ firstSuperstep }: RangeTiming): boolean => firstSuperstep < 0;

/** True if `later` goes on where `earlier` ends. */
export const follows = (later: RangeTiming, earlier: RangeTiming): boolean =>
  later.epoch === earlier.epoch &&
  !isLoading(earlier) &&
  later.firstSuperstep === earlier.firstSuperstep + earlier.supersteps;

export const withoutSpans = (range: RangeTiming): RangeTiming => ({
  ...range,
  spans: "",
  containers: range.containers.map((time) => ({ ...time, spans: "" })),
});

/** Adds to `earlier` a range that follows it. */
export function extend(earlier: RangeTiming, later: RangeTiming): void {
  earlier.supersteps += later.supersteps;
  earlier.endMs = later.endMs;
  earlier.gatherMs += later.gatherMs;
  earlier.updateMs += later.updateMs;
  earlier.commitMs += later.commitMs;
  if (later.rows) earlier.rows = (earlier.rows ?? 0) + later.rows;
  earlier.isSlow = false;
  earlier.spans = "";
  earlier.containers.forEach((time, index) => {
    const more = later.containers[index]!;
    time.computeMs += more.computeMs;
    time.transferMs += more.transferMs;
    time.waitMs += more.waitMs;
    time.processorMs += more.processorMs;
    time.timesLast += more.timesLast;
    time.lateMs += more.lateMs;
    time.spans = "";
  });
}

/** A range's time by phase, in milliseconds that add up to its duration. */
export function phasesOf(
  range: RangeTiming,
): Record<"compute" | "waiting" | "transfer" | "update" | "checkpoint", number> {
  const { containers, gatherMs, updateMs, commitMs } = range;
  const mean = (field: "computeMs" | "waitMs" | "transferMs"): number =>
    containers.reduce((sum, time) => sum + time[field], 0) / containers.length;
  return {
    compute: mean("computeMs"),
    waiting: mean("waitMs"),
    transfer: mean("transferMs") + gatherMs,
    update: updateMs,
    checkpoint: commitMs,
  };
}

export const noStalls = (): Stalls => ({
  gcMs: 0,
  diskMs: 0,
  storageMs: 0,
  valuesMs: 0,
  masterValuesMs: 0,
  loadDiskMs: 0,
});

export function newProfile(submittedAtMs: number): KeptProfile {
  return {
    formatVersion: 0,
    owners: 0,
    phases: {
      ...{ dependency: 0, queue: 0, launch: 0, load: 0, compute: 0, waiting: 0, transfer: 0, update: 0 },
      ...{ checkpoint: 0, recovery: 0, resize: 0, finish: 0, other: 0 },
    },
    untilMs: submittedAtMs,
    currentPhase: "queue",
    epochs: [],
    timeline: [],
    series: [],
    partitionRows: [],
    supersteps: 0,
    trace: { spentSpans: 0, slowestMs: 0, folded: null },
    stalls: null,
    pulledBytes: 0,
    jobKind: "",
    awaitedCheckpoints: 0,
    awaitedCheckpointBytes: 0,
    shortage: null,
  };
}

/** The profile of a job that has stored none yet. Its time in the queue begins once it waits for no other job. */
export function firstProfile({ submittedAtMs, isWaiting, waitedUntilMs }: Submission): KeptProfile {
  const profile = newProfile(Math.max(submittedAtMs, waitedUntilMs));
  profile.phases.dependency = profile.untilMs - submittedAtMs;
  if (isWaiting) profile.currentPhase = "dependency";
  return profile;
}

/** A profile is only an aid, so one that is damaged counts as none. */
export async function readProfile(storage: Storage, jobId: string): Promise<KeptProfile | undefined> {
  return unlessDamaged(records.profile, await storage.read(keys.profile(jobId)));
}
