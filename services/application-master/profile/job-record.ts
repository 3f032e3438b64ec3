import type { Epoch, Timings } from "../../../proto/generated/index.js";
import type { KeptProfile } from "../../common/records.js";
import type { SpanRecord, Traceparent } from "../../common/traceparent.js";
import { addEpoch, addStretch, addTotals, advance, epochNumbered, type Phase } from "./profile.js";
import { TraceSampler } from "./trace-sampler.js";
import type { Random } from "../../../base/random.js";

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
/** A gap below this between two stretches is rounding. */
const gapMs = 0.01;

/** Turns what happens to a job into its profile and its spans. Each moment of its life goes to one phase. */
export class JobRecord {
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
    this.sampler =
      job === undefined ? undefined : new TraceSampler(profile, job, random, (span) => this.spans.push(span));
  }

  /** Whether the job has containers, or waits for room. */
  noteRoom(hasRoom: boolean, nowMs: number): void {
    if (!hasRoom) this.enter("queue", nowMs);
    else if (this.profile.currentPhase === "queue") this.enter(this.interruption() ?? "launch", nowMs);
  }

  /** `isAdopted` if it began under an earlier owner, which may have died before it stored that. */
  epochBegan({ number, master, placements }: Epoch, isAdopted: boolean, nowMs: number): void {
    const { profile } = this;
    if (isAdopted && epochNumbered(profile, number)?.endedAtMs === 0) return;
    const containers = placements.map(({ containerId, partitions }) => ({
      containerId,
      partitions,
      worker: "",
      isMaster: containerId === master,
    }));
    this.sampler?.cut();
    const phase = this.interruption() ?? "load";
    addEpoch(profile, { number, containers, partitionMs: [], endedAtMs: 0, cause: "", isFailure: false });
    if (isAdopted) profile.currentPhase = "other";
    else this.enter(phase, nowMs);
  }

  /** An owner that has adopted a job learns its workers only later. */
  nameWorkers(workerOf: (containerId: string) => string | undefined): void {
    for (const container of this.profile.epochs.at(-1)?.containers ?? [])
      container.worker ||= workerOf(container.containerId) ?? "";
  }

  /** The time since the last superstep that was heard of is lost, and so belongs to what follows. */
  epochEnded(number: number, cause: string, isFailure: boolean, nowMs: number): void {
    const epoch = epochNumbered(this.profile, number);
    if (!epoch) return;
    this.sampler?.cut();
    Object.assign(epoch, { cause, isFailure, endedAtMs: nowMs });
    if (this.profile.currentPhase !== "queue") this.profile.currentPhase = this.interruption()!;
  }

  addTimings(timings: Timings): void {
    const { profile, sampler } = this;
    const epoch = profile.epochs.at(-1);
    if (epoch?.number !== timings.epoch || epoch.endedAtMs > 0) return;
    for (const stretch of timings.stretches) {
      if (stretch.startMs > profile.untilMs + gapMs) this.closePhase(stretch.startMs);
      addStretch(profile, stretch);
      profile.currentPhase = "other";
      sampler?.add(stretch);
    }
    addTotals(profile, epoch, timings);
    for (const checkpoint of timings.checkpoints) sampler?.addCheckpoint(checkpoint);
  }

  commandsStarted(nowMs: number): void {
    this.enter("compute", nowMs);
  }

  jobEnded(hasSucceeded: boolean, nowMs: number): void {
    if (hasSucceeded && this.profile.currentPhase === "other") this.profile.currentPhase = "finish";
    this.closePhase(nowMs);
  }

  handOver(): void {
    this.sampler?.foldLatest();
  }

  /** What the job is in the middle of, if its last epoch has ended. */
  private interruption(): Phase | undefined {
    const last = this.profile.epochs.at(-1);
    return last?.endedAtMs ? (last.isFailure ? "recovery" : "resize") : undefined;
  }

  private enter(phase: Phase, nowMs: number): void {
    if (phase === this.profile.currentPhase) return;
    this.closePhase(nowMs);
    this.profile.currentPhase = phase;
  }

  private closePhase(endMs: number): void {
    const { profile, job: parent } = this;
    const { untilMs: startMs, currentPhase } = profile;
    this.sampler?.cut();
    advance(profile, endMs);
    const name = spanNames[currentPhase as Phase];
    if (parent === undefined || name === undefined || endMs <= startMs) return;
    const error =
      currentPhase === "recovery" ? profile.epochs.findLast(({ isFailure }) => isFailure)?.cause : undefined;
    this.spans.push({ name, parent, startMs, endMs, error });
  }
}
