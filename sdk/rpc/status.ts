import { status, type StatusObject } from "@grpc/grpc-js";
import { LockstepError, messageOf, type ErrorCode } from "../errors.js";

const statusOfCode: Record<ErrorCode, status> = {
  invalid: status.INVALID_ARGUMENT,
  "not-found": status.NOT_FOUND,
  "already-exists": status.ALREADY_EXISTS,
  conflict: status.FAILED_PRECONDITION,
  unauthenticated: status.UNAUTHENTICATED,
  forbidden: status.PERMISSION_DENIED,
  "too-large": status.RESOURCE_EXHAUSTED,
  unavailable: status.UNAVAILABLE,
  damaged: status.DATA_LOSS,
  internal: status.INTERNAL,
};

const codeOfStatus = new Map<status, ErrorCode>([
  ...Object.entries(statusOfCode).map(([code, grpcCode]) => [grpcCode, code as ErrorCode] as const),
  [status.CANCELLED, "unavailable"],
  [status.DEADLINE_EXCEEDED, "unavailable"],
]);

/** Details travel percent-encoded in a trailer, which most clients cap at 8 KiB. */
const maxDetailsLength = 2_000;

export function toStatus(error: unknown): Pick<StatusObject, "code" | "details"> {
  return {
    code: error instanceof LockstepError ? statusOfCode[error.code] : status.INTERNAL,
    details: messageOf(error).slice(0, maxDetailsLength).toWellFormed(),
  };
}

export function fromStatus({ code, details }: Pick<StatusObject, "code" | "details">): LockstepError {
  // grpc-js reports a connection that was reset in mid-call as INTERNAL.
  const wasReset = code === status.INTERNAL && details.startsWith("Received RST_STREAM");
  return new LockstepError(wasReset ? "unavailable" : (codeOfStatus.get(code) ?? "internal"), details);
}
