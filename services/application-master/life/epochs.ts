import type { OpenEpochResponse } from "../../../proto/generated/index.js";
import { place } from "../../common/placement.js";
import { checkSuperstepTimeout, forgetFailures, release } from "./failures.js";
import { mostContainers, spareOf } from "./sizing.js";
import { isUsable, membersOf, placeOf, unopened, type Effect, type JobLife, type Member } from "./state.js";

/** A container's task, if the current epoch is open and has a place for it. */
export function taskFor(life: JobLife, member: Member): Effect[] {
  const { epoch, reached } = life;
  const partitions = placeOf(life, member.id);
  if (!epoch?.status || !member.report || !partitions) return [];
  member.partitions = partitions;
  return [
    { kind: "task", container: member.id, epoch: epoch.record, partitions, reached, shouldPause: epoch.isPausing },
  ];
}

export function noteBarrierStatus(life: JobLife, status: OpenEpochResponse, nowMs: number): Effect[] {
  const epoch = life.epoch!;
  const isOpening = !epoch.status;
  epoch.status = status;
  if (status.reached > life.reached) {
    life.reached = status.reached;
    // What an opening epoch reports was reached before the failure that began it.
    forgetFailures(life, isOpening ? 1 : 0);
  }
  const disconnected = new Set(status.disconnected);
  for (const member of life.members.values()) {
    member.cutOffSinceMs = disconnected.has(member.id) ? (member.cutOffSinceMs ?? nowMs) : undefined;
  }
  checkSuperstepTimeout(life);
  if (!isOpening) return [];
  epoch.record = { ...epoch.record, barrierAddress: status.barrierAddress };
  life.epochs = Math.max(life.epochs, epoch.record.number);
  return [...life.members.values()].flatMap((member) => taskFor(life, member));
}

/** Gives back reclaimed containers as soon as they hold nothing that the job needs. */
export function giveBack(life: JobLife): Effect[] {
  const reclaimed = membersOf(life, ({ reclaimedFor }) => reclaimedFor !== "");
  if (membersOf(life, isUsable).length > 0) life.isPreempted = false;
  else if (reclaimed.length > 0) life.isPreempted = true;
  return reclaimed.flatMap((member) =>
    placeOf(life, member.id) ? [] : release(life, member, `was given back for ${member.reclaimedFor}`),
  );
}

/** Asks the master to commit and pause once a container is to leave, or all that are to join are ready. */
export function pauseToResize(life: JobLife): Effect[] {
  const { epoch } = life;
  if (!epoch?.status || epoch.isPausing) return [];
  const joining = membersOf(life, (member) => isUsable(member) && !placeOf(life, member.id));
  const isLeft = membersOf(life, ({ reclaimedFor }) => reclaimedFor !== "").length > 0;
  const canGrow = joining.length > 0 && epoch.record.placements.length < mostContainers(life);
  if (!isLeft && !(canGrow && joining.every(({ report }) => report))) return [];
  epoch.isPausing = true;
  return taskFor(life, life.members.get(epoch.record.master)!);
}

/** Opens an epoch once every container that can be had has reported what it holds. */
export function openEpoch(life: JobLife, nowMs: number): Effect[] {
  const { spec, adoption, leaseMs, nonce } = life.options;
  const usable = membersOf(life, isUsable);
  const isAnswerDue = nowMs - (life.resourceManagerAwaySinceMs ?? nowMs) < leaseMs;
  const awaitsAnswer = !life.market || membersOf(life, ({ grant }) => grant === "asked").length > 0;
  if (usable.length === 0 || usable.some(({ report }) => !report)) return [];
  if ((awaitsAnswer && isAnswerDue) || nowMs < life.failures.retryAtMs) return [];

  const number = Math.max(life.epochs, life.lastEpochNumber) + 1;
  life.lastEpochNumber = number;
  const spare = new Set(spareOf(life, usable));
  const chosen = usable.filter((member) => !spare.has(member));
  const placements = place(spec.partitions, new Map(chosen.map(({ id, partitions }) => [id, partitions]))).map(
    (placement) => ({ ...placement, dataAddress: life.members.get(placement.containerId)!.report!.dataAddress }),
  );
  // The master's work comes on top of its container's, so it goes where there is least.
  const master = placements.reduce((best, next) => (next.partitions.length < best.partitions.length ? next : best));
  const { quorum, graceMs } = spec;
  const id = `${number}-${nonce()}${nonce()}`;
  const record = {
    formatVersion: 0,
    adoption,
    number,
    id,
    barrierAddress: "",
    master: master.containerId,
    placements,
    quorum,
    graceMs,
  };
  life.epoch = unopened(record, life.failures.attempt);
  return [{ kind: "open-epoch", epoch: record, follow: false }];
}
