import type { LogEntry } from "../../proto/generated/index.js";

/** A line that a job has logged or printed. */
export interface LogLine {
  /** Unix time, on its worker's clock. */
  timeMs: number;
  containerId: string;
  level: "debug" | "info" | "warn" | "error";
  message: string;
  /** The partition of the call that wrote the line, where that is known. */
  partition?: number;
  superstep?: number;
}

export function toLogLine({ timeMs, containerId, level, message, partition, superstep }: LogEntry): LogLine {
  return { timeMs, containerId, level: level as LogLine["level"], message, partition, superstep };
}

/** Prefixes a log message with the partition and superstep that it came from. */
export function withPlace({ partition, superstep }: Pick<LogLine, "partition" | "superstep">, message: string): string {
  const place = Object.entries({ partition, superstep }).flatMap(([name, value]) =>
    value === undefined ? [] : `${name} ${value}`,
  );
  return place.length > 0 ? `[${place.join(", ")}] ${message}` : message;
}
