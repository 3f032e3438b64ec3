// The state machine of a job that runs in supersteps. The job runs in epochs, each with a fixed placement of partitions
// on containers. A failure ends the epoch (failures.ts), `reconcile` asks for containers in place of those that are gone
// (sizing.ts), and once they have reported it opens the next epoch, which goes on from the last commit.
import { isDeepStrictEqual } from "node:util";
import { isLaterEpoch } from "../../../cluster/authority.js";
import { place } from "../../../cluster/placement.js";
import type { AttachRequest, Epoch, Grant, OpenEpochResponse } from "../../../proto/generated/index.js";
import { Allocation, applyGrant, dismissUnwanted, finish, isGranted, lostWithWorker } from "../allocation.js";
import {
  checkJobTimeout,
  checkSuperstepTimeout,
  endEpoch,
  endPausedEpoch,
  expireContainers,
  failEpoch,
  loseContainer,
  noteExit,
  noteReached,
  releaseContainer,
} from "./failures.js";
import {
  addContainer,
  demandOf,
  giveBackReclaimed,
  maxContainers,
  renameUngranted,
  resize,
  surplusOf,
} from "./sizing.js";
import {
  containersOf,
  isReclaimed,
  isUsable,
  placementOf,
  statusReportOf,
  type CurrentEpoch,
  type Effect,
  type Event,
  type SuperstepJob,
  type SuperstepSettings,
  type TaskContainer,
} from "./state.js";

/** `stored` is the epoch that an earlier owner left. Its containers go on in it, if its barrier is still there. */
export function adoptJob(settings: SuperstepSettings, stored: Epoch | undefined): [SuperstepJob, Effect[]] {
  const job: SuperstepJob = {
    settings,
    allocation: new Allocation(),
    containers: new Map(),
    lastContainerNumber: 0,
    epoch: stored && unopenedEpoch(stored, 0),
    epochs: Math.max(stored?.number ?? 0, settings.recordedEpochs),
    lastEpochNumber: 0,
    reached: -1,
    progress: null,
    retries: { attempt: 0, streaks: new Map(), lastCause: "", retryAtMs: 0 },
    crashes: [],
    isMap: false,
    isPreempted: false,
    isReconcileDue: false,
  };
  for (const { containerId } of stored?.placements ?? []) addContainer(job, containerId, "granted", settings.leaseMs);
  return [job, stored ? [{ kind: "open-epoch", epoch: stored, follow: true }] : []];
}

export function step(job: SuperstepJob, event: Event, nowMs: number): Effect[] {
  if (job.finalState) {
    // Storing the end needs the store, which may be away for long, so the job goes on saying what it waits for.
    return event.kind === "tick" ? [{ kind: "status-report", statusReport: statusReportOf(job, nowMs) }] : [];
  }
  // A store that has rolled back can give the job to an earlier owner again, which knows nothing of the later one's work.
  if (event.kind === "report" && event.report.epochAdoption > job.settings.adoption) return [{ kind: "superseded" }];
  const isHeartbeat =
    event.kind === "report" &&
    !event.isFirst &&
    isDeepStrictEqual(job.containers.get(event.container)?.report, event.report);
  const effects = apply(job, event, nowMs);
  if (job.finalState) return [...effects, finish(job.finalState, statusReportOf(job, nowMs))];
  if (event.kind !== "report") return [...effects, ...reconcile(job, nowMs)];
  // Reconciling takes time in proportion to the job's containers, which all report at once, so many reports share one.
  if (job.isReconcileDue || (isHeartbeat && effects.length === 0)) return effects;
  job.isReconcileDue = true;
  return [...effects, { kind: "reconcile" }];
}

/** Does what the job's state calls for, whichever events have led to it. */
function reconcile(job: SuperstepJob, nowMs: number): Effect[] {
  const { allocation } = job;
  return [
    ...giveBackReclaimed(job),
    ...(allocation.latest ? resize(job) : []),
    ...(job.epoch ? pauseToResize(job) : openEpoch(job, nowMs)),
    ...allocation.update(allocation.latest && demandOf(job), statusReportOf(job, nowMs)),
  ];
}

function apply(job: SuperstepJob, event: Event, nowMs: number): Effect[] {
  if ("epochId" in event && event.epochId !== job.epoch?.record.id) {
    // The barrier of an epoch that has just failed may be the only one to tell how far that epoch came.
    if (event.kind === "barrier-status") noteReached(job, event.status.reached, 1);
    return [];
  }
  switch (event.kind) {
    case "resource-manager-connected":
      job.allocation.note(event, nowMs);
      renameUngranted(job);
      return [];
    case "resource-manager-away":
      job.allocation.note(event, nowMs);
      return [];
    case "allocation":
      // The first answer lists the containers of an earlier owner, which this one takes over.
      for (const { containerId } of job.allocation.latest ? [] : event.allocation.containers)
        if (!job.containers.has(containerId)) addContainer(job, containerId, "waiting");
      job.allocation.note(event, nowMs);
      return event.allocation.containers.flatMap((grant) => noteGrant(job, grant, nowMs));
    case "report":
      return noteReport(job, event.container, event.report, event.isFirst, nowMs);
    case "barrier-status":
      return noteBarrierStatus(job, event.status, nowMs);
    case "barrier-not-ready":
      job.epoch!.notReadyReason = event.cause;
      return [];
    case "barrier-lost":
      return failEpoch(job, { code: "FAILURE_CODE_EPOCH_BROKEN", message: event.cause }, nowMs);
    case "reconcile":
      job.isReconcileDue = false;
      return [];
    case "tick":
      checkJobTimeout(job, event.unixMs, nowMs);
      return expireContainers(job, event.isStoreAway, nowMs);
  }
}

function noteGrant(job: SuperstepJob, grant: Grant, nowMs: number): Effect[] {
  const container = job.containers.get(grant.containerId);
  if (!container) return [];
  if (!isGranted(container)) container.reportDueAtMs = nowMs + job.settings.launchTimeoutMs;
  applyGrant(container, grant);
  if (grant.state === "GRANT_STATE_EXITED") return noteExit(job, container, grant.exit!, nowMs);
  if (grant.state !== "GRANT_STATE_LOST") return [];
  if (!isReclaimed(container)) return loseContainer(job, container, lostWithWorker, nowMs);
  const how = container.isPreempted ? "preempted, and taken back" : "taken back";
  return releaseContainer(job, container, `was ${how} for ${container.reclaimedFor}`);
}

function noteReport(job: SuperstepJob, id: string, report: AttachRequest, isFirst: boolean, nowMs: number): Effect[] {
  // Until the resource-manager has answered, an unknown container may be one that the stored epoch is too old to name.
  const container = job.containers.get(id) ?? (job.allocation.latest ? undefined : addContainer(job, id, "granted"));
  if (!container) return [dismissUnwanted(id)];
  container.grant = "granted";
  container.report = report;
  if (report.isMap) job.isMap = true;
  if (isFirst) container.partitions = report.partitions;
  container.reportDueAtMs = nowMs + job.settings.leaseMs;
  // A sync-barrier that dies forgets how far the job has come, but a commit shows it. It may precede the latest failure.
  if (report.progress) noteReached(job, report.progress.supersteps - 1, 1);

  const current = job.epoch?.record;
  const joined = { adoption: report.epochAdoption, number: report.epochNumber };
  job.epochs = Math.max(job.epochs, report.epochNumber);
  // A container takes only an epoch that is later than its own, so this one could never join the current epoch.
  if (current && isLaterEpoch(joined, current)) return endEpoch(job, "The store has rolled back to an earlier epoch.");
  if (!current || report.epochId !== current.id) return isFirst ? sendTask(job, container) : [];

  container.attempt = job.epoch!.attempt;
  if (id === current.master && report.progress) job.progress = report.progress;
  switch (report.outcome) {
    case undefined:
      return isFirst ? sendTask(job, container) : [];
    case "succeeded":
      job.finalState = { state: "JOB_STATE_SUCCEEDED", epochId: current.id };
      return [];
    case "failure":
      return failEpoch(job, report.failure!, nowMs);
    case "paused":
      return endPausedEpoch(job);
  }
}

function noteBarrierStatus(job: SuperstepJob, status: OpenEpochResponse, nowMs: number): Effect[] {
  const epoch = job.epoch!;
  const isOpening = !epoch.status;
  epoch.status = status;
  // The superstep that an opening epoch reports was reached before the failure that began it, which still counts.
  noteReached(job, status.reached, isOpening ? 1 : 0);
  const disconnected = new Set(status.disconnected);
  for (const container of job.containers.values()) {
    if (disconnected.has(container.id)) container.disconnectedSinceMs ??= nowMs;
    else container.disconnectedSinceMs = undefined;
  }
  checkSuperstepTimeout(job);
  if (!isOpening) return [];
  epoch.record = { ...epoch.record, barrierAddress: status.barrierAddress };
  job.epochs = Math.max(job.epochs, epoch.record.number);
  return [...job.containers.values()].flatMap((container) => sendTask(job, container));
}

/** Sends a container its task, if the current epoch is open and the container is in it. */
function sendTask(job: SuperstepJob, container: TaskContainer): Effect[] {
  const { epoch, reached } = job;
  const partitions = placementOf(job, container.id);
  if (!epoch?.status || !container.report || !partitions) return [];
  container.partitions = partitions;
  const { record, isPausing: shouldPause } = epoch;
  return [{ kind: "task", container: container.id, epoch: record, partitions, reached, shouldPause }];
}

/** Asks the master to commit and pause once a container is to leave, or all that are to join are ready. */
function pauseToResize(job: SuperstepJob): Effect[] {
  const { epoch } = job;
  if (!epoch?.status || epoch.isPausing) return [];
  const joining = containersOf(job, (container) => isUsable(container) && !placementOf(job, container.id));
  const mustShrink = containersOf(job, isReclaimed).length > 0;
  const canGrow = joining.length > 0 && epoch.record.placements.length < maxContainers(job);
  if (!mustShrink && !(canGrow && joining.every(({ report }) => report))) return [];
  epoch.isPausing = true;
  return sendTask(job, job.containers.get(epoch.record.master)!);
}

const unopenedEpoch = (record: Epoch, attempt: number): CurrentEpoch => ({
  record,
  partitions: new Map(record.placements.map(({ containerId, partitions }) => [containerId, partitions])),
  notReadyReason: "",
  isPausing: false,
  attempt,
});

/** Opens an epoch once every container that can be had has reported which partitions it holds. */
function openEpoch(job: SuperstepJob, nowMs: number): Effect[] {
  const { allocation, settings } = job;
  const { spec, adoption, leaseMs, randomHex } = settings;
  const usable = containersOf(job, isUsable);
  if (usable.length === 0 || usable.some(({ report }) => !report) || nowMs < job.retries.retryAtMs) return [];
  // The survivors go on by themselves once the resource-manager has been away for a lease.
  const awaitsAnswer = !allocation.latest || containersOf(job, ({ grant }) => grant === "asked").length > 0;
  if (awaitsAnswer && nowMs - (allocation.awaySinceMs ?? nowMs) < leaseMs) return [];

  const number = Math.max(job.epochs, job.lastEpochNumber) + 1;
  job.lastEpochNumber = number;
  const surplus = new Set(surplusOf(job, usable));
  const chosen = usable.filter((container) => !surplus.has(container));
  const placements = place(spec.partitions, new Map(chosen.map(({ id, partitions }) => [id, partitions]))).map(
    (placement) => ({ ...placement, dataAddress: job.containers.get(placement.containerId)!.report!.dataAddress }),
  );
  // The master's work comes on top of its container's, so it goes to the container with the fewest partitions.
  const master = placements.reduce((best, next) => (next.partitions.length < best.partitions.length ? next : best));
  const record = {
    formatVersion: 0,
    adoption,
    number,
    id: `${number}-${randomHex(6)}`,
    barrierAddress: "",
    master: master.containerId,
    placements,
    quorum: spec.quorum,
    graceMs: spec.graceMs,
  };
  job.epoch = unopenedEpoch(record, job.retries.attempt);
  return [{ kind: "open-epoch", epoch: record, follow: false }];
}
