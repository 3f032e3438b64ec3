import { isDeepStrictEqual } from "node:util";
import type { AllocateResponse, AttachRequest, Epoch, OpenEpochResponse } from "../../../proto/generated/index.js";
import { isLaterEpoch } from "../../common/authority.js";
import { giveBack, noteBarrierStatus, openEpoch, pauseToResize, taskFor } from "./epochs.js";
import { expireMembers, failByTimeout, failEpoch, noteExit, noteLoss, release } from "./failures.js";
import { askAnew, demandOf, resize } from "./sizing.js";
import { standingOf } from "./standing.js";
import { addMember, endEpoch, unopened, type Effect, type JobLife, type LifeOptions } from "./state.js";

export type Event =
  | { kind: "resource-manager-connected" }
  | { kind: "resource-manager-away" }
  | { kind: "allocation"; allocation: AllocateResponse }
  /** `isFirst` on a new stream. */
  | { kind: "report"; container: string; report: AttachRequest; isFirst: boolean }
  | { kind: "barrier-status"; epochId: string; status: OpenEpochResponse }
  /** The epoch has not opened yet, and is being tried again. */
  | { kind: "barrier-obstacle"; epochId: string; cause: string }
  | { kind: "barrier-lost"; epochId: string; cause: string }
  | { kind: "review" }
  | { kind: "tick"; unixMs: number; isStoreAway: boolean };

/** `stored` is the epoch that an earlier owner left. Its containers go on in it, if its barrier is still there. */
export function adoptJob(options: LifeOptions, stored: Epoch | undefined, nowMs: number): [JobLife, Effect[]] {
  const life: JobLife = {
    options,
    members: new Map(),
    named: 0,
    epoch: stored && unopened(stored, 0),
    epochs: Math.max(stored?.number ?? 0, options.recordedEpochs),
    lastEpochNumber: 0,
    reached: -1,
    progress: null,
    failures: { attempt: 0, streaks: new Map(), cause: "", retryAtMs: 0 },
    isPreempted: false,
    market: undefined,
    resourceManagerAwaySinceMs: nowMs,
    ending: undefined,
    awaitsReview: false,
    told: { demand: "", statusReport: "" },
  };
  for (const { containerId } of stored?.placements ?? [])
    addMember(life, containerId, "granted", nowMs + options.leaseMs);
  return [life, stored ? [{ kind: "open-epoch", epoch: stored, follow: true }] : []];
}

export function step(life: JobLife, event: Event, nowMs: number): Effect[] {
  if (life.ending) {
    // Storing the end takes the store, which may be away for long.
    return event.kind === "tick" ? [{ kind: "statusReport", statusReport: standingOf(life, nowMs) }] : [];
  }
  // A store that has rolled back can give the job to an earlier owner again. It knows nothing of the later one's work.
  if (event.kind === "report" && event.report.epochAdoption > life.options.adoption) return [{ kind: "outranked" }];
  const isHeartbeat = event.kind === "report" && !event.isFirst && isRepeated(life, event.container, event.report);
  const effects = apply(life, event, nowMs);
  if (life.ending) {
    return [
      ...effects,
      { kind: "finish", ending: life.ending, statusReport: { ...standingOf(life, nowMs), reason: "" } },
    ];
  }
  if (event.kind !== "report") return [...effects, ...review(life, nowMs)];
  // A review takes time in proportion to the job's containers, all of which report at once. So many reports share one.
  if (life.awaitsReview || (isHeartbeat && effects.length === 0)) return effects;
  life.awaitsReview = true;
  return [...effects, { kind: "review" }];
}

/** Does what the job's state calls for, whichever events have led to it. */
function review(life: JobLife, nowMs: number): Effect[] {
  return [
    ...giveBack(life),
    ...(life.market ? resize(life) : []),
    ...(life.epoch ? pauseToResize(life) : openEpoch(life, nowMs)),
    ...tell(life, nowMs),
  ];
}

const isRepeated = ({ members }: JobLife, container: string, report: AttachRequest): boolean =>
  isDeepStrictEqual(members.get(container)?.report, report);

function apply(life: JobLife, event: Event, nowMs: number): Effect[] {
  if ("epochId" in event && event.epochId !== life.epoch?.record.id) return [];
  switch (event.kind) {
    case "resource-manager-connected":
      life.told.demand = life.told.statusReport = "";
      askAnew(life);
      return [];
    case "resource-manager-away":
      life.resourceManagerAwaySinceMs ??= nowMs;
      return [];
    case "allocation":
      return noteAllocation(life, event.allocation, nowMs);
    case "report":
      return noteReport(life, event.container, event.report, event.isFirst, nowMs);
    case "barrier-status":
      return noteBarrierStatus(life, event.status, nowMs);
    case "barrier-obstacle":
      life.epoch!.obstacle = event.cause;
      return [];
    case "barrier-lost":
      return failEpoch(life, { code: "FAILURE_CODE_EPOCH_BROKEN", message: event.cause }, nowMs);
    case "review":
      life.awaitsReview = false;
      return [];
    case "tick": {
      const { spec, submittedAtMs } = life.options;
      const isOverdue = spec.timeoutMs > 0 && event.unixMs > submittedAtMs + spec.timeoutMs;
      if (isOverdue) failByTimeout(life, standingOf(life, nowMs).reason);
      return expireMembers(life, event.isStoreAway, nowMs);
    }
  }
}

function noteAllocation(life: JobLife, { containers, largest, reason }: AllocateResponse, nowMs: number): Effect[] {
  // The first answer comes before any demand, and lists what an earlier owner had.
  if (!life.market) {
    for (const { containerId } of containers)
      if (!life.members.has(containerId)) addMember(life, containerId, "waiting", Infinity);
  }
  life.market = { largest, reason };
  life.resourceManagerAwaySinceMs = undefined;
  return containers.flatMap(({ containerId, state, worker, exit, reclaimedFor }) => {
    const member = life.members.get(containerId);
    if (!member) return [];
    member.worker = worker || member.worker;
    if (state === "GRANT_STATE_EXITED") return noteExit(life, member, exit!, nowMs);
    if (state === "GRANT_STATE_LOST") {
      return reclaimedFor
        ? release(life, member, `was taken back for ${reclaimedFor}`)
        : noteLoss(life, member, "FAILURE_CODE_LOST", "was lost with its worker", nowMs);
    }
    member.reclaimedFor = reclaimedFor;
    if (member.grant === "granted") return [];
    member.grant = state === "GRANT_STATE_GRANTED" ? "granted" : "waiting";
    member.dueAtMs = nowMs + life.options.launchTimeoutMs;
    return [];
  });
}

function noteReport(
  life: JobLife,
  container: string,
  report: AttachRequest,
  isFirst: boolean,
  nowMs: number,
): Effect[] {
  // Until the resource-manager has answered, a stranger may be a container that the stored epoch is too old to name.
  const member = life.members.get(container) ?? (life.market ? undefined : addMember(life, container, "granted", 0));
  if (!member) return [{ kind: "dismiss", container, reason: "The job has gone on without it." }];
  member.grant = "granted";
  member.report = report;
  if (isFirst) member.partitions = report.partitions;
  member.dueAtMs = nowMs + life.options.leaseMs;

  const current = life.epoch?.record;
  const joined = { adoption: report.epochAdoption, number: report.epochNumber };
  life.epochs = Math.max(life.epochs, report.epochNumber);
  // A container takes only an epoch that is later than its own.
  if (current && isLaterEpoch(joined, current)) return endEpoch(life, "The store has rolled back to an earlier epoch.");
  if (!current || report.epochId !== current.id) return isFirst ? taskFor(life, member) : [];

  member.attempt = life.epoch!.attempt;
  if (container === current.master && report.progress) life.progress = report.progress;
  switch (report.outcome) {
    case undefined:
      return isFirst ? taskFor(life, member) : [];
    case "succeeded":
      life.ending = { state: "JOB_STATE_SUCCEEDED", epochId: current.id };
      return [];
    case "failure":
      return failEpoch(life, report.failure!, nowMs);
    case "paused":
      return endEpoch(life, "The job is changing its size.", true);
  }
}

/** Tells the resource-manager what has changed. */
function tell(life: JobLife, nowMs: number): Effect[] {
  const isNews = (topic: "demand" | "statusReport", value: object): boolean =>
    life.told[topic] !== (life.told[topic] = JSON.stringify(value));
  const effects: Effect[] = [];
  const demand = life.market && demandOf(life);
  if (demand && isNews("demand", demand)) effects.push({ kind: "demand", demand });
  const statusReport = standingOf(life, nowMs);
  if (isNews("statusReport", statusReport)) effects.push({ kind: "statusReport", statusReport });
  return effects;
}
