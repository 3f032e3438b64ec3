// Storage in a folder. Each write goes to a temporary file, which is synced and then renamed or linked into place.
import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { access, link, mkdir, open, readdir, readFile, rename, rm, stat, unlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { LockstepError } from "../../base/errors.js";
import type { Content, Storage } from "./storage.js";

const partialPrefix = ".partial-";

const errnoOf = (error: unknown): string | undefined =>
  error instanceof Error && "syscall" in error ? (error as NodeJS.ErrnoException).code : undefined;

async function syncFolder(path: string): Promise<void> {
  const folder = await open(path, "r");
  await folder.sync().finally(() => folder.close());
}

/** A way to put a file in its place: `rename` or `linkIfAbsent`. */
type Place<Value> = (source: string, target: string) => Promise<Value>;

const linkIfAbsent: Place<boolean> = (source, target) =>
  link(source, target).then(
    () => true,
    (error: Error) => (errnoOf(error) === "EEXIST" ? false : Promise.reject(error)),
  );

export class FolderStorage implements Storage {
  /**
   * @param marker A file that is always in the folder. Without it the folder counts as unreachable, not as
   * empty: that is how a mount point looks once its file system has gone. A folder with a marker is a cluster's, so
   * what is written there is closed to other users. Any other follows the umask.
   */
  constructor(
    private readonly root: string,
    private readonly marker?: string,
  ) {}

  read(key: string): Promise<Buffer | undefined> {
    return this.unlessMissing(() => readFile(join(this.root, key)));
  }

  async has(key: string): Promise<boolean> {
    return (await this.size(key)) !== undefined;
  }

  size(key: string): Promise<number | undefined> {
    return this.unlessMissing(async () => (await stat(join(this.root, key))).size);
  }

  async *stream(key: string, start = 0, end = Infinity): AsyncGenerator<Buffer> {
    const options = { start, end: end - 1, highWaterMark: 1024 * 1024 };
    try {
      yield* createReadStream(join(this.root, key), options) as AsyncIterable<Buffer>;
    } catch (error) {
      if (errnoOf(error) !== "EISDIR") await this.unlessMissing(() => Promise.reject(error as Error));
      throw new LockstepError("not-found", `${join(this.root, key)} is missing.`);
    }
  }

  write(key: string, content: Content): Promise<void> {
    return this.writeAtomically(key, content, rename);
  }

  create(key: string, content: Content): Promise<boolean> {
    return this.writeAtomically(key, content, linkIfAbsent);
  }

  move(from: string, to: string): Promise<boolean> {
    return this.transfer(from, to, rename);
  }

  /** No content is ever changed in place, so a second link to it is as good as a copy. */
  copy(from: string, to: string): Promise<boolean> {
    return this.transfer(from, to, linkIfAbsent);
  }

  async list(prefix: string): Promise<string[]> {
    const names = (await this.unlessMissing(() => readdir(join(this.root, prefix)))) ?? [];
    return names.filter((name) => !name.startsWith(partialPrefix)).sort();
  }

  remove(prefix: string): Promise<void> {
    return this.withStorageErrors(async () => {
      await this.checkMarker();
      await rm(join(this.root, prefix), { recursive: true, force: true, maxRetries: 3 });
    });
  }

  async removeUnfinished(prefix: string): Promise<void> {
    const names = (await this.unlessMissing(() => readdir(join(this.root, prefix)))) ?? [];
    for (const name of names) if (name.startsWith(partialPrefix)) await this.remove(join(prefix, name));
  }

  private async transfer(from: string, to: string, place: Place<unknown>): Promise<boolean> {
    const source = join(this.root, from);
    const target = join(this.root, to);
    const isDone = await this.unlessMissing(async () => {
      await access(source);
      await mkdir(dirname(target), { recursive: true, mode: await this.folderMode() });
      await place(source, target);
      await syncFolder(dirname(target));
      return true;
    });
    return isDone ?? false;
  }

  private writeAtomically<Value>(key: string, content: Content, place: Place<Value>): Promise<Value> {
    const path = join(this.root, key);
    const partial = join(dirname(path), partialPrefix + randomUUID());
    return this.withStorageErrors(async () => {
      const [mode] = await Promise.all([this.folderMode(), this.checkMarker()]);
      const firstNewFolder = await mkdir(dirname(path), { recursive: true, mode });
      const removePartial = (): Promise<void> => unlink(partial).catch(() => undefined);
      let placed: Value;
      try {
        const file = await open(partial, "wx", mode & 0o666);
        await writeFile(file, content)
          .then(() => file.sync())
          .finally(() => file.close());
        placed = await place(partial, path);
      } catch (error) {
        await removePartial();
        throw error;
      }
      const changedFolders = firstNewFolder === undefined ? [dirname(path)] : [dirname(path), dirname(firstNewFolder)];
      await Promise.all([...changedFolders.map(syncFolder), removePartial()]);
      return placed;
    });
  }

  /**
   * The mode for new folders. The group keeps its rights to the root if somebody has granted them on purpose:
   * the root is closed to others, or is setgid and writable by the group, as a volume under Kubernetes' `fsGroup` is.
   */
  private async folderMode(): Promise<number> {
    if (this.marker === undefined) return 0o777;
    const { mode } = await stat(this.root);
    const isShared = (mode & 0o007) === 0 || (mode & 0o2020) === 0o2020;
    return 0o700 | (isShared ? mode & 0o070 : 0);
  }

  private async checkMarker(): Promise<void> {
    if (this.marker !== undefined) await access(join(this.root, this.marker));
  }

  private unlessMissing<Value>(action: () => Promise<Value>): Promise<Value | undefined> {
    return this.withStorageErrors(() =>
      action().catch(async (error: unknown) => {
        if (errnoOf(error) !== "ENOENT") throw error;
        await this.checkMarker();
        return undefined;
      }),
    );
  }

  private async withStorageErrors<Value>(action: () => Promise<Value>): Promise<Value> {
    try {
      return await action();
    } catch (error) {
      const errno = errnoOf(error);
      if (errno === undefined) throw error;
      const state = errno === "ENOSPC" || errno === "EDQUOT" ? "is full" : "cannot be used";
      const cause = (error as Error).message.split(",")[0];
      throw new LockstepError("unavailable", `The folder ${this.root} ${state} (${cause}).`, { cause: error });
    }
  }
}
