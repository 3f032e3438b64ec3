// How supersteps look in a trace.
import type { EpochProfile, ProfiledContainer, RangeTiming } from "../../../proto/generated/index.js";
import { limits } from "../../../sdk/limits.js";
import { ranges } from "../../../sdk/ranges.js";
import { decodeOwnSpans } from "../../common/own-spans.js";
import { isLoading, phasesOf } from "../../common/stretch.js";
import { childOf, type SpanRecord, type Traceparent } from "../../common/traceparent.js";
import type { Random } from "../../../base/random.js";

type Attributes = SpanRecord["attributes"];
type Call = SpanRecord & { identity: Traceparent; endMs: number };

/** Of more than this, a superstep shows those that came last. */
const shownContainers = 16;

const rounded = (ms: number): number => Math.round(ms * 1000) / 1000;

const describe = ({ containerId, worker, partitions }: ProfiledContainer, prefix: string): Attributes => ({
  [`${prefix}.id`]: containerId,
  [`${prefix}.worker`]: worker,
  [`${prefix}.partitions`]: ranges(partitions),
});

/** What a single superstep and a summary both say. */
function attributesOf(stretch: RangeTiming, { containers }: EpochProfile): Attributes {
  const { epoch, supersteps, containers: times } = stretch;
  const last = times.reduce((latest, time) => (time.waitMs < latest.waitMs ? time : latest));
  const phases = Object.entries(phasesOf(stretch)).map(([name, ms]) => [`lockstep.${name}_ms`, rounded(ms)] as const);
  return {
    "lockstep.epoch": epoch,
    ...Object.fromEntries(phases),
    ...describe(containers[times.indexOf(last)]!, "lockstep.straggler"),
    "lockstep.straggler.partition": supersteps === 1 ? last.slowestPartition : undefined,
    "lockstep.straggler.late_ms": rounded(last.lateMs),
  };
}

export function summarySpan(stretch: RangeTiming, epoch: EpochProfile, job: Traceparent): SpanRecord {
  const { firstSuperstep: first, supersteps, startMs, endMs } = stretch;
  const attributes = {
    "lockstep.superstep": first,
    "lockstep.supersteps": supersteps,
    ...attributesOf(stretch, epoch),
  };
  return { name: "supersteps", parent: job, startMs, endMs, attributes };
}

/** Each comes after its parent. One whose parent is not among them goes straight under the call. */
function spansUnder(call: Call, encoded: string, most: number): SpanRecord[] {
  const identities = new Map<string | undefined, Traceparent>();
  const own = decodeOwnSpans(encoded).sort((a, b) => a.startMs - b.startMs);
  return own.slice(0, most).map(({ id, parentId, startMs, endMs, events, ...rest }) => {
    const identity = childOf(call.identity, id);
    const parent = identities.get(parentId) ?? call.identity;
    identities.set(id, identity);
    return {
      ...{ ...rest, identity, parent, startMs: call.endMs + startMs, endMs: call.endMs + endMs },
      events: events?.map((event) => ({ ...event, atMs: call.endMs + event.atMs })),
    };
  });
}

/** One superstep, or an epoch's loading, in full. Each span comes after its parent. */
export function superstepSpans(
  stretch: RangeTiming,
  epoch: EpochProfile,
  job: Traceparent,
  random: Random,
): SpanRecord[] {
  const { firstSuperstep: superstep, startMs, endMs, gatherMs, updateMs, commitMs } = stretch;
  const [name, work, answer] = isLoading(stretch) ? ["loading", "load", "init"] : ["superstep", "compute", "update"];
  const identity = childOf(job, random.hex(8));
  const attributes = {
    "lockstep.superstep": isLoading(stretch) ? undefined : superstep,
    ...attributesOf(stretch, epoch),
  };
  const spans: SpanRecord[] = [{ name, parent: job, identity, startMs, endMs, attributes }];
  let ownLeft: number = limits.ownSpans;

  /** Lays out one container's parts end to end, and leaves out those that are too short to see. */
  function addRow(
    container: ProfiledContainer,
    fromMs: number,
    parts: [name: string, ms: number, own?: string][],
  ): void {
    const common = { parent: identity, attributes: describe(container, "lockstep.container") };
    for (const [part, ms, own] of parts) {
      const call = {
        ...common,
        name: part,
        identity: childOf(job, random.hex(8)),
        startMs: fromMs,
        endMs: (fromMs += ms),
      };
      if (own === undefined && ms < 0.02) continue;
      const inner = spansUnder(call, own ?? "", ownLeft);
      ownLeft -= inner.length;
      spans.push(call, ...inner);
    }
  }

  const master = epoch.containers.find(({ isMaster }) => isMaster)!;
  addRow(master, endMs - commitMs - updateMs - gatherMs, [
    ["gather", gatherMs],
    [answer, updateMs, stretch.spans],
    ["commit", commitMs],
  ]);
  const lastFirst = [...stretch.containers.entries()].sort(([, a], [, b]) => a.waitMs - b.waitMs);
  for (const [index, time] of lastFirst.slice(0, shownContainers)) {
    addRow(epoch.containers[index]!, startMs, [
      ["transfer", time.transferMs],
      [work, time.computeMs, time.spans],
      ["wait", time.waitMs],
    ]);
  }
  return spans;
}
