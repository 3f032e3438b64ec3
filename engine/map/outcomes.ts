// Gathers the outcomes of a thread's calls, which end in any order, into stretches of neighbouring rows.
import type { Host } from "../runtime/host.js";
import type { OutputPiece } from "../runtime/output-buffer.js";
import { addReport, newTally, type Tally } from "../runtime/report.js";
import { failuresFile } from "./failures.js";
import type { RowFailure, Settled } from "./messages.js";

/** What some rows have given. */
export interface Outcome {
  /** Each is encoded as the output's format needs it. */
  readonly records: (string | Buffer)[];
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

interface Stretch {
  readonly start: number;
  end: number;
  readonly partition: number;
  /** Its records are only the latest. The others are in `packed`. */
  readonly outcome: Outcome;
  readonly packed: Buffer[];
  packedRecords: number;
}

/** Records are packed into bytes this many at a time. As single strings they would be slow for the garbage collector. */
const recordsInPack = 256;

function pack(stretch: Stretch): void {
  const records = stretch.outcome.records.splice(0);
  if (records.length === 0) return;
  stretch.packed.push(
    typeof records[0] === "string" ? Buffer.from(records.join("")) : Buffer.concat(records as Buffer[]),
  );
  stretch.packedRecords += records.length;
}

const follows = (start: number, partition: number, earlier: Stretch | undefined): earlier is Stretch =>
  earlier?.end === start && earlier.partition === partition;

/** A stretch's output up to this size travels with the thread's news, and shares one file with the rest of its commit. */
const maxInlineBytes = 32 * 1024;

export class Outcomes {
  /** About how many bytes are gathered. */
  size = 0;
  hasFailure = false;
  private stretches: Stretch[] = [];

  constructor(private readonly host: Pick<Host, "store" | "storeOutput">) {}

  get isEmpty(): boolean {
    return this.stretches.length === 0;
  }

  add(start: number, end: number, partition: number, outcome: Outcome): void {
    for (const record of outcome.records) this.size += record.length;
    for (const { line } of outcome.failures) this.size += line.length;
    this.hasFailure ||= outcome.failures.length > 0;
    const last = this.stretches.at(-1);
    if (!follows(start, partition, last)) {
      this.stretches.push({ start, end, partition, outcome: emptyOutcome(), packed: [], packedRecords: 0 });
    }
    const stretch = this.stretches.at(-1)!;
    stretch.end = end;
    addOutcome(stretch.outcome, outcome);
    if (stretch.outcome.records.length >= recordsInPack) pack(stretch);
  }

  /** Empties it, and resolves once what is too large to travel is in storage. */
  take(): Promise<Settled[]> {
    const joined: Stretch[] = [];
    for (const stretch of this.stretches.sort((a, b) => a.start - b.start)) {
      const last = joined.at(-1);
      pack(stretch);
      if (follows(stretch.start, stretch.partition, last)) {
        last.end = stretch.end;
        last.packed.push(...stretch.packed);
        last.packedRecords += stretch.packedRecords;
        addOutcome(last.outcome, stretch.outcome);
      } else joined.push(stretch);
    }
    this.stretches = [];
    this.size = 0;
    this.hasFailure = false;
    return Promise.all(joined.map((stretch) => this.settle(stretch)));
  }

  private async settle({ start, end, partition, outcome, packed, packedRecords: records }: Stretch): Promise<Settled> {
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
    const bytes = new Uint8Array(Buffer.concat(parts));
    return bytes.length <= maxInlineBytes ? bytes : (this.host.storeOutput?.(bytes) ?? this.host.store(bytes));
  }
}
