// Builds a job's profile, which says where its time has gone. It is pure: times come in as arguments, and spans go out.
import type { Random } from "../../../base/random.js";
import type { KeptProfile } from "../../../cluster/records.js";
import {
  durationOf,
  extend,
  follows,
  isLoading,
  isPlotted,
  noStalls,
  phasesOf,
  seriesNamed,
  withoutSpans,
} from "../../../cluster/telemetry/profile.js";
import type { SpanRecord, Traceparent } from "../../../cluster/telemetry/spans.js";
import type * as Proto from "../../../proto/generated/index.js";
import { TraceSampler } from "./trace.js";

type Phase = keyof Proto.Phases;

const keptEpochs = 32;
/** The timeline has at most `most` ranges, and fewer where that many would list more than `cells` containers in all. */
const timeline = { least: 2 * keptEpochs + 2, most: 240, cells: 8192 };

/** The phases that are not made of supersteps, by the names of their spans. */
const spanNames: Partial<Record<Phase, string>> = {
  queue: "queue",
  launch: "allocate",
  recovery: "recover",
  resize: "resize",
  finish: "finish",
  compute: "commands",
  other: "unrecorded",
};
/** A shorter gap between two ranges of supersteps is a rounding error. */
const gapMs = 0.01;

/** Turns what happens to a job into its profile and its spans. Each moment of its life goes to one phase. */
export class Profiler {
  /** Spans that have yet to be taken, each after its parent. */
  readonly spans: SpanRecord[] = [];
  private readonly sampler: TraceSampler | undefined;

  /** @param job The job's span, if its trace is exported. */
  constructor(
    readonly profile: KeptProfile,
    private readonly job: Traceparent | undefined,
    random: Random,
  ) {
    profile.owners++;
    if (job !== undefined) this.sampler = new TraceSampler(profile, job, random, this.spans);
  }

  /** Notes whether the job has containers, or is queued until there is room for them. */
  noteRoom(hasRoom: boolean, nowMs: number): void {
    if (!hasRoom) this.enter("queue", nowMs);
    else if (this.profile.currentPhase === "queue") this.enter(this.interruption() ?? "launch", nowMs);
  }

  /** Notes why the job lacks containers, if it does. */
  noteShortage({ reason, isAtCeiling }: Pick<Proto.AllocateResponse, "reason" | "isAtCeiling">, nowMs: number): void {
    if (reason === "" && !this.profile.shortage) return;
    this.profile.shortage ??= {
      roomMs: 0,
      roomReason: "",
      ceilingMs: 0,
      ceilingReason: "",
      sinceMs: 0,
      isAtCeiling: false,
    };
    const { shortage } = this.profile;
    if (shortage.sinceMs > 0)
      shortage[shortage.isAtCeiling ? "ceilingMs" : "roomMs"] += Math.max(0, nowMs - shortage.sinceMs);
    shortage.sinceMs = reason === "" ? 0 : nowMs;
    shortage.isAtCeiling = isAtCeiling === true;
    if (reason !== "") shortage[isAtCeiling ? "ceilingReason" : "roomReason"] = reason;
  }

  /** `isAdopted` is true if the epoch began under an earlier owner, which may have died before it stored that. */
  epochBegan({ number, master, placements }: Proto.Epoch, isAdopted: boolean, nowMs: number): void {
    const { profile } = this;
    if (isAdopted && epochNumbered(profile, number)?.endedAtMs === 0) return;
    const containers = placements.map(({ containerId, partitions }) => ({
      containerId,
      partitions,
      worker: "",
      isMaster: containerId === master,
    }));
    this.sampler?.flush();
    const phase = this.interruption() ?? "load";
    addEpoch(profile, {
      number,
      containers,
      partitionMs: [],
      partitionLoadMs: [],
      endedAtMs: 0,
      cause: "",
      isFailure: false,
    });
    if (isAdopted) profile.currentPhase = "other";
    else this.enter(phase, nowMs);
  }

  /** An owner that has adopted a job learns its workers only later. */
  nameWorkers(workerOf: (containerId: string) => string | undefined): void {
    for (const container of this.profile.epochs.at(-1)?.containers ?? [])
      container.worker ||= workerOf(container.containerId) ?? "";
  }

  /** The time since the last superstep that was heard of is lost, and so belongs to what follows. */
  epochEnded(number: number, cause: string, isFailure: boolean, nowMs: number, preemptedFor?: string): void {
    const epoch = epochNumbered(this.profile, number);
    if (!epoch) return;
    this.sampler?.flush();
    Object.assign(epoch, { cause, isFailure, preemptedFor, endedAtMs: nowMs });
    if (this.profile.currentPhase !== "queue") this.profile.currentPhase = this.interruption()!;
  }

  addTimings(timings: Proto.Timings): void {
    const { profile, sampler } = this;
    const epoch = profile.epochs.at(-1);
    if (epoch?.number !== timings.epoch || epoch.endedAtMs > 0) return;
    if (profile.currentPhase === "load") epoch.partitionLoadMs = timings.partitionLoadMs;
    for (const range of timings.ranges) {
      if (range.startMs > profile.untilMs + gapMs) this.closePhase(range.startMs);
      addRange(profile, range);
      profile.currentPhase = "other";
      sampler?.add(range);
    }
    addTotals(profile, epoch, timings);
    for (const checkpoint of timings.checkpoints) sampler?.addCheckpoint(checkpoint);
  }

  /** Notes whether all of a job's commands have their containers, or one waits to run again. */
  commandsRunning(areAllPlaced: boolean, nowMs: number): void {
    this.enter(areAllPlaced ? "compute" : "queue", nowMs);
  }

  /** A command that runs again starts from its beginning, so the time for which the job has computed is lost. */
  commandInterrupted(nowMs: number): void {
    const { phases } = this.profile;
    this.enter("queue", nowMs);
    phases.recovery += phases.compute;
    phases.compute = 0;
  }

  jobEnded(hasSucceeded: boolean, nowMs: number): void {
    if (hasSucceeded && this.profile.currentPhase === "other") this.profile.currentPhase = "finish";
    this.closePhase(nowMs);
  }

  /** Readies the profile for the job's next owner. */
  handOver(): void {
    this.sampler?.foldLatest();
  }

  /** The phase between two epochs. Undefined unless the last epoch has ended. */
  private interruption(): Phase | undefined {
    const last = this.profile.epochs.at(-1);
    if (!last?.endedAtMs) return undefined;
    return last.isFailure ? "recovery" : "resize";
  }

  private enter(phase: Phase, nowMs: number): void {
    if (phase === this.profile.currentPhase) return;
    this.closePhase(nowMs);
    this.profile.currentPhase = phase;
  }

  private closePhase(endMs: number): void {
    const { profile, job: parent } = this;
    const { untilMs: startMs, currentPhase } = profile;
    this.sampler?.flush();
    advance(profile, endMs);
    const name = spanNames[currentPhase as Phase];
    if (parent === undefined || name === undefined || endMs <= startMs) return;
    const error =
      currentPhase === "recovery" ? profile.epochs.findLast(({ isFailure }) => isFailure)?.cause : undefined;
    this.spans.push({ name, parent, startMs, endMs, error });
  }
}

const epochNumbered = (profile: Proto.Profile, number: number): Proto.EpochProfile | undefined =>
  profile.epochs.find((epoch) => epoch.number === number);

function addEpoch(profile: Proto.Profile, epoch: Proto.EpochProfile): void {
  // An epoch that never opened leaves its number to the next.
  const isKept = (number: number): boolean => number < epoch.number && number > epoch.number - keptEpochs;
  profile.epochs = [...profile.epochs.filter(({ number }) => isKept(number)), epoch];
  profile.timeline = profile.timeline.filter((range) => isKept(range.epoch));
}

/** Gives the time up to `toMs` to the current phase. */
function advance(profile: KeptProfile, toMs: number): void {
  profile.phases[profile.currentPhase as Phase] += Math.max(0, toMs - profile.untilMs);
  profile.untilMs = Math.max(toMs, profile.untilMs);
}

/** Adds a range that the profile has been advanced to. */
function addRange(profile: KeptProfile, range: Proto.RangeTiming): void {
  const { phases } = profile;
  const { firstSuperstep, supersteps, endMs } = range;
  // Its start may lie before `untilMs`, which another machine's clock has set.
  const newMs = Math.max(0, endMs - profile.untilMs);
  if (isLoading(range)) advance(profile, endMs);
  else if (newMs > 0) {
    const repeated = Math.min(Math.max(0, profile.supersteps - firstSuperstep), supersteps) / supersteps;
    phases.recovery += repeated * newMs;
    const scale = ((1 - repeated) * newMs) / Math.max(newMs, durationOf(range));
    for (const [phase, ms] of Object.entries(phasesOf(range))) phases[phase as Phase] += scale * ms;
    profile.untilMs = endMs;
  }
  profile.supersteps = Math.max(profile.supersteps, firstSuperstep + supersteps);
  profile.timeline.push(withoutSpans(range));
  coarsen(profile);
}

/** Shortens a full timeline by joining the two neighbours that are shortest together, which keeps its ranges even. */
function coarsen({ timeline: ranges }: Proto.Profile): void {
  const fitting = Math.floor(timeline.cells / ranges.at(-1)!.containers.length);
  if (ranges.length <= Math.min(timeline.most, Math.max(timeline.least, fitting))) return;
  let best = 0;
  let bestMs = Infinity;
  for (let at = 1; at < ranges.length; at++) {
    const ms = ranges[at]!.endMs - ranges[at - 1]!.startMs;
    if (ms < bestMs && follows(ranges[at]!, ranges[at - 1]!)) {
      best = at;
      bestMs = ms;
    }
  }
  const [later] = ranges.splice(best, 1);
  if (best > 0) extend(ranges[best - 1]!, later!);
}

/** Adds points to a metric's series. Those of supersteps that a recovery has repeated replace the earlier ones. */
function addPoints(series: Proto.Series, more: Proto.Series): void {
  const latest = more.supersteps.at(-1)!;
  const supersteps = [...series.supersteps.filter((superstep) => superstep < more.supersteps[0]!), ...more.supersteps];
  const values = [...series.values.slice(0, supersteps.length - more.values.length), ...more.values];
  series.values = values.filter((_, at) => isPlotted(supersteps[at]!, latest));
  series.supersteps = supersteps.filter((superstep) => isPlotted(superstep, latest));
}

/** Adds all of `timings` but its ranges. */
function addTotals(profile: Proto.Profile, epoch: Proto.EpochProfile, timings: Proto.Timings): void {
  for (const [partition, ms] of timings.partitionMs.entries())
    epoch.partitionMs[partition] = (epoch.partitionMs[partition] ?? 0) + ms;
  if (timings.partitionRows.length > 0) profile.partitionRows = timings.partitionRows;
  profile.jobKind ||= timings.jobKind;
  profile.pulledBytes += timings.pulledBytes;
  if (timings.stalls) {
    profile.stalls ??= noStalls();
    for (const [kind, ms] of Object.entries(timings.stalls)) profile.stalls[kind as keyof Proto.Stalls] += ms as number;
  }
  for (const { sizeBytes } of timings.checkpoints.filter(({ isAwaited }) => isAwaited)) {
    profile.awaitedCheckpoints++;
    profile.awaitedCheckpointBytes += sizeBytes;
  }
  for (const more of timings.series) {
    const series = seriesNamed(profile.series, more.name);
    if (series) addPoints(series, more);
  }
}
