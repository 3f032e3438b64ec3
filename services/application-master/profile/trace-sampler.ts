import type { CheckpointTime, EpochProfile, RangeTiming } from "../../../proto/generated/index.js";
import type { KeptProfile } from "../../common/records.js";
import { durationOf, extend, follows, isInSample, withoutSpans } from "../../common/stretch.js";
import type { SpanRecord, Traceparent } from "../../common/traceparent.js";
import { epochNumbered } from "./profile.js";
import { summarySpan, superstepSpans } from "./superstep-spans.js";
import type { Random } from "../../../base/random.js";

/**
 * How many spans supersteps may have taken: `first`, and `perDoubling` more each time that the job doubles in length.
 * Those that matter most may go `reserve` beyond that. It comes to 4,300 after 100,000 supersteps.
 */
const allowance = { first: 800, perDoubling: 150, reserve: 1_000 };
/** A superstep that is this much slower than all before it matters most. */
const recordFactor = 1.5;
const shownAfterFailure = 2;

/**
 * Chooses the supersteps that a job's trace shows in full, and folds the others into summaries, so that the two
 * together cover all the time. What it needs to go on under another owner is in the profile.
 */
export class TraceSampler {
  /** It is shown in full if it turns out to be the last of its epoch. */
  private latest: RangeTiming | undefined;
  private sinceLoading = Infinity;

  constructor(
    private readonly profile: KeptProfile,
    private readonly job: Traceparent,
    private readonly random: Random,
    private readonly emit: (span: SpanRecord) => void,
  ) {}

  add(stretch: RangeTiming): void {
    const { trace } = this.profile;
    const { firstSuperstep, supersteps, isSlow } = stretch;
    this.foldLatest();
    this.sinceLoading = firstSuperstep < 0 ? 0 : this.sinceLoading + supersteps;
    if (supersteps > 1) return this.fold(stretch);

    const isRecord = isSlow && durationOf(stretch) > recordFactor * trace.slowestMs;
    if (isRecord) trace.slowestMs = durationOf(stretch);
    const mattersMost = isRecord || firstSuperstep < 0 || isInSample(firstSuperstep);
    const matters = mattersMost || isSlow || this.sinceLoading <= shownAfterFailure;
    if (!(matters && this.show(stretch, mattersMost || !isSlow))) this.latest = stretch;
  }

  addCheckpoint({ supersteps, startMs, endMs, sizeBytes }: CheckpointTime): void {
    const attributes = { "lockstep.supersteps": supersteps, "lockstep.size_bytes": sizeBytes };
    if (this.canSpend(1, false)) this.spend([{ name: "checkpoint", parent: this.job, startMs, endMs, attributes }]);
  }

  /** The supersteps break off here. */
  cut(): void {
    if (this.latest && !this.show(this.latest, true)) this.fold(this.latest);
    this.latest = undefined;
    this.summarize();
  }

  /** Leaves nothing here that the profile lacks. */
  foldLatest(): void {
    if (this.latest) this.fold(this.latest);
    this.latest = undefined;
  }

  private show(stretch: RangeTiming, mayUseReserve: boolean): boolean {
    // Making the spans has a cost too, so the least that they can be is checked first.
    if (!this.canSpend(3, mayUseReserve)) return false;
    const spans = superstepSpans(stretch, this.epochOf(stretch), this.job, this.random);
    if (!this.canSpend(spans.length + 1, mayUseReserve)) return false;
    this.summarize();
    this.spend(spans);
    return true;
  }

  private fold(stretch: RangeTiming): void {
    const { trace } = this.profile;
    if (trace.folded && follows(stretch, trace.folded)) return extend(trace.folded, stretch);
    this.summarize();
    trace.folded = withoutSpans(stretch);
  }

  private summarize(): void {
    const { trace } = this.profile;
    if (trace.folded) this.spend([summarySpan(trace.folded, this.epochOf(trace.folded), this.job)]);
    trace.folded = null;
  }

  private canSpend(spans: number, mayUseReserve: boolean): boolean {
    const { first, perDoubling, reserve } = allowance;
    const allowed = first + perDoubling * Math.log2(1 + this.profile.supersteps) + (mayUseReserve ? reserve : 0);
    return this.profile.trace.spentSpans + spans <= allowed;
  }

  private spend(spans: readonly SpanRecord[]): void {
    this.profile.trace.spentSpans += spans.length;
    spans.forEach(this.emit);
  }

  private epochOf({ epoch }: RangeTiming): EpochProfile {
    return epochNumbered(this.profile, epoch)!;
  }
}
