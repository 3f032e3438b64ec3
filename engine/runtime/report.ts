// What a call of a job's function counts, measures and writes.
import { LockstepError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import type { Slice } from "../../io/input/files/split.js";
import type { LargeKey, RowProgress } from "../../proto/generated/index.js";
import type { EarlyEnd } from "../interceptors/definition.js";
import type { OutputPiece } from "./output-buffer.js";

/** What one call counted, measured and wrote. It takes effect when its superstep does. */
export interface Report extends Partial<Tally> {
  partition?: number;
  output?: OutputPiece[];
  /** Set by a `load` that read its partition to the end. */
  recordsRead?: number;
  /** Set by the loading of a map job: the parts of the partition that can be read apart, with their rows counted. */
  chunks?: (Slice & { readonly rows: number })[];
}

/** The sum of the reports so far. */
export interface Tally {
  counters: Map<string, number>;
  metrics: Map<string, number>;
  warnings: string[];
  /** Of a map job. */
  rows?: RowProgress;
  /** Of a job with `--partition-by`. */
  largeKey?: LargeKey;
  /** Of a job with interceptors: the encoded `ctx.state` of each, and whether one is ending the job. */
  interceptorStates?: Uint8Array[];
  endedEarly?: EarlyEnd;
}

export const newTally = (): Tally => ({ counters: new Map(), metrics: new Map(), warnings: [] });

/** Adds a report to a tally. The order of these calls fixes the bits of the sums. */
export function addReport(tally: Tally, report: Partial<Tally>): void {
  const { counters, metrics, warnings } = tally;
  report.counters?.forEach((n, name) => counters.set(name, (counters.get(name) ?? 0) + n));
  report.metrics?.forEach((value, name) => metrics.set(name, value));
  report.warnings?.forEach((warning) => addWarning(warnings, warning));
  if (report.largeKey) tally.largeKey = report.largeKey;
}

/** One report with the effects of several, in the order given. */
export function joinReports(reports: readonly Report[]): Report {
  const tally = newTally();
  for (const report of reports) addReport(tally, report);
  return {
    ...(Object.assign({}, ...reports) as Report),
    ...tally,
    output: reports.flatMap(({ output = [] }) => output),
  };
}

export function checkMeasureCount(measures: Map<string, number>, kind: "counter" | "metric"): void {
  if (measures.size <= limits.measures) return;
  throw new LockstepError("too-large", `A job may have at most ${limits.measures} ${kind} names.`);
}

export function addWarning(warnings: string[], warning: string): void {
  if (warnings.length < limits.warnings && !warnings.includes(warning)) warnings.push(warning);
}
