import { ftruncateSync, writeSync } from "node:fs";
import { open, type FileHandle } from "node:fs/promises";
import { encodeRecord, firstLine } from "./journal-format.js";
import type { Edit } from "./tree.js";

const editsPerRecord = 64;

/** An open journal that only ever ends in a whole record, or in the start of one. */
export class JournalFile {
  private wholeBytes = 0;
  private isTorn = false;

  private constructor(readonly handle: FileHandle) {}

  /** Writes a new file that holds `edits`, through to the disk, without blocking the event loop for long. */
  static async create(path: string, edits: readonly Edit[]): Promise<JournalFile> {
    const file = new JournalFile(await open(path, "w", 0o600));
    const write = async (bytes: Buffer): Promise<void> => {
      await file.handle.writeFile(bytes);
      file.wholeBytes += bytes.length;
    };
    try {
      await write(firstLine);
      for (let start = 0; start < edits.length; start += editsPerRecord) {
        await write(encodeRecord(edits.slice(start, start + editsPerRecord)));
      }
      await file.handle.datasync();
      return file;
    } catch (error) {
      await file.handle.close();
      throw error;
    }
  }

  get bytes(): number {
    return this.wholeBytes;
  }

  /** Once this returns, the record outlasts the process. */
  append(record: Buffer): void {
    const { fd } = this.handle;
    if (this.isTorn) ftruncateSync(fd, this.wholeBytes);
    this.isTorn = true;
    for (let done = 0; done < record.length;) {
      done += writeSync(fd, record, done, record.length - done, this.wholeBytes + done);
    }
    this.isTorn = false;
    this.wholeBytes += record.length;
  }
}
