import type {
  AttachRequest,
  Demand,
  Epoch,
  JobSpec,
  OpenEpochResponse,
  Progress,
  Resources,
  StatusReport,
} from "../../../proto/generated/index.js";
import { limits } from "../../../sdk/limits.js";
import { shortened } from "../../../sdk/wording.js";
import type { RetryLimit, Streak } from "../../common/failure-table.js";

export interface LifeOptions {
  readonly spec: JobSpec;
  /** Unix time. */
  readonly submittedAtMs: number;
  /** The number of this adoption of the job. */
  readonly adoption: number;
  /** How many epochs the job's profile shows. The store may have forgotten them. */
  readonly recordedEpochs: number;
  readonly leaseMs: number;
  /** How long a granted container may take to attach. */
  readonly launchTimeoutMs: number;
  /** A short random text, which keeps the names of containers and epochs from being used twice. */
  readonly nonce: () => string;
}

/** A container that the job has or wants. */
export interface Member {
  readonly id: string;
  /** "asked" until the resource-manager has answered. */
  grant: "asked" | "waiting" | "granted";
  worker: string;
  reclaimedFor: string;
  /** It is lost unless it has been heard by then. */
  dueAtMs: number;
  /** Its latest. */
  report: AttachRequest | undefined;
  /** What it holds, or will once its latest task reaches it. */
  partitions: readonly number[];
  /** The attempt in which it was asked for, or whose epoch it has since taken up. */
  attempt: number;
  /** Since when the barrier has had no stream from it. */
  cutOffSinceMs: number | undefined;
}

export interface CurrentEpoch {
  record: Epoch;
  /** The partitions of each container in it. */
  readonly places: ReadonlyMap<string, number[]>;
  /** Undefined until the sync-barrier has opened it. */
  status: OpenEpochResponse | undefined;
  /** Why it has not opened yet. */
  obstacle: string;
  isPausing: boolean;
  /** How far into a superstep the cluster, and not the job's code, was last seen to hold it up. */
  heldUp?: Pick<OpenEpochResponse, "superstep" | "waitedMs">;
  /** The attempt in which it was opened. */
  readonly attempt: number;
}

/** What has gone wrong since the job last reached a new superstep. */
export interface Failures {
  /** Each failure that counts begins a new attempt. */
  attempt: number;
  /** Failures of an attempt before `nextAttempt` have been counted already. */
  readonly streaks: Map<RetryLimit, Streak & { readonly nextAttempt: number }>;
  /** The latest failure, and the end of the pause that follows it. */
  cause: string;
  retryAtMs: number;
}

/** A job from its adoption to its end. It is a pure state machine: time comes in as an argument, and effects go out. */
export interface JobLife {
  readonly options: LifeOptions;
  readonly members: Map<string, Member>;
  /** How many containers have been named. */
  named: number;
  /** Undefined between epochs. */
  epoch: CurrentEpoch | undefined;
  /** The highest number of an epoch that is known to have opened. */
  epochs: number;
  /** The highest number that this owner has given to an epoch. One that seemed not to open may yet reach the store. */
  lastEpochNumber: number;
  /** The highest superstep that is known to have started, or -1. */
  reached: number;
  progress: Progress | null;
  readonly failures: Failures;
  /** True from giving back all containers until it has some again. */
  isPreempted: boolean;
  /** What the resource-manager last said. Undefined until it has said which containers the job has. */
  market: { largest: Resources | null; reason: string } | undefined;
  resourceManagerAwaySinceMs: number | undefined;
  ending: Ending | undefined;
  /** A "review" has been asked for, and has not come yet. */
  awaitsReview: boolean;
  /** What the resource-manager was last told, as JSON. */
  readonly told: { demand: string; statusReport: string };
}

export type Ending = { state: "JOB_STATE_SUCCEEDED"; epochId: string } | { state: "JOB_STATE_FAILED"; error: string };

export type Effect =
  | { kind: "demand"; demand: Demand }
  | { kind: "statusReport"; statusReport: StatusReport }
  /** Any earlier epoch is no longer followed. */
  | { kind: "open-epoch"; epoch: Epoch; follow: boolean }
  | { kind: "task"; container: string; epoch: Epoch; partitions: number[]; reached: number; shouldPause: boolean }
  | { kind: "dismiss"; container: string; reason: string }
  | { kind: "epoch-ended"; epoch: Epoch; cause: string; isPlanned: boolean }
  /** Send the event of this name, after those that have arrived meanwhile. */
  | { kind: "review" }
  /** The job has been adopted since, so this owner must give it up. */
  | { kind: "outranked" }
  | { kind: "finish"; ending: Ending; statusReport: StatusReport };

export function addMember(life: JobLife, id: string, grant: Member["grant"], dueAtMs: number): Member {
  const member = {
    id,
    grant,
    worker: "",
    reclaimedFor: "",
    dueAtMs,
    report: undefined,
    partitions: [],
    attempt: life.failures.attempt,
    cutOffSinceMs: undefined,
  };
  life.members.set(id, member);
  life.named = Math.max(life.named, parseInt(id) || 0);
  return member;
}

export const unopened = (record: Epoch, attempt: number): CurrentEpoch => ({
  record,
  places: new Map(record.placements.map(({ containerId, partitions }) => [containerId, partitions])),
  status: undefined,
  obstacle: "",
  isPausing: false,
  attempt,
});

export const membersOf = (life: JobLife, test: (member: Member) => boolean): Member[] =>
  [...life.members.values()].filter(test);

export const isUsable = (member: Member): boolean => member.grant === "granted" && member.reclaimedFor === "";

/** A container's partitions in the current epoch; undefined if it has no place there. */
export const placeOf = (life: JobLife, container: string): number[] | undefined => life.epoch?.places.get(container);

export function endEpoch(life: JobLife, cause: string, isPlanned = false): Effect[] {
  const { epoch } = life;
  life.epoch = undefined;
  for (const member of life.members.values()) member.cutOffSinceMs = undefined;
  return epoch ? [{ kind: "epoch-ended", epoch: epoch.record, cause, isPlanned }] : [];
}

export function dropMember(life: JobLife, member: Member, cause: string): Effect[] {
  life.members.delete(member.id);
  const ended = placeOf(life, member.id) ? endEpoch(life, cause) : [];
  return [{ kind: "dismiss", container: member.id, reason: cause }, ...ended];
}

export function fail(life: JobLife, error: string): void {
  life.ending ??= { state: "JOB_STATE_FAILED", error: shortened(error, 2 * limits.errorLength) };
}
