// What a call of a job's function counts, measures and writes.
import { LockstepError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import type { OutputPiece } from "./output-buffer.js";

/** What one call counted, measured and wrote. It takes effect when its superstep does. */
export interface Report extends Partial<Tally> {
  partition?: number;
  output?: OutputPiece[];
  /** Set by a `load` that read its partition to the end. */
  recordsRead?: number;
}

/** The sum of the reports so far. */
export interface Tally {
  counters: Map<string, number>;
  metrics: Map<string, number>;
  warnings: string[];
}

export function checkMeasureCount(measures: Map<string, number>, kind: "counter" | "metric"): void {
  if (measures.size <= limits.measures) return;
  throw new LockstepError("too-large", `A job may have at most ${limits.measures} ${kind} names.`);
}

export function addWarning(warnings: string[], warning: string): void {
  if (warnings.length < limits.warnings && !warnings.includes(warning)) warnings.push(warning);
}
