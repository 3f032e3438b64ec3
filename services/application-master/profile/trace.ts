// A job's supersteps in its trace: which of them are shown in full, and the spans that show them.
import { limits } from "../../../base/limits.js";
import type { Random } from "../../../base/random.js";
import { formatRanges } from "../../../base/wording.js";
import type { KeptProfile } from "../../../cluster/records.js";
import {
  durationOf,
  extend,
  follows,
  isInSample,
  isLoading,
  phasesOf,
  withoutSpans,
} from "../../../cluster/telemetry/profile.js";
import { childOf, decodeOwnSpans, type SpanRecord, type Traceparent } from "../../../cluster/telemetry/spans.js";
import type { CheckpointTime, EpochProfile, ProfiledContainer, RangeTiming } from "../../../proto/generated/index.js";

/**
 * How many spans supersteps may have taken: `first`, and `perDoubling` more each time that the job doubles in length.
 * Essential supersteps may go `reserve` beyond that. It comes to 4,300 after 100,000 supersteps.
 */
const spanBudget = { first: 800, perDoubling: 150, reserve: 1_000 };
/** A superstep that is this much slower than all before it is essential. */
const recordFactor = 1.5;
/** So many supersteps after each loading are shown, to follow a recovery through. */
const shownAfterFailure = 2;

/**
 * Chooses the supersteps that a job's trace shows in full, and folds the others into summaries, so that the two
 * together cover all the time. What it needs to go on under another owner is in the profile.
 */
export class TraceSampler {
  /** The latest superstep, which is held back to be shown in full if it turns out to be the last of its epoch. */
  private latest: RangeTiming | undefined;
  private sinceLoading = Infinity;

  constructor(
    private readonly profile: KeptProfile,
    private readonly job: Traceparent,
    private readonly random: Random,
    private readonly emitted: SpanRecord[],
  ) {}

  add(range: RangeTiming): void {
    const { trace } = this.profile;
    const { firstSuperstep, supersteps, isSlow } = range;
    this.foldLatest();
    this.sinceLoading = firstSuperstep < 0 ? 0 : this.sinceLoading + supersteps;
    if (supersteps > 1) return this.fold(range);

    const isRecord = isSlow && durationOf(range) > recordFactor * trace.slowestMs;
    if (isRecord) trace.slowestMs = durationOf(range);
    const isEssential = isRecord || firstSuperstep < 0 || isInSample(firstSuperstep);
    const isNotable = isEssential || isSlow || this.sinceLoading <= shownAfterFailure;
    const isShown = isNotable && this.show(range, isEssential || !isSlow);
    if (!isShown) this.latest = range;
  }

  addCheckpoint({ supersteps, startMs, endMs, sizeBytes }: CheckpointTime): void {
    const attributes = { "lockstep.supersteps": supersteps, "lockstep.size_bytes": sizeBytes };
    if (this.canSpend(1, false)) this.spend([{ name: "checkpoint", parent: this.job, startMs, endMs, attributes }]);
  }

  /** Emits all that is held back, because the run of supersteps breaks off here. */
  flush(): void {
    if (this.latest && !this.show(this.latest, true)) this.fold(this.latest);
    this.latest = undefined;
    this.summarize();
  }

  /** Moves the superstep that is held back into the profile, where another owner can find it. */
  foldLatest(): void {
    if (this.latest) this.fold(this.latest);
    this.latest = undefined;
  }

  private show(range: RangeTiming, mayUseReserve: boolean): boolean {
    // Making the spans takes time, so the budget is first checked for the fewest that a superstep can have.
    if (!this.canSpend(3, mayUseReserve)) return false;
    const spans = superstepSpans(range, this.epochOf(range), this.job, this.random);
    if (!this.canSpend(spans.length + 1, mayUseReserve)) return false;
    this.summarize();
    this.spend(spans);
    return true;
  }

  private fold(range: RangeTiming): void {
    const { trace } = this.profile;
    if (trace.folded && follows(range, trace.folded)) return extend(trace.folded, range);
    this.summarize();
    trace.folded = withoutSpans(range);
  }

  private summarize(): void {
    const { trace } = this.profile;
    if (!trace.folded) return;
    const { firstSuperstep, supersteps, startMs, endMs } = trace.folded;
    const extent = { "lockstep.superstep": firstSuperstep, "lockstep.supersteps": supersteps };
    const attributes = { ...extent, ...attributesOf(trace.folded, this.epochOf(trace.folded)) };
    this.spend([{ name: "supersteps", parent: this.job, startMs, endMs, attributes }]);
    trace.folded = null;
  }

  private canSpend(spans: number, mayUseReserve: boolean): boolean {
    const { first, perDoubling, reserve } = spanBudget;
    const allowed = first + perDoubling * Math.log2(1 + this.profile.supersteps) + (mayUseReserve ? reserve : 0);
    return this.profile.trace.spentSpans + spans <= allowed;
  }

  private spend(spans: readonly SpanRecord[]): void {
    this.profile.trace.spentSpans += spans.length;
    this.emitted.push(...spans);
  }

  private epochOf({ epoch }: RangeTiming): EpochProfile {
    return this.profile.epochs.find(({ number }) => number === epoch)!;
  }
}

type Attributes = SpanRecord["attributes"];
/** A step of a superstep, with the encoded spans that the job's code has made in it. */
type Part = [name: string, ms: number, own?: string];
type Call = SpanRecord & { identity: Traceparent; endMs: number };

/** A superstep with more containers than this shows those that arrived last. */
const maxShownContainers = 16;

const rounded = (ms: number): number => Math.round(ms * 1000) / 1000;

const containerAttributes = ({ containerId, worker, partitions }: ProfiledContainer, prefix: string): Attributes => ({
  [`${prefix}.id`]: containerId,
  [`${prefix}.worker`]: worker,
  [`${prefix}.partitions`]: formatRanges(partitions),
});

/** The attributes that a single superstep and a summary both have. */
function attributesOf(range: RangeTiming, { containers }: EpochProfile): Attributes {
  const { epoch, supersteps, containers: times } = range;
  const last = times.reduce((latest, time) => (time.waitMs < latest.waitMs ? time : latest));
  const phases = Object.entries(phasesOf(range)).map(([name, ms]) => [`lockstep.${name}_ms`, rounded(ms)] as const);
  return {
    "lockstep.epoch": epoch,
    "lockstep.rows": range.rows,
    ...Object.fromEntries(phases),
    ...containerAttributes(containers[times.indexOf(last)]!, "lockstep.straggler"),
    "lockstep.straggler.partition": supersteps === 1 ? last.slowestPartition : undefined,
    "lockstep.straggler.late_ms": rounded(last.lateMs),
  };
}

/** The spans that the job's code made in one call, each after its parent. One without a parent goes under the call. */
function spansUnder(call: Call, encoded: string, most: number): SpanRecord[] {
  const identities = new Map<string | undefined, Traceparent>();
  const own = decodeOwnSpans(encoded).sort((a, b) => a.startMs - b.startMs);
  return own.slice(0, most).map(({ id, parentId, startMs, endMs, events, ...rest }) => {
    const identity = childOf(call.identity, id);
    const parent = identities.get(parentId) ?? call.identity;
    identities.set(id, identity);
    return {
      ...rest,
      identity,
      parent,
      startMs: call.endMs + startMs,
      endMs: call.endMs + endMs,
      events: events?.map((event) => ({ ...event, atMs: call.endMs + event.atMs })),
    };
  });
}

/** One superstep, or an epoch's loading, in full. Each span comes after its parent. */
function superstepSpans(range: RangeTiming, epoch: EpochProfile, job: Traceparent, random: Random): SpanRecord[] {
  const { firstSuperstep: superstep, startMs, endMs, gatherMs, updateMs, commitMs } = range;
  const [name, work, answer] = isLoading(range) ? ["loading", "load", "init"] : ["superstep", "compute", "update"];
  const identity = childOf(job, random.hex(8));
  const attributes = {
    "lockstep.superstep": isLoading(range) ? undefined : superstep,
    ...attributesOf(range, epoch),
  };
  const spans: SpanRecord[] = [{ name, parent: job, identity, startMs, endMs, attributes }];
  let ownLeft: number = limits.ownSpans;

  /** Lays out one container's parts end to end, and leaves out those that are too short to see. */
  function addRow(container: ProfiledContainer, fromMs: number, parts: Part[]): void {
    const common = { parent: identity, attributes: containerAttributes(container, "lockstep.container") };
    for (const [part, ms, own] of parts) {
      const call = {
        ...common,
        name: part,
        identity: childOf(job, random.hex(8)),
        startMs: fromMs,
        endMs: fromMs + ms,
      };
      fromMs = call.endMs;
      if (own === undefined && ms < 0.02) continue;
      const inner = spansUnder(call, own ?? "", ownLeft);
      ownLeft -= inner.length;
      spans.push(call, ...inner);
    }
  }

  const master = epoch.containers.find(({ isMaster }) => isMaster)!;
  addRow(master, endMs - commitMs - updateMs - gatherMs, [
    ["gather", gatherMs],
    [answer, updateMs, range.spans],
    ["commit", commitMs],
  ]);
  const lastFirst = [...range.containers.entries()].sort(([, a], [, b]) => a.waitMs - b.waitMs);
  for (const [index, time] of lastFirst.slice(0, maxShownContainers)) {
    addRow(epoch.containers[index]!, startMs, [
      ["transfer", time.transferMs],
      [work, time.computeMs, time.spans],
      ["wait", time.waitMs],
    ]);
  }
  return spans;
}
