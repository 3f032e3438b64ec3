// The place on the worker's disk for what does not fit in a thread's memory.
import { LockstepError, messageOf } from "../../base/errors.js";
import { formatSize } from "../../base/quantities.js";
import { blockBytes, type ScratchFile } from "../../io/storage/nameless-file.js";
import { FreeList } from "./free-list.js";

/** Where the file lies, and what its errors say of that. */
export interface SpillDisk {
  open(): ScratchFile;
  /** As in "the worker's disk". */
  readonly name: string;
  /** A sentence on how to get more room. */
  readonly remedy: string;
}

/** What fills whole blocks of the disk starts at one, in the file and in a pool's memory. */
export const alignmentOf = (sizeBytes: number): number => (sizeBytes % blockBytes === 0 ? blockBytes : 1);

/** The file is made when it is first needed, and closed whenever it holds nothing. */
export class SpillFile {
  private file: ScratchFile | undefined;
  private readonly gaps = new FreeList(0, Infinity);
  private usedBytes = 0;
  /** The most that it has held. */
  peakBytes = 0;

  /** `content` names what it holds, as in "The job's data". */
  constructor(
    private readonly disk: SpillDisk,
    private readonly content: string,
  ) {}

  /** Stores the bytes, of which there must be some, and returns their position. */
  add(bytes: Uint8Array): number {
    const position = this.gaps.take(bytes.length, alignmentOf(bytes.length))!;
    this.usedBytes += bytes.length;
    try {
      this.write(bytes, position);
    } catch (error) {
      this.remove(position, bytes.length);
      throw error;
    }
    this.peakBytes = Math.max(this.peakBytes, this.usedBytes);
    return position;
  }

  /** Overwrites some of what was added. */
  write(bytes: Uint8Array, position: number): void {
    try {
      this.file ??= this.disk.open();
      this.file.write(bytes, position);
    } catch (cause) {
      const isFull = ["ENOSPC", "EDQUOT", "EFBIG"].includes((cause as NodeJS.ErrnoException).code ?? "");
      const trouble = isFull ? `is full after ${formatSize(this.usedBytes)} of it` : "cannot be written";
      throw this.failure(`does not fit in memory, and ${this.disk.name} ${trouble}`, cause);
    }
  }

  /** See `ScratchFile`. */
  async read(target: Uint8Array, position: number, isAligned = false): Promise<void> {
    try {
      await this.file!.read(target, position, isAligned);
    } catch (cause) {
      throw this.failure(`cannot be read back from ${this.disk.name}`, cause);
    }
  }

  /** No read of these bytes may be under way. */
  remove(position: number, sizeBytes: number): void {
    this.gaps.give(position, sizeBytes);
    this.usedBytes -= sizeBytes;
    if (this.usedBytes > 0) return;
    this.file?.close();
    this.file = undefined;
  }

  private failure(problem: string, cause: unknown): LockstepError {
    return new LockstepError("unavailable", `${this.content} ${problem} (${messageOf(cause)}). ${this.disk.remedy}`);
  }
}
