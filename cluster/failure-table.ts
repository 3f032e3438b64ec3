// The one table that says whose a failure is, and for how long it is retried, with the times that follow from a lease.
// docs/failures.md shows both to users.
import { LockstepError, messageOf } from "../base/errors.js";
import { limits } from "../base/limits.js";
import { formatDuration } from "../base/quantities.js";
import type { RetryPolicy } from "../base/retry.js";
import type { Failure, Job } from "../proto/generated/index.js";

export type FailureCode = Failure["code"];

export type JobErrorCode = Job["errorCode"];

/** A job fails once it has had `times` failures under one limit, over at least `leases`, with no progress between. */
export interface RetryLimit {
  readonly times: number;
  readonly leases: number;
}

export const retryLimits = {
  none: { times: 1, leases: 0 },
  crashes: { times: limits.consecutiveFailures, leases: 0 },
  losses: { times: 5, leases: 0 },
  /** Many can come within a second, as when a gang meets several bad workers, so they are given time as well. */
  outages: { times: 10, leases: 40 },
} satisfies Record<string, RetryLimit>;

export interface FailureRule {
  readonly owner: "job" | "worker" | "cluster";
  /** Undefined if the failure never counts. */
  readonly limit: RetryLimit | undefined;
}

export const failureTable: Record<FailureCode, FailureRule> = {
  FAILURE_CODE_UNSPECIFIED: { owner: "cluster", limit: undefined },
  FAILURE_CODE_JOB_ERROR: { owner: "job", limit: retryLimits.none },
  FAILURE_CODE_BAD_REQUEST: { owner: "job", limit: retryLimits.none },
  FAILURE_CODE_RETRY_REQUESTED: { owner: "job", limit: retryLimits.crashes },
  FAILURE_CODE_CRASH: { owner: "job", limit: retryLimits.crashes },
  FAILURE_CODE_OUT_OF_MEMORY: { owner: "job", limit: retryLimits.crashes },
  FAILURE_CODE_PEER_UNREACHABLE: { owner: "cluster", limit: retryLimits.crashes },
  FAILURE_CODE_LOST: { owner: "worker", limit: retryLimits.losses },
  FAILURE_CODE_LAUNCH_FAILED: { owner: "worker", limit: retryLimits.outages },
  FAILURE_CODE_EPOCH_BROKEN: { owner: "cluster", limit: retryLimits.outages },
  FAILURE_CODE_STOPPED: { owner: "cluster", limit: undefined },
};

/** The code of a job's error, by the failure that has used up its limit. */
export const jobErrorCodes: Record<FailureCode, JobErrorCode> = {
  FAILURE_CODE_UNSPECIFIED: "JOB_ERROR_CODE_CLUSTER_ERROR",
  FAILURE_CODE_JOB_ERROR: "JOB_ERROR_CODE_JOB_ERROR",
  FAILURE_CODE_BAD_REQUEST: "JOB_ERROR_CODE_INVALID",
  FAILURE_CODE_RETRY_REQUESTED: "JOB_ERROR_CODE_JOB_ERROR",
  FAILURE_CODE_CRASH: "JOB_ERROR_CODE_CRASH",
  FAILURE_CODE_OUT_OF_MEMORY: "JOB_ERROR_CODE_OUT_OF_MEMORY",
  FAILURE_CODE_PEER_UNREACHABLE: "JOB_ERROR_CODE_CLUSTER_ERROR",
  FAILURE_CODE_LOST: "JOB_ERROR_CODE_WORKER_LOST",
  FAILURE_CODE_LAUNCH_FAILED: "JOB_ERROR_CODE_CLUSTER_ERROR",
  FAILURE_CODE_EPOCH_BROKEN: "JOB_ERROR_CODE_CLUSTER_ERROR",
  FAILURE_CODE_STOPPED: "JOB_ERROR_CODE_CLUSTER_ERROR",
};

/** For how long a wait goes on before it is a failure. */
export const patienceInLeases = {
  /** For storage, or an output folder, that is full or away. */
  storage: 8,
  /** For another container. One that is dead or frozen is replaced within a lease, which ends the epoch. */
  peer: 2,
};

/**
 * For a use of storage: it is repeated while storage is full or away, and in the end fails with the cause. `waiting`
 * hears why it waits, and gets undefined once it no longer does.
 */
export function storageRetry(
  leaseMs: number,
  waiting?: (reason: string | undefined) => void,
  signal?: AbortSignal,
): RetryPolicy {
  const forMs = patienceInLeases.storage * leaseMs;
  return {
    signal,
    forMs,
    onFailure: (error) => waiting?.(`Waiting for storage. ${messageOf(error)}`),
    onWaitOver: () => waiting?.(undefined),
    timedOut: (error) =>
      new LockstepError("unavailable", `Storage could not be used for ${formatDuration(forMs)}. ${messageOf(error)}`),
  };
}

/** After this many losses in a row, a job is kept apart from other such jobs. */
export const suspectAfterLosses = 2;

/** Failures under one limit, with no progress between them. */
export interface Streak {
  readonly count: number;
  readonly sinceMs: number;
}

export function extendStreak(streak: Streak | undefined, nowMs: number): Streak {
  return streak?.count ? { count: streak.count + 1, sinceMs: streak.sinceMs } : { count: 1, sinceMs: nowMs };
}

export function isExhausted({ count, sinceMs }: Streak, limit: RetryLimit, leaseMs: number, nowMs: number): boolean {
  return count >= limit.times && nowMs - sinceMs >= limit.leases * leaseMs;
}

/** What to tell the owner of a job that has failed of FAILURE_CODE_LOST. `setting` is the one that limits memory. */
export const lossAdvice = (setting: string): string =>
  `A job that uses up its machine's memory takes the worker down with it. Set ${setting} to what it needs.`;

/** How often pure state machines are told the time. */
export const tickMs = (leaseMs: number): number => Math.min(250, leaseMs / 10);

/** How often a lease's holder shows that it is alive. */
export const heartbeatMs = (leaseMs: number): number => leaseMs / 5;

/** How long a container may take from its grant to its first sign of life. */
export const launchTimeoutMs = (leaseMs: number): number => Math.max(3 * leaseMs, 15_000);
