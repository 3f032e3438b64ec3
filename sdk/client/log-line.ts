import type { LogEntry } from "../../proto/generated/index.js";

/** A line that a job has logged or printed. */
export interface LogLine {
  /** Unix time, on its worker's clock. */
  timeMs: number;
  containerId: string;
  level: "debug" | "info" | "warn" | "error";
  message: string;
  /** Of the call that wrote it, where that is known. */
  partition?: number;
  superstep?: number;
}

export function toLogLine({ timeMs, containerId, level, message, partition, superstep }: LogEntry): LogLine {
  return { timeMs, containerId, level: level as LogLine["level"], message, partition, superstep };
}
