// Gathers the outcomes of a thread's calls, which end in any order, into ranges of neighbouring rows.
import type { Host } from "../runtime/host.js";
import type { OutputPiece } from "../runtime/output-buffer.js";
import { addReport, newTally, type Tally } from "../runtime/report.js";
import { flatLines, type FlatRecord } from "../values/flat-lines.js";
import { failuresFile } from "./failures.js";
import type { RowFailure, Settled } from "./messages.js";

/** What some rows have given. */
export interface Outcome {
  /** Each is encoded as the output's format needs it, or is sure to be. */
  readonly records: (FlatRecord | string | Buffer)[];
  /** Each with its line for `failures.jsonl`. */
  readonly failures: (RowFailure & { readonly line: string })[];
  report: Partial<Tally> | undefined;
}

export const emptyOutcome = (): Outcome => ({ records: [], failures: [], report: undefined });

/** Adds the outcome of later rows. */
export function addOutcome(outcome: Outcome, later: Outcome): void {
  for (const record of later.records) outcome.records.push(record);
  for (const failure of later.failures) outcome.failures.push(failure);
  if (!later.report) return;
  outcome.report ??= newTally();
  addReport(outcome.report as Tally, later.report);
}

interface OutcomeRange {
  readonly start: number;
  end: number;
  readonly partition: number;
  /** Its records are only the latest. The others are in `packed`. */
  readonly outcome: Outcome;
  readonly packed: Buffer[];
  packedRecords: number;
}

/** Records are packed into bytes this many at a time. Kept singly, they would be slow for the garbage collector. */
const recordsInPack = 256;

/** Returns how many bytes that has made. */
function pack(range: OutcomeRange): number {
  const records = range.outcome.records.splice(0);
  if (records.length === 0) return 0;
  range.packed.push(
    records[0] instanceof Buffer ? Buffer.concat(records as Buffer[]) : flatLines(records as (FlatRecord | string)[]),
  );
  range.packedRecords += records.length;
  return range.packed.at(-1)!.length;
}

const follows = (start: number, partition: number, earlier: OutcomeRange | undefined): earlier is OutcomeRange =>
  earlier?.end === start && earlier.partition === partition;

/** A range's output up to this size travels with the thread's news, and shares one file with the rest of its commit. */
const maxInlineBytes = 32 * 1024;

export class Outcomes {
  /** How many bytes are gathered, to within a factor of two. */
  size = 0;
  hasFailure = false;
  private ranges: OutcomeRange[] = [];

  constructor(private readonly host: Pick<Host, "store" | "storeOutput">) {}

  get isEmpty(): boolean {
    return this.ranges.length === 0;
  }

  add(start: number, end: number, partition: number, outcome: Outcome): void {
    for (const record of outcome.records)
      if (typeof record === "string" || ArrayBuffer.isView(record)) this.size += record.length;
    if (outcome.failures.length > 0) {
      this.hasFailure = true;
      for (const { line } of outcome.failures) this.size += line.length;
    }
    if (!follows(start, partition, this.ranges[this.ranges.length - 1])) {
      this.ranges.push({ start, end, partition, outcome: emptyOutcome(), packed: [], packedRecords: 0 });
    }
    const range = this.ranges[this.ranges.length - 1]!;
    range.end = end;
    addOutcome(range.outcome, outcome);
    if (range.outcome.records.length >= recordsInPack) this.size += pack(range);
  }

  /** Empties it, and resolves once what is too large to travel is in storage. */
  take(): Promise<Settled[]> {
    const joined: OutcomeRange[] = [];
    for (const range of this.ranges.sort((a, b) => a.start - b.start)) {
      const last = joined.at(-1);
      pack(range);
      if (follows(range.start, range.partition, last)) {
        last.end = range.end;
        last.packed.push(...range.packed);
        last.packedRecords += range.packedRecords;
        addOutcome(last.outcome, range.outcome);
      } else joined.push(range);
    }
    this.ranges = [];
    this.size = 0;
    this.hasFailure = false;
    return Promise.all(joined.map((range) => this.settle(range)));
  }

  private async settle({
    start,
    end,
    partition,
    outcome,
    packed,
    packedRecords: records,
  }: OutcomeRange): Promise<Settled> {
    const { failures, report } = outcome;
    const [first] = failures.sort((a, b) => a.row - b.row);
    const lines = failures.map(({ line }) => Buffer.from(line));
    const [written, failed] = await Promise.all([this.contentOf(packed), this.contentOf(lines)]);
    const output: OutputPiece[] = [];
    if (records > 0) output.push({ partition, row: start, content: written });
    if (first) output.push({ name: failuresFile, row: start, content: failed });
    const firstFailure = first && { row: first.row, message: first.message };
    return { start, end, records, failed: failures.length, firstFailure, report: { ...report, output } };
  }

  private async contentOf(parts: readonly Buffer[]): Promise<OutputPiece["content"]> {
    // The bytes need a buffer of their own, since they are given up.
    const bytes = new Uint8Array(parts.reduce((sum, { length }) => sum + length, 0));
    let at = 0;
    for (const part of parts) {
      bytes.set(part, at);
      at += part.length;
    }
    return bytes.length <= maxInlineBytes ? bytes : (this.host.storeOutput?.(bytes) ?? this.host.store(bytes));
  }
}
