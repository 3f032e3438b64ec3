import type { LogEntryInit } from "../../proto/generated/index.js";
import { limits } from "../../sdk/limits.js";
import { formatSize } from "../../sdk/quantities.js";
import { pause, untilDone, waitAtMost } from "../../sdk/rpc/retry.js";
import type { Storage } from "../../sdk/storage/storage.js";
import { counted } from "../../sdk/wording.js";
import { keys } from "../common/paths.js";
import { records } from "../common/records.js";
import type { LogLine } from "./assignment.js";

const flushEveryMs = 200;
const fullSegmentBytes = 64 * 1024;
const largestSegmentBytes = 1024 * 1024;
/** Lines wait here while storage is slow or away. */
const maxPendingBytes = 16 * 1024 * 1024;
const entryOverheadBytes = 32;

const sizeOf = ({ message = "" }: LogEntryInit): number => Buffer.byteLength(message) + entryOverheadBytes;

export interface LogStoreOptions {
  readonly storage: Storage;
  readonly jobId: string;
  readonly containerId: string;
  readonly failed: (error: unknown) => void;
  /** @default limits.logBytes */
  readonly maxBytes?: number;
}

/** Keeps one container's log in storage, a moment behind. It never makes the container wait. */
export class LogStore {
  /** From the start of the segment that is not full yet. */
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
    if (this.pendingBytes > maxPendingBytes) return void this.dropped++;
    this.noteDropped();
    if ((this.totalBytes += sizeOf(line)) <= maxBytes) return this.queue(line);
    this.queue({ level: "warn", message: `The log has passed its limit of ${formatSize(maxBytes)}. No more is kept.` });
  }

  /** Stores the last lines, unless storage stays away for `patienceMs`. */
  async close(patienceMs: number): Promise<void> {
    this.noteDropped();
    this.closing.abort();
    // A write that hangs, as on a lost mount, heeds no signal.
    if (this.flushing) await waitAtMost(patienceMs, this.flushing);
    this.givenUp.abort();
  }

  private noteDropped(): void {
    if (this.dropped === 0) return;
    this.queue({ level: "warn", message: `Dropped ${counted(this.dropped, "line")}: storage did not keep up.` });
    this.dropped = 0;
  }

  private queue(line: LogLine): void {
    this.entries.push({ ...line, timeMs: Date.now(), containerId: this.options.containerId });
    this.pendingBytes += sizeOf(line);
    this.flushing ??= this.flush();
  }

  private async flush(): Promise<void> {
    const { signal } = this.givenUp;
    while (this.storedEntries < this.entries.length && !signal.aborted) {
      if (this.pendingBytes < fullSegmentBytes) await pause(flushEveryMs, this.closing.signal);
      await this.writeSegment();
    }
    this.flushing = undefined;
  }

  private async writeSegment(): Promise<void> {
    const { storage, jobId, containerId, failed } = this.options;
    let [count, sizeBytes] = [0, 0];
    while (count < this.entries.length && sizeBytes < largestSegmentBytes) sizeBytes += sizeOf(this.entries[count++]!);
    const isFull = sizeBytes >= fullSegmentBytes;
    const bytes = records.log.encode({ entries: this.entries.slice(0, count), isFull });
    await untilDone(
      this.givenUp.signal,
      () => storage.write(keys.logSegment(jobId, containerId, this.segment), bytes),
      failed,
    );
    this.storedEntries = isFull ? 0 : count;
    if (!isFull) return;
    this.entries.splice(0, count);
    this.pendingBytes -= sizeBytes;
    this.segment++;
  }
}
