// The file that lets the embedded store outlast its process. journal-format.ts says what is in it.
import { existsSync, ftruncateSync, renameSync, writeSync } from "node:fs";
import { open, readFile, rm, type FileHandle } from "node:fs/promises";
import { join } from "node:path";
import type { Logger } from "pino";
import { LockstepError, messageOf } from "../../../../base/errors.js";
import { lockFolder, openPrivateFolder } from "../../../../cluster/private-folder.js";
import { encodeRecord, firstLine, replay } from "./journal-format.js";
import type { Edit, Tree } from "./tree.js";

const editsPerRecord = 64;

/** An open journal that only ever ends in a whole record, or in the start of one. */
class JournalFile {
  /** The length without a torn last record. */
  wholeBytes = 0;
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

/** A journal is rewritten once it has this much more than twice the state's size. */
export const slackBytes = 4 * 1024 * 1024;
const flushMs = 1_000;

const livePath = (folder: string): string => join(folder, "znodes.journal");
const nextPath = (folder: string): string => join(folder, "znodes.journal.next");

function unusable(folder: string, cause: unknown): LockstepError {
  if (cause instanceof LockstepError) return cause;
  return new LockstepError("unavailable", `Cannot keep the journal in ${folder} (${messageOf(cause)}).`, { cause });
}

/** Makes a rename outlast a loss of power. */
async function flushFolder(folder: string): Promise<void> {
  const handle = await open(folder, "r");
  await handle.sync().finally(() => handle.close());
}

/** Keeps a tree's edits in one file, which it replaces with a snapshot now and then. */
export class Journal {
  private readonly flusher = setInterval(() => this.flushSoon(), flushMs).unref();
  /** The queue of flushes and compactions, which run one at a time. */
  private maintenance: Promise<void> = Promise.resolve();
  private compactAtBytes: number;
  /** While a snapshot is being written, the records that have come after it. */
  private backlog: Buffer[] | undefined;
  private isDirty = true;
  private lastWarning = "";
  private closing: Promise<void> | undefined;

  private constructor(
    private readonly folder: string,
    private readonly tree: Tree,
    private readonly log: Logger,
    private readonly unlock: () => Promise<void>,
    private file: JournalFile,
  ) {
    this.compactAtBytes = 2 * file.wholeBytes + slackBytes;
  }

  /** Fills `tree`, which must be empty, from the journal in `folder`. */
  static async open(folder: string, tree: Tree, log: Logger): Promise<Journal> {
    let unlock: (() => Promise<void>) | undefined;
    try {
      await openPrivateFolder(folder, /^znodes\.journal/);
      unlock = await lockFolder(folder, (reason) =>
        log.warn(`Cannot lock ${folder} (${reason}). Make sure that no other sync-barrier uses it.`),
      );
      if (!unlock) {
        throw new LockstepError(
          "conflict",
          `Another sync-barrier keeps its journal in ${folder}. Stop it, use another folder, or let both share a Redis.`,
        );
      }
      const path = livePath(folder);
      const tornBytes = existsSync(path) ? replay(await readFile(path), path, (edit) => tree.apply(edit)) : 0;
      if (tornBytes > 0) log.warn(`Dropped an unfinished write of ${tornBytes} bytes from the end of ${path}.`);
      const file = await JournalFile.create(nextPath(folder), [...tree.snapshot()]);
      renameSync(nextPath(folder), path);
      return new Journal(folder, tree, log, unlock, file);
    } catch (error) {
      await unlock?.();
      throw unusable(folder, error);
    }
  }

  /** Stores all of `edits` or none. The caller applies them to the tree before it yields. */
  append(edits: readonly Edit[]): void {
    const record = encodeRecord(edits);
    try {
      this.file.append(record);
    } catch (error) {
      throw this.warn(error);
    }
    this.lastWarning = "";
    this.isDirty = true;
    this.backlog?.push(record);
    if (this.file.wholeBytes < this.compactAtBytes) return;
    this.compactAtBytes = Infinity;
    this.enqueue(() => this.compact());
  }

  close(): Promise<void> {
    this.flushSoon();
    return this.finish([]);
  }

  destroy(): Promise<void> {
    return this.finish([livePath(this.folder), nextPath(this.folder)]);
  }

  private finish(pathsToRemove: string[]): Promise<void> {
    clearInterval(this.flusher);
    this.closing ??= this.maintenance
      .then(async () => {
        await this.file.handle.close();
        for (const path of pathsToRemove) await rm(path, { force: true });
      })
      .finally(this.unlock);
    return this.closing;
  }

  private flushSoon(): void {
    if (!this.isDirty || this.closing) return;
    this.isDirty = false;
    this.enqueue(async () => {
      await this.file.handle.datasync();
      await flushFolder(this.folder);
    });
  }

  /** Appends go on to the old file until the rename, so a kill at any point leaves one whole journal. */
  private async compact(): Promise<void> {
    const backlog: Buffer[] = [];
    this.backlog = backlog;
    // The new file until the rename, and the old one after it.
    let unused: JournalFile | undefined;
    let stateBytes = this.file.wholeBytes / 2;
    try {
      unused = await JournalFile.create(nextPath(this.folder), [...this.tree.snapshot()]);
      const snapshotBytes = unused.wholeBytes;
      for (const record of backlog) unused.append(record);
      renameSync(nextPath(this.folder), livePath(this.folder));
      [this.file, unused] = [unused, this.file];
      stateBytes = snapshotBytes;
      this.isDirty = true;
    } finally {
      this.backlog = undefined;
      this.compactAtBytes = 2 * stateBytes + slackBytes;
      await unused?.handle.close();
      await rm(nextPath(this.folder), { force: true });
    }
  }

  private enqueue(task: () => Promise<void>): void {
    this.maintenance = this.maintenance.then(task).catch((error: unknown) => void this.warn(error));
  }

  private warn(cause: unknown): LockstepError {
    const error = unusable(this.folder, cause);
    if (error.message !== this.lastWarning) this.log.warn(error.message);
    this.lastWarning = error.message;
    return error;
  }
}
