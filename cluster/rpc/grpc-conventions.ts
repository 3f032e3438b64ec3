// How both ends use gRPC: their channel options, and the status that stands for each error.
import { Metadata, status, type ChannelOptions, type StatusObject } from "@grpc/grpc-js";
import { LockstepError, messageOf, type ErrorCode } from "../../base/errors.js";

/** For both ends of a connection. A frozen or unreachable peer is noticed within three quarters of a lease. */
export function channelOptions(leaseMs: number, maxMessageBytes: number): ChannelOptions {
  return {
    "grpc.keepalive_time_ms": Math.ceil(leaseMs / 4),
    "grpc.keepalive_timeout_ms": Math.ceil(leaseMs / 2),
    "grpc.max_receive_message_length": maxMessageBytes,
    "grpc.enable_channelz": 0,
  };
}

export const clientOptions: ChannelOptions = {
  "grpc.enable_http_proxy": 0,
  "grpc.service_config_disable_resolution": 1,
  // Retries would keep a copy of every message sent on a stream. Callers know better what is safe to repeat.
  "grpc.enable_retries": 0,
  // A connection of its own for each link, so that bulk data never queues in front of a heartbeat.
  "grpc.use_local_subchannel_pool": 1,
  "grpc-node.flow_control_window": 16 * 1024 * 1024,
};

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

/** Details travel percent-encoded in a trailer. Some clients refuse more than 8 KiB of trailers, and most 16 KiB. */
const maxEncodedDetailsBytes = 6 * 1024;

/** Tells a status that a service has sent from one that gRPC has made up for a broken connection. */
const serviceTrailer = "lockstep-error";

export type CallStatus = Pick<StatusObject, "code" | "details"> & Partial<Pick<StatusObject, "metadata">>;

function toDetails(message: string): string {
  let details = "";
  let encodedBytes = 0;
  for (const character of message.slice(0, maxEncodedDetailsBytes + 1).toWellFormed()) {
    encodedBytes += encodeURI(character).length;
    if (encodedBytes > maxEncodedDetailsBytes) return `${details}...`;
    details += character;
  }
  return details;
}

export function toStatus(error: unknown): StatusObject {
  const code = error instanceof LockstepError ? error.code : "internal";
  const metadata = new Metadata();
  metadata.set(serviceTrailer, code);
  return { code: statusOfCode[code], details: toDetails(messageOf(error)), metadata };
}

export const isFromService = ({ metadata }: CallStatus): boolean => Boolean(metadata?.get(serviceTrailer).length);

export function fromStatus(given: CallStatus): LockstepError {
  // grpc-js reports a connection that was reset in mid-call as INTERNAL.
  const wasReset = given.code === status.INTERNAL && !isFromService(given);
  return new LockstepError(wasReset ? "unavailable" : (codeOfStatus.get(given.code) ?? "internal"), given.details);
}
