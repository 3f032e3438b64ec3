/** The kinds of failure that a caller can act on. Each has one gRPC status code. */
export type ErrorCode =
  | "invalid"
  | "not-found"
  | "already-exists"
  | "conflict"
  | "unauthenticated"
  | "forbidden"
  | "too-large"
  | "unavailable"
  | "damaged"
  | "internal";

/** An error whose message is written for the user: what happened, where, and what to change. */
export class LockstepError extends Error {
  override readonly name = "LockstepError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/**
 * Throw this from a job's code when trying again may help. The call runs again with the same arguments and random
 * numbers, and what the failed try counted or wrote is dropped.
 */
export class RetryableError extends Error {
  override readonly name: string = "RetryableError";
  /** The pause before the next try. Undefined leaves it to Lockstep. */
  readonly retryAfterMs: number | undefined;

  /** `retryAfterMs` counts up to an hour. NaN, as from a header that is missing, is the same as none. */
  constructor(message?: string, options: ErrorOptions & { retryAfterMs?: number } = {}) {
    super(message, options);
    const { retryAfterMs = NaN } = options;
    this.retryAfterMs = retryAfterMs > 0 ? Math.min(retryAfterMs, 3_600_000) : undefined;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is LockstepError {
  return error instanceof LockstepError && codes.includes(error.code);
}

/** Resolves with undefined where `finding` rejects as "not-found". */
export const unlessNotFound = <Value>(finding: Promise<Value>): Promise<Value | undefined> =>
  finding.catch((error: Error) => (hasCode(error, "not-found") ? undefined : Promise.reject(error)));

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
