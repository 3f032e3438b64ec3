// What a call of a job's function counts, measures and writes, and how its output is gathered.
import { LockstepError } from "../../base/errors.js";
import { limits } from "../../base/limits.js";
import type { StoredBytes } from "../../io/storage/storage.js";
import type { Host } from "./host.js";

/** Written records as JSON Lines, or, with `name`, a saved file. */
export interface OutputPiece {
  /** It is absent for the master's output. */
  readonly partition?: number;
  readonly name?: string;
  readonly content: Uint8Array | StoredBytes;
}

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

/** Output up to this size travels inline with its call's report, and shares one file with the rest of its commit. */
const maxInlineBytes = 8 * 1024;
const chunkLength = 4 * 1024 * 1024;

/** Gathers one call's output. Large pieces go to storage while the call goes on. */
export class OutputBuffer {
  private readonly pieces: Promise<OutputPiece>[] = [];
  private lines = "";
  private inlineBytesLeft = maxInlineBytes;

  constructor(
    private readonly host: Host,
    private readonly partition: number | undefined,
  ) {}

  write(json: string): void {
    this.lines += `${json}\n`;
    if (this.lines.length >= chunkLength) this.flushLines();
  }

  close(): Promise<OutputPiece[]> {
    this.flushLines();
    return Promise.all(this.pieces);
  }

  private flushLines(): void {
    if (this.lines !== "") this.add(undefined, new TextEncoder().encode(this.lines));
    this.lines = "";
  }

  /** Adds a saved file or, without `name`, some records. The caller gives up `bytes`. */
  add(name: string | undefined, bytes: Uint8Array): void {
    const isSmall = bytes.length <= this.inlineBytesLeft;
    if (isSmall) this.inlineBytesLeft -= bytes.length;
    const stored = isSmall ? Promise.resolve(bytes) : this.host.store(bytes);
    const piece = stored.then((content) => ({ partition: this.partition, name, content }));
    // A failed store is reported by `close`. A failed try is never closed, and must leave no unhandled rejection.
    piece.catch(() => undefined);
    this.pieces.push(piece);
  }
}
