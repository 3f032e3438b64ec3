import { pino, type DestinationStream, type Logger } from "pino";
import { LockstepError, messageOf } from "../../base/errors.js";
import type { Submission } from "../records.js";
import type { ServiceName } from "../service-names.js";
import { traceIdOf } from "./spans.js";

/** JSON lines, by default to standard output and synchronous, so that an exit loses none. */
export function createLogger(service: ServiceName, level: string, destination?: DestinationStream): Logger {
  return pino(
    { level, formatters: { level: (label) => ({ level: label }) } },
    destination ?? pino.destination({ fd: 1, sync: true }),
  ).child({ service });
}

export function jobLogger(
  log: Logger,
  { jobId, team, traceparent }: Pick<Submission, "jobId" | "traceparent"> & { team?: string },
): Logger {
  return log.child({ jobId, team: team || undefined, traceId: traceIdOf(traceparent) });
}

const repeatAfterMs = 30_000;

/** Logs the failures of a retry loop, but the same one only now and then. */
export function warnSparingly(log: Logger): (error: unknown) => void {
  let last = { message: "", atMs: 0 };
  return (error) => {
    const message = messageOf(error);
    if (message === last.message && Date.now() - last.atMs < repeatAfterMs) return;
    last = { message, atMs: Date.now() };
    if (error instanceof LockstepError) log.warn(message);
    else log.error({ err: error }, message);
  };
}
