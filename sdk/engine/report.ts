import { LockstepError } from "../errors.js";
import { limits } from "../limits.js";
import type { StoredBytes } from "./host.js";

/** Written records as JSON Lines, or, with `name`, a saved file. */
export interface OutputPiece {
  /** Absent for the master's. */
  readonly partition?: number;
  readonly name?: string;
  readonly content: Uint8Array | StoredBytes;
}

/** What one call counted, measured and wrote. It takes effect when its superstep does. */
export interface Report {
  partition?: number;
  counters?: Map<string, number>;
  metrics?: Map<string, number>;
  warnings?: string[];
  output?: OutputPiece[];
  /** From a `load` that read its partition to the end. */
  recordsRead?: number;
}

/** The sum of the reports so far. */
export interface Tally {
  readonly counters: Map<string, number>;
  readonly metrics: Map<string, number>;
  readonly warnings: string[];
}

export const emptyTally = (): Tally => ({ counters: new Map(), metrics: new Map(), warnings: [] });

export function checkMeasureCount(measures: Map<string, number>, kind: "counter" | "metric"): void {
  if (measures.size <= limits.measures) return;
  throw new LockstepError("too-large", `A job may have at most ${limits.measures} ${kind} names.`);
}

export function addWarning(warnings: string[], warning: string): void {
  if (warnings.length < limits.warnings && !warnings.includes(warning)) warnings.push(warning);
}

/** Adds reports to the tally in the order given, which fixes the bits of the sums, and returns their output. */
export function addReports(tally: Tally, reports: readonly (Report | undefined)[]): OutputPiece[] {
  const output: OutputPiece[] = [];
  for (const report of reports) {
    report?.counters?.forEach((n, name) => tally.counters.set(name, (tally.counters.get(name) ?? 0) + n));
    report?.metrics?.forEach((value, name) => tally.metrics.set(name, value));
    report?.warnings?.forEach((warning) => addWarning(tally.warnings, warning));
    report?.output?.forEach((piece) => output.push(piece));
  }
  checkMeasureCount(tally.counters, "counter");
  checkMeasureCount(tally.metrics, "metric");
  return output;
}
