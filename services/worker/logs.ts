// A container's log: how its output becomes lines with the job's secrets hidden, and how those reach storage.
import { limits } from "../../base/limits.js";
import { formatSize } from "../../base/quantities.js";
import { keepTrying, type Timers } from "../../base/retry.js";
import { counted } from "../../base/wording.js";
import { records } from "../../cluster/records.js";
import { keys } from "../../cluster/storage-layout.js";
import { logLineMark, maxPieceLength, type LogLine, type LogPiece } from "../../container/assignment.js";
import { noSecrets, type Redactor } from "../../container/redaction.js";
import type { Storage } from "../../io/storage/storage.js";
import type { LogEntryInit } from "../../proto/generated/index.js";

/** The writer of a marked line cuts it to `maxPieceLength`. As JSON, each character may take six. */
const maxRawLength = 8 * maxPieceLength;
const levels: readonly unknown[] = ["debug", "info", "warn", "error"];
/** All child processes write plain bytes to the same pipe, so they count as one stream. */
const childStream = "children";

function parseMarked(json: string): LogPiece | undefined {
  try {
    const piece = JSON.parse(json) as LogPiece;
    return levels.includes(piece.level) && typeof piece.message === "string" ? piece : undefined;
  } catch {
    return undefined;
  }
}

function parse(raw: string): LogPiece[] {
  const markAt = raw.indexOf(logLineMark);
  const marked = markAt < 0 ? undefined : parseMarked(raw.slice(markAt + 1));
  // If another writer's bytes got into a marked line, it is kept as it came.
  if (!marked) return [{ level: "info", message: raw, stream: childStream }];
  if (markAt === 0) return [marked];
  return [{ level: "info", message: raw.slice(0, markAt), stream: childStream, isUnfinished: true }, marked];
}

/** Splits one pipe of a container into lines, hides their secrets, and cuts those that pass the limit. */
export class LogLineReader {
  /** By stream. A secret may be split over two writes, so a job that has any is logged in whole lines. */
  private readonly unfinished = new Map<string | undefined, LogPiece>();
  /** The text after the last line break. */
  private rest = "";

  /** @param currentRedactor It is asked for each line, since the secrets are known only once the container has a job. */
  constructor(
    private readonly currentRedactor: () => Redactor,
    private readonly onLine: (line: LogLine) => void,
  ) {}

  write(text: string): void {
    const lines = (this.rest + text).split("\n");
    this.rest = lines.pop()!.slice(0, maxRawLength);
    for (const piece of lines.flatMap(parse)) this.add(piece);
  }

  /** Passes on the lines that have no end. */
  end(): void {
    if (this.rest !== "") this.write("\n");
    for (const piece of this.unfinished.values()) this.emit(piece);
    this.unfinished.clear();
  }

  private add(piece: LogPiece): void {
    const start = this.unfinished.get(piece.stream);
    const line = start ? { ...start, message: (start.message + piece.message).slice(0, maxPieceLength) } : piece;
    this.unfinished.delete(piece.stream);
    if (piece.isUnfinished && this.currentRedactor() !== noSecrets) this.unfinished.set(piece.stream, line);
    else this.emit(line);
  }

  private emit({ level, message, partition, superstep }: LogPiece): void {
    if (message === "") return;
    this.onLine({ level, message: this.currentRedactor()(message, limits.logLineBytes), partition, superstep });
  }
}

const flushEveryMs = 200;
const fullSegmentBytes = 64 * 1024;
const largestSegmentBytes = 1024 * 1024;
/** This much waits while storage is slow or away. Further lines are dropped. */
const maxPendingBytes = 16 * 1024 * 1024;
const entryOverheadBytes = 32;

const sizeOf = ({ message = "" }: LogEntryInit): number => Buffer.byteLength(message) + entryOverheadBytes;

export interface LogStoreOptions {
  readonly world: Timers;
  readonly storage: Storage;
  readonly jobId: string;
  readonly containerId: string;
  /** Hears of each write that has failed, and will be repeated. */
  readonly onFailure: (error: unknown) => void;
  /** @default limits.logBytes */
  readonly maxBytes?: number;
}

/**
 * Keeps one container's log in storage, a moment behind, and never makes the container wait. The log is a row of
 * segments, of which the last is written again and again until it is full.
 */
export class LogStore {
  /** The entries from the start of the last segment. */
  private readonly entries: LogEntryInit[] = [];
  private readonly givenUp = new AbortController();
  private readonly closing = new AbortController();
  private segment = 0;
  private storedEntries = 0;
  private pendingBytes = 0;
  private totalBytes = 0;
  private dropped = 0;
  private flushing: Promise<void> | undefined;

  constructor(private readonly options: LogStoreOptions) {}

  add(line: LogLine): void {
    const { maxBytes = limits.logBytes } = this.options;
    if (this.totalBytes > maxBytes) return;
    if (this.pendingBytes > maxPendingBytes) {
      this.dropped++;
      return;
    }
    this.noteDropped();
    this.totalBytes += sizeOf(line);
    if (this.totalBytes <= maxBytes) return this.queue(line);
    this.queue({ level: "warn", message: `The log has passed its limit of ${formatSize(maxBytes)}. No more is kept.` });
  }

  /** Stores the last lines, unless storage stays away for `timeoutMs`. */
  async close(timeoutMs: number): Promise<void> {
    this.noteDropped();
    this.closing.abort();
    // A write that hangs, as on a lost mount, cannot be aborted.
    if (this.flushing) await this.options.world.clock.waitAtMost(timeoutMs, this.flushing);
    this.givenUp.abort();
  }

  private noteDropped(): void {
    if (this.dropped === 0) return;
    this.queue({ level: "warn", message: `Dropped ${counted(this.dropped, "line")}: storage did not keep up.` });
    this.dropped = 0;
  }

  private queue(line: LogLine): void {
    const { world, containerId } = this.options;
    this.entries.push({ ...line, timeMs: world.clock.unixMs(), containerId });
    this.pendingBytes += sizeOf(line);
    this.flushing ??= this.flush();
  }

  private async flush(): Promise<void> {
    const { signal } = this.givenUp;
    while (this.storedEntries < this.entries.length && !signal.aborted) {
      if (this.pendingBytes < fullSegmentBytes) await this.options.world.clock.sleep(flushEveryMs, this.closing.signal);
      await this.writeSegment();
    }
    this.flushing = undefined;
  }

  private async writeSegment(): Promise<void> {
    const { world, storage, jobId, containerId, onFailure } = this.options;
    let count = 0;
    let sizeBytes = 0;
    for (; count < this.entries.length && sizeBytes < largestSegmentBytes; count++) {
      sizeBytes += sizeOf(this.entries[count]!);
    }
    const isFull = sizeBytes >= fullSegmentBytes;
    const bytes = records.log.encode({ entries: this.entries.slice(0, count), isFull });
    const key = keys.logSegment(jobId, containerId, this.segment);
    await keepTrying(world, this.givenUp.signal, () => storage.write(key, bytes), onFailure);
    this.storedEntries = isFull ? 0 : count;
    if (!isFull) return;
    this.entries.splice(0, count);
    this.pendingBytes -= sizeBytes;
    this.segment++;
  }
}
